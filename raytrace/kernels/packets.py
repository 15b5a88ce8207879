"""A packet: the paths of one beam to neighbouring receivers, side by side so that loops use vectors."""

from raytrace.jit import device, finite, inlined, unsigned
from raytrace.kernels.layout import LANES, NO_SLAB, Record, Records
from raytrace.kernels.slabs import Field, bound_bin
from raytrace.kernels.vectors import Vector, along, column, dot, minus, norm, scaled, smaller, vector

# A ray flatter than this runs along the plane and does not meet it. Only the nudge tilts it at all.
GRAZING_COSINE = 1e-5
_NOWHERE_M = 1e30


@inlined
def lanes(packet: Record) -> int:
    """The count, rounded up. The spare lanes repeat the last path."""
    return (packet.count + LANES - 1) & -LANES


@inlined
def vertex_m(packet: Record, step: int, i: int) -> Vector:
    row = unsigned(step)
    return (packet.vertices_m[row, 0, i], packet.vertices_m[row, 1, i], packet.vertices_m[row, 2, i])


@inlined
def set_vertex(packet: Record, step: int, i: int, point_m: Vector) -> None:
    row = unsigned(step)
    packet.vertices_m[row, 0, i], packet.vertices_m[row, 1, i], packet.vertices_m[row, 2, i] = point_m


@inlined
def leg_direction(packet: Record, leg: int, i: int) -> Vector:
    step_m = minus(vertex_m(packet, leg + 1, i), vertex_m(packet, leg, i))
    return scaled(step_m, 1.0 / packet.lengths_m[unsigned(leg), i])


@inlined
def field_of(packet: Record, i: int) -> Field:
    return complex(packet.field[0, i], packet.field[1, i]), complex(packet.field[2, i], packet.field[3, i])


@inlined
def set_field(packet: Record, i: int, field: Field) -> None:
    packet.field[0, i], packet.field[1, i] = field[0].real, field[0].imag
    packet.field[2, i], packet.field[3, i] = field[1].real, field[1].imag


@device
def load_receivers(tile: Record, packet: Record) -> None:
    for i in range(lanes(packet)):
        point = packet.point[unsigned(min(i, packet.count - 1))]
        set_vertex(packet, packet.steps + 1, i, column(tile.points_m, point))
        packet.cut_gain[i] = tile.cut_gain[point]


@device
def measure_leg(packet: Record, leg: int) -> None:
    for i in range(lanes(packet)):
        packet.lengths_m[unsigned(leg), i] = norm(
            minus(vertex_m(packet, leg + 1, i), vertex_m(packet, leg, i))
        )


@finite
def vertex_range_m(packet: Record, step: int, axis: int) -> tuple[float, float]:
    low_m, high_m = _NOWHERE_M, -_NOWHERE_M
    for i in range(lanes(packet)):
        value_m = packet.vertices_m[unsigned(step), unsigned(axis), i]
        low_m = value_m if value_m < low_m else low_m
        high_m = value_m if value_m > high_m else high_m
    return low_m, high_m


@finite
def _hit_range_m(packet: Record) -> tuple[float, float]:
    low_m, high_m = _NOWHERE_M, -_NOWHERE_M
    for i in range(lanes(packet)):
        u_m = packet.hit_u_m[i]
        hit_m = u_m if u_m < _NOWHERE_M else -_NOWHERE_M
        low_m = u_m if u_m < low_m else low_m
        high_m = hit_m if hit_m > high_m else high_m
    return low_m, high_m


@device
def hit_panel(pieces: Records, panel: Record, packet: Record, leg: int) -> bool:
    """Meet one leg of every path with a panel, and fill the packet's `hit_` rows. False if all miss."""
    normal, u, v, offset_m = vector(panel.normal), vector(panel.u), vector(panel.v), panel.offset_m
    crossed = 0
    for i in range(lanes(packet)):
        start_m = vertex_m(packet, leg, i)
        step_m = minus(vertex_m(packet, leg + 1, i), start_m)
        rise_m, length_m = dot(normal, step_m), packet.lengths_m[unsigned(leg), i]
        inverse = 1.0 / (rise_m * length_m)  # One division serves two.
        fraction = (offset_m - dot(normal, start_m)) * length_m * inverse
        cosine = abs(rise_m * rise_m * inverse)
        crosses = (fraction > 0.0) & (fraction < 1.0) & (cosine > GRAZING_COSINE)
        point_m = along(start_m, step_m, fraction)
        packet.hit_fraction[i] = fraction
        packet.hit_u_m[i] = dot(u, point_m) if crosses else _NOWHERE_M
        packet.hit_v_m[i] = dot(v, point_m)
        packet.hit_cosine[i] = smaller(cosine, 1.0)
        packet.hit_face[i] = NO_SLAB
        crossed |= crosses * 1
    if not crossed:
        return False
    low_m, high_m = (
        _hit_range_m(packet) if panel.end_piece - panel.first_piece > 1 else (-_NOWHERE_M, _NOWHERE_M)
    )
    found = 0
    for piece in pieces[panel.first_piece : panel.end_piece]:
        u0_m, u1_m, face = piece.u0_m, piece.u1_m, piece.face
        if u1_m <= low_m or u0_m > high_m:
            continue
        bottom_m, bottom_slope, top_m, top_slope = (
            piece.low_m,
            piece.low_slope,
            piece.high_m,
            piece.high_slope,
        )
        for i in range(lanes(packet)):
            u_m, v_m = packet.hit_u_m[i], packet.hit_v_m[i]
            is_inside = (u_m >= u0_m) & (u_m < u1_m)
            is_inside &= (v_m >= bottom_m + bottom_slope * (u_m - u0_m)) & (
                v_m < top_m + top_slope * (u_m - u0_m)
            )
            mask = -1 * is_inside  # A plain select would become a masked store, which is slow.
            packet.hit_face[i] = (face & mask) | (packet.hit_face[i] & ~mask)
            found |= mask
    return found != 0


@inlined
def bound_hit(bounds: Records, packet: Record, i: int, face: int, mechanism: int) -> bool:
    """Tighten a path's bound by the slab that it just hit. False if it cannot reach its cut."""
    packet.gain[i] *= bounds[unsigned(face)].gain[mechanism, bound_bin(packet.hit_cosine[i])]
    return packet.gain[i] >= packet.cut_gain[i]


@inlined
def _copy_path(packet: Record, crossings: Records, slots: int, source: int, target: int) -> None:
    packet.point[target], packet.gain[target] = packet.point[source], packet.gain[source]
    packet.cut_gain[target], packet.transmissions[target] = (
        packet.cut_gain[source],
        packet.transmissions[source],
    )
    for step in range(packet.steps + 1):
        row = unsigned(step)
        set_vertex(packet, step + 1, target, vertex_m(packet, step + 1, source))
        packet.faces[row, target], packet.lengths_m[row, target] = (
            packet.faces[row, source],
            packet.lengths_m[row, source],
        )
    for slot in range(slots):
        crossings[slot].code[target] = crossings[slot].code[source]


@device
def drop_weak_paths(packet: Record, crossings: Records, slots: int) -> bool:
    """Fill each gap from the end, which moves the fewest paths. False if none is left."""
    count = packet.count
    for i in range(packet.count - 1, -1, -1):
        if not packet.gain[unsigned(i)] >= packet.cut_gain[unsigned(i)]:
            count -= 1
            _copy_path(packet, crossings, slots, unsigned(count), unsigned(i))
    if count < packet.count:
        packet.count = count
        for i in range(count, lanes(packet)):
            _copy_path(packet, crossings, slots, unsigned(count - 1), unsigned(i))
    return count > 0
