import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numba
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import raytrace
from localize import Fingerprints, Locator, NearestFingerprint, Noise, error_summary, read_scans, with_errors
from localize.matching.kernels import simd as vectors
from localize.noise import noise_to_json
from scenes import InputError, load_site
from tests.localize.analytic import analytic_map, analytic_scans, ap_ring, features_at, random_points

APS = ap_ring(12)
MAP = analytic_map(APS)
POINTS = random_points(200)


def errors_m(estimator, scans):
    return with_errors(scans, estimator.locate(scans))["error_m"]


def moves_m(estimator, scans, changed):
    return np.hypot(*(estimator.predict(scans) - estimator.predict(changed)).T)


def shifted(scans, prefix, amount):
    return scans.assign(**{name: scans[name] + amount for name in scans.filter(like=prefix)})


def test_compiled_vectors_agree_with_numpy():
    @numba.njit
    def compute(x, out):
        a = vectors.load(x)
        vectors.store(out[0], vectors.log(a * a / 3 + 1e-9))
        vectors.store(out[1], vectors.expm1(vectors.smaller(vectors.size_of(-a), 30)))
        vectors.store(out[2], vectors.sqrt(vectors.larger(2 - a, vectors.highest(a) / vectors.total(a))))

    x, out = np.geomspace(1e-6, 40, vectors.WIDTH, dtype=np.float32), np.zeros((3, vectors.WIDTH), np.float32)
    compute(x, out)
    np.testing.assert_allclose(out[0], np.log(x * x / 3 + 1e-9), atol=4e-6)
    np.testing.assert_allclose(out[1], np.expm1(x.clip(max=30)), rtol=1e-2)
    np.testing.assert_allclose(out[2], np.sqrt((2 - x).clip(x.max() / x.sum())), rtol=1e-6)


@pytest.mark.parametrize("use", ["tdoa", "range", "rssi", "delay", "aoa"])
def test_exact_scans_are_located_far_below_the_grid_pitch(use):
    scans = analytic_scans(APS, POINTS, rssi=0, range=0, delay=0, aoa=0)
    assert errors_m(Locator(use=use).fit(MAP), scans).mean() < 0.02  # The nearest node gives 0.153 m.


@pytest.mark.parametrize("sigma_m", [0.3, 1.0])
def test_noisy_ranges_come_near_the_cramer_rao_bound(sigma_m):
    points = random_points(600) * 0.6 + (4, 3)
    scans = analytic_scans(APS, points, range=sigma_m)
    towards = (points[:, None] - APS[:, :2]) / features_at(APS, points)["range"].T[..., None]
    bound_m = sigma_m * np.sqrt(np.trace(np.linalg.inv(towards.mT @ towards), axis1=1, axis2=2).mean())
    assert np.sqrt((errors_m(Locator().fit(MAP), scans) ** 2).mean()) < 1.12 * bound_m


@pytest.mark.parametrize(
    ("use", "noise"),
    [
        ("rssi", {"rssi": 5}),
        ("range", {"range": 0.5}),
        ("range", {"range": 2}),
        ("tdoa", {"range": 1}),
        (None, {"rssi": 4, "range": 1, "aoa": 8}),
    ],
)
def test_the_radius_holds_the_truth_nine_times_in_ten(use, noise):
    scans = analytic_scans(APS, random_points(1000), **noise)
    summary = error_summary(with_errors(scans, Locator(use=use).fit(MAP).locate(scans)))
    assert 0.85 <= summary["within_radius"] <= 0.95
    assert summary["fixed"] >= 0.98


def test_aps_match_by_name_and_fewer_widen_the_radius():
    locator, scans = Locator().fit(MAP), analytic_scans(APS, POINTS, rssi=4)
    half = scans[[f"rssi:AP{i}" for i in (1, 3, 5, 7, 9, 11)]]
    untidy = half.iloc[:, ::-1].rename(columns=str.swapcase).assign(**{"rssi:stranger": -30.0})
    pd.testing.assert_frame_equal(locator.locate(untidy), locator.locate(half))
    assert locator.locate(half)["radius_m"].mean() > 1.2 * locator.locate(scans)["radius_m"].mean()


