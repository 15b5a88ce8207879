"""One scan against the whole map: every node is scored, or is proved too unlikely to matter."""

import math
from typing import Any, NamedTuple

import numpy as np

from localize.kernels.bounds import Boxes, bound_tile
from localize.kernels.scoring import TILE, Lanes, Model, Query, Singles, Tiles, fill, new_lanes, score_tile
from localize.kernels.vector_math import f32
from raytrace.jit import device, kernel

CUTOFF_LEVELS = 2.5  # Residuals past this many noise levels count as outliers.
BLUNDER_LEVELS = 5.0  # Readings this far off at the best node are set aside, if enough others remain.
LOST_MASS = 1e-3  # All the nodes that are skipped hold, together, less than this share of the posterior.
_SCREENING_READINGS = 24  # With this many, bounding a tile node by node is worth its cost.
_HUBER_LIMIT = 1.5  # Residuals are clipped to this many levels when the level is estimated,
_HUBER_MEAN_SQUARE = 0.7785  # which leaves this much of a normal variance.
_ADAPT_TURNS = 3


class Atlas(NamedTuple):
    nodes: Boxes  # Their centres are the map.
    boxes: Boxes  # One per tile of nodes.
    model: Model
    n_aps: int
    margin: float  # How far below the best a node must score to be skipped.


class Sweep(NamedTuple):
    """What a sweep leaves. A tile that was skipped has only its entry in `peaks`, which is then a bound."""

    scores: Singles  # (n_tiles, TILE)
    peaks: Singles  # The highest score of each tile, padded to whole tiles of tiles.
    cutoffs: Singles
    spare: Singles  # (TILE,)
    sizes: Singles  # (n_aps,)
    lanes: Lanes


def new_sweep(atlas: Atlas) -> Sweep:
    scores, peaks = (
        np.empty_like(atlas.nodes.centres.log_prior),
        np.empty(atlas.boxes.centres.log_prior.size, f32),
    )
    return Sweep(
        scores,
        peaks,
        np.empty(len(atlas.model), f32),
        np.empty(TILE, f32),
        np.empty(atlas.n_aps, f32),
        new_lanes(len(atlas.model)),
    )


@device
def _argmax(values: Singles) -> int:
    best, highest = 0, values[0]
    for i in range(len(values)):
        if values[i] > highest:
            best, highest = i, values[i]
    return best


@device
def _highest(scores: Singles, scratch: Singles) -> f32:
    """Of a tile. Folding it in four first vectorises most of the work."""
    quarter = TILE // 4
    for i in range(quarter):
        scratch[i] = max(
            max(scores[i], scores[i + quarter]), max(scores[i + 2 * quarter], scores[i + 3 * quarter])
        )
    return scratch[_argmax(scratch[:quarter])]


@device
def residual_level(
    tiles: Tiles, slot: int, feature: int, kind: Any, query: Query, sweep: Sweep
) -> tuple[float, int]:
    """A feature's robust noise level at a node just scored, by Huber's proposal 2, and its degrees of freedom.

    Leaves the size of each residual in `sweep.sizes`, or NaN.
    """
    tile, lane, sizes, heard = slot // TILE, slot % TILE, sweep.sizes, 0
    offset, first = sweep.lanes.offsets[feature, lane], int(sweep.lanes.firsts[feature, lane])
    for ap in range(len(sizes)):
        size = abs(query.readings[feature, ap] - tiles.values[tile, first + ap, lane] - offset)
        weight = tiles.weights[tile, first + ap, lane]
        sizes[ap] = min(size, kind.period - size) * weight if math.isfinite(size) else np.nan
        heard += math.isfinite(size)
    variance = float(kind.level) ** 2
    for _ in range(8):
        total = 0.0
        for size in sizes:
            total += 0.0 if math.isnan(size) else min(float(size * size), _HUBER_LIMIT**2 * variance)
        earlier, variance = variance, total / (_HUBER_MEAN_SQUARE * max(heard, 1))
        if 0.9 * earlier <= variance <= 1.1 * earlier:
            break
    freedom = heard - 2 - (kind.offset > 0)
    return math.sqrt(variance * heard / max(freedom, 1)), freedom


