import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import raytrace
from localize import Locator, calibrate, error_summary, survey, survey_map, with_errors
from localize.calibration.walls import loss_db
from localize.cli import app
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
from tests.localize.analytic import analytic_scans, ap_ring, random_points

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
    assert "such as 'AP4'" in found.notes[0]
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
assert not [name for name in sys.modules if name.startswith(("raytrace.tracer", "raytrace.kernels"))]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(pd.read_csv(fixes)) == 60
