"""A short way through the kernels of `localize`. `.ci/run` runs it again with Numba's bounds checks on."""

import numpy as np
import pytest

import localize
from tests.localize.analytic import analytic_map, analytic_scans, ap_ring


@pytest.mark.parametrize("method", [localize.Locator, localize.NearestFingerprint, localize.Tracker])
def test_a_walk_along_the_edge_of_a_map_of_odd_size_is_followed(method):
    aps = ap_ring(5, (9.3, 7.1))
    walk_m = np.column_stack([np.linspace(0.3, 9.0, 12), np.full(12, 6.8)])
    fixes = (
        method()
        .fit(analytic_map(aps, spacing_m=0.3, size_m=(9.3, 7.1)))
        .locate(analytic_scans(aps, walk_m, range=0.1))
    )
    assert np.hypot(*(fixes[["x_est", "y_est"]].to_numpy() - walk_m).T).mean() < 1.0
