"""A Gaussian process per AP over what a map gets wrong, with trends that all APs share.

A residual is trend + the AP's offset + scale * (a smooth field + a rough one + the noise of its scans).
Far from any reading the field is zero, which leaves the map with its trend and offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from scenes._support.arrays import Floats, Ints

OUTLIER_Z = 2.0  # Places further off than this many standard deviations count less.
LOCAL_PRIOR = 2.0  # The usual noise level counts as this many places against the local one.
_PRIOR_LOG_STD = 1.0  # Of each size in a `Spread`.
_SAMPLE_PLACES, _SAMPLE_CUBES = 200, 5e7  # Limits on what the sizes are fitted to: per AP, and in all.
_INFLUENCE_LENGTHS = 7.0
_FAR_LENGTHS = 30.0  # Further still, the kernel would be a subnormal number, which is slow.
_BLOCK_VALUES = 2**17


class Spread(NamedTuple):
    """Standard deviations in the feature's unit, and the distance over which the smooth field changes."""

    smooth: float
    rough: float
    offset: float
    length_m: float


@dataclass(frozen=True)
class Residuals:
    """One AP's mean residual at each place where it was heard."""

    points_m: Floats  # (n, d)
    values: Floats
    trends: Floats  # (n, n_trends), each scaled so that its weight has a prior of N(0, 1).
    scales: Floats
    variances: Floats  # Of the mean of the place's scans.

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))


def _inverse(matrix: Floats) -> tuple[Floats, float]:
    """And half the log of the determinant."""
    if not matrix.size:
        return matrix, 0.0
    factor, _ = lapack.dpotrf(matrix, lower=True)
    lower, _ = lapack.dpotri(factor, lower=True)
    return lower + np.tril(lower, -1).T, float(np.log(factor.diagonal()).sum())


def _parts(own: Residuals, spread: Spread, distances_m: Floats) -> tuple[Floats, Floats, Floats]:
    """The covariance, and its smooth and rough parts. The kernel is exponential, as shadowing is."""
    smooth = np.exp(distances_m / -spread.length_m) * np.outer(own.scales, own.scales * spread.smooth**2)
    rough = (spread.rough * own.scales) ** 2
    return smooth + np.diag(rough + own.variances) + spread.offset**2, smooth, rough


