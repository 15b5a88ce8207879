"""Where stations tend to be. Surveys go where people go, and people walk between the surveyed places.

Counts of stations, or the route that joins the places, are spread along the walkways into a prior.
"""

import math

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.special import expit

from localize.matching.fingerprints import Fingerprints
from localize.matching.walkways import walkways
from scenes._support.arrays import Bools, Floats, Ints

MOST_SHARE = 0.9  # Of stations, that keep near the survey's route. The rest may be anywhere.
EVIDENCE = 2.0  # In nats: what a survey must show before its route is as likely to matter as not.
SATURATION = 0.7  # Of the usual density along the route, past which the prior levels off.
CROWD_SHARE = 0.9  # As MOST_SHARE, for scans without positions.
CROWD_SPREADS_M = (0.5, 1.0)  # Narrow, since the doubt about their positions already spreads them.
_SPREADS_M = (0.5, 1.0, 2.0, 4.0)  # Of stations about the route, from a corridor to a hall.
_MAX_STEPS = 300  # Of diffusion, which bounds the time on a fine grid.
_PARTS = 5  # That the survey is cut into.
_MIXING_TURNS = 100  # Ample for six weights, and cheap.


class Crowd:
    """A floor's walkways, along which counts of stations are spread."""

    def __init__(self, cells: Fingerprints) -> None:
        self._steps, self.lengths_m, self._step_m2 = walkways(cells)
        self._stay = 1.0 - self._steps.sum(axis=1)

    def densities(self, masses: Floats, spreads_m: tuple[float, ...]) -> Floats:
        """For each of the rising spreads, a density over the nodes with a mean of 1."""
        times = [min(math.ceil(spread_m**2 / self._step_m2), _MAX_STEPS) for spread_m in spreads_m]
        densities = np.empty((len(times), len(masses)))
        first = masses
        for row, steps in zip(densities, np.diff(times, prepend=0), strict=True):
            for _ in range(steps):
                masses = self._stay * masses + self._steps @ masses
            # That a place was visited says much, and how often says little.
            usual = np.exp(np.log(masses + 1e-300) @ first / first.sum())
            row[:] = -np.expm1(-masses / (SATURATION * usual))
        return densities / densities.mean(axis=1, keepdims=True)

    def log_prior(self, masses: Floats) -> Floats:
        """From how many scans without positions seem to come from each node."""
        return np.log1p(CROWD_SHARE * (self.densities(masses, CROWD_SPREADS_M).mean(axis=0) - 1.0))


class Occupancy:
    """The shortest network of walks that joins the places, blurred along the walkways at several scales."""

    def __init__(self, cells: Fingerprints, places_m: Floats) -> None:
        self._cells = cells
        self._crowd = Crowd(cells)
        self._regions = csgraph.connected_components(self._crowd.lengths_m, directed=False)[1]
        nodes = cells.tree.query(places_m)[1]
        # Each part of the survey is foretold from the rest, to weigh the scales and an even spread.
        parts = np.random.default_rng(0).permutation(len(nodes)) % _PARTS
        foretold = np.hstack(
            [self._densities(nodes[parts != part])[:, nodes[parts == part]] for part in np.unique(parts)]
        )
        self._weights = _mixture(foretold)
        self._share = MOST_SHARE * expit(np.log(self._weights @ foretold).sum() - EVIDENCE)

    def _densities(self, nodes: Ints) -> Floats:
        """Rows with a mean of 1: one for each spread, all that can be walked to, and the whole floor."""
        densities = np.ones((len(_SPREADS_M) + 2, len(self._cells)))
        if len(nodes):
            route = joining_route(self._crowd.lengths_m, nodes).astype(np.float64)
            densities[:-2] = self._crowd.densities(route, _SPREADS_M)
            is_open = np.isin(self._regions, self._regions[nodes])
            densities[-2] = is_open / is_open.mean()
        return densities

    def log_prior(self, places_m: Floats) -> Floats:
        """From these places, which are all or some of those that it was made with."""
        nodes = self._cells.tree.query(places_m)[1]
        return np.log1p(self._share * (self._weights @ self._densities(nodes) - 1.0))


def joining_route(lengths_m: sparse.csr_array, nodes: Ints) -> Bools:
    """Which nodes lie on a minimum spanning tree of the shortest walks between these (Mehlhorn, 1988)."""
    away_m, before, nearest = csgraph.dijkstra(
        lengths_m, indices=np.unique(nodes), min_only=True, return_predecessors=True
    )
    # Two places are joined across the border between the nodes that are nearest to each.
    steps_m = lengths_m.tocoo()
    is_border = nearest[steps_m.row] < nearest[steps_m.col]
    ends = np.stack([steps_m.row[is_border], steps_m.col[is_border]])
    walks_m = away_m[ends].sum(axis=0) + steps_m.data[is_border]
    order = np.argsort(walks_m, kind="stable")
    pairs, ranks = np.unique(nearest[ends[:, order]], axis=1, return_index=True)
    # Ranks give the same tree as lengths do, and name the step that each of its links takes.
    tree = csgraph.minimum_spanning_tree(sparse.csr_array((ranks + 1.0, pairs), shape=lengths_m.shape))
    is_on = np.zeros(len(away_m), dtype=bool)
    front = ends[:, order[tree.data.astype(np.int64) - 1]].ravel()
    is_on[nodes] = True
    while len(front := front[front >= 0]):
        is_on[front] = True
        front = before[front]
    return is_on


def _mixture(densities: Floats) -> Floats:
    """The weights of the rows that best explain the columns, by expectation-maximisation."""
    pseudo_counts = np.append(np.full(len(densities) - 1, 2.0 / (len(densities) - 1)), 1.0)
    weights = pseudo_counts
    for _ in range(_MIXING_TURNS):
        counts = weights * (densities / (weights @ densities)).sum(axis=1) + pseudo_counts
        weights = counts / counts.sum()
    return weights
