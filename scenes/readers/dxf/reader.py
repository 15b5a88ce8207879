"""DXF floor plans: single or double lines, outlines and hatches, with doors and windows."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from scenes._support.arrays import Floats, weighted_quantile
from scenes._support.errors import InputError
from scenes._support.limits import check_faces
from scenes.building.model import Building, Storey
from scenes.geo.shapes import fuse, polygons_in, rings_of, widths_m
from scenes.geo.units import (
    DOOR_M,
    RUN_M,
    UNITS_M,
    WALL_M,
    check_extent,
    choose_unit,
    parse_unit,
    unit_of,
    usualness,
)
from scenes.readers.dxf.layers import (
    WALL_ROLES,
    named_layers,
    opening_role,
    other_storeys,
    wall_label,
    wall_layers,
)
from scenes.readers.dxf.marks import hinged, without_inner_lines, without_marks
from scenes.readers.dxf.measures import (
    DETAIL_M,
    MAX_OUTLINED_M,
    doubling,
    lengths_of,
    segments_of,
    solid_outline,
    swings_of,
)
from scenes.readers.dxf.strokes import Drawing, Stroke
from scenes.readers.dxf.strokes import read_drawing as parse
from scenes.readers.dxf.views import crop_text, cropped, parse_crop, plan_window, within
from scenes.readers.mesh import reader as mesh
from scenes.readers.mesh.triangles import Mesh
from scenes.repair.candidates import MAX_SOLID_M
from scenes.repair.clutter import sort_clutter
from scenes.repair.draft import Draft
from scenes.repair.labels import Label, role_in
from scenes.repair.openings import LEAF_M, Symbols, fill_openings
from scenes.repair.outlines import Span, prisms, sheets
from scenes.repair.pairing import MAX_WALL_M, pair_faces
from scenes.repair.panels import Panel, Ply
from scenes.repair.stacking import stack

__all__ = ["build", "parse"]

MIN_EXTRUSION_M = 0.2
MIN_STROKE_WIDTH_M = 0.04  # A thinner polyline is only a bold line.
MIN_SWINGS = 3  # Fewer quarter circles that no name calls doors say nothing of the unit.
MIN_UNNAMED_LEAF_M = 0.55
_UNIT_PRIORS = {"m": 3.0, "mm": 3.0, "cm": 1.5, "in": 1.5, "ft": 0.5}


def build(drawing: Drawing, draft: Draft) -> Building:
    settings = draft.settings
    faces = {
        layer: np.concatenate(parts) for layer, parts in drawing.faces.items() if layer not in drawing.hidden
    }
    if _is_a_model(faces, drawing.strokes):
        if settings.crop:
            raise InputError("is a 3-D model, and --crop is for 2-D plans")
        named = named_layers(list(faces), settings) or list(faces)
        return mesh.build(Mesh([((layer,), faces[layer]) for layer in named], drawing.unit_m, "z"), draft)
    plan, unit = _sized(_sorted(drawing, draft), drawing, draft)
    unit_m = UNITS_M[unit]
    plan = plan._replace(walls=without_marks(plan.walls, unit_m, draft))
    walls, openings, _, swings = plan if settings.crop else _main_view(plan, unit_m, draft)
    check_extent(float(np.ptp(segments_of(walls), axis=(0, 1)).max()) * unit_m, unit)
    walls, panes = without_inner_lines(walls, unit_m, draft)
    storeys = [Storey(height_m=settings.ceiling_m)]
    panels = fill_openings(
        _walls(walls, unit_m, draft), _symbols(openings + panes, swings * unit_m, unit_m), draft
    )
    return draft.finish(sort_clutter(panels, storeys, draft, furniture=False), storeys)


class _Plan(NamedTuple):
    walls: list[Stroke]
    openings: list[Stroke]
    others: list[Stroke]  # On any other layer, and in no symbol.
    swings: Floats


def _sorted(drawing: Drawing, draft: Draft) -> _Plan:
    strokes = (
        cropped(drawing.strokes, parse_crop(draft.settings.crop)) if draft.settings.crop else drawing.strokes
    )
    by_layer = defaultdict(list)
    for stroke in strokes:
        if stroke.symbol < 0:
            by_layer[stroke.layer].append(stroke)
    layers = wall_layers(by_layer, drawing, draft)
    unread = drawing.hidden | other_storeys(list({s.layer for s in strokes}), layers)
    strokes = [s for s in strokes if s.layer in layers or s.layer not in unread]
    walls = [s for s in strokes if s.layer in layers and s.symbol < 0]
    # Broken lines are axes, or what lies above or below, unless the walls are drawn so.
    if 0 < (count := sum(s.is_broken for s in walls)) < len(walls) / 2:
        draft.note(count, "left out {} dashed or dotted lines")
        walls = [s for s in walls if not s.is_broken]
    check_faces(len(segments_of(walls)))
    openings = [s for s in strokes if opening_role(s) and (s.symbol >= 0 or s.layer not in layers)]
    others = [s for s in strokes if s.layer not in layers and s.symbol < 0]
    return _Plan(walls, openings, others, swings_of([s for s in openings if opening_role(s) != "window"]))


def _sized(plan: _Plan, drawing: Drawing, draft: Draft) -> tuple[_Plan, str]:
    """The plan with the doors that no name tells, and its unit. Each helps to find the other."""
    walls, _, others, swings = plan
    unnamed = hinged(walls + [s for s in others if not (len(swings) or role_in(s.layer))])
    found = np.array([swing for swing, _ in unnamed]).reshape(-1, 3, 2)
    unit = _unit(
        segments_of(walls), swings if len(swings) or len(found) < MIN_SWINGS else found, drawing, draft
    )
    leaves_m = lengths_of(found) * UNITS_M[unit]
    is_door = (leaves_m >= MIN_UNNAMED_LEAF_M) & (leaves_m <= LEAF_M[1])
    drawn = {k for (_, members), door in zip(unnamed, is_door, strict=True) if door for k in members}
    walls = [s for k, s in enumerate(walls) if k not in drawn] or walls
    return plan._replace(walls=walls, swings=np.r_[swings, found[is_door]]), unit


def _main_view(plan: _Plan, unit_m: float, draft: Draft) -> _Plan:
    near = [
        s._replace(points=s.points[:: 1 + len(s.points) // 8])  # Only to see what lies near what.
        for s in plan.others
        if role_in(s.layer) not in ("annotation", "furniture")
    ]
    window, views = plan_window(segments_of(plan.walls), segments_of(near), plan.swings, unit_m)
    if window is None:
        return plan
    what = f"{views} other drawings on the sheet" if views else "stray lines far from it"
    draft.tell(f"took the plan within --crop={crop_text(window)}, and left out {what}")
    swings = plan.swings[within(plan.swings, window)]
    return _Plan(cropped(plan.walls, window), cropped(plan.openings, window), [], swings)


def _is_a_model(faces: dict[str, Floats], strokes: list[Stroke]) -> bool:
    """Whether faces in space, not lines, make up the walls."""
    standing = [
        t for layer, t in faces.items() if len(t) and role_in(layer) != "furniture" and np.ptp(t[..., 2])
    ]
    if not standing:
        return False
    lines = segments_of([stroke for stroke in strokes if role_in(stroke.layer) in WALL_ROLES])
    return (
        not len(lines)
        or np.ptp(np.concatenate(standing), axis=(0, 1))[:2].max() > 0.7 * np.ptp(lines, axis=(0, 1)).max()
    )


def _unit(ends: Floats, swings: Floats, drawing: Drawing, draft: Draft) -> str:
    if draft.settings.units:
        return parse_unit(draft.settings.units)
    lengths = lengths_of(ends)
    weights = np.minimum(lengths, np.quantile(lengths, 0.9)).repeat(2)
    extent = max(
        weighted_quantile(axis, weights, 0.98) - weighted_quantile(axis, weights, 0.02)
        for axis in ends.reshape(-1, 2).T
    )
    thickness, run = doubling(ends).distance, weighted_quantile(lengths, lengths)
    breadth = shapely.minimum_clearance(shapely.multipoints(ends.reshape(-1, 2)).oriented_envelope)
    door = weighted_quantile(lengths_of(swings), lengths_of(swings)) if len(swings) else None

    def fit(unit_m: float) -> float:
        # Two lines with nothing else beside them may be a corridor as well as a wall.
        is_corridor = thickness and thickness > breadth / 2.0 and thickness * unit_m > MAX_OUTLINED_M
        sizes = ((None if is_corridor else thickness, WALL_M), (door, DOOR_M), (run, RUN_M))
        return float(np.prod([usualness(size and size * unit_m, curve) for size, curve in sizes]))

    unit, note = choose_unit(extent, fit, _UNIT_PRIORS, unit_of(drawing.unit_m) if drawing.unit_m else None)
    draft.note(bool(note), note)
    return unit


def _walls(strokes: list[Stroke], unit_m: float, draft: Draft) -> list[Panel]:
    whole_m = (0.0, draft.settings.ceiling_m)
    solids: dict[tuple[str, Span], list[shapely.Geometry]] = defaultdict(list)
    lines: dict[tuple[str, Span], list[Floats]] = defaultdict(list)
    slabs: list[Panel] = []
    for stroke in strokes:
        span_m = (stroke.span[0] * unit_m, stroke.span[1] * unit_m) if stroke.span else whole_m
        key = (stroke.layer, span_m if span_m[1] - span_m[0] >= MIN_EXTRUSION_M else whole_m)
        points_m, width_m = stroke.points * unit_m, stroke.width * unit_m
        if stroke.fill is not None:
            parts = polygons_in(shapely.transform(stroke.fill, lambda points: points * unit_m))
            solids[key] += [part for part in parts if widths_m(part) <= MAX_SOLID_M]
            lines[key] += [ring for part in parts if widths_m(part) > MAX_SOLID_M for ring in rings_of(part)]
        elif width_m >= MIN_STROKE_WIDTH_M:
            plies = (Ply(wall_label(stroke.layer), width_m),)
            slabs += [
                replace(s, plies=plies, thickness_m=width_m) for s in sheets(points_m, key[1], plies[0].label)
            ]
        elif (outline := solid_outline(points_m)) is not None:
            solids[key].append(outline)
        else:
            lines[key].append(points_m)
    filled = {key: fuse(shapes).simplify(DETAIL_M) for key, shapes in solids.items() if shapes}
    # An outline round a hatch, or a line across one, says nothing more.
    covered = shapely.STRtree(
        shapely.buffer(shapely.get_parts(list(filled.values()) or [None]), 2.0 * DETAIL_M, join_style="mitre")
    )
    loose = []
    for (layer, span_m), group in lines.items():
        for points_m in group:
            line = shapely.LineString(points_m).simplify(DETAIL_M / 5.0)
            for cover in covered.geometries[covered.query(line, "intersects")]:
                line = line.difference(cover)
            for piece in shapely.get_parts(line):
                loose += sheets(shapely.get_coordinates(piece), span_m, wall_label(layer))
    faces = stack(loose, draft.palette, slack_m=DETAIL_M)
    for (layer, span_m), shape in filled.items():
        faces += prisms(shape, span_m, wall_label(layer), caps=not draft.adds_slabs)
    # Only where loose lines are the way that walls are drawn may two of them be a very thick wall.
    is_doubled = (
        sum(map(len, lines.values())) > 3 * sum(map(len, solids.values()))
        and doubling(segments_of(strokes)).share > 0.7
    )
    paired = pair_faces(faces, draft.palette, max_m=MAX_OUTLINED_M if is_doubled else MAX_WALL_M)
    draft.note(sum(panel.thickness_m > 0.0 for panel in paired), "paired double lines into {} walls")
    return stack(paired + slabs, draft.palette)


def _symbols(strokes: list[Stroke], swings_m: Floats, unit_m: float) -> Symbols:
    """A window block is one line along its length. Other strokes stay as they are drawn."""
    blocks = defaultdict(list)
    loose = defaultdict(list)
    for stroke in strokes:
        role = opening_role(stroke)
        label = Label(role, (stroke.layer,) if role_in(stroke.layer) in (role, "opening") else ())
        if stroke.symbol >= 0 and role == "window":
            blocks[label.kind, stroke.symbol].append((label, stroke.points * unit_m))
        else:
            loose[label].append(stroke)
    lines_m = defaultdict(list, {label: [segments_of(group) * unit_m] for label, group in loose.items()})
    for members in blocks.values():
        frame = shapely.oriented_envelope(
            shapely.multipoints(np.concatenate([points for _, points in members]))
        )
        corners_m = shapely.get_coordinates(frame)
        if len(corners_m) == 5:
            sides_m = (corners_m[:4] + corners_m[1:]) / 2.0
            corners_m = max(
                sides_m[::2], sides_m[1::2], key=lambda ends_m: float(lengths_of(ends_m[None])[0])
            )
        if len(corners_m) == 2:
            lines_m[members[0][0]].append(corners_m[None])
    door = next((label for label in lines_m if label.kind != "window"), Label())
    return Symbols(
        {label: np.concatenate(parts) for label, parts in lines_m.items()},
        swings_m,
        replace(door, kind="door"),
    )
