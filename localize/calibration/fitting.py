"""The finished map: corrected by all the scans, with a prior, and with a radius that was checked."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from localize.calibration.corrector import Corrector
from localize.calibration.learning import cautious
from localize.calibration.occupancy import Occupancy
from localize.calibration.places import Places, Survey
from localize.calibration.trends import Expectation
from localize.calibration.validation import BLOCK_M, Trust, Validation, cross_validate
from localize.matching.fingerprints import Fingerprints, stacked_m
from localize.matching.locator import Locator
from scenes._support.arrays import Bools, Floats
from scenes.radio.features import POWERS

# With no survey there is nothing to check against. These served on the measured sites' training scans.
UNCHECKED = Trust(independence=0.8, radius_factor=0.8)
# A survey sees one day, one device and one way of holding it, so it overrates its map. On the measured sites,
# errors fell to these shares of the plain map's, with no surveyed place and with very many,
GAINS = (0.82, 0.52)
HALF_WAY_PLACES = 60.0  # and half-way between them with this many. The radius may not claim more.
GEOMETRIC_GAIN = 0.8  # On those shares, for ranges and angles, which change less from day to day.
_RADIUS_SCANS = 400  # Enough for a median radius to a few percent.
_PRIOR_PLACES = 2000  # Of one AP. More would only trace the same route again.


class Guessed(NamedTuple):
    """Scans at guessed positions, and where stations tend to be by their account."""

    scans: Survey
    log_prior: Floats


class Fit(NamedTuple):
    fingerprints: Fingerprints
    corrector: Corrector
    validation: Validation


def fit_map(
    base: Fingerprints,
    expected: Mapping[str, Expectation],
    survey: Survey | None,
    guessed: Guessed | None = None,
    *,
    expected_from: Callable[[Survey], Mapping[str, Expectation]] | None = None,
    before: Fingerprints | None = None,
    prior: bool = True,
    threads: int | None = None,
) -> Fit:
    """Fit to either or both kinds of scans. Guessed ones are left out if the survey shows that they do harm.

    Where `expected` itself rests on the survey, `expected_from` gives it for a part of the survey.
    """
    occupancy = Occupancy(base, Places.of(survey, _PRIOR_PLACES).points_m) if survey and prior else None

    def fitted(
        surveyed: Survey | None, others: Guessed | None, like: Corrector | None = None
    ) -> tuple[Fingerprints, Corrector]:
        own = expected_from(surveyed) if surveyed and like and expected_from else expected
        parts = [part for part in (surveyed, others and others.scans) if part]
        scans = parts[0].joined(parts[1]) if parts[1:] else parts[0]
        corrector = Corrector(base, cautious(own) if others else own, scans, like=like)
        log_priors = [others.log_prior] if others and prior else []
        if occupancy and surveyed:
            log_priors.append(occupancy.log_prior(Places.of(surveyed, _PRIOR_PLACES).points_m))
        log_prior = np.log(np.exp(log_priors).mean(axis=0)) if log_priors else None
        return replace(corrector.fingerprints(), log_prior=log_prior), corrector

    def checked(others: Guessed | None) -> Fit:
        fingerprints, corrector = fitted(survey, others)
        trust = UNCHECKED
        validation = Validation({}, {})
        if survey:

            def map_from(kept: Bools) -> Fingerprints:
                return fitted(
                    survey.take(kept), others and _away_from(others, survey.take(~kept)), corrector
                )[0]

            trust, validation = cross_validate(survey, map_from, before, threads)
        fingerprints = trust.put_on(fingerprints)
        return Fit(
            _no_surer_than_is_usual(fingerprints, corrector, before or base, threads), corrector, validation
        )

    fit = checked(guessed)
    if guessed and fit.validation.after:
        alone = checked(None)
        if alone.validation.after["mean_m"] + _margin_m(alone) < fit.validation.after["mean_m"]:
            return alone
    return fit


def _away_from(guessed: Guessed, held_out: Survey) -> Guessed:
    """Without the guessed scans near the held-out ones, since these helped to place them."""
    scans = guessed.scans
    gaps_m = KDTree(stacked_m(held_out.points_m, held_out.floors)).query(
        stacked_m(scans.points_m, scans.floors)
    )[0]
    return guessed._replace(scans=scans.take(gaps_m > BLOCK_M))


def _no_surer_than_is_usual(
    fitted: Fingerprints, corrector: Corrector, plain: Fingerprints, threads: int | None
) -> Fingerprints:
    """With a wider radius, if it has shrunk from the plain map's by more than errors usually do.

    That holds as far as the map's errors are smooth, as those of real buildings are. Where what is left is
    only the receiver's noise, as in a simulation, the survey has seen all there is. With no survey to go by,
    the usual gain may narrow the radius too.
    """
    if not plain.values:
        return fitted
    rows = np.unique(corrector.places.of_scan, return_index=True)[1]
    scans = corrector.survey.table.iloc[rows[:: 1 + len(rows) // _RADIUS_SCANS]]
    plain_m, fitted_m = (
        Locator(threads=threads).fit(own).locate(scans)["radius_m"] for own in (plain, fitted)
    )
    count = corrector.places.is_surveyed.sum()
    gain = GAINS[1] + (GAINS[0] - GAINS[1]) * HALF_WAY_PLACES / (HALF_WAY_PLACES + count)
    if not set(corrector.corrections) <= set(POWERS):
        gain *= GEOMETRIC_GAIN
    shortfall = float(np.nan_to_num((gain * plain_m / fitted_m).median(), nan=1.0))
    smoothness = min(2.0 * max(own.smooth_share for own in corrector.corrections.values()), 1.0)
    if count:
        shortfall = max(shortfall, 1.0)
    return replace(fitted, radius_factor=fitted.radius_factor * shortfall**smoothness)


def _margin_m(fit: Fit) -> float:
    """Half a standard error. A small survey cannot show a small harm, and guessed scans usually help."""
    return 0.5 * fit.validation.after["sem_m"]
