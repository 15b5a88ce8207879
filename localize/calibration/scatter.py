"""How the size of a map's errors varies from link to link, as with distance or shadow.

The logarithm of the mean absolute error is taken to be linear in a few properties of the link. That is a
generalised linear model for a Laplace distribution's scale, fitted by Fisher scoring.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from localize.matching.fingerprints import Values
from scenes._support.arrays import Floats

PRIOR_STD = 0.25  # Of the log of the factor that one standard deviation of a property brings.
WORTH = 0.25  # Of a place, as an independent sample: neighbours share their errors.
_MAX_RATIO = 5.0  # Of an error to the usual one, so that blunders do not steer the fit.
_STEPS = 6


class SizeLaw(NamedTuple):
    """A factor on the errors, which is 1 for an average link, and level outside the links that were seen."""

    lows: Floats
    highs: Floats
    centres: Floats
    slopes: Floats

    @classmethod
    def fit(cls, properties: Floats, sizes: Floats) -> Self:
        """From (n, n_properties) and the n absolute errors."""
        if len(sizes) < 2 or not sizes.any():
            return cls(*np.zeros((4, properties.shape[1])))
        lows, highs = np.quantile(properties, [0.02, 0.98], axis=0)
        columns = properties.clip(lows, highs)
        centres = columns.mean(axis=0)
        units = columns.std(axis=0) + 1e-3
        design = np.column_stack([np.ones(len(sizes)), (columns - centres) / units])
        prior = np.diag([0.0, *[PRIOR_STD**-2 / WORTH] * len(units)])
        weights = np.append(np.log(sizes.mean()), np.zeros(len(units)))
        for _ in range(_STEPS):
            ratios = (sizes * np.exp(-design @ weights)).clip(max=_MAX_RATIO)
            weights += np.linalg.solve(design.T @ design + prior, design.T @ (ratios - 1.0) - prior @ weights)
        return cls(lows, highs, centres, weights[1:] / units)

    def factors(self, properties: Sequence[Values] | Floats) -> Values:
        """From one array per property."""
        logs = np.zeros((), np.float32)
        for own, low, high, centre, slope in zip(properties, *(part.tolist() for part in self), strict=True):
            logs = logs + slope * (own.clip(low, high) - centre)
        return np.exp(logs)
