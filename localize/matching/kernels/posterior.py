"""From a scan to a fix.

The heaviest cells of the posterior are split, and scored again on the map as it slopes there, so the fix is
finer than the grid wherever the scan allows it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from localize.matching.kernels.cloud import (
    WHOLE,
    Cloud,
    end_at,
    exp_below,
    gather,
    likeliest_floor,
    median,
    new_cloud,
    plausible,
    radius_m,
    total_mass,
)
from localize.matching.kernels.floor_plan import Layout, is_blocked
from localize.matching.kernels.scoring import IMPOSSIBLE, TILE, Tiles, score_tile, shared_tile
from localize.matching.kernels.simd import Singles, highest, load, store
from localize.matching.kernels.sweep import Atlas, Sweep, new_sweep, residual_level, sweep_map
from raytrace.jit import device, kernel
from scenes._support.arrays import Floats, Ints

COLUMNS, ROWS = 6, 5  # Parts of a box; the other way round for a part. They fill all but two lanes of a tile.
SPLITS = (24, 12)  # Boxes split at most: nodes, then their parts.
SPLIT_SHARE = 0.12  # Splitting starts if a box has this much of the mass,
EXACT_SHARE = 0.02  # or this much if the scan fits as well as the grid allows.
RIVALS = 6.0  # It then takes in the boxes that are up to this many times lighter than that.
LEAST_RADIUS = 0.125  # In lattice steps. The map between nodes is not known any better.
FIX_COLUMNS = ("x_est", "y_est", "floor_est", "floor_probability", "radius_m")
_PARTS = COLUMNS * ROWS


class Workspace(NamedTuple):
    sweep: Sweep
    cloud: Cloud
    parts: Tiles  # One tile.
    steps: Singles  # (2, TILE): from a node to each part, in lattice steps.
    chosen: Ints


def new_workspace(atlas: Atlas) -> Workspace:
    values, weights = np.ones((2, 1, *atlas.tiles.values.shape[1:]), np.float32)
    log_prior = np.full((1, TILE), IMPOSSIBLE, np.float32)
    is_weighted, hearing = np.ones_like(atlas.tiles.is_weighted[:1]), np.zeros_like(atlas.tiles.hearing[:1])
    parts = Tiles(values, weights, log_prior, is_weighted, hearing)
    steps, chosen = np.zeros((2, TILE), np.float32), np.zeros(max(SPLITS) + 1, np.int64)
    return Workspace(new_sweep(atlas), new_cloud(sum(SPLITS) * _PARTS), parts, steps, chosen)


@device
def _side(layout: Layout, slot: int, side: int) -> tuple[int, float]:
    """A node's neighbour in the same room, or -1; and how far its cell reaches that way, in metres."""
    step_m = layout.spacing_m * (2 * (side % 2) - 1)
    x_m, y_m = layout.positions_m[slot, 0], layout.positions_m[slot, 1]
    if is_blocked(layout, slot, (x_m + step_m, y_m) if side < 2 else (x_m, y_m + step_m)):
        return -1, layout.spacing_m  # No other node stands for the strip along the wall.
    return layout.neighbours[slot, side], layout.spacing_m / 2.0


