"""Where GeoJSON features stand: their coordinates in metres, their storeys and their heights.

A plan that spans a tiny range is in degrees, and is projected. Storeys are as stated, or else stacked by
level.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from scenes._support.arrays import Floats
from scenes._support.errors import InputError, about
from scenes.building.model import Storey
from scenes.geo import projection
from scenes.geo.shapes import SLIVER_M
from scenes.geo.units import check_extent, parse_unit_m
from scenes.readers.geojson.documents import Plan, PlanFeature
from scenes.repair.draft import Draft
from scenes.repair.labels import Label
from scenes.repair.outlines import DOOR_HEAD_M, Span, usual_height_m
from scenes.settings import Settings

MAX_SIDE_DEG = 0.002  # About 200 m. A plan whose sides are mostly shorter may be in degrees.
MAX_USUAL_WALL_M = 100.0  # A plan whose walls are mostly longer is not in metres.
MIN_ELEVATION_M = 1.5  # A level whose lowest wall starts farther from zero gives heights from zero.
STOREY_RANGE_M = (2.0, 30.0)  # A wall outside this range is a parapet or a tower.


class _Wall(NamedTuple):
    bottom_m: float | None
    top_m: float | None
    points_m: Floats


class Frame(NamedTuple):
    features: list[PlanFeature]  # In metres.
    crs: str | None
    is_map: bool  # Whether they had to be projected.


def in_metres(plan: Plan, draft: Draft) -> Frame:
    rings = [ring for feature in plan.features for ring in feature.rings]
    sizes = [len(ring) for ring in rings]
    points = np.concatenate([ring[:, :2] for ring in rings])
    built = np.repeat([f.geometry != "Point" for f in plan.features for _ in f.rings], sizes)
    low = points[built].min(axis=0)
    extent = float(np.ptp(points[built], axis=0).max())
    crs = named_crs(plan.members.get("crs"))
    units = draft.settings.units
    on_globe = bool((np.abs(points) <= (180.0, 90.0)).all())
    in_degrees = on_globe and 0.0 < extent < projection.MAX_DEGREES
    base_crs = draft.base and draft.base.crs
    is_map = (
        in_degrees
        or bool(crs and base_crs and crs != base_crs)
        or bool(crs and not projection.is_true_to_scale(crs, *low))
    )
    unit_m = draft.unit_m = 1.0 if is_map else parse_unit_m(units or "m")
    if is_map:
        lonlat = points if in_degrees else np.column_stack(projection.to_lonlat(crs, *points.T))
        if not np.isfinite(lonlat).all():
            raise InputError(f"its coordinates lie outside its coordinate system, {crs}")
        if draft.base and not base_crs:
            raise InputError("is in degrees, but the plan that it is added to is not; give it in metres")
        crs = base_crs or projection.local_crs(*lonlat[built].min(axis=0))
        points = np.column_stack(projection.to_metres(crs, *lonlat.T))
        draft.note(not base_crs, "projected it to metres east and north of its south-west corner")
    check_extent(float(np.ptp(points[built], axis=0).max()) * unit_m, unit_m)
    if not is_map and not units:
        # A thickness is checked to be in metres, and a bare object need not be of a building's size.
        is_metric = not draft.adds_slabs or any("thickness" in f.properties for f in plan.features)
        _check_metres(rings, may_be_degrees=on_globe and extent < 1.0, may_be_long=is_metric)
    flat = iter(np.split(points, np.cumsum(sizes)[:-1]))
    features = [
        replace(f, rings=tuple(np.hstack([next(flat), ring[:, 2:]]) * unit_m for ring in f.rings))
        for f in plan.features
    ]
    return Frame([_with_top(f) if f.text("kind") or not is_map else f for f in features], crs, is_map)


def _with_top(feature: PlanFeature) -> PlanFeature:
    """A `height` gives the top. On other people's maps it is the whole building's."""
    with about(feature.place):
        if "top" in feature.properties or not (height_m := feature.number("height")):
            return feature
        top_m = (feature.number("bottom") or 0.0) + height_m
    return replace(feature, properties=feature.properties | {"top": top_m})


def named_crs(member: Any) -> str | None:
    """GIS programs label even a plan in metres as longitude and latitude, so that label means nothing."""
    while isinstance(member, dict):
        member = member.get("properties") or member.get("name")
    return member if isinstance(member, str) and not member.endswith(("CRS84", ":4326")) else None


def _check_metres(rings: list[Floats], *, may_be_degrees: bool, may_be_long: bool) -> None:
    sides = np.concatenate([np.hypot(*np.diff(ring[:, :2], axis=0).T) for ring in rings])
    if may_be_degrees and sides.any() and np.median(sides) < MAX_SIDE_DEG:
        raise InputError("spans more degrees than a building does; if it is in metres, set --units m")
    if not may_be_long and len(sides) >= 4 and np.median(sides) > MAX_USUAL_WALL_M:
        raise InputError(f"its walls are about {np.median(sides):.0f} m long if its unit is m; set --units")


def stated_storeys(members: dict[str, Any]) -> dict[int, Storey]:
    try:
        listed = members.get("storeys", ())
        storeys = [
            Storey(
                int(s["floor"]),
                float(s["elevation"]),
                float(s["height"]),
                float(s.get("clear_height", 0.0)) or None,
            )
            for s in listed
        ]
        is_valid = all(abs(s.elevation_m) < 1e5 and 0.0 < s.height_m < 1e5 for s in storeys)
        is_valid &= all(0.0 <= (s.clear_height_m or 0.0) <= s.height_m for s in storeys)
    except (KeyError, TypeError, ValueError, OverflowError):
        is_valid = False
    if not is_valid:
        raise InputError('each of the "storeys" needs a floor, an elevation and a height above 0')
    return {storey.floor: storey for storey in storeys}


def implied_storeys(features: list[PlanFeature], settings: Settings) -> dict[int, Storey]:
    """Each level stands on the one below and is `--ceiling` high, unless its walls say otherwise."""
    walls: dict[int, list[_Wall]] = defaultdict(list)
    loose: list[_Wall] = []
    for feature in (feature for feature in features if feature.geometry != "Point"):
        with about(feature.place):
            wall = _Wall(feature.number("bottom"), feature.number("top"), feature.rings[0][:, :2])
            for own in [walls[number] for number in feature.levels()] or [loose]:
                own.append(wall)
    lowest, highest = min(walls, default=0), max(walls, default=0)
    ground = min(max(lowest, 0), highest)
    if not walls and min(wall.bottom_m or 0.0 for wall in loose) < settings.ceiling_m:
        return {0: Storey(0, 0.0, _height_m(loose, 0.0, settings))}
    walls[ground] = walls[ground] or loose
    storeys: dict[int, Storey] = {}
    for number in (*range(ground, highest + 1), *range(ground - 1, lowest - 1, -1)):
        z_m = min((wall.bottom_m or 0.0 for wall in walls[number]), default=0.0)
        if abs(z_m) <= MIN_ELEVATION_M:
            if below := storeys.get(number - 1):
                z_m = below.elevation_m + below.height_m
            elif above := storeys.get(number + 1):
                z_m = above.elevation_m - _height_m(walls[number], 0.0, settings)
            else:
                z_m = 0.0
        storeys[number] = Storey(number, z_m, _height_m(walls[number], z_m, settings))
    gaps_m = {n: storeys.get(n + 1, s).elevation_m - s.elevation_m for n, s in storeys.items()}
    return {n: replace(s, height_m=gaps_m[n]) if gaps_m[n] > 0.0 else s for n, s in storeys.items()}


def _height_m(walls: list[_Wall], elevation_m: float, settings: Settings) -> float:
    """The height that the walls round a level reach from its floor, if it is a storey's."""
    if "ceiling_m" in settings.model_fields_set or all(wall.top_m is None for wall in walls):
        return settings.ceiling_m
    by_height = defaultdict(list)
    for bottom_m, top_m, points_m in walls:
        if top_m is None:
            by_height[settings.ceiling_m].append(points_m)
        elif min(bottom_m or 0.0, abs((bottom_m or 0.0) - elevation_m)) < STOREY_RANGE_M[0]:
            is_absolute = top_m - elevation_m >= STOREY_RANGE_M[0] and bottom_m != 0.0
            by_height[top_m - elevation_m * is_absolute].append(points_m)
    whole_m2 = shapely.multipoints(np.concatenate([wall.points_m for wall in walls])).convex_hull.area
    hull = shapely.Polygon()
    for height_m in sorted(by_height, reverse=True):
        hull = hull.union(shapely.multipoints(np.concatenate(by_height[height_m]))).convex_hull
        if hull.area > whole_m2 / 2.0:
            return height_m if STOREY_RANGE_M[0] <= height_m <= STOREY_RANGE_M[1] else settings.ceiling_m
    return settings.ceiling_m