class Kriging:
    """The posterior for given sizes. `fit` finds the sizes too."""

    def __init__(self, aps: Sequence[Residuals], spread: Spread) -> None:
        self.aps, self.spread = aps, spread
        self.inverses = [
            _inverse(_parts(own, spread, cdist(own.points_m, own.points_m))[0])[0] for own in aps
        ]
        pulls = [own.trends.T @ inverse for own, inverse in zip(aps, self.inverses, strict=True)]
        precision = np.eye(len(pulls[0])) + sum(
            pull @ own.trends for pull, own in zip(pulls, aps, strict=True)
        )
        self.weights = np.linalg.solve(
            precision, sum(pull @ own.values for pull, own in zip(pulls, aps, strict=True))
        )
        self.alphas = [
            inverse @ (own.values - own.trends @ self.weights)
            for own, inverse in zip(aps, self.inverses, strict=True)
        ]

    @classmethod
    def fit(cls, aps: Sequence[Residuals], prior: Spread) -> "Kriging":
        model = cls(aps, prior)
        for _ in range(2):
            spread = model._likeliest_spread(prior)
            model = cls(aps, spread)
            softened = [
                replace(
                    own, variances=own.variances + (z**2 / OUTLIER_Z**2 - 1.0).clip(0.0) / inverse.diagonal()
                )
                for own, inverse, z in zip(
                    aps, model.inverses, map(model.surprises, range(len(aps))), strict=True
                )
            ]
            model = cls(softened, spread)
        return model

    def surprises(self, ap: int) -> Floats:
        """By how many standard deviations each place differs from what the others predict."""
        return self.alphas[ap] / np.sqrt(self.inverses[ap].diagonal())

    def _likeliest_spread(self, prior: Spread) -> Spread:
        rng, samples, cubes = np.random.default_rng(0), [], 0.0
        for ap in rng.permutation(len(self.aps)):
            own = self.aps[ap].take(rng.permutation(len(self.aps[ap].values))[:_SAMPLE_PLACES])
            if len(own.values) and cubes < _SAMPLE_CUBES:
                samples.append(
                    (own, own.values - own.trends @ self.weights, cdist(own.points_m, own.points_m))
                )
                cubes += max(len(own.values), 80) ** 3

        def cost(logs: Floats) -> tuple[float, Floats]:
            spread, pull = Spread(*np.exp(logs)), (logs - np.log(prior)) / _PRIOR_LOG_STD
            total, slope = 0.5 * pull @ pull, pull / _PRIOR_LOG_STD
            for own, values, distances_m in samples:
                covariance, smooth, rough = _parts(own, spread, distances_m)
                inverse, half_log = _inverse(covariance)
                alpha = inverse @ values
                total += 0.5 * values @ alpha + half_log
                excess = inverse - np.outer(alpha, alpha)
                smooth *= excess
                by_length = 0.5 * np.vdot(smooth, distances_m) / spread.length_m
                slope += smooth.sum(), excess.diagonal() @ rough, excess.sum() * spread.offset**2, by_length
            return float(total), slope

        bounds = [(value - 4.0, value + 3.0) for value in np.log(prior)]
        found = minimize(cost, np.log(self.spread), jac=True, bounds=bounds, options={"ftol": 1e-4})
        return Spread(*np.exp(found.x).tolist())

    def predict(self, ap: int, points_m: Floats, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Without the trend: the residual, its variance, and the local variance of noise over the usual."""
        own, spread, alpha, inverse = self.aps[ap], self.spread, self.alphas[ap], self.inverses[ap]
        offset_variance = spread.offset**2
        mean = np.full(len(points_m), offset_variance * alpha.sum())
        variance = (spread.smooth**2 + spread.rough**2) * scales**2 + offset_variance
        explained, local = np.full(len(points_m), offset_variance**2 * inverse.sum()), np.ones(len(points_m))
        if not len(alpha):
            return mean, variance, local
        outside_m = points_m - points_m.clip(own.points_m.min(axis=0), own.points_m.max(axis=0))
        near = np.flatnonzero(np.linalg.norm(outside_m, axis=1) < _INFLUENCE_LENGTHS * spread.length_m)
        # Single precision and a triangular factor make the one large product four times as fast.
        factor = np.asfortranarray(lapack.dpotrf(inverse, lower=True)[0], dtype=np.float32)
        gains = (spread.smooth**2 * own.scales).astype(np.float32)
        squares = (self.surprises(ap) ** 2).clip(max=9.0)
        columns = np.column_stack([gains * alpha, squares, np.ones(len(alpha))]).astype(np.float32)
        for rows in np.array_split(near, 1 + len(near) * len(alpha) // _BLOCK_VALUES):
            shared = cdist(points_m[rows] / spread.length_m, own.points_m / spread.length_m).astype(
                np.float32
            )
            np.exp(-shared.clip(max=_FAR_LENGTHS), out=shared)
            field, surprise, weight = (shared @ columns).T
            mean[rows] += scales[rows] * field
            local[rows] = (LOCAL_PRIOR + surprise) / (LOCAL_PRIOR + weight)
            shared *= gains
            shared *= scales[rows, None]
            shared += offset_variance
            white = blas.strmm(1.0, factor, shared.T, lower=True, trans_a=True, overwrite_b=True)
            explained[rows] = np.einsum("ji,ji->i", white, white)
        return mean, variance - explained, local


def shared_errors(owners: Ints, errors: Floats) -> tuple[float, Floats]:
    """The standard deviation of the part that errors of one owner share, and each owner's likely part."""
    limit = 3.0 * np.abs(errors).mean()
    errors = errors.clip(-limit, limit)
    counts, sums, squares = (np.bincount(owners, weights) for weights in (None, errors, errors**2))
    shared = max(np.sum((sums**2 - squares) / counts.clip(1)) / max(np.sum((counts - 1).clip(0)), 1), 0.0)
    own = max(np.mean(errors**2) - shared, 1e-12)
    return float(np.sqrt(shared)), shared * sums / (shared * counts + own)
