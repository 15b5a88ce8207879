"""What is expected of a feature before the survey is seen: a first guess, and ways in which it may be off."""

from dataclasses import dataclass, field

import numpy as np

from localize.calibration.kriging import Spread
from localize.calibration.places import Survey
from localize.matching.fingerprints import Fingerprints, Values
from localize.matching.likelihood import LATE_NOISE_NS
from localize.noise import DEFAULT_NOISE
from localize.scans.table import POWERS, unheard_value
from raytrace.physics.diffuse import diffuse_features
from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS

LENGTH_M = 3.0
NEAREST_M = 1.0
FURNISHED_NS = 10.0  # A usual reverberation time. The survey decides how much of such a tail there is.
_DIFFUSED = (*POWERS, "delay", "weighted_delay", "delay_spread")
_AMPLE_DBM = 200.0  # So that what was sent does not cap the tail.


@dataclass(frozen=True)
class Expectation:
    """Arrays are (n_aps, n_nodes). Each trend has its shape, and the standard deviation of its weight."""

    values: Values
    spread: Spread
    trends: dict[str, tuple[Values, float]] = field(default_factory=dict)
    scales: Values | None = None  # On the size of the errors.


def usual_spread(feature: str) -> Spread:
    level = DEFAULT_NOISE[feature].level
    return Spread(0.6 * level, 0.4 * level, 0.5 * level, LENGTH_M)


def expect_from_map(fingerprints: Fingerprints, feature: str) -> Expectation:
    def filled(name: str) -> Values:
        values = fingerprints.values[name]
        return np.where(np.isnan(values), np.float32(unheard_value(name, values)), values)

    values, level = filled(feature), DEFAULT_NOISE[feature].level
    trends = {"constant": (np.ones_like(values), (20.0 if feature in POWERS else 3.0) * level)}
    scales = np.where(np.isnan(fingerprints.values[feature]), np.float32(2.0), np.float32(1.0))
    if feature in _DIFFUSED and {*_DIFFUSED, "first_arrival"} <= fingerprints.values.keys():
        tailed = diffuse_features(fingerprints.values, _AMPLE_DBM, FURNISHED_NS)[feature]
        tail = np.nan_to_num(tailed - fingerprints.values[feature]).astype(np.float32)
        trends["diffuse tail"] = (tail, 1.0)
    if fingerprints.ap_positions_m is None or feature not in (*POWERS, "range"):
        return Expectation(values, usual_spread(feature), trends, scales)
    offsets_m = fingerprints.positions_m - fingerprints.ap_positions_m[:, None]
    distances_m = np.hypot(np.linalg.norm(offsets_m, axis=2), NEAREST_M).astype(np.float32)
    decades = np.log10(distances_m)
    if "rssi" in fingerprints.values:
        shadow_db = filled("rssi") + 20.0 * decades
        shadow_db = np.quantile(shadow_db, 0.98, axis=1, keepdims=True).astype(np.float32) - shadow_db
        trends["per dB of shadow"] = (shadow_db, 0.25) if feature in POWERS else (shadow_db.clip(0.0), 0.05)
    if feature in POWERS:
        trends["per decade of distance"] = (decades - 1.0, 4.0)
    else:
        trends["per metre"] = (distances_m - 10.0, 0.03)
        trends["per metre of detour"] = ((values - distances_m).clip(0.0), 0.3)
    if feature == "range" and (lag_ns := fingerprints.ray_lags_ns()) is not None:
        lag_ns = np.nan_to_num(lag_ns)
        first_m = SPEED_OF_LIGHT_M_PER_NS * filled("first_arrival") - values
        trends["towards the first path"] = (first_m, 0.6)
        trends["towards the centre of the power"] = (first_m + SPEED_OF_LIGHT_M_PER_NS * lag_ns, 0.35)
        scales = scales * np.hypot(1.0, lag_ns / LATE_NOISE_NS)
    return Expectation(values, usual_spread(feature), trends, scales)


def expect_from_survey(survey: Survey, feature: str, n_nodes: int) -> Expectation:
    """Without a plan, all that can be expected of an AP is a reading like those it has given."""
    readings, usual = survey.values[feature], usual_spread(feature)
    heard = np.isfinite(readings)
    means = np.nansum(readings, axis=0) / heard.sum(axis=0).clip(1)
    size = max(float(np.std((readings - means)[heard])), usual.smooth)
    values = np.broadcast_to(means[:, None].astype(np.float32), (len(means), n_nodes))
    return Expectation(values, Spread(size, usual.rough, size, 4.0 * LENGTH_M))
