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

from localize.matching.kernels.reception import reception_score
from localize.matching.kernels.simd import (
    WIDTH,
    Singles,
    Vector,
    expm1,
    filled,
    highest,
    if_greater,
    larger,
    load,
    log,
    size_of,
    smaller,
    store,
)
from raytrace.jit import device, inlined

FeatureModels = NDArray[np.void]  # One FEATURE record per feature.

TILE = WIDTH
IMPOSSIBLE = -1e30  # The log prior of the padding in a tile.
SURPRISE = 6.0  # The most that an unexpectedly high noise level costs, in nats.
# A missing AP counts against a node by how much stronger it should be there than the weakest AP heard. Phones
# drop many APs at once, so the total grows only as its logarithm past a point. A steeper or a straight total
# draws fixes to the ends of corridors. Chosen on the training files of SODIndoorLoc's two buildings.
UNHEARD_DB_PER_NAT = 20.0
UNHEARD_MOST_DB = 60.0
UNHEARD_BEND_NATS = 20.0
EXACT_RATIO = 0.3  # Under this much of the usual level, a scan may be the map's own, with no offset.
EXACT_READINGS = 3  # With fewer, some offset fits exactly at many nodes, so an exact fit shows nothing.
RUN = 8  # Factors multiplied between logarithms,
MAX_FACTOR = 5e4  # and the largest, so that float32 does not overflow.

FEATURE = np.dtype(
    [
        *((name, "f4") for name in ("level", "doubt", "offset", "independence")),  # As in `Noise`.
        ("reading_cost", "f4"),  # In nats: of a reading at the usual level,
        ("exact_cost", "f4"),  # of a level far below it,
        ("offset_cost", "f4"),  # of an offset that could be anything,
        ("variant_cost", "f4"),  # and of any variant but the first.
        ("step", "f4"),  # The usual change from a node to the next,
        ("roughness", "f4"),  # and the usual error of interpolating between them.
        ("first", "i8"),  # Its first channel,
        ("run", "i8"),  # which starts this run of one channel per AP.
        ("variants", "i8"),  # Its runs, of which the best fitting counts.
        ("is_tied", "?"),  # Whether it is scored with no offset,
        ("is_free", "?"),  # and whether with a fitted one. With both, the better score counts.
        ("is_power", "?"),
        ("is_angle", "?"),
        ("has_reception", "?"),  # Whether `Tiles.reception` is about this feature.
    ],
    align=True,
)


class Tiles(NamedTuple):
    """A channel is one feature of one AP."""

    values: Singles  # (n_tiles, n_channels, TILE)
    weights: Singles  # The inverse of the noise factors, in the same shape; or one tile that stands for all.
    log_prior: Singles  # (n_tiles, TILE)
    is_weighted: NDArray[np.bool_]  # (n_tiles, n_runs); False where all the weights are 1.
    reception: Singles  # (n_tiles, n, TILE), from `reception_channels`; n is 0 if the map does not say.


class Query(NamedTuple):
    """One scan. By feature, the APs come heard first, then set aside as blunders, then not heard."""

    aps: NDArray[np.uint32]  # (n_features, n_aps)
    readings: Singles  # In the same order.
    counts: NDArray[np.int64]  # (n_features, 2): where the first two groups end.
    cutoffs: Singles  # (n_features,)
    # Scoring leaves behind, by feature and node, the offset and the first channel of the best variant.
    offsets: Singles
    firsts: Singles


class TileReadings(NamedTuple):
    """The readings of one feature, and one variant of it on one tile."""

    values: Singles  # (n_aps or more, TILE)
    weights: Singles
    aps: NDArray[np.uint32]  # Those heard.
    readings: Singles


@inlined
def shared_tile(tiles: Singles, tile: int) -> int:
    """Where a tile is in an array that may have just one, which stands for all."""
    return min(tile, len(tiles) - 1)


@inlined
def tile_readings(tiles: Tiles, tile: int, first: int, query: Query, feature: int) -> TileReadings:
    aps = query.aps[feature, : query.counts[feature, 0]]
    return TileReadings(
        tiles.values[tile, first:],
        tiles.weights[shared_tile(tiles.weights, tile), first:],
        aps,
        query.readings[feature],
    )


@inlined
def residual_size(residual: Vector, kind: Any) -> Vector:
    """What is squared in the loss, so its sign does not matter."""
    return smaller(size_of(residual), 360.0 - size_of(residual)) if kind.is_angle else residual


@inlined
def _weigh(links: TileReadings, is_weighted: bool) -> tuple[Vector, Vector, Vector]:
    """The weighted mean residual, the sum of the squared weights, and the sum of their logarithms."""
    mean = filled(0.0)
    squares = filled(0.0)
    logs = filled(0.0)
    if not is_weighted:
        for i in range(len(links.aps)):
            mean = mean + (links.readings[i] - load(links.values[links.aps[i]]))
        return mean * (1.0 / len(links.aps)), filled(len(links.aps)), logs
    for start in range(0, len(links.aps), RUN):
        product = filled(1.0)
        for i in range(start, min(start + RUN, len(links.aps))):
            weight = load(links.weights[links.aps[i]])
            mean = mean + weight * weight * (links.readings[i] - load(links.values[links.aps[i]]))
            squares = squares + weight * weight
            product = product * weight
        logs = logs + log(product)
    return mean / squares, squares, logs


@inlined
def _improved(offset: Vector, links: TileReadings, cutoff: float) -> Vector:
    """One step of reweighted least squares."""
    pull = filled(0.0)
    trust = filled(0.0)
    for i in range(len(links.aps)):
        residual = links.readings[i] - load(links.values[links.aps[i]]) - offset
        weight = load(links.weights[links.aps[i]])
        own = weight * weight / (cutoff * cutoff + weight * weight * residual * residual)
        pull = pull + own * residual
        trust = trust + own
    return offset + pull / trust


