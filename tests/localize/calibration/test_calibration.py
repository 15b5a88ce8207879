import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.special import expit, logit
from scipy.stats import bernoulli
from typer.testing import CliRunner

import raytrace
from localize import Fingerprints, Locator, Noise, calibrate, error_summary, survey_map, with_errors
from localize.calibration import survey
from localize.calibration.occupancy import Occupancy, joining_route
from localize.calibration.walls import loss_db
from localize.cli import app
from localize.matching.kernels.reception import LEAST_CHANCE, MOST_CHANCE, SHIFTS
from localize.matching.walkways import walkways
from scenes import (
    AccessPoint,
    Building,
    InputError,
    Settings,
    Site,
    Surface,
    load_site,
    parse_slab,
    write_site,
)
from tests.localize.analytic import analytic_map, analytic_scans, ap_ring, random_points

SIZE_M = (14.0, 10.0)
APS_M = [(1.5, 1.5), (12.5, 2.0), (2.0, 8.5), (12.0, 8.5), (7.0, 5.5), (7.5, 1.0)]


def flat(partition="brick:0.12", powers_dbm=(20,) * 6, aps_m=APS_M, **settings):
    corners = [(0, 0), (14, 0), (14, 10), (0, 10), (0, 0)]
    walls = [Surface.wall(*corners[i : i + 2], parse_slab("concrete:0.2"), kind="exterior") for i in range(4)]
    for ends in (((5, 0), (5, 8)), ((9.5, 2), (9.5, 10)), ((0, 4.5), (5, 4.5)), ((9.5, 5), (14, 5))):
        walls.append(Surface.wall(*ends, parse_slab(partition)))
    aps = [AccessPoint(f"AP{i}", (*xy, 2.5), power_dbm=powers_dbm[i]) for i, xy in enumerate(aps_m)]
    return Site(Building(tuple(walls)), aps, Settings(reflections=2, diffractions=0, **settings))


def scans_of(site, count, seed):
    points_m = np.column_stack(
        [0.2 + random_points(count, seed, np.subtract(SIZE_M, 0.4)), np.full(count, 1.2)]
    )
    return raytrace.scan_table(raytrace.trace_points(site, points_m), rng=np.random.default_rng(seed))


def summary(radio_map, scans):
    return error_summary(with_errors(scans, Locator().fit(radio_map).locate(scans)))


def test_planted_losses_powers_and_noise_are_recovered():
    powers_dbm = (14, 20, 23, 17, 11, 20)
    truth = flat("concrete:0.12", powers_dbm, profile="rssi,noise_db=2,gain_offset_db=0")
    found = calibrate(flat(), scans_of(truth, 150, 0))
    planted_db = loss_db(parse_slab("concrete:0.12"), 2.4e9)
    assert found.walls.set_index("kind")["fitted_db"]["wall"] == pytest.approx(planted_db, abs=1.0)
    np.testing.assert_allclose([ap.power_dbm for ap in found.site.aps], powers_dbm, atol=1.0)
    assert Locator().fit(found.radio_map).fingerprints_.noise["rssi"].level == pytest.approx(2.0, abs=0.4)
    assert found.aps["moved_m"].max() == 0
    assert found.validation.after["mean_m"] < 0.7 * found.validation.before["mean_m"]
    assert 0.85 <= summary(found.radio_map, scans_of(truth, 600, 1))["within_radius"] <= 0.95


def test_planted_range_offsets_threshold_and_ap_errors_are_recovered():
    receiver = "ideal,features=rssi+range,noise_db=1,range_noise_m=0.05"
    aps_m = np.array(APS_M)
    aps_m[0] += (0.4, -0.3)
    aps_m[3] += (-5.0, -1.0)
    scans = scans_of(flat("concrete:0.2", aps_m=aps_m, profile=receiver + ",threshold_db=4"), 150, 0)
    offsets_m = np.array([0.5, -1.0, 2.0, 0.0, 1.0, 0.2])
    scans[[f"range:AP{i}" for i in range(6)]] += offsets_m
    found = calibrate(flat("concrete:0.2"), scans)
    np.testing.assert_allclose(found.aps[["x", "y"]], aps_m, atol=0.15)
    np.testing.assert_allclose(found.aps["range_offset_m"], offsets_m, atol=0.2)
    assert found.aps["flag"].tolist() == ["", "", "", "seems misplaced", "", ""]
    assert found.threshold_db == pytest.approx(4.0, abs=1.5)


def test_ten_scans_do_no_harm_to_a_map_that_is_right():
    site = flat(profile="rssi")
    plain, scans = raytrace.trace_map(site), scans_of(site, 500, 9)
    maps = [calibrate(site, scans_of(site, 10, seed), traced=plain).radio_map for seed in range(4)]
    assert np.mean([summary(own, scans)["mean_m"] for own in maps]) < 1.1 * summary(plain, scans)["mean_m"]


