"""What a click on the plan does to the project."""

import math
from enum import StrEnum

import numpy as np
import shapely

from localize.planning.app import edits
from localize.planning.app.edits import Point
from localize.planning.app.project import Project
from scenes._support.errors import InputError
from scenes.building.model import Storey, Surface

# As shares of the view's width:
PICK_DISTANCE = 0.012  # a click this near to something is on it,
SAME_SPOT = 0.004  # and two clicks this near are on one spot.
MOST_SNAP = 0.3  # Of a wall's length, so that no snap can swallow a short one.


class Mode(StrEnum):
    RAYS = "Show rays"
    ADD_AP = "Add AP"
    DRAW = "Draw walls"
    MATERIAL = "Set material"
    REMOVE = "Remove"
    SCALE = "Set scale"


class Pointer:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.anchor_m: Point | None = None  # The first end of a wall, or of the scale's line.
        self.view_m: float | None = None  # The width on show, once it is known.
        self._last_click_m: Point = (math.inf, math.inf)

    def draw(self, storey: Storey, point_m: Point, material: str) -> str:
        """Start a line of walls, go on with it or end it, and say which."""
        start_m, last_m, self._last_click_m = self.anchor_m, self._last_click_m, point_m
        if start_m is None:
            self.anchor_m = self._snapped(storey, point_m, self._share_m(PICK_DISTANCE))
            return ""
        length_m = math.dist(start_m, point_m)
        if min(length_m, math.dist(last_m, point_m)) < self._share_m(SAME_SPOT):
            self.anchor_m = None
            return "Stopped here, with no new wall. To draw one this short, zoom in."
        end_m = self._snapped(storey, point_m, min(self._share_m(PICK_DISTANCE), MOST_SNAP * length_m))
        self.project.change(edits.add_wall(self.project.site, storey, start_m, end_m, material))
        self.anchor_m = end_m
        return f"Drew a wall of {math.dist(start_m, end_m):.2f} m."

    def measure(self, point_m: Point, true_m: float | None) -> bool:
        """One end of a line of known length. Returns whether that has set the picture's scale."""
        start_m, self.anchor_m = self.anchor_m, None if self.anchor_m else point_m
        if start_m:
            self.project.set_scale(math.dist(start_m, point_m), true_m)
            self.view_m = None
        return start_m is not None

    def set_material(self, storey: Storey, point_m: Point, material: str) -> None:
        self.project.change(edits.set_material(self.project.site, self._wall_at(storey, point_m), material))

    def remove(self, storey: Storey, point_m: Point) -> None:
        """The nearest AP under the pointer, or else the wall."""
        site = self.project.site
        gaps_m = {name: math.dist(at_m, point_m) for name, at_m in self.project.aps_m(storey).items()}
        if gaps_m and min(gaps_m.values()) < self._share_m(PICK_DISTANCE):
            self.project.change(edits.remove_ap(site, min(gaps_m, key=gaps_m.__getitem__)))
        else:
            self.project.change(edits.remove_wall(site, self._wall_at(storey, point_m)))

    def _share_m(self, share: float) -> float:
        underlay, building = self.project.underlay, self.project.site.building
        # With every wall removed, nothing says how wide the view is.
        walls_m = building.extent_m[:2].max() if building.surfaces else 1.0
        return share * (self.view_m or (underlay.width_m if underlay else walls_m))

    def _wall_at(self, storey: Storey, point_m: Point) -> Surface:
        """Of a door and the wall that it lies in, the door."""
        cut, surfaces = self.project.walls(storey), self.project.site.building.surfaces
        gaps_m = shapely.distance(shapely.linestrings(cut.ends_m), shapely.Point(point_m))
        if not len(gaps_m) or gaps_m.min() > self._share_m(PICK_DISTANCE):
            raise InputError("there is no wall at that point")
        return min((surfaces[i] for i in cut.surface[gaps_m < gaps_m.min() + 1e-3]), key=lambda s: s.area_m2)

    def _snapped(self, storey: Storey, point_m: Point, snap_m: float) -> Point:
        """To a corner, or else square to the last corner and on to a wall, so that joints are closed."""
        ends_m, spot_m = self.project.walls(storey).ends_m, np.array(point_m)
        if self.anchor_m:
            spot_m = np.where(np.abs(spot_m - self.anchor_m) < snap_m / 2.0, self.anchor_m, spot_m)
        for shape in (shapely.multipoints(ends_m.reshape(-1, 2)), shapely.MultiLineString(list(ends_m))):
            if shapely.dwithin(shape, spot := shapely.Point(spot_m), snap_m):
                return tuple(shapely.shortest_line(shape, spot).coords[0])
        return spot_m[0], spot_m[1]
