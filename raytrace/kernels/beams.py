"""The beam tree: every sequence of reflections and diffractions that can carry enough power somewhere.

A beam's cross-section is the convex outline of its panel, clipped by its parent. That errs on the wide side,
and each path is checked against the true outlines later.
"""

import math

import numpy as np

from raytrace.jit import device, double, inlined, kernel, unsigned
from raytrace.kernels.azb import Wave, gain_on_line, holds_for, least_range_m, mirror_fan, source_fan
from raytrace.kernels.edge_bounds import (
    MOST_EDGE_GAIN,
    diffraction_bound,
    edge_frame,
    last_edge,
    source_region,
)
from raytrace.kernels.layout import (
    BOUND_MARGIN,
    GROUP_SIZE,
    LEVEL,
    MAX_CORNERS,
    MAX_LEAN,
    NO_ROOM,
    NONE,
    SILENT,
    Geometry,
    Physics,
    Record,
    Records,
    Tree,
    Zbuffer,
)
from raytrace.kernels.slabs import bound_bin
from raytrace.kernels.vectors import (
    Vector,
    along,
    cross,
    dot,
    larger,
    minus,
    mirrored,
    norm,
    put,
    reach,
    scaled,
    smaller,
    vector,
)

MAX_SIDES = MAX_CORNERS + 1
OUTLINES_SHAPE = (2, 2 * (MAX_CORNERS + MAX_SIDES), 3)
GRAZING_GAIN = 4.0  # What the slope term can add to the bound on two edges of one face.
_MIN_AREA_M2 = 1e-10
_MIN_SIDE_M = 1e-6
_TOUCH_M = 1e-9  # What only touches a beam is outside it.


@inlined
def may_reach_box(sides: Records, beam: Record, centre_m: Vector, half_m: Vector) -> bool:
    for index in range(beam.first_side, beam.first_side + beam.sides):
        side = sides[unsigned(index)]
        normal = vector(side.normal)
        if dot(normal, centre_m) + reach(normal, half_m) < side.offset_m:
            return False
    return True


@inlined
def source_ends_m(beam: Record) -> tuple[Vector, Vector]:
    origin_m, axis = vector(beam.origin_m), vector(beam.axis)
    return along(origin_m, axis, beam.low_m), along(origin_m, axis, beam.high_m)


@inlined
def least_length_m(beam: Record, centre_m: Vector, half_m: Vector) -> float:
    """No path of the beam into the box is shorter."""
    axis, stretch_m = vector(beam.axis), 0.5 * (beam.high_m - beam.low_m)
    offset_m = minus(centre_m, along(vector(beam.origin_m), axis, beam.low_m + stretch_m))
    gap_m = (
        larger(abs(offset_m[0]) - half_m[0] - stretch_m * abs(axis[0]), 0.0),
        larger(abs(offset_m[1]) - half_m[1] - stretch_m * abs(axis[1]), 0.0),
        larger(abs(offset_m[2]) - half_m[2] - stretch_m * abs(axis[2]), 0.0),
    )
    return beam.lead_m + norm(gap_m)


@inlined
def planes_at(geometry: Geometry, beam: Record) -> tuple[int, int]:
    """The planes that the beam starts on. A ray that leaves a plane cannot meet it again."""
    if beam.panel != NONE:
        return geometry.panels[beam.panel].plane + 0, NONE
    if beam.edge != NONE:
        return geometry.edges[beam.edge].planes[0] + 0, geometry.edges[beam.edge].planes[1] + 0
    return NONE, NONE


@inlined
def _clip_stretch(low_m: float, high_m: float, height_m: float, slope: float) -> tuple[float, float]:
    """The part of a stretch where height + slope t is positive. If there is none, low > high."""
    if slope > 0.0:
        return larger(low_m, -height_m / slope), high_m
    if slope < 0.0:
        return low_m, smaller(high_m, -height_m / slope)
    return (low_m, high_m) if height_m > 0.0 else (1.0, 0.0)


