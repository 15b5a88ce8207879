"""GeoJSON: our own wall centre lines, and wall polygons or room outlines, in metres or in degrees."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from scenes import projection
from scenes.arrays import Floats
from scenes.building import FURNITURE, PLANE_TOLERANCE_M, Building, Storey, Surface
from scenes.errors import InputError, about
from scenes.labels import OPENINGS, Label, role_in
from scenes.materials import SLABS
from scenes.palette import listing
from scenes.readers.features import Feature, read_features
from scenes.repair.draft import Draft
from scenes.repair.outlines import Span, prisms, rings_of, sheets
from scenes.repair.pairing import MAX_SOLID_M, MAX_WALL_M, pair_faces
from scenes.repair.panels import SLIVER_M, Panel, Ply, fuse, panel_of, valid, widths_m
from scenes.repair.stacking import align, stack
from scenes.settings import Settings
from scenes.units import UNITS_M, check_extent, parse_unit

MAX_DEGREES = 0.1  # No building spans this many degrees, and none is this few metres across.
MAX_STATED_THICKNESS_M = 3.0
MAPPED_DETAIL_M = 0.02  # Maps in degrees are digitised no finer, and each corner costs tracing time.
SHARED_EDGE_M = 0.06  # Room outlines closer than this are one line, drawn twice.
DOUBLED_LINE_M = 0.01
DOOR_SIZE_M = (0.9, 2.1)
DOOR_REACH_M = 0.5
USUAL_HEIGHTS_M = {"cubicle": 1.5, "railing": 1.1, "furniture": 1.8}
_WALL_ROLES = ("wall", "exterior", "core", "column", "cubicle", "railing", *OPENINGS)
_OUTLINES = ("building", "building_outline", "outline", "level", "footprint", "floor")
# Areas of indoor maps (OpenStreetMap, IMDF, WRLD) that no wall surrounds.
_OPEN_AREAS = (
    *("corridor", "area", "walkway", "hallway", "lobby", "ramp", "escalator", "movingwalkway", "steps"),
    *("opentobelow", "floor_opening", "no_geometry", "unenclosedarea", "parking", "road", "vegetation"),
    *("venue", "geofence", "section", "detail", "fixture", "kiosk", "highlight", "placeholder", "pathway"),
    *("highway", "roof", "amenity", "landuse", "leisure", "natural", "railway", "building:part"),
)


@dataclass
class _Level:
    """What one storey's features became."""

    lines: list[Panel] = field(default_factory=list)
    solids: dict[tuple[Label, Span], list[shapely.Geometry]] = field(
        default_factory=lambda: defaultdict(list)
    )
    rooms: list[Panel] = field(default_factory=list)
    doors: list[tuple[Floats, float, Label]] = field(default_factory=list)  # Where, and how wide.


def read(path: Path, settings: Settings) -> Building:
    return build(*read_features(path), settings)


def build(features: list[Feature], document: dict[str, Any], settings: Settings) -> Building:
    draft = Draft(settings)
    if all(feature.geometry == "Point" for feature in features):
        raise InputError("has no lines or polygons, so no walls")
    features, crs, is_map = _in_metres(features, document, draft)
    numbered = []
    for feature in features:
        with about(feature.place):
            numbered.append((feature, feature.levels()))
    storeys = _stated_storeys(document) or _storeys(numbered, settings)
    ground = 0 if 0 in storeys else min(storeys)
    levels: dict[int, _Level] = defaultdict(_Level)
    surfaces: list[Panel] = []
    left_out: Counter[str] = Counter()
    for feature, numbers in numbered:
        with about(feature.place):
            label = _label(feature)
            if _is_surface(feature, is_map):
                draft.palette.check(label)
                surfaces += _surface(feature, label)
                continue
            for number in numbers or [ground]:
                if number not in storeys:
                    raise InputError(f'level {number} is not among the "storeys"')
                span_m = _span_m(feature, label, storeys[number], "storeys" in document)
                if not _add(levels[number], feature, label, span_m, draft, is_map):
                    left_out[label.kind if feature.geometry != "Point" else "point"] += 1
    draft.note(left_out.total(), "left out {} features that are no walls: " + listing(list(left_out)))
    panels = [p for n, level in levels.items() for p in _panels(level, storeys[n], draft, is_map)] + surfaces
    if not document.get("storeys"):
        standing = {n for n, level in levels.items() if level.lines or level.solids or level.rooms}
        storeys = {n: storey for n, storey in storeys.items() if n in standing} or storeys
    return draft.finish(panels, sorted(storeys.values(), key=lambda s: s.floor), crs)


