"""How much of a scan's error the next one repeats. That part is the map's, and does not average out."""

import math

import numpy as np

from localize.matching.likelihood import Likelihood, wrapped
from localize.scans.table import column_feature
from scenes._support.arrays import Floats

MEMORY_SCANS = 100.0
RADIUS_MEMORY_SCANS = 10.0
CHANCE_SHARE = 0.1  # Independent noise can seem to repeat this much.
GRID_ERROR = 1.5  # What a cell's value is off by at a point in it, over the map's median roughness.


class ErrorCorrelation:
    """Running means over a walk. No number of scans removes `share` of the square of `radius_m`."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self._last: Floats | None = None
        self._products, self._squares = 2.0, 4.0  # As if a few scans had shown a half.
        self._log_radii, self._count = 0.0, 0.0
        model = (
            likelihood.tiled_map.model
        )  # Too small a share to measure, but a still station never outlasts it.
        self._least_share = min(float(GRID_ERROR * np.max(model["roughness"] / model["level"])) ** 2, 1.0)

    @property
    def share(self) -> float:
        return max(self._products / self._squares - CHANCE_SHARE, self._least_share)

    @property
    def radius_m(self) -> float:
        """The usual one of recent single fixes; NaN before the first."""
        return math.exp(self._log_radii / self._count) if self._count else math.nan

    def add(self, readings: Floats, node: int, radius_m: float) -> None:
        """Take in a scan's (n_features, n_aps) readings, its likeliest node and its own radius."""
        values, errors = self.likelihood.fingerprints.values, []
        for (name, noise), row in zip(self.likelihood.noise.items(), readings, strict=True):
            own = wrapped(row - values[column_feature(name)][:, node], name)
            if noise.offset and np.isfinite(own).any():
                own = own - np.nanmean(own)
            errors.append((own / noise.level).clip(-2.0, 2.0))
        now, last, keep = np.concatenate(errors), self._last, 1.0 - 1.0 / MEMORY_SCANS
        if last is not None and (both := np.isfinite(now * last)).any():
            self._products = keep * self._products + float(np.mean(now[both] * last[both]))
            self._squares = keep * self._squares + float(np.mean(now[both] ** 2 + last[both] ** 2)) / 2 + 1e-9
        self._last, keep = now, 1.0 - 1.0 / RADIUS_MEMORY_SCANS
        self._log_radii = keep * self._log_radii + math.log(max(radius_m, 1e-3))
        self._count = keep * self._count + 1.0
