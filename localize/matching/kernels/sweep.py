"""One scan against the whole map: every node is scored, or is proved too unlikely to matter.

A first pass takes the usual noise level. The residuals at its best node then show the scan's own level and
any blunders, and a second pass follows if those change anything. Each pass bounds every tile, and scores only
those that could come near the best so far.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from localize.matching.kernels.bounds import Boxes, bound_tile
from localize.matching.kernels.scoring import TILE, FeatureModels, Query, Tiles, score_tile, shared_tile
from localize.matching.kernels.simd import (
    Singles,
    Vector,
    expm1,
    filled,
    highest,
    if_greater,
    load,
    smaller,
    store,
    total,
)
from raytrace.jit import device, inlined, kernel
from scenes._support.arrays import Floats

CUTOFF_LEVELS = 2.5  # Residuals past this many noise levels count as outliers.
BLUNDER_LEVELS = 5.0  # Readings this far off at the best node are set aside, if enough others remain.
LOST_MASS = 1e-3  # All the nodes that are skipped hold, together, less than this share of the posterior.
# Nodes this far below the best, a thousandth as likely, add little to a scan's evidence.
EVIDENCE_MARGIN = 7.0
_HUBER_LIMIT = 1.5  # Residuals are clipped to this many levels when the level is estimated,
_HUBER_MEAN_SQUARE = 0.7785  # which leaves this much of a normal variance.
_ADAPT_TURNS = 3  # One to find the level, one to set blunders aside, and one to settle.
_SCREENED_READINGS = 48  # With this many, it pays to bound a tile's nodes before scoring them,
_SCREENING_SHARE = 0.25  # from this share of the readings.


class TiledMap(NamedTuple):
    tiles: Tiles
    boxes: Boxes  # One per tile,
    nodes: Boxes  # and one per node.
    model: FeatureModels
    n_aps: int
    margin: float  # How far below the best a node must score to be skipped.


class Sweep(NamedTuple):
    """What a sweep leaves. A tile that was skipped has only its entry in `peaks`, which is then a bound."""

    query: Query
    scores: Singles  # (n_tiles, TILE)
    peaks: Singles  # The highest score of each tile, padded to a whole number of vectors.
    sizes: Singles  # (n_aps,): scratch,
    ranked: NDArray[np.uint32]  # and more of it.


def new_sweep(tiled_map: TiledMap) -> Sweep:
    features = len(tiled_map.model)
    shape = (len(tiled_map.model), tiled_map.n_aps)
    query = Query(
        np.empty(shape, np.uint32),
        np.empty(shape, np.float32),
        np.empty((features, 2), np.int64),
        np.empty(features, np.float32),
        *np.zeros((2, features, TILE), np.float32),
    )
    peaks = np.empty(tiled_map.boxes.centres.log_prior.size, np.float32)
    return Sweep(
        query,
        np.empty_like(tiled_map.tiles.log_prior),
        peaks,
        np.empty(tiled_map.n_aps, np.float32),
        query.aps[0].copy(),
    )


@inlined
def exp_below(scores: Vector, peak: float) -> Vector:
    """exp(scores - peak), cut to zero where it is negligible."""
    drop = peak - scores
    return if_greater(drop, 30.0, 0.0, 1.0 / (1.0 + expm1(smaller(drop, 30.0))))


@device
def _argmax(values: Singles) -> int:
    best = 0
    top = values[0]
    for i in range(len(values)):
        if values[i] > top:
            best = i
            top = values[i]
    return best


@device
def _pose(readings: Singles, model: FeatureModels, sweep: Sweep) -> None:
    """Set the query. High and low readings alternate, since bounds are tightest on unlike pairs."""
    query = sweep.query
    ranked = sweep.ranked
    for feature in range(len(model)):
        row = readings[feature]
        heard = 0
        unheard = readings.shape[1]
        for ap in range(len(row)):
            if math.isnan(row[ap]):
                unheard -= 1
                query.aps[feature, unheard] = ap
                continue
            place = heard
            while place > 0 and row[ranked[place - 1]] > row[ap]:
                ranked[place] = ranked[place - 1]
                place = place - 1
            ranked[place] = ap
            heard = heard + 1
        for i in range(heard):
            query.aps[feature, i] = ranked[heard - 1 - i // 2 if i % 2 else i // 2]
            query.readings[feature, i] = row[query.aps[feature, i]]
        query.counts[feature, 0] = query.counts[feature, 1] = heard
        query.cutoffs[feature] = CUTOFF_LEVELS * model[feature].level


@device
def residual_level(tiles: Tiles, slot: int, feature: int, kind: Any, sweep: Sweep) -> tuple[float, int]:
    """The robust noise level at a node just scored, by Huber's proposal 2, and its degrees of freedom.

    Leaves the size of each residual in `sweep.sizes`.
    """
    query = sweep.query
    tile = slot // TILE
    lane = slot % TILE
    heard = query.counts[feature, 0]
    offset = query.offsets[feature, lane]
    for i in range(heard):
        channel = np.int64(query.firsts[feature, lane]) + np.int64(query.aps[feature, i])
        size = abs(query.readings[feature, i] - tiles.values[tile, channel, lane] - offset)
        weight = tiles.weights[shared_tile(tiles.weights, tile), channel, lane]
        sweep.sizes[i] = (min(size, 360.0 - size) if kind.is_angle else size) * weight
    variance = 1.0 * kind.level * kind.level
    for _ in range(8):
        squares = 0.0
        for i in range(heard):
            squares += min(sweep.sizes[i] * sweep.sizes[i], _HUBER_LIMIT**2 * variance)
        earlier = variance
        variance = squares / (_HUBER_MEAN_SQUARE * max(heard, 1))
        if 0.9 * earlier <= variance <= 1.1 * earlier:
            break
    freedom = heard - 2 - (kind.offset > 0)
    return math.sqrt(variance * heard / max(freedom, 1)), freedom


@device
def _set_aside(query: Query, feature: int, sizes: Singles, limit: float, most: int) -> bool:
    """Take out of the query at most this many readings whose residuals are over the limit."""
    aps = query.aps[feature]
    readings = query.readings[feature]
    heard = query.counts[feature, 0]
    kept = heard
    for i in range(heard - 1, -1, -1):
        if sizes[i] > limit and heard - kept < most:
            kept -= 1
            aps[i] = aps[kept]
            readings[i] = readings[kept]
    query.counts[feature, 0] = kept
    return kept < heard


@device
def _adapt(tiled_map: TiledMap, tile: int, sweep: Sweep) -> bool:
    """Suit the query to the noise at the best node of a tile. False if it can stay as it was."""
    query = sweep.query
    changed = False
    for turn in range(_ADAPT_TURNS):
        store(sweep.scores[tile], score_tile(tiled_map.tiles, tile, tiled_map.model, query, 1.0))
        slot = tile * TILE + _argmax(sweep.scores[tile])
        for feature in range(len(tiled_map.model)):
            kind = tiled_map.model[feature]
            level, freedom = residual_level(tiled_map.tiles, slot, feature, kind, sweep)
            if freedom <= 0:
                continue
            trust = freedom / (freedom + 1.0 / (kind.doubt * kind.doubt))
            ratio = math.exp(trust * math.log(max(max(level, 0.5 * kind.step) / kind.level, 1e-2)))
            is_usual = 0.6 < ratio < 1.0 / 0.6
            query.cutoffs[feature] = CUTOFF_LEVELS * kind.level * (1.0 if is_usual else ratio)
            changed |= not is_usual
            if turn == 1 or not changed:  # Once the cutoff has settled.
                changed |= _set_aside(
                    query, feature, sweep.sizes, BLUNDER_LEVELS * kind.level * ratio, freedom - 1
                )
        if not changed:
            break
    return changed


@device
def _score_map(tiled_map: TiledMap, first: int, least: float, sweep: Sweep) -> int:
    """Score the tiles that may reach `least`, starting with `first`. Returns the best, if any does."""
    query = sweep.query
    peaks = sweep.peaks
    for group in range(len(tiled_map.boxes.halves)):
        store(peaks[group * TILE :], bound_tile(tiled_map.boxes, group, tiled_map.model, query, 1.0))
    best = first
    heard = 0
    for feature in range(len(tiled_map.model)):
        heard = max(heard, query.counts[feature, 0])
    for turn in range(len(sweep.scores)):
        tile = first if turn == 0 else turn - (turn <= first)
        if peaks[tile] >= least and heard >= _SCREENED_READINGS:
            peaks[tile] = min(
                peaks[tile],
                highest(bound_tile(tiled_map.nodes, tile, tiled_map.model, query, _SCREENING_SHARE)),
            )
        if peaks[tile] >= least:
            peaks[tile] = highest(
                store(sweep.scores[tile], score_tile(tiled_map.tiles, tile, tiled_map.model, query, 1.0))
            )
            best = tile if peaks[tile] > peaks[best] else best
            least = max(least, peaks[best] - tiled_map.margin)
    return best


@device
def _first_pass(tiled_map: TiledMap, readings: Singles, least: float, sweep: Sweep) -> tuple[int, float]:
    """Score a scan with all its readings at the usual noise. Returns the best tile, and the scan's evidence.

    The evidence is the log of the sum of prior times likelihood, over the tiles that reach `least`.
    """
    _pose(readings, tiled_map.model, sweep)
    # A first guess, from the centres of the tiles. It only sets how much of the map can be skipped.
    for group in range(len(tiled_map.boxes.halves)):
        store(
            sweep.peaks[group * TILE :],
            score_tile(tiled_map.boxes.centres, group, tiled_map.model, sweep.query, 1.0),
        )
    best = _score_map(tiled_map, _argmax(sweep.peaks[: len(sweep.scores)]), least, sweep)
    peak = sweep.peaks[best]
    if peak < least:
        return best, -np.inf
    sums = filled(0.0)
    for tile in range(len(sweep.scores)):
        if sweep.peaks[tile] >= max(least, peak - min(tiled_map.margin, EVIDENCE_MARGIN)):
            sums = sums + exp_below(load(sweep.scores[tile]), peak)
    return best, 1.0 * peak + math.log(1.0 * total(sums))


@device
def sweep_map(tiled_map: TiledMap, readings: Singles, sweep: Sweep) -> tuple[int, float]:
    """Score a scan's (n_features, n_aps) readings. Returns the slot of the best node, and the evidence.

    The scores of a tile are exact if its peak is within the margin of the best.
    """
    best, evidence = _first_pass(tiled_map, readings, -np.inf, sweep)
    if _adapt(tiled_map, best, sweep):
        best = _score_map(tiled_map, best, -np.inf, sweep)
    return best * TILE + _argmax(sweep.scores[best]), evidence


@kernel
def evidence_block(tiled_map: TiledMap, readings: Singles, sweep: Sweep, evidence: Floats) -> None:
    """Replace the least score that matters for each scan with its evidence; -inf if no node reaches it."""
    for scan in range(len(readings)):
        evidence[scan] = _first_pass(tiled_map, readings[scan], evidence[scan], sweep)[1]


@kernel
def score_block(tiled_map: TiledMap, readings: Singles, sweep: Sweep, out: Singles) -> None:
    """Fill `out` (n_scans, n_tiles, TILE). Tiles beyond the margin get one bound for all their nodes."""
    for scan in range(len(readings)):
        least = sweep.peaks[sweep_map(tiled_map, readings[scan], sweep)[0] // TILE] - tiled_map.margin
        for tile in range(len(sweep.scores)):
            if sweep.peaks[tile] < least:
                store(out[scan, tile], sweep.peaks[tile])
            else:
                store(out[scan, tile], load(sweep.scores[tile]))
