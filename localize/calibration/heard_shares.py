"""Where each AP is heard, as the share of nearby scans that have it."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from localize.calibration.places import usual_gap_m
from localize.matching.fingerprints import Values
from localize.matching.kernels.reception import heard_chances
from scenes._support.arrays import Floats, Ints

_NEIGHBOURS = 32
_WIDTHS = (1.0, 2.0, 4.0, 8.0)  # In usual gaps between places. Readings that drop out at random need more.


def heard_shares(nodes_m: Floats, places_m: Floats, shares: sparse.csr_array) -> Values:
    """From the (n_places, n_aps) share of scans that hear each AP, the (n_aps, n_nodes) share nearby."""
    tree, width_m = KDTree(places_m), max(usual_gap_m(places_m), 1.0)
    ranks = list(range(1, min(_NEIGHBOURS, len(places_m)) + 1))
    if ranks[1:]:
        others, own = tree.query(places_m, ranks[1:]), shares.toarray()

        def foretold(width: float) -> float:
            chances = heard_chances(_averages(others, shares, width * width_m).toarray())
            return float(np.sum(own * np.log(chances) + (1.0 - own) * np.log(1.0 - chances)))

        width_m *= max(_WIDTHS, key=foretold)
    return _averages(tree.query(nodes_m, ranks), shares, width_m).T.toarray().clip(max=1.0)


def _averages(nearest: tuple[Floats, Ints], shares: sparse.csr_array, width_m: float) -> sparse.csr_array:
    distances_m, places = nearest
    weights = np.exp((distances_m[:, :1] - distances_m) / width_m)
    weights /= weights.sum(axis=1, keepdims=True)
    rows = np.repeat(np.arange(len(places)), places.shape[1])
    near = sparse.csr_array((weights.ravel(), (rows, places.ravel())), shape=(len(places), shares.shape[0]))
    return (near @ shares).astype(np.float32)
