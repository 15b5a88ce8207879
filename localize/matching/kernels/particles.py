"""A posterior as particles, each a weighted box, and the fix and the radius that sum it up.

The fix is the geometric median, which has the least expected error. The radius is that of the circle round it
which holds 90% of the weight. Light nodes are merged, so the cost does not grow with the map.
"""

import math
from typing import NamedTuple

import numpy as np

from localize.matching.kernels.crossing import Point
from localize.matching.kernels.floor_plan import FloorPlan, is_blocked
from localize.matching.kernels.scoring import TILE
from localize.matching.kernels.simd import (
    Singles,
    Vector,
    filled,
    highest,
    if_greater,
    larger,
    load,
    sqrt,
    store,
    total,
)
from localize.matching.kernels.sweep import Sweep, exp_below
from raytrace.jit import device, inlined, kernel
from scenes._support.arrays import Floats, Ints

CONFIDENCE = 0.9
SAMPLES = 256  # Nodes lighter than one in this many are merged, keeping their mass.
PLAUSIBLE = 0.05  # A fix has at least this much of the highest density.
WHOLE = 99  # The depth of a box that is not to be split.


class Precision(NamedTuple):
    """How long the median and the radius are searched for."""

    median_steps: int  # At most, counting the mean as the first.
    median_tolerance: float  # A step under this share of the particles' spread is the last.
    radius_steps: int


class Particles(NamedTuple):
    """Past the boxes in use, masses and densities are zero up to a whole number of vectors."""

    origin_m: Floats  # (2,). Positions count from here, so that float32 holds them.
    x_m: Singles
    y_m: Singles
    half_x_m: Singles
    half_y_m: Singles
    mass: Singles
    density: Singles
    floor: Singles
    distance_m: Singles  # Scratch.
    slot: Ints  # The node that a box belongs to.
    depth: Ints  # How often it was split.


def new_particles(parts: int) -> Particles:
    size = SAMPLES + parts + TILE
    return Particles(np.zeros(2), *np.zeros((8, size), np.float32), *np.zeros((2, size), np.int64))


def point_particles(points_m: Floats, masses: Floats) -> Particles:
    """Particles of no size on floor 0, at (n, 2) points that are near enough to (0, 0) for float32."""
    particles = new_particles(len(masses))
    count = len(masses)
    particles.x_m[:count], particles.y_m[:count] = points_m.T
    particles.mass[:count] = masses
    return particles


@device
def end_at(particles: Particles, count: int) -> int:
    store(particles.mass[count:], 0.0)
    store(particles.density[count:], 0.0)
    return count


