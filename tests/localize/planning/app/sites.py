"""Small sites that are quick to map."""

import numpy as np

import scenes
from scenes.radio.materials import parse_slab

QUICK = {"diffractions": 0, "reflections": 1, "spacing": 1.0, "profile": "rssi"}
CORNERS_M = [(0, 0), (12, 0), (12, 8), (0, 8)]
SPOTS_M = {"A": (2, 2), "B": (10, 2), "C": (10, 6), "D": (2, 6)}


def house(storeys=1, spots_m=SPOTS_M):
    """12 x 8 m, with a partition at x = 6. Each wall runs through all storeys, under a roof 0.9 m thick."""
    top_m = 3.0 * storeys
    lines_m = [*zip(CORNERS_M, CORNERS_M[1:] + CORNERS_M[:1], strict=True), ((6, 0), (6, 8))]
    walls = [scenes.Surface.wall(*line_m, parse_slab("brick"), top_m=top_m) for line_m in lines_m]
    slabs = [
        scenes.Surface(
            np.column_stack([CORNERS_M, [z_m] * 4]),
            parse_slab("concrete:0.9" if z_m == top_m and storeys > 1 else "concrete:0.2"),
            kind="ceiling" if z_m == top_m else "floor",
        )
        for z_m in np.arange(0.0, top_m + 1.0, 3.0)
    ]
    building = scenes.Building((*walls, *slabs), tuple(scenes.Storey(n, 3.0 * n) for n in range(storeys)))
    aps = [scenes.AccessPoint(name, (*spot_m, 2.5)) for name, spot_m in spots_m.items()]
    return scenes.Site(building, aps, scenes.Settings(**QUICK))
