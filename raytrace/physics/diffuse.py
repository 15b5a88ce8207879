"""The diffuse tail: what furniture scatters, as an exponential echo of each traced path.

Its power against distance is that of a reverberant room (Andersen et al., 2007; Steinböck et al., 2011).
It is a multiple of the link's traced power, so walls weaken both alike. Nothing here loads the tracer.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS

# The default tail decays over this many of its room's mean free paths, as in Sabine's law. It echoes a link's
# power only up to this share of free space: a clear view adds a direct path, and nothing to the diffuse
# field.
# Both were chosen on the measured delay profiles of a furnished flat, by `benchmarks.diffuse`.
DECAY_FREE_PATHS = 0.75
ECHOED_SHARE = 1.0 / 3.0
_NO_LIMIT_NS2 = 1e30


class Tail(NamedTuple):
    """Each may be a number, or an array over the APs."""

    reverberation_ns: Any = 0.0  # 0 is no tail.
    diffuse_db: Any = 0.0
    most_echoed_ns2: Any = (
        _NO_LIMIT_NS2  # The most gain that it echoes, times the square of the first arrival
    )


def room_echo_limit_ns2(frequency_hz: Any) -> Any:
    return ECHOED_SHARE * (1e9 / (4.0 * np.pi * frequency_hz)) ** 2


def room_tail(mean_free_path_m: float, frequency_hz: float, diffuse_db: float) -> Tail:
    reverberation_ns = DECAY_FREE_PATHS * mean_free_path_m / SPEED_OF_LIGHT_M_PER_NS
    return Tail(reverberation_ns, diffuse_db, room_echo_limit_ns2(frequency_hz))


def _echo(first_arrival_ns: Any, tail: Tail) -> tuple[Any, Any]:
    """The tail's power over what it echoes, and the most gain that it echoes.

    Rays spread as 1 / t² while a room's diffuse field decays as exp(-t / T), so the ratio peaks at t = 2T.
    """
    time = first_arrival_ns / (2.0 * np.maximum(tail.reverberation_ns, 1e-9))
    ratio = 10.0 ** (tail.diffuse_db / 10.0) * (time * np.exp(1.0 - time)) ** 2
    return ratio, tail.most_echoed_ns2 / np.maximum(first_arrival_ns, 1e-3) ** 2


def diffuse_ratio(first_arrival_ns: Any, gain: Any, tail: Tail) -> Any:
    """The tail's power over that of a link's paths, whose gains add up to `gain`."""
    ratio, most_gain = _echo(first_arrival_ns, tail)
    ratio = ratio * np.minimum(most_gain / gain, 1.0)
    return np.minimum(ratio, np.maximum(1.0 / gain - 1.0, 0.0))  # No more arrives than was sent.


def tail_share(first_arrival_ns: Any, whole_gain: Any, tail: Tail) -> Any:
    """The share of a link's whole gain, tail included, that is in the tail."""
    ratio, most_gain = _echo(first_arrival_ns, tail)
    return np.fmin(ratio / (1.0 + ratio), ratio * most_gain / whole_gain)


def diffuse_features(
    features: Mapping[Any, Any], power_dbm: Any, reverberation_ns: float, diffuse_db: float = 0.0
) -> dict[str, Any]:
    """The five features that a diffuse tail changes, from those of a trace with `reverberation=0`.

    They are `rssi`, `coherent_power`, `delay`, `weighted_delay` and `delay_spread`. `features` is a map or
    any other mapping of arrays, and `power_dbm` is what each AP sent. So a tail can be tried with no new
    trace: `radio_map.assign(diffuse_features(radio_map, radio_map.ap_power, 10.0))`.
    """
    return with_tail(features, power_dbm, Tail(reverberation_ns, diffuse_db))


def with_tail(features: Mapping[Any, Any], power_dbm: Any, tail: Tail) -> dict[str, Any]:
    rssi_dbm = features["rssi"].astype(np.float64)
    ratio = diffuse_ratio(features["first_arrival"], 10.0 ** ((rssi_dbm - power_dbm) / 10.0), tail)
    share = ratio / (1.0 + ratio)
    fade = 10.0 ** ((features["coherent_power"] - rssi_dbm) / 10.0)
    decay_ns = tail.reverberation_ns
    return {
        "rssi": rssi_dbm + 10.0 * np.log10(1.0 + ratio),
        "coherent_power": rssi_dbm + 10.0 * np.log10(fade + ratio),
        "delay": features["delay"] + share * decay_ns,
        "weighted_delay": features["weighted_delay"] + share * decay_ns,
        "delay_spread": np.sqrt(features["delay_spread"] ** 2 + share * (2.0 - share) * decay_ns**2),
    }