@device
def _adapt(tiles: Tiles, tile: int, model: Model, query: Query, sweep: Sweep) -> bool:
    """Suit the query to the noise at the best node of a tile. False if it can stay as it was."""
    changed = False
    for turn in range(_ADAPT_TURNS):
        score_tile(tiles, tile, model, query, sweep.lanes, sweep.spare)
        slot = tile * TILE + _argmax(sweep.spare)
        for feature in range(len(model)):
            kind = model[feature]
            level, freedom = residual_level(tiles, slot, feature, kind, query, sweep)
            if freedom <= 0:
                continue
            trust = freedom / (freedom + 1.0 / kind.doubt**2)
            ratio = max(level / kind.level, 0.5 * kind.step / kind.level, 1e-2) ** trust
            is_usual = 0.6 < ratio < 1.0 / 0.6
            query.cutoffs[feature] = CUTOFF_LEVELS * kind.level * (1.0 if is_usual else ratio)
            changed |= not is_usual
            for ap in range(len(sweep.sizes) if turn == 1 or not changed else 0):
                if freedom > 1 and sweep.sizes[ap] > BLUNDER_LEVELS * kind.level * ratio:
                    query.readings[feature, ap], freedom, changed = np.inf, freedom - 1, True
        if not changed:
            break
    return changed


@device
def _likeliest_tile(atlas: Atlas, query: Query, sweep: Sweep) -> int:
    """A first guess, from the centres of the tiles. It only sets how much of the map can be skipped."""
    for group in range(len(atlas.boxes.halves)):
        peaks = sweep.peaks[group * TILE : (group + 1) * TILE]
        score_tile(atlas.boxes.centres, group, atlas.model, query, sweep.lanes, peaks)
    return _argmax(sweep.peaks[: len(sweep.scores)])


@device
def _score_map(atlas: Atlas, query: Query, first: int, sweep: Sweep) -> int:
    """Starting with the tile `first`. Returns the best tile."""
    model, lanes, peaks, heard = atlas.model, sweep.lanes, sweep.peaks, 0
    for readings in query.readings:
        for reading in readings:
            heard += math.isfinite(reading)
    for group in range(len(atlas.boxes.halves)):
        bound_tile(atlas.boxes, group, model, query, lanes, peaks[group * TILE : (group + 1) * TILE])
    best, least = first, -np.inf
    for turn in range(len(sweep.scores)):
        tile = first if turn == 0 else turn - (turn <= first)
        if peaks[tile] >= least and turn > 0 and heard >= _SCREENING_READINGS:
            bound_tile(atlas.nodes, tile, model, query, lanes, sweep.scores[tile])
            peaks[tile] = _highest(sweep.scores[tile], sweep.spare)
        if peaks[tile] >= least:
            score_tile(atlas.nodes.centres, tile, model, query, lanes, sweep.scores[tile])
            peaks[tile] = _highest(sweep.scores[tile], sweep.spare)
            best = tile if peaks[tile] > peaks[best] else best
            least = peaks[best] - atlas.margin
    return best


@device
def sweep_map(atlas: Atlas, readings: Singles, sweep: Sweep) -> int:
    """Score a scan, and return the slot of the best node. Blunders among the readings become inf.

    The scores of a tile are exact if its peak is within the margin of the best.
    """
    query = Query(readings, sweep.cutoffs, 1.0)
    for feature in range(len(atlas.model)):
        sweep.cutoffs[feature] = CUTOFF_LEVELS * atlas.model[feature].level
    best = _likeliest_tile(atlas, query, sweep)
    for is_adapted in (False, True):
        best = _score_map(atlas, query, best, sweep)
        if is_adapted or not _adapt(atlas.nodes.centres, best, atlas.model, query, sweep):
            break
    return best * TILE + _argmax(sweep.scores[best])


@kernel
def score_block(atlas: Atlas, readings: Singles, sweep: Sweep, out: Singles) -> None:
    """Fill `out` (n_scans, n_tiles, TILE). Tiles beyond the margin get one bound for all their nodes."""
    for scan in range(len(readings)):
        best = sweep_map(atlas, readings[scan], sweep)
        for tile in range(len(sweep.scores)):
            if sweep.peaks[tile] < sweep.peaks[best // TILE] - atlas.margin:
                fill(sweep.scores[tile], sweep.peaks[tile])
            for i in range(TILE):
                out[scan, tile, i] = sweep.scores[tile, i]
