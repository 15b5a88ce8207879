"""Mesh formats, units and axes, IFC, Mitsuba, saving, and files that cannot be read."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
import trimesh
import typer
from typer.testing import CliRunner

import scenes
from benchmarks.extrusions import WRITERS, write_ifc, write_obj
from raytrace.commands.inspection import inspect
from scenes import InputError, Surface, load_site, parse_slab
from tests.scenes.probes import box, crossed, crossings, load, notes, random_lines

Y_UP = trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0))
ROOM_M = np.array([[0, 0, 0], [5, 4, 3]])


@pytest.mark.parametrize(
    ("suffix", "per_m", "y_up"),
    [
        ("glb", 1, True),
        ("glb", 1, False),
        ("glb", 1000, True),
        ("obj", 100, False),
        ("obj", 1, True),
        ("stl", 1000, False),
        ("ply", 1 / 0.0254, False),
        ("dae", 1, False),
    ],
)
def test_one_room_in_any_format_unit_and_stance(tmp_path, suffix, per_m, y_up):
    room = box(*ROOM_M).apply_scale(per_m).apply_transform(Y_UP if y_up else np.eye(4))
    room.export(tmp_path / f"room.{suffix}")
    building = load(tmp_path / f"room.{suffix}")
    assert building.bounds_m == pytest.approx(ROOM_M, abs=1e-5)
    assert sorted(surface.kind for surface in building.surfaces) == ["ceiling", "floor", *["wall"] * 4]
    assert per_m == 1 or "as the unit" in notes(building)


def test_doors_tell_feet_from_metres_and_a_bare_box_does_not(tmp_path):
    write_obj(load("office"), tmp_path / "office.obj", per_m=1 / 0.3048)
    assert load(tmp_path / "office.obj").extent_m[:2] == pytest.approx([29.05, 29.05], abs=1e-3)
    box((0, 0, 0), (16, 13, 10)).export(tmp_path / "box.obj")
    with pytest.raises(InputError, match="set --units"):
        load(tmp_path / "box.obj")


def test_a_room_of_5_km_is_refused_with_a_hint(tmp_path):
    box(*ROOM_M * 1000).export(tmp_path / "room.obj")
    with pytest.raises(InputError, match=r"room.obj: is 5 km across.*--units .*mm"):
        load(tmp_path / "room.obj", units="m")


@pytest.mark.parametrize("size_m", [(0.1, 10, 40), (10, 10, 40), (20, 20, 30), (0.4, 0.4, 3), (2, 2, 2)])
def test_screens_wedges_and_pillars_load_as_drawn(tmp_path, size_m):
    box((0, 0, 0), size_m).export(tmp_path / "thing.obj")
    building = load(tmp_path / "thing.obj", units="m", slabs="none", material={"*": "metal"})
    assert building.extent_m == pytest.approx(size_m)
    assert len(building.surfaces) == 6


@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_a_concave_polygon_keeps_its_doorway(tmp_path, suffix):
    corners = [(x, 0, z) for x, z in [(0, 0), (2, 0), (2, 2), (3, 2), (3, 0), (6, 0), (6, 3), (0, 3)]]
    corners.append((0, 3, 0))
    path = tmp_path / f"wall.{suffix}"
    if suffix == "obj":
        path.write_text("".join(f"v {x} {y} {z}\n" for x, y, z in corners) + "f 1 2 3 4 5 6 7 8\nf 1 -1 8\n")
    else:
        header = "ply\nformat binary_little_endian 1.0\nelement vertex 9\n"
        header += "".join(f"property float {axis}\n" for axis in "xyz")
        header += "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
        faces = struct.pack("<B8iB3i", 8, *range(8), 3, 0, 8, 7)
        path.write_bytes(header.encode() + np.array(corners, "<f4").tobytes() + faces)
    building = load(path, units="m", up="z", slabs="none")
    assert [len(crossed(building, (2.5, -1, z), (2.5, 1, z))) for z in (0.5, 1.9, 2.5)] == [0, 0, 1]


def test_ifc_layers_openings_and_spaces(tmp_path):
    import ifcopenshell
    from ifcopenshell.api import feature, geometry, root

    slab = parse_slab("plasterboard:0.0125+metal:0.075+brick:0.1")
    write_ifc(scenes.Building((Surface.wall((0, 0), (6, 0), slab),)), tmp_path / "wall.ifc")
    file = ifcopenshell.open(tmp_path / "wall.ifc")
    file.by_type("IfcMaterial")[1].Name = "Metal - Stud Layer"
    body = file.by_type("IfcGeometricRepresentationSubContext")[0]

    def add(kind, x_m, y_m, length_m, depth_m):
        element = root.create_entity(file, kind)
        shape = geometry.add_wall_representation(file, body, length=length_m, height=2.1, thickness=depth_m)
        geometry.assign_representation(file, element, shape)
        geometry.edit_object_placement(
            file, element, trimesh.transformations.translation_matrix((x_m, y_m, 0))
        )
        return element

    for x_m in (1.0, 3.0):
        feature.add_feature(file, add("IfcOpeningElement", x_m, -0.5, 0.9, 1.0), file.by_type("IfcWall")[0])
    add("IfcDoor", 1.0, 0.03, 0.9, 0.05)
    add("IfcSpace", 0.0, 0.2, 6.0, 0.5)
    file.write(tmp_path / "wall.ifc")
    building = load(tmp_path / "wall.ifc")
    door, doorway, (wall,) = (crossed(building, (x, -1, 1), (x, 1, 1)) for x in (1.5, 3.5, 5.0))
    assert (door, doorway) == (["wood:0.04"], [])
    assert sorted(wall.split("+")) == ["air:0.075", "brick:0.1", "plasterboard:0.0125"]


def test_a_mitsuba_scene_with_transforms_and_both_kinds_of_material(tmp_path):
    (tmp_path / "scene.xml").write_text("""<scene version="2.1.0"><default name="far" value="4"/>
      <bsdf type="twosided" id="mat-itu_brick"><bsdf type="diffuse"/></bsdf>
      <shape type="rectangle"><ref id="mat-itu_brick"/><transform name="to_world">
        <scale x="3" y="1.5"/><rotate x="1" angle="90"/><translate value="3, $far, 1.5"/></transform></shape>
      <shape type="cube"><transform name="to_world">
        <matrix value="3 0 0 3 0 .1 0 0 0 0 1.5 1.5 0 0 0 1"/></transform>
        <bsdf type="radio-material" id="mine"><float name="relative_permittivity" value="4"/></bsdf></shape>
    </scene>""")
    building = load(tmp_path / "scene.xml", slabs="none")
    assert building.bounds_m == pytest.approx(np.array([[0, 0, 0], [6, 4, 3]]))
    assert crossed(building, (1, -1, 1), (1, 5, 1)) == ["sionna_mine:0.2", "brick:0.1"]
    scenes.write_site(scenes.Site(building), tmp_path / "saved.toml")
    assert {s.slab for s in load(tmp_path / "saved.toml").surfaces} == {s.slab for s in building.surfaces}


@pytest.mark.parametrize(("name", "suffix"), [("office", "xml"), ("office", "toml"), ("polytechnic", "toml")])
def test_what_inspect_saves_reads_back_the_same(tmp_path, name, suffix):
    app = typer.Typer()
    app.command()(inspect)
    outputs = ["-o", str(tmp_path / f"saved.{suffix}"), "-o", str(tmp_path / "plan.png")]
    result = CliRunner().invoke(app, [name, "--json", "--spacing", "0.5", *outputs])
    original, saved = load_site(name), load_site(tmp_path / f"saved.{suffix}")
    facts = json.loads(result.stdout)
    assert (facts["extent_m"], facts["storeys"]) == (pytest.approx(original.building.extent_m), 1)
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")
    lines_m = random_lines((-1, -1, -1), (37, 37, 4), 500)
    assert crossings(saved.building, *lines_m) == crossings(original.building, *lines_m)
    assert suffix == "xml" or (saved.aps, saved.settings.spacing_m) == (original.aps, 0.5)


def test_a_door_over_a_wall_is_one_sheet_for_sionna(tmp_path):
    wall = Surface.wall((0, 0), (6, 0), parse_slab("brick"))
    door = Surface.wall((1, 0), (2, 0), parse_slab("wood"), top_m=2.0)
    scenes.write_mitsuba(scenes.Building((wall, door)), tmp_path / "scene.xml")
    areas_m2 = [trimesh.load_mesh(path).area for path in sorted(tmp_path.glob("scene_meshes/*.ply"))]
    assert areas_m2 == pytest.approx([16.0, 2.0])


@pytest.mark.parametrize(
    "suffix", ["geojson", "zip", "obj", "stl", "ply", "gltf", "glb", "dae", "dxf", "ifc", "xml"]
)
@pytest.mark.parametrize("content", [b"", b"not a plan\n", bytes(range(256)) * 4])
def test_empty_and_foreign_files_get_one_line(tmp_path, suffix, content):
    (tmp_path / f"plan.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=rf"^\S*plan\.{suffix}: [^\n]+$"):
        load(tmp_path / f"plan.{suffix}")


@pytest.mark.parametrize("suffix", [".dxf", ".ifc", ".ply", ".glb", ".stl", ".dae"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix):
    path = tmp_path / f"plan{suffix}"
    if suffix in WRITERS:
        WRITERS[suffix](scenes.generate_office(8, 8, np.random.default_rng(0)).building, path)
    else:
        box(*ROOM_M).subdivide().export(path)
    path.write_bytes(path.read_bytes()[: int(0.8 * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        load(path)


@pytest.mark.parametrize("name", ["plan.dwg", "plan.dxf"])
def test_dwg_is_to_be_saved_as_dxf(tmp_path, name):
    (tmp_path / name).write_bytes(b"AC1032\0\0\0")
    with pytest.raises(InputError, match="save it as DXF"):
        load(tmp_path / name)


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/formats.md").read_text("utf-8")
    examples = dict(re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    exec(examples["python"], names := {})
    assert crossed(names["flat"], (3, 2, 1), (5, 2, 1)) == [
        "plasterboard:0.0125+air:0.175+plasterboard:0.0125"
    ]
    Path("plan.geojson").write_text(examples["json"])
    assert crossed(load("plan.geojson"), (1.5, -1, 1), (1.5, 1, 1)) == ["wood:0.04"]
