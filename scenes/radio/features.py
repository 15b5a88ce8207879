"""The features of a link: every quantity that a map stores, a scan may carry and a matcher may compare.

Each is defined once, in FEATURES, as a formula on a `LinkSums`, which the tracer fills. Map files, plots,
scan tables and matching all read this table, and treat a feature by its `Kind`. It needs only NumPy.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenes._support.arrays import Bools, Floats


class LinkSums(NamedTuple):
    """What the tracer knows of one AP's links to some points. Floats are NaN where nothing arrives.

    A lag is a delay after that of the straight line from the AP, which keeps the sums precise.
    """

    power_dbm: float  # What the AP sends.
    gain: Floats  # The paths' power gains, added up.
    amplitude: Floats  # The size of the sum of their complex amplitudes.
    arrival_s: Floats  # When the first path arrives.
    range_m: Floats  # What the site's receiver detects as the first arrival.
    first_lag_s: Floats
    second_lag_s: Floats
    mean_lag_s: Floats  # With every path counted alike.
    centre_lag_s: Floats  # With the paths weighted by power,
    square_lag_s2: Floats  # and the same mean of the lag's square.
    arrival_azimuth_deg: Floats  # Of the strongest path, at the point.
    arrival_elevation_deg: Floats
    departure_azimuth_deg: Floats  # Of the same path, at the AP.
    line_of_sight: Bools
    path_count: NDArray[np.integer]


class Kind(Enum):
    """How a feature's readings behave, which decides how they are drawn, read and compared."""

    POWER = auto()  # Falls with distance. A device's gain shifts all readings of a scan alike.
    RANGE = auto()  # A detected arrival, which a poor radio finds late. A clock may shift a whole scan.
    ARRIVAL = auto()  # An exact time of arrival. A clock may shift a whole scan.
    SHAPE = auto()  # Describes the paths relative to each other, so no gain or clock shifts it.
    AZIMUTH = auto()  # Degrees that wrap round.
    LABEL = auto()  # Stored and drawn, but never matched.


class Feature(NamedTuple):
    """One value per link. Where no path arrives, floats are NaN and integers 0."""

    long_name: str
    units: str
    kind: Kind
    formula: Callable[[LinkSums], NDArray[Any]]
    usual_error: float = 1.0  # Of a real reading against an uncalibrated map, in `units`.
    is_reported: bool = False  # Whether receivers read it, so that simulated scans carry it.
    on_request: bool = False  # Whether they carry it only for a profile that lists it in its `features`.
    noise_key: str | None = None  # The key of a receiver profile that gives a reading's noise, in `units`.
    dtype: str = "float32"


def _after_first_ns(links: LinkSums, lag_s: Floats) -> Floats:
    return 1e9 * np.maximum(lag_s - links.first_lag_s, 0.0)


FEATURES = {
    "rssi": Feature(
        "local mean power",
        "dBm",
        Kind.POWER,
        lambda links: links.power_dbm + 10.0 * np.log10(links.gain),
        usual_error=4.7,
        is_reported=True,
    ),
    "coherent_power": Feature(
        "coherent power",
        "dBm",
        Kind.POWER,
        lambda links: links.power_dbm + 20.0 * np.log10(np.maximum(links.amplitude, 1e-50)),
        usual_error=6.0,
    ),
    "range": Feature(
        "range of the first detectable path",
        "m",
        Kind.RANGE,
        lambda links: links.range_m,
        usual_error=1.0,
        is_reported=True,
    ),
    "delay": Feature(
        "mean excess delay, unweighted",
        "ns",
        Kind.SHAPE,
        lambda links: _after_first_ns(links, links.mean_lag_s),
        usual_error=4.0,
        is_reported=True,
        noise_key="delay_noise_ns",
    ),
    "weighted_delay": Feature(
        "mean excess delay, power-weighted",
        "ns",
        Kind.SHAPE,
        lambda links: _after_first_ns(links, links.centre_lag_s),
        usual_error=3.0,
    ),
    "second_delay": Feature(
        "second arrival minus the first",
        "ns",
        Kind.SHAPE,
        lambda links: _after_first_ns(links, links.second_lag_s),
        usual_error=2.0,
    ),
    "delay_spread": Feature(
        "RMS delay spread",
        "ns",
        Kind.SHAPE,
        lambda links: 1e9 * np.sqrt(np.maximum(links.square_lag_s2 - links.centre_lag_s**2, 0.0)),
        usual_error=3.0,
    ),
    "first_arrival": Feature(
        "first arrival", "ns", Kind.ARRIVAL, lambda links: 1e9 * links.arrival_s, usual_error=3.3
    ),
    "aoa": Feature(
        "azimuth of arrival of the strongest path",
        "degree",
        Kind.AZIMUTH,
        lambda links: links.arrival_azimuth_deg,
        usual_error=10.0,
        is_reported=True,
        noise_key="aoa_noise_deg",
    ),
    "bearing": Feature(
        "azimuth of the strongest path at the AP",
        "degree",
        Kind.AZIMUTH,
        lambda links: links.departure_azimuth_deg,
        usual_error=10.0,
        on_request=True,
        noise_key="aoa_noise_deg",
    ),
    "aoa_elevation": Feature(
        "elevation of arrival of the strongest path",
        "degree",
        Kind.LABEL,
        lambda links: links.arrival_elevation_deg,
    ),
    "line_of_sight": Feature(
        "line of sight", "1", Kind.LABEL, lambda links: links.line_of_sight, dtype="int8"
    ),
    "path_count": Feature("number of paths", "1", Kind.LABEL, lambda links: links.path_count, dtype="int32"),
}


def features_of(*kinds: Kind) -> tuple[str, ...]:
    """The names of the features of these kinds."""
    return tuple(name for name, feature in FEATURES.items() if feature.kind in kinds)


POWERS = features_of(Kind.POWER)
AZIMUTHS = features_of(Kind.AZIMUTH)
MATCHED = features_of(*set(Kind) - {Kind.LABEL})
REPORTED = tuple(name for name, feature in FEATURES.items() if feature.is_reported)
# Arrival times with an unknown offset per scan, in ns. Maps need not store them: they are matched on `range`.
TDOA = "tdoa"
READINGS = (*REPORTED, *(name for name, feature in FEATURES.items() if feature.on_request), TDOA)
# The power delay profile, which is many numbers per link. `raytrace.channels.pdp` defines it.
PDP = "pdp"
