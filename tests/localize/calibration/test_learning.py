"""Learning from scans without positions, and finding APs without any."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import raytrace
from localize import Fingerprints, calibrate, survey_map
from localize.calibration import draft, radios, storage, walks
from localize.calibration.field import smooth_field
from localize.calibration.kriging import Kriging, Residuals, Spread
from localize.calibration.places import Survey, lattice_blur
from localize.calibration.walls import loss_db
from localize.cli import app
from scenes import AccessPoint, InputError, load_site, parse_slab, write_site
from scenes.radio.access_points import UnplacedAp
from tests.localize.analytic import analytic_map, ap_ring
from tests.localize.calibration.test_calibration import APS_M, flat, scans_of, summary

POWERS_DBM = (12, 20, 26, 15, 10, 22)
RANGING = "ideal,features=range,range_noise_m=0.1"


def real_flat():
    return flat("concrete:0.12", POWERS_DBM, profile="rssi,noise_db=2,gain_offset_db=0")


def anonymous(scans):
    return scans.filter(like=":")


def withheld(site, kept=0):
    unplaced = [UnplacedAp(replace(ap, position_m=(0, 0, 0))) for ap in site.aps[kept:]]
    return replace(site, aps=site.aps[:kept], unplaced=tuple(unplaced))


@cache
def learnt():
    scans = anonymous(scans_of(real_flat(), 600, 0))
    scans.iloc[::2] += 5.0
    shares = []
    found = calibrate(
        flat(),
        scans.assign(phone=["loud", "quiet"] * 300),
        progress=lambda done, total: shares.append(done / total),
    )
    return found, shares


def test_scans_without_positions_teach_the_powers_the_walls_and_the_gains():
    found = learnt()[0]
    errors_db = found.aps["power_dbm"] - np.array(POWERS_DBM)
    assert np.abs(errors_db - errors_db.mean()).max() < 2.0  # They start up to 8 dB off.
    wall = found.walls.set_index("kind").loc["wall"]
    planted_db = loss_db(parse_slab("concrete:0.12"), 2.4e9)
    assert abs(wall["fitted_db"] - planted_db) < 0.5 * abs(wall["planned_db"] - planted_db)
    gains_db = found.devices.set_index("device")["gain_db"]
    assert gains_db["loud"] - gains_db["quiet"] == pytest.approx(5.0, abs=1.0)
    assert found.learning["in_walks"] == 0.0  # The places were drawn at random.


def test_a_learnt_map_locates_better_and_keeps_an_honest_radius():
    tests = scans_of(real_flat(), 500, 1)
    before, after = (summary(own, tests) for own in (raytrace.trace_map(flat()), learnt()[0].radio_map))
    assert after["mean_m"] < 0.7 * before["mean_m"]
    assert 0.83 <= after["within_radius"] <= 0.96


def test_progress_only_rises_and_ends_complete():
    shares = learnt()[1]
    assert shares == sorted(shares)
    assert len(set(shares)) > 10
    assert shares[-1] == 1.0


def test_scans_without_positions_do_no_harm_to_a_map_that_is_right():
    site = flat(profile="rssi")
    plain, tests = raytrace.trace_map(site), scans_of(site, 600, 1)
    fitted = calibrate(site, unsurveyed=scans_of(site, 400, 0), traced=plain).radio_map
    assert summary(fitted, tests)["mean_m"] < 1.05 * summary(plain, tests)["mean_m"]


def test_scans_that_fit_nowhere_are_refused():
    scans = anonymous(scans_of(flat(profile=RANGING), 40, 0))
    with pytest.raises(InputError, match="match no place"):
        calibrate(flat(profile=RANGING), scans * np.random.default_rng(0).uniform(0, 20, scans.shape))


def test_the_weights_along_a_walk_are_the_marginals_of_its_chain(monkeypatch):
    monkeypatch.setattr(walks, "STEPS_M", (1.0,))
    cells = Fingerprints.from_map(analytic_map(ap_ring(3), spacing_m=0.5))
    rng = np.random.default_rng(0)
    nodes = cells.tree.query(np.append(rng.normal(8, 0.8, (3, 4, 2)), np.zeros((3, 4, 1)), axis=2))[1]
    weights, gains = walks.Walks(np.arange(3), np.zeros(3, int), np.array([np.inf, 1, 1])).weigh(cells, nodes)
    # Far from the edges, the prior within a step's range is that of one cell.
    squares_m2 = np.square(cells.positions_m[nodes[:-1, :, None]] - cells.positions_m[nodes[1:, None]]).sum(
        axis=3
    )
    ratios = (1 + squares_m2 / 4) ** -3 / (2 * np.pi) * len(cells) * 0.5**2
    joint = np.einsum("ab,bc->abc", *(walks.JUMP + (1 - walks.JUMP) * ratios))
    expected = [joint.sum(axis=others) / joint.sum() for others in ((1, 2), (0, 2), (0, 1))]
    np.testing.assert_allclose(weights, expected, rtol=1e-3)
    assert gains.sum() == pytest.approx(np.log(joint.mean()), abs=1e-3)
    assert lattice_blur(cells, np.ones((1, len(cells))), 1.0)[0, nodes] == pytest.approx(1.0)


def test_walks_are_sorted_by_time_and_cached_scans_count_once():
    scans = pd.DataFrame({"walk": list("babab"), "time_s": [4, 1, 0, 0, 2], "rssi:A": [-1, -2, -3, -4, -3.0]})
    found = walks.Walks.of(Survey.without_positions(scans, ["A"]))
    assert found.rows.tolist() == [2, 0, 3, 1]
    np.testing.assert_allclose(found.gaps, [np.inf, 1.6, np.inf, 0.4])


def test_the_field_is_the_mean_of_the_gaussian_process():
    rng, spread = np.random.default_rng(0), Spread(3.0, 1.0, 2.0, 4.0)
    points_m, nodes_m, values = rng.uniform(0, 10, (12, 3)), rng.uniform(0, 10, (5, 3)), rng.normal(0, 4, 12)
    none, ones = np.empty((12, 0)), np.ones(12)
    model = Kriging([Residuals(np.arange(12), points_m, values, none, none, ones, ones, 0 * ones)], spread)

    def covariance(first_m):
        return 9.0 * np.exp(-np.linalg.norm(first_m[:, None] - points_m, axis=2) / 4.0) + 4.0

    expected = covariance(nodes_m) @ np.linalg.solve(covariance(points_m) + np.eye(12), values)
    found = smooth_field(model, points_m, np.zeros(12), nodes_m).means[0] + model.own_weights[0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("profile", "within_m"),
    [(RANGING, 0.3), ("rssi,noise_db=2", 1.5), ("ideal,features=bearing,aoa_noise_deg=3", 0.7)],
)
def test_aps_without_positions_are_found(profile, within_m):
    truth = flat(profile=profile)
    found = calibrate(withheld(truth), scans_of(truth, 40, 0))
    errors_m = np.linalg.norm(found.aps[["x", "y"]] - np.array(APS_M), axis=1)
    assert np.median(errors_m) < within_m
    assert np.sum(errors_m <= found.aps["radius_m"]) >= 5
    assert found.aps["place"].nunique() == 6


def test_an_ap_is_found_from_scans_without_positions_when_others_are_known():
    truth = flat(profile=RANGING)
    found = calibrate(withheld(truth, kept=5), unsurveyed=scans_of(truth, 150, 0))
    assert np.hypot(*(found.aps.loc[5, ["x", "y"]] - np.array(APS_M[5]))) < 0.4
    with pytest.raises(InputError, match="at least three APs need positions"):
        calibrate(withheld(truth), unsurveyed=scans_of(truth, 10, 0))


def test_radios_are_joined_by_like_readings_or_like_names_but_only_if_their_places_agree():
    rng = np.random.default_rng(0)
    powers_dbm = rng.normal(-70, 6, (30, 5))
    powers_dbm[:, 1] = powers_dbm[:, 0] + rng.normal(0, 1, 30)
    scores = -0.5 * ((np.arange(200) - np.array([[20], [25], [100], [105], [180]])) / 10) ** 2
    for names, expected in (
        (["a", "b", "hall 2.4GHz", "hall_5G", "hall-6g"], [0, 0, 1, 1, 2]),
        (["a", "b", "00:11:22:33:44:50", "02-11-22-33-44-5F", "e"], [0, 0, 1, 1, 2]),
        (["a", "b", "c", "d", "e"], [0, 0, 1, 2, 3]),
    ):
        groups = radios.group_radios(scores, np.zeros(200), names, np.zeros(5, int), radios.twins(powers_dbm))
        assert groups.tolist() == expected


def test_the_command_finds_every_ap_that_the_scans_name_and_writes_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_site(replace(flat(), aps=()), "flat.toml")
    scans_of(flat(profile=RANGING), 30, 0).to_csv("survey.csv", index=False)
    anonymous(scans_of(flat(profile=RANGING), 80, 1)).to_csv("log.csv", index=False)
    result = CliRunner().invoke(app, "calibrate flat.toml --survey survey.csv --scans log.csv -o map.nc")
    assert "found 6 radios at 6 places" in result.output
    found_m = [ap.position_m[:2] for ap in load_site("map.fitted.toml").aps]
    np.testing.assert_allclose(found_m, APS_M, atol=0.6)
    assert (pd.read_csv("map.fitted.aps.csv")["radius_m"] > 0).all()
    for line, hint in (("--survey log.csv", "or use --scans"), ("", "give scans at known points")):
        assert hint in CliRunner().invoke(app, f"calibrate flat.toml {line} -o other.nc").output


def test_a_map_of_many_radios_is_not_traced_and_its_file_is_small(tmp_path, monkeypatch):
    monkeypatch.setattr(draft, "MAX_TRACED_RADIOS", 10)
    monkeypatch.setattr(storage, "_MANY_VALUES", 1000)
    places_m = np.random.default_rng(0).uniform((0.5, 0.5), (13.5, 9.5), (40, 2))
    aps = [AccessPoint(f"W{i}", (*xy, 2.5)) for i, xy in enumerate(places_m)]
    truth = replace(flat(profile="rssi,sensitivity_dbm=-36"), aps=aps)
    scans, tests = scans_of(truth, 20, 0), scans_of(truth, 200, 1)
    found = calibrate(replace(flat(), aps=()), scans)
    assert "distance laws" in found.notes[0]
    raytrace.save_map(found.radio_map, tmp_path / "map.nc")
    assert (tmp_path / "map.nc").stat().st_size < 0.6 * found.radio_map.nbytes
    assert (
        summary(raytrace.load_map(tmp_path / "map.nc"), tests)["mean_m"]
        < summary(survey_map(scans), tests)["mean_m"]
    )
