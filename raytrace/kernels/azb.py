"""The angular Z-buffer: how much power is left at any azimuth and range from a source or its image.

Between a floor and a ceiling, upright walls make tracing a problem in plan. A fan stands for all beams with
the same upright reflections. Its cells are slices of the azimuth in which rays leave the real source, so a
child's cell continues its parent's. Each cell marks the rings of range in which walls end, and lists a
bound on the wave behind each.

Walls take far more from vertical polarisation than from horizontal, so the bound keeps the two apart. That
needs the angle of incidence, and so it holds only for rays that stay in the band and are not steep.
"""

import math
from typing import NamedTuple

import numpy as np

from raytrace.jit import device, double, inlined, narrow, unsigned
from raytrace.kernels.bits import count_bits, lowest_bit
from raytrace.kernels.layout import (
    BOUND_BINS,
    CELLS,
    GROUP_SIZE,
    MAX_SLOPE,
    NO_ROOM,
    NONE,
    REFLECTED,
    RINGS,
    SILENT,
    SLOPE_BINS,
    THROUGH,
    Record,
    Records,
    Zbuffer,
)
from raytrace.kernels.slabs import bound_bin
from raytrace.kernels.vectors import Vector, larger, minus, smaller

Flat = tuple[float, float]  # A vector in plan

_PAD_RAD = 1e-4  # Cells overlap by this, which covers rounding and walls that are not quite upright.
_EDGE_ON_M = 1e-6
_ROUNDING_M = 1e-9
_FAR_M = 1e9
_SINE_PER_SLOPE = math.hypot(1.0, MAX_SLOPE) / MAX_SLOPE  # Relative to the steepest ray's


def _cell_limits() -> Records:
    """Unit vectors along each cell's clockwise and anticlockwise limit. This inverts `_cell_place`."""
    place = np.arange(CELLS + 1) * (4.0 / CELLS)
    y = np.where(place < 2.0, place - 1.0, 3.0 - place)
    angles_rad = np.arctan2(y, np.where(place < 2.0, 1.0, -1.0) * (1.0 - np.abs(y)))
    limits_rad = np.column_stack([angles_rad[:-1] - _PAD_RAD, angles_rad[1:] + _PAD_RAD])
    return np.stack([np.cos(limits_rad), np.sin(limits_rad)], axis=2)


_LIMITS = _cell_limits()


class Wave(NamedTuple):
    """Bounds on a wave's amplitude, spreading aside."""

    pure: float  # Of the part that has been vertical all along
    leaked: float  # Of the rest of the vertical part
    horizontal: float
    whole: float


class View(NamedTuple):
    """What places a point in a fan, as values: a loop that uses vectors must not read the record."""

    axes: tuple[Flat, Flat]
    first_cell: int
    start_m: float
    rings_per_m: float


class Sight(NamedTuple):
    """A wall as a fan's source sees it, in the axes of the real source."""

    normal: Flat  # Away from the source
    tangent: Flat
    distance_m: float
    foot_m: float  # The wall's u nearest to the source
    low_m: float  # The stretch of u that lies beyond the fan's mirror
    high_m: float
    first: int  # The fan's own cells that the wall enters
    end: int


@inlined
def _dot(a: Flat, b: Flat) -> float:
    return a[0] * b[0] + a[1] * b[1]


@inlined
def _flat(values: Records) -> Flat:
    return (values[0], values[1])


@inlined
def fan_view(fan: Record) -> View:
    return View((_flat(fan.axes[0]), _flat(fan.axes[1])), fan.first_cell, fan.start_m, fan.rings_per_m)


@inlined
def _unfolded(fan: Record, a: Flat) -> Flat:
    return (_dot(_flat(fan.axes[0]), a), _dot(_flat(fan.axes[1]), a))


@inlined
def _cell_place(a: Flat) -> int:
    """The cell of a direction, by a measure that grows with the angle and needs no arctangent."""
    share = a[1] / (abs(a[0]) + abs(a[1]) + 1e-300)
    return narrow((1.0 + share if a[0] >= 0.0 else 3.0 - share) * (CELLS / 4.0)) & (CELLS - 1)


@inlined
def _own_cells(fan: Record, clockwise: Flat, anticlockwise: Flat) -> tuple[int, int]:
    """The fan's cells between two directions under half a turn apart. A full fan's may pass CELLS."""
    first = (_cell_place(clockwise) - fan.first_cell) & (CELLS - 1)
    end = first + ((_cell_place(anticlockwise) - fan.first_cell - first) & (CELLS - 1)) + 1
    if fan.cells == CELLS or first < fan.cells:
        return first, end if fan.cells == CELLS else min(end, fan.cells + 0)
    return 0, min(end - CELLS, fan.cells + 0)


