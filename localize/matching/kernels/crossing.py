"""Whether a straight step on a floor meets a wall's centre line."""

import numpy as np
import shapely

from raytrace.jit import device, inlined, kernel
from scenes._support.arrays import Bools, Floats, Ints

Point = tuple[float, float]


def crosses_wall(starts_m: Floats, ends_m: Floats, walls_m: Floats) -> Bools:
    """Whether each of the (n, 2) steps meets any of the walls, whose rows begin x0, y0, x1, y1."""
    crosses = np.zeros(len(starts_m), dtype=bool)
    if len(walls_m) and len(starts_m):
        steps_m = np.stack([starts_m, ends_m], axis=1, dtype=np.float64)
        lines_m = np.array(walls_m[:, :4], dtype=np.float64, order="C")
        near = shapely.STRtree(shapely.linestrings(steps_m)).query(
            shapely.linestrings(lines_m.reshape(-1, 2, 2))
        )
        _mark_crossings(np.ascontiguousarray(steps_m), lines_m, near, crosses)
    return crosses


@kernel
def _mark_crossings(steps_m: Floats, walls_m: Floats, pairs: Ints, crosses: Bools) -> None:
    for pair in range(pairs.shape[1]):
        wall = pairs[0, pair]
        step = pairs[1, pair]
        start_m = (steps_m[step, 0, 0], steps_m[step, 0, 1])
        end_m = (steps_m[step, 1, 0], steps_m[step, 1, 1])
        crosses[step] |= meets_wall(start_m, end_m, walls_m[wall])


@inlined
def _side_of(start_m: Point, end_m: Point, point_m: Point) -> int:
    """1 left of the line, -1 right of it and 0 on it.

    The cross product's terms are compared, since a fused multiply and subtract would spoil an exact tie.
    """
    left_m2 = (end_m[0] - start_m[0]) * (point_m[1] - start_m[1])
    right_m2 = (end_m[1] - start_m[1]) * (point_m[0] - start_m[0])
    return int(left_m2 > right_m2) - int(left_m2 < right_m2)


@device
def meets_wall(start_m: Point, end_m: Point, wall_m: Floats) -> bool:
    """Touching counts, so that no step slips through the corner between two walls."""
    first_m, last_m = (wall_m[0], wall_m[1]), (wall_m[2], wall_m[3])
    for axis in range(2):  # This also parts a step from a wall on the same line.
        if max(start_m[axis], end_m[axis]) < min(first_m[axis], last_m[axis]):
            return False
        if min(start_m[axis], end_m[axis]) > max(first_m[axis], last_m[axis]):
            return False
    return (
        _side_of(first_m, last_m, start_m) * _side_of(first_m, last_m, end_m) <= 0
        and _side_of(start_m, end_m, first_m) * _side_of(start_m, end_m, last_m) <= 0
    )
