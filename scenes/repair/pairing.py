"""Pairing the two faces of a solid wall into one slab on its centre plane."""

from collections import defaultdict
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from scenes.arrays import Bools, Floats, Ints
from scenes.building import PLANE_TOLERANCE_M
from scenes.palette import Palette
from scenes.repair.panels import (
    GAP_M,
    GRID_M,
    PARALLEL_COS,
    Batch,
    Panel,
    Ply,
    Shapes,
    axes_for,
    boxes_meeting,
    common,
    components,
    dots,
    fuse,
    grown,
    polygons_in,
    widths_m,
    without,
)

MAX_WALL_M = 0.65  # Between two sheets. Farther apart, they are two walls.
MAX_SOLID_M = 1.5  # Between two faces that are known to have matter between them.
MAX_METAL_M = 0.01  # Waves go round thicker metal, never through it, so it keeps its faces and wedges.
USUAL_WALL_M = (0.06, 0.5)
MIN_ASPECT = 2.0  # What is no wider than this many thicknesses is a pillar or a block, and keeps its faces.
MIN_SHARE = 0.4  # A sheet with less of its area backed by others merely has things near it.
IN_LINE = 0.15  # Of their thickness, by which pieces of one wall may differ.
BEND_COS = 0.8
MAX_OPENING_M = 3.0  # Between two pieces of one wall.
MAX_PIER_GAP_M, MIN_PIERS = 2.0, 4  # A row of pillars this close is a wall with windows.


class _Pair(NamedTuple):
    big: int
    small: int
    depth_m: float
    overlap: shapely.Geometry  # In the plane of the big face.
    row: int  # Numbers the pairs that are in line with each other and equally deep.
    is_pier: bool


def pair_faces(
    faces: list[Panel],
    palette: Palette,
    *,
    min_m: float = GAP_M,
    max_m: float = MAX_WALL_M,
    known_m: float = 0.0,
) -> list[Panel]:
    """Slabs for the faces that pair up, and the faces that neither do nor are the rim of a slab.

    Sheets pair between `min_m` and `max_m` apart. `known_m` is the thickness that the file states, if any.
    """
    batch = Batch(faces)
    metal = {label: palette.is_metal(label) for label in {face.label for face in faces}}
    is_metal = np.array([metal[face.label] for face in faces], dtype=bool)
    face_widths_m = widths_m(batch.shapes)
    free = list(batch.shapes)
    slabs: list[Panel] = []
    slabs_of: dict[int, list[int]] = defaultdict(list)
    known_rows = set()
    pairs = _candidates(faces, batch, is_metal, min_m, max_m)
    stated = [pair._replace(is_pier=True) for pair in pairs if abs(pair.depth_m - known_m) < 0.02 * known_m]
    for big, small, depth_m, overlap, row, is_pier in stated + pairs:
        if free[big].is_empty or free[small].is_empty:
            continue
        if slabs_of[big] or slabs_of[small]:
            overlap = common(free[big], faces[small].cast(free[small], faces[big].axes))
        # A stub beside a door or a pier between windows is too short to tell, except by the wall it is in.
        known = is_pier or row in known_rows
        is_wide = max(face_widths_m[big], face_widths_m[small]) > MIN_ASPECT * depth_m * 1.001
        parts = [p for p in polygons_in(overlap) if known or (is_wide and widths_m(p) > 0.9 * depth_m)]
        for part in parts:
            known_rows.add(row)
            slabs_of[big].append(len(slabs))
            slabs_of[small].append(len(slabs))
            slabs.append(_slab_between(faces[big], faces[small], part, depth_m))
            free[big] = without(free[big], part)
            free[small] = without(free[small], faces[big].cast(part, faces[small].axes))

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
    return list(compress(slabs + sheets, ~_are_rims(slabs + sheets, len(slabs))))


def _candidates(faces: list[Panel], batch: Batch, is_metal: Bools, min_m: float, max_m: float) -> list[_Pair]:
    """Faces that overlap across a wall's depth, the likeliest pairs first."""
    oriented = np.array([face.oriented for face in faces], dtype=bool)
    face_widths_m = widths_m(batch.shapes)
    limit_m = np.where(is_metal, MAX_METAL_M, np.where(oriented, MAX_SOLID_M, max_m))
    big, small = batch.parallel_pairs(np.minimum(limit_m, 3.0 * face_widths_m) / 1.8)
    rank = np.argsort(np.argsort(batch.areas_m2, kind="stable"))
    keep = (rank[big] > rank[small]) & (is_metal[big] == is_metal[small])
    big, small = big[keep], small[keep]
    keep = ~(oriented[big] & oriented[small] & (dots(batch.normals[big], batch.normals[small]) > 0.0))
    big, small = big[keep], small[keep]
    shadows = batch.cast(small, big)
    overlaps = shapely.intersection(batch.shapes[big], shadows, grid_size=GRID_M)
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
    order = order[keep[order]]
    big, small, depth_m, overlaps = big[order], small[order], depth_m[order], overlaps[order]
    middles_m = centres_m[order] + batch.normals[big] * from_big_m[order, None] / 2.0
    rows, are_piers = _rows(batch, big, overlaps, middles_m, depth_m)
    return list(
        map(_Pair, big.tolist(), small.tolist(), depth_m.tolist(), overlaps, rows.tolist(), are_piers)
    )


