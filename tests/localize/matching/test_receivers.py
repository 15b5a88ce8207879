from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import raytrace
from raytrace.cli import app
from scenes import (
    AccessPoint,
    Building,
    InputError,
    Settings,
    Site,
    Surface,
    load_site,
    parse_profile,
    parse_slab,
)
from scenes.radio.receivers import PROFILES

AP = AccessPoint("a", (0.0, 0.0, 1.5))
MIRROR = Surface.wall((-20, 3), (20, 3), parse_slab("metal"))


def site_of(*surfaces, profile):
    return Site(Building(surfaces), (AP,), Settings(profile=profile, diffractions=0, dynamic_range=60))


def range_m(site):
    return raytrace.trace_points(site, [(8, 0, 1.5)])["range"].item()


@pytest.mark.parametrize(
    ("profile", "expected_m"),
    [("ideal", 8), ("ideal,threshold_db=30", 8), ("uwb", 10), ("ideal,sensitivity_dbm=-50", 10)],
)
def test_a_weak_direct_path_is_missed(profile, expected_m):
    screen = Surface.wall((4, -1), (4, 1), parse_slab("25dB"))
    assert range_m(site_of(MIRROR, screen, profile=profile)) == pytest.approx(expected_m, abs=1e-3)


@pytest.mark.parametrize("profile", ["ftm20", "ftm80", "ftm160", "uwb"])
def test_an_unresolved_echo_pulls_the_range(profile):
    nearness = max(1 - 2 / 299_792_458 * PROFILES[profile].bandwidth_hz, 0) ** 2  # It is 2 m longer.
    share = nearness * 0.64 / (1 + nearness * 0.64)
    assert range_m(site_of(MIRROR, profile=profile)) == pytest.approx(8 + 2 * share, abs=2e-3)


def test_one_trace_gives_every_profiles_range():
    site = load_site("office", reflections=1, diffractions=0, frequency="wifi5")
    site = replace(site, aps=[replace(ap, power_dbm=10.0) for ap in site.aps])
    points = [(3, 4, 1.2), (20, 9, 1.2)]
    together = raytrace.trace_points(site, points, profiles=["ftm20", "uwb"])
    for profile in ("ftm20", "uwb"):
        alone = raytrace.trace_points(replace(site, settings=site.settings.updated(profile=profile)), points)
        np.testing.assert_array_equal(together[f"range:{profile}"], alone["range"])


def repeated_scans(profile, *surfaces):
    site = replace(site_of(*surfaces, profile=profile), aps=(AP, replace(AP, name="twin")))
    traced = raytrace.trace_points(site, [(8, 0, 1.5)]).isel(point=np.zeros(4000, dtype=int))
    return traced, raytrace.scan_table(traced, rng=np.random.default_rng(1))


def test_noise_offsets_and_steps_have_their_stated_sizes():
    traced, scans = repeated_scans(
        "ideal,noise_db=3,gain_offset_db=4,range_noise_m=0.4,clock_offset_ns=1,range_step_m=0.01"
    )
    assert scans["rssi:a"].mean() == pytest.approx(traced["rssi"][0, 0].item(), abs=0.3)
    np.testing.assert_allclose(scans[["rssi:a", "rssi:twin"]].cov(), [[25, 16], [16, 25]], rtol=0.08)
    np.testing.assert_allclose(
        scans[["range:a", "range:twin"]].cov(), [[0.25, 0.09], [0.09, 0.25]], atol=0.015
    )
    np.testing.assert_allclose(scans["range:a"], scans["range:a"].round(2))


def test_an_ap_at_the_sensitivity_is_heard_half_of_the_time():
    _, scans = repeated_scans("ideal,noise_db=4,sensitivity_dbm=-38.11")  # 20 dBm less Friis at 8 m
    assert scans["rssi:a"].notna().mean() == pytest.approx(0.5, abs=0.03)
    assert (scans["rssi:a"].isna() == scans["range:a"].isna()).all()


def test_a_narrow_band_fades_fully_and_a_wide_one_hardly():
    for bandwidth_hz, feature in ((1e5, "coherent_power"), (1e13, "rssi")):
        traced, scans = repeated_scans(f"ideal,fading=1,bandwidth_hz={bandwidth_hz}", MIRROR)
        assert abs(traced["rssi"] - traced["coherent_power"]).min() > 1
        assert scans["rssi:a"][0] == pytest.approx(traced[feature][0, 0].item(), abs=0.02)


def test_the_command_adds_seeded_noise_only_with_a_profile(tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n3,4\n20,9\n")

    def scans(*options):
        files = ["--points", str(tmp_path / "points.csv"), "-o", str(tmp_path / "scans.csv")]
        assert (
            CliRunner().invoke(app, ["map", "office", "--reflections", "1", *files, *options]).exit_code == 0
        )
        return pd.read_csv(tmp_path / "scans.csv")

    pd.testing.assert_frame_equal(scans(), scans("--seed", "5"))
    noisy = scans("--profile", "FTM-80")
    assert {name.partition(":")[0] for name in noisy} == {"x", "y", "z", "rssi", "range"}
    assert noisy.equals(scans("--profile", "ftm80"))
    assert not noisy.equals(scans("--profile", "ftm80", "--seed", "5"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ftm8", "did you mean 'ftm80'"),
        ("rssi,noise=3", "did you mean 'noise_db'"),
        ("rssi,noise_db=-1", "at least 0"),
        ("rssi,noise_db=nan", "finite"),
        ("uwb,features=echo", "unknown feature"),
    ],
)
def test_bad_profiles_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_profile(text)
