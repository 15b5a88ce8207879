"""What must not change a building, and what must never get a traceback."""

import re
from contextlib import suppress

import ezdxf
import numpy as np
import pandas as pd
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

import scenes
from benchmarks.extrusions import WRITERS
from scenes import InputError, load_site
from scenes.radio.antenna_files import read_pattern
from tests.scenes.probes import box, crossings, feature, load, random_lines, ring, save_plan
from tests.scenes.readers.test_exports import NAMED, draw

ANGLES_RAD, SHIFTS_M, SEEDS = st.floats(0, 6.3), st.sampled_from([0, 37.3, 4.5e6]), st.integers(0, 99)
ODD_VALUES = [b"nan", b"inf", b"1e300", b"1e-300", b"-1", b"0", b"99999", b'"x"', b"[]", b"null", b'"', b"\n"]


def movement(angle_rad, shift_m):
    move = trimesh.transformations.rotation_matrix(angle_rad, (0, 0, 1))
    move[:2, 3] = shift_m
    return move


def check_same(plain, moved, move, high_m):
    lines_m = random_lines((-1, -1, 0.1), high_m, 100)
    assert crossings(moved, *(lines_m @ move[:3, :3].T + move[:3, 3])) == crossings(plain, *lines_m)


@given(ANGLES_RAD, SHIFTS_M, st.integers(0, 2), SEEDS)
def test_a_mesh_turned_shifted_cut_and_shuffled(tmp_path_factory, angle_rad, shift_m, cuts, seed):
    solids = [box((0, 0, 0), (6, 0.3, 3)), box((0, 0.3, 0), (0.2, 4, 3)), box((3, 0.2, 0), (3.1, 3, 3))]
    mesh, folder = trimesh.util.concatenate(solids), tmp_path_factory.mktemp("mesh")
    mesh.export(folder / "plain.obj")
    for _ in range(cuts):
        mesh = mesh.subdivide()
    move, rng = movement(angle_rad, shift_m), np.random.default_rng(seed)
    mesh.faces = rng.permuted(rng.permutation(mesh.faces), axis=1)
    mesh.apply_transform(move).export(folder / "moved.obj")
    check_same(*(load(folder / name, slabs="none") for name in ("plain.obj", "moved.obj")), move, (7, 5, 2.9))


@settings(max_examples=10)
@given(ANGLES_RAD, SHIFTS_M, SEEDS)
def test_centre_lines_turned_shifted_reversed_cut_and_shuffled(tmp_path_factory, angle_rad, shift_m, seed):
    move, rng = movement(angle_rad, shift_m), np.random.default_rng(seed)
    office, features = scenes.generate_office(12, 9, rng).building, []
    for wall in filter(lambda surface: surface.is_wall, office.surfaces):
        start_m, end_m = rng.permutation(wall.outline_m[:2] @ move[:3, :3].T + move[:3, 3])[:, :2]
        points_m = start_m + np.outer([0, rng.uniform(0.2, 0.8), 1], end_m - start_m)
        features.append(feature(points_m.tolist(), material=str(wall.slab), bottom=wall.outline_m[0, 2]))
    moved = load(save_plan(tmp_path_factory.mktemp("plan"), *rng.permutation(features)))
    check_same(office, moved, move, (13, 10, 4))


@settings(max_examples=10)
@given(ANGLES_RAD, SHIFTS_M, SEEDS)
def test_a_drawing_turned_shifted_and_shuffled(tmp_path_factory, angle_rad, shift_m, seed):
    folder, move, document = tmp_path_factory.mktemp("dxf"), movement(angle_rad, shift_m), draw(NAMED)
    document.saveas(folder / "plain.dxf")
    space, matrix = document.modelspace(), ezdxf.math.Matrix44(movement(angle_rad, 1e3 * shift_m).T.ravel())
    entities = list(space)
    for k in np.random.default_rng(seed).permutation(len(entities)):
        space.unlink_entity(entities[k])
        space.add_entity(entities[k].transform(matrix))
    document.saveas(folder / "moved.dxf")
    check_same(load(folder / "plain.dxf"), load(folder / "moved.dxf"), move, (10, 7, 4))


def sample(path):
    """Write a small, sound file, and give the function that reads it."""
    plan = save_plan(path.parent, feature(ring(0, 0, 5, 4), material="concrete", thickness=0.2))
    aps = pd.DataFrame({"name": ["a", "b"], "x": 1.5, "y": 2, "z": 2.5, "floor": 0, "frequency_hz": 2.4e9})
    if path.name.startswith("aps"):
        (aps.to_excel if path.suffix == ".xlsx" else aps.to_csv)(path, index=False)
        return scenes.read_access_points
    if path.suffix == ".msi":
        path.write_text("GAIN 8 dBi\nHORIZONTAL 2\n0 0\n180 20\nVERTICAL 2\n0 0\n180 20\n")
        return read_pattern
    if path.suffix == ".toml":
        path.write_text(
            'plan = "plan.geojson"\nceiling = 2.7\nslabs = "a:0.2"\n[materials.a]\npermittivity = 4\n'
        )
    elif writer := (WRITERS | {".xml": scenes.write_mitsuba}).get(path.suffix):
        writer(load(plan), path)
    elif path != plan:
        box((0, 0, 0), (5, 4, 3)).export(path)
    return load_site


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"plan.{end}"
            for end in ("geojson", "obj", "ply", "stl", "glb", "dae", "dxf", "ifc", "xml", "toml")
        ),
        *("aps.csv", "aps.csv.gz", "aps.xlsx", "gain.msi"),
    ],
)
def test_damage_never_gets_a_traceback(tmp_path, name):
    read, rng, refused = sample(path := tmp_path / name), np.random.default_rng(0), 0
    data = path.read_bytes()
    read(path)
    spans = [match.span() for match in re.finditer(rb"-?\d+\.?\d*|\0", data)]
    for trial in range(12):
        at, (start, end) = rng.integers(len(data)), spans[rng.integers(len(spans))]
        odd = data[:start] + ODD_VALUES[rng.integers(len(ODD_VALUES))] + data[end:]
        path.write_bytes([data[:at], data[:at] + rng.bytes(2) + data[at + 2 :], odd, odd][trial % 4])
        refused += 1
        with suppress(InputError):
            read(path)
            refused -= 1
    assert refused
