"""Our own plan form: GeoJSON wall centre lines, in metres."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import shapely

from scenes.building import Building, Storey, Surface
from scenes.errors import about
from scenes.materials import parse_slab
from scenes.settings import Settings


def read(path: Path, settings: Settings) -> Building:
    named = settings.named_slabs()
    surfaces = []
    for index, feature in enumerate(json.loads(path.read_bytes())["features"]):
        with about(f"feature {index}"):
            given = feature["properties"]
            slab = parse_slab(given.get("material", "brick"), named, thickness_m=given.get("thickness"))
            bottom_m, top_m = given.get("bottom", 0.0), given.get("top", settings.ceiling_m)
            surfaces += [
                Surface.wall(
                    start_m, end_m, slab, bottom_m=bottom_m, top_m=top_m, kind=given.get("kind", "wall")
                )
                for start_m, end_m in pairwise(feature["geometry"]["coordinates"])
            ]
    if settings.slabs != "none":
        hull = shapely.multipoints(np.concatenate([wall.outline_m[:, :2] for wall in surfaces])).convex_hull
        ring_m = shapely.get_coordinates(hull)[:-1]
        for kind, z_m in (("floor", 0.0), ("ceiling", settings.ceiling_m)):
            outline_m = np.column_stack([ring_m, np.full(len(ring_m), z_m)])
            surfaces.append(Surface(outline_m, parse_slab(settings.slabs, named), kind=kind))
    return Building(tuple(surfaces), (Storey(height_m=settings.ceiling_m),))
