"""Cheap upper bounds on the scores, which show where a scan cannot be.

A box holds the least and greatest value of each reading over a tile of nodes. No node fits better than the
nearest point of its box, so a tile whose box scores too low need not be looked at.
"""

from typing import Any, NamedTuple

import numpy as np

from localize.matching.kernels.boxes import enclosing_boxes
from localize.matching.kernels.reception import reception_score
from localize.matching.kernels.scoring import (
    IMPOSSIBLE,
    MAX_FACTOR,
    RUN,
    TILE,
    FeatureModels,
    Query,
    TileReadings,
    Tiles,
    level_score,
    offset_score,
    residual_size,
    shared_tile,
    tile_readings,
)
from localize.matching.kernels.simd import (
    Singles,
    Vector,
    filled,
    larger,
    load,
    log,
    size_of,
    smaller,
)
from raytrace.jit import device, inlined


class Boxes(NamedTuple):
    """A box holds the values of some nodes. Boxes are tiled as nodes are."""

    centres: Tiles  # With the least weight, and the highest prior and reception, in each box.
    halves: Singles  # Their half widths. Here too, one tile may stand for all.
    top_weights: Singles


def tile_boxes(tiles: Tiles) -> Boxes:
    """One box around each tile."""
    low, high = enclosing_boxes(tiles.values, tiles.values)
    least, most = enclosing_boxes(tiles.weights, tiles.weights)
    padding = -len(tiles.values) % TILE
    log_prior = np.pad(tiles.log_prior.max(axis=1), (0, padding), constant_values=IMPOSSIBLE).reshape(
        -1, TILE
    )
    is_weighted = np.pad(tiles.is_weighted, ((0, padding), (0, 0))).reshape(len(low), TILE, -1).any(axis=1)
    reception = enclosing_boxes(tiles.reception, tiles.reception)[1]
    half = np.float32(0.5)
    centres = Tiles((low + high) * half, least, log_prior, np.ascontiguousarray(is_weighted), reception)
    return Boxes(centres, (high - low) * half, most)


def node_boxes(tiles: Tiles) -> Boxes:
    """Each node as a box of no width."""
    return Boxes(tiles, np.zeros_like(tiles.values[:1]), tiles.weights)


@inlined
def _least_loss(links: TileReadings, halves: Singles, kind: Any, cutoff: float, is_free: bool) -> Vector:
    """Whatever a free offset is, two residuals differ by the same gap z.

    They cost least, (1 + z^2 / 4)^2, by sharing it evenly; or z^2 if z > 2, when one takes nearly all of it.
    """
    loss = filled(0.0)
    scale = filled(1.0 / cutoff)
    for start in range(0, 0 if is_free and kind.is_angle else len(links.aps), RUN):
        product = filled(1.0)
        for i in range(start + is_free, min(start + RUN, len(links.aps)), 1 + is_free):
            ap = links.aps[i]
            other = links.aps[i - is_free]
            residual = links.readings[i] - load(links.values[ap])
            weight = load(links.weights[ap])
            if is_free:
                size = size_of(residual - links.readings[i - 1] + load(links.values[other]))
                gap = larger(size - load(halves[ap]) - load(halves[other]), 0.0)
                gap = gap * smaller(weight, load(links.weights[other])) * scale
                even = 1.0 + 0.25 * smaller(gap * gap, 4.0)
                factor = larger(even * even, gap * gap)
            else:
                size = size_of(residual_size(residual, kind))
                gap = larger(size - load(halves[ap]), 0.0) * weight * scale
                factor = 1.0 + gap * gap
            product = product * smaller(factor, MAX_FACTOR)
        loss = loss + log(product)
    return loss


@inlined
def _extreme_weights(links: TileReadings, top_weights: Singles) -> tuple[Vector, Vector]:
    """The least sum of squared weights, and the highest sum of their logarithms."""
    squares = filled(0.0)
    logs = filled(0.0)
    for start in range(0, len(links.aps), RUN):
        product = filled(1.0)
        for ap in links.aps[start : start + RUN]:
            squares = squares + load(links.weights[ap]) * load(links.weights[ap])
            product = product * load(top_weights[ap])
        logs = logs + log(product)
    return squares, logs


@device
def bound_tile(boxes: Boxes, tile: int, model: FeatureModels, query: Query, share: float) -> Vector:
    """For each box of a tile, a score that no node in it exceeds, from the first `share` of the readings."""
    bounds = load(boxes.centres.log_prior[tile])
    for feature in range(len(model)):
        kind = model[feature]
        cutoff = query.cutoffs[feature]
        heard = query.counts[feature, 0]
        if heard == 0:
            continue
        best = filled(-np.inf)
        for variant in range(kind.variants):
            first = kind.first + variant * query.aps.shape[1]
            links = tile_readings(boxes.centres, tile, first, query, feature)
            squares = filled(heard)
            logs = filled(0.0)
            if boxes.centres.is_weighted[tile, kind.run + variant]:
                squares, logs = _extreme_weights(
                    links, boxes.top_weights[shared_tile(boxes.top_weights, tile), first:]
                )
            some = TileReadings(links.values, links.weights, links.aps[: int(share * heard)], links.readings)
            for is_free in range(1 - kind.is_tied, 1 + kind.is_free):
                loss = _least_loss(
                    some, boxes.halves[shared_tile(boxes.halves, tile), first:], kind, cutoff, is_free == 1
                )
                score, ratio = level_score(loss, kind, cutoff, 1.0, heard, is_free == 1)
                if is_free:
                    score = score + offset_score(filled(0.0), squares, ratio, kind, heard)
                best = larger(score + logs, best)
        if kind.has_reception:
            best = best + reception_score(boxes.centres.reception[tile], query.aps[feature, :heard])
        bounds = bounds + kind.independence * best
    return bounds