@device
def _clip_outline(sides: Records, beam: Record, outlines_m: Records, count: int) -> tuple[int, int]:
    """Clip the first outline to the beam. Returns which of the two holds the result, and its corner count."""
    current = 0
    for index in range(beam.first_side, beam.first_side + beam.sides):
        normal, offset_m = vector(sides[index].normal), sides[index].offset_m
        last_m = vector(outlines_m[current, count - 1])
        last_height_m, highest_m, kept = dot(normal, last_m) - offset_m, 0.0, 0
        for corner in range(count):
            corner_m = vector(outlines_m[current, corner])
            height_m = dot(normal, corner_m) - offset_m
            if (height_m > 0.0) != (last_height_m > 0.0):
                share = last_height_m / (last_height_m - height_m)
                put(outlines_m[1 - current, kept], along(last_m, minus(corner_m, last_m), share))
                kept += 1
            if height_m > 0.0:
                put(outlines_m[1 - current, kept], corner_m)
                kept += 1
            last_m, last_height_m, highest_m = corner_m, height_m, larger(highest_m, height_m)
        if highest_m < _TOUCH_M:
            return 0, 0
        current, count = 1 - current, kept
    return current, count


@inlined
def _start_child(child: Record, parent: Record, parent_index: int, first_side: int) -> None:
    child.parent, child.panel, child.edge = parent_index, NONE, NONE
    child.reflections, child.diffractions = parent.reflections, parent.diffractions
    child.lead_m, child.gain, child.edge_gain = parent.lead_m, parent.gain, parent.edge_gain
    child.fan, child.fan_gain, child.ap_z_m, child.lead_range_m = (
        NONE,
        parent.fan_gain,
        parent.ap_z_m,
        parent.lead_range_m,
    )
    child.first_side, child.sides, child.fan_depth = first_side, 0, parent.fan_depth


@device
def _bound_reflection(
    geometry: Geometry, physics: Physics, azb: Zbuffer, parent: Record, child: Record, outline_m: Records
) -> None:
    """Give the child its fan and its gain: 0 if the outline has no area or nothing can reach the floor."""
    panel, radio = geometry.panels[child.panel], physics.radio[0]
    normal, (first_m, second_m) = vector(panel.normal), source_ends_m(child)
    base_m = vector(outline_m[0])
    low_m, high_m, last_m, area_m2, farthest_m2 = base_m, base_m, base_m, 0.0, 0.0
    for corner in range(len(outline_m)):
        x_m, y_m, z_m = corner_m = vector(outline_m[corner])
        low_m = (smaller(low_m[0], x_m), smaller(low_m[1], y_m), smaller(low_m[2], z_m))
        high_m = (larger(high_m[0], x_m), larger(high_m[1], y_m), larger(high_m[2], z_m))
        area_m2 += 0.5 * dot(normal, cross(minus(last_m, base_m), minus(corner_m, base_m)))
        from_first_m, from_second_m = minus(corner_m, first_m), minus(corner_m, second_m)
        farthest_m2 = larger(
            farthest_m2, larger(dot(from_first_m, from_first_m), dot(from_second_m, from_second_m))
        )
        last_m = corner_m
    image_heights_m = (dot(normal, first_m) - panel.offset_m, dot(normal, second_m) - panel.offset_m)
    flattest = bound_bin(smaller(abs(image_heights_m[0]), abs(image_heights_m[1])) / math.sqrt(farthest_m2))
    side = 1 if image_heights_m[0] + image_heights_m[1] > 0.0 else 0
    gain = 0.0
    for piece in range(panel.first_piece, panel.end_piece if area_m2 >= _MIN_AREA_M2 else 0):
        gain = larger(
            gain, double(physics.bounds[geometry.pieces[piece].face ^ side].reflected_above[flattest])
        )
    child.gain *= gain
    if not radio.prune:
        return
    half_m = scaled(minus(high_m, low_m), 0.5)
    centre_m = along(low_m, half_m, 1.0)
    edges = radio.diffractions if child.reflections <= radio.diffracted_reflections else 0
    least_gain = _least_gain_per_m2(radio, edges) * least_length_m(child, centre_m, half_m) ** 2
    wall, band = azb.wall_of_panel[child.panel], azb.band[0]
    if wall == LEVEL:
        child.fan, child.ap_z_m = parent.fan, 2.0 * centre_m[2] - parent.ap_z_m
    elif wall != NONE and parent.fan == SILENT:
        child.fan = SILENT
    elif wall != NONE and parent.fan != NONE and child.gain >= least_gain:
        # A fan also serves the beams that differ by floors and ceilings, which may have more to come.
        is_last = parent.fan_depth + 1 >= (
            radio.diffracted_reflections if child.diffractions else radio.reflections
        )
        may_diffract = (
            parent.fan_depth < radio.diffracted_reflections and radio.diffractions > child.diffractions
        )
        least_per_m2 = azb.fans[parent.fan].least_gain_per_m2
        if not child.diffractions and not may_diffract:
            least_per_m2 = _least_gain_per_m2(radio, 0)
        child.fan = mirror_fan(
            azb, parent.fan, wall, least_per_m2, may_diffract or not is_last or band.lists_last_walls
        )
        child.fan_depth += 1
    range_m = least_range_m(child, centre_m, half_m)
    if child.fan != NONE and wall != LEVEL and holds_for(band, child, range_m, centre_m[2], half_m[2]):
        child.gain = smaller(child.gain, child.fan_gain * azb.fans[child.fan].gain if child.fan >= 0 else 0.0)
    if child.gain < least_gain:
        child.gain = 0.0


