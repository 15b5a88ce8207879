"""Seeded floors, written as DXF in the styles that people use, with the truth that they were drawn from.

A floor is a rectangle that is split again and again into rooms, with a door in every split. The seed also
picks how walls, doors and windows are drawn, the layers, the unit, the header and what else is on the sheet.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import ezdxf
import numpy as np
import shapely
from ezdxf.math import Matrix44

from scenes._support.arrays import Floats

# Outer walls, partitions, doors, windows, furniture, and texts with dimensions.
LAYERS = (
    ("Walls", "Walls", "Doors", "Windows", "Furniture", "Text"),
    ("A-WALL-EXTR", "A-WALL", "A-DOOR", "A-GLAZ", "I-FURN", "A-ANNO-DIMS"),
    ("Außenwand", "Innenwand", "Türen", "Fenster", "Möbel", "Bemaßung"),
    ("MUROS", "TABIQUES", "CARPINTERIA", "CARPINTERIA", "EQUIPAMIENTO", "COTAS"),
    ("墙体", "墙体", "门窗", "门窗", "家具", "标注"),
    ("Falak", "Falak", "Ajtók", "Ablakok", "Bútor", "Felirat"),
    ("Layer1", "Layer2", "Layer3", "Layer4", "Layer5", "Layer6"),
    ("PEN 0.5", "PEN 0.5", "PEN 0.18", "PEN 0.18", "PEN 0.13", "PEN 0.13"),
    ("0",) * 6,
)
TITLES = (
    ("GROUND FLOOR PLAN", "FIRST FLOOR PLAN", "SECOND FLOOR PLAN", "SOUTH ELEVATION"),
    ("Level 1", "Level 2", "Level 3", "Section A-A"),
    ("Erdgeschoss", "1. Obergeschoss", "2. Obergeschoss", "Ansicht Süd"),
    ("PLANTA BAJA", "PLANTA PRIMERA", "PLANTA SEGUNDA", "ALZADO"),
    ("一层平面图", "二层平面图", "三层平面图", "南立面图"),
)
# Metres in a unit, and the $INSUNITS that is right for it. The last three are on paper.
UNITS = (
    (1e-3, 4),
    (1e-3, 4),
    (1.0, 6),
    (1.0, 6),
    (0.01, 5),
    (0.0254, 1),
    (0.3048, 2),
    (0.1, 4),
    (0.05, 4),
    (2.54, 1),
)
WALL_STYLES = ("single", "double", "double", "outline", "fill", "pattern", "exploded hatch", "wide")
DOOR_STYLES = ("arc", "arc", "block", "unnamed block", "ajar", "polyline", "pieces")


class Wall(NamedTuple):
    ends_m: Floats
    thickness_m: float
    is_outer: bool


class Opening(NamedTuple):
    ends_m: Floats
    wall: Wall


@dataclass
class Floor:
    walls: list[Wall] = field(default_factory=list)
    doors: list[Opening] = field(default_factory=list)
    windows: list[Opening] = field(default_factory=list)
    rooms_m: list[Floats] = field(default_factory=list)


class Truth(NamedTuple):
    floors: list[Floor]  # In the frame of the lowest on the sheet, in metres.
    style: str


def random_floor(size_m: Floats, outer_m: float, inner_m: float, rng: np.random.Generator) -> Floor:
    """Rooms, and then doors and windows clear of every joint."""
    corners_m = size_m * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    floor = Floor([Wall(np.array(ends_m), outer_m, True) for ends_m in pairwise(corners_m)])
    boxes_m = [np.array([(0.0, 0.0), size_m])]
    for box_m in boxes_m:
        sides_m = np.ptp(box_m, axis=0)
        axis = int(sides_m.argmax())
        if sides_m[axis] < rng.uniform(5.6, 8.0):
            floor.rooms_m.append(box_m)
            continue
        first_m, second_m, ends_m = box_m.copy(), box_m.copy(), box_m.copy()
        at_m = round((box_m[0, axis] + rng.uniform(2.4, sides_m[axis] - 2.4)) / 0.6) * 0.6
        first_m[1, axis] = second_m[0, axis] = ends_m[:, axis] = at_m
        floor.walls.append(Wall(ends_m, inner_m, False))
        boxes_m += [first_m, second_m]
    joints_m = np.concatenate([wall.ends_m for wall in floor.walls])
    for number, wall in enumerate(floor.walls):
        way = (wall.ends_m[1] - wall.ends_m[0]) / np.linalg.norm(wall.ends_m[1] - wall.ends_m[0])
        on_wall = shapely.dwithin(shapely.LineString(wall.ends_m), shapely.points(joints_m), 1e-6)
        stops_m = np.unique(((joints_m[on_wall] - wall.ends_m[0]) @ way).round(6))
        stretches_m = rng.permutation([pair for pair in pairwise(stops_m) if pair[1] - pair[0] > 2.0])
        for k, (start_m, end_m) in enumerate(stretches_m):
            is_door = k == 0 and number not in (1, 2, 3)
            width_m = (
                rng.choice([0.75, 0.8, 0.9, 1.0])
                if is_door
                else min(rng.uniform(0.9, 2.4), end_m - start_m - 1)
            )
            left_m = rng.uniform(start_m + 0.4, end_m - 0.4 - width_m)
            opening = Opening(wall.ends_m[0] + np.outer([left_m, left_m + width_m], way), wall)
            if is_door or wall.is_outer:
                (floor.doors if is_door else floor.windows).append(opening)
    return floor


def _box(low_m: Any, high_m: Any) -> Floats:
    return shapely.get_coordinates(shapely.box(*low_m, *high_m))


class _Pen:
    """Draws in metres on the layers and in the styles of one drawing."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.document = ezdxf.new("R2018", setup=["linetypes"])
        self.space = self.document.modelspace()
        names = LAYERS[rng.integers(len(LAYERS))]
        self.outer, self.inner, self.door, self.window, self.furniture, self.note = (
            {"layer": n} for n in names
        )
        self.walls, self.doors = rng.choice(WALL_STYLES), rng.choice(DOOR_STYLES)
        self.furnishing = rng.choice(["none", "own layer", "own layer", "blocks", "wall layer"])
        leaf = self.document.blocks.new("DOOR_SINGLE" if self.doors == "block" else "A$C1F2")
        leaf.add_arc((0, 0), 1, 0, 90)
        leaf.add_lwpolyline(_box((0, 0), (0.045, 1)))
        self.leaf = leaf.name
        self.document.blocks.new("desk").add_lwpolyline(_box((-0.8, -0.4), (0.8, 0.4)))

    def lines(self, points_m: Any, layer: dict[str, Any]) -> None:
        for start_m, end_m in pairwise(points_m):
            self.space.add_line(start_m, end_m, layer)

    def text(self, words: str, point_m: Any, height_m: float) -> None:
        self.space.add_text(words, height=height_m, dxfattribs=self.note | {"insert": tuple(point_m)})

    def floor(self, floor: Floor) -> None:
        gaps = shapely.union_all(
            [shapely.LineString(o.ends_m).buffer(0.3, cap_style="flat") for o in floor.doors + floor.windows]
        )
        done = shapely.Polygon()
        for layer in [self.outer] if self.outer == self.inner else [self.outer, self.inner]:
            walls = [w for w in floor.walls if layer == (self.outer if w.is_outer else self.inner)]
            bodies = [
                shapely.LineString(w.ends_m).buffer(w.thickness_m / 2.0, cap_style="square") for w in walls
            ]
            body = shapely.union_all(bodies, grid_size=1e-6).difference(done)
            self.wall_bodies(walls, body.difference(gaps).simplify(1e-5), gaps, layer)
            done = body
        for door in floor.doors:
            self.swing(door)
        for ends_m, wall in floor.windows:
            across = (ends_m[1] - ends_m[0])[::-1] * (1, -1) / np.linalg.norm(ends_m[1] - ends_m[0])
            for aside in (-0.1, 0.1) if self.walls == "single" else (-0.5, 0.0, 0.5):
                self.lines(ends_m + across * aside * wall.thickness_m, self.window)
        for room_m in floor.rooms_m:
            self.room(room_m)

    def wall_bodies(self, walls: list[Wall], body: Any, gaps: Any, layer: dict[str, Any]) -> None:
        if self.walls in ("single", "wide"):
            for wall in walls:
                width = {"const_width": wall.thickness_m * (self.walls == "wide")}
                for piece in shapely.get_parts(shapely.LineString(wall.ends_m).difference(gaps)):
                    self.space.add_lwpolyline(piece.coords, dxfattribs=layer | width)
            return
        for part in shapely.get_parts(body):
            rings_m = [shapely.get_coordinates(ring) for ring in shapely.get_rings(part)]
            if self.walls in ("fill", "pattern"):
                hatch = self.space.add_hatch(dxfattribs=layer)
                hatch.set_pattern_fill("ANSI31" if self.walls == "pattern" else "SOLID")
                for ring_m in rings_m:
                    hatch.paths.add_polyline_path(ring_m)
            for ring_m in rings_m if self.walls != "fill" else ():
                if self.walls == "outline":
                    self.space.add_lwpolyline(ring_m[:-1], close=True, dxfattribs=layer)
                else:
                    self.lines(ring_m, layer)
        if self.walls == "exploded hatch" and layer == self.outer:
            slants = [
                [(x_m, -1), (x_m + 200, 199)] for x_m in np.arange(-body.bounds[3] - 2, body.bounds[2], 0.25)
            ]
            for piece in shapely.get_parts(shapely.multilinestrings(slants) & body):
                self.lines(piece.coords, layer)

    def swing(self, door: Opening) -> None:
        hinge_m, latch_m = door.ends_m[:: self.rng.choice([1, -1])]
        side, width_m = self.rng.choice([1, -1]), np.linalg.norm(latch_m - hinge_m)
        closed_rad = np.arctan2(*(latch_m - hinge_m)[::-1])
        angles_rad = closed_rad + side * np.linspace(
            0.0, np.radians(30.0 if self.doors == "ajar" else 90.0), 9
        )
        aside_m = side * door.wall.thickness_m / 2.0 * (self.walls != "single")
        hinge_m = hinge_m + aside_m * np.array([-np.sin(closed_rad), np.cos(closed_rad)])
        arc_m = hinge_m + width_m * np.c_[np.cos(angles_rad), np.sin(angles_rad)]
        if "block" in self.doors:
            pose = {"xscale": width_m, "yscale": side * width_m, "rotation": np.degrees(closed_rad)}
            self.space.add_blockref(self.leaf, hinge_m, self.door | pose)
        elif self.doors == "polyline":
            points = [(*hinge_m, 0), (*arc_m[-1], -side * np.tan(np.pi / 8)), (*arc_m[0], 0)]
            self.space.add_lwpolyline(points, "xyb", dxfattribs=self.door)
        elif self.doors == "pieces":
            self.lines([*arc_m, hinge_m], self.door)
        else:
            self.space.add_arc(
                hinge_m, width_m, *np.degrees(np.sort(angles_rad[[0, -1]])), dxfattribs=self.door
            )
            self.lines([hinge_m, arc_m[-1]], self.door)

    def room(self, room_m: Floats) -> None:
        middle_m = room_m.mean(axis=0)
        if self.rng.random() < 0.5:
            self.text(
                str(self.rng.choice(["Office", "Kitchen", "101", "204", "Store"])),
                np.add(middle_m, (0, 1)),
                0.2,
            )
        if self.furnishing == "none" or np.ptp(room_m, axis=0).min() < 3.5:
            return
        layer = self.inner if self.furnishing == "wall layer" else self.furniture
        if self.furnishing == "blocks":
            self.space.add_blockref("desk", middle_m, layer)
        elif self.rng.random() < 0.3:
            self.space.add_circle(middle_m, 0.6, layer)
        else:
            self.lines(_box(middle_m - (0.8, 0.45), np.add(middle_m, (0.8, 0.45))), layer)
            for corner_m in middle_m + np.array([(-0.6, 0.55), (0.15, 0.55), (-0.2, -1.0)]):
                self.space.add_lwpolyline(_box(corner_m, corner_m + 0.45), dxfattribs=layer)

    def dimensions(self, size_m: Floats, per_m: float) -> None:
        for ends_m, length_m in zip(
            ([(0, -0.8), (size_m[0], -0.8)], [(-0.8, 0), (-0.8, size_m[1])]), size_m, strict=True
        ):
            self.lines(ends_m, self.note)
            self.text(f"{length_m * per_m:g}", np.mean(ends_m, axis=0) - (0.3, -0.05), 0.2)

    def elevation(self, width_m: float, storeys: int) -> None:
        self.lines(_box((0, 0), (width_m, 3.0 * storeys)), self.outer)
        self.lines(
            [(0, 3.0 * storeys), (width_m / 2.0, 3.0 * storeys + 2.0), (width_m, 3.0 * storeys)], self.outer
        )
        for x_m in np.arange(1.0, width_m - 2.0, 3.0):
            for z_m in 0.9 + 3.0 * np.arange(storeys):
                self.lines(_box((x_m, z_m), (x_m + 1.2, z_m + 1.3)), self.window)


