"""Standing the lines and polygons of a 2-D plan upright."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import shapely

from scenes._support.arrays import Floats
from scenes.geo.shapes import SLIVER_M, polygons_in, rings_of, widths_m
from scenes.repair.labels import Label
from scenes.repair.panels import Panel, Ply, level_panels, wall_panel

MAX_SKIN_M = 0.5
DOOR_HEAD_M = 2.1

Span = tuple[float, float]  # Bottom and top, m.


def usual_height_m(role: str, storey_height_m: float) -> float:
    """How high a thing is whose plan does not say. Racks leave the top third of a hall clear."""
    heights_m = {"cubicle": 1.5, "railing": 1.1, "furniture": 1.8, "rack": storey_height_m * 2.0 / 3.0}
    return min(heights_m.get(role, storey_height_m), storey_height_m)


def sheets(points_m: Floats, span_m: Span, label: Label) -> list[Panel]:
    """One for each segment of a line."""
    return [
        wall_panel(start_m, end_m, span_m, label)
        for start_m, end_m in pairwise(points_m)
        if np.abs(end_m - start_m).max() > SLIVER_M
    ]


def prisms(shape: shapely.Geometry, span_m: Span, label: Label, *, caps: bool = False) -> list[Panel]:
    """The faces of solid polygons. One that stays unpaired stands for half of its block's width."""
    faces = []
    for polygon in polygons_in(shape):
        skin = (Ply(label, min(float(widths_m(polygon)) / 2.0, MAX_SKIN_M)),)
        sides = [side for ring_m in rings_of(polygon) for side in sheets(ring_m, span_m, label)]
        faces += [replace(side, plies=skin, oriented=True) for side in sides]
        if caps:
            faces += [replace(cap, plies=skin) for z_m in span_m for cap in level_panels(polygon, z_m, label)]
    return faces
