"""Parts of a building where an error matters more, or less, than elsewhere.

Each area gives a weight to the cells that it covers. Placement minimises the weighted mean error.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely

from scenes._support.arrays import Floats
from scenes._support.errors import InputError, about, check_spelling
from scenes._support.files import PathLike
from scenes.tables.reader import read_table
from scenes.tables.writer import write_table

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
    table = read_table(path, numeric=_COLUMNS)
    areas = []
    with about(path):
        check_spelling("column", list(table.frame), _COLUMNS)
    columns = [*map(table.numbers, (*_CORNERS, "weight")), table.numbers("floor", default=np.nan)]
    for row, (*corners_m, weight, floor) in enumerate(np.column_stack(columns).tolist()):
        try:
            areas.append(Area(shapely.box(*corners_m), weight, None if math.isnan(floor) else round(floor)))
        except InputError as error:
            raise table.error(row, str(error)) from None
    return areas


def write_areas(areas: Sequence[Area], path: PathLike) -> None:
    """Write rectangles as the table that `read_areas` reads."""
    rows = [(*area.shape.bounds, area.weight, area.floor) for area in areas]
    write_table(pd.DataFrame(rows, columns=list(_COLUMNS)).astype({"floor": "Int64"}), path)


def area_shares(grid: "xr.Dataset", area: Area) -> Floats:
    """The share of each cell that an area covers, over the floor, y and x of a map."""
    half_m = json.loads(grid.attrs["settings"])["spacing"] / 2.0
    y_m, x_m = np.ix_(grid["y"].to_numpy(), grid["x"].to_numpy())
    x_m, y_m = np.broadcast_arrays(x_m, y_m)
    left_m, bottom_m, right_m, top_m = area.shape.bounds
    near = (left_m < x_m + half_m) & (x_m - half_m < right_m)
    near &= (bottom_m < y_m + half_m) & (y_m - half_m < top_m)
    cells = shapely.box(x_m[near] - half_m, y_m[near] - half_m, x_m[near] + half_m, y_m[near] + half_m)
    shares = np.zeros(near.shape)
    shares[near] = shapely.area(shapely.intersection(area.shape, cells)) / (2.0 * half_m) ** 2
    is_on_floor = (grid["floor"].to_numpy() == area.floor) | (area.floor is None)
    return is_on_floor[:, None, None] * shares.round(6)


def cell_weights(grid: "xr.Dataset", areas: Sequence[Area]) -> Floats:
    """Over the floor, y and x of a map: 1, or the weight of the last area, by the share that it covers."""
    weights = np.ones([grid.sizes[name] for name in ("floor", "y", "x")])
    for number, area in enumerate(areas, 1):
        shares = area_shares(grid, area)
        if not shares.any():
            raise InputError(f"area {number} is outside the building, or on a floor that it does not have")
        weights += shares * (area.weight - weights)
    return weights
