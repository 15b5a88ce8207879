"""One house, with the habits of CAD, BIM and modelling programs. Each form must give the same walls."""

from itertools import pairwise

import ezdxf
import numpy as np
import pytest
import shapely
import trimesh

import scenes
from benchmarks.extrusions import write_ifc
from scenes import InputError
from tests.scenes.probes import box, crossed, feature, load, ring, save_plan

WINDOW, DOOR = shapely.box(1, -0.2, 2.5, 0.2), shapely.box(3.9, 1, 4.1, 1.9)
# Through the west wall, the partition, the door, the window, the wall above it, and an empty room.
LINES = [
    ((-1, 3, 1.5), (1, 3, 1.5)),
    ((3, 4, 1.5), (5, 4, 1.5)),
    ((3, 1.5, 1.5), (5.5, 1.5, 1.5)),
    ((1.7, -9, 1.5), (1.7, 1, 1.5)),
    ((1.7, -9, 2.5), (1.7, 1, 2.5)),
    ((4.3, 0.5, 1.5), (8.5, 5.5, 1.5)),
]
EXPECTED = [["brick:0.3"], ["brick:0.12"], ["wood:0.04"], ["glass:0.006"], ["brick:0.3"], []]


def body(inset_m=0.0):
    shell = shapely.box(0, 0, 9, 6).exterior.buffer(0.15 - inset_m, join_style="mitre")
    return (
        shell.union(shapely.box(3.94 + inset_m, 0, 4.06 - inset_m, 6))
        .difference(WINDOW | DOOR)
        .simplify(1e-6)
    )


def outlines(shape):
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape))]


def draw(layers, extra=(), version="R2018"):
    document = ezdxf.new(version, units=ezdxf.units.MM, setup=["linetypes"])
    space, (wall, door, window) = document.modelspace(), layers
    lines = [(points, {"layer": wall}) for points in outlines(body())]
    lines += [([(1, y), (2.5, y)], {"layer": window}) for y in (-0.15, -0.02, 0.02, 0.15)]
    lines += [(ring(4.06, 1, 4.96, 1.04), {"layer": door})]
    for points, attributes in [*lines, *extra]:
        for start, end in pairwise(1e3 * np.array(points)):
            space.add_line(start, end, attributes)
    space.add_arc((4060, 1000), 900, 0, 90, dxfattribs={"layer": door})
    return document


def check(building):
    assert building.extent_m[:2] == pytest.approx([9.3, 6.3], abs=0.02)
    assert [crossed(building, *line) for line in LINES] == EXPECTED


NAMED = ("A-WALL", "A-DOOR", "A-GLAZ")
SLANTS = shapely.multilinestrings([[(x, -1), (x + 8, 7)] for x in np.arange(-8, 10, 0.2)])
MARKS = {
    "hatching": [(shapely.get_coordinates(s), {"layer": "A-WALL-PATT"}) for s in (SLANTS & body()).geoms],
    "layers": [(points, {"layer": "A-WALL"}) for points in outlines(body(0.015))],
    "treads": [([(6, y), (7, y)], {"layer": "A-WALL"}) for y in np.arange(2, 5, 0.27)],
    "frame": [(ring(-4, -4, 14, 10), {"layer": "A-WALL"})],
    "axes": [([(4, -1), (4, 7)], {"layer": "A-WALL-CNTR"})],
    "dashes": [([(6, 0.15), (6, 5.85)], {"layer": "A-WALL", "linetype": "DASHED"})],
    "invisible": [([(6, 0.15), (6, 5.85)], {"layer": "A-WALL", "invisible": 1})],
}


@pytest.mark.parametrize("marks", MARKS)
def test_marks_on_a_wall_layer_are_no_walls(tmp_path, marks):
    draw(NAMED, MARKS[marks]).saveas(tmp_path / "plan.dxf")
    check(load(tmp_path / "plan.dxf"))


@pytest.mark.parametrize(
    "layers",
    [("0", "0", "0"), ("1", "2", "3"), ("WALL", "DOOR_WINDOW", "DOOR_WINDOW"), ("墙体", "门窗", "门窗")],
)
def test_doors_and_windows_need_no_layers_of_their_own(tmp_path, layers):
    draw(layers, version="R2000").saveas(tmp_path / "plan.dxf")
    check(load(tmp_path / "plan.dxf"))


def test_a_rounded_corner_is_no_door_and_a_sketched_shell_no_frame(tmp_path):
    document = ezdxf.new(units=ezdxf.units.M)
    space = document.modelspace()
    space.add_lwpolyline([(0.9, 0), (12, 0), (12, 9), (0, 9), (0, 0.9)])
    space.add_arc((0.9, 0.9), 0.9, 180, 270)
    space.add_lwpolyline(ring(3, 3, 9, 6))
    document.saveas(tmp_path / "plan.dxf")
    assert crossed(load(tmp_path / "plan.dxf"), (-1, -1.1, 1), (4, 4.1, 1)) == ["brick:0.12"] * 2


def test_storeys_drawn_over_each_other_need_a_choice(tmp_path):
    upper = [(points, {"layer": "L2-WALL"}) for points in outlines(body())]
    upper.append(([(-0.02, 2.5), (-0.02, 3.5)], {"layer": "L2-GLAZ"}))
    draw(("L1-WALL", "L1-DOOR", "L1-GLAZ"), upper).saveas(tmp_path / "plan.dxf")
    with pytest.raises(InputError, match=r"'L1-WALL' and 'L2-WALL' over each other.*--layers"):
        load(tmp_path / "plan.dxf")
    check(load(tmp_path / "plan.dxf", layers="L1-WALL"))


