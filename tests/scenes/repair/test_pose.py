"""Which way is up in a model, and where its storeys are."""

import numpy as np
import pytest
import shapely
import trimesh

import scenes
from benchmarks.extrusions import WRITERS
from scenes import InputError, Surface, parse_slab
from tests.scenes.probes import box, crossed, load

Y_UP = trimesh.transformations.rotation_matrix(-np.pi / 2, (1, 0, 0))
SWAP = np.eye(4)[[0, 2, 1, 3]]


def saved(folder, mesh):
    mesh.export(folder / "model.obj")
    return folder / "model.obj"


@pytest.mark.parametrize("matrix", [np.eye(4), Y_UP, SWAP], ids=["z", "turned", "swapped"])
@pytest.mark.parametrize("size_m", [(30, 20, 8), (60, 40, 12), (20, 45, 6), (12, 9, 5), (5, 4, 3)])
def test_a_bare_hall_stands_on_its_floor(tmp_path, size_m, matrix):
    path = saved(tmp_path, box((0, 0, 0), size_m).apply_transform(matrix))
    assert load(path, units="m").extent_m == pytest.approx(size_m)


@pytest.mark.parametrize("matrix", [np.eye(4), Y_UP, SWAP], ids=["z", "turned", "swapped"])
def test_a_hall_of_30_m_needs_no_flags(tmp_path, matrix):
    path = saved(tmp_path, box((0, 0, 0), (30, 20, 8)).apply_transform(matrix))
    assert load(path).extent_m == pytest.approx((30, 20, 8))


@pytest.mark.parametrize("size_m", [(30, 2, 3), (30, 3, 2.5), (2.4, 30, 3)])
def test_a_corridor_may_be_higher_than_it_is_wide(tmp_path, size_m):
    assert load(saved(tmp_path, box((0, 0, 0), size_m)), units="m").extent_m == pytest.approx(size_m)


@pytest.mark.parametrize(
    ("size_m", "slabs"), [((30, 8, 10), "concrete"), ((30, 2.5, 3), "concrete"), ((30, 8, 20), "none")]
)
def test_a_box_that_could_stand_either_way_asks(tmp_path, size_m, slabs):
    path = saved(tmp_path, box((0, 0, 0), size_m))
    with pytest.raises(InputError, match="with y or with z up; set --up"):
        load(path, units="m", slabs=slabs)
    assert load(path, units="m", slabs=slabs, up="z").extent_m == pytest.approx(size_m)


@pytest.mark.parametrize(("axis", "expected_m"), [(1, (30, 10, 8)), (2, (30, 8, 10))])
def test_a_named_floor_says_which_way_is_up_and_a_comment_gives_the_unit(tmp_path, axis, expected_m):
    hall = box((0, 0, 0), np.array([30, 8, 10]) / 0.3048)
    lines = ["# File units = feet", *("v {} {} {}".format(*vertex) for vertex in hall.vertices)]
    for face, normal in zip(hall.faces + 1, hall.face_normals, strict=True):
        lines += ["g Floor" if normal[axis] < -0.5 else "g Shell", "f {} {} {}".format(*face)]
    (tmp_path / "hall.obj").write_text("\n".join(lines))
    assert load(tmp_path / "hall.obj").extent_m == pytest.approx(expected_m)


def tiers(spans_m, *, partitions):
    lines = [
        *zip(*(shapely.get_coordinates(shapely.box(0, 0, 12, 8))[k : k + 4] for k in (0, 1)), strict=True)
    ]
    lines += [((x_m, 0), (x_m, 8)) for x_m in (4, 8)] * partitions
    slab = parse_slab("brick:0.2")
    return scenes.Building(
        tuple(Surface.wall(*line, slab, bottom_m=low, top_m=high) for low, high in spans_m for line in lines)
    )


@pytest.mark.parametrize("suffix", [".ifc", ".obj"])
@pytest.mark.parametrize(
    ("spans_m", "partitions", "expected_m"),
    [
        ([(0, 3), (3, 6)], False, [0, 3]),
        ([(0, 4), (4.2, 7), (7.2, 10)], False, [0, 4.2, 7.2]),
        ([(0, 3), (3, 7.5)], True, [0, 3]),
        ([(0, 3), (3, 9)], False, [0]),  # A hall, with cladding on a base.
        ([(0, 3), (3, 4)], True, [0]),  # A parapet.
    ],
)
def test_stacked_walls_without_slabs_are_storeys(tmp_path, suffix, spans_m, partitions, expected_m):
    WRITERS[suffix](tiers(spans_m, partitions=partitions), tmp_path / f"model{suffix}")
    building = load(tmp_path / f"model{suffix}", up="z", units="m" if suffix == ".obj" else None)
    assert [storey.elevation_m for storey in building.storeys] == pytest.approx(expected_m)
    assert crossed(building, (1, 1, -1), (1, 1, 20)) == ["concrete:0.2"] * (len(expected_m) + 1)


@pytest.mark.parametrize("matrix", [np.eye(4), SWAP], ids=["z", "y"])
@pytest.mark.parametrize(("width_m", "depth_m", "storeys"), [(12, 7, 3), (7, 7, 5), (12, 12, 8)])
def test_a_building_that_is_higher_than_it_is_wide_stays_standing(
    tmp_path, width_m, depth_m, storeys, matrix
):
    tower = scenes.generate_office(width_m, depth_m, np.random.default_rng(2), storeys=storeys).building
    WRITERS[".obj"](tower, tmp_path / "tower.obj")
    mesh = trimesh.load_mesh(tmp_path / "tower.obj", process=False).apply_transform(matrix)
    mesh.export(tmp_path / "tower.stl")
    assert [storey.height_m for storey in load(tmp_path / "tower.stl").storeys] == pytest.approx(
        [3] * storeys
    )


@pytest.mark.parametrize(
    ("spans_m", "extra_m", "expected_m"),
    [
        ([(-1.3, 3), (3, 6)], [(-0.6, -1.6, 13, 1.5, -1.3), (0, -0.2, 12, 8, 0), (0, 2.8, 12, 8, 3)], [0, 3]),
        ([(0, 4), (4, 8)], [(0, 2.5, 12, 8, 2.55)], [0, 4]),
    ],
    ids=["footings", "suspended ceiling"],
)
def test_not_every_slab_is_a_floor(spans_m, extra_m, expected_m):
    meshes = {f"slab{k}": box((x0, x0, z0), (x1, y1, z1)) for k, (x0, z0, x1, y1, z1) in enumerate(extra_m)}
    for k, wall in enumerate(tiers(spans_m, partitions=True).surfaces):
        meshes[f"wall{k}"] = box(
            *np.sort([wall.outline_m[0] + wall.normal / 10, wall.outline_m[2] - wall.normal / 10], 0)
        )
    assert [storey.elevation_m for storey in scenes.from_trimesh(meshes).storeys] == pytest.approx(expected_m)
