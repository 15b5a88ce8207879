"""The building seen from above: its walls at a height, and what lies inside it."""

from typing import NamedTuple

import numpy as np
import shapely

from scenes.arrays import Floats, Ints
from scenes.building import Building, Storey

MAX_DOORWAY_M = 2.0  # An outline with gaps up to this wide still counts as closed.


class Section(NamedTuple):
    """Wall centre lines cut at one height."""

    ends_m: Floats  # (n, 2 ends, 2)
    thickness_m: Floats  # (n,)
    surface: Ints  # (n,) index into Building.surfaces


def section(building: Building, z_m: float) -> Section:
    """Where the plane at `z_m` cuts the walls."""
    ends_m, owners = [np.empty((0, 2, 2))], []
    for index, surface in enumerate(building.surfaces):
        if not surface.is_wall:
            continue
        rings_m = (surface.outline_m, *surface.holes_m)
        start_m = np.concatenate(rings_m)
        end_m = np.concatenate([part for ring_m in rings_m for part in (ring_m[1:], ring_m[:1])])
        cut = (start_m[:, 2] <= z_m) != (end_m[:, 2] <= z_m)
        start_m, step_m = start_m[cut], end_m[cut] - start_m[cut]
        points_m = start_m[:, :2] + step_m[:, :2] * (z_m - start_m[:, 2:]) / step_m[:, 2:]
        order = np.argsort(points_m @ (-surface.normal[1], surface.normal[0]))
        ends_m.append(points_m[order].reshape(-1, 2, 2))
        owners += [index] * (len(points_m) // 2)
    thickness_m = [building.surfaces[index].slab.thickness_m for index in owners]
    return Section(np.concatenate(ends_m), np.array(thickness_m), np.array(owners, dtype=np.int64))


def footprint(building: Building, storey: Storey) -> shapely.Geometry:
    """The inside of a storey: what its outer walls enclose or, where they are open, their convex hull."""
    heights_m = storey.elevation_m + storey.height_m * np.array([0.1, 0.5, 0.9])
    lines = shapely.linestrings(np.concatenate([section(building, z_m).ends_m for z_m in heights_m]))
    hull = shapely.multilinestrings(lines).convex_hull if len(lines) else shapely.Polygon()
    if hull.area == 0.0:
        return shapely.box(*building.bounds_m[:, :2].ravel())
    reach_m = MAX_DOORWAY_M / 2.0
    thick = shapely.union_all(shapely.buffer(lines, reach_m, cap_style="square"))
    filled = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(thick))))
    enclosed = filled.buffer(-reach_m, join_style="mitre").intersection(hull)
    # Where the outside leaks in through a gap, walls are left standing in the open.
    stray = ~shapely.dwithin(enclosed.buffer(-0.1), shapely.centroid(lines), reach_m)
    is_closed = shapely.length(lines[stray]).sum() <= 0.02 * shapely.length(lines).sum()
    return enclosed if is_closed else hull
