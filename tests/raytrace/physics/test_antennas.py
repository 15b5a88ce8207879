"""Antennas and bands, through the tables and files that users write."""

import numpy as np
import pytest

import raytrace
from scenes import Building, InputError, Settings, Site, read_access_points
from scenes.radio.antenna_files import parse_antenna
from scenes.radio.bands import parse_frequency_hz
from tests.raytrace import rooms


def towards(azimuth_deg, elevation_deg):
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    return 10 * np.array(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    )


def gains_dbi(antenna, directions_deg, receiver="isotropic"):
    paths = rooms.paths(
        [], (0, 0, 0), [towards(*angles) for angles in directions_deg], antenna, rx_antenna=receiver
    )
    return (paths.gain_db - rooms.decibels(rooms.free_space(10.0))).tolist()


def test_dipoles_have_their_textbook_gains():
    directions_deg = [(0, 0), (130, 0), (40, 60)]
    assert gains_dbi(parse_antenna("short_dipole"), directions_deg) == pytest.approx(
        [1.76, 1.76, 1.76 - 6.02], abs=0.01
    )
    assert gains_dbi(parse_antenna("dipole"), directions_deg) == pytest.approx(
        [2.15, 2.15, 2.15 - 7.58], abs=0.01
    )
    assert gains_dbi(None, directions_deg, "dipole") == pytest.approx([2.15, 2.15, 2.15 - 7.58], abs=0.01)


def test_the_ceiling_omni_radiates_what_it_is_fed_mostly_downwards():
    sines = np.linspace(-0.9995, 0.9995, 2000)
    gains = 10 ** (
        np.array(gains_dbi(parse_antenna("ceiling_omni"), [(0, deg) for deg in np.degrees(np.arcsin(sines))]))
        / 10
    )
    assert gains.mean() == pytest.approx(1.0, abs=0.002)
    assert gains[sines < 0].sum() > 5 * gains[sines > 0].sum()


def test_an_omni_and_a_tilted_patch_in_one_site_each_add_their_own_gain(tmp_path):
    (tmp_path / "aps.csv").write_text(
        "name,x,y,z,antenna,azimuth_deg,tilt_deg\nomni,0,0,0,ceiling omni,,\nwall,0,0,0,patch,90,30\n"
    )
    site = Site(Building(), read_access_points(tmp_path / "aps.csv"), Settings())
    rssi_dbm = (
        raytrace.trace_points(site, [towards(90, -30), towards(90, 2.5), towards(270, 30)]).rssi + 40.052
    )
    peak_dbi = 10 * np.log10(site.aps[0].antenna.pattern.gain.max())
    np.testing.assert_allclose(
        rssi_dbm.sel(ap="omni"), peak_dbi - np.array([0, 12 * (32.5 / 60) ** 2, 12]), atol=0.01
    )
    np.testing.assert_allclose(rssi_dbm.sel(ap="wall"), [8, 5, -22], atol=0.01)


@pytest.mark.parametrize(
    ("sent", "received", "expected_db"),
    [
        ("polarisation=v", "polarisation=slant45", -3.01),
        ("polarisation=rhcp", "polarisation=h", -3.01),
        ("polarisation=rhcp", "polarisation=rhcp", 0),
        ("roll=60", "polarisation=v", -6.02),
        ("roll=90", "polarisation=h", 0),
    ],
)
def test_polarisation_mismatch(sent, received, expected_db):
    assert gains_dbi(parse_antenna(f"isotropic,{sent}"), [(0, 0)], f"isotropic,{received}") == pytest.approx(
        [expected_db], abs=0.01
    )


def test_a_mirror_reverses_circular_polarisation():
    mirror, antenna = rooms.walls([(0, -9), (0, 9)], "metal"), parse_antenna("isotropic,polarisation=rhcp")
    paths = rooms.paths(
        mirror,
        (3, 0, 1),
        [(5, 0, 1)],
        antenna,
        rx_antenna="isotropic,polarisation=lhcp",
        diffractions=0,
        dynamic_range=60,
    )
    assert paths.reflections.tolist() == [1]


def msi_text(gain):
    """Looks 20 degrees to the right of its boresight and 10 degrees down, by the format's conventions."""
    turn_deg = (np.arange(360) + 180) % 360 - 180
    horizontal_db, vertical_db = (
        np.minimum(abs(turn_deg - 20) / 4, 25),
        np.minimum(abs(turn_deg - 10) / 2, 25),
    )
    cuts = [
        f"{name} 360\r\n" + "".join(f"{deg}\t{db:.2f}\r\n" for deg, db in enumerate(losses_db))
        for name, losses_db in (("HORIZONTAL", horizontal_db), ("VERTICAL", vertical_db))
    ]
    return (
        f"NAME Panel 1\r\nFREQUENCY 2400\r\nGAIN {gain}\r\nTILT ELECTRICAL\r\nCOMMENT 5 m mast\r\n"
        + "".join(cuts)
    )


@pytest.mark.parametrize("gain", ["12 dBi", "9.85 dBd", "9,85"])
def test_an_msi_file_gives_its_two_cuts(tmp_path, gain):
    (tmp_path / "panel.msi").write_text(msi_text(gain), newline="")
    antenna = parse_antenna("panel.msi,azimuth=100", tmp_path)
    assert gains_dbi(antenna, [(100, -10), (100, 0), (100, 10), (100, -30)]) == pytest.approx(
        [12, 7, 2, 2], abs=0.02
    )
    assert gains_dbi(antenna, [(80, 0), (120, 0), (280, 0)]) == pytest.approx([12, 2, -13], abs=0.02)


def test_a_csv_pattern_is_interpolated(tmp_path):
    rows = [
        f"{azimuth};{elevation};{elevation / 10 - abs(azimuth) / 30}"
        for azimuth in range(-180, 181, 30)
        for elevation in (-90, 0, 90)
    ]
    (tmp_path / "grid.csv").write_text(
        "Azimuth_deg;Elevation_deg;Gain_dBi\n" + "\n".join(rows).replace(".", ",")
    )
    assert gains_dbi(parse_antenna("grid.csv", tmp_path), [(45, 20), (-165, -50)]) == pytest.approx(
        [0.5, -10.5], abs=0.01
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.msi", "NAME x\nGAIN 3\n", "needs GAIN, HORIZONTAL and VERTICAL"),
        ("a.msi", msi_text("3")[:-40], "VERTICAL announces 360"),
        ("a.msi", msi_text("high"), "line 3: GAIN must be a number"),
        (
            "a.csv",
            "azimuth_deg,elevation_deg,gain_dbi\n0,0,1\n90,10,2\n",
            "no gain at elevation 0, azimuth 90",
        ),
    ],
)
def test_a_bad_pattern_file_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        parse_antenna(name, tmp_path)


@pytest.mark.parametrize(
    ("text", "frequency_hz"),
    [
        ("2.4e9", 2.4e9),
        ("5,2 GHz", 5.2e9),
        ("923MHz", 923e6),
        ("Wi-Fi 5 GHz", 5.2e9),
        ("BLE", 2.44e9),
        ("wimax3.5", 3.5e9),
    ],
)
def test_frequencies_as_people_write_them(text, frequency_hz):
    assert parse_frequency_hz(text) == frequency_hz


def test_a_frequency_with_no_unit_is_not_taken_for_hertz():
    with pytest.raises(InputError, match=r"2\.4GHz, got 2\.4"):
        parse_frequency_hz(2.4)