def test_the_command_writes_a_map_and_a_site_that_traces_like_it(tmp_path):
    write_site(flat(), tmp_path / "flat.toml")
    scans_of(flat("concrete:0.12", (10,) * 6, profile="rssi,noise_db=1"), 60, 0).to_csv(
        tmp_path / "s.csv", index=False
    )
    site, scans, output = (str(tmp_path / name) for name in ("flat.toml", "s.csv", "flat.nc"))
    result = CliRunner().invoke(app, ["calibrate", site, "--survey", scans, "-o", output])
    assert result.exit_code == 0, result.output
    assert "m before" in result.output
    again = raytrace.trace_map(load_site(tmp_path / "flat.fitted.toml"))
    assert abs(again["rssi"] - raytrace.load_map(output)["rssi"]).median() < 1.0
    raytrace.map_figure(raytrace.load_map(output))
    result = CliRunner().invoke(
        app, ["calibrate", site, "--survey", scans, "-o", output, "--fitted-site", site]
    )
    assert "is an input" in result.output


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda scans: scans.assign(x=scans["x"] * 1000), "outside the building"),
        (lambda scans: scans.drop(columns="y"), "need their positions"),
        (lambda scans: scans.assign(floor=[0, 3] * 3), "has floor 3"),
        (
            lambda scans: scans.rename(columns=lambda name: name.replace("AP", "other")),
            "no reading of any AP",
        ),
    ],
)
def test_a_survey_that_does_not_fit_the_site_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        calibrate(flat(), change(scans_of(flat(), 6, 0)))


def test_one_scan_of_every_feature_is_enough_to_run():
    site = replace(flat(), aps=flat().aps[:4])
    found = calibrate(site, scans_of(flat(), 1, 0))
    assert found.aps["name"].tolist() == ["AP0", "AP1", "AP2", "AP3"]
    assert summary(found.radio_map, scans_of(site, 50, 1))["median_m"] < 0.5


def two_floors(count, seed):
    parts = []
    for floor in (0, 1):
        scans = analytic_scans(ap_ring(12), random_points(count, seed + floor), seed=seed, rssi=3)
        columns = scans.filter(like="rssi:").columns
        scans[columns[floor::2]] -= 15
        parts.append(scans.assign(floor=floor, **scans[columns].where(scans[columns] > -66)))
    return pd.concat(parts, ignore_index=True)


def test_a_surveyed_map_of_two_floors_as_a_grid_and_as_a_list(monkeypatch):
    scans, tests = two_floors(200, 0), two_floors(300, 5)
    grid = survey_map(scans)
    found = summary(grid, tests)
    assert found["right_floor"] > 0.99
    assert found["fixed"] >= 0.98
    assert found["mean_m"] < 1.5  # The formula itself gives about 1.1 m.
    assert 0.85 <= found["within_radius"] <= 0.95
    raytrace.map_figure(grid)
    monkeypatch.setattr(survey, "MAX_GRID_VALUES", 0)
    listed = survey_map(scans)
    assert "node" in listed.dims
    assert summary(listed, tests) == pytest.approx(found, rel=0.01)


