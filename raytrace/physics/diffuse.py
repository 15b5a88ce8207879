"""The diffuse tail: what furniture scatters, as an exponential echo of each traced path.

Its power against distance is that of a reverberant room (Andersen et al., 2007; Steinböck et al., 2011).
It is a multiple of the link's traced power, so walls weaken both alike. Nothing here loads the tracer.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scenes._support.arrays import Floats, Ints
from scenes._support.errors import InputError

MAX_TAPS = 100_000_000
_LENGTH = 10.0  # In reverberation times. What is left after that is 43 dB down.
_MOST_STEP_NS = 0.5  # Taps this close merge in any band up to 2 GHz.
_LEAST_STEPS = 16  # Per reverberation time


def diffuse_ratio(first_arrival_ns: Any, gain: Any, reverberation_ns: float, diffuse_db: float) -> Any:
    """The tail's power over that of a link's paths, whose gains add up to `gain`.

    Rays spread as 1 / t² while a room's diffuse field decays as exp(-t / T), so the ratio peaks at t = 2T.
    """
    if not reverberation_ns:
        return 0.0 * gain
    time = first_arrival_ns / (2.0 * reverberation_ns)
    ratio = 10.0 ** (diffuse_db / 10.0) * (time * np.exp(1.0 - time)) ** 2
    return np.minimum(ratio, np.maximum(1.0 / gain - 1.0, 0.0))  # No more arrives than was sent.


def diffuse_features(
    features: Mapping[Any, Any], power_dbm: Any, reverberation_ns: float, diffuse_db: float = 0.0
) -> dict[str, Any]:
    """The five features that a diffuse tail changes, from those of a trace that had none.

    They are `rssi`, `coherent_power`, `delay`, `weighted_delay` and `delay_spread`. `features` is a map or
    any other mapping of arrays, and `power_dbm` is what each AP sent. So a tail can be tried with no new
    trace: `radio_map.assign(diffuse_features(radio_map, radio_map.ap_power, 10.0))`.
    """
    rssi_dbm = features["rssi"].astype(np.float64)
    gain = 10.0 ** ((rssi_dbm - power_dbm) / 10.0)
    ratio = diffuse_ratio(features["first_arrival"], gain, reverberation_ns, diffuse_db)
    share, fade = ratio / (1.0 + ratio), 10.0 ** ((features["coherent_power"] - rssi_dbm) / 10.0)
    return {
        "rssi": rssi_dbm + 10.0 * np.log10(1.0 + ratio),
        "coherent_power": rssi_dbm + 10.0 * np.log10(fade + ratio),
        "delay": features["delay"] + share * reverberation_ns,
        "weighted_delay": features["weighted_delay"] + share * reverberation_ns,
        "delay_spread": np.sqrt(features["delay_spread"] ** 2 + share * (2.0 - share) * reverberation_ns**2),
    }


def diffuse_taps(
    link: Ints, delays_ns: Floats, gains: Floats, reverberation_ns: float, diffuse_db: float
) -> tuple[Ints, Floats, Floats]:
    """The link, delay and mean gain of closely spaced taps that stand for the tails of these paths."""
    links, row = np.unique(link, return_inverse=True)
    first_ns = np.full(len(links), np.inf)
    np.minimum.at(first_ns, row, delays_ns)
    step_ns = min(reverberation_ns / _LEAST_STEPS, _MOST_STEP_NS)
    start = np.rint((delays_ns - first_ns[row]) / step_ns).astype(np.int64)
    steps = start.max(initial=0) + round(_LENGTH * reverberation_ns / step_ns)
    if len(links) * steps > MAX_TAPS:
        raise InputError(f"the tails of {len(links):,} links need over {MAX_TAPS:,} taps; give fewer links")
    decay, taps = np.exp(-step_ns / reverberation_ns), np.zeros((steps, len(links)))
    np.add.at(taps, (start, row), gains)
    for later in range(1, steps):
        taps[later] += decay * taps[later - 1]
    row_gains = np.bincount(row, gains)
    row, step = np.nonzero(np.transpose(taps > np.exp(-_LENGTH) * row_gains))
    ratios = diffuse_ratio(first_ns, row_gains, reverberation_ns, diffuse_db)
    return links[row], first_ns[row] + (step + 0.5) * step_ns, (1.0 - decay) * ratios[row] * taps[step, row]
