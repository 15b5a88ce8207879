"""Where a click lands when a wall is drawn or one of its ends is dragged, so that joints are closed."""

from collections.abc import Sequence

import numpy as np
import shapely

from localize.planning.app.things.base import as_xy
from localize.planning.app.things.walls import Wall

MOST_SNAP = 0.3  # Of the new wall's length, so that no snap can swallow a short one.


def snapped(walls: Sequence[Wall], point_m: complex, reach_m: float, anchor_m: complex | None) -> complex:
    """A corner within `reach_m`. Otherwise the point is squared to `anchor_m`, and put on a wall nearby."""
    spot_m = as_xy(point_m).round(3)
    if anchor_m is not None:
        reach_m = min(reach_m, MOST_SNAP * abs(point_m - anchor_m))
        spot_m = np.where(np.abs(spot_m - as_xy(anchor_m)) < reach_m, as_xy(anchor_m), spot_m)
    if walls:
        lines_m = as_xy(np.concatenate([wall.lines_m for wall in walls]))
        spot = shapely.Point(spot_m)
        for shape in (shapely.multipoints(lines_m.reshape(-1, 2)), shapely.multilinestrings(lines_m)):
            if shapely.dwithin(shape, spot, reach_m):
                return complex(*shapely.shortest_line(shape, spot).coords[0])
    return complex(*spot_m)
