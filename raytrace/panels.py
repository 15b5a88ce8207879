"""From a building's surfaces to panels: the connected parts of each plane, welded where they touch.

A ray meets a plane once, so joints and surfaces drawn twice can neither leak nor count twice.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely

from raytrace.neighbours import bounding_box_m, overlapping_boxes
from scenes.arrays import Floats, Ints
from scenes.building import PLANE_TOLERANCE_M, Surface
from scenes.materials import Slab

TOUCH_M = 1.05 * PLANE_TOLERANCE_M  # So that exactly the tolerance is within it, however it rounds.
_MIN_PARALLEL_COSINE = 0.99
_MIN_WELD_SINE = 0.05
_STRAIGHT_M = 1e-5  # A corner this near the line through its neighbours is only a seam.


class Plane(NamedTuple):
    number: int
    axes: Floats  # Rows u, v and the normal
    offset_m: float

    def flatten(self, points_m: Floats) -> Floats:
        return points_m @ self.axes[:2].T

    def lift(self, flat_m: Floats) -> Floats:
        return flat_m @ self.axes[:2] + self.offset_m * self.axes[2]


class Patch(NamedTuple):
    """A part of a panel that is all one slab. `face` is the side that the plane's normal points out of."""

    shape: shapely.Polygon
    face: int


@dataclass(frozen=True)
class Panel:
    plane: Plane
    patches: list[Patch]  # The first is the whole panel, and later ones cover it.
    reflects: bool

    @property
    def shape(self) -> shapely.Polygon:
        return self.patches[0].shape

    @cached_property
    def box_m(self) -> Floats:
        return bounding_box_m(self.plane.lift(shapely.get_coordinates(self.shape)))


def make_panels(surfaces: Sequence[Surface], origin_m: Floats) -> tuple[list[Panel], tuple[Slab, ...]]:
    """The panels, relative to the origin, and the slabs that their face numbers count."""
    if not surfaces:
        return [], ()
    # The order must not depend on the file's, since the last of two overlapping surfaces counts.
    names = {slab: repr(slab) for slab in {surface.slab for surface in surfaces}}
    surfaces = sorted(surfaces, key=lambda surface: (-round(surface.area_m2, 6), names[surface.slab]))
    faces: dict[Slab, int] = {}
    slabs: list[Slab] = []
    for slab in sorted(names, key=names.__getitem__):
        if slab not in faces:
            slabs.append(slab)
            faces |= {slab.flipped(): 2 * len(slabs) + 1} | {slab: 2 * len(slabs)}

    rings_m = [ring_m for surface in surfaces for ring_m in (surface.outline_m, *surface.holes_m)]
    ring_of_corner = np.repeat(np.arange(len(rings_m)), [len(ring_m) for ring_m in rings_m])
    surface_of_ring = np.repeat(np.arange(len(surfaces)), [1 + len(surface.holes_m) for surface in surfaces])
    corners_m, owners = np.concatenate(rings_m) - origin_m, surface_of_ring[ring_of_corner]
    planes, plane_of = _find_planes(np.array([surface.normal for surface in surfaces]), corners_m, owners)
    flat_m = _weld(planes, plane_of, corners_m, owners)
    shapes = shapely.polygons(shapely.linearrings(flat_m, indices=ring_of_corner), indices=surface_of_ring)
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)

    patches: dict[tuple[int, bool], list[Patch]] = defaultdict(list)
    for surface, number, shape in zip(surfaces, plane_of.tolist(), shapes, strict=True):
        slab = surface.slab if surface.normal @ planes[number].axes[2] > 0.0 else surface.slab.flipped()
        patches[number, surface.reflects].append(Patch(shape, faces[slab]))
    panels = []
    for plane in planes:
        taken: list[shapely.Polygon] = []
        for reflects in (True, False):
            if own := patches.get((plane.number, reflects)):
                parts = _merge([patch.shape for patch in own], without=taken)
                panels += [Panel(plane, _cover(part, own), reflects) for part in parts]
                taken = parts
    return panels, tuple(slabs)


def _starts(owners: Ints) -> Ints:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def _find_planes(normals: Floats, corners_m: Floats, owners: Ints) -> tuple[list[Plane], Ints]:
    """The largest surface that has no plane yet founds one, and takes every other that lies in it."""
    starts = _starts(owners)
    outlines_m = np.split(corners_m, starts[1:])
    plane_of = np.full(len(normals), -1)
    planes: list[Plane] = []
    for index, normal in enumerate(normals):
        if plane_of[index] >= 0:
            continue
        offset_m = float((outlines_m[index] @ normal).mean())
        plane_of[index] = len(planes)
        near = np.flatnonzero(np.abs(corners_m[starts[index:]] @ normal - offset_m) <= TOUCH_M) + index
        for other in near[(plane_of[near] < 0) & (np.abs(normals[near] @ normal) > _MIN_PARALLEL_COSINE)]:
            if np.abs(outlines_m[other] @ normal - offset_m).max() <= TOUCH_M:
                plane_of[other] = len(planes)
        planes.append(Plane(len(planes), _axes(normal, outlines_m[index]), offset_m))
    return planes, plane_of


