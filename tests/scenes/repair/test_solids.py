"""Solid walls become one slab each, and their joints close."""

import numpy as np
import pytest
import shapely
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import scenes
from benchmarks.extrusions import WRITERS
from scenes.building.floors import footprint
from tests.scenes.probes import box, crossed, crossings, load, notes, outward_lines, random_lines

BARE = {"slabs": "none", "material": {"*": "concrete"}}
WALL = box((0, -0.1, 0), (6, 0.1, 3))
ACROSS = ((3.0, -2.0, 1.2), (3.0, 2.0, 1.2))


def turned(building, angle_rad, shift_m=(0.0, 0.0, 0.0)):
    turn = trimesh.transformations.rotation_matrix(angle_rad, (0, 0, 1))[:3, :3]
    surfaces = [
        scenes.Surface(s.outline_m @ turn.T + shift_m, s.slab, kind=s.kind) for s in building.surfaces
    ]
    return scenes.Building(tuple(surfaces), building.storeys), turn


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(("seed", "angle_rad"), [(0, 0.0), (1, 0.4), (2, 2.0)])
def test_an_office_saved_as_solids_has_the_same_walls_along_every_line(tmp_path, suffix, seed, angle_rad):
    office = scenes.generate_office(16.0, 24.0, np.random.default_rng(seed)).building
    original, turn = turned(office, angle_rad, (100.0, -40.0, 0.0))
    WRITERS[suffix](original, tmp_path / f"office{suffix}")
    starts_m, ends_m = random_lines((-1, -1, -1), (17, 25, 4)) @ turn.T + (100.0, -40.0, 0.0)
    building = load(tmp_path / f"office{suffix}")
    assert crossings(building, starts_m, ends_m) == crossings(original, starts_m, ends_m)


@settings(max_examples=12)
@given(st.integers(0, 10_000))
def test_a_ring_of_solid_walls_at_any_angles_is_crossed_once_on_the_way_out(seed):
    rng = np.random.default_rng(seed)
    sides = rng.integers(3, 30)
    angles_rad = (np.arange(sides) + rng.uniform(-0.2, 0.2, sides)) * 2.0 * np.pi / sides
    centre_line = shapely.LinearRing(np.c_[9.0 * np.cos(angles_rad), 6.0 * np.sin(angles_rad)])
    thickness_m = round(rng.uniform(0.08, 0.5), 2)
    walls = centre_line.buffer(thickness_m / 2.0, join_style="mitre")
    building = scenes.from_shapely(walls, material={"wall": "brick"})
    found = crossings(building, *outward_lines((0.1, 0.2, 1.5)))
    assert {len(slabs) for slabs in found} == {1}
    assert {slabs[0] for slabs in found} == {f"brick:{thickness_m:g}", "concrete:0.2"}


def test_flipped_and_duplicate_faces_change_nothing():
    faces = np.array(WALL.faces)
    faces[::3] = faces[::3, ::-1]
    building = scenes.from_trimesh(
        trimesh.Trimesh(WALL.vertices, np.r_[faces, faces[:5]], process=False), **BARE
    )
    assert [str(surface.slab) for surface in building.surfaces] == ["concrete:0.2"]
    assert building.bounds_m == pytest.approx(np.array([[0, 0, 0], [6, 0, 3]]))
    assert "5 duplicate" in notes(building)


@pytest.mark.parametrize(
    ("second_m", "expected"),
    [
        ((-0.1, 0.1), ["concrete:0.2"]),
        ((0.0, 0.2), ["concrete:0.3"]),
        ((-0.05, 0.05), ["concrete:0.2"]),
        ((0.1, 0.15), ["concrete:0.25"]),
        ((0.18, 0.3), ["concrete:0.2", "concrete:0.12"]),
    ],
)
def test_overlapping_solids_count_once_and_a_cavity_stays_one(second_m, expected):
    other = box((1, second_m[0], 0), (5, second_m[1], 3))
    assert crossed(scenes.from_trimesh(WALL + other, **BARE), *ACROSS) == expected


def test_a_lining_becomes_a_layer_on_its_own_side():
    meshes = {"brick": WALL, "plasterboard": box((0, 0.1, 0), (6, 0.115, 3))}
    (wall,) = scenes.from_trimesh(meshes, slabs="none").surfaces
    from_north = wall.slab if wall.normal[1] > 0 else wall.slab.flipped()
    assert str(from_north) == "plasterboard:0.015+brick:0.2"


