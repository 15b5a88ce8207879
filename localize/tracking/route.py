"""From beliefs to positions: the point of least expected error, and a line of them that keeps off walls.

Where the line between successive points would cross a wall, the Viterbi algorithm picks other likely places
for the scans nearby, trading the distance moved against the crossing.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.spatial.distance import cdist

from localize.matching.fingerprints import Fingerprints
from localize.matching.kernels.crossing import crosses_wall
from localize.matching.kernels.particles import Precision, find_median_m, find_radius_m, point_particles
from localize.tracking.motion import Belief
from scenes._support.arrays import Floats, Ints

SAMPLES = 32  # Other places that a fix may move to. The search costs their square.
CROSSING_M = 30.0  # The error that is worth taking on to avoid a wall, between scans a second apart or less.
_DETOUR_SCANS = 4  # On each side of a crossing, that may move.
_PRECISION = Precision(median_steps=6, median_tolerance=0.0, radius_steps=24)
_CELL_PARTS = np.array([(-3, -1), (-1, 3), (1, -3), (3, 1)]) / 8.0  # Points that stand for a whole cell.


class Estimate(NamedTuple):
    point_m: Floats
    floor: int
    floor_probability: float
    radius_m: float
    node: int  # The nearest likely one.
    samples: Ints  # Nodes that stand for equal shares of the belief on that floor.


def estimate(fingerprints: Fingerprints, belief: Belief) -> Estimate:
    masses = belief.masses.sum(axis=0)
    kept = masses > 1e-4 * masses.max()
    nodes = belief.nodes[kept]
    masses = masses[kept] / masses[kept].sum()
    floors = fingerprints.floors[nodes]
    points_m = fingerprints.positions_m[nodes]
    floor = int(np.bincount(floors - floors.min(), masses).argmax() + floors.min())
    own = masses * (floors == floor)
    origin_m = points_m[own.argmax()]
    blur_m = math.sqrt(fingerprints.pitch_m**2 / 6.0 + 1e-9)
    point_m = origin_m + find_median_m(
        point_particles(points_m - origin_m, own), len(own), blur_m, _PRECISION
    )
    squares_m2 = np.square(points_m - point_m).sum(axis=1)
    nearest = int(np.where(own > 0.02 * own.max(), squares_m2, np.inf).argmin())
    if squares_m2[nearest] > (0.75 * fingerprints.pitch_m) ** 2:  # Between rivals.
        point_m = points_m[nearest]
    parts_m = points_m[:, None] + fingerprints.pitch_m * _CELL_PARTS - point_m
    weights = np.repeat(masses, len(_CELL_PARTS))
    radius_m = find_radius_m(point_particles(parts_m.reshape(-1, 2), weights), len(weights), _PRECISION)
    samples = nodes[own.cumsum().searchsorted((np.arange(SAMPLES) + 0.5) / SAMPLES * own.sum())]
    return Estimate(point_m, floor, float(own.sum()), float(radius_m), int(nodes[nearest]), samples)


def clear_route(points_m: Floats, samples_m: Floats, durations_s: Floats, walls_m: Floats) -> Floats:
    """The (n, 2) points, with those near a step through a wall moved to likely places that avoid it.

    Scans far apart in time may have a corner between them, so their steps matter less.
    """
    blocked = np.append(False, crosses_wall(points_m[:-1], points_m[1:], walls_m))
    route_m = points_m.copy()
    edges = np.flatnonzero(
        np.diff(binary_dilation(blocked, iterations=_DETOUR_SCANS), prepend=False, append=False)
    )
    for start, end in edges.reshape(-1, 2).tolist():
        rows = range(max(start - 1, 0), min(end + 1, len(points_m)))
        options = [
            np.vstack([points_m[row], np.unique(samples_m[row], axis=0)])
            if start <= row < end
            else points_m[row, None]
            for row in rows
        ]
        costs = np.zeros(len(options[0]))
        parents = []
        for index, (row, here_m) in enumerate(zip(rows, options, strict=True)):
            if index:
                before_m = options[index - 1]
                steps_m = np.repeat(before_m, len(here_m), axis=0), np.tile(here_m, (len(before_m), 1))
                crossing = crosses_wall(*steps_m, walls_m).reshape(len(before_m), -1)
                totals = costs[:, None] + crossing * CROSSING_M / max(durations_s[row], 1.0) ** 3
                parents.append(totals.argmin(axis=0))
                costs = totals.min(axis=0)
            costs = costs + cdist(here_m, points_m[row, None])[:, 0]
        choice = int(costs.argmin())
        for index in reversed(range(len(rows))):
            route_m[rows[index]] = options[index][choice]
            choice = parents[index - 1][choice] if index else 0
    return route_m