@inlined
def _sight(fan: Record, wall: Record) -> Sight:
    normal, tangent, source_m = _flat(wall.normal), _flat(wall.tangent), _flat(fan.source_m)
    distance_m, foot_m = wall.offset_m - _dot(normal, source_m), _dot(tangent, source_m)
    # Only the part beyond the mirror counts.
    slope = _dot(_flat(fan.outward), tangent)
    height_m = wall.offset_m * _dot(_flat(fan.outward), normal) - fan.mirror_m
    low_m, high_m = wall.low_m, wall.high_m
    if abs(slope) > 1e-12:
        cut_m = -height_m / slope
        low_m, high_m = (larger(low_m, cut_m), high_m) if slope > 0.0 else (low_m, smaller(high_m, cut_m))
    elif height_m < _EDGE_ON_M:
        high_m = low_m
    if distance_m < 0.0:
        normal, distance_m = (-normal[0], -normal[1]), -distance_m
    normal, tangent = _unfolded(fan, normal), _unfolded(fan, tangent)
    first, end = 0, 0
    if high_m > low_m and distance_m > _EDGE_ON_M:
        # Rounding must not make the two ends swap, so each stands a little farther out.
        start_m, stop_m = low_m - foot_m - _EDGE_ON_M, high_m - foot_m + _EDGE_ON_M
        a = (normal[0] * distance_m + tangent[0] * start_m, normal[1] * distance_m + tangent[1] * start_m)
        b = (normal[0] * distance_m + tangent[0] * stop_m, normal[1] * distance_m + tangent[1] * stop_m)
        turns_left = normal[0] * tangent[1] > normal[1] * tangent[0]
        first, end = _own_cells(fan, a if turns_left else b, b if turns_left else a)
    return Sight(normal, tangent, distance_m, foot_m, low_m, high_m, first, end)


@inlined
def _meet(azb: Zbuffer, wall: Record, sight: Sight, cell: int, mechanism: int) -> tuple[float, Wave]:
    """The range from which a wall counts in a cell, and bounds on what it does there.

    The bounds are those of a 2 x 2 matrix: vertical to vertical, across, horizontal to horizontal, and norm.
    """
    limits = _LIMITS[unsigned(cell & (CELLS - 1))]
    cosine, other_cosine = _dot(sight.normal, _flat(limits[0])), _dot(sight.normal, _flat(limits[1]))
    range_m = sight.distance_m / larger(cosine, sight.distance_m / _FAR_M)
    other_range_m = sight.distance_m / larger(other_cosine, sight.distance_m / _FAR_M)
    u_m = sight.foot_m + range_m * _dot(sight.tangent, _flat(limits[0]))
    other_u_m = sight.foot_m + other_range_m * _dot(sight.tangent, _flat(limits[1]))
    low_m, high_m = smaller(u_m, other_u_m), larger(u_m, other_u_m)
    is_open = (low_m < sight.low_m) | (high_m > sight.high_m)
    steepest = bound_bin(smaller(larger(larger(cosine, other_cosine), 0.0), 1.0))
    vertical, across, horizontal, whole = 0.0, 0.0, 0.0, 0.0
    for index in range(wall.first_span, wall.end_span):
        span = azb.spans[unsigned(index)]
        if span.high_m >= low_m:
            row = _load(azb.matrices[span.kind, unsigned(mechanism), steepest])
            vertical, across = larger(vertical, row[0]), larger(across, row[1])
            horizontal, whole = larger(horizontal, row[2]), larger(whole, row[3])
            is_open |= span.is_open
            if span.high_m > high_m:
                break
    near_m, far_m = smaller(range_m, other_range_m) * 0.999, larger(range_m, other_range_m) * 1.001
    if mechanism == REFLECTED:
        return near_m, Wave(vertical, across, horizontal, whole)
    return (
        (near_m, Wave(1.0, across, 1.0, 1.0))
        if is_open
        else (far_m, Wave(vertical, across, horizontal, whole))
    )


@inlined
def _after(wave: Wave, matrix: Wave) -> Wave:
    vertical, across, horizontal, norm = matrix
    pure, leaked = vertical * wave.pure, vertical * wave.leaked + across * wave.horizontal
    turned = across * (wave.pure + wave.leaked) + horizontal * wave.horizontal
    return Wave(pure, leaked, turned, norm * wave.whole)


