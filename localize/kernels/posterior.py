"""From a scan's scores at the nodes to a fix and its radius.

The posterior becomes a cloud of weighted boxes. The heaviest are split, and scored again on the map as it
slopes there, so the fix is finer than the grid wherever the scan allows it.
"""

import math
from typing import NamedTuple

import numpy as np

from localize.kernels.floor_plan import Layout, Point, is_blocked
from localize.kernels.scoring import IMPOSSIBLE, TILE, Query, Singles, Tiles, score_tile
from localize.kernels.sweep import Atlas, Sweep, new_sweep, residual_level, sweep_map
from localize.kernels.vector_math import f32, fast_decay
from raytrace.jit import device, kernel
from scenes.arrays import Floats, Ints

COVERAGE = 0.9
SAMPLES = 512  # Nodes lighter than one in this many are merged, keeping their mass.
SPLIT = 4  # Parts along each side of a box.
SPLIT_SHARE = 0.02  # A box is split only if it has this much of the mass,
RIVAL_SHARE = 0.002  # or, once one node is split, this much.
PLAUSIBLE = 0.05  # A fix has at least this much of the highest density.
LEAST_RADIUS = 0.125  # In lattice steps. The map between nodes is not known any better.
_ROUNDS = (3, 2)  # Tiles of parts at most, of nodes and then of their parts.
_CAPACITY = SAMPLES + 2 + sum(_ROUNDS) * TILE
_MEDIAN_STEPS = 12
_MEDIAN_TOLERANCE = 0.01  # Of the cloud's size.
_RADIUS_BINS = 256
FIX_COLUMNS = ("x_est", "y_est", "floor_est", "floor_probability", "radius_m")


class Cloud(NamedTuple):
    x_m: Floats
    y_m: Floats
    half_x_m: Floats
    half_y_m: Floats
    mass: Floats
    density: Floats
    distance_m: Floats
    slot: Ints  # The node that a box belongs to.
    depth: Ints  # How often it was split.


class Workspace(NamedTuple):
    cloud: Cloud
    parts: Tiles  # One tile.
    sweep: Sweep
    bins: Floats


def new_workspace(atlas: Atlas) -> Workspace:
    cloud = Cloud(*np.zeros((7, _CAPACITY)), *np.zeros((2, _CAPACITY), dtype=np.int64))
    shape = (1, *atlas.nodes.centres.values.shape[1:])
    parts = Tiles(np.ones(shape, f32), np.ones(shape, f32), np.zeros((1, TILE), f32))
    return Workspace(cloud, parts, new_sweep(atlas), np.zeros(_RADIUS_BINS))


@device
def _total(masses: Floats) -> float:
    total = 0.0
    for mass in masses:
        total += mass
    return total


@device
def _gather(layout: Layout, peak: f32, margin: float, work: Workspace) -> int:
    """Turn the sweep's scores into densities, and those into a cloud. Returns its size."""
    cloud, sums, scores, peaks = work.cloud, work.bins[:TILE], work.sweep.scores, work.sweep.peaks
    sums[:] = 0
    for tile in range(len(scores)):
        row = scores[tile]
        for i in range(len(row) if peaks[tile] >= peak - margin else 0):
            row[i] = fast_decay(peak - row[i])
            sums[i] += row[i]
    quantum, pending, count = _total(sums) / SAMPLES * 1.0001, 0.0, 0
    for tile in range(len(scores)):
        row = scores[tile]
        for i in range(len(row) if peaks[tile] >= peak - margin else 0):
            is_heavy = row[i] >= quantum
            pending += 0.0 if is_heavy else row[i]
            if (is_heavy or pending >= quantum) and count < SAMPLES:
                slot = tile * TILE + i
                cloud.x_m[count], cloud.y_m[count] = layout.positions_m[slot, 0], layout.positions_m[slot, 1]
                cloud.half_x_m[count] = cloud.half_y_m[count] = layout.spacing_m / 2.0
                cloud.mass[count], cloud.density[count] = row[i] if is_heavy else quantum, row[i]
                cloud.slot[count], cloud.depth[count] = slot, 0 if is_heavy else len(_ROUNDS)
                pending -= 0.0 if is_heavy else quantum
                count += 1
    return count


