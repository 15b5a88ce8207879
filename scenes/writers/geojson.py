"""Our own GeoJSON form, with a site file beside it, for editing what a reader understood."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from scenes._support.files import PathLike, whole_file
from scenes.building.model import Building, Surface
from scenes.geo.shapes import SLIVER_M, polygons_in
from scenes.radio.materials import Slab
from scenes.repair.panels import panel_of

DIGITS = 6


def write_geojson(building: Building, path: PathLike) -> None:
    """Save a plan that reads back the same: upright walls as centre lines, the rest as polygons in space."""
    with whole_file(path) as draft:
        draft.write_text(geojson_text(building), "utf-8")


def geojson_text(building: Building) -> str:
    """One feature to a line."""
    head: dict[str, Any] = {"type": "FeatureCollection"}
    if building.crs:
        head["crs"] = {"type": "name", "properties": {"name": building.crs}}
    head["storeys"] = [
        {"floor": s.floor, "elevation": round(s.elevation_m, DIGITS), "height": round(s.height_m, DIGITS)}
        for s in building.storeys
    ]
    features = (json.dumps(f, ensure_ascii=False) for s in building.surfaces for f in _features(s, building))
    return json.dumps(head)[:-1] + ', "features": [\n' + ",\n".join(features) + "\n]}\n"


def _made_of(slab: Slab) -> dict[str, Any]:
    if len(slab.layers) == 1:
        return {"material": slab.name, "thickness": slab.thickness_m}
    return {"material": str(slab)}


def _features(surface: Surface, building: Building) -> Iterator[dict[str, Any]]:
    shared = {"kind": surface.kind, **_made_of(surface.slab)} | (
        {} if surface.reflects else {"reflects": False}
    )

    def feature(geometry: str, coordinates: Any, **own: Any) -> dict[str, Any]:
        shape = {"type": geometry, "coordinates": coordinates}
        return {"type": "Feature", "properties": shared | own, "geometry": shape}

    panel = panel_of(surface.outline_m, surface.holes_m, surface.normal)
    stops_m = np.unique(shapely.get_coordinates(panel.shape)[:, 0].round(DIGITS))
    _, low_m, _, high_m = panel.shape.bounds
    strips = [
        strip
        for left_m, right_m in (pairwise(stops_m) if abs(surface.normal[2]) < 1e-7 else ())
        for strip in polygons_in(panel.shape.intersection(shapely.box(left_m, low_m, right_m, high_m)))
    ]
    if not strips or any(strip.envelope.area - strip.area > SLIVER_M**2 * 1e3 for strip in strips):
        rings_m = (surface.outline_m, *surface.holes_m)
        yield feature("Polygon", [np.r_[r, r[:1]].round(DIGITS).tolist() for r in rings_m], surface=True)
        return
    for left_m, bottom_m, right_m, top_m in shapely.bounds(strips).tolist():
        line_m = panel.lift(np.array([[left_m, 0.0], [right_m, 0.0]]))[:, :2].round(DIGITS) + 0.0
        level = building.storey_at((bottom_m + top_m) / 2.0).floor
        span_m = {"bottom": round(bottom_m, DIGITS), "top": round(top_m, DIGITS)}
        yield feature("LineString", line_m.tolist(), level=level, **span_m)