@inlined
def _both(first: Wave, second: Wave) -> Wave:
    """A bound on two walls' matrices, in either order."""
    (vertical, across, horizontal, norm), (other_vertical, other_across, other_horizontal, other_norm) = (
        first,
        second,
    )
    twice = across * other_across
    once = larger(
        vertical * other_across + across * other_horizontal,
        other_vertical * across + other_across * horizontal,
    )
    return Wave(
        vertical * other_vertical + twice, once, horizontal * other_horizontal + twice, norm * other_norm
    )


@inlined
def _load(values: Records) -> Wave:
    return Wave(double(values[0]), double(values[1]), double(values[2]), double(values[3]))


@inlined
def _store(values: Records, wave: Wave) -> None:
    values[0], values[1], values[2], values[3] = wave


@inlined
def ring_of(fan: Record, range_m: float) -> int:
    return narrow(smaller(larger((range_m - fan.start_m) * fan.rings_per_m, 0.0), RINGS - 1.0))


@inlined
def _wave_at(azb: Zbuffer, fan: Record, own_cell: int, ring: int) -> Wave:
    cell = azb.cells[unsigned(fan.cell_start + (own_cell & (CELLS - 1)))]
    nearer = (unsigned(1) << unsigned(ring)) - unsigned(1)
    return _load(azb.waves[cell.first_wave + count_bits(cell.rings & nearer)])


@inlined
def _gain(wave: Wave) -> float:
    """Most power in a wave, whatever its polarisation."""
    return smaller(wave.whole**2, (wave.pure + wave.leaked) ** 2 + wave.horizontal**2)


@inlined
def _is_heard(fan: Record, wave: Wave, range_m: float) -> bool:
    return _gain(wave) >= fan.least_gain_per_m2 * (fan.lead_m + range_m) ** 2


@inlined
def _heard_gain(wave: Wave, weights: tuple[float, float, float, float]) -> float:
    """Most power that the receiver takes from a wave, given the most that it takes of each part."""
    amplitude = wave.pure * weights[0] + wave.leaked * weights[1] + wave.horizontal * weights[2]
    return smaller(amplitude, wave.whole * weights[3]) ** 2


@inlined
def _any_weights(band: Record) -> tuple[float, float, float, float]:
    return (band.pickup[0], band.pickup[0], band.pickup[1], 1.0)


@device
def _list_walls(azb: Zbuffer, fan: Record) -> None:
    """Enter each wall in the cells that it crosses, in the ring where it ends."""
    first_limit = _flat(_LIMITS[fan.first_cell, 0])
    last_limit = _flat(_LIMITS[(fan.first_cell + fan.cells - 1) & (CELLS - 1), 1])
    is_narrow = fan.cells < CELLS // 2 - 1
    for group_index in range(len(azb.groups)):
        group = azb.groups[group_index]
        centre_m, radius_m = _flat(group.centre_m), math.hypot(group.half_m[0], group.half_m[1])
        x_m, y_m = _unfolded(fan, (centre_m[0] - fan.source_m[0], centre_m[1] - fan.source_m[1]))
        inset_m = smaller(
            first_limit[0] * y_m - first_limit[1] * x_m, last_limit[1] * x_m - last_limit[0] * y_m
        )
        if _dot(_flat(fan.outward), centre_m) < fan.mirror_m - radius_m or (
            is_narrow and inset_m < -radius_m
        ):
            continue
        for wall in azb.walls[group_index * GROUP_SIZE : (group_index + 1) * GROUP_SIZE]:
            sight = _sight(fan, wall)
            for own_cell in range(sight.first, sight.end):
                lists = azb.lists[unsigned(own_cell & (CELLS - 1))]
                if not lists.is_heard:
                    continue
                range_m, matrix = _meet(azb, wall, sight, fan.first_cell + own_cell, THROUGH)
                ring = unsigned(ring_of(fan, range_m))
                if lists.rings >> ring & unsigned(1):
                    matrix = _both(matrix, _load(lists.matrices[ring]))
                _store(lists.matrices[ring], matrix)
                lists.rings |= unsigned(1) << ring


