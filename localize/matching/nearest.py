"""The nearest-fingerprint methods of del Corte-Valiente, Gómez-Pulido and Gutiérrez-Blanco (2009).

A scan and each node become vectors of readings, and the fix is the nearest node under some metric. A tree of
boxes finds it exactly; very large Euclidean jobs go to scikit-learn's matrix products instead.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from localize.matching.estimator import FIXED, MAX_BLOCK_SCANS, NOTHING_HEARD, Estimator
from localize.matching.fingerprints import Values
from localize.matching.kernels import box_tree
from localize.scans.table import POWERS, Scans, as_table, column_feature, readings, unheard_value
from scenes._support.arrays import Floats, Ints
from scenes._support.errors import InputError, unknown
from scenes.radio.features import AZIMUTHS

if TYPE_CHECKING:
    from scenes._support.progress import Progress

METRICS = {
    "euclidean": box_tree.EUCLIDEAN,
    "manhattan": box_tree.MANHATTAN,
    "bray-curtis": box_tree.BRAY_CURTIS,
    "canberra": box_tree.CANBERRA,  # Bray-Curtis as the paper prints it.
    "chi-squared": box_tree.CHI_SQUARED,
    "mahalanobis": box_tree.EUCLIDEAN,  # After whitening.
}
RIDGE = 1e-6  # Of the mean variance, added to the covariance so that a duplicated AP leaves it invertible.
BRUTE_MIN_VALUES = 4e9  # Scans times nodes times channels; a smaller job is done before scikit-learn loads.
_RATIO_METRICS = (box_tree.BRAY_CURTIS, box_tree.CANBERRA, box_tree.CHI_SQUARED)


@dataclass(kw_only=True)
class NearestFingerprint(Estimator):
    """The nearest node, or the `k` nearest weighted by inverse distance.

    With `v`, the squared differences of powers count 1 - v and all others v. An AP that a scan did not hear
    is skipped or, with `unheard="floor"`, read as the map's weakest power or longest delay.
    """

    metric: str = "euclidean"
    k: int = 1
    v: float | None = None
    unheard: str = "skip"

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise unknown("metric", self.metric, METRICS)
        if self.unheard not in ("skip", "floor"):
            raise unknown("rule for unheard APs", self.unheard, ("skip", "floor"))
        if self.k < 1 or not 0.0 <= (self.v or 0.0) <= 1.0:
            raise InputError(f"k must be at least 1 and v from 0 to 1, got k = {self.k} and v = {self.v}")

    def live_features(self) -> tuple[str, ...]:
        """Distances count every feature, so TDoA is used only if `use` names it."""
        return tuple(name for name in super().live_features() if self.use or name != "tdoa")

    def kneighbors(self, scans: Scans) -> tuple[Floats, Ints]:
        """The (n, k) distances to each scan's nearest nodes, and their indices."""
        table = as_table(scans)
        return self._search(table, self.features(table), None)[:2]

    def _search(
        self, scans: pd.DataFrame, features: tuple[str, ...], progress: "Progress | None"
    ) -> tuple[Floats, Ints, Floats]:
        space: _Space = self._once(features, lambda: _Space(self, features))
        measured = np.hstack([readings(scans, feature, self.fingerprints_.aps) for feature in features])
        k = min(self.k, len(self.fingerprints_))
        distances = np.empty((len(scans), k))
        nodes = np.empty((len(scans), k), dtype=np.int64)

        queries = space.queries(measured)
        metric = METRICS[self.metric]

        def find(rows: slice) -> None:
            distances[rows], nodes[rows], _ = box_tree.nearest(space.tree, queries[rows], metric, k)

        if metric == box_tree.EUCLIDEAN and _is_brute_faster(space.tree, queries, k):
            distances, nodes = _brute_nearest(space.tree, queries, k)
        else:
            self._each_block(find, len(scans), MAX_BLOCK_SCANS, progress)
        return distances, self.fingerprints_.order[nodes], measured

    def _locate(
        self, scans: pd.DataFrame, features: tuple[str, ...], progress: "Progress | None"
    ) -> pd.DataFrame:
        distances, nodes, measured = self._search(scans, features, progress)
        floors = self.fingerprints_.floors[nodes]
        # Equation 6, on the nearest node's floor. Exact matches share all of the weight.
        weights = np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0.0)
        weights *= floors == floors[:, :1]
        weights /= weights.sum(axis=1, keepdims=True)
        corners_m = self.fingerprints_.positions_m[nodes]
        points_m = np.einsum("sk,skd->sd", weights, corners_m)
        if self.k > 1 and self.fingerprints_.spacing_m:
            in_wall = self.fingerprints_.nodes_at(points_m, floors[:, 0]) < 0
            points_m[in_wall] = corners_m[in_wall, 0]
        status = np.where(np.isnan(measured).all(axis=1), NOTHING_HEARD, FIXED)
        return pd.DataFrame(
            {
                "x_est": points_m[:, 0],
                "y_est": points_m[:, 1],
                "floor_est": floors[:, 0],
                "radius_m": np.nan,
                "status": status,
            }
        )


