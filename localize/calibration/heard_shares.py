"""Where each AP is heard: the share of scans that have it, in every cell.

Where a map predicts the power, a logistic curve of that power gives a first guess. The scans nearby then
correct it, with weights that fall with distance. The width of those weights, and how much the first guess
counts, are the ones that best foretell each place from the others.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import expit

from localize.calibration.places import usual_gap_m
from localize.matching.fingerprints import Values
from scenes._support.arrays import Floats, Ints

_NEIGHBOURS = 32  # Places behind each cell. Further ones weigh little at the widths that are chosen.
# In usual gaps between places. Readings that drop out at random need the wider ones.
_WIDTHS = (0.5, 1.0, 2.0, 4.0, 8.0)
_GUESS_WEIGHTS = (0.1, 0.5, 2.5)  # In places.
_SAMPLE_VALUES = 60_000  # Of places times APs, which is plenty to choose a few numbers by.
_NEWTON_STEPS = 8
_LEAST_CHANCE = 0.005  # Of hearing or missing an AP, when the choices are scored.


class Smoothing(NamedTuple):
    width_m: float
    guess_weight: float  # 0 without a first guess.


def guessed_shares(predictors: list[Values], place_nodes: Ints, shares: Values) -> Values:
    """The (n_aps, n_nodes) logistic regression of the (n_places, n_aps) `shares` on arrays of that shape."""
    step = 1 + shares.size // _SAMPLE_VALUES
    columns = np.array([own[:, place_nodes].T.ravel()[::step] for own in predictors], dtype=np.float64).T
    centres = columns.mean(axis=0)
    sizes = columns.std(axis=0) + 1e-3
    design = np.column_stack([np.ones(len(columns)), (columns - centres) / sizes])
    heard = shares.ravel()[::step]
    weights = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):  # With a unit normal prior, so that a clean threshold stays finite.
        chances = expit(design @ weights)
        curvature = (design.T * (chances * (1.0 - chances))) @ design + np.eye(len(weights))
        weights += np.linalg.solve(curvature, design.T @ (heard - chances) - weights)
    slopes = weights[1:] / sizes
    log_odds = np.full(predictors[0].shape, weights[0] - slopes @ centres, np.float32)
    for own, slope in zip(predictors, slopes, strict=True):
        log_odds += own * np.float32(slope)
    return expit(log_odds, out=log_odds)


def best_smoothing(places_m: Floats, shares: Values, guesses: Values | None) -> Smoothing:
    """`shares` and `guesses` are (n_places, n_aps)."""
    gap_m = max(usual_gap_m(places_m), 1.0)
    trials = [
        Smoothing(width * gap_m, weight)
        for width in _WIDTHS
        for weight in ((0.0,) if guesses is None else _GUESS_WEIGHTS)
    ]
    if len(places_m) < 2:
        return trials[-1]
    others = KDTree(places_m).query(places_m, list(range(2, min(_NEIGHBOURS, len(places_m)) + 1)))
    some = np.s_[:, :: 1 + shares.size // _SAMPLE_VALUES]
    heard = shares[some]
    guessed = 0.0 if guesses is None else guesses[some]

    def foretold(trial: Smoothing) -> float:
        chances = (guessed + _weights(others, len(places_m), trial) @ (heard - guessed)).clip(0.0, 1.0)
        chances = _LEAST_CHANCE + (1.0 - 2.0 * _LEAST_CHANCE) * chances
        return float(np.sum(heard * np.log(chances) + (1.0 - heard) * np.log(1.0 - chances)))

    return max(trials, key=foretold)


def smoothed(nodes_m: Floats, places_m: Floats, values: Values, smoothing: Smoothing) -> Values:
    """From (n_places, n_aps) values, their (n_aps, n_nodes) means nearby, drawn to 0 by the first guess."""
    nearest = KDTree(places_m).query(nodes_m, list(range(1, min(_NEIGHBOURS, len(places_m)) + 1)))
    return np.ascontiguousarray((_weights(nearest, len(places_m), smoothing) @ values).T)


def _weights(nearest: tuple[Floats, Ints], n_places: int, smoothing: Smoothing) -> sparse.csr_array:
    distances_m, places = nearest
    if not smoothing.guess_weight:  # The nearest places then decide, however far they are.
        distances_m = distances_m - distances_m[:, :1]
    weights = np.exp(-(distances_m / smoothing.width_m).clip(max=50.0))
    weights /= weights.sum(axis=1, keepdims=True) + smoothing.guess_weight
    starts = np.arange(len(places) + 1) * places.shape[1]
    return sparse.csr_array(
        (weights.ravel().astype(np.float32), places.ravel(), starts), shape=(len(places), n_places)
    )
