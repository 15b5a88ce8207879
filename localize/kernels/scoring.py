"""The log-likelihood of a scan at each node, a tile of nodes at a time.

For one feature, let r be the residuals after removing the scan's common offset. Their robust level is
s^2 = geometric mean of (c^2 + r^2), less c^2. That is the mean square while residuals are under the cutoff c,
and one wild reading barely moves it. Integrating over a noise level that is known only roughly leaves
s^-n times the prior of s, for n readings. Features multiply. Nothing here depends on any other scan.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from localize.kernels.vector_math import f32, fast_expm1, fast_log
from raytrace.jit import device, inlined, kernel

Singles = NDArray[np.float32]

TILE = 128
IMPOSSIBLE = -1e30  # The log prior of the padding in a tile.
CUTOFF_LEVELS = 2.5  # Residuals past this many noise levels count as outliers.
BLUNDER_LEVELS = 5.0  # Readings this far off at the best node are set aside, if enough others remain.
SURPRISE = 6.0  # The most that an unexpected noise level or offset costs, in nats.
OFFSET_LEVELS = 30.0  # The width of the flat prior of an unknown offset, in noise levels.
UNHEARD_COST = 1.0  # The most that a missing AP costs, in nats,
UNHEARD_RAMP_DB = 20.0  # reached when it should be this much stronger than the weakest one heard.
_ADAPT_TURNS = 3
_RUN = 8  # Factors multiplied between logarithms,
_MAX_FACTOR = 5e4  # and the largest, so that float32 does not overflow.
_HUBER_LIMIT = 1.5  # Residuals are clipped to this many levels when the level is estimated,
_HUBER_MEAN_SQUARE = 0.7785  # which leaves this much of a normal variance.
_NORMAL_ENTROPY = 0.5 * math.log(2.0 * math.pi * math.e)


class Tiles(NamedTuple):
    """A channel is one feature of one AP."""

    values: Singles  # (n_tiles, n_channels, TILE)
    weights: Singles  # The same shape: the inverse of the noise factors.
    log_prior: Singles  # (n_tiles, TILE)


class Model(NamedTuple):
    """One entry per feature, each of which has `n_aps` channels. See `Noise`."""

    n_aps: int
    level: Singles
    doubt: Singles
    offset: Singles
    slip: Singles
    skew: Singles
    independence: Singles
    period: Singles  # 360 for angles, and huge otherwise.
    is_power: NDArray[np.bool_]
    step: Singles  # The usual change from a node to the next.


class Query(NamedTuple):
    readings: Singles  # (n_channels,), NaN where not heard and inf where set aside as a blunder.
    cutoffs: Singles  # (n_features,)
    cell_size: float  # Of the cells that the nodes stand for, in lattice steps.


class Lanes(NamedTuple):
    """Scratch, one column per node of a tile."""

    offset: Singles
    total: Singles
    weight: Singles
    product: Singles
    log_weight: Singles
    best: Singles
    offsets: Singles  # (n_features, TILE): the common offsets, which scoring leaves behind.


def new_lanes(n_features: int) -> Lanes:
    return Lanes(*np.zeros((6, TILE), f32), offsets=np.zeros((n_features, TILE), f32))  # type: ignore[misc]


@device
def _add_logs(product: Singles, total: Singles) -> None:
    for i in range(len(product)):
        total[i] += fast_log(product[i])
        product[i] = 1


@device
def _sum_log_weights(weights: Singles, readings: Singles, lanes: Lanes) -> int:
    """Also counts the readings."""
    product, heard = lanes.product, 0
    lanes.log_weight[:] = 0
    product[:] = 1
    for ap in range(len(readings)):
        if math.isfinite(readings[ap]):
            weight = weights[ap]
            for i in range(len(product)):
                product[i] *= weight[i]
            heard += 1
            if heard % _RUN == 0:
                _add_logs(product, lanes.log_weight)
    _add_logs(product, lanes.log_weight)
    return heard


@device
def _improve_offsets(
    values: Singles, weights: Singles, readings: Singles, softness: f32, lanes: Lanes
) -> None:
    """One step of reweighted least squares. A softness of 0 gives the plain weighted mean."""
    offset, total, total_weight = lanes.offset, lanes.total, lanes.weight
    total[:] = 0
    total_weight[:] = 0
    for ap in range(len(readings)):
        reading, value, weight = readings[ap], values[ap], weights[ap]
        if math.isfinite(reading):
            for i in range(len(offset)):
                residual = reading - value[i] - offset[i]
                trust = weight[i] * weight[i]
                if softness > 0:
                    trust /= f32(1) + trust * residual * residual * softness
                total[i] += trust * residual
                total_weight[i] += trust
    for i in range(len(offset)):
        offset[i] += total[i] / total_weight[i]


@device
def _sum_losses(
    values: Singles, weights: Singles, readings: Singles, shape: tuple[f32, f32, f32], lanes: Lanes
) -> None:
    """The sum of log(1 + (r / c)^2), into `lanes.total`."""
    inverse_cutoff, inverse_skew, period = shape
    offset, product, heard = lanes.offset, lanes.product, 0
    lanes.total[:] = 0
    for ap in range(len(readings)):
        reading, value, weight = readings[ap], values[ap], weights[ap]
        if math.isfinite(reading):
            for i in range(len(offset)):
                residual = reading - value[i] - offset[i]
                size = max(residual * inverse_skew, -residual)
                size = min(size, period - size) * weight[i] * inverse_cutoff
                product[i] *= min(f32(1) + size * size, f32(_MAX_FACTOR))
            heard += 1
            if heard % _RUN == 0:
                _add_logs(product, lanes.total)
    _add_logs(product, lanes.total)


@inlined
def _level_log_likelihood(log_ratio: f32, freedom: f32, doubt: f32) -> f32:
    """Of residuals at this log of level / usual level, with the true level integrated out.

    Its prior is log-normal on a low flat shelf, so that exact scans and very poor ones keep their own level.
    """
    variance = doubt * doubt + f32(0.5) / max(freedom, f32(0.5))
    held = max(log_ratio, -freedom * variance)  # Smaller residuals are never less likely.
    usual = -freedom * held - held * held / (f32(2) * variance)
    return max(usual, -freedom * log_ratio - f32(SURPRISE))


@device
def _weigh_fit(model: Model, feature: int, query: Query, heard: int, is_free: bool, lanes: Lanes) -> None:
    """Turn the losses into log-likelihoods, and keep them where they are the best so far."""
    level, doubt, spread, slip = (
        model.level[feature],
        model.doubt[feature],
        model.offset[feature],
        model.slip[feature],
    )
    freedom = f32(heard - is_free)
    unit = (query.cutoffs[feature] / level) ** 2 * f32(heard) / max(freedom, f32(1))
    # A station is anywhere in its cell, so its readings differ from the node's even without noise.
    cell_variance = f32(max(model.step[feature] * query.cell_size / level, 1e-3) ** 2 / 6.0)
    base = f32(-freedom * (math.log(level) + _NORMAL_ENTROPY))
    anything = f32(
        -math.log(OFFSET_LEVELS * level) + (math.log(max(slip, 1e-9)) if spread < math.inf else 0.0)
    )
    is_known = 0 < spread < math.inf
    offset, total, weight, log_weight, best = (
        lanes.offset,
        lanes.total,
        lanes.weight,
        lanes.log_weight,
        lanes.best,
    )
    for i in range(len(offset)):
        total[i] = unit * fast_expm1(total[i] / f32(heard)) + cell_variance
    score = lanes.product
    for i in range(len(offset)):
        score[i] = base + log_weight[i] + _level_log_likelihood(f32(0.5) * fast_log(total[i]), freedom, doubt)
    if is_free:
        for i in range(len(offset)):
            prior = anything
            if is_known:
                variance = spread * spread + level * level / weight[i]
                prior = max(
                    prior,
                    f32(-0.5) * (offset[i] * offset[i] / variance + fast_log(f32(2 * math.pi) * variance)),
                )
            score[i] += prior - f32(0.5) * fast_log(weight[i])
    offsets = lanes.offsets[feature]
    for i in range(len(offset)):
        offsets[i] = offset[i] if score[i] > best[i] else offsets[i]
        best[i] = max(best[i], score[i])
    score[:] = 1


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
def score_tile(tiles: Tiles, tile: int, model: Model, query: Query, lanes: Lanes, out: Singles) -> None:
    """Log prior plus log-likelihood of each node of a tile."""
    log_prior, best = tiles.log_prior[tile], lanes.best
    for i in range(len(out)):
        out[i] = log_prior[i]
    for feature in range(len(model.level)):
        first, last = feature * model.n_aps, (feature + 1) * model.n_aps
        values, weights = tiles.values[tile, first:last], tiles.weights[tile, first:last]
        readings, inverse_cutoff = query.readings[first:last], f32(1) / query.cutoffs[feature]
        heard = _sum_log_weights(weights, readings, lanes)
        if heard == 0:
            continue
        best[:] = -np.inf
        lanes.offset[:] = 0
        for is_free in (False, True):
            spread = model.offset[feature]
            if not ((spread > 0 or model.slip[feature] > 0) if is_free else spread == 0):
                continue
            for step in range(3 if is_free else 0):
                _improve_offsets(values, weights, readings, f32(min(step, 1)) * inverse_cutoff**2, lanes)
            shape = (inverse_cutoff, f32(1) / model.skew[feature], model.period[feature])
            _sum_losses(values, weights, readings, shape, lanes)
            _weigh_fit(model, feature, query, heard, is_free, lanes)
        if model.is_power[feature] and heard < len(readings):
            _charge_unheard(values, readings, lanes.offsets[feature], best)
        independence = model.independence[feature]
        for i in range(len(out)):
            out[i] += independence * best[i]


@device
def _argmax(values: Singles) -> int:
    best, highest = 0, values[0]
    for i in range(len(values)):
        if values[i] > highest:
            best, highest = i, values[i]
    return best


@device
def best_slot(scores: Singles, highest: Singles) -> int:
    """Where the (n_tiles, TILE) scores peak. Going lane by lane, into the scratch `highest`, vectorises."""
    highest[:] = -np.inf
    for row in scores:
        for i in range(len(row)):
            highest[i] = max(highest[i], row[i])
    lane = _argmax(highest)
    return _argmax(scores[:, lane]) * TILE + lane


@device
def _residual(tiles: Tiles, slot: int, query: Query, channel: int, offset: f32, period: f32) -> f32:
    """Its size, or NaN if there is no reading."""
    size = abs(query.readings[channel] - tiles.values[slot // TILE, channel, slot % TILE] - offset)
    weight = tiles.weights[slot // TILE, channel, slot % TILE]
    return min(size, period - size) * weight if math.isfinite(size) else f32(np.nan)


@device
def residual_level(
    tiles: Tiles, slot: int, model: Model, query: Query, feature: int, offset: f32
) -> tuple[float, int]:
    """A feature's robust noise level at a node, by Huber's proposal 2, and its degrees of freedom."""
    variance, heard = float(model.level[feature]) ** 2, 0
    for _ in range(8):
        total, heard = 0.0, 0
        for channel in range(feature * model.n_aps, (feature + 1) * model.n_aps):
            size = _residual(tiles, slot, query, channel, offset, model.period[feature])
            if not math.isnan(size):
                total += min(float(size * size), _HUBER_LIMIT**2 * variance)
                heard += 1
        variance = total / (_HUBER_MEAN_SQUARE * max(heard, 1))
    freedom = heard - 2 - (model.offset[feature] > 0)
    return math.sqrt(variance * heard / max(freedom, 1)), freedom


@device
def _adapt(tiles: Tiles, tile: int, model: Model, query: Query, lanes: Lanes, scores: Singles) -> bool:
    """Suit the query to the noise at the best node of a tile. False if it can stay as it was."""
    changed = False
    for turn in range(_ADAPT_TURNS):
        score_tile(tiles, tile, model, query, lanes, scores)
        lane = _argmax(scores)
        for feature in range(len(model.level)):
            offset, usual, slot = lanes.offsets[feature, lane], model.level[feature], tile * TILE + lane
            level, freedom = residual_level(tiles, slot, model, query, feature, offset)
            if freedom <= 0:
                continue
            trust = freedom / (freedom + 1.0 / model.doubt[feature] ** 2)
            level = usual * (max(level, 0.5 * model.step[feature], 1e-2 * usual) / usual) ** trust
            is_usual = 0.6 < level / usual < 1.0 / 0.6
            query.cutoffs[feature] = CUTOFF_LEVELS * (usual if is_usual else level)
            changed |= not is_usual and turn == _ADAPT_TURNS - 1
            for channel in range(feature * model.n_aps, (feature + 1) * model.n_aps):
                size = _residual(tiles, slot, query, channel, offset, model.period[feature])
                if turn == 1 and freedom > 1 and size > BLUNDER_LEVELS * level:
                    query.readings[channel], freedom, changed = np.inf, freedom - 1, True
    return changed


@kernel
def score_block(
    tiles: Tiles, model: Model, readings: Singles, cutoffs: Singles, lanes: Lanes, out: Singles
) -> None:
    """Fill `out` (n_scans, n_tiles, TILE), and `cutoffs` with what suits each scan. Blunders become inf."""
    for scan in range(len(readings)):
        for feature in range(len(model.level)):
            cutoffs[scan, feature] = CUTOFF_LEVELS * model.level[feature]
    # Tiles are the outer loop, so that each is fetched from memory once for the whole block.
    for tile in range(len(tiles.values)):
        for scan in range(len(readings)):
            score_tile(tiles, tile, model, Query(readings[scan], cutoffs[scan], 1.0), lanes, out[scan, tile])
    for scan in range(len(readings)):
        query = Query(readings[scan], cutoffs[scan], 1.0)
        best = best_slot(out[scan], lanes.best) // TILE
        changed = _adapt(tiles, best, model, query, lanes, out[scan, best])
        for tile in range(len(tiles.values)):
            if changed or tile == best:
                score_tile(tiles, tile, model, query, lanes, out[scan, tile])