def span_m(feature: PlanFeature, label: Label, storey: Storey, is_absolute: bool) -> Span:
    """`bottom` and `top` count from the level's floor, unless they fit the level better counted from zero."""
    bottom_m, top_m = feature.number("bottom"), feature.number("top")

    def misfit_m(base_m: float) -> float:
        ends_m = ((bottom_m, storey.elevation_m), (top_m, storey.elevation_m + storey.height_m))
        given_m = [base_m + z_m for z_m, _ in ends_m if z_m is not None]
        outside_m = sum(max(ends_m[0][1] - z_m, z_m - ends_m[1][1], 0.0) for z_m in given_m)
        return outside_m + (top_m is not None and base_m + top_m <= storey.elevation_m)

    base_m = 0.0 if is_absolute or misfit_m(0.0) < misfit_m(storey.elevation_m) else storey.elevation_m
    is_mapped_door = label.role == "door" and feature.geometry == "LineString" and not feature.text("kind")
    usual_m = min(DOOR_HEAD_M, storey.height_m) if is_mapped_door else usual_height_m(label, storey.height_m)
    low_m = storey.elevation_m if bottom_m is None else base_m + bottom_m
    high_m = storey.elevation_m + usual_m if top_m is None else base_m + top_m
    if high_m - low_m <= SLIVER_M:
        raise InputError(f"its top ({high_m:g} m) must be above its bottom ({low_m:g} m)")
    return low_m, high_m
