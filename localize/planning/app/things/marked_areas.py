"""The rectangles that mark where an error matters most. They steer placement, and get their own figures."""

from dataclasses import dataclass, replace
from typing import Any

import shapely

from localize.planning.app.design import Design
from localize.planning.app.things.base import Edit, Points, Thing, as_xy, drawn, rectangle
from localize.planning.app.typed import Field, length_m, number, number_field
from localize.planning.areas import Area
from scenes._support.errors import InputError
from scenes.building.model import Storey

USUAL_WEIGHT = 10.0  # So that a tenth of the floor counts about as much as all the rest.
_SIDES = {"left": "From x", "bottom": "From y", "right": "To x", "top": "To y"}


@dataclass(frozen=True, eq=False)
class MarkedArea(Thing):
    kind = "area"
    area: Area
    number: int  # From 1, as in the report.

    @property
    def key(self) -> str:
        return f"area:{self.number}"

    @property
    def title(self) -> str:
        return f"Area {self.number}"

    @property
    def corners_m(self) -> Points:
        left_m, bottom_m, right_m, top_m = self.area.shape.bounds
        return rectangle(complex(left_m, bottom_m), complex(right_m, top_m))

    def drawing(self, design: Design) -> dict[str, Any]:
        corners = drawn(self.corners_m)
        return {"outline": corners, "handles": corners, "label": f"{self.title}, weight {self.area.weight:g}"}

    def fields(self, design: Design) -> list[Field]:
        sides = zip(_SIDES.items(), self.area.shape.bounds, strict=True)
        return [
            number_field(
                "weight", "Weight, where the rest of the floor has 1", self.area.weight, ""
            )._replace(is_wide=True),
            *(number_field(name, label, value_m, "m") for (name, label), value_m in sides),
        ]

    def with_field(self, design: Design, name: str, text: str) -> Edit:
        if name == "weight":
            return self._replaced(design, replace(self.area, weight=number(text, {"": 1.0})))
        sides_m = dict(zip(_SIDES, self.area.shape.bounds, strict=True)) | {name: length_m(text)}
        left_m, bottom_m, right_m, top_m = sides_m.values()
        return self._between(design, complex(left_m, bottom_m), complex(right_m, top_m))

    def moved(self, design: Design, step_m: complex) -> Edit:
        return self._between(design, *self.corners_m[::2] + step_m)

    def reshaped(self, design: Design, handle: int, point_m: complex) -> Edit:
        return self._between(design, self.corners_m[handle - 2], point_m)

    def removed(self, design: Design) -> Design:
        return replace(design, areas=tuple(area for area in design.areas if area is not self.area))

    def _between(self, design: Design, first_m: complex, second_m: complex) -> Edit:
        return self._replaced(design, replace(self.area, shape=_shape(design, first_m, second_m)))

    def _replaced(self, design: Design, new: Area) -> Edit:
        areas = tuple(new if area is self.area else area for area in design.areas)
        return Edit(replace(design, areas=areas), self.key)


def areas_on(design: Design, storey: Storey) -> list[MarkedArea]:
    numbered = enumerate(design.areas, 1)
    return [MarkedArea(area, number) for number, area in numbered if area.floor in (None, storey.floor)]


def add_area(design: Design, storey: Storey, first_m: complex, second_m: complex) -> Edit:
    area = Area(_shape(design, first_m, second_m), USUAL_WEIGHT, storey.floor)
    return Edit(replace(design, areas=(*design.areas, area)), MarkedArea(area, len(design.areas) + 1).key)


def _shape(design: Design, first_m: complex, second_m: complex) -> shapely.Geometry:
    design.check_has_walls("marking areas")
    shape = shapely.Polygon(as_xy(rectangle(first_m, second_m)).round(6))
    if not shape.intersection(shapely.box(*design.site.building.bounds_m[:, :2].ravel())).area:
        raise InputError("that area is outside the building")
    return shape