@device
def gather(plan: FloorPlan, sweep: Sweep, best: int, margin: float, particles: Particles) -> int:
    """Turn a sweep's scores into densities, and those into particles. Returns their number."""
    peak = sweep.peaks[best // TILE]
    sums = filled(0.0)
    origin_x_m, origin_y_m = plan.positions_m[best, 0], plan.positions_m[best, 1]
    particles.origin_m[0], particles.origin_m[1] = origin_x_m, origin_y_m
    for tile in range(len(sweep.scores)):
        if sweep.peaks[tile] >= peak - margin:
            sums = sums + store(sweep.scores[tile], exp_below(load(sweep.scores[tile]), peak))
    quantum = total(sums) / SAMPLES
    pending = 0.0
    count = 0
    for tile in range(len(sweep.scores)):
        row = sweep.scores[tile]
        mass = total(load(row)) if sweep.peaks[tile] >= peak - margin else 0.0
        if pending + mass < quantum:
            pending += mass
            continue
        for i in range(TILE):
            is_heavy = row[i] >= quantum
            pending += 0.0 if is_heavy else row[i]
            if (is_heavy or pending >= quantum) and count < SAMPLES:
                slot = tile * TILE + i
                particles.x_m[count] = plan.positions_m[slot, 0] - origin_x_m
                particles.y_m[count] = plan.positions_m[slot, 1] - origin_y_m
                particles.half_x_m[count] = particles.half_y_m[count] = plan.spacing_m / 2.0
                particles.mass[count] = row[i] if is_heavy else quantum
                particles.density[count] = row[i]
                particles.slot[count] = slot
                particles.floor[count] = plan.floors[slot]
                particles.depth[count] = 0 if is_heavy else WHOLE
                pending -= 0.0 if is_heavy else quantum
                count += 1
    return end_at(particles, count)


@inlined
def _on_floor(values: Singles, particles: Particles, start: int, floor: float) -> Vector:
    steps = load(particles.floor[start:]) - floor
    return if_greater(steps * steps, 0.0, 0.0, load(values[start:]))


@inlined
def _squares_m2(particles: Particles, start: int, point_m: Point) -> Vector:
    x_m, y_m = load(particles.x_m[start:]) - point_m[0], load(particles.y_m[start:]) - point_m[1]
    return x_m * x_m + y_m * y_m


@device
def total_mass(particles: Particles, count: int) -> float:
    mass = filled(0.0)
    for start in range(0, count, TILE):
        mass = mass + load(particles.mass[start:])
    return total(mass)


@device
def likeliest_floor(particles: Particles, count: int) -> tuple[float, float]:
    """And its probability."""
    best = 0.0
    best_mass = -1.0
    floor = np.nan
    for box in range(count):
        if particles.floor[box] != floor:  # Boxes come floor by floor, but for the few that were split.
            floor = particles.floor[box]
            mass = filled(0.0)
            for start in range(0, count, TILE):
                mass = mass + _on_floor(particles.mass, particles, start, floor)
            if total(mass) > best_mass:
                best = floor
                best_mass = total(mass)
    return best, best_mass / total_mass(particles, count)


@device
def median(particles: Particles, count: int, floor: float, blur_m: float, precision: Precision) -> Point:
    """The point of least expected error, by Weiszfeld's iteration from the mean."""
    point_m = (0.0, 0.0)
    mass = 0.0
    for step in range(precision.median_steps):
        x_m = filled(0.0)
        y_m = filled(0.0)
        pulls = filled(0.0)
        for start in range(0, count, TILE):
            pull = _on_floor(particles.mass, particles, start, floor)
            if step:
                pull = pull / sqrt(_squares_m2(particles, start, point_m) + blur_m * blur_m)
            x_m, y_m = x_m + pull * load(particles.x_m[start:]), y_m + pull * load(particles.y_m[start:])
            pulls = pulls + pull
        weight = 1.0 * total(pulls)
        earlier_m = point_m
        point_m = (total(x_m) / weight, total(y_m) / weight)
        mass = mass if step else weight
        move_m2 = (point_m[0] - earlier_m[0]) ** 2 + (point_m[1] - earlier_m[1]) ** 2
        if step and math.sqrt(move_m2) < precision.median_tolerance * mass / weight:
            break
    return point_m


@device
def plausible(plan: FloorPlan, particles: Particles, count: int, floor: float, point_m: Point) -> Point:
    """The point itself, or the nearest likely place if it is in a wall or between rivals."""
    top = filled(0.0)
    for start in range(0, count, TILE):
        top = larger(top, _on_floor(particles.density, particles, start, floor))
    for start in range(0, count, TILE):
        density = _on_floor(particles.density, particles, start, floor)
        distance_m = sqrt(_squares_m2(particles, start, point_m))
        store(particles.distance_m[start:], if_greater(density, PLAUSIBLE * highest(top), distance_m, np.inf))
    nearest = 0
    for box in range(count):
        nearest = box if particles.distance_m[box] < particles.distance_m[nearest] else nearest
    is_near = particles.distance_m[nearest] <= (0.75 if plan.is_lattice else 2.0) * plan.spacing_m
    world_m = (particles.origin_m[0] + point_m[0], particles.origin_m[1] + point_m[1])
    if is_near and not is_blocked(plan, particles.slot[nearest], world_m):
        return point_m
    return 1.0 * particles.x_m[nearest], 1.0 * particles.y_m[nearest]


@device
def radius_m(particles: Particles, count: int, point_m: Point, precision: Precision) -> float:
    """Of the circle that holds CONFIDENCE of the mass, by bisection."""
    farthest_m = filled(0.0)
    for start in range(0, count, TILE):
        half_x_m, half_y_m = load(particles.half_x_m[start:]), load(particles.half_y_m[start:])
        spread_m2 = (half_x_m * half_x_m + half_y_m * half_y_m) * (1 / 3)
        distance_m = store(
            particles.distance_m[start:], sqrt(_squares_m2(particles, start, point_m) + spread_m2)
        )
        farthest_m = larger(farthest_m, if_greater(load(particles.mass[start:]), 0.0, distance_m, 0.0))
    low_m = 0.0
    high_m = 1.0 * highest(farthest_m)
    wanted = CONFIDENCE * total_mass(particles, count)
    for _ in range(precision.radius_steps):
        middle_m = (low_m + high_m) / 2.0
        held = filled(0.0)
        for start in range(0, count, TILE):
            held = held + if_greater(
                load(particles.distance_m[start:]), middle_m, 0.0, load(particles.mass[start:])
            )
        low_m, high_m = (middle_m, high_m) if total(held) < wanted else (low_m, middle_m)
    return high_m


@kernel
def find_median_m(particles: Particles, count: int, blur_m: float, precision: Precision) -> Point:
    """`median` of `point_particles`, for callers that are not compiled."""
    return median(particles, count, 0.0, blur_m, precision)


@kernel
def find_radius_m(particles: Particles, count: int, precision: Precision) -> float:
    """`radius_m` round (0, 0), for callers that are not compiled."""
    return radius_m(particles, count, (0.0, 0.0), precision)
