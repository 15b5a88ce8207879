"""What a GeoJSON feature is, in our own properties or those of OpenStreetMap, IMDF and WRLD."""

import re

from scenes._support.errors import InputError
from scenes.readers.geojson.documents import PlanFeature
from scenes.repair.labels import OPENINGS, Label, role_in

MAX_STATED_THICKNESS_M = 3.0  # More is a thickness in centimetres or millimetres.
WALL_ROLES = ("wall", "exterior", "core", "column", "cubicle", "railing", *OPENINGS)
OUTLINES = ("building", "building_outline", "outline", "level", "footprint", "floor")
# OpenStreetMap's keys for what lies around a building, and the areas of indoor maps that no wall surrounds.
_OUTDOOR_KEYS = ("highway", "amenity", "landuse", "leisure", "natural", "railway", "building:part")
OPEN_AREAS = (
    *("corridor", "area", "walkway", "hallway", "lobby", "ramp", "escalator", "movingwalkway", "steps"),
    *("opentobelow", "floor_opening", "no_geometry", "unenclosedarea", "parking", "road", "vegetation"),
    *("venue", "geofence", "section", "detail", "fixture", "kiosk", "highlight", "placeholder", "pathway"),
    *("roof", *_OUTDOOR_KEYS),
)
ROUTES = ("path", "route", "track", "trajectory", "walk")
WALLED_AREAS = ("corridor", "hallway", "lobby")  # As a `kind` of our own form, they are rooms.


def _kind(feature: PlanFeature) -> str:
    text, is_area = feature.text, feature.geometry == "Polygon"
    if text("kind"):
        return text("kind")
    if not is_area and (text("door") or text("entrance")):
        return "opening" if text("door") == "no" else "door"
    imdf = text("category") if text("feature_type") == "unit" else text("feature_type")
    indoor = "" if text("indoor") in ("yes", "no") else text("indoor")
    building = text("building") and ("roof" if text("building") == "roof" else "building")
    is_indoors = "level" in feature.properties or "material" in feature.properties
    outdoor = next((key for key in _OUTDOOR_KEYS if text(key) and not (key == "amenity" and is_indoors)), "")
    plain = "room" if is_area and not text("material") else "wall"
    said = (indoor, text("barrier"), text("type"), imdf, building, outdoor, role_in(text("layer")))
    return next(filter(None, said), plain)


def label_of(feature: PlanFeature) -> Label:
    kind, thickness_m = _kind(feature), feature.number("thickness")
    # A door's width runs along the wall, and an area's is not its wall's.
    is_wall_line = feature.geometry == "LineString" and role_in(kind) in ("wall", "exterior")
    if (
        thickness_m is None
        and is_wall_line
        and re.fullmatch(r"0?[.,]\d*[1-9]\d*( ?m)?", feature.text("width"))
    ):
        thickness_m = feature.number("width")
    if thickness_m is not None and not 0.0 < thickness_m <= MAX_STATED_THICKNESS_M:
        raise InputError(
            f"thickness must be above 0 and at most {MAX_STATED_THICKNESS_M:g} m, got {thickness_m:g}"
        )
    names = (feature.text("layer"),) if feature.text("layer") else ()
    return Label(kind, names, feature.text("material") or None, thickness_m)
