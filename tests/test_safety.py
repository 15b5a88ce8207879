"""Loading a file runs no code, and nothing of the user's is lost."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import localize
import raytrace
from raytrace.cli import app
from scenes import InputError, load_site, write_mitsuba
from scenes._support import limits
from tests.scenes.probes import box

STORED = Path(__file__).parent / "data" / "format1"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(raytrace.__file__).parents[1])}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@contextmanager
def room_for(size):
    """Writes past this size fail, as they do on a full disk."""
    resource = pytest.importorskip("resource")
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limit[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)


def refusal(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 1
    return result.stderr.splitlines()[-1]


def test_the_stored_site_and_map_of_format_1_still_read():
    site, stored = load_site(STORED / "site.toml"), raytrace.load_map(STORED / "map.nc")
    assert [str(surface.slab) for surface in site.building.surfaces] == ["concrete:0.2"] * 4
    assert list(stored["ap"]) == [ap.name for ap in site.aps]
    for ap in site.aps:  # It has the direct paths alone.
        x_m, y_m, z_m = ap.position_m
        distance_m = np.sqrt((stored["x"] - x_m) ** 2 + (stored["y"] - y_m) ** 2 + (1.2 - z_m) ** 2)
        misfit_db = stored["rssi"].sel(ap=ap.name) - (20.0 - 40.052 - 20.0 * np.log10(distance_m))
        assert np.abs(misfit_db.to_numpy()).max() < 0.01


def test_the_stored_calibrated_map_of_format_1_still_locates():
    site, stored = load_site(STORED / "site.toml"), raytrace.load_map(STORED / "calibrated.nc")
    locator, offsets_m = localize.Locator().fit(stored), np.array([2.0, -1.0, 0.0])  # As in its survey
    assert locator.fingerprints_.radius_factor == stored.attrs["radius_factor"] != 1.0
    assert locator.fingerprints_.log_prior.std() > 0.0
    ranges_m = np.linalg.norm([ap.position_m for ap in site.aps] - np.array([3.5, 2.5, 1.2]), axis=1)
    scan = {f"range:{ap.name}": value for ap, value in zip(site.aps, ranges_m + offsets_m, strict=True)}
    np.testing.assert_allclose(locator.predict(scan), [(3.5, 2.5)], atol=0.2)  # A cell's centre


@pytest.mark.parametrize("name", ["map.nc", "surveyed.nc"])
def test_the_stored_traced_and_surveyed_maps_of_format_1_still_locate(name):
    site, locator = load_site(STORED / "site.toml"), localize.Locator().fit(raytrace.load_map(STORED / name))
    ranges_m = np.linalg.norm([ap.position_m for ap in site.aps] - np.array([3.5, 2.5, 1.2]), axis=1)
    scan = {f"range:{ap.name}": value for ap, value in zip(site.aps, ranges_m, strict=True)}
    # Nearer to this cell, which is also a surveyed place, than to the next ones, 1 m away.
    assert np.linalg.norm(locator.predict(scan) - (3.5, 2.5)) < 0.5


def test_the_stored_site_of_format_1_still_traces_a_map_that_locates():
    site = load_site(STORED / "site.toml")
    scans = raytrace.scan_table(raytrace.trace_points(site, [(3.5, 2.5, 1.2)]))
    fixes_m = localize.Locator().fit(raytrace.trace_map(site)).predict(scans)
    np.testing.assert_allclose(fixes_m, [(3.5, 2.5)], atol=0.2)


@pytest.mark.parametrize("ending", ["obj", "ply", "stl", "glb", "dae"])
def test_too_many_triangles_are_refused(folder, monkeypatch, ending):
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 11)
    box((0, 0, 0), (5, 4, 3)).export(f"box.{ending}")
    assert "limit of 11 triangles" in refusal(f"inspect box.{ending}")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_no_file_is_ever_unpickled(folder):
    endings = "toml geojson zip obj stl ply gltf glb dae dxf ifc ifczip xml csv csv.gz xlsx msi pkl npy"
    for ending in endings.split():
        Path(f"trap.{ending}").write_bytes(pickle.dumps(Trap(), protocol=0))
        for line in ("inspect {}", "inspect site.toml --aps {}", "inspect site.toml --antenna {}"):
            assert f"trap.{ending}" in refusal(line.format(f"trap.{ending}"))
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_write_leaves_the_earlier_output(folder, name):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    code = f"""
import signal
from scenes._support.files import whole_file
with whole_file("aps.csv") as draft:
    draft.write_text("name,x")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.{name})
