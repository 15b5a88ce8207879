import numpy as np
import pandas as pd
import pytest

import raytrace
from raytrace.channels.paths import unlisted_shares
from tests.raytrace import rooms

ROOM = rooms.box(6, 5, 3, rooms.FOIL)
POINTS_M = [(4, 3, 1), (9, 9, 1), (1, 4, 2)]  # The second hears nothing.


@pytest.fixture(scope="module")
def paths():
    return rooms.paths(ROOM, (1, 1, 2), POINTS_M, reflections=2)


@pytest.mark.parametrize("offsets_hz", [raytrace.ofdm_offsets_hz(4, 5e6), [-9e6, 1e6, 4e6]])
def test_the_frequency_response_is_what_a_trace_at_each_subcarrier_gives(paths, offsets_hz):
    response = raytrace.frequency_response(paths, offsets_hz).sel(ap="AP")
    for offset_hz in offsets_hz:
        retraced = rooms.fields(
            rooms.paths(ROOM, (1, 1, 2), POINTS_M, reflections=2, frequency=2.4e9 + offset_hz)
        )
        # Isotropic antennas lose aperture with frequency, which a channel at one carrier leaves out.
        np.testing.assert_allclose(
            response.sel(offset=offset_hz), retraced * (1 + offset_hz / 2.4e9), rtol=1e-3
        )


def test_the_impulse_response_is_the_inverse_transform_of_the_frequency_response(paths):
    offsets_hz = (np.arange(4000) - 1999.5) * 80e6 / 4000
    response, taps = raytrace.frequency_response(paths, offsets_hz), raytrace.impulse_response(paths, 80e6)
    expected = response.to_numpy() @ np.exp(2e-9j * np.pi * np.outer(offsets_hz, taps.delay)) / 4000
    np.testing.assert_allclose(np.diff(taps.delay), 12.5)
    np.testing.assert_allclose(taps, expected, atol=1e-7)


def test_the_power_delay_profile_is_the_mean_over_phases(paths):
    link, rng = paths[paths.point == 0], np.random.default_rng(0)
    draws = pd.concat(
        [link.assign(point=draw, phase_rad=rng.uniform(0, 2 * np.pi, len(link))) for draw in range(800)]
    )
    profile = raytrace.power_delay_profile(link, 160e6).sel(ap="AP", point=0)
    mean = (abs(raytrace.impulse_response(draws, 160e6)) ** 2).mean("point").sel(ap="AP")
    np.testing.assert_allclose(profile, mean, rtol=0.15)
    assert profile.sum() == pytest.approx((10 ** (link.gain_db / 10)).sum(), rel=0.02)


def test_a_path_table_read_back_from_csv_gives_the_same_channel(paths, tmp_path):
    paths.to_csv(tmp_path / "paths.csv")
    read_back = raytrace.impulse_response(pd.read_csv(tmp_path / "paths.csv"), 20e6)
    np.testing.assert_allclose(read_back, raytrace.impulse_response(paths, 20e6))


def test_at_the_defaults_channels_hold_the_rest_and_the_tail_that_a_map_counts():
    hall = rooms.box(12, 9, 4, "concrete")
    site = rooms.site(hall, (2, 2, 3), reflections=None, dynamic_range=10)
    points_m = [(10, 7, 1.2), (5, 3, 1.2), (11, 1, 2)]
    found, paths = raytrace.trace_points(site, points_m), raytrace.trace_paths(site, points_m)
    # So wide a band that the pulse's skirts add nothing to the spread.
    profile = raytrace.power_delay_profile(paths, 1e10, np.arange(0.0, 300.0, 0.1))
    power = profile.sum("delay")
    mean_ns = (profile * profile.delay).sum("delay") / power
    spread_ns = np.sqrt((profile * (profile.delay - mean_ns) ** 2).sum("delay") / power)
    assert unlisted_shares(paths).min() > 0.04  # So that leaving the rest out would show.
    np.testing.assert_allclose(20 + 10 * np.log10(power), found.rssi, atol=0.05)
    np.testing.assert_allclose(mean_ns, found.first_arrival + found.weighted_delay, rtol=0.01)
    np.testing.assert_allclose(spread_ns, found.delay_spread, rtol=0.05)
    data = raytrace.trace_channels(site, points_m)
    plain = raytrace.frequency_response(paths, data.offset_hz)
    np.testing.assert_allclose((data.csi_real + 1j * data.csi_imag).squeeze(), plain.squeeze(), atol=1e-7)
