"""Cross-validation: how well a corrected map does on scans that it has not seen, and how far to trust it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from localize.accuracy import error_summary, with_errors
from localize.calibration.corrector import Corrector
from localize.calibration.places import Survey, usual_gap_m
from localize.matching.fingerprints import Fingerprints
from localize.matching.kernels.particles import CONFIDENCE
from localize.matching.locator import Locator
from scenes._support.arrays import Ints

FOLDS = 5
BLOCK_M = 1.5  # Scans that follow each other share their errors, so whole squares are held out.
MAX_SCANS = 1000
ENOUGH_SQUARES = 300  # Each fold costs a whole map, so a large survey has only some of them tested.
INDEPENDENCES = (1.0, 0.6, 0.35)
USUAL_RADIUS_FACTOR = 1.15
USUAL_WORTH = 15.0  # That value counts as much as this many held-out squares.
_RADIUS_FACTORS = (0.85, 3.0)


class Validation(NamedTuple):
    """`before` and `after` are as from `error_summary`, on the same scans; empty if there are none."""

    before: dict[str, float]
    after: dict[str, float]


def validated(
    corrector: Corrector, before: Fingerprints | None, threads: int | None
) -> tuple[Fingerprints, Validation]:
    """The corrected map, with the independence and the radius that served held-out scans best."""
    survey, size_m = corrector.survey, max(BLOCK_M, 2.0 * usual_gap_m(corrector.places_m))
    squares = np.unique(np.floor(corrector.places_m / size_m), axis=0, return_inverse=True)[1].ravel()
    if (count := squares.max() + 1) < 3:
        return _trusted(corrector.fingerprints(), 1.0, USUAL_RADIUS_FACTOR), Validation({}, {})
    rng = np.random.default_rng(0)
    folds = rng.permutation(count)[squares] % FOLDS
    chosen = np.flatnonzero(folds[corrector.places] < math.ceil(FOLDS * ENOUGH_SQUARES / count))
    chosen = np.sort(rng.permutation(chosen)[:MAX_SCANS])
    parts: dict[float, list[pd.DataFrame]] = {independence: [] for independence in INDEPENDENCES}
    for fold in np.unique(folds[corrector.places[chosen]]):
        held, rows = corrector.fingerprints(folds == fold), chosen[folds[corrector.places[chosen]] == fold]
        for independence, own in parts.items():
            fixes = _fixes(_trusted(held, independence, 1.0), survey, rows, threads)
            own.append(fixes.assign(square=squares[corrector.places[rows]]))
    trials = {independence: pd.concat(own, ignore_index=True) for independence, own in parts.items()}
    independence = max(trials, key=lambda trial: _sure_gain_m(trials[1.0], trials[trial]))
    fixes, trust = trials[independence], count / (count + USUAL_WORTH)
    shortfall = (fixes["error_m"] / fixes["radius_m"]).quantile(CONFIDENCE)
    found = USUAL_RADIUS_FACTOR if math.isnan(shortfall) else np.clip(shortfall, *_RADIUS_FACTORS)
    factor = float(found**trust * USUAL_RADIUS_FACTOR ** (1.0 - trust))
    plain = error_summary(_fixes(before, survey, chosen, threads)) if before else {}
    after = error_summary(fixes.assign(radius_m=factor * fixes["radius_m"]))
    return _trusted(corrector.fingerprints(), independence, factor), Validation(plain, after)


def _trusted(fingerprints: Fingerprints, independence: float, radius_factor: float) -> Fingerprints:
    noise = {name: replace(own, independence=independence) for name, own in fingerprints.noise.items()}
    return replace(fingerprints, noise=noise, radius_factor=radius_factor)


def _fixes(fingerprints: Fingerprints, survey: Survey, rows: Ints, threads: int | None) -> pd.DataFrame:
    scans = survey.table.iloc[rows]
    return with_errors(scans, Locator(threads=threads).fit(fingerprints).locate(scans))


def _sure_gain_m(usual: pd.DataFrame, trial: pd.DataFrame) -> float:
    """The fall in error, less its standard error over the squares."""
    gains_m = (usual["error_m"] - trial["error_m"]).groupby(usual["square"]).mean()
    return float(np.nan_to_num(gains_m.mean() - gains_m.sem()))
