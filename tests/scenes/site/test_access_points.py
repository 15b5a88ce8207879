"""AP tables as controllers export them, the radios' usual settings, and where APs really hang."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import raytrace
from scenes import AccessPoint, Building, InputError, Site, Surface, load_site, write_site
from scenes._support.names import name_key
from scenes.radio.materials import SLABS, parse_slab

CASES = Path(__file__).parents[2] / "data/scans"


def site_with(table, plan="site.toml", **settings):
    return load_site(CASES / plan, aps=CASES / table, **settings)


def one_ap(tmp_path, heading, cells, **settings):
    (tmp_path / "aps.csv").write_text(f"name,x,y,z,{heading}\nA,3,3,2.5,{cells}\n")
    return site_with(tmp_path / "aps.csv", **settings)


@pytest.mark.parametrize("table", ["k_level.csv", "k_storey.csv"])
def test_level_and_storey_are_the_floor(table):
    site = site_with(table, "plan_two_storeys.geojson")
    assert [ap.position_m[2] for ap in site.aps] == [2.5, 5.5, 2.5, 5.5, 5.5]
    with pytest.raises(InputError, match=r"z = 2\.5 is not on floor 1"):
        site_with("k_level_z.csv", "plan_two_storeys.geojson")


@pytest.mark.parametrize(
    ("heading", "cells", "mhz"),
    [
        ("channel", "1", 2412),
        ("Ch.", "14", 2484),
        ("Channel No", "149", 5745),
        ("channel", "36(42)", 5180),
        ("band", "2.4 GHz", 2437),
        ("Band (GHz)", "5", 5200),
        ("Radio Band", "6GHz", 6525),
        ("band,channel", "6 GHz,37", 6135),
        ("band,channel", "5G,auto", 5200),
        ("profile,channel", "uwb,9", 7987.2),
        ("channel,freq (MHz)", "1,2462", 2462),
    ],
)
def test_a_band_or_a_channel_gives_the_carrier(tmp_path, heading, cells, mhz):
    assert one_ap(tmp_path, heading, cells).aps[0].frequency_hz == pytest.approx(mhz * 1e6)


def test_a_channel_that_its_band_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 2: there is no channel 6 in 5 GHz"):
        one_ap(tmp_path, "band,channel", "5 GHz,6")


def test_eirp_is_the_power_plus_the_antennas_gain(tmp_path):
    assert [ap.power_dbm for ap in site_with("k_eirp.csv").aps] == [20, 8, 14, 2, 17]
    ap = one_ap(tmp_path, "EIRP (dBm),antenna", "20,dipole").aps[0]
    assert ap.power_dbm == pytest.approx(20 - 2.15, abs=0.02)


def test_a_column_that_sounds_like_ours_is_named(tmp_path):
    (note,) = one_ap(tmp_path, "Antenna gain,vendor,Power level", "3,Acme,2").notes
    assert "'Antenna gain', 'Power level'" in note
    assert "vendor" not in note


def test_aps_outside_or_above_the_building_are_named():
    assert "'A2', 'A3'" in site_with("l_outside.csv").assumptions()[-1]
    assert not site_with("aps.csv").mounting.notes


def test_wifi_6_is_no_band():
    assert site_with("aps.csv", frequency="Wi-Fi 6E").settings.frequency_hz == 6.525e9
    with pytest.raises(InputError, match=r"2\.4, 5 and 6 GHz"):
        site_with("aps.csv", frequency="wifi6")


def radio(site):
    return site.frequency_hz(site.aps[0]), site.aps[0].power_dbm


def test_a_profile_brings_its_carrier_and_power_unless_they_are_stated(tmp_path):
    site = site_with("aps.csv", profile="uwb")
    assert radio(site) == (6.4896e9, -14.3)
    assert sum("uwb profile's usual" in note for note in site.assumptions()) == 2
    assert radio(replace(site, settings=site.settings.updated(profile="ble"))) == (2.44e9, 0)
    assert radio(one_ap(tmp_path, "profile", "uwb", profile="ble")) == (6.4896e9, -14.3)
    stated = one_ap(tmp_path, "power,profile", "20,uwb", frequency="2.4GHz")
    write_site(stated, tmp_path / "saved.toml")
    saved = load_site(tmp_path / "saved.toml")
    assert radio(stated) == radio(saved) == (2.4e9, 20)
    assert saved.aps[0].profile == "uwb"


def test_each_ap_is_read_by_its_own_profile():
    aps = [AccessPoint(name, (3, 2, 2.5), profile=name) for name in ("ble", "uwb", "ftmphone")]
    site = load_site(CASES / "site.toml", aps=aps, reflections=0)
    scans = raytrace.scan_table(raytrace.trace_points(site, [(5, 2, 2.5)] * 400))
    assert scans["range:ble"].isna().all()
    assert scans["range:uwb"].agg(["mean", "std"]).tolist() == pytest.approx([2, 0.1], abs=0.02)
    assert scans["range:ftmphone"].mean() == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize(
    "spelling", ["02-00-5E-A0-0C-1F", "02005ea00c1f", "0200.5ea0.0c1f", "2:0:5e:a0:c:1f", "02005E-A00C1F"]
)
def test_mac_addresses_match_in_any_spelling(spelling):
    assert name_key(spelling) == "02:00:5e:a0:0c:1f" != name_key(spelling[:-1] + "e")


def hall(material="concrete:0.2"):
    """10 m square with an open doorway, a column in the middle and a partition."""
    lines = [
        [(6, 0), (10, 0), (10, 10), (0, 10), (0, 0), (4, 0)],
        [(4.7, 4.7), (5.3, 4.7), (5.3, 5.3), (4.7, 5.3), (4.7, 4.7)],
        [(8, 6), (8, 10)],
    ]
    slab = parse_slab(material, SLABS)
    return Building(tuple(Surface.wall(a, b, slab) for line in lines for a, b in pairwise(line)))


@pytest.mark.parametrize(
    ("listed_m", "traced_m"),
    [
        ((-0.03, 3), (0.1, 3)),
        ((-0.15, 3), (0.1, 3)),  # 5 cm outside the outer face.
        ((10.04, 10.04), (9.9, 9.9)),
        ((5.2, 5), (5.4, 5)),
        ((-0.4, 3), (-0.4, 3)),  # Outdoors on purpose.
        ((8.02, 8), (8.02, 8)),  # There is a room on both sides.
        ((3.9, 0.15), (3.9, 0.15)),
    ],
)
def test_an_ap_just_behind_an_outer_wall_or_in_a_column_belongs_to_the_room(listed_m, traced_m):
    mounting = Site(hall(), [AccessPoint("A", (*listed_m, 2.5))]).mounting
    np.testing.assert_allclose(mounting.positions_m[0], (*traced_m, 2.5), atol=0.04)
    assert bool(mounting.notes) == (listed_m != traced_m)


def test_an_ap_stays_in_a_metal_cabinet_but_not_behind_a_metal_outer_wall():
    aps = [AccessPoint("boxed", (5.2, 5, 2.5)), AccessPoint("behind", (-0.03, 3, 2.5))]
    mounting = Site(hall("metal:0.002"), aps).mounting
    assert mounting.positions_m[0].tolist() == [5.2, 5, 2.5]
    assert mounting.positions_m[1, 0] > 0
    assert "metal enclosure" in mounting.notes[1]
