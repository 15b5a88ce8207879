"""The diffuse tail, against a reverberant room's closed form and its own delay profile."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import raytrace
from scenes import load_site
from tests.raytrace import rooms

ROOM = rooms.box(6, 5, 3, "brick") + rooms.walls([(3, 0), (3, 4)], "concrete")
TAIL = {"reverberation": 12.0, "diffuse_db": 2.0}
POINTS_M = [(2, 3, 1), (5, 1, 1.5), (9, 9, 1)]


def test_in_the_open_the_tail_is_that_of_a_room_of_the_documented_volume():
    distances_m, reach_m = np.array([0.5, 3.0, 6.0, 20.0]), 10e-9 * rooms.LIGHT_M_PER_S
    site = rooms.site([], (0, 0, 0), reverberation=10)
    found = raytrace.trace_points(site, np.outer(distances_m, (1, 0, 0))).sel(ap="AP")
    volume_m3 = 16 * np.pi * reach_m**3 / np.e**2
    # Energy spread evenly over the volume, collected by an isotropic aperture from the first arrival on.
    tail = rooms.WAVELENGTH_M**2 / (4 * np.pi) * reach_m / volume_m3 * np.exp(-distances_m / reach_m)
    total = tail + abs(rooms.free_space(distances_m)) ** 2
    assert volume_m3 == pytest.approx(180, rel=0.02)
    for name in ("rssi", "coherent_power"):
        np.testing.assert_allclose(found[name], 20 + 10 * np.log10(total), atol=1e-4)
    mean_ns, square_ns2 = 10 * tail / total, 200 * tail / total
    for name in ("delay", "weighted_delay"):
        np.testing.assert_allclose(found[name], mean_ns, rtol=1e-4)
    np.testing.assert_allclose(found.delay_spread, np.sqrt(square_ns2 - mean_ns**2), rtol=1e-4)


def test_the_features_are_the_moments_of_the_delay_profile():
    site = rooms.site(ROOM, (1, 1, 2), **TAIL)
    found, paths = raytrace.trace_points(site, POINTS_M), raytrace.trace_paths(site, POINTS_M)
    profile = raytrace.power_delay_profile(paths, 1e9, np.arange(-20.0, 230.0))
    power = profile.sum("delay")
    mean_ns = (profile * profile.delay).sum("delay") / power
    spread_ns = np.sqrt((profile * (profile.delay - mean_ns) ** 2).sum("delay") / power)
    np.testing.assert_allclose(20 + 10 * np.log10(power), found.rssi, atol=0.03)
    np.testing.assert_allclose(mean_ns, found.first_arrival + found.weighted_delay, atol=0.25)
    np.testing.assert_allclose(spread_ns, found.delay_spread, rtol=0.05)  # The pulse's skirts add some.


def test_responses_are_draws_whose_mean_power_is_the_profile():
    paths, rng = rooms.paths([], (0, 0, 0), [(7, 0, 0)], **TAIL), np.random.default_rng(0)
    directions = rng.normal(size=(1000, 3))
    many = rooms.paths([], (0, 0, 0), 7 * directions / np.linalg.norm(directions, axis=1)[:, None], **TAIL)
    mean = (abs(raytrace.impulse_response(many, 160e6, rng=rng)) ** 2).mean("point")
    np.testing.assert_allclose(mean, raytrace.power_delay_profile(paths, 160e6).sel(point=0), rtol=0.15)
    coherent_dbm = raytrace.trace_points(rooms.site([], (0, 0, 0), **TAIL), [(7, 0, 0)]).coherent_power
    at_carrier = (abs(raytrace.frequency_response(many, [0.0], rng=rng)) ** 2).mean().item()
    assert 20 + 10 * np.log10(at_carrier) == pytest.approx(coherent_dbm.item(), abs=0.4)


def test_a_tail_added_later_equals_a_traced_one_and_leaves_the_paths_alone(tmp_path):
    plain = load_site("office", spacing=2.0, reflections=1)
    site = replace(plain, settings=plain.settings.updated(**TAIL))
    raytrace.write_map(site, tmp_path / "map.nc")
    traced, before = raytrace.load_map(tmp_path / "map.nc"), raytrace.trace_map(plain)
    after = before.assign(raytrace.diffuse_features(before, before.ap_power, 12.0, 2.0))
    xr.testing.assert_allclose(
        after.assign_coords(ap_reverberation=traced.ap_reverberation), traced, atol=1e-4
    )
    assert '"reverberation": 12.0, "diffuse_db": 2.0' in traced.attrs["settings"]
    cell = traced.isel(floor=0, y=3, x=5)
    point = raytrace.trace_points(site, [(cell.x, cell.y, cell.z)])
    for name in point.data_vars:
        np.testing.assert_array_equal(point[name][:, 0], cell[name])
    pd.testing.assert_frame_equal(*(raytrace.trace_paths(one, POINTS_M) for one in (plain, site)))


def test_the_tail_is_reciprocal():
    there, back = (
        raytrace.trace_points(rooms.site(ROOM, start_m, **TAIL), [end_m])
        for start_m, end_m in (POINTS_M[:2], POINTS_M[1::-1])
    )
    for name in ("rssi", "coherent_power", "weighted_delay", "delay_spread"):
        assert there[name].item() == pytest.approx(back[name].item(), abs=1e-3)


def test_no_tail_leaves_a_metal_box_and_none_has_more_than_was_sent():
    site = rooms.site(rooms.box(4, 4, 3, "metal"), (2, 2, 2), reverberation=0.1, diffuse_db=20)
    points_m = [(9, 9, 1), (2, 2, 2), (2.06, 2, 2)]
    np.testing.assert_allclose(raytrace.trace_points(site, points_m).rssi[0, ::2], [np.nan, 20], atol=1e-4)
    assert raytrace.trace_points(site, points_m).rssi.max() <= 20.0001
    assert not raytrace.power_delay_profile(raytrace.trace_paths(site, points_m[:1]), 1e8).any()
