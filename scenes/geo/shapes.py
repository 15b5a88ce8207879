"""Operations on polygons that survive the rounding and the careless drawing of real plans."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from scenes._support.arrays import Floats

Shapes = NDArray[Any]  # Of shapely geometries.
SLIVER_M = 1e-4  # Narrower pieces are left by rounding.
GRID_M = 1e-7  # Overlays on a grid cannot fail, as those in floating point can.
INTRICATE_CORNERS = 100  # From here it pays to cut a shape down before an overlay.


def polygons_in(shape: shapely.Geometry) -> list[shapely.Polygon]:
    """The polygons of any geometry, without the slivers that rounding leaves."""
    if isinstance(shape, shapely.Polygon):
        return [shape] if shape.area > SLIVER_M * shape.length / 2.0 else []
    return [polygon for part in getattr(shape, "geoms", ()) for polygon in polygons_in(part)]


def valid(shapes: Any) -> Any:
    """Polygons that do not cross themselves, as rounding or a careless hand can make them do."""
    if shapes.is_valid if isinstance(shapes, shapely.Geometry) else shapely.is_valid(shapes).all():
        return shapes
    try:
        return shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    except shapely.errors.GEOSException:  # It can stumble on a ring that all but doubles back.
        return shapely.buffer(shapes, 0.0)


def _areas(shape: shapely.Geometry) -> shapely.MultiPolygon:
    return shapely.multipolygons(polygons_in(shape) or [shapely.Polygon()])


def around(shape: shapely.Geometry, other: shapely.Geometry) -> shapely.Geometry:
    """The part of an intricate shape that is near another, so that a long wall costs each door no more."""
    if shapely.get_num_coordinates(shape) < INTRICATE_CORNERS or other.is_empty:
        return shape
    return valid(shapely.clip_by_rect(shape, *np.add(other.bounds, (-1.0, -1.0, 1.0, 1.0))))


def common(a: shapely.Geometry, b: shapely.Geometry) -> shapely.MultiPolygon:
    return _areas(shapely.intersection(_areas(around(a, b)), _areas(b), grid_size=GRID_M))


def without(a: shapely.Geometry, b: shapely.Geometry) -> shapely.MultiPolygon:
    return _areas(shapely.difference(_areas(a), _areas(around(b, a)), grid_size=GRID_M))


def offset(shapes: Any, step_m: float, mitre_limit: float = 5.0) -> Any:
    """Polygons grown or shrunk a little, with sharp corners. One that GEOS loses stays as it is."""
    moved = shapely.buffer(shapes, step_m, join_style="mitre", mitre_limit=mitre_limit)
    is_lost = shapely.area(moved) < shapely.area(shapes) - 2.0 * abs(step_m) * shapely.length(shapes)
    if isinstance(moved, shapely.Geometry):
        return shapes if is_lost else moved
    return np.where(is_lost, np.asarray(shapes, dtype=object), moved)


def fuse(shapes: Any) -> shapely.Geometry:
    """The union, without hairline cracks or corners that are none."""
    return valid(offset(shapely.union_all(valid(offset(shapes, SLIVER_M))), -SLIVER_M).simplify(SLIVER_M))


def widths_m(shapes: Any) -> Floats:
    """The short side of the rectangle of equal area and perimeter: the width of a strip, however bent."""
    quarter_m = shapely.length(shapes) / 4.0
    return quarter_m - np.sqrt(np.maximum(quarter_m**2 - shapely.area(shapes), 0.0))


def rings_of(shape: shapely.Geometry) -> list[Floats]:
    """The closed rings of polygons, each with the inside on its left."""
    rings = shapely.get_rings(shapely.orient_polygons(polygons_in(shape))) if shape.area else []
    return [shapely.get_coordinates(ring) for ring in rings]
