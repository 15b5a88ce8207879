"""Parts of a building that matter more or less than the rest."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import shapely

from scenes._support.arrays import Floats
from scenes._support.errors import InputError, about, check_spelling
from scenes._support.files import PathLike
from scenes.tables.reader import read_table

if TYPE_CHECKING:
    import xarray as xr

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = (*_CORNERS, "weight", "floor")


@dataclass(frozen=True)
class Area:
    """An error in `shape` counts `weight` times as much as elsewhere. Without a floor, it is on all."""

    shape: shapely.Geometry
    weight: float
    floor: int | None = None

    def __post_init__(self) -> None:
        if not 0.0 <= self.weight < math.inf:
            raise InputError(f"weight must be at least 0, got {self.weight:g}")
        if not self.shape.area > 0.0:
            raise InputError("an area needs a width and a depth")


def read_areas(path: PathLike) -> list[Area]:
    """Read rectangles: `xmin,ymin,xmax,ymax,weight` and, optionally, `floor`."""
    table, areas = read_table(path, numeric=_COLUMNS), []
    with about(path):
        check_spelling("column", list(table.frame), _COLUMNS)
    columns = [*map(table.numbers, (*_CORNERS, "weight")), table.numbers("floor", default=np.nan)]
    for row, (*corners_m, weight, floor) in enumerate(np.column_stack(columns).tolist()):
        try:
            areas.append(Area(shapely.box(*corners_m), weight, None if math.isnan(floor) else round(floor)))
        except InputError as error:
            raise table.error(row, str(error)) from None
    return areas


def cell_weights(grid: "xr.Dataset", areas: Sequence[Area]) -> Floats:
    """Over the floor, y and x of a map: 1, or the weight of the last area, by the share that it covers."""
    floors, half_m = grid["floor"].to_numpy(), json.loads(grid.attrs["settings"])["spacing"] / 2.0
    y_m, x_m = np.ix_(grid["y"].to_numpy(), grid["x"].to_numpy())
    weights = np.ones((floors.size, y_m.size, x_m.size))
    cells = shapely.box(x_m - half_m, y_m - half_m, x_m + half_m, y_m + half_m)
    for number, area in enumerate(areas, 1):
        shares, met = np.zeros(cells.shape), shapely.intersects(area.shape, cells)
        shares[met] = shapely.area(shapely.intersection(area.shape, cells[met])) / (2.0 * half_m) ** 2
        is_on_floor = (floors == area.floor) | (area.floor is None)
        if not (met.any() and is_on_floor.any()):
            raise InputError(f"area {number} is outside the building, or on a floor that it does not have")
        weights[is_on_floor] += shares.round(6) * (area.weight - weights[is_on_floor])
    return weights
