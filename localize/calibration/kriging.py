"""A Gaussian process per AP over what a map gets wrong, with trends that all APs share.

At a place, an AP's residual is the sum of the shared trends, the AP's own offset and trends, a smooth field,
a rough one, and the noise of the place's scans. Every weight has a normal prior, so all is solved in closed
form. Far from any reading the field is zero, which leaves the map with its trends and offsets.

The formulas are those of Rasmussen and Williams (2006), Gaussian Processes for Machine Learning: the slope of
the marginal likelihood is eq. 5.9, as scikit-learn quotes it, and a left-out place's miss is on p. 117.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from scenes._support.arrays import Floats, Ints

# Places further off than this many standard deviations count less. Lower is more robust and less efficient.
OUTLIER_Z = 1.5
# With no trends and this few places, the field carries the whole map, and an odd place is likelier real.
SPARSE_PLACES = 40
SPARSE_OUTLIER_Z = 2.0
USUAL_NOISE_PLACES = 10.0  # The usual noise level counts as this many places against an AP's own.
_MAX_SURPRISE = 9.0  # In variances, so that one wild place does not condemn its AP.
_PRIOR_LOG_STD = 1.0  # Each size in a `Spread` is known to a factor of e before the fit.
# The sizes are fitted to a sample, since the cost grows as the cube of an AP's places.
_SAMPLE_PLACES = 160
_SAMPLE_CUBES = 3e7


class Spread(NamedTuple):
    """How large each part of the residuals is. The first three are standard deviations."""

    smooth: float
    rough: float
    offset: float
    length_m: float  # The distance over which the smooth field changes.
    own_trends: float = 1.0  # A factor on the sizes of each AP's own trends.


@dataclass(frozen=True)
class Residuals:
    """One AP's mean residual at each place where it was heard."""

    places: Ints
    points_m: Floats  # (n, 3)
    values: Floats
    trends: Floats  # (n, n_trends), each scaled so that its weight has a standard normal prior.
    own_trends: Floats  # The same for those that each AP weighs for itself.
    scales: Floats  # On the size of the smooth field,
    rough_scales: Floats  # and of the rough one.
    variances: Floats  # Of the mean of the place's scans.

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))


def inverse_of(matrix: Floats) -> tuple[Floats, float]:
    """The inverse of a covariance, and half the logarithm of its determinant."""
    if not matrix.size:
        return matrix, 0.0
    factor, _ = lapack.dpotrf(matrix, lower=True)
    inverse, _ = lapack.dpotri(factor, lower=True)
    inverse += inverse.T
    inverse.flat[:: len(inverse) + 1] *= 0.5
    return inverse, float(np.log(factor.diagonal()).sum())


def smooth_covariance(own: Residuals, spread: Spread, distances_m: Floats | None = None) -> Floats:
    """The correlation falls exponentially with distance, as that of shadow fading does."""
    distances_m = cdist(own.points_m, own.points_m) if distances_m is None else distances_m
    return np.exp(distances_m / -spread.length_m) * np.outer(own.scales, own.scales * spread.smooth**2)


def place_variances(own: Residuals, spread: Spread) -> Floats:
    """Of the part that no other place shares."""
    return (spread.rough * own.rough_scales) ** 2 + own.variances


def _own_columns(own: Residuals, spread: Spread) -> Floats:
    """The AP's offset and own trends, scaled so that their weights have a standard normal prior."""
    return np.column_stack([np.full(len(own.values), spread.offset), spread.own_trends * own.own_trends])


def _covariance(own: Residuals, spread: Spread, smooth: Floats) -> Floats:
    columns = _own_columns(own, spread)
    covariance = smooth + columns @ columns.T
    covariance.flat[:: len(covariance) + 1] += place_variances(own, spread)
    return covariance


