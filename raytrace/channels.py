"""Channels from path lists. Each function takes a table of one link or of many, and returns all of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from scenes.arrays import Complexes, Floats
from scenes.errors import InputError

MAX_VALUES = 200_000_000  # 3.2 GB
_BLOCK_VALUES = 1 << 18  # Paths x samples at a time, to stay in the cache
_TAIL_TAPS = 8


def ofdm_offsets_hz(subcarriers: int = 64, spacing_hz: float = 312.5e3) -> Floats:
    """Subcarriers from -N/2 to N/2 - 1, as offsets from the carrier. The default is 20 MHz Wi-Fi."""
    return (np.arange(subcarriers, dtype=np.float64) - subcarriers // 2) * spacing_hz


def frequency_response(paths: pd.DataFrame, offsets_hz: ArrayLike) -> xr.DataArray:
    """Complex gain at offsets from each AP's carrier, over `ap`, `point` and `offset`."""
    offsets = _samples(offsets_hz, "offsets_hz")
    steps_hz = np.diff(offsets)
    is_even = len(offsets) > 2 and np.ptp(steps_hz) <= 1e-12 * np.abs(offsets).max()

    def shape(delays_ns: Floats) -> Complexes:
        slopes = -2e-9j * np.pi * delays_ns[:, None]
        if not is_even:
            return np.exp(slopes * offsets)
        # Evenly spaced phasors are powers of one, and a product is far cheaper than an exponential.
        phasors = np.repeat(np.exp(slopes * steps_hz.mean()), len(offsets), axis=1)
        phasors[:, :1] = np.exp(slopes * offsets[0])
        return np.cumprod(phasors, axis=1, out=phasors)

    return _sum_per_link(paths, _amplitudes(paths), shape, xr.Variable("offset", offsets, {"units": "Hz"}))


def impulse_response(
    paths: pd.DataFrame, bandwidth_hz: float, delays_ns: ArrayLike | None = None
) -> xr.DataArray:
    """Complex baseband gain through an ideal filter of this bandwidth, over `ap`, `point` and `delay`.

    By default the taps are 1 / bandwidth apart and cover every path.
    """
    delay = _delay_axis(paths, bandwidth_hz, delays_ns)
    return _sum_per_link(paths, _amplitudes(paths), _pulse(delay, bandwidth_hz), delay)


def power_delay_profile(
    paths: pd.DataFrame, bandwidth_hz: float, delays_ns: ArrayLike | None = None
) -> xr.DataArray:
    """Power gain of the impulse response, averaged over the paths' phases: the local mean, free of fading."""
    delay = _delay_axis(paths, bandwidth_hz, delays_ns)
    pulse = _pulse(delay, bandwidth_hz)
    gains = 10.0 ** (paths["gain_db"].to_numpy() / 10.0)
    return _sum_per_link(paths, gains, lambda delays_ns: pulse(delays_ns) ** 2, delay)


def _amplitudes(paths: pd.DataFrame) -> Complexes:
    return 10.0 ** (paths["gain_db"].to_numpy() / 20.0) * np.exp(1j * paths["phase_rad"].to_numpy())


def _samples(values: ArrayLike, name: str) -> Floats:
    samples = np.atleast_1d(np.asarray(values, dtype=np.float64))
    if samples.ndim != 1 or not samples.size or not np.isfinite(samples).all():
        raise InputError(f"{name} must be a list of finite numbers, got {samples}")
    return samples


def _delay_axis(paths: pd.DataFrame, bandwidth_hz: float, delays_ns: ArrayLike | None) -> xr.Variable:
    if not 1e3 <= bandwidth_hz <= 1e11:
        raise InputError(f"bandwidth_hz must be 1 kHz to 100 GHz, as in 80e6, got {bandwidth_hz:g}")
    if delays_ns is None:
        tap_ns = 1e9 / bandwidth_hz
        last = paths["delay_ns"].to_numpy().max(initial=0.0) // tap_ns
        delays_ns = np.arange(-_TAIL_TAPS, last + _TAIL_TAPS + 1) * tap_ns
    return xr.Variable("delay", _samples(delays_ns, "delays_ns"), {"units": "ns"})


def _pulse(delay: xr.Variable, bandwidth_hz: float) -> Callable[[Floats], Floats]:
    return lambda delays_ns: np.sinc(1e-9 * bandwidth_hz * (delay.to_numpy() - delays_ns[:, None]))


def _sum_per_link(
    paths: pd.DataFrame, weights: NDArray[Any], shape: Callable[[Floats], NDArray[Any]], axis: xr.Variable
) -> xr.DataArray:
    """Sum weight x shape(delay) over each link's paths. A link with none is zero."""
    aps, point = pd.Categorical(paths["ap"]), paths["point"].to_numpy()
    size = (len(aps.categories), max(paths.attrs.get("points", 0), point.max(initial=-1) + 1), axis.size)
    if np.prod(size, dtype=float) > MAX_VALUES:
        raise InputError(
            f"{size[0]} APs x {size[1]} points x {size[2]} samples are over {MAX_VALUES:,} values"
        )
    link, delays_ns = aps.codes.astype(np.int64) * size[1] + point, paths["delay_ns"].to_numpy()
    total = np.zeros((size[0] * size[1], axis.size), dtype=weights.dtype)
    step = max(_BLOCK_VALUES // axis.size, 1)
    for start in range(0, len(paths), step):
        block = slice(start, start + step)
        links, row = np.unique(link[block], return_inverse=True)
        total[links] += csr_array((weights[block], (row, np.arange(len(row))))) @ shape(delays_ns[block])
    coords = {"ap": list(aps.categories), "point": np.arange(size[1]), axis.dims[0]: axis}
    return xr.DataArray(total.reshape(size), coords, list(coords))
