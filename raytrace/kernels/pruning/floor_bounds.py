"""Bounds on rays that leave the AP's storey: by the decks that they cross, and by their fan until then.

A deck is a large level panel between the lowest and the highest. It usually takes more than any wall does.
"""

import math

from raytrace.jit import device, double, inlined, unsigned
from raytrace.kernels.em.slabs import bound_of_hit
from raytrace.kernels.geometry.beams import TOUCH_M, planes_at, source_ends_m
from raytrace.kernels.layout import (
    MAX_SLOPE,
    NONE,
    REFLECTED,
    SILENT,
    THROUGH,
    Geometry,
    Record,
    Records,
    Zbuffer,
)
from raytrace.kernels.packets import hit_panel, measure_leg, vertex_m, vertex_range_m
from raytrace.kernels.pruning.azb_queries import turned_weights, wave_at
from raytrace.kernels.pruning.polarised_bounds import heard_gain, without_slants
from raytrace.kernels.pruning.sectors import cell_of, ring_of
from raytrace.kernels.vectors import along, dot, larger, minus, smaller, vector

_ROUNDING_M = 1e-6
_FAR_M = 1e9

Stretch = tuple[float, float]


@inlined
def _covers(pieces: Records, panel: Record, u_m: Stretch, v_m: Stretch) -> bool:
    """Whether a panel whose pieces do not overlap holds all of a rectangle."""
    missing_m, inside = u_m[1] - u_m[0], False
    for piece in pieces[panel.first_piece : panel.end_piece]:
        start_m, end_m = larger(u_m[0], piece.u0_m) - piece.u0_m, smaller(u_m[1], piece.u1_m) - piece.u0_m
        low_m = piece.low_m + larger(piece.low_slope * start_m, piece.low_slope * end_m)
        high_m = piece.high_m + smaller(piece.high_slope * start_m, piece.high_slope * end_m)
        if start_m <= end_m and low_m <= v_m[0] + TOUCH_M and v_m[1] - TOUCH_M <= high_m:
            missing_m, inside = missing_m - (end_m - start_m), True
    return inside and missing_m <= TOUCH_M


@device
def _stops_beam(pieces: Records, deck: Record, sides: Records, beam: Record, targets_m: Records) -> bool:
    """Whether every ray of the beam crosses the deck on its way to a convex outline."""
    normal, u_m, v_m = vector(deck.normal), (_FAR_M, -_FAR_M), (_FAR_M, -_FAR_M)
    sense = math.copysign(1.0, deck.offset_m - dot(normal, source_ends_m(beam)[0]))
    for source_m in source_ends_m(beam):
        before_m = sense * (deck.offset_m - dot(normal, source_m))
        for corner in range(len(targets_m)):
            target_m = vector(targets_m[corner])
            after_m = sense * (dot(normal, target_m) - deck.offset_m)
            if before_m < _ROUNDING_M or after_m < -TOUCH_M:
                return False
            point_m = along(source_m, minus(target_m, source_m), before_m / (before_m + after_m))
            # Before its mirror, which is its first side, a beam is only an image.
            if (
                beam.sides
                and dot(vector(sides[beam.first_side].normal), point_m)
                < sides[beam.first_side].offset_m - TOUCH_M
            ):
                return False
            u, v = dot(vector(deck.u), point_m), dot(vector(deck.v), point_m)
            u_m, v_m = (smaller(u_m[0], u), larger(u_m[1], u)), (smaller(v_m[0], v), larger(v_m[1], v))
    return _covers(pieces, deck, u_m, v_m)


@device
def gain_through_decks(
    geometry: Geometry, bounds: Records, sides: Records, parent: Record, child: Record, targets_m: Records
) -> float:
    """A bound on the decks between a beam's start and its child's, which lies within a convex outline."""
    gain, before, after = 1.0, planes_at(geometry, parent), planes_at(geometry, child)
    for index in geometry.decks:
        deck = geometry.panels[index]
        is_end = deck.plane in before or deck.plane in after
        if deck.face != NONE and not is_end and _stops_beam(geometry.pieces, deck, sides, parent, targets_m):
            gain *= double(bounds[deck.face].most_through)
    return gain