def test_a_step_between_walls_of_different_thickness_does_not_leak():
    building = scenes.from_trimesh(WALL + box((6, -0.1, 0), (9, 0.3, 3)), **BARE)
    starts_m, ends_m = random_lines((4.0, -1.0, 0.5), (8.0, -0.5, 2.5))
    assert {len(slabs) for slabs in crossings(building, starts_m, ends_m * (1, -1, 1))} == {1}


def test_a_thick_block_keeps_its_faces_and_all_of_its_depth():
    building = scenes.from_shapely({"column": shapely.box(2.6, -0.4, 3.4, 0.4)}, **BARE)
    assert crossed(building, *ACROSS) == ["concrete:0.4", "concrete:0.4"]
    thick_wall = scenes.from_trimesh(box((0, -0.5, 0), (8, 0.5, 3)), **BARE)
    assert crossed(thick_wall, *ACROSS) == ["concrete:1"]


@pytest.mark.parametrize(("thickness_m", "surfaces"), [(0.001, 1), (0.02, 6), (0.1, 6)])
def test_thick_metal_keeps_its_wedges(thickness_m, surfaces):
    screen = box((0, 0, 0), (6, thickness_m, 3))
    building = scenes.from_trimesh(screen, slabs="none", material={"*": "metal"})
    assert len(building.surfaces) == surfaces
    assert building.extent_m == pytest.approx([6, thickness_m, 3])


def test_a_pillar_is_the_same_however_it_is_cut_wound_turned_or_placed(tmp_path):
    pillar = box((0, 0, 0), (0.4, 0.4, 3))
    fine = pillar.subdivide().subdivide().subdivide()
    fine.invert()
    matrix = trimesh.transformations.rotation_matrix(np.radians(23.0), (0, 0, 1))
    matrix[:3, 3] = (500_000, 4_500_000, 0)
    fine.apply_transform(matrix).export(tmp_path / "pillar.obj")
    expected = scenes.from_trimesh(pillar, **BARE)
    building = load(tmp_path / "pillar.obj", units="m", **BARE)
    assert [len(surface.outline_m) for surface in building.surfaces] == [4] * 6
    assert {s.slab for s in building.surfaces} == {s.slab for s in expected.surfaces}
    corners_m = (np.concatenate([s.outline_m for s in building.surfaces]) - matrix[:3, 3]) @ matrix[:3, :3]
    assert (
        np.unique(corners_m.round(5) + 0.0, axis=0).tolist()
        == np.unique(pillar.vertices.round(5), axis=0).tolist()
    )


def test_piers_between_windows_lie_along_their_wall():
    piers = [shapely.box(x_m, -0.3, x_m + 0.25, 0.3) for x_m in np.arange(6) * 1.5]
    building = scenes.from_shapely({"wall": piers})
    assert [abs(surface.normal[1]) for surface in building.surfaces] == pytest.approx([1.0] * 6)


def test_storeys_are_found_and_a_slab_lies_between_them(tmp_path):
    office = scenes.generate_office(12.0, 14.0, np.random.default_rng(0), storeys=3).building
    WRITERS[".obj"](office, tmp_path / "tower.obj")
    building = load(tmp_path / "tower.obj")
    assert [storey.elevation_m for storey in building.storeys] == pytest.approx([0.1, 3.1, 6.1])
    assert crossed(building, (1.1, 1.2, 1.5), (1.1, 1.2, 7.5)) == ["concrete:0.2"] * 2
    assert "added slabs" not in notes(building)


def test_a_missing_ceiling_is_added_and_seals_the_room():
    walls = trimesh.creation.extrude_polygon(
        shapely.box(0, 0, 6, 4).exterior.buffer(0.1, join_style="mitre"), 2.7
    )
    building = scenes.from_trimesh(walls + box((-0.1, -0.1, -0.3), (6.1, 4.1, 0.0)))
    assert "added slabs of concrete:0.2 at z = 2.7 m" in notes(building)
    assert {len(slabs) for slabs in crossings(building, *outward_lines((2.0, 1.0, 1.0)))} == {1}


