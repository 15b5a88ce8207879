"""The smooth field of a `Kriging` at every cell of a map, for all APs at once.

The APs share their places and their correlation length, so one table of correlations between places and
cells serves them all, and each result is a sparse product with it. The exact variance would cost the square
of the places in each cell. It is instead blended between its value among the places and its value far from
them, by the total weight that the places have in the cell's prediction.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from localize.calibration.kriging import Kriging, inverse_of, place_variances, smooth_covariance
from localize.matching.fingerprints import Values
from scenes._support.arrays import Floats

_FAR_LENGTHS = 30.0  # Further still, the correlation would be a subnormal number, which is slow.
_BLOCK_VALUES = 2**19  # Of the table of correlations at a time, so that it stays in the cache.


class Field(NamedTuple):
    """Arrays are (n_aps, n_nodes), and leave out the `scales` of the nodes."""

    means: Values
    explained: Values  # The share of the field's variance that the places account for.


def smooth_field(model: Kriging, places_m: Floats, doubts: Floats, nodes_m: Floats) -> Field:
    """`doubts` adds to each place's variance, in units of the field's. At infinity it is left out."""
    spread = model.spread
    n_aps = len(model.aps)
    rows = []
    near_shares = np.zeros((n_aps, 1), np.float32)
    for ap, own in enumerate(model.aps):
        kept = np.isfinite(doubts[own.places])
        used = own.take(kept)
        noise = place_variances(used, spread) + doubts[used.places] * (spread.smooth * used.scales) ** 2
        inverse = inverse_of(smooth_covariance(used, spread) + np.diag(noise))[0]
        gains = spread.smooth**2 * used.scales
        units = inverse @ used.scales
        usual_weight = 1.0
        if len(noise):
            usual_weight = float(np.mean(1.0 - noise * units / used.scales))
            # A station is neither on a place, nor as far from all as a place is from the others.
            on_it = noise - noise**2 * inverse.diagonal()
            left_out = 1.0 / inverse.diagonal() - noise
            near_shares[ap] = 1.0 - np.mean((on_it + left_out) / (2.0 * gains * used.scales))
        columns = (gains * (inverse @ model.detrended(ap)[kept]), gains * units / usual_weight)
        rows.append((used.places, np.array(columns)))
    places, indices = np.unique(np.concatenate([own for own, _ in rows]), return_inverse=True)
    starts = np.cumsum([0, *[len(own) for own, _ in rows] * 2])
    entries = np.hstack([own for _, own in rows]).ravel().astype(np.float32)
    table = sparse.csr_array((entries, np.tile(indices, 2), starts), shape=(2 * n_aps, len(places)))
    if table.nnz > 0.1 * np.prod(table.shape):  # Dense products are ten times as fast per entry.
        table = table.toarray()
    field = Field(*np.empty((2, n_aps, len(nodes_m)), np.float32))
    size = max(_BLOCK_VALUES // max(len(places), 1), 64)
    for start in range(0, len(nodes_m), size):
        block = np.s_[:, start : start + size]
        lengths = (cdist(places_m[places], nodes_m[block[1]]) / spread.length_m).astype(np.float32)
        sums = table @ np.exp(-lengths.clip(max=_FAR_LENGTHS))
        field.means[block], weights = sums.reshape(2, n_aps, -1)
        field.explained[block] = near_shares * weights.clip(0.0, 1.0) ** 2
    if model.is_sparse:  # The variance then changes much between the places, and is cheap to find exactly.
        for own, explained in zip(model.aps, field.explained, strict=True):
            inverse = inverse_of(smooth_covariance(own, spread) + np.diag(place_variances(own, spread)))[0]
            shared = np.exp(-(cdist(own.points_m, nodes_m) / spread.length_m).clip(max=_FAR_LENGTHS))
            shared *= spread.smooth * own.scales[:, None]
            explained[:] = np.einsum("pn,pn->n", shared, inverse @ shared).clip(0.0, 1.0)
    return field