@device
def _fill(azb: Zbuffer, fan: Record, lists_walls: bool) -> None:
    """Write the fan's cells, from the wave that starts each in `azb.lists`."""
    band = azb.band[0]
    for own_cell in range(fan.cells):
        azb.lists[own_cell].rings = 0
    if lists_walls:
        _list_walls(azb, fan)
    for ring in range(RINGS):
        fan.heard_gain[ring] = 0.0
    fan.cell_start, fan.gain, ring_m = band.cells_used, 0.0, 1.0 / fan.rings_per_m
    for own_cell in range(fan.cells):
        lists, cell = azb.lists[own_cell], azb.cells[band.cells_used + own_cell]
        cell.first_wave, cell.rings = band.waves_used, lists.rings
        wave, range_m, left = _load(lists.wave), fan.start_m, lists.rings
        fan.gain = larger(fan.gain, _gain(wave))
        while True:
            _store(azb.waves[unsigned(band.waves_used)], wave)
            band.waves_used += 1
            if not left or not _is_heard(fan, wave, range_m):
                break
            ring = lowest_bit(left)
            left &= left - unsigned(1)
            fan.heard_gain[ring] = larger(double(fan.heard_gain[ring]), _heard_gain(wave, _any_weights(band)))
            wave, range_m = _after(wave, _load(lists.matrices[ring])), fan.start_m + (ring + 1.0) * ring_m
        cell.rings ^= left  # Walls behind which nothing is heard any more
        fan.heard_gain[RINGS - 1] = larger(
            double(fan.heard_gain[RINGS - 1]), _heard_gain(wave, _any_weights(band))
        )
    band.cells_used += fan.cells
    for ring in range(RINGS - 2, -1, -1):
        fan.heard_gain[ring] = larger(fan.heard_gain[ring], fan.heard_gain[ring + 1])


@inlined
def _has_room(azb: Zbuffer) -> bool:
    band = azb.band[0]
    has_cells = band.fans_used < len(azb.fans) and band.cells_used + CELLS <= len(azb.cells)
    return has_cells and band.waves_used + CELLS * (RINGS + 1) <= len(azb.waves)


@device
def source_fan(azb: Zbuffer, source_m: Vector, wave: Wave, least_gain_per_m2: float, lead_m: float) -> int:
    """A new fan all round the AP or an upright edge."""
    if not _has_room(azb):
        return NO_ROOM
    band = azb.band[0]
    fan = azb.fans[band.fans_used]
    fan.source_m[0], fan.source_m[1], _ = source_m
    fan.axes[0, 0], fan.axes[0, 1], fan.axes[1, 0], fan.axes[1, 1] = 1.0, 0.0, 0.0, 1.0
    fan.outward[0], fan.outward[1], fan.mirror_m = 0.0, 0.0, -1.0
    fan.first_cell, fan.cells, fan.wall, fan.first_child, fan.next_sibling = 0, CELLS, NONE, NONE, NONE
    for lists in azb.lists:
        _store(lists.wave, wave)
        lists.is_heard = True
    fan.start_m, fan.rings_per_m, fan.least_gain_per_m2, fan.lead_m = (
        0.0,
        band.rings_per_m,
        least_gain_per_m2,
        lead_m,
    )
    _fill(azb, fan, True)
    band.fans_used += 1
    return band.fans_used - 1


@device
def mirror_fan(
    azb: Zbuffer, parent_index: int, wall_index: int, least_gain_per_m2: float, lists_walls: bool
) -> int:
    """The fan that a wall reflects, made once. SILENT if none of it can reach the power floor."""
    band, parent, wall = azb.band[0], azb.fans[parent_index], azb.walls[wall_index]
    index = parent.first_child + 0
    while index != NONE and azb.fans[index].wall != wall_index:
        index = azb.fans[index].next_sibling + 0
    if index != NONE:
        return index
    if not _has_room(azb):
        return NO_ROOM
    sight = _sight(parent, wall)
    if sight.distance_m <= _EDGE_ON_M:
        return NONE
    fan, first, end, start_m = azb.fans[band.fans_used], 0, 0, _FAR_M
    fan.least_gain_per_m2, fan.lead_m = least_gain_per_m2, parent.lead_m
    for own_cell in range(sight.first, sight.end):
        range_m, matrix = _meet(azb, wall, sight, parent.first_cell + own_cell, REFLECTED)
        wave = _after(_wave_at(azb, parent, own_cell, ring_of(parent, range_m)), matrix)
        is_heard = _is_heard(fan, wave, range_m)
        first = first if end else own_cell
        end = own_cell + 1 if is_heard else end
        lists = azb.lists[unsigned(own_cell - first)]
        _store(lists.wave, wave)
        start_m = smaller(start_m, range_m)
        lists.is_heard = is_heard
    if not end:
        return SILENT

    normal = _flat(wall.normal)
    height_m = _dot(normal, _flat(parent.source_m)) - wall.offset_m
    facing = 1.0 if height_m > 0.0 else -1.0
    for axis in range(2):
        fan.source_m[axis] = parent.source_m[axis] - 2.0 * height_m * normal[axis]
        fan.outward[axis] = facing * normal[axis]
        turn = 2.0 * _dot(_flat(parent.axes[axis]), normal)
        fan.axes[axis, 0], fan.axes[axis, 1] = (
            parent.axes[axis, 0] - turn * normal[0],
            parent.axes[axis, 1] - turn * normal[1],
        )
    fan.mirror_m, fan.start_m, fan.rings_per_m = facing * wall.offset_m, start_m, band.rings_per_m
    fan.first_cell, fan.cells = (parent.first_cell + first) & (CELLS - 1), end - first
    fan.wall, fan.first_child, fan.next_sibling = wall_index, NONE, parent.first_child
    parent.first_child = band.fans_used
    _fill(azb, fan, lists_walls)
    band.fans_used += 1
    return band.fans_used - 1


