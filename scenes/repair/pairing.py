"""Pairing the two faces of a solid wall into one slab on its centre plane."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from scenes.arrays import Bools, Floats
from scenes.building import PLANE_TOLERANCE_M
from scenes.palette import Palette
from scenes.repair.panels import (
    GAP_M,
    Batch,
    Panel,
    Ply,
    axes_for,
    boxes_meeting,
    dots,
    fuse,
    grown,
    polygons_in,
    widths_m,
)

MAX_WALL_M = 0.65  # Between two sheets. Farther apart, they are two walls.
MAX_SOLID_M = 1.5  # Between two faces that are known to have matter between them.
MAX_METAL_M = 0.01  # Waves go round thicker metal, never through it, so it keeps its faces and wedges.
USUAL_WALL_M = (0.06, 0.5)
MIN_ASPECT = 2.0  # What is no wider than this many thicknesses is a pillar or a block, and keeps its faces.
MIN_SHARE = (
    0.4  # A sheet with less of its area backed by others has things near it, and is no face of theirs.
)


class _Pair(NamedTuple):
    big: int
    small: int
    depth_m: float
    overlap: shapely.Geometry  # In the plane of the big face.


def pair_faces(faces: list[Panel], palette: Palette, *, min_m: float = GAP_M) -> list[Panel]:
    """Slabs for the faces that pair up, and the faces that neither do nor are the rim of a slab."""
    batch = Batch(faces)
    metal = {label: palette.is_metal(label) for label in {face.label for face in faces}}
    is_metal = np.array([metal[face.label] for face in faces], dtype=bool)
    face_widths_m = widths_m(batch.shapes)
    free = list(batch.shapes)
    slabs: list[Panel] = []
    slabs_of: dict[int, list[int]] = defaultdict(list)
    for big, small, depth_m, overlap in _candidates(faces, batch, is_metal, min_m):
        if free[big].is_empty or free[small].is_empty:
            continue
        if slabs_of[big] or slabs_of[small]:
            overlap = _common(free[big], faces[small].cast(free[small], faces[big].axes))
        # A stub beside a door is too short to tell, unless the wall that it belongs to is already known.
        known = any(abs(slabs[k].thickness_m - depth_m) < 0.005 for k in slabs_of[big] + slabs_of[small])
        is_wide = max(face_widths_m[big], face_widths_m[small]) > MIN_ASPECT * depth_m * 1.001
        parts = [p for p in polygons_in(overlap) if known or (is_wide and widths_m(p) > 0.9 * depth_m)]
        for part in parts:
            slabs_of[big].append(len(slabs))
            slabs_of[small].append(len(slabs))
            slabs.append(_slab_between(faces[big], faces[small], part, depth_m))
            free[big] = _without(free[big], part)
            free[small] = _without(free[small], faces[big].cast(part, faces[small].axes))

    # Where only one face runs on, as at the outside of a corner or behind a T, the slab runs on with it.
    extras: dict[int, list[shapely.Geometry]] = defaultdict(list)
    sheets = []
    for i, face in enumerate(faces):
        is_paired = bool(slabs_of[i]) and free[i].area < (1.0 - MIN_SHARE) * face.shape.area
        own = slabs_of[i]
        shapes = (
            [slabs[k].cast(slabs[k].shape, face.axes) for k in own] if len(own) > 1 and free[i].area else []
        )
        for part in polygons_in(free[i]):
            k = own[int(np.argmin(shapely.distance(part, shapes))) if shapes else 0] if own else -1
            if own and (is_paired or widths_m(part) <= slabs[k].thickness_m):
                extras[k].append(face.cast(part, slabs[k].axes))
            else:
                sheets.append(replace(face, shape=part))
    slabs = [
        part
        for k, slab in enumerate(slabs)
        for part in (slab.reshaped(fuse([slab.shape, *extras[k]])) if k in extras else [slab])
    ]
    return slabs + [
        sheet for sheet, is_rim in zip(sheets, _are_rims(sheets, slabs), strict=True) if not is_rim
    ]


def _common(a: shapely.Geometry, b: shapely.Geometry) -> shapely.Geometry:
    return shapely.intersection(a, shapely.make_valid(b, method="structure", keep_collapsed=False))


def _without(a: shapely.Geometry, b: shapely.Geometry) -> shapely.Geometry:
    return shapely.MultiPolygon(polygons_in(a.difference(b.buffer(1e-9, join_style="mitre"))))


def _candidates(faces: list[Panel], batch: Batch, is_metal: Bools, min_m: float) -> list[_Pair]:
    """Faces that overlap across a wall's depth, the likeliest pairs first."""
    oriented = np.array([face.oriented for face in faces], dtype=bool)
    face_widths_m = widths_m(batch.shapes)
    limit_m = np.where(is_metal, MAX_METAL_M, np.where(oriented, MAX_SOLID_M, MAX_WALL_M))
    big, small = batch.parallel_pairs(np.minimum(limit_m, face_widths_m) / 1.8)
    rank = np.argsort(np.argsort(batch.areas_m2, kind="stable"))
    keep = (rank[big] > rank[small]) & (is_metal[big] == is_metal[small])
    big, small = big[keep], small[keep]
    keep = ~(oriented[big] & oriented[small] & (dots(batch.normals[big], batch.normals[small]) > 0.0))
    big, small = big[keep], small[keep]
    shadows = shapely.make_valid(batch.cast(small, big), method="structure", keep_collapsed=False)
    overlaps = shapely.intersection(batch.shapes[big], shadows)
    keep = widths_m(overlaps) > PLANE_TOLERANCE_M
    big, small, overlaps = big[keep], small[keep], overlaps[keep]

    centres_m = batch.lift(big, shapely.get_coordinates(shapely.centroid(overlaps)))
    from_small_m = batch.heights_m(small, centres_m)
    from_big_m = -from_small_m * np.sign(dots(batch.normals[big], batch.normals[small]))
    depth_m, areas_m2 = np.abs(from_small_m), shapely.area(overlaps)
    is_sure = oriented[big] & oriented[small]
    # Sheets that are closer than any wall is thin are one sheet drawn twice.
    keep = (depth_m > np.where(is_sure, 1e-6, min_m)) & (depth_m <= np.minimum(limit_m[big], limit_m[small]))
    keep &= ~(oriented[big] & (from_big_m > 0.0)) & ~(oriented[small] & (from_small_m > 0.0))
    backed_m2 = np.bincount(np.r_[big, small], np.tile(areas_m2 * keep, 2), len(faces))
    keep &= is_sure | (backed_m2[big] >= MIN_SHARE * batch.areas_m2[big])
    # Inside a solid the nearest face is the other side. Among sheets it may be plaster or a handrail.
    is_usual = (depth_m >= USUAL_WALL_M[0]) & (depth_m <= USUAL_WALL_M[1])
    merit = areas_m2 * np.where(is_usual, 1.0, 0.5) / (1.0 + depth_m)
    order = np.lexsort((-merit, np.where(is_sure, depth_m.round(3), np.inf)))
    return [_Pair(big[k], small[k], float(depth_m[k]), overlaps[k]) for k in order if keep[k]]


