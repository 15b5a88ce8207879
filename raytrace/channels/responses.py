"""Channels from path lists. Each function takes a table of one link or of many, and returns all of them.

A table from `trace_paths` has its site's diffuse tail in `attrs`, and its channels include that tail.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from raytrace.physics.diffuse import diffuse_taps
from scenes._support.arrays import Complexes, Floats, Ints
from scenes._support.errors import InputError

MAX_VALUES = 200_000_000  # 3.2 GB
_BLOCK_VALUES = 1 << 16  # Paths x samples at a time, to stay in the cache
_TAIL_TAPS = 8
_PEAK_RAD = 1e-4  # Within this, sinc is 1 to nine digits.


class _Arrivals(NamedTuple):
    """The paths of a table, then the taps of their diffuse tails."""

    aps: list[str]
    points: int
    link: Ints  # AP x points + point
    delays_ns: Floats
    gains: Floats
    phases_rad: Floats  # Of the paths alone

    def amplitudes(self, rng: np.random.Generator | None) -> Complexes:
        drawn_rad = (rng or np.random.default_rng(0)).uniform(
            -np.pi, np.pi, len(self.gains) - len(self.phases_rad)
        )
        return np.sqrt(self.gains) * np.exp(1j * np.concatenate([self.phases_rad, drawn_rad]))


def ofdm_offsets_hz(subcarriers: int = 64, spacing_hz: float = 312.5e3) -> Floats:
    """Subcarriers from -N/2 to N/2 - 1, as offsets from the carrier. The default is 20 MHz Wi-Fi."""
    return (np.arange(subcarriers, dtype=np.float64) - subcarriers // 2) * spacing_hz


def frequency_response(
    paths: pd.DataFrame, offsets_hz: ArrayLike, *, rng: np.random.Generator | None = None
) -> xr.DataArray:
    """Complex gain at offsets from each AP's carrier, over `ap`, `point` and `offset`.

    The phases of a diffuse tail are drawn from `rng`, or else from the seed 0.
    """
    arrivals, offsets = _arrivals(paths), _samples(offsets_hz, "offsets_hz")
    steps_hz, step = np.unique(np.diff(offsets, prepend=0.0), return_inverse=True)

    def shape(delays_ns: Floats) -> Complexes:
        # Subcarriers are a few different steps apart, and a product is far cheaper than an exponential.
        phasors = np.exp(-2e-9j * np.pi * delays_ns[:, None] * steps_hz).take(step, axis=1)
        return np.cumprod(phasors, axis=1, out=phasors)

    offset = xr.Variable("offset", offsets, {"units": "Hz"})
    return _sum_per_link(arrivals, arrivals.amplitudes(rng), shape, offset)


def impulse_response(
    paths: pd.DataFrame,
    bandwidth_hz: float,
    delays_ns: ArrayLike | None = None,
    *,
    rng: np.random.Generator | None = None,
) -> xr.DataArray:
    """Complex baseband gain through an ideal filter of this bandwidth, over `ap`, `point` and `delay`.

    By default the taps are 1 / bandwidth apart and cover every path. `rng` is as in `frequency_response`.
    """
    arrivals = _arrivals(paths)
    delay = _delay_axis(arrivals, bandwidth_hz, delays_ns)
    return _sum_per_link(arrivals, arrivals.amplitudes(rng), _pulse(delay, bandwidth_hz), delay)


def power_delay_profile(
    paths: pd.DataFrame, bandwidth_hz: float, delays_ns: ArrayLike | None = None
) -> xr.DataArray:
    """Power gain of the impulse response, averaged over the paths' phases: the local mean, free of fading."""
    arrivals = _arrivals(paths)
    delay = _delay_axis(arrivals, bandwidth_hz, delays_ns)
    pulse = _pulse(delay, bandwidth_hz)
    return _sum_per_link(arrivals, arrivals.gains, lambda delays_ns: pulse(delays_ns) ** 2, delay)