def write_drawing(path: Path, seed: int, *, size_m: tuple[float, float] | None = None) -> Truth:
    """Write the drawing of a seed. `size_m` takes the place of its own width and depth."""
    rng = np.random.default_rng(seed)
    pen = _Pen(rng)
    whole_m = np.array(size_m or (rng.integers(14, 60) * 0.6, rng.integers(11, 32) * 0.6))
    thicknesses_m = rng.choice([0.2, 0.25, 0.3, 0.38]), rng.choice([0.08, 0.1, 0.12, 0.15, 0.2])
    floors = [random_floor(whole_m, *thicknesses_m, rng) for _ in range(rng.choice([1, 1, 1, 2, 3]))]
    (unit_m, code), titles = UNITS[rng.integers(len(UNITS))], TITLES[rng.integers(len(TITLES))]
    has = {
        what: rng.random() < 0.4 for what in ("dimensions", "elevation", "frame", "axes", "title", "shuffle")
    }
    is_on_paper = unit_m in (0.1, 0.05, 2.54)
    step_m = np.array(
        [whole_m[0] + rng.uniform(2.5, 8.0), 0.0] if rng.random() < 0.7 else [0.0, whole_m[1] + 6.0]
    )
    places = rng.permutation(len(floors)) if has["shuffle"] else np.arange(len(floors))
    views = [*zip(floors, (places - places[0])[:, None] * step_m, titles, strict=False)]
    views += [(None, (len(floors) - places[0]) * step_m, titles[3])] * has["elevation"]
    for floor, shift_m, title in views:
        first = len(pen.space)
        if floor is None:
            pen.elevation(whole_m[0], len(floors))
        else:
            pen.floor(floor)
            if has["dimensions"]:
                pen.dimensions(whole_m, 1e3 if unit_m != 1.0 else 1.0)
            for x_m in np.arange(0.0, whole_m[0], 6.0) if has["axes"] else ():
                pen.lines([(x_m, -0.6), (x_m, whole_m[1] + 1.0)], pen.note | {"linetype": "CENTER"})
        if len(floors) > 1 or has["title"]:
            pen.text(title, (whole_m[0] * 0.2, -2.0), 0.4)
        for entity in list(pen.space)[first:]:
            entity.translate(*shift_m, 0.0)
    low_m = np.min([shift_m for _, shift_m, _ in views], axis=0) - 6.0
    high_m = np.max([shift_m for _, shift_m, _ in views], axis=0) + np.maximum(whole_m, 11.0) + 4.0
    if has["frame"]:
        pen.lines(_box(low_m, high_m), pen.note)
        for row, words in enumerate(["Project 24-117", "Drawn by J. S.", "Sheet A-101"]):
            pen.lines(
                _box((high_m[0] - 9.0, low_m[1] + 0.8 * row), (high_m[0], low_m[1] + 0.8 * row + 0.8)),
                pen.note,
            )
            pen.text(words, (high_m[0] - 8.5, low_m[1] + 0.8 * row + 0.2), 0.3)
    if rng.random() < (0.7 if is_on_paper else 0.2):
        pen.text("SCALE 1:50" if unit_m == 0.05 else "SCALE 1:100", low_m + 1.0, 0.3)
    for entity in pen.space:
        entity.transform(Matrix44.scale(1.0 / unit_m))
    pen.document.header["$INSUNITS"] = int(rng.choice([code, code, code, 0, 4, 1, 6]))
    pen.document.saveas(path)
    style = [pen.walls, pen.doors, pen.outer["layer"], f"furniture: {pen.furnishing}", f"{unit_m:g} m a unit"]
    style += [f"header {pen.document.units}", f"{len(floors)} storeys", *(what for what in has if has[what])]
    return Truth(floors, ", ".join(style))