def _slab_between(big: Panel, small: Panel, overlap: shapely.Polygon, depth_m: float) -> Panel:
    normal = big.normal + small.normal * np.sign(big.normal @ small.normal)
    axes = axes_for(normal / np.linalg.norm(normal))
    near_m = big.lift(np.array(overlap.centroid.coords[0]))
    far_m = near_m - (small.normal @ near_m - small.offset_m) * small.normal
    offset_m = float(axes[2] @ (near_m + far_m)) / 2.0
    return Panel(axes, offset_m, big.cast(overlap, axes), (Ply(big.label, depth_m),), depth_m)


def _are_rims(sheets: list[Panel], slabs: list[Panel]) -> Bools:
    """Which sheets are the ends, tops and reveals of slabs: narrow, and within them all the way round."""
    if not sheets or not slabs:
        return np.zeros(len(sheets), dtype=bool)
    rims, solids = Batch(sheets), Batch(slabs)
    _, ring = shapely.get_coordinates(shapely.get_rings(rims.shapes), return_index=True)
    runs_on = np.flatnonzero(ring[:-1] == ring[1:])
    owners = np.tile(rims.owners[runs_on], 2)
    points_m: Floats = np.r_[
        rims.corners_m[runs_on], (rims.corners_m[runs_on] + rims.corners_m[runs_on + 1]) / 2
    ]
    reach_m = solids.thickness_m / 2.0 + GAP_M
    p, q = boxes_meeting(np.stack([points_m, points_m], axis=1), grown(solids.boxes_m, 1.5 * reach_m))
    keep = np.abs(solids.heights_m(q, points_m[p])) <= reach_m[q]
    p, q = p[keep], q[keep]
    shapely.prepare(solids.shapes)
    keep = shapely.dwithin(solids.shapes[q], shapely.points(solids.flatten(q, points_m[p])), reach_m[q])
    p, q = p[keep], q[keep]
    depth_m = np.zeros(len(sheets))
    np.maximum.at(depth_m, owners[p], solids.thickness_m[q])
    outside = np.bincount(np.delete(owners, p), minlength=len(sheets))
    is_within = outside <= 0.1 * np.bincount(owners, minlength=len(sheets))
    return is_within & (widths_m(rims.shapes) <= 1.5 * depth_m + GAP_M)
