"""From a scan to a fix.

The heaviest cells of the posterior are split, and scored again on the map as it slopes there, so the fix is
finer than the grid wherever the scan allows it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from localize.matching.kernels.floor_plan import FloorPlan, is_blocked
from localize.matching.kernels.particles import (
    WHOLE,
    Particles,
    Precision,
    end_at,
    gather,
    likeliest_floor,
    median,
    new_particles,
    plausible,
    radius_m,
    total_mass,
)
from localize.matching.kernels.scoring import IMPOSSIBLE, TILE, Tiles, score_tile, shared_tile
from localize.matching.kernels.simd import Singles, highest, load, store
from localize.matching.kernels.sweep import Sweep, TiledMap, exp_below, new_sweep, residual_level, sweep_map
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
_PRECISION = Precision(median_steps=20, median_tolerance=0.005, radius_steps=16)


class Workspace(NamedTuple):
    sweep: Sweep
    particles: Particles
    parts: Tiles  # One tile.
    steps: Singles  # (2, TILE): from a node to each part, in lattice steps.
    chosen: Ints


def new_workspace(tiled_map: TiledMap) -> Workspace:
    values, weights = np.ones((2, 1, *tiled_map.tiles.values.shape[1:]), np.float32)
    log_prior = np.full((1, TILE), IMPOSSIBLE, np.float32)
    is_weighted = np.ones_like(tiled_map.tiles.is_weighted[:1])
    reception = np.zeros_like(tiled_map.tiles.reception[:1])
    parts = Tiles(values, weights, log_prior, is_weighted, reception)
    steps = np.zeros((2, TILE), np.float32)
    chosen = np.zeros(max(SPLITS) + 1, np.int64)
    return Workspace(new_sweep(tiled_map), new_particles(sum(SPLITS) * _PARTS), parts, steps, chosen)


@device
def _side(plan: FloorPlan, slot: int, side: int) -> tuple[int, float]:
    """A node's neighbour in the same room, or -1; and how far its cell reaches that way, in metres."""
    step_m = plan.spacing_m * (2 * (side % 2) - 1)
    x_m, y_m = plan.positions_m[slot, 0], plan.positions_m[slot, 1]
    if is_blocked(plan, slot, (x_m + step_m, y_m) if side < 2 else (x_m, y_m + step_m)):
        return -1, plan.spacing_m  # No other node stands for the strip along the wall.
    return plan.neighbours[slot, side], plan.spacing_m / 2.0


