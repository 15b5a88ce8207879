"""Where a station can go: steps between nearby nodes that cross no wall. Doors count as open.

The steps form a random walk whose chances are symmetric, so that a station left to wander ends up anywhere on
the floor with equal probability.
"""

from typing import NamedTuple

import numpy as np
import shapely
from scipy import sparse

from localize.matching.fingerprints import Fingerprints
from localize.matching.kernels.crossing import crosses_wall
from scenes._support.arrays import Floats

LONGEST_STEP = 2.3  # In lattice steps. Knight's moves get through doorways that the rows and columns miss.


class Walkways(NamedTuple):
    """A random walk over the nodes. What is left of a row's chances is that of staying."""

    chances: sparse.csr_array  # Of each step, and symmetric.
    lengths_m: sparse.csr_array
    step_m2: float  # The variance that a step adds on each axis.


def solid_walls_m(fingerprints: Fingerprints, floor: int) -> Floats:
    """The (n, 4) centre lines of a floor's walls, less the stretches where a door is drawn."""
    walls_m = fingerprints.walls_m.get(floor, np.empty((0, 5)))[:, :4]
    is_door = fingerprints.doors.get(floor, np.zeros(len(walls_m), dtype=bool))
    if not is_door.any():
        return walls_m
    lines = shapely.linestrings(walls_m.reshape(-1, 2, 2))
    doorways = shapely.union_all(shapely.buffer(lines[is_door], 0.01, cap_style="flat"))
    parts = shapely.get_parts(shapely.difference(lines[~is_door], doorways))
    parts = parts[~shapely.is_empty(parts)]
    return np.hstack([shapely.get_coordinates(shapely.get_point(parts, end)) for end in (0, -1)])


def walkways(fingerprints: Fingerprints) -> Walkways:
    positions_m = fingerprints.positions_m
    floors = fingerprints.floors
    count = len(fingerprints)
    longest_m = LONGEST_STEP * fingerprints.pitch_m
    pairs = fingerprints.tree.query_pairs(longest_m, output_type="ndarray")
    is_open = np.ones(len(pairs), dtype=bool)
    for floor in fingerprints.walls_m:
        walls_m = solid_walls_m(fingerprints, floor)
        nodes = np.flatnonzero(floors == floor)
        lines = shapely.linestrings(walls_m.reshape(-1, 2, 2))
        is_near = np.zeros(count, dtype=bool)
        points = shapely.STRtree(shapely.points(positions_m[nodes]))
        is_near[nodes[points.query(lines, predicate="dwithin", distance=longest_m)[1]]] = True
        doubtful = np.flatnonzero(is_near[pairs].all(axis=1))
        starts_m, ends_m = positions_m[pairs[doubtful].T]
        is_open[doubtful] = ~crosses_wall(starts_m, ends_m, walls_m)
    degrees = np.bincount(pairs.ravel(), minlength=count)
    chances = 1.0 / (1.0 + np.maximum(degrees[pairs].max(axis=1), np.median(degrees)))
    squares_m2 = np.square(np.subtract(*positions_m[pairs.T])).sum(axis=1)
    both_ways = tuple(np.hstack([pairs[is_open].T, pairs[is_open].T[::-1]]).astype(np.int32))
    chance_matrix, lengths_m = (
        sparse.csr_array((np.tile(values[is_open], 2), both_ways), shape=(count, count))
        for values in (chances, np.sqrt(squares_m2))
    )
    return Walkways(chance_matrix, lengths_m, max(float(chances @ squares_m2) / count, 1e-6))
