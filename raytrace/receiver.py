"""What a radio makes of a link's paths: the range that it detects, and noisy readings."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from raytrace.jit import kernel
from scenes.arrays import Floats
from scenes.receivers import SPEED_OF_LIGHT_M_PER_NS, Profile

NOISY_MARGIN_DB = (
    10.0  # A signal this far above the sensitivity has twice the range variance of a strong one.
)


def detected_delay_s(
    paths: NDArray[np.void], strongest_gain: Floats, power_dbm: float, profile: Profile
) -> Floats:
    """Per link, when the first detectable arrival seems to come; NaN without a path.

    Later paths that the bandwidth cannot resolve from it pull it towards them, by their power and nearness.
    """
    faintest = np.maximum(
        strongest_gain * 10.0 ** (-profile.threshold_db / 10.0),
        np.minimum(10.0 ** ((profile.sensitivity_dbm - power_dbm) / 10.0), strongest_gain),
    )
    sums = np.zeros((3, len(strongest_gain)))
    sums[0] = np.inf
    # The slack keeps the strongest path detectable, however its power was rounded.
    _sum_first_arrivals(paths, faintest * (1.0 - 1e-9), min(profile.bandwidth_hz, 1e15), sums)
    return sums[0] + sums[2] / np.where(sums[1] > 0.0, sums[1], np.nan)


@kernel
def _sum_first_arrivals(
    paths: NDArray[np.void], faintest_gain: Floats, bandwidth_hz: float, sums: Floats
) -> None:
    first_s, weights, weighted_lags_s = sums[0], sums[1], sums[2]
    for path in paths:
        if path.amplitude.real**2 + path.amplitude.imag**2 >= faintest_gain[path.point]:
            first_s[path.point] = min(first_s[path.point], path.delay_s)
    for path in paths:
        lag_s = path.delay_s - first_s[path.point]
        if 0.0 <= lag_s * bandwidth_hz < 1.0:
            weight = (path.amplitude.real**2 + path.amplitude.imag**2) * (1.0 - lag_s * bandwidth_hz) ** 2
            weights[path.point] += weight
            weighted_lags_s[path.point] += weight * lag_s


def simulate_readings(
    fingerprints: xr.Dataset, profile: Profile, rng: np.random.Generator
) -> dict[str, Floats]:
    """By feature, the (n_aps, n_points) readings of one scan at each point. NaN is "not heard"."""
    true = {str(name): array.to_numpy().astype(np.float64) for name, array in fingerprints.data_vars.items()}
    n_aps, n_points = true["rssi"].shape
    # One run of numbers per point, so that a scan does not depend on how many follow it.
    normal = rng.standard_normal((n_points, 4 * n_aps + 2)).T
    power, ranging, timing, bearing = normal[2:].reshape(4, n_aps, n_points)
    arriving_dbm = true["rssi"] + (_fade_db(true, profile) if profile.fading else 0.0)
    rssi_dbm = arriving_dbm + profile.gain_offset_db * normal[0] + profile.noise_db * power
    weakness = 10.0 ** ((profile.sensitivity_dbm + NOISY_MARGIN_DB - rssi_dbm) / 10.0)
    range_m = true["range"] + profile.range_noise_m * np.sqrt(1.0 + weakness) * ranging
    range_m += SPEED_OF_LIGHT_M_PER_NS * profile.clock_offset_ns * normal[1]
    readings = {
        "rssi": _quantised(rssi_dbm, profile.step_db),
        "range": _quantised(range_m, profile.range_step_m),
        "delay": true["delay"] + profile.delay_noise_ns * timing,
        "aoa": true["aoa"] + profile.aoa_noise_deg * bearing,
    }
    heard = rssi_dbm >= profile.sensitivity_dbm
    return {name: np.where(heard, readings[name], np.nan) for name in profile.features}


def _fade_db(true: dict[str, Floats], profile: Profile) -> Floats:
    """The traced fade at the carrier, shallower where the band spans several independent fades."""
    fades = np.hypot(1.0, 2.0 * np.pi * min(profile.bandwidth_hz, 1e15) * 1e-9 * true["delay_spread"])
    excess = 10.0 ** ((true["coherent_power"] - true["rssi"]) / 10.0) - 1.0
    return 10.0 * np.log10(np.maximum(1.0 + profile.fading * excess / np.sqrt(fades), 1e-10))


def _quantised(values: Floats, step: float) -> Floats:
    return step * np.rint(values / step) if step else values