@device
def _slope(values: Singles, channel: int, before: int, value: float, after: int, kind: Any) -> float:
    """Change per lattice step. At a jump, where a path appears or vanishes, the smoother side counts."""
    back = value - values[before // TILE, channel, before % TILE] if before >= 0 else np.inf
    ahead = values[after // TILE, channel, after % TILE] - value if after >= 0 else np.inf
    if kind.is_angle:
        back = back - 360.0 * (int(back > 180) - int(back < -180))
        ahead = ahead - 360.0 * (int(ahead > 180) - int(ahead < -180))
    if abs(ahead - back) <= kind.step:
        return 0.5 * (ahead + back)
    smoother = back if abs(back) < abs(ahead) else ahead
    return smoother if min(before, after) >= 0 or abs(smoother) < 6.0 * kind.step else 0.0


@device
def _split(tiled_map: TiledMap, plan: FloorPlan, box: int, first: int, work: Workspace) -> bool:
    """Put a box's parts into the particles from `first`, and their fingerprints into `work.parts`.

    False if walls leave none of them free.
    """
    tiles = tiled_map.tiles
    particles = work.particles
    slot = work.particles.slot[box]
    depth = work.particles.depth[box]
    (west, west_m) = _side(plan, slot, 0)
    (east, east_m) = _side(plan, slot, 1)
    (south, south_m) = _side(plan, slot, 2)
    (north, north_m) = _side(plan, slot, 3)
    if depth:
        west_m = east_m = particles.half_x_m[box]
        south_m = north_m = particles.half_y_m[box]
    columns, rows = (ROWS, COLUMNS) if depth else (COLUMNS, ROWS)
    width_m = (west_m + east_m) / columns
    height_m = (south_m + north_m) / rows
    is_open = False
    for part in range(_PARTS):
        particles.x_m[first + part] = particles.x_m[box] - west_m + width_m * (part % columns + 0.5)
        particles.y_m[first + part] = particles.y_m[box] - south_m + height_m * (part // columns + 0.5)
        particles.half_x_m[first + part], particles.half_y_m[first + part] = width_m / 2.0, height_m / 2.0
        particles.slot[first + part] = slot
        particles.floor[first + part] = particles.floor[box]
        particles.depth[first + part] = depth + 1
        x_m, y_m = (
            particles.origin_m[0] + particles.x_m[first + part],
            particles.origin_m[1] + particles.y_m[first + part],
        )
        work.steps[0, part] = (x_m - plan.positions_m[slot, 0]) / plan.spacing_m
        work.steps[1, part] = (y_m - plan.positions_m[slot, 1]) / plan.spacing_m
        blocked = is_blocked(plan, slot, (x_m, y_m))
        work.parts.log_prior[0, part] = IMPOSSIBLE if blocked else tiles.log_prior[slot // TILE, slot % TILE]
        is_open |= not blocked
    for feature in range(len(tiled_map.model)):
        kind = tiled_map.model[feature]
        for channel in range(kind.first, kind.first + kind.variants * tiled_map.n_aps):
            value = tiles.values[slot // TILE, channel, slot % TILE]
            along_x = _slope(tiles.values, channel, west, value, east, kind) * load(work.steps[0])
            along_y = _slope(tiles.values, channel, south, value, north, kind) * load(work.steps[1])
            store(work.parts.values[0, channel], value + along_x + along_y)
            store(
                work.parts.weights[0, channel],
                tiles.weights[shared_tile(tiles.weights, slot // TILE), channel, slot % TILE],
            )
    for channel in range(tiles.reception.shape[1]):
        store(work.parts.reception[0, channel], tiles.reception[slot // TILE, channel, slot % TILE])
    return is_open


@device
def _choose(particles: Particles, count: int, depth: int, share: float, chosen: Ints) -> int:
    """List the boxes to split at this depth, heaviest first, and count them."""
    mass = total_mass(particles, count)
    found = 0
    for box in range(count):
        if particles.mass[box] > share / RIVALS * mass and particles.depth[box] == depth:
            place = found
            while place > 0 and particles.mass[chosen[place - 1]] < particles.mass[box]:
                chosen[place] = chosen[place - 1]
                place = place - 1
            chosen[place] = box
            found = min(found + 1, SPLITS[depth])
    return found if found and particles.mass[chosen[0]] > share * mass else 0


@device
def _refine(
    tiled_map: TiledMap, plan: FloorPlan, peak: float, share: float, count: int, work: Workspace
) -> int:
    """`peak` is the score of a density of 1. Returns the new number of particles."""
    particles = work.particles
    cell_size = 1.0
    for depth in range(len(SPLITS)):
        cell_size /= math.sqrt(_PARTS)
        for rank in range(_choose(particles, count, depth, share, work.chosen)):
            box = work.chosen[rank]
            if _split(tiled_map, plan, box, count, work):
                scores = score_tile(work.parts, 0, tiled_map.model, work.sweep.query, cell_size)
                particles.mass[box] = 0.0
                particles.density[box] = 0.0
                particles.depth[box] = WHOLE
                if highest(scores) > peak:
                    shrink = math.exp(peak - highest(scores))
                    peak = highest(scores)
                    for start in range(0, count, TILE):
                        store(particles.mass[start:], load(particles.mass[start:]) * shrink)
                        store(particles.density[start:], load(particles.density[start:]) * shrink)
                area = 4.0 * particles.half_x_m[count] * particles.half_y_m[count] / plan.spacing_m**2
                store(
                    particles.mass[count:], store(particles.density[count:], exp_below(scores, peak)) * area
                )
                count += _PARTS
            end_at(particles, count)
    return count


@kernel
def fix_block(
    tiled_map: TiledMap,
    plan: FloorPlan,
    readings: Singles,
    work: Workspace,
    found: tuple[Floats, Floats, Floats, Ints],
) -> None:
    """For each scan, fill in its FIX_COLUMNS, each feature's noise level, its evidence and its best slot."""
    out, levels, evidence, slots = found
    sweep = work.sweep
    particles = work.particles
    for scan in range(len(readings)):
        best, evidence[scan] = sweep_map(tiled_map, readings[scan], sweep)
        slots[scan] = best
        score_tile(tiled_map.tiles, best // TILE, tiled_map.model, sweep.query, 1.0)
        share = SPLIT_SHARE
        for feature in range(len(tiled_map.model)):
            levels[scan, feature] = residual_level(
                tiled_map.tiles, best, feature, tiled_map.model[feature], sweep
            )[0]
            if 0.0 < levels[scan, feature] < 1.2 * tiled_map.model[feature].step:
                share = EXACT_SHARE
        count = gather(plan, sweep, best, tiled_map.margin, particles)
        if plan.is_lattice:
            count = _refine(tiled_map, plan, sweep.peaks[best // TILE], share, count, work)
        floor, probability = likeliest_floor(particles, count)
        median_m = median(particles, count, floor, max(plan.spacing_m / _PARTS, 1e-3), _PRECISION)
        point_m = plausible(plan, particles, count, floor, median_m)
        out[scan, 0], out[scan, 1] = particles.origin_m[0] + point_m[0], particles.origin_m[1] + point_m[1]
        out[scan, 2] = floor
        out[scan, 3] = probability
        out[scan, 4] = max(radius_m(particles, count, point_m, _PRECISION), LEAST_RADIUS * plan.spacing_m)