@device
def _side(layout: Layout, slot: int, side: int) -> tuple[int, float]:
    """A node's neighbour in the same room, or -1; and how far its cell reaches that way, in steps."""
    step_m = layout.spacing_m * (2 * (side % 2) - 1)
    x_m, y_m = layout.positions_m[slot, 0], layout.positions_m[slot, 1]
    if is_blocked(layout, slot, (x_m + step_m, y_m) if side < 2 else (x_m, y_m + step_m)):
        return -1, 1.0  # No other node stands for the strip along the wall.
    return layout.neighbours[slot, side], 0.5


@device
def _slope(values: Singles, channel: int, slots: tuple[int, int, int], step: f32, period: f32) -> f32:
    """Change per lattice step. At a jump, where a path appears or vanishes, the smoother side counts."""
    before, here, after = slots
    value = values[here // TILE, channel, here % TILE]
    back = value - values[before // TILE, channel, before % TILE] if before >= 0 else f32(np.inf)
    ahead = values[after // TILE, channel, after % TILE] - value if after >= 0 else f32(np.inf)
    back -= period * np.rint(back / period) if before >= 0 else f32(0)
    ahead -= period * np.rint(ahead / period) if after >= 0 else f32(0)
    if abs(ahead - back) <= step:
        return f32(0.5) * (ahead + back)
    smoother = back if abs(back) < abs(ahead) else ahead
    return smoother if min(before, after) >= 0 or abs(smoother) < 6 * step else f32(0)


@device
def _split(atlas: Atlas, layout: Layout, box: int, first: int, lane: int, work: Workspace) -> None:
    """Put a box's parts into the cloud from `first`, and their fingerprints into the tile from `lane`."""
    tiles, cloud, slot, spacing_m = atlas.nodes.centres, work.cloud, work.cloud.slot[box], layout.spacing_m
    (west, to_west), (east, to_east) = _side(layout, slot, 0), _side(layout, slot, 1)
    (south, to_south), (north, to_north) = _side(layout, slot, 2), _side(layout, slot, 3)
    left_m, width_m = cloud.x_m[box] - cloud.half_x_m[box], 2.0 * cloud.half_x_m[box]
    bottom_m, height_m = cloud.y_m[box] - cloud.half_y_m[box], 2.0 * cloud.half_y_m[box]
    if cloud.depth[box] == 0:
        left_m, width_m = cloud.x_m[box] - to_west * spacing_m, (to_west + to_east) * spacing_m
        bottom_m, height_m = cloud.y_m[box] - to_south * spacing_m, (to_south + to_north) * spacing_m
    steps_x, steps_y = work.sweep.spare[: SPLIT**2], work.sweep.spare[SPLIT**2 :]
    is_open = False
    for part in range(SPLIT**2):
        x_m = left_m + width_m * (part % SPLIT + 0.5) / SPLIT
        y_m = bottom_m + height_m * (part // SPLIT + 0.5) / SPLIT
        cloud.x_m[first + part], cloud.y_m[first + part] = x_m, y_m
        cloud.half_x_m[first + part], cloud.half_y_m[first + part] = width_m / SPLIT / 2, height_m / SPLIT / 2
        cloud.slot[first + part], cloud.depth[first + part] = slot, cloud.depth[box] + 1
        steps_x[part] = (x_m - layout.positions_m[slot, 0]) / spacing_m
        steps_y[part] = (y_m - layout.positions_m[slot, 1]) / spacing_m
        blocked = is_blocked(layout, slot, (x_m, y_m))
        work.parts.log_prior[0, lane + part] = (
            IMPOSSIBLE if blocked else tiles.log_prior[slot // TILE, slot % TILE]
        )
        is_open |= not blocked
    cloud.depth[box] = len(_ROUNDS)
    if is_open:
        cloud.mass[box] = cloud.density[box] = 0.0
    for kind in atlas.model:
        step, period = kind.step, kind.period
        for channel in range(kind.first, kind.first + kind.variants * atlas.n_aps):
            slope_x = _slope(tiles.values, channel, (west, slot, east), step, period)
            slope_y = _slope(tiles.values, channel, (south, slot, north), step, period)
            value = tiles.values[slot // TILE, channel, slot % TILE]
            weight = tiles.weights[slot // TILE, channel, slot % TILE]
            for part in range(SPLIT**2):
                work.parts.values[0, channel, lane + part] = (
                    value + slope_x * steps_x[part] + slope_y * steps_y[part]
                )
                work.parts.weights[0, channel, lane + part] = weight


@device
def _heaviest(cloud: Cloud, count: int, depth: int, least_mass: float) -> int:
    found = -1
    for box in range(count):
        if cloud.mass[box] > least_mass and cloud.depth[box] == depth:
            found, least_mass = box, cloud.mass[box]
    return found


@device
def _refine(atlas: Atlas, layout: Layout, query: Query, peak: f32, count: int, work: Workspace) -> int:
    """Split the heaviest boxes, a tile of parts at a time. Returns the cloud's new size."""
    cloud = work.cloud
    for depth in range(len(_ROUNDS)):
        # Shares are of the mass before any split, so a box that turns out well does not shut out its rivals.
        total = _total(cloud.mass[:count])
        if _heaviest(cloud, count, depth, SPLIT_SHARE * total) < 0:
            break
        for _ in range(_ROUNDS[depth]):
            parts = 0
            while parts < TILE:
                box = _heaviest(cloud, count, depth, RIVAL_SHARE * total)
                if box < 0:
                    break
                _split(atlas, layout, box, count + parts, parts, work)
                parts += SPLIT**2
            if parts == 0:
                break
            finer = Query(query.readings, query.cutoffs, float(SPLIT) ** -(depth + 1))
            score_tile(work.parts, 0, atlas.model, finer, work.sweep.lanes, work.sweep.spare)
            for part in range(parts):
                density = math.exp(min(np.float64(work.sweep.spare[part]) - peak, 600.0))
                area = 4.0 * cloud.half_x_m[count] * cloud.half_y_m[count] / layout.spacing_m**2
                cloud.density[count], cloud.mass[count] = density, density * area
                count += 1
    return count


@device
def _likeliest_floor(layout: Layout, cloud: Cloud, count: int) -> tuple[int, float]:
    best, best_mass = 0, -1.0
    floor, top = layout.floors[0], layout.floors[-1]
    while True:
        mass, following = 0.0, top
        for box in range(count):
            own = layout.floors[cloud.slot[box]]
            mass += cloud.mass[box] if own == floor else 0.0
            following = min(following, own) if own > floor else following
        if mass > best_mass:
            best, best_mass = floor, mass
        if floor == top:
            return best, best_mass / _total(cloud.mass[:count])
        floor = following


@device
def _measure(cloud: Cloud, count: int, point_m: Point, blur_m: float) -> None:
    x_m, y_m, distance_m = cloud.x_m, cloud.y_m, cloud.distance_m
    for box in range(count):
        distance_m[box] = math.sqrt((x_m[box] - point_m[0]) ** 2 + (y_m[box] - point_m[1]) ** 2 + blur_m**2)


@device
def _median(layout: Layout, cloud: Cloud, count: int, floor: int) -> Point:
    """The point of least expected error, by Weiszfeld's iteration from the mean."""
    point_m = (0.0, 0.0)
    cloud.distance_m[:count] = 1e-9
    mass = _total(cloud.mass[:count])
    for _ in range(_MEDIAN_STEPS):
        x_m, y_m, total = 0.0, 0.0, 0.0
        for box in range(count):
            pull = cloud.mass[box] / cloud.distance_m[box] if layout.floors[cloud.slot[box]] == floor else 0.0
            x_m, y_m, total = x_m + pull * cloud.x_m[box], y_m + pull * cloud.y_m[box], total + pull
        is_still = (
            math.hypot(x_m / total - point_m[0], y_m / total - point_m[1]) < _MEDIAN_TOLERANCE * mass / total
        )
        point_m = (x_m / total, y_m / total)
        if is_still:
            break
        _measure(cloud, count, point_m, max(layout.spacing_m / SPLIT ** len(_ROUNDS), 1e-3))
    return point_m


@device
def _plausible(layout: Layout, cloud: Cloud, count: int, floor: int, point_m: Point) -> Point:
    """The point itself, or the nearest likely place, if it is in a wall or between rivals."""
    _measure(cloud, count, point_m, 0.0)
    highest = 0.0
    for box in range(count):
        highest = max(highest, cloud.density[box]) if layout.floors[cloud.slot[box]] == floor else highest
    nearest = -1
    for box in range(count):
        is_likely = cloud.density[box] >= PLAUSIBLE * highest and layout.floors[cloud.slot[box]] == floor
        if is_likely and (nearest < 0 or cloud.distance_m[box] < cloud.distance_m[nearest]):
            nearest = box
    slot = cloud.slot[nearest]
    is_near = layout.spacing_m == 0.0 or cloud.distance_m[nearest] <= 0.75 * layout.spacing_m
    if is_near and not is_blocked(layout, slot, point_m):
        return point_m
    return cloud.x_m[nearest], cloud.y_m[nearest]


@device
def _radius_m(cloud: Cloud, count: int, point_m: Point, bins: Floats) -> float:
    """Of the circle that holds COVERAGE of the mass, from histograms that close in on it."""
    _measure(cloud, count, point_m, 0.0)
    width_m = 1e-6
    for box in range(count):
        spread_m2 = (cloud.half_x_m[box] ** 2 + cloud.half_y_m[box] ** 2) / 3.0
        cloud.distance_m[box] = math.sqrt(cloud.distance_m[box] ** 2 + spread_m2)
        width_m = max(width_m, cloud.distance_m[box])
    wanted, low_m = COVERAGE * _total(cloud.mass[:count]), 0.0
    for _ in range(2):
        width_m /= len(bins)
        bins[:] = 0.0
        for box in range(count):
            bins[int(min(max((cloud.distance_m[box] - low_m) / width_m, 0.0), len(bins) - 1))] += cloud.mass[
                box
            ]
        held, index = bins[0], 0
        while held < wanted and index < len(bins) - 1:
            index += 1
            held += bins[index]
        low_m += index * width_m
    return low_m + width_m


@kernel
def fix_block(
    atlas: Atlas, layout: Layout, readings: Singles, work: Workspace, out: Floats, levels: Floats
) -> None:
    """Fill rows of FIX_COLUMNS, and each feature's noise level at the best node."""
    tiles, model, sweep, cloud = atlas.nodes.centres, atlas.model, work.sweep, work.cloud
    for scan in range(len(readings)):
        best = sweep_map(atlas, readings[scan], sweep)
        query, peak = Query(readings[scan], sweep.cutoffs, 1.0), sweep.peaks[best // TILE]
        score_tile(tiles, best // TILE, model, query, sweep.lanes, sweep.spare)
        for feature in range(len(model)):
            levels[scan, feature] = residual_level(tiles, best, feature, model[feature], query, sweep)[0]
        count = _gather(layout, peak, atlas.margin, work)
        if layout.spacing_m > 0.0:
            count = _refine(atlas, layout, query, peak, count, work)
        floor, probability = _likeliest_floor(layout, cloud, count)
        point_m = _plausible(layout, cloud, count, floor, _median(layout, cloud, count, floor))
        out[scan, 0], out[scan, 1], out[scan, 2], out[scan, 3] = point_m[0], point_m[1], floor, probability
        out[scan, 4] = max(_radius_m(cloud, count, point_m, work.bins), LEAST_RADIUS * layout.spacing_m)
