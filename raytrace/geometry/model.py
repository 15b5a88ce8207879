"""A building as the arrays that kernels read. They depend on no AP or frequency, so each is made once."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from raytrace.geometry.edges import find_edges
from raytrace.geometry.facets import make_facets
from raytrace.geometry.neighbours import bounding_box_m, compact_order
from raytrace.geometry.packing import pack_facets
from raytrace.geometry.plan_walls import PlanWalls, plan_walls
from raytrace.kernels.layout import GRID, GROUP_SIZE, MAX_FACETS, Geometry, Records, Voxels
from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes.building.model import Building, Storey

MAX_SLABS = 4000  # Each has its own tables.
_BOX_MARGIN_M = 1e-7
_MIN_VOXEL_M = 1.5


class MergedBuilding:
    """The merged building, round an origin near its middle so that map coordinates lose no digits."""

    def __init__(self, building: Building) -> None:
        self.origin_m: Floats = building.bounds_m.mean(axis=0).round() if building.surfaces else np.zeros(3)
        facets, self.slabs = make_facets(building.surfaces, self.origin_m)
        if len(facets) > MAX_FACETS or len(self.slabs) > MAX_SLABS:
            raise InputError(
                f"the building has {len(facets):,} flat parts of {len(self.slabs):,} make-ups, and the"
                f" limits are {MAX_FACETS:,} and {MAX_SLABS:,}; crop it, or use fewer materials"
            )
        boxes_m = np.array([facet.box_m for facet in facets]).reshape(-1, 2, 3)
        order = compact_order(boxes_m.mean(axis=1), (GROUP_SIZE,))
        self.facets = [facets[index] for index in order]
        self.boxes_m = boxes_m[order] + np.array([[-_BOX_MARGIN_M], [_BOX_MARGIN_M]])
        self.diagonal_m = float(np.hypot(*np.ptp(boxes_m[:, :, :2], axis=(0, 1)))) if facets else 0.0
        self._plain = pack_facets(self.facets, self.boxes_m)
        self._plan_walls: dict[Storey, PlanWalls] = {}
        self.voxels = voxelise(self._plain.facets, self.boxes_m)

    @cached_property
    def _edges(self) -> Records:
        edges = find_edges(self.facets)
        is_symmetric = np.array([True] + [slab == slab.flipped() for slab in self.slabs])
        edges["faces"] -= edges["faces"] % 2 * is_symmetric[edges["faces"] // 2]  # Saves a second lookup.
        return edges

    def plan_walls(self, storey: Storey) -> PlanWalls:
        if storey not in self._plan_walls:
            floor_m = storey.elevation_m - self.origin_m[2]
            self._plan_walls[storey] = plan_walls(self._plain, floor_m, floor_m + storey.height_m)
        return self._plan_walls[storey]

    def geometry(self, *, with_edges: bool) -> Geometry:
        return self._plain._replace(edges=self._edges) if with_edges else self._plain


_MODELS: WeakKeyDictionary[Building, MergedBuilding] = WeakKeyDictionary()


def model_of(building: Building) -> MergedBuilding:
    if building not in _MODELS:
        _MODELS[building] = MergedBuilding(building)
    return _MODELS[building]


def voxelise(facets: Records, boxes_m: Floats, voxels_per_facet: float = 2.0) -> Voxels:
    """List each facet in the voxels that both its box and its plane touch."""
    low_m, high_m = bounding_box_m(boxes_m.reshape(-1, 3)) if len(facets) else np.zeros((2, 3))
    extent_m = np.maximum(high_m - low_m, _MIN_VOXEL_M)
    size_m = _MIN_VOXEL_M
    while np.maximum(extent_m // size_m, 1.0).prod() > max(voxels_per_facet * len(facets), 1.0):
        size_m *= 1.1
    shape = np.maximum(extent_m // size_m, 1.0).astype(np.int64)
    sizes_m = extent_m / shape
    first, last = np.clip((boxes_m - low_m) // sizes_m, 0, shape - 1).astype(np.int64).transpose(1, 0, 2)
    spans = last - first + 1
    counts = spans.prod(axis=1)
    facet = np.repeat(np.arange(len(facets)), counts)
    rest, z = np.divmod(np.arange(len(facet)) - np.repeat(counts.cumsum() - counts, counts), spans[facet, 2])
    cells = first[facet] + np.column_stack([*np.divmod(rest, spans[facet, 1]), z])
    normals = facets["normal"][facet]
    heights_m = np.einsum("ij,ij->i", low_m + (cells + 0.5) * sizes_m, normals) - facets["offset_m"][facet]
    touches = np.abs(heights_m) <= np.abs(normals) @ sizes_m / 2.0 + _BOX_MARGIN_M
    voxel = ((cells[:, 0] * shape[2] + cells[:, 2]) * shape[1] + cells[:, 1])[touches]
    order = np.argsort(voxel, kind="stable")
    starts = np.searchsorted(voxel[order], np.arange(shape.prod() + 1))
    grid = np.array([(low_m, 1.0 / sizes_m, shape)], dtype=GRID)
    return Voxels(grid, starts.astype(np.uint32), facet[touches][order].astype(np.uint32))
