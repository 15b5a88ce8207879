"""The field of one path, from the AP's antenna through every slab and edge to the receiver's."""

import math
from typing import NamedTuple

from raytrace.jit import device, inlined, unsigned
from raytrace.kernels.antennas import radiate
from raytrace.kernels.layout import NONE, REFLECTED, THROUGH, Geometry, Physics, Record, Records, Scratch
from raytrace.kernels.packets import GRAZING_COSINE, vertex_m
from raytrace.kernels.routes import MIN_EDGE_GAP_M
from raytrace.kernels.slabs import Field, interact, power, project, times
from raytrace.kernels.svp import order_crossings
from raytrace.kernels.utd import TURN_RAD, diffract, edge_basis, sheet_normal
from raytrace.kernels.vectors import (
    Vector,
    along,
    cross,
    dot,
    larger,
    minus,
    mirrored,
    put,
    scaled,
    vector,
)

_LIFT_RAD = 1e-11  # Off a face, to be on its open side. Well under the nudge, so as to cross no boundary.
_NO_LIFT = (0.0, 0.0, 0.0)


class Spread(NamedTuple):
    """How a path's wavefront spreads, given its edges."""

    distances_m: tuple[float, float]  # s s' / (s + s') of each edge
    amplitude: float  # Relative to free space
    lift: Vector  # The normal of the face along which the path runs from one edge to the next, or zero
    gap_m: float  # Between the edges


@inlined
def _direction(packet: Record, leg: int, i: int) -> Vector:
    step_m = minus(vertex_m(packet, leg + 1, i), vertex_m(packet, leg, i))
    return scaled(step_m, 1.0 / packet.lengths_m[unsigned(leg), i])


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
def _spread(edges: Records, beams: Records, packet: Record, i: int) -> Spread:
    before_m, between_m, after_m, first_step, second_step = 0.0, 0.0, 0.0, 0, 0
    for leg in range(packet.steps + 1):
        beam, length_m = beams[packet.route[leg]], packet.lengths_m[leg, i]
        if beam.diffractions == 0:
            before_m += length_m
            first_step = leg + 1
        elif beam.diffractions == 1:
            between_m += length_m
            second_step = leg + 1
        else:
            after_m += length_m
    first_m = before_m * between_m / (before_m + between_m)
    if second_step > packet.steps:
        return Spread((first_m, 0.0), 1.0, _NO_LIFT, 0.0)
    if between_m < MIN_EDGE_GAP_M:
        return Spread((0.0, 0.0), 0.0, _NO_LIFT, 0.0)

    # The wave from the first edge is astigmatic. How much depends on the twist between the two edges.
    between, second = beams[packet.route[second_step - 1]], beams[packet.route[second_step]]
    direction = _direction(packet, second_step - 1, i)
    twist = dot(edge_basis(vector(between.axis), direction)[0], edge_basis(vector(second.axis), direction)[0])
    product_m2 = (before_m + between_m) * (between_m + after_m)
    focus = 1.0 - before_m * after_m * twist * twist / product_m2
    stretch = focus * product_m2 / (between_m * (before_m + between_m + after_m))
    distances_m = (stretch * first_m, stretch * between_m * after_m / (between_m + after_m))
    first_edge, leaving = edges[beams[packet.route[first_step]].edge], _direction(packet, first_step, i)
    lift, share = _shared_face(first_edge, edges[second.edge], leaving, direction)
    return Spread(distances_m, share * math.sqrt(focus), lift, between_m)


@device
def _diffract_along_face(
    coefficients: Records,
    edge: Record,
    field: Field,
    rays: tuple[Vector, Vector],
    two_k_distance: float,
    lifts: tuple[Vector, Vector],
    is_slope: bool,
) -> Field:
    """The field just off the face or, for slope diffraction, its derivative with the angle from the face."""
    incoming = along(rays[0], lifts[0], -dot(rays[0], lifts[0]) - _LIFT_RAD)
    outgoing = along(rays[1], lifts[1], -dot(rays[1], lifts[1]) + _LIFT_RAD)
    near = diffract(coefficients, edge, field, incoming, outgoing, two_k_distance)
    if not is_slope:
        return near
    incoming, outgoing = along(incoming, lifts[0], -_LIFT_RAD), along(outgoing, lifts[1], _LIFT_RAD)
    far = diffract(coefficients, edge, field, incoming, outgoing, two_k_distance)
    return times(far[0] - near[0], 1.0 / _LIFT_RAD), times(far[1] - near[1], 1.0 / _LIFT_RAD)


