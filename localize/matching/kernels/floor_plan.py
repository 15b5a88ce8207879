"""Where the nodes are and which walls stand near them, for kernels that must not cross a wall."""

from typing import NamedTuple

import numpy as np
import shapely

from localize.matching.fingerprints import Fingerprints
from localize.matching.kernels.scoring import TILE
from raytrace.jit import device
from scenes._support.arrays import Floats, Ints

Point = tuple[float, float]


class Layout(NamedTuple):
    """Nodes go by their slot in the tiles."""

    positions_m: Floats  # (n_slots, 2)
    floors: Ints  # (n_slots,)
    neighbours: Ints  # (n_slots, 4): towards -x, +x, -y and +y, or -1.
    spacing_m: float  # Or the usual distance between scattered nodes.
    is_lattice: bool
    walls_m: Floats  # (n, 5): those near tile t are rows wall_starts[t] to wall_starts[t + 1].
    wall_floors: Ints
    wall_starts: Ints


def lay_out(fingerprints: Fingerprints, nodes: Ints, slots: Ints) -> Layout:
    """`nodes` is the (n_tiles, TILE) node in each slot, and `slots` the slot of each node."""
    positions_m, floors = fingerprints.positions_m[nodes], fingerprints.floors[nodes]
    spacing_m = fingerprints.pitch_m
    walls_m = np.concatenate([np.empty((0, 5)), *fingerprints.walls_m.values()])
    wall_floors = np.repeat(list(fingerprints.walls_m), [len(rows) for rows in fingerprints.walls_m.values()])
    reach_m = 2.0 * spacing_m + walls_m[:, 4].max(initial=0.0)
    boxes = shapely.box(*(positions_m.min(axis=1) - reach_m).T, *(positions_m.max(axis=1) + reach_m).T)
    tile, wall = shapely.STRtree(shapely.linestrings(walls_m[:, :4].reshape(-1, 2, 2))).query(boxes)
    on_floor = (floors[tile, 0] <= wall_floors[wall]) & (wall_floors[wall] <= floors[tile, -1])
    tile, wall = tile[on_floor], wall[on_floor]
    steps_m = spacing_m * np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
    neighbours = np.column_stack(
        [fingerprints.nodes_at(fingerprints.positions_m + step_m, fingerprints.floors) for step_m in steps_m]
    )
    return Layout(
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
def is_blocked(layout: Layout, slot: int, end_m: Point) -> bool:
    """Whether the way from a node to a point near it crosses a wall or ends inside one."""
    x, y = layout.positions_m[slot, 0], layout.positions_m[slot, 1]
    step_x, step_y = end_m[0] - x, end_m[1] - y
    for wall in range(layout.wall_starts[slot // TILE], layout.wall_starts[slot // TILE + 1]):
        row = layout.walls_m[wall]
        ax, ay, along_x, along_y = row[0] - x, row[1] - y, row[2] - row[0], row[3] - row[1]
        length_m2 = along_x * along_x + along_y * along_y
        node_side = along_y * ax - along_x * ay  # Distances from the centre line, times its length.
        end_side = node_side + along_x * step_y - along_y * step_x
        is_within = end_side * end_side < 0.25 * row[4] * row[4] * length_m2
        if not (is_within or node_side * end_side <= 0.0) or layout.wall_floors[wall] != layout.floors[slot]:
            continue
        if is_within and 0.0 <= (step_x - ax) * along_x + (step_y - ay) * along_y <= length_m2:
            return True
        if node_side * end_side <= 0.0 and node_side != end_side:
            part = node_side / (node_side - end_side)
            if 0.0 <= (part * step_x - ax) * along_x + (part * step_y - ay) * along_y <= length_m2:
                return True
    return False