@device
def _slope(values: Singles, channel: int, before: int, value: float, after: int, kind: Any) -> float:
    """Change per lattice step. At a jump, where a path appears or vanishes, the smoother side counts."""
    back = value - values[before // TILE, channel, before % TILE] if before >= 0 else np.inf
    ahead = values[after // TILE, channel, after % TILE] - value if after >= 0 else np.inf
    if kind.is_angle:
        back, ahead = (
            back - 360.0 * (int(back > 180) - int(back < -180)),
            ahead - 360.0 * (int(ahead > 180) - int(ahead < -180)),
        )
    if abs(ahead - back) <= kind.step:
        return 0.5 * (ahead + back)
    smoother = back if abs(back) < abs(ahead) else ahead
    return smoother if min(before, after) >= 0 or abs(smoother) < 6.0 * kind.step else 0.0


@device
def _split(atlas: Atlas, layout: Layout, box: int, first: int, work: Workspace) -> bool:
    """Put a box's parts into the cloud from `first`, and their fingerprints into `work.parts`.

    False if walls leave none of them free.
    """
    tiles, cloud, slot, depth = atlas.tiles, work.cloud, work.cloud.slot[box], work.cloud.depth[box]
    (west, west_m), (east, east_m) = _side(layout, slot, 0), _side(layout, slot, 1)
    (south, south_m), (north, north_m) = _side(layout, slot, 2), _side(layout, slot, 3)
    if depth:
        west_m = east_m = cloud.half_x_m[box]
        south_m = north_m = cloud.half_y_m[box]
    columns, rows = (ROWS, COLUMNS) if depth else (COLUMNS, ROWS)
    width_m, height_m, is_open = (west_m + east_m) / columns, (south_m + north_m) / rows, False
    for part in range(_PARTS):
        cloud.x_m[first + part] = cloud.x_m[box] - west_m + width_m * (part % columns + 0.5)
        cloud.y_m[first + part] = cloud.y_m[box] - south_m + height_m * (part // columns + 0.5)
        cloud.half_x_m[first + part], cloud.half_y_m[first + part] = width_m / 2.0, height_m / 2.0
        cloud.slot[first + part], cloud.floor[first + part] = slot, cloud.floor[box]
        cloud.depth[first + part] = depth + 1
        x_m, y_m = cloud.origin_m[0] + cloud.x_m[first + part], cloud.origin_m[1] + cloud.y_m[first + part]
        work.steps[0, part] = (x_m - layout.positions_m[slot, 0]) / layout.spacing_m
        work.steps[1, part] = (y_m - layout.positions_m[slot, 1]) / layout.spacing_m
        blocked = is_blocked(layout, slot, (x_m, y_m))
        work.parts.log_prior[0, part] = IMPOSSIBLE if blocked else tiles.log_prior[slot // TILE, slot % TILE]
        is_open |= not blocked
    for feature in range(len(atlas.model)):
        kind = atlas.model[feature]
        for channel in range(kind.first, kind.first + kind.variants * atlas.n_aps):
            value = tiles.values[slot // TILE, channel, slot % TILE]
            along_x = _slope(tiles.values, channel, west, value, east, kind) * load(work.steps[0])
            along_y = _slope(tiles.values, channel, south, value, north, kind) * load(work.steps[1])
            store(work.parts.values[0, channel], value + along_x + along_y)
            store(
                work.parts.weights[0, channel],
                tiles.weights[shared_tile(tiles.weights, slot // TILE), channel, slot % TILE],
            )
    for channel in range(tiles.hearing.shape[1]):
        store(work.parts.hearing[0, channel], tiles.hearing[slot // TILE, channel, slot % TILE])
    return is_open


@device
def _choose(cloud: Cloud, count: int, depth: int, share: float, chosen: Ints) -> int:
    """List the boxes to split at this depth, heaviest first, and count them."""
    mass, found = total_mass(cloud, count), 0
    for box in range(count):
        if cloud.mass[box] > share / RIVALS * mass and cloud.depth[box] == depth:
            place = found
            while place > 0 and cloud.mass[chosen[place - 1]] < cloud.mass[box]:
                chosen[place], place = chosen[place - 1], place - 1
            chosen[place], found = box, min(found + 1, SPLITS[depth])
    return found if found and cloud.mass[chosen[0]] > share * mass else 0


@device
def _refine(atlas: Atlas, layout: Layout, peak: float, share: float, count: int, work: Workspace) -> int:
    """`peak` is the score of a density of 1. Returns the cloud's new size."""
    cloud, cell_size = work.cloud, 1.0
    for depth in range(len(SPLITS)):
        cell_size /= math.sqrt(_PARTS)
        for rank in range(_choose(cloud, count, depth, share, work.chosen)):
            box = work.chosen[rank]
            if _split(atlas, layout, box, count, work):
                scores = score_tile(work.parts, 0, atlas.model, work.sweep.query, cell_size)
                cloud.mass[box], cloud.density[box], cloud.depth[box] = 0.0, 0.0, WHOLE
                if highest(scores) > peak:
                    shrink, peak = math.exp(peak - highest(scores)), highest(scores)
                    for start in range(0, count, TILE):
                        store(cloud.mass[start:], load(cloud.mass[start:]) * shrink)
                        store(cloud.density[start:], load(cloud.density[start:]) * shrink)
                area = 4.0 * cloud.half_x_m[count] * cloud.half_y_m[count] / layout.spacing_m**2
                store(cloud.mass[count:], store(cloud.density[count:], exp_below(scores, peak)) * area)
                count += _PARTS
            end_at(cloud, count)
    return count


@kernel
def fix_block(
    atlas: Atlas, layout: Layout, readings: Singles, work: Workspace, out: Floats, levels: Floats
) -> None:
    """Fill rows of FIX_COLUMNS, and each feature's noise level at the best node."""
    sweep, cloud = work.sweep, work.cloud
    for scan in range(len(readings)):
        best = sweep_map(atlas, readings[scan], sweep)
        score_tile(atlas.tiles, best // TILE, atlas.model, sweep.query, 1.0)
        share = SPLIT_SHARE
        for feature in range(len(atlas.model)):
            levels[scan, feature] = residual_level(atlas.tiles, best, feature, atlas.model[feature], sweep)[0]
            if 0.0 < levels[scan, feature] < 1.2 * atlas.model[feature].step:
                share = EXACT_SHARE
        count = gather(layout, sweep, best, atlas.margin, cloud)
        if layout.is_lattice:
            count = _refine(atlas, layout, sweep.peaks[best // TILE], share, count, work)
        floor, probability = likeliest_floor(cloud, count)
        point_m = plausible(
            layout, cloud, count, floor, median(cloud, count, floor, max(layout.spacing_m / _PARTS, 1e-3))
        )
        out[scan, 0], out[scan, 1] = cloud.origin_m[0] + point_m[0], cloud.origin_m[1] + point_m[1]
        out[scan, 2], out[scan, 3] = floor, probability
        out[scan, 4] = max(radius_m(cloud, count, point_m), LEAST_RADIUS * layout.spacing_m)