def _in_metres(
    features: list[Feature], document: dict[str, Any], draft: Draft
) -> tuple[list[Feature], str | None, bool]:
    """The features in metres, their projection if any, and whether they had to be projected."""
    points = np.concatenate([ring[:, :2] for f in features if f.geometry != "Point" for ring in f.rings])
    low, extent = points.min(axis=0), float(np.ptp(points, axis=0).max())
    stated: Any = document.get("crs")
    stated = (stated.get("properties") or {}).get("name") if isinstance(stated, dict) else stated
    crs = stated if isinstance(stated, str) and not stated.endswith(("CRS84", ":4326")) else None
    on_globe = bool((np.abs(points) <= (180.0, 90.0)).all())
    in_degrees = on_globe and 0.0 < extent < MAX_DEGREES and not draft.settings.units
    if on_globe and MAX_DEGREES <= extent < 1.0 and np.abs(low).max() > 2.0 and not draft.settings.units:
        raise InputError(
            f"spans {extent:.2g} degrees, which is more than a building; if it is in metres, set --units m"
        )
    is_map = in_degrees or bool(
        crs and not draft.settings.units and not projection.is_true_to_scale(crs, *low)
    )
    unit = parse_unit(draft.settings.units or "m")
    rings = [ring for feature in features for ring in feature.rings]
    flat = np.concatenate([ring[:, :2] for ring in rings])
    if is_map:
        if not in_degrees:
            points, flat = (np.column_stack(projection.to_lonlat(crs, *xy.T)) for xy in (points, flat))
        crs = projection.local_crs(*points.min(axis=0))
        points, flat = (np.column_stack(projection.to_metres(crs, *xy.T)) for xy in (points, flat))
        draft.notes.append(
            "projected longitude and latitude to metres east and north of the south-west corner"
        )
    check_extent(float(np.ptp(points, axis=0).max()) * UNITS_M[unit], unit)
    sides = np.concatenate([np.hypot(*np.diff(ring[:, :2], axis=0).T) for ring in rings])
    if not is_map and not draft.settings.units and len(sides) > 4 and np.median(sides) > 100.0:
        raise InputError(f"its walls are about {np.median(sides):.0f} m long if its unit is m; set --units")
    converted = iter(np.split(flat, np.cumsum([len(ring) for ring in rings])[:-1]))
    return (
        [
            replace(f, rings=tuple(np.c_[next(converted), ring[:, 2:]] * UNITS_M[unit] for ring in f.rings))
            for f in features
        ],
        crs,
        is_map,
    )


def _stated_storeys(document: dict[str, Any]) -> dict[int, Storey]:
    try:
        storeys = [
            Storey(int(s["floor"]), float(s["elevation"]), float(s["height"]))
            for s in document.get("storeys", ())
        ]
        is_valid = all(abs(s.elevation_m) < 1e5 and 0.0 < s.height_m < 1e5 for s in storeys)
    except (KeyError, TypeError, ValueError, OverflowError):
        is_valid = False
    if not is_valid:
        raise InputError('each of the "storeys" needs a floor, an elevation and a height above 0')
    return {storey.floor: storey for storey in storeys}


def _storeys(numbered: list[tuple[Feature, list[int]]], settings: Settings) -> dict[int, Storey]:
    """Levels are one storey height apart, unless their walls say where they start."""
    bottoms_m = defaultdict(list)
    for feature, numbers in numbered:
        with about(feature.place):
            for number in numbers if feature.geometry != "Point" else ():
                bottoms_m[number].append(feature.number("bottom") or 0.0)
    numbers = sorted(bottoms_m) or [0]
    ground = min(numbers, key=abs) if numbers[0] * numbers[-1] > 0 else 0
    elevations_m = {}
    for number in range(numbers[0], numbers[-1] + 1):
        lowest_m = min(bottoms_m[number], default=0.0)
        elevations_m[number] = lowest_m if abs(lowest_m) > 1.5 else (number - ground) * settings.ceiling_m
    gaps_m = {n: elevations_m.get(n + 1, z_m) - z_m for n, z_m in elevations_m.items()}
    return {
        n: Storey(n, z_m, gaps_m[n] if gaps_m[n] > 0.0 else settings.ceiling_m)
        for n, z_m in elevations_m.items()
    }


