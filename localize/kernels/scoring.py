"""The log-likelihood of a scan at each node, a tile of nodes at a time.

For one feature, let r be the residuals after removing the scan's common offset. Their robust level is
s^2 = geometric mean of (c^2 + r^2), less c^2. That is the mean square while residuals are under the cutoff c,
and it grows slowly past that. Integrating over a noise level that is known only roughly leaves s^-n times
the prior of s, for n readings. Features multiply. Nothing here depends on any other scan.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localize.kernels.vector_math import f32, fast_expm1, fast_log
from raytrace.jit import device, inlined

Singles = NDArray[np.float32]
Model = NDArray[np.void]  # One FEATURE record per feature.

TILE = 128
IMPOSSIBLE = -1e30  # The log prior of the padding in a tile.
SURPRISE = 6.0  # The most that an unexpectedly high noise level costs, in nats.
OFFSET_LEVELS = 30.0  # The width of the flat prior of an unknown offset, in noise levels.
UNHEARD_COST = 1.0  # The most that a missing AP costs, in nats,
UNHEARD_RAMP_DB = 20.0  # reached when it should be this much stronger than the weakest one heard.
EXACT_RATIO = 0.3  # Under this much of the usual level, a scan may be the map's own, with no offset.
RUN = 8  # Factors multiplied between logarithms,
MAX_FACTOR = 5e4  # and the largest, so that float32 does not overflow.
_NORMAL_ENTROPY = 0.5 * math.log(2.0 * math.pi * math.e)

NOISE_FIELDS = ("level", "doubt", "offset", "slip", "skew", "independence", "exact", "late")  # As in `Noise`.
FEATURE = np.dtype(
    [
        *((name, "f4") for name in NOISE_FIELDS),
        ("period", "f4"),  # 360 for angles, and huge otherwise.
        ("step", "f4"),  # The usual change from a node to the next,
        ("roughness", "f4"),  # and the usual error of interpolating between them.
        ("first", "i8"),  # Its first channel.
        ("variants", "i8"),  # Runs of one channel per AP, of which the best fitting counts.
        ("is_power", "?"),
    ],
    align=True,
)


class Tiles(NamedTuple):
    """A channel is one feature of one AP."""

    values: Singles  # (n_tiles, n_channels, TILE)
    weights: Singles  # The same shape: the inverse of the noise factors.
    log_prior: Singles  # (n_tiles, TILE)


class Query(NamedTuple):
    readings: Singles  # (n_features, n_aps), NaN where not heard and inf where set aside as a blunder.
    cutoffs: Singles  # (n_features,)
    cell_size: float  # Of the cells that the nodes stand for, in lattice steps.


class Lanes(NamedTuple):
    """Scratch, one column per node of a tile."""

    offsets: Singles  # (n_features, TILE): the common offsets, which scoring leaves behind,
    firsts: Singles  # and the first channel of the variant that fitted best.
    offset: Singles
    loss: Singles
    product: Singles
    weight: Singles  # The sum of the squared weights,
    log_weight: Singles  # and of their logarithms.
    score: Singles
    best: Singles


def new_lanes(n_features: int) -> Lanes:
    return Lanes(*np.zeros((2, n_features, TILE), f32), *np.zeros((7, TILE), f32))


@device
def fill(lanes: Singles, value: float) -> None:
    for i in range(len(lanes)):
        lanes[i] = value


@device
def add_logs(product: Singles, total: Singles) -> None:
    for i in range(len(product)):
        total[i] += fast_log(product[i])
        product[i] = 1


@device
def _weigh(values: Singles, weights: Singles, readings: Singles, lanes: Lanes) -> int:
    """Sum the weights, take the weighted mean residual as the offset, and count the readings."""
    offset, product, total_weight, heard = lanes.offset, lanes.product, lanes.weight, 0
    for i in range(len(offset)):
        offset[i], product[i], total_weight[i], lanes.log_weight[i] = 0, 1, 0, 0
    for ap in range(len(readings)):
        reading, value, weight = readings[ap], values[ap], weights[ap]
        if math.isfinite(reading):
            for i in range(len(offset)):
                own = weight[i]
                offset[i] += own * own * (reading - value[i])
                total_weight[i] += own * own
                product[i] *= own
            heard += 1
            if heard % RUN == 0:
                add_logs(product, lanes.log_weight)
    add_logs(product, lanes.log_weight)
    for i in range(len(offset)):
        offset[i] /= total_weight[i]
    return heard


@device
def _improve_offsets(values: Singles, weights: Singles, readings: Singles, cutoff: f32, lanes: Lanes) -> None:
    """One step of reweighted least squares."""
    offset, total, total_trust = lanes.offset, lanes.loss, lanes.score
    fill(total, 0.0)
    fill(total_trust, 0.0)
    for ap in range(len(readings)):
        reading, value, weight = readings[ap], values[ap], weights[ap]
        if math.isfinite(reading):
            for i in range(len(offset)):
                residual, square = reading - value[i] - offset[i], weight[i] * weight[i]
                trust = square / (cutoff * cutoff + square * residual * residual)
                total[i] += trust * residual
                total_trust[i] += trust
    for i in range(len(offset)):
        offset[i] += total[i] / total_trust[i]


@device
def _sum_losses(
    values: Singles, weights: Singles, readings: Singles, kind: Any, cutoff: f32, lanes: Lanes
) -> None:
    """The sum of log(1 + (r / c)^2)."""
    inverse_cutoff, inverse_skew, period = f32(1) / cutoff, f32(1) / kind.skew, kind.period
    offset, product, heard = lanes.offset, lanes.product, 0
    fill(lanes.loss, 0.0)
    for ap in range(len(readings)):
        reading, value, weight = readings[ap], values[ap], weights[ap]
        if math.isfinite(reading):
            for i in range(len(offset)):
                residual = reading - value[i] - offset[i]
                size = max(residual * inverse_skew, -residual)
                size = min(size, period - size) * weight[i] * inverse_cutoff
                product[i] *= min(f32(1) + size * size, f32(MAX_FACTOR))
            heard += 1
            if heard % RUN == 0:
                add_logs(product, lanes.loss)
    add_logs(product, lanes.loss)


@inlined
def _level_log_likelihood(log_ratio: f32, freedom: f32, doubt: f32, exact_cost: f32) -> f32:
    """Of residuals at this log of level / usual level, with the true level integrated out.

    Its prior is log-normal on a low flat shelf, so that exact scans and very poor ones keep their own level.
    """
    variance = doubt * doubt + f32(0.5) / max(freedom, f32(0.5))
    held = max(log_ratio, -freedom * variance)  # Smaller residuals are never less likely.
    usual = -freedom * held - held * held * (f32(0.5) / variance)
    return max(usual, -freedom * log_ratio - (exact_cost if log_ratio < 0 else f32(SURPRISE)))


@device
def score_losses(kind: Any, cutoff: f32, cell_size: float, heard: int, is_free: bool, lanes: Lanes) -> None:
    """Turn losses into scores, all but the prior of a free offset. A greater loss never scores more.

    Leaves in `lanes.loss` the squared ratio of the residuals' level to the usual one.
    """
    loss, log_weight, score, doubt = lanes.loss, lanes.log_weight, lanes.score, kind.doubt
    exact_cost = f32(-math.log(kind.exact))
    freedom, share = f32(heard - is_free), f32(1.0 / heard)
    unit = (cutoff / kind.level) * (cutoff / kind.level) * f32(heard) / max(freedom, f32(1))
    # A station is anywhere in its cell, so its readings differ from the node's even without noise.
    cell_variance = f32(max((kind.step * cell_size) ** 2 / 6.0, kind.roughness**2) / kind.level**2 + 1e-7)
    base = f32(-freedom * (math.log(kind.level) + _NORMAL_ENTROPY))
    for i in range(len(loss)):
        loss[i] = unit * fast_expm1(loss[i] * share) + cell_variance
    for i in range(len(loss)):
        score[i] = base + log_weight[i] + _level_log_likelihood(f32(0.5) * fast_log(loss[i]), freedom, doubt, exact_cost)


@device
def _flat_offset_prior(kind: Any) -> f32:
    chance = max(kind.slip, 1e-9) if kind.offset < math.inf else 1.0
    return f32(math.log(chance / (OFFSET_LEVELS * kind.level)))


@device
def is_allowed(kind: Any, is_free: bool) -> bool:
    """Whether a feature is scored with a free offset, or with none. With both, the better score counts."""
    return (kind.offset > 0 or kind.slip > 0) if is_free else kind.offset == 0


@device
def add_offset_prior(kind: Any, lanes: Lanes) -> None:
    """Flat, with a peak at zero if the offset is known or if the fit is too good for a measurement."""
    offset, weight, ratio, score, exact = lanes.offset, lanes.weight, lanes.loss, lanes.score, np.int32(0)
    flat, noise, is_known = _flat_offset_prior(kind), kind.level * kind.level, 0 < kind.offset < math.inf
    for i in range(len(score)):
        exact = np.int32(exact + np.int32(ratio[i] < f32(EXACT_RATIO**2)))
    if is_known or (exact and kind.is_power):
        known, fade = (kind.offset * kind.offset, f32(0)) if is_known else (f32(0), f32(6 / EXACT_RATIO**2))
        for i in range(len(score)):
            variance = known + noise * (f32(1) if is_known else ratio[i]) / weight[i]
            normal = f32(-0.5) * (offset[i] * offset[i] / variance + fast_log(f32(2 * math.pi) * variance))
            peak = normal - flat - fade * ratio[i]
            score[i] += max(peak, f32(0)) if is_known or ratio[i] < f32(EXACT_RATIO**2) else f32(0)
    for i in range(len(score)):
        score[i] += flat - f32(0.5) * fast_log(weight[i])


@device
def _charge_unheard(values: Singles, readings: Singles, offsets: Singles, score: Singles) -> None:
    """Scans drop strong APs too, so a missing one is weak evidence. No sensitivity need be known."""
    weakest = f32(np.inf)
    for reading in readings:
        weakest = reading if reading < weakest else weakest
    for ap in range(len(readings)):
        if math.isnan(readings[ap]):
            value = values[ap]
            for i in range(len(score)):
                excess = (value[i] + offsets[i] - weakest) * f32(UNHEARD_COST / UNHEARD_RAMP_DB)
                score[i] -= min(max(excess, f32(0)), f32(UNHEARD_COST))


@device
def _score_variant(
    values: Singles, weights: Singles, feature: int, first: int, kind: Any, query: Query, lanes: Lanes
) -> int:
    """Keep its scores in `lanes.best` where they are the best so far. Counts the readings."""
    readings, cutoff, score, best = query.readings[feature], query.cutoffs[feature], lanes.score, lanes.best
    offset, offsets, firsts = lanes.offset, lanes.offsets[feature], lanes.firsts[feature]
    heard = _weigh(values, weights, readings, lanes)
    for is_free in (True, False):
        if heard == 0 or not is_allowed(kind, is_free):
            continue
        if is_free:
            # A wild range lies many more cutoffs away than any power does, so it takes a second step.
            for _ in range(1 if kind.is_power else 2):
                _improve_offsets(values, weights, readings, cutoff, lanes)
        else:
            fill(offset, 0.0)
        _sum_losses(values, weights, readings, kind, cutoff, lanes)
        score_losses(kind, cutoff, query.cell_size, heard, is_free, lanes)
        if is_free:
            add_offset_prior(kind, lanes)
        cost = f32(-math.log(kind.late) if first > kind.first else 0.0)
        for i in range(len(best)):
            score[i] -= cost
        for i in range(len(best)):
            wins = f32(score[i] > best[i])
            offsets[i] = wins * offset[i] + (f32(1) - wins) * offsets[i]
            firsts[i] = wins * f32(first) + (f32(1) - wins) * firsts[i]
            best[i] = max(best[i], score[i])
    return heard


@device
def score_tile(tiles: Tiles, tile: int, model: Model, query: Query, lanes: Lanes, out: Singles) -> None:
    """Log prior plus log-likelihood of each node of a tile."""
    log_prior, values, weights, best = (
        tiles.log_prior[tile],
        tiles.values[tile],
        tiles.weights[tile],
        lanes.best,
    )
    for i in range(len(out)):
        out[i] = log_prior[i]
    for feature in range(len(model)):
        kind, n_aps, heard = model[feature], query.readings.shape[1], 0
        fill(best, -np.inf)
        for first in range(kind.first, kind.first + kind.variants * n_aps, n_aps):
            heard = _score_variant(values[first:], weights[first:], feature, first, kind, query, lanes)
        if kind.is_power and 0 < heard < n_aps:
            _charge_unheard(values[kind.first :], query.readings[feature], lanes.offsets[feature], best)
        independence = kind.independence
        for i in range(len(out) if heard else 0):
            out[i] += independence * best[i]
