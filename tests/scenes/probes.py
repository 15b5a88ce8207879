"""Slow, obvious questions to ask of a building, and small plans to ask them of."""

import json

import numpy as np
import shapely
import trimesh

from scenes import load_site


def crossings(building, starts_m, ends_m):
    """For each line, the slabs that it crosses, in order. Where surfaces coincide, the smaller counts."""
    starts_m, ends_m = np.broadcast_arrays(np.atleast_2d(starts_m), np.atleast_2d(ends_m))
    found = [{} for _ in starts_m]
    for surface in sorted(building.surfaces, key=lambda surface: -surface.area_m2):
        before, after = ((points - surface.outline_m[0]) @ surface.normal for points in (starts_m, ends_m))
        rows = np.flatnonzero(before * after < 0.0)
        shares = before[rows] / (before - after)[rows]
        hits_m = starts_m[rows] + shares[:, None] * (ends_m - starts_m)[rows]
        kept = np.delete(np.arange(3), np.abs(surface.normal).argmax())
        shape = shapely.Polygon(surface.outline_m[:, kept], [hole[:, kept] for hole in surface.holes_m])
        inside = shapely.dwithin(shape, shapely.points(hits_m[:, kept]), 1e-9)
        for row, share in zip(rows[inside], shares[inside], strict=True):
            found[row][round(share, 7)] = str(surface.slab)
    return [[slab for _, slab in sorted(row.items())] for row in found]


def crossed(building, start_m, end_m):
    return crossings(building, np.array(start_m, float), np.array(end_m, float))[0]


def random_lines(low_m, high_m, count=1500, seed=0):
    return np.random.default_rng(seed).uniform(low_m, high_m, (2, count, 3))


def outward_lines(centre_m, count=2000):
    ways = np.random.default_rng(0).normal(size=(count, 3))
    return np.array(centre_m, float), centre_m + 100.0 * ways / np.linalg.norm(ways, axis=1, keepdims=True)


def box(low_m, high_m):
    return trimesh.creation.box(bounds=np.array([low_m, high_m], float))


def feature(coordinates, geometry="LineString", **properties):
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": geometry, "coordinates": coordinates},
    }


def ring(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]


def save_plan(folder, *features, **members):
    path = folder / "plan.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", **members, "features": features}))
    return path


def load(path, **settings):
    return load_site(path, **settings).building


def notes(building):
    return "\n".join(building.assumptions)
