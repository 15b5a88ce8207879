import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from localize import Fingerprints, NearestFingerprint
from localize.matching import nearest
from localize.matching.methods import new_method
from localize.matching.nearest import METRICS
from scenes import InputError
from tests.localize.analytic import analytic_map, analytic_scans, ap_ring, random_points

APS = ap_ring(7)
MAP = analytic_map(APS)
NODES = Fingerprints.from_map(MAP)
SCANS = analytic_scans(APS, random_points(60), rssi=4, delay=1, range=0.5, aoa=5)


def vectors(feature):
    return SCANS.filter(like=f"{feature}:").to_numpy(), NODES.values[feature].T.astype(float)


def assert_finds(estimator, distances, scans=SCANS, rtol=1e-5):
    found, nodes = estimator.fit(MAP).kneighbors(scans)
    np.testing.assert_allclose(found, np.sort(distances, axis=1)[:, : estimator.k], rtol=rtol)
    np.testing.assert_allclose(found, np.take_along_axis(distances, nodes, axis=1), rtol=rtol)


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("euclidean", "euclidean"),
        ("manhattan", "cityblock"),
        ("bray-curtis", "braycurtis"),
        ("canberra", "canberra"),
    ],
)
def test_metrics_agree_with_scipy(metric, name):
    assert_finds(NearestFingerprint(use="delay", metric=metric, k=5), cdist(*vectors("delay"), name))


def test_mahalanobis_agrees_with_scipy_on_the_covariance_of_the_map():
    x, y = vectors("rssi")
    distances = cdist(x, y, "mahalanobis", VI=np.linalg.inv(np.cov(y.T)))
    assert_finds(NearestFingerprint(use="rssi", metric="mahalanobis", k=5), distances, rtol=1e-4)


def test_chi_squared_shifts_powers_to_start_at_zero():
    x, y = vectors("rssi")
    x, y = (x[:, None] - y.min()).clip(0), y - y.min()
    distances = ((x - y) ** 2 / (x + y + 1e-300)).sum(axis=2)
    assert_finds(NearestFingerprint(use="rssi", metric="chi-squared", k=3), distances, rtol=1e-4)


@pytest.mark.parametrize(("method", "v"), [("power", 0), ("hybrid", 0.25), ("delay", 1)])
def test_equation_11(method, v):
    squares = (1 - v) * cdist(*vectors("rssi")) ** 2 + v * cdist(*vectors("delay")) ** 2
    assert_finds(new_method(method), np.sqrt(squares))


def test_matrix_products_take_over_where_the_tree_cannot_skip(monkeypatch):
    rng, calls, brute = np.random.default_rng(0), [], nearest._brute_nearest
    monkeypatch.setattr(nearest, "BRUTE_MIN_VALUES", 0)
    monkeypatch.setattr(nearest, "_brute_nearest", lambda *arguments: calls.append(1) or brute(*arguments))
    stored, queries = rng.normal(-60, 10, (2, 500, 80))
    queries[0] = stored[7]
    distances, nodes = NearestFingerprint(k=3).fit(stored, random_points(500)).kneighbors(queries)
    assert calls
    np.testing.assert_array_equal(nodes, np.argsort(cdist(queries, stored), axis=1)[:, :3])
    np.testing.assert_allclose(distances, np.sort(cdist(queries, stored), axis=1)[:, :3], rtol=1e-12)


def test_equation_6():
    distances = cdist(*vectors("rssi"))
    four = np.argsort(distances, axis=1)[:, :4]
    weights = 1 / np.take_along_axis(distances, four, axis=1)[..., None]
    expected_m = (NODES.positions_m[four] * weights).sum(axis=1) / weights.sum(axis=1)
    np.testing.assert_allclose(new_method("power", k=4).fit(MAP).predict(SCANS), expected_m, atol=1e-6)


def test_unheard_aps_are_skipped_or_floored():
    x, y = vectors("rssi")
    scans = SCANS.assign(**{"rssi:AP1": np.nan})
    assert_finds(NearestFingerprint(use="rssi"), cdist(x[:, 1:], y[:, 1:]), scans)
    floored = np.column_stack([np.full(len(x), y.min()), x[:, 1:]])
    assert_finds(NearestFingerprint(use="rssi", unheard="floor"), cdist(floored, y), scans)


def test_tdoa_ignores_the_clock_and_angles_wrap():
    changed = SCANS.copy()
    changed[SCANS.filter(like="range:").columns] += 15
    changed[SCANS.filter(like="aoa:").columns] -= 360
    for use in ("tdoa", "aoa"):
        estimator = NearestFingerprint(use=use).fit(MAP)
        np.testing.assert_array_equal(estimator.predict(changed), estimator.predict(SCANS))
        assert estimator.score(SCANS) > -1


@pytest.mark.parametrize("metric", METRICS)
def test_exact_matches_ties_and_a_duplicated_ap(metric):
    delays = np.array([[0.0, 5, 5, 9], [0, 5, 5, 9], [0, 2, 2, 1]])
    nodes = Fingerprints(["a", "twin", "b"], np.array([(0, 0), (1, 0), (2, 0), (7, 0)]), {"delay": delays})
    scans = pd.DataFrame(delays.T, columns=["delay:a", "delay:twin", "delay:b"])
    x_m = NearestFingerprint(metric=metric, k=4).fit(nodes).predict(scans)[:, 0]
    np.testing.assert_allclose(x_m, [0, 1.5, 1.5, 7], atol=1e-6)
    assert NearestFingerprint(metric=metric).fit(nodes).predict(scans)[1:3, 0].tolist() == [1, 1]


def test_interpolation_never_ends_in_the_wall_between_mirror_rooms():
    aps = np.column_stack([np.full(4, 10.0), np.linspace(1, 15, 4), np.full(4, 2.6)])
    estimator = NearestFingerprint(k=4).fit(analytic_map(aps, walls_m=[(10, 0, 10, 16, 0.5)]))
    x_m = estimator.predict(analytic_scans(aps, random_points(50), rssi=0))[:, 0]
    assert (np.abs(x_m - 10) >= 0.25).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("powr", {}, "did you mean 'power'"),
        ("posterior", {"k": 4}, "k is for the methods"),
        ("power", {"use": "delay"}, "cannot use delay"),
        ("nearest", {"metric": "cosine"}, "unknown metric"),
        ("nearest", {"k": 0}, "k must be at least 1"),
        ("nearest", {"use": "range,tdoa"}, "same columns"),
    ],
)
def test_bad_methods_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        new_method(name, **options).fit(MAP).locate(SCANS)