def test_a_drawing_that_a_gis_saved_as_geojson_is_still_a_drawing(tmp_path):
    features = [
        feature([xy.xyz for xy in points], Layer=entity.dxf.layer, EntityHandle=entity.dxf.handle)
        for entity in draw(NAMED).modelspace()
        for points in [
            entity.flattening(2) if entity.dxftype() == "ARC" else (entity.dxf.start, entity.dxf.end)
        ]
    ]
    check(load(save_plan(tmp_path, *features)))


@pytest.mark.parametrize(
    ("name", "low_m", "high_m", "expected"),
    [
        ("IfcSpace", (0.2, 0.2, 0), (3, 3, 2.7), ["brick:0.2"]),
        ("IfcOpeningElement", (1, -0.4, 0), (2, 0.4, 2.1), ["brick:0.2"]),
        ("Refrigerator0", (1, 0.3, 0), (2, 0.9, 1.9), ["brick:0.2"]),
        ("Opening0", (1, -0.105, 0), (2, 0.105, 2.1), []),
        ("Wall with door", (0, 0.5, 0), (6, 0.7, 3), ["brick:0.2"] * 2),
    ],
)
def test_names_in_a_mesh_say_what_is_matter(name, low_m, high_m, expected):
    building = scenes.from_trimesh({"Wall0": box((0, -0.1, 0), (6, 0.1, 3)), name: box(low_m, high_m)})
    assert crossed(building, (1.5, -1, 1), (1.5, 1, 1)) == expected


def test_unnamed_trees_and_ground_do_not_set_the_unit_or_the_floor(tmp_path):
    house = [trimesh.creation.extrude_polygon(part, 2.7) for part in shapely.get_parts(body())]
    garden = [box((-0.15, -0.15, -0.2), (9.15, 6.15, 0)), box((-40, -40, -0.9), (40, 40, -0.6))]
    garden.append(trimesh.creation.icosphere(0, 2.0).apply_translation((-8, 12, 6)))
    trimesh.util.concatenate(house + garden).apply_scale(1e3).export(tmp_path / "house.stl")
    (storey,) = load(tmp_path / "house.stl").storeys
    assert (storey.elevation_m, storey.height_m) == pytest.approx((0, 2.7))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Gypsum Wall Board", "Concrete, Cast-in-Place"], "concrete:0.125"),
        (["Gypsum Wall Board", "Metal Stud Layer"], "plasterboard:0.0125+air:0.1+plasterboard:0.0125"),
    ],
)
def test_ifc4_constituents_give_the_wall_its_material(tmp_path, names, expected):
    import ifcopenshell

    wall = scenes.Surface.wall((0, 0), (6, 0), scenes.parse_slab("wood:0.125"))
    write_ifc(scenes.Building((wall,)), tmp_path / "wall.ifc")
    file = ifcopenshell.open(tmp_path / "wall.ifc")
    parts = [file.createIfcMaterialConstituent(Material=file.createIfcMaterial(name)) for name in names]
    (link,) = file.by_type("IfcRelAssociatesMaterial")
    link.RelatingMaterial = file.createIfcMaterialConstituentSet(MaterialConstituents=parts)
    file.write(tmp_path / "wall.ifc")
    assert crossed(load(tmp_path / "wall.ifc"), (3, -1, 1), (3, 1, 1)) == [expected]


def test_a_plan_in_a_block_counts_whatever_layer_it_is_on(tmp_path):
    document = draw(NAMED)
    space, block = document.modelspace(), document.blocks.new("Level 1")
    for entity in list(space):
        space.move_to_layout(entity, block)
    space.add_blockref("Level 1", (0, 0), {"layer": "Dimensions"})
    document.saveas(tmp_path / "plan.dxf")
    check(load(tmp_path / "plan.dxf"))


def test_cable_trays_over_an_external_plan_are_not_its_walls(tmp_path):
    document = ezdxf.new(units=ezdxf.units.MM)
    document.add_xref_def("architect.dwg", "base")
    document.modelspace().add_blockref("base", (0, 0))
    document.modelspace().add_lwpolyline(ring(0, 0, 9000, 300), dxfattribs={"layer": "E-TRAY"})
    document.saveas(tmp_path / "plan.dxf")
    with pytest.raises(InputError, match=r"refers to 'architect\.dwg'; bind"):
        load(tmp_path / "plan.dxf")


def test_geojson_lines_may_be_outlines_or_have_a_width_and_a_route_is_no_wall(tmp_path):
    features = [feature(ring(0, 0, 6, 0.3)), feature([[0, 2], [6, 2]], width=0.25)]
    plan = save_plan(tmp_path, *features, feature([[0, 1], [6, 1]], type="route"))
    assert crossed(load(plan), (3, -1, 1), (3, 3, 1)) == ["brick:0.3", "brick:0.25"]


def test_an_ifc_file_may_have_been_through_an_editor(tmp_path):
    wall = scenes.Surface.wall((0, 0), (6, 0), scenes.parse_slab("concrete:0.2"))
    write_ifc(scenes.Building((wall,)), path := tmp_path / "wall.ifc")
    path.write_bytes(path.read_text().replace("\n", " \r\n").encode("utf-8-sig"))
    assert crossed(load(path), (3, -1, 1), (3, 1, 1)) == ["concrete:0.2"]
