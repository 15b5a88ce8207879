"""The step of a path's field over an edge, given the whole path: one edge, or two in cascade."""

import math
from typing import NamedTuple

from raytrace.jit import device
from raytrace.kernels.layout import Geometry, Physics, Record, Records
from raytrace.kernels.packets import GRAZING_COSINE, field_of, leg_direction, set_field
from raytrace.kernels.slabs import project
from raytrace.kernels.utd import TURN_RAD, diffract, edge_basis, sheet_normal
from raytrace.kernels.vectors import Vector, along, column, cross, dot, larger, scaled, set_column, vector

_MIN_EDGE_GAP_M = 1e-4  # Two edges that meet in a corner have no path between them there.
_LIFT_RAD = 1e-11  # Off a face, to be on its open side. Well under the nudge, so as to cross no boundary.
_NO_LIFT = (0.0, 0.0, 0.0)


class Spread(NamedTuple):
    """How a path's wavefront spreads at one of its edges."""

    distance_m: float  # s s' / (s + s')
    amplitude: float
    lift: Vector  # The normal of the face along which the path runs from one edge to the next, or zero
    gap_m: float  # Between the edges


@device
def _shared_face(first: Record, second: Record, leaving: Vector, arriving: Vector) -> tuple[Vector, float]:
    """The open side of a face along which the ray between two edges runs, and the share that counts.

    The wave along a face holds its own reflection, so half counts. Along a sheet that is open on both
    sides, or on opposite sides at its two ends, this path is left out.
    """
    lift, share = _NO_LIFT, 1.0
    for edge, direction in ((first, leaving), (second, scaled(arriving, -1.0))):
        for sheet in range(2):
            normal = sheet_normal(edge, sheet)
            into_sheet = scaled(cross(normal, vector(edge.axis)), 1.0 - 2.0 * sheet)
            if abs(dot(direction, normal)) > GRAZING_COSINE or dot(direction, into_sheet) < 0.0:
                continue
            share = 0.5
            if edge.open_rad < TURN_RAD:
                if dot(lift, normal) < -0.5:
                    return _NO_LIFT, 0.0
                lift = normal
    leaves_face = larger(abs(dot(lift, leaving)), abs(dot(lift, arriving))) > GRAZING_COSINE
    return lift, 0.0 if leaves_face or (share < 1.0 and dot(lift, lift) == 0.0) else share


@device
def _spread(edges: Records, beams: Records, packet: Record, step: int, i: int) -> Spread:
    before_m, between_m, after_m = 0.0, 0.0, 0.0
    first_step, second_step = packet.edge_steps[0], packet.edge_steps[1]
    for leg in range(packet.steps + 1):
        length_m = packet.lengths_m[leg, i]
        before_m += length_m if leg < first_step else 0.0
        between_m += length_m if first_step <= leg < second_step else 0.0
        after_m += length_m if leg >= second_step else 0.0
    if second_step > packet.steps:
        return Spread(before_m * between_m / (before_m + between_m), 1.0, _NO_LIFT, 0.0)
    if between_m < _MIN_EDGE_GAP_M:
        return Spread(0.0, 0.0, _NO_LIFT, 0.0)

    # The wave from the first edge is astigmatic. How much depends on the twist between the two edges.
    between, second = beams[packet.route[second_step - 1]], beams[packet.route[second_step]]
    arriving = leg_direction(packet, second_step - 1, i)
    twist = dot(edge_basis(vector(between.axis), arriving)[0], edge_basis(vector(second.axis), arriving)[0])
    product_m2 = (before_m + between_m) * (between_m + after_m)
    focus = 1.0 - before_m * after_m * twist * twist / product_m2
    stretch = focus * product_m2 / (between_m * (before_m + between_m + after_m))
    outer_m = before_m if step == first_step else after_m
    first_edge, leaving = edges[beams[packet.route[first_step]].edge], leg_direction(packet, first_step, i)
    lift, share = _shared_face(first_edge, edges[second.edge], leaving, arriving)
    amplitude = share * math.sqrt(focus) if step == first_step else 1.0
    return Spread(stretch * outer_m * between_m / (outer_m + between_m), amplitude, lift, between_m)


@device
def diffract_packet(
    geometry: Geometry, physics: Physics, beams: Records, packet: Record, step: int, is_slope: bool
) -> bool:
    """Take each path's field over the edge at `step`. True if any runs along a face to its second edge.

    Such a path has a second term, slope diffraction: `is_slope` asks for that one. It takes each edge's
    derivative with the angle from the face, and 1 / jks.
    """
    edge, wavenumber_per_m = geometry.edges[beams[packet.route[step]].edge], physics.radio[0].wavenumber_per_m
    axis, is_first, has_slope = vector(edge.axis), step == packet.edge_steps[0], False
    for i in range(packet.count):
        spread = _spread(geometry.edges, beams, packet, step, i)
        is_lifted = dot(spread.lift, spread.lift) > 0.0
        has_slope |= is_lifted
        incoming, outgoing = column(packet.direction, i), leg_direction(packet, step, i)
        first, second, field = column(packet.first, i), column(packet.second, i), field_of(packet, i)
        soft, hard, _ = edge_basis(axis, incoming)
        field = (
            project(field, dot(first, soft), dot(second, soft)),
            project(field, dot(first, hard), dot(second, hard)),
        )
        set_column(packet.direction, i, outgoing)
        first, second, _ = edge_basis(axis, outgoing)
        set_column(packet.first, i, first)
        set_column(packet.second, i, second)
        total = (0j, 0j)
        for lifts in range(
            1, 2 + is_slope if spread.gap_m + spread.amplitude > 0.0 and is_lifted >= is_slope else 0
        ):
            if is_lifted and is_first:
                outgoing = along(outgoing, spread.lift, lifts * _LIFT_RAD - dot(outgoing, spread.lift))
            elif is_lifted:
                incoming = along(incoming, spread.lift, -lifts * _LIFT_RAD - dot(incoming, spread.lift))
            part = diffract(
                physics.coefficients,
                edge,
                field,
                incoming,
                outgoing,
                2.0 * wavenumber_per_m * spread.distance_m,
            )
            total = (part[0] - total[0], part[1] - total[1])
        factor = complex(spread.amplitude)
        if is_slope:
            factor *= (
                complex(0.0, -1.0 / (wavenumber_per_m * spread.gap_m + 1e-30)) / _LIFT_RAD
                if is_first
                else 1.0 / _LIFT_RAD
            )
        set_field(packet, i, (total[0] * factor, total[1] * factor))
    return has_slope