@inlined
def _least_gain_per_m2(radio: Record, edges: int) -> float:
    """The gain that reaches the power floor, edges aside, over the square of the path's length."""
    return radio.floor_gain / (radio.peak_gain_m2 * BOUND_MARGIN * MOST_EDGE_GAIN**edges)


@device
def _add_sides(sides: Records, child: Record, panel: Record, facing: float, outline_m: Records) -> None:
    """The panel's plane, and a plane through each side of the outline that holds all rays from the source."""
    outward = scaled(vector(panel.normal), facing)
    put(sides[child.first_side].normal, outward)
    sides[child.first_side].offset_m = facing * panel.offset_m
    child.sides = 1
    first_m, second_m = source_ends_m(child)
    start_m = vector(outline_m[len(outline_m) - 1])
    for corner in range(len(outline_m)):
        end_m = vector(outline_m[corner])
        inward_m = cross(vector(panel.normal), minus(end_m, start_m))
        start_m = end_m
        if norm(inward_m) < _MIN_SIDE_M or child.sides == MAX_SIDES:
            continue
        depth_m, inset_m2 = dot(outward, minus(end_m, first_m)), dot(inward_m, minus(first_m, end_m))
        other_depth_m, other_inset_m2 = (
            dot(outward, minus(end_m, second_m)),
            dot(inward_m, minus(second_m, end_m)),
        )
        if other_inset_m2 * depth_m > inset_m2 * other_depth_m:
            depth_m, inset_m2 = other_depth_m, other_inset_m2
        if depth_m < _TOUCH_M:  # The source touches the plane here, and sends rays every way.
            continue
        normal = along(scaled(inward_m, depth_m), outward, inset_m2)
        normal = scaled(normal, 1.0 / norm(normal))
        side = sides[child.first_side + child.sides]
        put(side.normal, normal)
        side.offset_m = dot(normal, end_m)
        child.sides += 1


