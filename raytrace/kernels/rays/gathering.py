"""What launched rays say of a receiver: the sums of the zones round it, and the routes to solve for it."""

import math

from raytrace.jit import double, inlined, kernel, unsigned
from raytrace.kernels.layout import NONE, Geometry, Record, Records
from raytrace.kernels.rays.records import EARLY_SLOTS, STRONG_SLOTS, Lattice
from raytrace.kernels.rays.walking import is_clear, place_on_axis, voxel_number
from raytrace.kernels.vectors import Vector, column, larger, vector

MOST_PARTS = 256  # That are read for one receiver
MOST_CANDIDATES = 500  # For one receiver
# A route is solved if it may have this share of its zone's power. A weaker one is often missed by the rays,
# so
# that taking out only those which were found would lose power.
_STRONG_SHARE = 0.02
_EARLY_RANGE = 10.0  # Of merit, below the earliest route: 5 m later, or 43 dB weaker
INDEX_BITS = 20  # Of a sorting key, below the hash of a route
_LEAST_SHARE = 0.04  # A zone with less of a say is left out, which saves solving its routes.
_LEAST_WEIGHT = 1e-4  # So that a receiver which sees only far zones still has one


@inlined
def _voxels_near(grid: Record, point_m: Vector, axis: int, reach: int) -> range:
    below = math.floor(place_on_axis(grid, point_m, axis) - 0.5)
    return range(max(below + 1 - reach, 0), min(below + 1 + reach, grid.shape[axis]))


@inlined
def _nearness(grid: Record, point_m: Vector, axis: int, index: int) -> float:
    return larger(1.0 - abs(place_on_axis(grid, point_m, axis) - 0.5 - index), _LEAST_WEIGHT)


@inlined
def _weigh_parts(
    geometry: Geometry,
    lattice: Lattice,
    lit: tuple[Records, float],
    point_m: Vector,
    reach: int,
    near: tuple[Records, Records],
) -> int:
    """List the parts round a receiver that it can see, with trilinear weights that add up to 1.

    `lit` holds the tallies and an intensity. If no zone has more than that, there are none.
    """
    grid, (parts, weights), count, total, is_lit = lattice.grid[0], near, 0, 0.0, False
    for x in _voxels_near(grid, point_m, 0, reach):
        for z in _voxels_near(grid, point_m, 2, reach):
            for y in _voxels_near(grid, point_m, 1, reach):
                voxel = voxel_number(grid, x, y, z)
                nearness = _nearness(grid, point_m, 0, x) * _nearness(grid, point_m, 1, y)
                nearness *= _nearness(grid, point_m, 2, z)
                for part in range(lattice.voxels[voxel].first_part, lattice.voxels[voxel + 1].first_part):
                    if count < MOST_PARTS:
                        parts[count], weights[count] = part, nearness * lattice.shapes[part].volume_m3
                        is_lit |= lit[0][lattice.parts[part].zone].sums[0] > lit[1]
                        count += 1
    if not is_lit or reach > 1:
        return count * is_lit
    most = 0.0
    for i in range(count):
        if is_clear(geometry, lattice, point_m, vector(lattice.shapes[parts[i]].centre_m), (NONE, NONE)):
            most = larger(most, weights[i])
        else:
            weights[i] = 0.0
    kept = 0
    for i in range(count):
        if weights[i] > 2.0 * _LEAST_SHARE * most:
            parts[kept], weights[kept] = parts[i], weights[i]
            total += weights[i]
            kept += 1
    for i in range(kept):
        weights[i] /= total
    return kept


@inlined
def _propose(found: tuple[Records, Records], first: int, count: int, turns: Records, turn: int) -> int:
    """The index of a route among a receiver's candidates, which start at `first`. A new one gets `count`."""
    (candidates, keys), route, index = found, turns[turn].route, first
    while index < count and candidates[unsigned(index)].route != route:
        index += 1
    if index == count:
        candidates[index].route, candidates[index].turn, candidates[index].share = route, turn, 0.0
        keys[index] = route >> unsigned(INDEX_BITS) << unsigned(INDEX_BITS) | unsigned(index)
    return index


@kernel
def gather(
    geometry: Geometry,
    lattice: Lattice,
    field: tuple[Records, Records, Records, float],
    receivers: tuple[Records, Records],
    reach: int,
    near: tuple[Records, Records],
    found: tuple[Records, Records, Records],
) -> int:
    """Fill `found` with the receivers' sums, their candidates, and keys that sort those by route.

    `field` holds the tallies, their slots, the log of turns, and an intensity that is not worth reading.
    `receivers` are a tile and the points of it to do. The sums leave out each zone's strong routes, and the
    candidates' shares say how much of each exact path stands in for them. With a `reach` of over one voxel,
    only candidates are wanted. They follow one direct path per point, and the number of all is returned.
    """
    (tallies, slots, turns, faintest), (tiles, points), (sums, candidates, keys) = field, receivers, found
    count = len(points)
    for point in points:
        first, point_m = count, column(tiles[0].points_m, point)
        for i in range(_weigh_parts(geometry, lattice, (tallies, faintest), point_m, reach, near)):
            zone, weight = lattice.parts[near[0][i]].zone, near[1][i]
            tally = tallies[zone]
            rest = (double(tally.sums[0]), double(tally.sums[1]), double(tally.sums[2]))
            for slot in slots[zone * STRONG_SLOTS : (zone + 1) * STRONG_SLOTS]:
                if slot.merit > _STRONG_SHARE * tally.sums[0] and count - first < MOST_CANDIDATES:
                    index = _propose((candidates, keys), first, count, turns, slot.turn)
                    candidates[index].share += weight
                    count += index == count
                    rest = (rest[0] - slot.own[0], rest[1] - slot.own[1], rest[2] - slot.own[2])
            for order in range(3):
                sums[order, point] += weight * larger(rest[order], 0.0)
            earliest = tally.early_merits[0]
            for early in range(1, EARLY_SLOTS):
                earliest = max(earliest, tally.early_merits[early])
            for early in range(EARLY_SLOTS):
                if (
                    tally.early_merits[early] > max(earliest - _EARLY_RANGE, 0.0)
                    and count - first < MOST_CANDIDATES
                ):
                    count += (
                        _propose((candidates, keys), first, count, turns, tally.early_turns[early]) == count
                    )
        for index in range(first, count):
            candidates[index].point = point
    return count