def _rows(
    batch: Batch, big: Ints, overlaps: Shapes, middles_m: Floats, depth_m: Floats
) -> tuple[Ints, Bools]:
    """Which row each pair belongs to, and whether it is one of many short ones close together."""
    sizes_m = np.einsum(
        "ni,nij->nj", np.ptp(shapely.bounds(overlaps).reshape(-1, 2, 2), axis=1), np.abs(batch.axes[big, :2])
    )
    normals, is_tall = batch.normals[big], sizes_m[:, 2] > 1.5

    slack_m, lengths_m = IN_LINE * depth_m, np.hypot(*sizes_m[:, :2].T)

    def linked(gap_m: float) -> Ints:
        margins_m = (
            sizes_m / 2.0 + slack_m[:, None] + np.abs(batch.axes[big, 0]) * (gap_m / 2.0 * is_tall)[:, None]
        )
        boxes_m = grown(np.stack([middles_m, middles_m], axis=1), margins_m)
        i, j = boxes_meeting(boxes_m, boxes_m)
        cosine, step_m = np.abs(dots(normals[i], normals[j])), middles_m[j] - middles_m[i]
        aside_m, apart_m = np.abs(dots(normals[i], step_m)), np.hypot(*step_m[:, :2].T)
        in_line = (cosine > PARALLEL_COS) & (aside_m < slack_m[i])
        # The pieces of a curved wall follow each other, while the facets of a round pillar share a middle.
        spare_m = apart_m - (lengths_m[i] + lengths_m[j]) / 2.0
        in_curve = (cosine > BEND_COS) & (aside_m < 0.35 * apart_m) & (np.abs(spare_m) < apart_m / 2.0)
        keep = (in_line | in_curve) & (np.abs(depth_m[i] - depth_m[j]) < slack_m[i])
        return components(len(big), i[keep], j[keep])

    close = linked(MAX_PIER_GAP_M)
    return linked(MAX_OPENING_M), is_tall & (np.bincount(close, is_tall)[close] >= MIN_PIERS)


def _slab_between(big: Panel, small: Panel, overlap: shapely.Polygon, depth_m: float) -> Panel:
    normal = big.normal + small.normal * np.sign(big.normal @ small.normal)
    axes = axes_for(normal / np.linalg.norm(normal))
    near_m = big.lift(np.array(overlap.centroid.coords[0]))
    far_m = near_m - (small.normal @ near_m - small.offset_m) * small.normal
    offset_m = float(axes[2] @ (near_m + far_m)) / 2.0
    return Panel(axes, offset_m, big.cast(overlap, axes), (Ply(big.label, depth_m),), depth_m)


def _are_rims(panels: list[Panel], slab_count: int) -> Bools:
    """Which panels are the ends, tops and reveals of the slabs: narrow, and within them all the way round.

    The slabs come first. The two jambs of a pier may have paired too, which makes a slab across a slab.
    """
    batch = Batch(panels)
    _, ring = shapely.get_coordinates(shapely.get_rings(batch.shapes), return_index=True)
    runs_on = np.flatnonzero(ring[:-1] == ring[1:])
    starts_m, owners = batch.corners_m[runs_on], np.tile(batch.owners[runs_on], 2)
    points_m: Floats = np.r_[starts_m, (starts_m + batch.corners_m[runs_on + 1]) / 2.0]
    reach_m = batch.thickness_m[:slab_count] / 2.0 + GAP_M
    p, q = boxes_meeting(
        np.stack([points_m, points_m], axis=1), grown(batch.boxes_m[:slab_count], 1.5 * reach_m)
    )
    is_slab, own = owners[p] < slab_count, owners[p]
    rank = np.argsort(np.argsort(batch.thickness_m.round(3), kind="stable"))
    is_across = (rank[own] < rank[q]) & (np.abs(dots(batch.normals[own], batch.normals[q])) < 0.5)
    keep = (~is_slab | is_across) & (np.abs(batch.heights_m(q, points_m[p])) <= reach_m[q])
    p, q, is_slab = p[keep], q[keep], is_slab[keep]
    shapely.prepare(batch.shapes)
    keep = shapely.dwithin(
        batch.shapes[q], shapely.points(batch.flatten(q, points_m[p])), np.where(is_slab, GAP_M, reach_m[q])
    )
    p, q = p[keep], q[keep]
    depth_m = np.zeros(len(panels))
    np.maximum.at(depth_m, owners[p], batch.thickness_m[q])
    outside = np.bincount(np.delete(owners, p), minlength=len(panels))
    is_within = outside <= 0.1 * np.bincount(owners, minlength=len(panels))
    return is_within & (
        widths_m(batch.shapes) <= np.where(batch.thickness_m > 0.0, 1.0, 1.5) * depth_m + GAP_M
    )
