"""A map corrected by a survey: new values, how far to trust each, and where stations tend to be."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from localize.calibration.correction import Correction
from localize.calibration.heard_shares import heard_shares
from localize.calibration.occupancy import Occupancy
from localize.calibration.places import Survey, interpolation
from localize.calibration.trends import Expectation
from localize.matching.fingerprints import Fingerprints, stacked_m
from localize.noise import DEFAULT_NOISE
from localize.scans.table import POWERS
from scenes._support.arrays import Bools

PLACE_M = 0.4  # Scans this close are averaged,
MAX_PLACES = 500  # or further apart, so that no AP has more places than this.
RANGE_CORE = 0.8  # Range errors have long tails, so the usual one is below their standard deviation.
RARE = 0.002  # An AP that is heard less often than this is taken not to reach a place.


class Corrector:
    """Corrects the features in `expected`. A `base` with no values of its own stands for a missing plan."""

    def __init__(
        self, base: Fingerprints, expected: Mapping[str, Expectation], survey: Survey, *, prior: bool = True
    ) -> None:
        self.base, self.survey = base, survey
        self.nodes_m = stacked_m(base.positions_m, base.floors)
        weights, size_m = interpolation(base, survey), PLACE_M
        heard = {
            name: sparse.csr_array(np.isfinite(survey.values[name]), dtype=np.float32) for name in expected
        }
        while True:
            self.places = survey.places(size_m)
            members = sparse.csr_array((np.ones(len(survey)), (self.places, np.arange(len(survey)))))
            if max(((members @ own) > 0).sum(axis=0).max() for own in heard.values()) <= MAX_PLACES:
                break
            if self.places.max() < 4 * len(np.unique(survey.floors)):
                break
            size_m *= 1.25
        members = sparse.diags_array(1.0 / members.sum(axis=1)) @ members
        self.places_m = members @ stacked_m(survey.points_m, survey.floors)
        self._occupancy = Occupancy(base, self.places_m) if prior else None
        self._shares = {name: members @ own for name, own in heard.items()}
        with threadpool_limits(1):  # The matrices are small, and threads only wait for each other.
            self.corrections = {
                name: Correction(name, own, survey, weights, self.places) for name, own in expected.items()
            }

    def fingerprints(self, left_out: Bools | None = None) -> Fingerprints:
        """The corrected map or, for cross-validation, what it would be without some places."""
        with threadpool_limits(1):
            return self._fingerprints(left_out)

    def _fingerprints(self, left_out: Bools | None) -> Fingerprints:
        kept = np.arange(len(self.places_m)) if left_out is None else np.flatnonzero(~left_out)
        values, factors, noise, shares = dict(self.base.values), {}, {}, {}
        for name, correction in self.corrections.items():
            model = correction.model if left_out is None else correction.without(left_out)
            if self.base.values:
                values[name], levels = correction.predict(model, self.nodes_m, np.isfinite(correction.scales))
            else:
                shares[name] = heard_shares(self.nodes_m, self.places_m[kept], self._shares[name][kept])
                values[name], levels = correction.predict(model, self.nodes_m, shares[name] > RARE)
            at_links = correction.at_links(levels)
            level = (
                float(np.nanmedian(at_links)) if np.isfinite(at_links).any() else DEFAULT_NOISE[name].level
            )
            factors[name] = levels / np.float32(level)
            noise[name] = correction.noise(level * (RANGE_CORE if name == "range" else 1.0))
        # Ranges and angles say so much more that who was heard only distracts from them.
        shares = {name: own for name, own in shares.items() if name in POWERS}
        log_prior = self._occupancy.log_prior(kept) if self._occupancy else None
        return replace(
            self.base,
            values=values,
            noise=noise,
            noise_factors=factors,
            log_prior=log_prior,
            heard_shares=shares,
        )
