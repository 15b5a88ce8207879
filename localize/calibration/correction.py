"""What a map gets wrong about one feature at the surveyed places, and so probably between them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from localize.calibration.kriging import Kriging, Residuals, shared_errors
from localize.calibration.places import Survey
from localize.calibration.trends import Expectation
from localize.matching.fingerprints import Values, stacked_m
from localize.matching.likelihood import wrapped
from localize.noise import DEFAULT_NOISE, Noise
from localize.scans.table import POWERS
from scenes._support.arrays import Bools, Floats, Ints
from scenes.radio.features import AZIMUTHS

CLIP_LEVELS = 4.0  # A reading counts as at most this far from its place's median.
DOUBT = 0.2
OTHER_DEVICE = 0.05  # The chance that a scan's gain has nothing to do with the survey's.
LEAST_OFFSET_DB = 6.0  # Phones differ by this much, even if the survey used only one.
LEAST_LEVEL = 0.03  # Of the usual one: what is left of the grid's own error when a survey has no noise.


class Correction:
    """One feature's residuals against a map, and the process fitted to them. A link is one reading."""

    def __init__(
        self, feature: str, expected: Expectation, survey: Survey, weights: sparse.csr_array, places: Ints
    ) -> None:
        self.feature, self.expected, self.places = feature, expected, places
        self.scales = np.ones_like(expected.values) if expected.scales is None else expected.scales
        self.trends = [shape * np.float32(std) for shape, std in expected.trends.values()]
        self.ap, self.scan = np.nonzero(np.isfinite(survey.values[feature].T))
        self._corners = weights[self.scan]
        self.residuals: Values = survey.values[feature][self.scan, self.ap]
        if feature in AZIMUTHS:
            phasors = self.at_links(np.exp(1j * np.radians(expected.values)))
            self.residuals = wrapped(self.residuals - np.angle(phasors, deg=True), feature)
        else:
            self.residuals -= self.at_links(expected.values)
        columns = [self.at_links(array) for array in (self.scales, *self.trends)]
        self._links = np.column_stack([*columns, stacked_m(survey.points_m, survey.floors)[self.scan]])
        _, self._firsts, self._groups = np.unique(
            self.ap * len(places) + places[self.scan], return_index=True, return_inverse=True
        )
        self._fit(self.residuals)
        self.common, offsets = shared_errors(self.scan, self.errors)
        if self.common > 0.5 * np.std(self.errors - offsets[self.scan]):
            self._fit(self.residuals - offsets[self.scan])
        elif feature not in POWERS:
            self.common = 0.0

    def at_links(self, values: np.ndarray) -> np.ndarray:
        """An (n_aps, n_nodes) array, read at each link."""
        nodes, weights = (
            array.reshape(len(self.scan), -1) for array in (self._corners.indices, self._corners.data)
        )
        return (values[self.ap[:, None], nodes] * weights).sum(axis=1)

    def _fit(self, residuals: Values) -> None:
        groups, scales = self._groups, self._links[:, 0]
        counts = np.bincount(groups)
        medians = pd.Series(residuals).groupby(groups).transform("median").to_numpy()
        limits = CLIP_LEVELS * DEFAULT_NOISE[self.feature].level * scales
        residuals = medians + (residuals - medians).clip(-limits, limits)
        means = np.column_stack(
            [np.bincount(groups, column) / counts for column in (residuals, *self._links.T)]
        )
        scatter = residuals - means[groups, 0]
        # Without repeated scans, noise is part of the rough field.
        self.scan_variance = np.sum((scatter / scales) ** 2) / (len(groups) - len(counts) + 5.0)
        variances = self.scan_variance * means[:, 1] ** 2 / counts
        every = Residuals(means[:, -3:], means[:, 0], means[:, 2:-3], means[:, 1], variances)
        ends = np.searchsorted(self.ap[self._firsts], np.arange(len(self.scales) + 1))
        spans = [slice(*span) for span in pairwise(ends)]
        self._ap_places = [self.places[self.scan[self._firsts[span]]] for span in spans]
        self.model = model = Kriging.fit([every.take(span) for span in spans], self.expected.spread)
        left_out = [
            alpha / inverse.diagonal() for alpha, inverse in zip(model.alphas, model.inverses, strict=True)
        ]
        self.errors = scatter + np.concatenate(left_out)[groups]  # Against what the other places predict.

    def ap_offsets(self) -> Floats:
        """By how much each AP reads above the map, drawn towards the rest where it has few readings."""
        middle = float(np.median(self.residuals))
        medians = (
            pd.Series(self.residuals - middle).groupby(self.ap).median().reindex(range(len(self.scales)))
        )
        spread, places = self.model.spread, np.array([len(own) for own in self._ap_places])
        trust = places * spread.offset**2
        trust /= trust + spread.rough**2 + spread.smooth**2 + self.scan_variance
        return middle + trust * medians.fillna(0.0).to_numpy()

    def without(self, left_out: Bools) -> Kriging:
        """The process as it would be without some places."""
        kept = [
            own.take(~left_out[places]) for own, places in zip(self.model.aps, self._ap_places, strict=True)
        ]
        return Kriging(kept, self.model.spread)

    def predict(self, model: Kriging, nodes_m: Floats, wanted: Bools) -> tuple[Values, Values]:
        """The corrected values, and the standard deviation of a reading about them. NaN where not wanted."""
        values = self.expected.values.astype(np.float32)
        for trend, weight in zip(self.trends, model.weights, strict=True):
            values += trend * np.float32(weight)
        values[~wanted] = np.nan
        levels = np.full_like(values, np.nan)
        for ap, nodes in enumerate(map(np.flatnonzero, wanted)):
            scales = self.scales[ap, nodes]
            mean, variance, local = model.predict(ap, nodes_m[nodes], scales)
            values[ap, nodes] += mean
            levels[ap, nodes] = np.sqrt(local * (variance.clip(0.0) + self.scan_variance * scales**2))
        return values, levels.clip(LEAST_LEVEL * DEFAULT_NOISE[self.feature].level)

    def noise(self, level: float) -> Noise:
        usual = replace(DEFAULT_NOISE[self.feature], level=level, doubt=DOUBT, late=0.0, exact=Noise.exact)
        if self.feature in POWERS:
            return replace(usual, offset=max(2.0 * self.common, LEAST_OFFSET_DB), slip=OTHER_DEVICE)
        return replace(usual, offset=self.common if usual.slip else 0.0)
