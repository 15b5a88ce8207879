"""Where the nodes are and which walls stand near them, for kernels that must not cross a wall."""

from typing import NamedTuple

import numpy as np
import shapely

from localize.matching.fingerprints import Fingerprints
from localize.matching.kernels.crossing import Point, meets_wall
from localize.matching.kernels.scoring import TILE
from raytrace.jit import device, inlined
from scenes._support.arrays import Floats, Ints


class FloorPlan(NamedTuple):
    """Nodes go by their slot in the tiles."""

    positions_m: Floats  # (n_slots, 2)
    floors: Ints  # (n_slots,)
    neighbours: Ints  # (n_slots, 4): towards -x, +x, -y and +y, or -1.
    spacing_m: float  # Or the usual distance between scattered nodes.
    is_lattice: bool
    walls_m: Floats  # (n, 5): those near tile t are rows wall_starts[t] to wall_starts[t + 1].
    wall_floors: Ints
    wall_starts: Ints


def floor_plan(fingerprints: Fingerprints, nodes: Ints, slots: Ints) -> FloorPlan:
    """`nodes` is the (n_tiles, TILE) node in each slot, and `slots` the slot of each node."""
    positions_m = fingerprints.positions_m[nodes]
    floors = fingerprints.floors[nodes]
    spacing_m = fingerprints.pitch_m
    walls_m = np.concatenate([np.empty((0, 5)), *fingerprints.walls_m.values()])
    wall_floors = np.repeat(list(fingerprints.walls_m), [len(rows) for rows in fingerprints.walls_m.values()])
    margin_m = 2.0 * spacing_m + walls_m[:, 4].max(initial=0.0)
    boxes = shapely.box(*(positions_m.min(axis=1) - margin_m).T, *(positions_m.max(axis=1) + margin_m).T)
    tile, wall = shapely.STRtree(shapely.linestrings(walls_m[:, :4].reshape(-1, 2, 2))).query(boxes)
    on_floor = (floors[tile, 0] <= wall_floors[wall]) & (wall_floors[wall] <= floors[tile, -1])
    tile = tile[on_floor]
    wall = wall[on_floor]
    steps_m = spacing_m * np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
    neighbours = np.column_stack(
        [fingerprints.nodes_at(fingerprints.positions_m + step_m, fingerprints.floors) for step_m in steps_m]
    )
    return FloorPlan(
        positions_m=positions_m.reshape(-1, 2),
        floors=floors.ravel(),
        neighbours=np.append(slots, -1)[neighbours[nodes.ravel()]],
        spacing_m=spacing_m,
        is_lattice=fingerprints.spacing_m is not None,
        walls_m=walls_m[wall],
        wall_floors=wall_floors[wall].astype(np.int64),
        wall_starts=np.searchsorted(tile, np.arange(len(nodes) + 1)),
    )


@device
def is_blocked(plan: FloorPlan, slot: int, end_m: Point) -> bool:
    """Whether the way from a node to a point near it crosses a wall or ends inside one."""
    node_m = (plan.positions_m[slot, 0], plan.positions_m[slot, 1])
    for wall in range(plan.wall_starts[slot // TILE], plan.wall_starts[slot // TILE + 1]):
        row = plan.walls_m[wall]
        if plan.wall_floors[wall] == plan.floors[slot] and (
            _is_inside(end_m, row) or meets_wall(node_m, end_m, row)
        ):
            return True
    return False


@inlined
def _is_inside(point_m: Point, wall_m: Floats) -> bool:
    """Whether the point is within the wall's thickness."""
    along_x, along_y = wall_m[2] - wall_m[0], wall_m[3] - wall_m[1]
    x, y = point_m[0] - wall_m[0], point_m[1] - wall_m[1]
    length_m2 = along_x * along_x + along_y * along_y
    across_m2 = along_x * y - along_y * x  # The distance from the centre line, times the wall's length.
    is_near = across_m2 * across_m2 < 0.25 * wall_m[4] * wall_m[4] * length_m2
    return is_near and 0.0 <= x * along_x + y * along_y <= length_m2
