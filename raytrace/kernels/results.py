"""What becomes of a tile's paths: the final cut, sums per link, and each path's events."""

import numpy as np

from raytrace.jit import inlined, kernel, unsigned
from raytrace.kernels.layout import (
    DIFFRACTED,
    NONE,
    REFLECTED,
    SPEED_OF_LIGHT_M_PER_S,
    THROUGH,
    Geometry,
    Physics,
    Records,
    Scratch,
    Voxels,
)
from raytrace.kernels.packets import load_receivers, vertex_m
from raytrace.kernels.routes import find_corners, load_route
from raytrace.kernels.slabs import face_of, power
from raytrace.kernels.svp import find_crossings
from raytrace.kernels.vectors import along, larger, minus, put, smaller

_PHASE_STEPS = 1024
_PHASE_STEP_RAD = 2.0 * np.pi / _PHASE_STEPS
_PHASORS = np.exp(-1j * _PHASE_STEP_RAD * np.arange(_PHASE_STEPS))


@inlined
def _lagging_phasor(phase_rad: float) -> complex:
    """exp(-j phase) to 1e-10, several times as fast as sine and cosine."""
    steps = int(phase_rad * (1.0 / _PHASE_STEP_RAD))
    rest_rad = phase_rad - steps * _PHASE_STEP_RAD
    rest = complex(1.0 - 0.5 * rest_rad**2, rest_rad * (rest_rad**2 * (1.0 / 6.0) - 1.0))
    return _PHASORS[steps & (_PHASE_STEPS - 1)] * rest


@kernel
def finish_paths(radios: Records, tiles: Records, paths: Records) -> int:
    """Move the paths that reach their link's final cut to the front, add their flight, and count them."""
    radio, tile, count = radios[0], tiles[0], 0
    for path in paths:
        if power(path.amplitude) < tile.cut_gain[path.point]:
            continue
        path.amplitude *= _lagging_phasor(radio.wavenumber_per_m * path.length_m)
        delay_s = path.length_m * (1.0 / SPEED_OF_LIGHT_M_PER_S) + (path.delay_s if radio.wall_delay else 0.0)
        path.delay_s = larger(delay_s, tile.distances_m[path.point] * (1.0 / SPEED_OF_LIGHT_M_PER_S))
        paths[unsigned(count)] = path
        count += 1
    return count


@kernel
def sum_links(tiles: Records, paths: Records, links: Records) -> None:
    """`links` start as zeros, but for infinite first and second arrivals."""
    for index in range(len(paths)):
        path = paths[index]
        link, gain = links[path.point], power(path.amplitude)
        excess_s = path.delay_s - tiles[0].distances_m[path.point] * (1.0 / SPEED_OF_LIGHT_M_PER_S)
        link.field += path.amplitude
        link.gain += gain
        link.delay_s += excess_s
        link.gain_delay_s += gain * excess_s
        link.gain_delay_s2 += gain * excess_s * excess_s
        link.second_s = smaller(link.second_s, larger(link.first_s, excess_s))
        link.first_s = smaller(link.first_s, excess_s)
        link.count += 1
        if gain > link.strongest_gain:
            link.strongest_gain, link.strongest = gain, index
        if path.beam == 0 and path.transmissions == 0:
            link.line_of_sight = True


@kernel
def list_events(
    geometry: Geometry,
    voxels: Voxels,
    physics: Physics,
    beams: Records,
    tiles: Records,
    scratch: Scratch,
    paths: Records,
    events: Records,
) -> None:
    """Trace each path again, alone, and list its reflections, crossings and diffractions in order."""
    packet, crossings, count = scratch.packet[0], scratch.crossings, 0
    for path in paths:
        load_route(beams, int(path.beam), packet)
        packet.count, packet.point[0], packet.gain[0] = 1, path.point, np.inf
        load_receivers(tiles[0], packet)
        find_corners(geometry, physics.bounds, beams, packet)
        find_crossings(geometry, voxels, physics.bounds, beams, scratch)
        for leg in range(packet.steps + 1):
            start_m, end_m = vertex_m(packet, leg, 0), vertex_m(packet, leg + 1, 0)
            for slot in range(packet.first_crossing[leg], packet.first_crossing[leg + 1]):
                fraction = crossings[slot].fraction[0]
                put(events[count].point_m, along(start_m, minus(end_m, start_m), fraction))
                events[count].mechanism = THROUGH
                events[count].face = face_of(crossings[slot].code[0])
                count += 1
            if leg < packet.steps:
                put(events[count].point_m, end_m)
                events[count].mechanism = (
                    DIFFRACTED if beams[packet.route[leg + 1]].panel == NONE else REFLECTED
                )
                count += 1
