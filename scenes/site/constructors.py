"""Buildings from shapely and trimesh objects, repaired as the same things in a file would be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely

from scenes.building.model import Building
from scenes.readers.geojson import reader as geojson
from scenes.readers.geojson.documents import Plan, features_in
from scenes.readers.mesh import reader as mesh
from scenes.readers.mesh.triangles import Mesh, Parts, scene_parts
from scenes.repair.draft import Draft
from scenes.settings import Settings


def from_shapely(shapes: Any, **settings: Any) -> Building:
    """A building from shapely geometries in metres, repaired as a GeoJSON plan is.

    Lines are wall centre lines, narrow polygons are solid walls and wide ones are rooms.

    Args:
        shapes: One geometry or many, or a mapping from kinds such as "wall" or "rack" to them.
        **settings: As in a site file, such as `material={"wall": "brick:0.12"}`.
    """
    by_kind: Mapping[str, Any] = shapes if isinstance(shapes, Mapping) else {"": shapes}
    entries = [
        {"properties": {"kind": kind}, "geometry": shape.__geo_interface__}
        for kind, group in by_kind.items()
        for shape in ([group] if isinstance(group, shapely.Geometry) else group)
    ]
    draft = Draft(Settings(units="m").updated(**settings))
    building = geojson.build(Plan(features_in({"features": entries}), {}), draft)
    draft.palette.check_keys()
    return building


def from_trimesh(meshes: Any, **settings: Any) -> Building:
    """A building from trimesh objects, repaired as a mesh file is.

    Args:
        meshes: A mesh, a scene, or a mapping from names to meshes.
        **settings: As in a site file. It is in metres with z up, unless `units` or `up` say otherwise.
    """
    parts: Parts
    if isinstance(meshes, Mapping):
        parts = [((str(name),), np.asarray(part.triangles)) for name, part in meshes.items()]
    else:
        parts = scene_parts(meshes) if hasattr(meshes, "graph") else [((), np.asarray(meshes.triangles))]
    draft = Draft(Settings(units="m", up="z").updated(**settings))
    building = mesh.build(Mesh(parts), draft)
    draft.palette.check_keys()
    return building
