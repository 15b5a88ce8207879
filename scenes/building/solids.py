"""Furniture and racks as the surfaces that the tracer follows.

A solid of a material is its outer faces. A solid with a loss per metre is three families of thin sheets
inside it: across its width, along its length and level. Each sheet stands for a slice of the solid, and a
ray loses the slice's depth over the cosine of incidence, which is its path through the slice. The families
share each ray between them by its direction, so that no part of its path counts twice.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import shapely

from scenes._support.arrays import Floats
from scenes.building.model import PLANE_TOLERANCE_M, Building, Solid, Surface
from scenes.building.sections import section
from scenes.geo.shapes import polygons_in, rings_of
from scenes.radio.materials import Slab

# A ray that clips a corner is wrong by up to half a slice, and each sheet costs tracing time.
SLICE_M = 0.3
MAX_SLICES = (8, 12, 6)  # Across, along and upwards.
# The sheets across a long rack take whole every ray that meets them at a larger cosine: up to 70 degrees.
MIN_WHOLE_COSINE = 0.35
CLEARANCE_M = 3.0 * PLANE_TOLERANCE_M  # Enough for a face to have a plane of its own.


def furnished(building: Building, solids: Iterable[Solid]) -> Building:
    """The building with more furniture or racks in it.

    Args:
        building: It keeps all that it has.
        solids: What to add. Each surface that is made for one names it as its `solid`.
    """
    added: list[Surface] = []
    walls: dict[float, shapely.STRtree] = {}
    for solid in solids:
        if solid.slab.is_per_metre:
            added += _absorbing_sheets(solid)
            continue
        z_m = (solid.bottom_m + solid.top_m) / 2.0
        if z_m not in walls:
            walls[z_m] = shapely.STRtree(shapely.linestrings(section(building, z_m).ends_m))
        # A face in the plane of a wall would take that wall's place, as a door does.
        touches_wall = len(walls[z_m].query(solid.shape.boundary, "dwithin", CLEARANCE_M))
        shape = solid.shape.buffer(-CLEARANCE_M, join_style="mitre") if touches_wall else solid.shape
        added += _faces(solid, shape, building)
    return replace(building, surfaces=(*building.surfaces, *added))


def _faces(solid: Solid, shape: shapely.Geometry, building: Building) -> Iterator[Surface]:
    """The sides, and the top and bottom unless a floor or a ceiling closes it there."""
    for ring_m in rings_of(shape):
        for ends_m in pairwise(ring_m):
            yield from _upright(solid, np.array(ends_m), solid.slab, solid.reflects)
    levels_m = [z_m for s in building.storeys for z_m in (s.elevation_m, s.elevation_m + s.height_m)]
    for z_m in (solid.bottom_m, solid.top_m):
        if all(abs(z_m - level_m) > CLEARANCE_M for level_m in levels_m):
            yield from _level(solid, shape, z_m, solid.slab, solid.reflects)


def _absorbing_sheets(solid: Solid) -> Iterator[Surface]:
    corner_m, *others_m = shapely.get_coordinates(solid.shape.oriented_envelope)[[1, 0, 2]]
    width_m, length_m = sorted((other_m - corner_m for other_m in others_m), key=lambda side: side @ side)
    sizes_m = (math.hypot(*width_m), math.hypot(*length_m), solid.top_m - solid.bottom_m)
    # With a whole cosine of 1 each family's share is its cosine squared, and the three add up to 1 for every
    # ray. A smaller one hands more rays to the sheets across the width, which measure their path exactly.
    whole_cosine = round(float(np.clip(1.5 * sizes_m[0] / sizes_m[1], MIN_WHOLE_COSINE, 1.0)), 2)
    head_on = (math.sqrt(1.0 - whole_cosine**2), 1.0)
    for axis, cosines in enumerate([(0.0, whole_cosine), head_on, head_on]):
        count = int(np.clip(round(sizes_m[axis] / SLICE_M), 2, MAX_SLICES[axis]))
        loss_db = round((solid.slab.loss_db or 0.0) * sizes_m[axis] / count, 4)
        slab = Slab(loss_db=loss_db, share_cosines=cosines)
        for share in (np.arange(count) + 0.5) / count:
            if axis == 2:
                yield from _level(solid, solid.shape, solid.bottom_m + share * sizes_m[2], slab, False)
                continue
            step_m, run_m = (width_m, length_m) if axis == 0 else (length_m, width_m)
            line = shapely.LineString(corner_m + share * step_m + np.outer([-0.1, 1.1], run_m))
            for piece in shapely.get_parts(line.intersection(solid.shape)):
                if piece.length:
                    yield from _upright(solid, shapely.get_coordinates(piece)[[0, -1]], slab, False)


def _upright(solid: Solid, ends_m: Floats, slab: Slab, reflects: bool) -> Iterator[Surface]:
    if math.dist(*ends_m) > PLANE_TOLERANCE_M:
        heights_m = np.repeat([solid.bottom_m, solid.top_m], 2)
        yield Surface(np.c_[ends_m[[0, 1, 1, 0]], heights_m], slab, (), solid.kind, reflects, solid)


def _level(
    solid: Solid, shape: shapely.Geometry, z_m: float, slab: Slab, reflects: bool
) -> Iterator[Surface]:
    for polygon in polygons_in(shape):
        outline_m, *holes_m = (np.insert(ring_m[:-1], 2, z_m, axis=1) for ring_m in rings_of(polygon))
        yield Surface(outline_m, slab, tuple(holes_m), solid.kind, reflects, solid)
