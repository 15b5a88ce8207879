"""Keeping fixes off walls: where the best guess moves through one, the fix follows it through the doors.

The fix goes as far along the shortest walk to the new guess as it can see, and catches up over the next
scans.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from localize.matching.fingerprints import Fingerprints, stacked_m
from localize.matching.kernels.crossing import crosses_wall
from localize.matching.walkways import Walkways, solid_walls_m
from scenes._support.arrays import Bools, Floats, Ints

CORNER_S = 2.5  # Between scans further apart than this, a station can round a corner unseen.
MAX_DETOUR_M = 60.0  # A longer way round means that the plan lacks a door.
_START_NODES = 12  # So many of the nearest nodes include one that no wall hides.


class Spot(NamedTuple):
    point_m: Floats
    floor: int


class Detours:
    def __init__(self, fingerprints: Fingerprints, walkways: Walkways) -> None:
        self._fingerprints = fingerprints
        self._walkways = walkways
        self._walls_m = {floor: solid_walls_m(fingerprints, floor) for floor in fingerprints.walls_m}

    def walls_m(self, floor: int) -> Floats:
        return self._walls_m.get(floor, np.empty((0, 4)))

    def follow(
        self, last: Spot | None, points_m: Floats, floor: int, nodes: Ints, durations_s: Floats
    ) -> tuple[Floats, Bools]:
        """Fixes on one floor for these guesses, each at its node; and where there was no way but a jump."""
        start_m = last.point_m if last is not None and last.floor == floor else points_m[0]
        route_m = np.vstack([start_m, points_m])
        jumped = np.zeros(len(points_m), dtype=bool)
        is_doubtful = crosses_wall(route_m[:-1], points_m, self.walls_m(floor))
        is_behind = False
        for row, point_m in enumerate(points_m):
            is_due = durations_s[row] <= CORNER_S and (is_doubtful[row] or is_behind)
            is_behind = False
            if is_due and not self._sees(route_m[row], point_m[None], floor)[0]:
                if is_behind := bool(len(way_m := self._way_m(route_m[row], floor, nodes[row]))):
                    route_m[row + 1] = way_m[self._sees(route_m[row], way_m, floor)][-1]
                jumped[row] = not is_behind
        return route_m[1:], jumped

    def _sees(self, point_m: Floats, others_m: Floats, floor: int) -> Bools:
        return ~crosses_wall(np.broadcast_to(point_m, others_m.shape), others_m, self.walls_m(floor))

    def _way_m(self, start_m: Floats, floor: int, end: int) -> Floats:
        """The nodes of the shortest walk, the first of them in sight; none if there is no such walk."""
        nodes_m = self._fingerprints.positions_m
        away_m, onward = csgraph.dijkstra(
            self._walkways.lengths_m, indices=end, limit=MAX_DETOUR_M, return_predecessors=True
        )
        ranks = range(1, min(_START_NODES, len(nodes_m)) + 1)
        near = self._fingerprints.tree.query(stacked_m(start_m[None], np.array([floor]))[0], ranks)[1]
        way = near[np.isfinite(away_m[near]) & self._sees(start_m, nodes_m[near], floor)][:1].tolist()
        while way and way[-1] != end:
            way.append(onward[way[-1]])
        return nodes_m[way]
