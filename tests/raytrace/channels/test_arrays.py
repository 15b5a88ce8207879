"""Channels between arrays, against tracing each element alone and against the plain sum over paths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import raytrace
from raytrace.channels.arrays import parse_array
from raytrace.cli import app
from raytrace.maps import channel_sets
from scenes import AccessPoint, Antenna, InputError, load_site, write_site
from tests.raytrace import rooms

HALL = rooms.box(30, 24, 9, "brick")
AP_M, POINTS_M = np.array([6.3, 7.1, 5.2]), np.array([(24.4, 17.3, 2.1), (21.0, 3.3, 4.4)])
BAND = {"bandwidth_hz": 400e6, "subcarriers": 16}


def csi(data):
    return (data.csi_real + 1j * data.csi_imag).to_numpy()


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_elements_are_half_a_wavelength_apart_by_rising_y_and_then_z():
    offsets_m = parse_array("3 X 2").offsets_m(Antenna(azimuth_deg=90), wavelength_m=2.0)
    expected_m = [(-y, 0, z) for y in (-1, 0, 1) for z in (-0.5, 0.5)]  # Turned, its y axis is -x.
    np.testing.assert_allclose(offsets_m, expected_m, atol=1e-12)


@pytest.mark.parametrize(("reverberation", "tolerance"), [(0, 0.02), (40, 0.12)])
def test_an_array_has_the_channels_of_its_elements_traced_alone(reverberation, tolerance):
    antenna = Antenna(azimuth_deg=25, tilt_deg=10, roll_deg=15)
    settings = {"reflections": 2, "reverberation": reverberation, "frequency": 24e9}
    site = rooms.site(HALL, AP_M, antenna, rx_antenna="dipole,azimuth=200", **settings)
    data = raytrace.trace_channels(site, POINTS_M, array="3x2,cross", rx_array="2x1,vh", **BAND)
    tx_m, rx_m = (np.column_stack([data[f"{end}_d{axis}"][0] for axis in "xyz"]) for end in ("tx", "rx"))
    aps = [
        AccessPoint(str(tx), tuple(AP_M + tx_m[tx]), antenna=replace(antenna, polarisation=name))
        for tx, name in enumerate(data.tx_polarisation[0].values)
    ]
    for rx, name in enumerate(data.rx_polarisation[0].values):
        receiver = site.settings.updated(rx_antenna=f"dipole,azimuth=200,polarisation={name}")
        paths = raytrace.trace_paths(replace(site, aps=aps, settings=receiver), POINTS_M + rx_m[rx])
        alone = raytrace.frequency_response(paths, data.offset_hz).transpose("point", "ap", "offset")
        assert relative_error(csi(data)[0, :, rx], alone.to_numpy()) < tolerance


def test_each_element_has_its_own_delay_across_a_wide_band():
    site, point_m = rooms.site([], (0, 0, 0), reflections=0), np.array([300.0, 400.0, 0.0])
    data = raytrace.trace_channels(site, point_m, array="4x1", bandwidth_hz=1e9, subcarriers=5)
    elements_m = np.outer([-0.75, -0.25, 0.25, 0.75], (0, rooms.WAVELENGTH_M, 0))
    lengths_m = np.linalg.norm(point_m - elements_m, axis=1)[:, None]
    offsets_hz = np.array([-4e8, -2e8, 0, 2e8, 4e8])
    expected = rooms.free_space(lengths_m) * np.exp(
        -2j * np.pi * offsets_hz * lengths_m / rooms.LIGHT_M_PER_S
    )
    np.testing.assert_array_equal(data.offset_hz, offsets_hz)
    assert relative_error(csi(data)[0, 0, 0], expected) < 1e-3


@pytest.mark.parametrize("subcarriers", [1, 2, 7, 256])
def test_the_fast_sum_is_the_plain_one(subcarriers):
    site = load_site("office", reflections=2, reverberation=15)
    site, points_m = replace(site, aps=site.aps[3:5]), [(11, 12, 1.2), (20, 4, 1.2), (90, 90, 1)]
    data = raytrace.trace_channels(site, points_m, bandwidth_hz=160e6, subcarriers=subcarriers)
    plain = raytrace.frequency_response(raytrace.trace_paths(site, points_m), data.offset_hz)
    assert relative_error(csi(data)[:, :, 0, 0], plain.to_numpy()) < 1e-5


def test_the_paths_between_arrays_add_up_to_their_csi():
    site, arrays = (
        rooms.site(HALL, AP_M, reflections=1, reverberation=20),
        {"array": "2x2,vh", "rx_array": "3"},
    )
    rays = raytrace.array_paths(site, POINTS_M, **arrays)
    data = raytrace.trace_channels(site, POINTS_M, bandwidth_hz=2e6, subcarriers=4, **arrays)
    summed = (rays.amplitude * np.exp(-2j * np.pi * rays.delay_s * data.offset_hz)).sum("path")
    assert relative_error(summed.to_numpy(), csi(data)) < 2e-3


def test_the_command_streams_in_blocks_what_python_returns_whole(tmp_path, monkeypatch):
    site = rooms.site(HALL, AP_M, reflections=1, reverberation=20)
    site = replace(site, aps=(*site.aps, AccessPoint("big", (20.0, 20.0, 3.0), 5e9, array="3x1")))
    write_site(site, tmp_path / "hall.toml")
    table = pd.DataFrame({"x": np.linspace(1, 29, 7), "y": 3.0, "z": 1.0, "room/name": "007", "tx": 2.5})
    table.to_csv(tmp_path / "points.csv", index=False)
    whole = raytrace.trace_channels(
        load_site(tmp_path / "hall.toml"), table, array="2", rx_array="1x2", **BAND
    )
    monkeypatch.setattr(channel_sets, "_BLOCK_VALUES", 3 * 2 * 3 * 16)
    monkeypatch.chdir(tmp_path)
    line = "channels hall.toml --points points.csv --bandwidth 400 --subcarriers 16 --array 2 --rx-array 1x2"
    assert CliRunner().invoke(app, f"{line} -o csi.nc", catch_exceptions=False).exit_code == 0
    stored = xr.load_dataset("csi.nc")
    xr.testing.assert_allclose(stored, whole, atol=1e-9)
    assert stored.csi_real.dims == ("ap", "point", "rx", "tx", "offset_hz")
    assert (stored.room_name[0], stored.tx_given[0], list(stored.tx_count)) == ("007", 2.5, [2, 3])
    assert csi(stored)[1].all()
    assert not csi(stored)[0, :, :, 2].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"array": "4x0"}, "COLUMNSxROWS"),
        ({"array": "100x100"}, "10,000 elements"),
        ({"rx_array": "2x2,spacing=-1"}, "in wavelengths"),
        ({"array": "2x2,crossed"}, "did you mean 'cross'"),
        ({"bandwidth_hz": 80}, "as in 80e6"),
        ({"subcarriers": 0}, "subcarriers must be"),
        ({"array": "64x64", "rx_array": "64x64"}, "one link has"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        raytrace.trace_channels(rooms.site([], AP_M), POINTS_M, **arguments)