def test_empty_and_foreign_scans_get_a_reason_and_no_fix():
    scans = analytic_scans(APS, POINTS[:3], range=0.5).drop(columns=["x", "y"])
    scans.iloc[1] = np.nan
    scans.iloc[2] = np.random.default_rng(0).uniform(5, 90, 12)
    fixes = Locator().fit(MAP).locate(scans)
    assert fixes["x_est"].notna().tolist() == [True, False, False]
    assert "heard" in fixes["status"][1]
    assert "match no place" in fixes["status"][2]


@pytest.mark.parametrize("sigma_db", [0, 4])
def test_mirror_rooms_give_one_room_and_a_radius_that_admits_the_other(sigma_db):
    aps = np.column_stack([np.full(6, 10.0), np.linspace(1, 15, 6), np.full(6, 2.6)])
    radio_map = analytic_map(aps, walls_m=[(10, 0, 10, 16, 0.5)])
    points = np.column_stack([np.linspace(5, 9.5, 40), np.linspace(3, 13, 40)])
    fixes = Locator().fit(radio_map).locate(analytic_scans(aps, points, rssi=sigma_db))
    assert (np.abs(fixes["x_est"] - 10) >= 0.25).all()
    mirrored_m = np.abs(20 - 2 * fixes["x_est"])
    assert (fixes["radius_m"] >= 0.95 * mirrored_m).all()
    if not sigma_db:
        assert np.abs(np.abs(fixes["x_est"] - 10) - (10 - points[:, 0])).mean() < 0.1


def test_a_fingerprint_of_four_powers_is_recognised():
    nodes = [(4.2, 4.2), (10.2, 7.8), (15.8, 11.0)]
    assert (
        errors_m(Locator().fit(analytic_map(APS[-4:])), analytic_scans(APS[-4:], nodes, rssi=0)).max() < 0.1
    )


def test_ranges_that_follow_the_bulk_of_the_power_are_recognised():
    lag_ns = (60 * np.sin(MAP["x"] / 5 + MAP["ap_y"]) ** 2).broadcast_like(MAP["range"])
    radio_map = MAP.assign(first_arrival=MAP["range"] / 0.299792458, weighted_delay=lag_ns)
    prompt = analytic_scans(APS, POINTS, range=0.3)
    late = prompt.copy()
    late[prompt.filter(like="range").columns] += 0.2 * 60 * np.sin(POINTS[:, :1] / 5 + APS[:, 1]) ** 2
    assert errors_m(Locator().fit(radio_map), prompt).mean() < 0.25
    assert errors_m(Locator().fit(radio_map), late).mean() < 0.25 * errors_m(Locator().fit(MAP), late).mean()


def test_a_fingerprint_itself_and_a_duplicated_ap():
    aps = np.vstack([APS, APS[:1]])
    nodes = [(0.2, 0.2), (10.2, 7.8), (19.8, 3.0)]
    scans = analytic_scans(aps, nodes, rssi=0, range=0)
    assert errors_m(Locator().fit(analytic_map(aps)), scans).max() < 0.02


@pytest.mark.parametrize(
    "estimator", [Locator(), Locator(use="tdoa"), NearestFingerprint(metric="mahalanobis", k=4)]
)
def test_a_fix_does_not_depend_on_its_batch_or_the_threads(estimator):
    noisy, exact = analytic_scans(APS, POINTS, rssi=6, range=2), analytic_scans(APS, POINTS, rssi=0, range=0)
    scans = pd.concat([noisy, exact], ignore_index=True)
    together = estimator.fit(MAP).locate(scans)
    shuffled = replace(estimator, threads=1).fit(MAP).locate(scans.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.sort_index(), together, check_exact=True)
    for row in (0, 399):
        pd.testing.assert_frame_equal(
            estimator.locate(scans.loc[[row]]), together.loc[[row]], check_exact=True
        )


def test_a_phone_that_reads_8_db_low():
    scans = analytic_scans(APS, POINTS, rssi=4)
    assert moves_m(Locator().fit(MAP), scans, shifted(scans, "rssi", -8)).mean() < 0.01


@pytest.mark.parametrize("sigma_m", [0, 0.3])
def test_a_clock_50_ns_off(sigma_m):
    scans = analytic_scans(APS, POINTS, range=sigma_m)
    late = shifted(scans, "range", 15)
    assert moves_m(Locator(use="tdoa").fit(MAP), scans, late).mean() < 0.01
    # Read as ranges, they give the fix that their differences give.
    as_tdoa_m = Locator(use="tdoa").fit(MAP).predict(scans)
    assert np.hypot(*(Locator().fit(MAP).predict(late) - as_tdoa_m).T).mean() < 0.03


