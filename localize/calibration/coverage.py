"""What a survey shows beside its readings: where stations go, and where each AP is heard."""

import math

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from localize.fingerprints import Fingerprints, Values
from localize.walkways import stacked_m, walkways
from scenes.arrays import Bools, Floats, Ints

SHARES = (0.5, 0.75, 0.9)  # Of stations, that keep to where the survey went. The rest may be anywhere.
EVIDENCE = 5.0  # In nats: what a survey must show before any place is preferred.
SATURATION = 0.7  # Of the usual density of places, past which the prior levels off.
_SPREADS_M = (0.5, 1.0, 2.0, 4.0, 8.0)
_MAX_STEPS = 300
_PARTS = 5
_NEIGHBOURS = 32


def usual_gap_m(places_m: Floats) -> float:
    """The median distance from a place to the next on its floor; 0 if there is none."""
    gaps_m = KDTree(places_m).query(places_m, [2], distance_upper_bound=1e4)[0]
    return float(np.median(gaps_m[np.isfinite(gaps_m)])) if np.isfinite(gaps_m).any() else 0.0


class Occupancy:
    """Surveys go where people go. Places are spread along the walkways, so a corridor fills before a room."""

    def __init__(self, fingerprints: Fingerprints, places_m: Floats) -> None:
        self._steps, step_m2 = walkways(fingerprints)
        self._stay = 1.0 - self._steps.sum(axis=1)[:, None]
        self._nodes = KDTree(stacked_m(fingerprints.positions_m, fingerprints.floors)).query(places_m)[1]
        self._times, self._share, best = 0, 0.0, EVIDENCE
        # Each part of the survey is foretold from the rest, to choose how far places spread and how much.
        parts = np.random.default_rng(0).permutation(len(places_m)) % _PARTS
        masses, done = self._masses(parts[:, None] != np.arange(_PARTS)), 0
        for times in sorted({min(math.ceil(spread_m**2 / step_m2), _MAX_STEPS) for spread_m in _SPREADS_M}):
            masses, done = self._spread(masses, times - done), times
            foretold = self._levelled(masses)[self._nodes, parts]
            for share in SHARES:
                if (score := np.log1p(share * (foretold - 1.0)).sum()) > best:
                    self._times, self._share, best = times, share, score

    def _masses(self, is_kept: Bools) -> Floats:
        return np.column_stack([np.bincount(self._nodes, own, len(self._stay)) for own in is_kept.T])

    def _spread(self, masses: Floats, times: int) -> Floats:
        for _ in range(times):
            masses = self._stay * masses + self._steps @ masses
        return masses

    def _levelled(self, masses: Floats) -> Floats:
        """With a mean of 1. That a place was visited says much, and how often says little."""
        usual = np.square(masses).sum(axis=0) / masses.sum(axis=0).clip(1e-30) + 1e-30
        density = -np.expm1(-masses / (SATURATION * usual)) + 1e-30
        return density / density.mean(axis=0)

    def log_prior(self, kept: Ints) -> Floats | None:
        """From the places with these numbers. None unless the survey keeps to a part of the map."""
        if not self._share:
            return None
        masses = self._masses(np.isin(np.arange(len(self._nodes)), kept)[:, None])
        return np.log1p(self._share * (self._levelled(self._spread(masses, self._times))[:, 0] - 1.0))


def detection_rates(nodes_m: Floats, places_m: Floats, rates: sparse.csr_array) -> Values:
    """From the (n_places, n_aps) share of scans that hear each AP, the (n_aps, n_nodes) share nearby."""
    count = min(_NEIGHBOURS, len(places_m))
    distances_m, places = KDTree(places_m).query(nodes_m, range(1, count + 1))
    weights = np.exp((distances_m[:, :1] - distances_m) / max(usual_gap_m(places_m), 1.0))
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(len(nodes_m) + 1) * count
    near = sparse.csr_array((weights.ravel(), places.ravel(), starts), shape=(len(nodes_m), len(places_m)))
    return (near @ rates).T.astype(np.float32).toarray().clip(max=1.0)
