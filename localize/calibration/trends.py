"""What is expected of a feature before any scan is seen: a first guess, and ways in which it may be off.

A trend is a shape over the map whose weight the scans decide. Between them, the trends span the traced map,
a blurred one and plain distance laws, so the data weigh these against each other.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from localize.calibration.kriging import Spread
from localize.calibration.places import Survey, lattice_blur
from localize.matching.errors import cluttered_dbm
from localize.matching.fingerprints import Fingerprints, Values
from localize.noise import DEFAULT_NOISE
from localize.scans.table import unheard_value
from raytrace.physics.diffuse import diffuse_features
from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes.radio.features import AZIMUTHS, POWERS
from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS

LENGTH_M = 3.0  # Over which shadowing changes indoors. The fit starts from it.
NEAREST_M = 1.0  # The usual difference in height between an AP and a station.
BLUR_M = 1.2  # Furniture and people soften the sharp edges of traced shadows over about this distance.
DEEP_SHADOW_DB = 15.0  # Past this, power mostly comes by ways that the plan does not show.
RANGE_SHADOW_DB = 15.0  # In a shadow this deep, a range has twice the variance of a clear one.
CLUTTERED_SHARE = 0.7  # A large building is expected to be this far from the trace towards `cluttered_dbm`.
SLAB_DB = 15.0  # What a concrete floor takes, where nothing is traced.
FURNISHED_NS = 10.0  # A usual reverberation time. The survey decides how much of such a tail there is.
_DIFFUSED = ("delay", "weighted_delay", "delay_spread")
_AMPLE_DBM = 200.0  # So that what was sent does not cap the tail.

Trends = dict[str, tuple[Values, float]]  # Each has its shape, and the standard deviation of its weight.


@dataclass(frozen=True)
class Expectation:
    """`values` is (n_aps, n_nodes), and the other arrays broadcast to that."""

    values: Values
    spread: Spread
    trends: Trends = field(default_factory=dict)  # With one weight for all APs,
    own_trends: Trends = field(default_factory=dict)  # and with one for each.
    scales: Values | None = None  # On the size of the errors.
    size_trends: tuple[Values, ...] = ()  # What else that size may depend on.
    variances: Values | None = None  # Added where an AP's position is uncertain.


def usual_spread(feature: str) -> Spread:
    level = DEFAULT_NOISE[feature].level
    return Spread(0.6 * level, 0.4 * level, 0.5 * level, LENGTH_M)


def constant_trend(feature: str) -> Trends:
    """Powers may be off by any amount, since what the APs send is seldom known."""
    std = (20.0 if feature in POWERS else 3.0) * DEFAULT_NOISE[feature].level
    return {"constant": (np.ones((1, 1), np.float32), std)}


def expect_from_map(fingerprints: Fingerprints, feature: str, samples_m: Floats | None = None) -> Expectation:
    """The map's own values, or a distance law if it has none, with the trends that suit the feature.

    `samples_m` are (n_aps, n, 2) positions that the APs may have, where those are uncertain.
    """
    is_traced = feature in fingerprints.values
    if not is_traced and feature not in (*POWERS, "range", *AZIMUTHS):
        raise InputError(f"{feature} needs a traced map; leave out its columns, or give the APs' positions")
    expected = Expectation(np.zeros((1, 1), np.float32), usual_spread(feature), constant_trend(feature))
    if is_traced:
        scales = np.where(np.isnan(fingerprints.values[feature]), np.float32(2.0), np.float32(1.0))
        expected = replace(expected, values=_filled(fingerprints, feature), scales=scales)
    if feature in _DIFFUSED and {*_DIFFUSED, *POWERS, "first_arrival"} <= fingerprints.values.keys():
        tailed = diffuse_features(fingerprints.values, _AMPLE_DBM, FURNISHED_NS)[feature]
        expected.trends["another tail"] = (np.nan_to_num(tailed - expected.values).astype(np.float32), 1.0)
        tail_ns = fingerprints.values["weighted_delay"] - np.asarray(fingerprints.ray_lags_ns())
        expected.trends["the map's own tail"] = (np.nan_to_num(tail_ns), 1.0)
    if fingerprints.ap_positions_m is None:
        return expected
    geometry = _Geometry(fingerprints, samples_m)
    if feature in POWERS:
        return _of_power(expected, geometry, is_traced)
    if feature == "range":
        return _of_range(expected, geometry, is_traced)
    return _of_azimuth(expected, geometry, is_traced, feature) if feature in AZIMUTHS else expected


class _Geometry:
    """The straight lines from the APs to the nodes. Arrays are (n_aps, n_nodes)."""

    def __init__(self, fingerprints: Fingerprints, samples_m: Floats | None) -> None:
        self.fingerprints = fingerprints
        self._samples_m = samples_m

    @cached_property
    def offsets_m(self) -> NDArray[np.complex64]:
        """In plan, as x + iy."""
        return self._offsets_m(np.asarray(self.fingerprints.ap_positions_m))

    def _offsets_m(self, starts_m: Floats) -> NDArray[np.complex64]:
        nodes_m = self.fingerprints.positions_m
        starts, ends = (
            ((own_m - nodes_m[0]) @ np.array([1.0, 1j])).astype(np.complex64) for own_m in (starts_m, nodes_m)
        )
        return ends - starts[:, None]

    @cached_property
    def distances_m(self) -> Values:
        return np.sqrt(self.offsets_m.real**2 + self.offsets_m.imag**2 + NEAREST_M**2)

    def averaged(self, law: Callable[[Values], Values]) -> tuple[Values, Values | None]:
        """The mean of a function of the distance over each AP's likely positions, and its variance."""
        if self._samples_m is None:
            return law(self.distances_m), None
        places_m, place = np.unique(self._samples_m[:, ::2], axis=0, return_inverse=True)
        means, variances = np.empty((2, len(places_m), len(self.fingerprints)), np.float32)
        for mean, variance, samples_m in zip(means, variances, places_m, strict=True):
            offsets_m = self._offsets_m(samples_m)
            values = law(np.sqrt(offsets_m.real**2 + offsets_m.imag**2 + NEAREST_M**2))
            mean[:] = values.mean(axis=0)
            variance[:] = values.var(axis=0)
        return means[place.ravel()], variances[place.ravel()]

    @cached_property
    def shadow_db(self) -> Values:
        """How far each traced link is below the clearer ones near its AP, apart from distance."""
        if "rssi" not in self.fingerprints.values:
            return np.zeros((1, 1), np.float32)
        level_db = _filled(self.fingerprints, "rssi") + 20.0 * np.log10(self.distances_m)
        some = np.s_[:, :: 1 + len(self.fingerprints) // 4000]
        nearest = np.argsort(self.distances_m[some], axis=1)[:, :200]
        near_db = np.take_along_axis(level_db[some], nearest, axis=1)
        return np.quantile(near_db, 0.8, axis=1, keepdims=True).astype(np.float32) - level_db


def _of_power(expected: Expectation, geometry: _Geometry, is_traced: bool) -> Expectation:
    cells = geometry.fingerprints
    decades, variances = geometry.averaged(np.log10)
    decades -= 1.0
    trends = expected.trends | {
        "per decade of distance": (decades, 6.0),
        "per metre": ((10.0 ** (decades + 1.0)).clip(max=40.0) - 10.0, 0.15),
    }
    own_trends = {"per decade of distance": (decades, 2.0)}
    if is_traced:
        shadow_db = geometry.shadow_db
        directions = geometry.offsets_m / geometry.distances_m
        values = expected.values - 20.0 * (decades + 1.0 - np.log10(geometry.distances_m))
        if (cluttered := cluttered_dbm(cells)) is not None:
            change_db = np.nan_to_num(cluttered - cells.values["rssi"])
            values += CLUTTERED_SHARE * change_db
            trends["towards a cluttered building"] = (change_db, 0.6)
        trends["per dB of shadow"] = (shadow_db, 0.4)
        trends["per dB of deep shadow"] = ((shadow_db - DEEP_SHADOW_DB).clip(0.0), 0.3)
        trends["towards blurred shadows"] = (shadow_db - _blurred(cells, shadow_db), 0.5)
        own_trends["per dB of shadow"] = (shadow_db - np.float32(DEEP_SHADOW_DB / 3.0), 0.1)
        own_trends |= {"antenna, east": (directions.real, 1.5), "antenna, north": (directions.imag, 1.5)}
        size_trends: tuple[Values, ...] = (decades, shadow_db)
    else:
        values = -60.0 - 25.0 * decades
        size_trends = (decades,)
        if np.ptp(cells.floors):
            slabs = np.abs(cells.floors - cells.ap_floors[:, None]).astype(np.float32)
            values -= SLAB_DB * slabs
            trends["per floor"] = (slabs, 0.5 * SLAB_DB)
    variances = None if variances is None else 20.0**2 * variances
    return Expectation(values, expected.spread, trends, own_trends, expected.scales, size_trends, variances)


def _of_range(expected: Expectation, geometry: _Geometry, is_traced: bool) -> Expectation:
    cells = geometry.fingerprints
    distances_m, variances = geometry.averaged(np.copy)
    trends = expected.trends | {"per metre": (distances_m - 10.0, 0.03)}
    if not is_traced:
        return Expectation(distances_m, expected.spread, trends, variances=variances)
    shadow_db = geometry.shadow_db.clip(0.0)
    detours_m = expected.values - geometry.distances_m
    trends["per dB of shadow"] = (shadow_db, 0.05)
    trends["per metre of detour"] = (detours_m.clip(0.0), 0.3)
    trends["towards a blurred map"] = (_blurred(cells, detours_m) - detours_m, 0.5)
    size_trends = [np.log(distances_m), shadow_db, np.log1p(detours_m.clip(0.0))]
    if (lag_ns := cells.ray_lags_ns()) is not None:
        lag_ns = np.nan_to_num(lag_ns)
        first_m = SPEED_OF_LIGHT_M_PER_NS * _filled(cells, "first_arrival") - expected.values
        trends["towards the first path"] = (first_m, 0.6)
        trends["towards the centre of the power"] = (first_m + SPEED_OF_LIGHT_M_PER_NS * lag_ns, 0.35)
        size_trends.append(np.log(np.hypot(1.0, lag_ns)))
    scales = np.asarray(expected.scales) * np.hypot(1.0, shadow_db / RANGE_SHADOW_DB)
    return Expectation(
        distances_m + detours_m, expected.spread, trends, {}, scales, tuple(size_trends), variances
    )


def _of_azimuth(expected: Expectation, geometry: _Geometry, is_traced: bool, feature: str) -> Expectation:
    directions = geometry.offsets_m / geometry.distances_m
    # An array reads angles too near to its axis, or too far from it.
    shapes = (directions.real, directions.imag, (directions**2).real, (directions**2).imag)
    own_trends = {f"array {index}": (shape, 4.0) for index, shape in enumerate(shapes)}
    values = (
        expected.values if is_traced else np.angle(-directions if feature == "aoa" else directions, deg=True)
    )
    steepness = 1.5 * NEAREST_M / np.abs(geometry.offsets_m).clip(0.3)  # A steep ray has no clear azimuth.
    scales = np.hypot(1.0, steepness) * (1.0 if expected.scales is None else expected.scales)
    size_trends = (np.log(geometry.distances_m), geometry.shadow_db)
    return Expectation(values, expected.spread, expected.trends, own_trends, scales, size_trends)


def _filled(fingerprints: Fingerprints, feature: str) -> Values:
    values = fingerprints.values[feature]
    return np.where(np.isnan(values), np.float32(unheard_value(feature, values)), values)


def _blurred(fingerprints: Fingerprints, values: Values) -> Values:
    """The mean over the free cells nearby, on either side of any wall."""
    if not fingerprints.spacing_m or values.size == 1:
        return values
    sums = lattice_blur(fingerprints, np.vstack([values, np.ones_like(values[0])]), BLUR_M)
    return sums[:-1] / sums[-1]


def expect_from_survey(survey: Survey, feature: str, n_nodes: int) -> Expectation:
    """Without a plan, all that can be expected of an AP is a reading like those it has given."""
    readings = survey.values[feature]
    usual = usual_spread(feature)
    heard = np.isfinite(readings)
    means = np.nansum(readings, axis=0) / heard.sum(axis=0).clip(1)
    size = max(float(np.std((readings - means)[heard])), usual.smooth)
    values = np.broadcast_to(means[:, None].astype(np.float32), (len(means), n_nodes))
    return Expectation(values, Spread(size, usual.rough, size, 4.0 * LENGTH_M))