@inlined
def least_range_m(beam: Record, centre_m: Vector, half_m: Vector) -> float:
    """From the beam's source to a box, in plan."""
    x_m = larger(abs(centre_m[0] - beam.origin_m[0]) - half_m[0], 0.0)
    y_m = larger(abs(centre_m[1] - beam.origin_m[1]) - half_m[1], 0.0)
    return math.sqrt(x_m * x_m + y_m * y_m)


@inlined
def holds_for(band: Record, beam: Record, range_m: float, z_m: float, half_height_m: float) -> bool:
    """Whether the beam's fan bounds all its rays to these heights, at this range or beyond."""
    is_in_band = (z_m - half_height_m >= band.low_m - _ROUNDING_M) & (
        z_m + half_height_m <= band.high_m + _ROUNDING_M
    )
    return is_in_band & (abs(z_m - beam.ap_z_m) + half_height_m <= MAX_SLOPE * (beam.lead_range_m + range_m))


@inlined
def gain_beyond(fan: Record, range_m: float) -> float:
    """Most that a receiver can hear anywhere in the fan, at this range or beyond."""
    return double(fan.heard_gain[unsigned(ring_of(fan, range_m))])


@inlined
def cell_of(fan: Record, offset_m: Flat) -> int:
    """The fan's own cell at this offset from its source. It may be past the fan's last."""
    return (_cell_place(_unfolded(fan, offset_m)) - fan.first_cell) & (CELLS - 1)


@device
def weigh_slopes(band: Record, bounds: Records, beam: Record, packet: Record) -> None:
    """Per bin of a ray's slope, the most of each part of a wave that survives the floors and is picked up.

    Upright walls turn polarisation in proportion to the slope, and the fan allows for the steepest. A part
    that was sent vertical is turned twice on its way to `leaked`.
    """
    is_vertical = beam.diffractions == 0 and band.sent[1] == 0.0
    weights = packet.slope_weights
    for slope in range(SLOPE_BINS):
        turn = smaller((slope + 1.0) * (_SINE_PER_SLOPE / BOUND_BINS), 1.0)
        weights[0, slope], weights[3, slope] = band.pickup[0], 1.0
        weights[1, slope] = band.pickup[0] * turn * (turn if is_vertical else 1.0)
        weights[2, slope] = band.pickup[1] * (turn if is_vertical else 1.0)
    for level in range(packet.levels):
        amplitudes = bounds[packet.level_faces[level]].level_amplitude
        for part in range(4):
            for slope in range(SLOPE_BINS):
                weights[part, slope] *= amplitudes[min(part, 1), slope]


@inlined
def gain_at(azb: Zbuffer, fan: Record, own_cell: int, ring: int, weights: Records, slope: int) -> float:
    """Most that a receiver can hear there. Past the fan's last cell that is nothing: any answer will do."""
    wave = _wave_at(azb, fan, min(own_cell, fan.cells - 1), ring)
    return _heard_gain(wave, (weights[0, slope], weights[1, slope], weights[2, slope], weights[3, slope]))


@device
def gain_on_line(azb: Zbuffer, fan: Record, start_m: Vector, end_m: Vector, range_m: float) -> float:
    """Most power that reaches any part of a line, which is nowhere nearer than the range."""
    source_m = (fan.source_m[0], fan.source_m[1], 0.0)
    a, b = _unfolded(fan, minus(start_m, source_m)[:2]), _unfolded(fan, minus(end_m, source_m)[:2])
    if a[0] * b[1] < a[1] * b[0]:
        a, b = b, a
    # As in `_sight`, the ends stand a little farther out.
    a, b = (a[0] + 1e-9 * a[1], a[1] - 1e-9 * a[0]), (b[0] - 1e-9 * b[1], b[1] + 1e-9 * b[0])
    first, end = _own_cells(fan, a, b)
    gain = 0.0
    for own_cell in range(first, end):
        gain = larger(gain, _gain(_wave_at(azb, fan, own_cell, ring_of(fan, range_m))))
    return gain