def _is_brute_faster(tree: box_tree.BoxTree, queries: Floats, k: int) -> bool:
    """Whether the tree skips too little of a large job to beat matrix products, judging by a few scans."""
    nodes = tree.counts[0]
    channels = queries.shape[1]
    if queries.size * nodes < BRUTE_MIN_VALUES or np.isnan(queries).any():
        return False
    sample = np.ascontiguousarray(queries[:: -(-len(queries) // 8)])
    share = box_tree.nearest(tree, sample, box_tree.EUCLIDEAN, k)[2] / (len(sample) * nodes)
    return share * channels > 10.0 + channels / 6.0  # The costs of the two, as measured.


def _brute_nearest(tree: box_tree.BoxTree, queries: Floats, k: int) -> tuple[Floats, Ints]:
    """By scikit-learn. Its k + 1 nearest are measured again, so that digits and ties are as in the tree."""
    from sklearn.neighbors import NearestNeighbors

    stored = tree.leaves.transpose(0, 2, 1).reshape(-1, queries.shape[1])[: tree.counts[0]]
    peer = NearestNeighbors(n_neighbors=min(k + 1, len(stored)), algorithm="brute").fit(stored)
    nodes = np.sort(peer.kneighbors(queries.astype(stored.dtype), return_distance=False), axis=1)
    distances = np.column_stack([np.linalg.norm(stored[column] - queries, axis=1) for column in nodes.T])
    ranks = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, ranks, axis=1), np.take_along_axis(nodes, ranks, axis=1)


class _Space:
    """The map's vectors, scaled and shifted so that the metric applies as it is, and the same for scans."""

    def __init__(self, method: NearestFingerprint, features: tuple[str, ...]) -> None:
        self.method = method
        self.features = features
        self.is_ratio = METRICS[method.metric] in _RATIO_METRICS
        stored = [method.fingerprints_.values[column_feature(feature)] for feature in features]
        self.floors = list(map(unheard_value, features, stored))
        vectors = self._vectors(stored, fill=True)
        self.whitening = None
        if method.metric == "mahalanobis":
            self.mean = vectors.mean(axis=1, keepdims=True, dtype=np.float64)
            self.whitening = _whitening(vectors)
            vectors = self.whitening @ (vectors - self.mean)
        self.tree = box_tree.build_tree(vectors, method.fingerprints_.order)

    def _vectors(self, parts: list[Values], *, fill: bool) -> Values:
        """From each feature's (n_aps, n) values to (n_channels, n)."""
        channels = []
        for feature, floor, values in zip(self.features, self.floors, parts, strict=True):
            if fill and (missing := np.isnan(values)).any():
                values = np.where(missing, floor, values)
            if feature == "tdoa":
                values = values - np.fmin.reduce(values, axis=0)
            elif feature in AZIMUTHS:  # On a circle whose short chords are in degrees.
                angles = np.radians(values)
                values = np.degrees(1.0 + np.vstack([np.cos(angles), np.sin(angles)]))
            elif feature in POWERS and self.is_ratio:
                values = values - floor
            if self.method.v is not None:
                share = 1.0 - self.method.v if feature in POWERS else self.method.v
                values = values * math.sqrt(share)
            channels.append(np.maximum(values, 0.0) if self.is_ratio else values)
        return np.vstack(channels) if len(channels) > 1 else channels[0]

    def queries(self, measured: Floats) -> Floats:
        fill = self.method.unheard == "floor" or self.whitening is not None
        vectors = self._vectors(np.split(measured.T, len(self.features)), fill=fill)
        if self.whitening is not None:  # Scan by scan, so that no digit depends on the batch.
            vectors = (self.whitening @ (vectors - self.mean).T[..., None])[..., 0].T
        return np.ascontiguousarray(vectors.T, dtype=np.float64)


def _whitening(vectors: Values) -> Floats:
    """From the covariance of the map alone, so that no scan changes another's fix."""
    covariance = np.atleast_2d(np.cov(vectors, bias=vectors.shape[1] == 1))
    variances, axes = np.linalg.eigh(covariance)
    return (axes / np.sqrt(variances.clip(0.0) + RIDGE * (variances.mean() or 1.0))).T