@device
def _reflect(
    geometry: Geometry,
    physics: Physics,
    tree: Tree,
    azb: Zbuffer,
    index: int,
    outlines_m: Records,
    used: Records,
) -> bool:
    parent = tree.beams[index]
    origin_m, axis, skipped = vector(parent.origin_m), vector(parent.axis), planes_at(geometry, parent)
    for group_index in range(len(geometry.groups)):
        group = geometry.groups[group_index]
        if not may_reach_box(tree.sides, parent, vector(group.centre_m), vector(group.half_m)):
            continue
        first_panel = group_index * GROUP_SIZE
        for panel_index in range(first_panel, min(first_panel + GROUP_SIZE, len(geometry.panels))):
            panel = geometry.panels[panel_index]
            count = panel.end_corner - panel.first_corner
            if count == 0 or panel.plane == skipped[0] or panel.plane == skipped[1]:
                continue
            if not may_reach_box(tree.sides, parent, vector(panel.centre_m), vector(panel.half_m)):
                continue
            for corner in range(count):
                put(outlines_m[0, corner], vector(geometry.corners_m[panel.first_corner + corner]))
            current, count = _clip_outline(tree.sides, parent, outlines_m, count)
            if count < 3:
                continue
            normal = vector(panel.normal)
            height_m, slope = dot(normal, origin_m) - panel.offset_m, dot(normal, axis)
            for facing in (1.0, -1.0):  # An edge can light both sides of a plane.
                child = tree.beams[used[0]]
                child.low_m, child.high_m = _clip_stretch(
                    parent.low_m, parent.high_m, facing * height_m - _TOUCH_M, facing * slope
                )
                if child.low_m > child.high_m:
                    continue
                _start_child(child, parent, index, used[1])
                child.panel = panel_index
                child.reflections += 1
                put(child.origin_m, along(origin_m, normal, -2.0 * height_m))
                put(child.axis, mirrored(axis, normal))
                _bound_reflection(geometry, physics, azb, parent, child, outlines_m[current, :count])
                if child.fan == NO_ROOM:
                    return False
                if child.gain > 0.0:
                    _add_sides(tree.sides, child, panel, facing, outlines_m[current, :count])
                    used[0] += 1
                    used[1] += child.sides
    return True


@device
def _diffract(
    geometry: Geometry, physics: Physics, tree: Tree, azb: Zbuffer, index: int, used: Records
) -> bool:
    parent, radio = tree.beams[index], physics.radio[0]
    for edge_index in range(len(geometry.edges)):
        edge, child = geometry.edges[edge_index], tree.beams[used[0]]
        start_m, axis = vector(edge.start_m), vector(edge.axis)
        low_m, high_m = 0.0, edge.length_m
        for side in tree.sides[parent.first_side : parent.first_side + parent.sides]:
            normal = vector(side.normal)
            height_m = dot(normal, start_m) - side.offset_m - _TOUCH_M
            low_m, high_m = _clip_stretch(low_m, high_m, height_m, dot(normal, axis))
            if low_m > high_m:
                break
        if high_m - low_m < _MIN_SIDE_M or edge_index == parent.edge:
            continue
        _start_child(child, parent, index, used[1])
        child.edge, child.low_m, child.high_m = edge_index, low_m, high_m
        child.diffractions += 1
        put(child.origin_m, start_m)
        put(child.axis, axis)
        source = source_region(edge_frame(edge), parent)
        rise_m = max(low_m - source.high_m, source.low_m - high_m, 0.0)
        child.lead_m += math.sqrt(source.near_m * source.near_m + rise_m * rise_m)
        if radio.prune:
            if parent.diffractions:
                child.edge_gain = _first_edge_bound(geometry, physics, tree, child)
                child.gain *= child.edge_gain
            _bound_lit_edge(radio, azb, parent, child)
        if child.fan == NO_ROOM:
            return False
        used[0] += child.gain > 0.0
    return True