def _arrivals(paths: pd.DataFrame) -> _Arrivals:
    aps, point = pd.Categorical(paths["ap"]), paths["point"].to_numpy()
    points = max(paths.attrs.get("points", 0), point.max(initial=-1) + 1)
    link = aps.codes.astype(np.int64) * points + point
    delays_ns, gains = paths["delay_ns"].to_numpy(), 10.0 ** (paths["gain_db"].to_numpy() / 10.0)
    if reverberation_ns := paths.attrs.get("reverberation_ns"):
        taps = diffuse_taps(link, delays_ns, gains, reverberation_ns, paths.attrs.get("diffuse_db", 0.0))
        link, delays_ns, gains = map(np.concatenate, zip((link, delays_ns, gains), taps, strict=True))
    return _Arrivals(list(aps.categories), points, link, delays_ns, gains, paths["phase_rad"].to_numpy())


def _samples(values: ArrayLike, name: str) -> Floats:
    samples = np.atleast_1d(np.asarray(values, dtype=np.float64))
    if samples.ndim != 1 or not samples.size or not np.isfinite(samples).all():
        raise InputError(f"{name} must be a list of finite numbers, got {samples}")
    return samples


def _delay_axis(arrivals: _Arrivals, bandwidth_hz: float, delays_ns: ArrayLike | None) -> xr.Variable:
    if not 1e3 <= bandwidth_hz <= 1e11:
        raise InputError(f"bandwidth_hz must be 1 kHz to 100 GHz, as in 80e6, got {bandwidth_hz:g}")
    if delays_ns is None:
        tap_ns = 1e9 / bandwidth_hz
        last = arrivals.delays_ns.max(initial=0.0) // tap_ns
        delays_ns = np.arange(-_TAIL_TAPS, last + _TAIL_TAPS + 1) * tap_ns
    return xr.Variable("delay", _samples(delays_ns, "delays_ns"), {"units": "ns"})


def _pulse(delay: xr.Variable, bandwidth_hz: float) -> Callable[[Floats], Floats]:
    """sinc(bandwidth x lag), with the sine of each difference made from two sines that are known."""
    rad_per_ns = 1e-9 * np.pi * bandwidth_hz
    taps_rad = rad_per_ns * delay.to_numpy()
    sines, cosines = np.sin(taps_rad), np.cos(taps_rad)

    def pulse(delays_ns: Floats) -> Floats:
        paths_rad = rad_per_ns * delays_ns[:, None]
        lags_rad, values = taps_rad - paths_rad, sines * np.cos(paths_rad)
        values -= cosines * np.sin(paths_rad)
        is_peak = np.abs(lags_rad) < _PEAK_RAD
        values[is_peak] = lags_rad[is_peak] = 1.0
        return np.divide(values, lags_rad, out=values)

    return pulse


def _sum_per_link(
    arrivals: _Arrivals, weights: NDArray[Any], shape: Callable[[Floats], NDArray[Any]], axis: xr.Variable
) -> xr.DataArray:
    """Sum weight x shape(delay) over each link's arrivals. A link with none is zero."""
    size = (len(arrivals.aps), arrivals.points, axis.size)
    if np.prod(size, dtype=float) > MAX_VALUES:
        raise InputError(
            f"{size[0]} APs x {size[1]} points x {size[2]} samples are over {MAX_VALUES:,} values;"
            " give fewer points or samples"
        )
    link, delays_ns = arrivals.link, arrivals.delays_ns
    total = np.zeros((size[0] * size[1], axis.size), dtype=weights.dtype)
    step = max(_BLOCK_VALUES // axis.size, 1)
    for start in range(0, len(link), step):
        block = slice(start, start + step)
        links, row = np.unique(link[block], return_inverse=True)
        total[links] += csr_array((weights[block], (row, np.arange(len(row))))) @ shape(delays_ns[block])
    coords = {"ap": arrivals.aps, "point": np.arange(size[1]), axis.dims[0]: axis}
    return xr.DataArray(total.reshape(size), coords, list(coords))