@inlined
def _follow(
    geometry: Geometry,
    physics: Physics,
    beams: Records,
    scratch: Scratch,
    i: int,
    spread: Spread,
    is_slope: bool,
    path: Record,
) -> complex:
    packet, crossings, coefficients = scratch.packet[0], scratch.crossings, physics.coefficients
    direction = _direction(packet, 0, i)
    put(path.departure, direction)
    length_m = dot(direction, vector(physics.radio[0].nudge_m))
    field, first, second = radiate(physics.antennas[0], direction)
    wall_delay_s, transmissions = 0.0, 0
    for leg in range(packet.steps + 1):
        length_m += packet.lengths_m[leg, i]
        count = order_crossings(crossings, packet, leg, i)
        transmissions += count
        for place in range(count):
            crossing = crossings[crossings[place].order]
            normal = vector(crossing.normal)
            tilt = (dot(normal, first), dot(normal, second), dot(normal, direction))
            field, delay_s = interact(coefficients, 2 * crossing.face[i] + THROUGH, field, tilt)
            wall_delay_s += delay_s
        if leg == packet.steps:
            break
        beam = beams[packet.route[leg + 1]]
        if beam.panel != NONE:
            normal = vector(geometry.panels[unsigned(beam.panel)].normal)
            tilt = (dot(normal, first), dot(normal, second), dot(normal, direction))
            field, delay_s = interact(coefficients, 2 * packet.faces[leg + 1, i] + REFLECTED, field, tilt)
            wall_delay_s += delay_s
            first, second, direction = (
                mirrored(first, normal),
                mirrored(second, normal),
                mirrored(direction, normal),
            )
            continue
        edge, outgoing = geometry.edges[beam.edge], _direction(packet, leg + 1, i)
        soft, hard, _ = edge_basis(vector(edge.axis), direction)
        field = (
            project(field, dot(first, soft), dot(second, soft)),
            project(field, dot(first, hard), dot(second, hard)),
        )
        two_k_distance = 2.0 * physics.radio[0].wavenumber_per_m * spread.distances_m[beam.diffractions - 1]
        if dot(spread.lift, spread.lift) == 0.0:
            field = diffract(coefficients, edge, field, direction, outgoing, two_k_distance)
        else:
            lifts = (_NO_LIFT, spread.lift) if beam.diffractions == 1 else (spread.lift, _NO_LIFT)
            field = _diffract_along_face(
                coefficients, edge, field, (direction, outgoing), two_k_distance, lifts, is_slope
            )
        first, second, _ = edge_basis(vector(edge.axis), outgoing)
        direction = outgoing

    arrival = scaled(direction, -1.0)
    put(path.arrival, arrival)
    path.length_m, path.delay_s, path.transmissions = length_m, wall_delay_s, transmissions
    pickup, theta, phi = radiate(physics.antennas[1], arrival)
    along_theta = project(field, dot(first, theta), dot(second, theta))
    return pickup[0] * along_theta + pickup[1] * project(field, dot(first, phi), dot(second, phi))


@device
def store_paths(
    geometry: Geometry, physics: Physics, beams: Records, scratch: Scratch, tile: Record, paths: Records
) -> None:
    """Append the packet's paths that reach their cut, and raise the cuts."""
    packet, radio = scratch.packet[0], physics.radio[0]
    beam_index = packet.route[packet.steps]
    peak_amplitude_m = math.sqrt(radio.peak_gain_m2)
    for i in range(packet.count):
        if packet.gain[i] < packet.cut_gain[i]:
            continue
        path, point = paths[unsigned(packet.paths)], packet.point[i]
        spread = Spread((0.0, 0.0), 1.0, _NO_LIFT, 0.0)
        if beams[beam_index].diffractions:
            spread = _spread(geometry.edges, beams, packet, i)
            if not spread.amplitude > 0.0:
                continue
        amplitude = 0j
        for term in range(1 if dot(spread.lift, spread.lift) == 0.0 else 2):
            part = _follow(geometry, physics, beams, scratch, i, spread, term == 1, path)
            amplitude += part * complex(0.0, -1.0 / (radio.wavenumber_per_m * spread.gap_m)) if term else part
        # By Fermat's principle, undoing the nudges changes the length only through the two ends.
        nudge_m = dot(_direction(packet, packet.steps, i), vector(tile.nudges_m[point]))
        path.length_m = larger(path.length_m - nudge_m, 0.0)
        path.amplitude = times(
            amplitude, spread.amplitude * peak_amplitude_m / larger(path.length_m, radio.near_field_m)
        )
        gain = power(path.amplitude)
        if gain >= tile.cut_gain[point]:
            tile.cut_gain[point] = larger(tile.cut_gain[point], gain * radio.range_ratio)
            path.beam, path.point = beam_index, point
            packet.paths += 1