@pytest.mark.parametrize("use", ["range", "tdoa"])
@pytest.mark.parametrize("sigma_m", [0, 0.3])
def test_one_range_20_m_too_long(use, sigma_m):
    scans = analytic_scans(APS, POINTS, range=sigma_m)
    assert moves_m(Locator(use=use).fit(MAP), scans, shifted(scans, "range:AP7", 20)).mean() < 0.12


def test_refinement_reaches_a_wall_but_never_enters_it():
    radio_map = analytic_map(APS, walls_m=[(10.1, 0, 10.1, 16, 0.3)])  # It swallows the nodes at x = 10.2.
    x_m = np.linspace(9.7, 10.6, 60)
    scans = analytic_scans(APS, np.column_stack([x_m, np.full(60, 7.0)]), range=0)
    fixes = with_errors(scans, Locator().fit(radio_map).locate(scans))
    assert (np.abs(fixes["x_est"] - 10.1) >= 0.15).all()
    assert fixes["error_m"][np.abs(x_m - 10.1) > 0.2].max() < 0.05


def test_an_unheard_ap_counts_against_the_places_that_would_hear_it():
    aps = np.array([(10, 4, 2.6), (10, 12, 2.6), (10, 8, 2.6), (4, 8, 2.6)])
    scans = analytic_scans(aps, [(16, 8)], rssi=0).assign(**{"rssi:AP4": np.nan})
    locator = Locator().fit(analytic_map(aps))
    ((_, scores),) = locator.likelihood(scans).blocks(scans)
    west, east = locator.fingerprints_.nodes_at(np.array([(4.2, 8.2), (15.8, 8.2)]), np.zeros(2, dtype=int))
    assert 0.3 < scores[0, east] - scores[0, west] < 3  # The heard APs cannot tell these two apart.


def test_floors_are_told_apart():
    radio_map = analytic_map(APS, heights_m=(1.2, 7.2))
    scans = analytic_scans(APS, POINTS, z_m=7.2, range=0.2).assign(floor=1)
    fixes = with_errors(scans, Locator().fit(radio_map).locate(scans))
    assert error_summary(fixes)["right_floor"] > 0.98
    assert fixes["floor_probability"].median() > 0.9


def test_a_calibrated_map_discounts_its_noisy_aps():
    scans = analytic_scans(APS, POINTS, range=0.2)
    poor = [f"range:AP{i}" for i in range(1, 13, 2)]
    scans[poor] += np.random.default_rng(0).normal(0, 2, (len(scans), 6))
    calibrated = MAP.assign(range_noise_factor=("ap", [10.0, 1.0] * 6))
    calibrated.attrs["noise"] = noise_to_json({"range": Noise(0.2, doubt=0.2)})
    assert (
        errors_m(Locator().fit(calibrated), scans).mean() < 0.7 * errors_m(Locator().fit(MAP), scans).mean()
    )


def test_a_known_gain_and_a_prior_are_used():
    scans = analytic_scans(APS[:4], POINTS, rssi=2)
    known = Locator(noise={"rssi": Noise(2.0, doubt=0.2, offset=1.0)})
    fingerprints = Fingerprints.from_map(analytic_map(APS[:4]))
    assert (
        errors_m(known.fit(fingerprints), scans).mean()
        < 0.8 * errors_m(Locator().fit(fingerprints), scans).mean()
    )
    west_only = np.where(fingerprints.positions_m[:, 0] < 10, 0.0, -np.inf)
    assert np.nanmax(Locator().fit(replace(fingerprints, log_prior=west_only)).predict(scans)[:, 0]) <= 10


def test_it_works_on_plain_arrays_inside_scikit_learn():
    points = random_points(1500)
    rssi_dbm = features_at(APS, points)["rssi"].T
    search = GridSearchCV(NearestFingerprint(), {"k": [1, 4, 200]}, cv=3).fit(rssi_dbm, points)
    assert search.best_params_ == {"k": 4}
    unseen = random_points(100, seed=5)
    locator = clone(Locator(use="rssi")).fit(rssi_dbm, points)
    assert locator.score(features_at(APS, unseen)["rssi"].T, unseen) > -0.5
    with pytest.raises(InputError, match="fit"):
        Locator().predict(rssi_dbm)


