"""Cross-validation: how well a corrected map does on scans that it has not seen."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from localize.accuracy import error_summary, with_errors
from localize.calibration.correction import Corrector
from localize.calibration.coverage import usual_gap_m
from localize.calibration.places import Survey
from localize.fingerprints import Fingerprints
from localize.locator import Locator
from scenes.arrays import Floats, Ints

FOLDS = 5
BLOCK_M = 1.5  # Scans that follow each other share their errors, so whole squares are held out.
MAX_SCANS = 1000
USUAL_INDEPENDENCE = 0.8
USUAL_WORTH = 30.0  # That value counts as much as this many held-out squares.
_TRIALS = (0.4, 1.0)
_LIMITS = (0.15, 1.5)


class Validation(NamedTuple):
    """`before` and `after` are as from `error_summary`, on the same scans; empty if there are none."""

    before: dict[str, float]
    after: dict[str, float]
    independence: float  # That makes the 90% radius hold 90% of them.


def tempered(fingerprints: Fingerprints, independence: float) -> Fingerprints:
    noise = {name: replace(own, independence=independence) for name, own in fingerprints.noise.items()}
    return replace(fingerprints, noise=noise)


def cross_validate(corrector: Corrector, before: Fingerprints | None, threads: int | None) -> Validation:
    survey, size_m = corrector.survey, max(BLOCK_M, 2.0 * usual_gap_m(corrector.places_m))
    squares = np.floor(corrector.places_m / size_m)
    blocks = np.unique(squares, axis=0, return_inverse=True)[1].ravel()
    if (count := blocks.max() + 1) < 3:
        return Validation({}, {}, USUAL_INDEPENDENCE)
    rng = np.random.default_rng(0)
    folds = rng.permutation(count)[blocks] % FOLDS
    chosen = np.sort(rng.permutation(len(survey))[:MAX_SCANS])
    scan_folds = folds[corrector.places[chosen]]
    trials = [
        (corrector.fingerprints(folds == fold), chosen[scan_folds == fold]) for fold in np.unique(scan_folds)
    ]

    def fixes(independence: float) -> pd.DataFrame:
        parts = [_fixes(tempered(held, independence), survey, rows, threads) for held, rows in trials]
        return pd.concat(parts, ignore_index=True)

    # On log scales, the shortfall of the radius is about linear in the independence.
    low, high = (_shortfall(fixes(trial)) for trial in _TRIALS)
    slope = max((high - low) / math.log(_TRIALS[1] / _TRIALS[0]), 0.3)
    found, trust = math.log(_TRIALS[1]) - high / slope, count / (count + USUAL_WORTH)
    independence = math.exp(trust * found + (1.0 - trust) * math.log(USUAL_INDEPENDENCE))
    independence = min(max(independence, _LIMITS[0]), _LIMITS[1])
    plain = error_summary(_fixes(before, survey, chosen, threads)) if before else {}
    return Validation(plain, error_summary(fixes(independence)), independence)


def _fixes(fingerprints: Fingerprints, survey: Survey, rows: Ints, threads: int | None) -> pd.DataFrame:
    scans = survey.table.iloc[rows]
    return with_errors(scans, Locator(threads=threads).fit(fingerprints).locate(scans))


def _shortfall(fixes: pd.DataFrame) -> float:
    ratios: Floats = (fixes["error_m"] / fixes["radius_m"]).dropna().to_numpy()
    return math.log(max(np.quantile(ratios, 0.9), 1e-3)) if len(ratios) else 0.0
