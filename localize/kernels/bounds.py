"""Cheap upper bounds on the scores, which show where a scan cannot be."""

import math
from typing import Any, NamedTuple

import numpy as np

from localize.kernels.scoring import (
    IMPOSSIBLE,
    MAX_FACTOR,
    RUN,
    TILE,
    Lanes,
    Model,
    Query,
    Singles,
    Tiles,
    add_logs,
    fill,
    add_offset_prior,
    is_allowed,
    score_losses,
)
from localize.kernels.vector_math import f32, fast_log
from raytrace.jit import device, kernel


class Boxes(NamedTuple):
    """A box holds the values of some nodes. Boxes are tiled as nodes are."""

    centres: Tiles  # With the least weight and the highest prior in each box.
    halves: Singles  # Their half widths, (n_tiles or 1, n_channels, TILE).
    top_weights: Singles


def tile_boxes(tiles: Tiles) -> Boxes:
    """One box around each tile."""
    count, channels, _ = tiles.values.shape
    groups = -(-count // TILE)
    (low, high), (least, most) = np.ones((2, 2, groups, channels, TILE), f32)
    _fill_extremes(tiles.values, low, high)
    _fill_extremes(tiles.weights, least, most)
    log_prior = np.pad(tiles.log_prior.max(axis=1), (0, -count % TILE), constant_values=IMPOSSIBLE)
    return Boxes(Tiles((low + high) / 2, least, log_prior.reshape(groups, TILE)), (high - low) / 2, most)


def node_boxes(tiles: Tiles) -> Boxes:
    """Each node as a box of no width."""
    return Boxes(tiles, np.zeros((1, *tiles.values.shape[1:]), f32), tiles.weights)


@kernel
def _fill_extremes(values: Singles, low: Singles, high: Singles) -> None:
    for tile in range(len(values)):
        for channel in range(values.shape[1]):
            least = most = values[tile, channel, 0]
            for value in values[tile, channel]:
                least, most = min(least, value), max(most, value)
            low[tile // TILE, channel, tile % TILE], high[tile // TILE, channel, tile % TILE] = least, most


@device
def _least_losses(
    boxes: Boxes,
    place: tuple[int, int],
    kind: Any,
    readings: Singles,
    cutoff: f32,
    is_free: bool,
    lanes: Lanes,
) -> int:
    """The least loss and the most log weight in each box of a tile, from a channel on. Counts the readings.

    Whatever a free offset is, two residuals differ by the same gap z, and so cost at least
    (1 + z^2 / 4)^2 if they share it evenly, or z^2 if z > 2 and one takes nearly all of it.
    """
    tile, first = place
    values, weights = boxes.centres.values[tile], boxes.centres.weights[tile]
    halves, top_weights = boxes.halves[min(tile, len(boxes.halves) - 1)], boxes.top_weights[tile]
    product, weight_product, scale = lanes.product, lanes.score, f32(1) / (cutoff * max(kind.skew, f32(1)))
    for i in range(len(product)):
        product[i], weight_product[i], lanes.loss[i], lanes.log_weight[i] = 1, 1, 0, 0
    heard, partner, period = 0, -1, kind.period
    for channel in range(first, first + len(readings)):
        reading = readings[channel - first]
        if not math.isfinite(reading):
            continue
        value, weight, half, top = values[channel], weights[channel], halves[channel], top_weights[channel]
        for i in range(len(product)):
            weight_product[i] *= top[i]
        if not is_free:
            for i in range(len(product)):
                size = abs(reading - value[i])
                gap = max(min(size, period - size) - half[i], f32(0)) * weight[i] * scale
                product[i] *= min(f32(1) + gap * gap, f32(MAX_FACTOR))
        elif heard % 2 == 1 and period > 360:
            other, other_weight, other_half = values[partner], weights[partner], halves[partner]
            difference = reading - readings[partner - first]
            for i in range(len(product)):
                gap = max(abs(difference - value[i] + other[i]) - half[i] - other_half[i], f32(0))
                gap *= min(weight[i], other_weight[i]) * scale
                even = f32(1) + f32(0.25) * min(gap * gap, f32(4))
                product[i] *= min(max(even * even, gap * gap), f32(MAX_FACTOR))
        heard, partner = heard + 1, channel
        if heard % RUN == 0:
            add_logs(product, lanes.loss)
            add_logs(weight_product, lanes.log_weight)
    add_logs(product, lanes.loss)
    add_logs(weight_product, lanes.log_weight)
    for i in range(len(product)):  # The offset's prior is highest at zero, and where the weights are least.
        lanes.offset[i], lanes.weight[i] = 0, weights[max(partner, first), i] ** 2
    return heard


@device
def bound_tile(boxes: Boxes, tile: int, model: Model, query: Query, lanes: Lanes, out: Singles) -> None:
    """For each box of a tile, a score that no node in it exceeds."""
    log_prior, score, best = boxes.centres.log_prior[tile], lanes.score, lanes.best
    for i in range(len(out)):
        out[i] = log_prior[i]
    for feature in range(len(model)):
        kind, cutoff, heard = model[feature], query.cutoffs[feature], 0
        fill(best, -np.inf)
        for choice in range(2 * kind.variants):
            place, is_free = (tile, kind.first + choice // 2 * query.readings.shape[1]), choice % 2 == 1
            if is_allowed(kind, is_free):
                heard = _least_losses(boxes, place, kind, query.readings[feature], cutoff, is_free, lanes)
                score_losses(kind, cutoff, query.cell_size, max(heard, 1), is_free, lanes)
                if is_free:
                    add_offset_prior(kind, lanes)
                for i in range(len(out)):
                    best[i] = max(best[i], score[i])
        independence = kind.independence
        for i in range(len(out) if heard else 0):
            out[i] += independence * best[i]
