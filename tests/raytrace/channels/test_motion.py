"""Doppler against the change of phase along a walk, and the scattered field against its closed form."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import raytrace
from raytrace.channels.motion import station_velocities
from raytrace.cli import app
from scenes import InputError, write_site
from tests.raytrace import rooms

ROOM = rooms.box(6, 5, 3, rooms.FOIL)


def test_doppler_is_the_rate_at_which_each_path_s_phase_turns():
    velocity, step_s = np.array([1.2, -0.7, 0.3]), 1e-4
    site = rooms.site(ROOM, (1.1, 1.3, 2.2), reflections=2)
    points_m = np.array([4.1, 3.2, 1.4]) + np.outer([-step_s, 0, step_s], velocity)
    paths = raytrace.trace_paths(site, points_m, velocities_m_per_s=velocity)
    before, now, after = (own for _, own in paths.groupby("point"))
    turned_rad = np.angle(rooms.amplitudes(after) / rooms.amplitudes(before))
    assert len(now) == 25
    np.testing.assert_allclose(now.doppler_hz, turned_rad / (4 * np.pi * step_s), atol=0.01)
    assert now.doppler_hz.iloc[0] < 0  # It walks away from the AP.


def test_doppler_carries_a_whole_channel_to_the_next_point_of_a_walk():
    site = rooms.site(ROOM, (1.1, 1.3, 2.2), reflections=1, reverberation=5, diffuse_db=10)
    waypoints = pd.DataFrame({"time_s": [0, 0.01], "x": [4.1, 4.11], "y": [3.2, 3.21], "z": 1.4})
    walk = raytrace.along_walks(waypoints, 500)
    rays = raytrace.array_paths(site, walk[:1])
    ahead = (rays.amplitude * np.exp(2j * np.pi * rays.doppler_hz * 0.01)).sum().item()
    data = raytrace.trace_channels(site, walk, subcarriers=1)
    traced = (data.csi_real + 1j * data.csi_imag).to_numpy().ravel()
    assert len(traced) == 6
    assert abs(ahead - traced[-1]) < 0.05 * abs(traced[0] - traced[-1])


@pytest.mark.parametrize("direction", [(1, 0, 0), (0, 0.6, 0.8)])
def test_the_diffuse_field_has_the_correlation_of_waves_from_all_sides(direction):
    rng, steps = np.random.default_rng(1), np.array([0, 0.04, 0.25, 0.5, 0.75, 1.25, 3])  # In wavelengths
    starts_m = rng.uniform((4, -1, -1), (6, 1, 1), (5000, 3))
    points_m = (starts_m + rooms.WAVELENGTH_M * np.outer(steps, direction)[:, None]).reshape(-1, 3)
    fields = []
    for reverberation in (10, 0):
        site = rooms.site([], (0, 0, 0), reflections=0, reverberation=reverberation)
        data = raytrace.trace_channels(site, points_m, subcarriers=8, bandwidth_hz=400e6)
        fields.append((data.csi_real + 1j * data.csi_imag).to_numpy()[0, :, 0, 0, 4])
    diffuse = (fields[0] - fields[1]).reshape(len(steps), -1)
    correlation = diffuse @ diffuse[0].conj() / np.linalg.norm(diffuse, axis=1) / np.linalg.norm(diffuse[0])
    np.testing.assert_allclose(correlation, np.sinc(2 * steps), atol=0.08)


def test_a_velocity_is_as_stated_or_else_the_slope_of_its_own_walk():
    points = pd.DataFrame(
        {
            "Walk": ["a", "b", "a", "b", "a", "lone", "a"],
            "time_s": ["2", "0", "0", "0,5", "1", "7", "noon"],
            "x": [2.0, 9.0, 0.0, 9.0, 1.0, 5.0, 3.0],
            "y": [0.0, 0.0, 0.0, 1.0, 0.0, 5.0, 0.0],
            "z": 1.0,
            "VX (m/s)": ["", "", "", "-3 m/s", "", "", ""],
        }
    )
    unknown = [np.nan] * 3
    expected = [(1, 0, 0), (0, 2, 0), (1, 0, 0), (-3, 0, 0), (1, 0, 0), unknown, unknown]
    np.testing.assert_allclose(station_velocities(points), expected)
    assert station_velocities(points[["x", "y", "z"]]) is None
    with pytest.raises(InputError, match="vy must be a number"):
        station_velocities(points.assign(vy="fast"))


def test_the_paths_command_adds_doppler_from_a_walk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_site(rooms.site(ROOM, (1, 1, 2), reflections=0), "room.toml")
    (tmp_path / "walk.csv").write_text("time_s,x,y,z\n0,5,1,2\n2,3,1,2\n")
    assert CliRunner().invoke(app, "paths room.toml --points walk.csv -o paths.csv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv("paths.csv").doppler_hz, 1 / rooms.WAVELENGTH_M, rtol=1e-4)