def _label(feature: Feature) -> Label:
    """Our `kind`, or what other schemas call it."""
    text = feature.text
    kind = (
        text("kind")
        or text("indoor").removeprefix("yes").removeprefix("no")
        or text("barrier")
        or text("type")
    )
    if not text("kind") and feature.geometry != "Polygon" and (text("door") or text("entrance")):
        kind = "opening" if text("door") == "no" else "door"
    if not kind and text("feature_type"):
        kind = text("category") if text("feature_type") == "unit" else text("feature_type")
    if not kind and text("building") and "roof" not in text("building"):
        kind = "building"
    kind = (
        kind
        or next((key for key in _OPEN_AREAS if key in feature.properties), "")
        or ("roof" if text("building") else "")
    )
    kind = (
        kind
        or role_in(text("layer"))
        or ("room" if feature.geometry == "Polygon" and not text("material") else "wall")
    )
    thickness_m = feature.number("thickness")
    if thickness_m is not None and not 0.0 < thickness_m <= MAX_STATED_THICKNESS_M:
        raise InputError(
            f"thickness must be above 0 and at most {MAX_STATED_THICKNESS_M:g} m, got {thickness_m:g}"
        )
    return Label(kind, (text("layer"),) if text("layer") else (), text("material") or None, thickness_m)


def _span_m(feature: Feature, label: Label, storey: Storey, is_absolute: bool) -> Span:
    """`bottom` and `top` count from the level's floor, unless they fit the level better counted from zero."""
    bottom_m, top_m = feature.number("bottom"), feature.number("top")
    given_m = [z_m for z_m in (bottom_m, top_m) if z_m is not None]
    off_centre_m = sum(given_m) / max(len(given_m), 1) - storey.height_m / 2.0
    is_absolute |= abs(off_centre_m - storey.elevation_m) < abs(
        off_centre_m
    ) - 1e-9 - storey.height_m / 2.0 * (len(given_m) < 2)
    base_m = 0.0 if is_absolute else storey.elevation_m
    usual_m = feature.number("height") if feature.geometry == "LineString" and label.role else None
    usual_m = usual_m or min(USUAL_HEIGHTS_M.get(label.role, np.inf), storey.height_m)
    low_m = storey.elevation_m if bottom_m is None else base_m + bottom_m
    high_m = storey.elevation_m + usual_m if top_m is None else base_m + top_m
    if high_m - low_m <= SLIVER_M:
        raise InputError(f"its top ({high_m:g} m) must be above its bottom ({low_m:g} m)")
    return low_m, high_m


def _is_surface(feature: Feature, is_map: bool) -> bool:
    """Whether it is a polygon in space, to be taken as it is."""
    if is_map or feature.geometry != "Polygon" or any(ring.shape[1] < 3 for ring in feature.rings):
        return False
    return feature.properties.get("surface") is True or bool(
        np.ptp(feature.rings[0][:, 2]) > PLANE_TOLERANCE_M
    )


def _surface(feature: Feature, label: Label) -> list[Panel]:
    checked = Surface(feature.rings[0], SLABS["air"], feature.rings[1:])
    panel = panel_of(checked.outline_m, checked.holes_m, checked.normal, label)
    return replace(panel, reflects=feature.properties.get("reflects") is not False).reshaped(panel.shape)


