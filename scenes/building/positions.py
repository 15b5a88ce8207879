"""Positions in a table, placed in a building: x and y or degrees, and z or a height over a floor."""

import numpy as np
import pandas as pd

from scenes._support.arrays import Floats, as_points
from scenes.building.model import Building
from scenes.geo import projection
from scenes.tables.reader import Table

COLUMNS = ("x", "y", "z", "height", "floor", *projection.COLUMNS[2:])


def positions_m(table: Table, building: Building, height_m: float | None = None) -> Floats:
    """The (n, 3) positions in a table read with `COLUMNS`.

    A row without z is at its `height`, or else at `height_m`, on its `floor` or else on the lowest.
    """
    xy_m = projection.table_xy_m(table, building.crs)
    storeys = {float(storey.floor): storey for storey in building.storeys}
    given = table.frame.get("floor", pd.Series(np.nan, table.frame.index))
    floors = np.array(pd.to_numeric(given, errors="coerce"), dtype=np.float64)  # Beside z it may be any word.
    heights_m = table.numbers("height", default=np.nan if height_m is None else height_m)
    z_m = table.numbers("z", default=np.nan if np.isfinite(heights_m).any() else None).copy()
    is_placed = ~np.isnan(z_m)
    floors[~is_placed & (given.isna() | (given == "")).to_numpy()] = min(storeys)
    for floor, storey in storeys.items():
        on_it = floors == floor
        z_m[on_it & ~is_placed] = storey.elevation_m + heights_m[on_it & ~is_placed]
        # Such a z was nearly always measured from the floor, and would put the row on another one.
        is_off = np.abs(z_m - storey.elevation_m - storey.height_m / 2.0) > storey.height_m / 2.0 + 0.15
        is_off &= on_it & is_placed & (z_m >= 0.0) & (z_m <= storey.height_m) & (len(storeys) > 1)
        for row in np.flatnonzero(is_off)[:1]:
            raise table.error(
                int(row),
                f"z = {z_m[row]:g} is not on floor {floor:g}, which is at z = {storey.elevation_m:g};"
                " if it counts from the floor, name the column height",
            )
    for row in np.flatnonzero(np.isnan(z_m))[:1]:
        known = ", ".join(f"{floor:g}" for floor in storeys)
        no_floor = f"the building has no floor {str(given.iloc[row]).removesuffix('.0')}, only {known}"
        raise table.error(int(row), "needs z or height" if floors[row] in storeys else no_floor)
    return as_points(np.column_stack([xy_m, z_m]), str(table.path))
