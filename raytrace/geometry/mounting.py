"""Where APs and receivers are taken to be: off the centre planes, and in general position."""

import numpy as np
import shapely

from raytrace.geometry.model import model_of
from raytrace.geometry.neighbours import overlapping_boxes
from scenes._support.arrays import Floats
from scenes.building.floors import footprint
from scenes.building.model import PLANE_TOLERANCE_M, WALL_MAX_NORMAL_Z, Building, storey_indices

NUDGE_M = 3e-8
_ON_PLANE_M = 0.99 * PLANE_TOLERANCE_M
_LOOK_M = 0.1
# Any numbers do that share no simple ratio with each other or with a building.
_WAVES_PER_M = np.array([[1.9319, 0.7411, 1.2239], [-0.8677, 2.1767, 1.5307], [1.3873, -1.1213, 0.6599]])
_PHASES_RAD = np.array([0.4636, 2.2143, 4.0689])
_LEAN = np.array([0.6154, 0.7273, -0.3041])


def mount(building: Building, points_m: Floats) -> Floats:
    """Move each point that is within 1 mm of a surface's centre plane to 1 mm from it.

    It goes under a ceiling and above the lowest floor. At a wall it goes to the side that is inside the
    building or, if both or neither are, to the side that faces the building's middle.
    """
    model = model_of(building)
    if not model.facets:
        return points_m
    local_m = points_m - model.origin_m
    moves_m = np.zeros_like(points_m)
    facets = model.geometry(with_edges=False).facets
    point, facet = overlapping_boxes(np.stack([local_m, local_m], axis=1), model.boxes_m, _ON_PLANE_M)
    heights_m = np.einsum("ij,ij->i", local_m[point], facets["normal"][facet]) - facets["offset_m"][facet]
    point, facet = point[np.abs(heights_m) < _ON_PLANE_M], facet[np.abs(heights_m) < _ON_PLANE_M]
    if not len(point):
        return points_m
    bounds_m = building.bounds_m
    insides: dict[int, shapely.Geometry] = {}
    for index in np.unique(facet):
        plane, shape, on = model.facets[index].plane, model.facets[index].shape, point[facet == index]
        on = on[shapely.dwithin(shape, shapely.points(plane.flatten(local_m[on])), _ON_PLANE_M)]
        normal = plane.axes[2]
        if abs(normal[2]) >= WALL_MAX_NORMAL_Z:
            is_lowest = points_m[on, 2] < bounds_m[0, 2] + _LOOK_M
            sides = np.where(is_lowest, 1.0, -1.0) * np.sign(normal[2])
        else:
            votes = _wall_votes(building, insides, points_m[on], normal)
            sides = np.sign(
                votes + np.tanh((bounds_m.mean(axis=0) - points_m[on] + 0.01 * _LEAN) @ normal) / 2.0
            )
        heights_m = (local_m[on] + moves_m[on]) @ normal - plane.offset_m
        moves_m[on] += (sides * PLANE_TOLERANCE_M - heights_m)[:, None] * normal
    return points_m + moves_m


def _wall_votes(
    building: Building, insides: dict[int, shapely.Geometry], points_m: Floats, normal: Floats
) -> Floats:
    """+1 where only the normal's side is indoors, and -1 where only the other is."""
    votes = np.zeros(len(points_m))
    storeys = storey_indices([storey.elevation_m for storey in building.storeys], points_m[:, 2])
    for storey in np.unique(storeys):
        if storey not in insides:
            insides[storey] = footprint(building, building.storeys[storey])
        for side in (1.0, -1.0):
            beside_m = points_m[storeys == storey, :2] + side * _LOOK_M * normal[:2]
            votes[storeys == storey] += side * shapely.contains_xy(insides[storey], *beside_m.T)
    return votes


def nudges_m(points_m: Floats, *, is_ap: bool) -> Floats:
    """A shift of nanometres that keeps every ray off joints, corners and shadow boundaries.

    So a ray through a corner behaves as a neighbouring ray does, with no tolerance in any test. The shift
    follows from the position, which keeps the choice the same when the ends swap. The AP's small extra
    separates it from a receiver at the same place.
    """
    phases_rad = (points_m[:, None, :] * _WAVES_PER_M).sum(axis=2) + _PHASES_RAD
    return NUDGE_M * (np.sin(phases_rad) + (1e-3 * _LEAN if is_ap else 0.0))