def _add(level: _Level, feature: Feature, label: Label, span_m: Span, draft: Draft, is_map: bool) -> bool:
    """Put a feature in its level, or say that it has no place there."""
    palette, points_m = draft.palette, feature.rings[0][:, :2]
    is_chosen = palette.assigned(*label.names, label.kind, wildcard=False) or label.material
    if feature.geometry == "Point":
        if label.role in ("door", "opening"):
            level.doors.append((points_m[0], _door_width_m(feature), Label(label.kind)))
        return label.role in ("door", "opening")
    is_open = label.kind.casefold() in _OPEN_AREAS or label.role in ("annotation", "elsewhere")
    if not is_chosen and (is_open or (is_map and label.role == "furniture")):
        return False
    if palette.is_left_out(label) and label.role not in OPENINGS:
        return False
    try:
        palette.check(label)
    except InputError:
        if not is_map:
            raise
        # Maps name materials in their own words, which are only a hint.
        label = replace(label, names=(label.material or "", *label.names), material=None)
    is_room = label.role not in _WALL_ROLES and not (label.material or label.thickness_m)
    if feature.geometry == "LineString":
        if not np.ptp(points_m, axis=0).max() > SLIVER_M and not is_map:
            raise InputError(f"the wall at ({points_m[0, 0]:g}, {points_m[0, 1]:g}) has zero length")
        if is_map:
            points_m = shapely.get_coordinates(shapely.linestrings(points_m).simplify(MAPPED_DETAIL_M))
        reflects = feature.properties.get("reflects") is not False
        if label.role == "furniture" and not palette.is_known(label):
            label, reflects = replace(label, kind=FURNITURE, names=(label.kind, *label.names)), False
        panels = [replace(panel, reflects=reflects) for panel in sheets(points_m, span_m, label)]
        (level.rooms if is_map and is_room else level.lines).extend(panels)
        return True
    outline, *holes = (ring[:, :2] for ring in feature.rings)
    shape = valid(shapely.Polygon(outline, holes))
    if not shape.area:
        if is_map:
            return False
        raise InputError(f"the polygon at ({outline[0, 0]:g}, {outline[0, 1]:g}) has no area")
    solid_m = np.inf if label.role == "column" else MAX_WALL_M if is_room else MAX_SOLID_M
    if (
        widths_m(shape) <= solid_m
        and not (is_map and is_room)
        and not (label.thickness_m and widths_m(shape) > MAX_WALL_M)
    ):
        level.solids[replace(label, kind="wall") if label.kind == "room" else label, span_m].append(shape)
        return True
    if label.kind.casefold() in _OUTLINES:
        label = replace(label, kind="exterior", names=(label.kind, *label.names))
    elif is_room:
        label = replace(label, kind="wall", names=(label.kind, *label.names))
    rings_m = rings_of(shape.simplify(MAPPED_DETAIL_M if is_map else SLIVER_M))
    level.rooms += [panel for ring_m in rings_m for panel in sheets(ring_m, span_m, label)]
    return True


def _door_width_m(feature: Feature) -> float:
    try:
        return min(max(feature.number("width") or DOOR_SIZE_M[0], 0.5), 10.0)
    except InputError:
        return DOOR_SIZE_M[0]


def _panels(level: _Level, storey: Storey, draft: Draft, is_map: bool) -> list[Panel]:
    palette = draft.palette
    if not (is_map or level.solids or level.rooms or level.doors):
        return align(level.lines, slack_m=DOUBLED_LINE_M)
    walls = list(level.lines)
    whole_m = (storey.elevation_m, storey.elevation_m + storey.height_m)
    for (label, span_m), shapes in level.solids.items():
        shape = fuse(shapes).simplify(MAPPED_DETAIL_M if is_map else SLIVER_M)
        walls += pair_faces(
            prisms(shape, span_m, label, caps=span_m != whole_m or not draft.adds_slabs), palette
        )
    rooms = stack(pair_faces(level.rooms, palette, min_m=SHARED_EDGE_M), palette, slack_m=SHARED_EDGE_M)
    drawn_m2, implied_m2 = (
        sum(p.shape.area for p in group if p.label.role not in OPENINGS) for group in (walls, rooms)
    )
    if level.solids and drawn_m2 > 0.5 * implied_m2 and is_map:
        draft.note(
            len(rooms), f"level {storey.floor}: left out the outlines of rooms, since the walls are drawn"
        )
    else:
        draft.note(
            len(rooms), f"level {storey.floor}: took {{}} walls from outlines, with shared edges merged"
        )
        walls += rooms
    return stack(walls + _doors(level, walls, storey), palette, slack_m=SHARED_EDGE_M)


def _doors(level: _Level, walls: list[Panel], storey: Storey) -> list[Panel]:
    """A door for each point that lies on a wall."""
    upright_walls = [wall for wall in walls if wall.is_steep]
    if not level.doors or not upright_walls:
        return []
    tree = shapely.STRtree(
        [shapely.multipoints(wall.corners_m()[:, :2]).convex_hull for wall in upright_walls]
    )
    doors = []
    for point_m, width_m, label in level.doors:
        for k in tree.query_nearest(shapely.Point(point_m), max_distance=DOOR_REACH_M, all_matches=False):
            wall = upright_walls[k]
            along_m = wall.axes[0, :2] @ point_m
            hole = shapely.box(
                along_m - width_m / 2,
                storey.elevation_m,
                along_m + width_m / 2,
                storey.elevation_m + DOOR_SIZE_M[1],
            )
            doors += replace(wall, plies=(Ply(label),)).reshaped(hole.intersection(wall.shape))
    return doors