@device
def _bound_lit_edge(radio: Record, azb: Zbuffer, parent: Record, child: Record) -> None:
    """Tighten the child's gain by the walls on the way to its edge, and give an upright first edge a fan."""
    band, (start_m, end_m) = azb.band[0], source_ends_m(child)
    step_m = minus(end_m, start_m)
    centre_m, half_m = (
        along(start_m, step_m, 0.5),
        (0.5 * abs(step_m[0]), 0.5 * abs(step_m[1]), 0.5 * abs(step_m[2])),
    )
    least_per_m2 = _least_gain_per_m2(radio, radio.diffractions)
    range_m, lit_gain = least_range_m(parent, centre_m, half_m), 0.0
    if parent.fan >= 0:
        lit_gain = (
            child.edge_gain
            * parent.fan_gain
            * gain_on_line(azb, azb.fans[parent.fan], start_m, end_m, range_m)
        )
    if parent.fan != NONE and holds_for(band, parent, range_m, centre_m[2], half_m[2]):
        child.gain = smaller(child.gain, lit_gain)
    if child.gain < least_per_m2 * child.lead_m**2:
        child.gain = 0.0
        return
    is_upright = abs(child.axis[0]) + abs(child.axis[1]) < MAX_LEAN
    if (
        is_upright
        and parent.fan != NONE
        and not parent.diffractions
        and holds_for(band, parent, np.inf, centre_m[2], half_m[2])
    ):
        child.fan_gain, child.fan_depth, child.lead_range_m = smaller(child.gain, lit_gain), 0, range_m
        child.fan = _edge_fan(azb, child, least_per_m2 / child.fan_gain) if child.fan_gain > 0.0 else SILENT


@inlined
def _edge_fan(azb: Zbuffer, beam: Record, least_per_m2: float) -> int:
    """The edge's latest fan if it reaches far enough for this beam, or else a new one."""
    index = azb.fan_of_edge[beam.edge]
    if (
        index < 0
        or azb.fans[index].least_gain_per_m2 > least_per_m2
        or azb.fans[index].lead_m > beam.lead_range_m
    ):
        wave, lead_m = Wave(azb.band[0].from_edge, 0.0, 1.0, 1.0), beam.lead_range_m
        # The first beam is the direct one, and seldom the weaker. A second fan allows for more to come.
        if index >= 0:
            least_per_m2, lead_m = 0.1 * least_per_m2, smaller(lead_m, azb.fans[index].lead_m)
        index = azb.fan_of_edge[beam.edge] = source_fan(
            azb, vector(beam.origin_m), wave, least_per_m2, lead_m
        )
    return index


@device
def _first_edge_bound(geometry: Geometry, physics: Physics, tree: Tree, child: Record) -> float:
    parent = tree.beams[child.parent]
    lit, frame = last_edge(geometry, physics, tree.beams, parent)
    gain = diffraction_bound(lit, source_region(frame, child))[0]
    while parent.edge == NONE:
        parent = tree.beams[parent.parent]
    before, after = planes_at(geometry, parent), planes_at(geometry, child)
    if after[0] == before[0] or after[0] == before[1] or after[1] == before[0] or after[1] == before[1]:
        return gain * GRAZING_GAIN
    return gain


@kernel
def grow_tree(
    geometry: Geometry,
    physics: Physics,
    tree: Tree,
    azb: Zbuffer,
    outlines_m: Records,
    used: Records,
    first: int,
    end: int,
) -> int:
    """Add the children of the beams from `first` to `end`. Returns the next beam, early if room runs out.

    `used` counts the beams and the sides in the tree.
    """
    radio, band, root = physics.radio[0], azb.band[0], tree.beams[0]
    if radio.prune and not band.fans_used and band.low_m <= root.origin_m[2] <= band.high_m:
        wave = Wave(band.sent[0], 0.0, band.sent[1], 1.0)
        root.fan = source_fan(
            azb, vector(root.origin_m), wave, _least_gain_per_m2(radio, radio.diffractions), 0.0
        )
    most_children = 2 * len(geometry.panels) + len(geometry.edges)
    for index in range(first, end):
        beams, sides = used[0], used[1]
        if (
            index == beams
            or beams + most_children >= len(tree.beams)
            or sides + most_children * MAX_SIDES > len(tree.sides)
        ):
            return index
        beam, has_room = tree.beams[index], True
        if beam.reflections < (radio.diffracted_reflections if beam.diffractions else radio.reflections):
            has_room = _reflect(geometry, physics, tree, azb, index, outlines_m, used)
        if (
            has_room
            and beam.diffractions < radio.diffractions
            and beam.reflections <= radio.diffracted_reflections
        ):
            has_room = _diffract(geometry, physics, tree, azb, index, used)
        if not has_room:  # Its fans stay, and the next call finds them.
            used[0], used[1] = beams, sides
            return index
    return end