def test_survey_and_fix_do_not_load_the_tracer(tmp_path):
    two_floors(30, 0).to_csv(tmp_path / "s.csv", index=False)
    scans, radio_map, fixes = (str(tmp_path / name) for name in ("s.csv", "m.nc", "f.csv"))
    code = f"""
import sys
from localize.cli import app
app(["survey", {scans!r}, "-o", {radio_map!r}], standalone_mode=False)
app(["fix", {radio_map!r}, {scans!r}, "-o", {fixes!r}], standalone_mode=False)
assert not [name for name in sys.modules if name.startswith(("raytrace.engine", "raytrace.kernels"))]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(pd.read_csv(fixes)) == 60


@pytest.mark.parametrize("names", [("lon", "lat"), ("x", "y")])
def test_a_survey_in_degrees_gives_fixes_in_degrees(names):
    scans = analytic_scans(ap_ring(9), random_points(200), range=0.1)
    lon, lat = 8 + scans.pop("x") / 55_800, 60 + scans.pop("y") / 111_412  # Metres in a degree at 60° north.
    fixes = Locator().fit(survey_map(scans.assign(**dict(zip(names, (lon, lat), strict=True))))).locate(scans)
    assert np.hypot((fixes["lon_est"] - lon) * 55_800, (fixes["lat_est"] - lat) * 111_412).mean() < 0.2
    with pytest.raises(InputError, match="--column x=lon"):
        survey_map(scans.assign(lon=lon - 7700, lat=lat))


def test_which_aps_are_heard_tells_places_apart_when_the_readings_do_not():
    def scans(seed):
        rng, points_m = np.random.default_rng(seed), random_points(300, seed, (40, 4))
        in_reach = np.abs(points_m[:, :1] - np.arange(0, 41, 2)) < 5
        readings = np.where(in_reach, rng.normal(-70, 4, in_reach.shape), np.nan)
        return pd.DataFrame(readings).add_prefix("rssi:").assign(x=points_m[:, 0], y=points_m[:, 1])

    tests = scans(1)
    fixes = Locator().fit(survey_map(scans(0))).locate(tests)
    assert (fixes["x_est"] - tests["x"]).abs().mean() < 0.7  # The set heard changes every 2 m.


def test_the_reception_score_is_the_likeliest_shift_of_independent_odds():
    rng, aps = np.random.default_rng(0), ap_ring(7)
    plain = Fingerprints.from_map(analytic_map(aps, spacing_m=2.0))
    shares = rng.random(plain.values["range"].shape)
    scans = analytic_scans(aps, random_points(20), range=0.5).mask(rng.random((20, 9)) < 0.3)
    scores = [
        next(Locator(noise={"range": Noise(1.5, doubt=0.01)}).fit(own).likelihood(scans).blocks(scans))[1]
        for own in (plain, replace(plain, heard_shares={"range": shares}))
    ]
    heard = scans.filter(like="range").notna().to_numpy()[:, :, None]
    odds = logit(LEAST_CHANCE + (MOST_CHANCE - LEAST_CHANCE) * shares)
    trials = [bernoulli.logpmf(heard, expit(odds + shift)).sum(axis=1) - shift**2 / 2 for shift in SHIFTS]
    np.testing.assert_allclose(scores[1] - scores[0], np.max(trials, axis=0), atol=1e-3)


def test_the_route_between_places_is_the_shortest_way_round_the_walls():
    cells = Fingerprints.from_map(analytic_map(ap_ring(3), spacing_m=0.25, walls_m=[(10, 0, 10, 12, 0.1)]))
    ends_m = np.array([(4.125, 2.125), (16.125, 2.125), (16.125, 0.125)])
    route_m = cells.positions_m[
        joining_route(walkways(cells).lengths_m, cells.nodes_at(ends_m, np.zeros(3, int)))
    ]
    taut = shapely.LineString([ends_m[0], (10, 12), *ends_m[1:]])
    assert shapely.hausdorff_distance(shapely.MultiPoint(route_m), taut) < 0.8


@pytest.mark.parametrize("keeps_to_a_lane", [True, False])
def test_stations_are_expected_along_the_survey_only_if_it_kept_to_a_part(keeps_to_a_lane):
    cells = Fingerprints.from_map(analytic_map(ap_ring(3)))
    places_m = random_points(40) * (1, 0.05) + (0, 7.6) if keeps_to_a_lane else random_points(40)
    places_m = np.column_stack([places_m, np.zeros(40)])
    prior = np.exp(Occupancy(cells, places_m).log_prior(places_m))
    in_lane = np.abs(cells.positions_m[:, 1] - 8) < 1.6
    assert prior.mean() == pytest.approx(1.0)
    assert prior.min() >= 0.1
    assert prior[in_lane].sum() / prior.sum() > 0.75 if keeps_to_a_lane else prior.std() < 0.15


def test_a_planted_diffuse_tail_is_found_far_from_the_survey():
    site, receiver = flat(), "ideal,features=delay,delay_noise_ns=0.2"
    truth, scans = flat(reverberation=10), scans_of(flat(reverberation=10, profile=receiver), 25, 0)
    maps = raytrace.trace_map(site), calibrate(site, scans[scans["x"] < 9]).radio_map
    right = raytrace.trace_map(truth)["delay"].sel(x=slice(10, None))
    plain_ns, fitted_ns = (abs(own["delay"] - right).mean() for own in maps)
    assert fitted_ns < 0.25 * plain_ns


def test_a_tail_does_not_make_ranges_late():
    plain, tailed = (Fingerprints.from_map(raytrace.trace_map(flat(reverberation=ns))) for ns in (0, 15))
    np.testing.assert_allclose(tailed.ray_lags_ns(), plain.values["weighted_delay"], atol=1e-3)


def test_a_surveyed_map_serves_phones_that_read_lower_or_hear_more_than_the_surveyor():
    scans, tests = (
        analytic_scans(ap_ring(12), random_points(300, seed), seed=seed, rssi=3) for seed in (0, 1)
    )
    aps = tests.filter(like="rssi:").columns

    def deaf(table):
        return table.assign(**table[aps].where(table[aps] > -48))

    radio_map = survey_map(scans)
    low = summary(radio_map, tests.assign(**tests[aps] - 8))
    assert low["mean_m"] < 1.15 * summary(radio_map, tests)["mean_m"]
    radio_map = survey_map(deaf(scans))
    assert summary(radio_map, tests)["mean_m"] < 1.3 * summary(radio_map, deaf(tests))["mean_m"]