def test_furniture_fused_into_a_mesh_adds_no_reflectors():
    rng = np.random.default_rng(0)
    room = box((0, 0, 0), (12, 10, 3))
    spots_m = [(x, y) for x in range(1, 11, 2) for y in range(1, 9, 2)]
    things = [trimesh.creation.icosphere(2, 0.3).apply_translation((x, y, 0.4)) for x, y in spots_m]
    things += [box((x + 0.5, y + 0.5, 0), (x + 1.2, y + 1.1, rng.uniform(0.5, 1.0))) for x, y in spots_m]
    building = scenes.from_trimesh(trimesh.util.concatenate([room, *things]))
    assert sum(surface.reflects for surface in building.surfaces) == 6
    assert "furniture" in notes(building)


@pytest.mark.parametrize("form", ["boxes", "both sides", "fine"])
def test_unnamed_triangles_of_touching_boxes_give_the_same_walls(tmp_path, form):
    office = load("office")
    WRITERS[".obj"](office, tmp_path / "office.obj")
    mesh = trimesh.load_mesh(tmp_path / "office.obj", process=False)
    if form == "both sides":
        mesh = trimesh.Trimesh(mesh.vertices, np.r_[mesh.faces, mesh.faces[:, ::-1]], process=False)
    (mesh.subdivide() if form == "fine" else mesh).export(tmp_path / "office.stl")
    lines_m = random_lines((-1, -1, -1), (30, 30, 4))
    found, expected = (
        [[slab.partition(":")[2] for slab in slabs] for slabs in crossings(building, *lines_m)]
        for building in (load(tmp_path / "office.stl"), office)
    )
    assert found == expected


def test_under_a_raked_floor_is_outside():
    side = shapely.Polygon([(0, 0), (10, 0), (14, 1.2), (30, 7), (30, 14), (0, 14)])
    hall = trimesh.creation.extrude_polygon(side, 20.0)
    building = scenes.from_trimesh(hall, up="y")
    assert footprint(building, building.storeys[0]).bounds == pytest.approx((0, -20, 14, 0), abs=0.01)


def test_a_row_of_closets_is_not_one_thick_wall():
    centre_lines = [shapely.box(x_m, 0, x_m + 1.5, 0.7).exterior for x_m in np.arange(6) * 1.5]
    building = scenes.from_shapely(shapely.union_all(shapely.buffer(centre_lines, 0.05, join_style="mitre")))
    assert {str(surface.slab) for surface in building.surfaces if surface.is_wall} == {"brick:0.1"}
    assert len(building.surfaces) == 2 + 7 + 2


@pytest.mark.parametrize("seed", range(4))
def test_walls_of_mixed_thickness_that_meet_at_any_angle_never_leak(seed):
    rng, plot = np.random.default_rng(seed), shapely.box(0, 0, 20, 15)
    cells = shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, (20, 15), (12, 2))), extend_to=plot)
    network = shapely.union_all(shapely.boundary(shapely.intersection(cells.geoms, plot)), grid_size=1e-6)
    lines = shapely.get_parts(network)
    solid = shapely.buffer(
        lines, rng.choice([0.05, 0.075, 0.15], len(lines)), join_style="mitre", cap_style="flat"
    )
    building, original = (scenes.from_shapely({"wall": walls}) for walls in (shapely.union_all(solid), lines))
    # From the middle of each room to everywhere outside it.
    for cell in shapely.intersection(cells.geoms, plot):
        ends_m = rng.uniform((-2, -2, 0.5), (22, 17, 2), (400, 3))
        ends_m = ends_m[~shapely.dwithin(cell, shapely.points(ends_m[:, :2]), 0.2)]
        found, expected = (
            np.array([len(slabs) for slabs in crossings(walls, (*cell.centroid.coords[0], 1.0), ends_m)])
            for walls in (building, original)
        )
        assert found.min() >= 1
        # A knot of walls that is shorter than it is thick keeps its faces, and may count more.
        assert (found == expected).mean() > 0.9


def test_a_scan_is_refused():
    room = box((0, 0, 0), (8, 6, 3)).subdivide_to_size(0.25)
    room.merge_vertices()
    room.vertices += np.random.default_rng(0).normal(0.0, 0.004, room.vertices.shape)
    with pytest.raises(scenes.InputError, match="as a scan is"):
        scenes.from_trimesh(room)
