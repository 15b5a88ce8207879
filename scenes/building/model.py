"""The building that every reader ends in: planar polygons, each the centre plane of a slab."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from scenes._support.arrays import Floats, Ints, as_points
from scenes._support.errors import InputError
from scenes.building.cutting import cut
from scenes.building.notebook import StoreyPlan, plans_html
from scenes.radio.materials import Slab

PLANE_TOLERANCE_M = 1e-3  # Surfaces this close to one plane share it, and those this close touch.
MIN_AREA_M2 = 1e-10
WALL_MAX_NORMAL_Z = 0.7  # Steeper than about 45 degrees is a wall.
FURNITURE = "furniture"  # The kind that is no part of the building's outline or extent.


@dataclass(frozen=True, eq=False)
class Surface:
    """A planar polygon, convex or not. Its front is the side from which the outline runs anticlockwise."""

    outline_m: Floats  # (n, 3), not closed
    slab: Slab
    holes_m: tuple[Floats, ...] = ()
    kind: str = "wall"
    reflects: bool = True  # False for clutter, which only attenuates.
    normal: Floats = field(init=False, repr=False)
    area_m2: float = field(init=False, repr=False)  # Of the outline, holes included.

    def __post_init__(self) -> None:
        outline_m = as_points(self.outline_m, "outline")
        holes_m = tuple(as_points(hole_m, "hole") for hole_m in self.holes_m)
        spokes_m = outline_m - outline_m[:1]
        moments_m2 = spokes_m[:-1].T @ spokes_m[1:]  # Newell's method, without np.cross, which is slow.
        area_vector_m2 = (moments_m2 - moments_m2.T)[[1, 2, 0], [2, 0, 1]] / 2.0
        area_m2 = float(np.linalg.norm(area_vector_m2))
        if area_m2 < MIN_AREA_M2:
            raise InputError(f"the surface at {outline_m[:1].tolist()} has no area")
        normal = area_vector_m2 / area_m2
        warp_m = np.ptp((np.concatenate((outline_m, *holes_m)) - outline_m[0]) @ normal)
        if warp_m > 2.0 * PLANE_TOLERANCE_M:
            raise InputError(f"the surface at {outline_m[0].tolist()} is {warp_m:.3g} m from being flat")
        for ring_m in (outline_m, *holes_m):
            ring_m.flags.writeable = False
        vars(self).update(outline_m=outline_m, holes_m=holes_m, normal=normal, area_m2=area_m2)

    @classmethod
    def wall(
        cls,
        start_m: Sequence[float] | Floats,
        end_m: Sequence[float] | Floats,
        slab: Slab,
        *,
        bottom_m: float = 0.0,
        top_m: float = 3.0,
        kind: str = "wall",
    ) -> "Surface":
        """An upright rectangle on a centre line. Its front is on the right, looking from start to end."""
        (x0, y0), (x1, y1) = start_m, end_m
        if (x0, y0) == (x1, y1):
            raise InputError(f"the wall at ({x0:g}, {y0:g}) has zero length")
        if not top_m > bottom_m:
            raise InputError(f"a wall's top ({top_m:g} m) must be above its bottom ({bottom_m:g} m)")
        corners_m = [(x0, y0, bottom_m), (x1, y1, bottom_m), (x1, y1, top_m), (x0, y0, top_m)]
        return cls(np.array(corners_m), slab, kind=kind)

    @property
    def is_wall(self) -> bool:
        return self.kind != FURNITURE and abs(self.normal[2]) < WALL_MAX_NORMAL_Z


@dataclass(frozen=True)
class Storey:
    """A level that gets a map. `floor` is its number in scans and fixes."""

    floor: int = 0
    elevation_m: float = 0.0
    height_m: float = 3.0


def storey_indices(elevations_m: ArrayLike, z_m: ArrayLike, *, ties_go_below: bool = False) -> Ints:
    """For each height, the index of the highest floor that is not above it, or else of the lowest.

    The floors' elevations may come in any order. With `ties_go_below`, a height that is exactly a floor's
    belongs to the storey below, as an AP on that storey's ceiling does.
    """
    order = np.argsort(elevations_m, kind="stable")
    upper_floors_m = np.asarray(elevations_m)[order[1:]]
    return order[np.searchsorted(upper_floors_m, np.asarray(z_m), side="left" if ties_go_below else "right")]


@dataclass(frozen=True, eq=False)
class Building:
    """Flat surfaces and the storeys between them, in metres with z up. Every plan is read into one.

    Where coplanar surfaces overlap, the smaller one counts: a door drawn over a wall is a door.
    """

    surfaces: tuple[Surface, ...] = ()
    storeys: tuple[Storey, ...] = (Storey(),)
    assumptions: tuple[str, ...] = ()  # What a reader guessed, repaired or left out.
    crs: str | None = None  # The PROJ definition of x and y, for a plan in longitude and latitude.
    drawn_extent_m: Floats | None = None  # Over the walls' outer faces, where the plan draws faces.
    files: tuple[Path, ...] = ()  # Those that the plan refers to.

    @property
    def extent_m(self) -> Floats:
        """The size of the walls in x, y and z, as the plan has them."""
        return np.ptp(self.bounds_m, axis=0) if self.drawn_extent_m is None else self.drawn_extent_m

    @property
    def bounds_m(self) -> Floats:
        """The (2, 3) bounding box of the walls, or of all surfaces where there is no wall."""
        surfaces = [surface for surface in self.surfaces if surface.is_wall] or self.surfaces
        if not surfaces:
            raise InputError("the building has no surfaces")
        corners_m = np.concatenate([surface.outline_m for surface in surfaces])
        return np.array([corners_m.min(axis=0), corners_m.max(axis=0)])

    def storey_at(self, z_m: float) -> Storey:
        """The highest storey whose floor is not above a height, or else the lowest."""
        return self.storeys[int(storey_indices([storey.elevation_m for storey in self.storeys], z_m))]

    def _repr_html_(self, markers: Sequence[tuple[str, Sequence[float]]] = ()) -> str:
        """For notebooks. Each marker is a name and an (x, y, z)."""
        if not self.surfaces:
            return "<p>A building without surfaces</p>"
        walls = [surface for surface in self.surfaces if surface.is_wall]
        polygons = [((wall.outline_m, *wall.holes_m), wall.normal) for wall in walls]
        plans = []
        for storey in self.storeys:
            ends_m, owners = cut(polygons, storey.elevation_m + storey.height_m / 2.0)
            slabs = [walls[owner].slab for owner in owners]
            lines = [(ends, slab.thickness_m, str(slab)) for ends, slab in zip(ends_m, slabs, strict=True)]
            own = [marker for marker in markers if self.storey_at(marker[1][2]) == storey]
            plans.append(StoreyPlan(storey.floor, lines, own))
        return plans_html(plans, self.bounds_m, len(self.surfaces), self.assumptions)
