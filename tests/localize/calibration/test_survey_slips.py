"""Surveys as people get them wrong: each gives the right map, or a message that names the slip."""

from pathlib import Path

import numpy as np
import pytest

import raytrace
from localize import Locator, Tracker, calibrate, error_summary, read_scans, survey_map, with_errors
from scenes import AccessPoint, Building, InputError, Settings, Site, Storey, Surface, load_site, parse_slab
from tests.localize.analytic import analytic_scans, ap_ring, random_points
from tests.localize.calibration.test_calibration import APS_M, flat, scans_of, summary, two_floors

CASES = Path(__file__).parents[2] / "data" / "scans"


@pytest.mark.parametrize("per_metre", [1000, 100, 3.28])
def test_ranges_in_other_units_are_refused(per_metre):
    scans = scans_of(flat(profile="ftm80"), 20, 0)
    with pytest.raises(InputError, match="give them in metres"):
        calibrate(flat(), scans.assign(**scans.filter(like="range:") * per_metre))


def test_floors_that_the_readings_contradict_are_refused():
    walls = [
        Surface.wall(start, end, parse_slab("brick:0.2"), bottom_m=0, top_m=6)
        for start, end in [((0, 0), (14, 0)), ((14, 0), (14, 10)), ((14, 10), (0, 10)), ((0, 10), (0, 0))]
    ]
    aps = [AccessPoint(f"AP{i}", (*xy, 2.5 + 3 * (i % 2))) for i, xy in enumerate(APS_M)]
    deck = Surface([(0, 0, 3), (14, 0, 3), (14, 10, 3), (0, 10, 3)], parse_slab("concrete:0.2"), kind="floor")
    building = Building((*walls, deck), storeys=(Storey(0, 0.0, 3.0), Storey(1, 3.0, 3.0)))
    site = Site(building, aps, Settings(reflections=1, diffractions=0, spacing=0.8, profile="rssi"))
    points_m = np.column_stack([random_points(40, size_m=(14, 10)), np.repeat([1.2, 4.2], 20)])
    scans = raytrace.scan_table(raytrace.trace_points(site, points_m), rng=np.random.default_rng(0))
    scans = scans.drop(columns="floor", errors="ignore")
    assert calibrate(site, scans).validation.after["right_floor"] > 0.9
    for wrong in (scans.assign(z=1.2), scans[:20].assign(floor=1)):
        with pytest.raises(InputError, match="seem to be on another floor"):
            calibrate(site, wrong)


def test_a_survey_finds_its_floors_from_z_or_asks_for_them():
    scans, tests = two_floors(60, 0), two_floors(100, 5)
    heights_m = 3.2 * scans["floor"] + np.random.default_rng(0).uniform(0.8, 1.6, len(scans))
    by_z = survey_map(scans.drop(columns="floor").assign(z=heights_m))
    assert summary(by_z, tests) == summary(survey_map(scans), tests)
    with pytest.raises(InputError, match="add a column floor"):
        survey_map(scans.drop(columns="floor").assign(z=np.linspace(1, 5, len(scans))))


def test_a_gps_dropout_and_the_code_100_are_not_data():
    scans = analytic_scans(ap_ring(9), random_points(60), rssi=1)
    scans = scans.assign(lon=8 + scans.pop("x") / 55_800, lat=60 + scans.pop("y") / 111_412)
    clean, coded = scans.copy(), scans.copy()
    clean.loc[0, ["lon", "lat"]], coded.loc[0, ["lon", "lat"]] = np.nan, 0.0
    clean.loc[5:20, "rssi:AP2"], coded.loc[5:20, "rssi:AP2"] = np.nan, 100.0
    assert survey_map(coded).identical(survey_map(clean))


def test_python_slips_get_a_hint():
    scans = analytic_scans(ap_ring(9), random_points(30), rssi=1)
    locator = Locator().fit(scans)
    assert locator.locate(scans.iloc[3].to_dict()).equals(locator.locate(scans[3:4]).reset_index(drop=True))
    for slip, hint in [
        (lambda: Locator().fit("map.nc"), "load_map"),
        (lambda: survey_map("survey.csv"), "read_scans"),
        (lambda: Tracker().update({}), "call fit"),
        (lambda: error_summary(with_errors(scans.drop(columns="x"), locator.locate(scans))), "true x and y"),
        (lambda: survey_map(scans, spacing_m=0.01), "raise --spacing"),
    ]:
        with pytest.raises(InputError, match=hint):
            slip()


def test_an_ap_whose_ranges_come_round_a_corner_is_not_moved_there():
    receiver, aps_m = "ideal,features=range,range_noise_m=0.1", np.array(APS_M)
    aps_m[4] += (0.0, -4.0)
    scans = scans_of(flat("plasterboard:0.02", aps_m=aps_m, profile=receiver), 100, 0)
    for way_m, flag in ((0.0, "seems misplaced"), (4.0, "fits badly")):
        found = calibrate(flat("plasterboard:0.02"), scans.assign(**scans[["range:AP4"]] + way_m))
        assert found.aps["flag"].tolist() == ["", "", "", "", flag, ""]


def test_the_threshold_that_a_profile_states_is_kept_when_the_ranges_agree():
    site = load_site(CASES / "site.toml", profile="uwb", frequency="uwb", spacing=1)
    found = calibrate(site, read_scans(CASES / "p_survey.csv"))
    assert found.threshold_db == found.site.settings.receiver().threshold_db == 20.0
    fixes = summary(found.radio_map, read_scans(CASES / "p_scans.csv"))
    assert fixes["fixed"] == 1.0
    assert fixes["mean_m"] < 0.16  # The plain map gives 0.12 m.


def test_an_ap_behind_a_screen_that_the_plan_lacks_is_not_moved():
    site = load_site(CASES / "site.toml", profile="ftm80", spacing=1)
    found = calibrate(site, read_scans(CASES / "q_survey.csv"))
    assert found.aps["moved_m"].max() == 0.0
    assert set(found.aps["flag"]) <= {"", "fits badly"}


def test_an_ap_is_not_moved_by_odd_powers_when_its_bearings_are_right():
    receiver = "ideal,features=rssi+bearing,noise_db=1,aoa_noise_deg=3"
    aps_m = np.array(APS_M)
    aps_m[4] += (0.0, -3.5)
    scans, odd = (
        scans_of(flat("plasterboard:0.02", aps_m=own, profile=receiver), 60, 0) for own in (APS_M, aps_m)
    )
    found = calibrate(flat("plasterboard:0.02"), scans.assign(**odd[["rssi:AP4"]]))
    assert found.aps["moved_m"].max() == 0.0
