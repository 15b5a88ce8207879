"""Sizing up a drawing: how thick its walls are, and where its doors swing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from scenes._support.arrays import Floats, dots, weighted_quantile
from scenes.geo.shapes import widths_m
from scenes.readers.dxf.strokes import Stroke
from scenes.repair.panels import PARALLEL_COS

MAX_OUTLINED_M = 1.0  # A wider closed outline is a room, not a solid.
DETAIL_M = 0.005
MAX_PROBES = 2000
MAX_SLENDERNESS = 0.2  # A parallel line within this share of a line's length is its other face.
MAX_JOINT_GAP = 0.003  # Of the extent, since the unit is not known yet.
MAX_SKETCH_SEGMENTS = 300  # A fuller drawing has more along its walls than partitions.


def segments_of(strokes: Sequence[Stroke]) -> Floats:
    """The (n, 2, 2) straight pieces."""
    lines = [
        line
        for stroke in strokes
        for line in (
            [stroke.points]
            if stroke.fill is None
            else map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(stroke.fill)))
        )
    ]
    points = np.concatenate([np.empty((0, 2)), *lines])
    runs_on = (points[:-1] != points[1:]).any(axis=1)
    runs_on[np.cumsum([len(line) for line in lines[:-1]], dtype=np.int64) - 1] = False
    return np.stack([points[:-1], points[1:]], axis=1)[runs_on]


def lengths_of(ends: Floats) -> Floats:
    return np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)


def solid_outline(points_m: Floats) -> shapely.Polygon | None:
    if len(points_m) < 4 or np.abs(points_m[0] - points_m[-1]).max() > 2.0 * DETAIL_M:
        return None
    outline = shapely.Polygon(points_m[:-1])
    return outline if outline.is_valid and DETAIL_M / 10.0 < widths_m(outline) <= MAX_OUTLINED_M else None


class Doubling(NamedTuple):
    share: float  # Of the lines' length that has a parallel line close by.
    distance: float | None  # The usual distance to it, where most lines have one.


def doubling(ends: Floats) -> Doubling:
    lengths = lengths_of(ends)
    if not len(ends):
        return Doubling(0.0, None)
    along = (ends[:, 1] - ends[:, 0]) / lengths[:, None]
    probed = np.argsort(-lengths)[:MAX_PROBES]
    middles, across = ends[probed].mean(axis=1), along[probed, ::-1] * (1.0, -1.0)
    reach = across * MAX_SLENDERNESS * lengths[probed, None]
    probes = shapely.linestrings(np.stack([middles - reach, middles + reach], axis=1))
    p, other = shapely.STRtree(shapely.linestrings(ends)).query(probes, "intersects")
    distances = np.abs(dots(ends[other, 0] - middles[p], along[other, ::-1] * (1.0, -1.0)))
    keep = (np.abs(dots(along[probed[p]], along[other])) > PARALLEL_COS) & (
        distances > 1e-3 * lengths[probed[p]]
    )
    nearest = np.full(len(probed), np.inf)
    np.minimum.at(nearest, p[keep], distances[keep])
    is_double = np.isfinite(nearest)
    share = float(lengths[probed][is_double].sum() / lengths[probed].sum())
    return Doubling(
        share, weighted_quantile(nearest[is_double], lengths[probed][is_double]) if share > 0.5 else None
    )


def completes(lines: Floats, walls: Floats) -> bool:
    """Whether lines that no name explains are more walls: the shell round them, or a sketch's partitions."""
    reach = MAX_JOINT_GAP * np.ptp(walls, axis=(0, 1)).max()

    def share_ending_on(first: Floats, second: Floats) -> float:
        tree = shapely.STRtree(shapely.linestrings(second))
        touching = tree.query(shapely.multipoints(first), "dwithin", reach)[0]
        return float(lengths_of(first)[np.unique(touching)].sum() / lengths_of(first).sum())

    own, usual = doubling(lines).distance, doubling(walls).distance
    is_sketch = len(walls) + len(lines) <= MAX_SKETCH_SEGMENTS
    shell, core = (shapely.multipoints(ends.reshape(-1, 2)).convex_hull for ends in (lines, walls))
    if shell.buffer(reach).covers(core) and core.area < 0.9 * shell.area:
        is_hollow = own * lengths_of(lines).sum() / 2.0 < 0.3 * shell.area if own else is_sketch and not usual
        return is_hollow and share_ending_on(walls, lines) > 0.3
    # Tiles and treads end on walls too, but are not spaced as the walls' faces are.
    is_alike = 0.25 * usual <= own <= 1.25 * usual if own and usual else own == usual
    return is_sketch and is_alike and core.buffer(reach).covers(shell) and share_ending_on(lines, walls) > 0.5


def swings_of(strokes: Sequence[Stroke]) -> Floats:
    """The (n, 3, 2) hinge and two ends of each stroke that is about a quarter of a circle."""
    swings = []
    for stroke in strokes:
        points = stroke.points
        if len(points) < 4 or stroke.fill is not None:
            continue
        # A polyline may hold the leaf as well as its sweep.
        steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
        short = np.flatnonzero(steps < 2.0 * np.median(steps))
        arc = points[short[0] : short[-1] + 2] - points[0] if len(short) > 2 else points[:0]
        if len(arc) < 4:
            continue
        centre = np.linalg.lstsq(np.c_[2.0 * arc, np.ones(len(arc))], dots(arc, arc))[0][:2]
        radii = np.linalg.norm(arc - centre, axis=1)
        if (
            np.ptp(radii) < 0.05 * radii.mean()
            and 0.3 < np.linalg.norm(arc[0] - arc[-1]) / radii.mean() < 1.6
        ):
            swings.append(np.array([centre, arc[0], arc[-1]]) + points[0])
    return np.array(swings).reshape(-1, 3, 2)
