"""Two edges on one path: how the wave spreads between them, and whether it runs along a face."""

import math

from raytrace.jit import device
from raytrace.kernels.layout import Record, Records
from raytrace.kernels.packets import GRAZING_COSINE, leg_direction
from raytrace.kernels.utd import TURN_RAD, edge_basis, sheet_normal
from raytrace.kernels.vectors import Vector, cross, dot, larger, scaled, vector

_MIN_EDGE_GAP_M = 1e-4  # Two edges that meet in a corner have no path between them there.
_NO_LIFT = (0.0, 0.0, 0.0)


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
def cascade(edges: Records, beams: Records, packet: Record, i: int) -> tuple[float, float, Vector]:
    """A factor on both edges' distance parameters, one on the amplitude, and the normal of a shared face."""
    before_m, between_m, after_m = packet.stages_m[0, i], packet.stages_m[1, i], packet.stages_m[2, i]
    if between_m < _MIN_EDGE_GAP_M:
        return 1.0, 0.0, _NO_LIFT
    # The wave from the first edge is astigmatic. How much depends on the twist between the two edges.
    first_step, second_step = packet.edge_steps[0], packet.edge_steps[1]
    between, second = beams[packet.route[second_step - 1]], beams[packet.route[second_step]]
    arriving = leg_direction(packet, second_step - 1, i)
    twist = dot(edge_basis(vector(between.axis), arriving)[0], edge_basis(vector(second.axis), arriving)[0])
    product_m2 = (before_m + between_m) * (between_m + after_m)
    focus = 1.0 - before_m * after_m * twist * twist / product_m2
    first_edge, leaving = edges[beams[packet.route[first_step]].edge], leg_direction(packet, first_step, i)
    lift, share = _shared_face(first_edge, edges[second.edge], leaving, arriving)
    return focus * product_m2 / (between_m * (before_m + between_m + after_m)), share * math.sqrt(focus), lift