class Kriging:
    """The posterior for given sizes.

    `weights` are those of the shared trends. `own_weights` has each AP's offset and the weights of its own
    trends, and `own_variances` how uncertain those still are. By AP and place, `misses` is the residual less
    what the other places predict, and `miss_variances` is how large that should be.
    """

    def __init__(self, aps: Sequence[Residuals], spread: Spread) -> None:
        self.aps = aps
        self.spread = spread
        self.is_sparse = not aps[0].trends.shape[1] and max(len(own.values) for own in aps) <= SPARSE_PLACES
        n_trends = aps[0].trends.shape[1]
        solved = []
        self.miss_variances = []
        for own in aps:
            inverse = inverse_of(_covariance(own, spread, smooth_covariance(own, spread)))[0]
            solved.append(inverse @ np.column_stack([own.values, own.trends, _own_columns(own, spread)]))
            self.miss_variances.append(1.0 / inverse.diagonal())
        normal = sum(own.trends.T @ part[:, : 1 + n_trends] for own, part in zip(aps, solved, strict=True))
        self.weights = np.linalg.solve(np.eye(n_trends) + normal[:, 1:], normal[:, 0])  # type: ignore[index]
        units = np.append(spread.offset, np.full(aps[0].own_trends.shape[1], spread.own_trends))
        self.own_weights, self.own_variances = np.empty((2, len(aps), len(units)))
        self.misses = []
        for ap, (own, part) in enumerate(zip(aps, solved, strict=True)):
            columns = _own_columns(own, spread)
            pulls = part[:, 0] - part[:, 1 : 1 + n_trends] @ self.weights
            self.own_weights[ap] = units * (pulls @ columns)
            self.own_variances[ap] = units**2 * (1.0 - np.sum(columns * part[:, 1 + n_trends :], axis=0))
            self.misses.append(pulls * self.miss_variances[ap])

    def detrended(self, ap: int) -> Floats:
        """What the trends and the offset leave of an AP's residuals."""
        own = self.aps[ap]
        weights = self.own_weights[ap]
        return own.values - own.trends @ self.weights - weights[0] - own.own_trends @ weights[1:]

    def noisiness(self) -> Floats:
        """For each AP, the variance of its misses over what that should be."""
        surprises = [
            (misses**2 / variances).clip(max=_MAX_SURPRISE)
            for misses, variances in zip(self.misses, self.miss_variances, strict=True)
        ]
        return np.array(
            [(USUAL_NOISE_PLACES + own.sum()) / (USUAL_NOISE_PLACES + len(own)) for own in surprises]
        )

    def softened(self, aps: Sequence[Residuals]) -> list[Residuals]:
        """The same places, with more variance at those that this fit shows to be outliers."""
        limit = SPARSE_OUTLIER_Z if self.is_sparse else OUTLIER_Z
        return [
            replace(own, variances=own.variances + (misses**2 / limit**2 - variances).clip(0.0))
            for own, misses, variances in zip(aps, self.misses, self.miss_variances, strict=True)
        ]

    def likeliest_spread(self, aps: Sequence[Residuals], prior: Spread) -> Spread:
        """The sizes with the highest marginal likelihood times prior, given this fit's shared trends."""
        rng = np.random.default_rng(0)
        samples = []
        cubes = 0.0
        for ap in rng.permutation(len(aps)):
            own = aps[ap].take(rng.permutation(len(aps[ap].values))[:_SAMPLE_PLACES])
            if len(own.values) and cubes < _SAMPLE_CUBES:
                values = own.values - own.trends @ self.weights
                samples.append((own, values, cdist(own.points_m, own.points_m)))
                cubes += max(len(own.values), 70) ** 3  # Below that, Python's overhead is the cost.

        def cost(logs: Floats) -> tuple[float, Floats]:
            spread = Spread(*np.exp(logs))
            pull = (logs - np.log(prior)) / _PRIOR_LOG_STD
            total = 0.5 * pull @ pull
            slope = pull / _PRIOR_LOG_STD
            for own, values, distances_m in samples:
                smooth = smooth_covariance(own, spread, distances_m)
                inverse, half_log = inverse_of(_covariance(own, spread, smooth))
                alpha = inverse @ values
                total += 0.5 * values @ alpha + half_log
                excess = inverse - np.outer(alpha, alpha)
                smooth *= excess
                slope += (
                    smooth.sum(),
                    excess.diagonal() @ (spread.rough * own.rough_scales) ** 2,
                    excess.sum() * spread.offset**2,
                    0.5 * np.vdot(smooth, distances_m) / spread.length_m,
                    np.vdot(excess @ own.own_trends, own.own_trends) * spread.own_trends**2,
                )
            return float(total), slope

        bounds = [(value - 4.0, value + 3.0) for value in np.log(prior)]
        found = minimize(cost, np.log(self.spread), jac=True, bounds=bounds, options={"ftol": 3e-4})
        return Spread(*np.exp(found.x).tolist())


def shared_errors(owners: Ints, errors: Floats) -> tuple[float, Floats]:
    """The standard deviation of the part that errors of one owner share, and each owner's likely part."""
    limit = 3.0 * np.abs(errors).mean()
    errors = errors.clip(-limit, limit)
    counts, sums, squares = (np.bincount(owners, weights) for weights in (None, errors, errors**2))
    shared = max(np.sum((sums**2 - squares) / counts.clip(1)) / max(np.sum((counts - 1).clip(0)), 1), 0.0)
    own = max(np.mean(errors**2) - shared, 1e-12)
    return float(np.sqrt(shared)), shared * sums / (shared * counts + own)