"""
    run = subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True)
    assert run.returncode == -getattr(signal, name)
    assert {path: path.read_bytes() for path in before} == before
    assert name == "SIGKILL" or set(folder.iterdir()) == set(before)


def test_a_private_output_stays_private(folder):
    Path("old.geojson").touch(0o600)
    assert CliRunner().invoke(app, "inspect site.toml -o old.geojson").exit_code == 0
    assert Path("old.geojson").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "room"), [("old.toml", 400), ("old.xml", 500)])
def test_an_output_of_several_files_changes_all_or_none(folder, name, room):
    assert CliRunner().invoke(app, f"inspect site.toml -o {name}").exit_code == 0
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    Path("other.csv").write_text("name,x,y,z\nother,1,1,1\n")
    with room_for(room):
        message = refusal(f"inspect site.toml --aps other.csv --ceiling 5 --slabs wood -o {name}")
    assert "cannot be written" in message
    assert {path: path.read_bytes() for path in before} == before


def test_a_scene_s_own_parts_are_inputs_too(folder):
    write_mitsuba(load_site("site.toml").building, "part.xml")
    Path("whole.xml").write_text('<scene><include filename="part.xml"/></scene>')
    assert "is an input" in refusal("inspect whole.xml -o part.xml")


@pytest.mark.parametrize(
    ("call", "needed"), [("load_site('room.geojson')", set()), ("load_site('site.toml')", {"pandas"})]
)
def test_a_plain_plan_and_table_load_no_library_that_they_do_not_need(folder, call, needed):
    code = f"import scenes, sys; scenes.{call}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], env=ENVIRONMENT, text=True).split()
    heavy = {"pandas", "scipy", "pyproj", "trimesh", "ezdxf", "openpyxl", "numba", "matplotlib", "xarray"}
    assert heavy & set(loaded) == needed


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("map site.toml --antenna gain.csv --points aps.csv -o gain.csv", "is an input"),
        ("inspect site.toml -o room.geojson", "is an input"),
        ("map site.toml --points aps.csv -o map.nc", "write a .csv file"),
        ("map site.toml -o gain.csv", "a map is a .nc file"),
    ],
)
def test_a_slip_in_the_output_name_costs_no_file(folder, line, words):
    Path("gain.csv").write_text("azimuth_deg,elevation_deg,gain_dbi\n0,0,0\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert words in refusal(line)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    "line", ["paths site.toml --points aps.csv -o old.csv", "inspect site.toml -o old.geojson"]
)
def test_a_full_disk_leaves_the_earlier_output(folder, line):
    assert CliRunner().invoke(app, line.split()).exit_code == 0
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with room_for(100):
        message = refusal(line)
    assert "cannot be written" in message
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("share", [0.01, 0.7, 0.98])
def test_a_disk_that_fills_under_a_map_leaves_the_earlier_one(folder, share):
    assert CliRunner().invoke(app, "map site.toml -o map.nc").exit_code == 0
    before, loaded = Path("map.nc").read_bytes(), raytrace.load_map("map.nc")
    with room_for(int(share * len(before))):
        message = refusal("map site.toml -o map.nc")
    with room_for(5000), pytest.raises(InputError, match="cannot be written"):
        raytrace.save_map(loaded, "map.nc")
    assert "map.nc: cannot be written" in message
    assert Path("map.nc").read_bytes() == before