def _axes(normal: Floats, outline_m: Floats) -> Floats:
    """u is level, and on a floor along its longest side, so that rectangular rooms make few pieces."""
    x, y, z = normal
    if abs(z) < _MIN_PARALLEL_COSINE:
        u = np.array([-y, x, 0.0])
    else:
        sides_m = np.diff(outline_m, axis=0)
        u = sides_m[np.linalg.norm(sides_m, axis=1).argmax()]
        u = u - (u @ normal) * normal
    u /= np.linalg.norm(u)
    return np.array([u, (y * u[2] - z * u[1], z * u[0] - x * u[2], x * u[1] - y * u[0]), normal])


def _weld(planes: list[Plane], plane_of: Ints, corners_m: Floats, owners: Ints) -> Floats:
    """Each corner's (u, v), moved within its plane onto the planes of the other surfaces that it touches."""
    axes, offsets_m = (
        np.array([plane.axes for plane in planes]),
        np.array([plane.offset_m for plane in planes]),
    )
    own = plane_of[owners]
    heights_m = np.einsum("ij,ij->i", corners_m, axes[own, 2]) - offsets_m[own]
    corners_m = corners_m - heights_m[:, None] * axes[own, 2]
    starts = _starts(owners)
    boxes_m = np.stack(
        [np.minimum.reduceat(corners_m, starts), np.maximum.reduceat(corners_m, starts)], axis=1
    )
    corner, surface = overlapping_boxes(np.stack([corners_m, corners_m], axis=1), boxes_m, TOUCH_M)
    corner, other = np.divmod(np.unique(corner * len(planes) + plane_of[surface]), len(planes))
    gaps_m = offsets_m[other] - np.einsum("ij,ij->i", corners_m[corner], axes[other, 2])
    slopes = np.einsum("ijk,ik->ij", axes[own[corner], :2], axes[other, 2])
    touches = (np.abs(gaps_m) <= TOUCH_M) & (np.linalg.norm(slopes, axis=1) > _MIN_WELD_SINE)
    corner, gaps_m, slopes = corner[touches], gaps_m[touches], slopes[touches]
    normal_matrices, pulls_m = np.zeros((len(corners_m), 2, 2)), np.zeros((len(corners_m), 2))
    np.add.at(normal_matrices, corner, slopes[:, :, None] * slopes[:, None, :])
    np.add.at(pulls_m, corner, slopes * gaps_m[:, None])
    moves_m = np.einsum("ijk,ik->ij", np.linalg.pinv(normal_matrices, rcond=1e-4, hermitian=True), pulls_m)
    moves_m[np.linalg.norm(moves_m, axis=1) > 3.0 * TOUCH_M] = 0.0
    return np.einsum("ijk,ik->ij", axes[own, :2], corners_m) + moves_m


def _solid_parts(shape: shapely.Geometry) -> list[shapely.Polygon]:
    """The polygons that are wider than the tolerance. The rim of a 1 mm sheet is not a surface."""
    return [part for part in shapely.get_parts(shape) if 2.0 * part.area > TOUCH_M * part.length]


def _merge(shapes: list[shapely.Polygon], without: list[shapely.Polygon]) -> list[shapely.Polygon]:
    merged = shapes[0]
    if len(shapes) > 1:  # Growing and shrinking closes hairline gaps.
        grown = shapely.union_all(shapely.buffer(shapes, TOUCH_M / 2.0, join_style="mitre", mitre_limit=1e3))
        merged = grown.simplify(_STRAIGHT_M).buffer(-TOUCH_M / 2.0, join_style="mitre", mitre_limit=1e3)
    if without:
        merged = merged.difference(shapely.multipolygons(without))
    return _solid_parts(merged.simplify(_STRAIGHT_M))


def _cover(whole: shapely.Polygon, patches: list[Patch]) -> list[Patch]:
    """The whole in its largest surface's slab, and then the other slabs on top of it."""
    if len({patch.face for patch in patches}) > 1:
        inner_m = shapely.point_on_surface([patch.shape for patch in patches])
        patches = [
            patch for patch, is_in in zip(patches, whole.intersects(inner_m), strict=True) if is_in
        ] or patches
    layers = [Patch(whole, patches[0].face)]
    for face, run in groupby(patches, key=lambda patch: patch.face):
        if face == layers[0].face and len(layers) == 1:
            continue
        shape = shapely.union_all([patch.shape for patch in run])
        # The first slab needs painting again only where another has covered it.
        under = shapely.union_all([layer.shape for layer in layers[1:]]) if face == layers[0].face else whole
        layers += [
            Patch(part, face) for part in _solid_parts(shape.intersection(under).simplify(_STRAIGHT_M))
        ]
    return layers