@inlined
def _loss(offset: Vector, links: TileReadings, kind: Any, cutoff: float) -> Vector:
    """The sum of log(1 + (r / c)^2)."""
    loss = filled(0.0)
    scale = filled(1.0 / cutoff)
    for start in range(0, len(links.aps), RUN):
        product = filled(1.0)
        for i in range(start, min(start + RUN, len(links.aps))):
            size = residual_size(links.readings[i] - load(links.values[links.aps[i]]) - offset, kind)
            size = size * load(links.weights[links.aps[i]]) * scale
            product = product * smaller(1.0 + size * size, MAX_FACTOR)
        loss = loss + log(product)
    return loss


@inlined
def level_score(
    loss: Vector, kind: Any, cutoff: float, cell_size: float, heard: int, is_free: bool
) -> tuple[Vector, Vector]:
    """The log-likelihood, which falls as the loss grows; and the squared ratio of the level to the usual one.

    The level's prior is log-normal on a low flat shelf, so exact scans and very poor ones keep their own.
    `cell_size`, in lattice steps, is how far a station may be from the node that stands for it.
    """
    freedom = heard - is_free
    usual = kind.level * kind.level
    cell_ratio = max((kind.step * cell_size) ** 2 / 6.0, kind.roughness**2) / usual + 1e-7
    ratio = cutoff * cutoff / usual * heard / max(freedom, 1) * expm1(loss * (1.0 / heard)) + cell_ratio
    log_ratio = 0.5 * log(ratio)
    variance = kind.doubt * kind.doubt + 0.5 / max(freedom, 0.5)
    held = larger(log_ratio, -freedom * variance)  # Smaller residuals are never less likely.
    hump = -held * (freedom + held * (0.5 / variance))
    shelf = -freedom * log_ratio - if_greater(log_ratio, 0.0, SURPRISE, kind.exact_cost)
    return larger(hump, shelf) - freedom * kind.reading_cost, ratio


@inlined
def offset_score(offset: Vector, squares: Vector, ratio: Vector, kind: Any, heard: int) -> Vector:
    """Its prior is flat, with a peak at zero if it is known or if the fit is too good for a measurement."""
    prior = filled(-kind.offset_cost)
    is_known = 0.0 < kind.offset < math.inf
    if is_known or (kind.is_power and heard >= EXACT_READINGS and -highest(-ratio) < EXACT_RATIO**2):
        noise = kind.level * kind.level / squares
        variance = kind.offset * kind.offset + noise if is_known else noise * ratio
        peak = -0.5 * (offset * offset / variance + log(2.0 * math.pi * variance))
        if not is_known:
            peak = if_greater(ratio, EXACT_RATIO**2, IMPOSSIBLE, peak - ratio * (SURPRISE / EXACT_RATIO**2))
        prior = larger(prior, peak)
    return prior - 0.5 * log(squares)


@inlined
def _unheard_cost(values: Singles, query: Query, feature: int) -> Vector:
    """Scans drop strong APs too, so a missing one is weak evidence. No sensitivity need be known."""
    weakest = query.readings[feature, 0]
    cost = filled(0.0)
    for reading in query.readings[feature, : query.counts[feature, 0]]:
        weakest = min(weakest, reading)
    lift = load(query.offsets[feature]) - weakest
    for ap in query.aps[feature, query.counts[feature, 1] :]:
        cost = cost + smaller(larger(load(values[ap]) + lift, 0.0), UNHEARD_MOST_DB)
    return UNHEARD_BEND_NATS * log(1.0 + cost * (1.0 / (UNHEARD_DB_PER_NAT * UNHEARD_BEND_NATS)))


@device
def score_tile(tiles: Tiles, tile: int, model: FeatureModels, query: Query, cell_size: float) -> Vector:
    """Log prior plus log-likelihood of each node of a tile."""
    scores = load(tiles.log_prior[tile])
    n_aps = query.aps.shape[1]
    for feature in range(len(model)):
        kind = model[feature]
        cutoff = query.cutoffs[feature]
        heard = query.counts[feature, 0]
        if heard == 0:
            continue
        best = filled(-np.inf)
        best_offset = filled(0.0)
        best_first = filled(kind.first)
        for variant in range(kind.variants):
            first = kind.first + variant * n_aps
            links = tile_readings(tiles, tile, first, query, feature)
            mean, squares, logs = _weigh(links, tiles.is_weighted[tile, kind.run + variant])
            for is_free in range(1 - kind.is_tied, 1 + kind.is_free):
                offset = mean if is_free else filled(0.0)
                # A wild range drags the mean by many cutoffs. Powers stray too little to do that.
                for _ in range(2 if is_free and not kind.is_power else 0):
                    offset = _improved(offset, links, cutoff)
                score, ratio = level_score(
                    _loss(offset, links, kind, cutoff), kind, cutoff, cell_size, heard, is_free == 1
                )
                score = score + logs - (kind.variant_cost if variant else 0.0)
                if is_free:
                    score = score + offset_score(offset, squares, ratio, kind, heard)
                best_offset = if_greater(score, best, offset, best_offset)
                best_first = if_greater(score, best, first, best_first)
                best = larger(score, best)
        store(query.offsets[feature], best_offset)
        store(query.firsts[feature], best_first)
        if kind.has_reception:
            best = best + reception_score(tiles.reception[tile], query.aps[feature, :heard])
        elif kind.is_power and query.counts[feature, 1] < n_aps:
            best = best - _unheard_cost(tiles.values[tile, kind.first :], query, feature)
        scores = scores + kind.independence * best
    return scores
