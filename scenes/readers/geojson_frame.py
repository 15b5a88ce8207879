"""Where GeoJSON features stand: their coordinates in metres, their storeys and their heights."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from scenes import projection
from scenes.arrays import Floats
from scenes.building import Storey
from scenes.errors import InputError, about
from scenes.labels import Label
from scenes.readers.geojson_features import Feature, Plan
from scenes.repair.draft import Draft
from scenes.repair.outlines import Span
from scenes.repair.panels import SLIVER_M
from scenes.units import UNITS_M, check_extent, parse_unit

MAX_DEGREES = 0.1  # No building spans this many degrees, and none is this few metres across.
MAX_USUAL_WALL_M = 100.0
MIN_ELEVATION_M = 1.5  # A level whose lowest wall starts farther from zero gives heights from zero.
USUAL_HEIGHTS_M = {"cubicle": 1.5, "railing": 1.1, "furniture": 1.8}


class Frame(NamedTuple):
    features: list[Feature]  # In metres.
    crs: str | None
    is_map: bool  # Whether they had to be projected.


def in_metres(plan: Plan, draft: Draft) -> Frame:
    rings = [ring for feature in plan.features for ring in feature.rings]
    sizes = [len(ring) for ring in rings]
    points = np.concatenate([ring[:, :2] for ring in rings])
    built = np.repeat([f.geometry != "Point" for f in plan.features for _ in f.rings], sizes)
    low, extent = points[built].min(axis=0), float(np.ptp(points[built], axis=0).max())
    crs, units = _named_crs(plan.members.get("crs")), draft.settings.units
    on_globe = bool((np.abs(points) <= (180.0, 90.0)).all())
    in_degrees = on_globe and 0.0 < extent < MAX_DEGREES
    is_map = in_degrees or bool(crs and not projection.is_true_to_scale(crs, *low))
    unit = "m" if is_map else parse_unit(units or "m")
    if is_map:
        lonlat = points if in_degrees else np.column_stack(projection.to_lonlat(crs, *points.T))
        if not np.isfinite(lonlat).all():
            raise InputError(f"its coordinates lie outside its coordinate system, {crs}")
        crs = projection.local_crs(*lonlat[built].min(axis=0))
        points = np.column_stack(projection.to_metres(crs, *lonlat.T))
        draft.tell("projected it to metres east and north of its south-west corner")
    check_extent(float(np.ptp(points[built], axis=0).max()) * UNITS_M[unit], unit)
    if not is_map and not units:
        _check_metres(rings, on_globe and 0.0 < extent < 1.0 and np.abs(low).max() > 2.0)
    flat = iter(np.split(points, np.cumsum(sizes)[:-1]))
    features = [
        replace(f, rings=tuple(np.hstack([next(flat), ring[:, 2:]]) * UNITS_M[unit] for ring in f.rings))
        for f in plan.features
    ]
    return Frame(features, crs, is_map)


def _named_crs(member: Any) -> str | None:
    """GIS programs label even a plan in metres as longitude and latitude, so that label means nothing."""
    while isinstance(member, dict):
        member = member.get("properties") or member.get("name")
    return member if isinstance(member, str) and not member.endswith(("CRS84", ":4326")) else None


def _check_metres(rings: list[Floats], may_be_degrees: bool) -> None:
    if may_be_degrees:
        raise InputError("spans more degrees than a building does; if it is in metres, set --units m")
    sides = np.concatenate([np.hypot(*np.diff(ring[:, :2], axis=0).T) for ring in rings])
    if len(sides) >= 4 and np.median(sides) > MAX_USUAL_WALL_M:
        raise InputError(f"its walls are about {np.median(sides):.0f} m long if its unit is m; set --units")


def stated_storeys(members: dict[str, Any]) -> dict[int, Storey]:
    try:
        listed = members.get("storeys", ())
        storeys = [Storey(int(s["floor"]), float(s["elevation"]), float(s["height"])) for s in listed]
        is_valid = all(abs(s.elevation_m) < 1e5 and 0.0 < s.height_m < 1e5 for s in storeys)
    except (KeyError, TypeError, ValueError, OverflowError):
        is_valid = False
    if not is_valid:
        raise InputError('each of the "storeys" needs a floor, an elevation and a height above 0')
    return {storey.floor: storey for storey in storeys}


def implied_storeys(features: list[Feature], ceiling_m: float) -> dict[int, Storey]:
    """Levels are one storey height apart, unless their walls say where they start."""
    bottoms_m = defaultdict(list)
    for feature in features:
        with about(feature.place):
            for number in feature.levels() if feature.geometry != "Point" else ():
                bottoms_m[number].append(feature.number("bottom") or 0.0)
    lowest, highest = min(bottoms_m, default=0), max(bottoms_m, default=0)
    ground = min(max(lowest, 0), highest)
    elevations_m = {}
    for number in range(lowest, highest + 1):
        start_m = min(bottoms_m[number], default=0.0)
        elevations_m[number] = start_m if abs(start_m) > MIN_ELEVATION_M else (number - ground) * ceiling_m
    gaps_m = {n: elevations_m.get(n + 1, z_m) - z_m for n, z_m in elevations_m.items()}
    return {n: Storey(n, z_m, gaps_m[n] if gaps_m[n] > 0.0 else ceiling_m) for n, z_m in elevations_m.items()}


def span_m(feature: Feature, label: Label, storey: Storey, is_absolute: bool) -> Span:
    """`bottom` and `top` count from the level's floor, unless they fit the level better counted from zero."""
    bottom_m, top_m = feature.number("bottom"), feature.number("top")

    def misfit_m(base_m: float) -> float:
        ends_m = ((bottom_m, storey.elevation_m), (top_m, storey.elevation_m + storey.height_m))
        given_m = [base_m + z_m for z_m, _ in ends_m if z_m is not None]
        outside_m = sum(max(ends_m[0][1] - z_m, z_m - ends_m[1][1], 0.0) for z_m in given_m)
        return outside_m + (top_m is not None and base_m + top_m <= storey.elevation_m)

    base_m = 0.0 if is_absolute or misfit_m(0.0) < misfit_m(storey.elevation_m) else storey.elevation_m
    usual_m = min(USUAL_HEIGHTS_M.get(label.role, np.inf), storey.height_m)
    low_m = storey.elevation_m if bottom_m is None else base_m + bottom_m
    high_m = storey.elevation_m + usual_m if top_m is None else base_m + top_m
    if high_m - low_m <= SLIVER_M:
        raise InputError(f"its top ({high_m:g} m) must be above its bottom ({low_m:g} m)")
    return low_m, high_m