@device
def _cross_decks(
    geometry: Geometry, bounds: Records, beams: Records, packet: Record, leg: int, heights_m: Stretch
) -> None:
    (low_m, high_m), is_measured = heights_m, False
    before = planes_at(geometry, beams[packet.route[leg]])
    after = planes_at(geometry, beams[packet.route[leg + 1]]) if leg < packet.steps else before
    for index in geometry.decks:
        deck = geometry.panels[index]
        if not low_m < deck.centre_m[2] < high_m or deck.plane in before or deck.plane in after:
            continue
        if not is_measured:
            measure_leg(packet, leg)
            is_measured = True
        for i in range(packet.count if hit_panel(geometry.pieces, deck, packet, leg) else 0):
            gain = bound_of_hit(bounds, packet.hit_code[i], THROUGH)
            packet.gain[i] *= gain
            packet.later_gain[i] *= gain


@device
def _leave_core(azb: Zbuffer, beam: Record, packet: Record, leg: int) -> None:
    """Bound the paths that leave the band's core on this leg, by the wave in the fan where they do."""
    band, fan = azb.band[0], azb.fans[max(beam.fan, 0)]
    for i in range(packet.count):
        start_m = vertex_m(packet, leg, i)
        step_m = minus(vertex_m(packet, leg + 1, i), start_m)
        limit_m = band.core_high_m if step_m[2] > 0.0 else band.core_low_m
        share = (limit_m - start_m[2]) / step_m[2]
        if not -_ROUNDING_M <= share * abs(step_m[2]) < abs(step_m[2]) - _ROUNDING_M:
            continue
        offset_m = minus(along(start_m, step_m, share), vector(beam.origin_m))
        slope = abs(step_m[2]) / math.sqrt(step_m[0] ** 2 + step_m[1] ** 2)
        if slope <= MAX_SLOPE and packet.gain[i] >= packet.cut_gain[i]:
            gain = 0.0
            if beam.fan != SILENT:
                ring = ring_of(fan, math.sqrt(offset_m[0] ** 2 + offset_m[1] ** 2))
                wave = wave_at(azb, fan, min(cell_of(fan, offset_m[:2]), fan.cells - 1), ring)
                gain = heard_gain(without_slants(wave, band.core_is_clear), turned_weights(band, beam, slope))
            packet.exit_gain[i] = beam.fan_gain * gain * packet.later_gain[i]


@device
def weigh_decks(geometry: Geometry, bounds: Records, azb: Zbuffer, beams: Records, packet: Record) -> None:
    """Tighten each path's bound by its decks, from the receiver backwards, before any leg is walked."""
    for i in range(packet.count):
        packet.exit_gain[i] = math.inf
    band, start_m = azb.band[0], vertex_range_m(packet, packet.steps + 1, 2)
    for leg in range(packet.steps, -1, -1):
        beam, end_m, start_m = beams[packet.route[leg]], start_m, vertex_range_m(packet, leg, 2)
        heights_m = smaller(start_m[0], end_m[0]), larger(start_m[1], end_m[1])
        _cross_decks(geometry, bounds, beams, packet, leg, heights_m)
        if beam.fan != NONE and (end_m[0] < band.core_low_m or end_m[1] > band.core_high_m):
            _leave_core(azb, beam, packet, leg)
        for i in range(packet.count if beam.panel != NONE else 0):
            packet.later_gain[i] *= bound_of_hit(bounds, packet.codes[unsigned(leg), i], REFLECTED)
    for i in range(packet.count):
        packet.gain[i] *= packet.exit_gain[i] >= packet.cut_gain[i]