def test_matching_does_not_load_the_tracer():
    code = "import sys, localize.matching.methods, localize.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {name for name in loaded.split() if name.startswith("raytrace.")} == {
        "raytrace.channels",
        "raytrace.channels.pdp",
        "raytrace.jit",
        "raytrace.physics",
        "raytrace.physics.diffuse",
    }


@pytest.mark.parametrize(("n_aps", "spread"), [(5, 0.3), (60, 0.3), (60, 0)])
@pytest.mark.parametrize("use", ["rssi", "range", "tdoa", "aoa", "rssi,range,delay"])
def test_skipping_tiles_never_hides_a_rival(use, n_aps, spread):
    rng, aps = np.random.default_rng(n_aps), ap_ring(n_aps, (60, 40))
    plain = Fingerprints.from_map(analytic_map(aps, spacing_m=0.5, size_m=(60, 40)))
    factors = {
        name: rng.uniform(0.8, 1 + spread, values.shape) for name, values in plain.values.items() if spread
    }
    noise = {"range": Noise(0.5, slip=0.01), "rssi": Noise(2.0, doubt=0.3, offset=3.0)}
    scans = analytic_scans(aps, random_points(30, size_m=(60, 40)), rssi=1, range=0.2, aoa=2, delay=0.5)
    scans = scans.mask(rng.random(scans.shape) < 0.1)
    shares = {name: 1 / (1 + plain.values["range"] / 20) for name in ("rssi", "aoa") if spread}
    surveyed = replace(plain, noise_factors=factors, heard_shares=shares)
    likelihood = Locator(use=use, noise=noise).fit(surveyed).likelihood(scans)
    ((_, exact),), ((_, quick),) = likelihood.blocks(scans), likelihood.blocks(scans, margin=5)
    assert (quick >= exact - 1e-3).all()
    matters = exact >= exact.max(axis=1, keepdims=True) - 5
    np.testing.assert_array_equal(quick[matters], exact[matters])
    assert (quick[~matters] < exact.max(axis=1, keepdims=True).repeat(len(plain), axis=1)[~matters] - 5).all()
    assert (quick != exact).any()


@pytest.mark.parametrize(
    "estimator", [Locator(), Locator(use="tdoa"), NearestFingerprint(k=4, metric="mahalanobis")]
)
def test_tiny_maps_wild_readings_and_no_scans(estimator):
    scans = analytic_scans(APS[:1], POINTS[:3], rssi=0, range=0)
    scans.loc[1, "range:AP1"] = 1e9
    for size_m in ((0.4, 0.4), (0.4, 2.0)):
        fixes = estimator.fit(analytic_map(APS[:1], size_m=size_m)).locate(scans)
        assert (fixes["x_est"].between(0, 0.4) & fixes["y_est"].between(0, size_m[1])).all()
    assert estimator.predict(scans[:0]).shape == (0, 2)


def test_a_map_far_from_the_origin_gives_the_same_fixes():
    scans, far = (
        analytic_scans(APS, POINTS, range=0.1),
        MAP.assign_coords(x=MAP["x"] + 5e5, y=MAP["y"] + 4.5e6),
    )
    np.testing.assert_allclose(
        Locator().fit(far).predict(scans) - (5e5, 4.5e6), Locator().fit(MAP).predict(scans), atol=1e-3
    )


def test_memory_does_not_grow_with_scans_times_nodes():
    radio_map, peaks = analytic_map(APS, spacing_m=0.1), []
    for estimator in (Locator(use="range"), NearestFingerprint(use="range")):
        scans = analytic_scans(APS, random_points(4000), range=0.02)
        estimator.fit(radio_map).locate(scans[:1])
        tracemalloc.start()
        estimator.locate(scans)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max(peaks) < 4000 * 32_000 / 20  # A twentieth of a byte per pair.


def test_real_scans_with_no_survey(shared):
    folder = shared / "measured/ble-flat"
    radio_map = raytrace.trace_map(load_site(folder / "walls.geojson", aps=folder / "aps.csv", height=1.3))
    scans = read_scans(folder / "test.csv")
    summary = error_summary(with_errors(scans, Locator().fit(radio_map).locate(scans)))
    assert summary["mean_m"] <= 2.0
    assert summary["fixed"] >= 0.98


def test_one_power_alone_favours_no_place():
    scans = pd.DataFrame({"rssi:AP1": [-45.0]})
    ((_, scores),) = Locator().fit(analytic_map(APS[:1])).likelihood(scans).blocks(scans)
    assert np.ptp(scores) < 1e-3
