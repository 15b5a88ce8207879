"""Damaged and oversized input gets one line, and nothing of the user's is lost."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import ezdxf
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import raytrace
from benchmarks.extrusions import WRITERS
from raytrace.cli import app
from scenes import InputError, load_site, tables, write_mitsuba
from scenes.readers import limits
from tests.scenes.probes import box

STORED = Path(__file__).parent / "data" / "format1"
ODD_VALUES = [b"nan", b"inf", b"1e300", b"1e-300", b"-1", b"0", b"99999", b'"x"', b"[]", b"null"]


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


@pytest.mark.parametrize(
    "name",
    [
        *(f"room.{end}" for end in ("geojson", "obj", "ply", "stl", "glb", "dae", "dxf", "ifc", "xml")),
        "site.toml",
        "aps.csv",
    ],
)
def test_damage_never_gets_a_traceback(folder, name):
    path, building = Path(name), load_site("site.toml").building
    if path.suffix in WRITERS:
        WRITERS[path.suffix](building, path)
    elif path.suffix == ".xml":
        write_mitsuba(building, path)
    elif not path.exists():
        box((0, 0, 0), (5, 4, 3)).export(path)
    data, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    spans = [match.span() for match in re.finditer(rb"-?\d+\.?\d*|\0", data)]
    for trial in range(12):
        at, (start, end) = rng.integers(len(data)), spans[rng.integers(len(spans))]
        odd = data[:start] + ODD_VALUES[rng.integers(len(ODD_VALUES))] + data[end:]
        path.write_bytes([data[:at], data[:at] + rng.bytes(2) + data[at + 2 :], odd, odd][trial % 4])
        refused += 1
        with suppress(InputError):
            load_site(name if path.stem == "room" else "site.toml")
            refused -= 1
    assert refused


@pytest.mark.parametrize(("depth", "copies", "words"), [(12, 10, "expand to more"), (40, 1, "32 deep")])
def test_nested_blocks_and_groups_are_refused_before_they_expand(folder, depth, copies, words):
    document = ezdxf.new()
    document.blocks.new("b0").add_line((0, 0), (5, 0))
    groups = '<shape type="shapegroup" id="b0"><shape type="rectangle"/></shape>'
    for n in range(1, depth):
        block = document.blocks.new(f"b{n}")
        for _ in range(copies):
            block.add_blockref(f"b{n - 1}", (0, 1))
        groups += f'<shape type="shapegroup" id="b{n}">' + f'<ref id="b{n - 1}"/>' * copies + "</shape>"
    document.modelspace().add_blockref(f"b{n}", (0, 0))
    document.saveas("deep.dxf")
    Path("deep.xml").write_text(f'<scene><shape type="instance"><ref id="b{n}"/></shape>{groups}</scene>')
    assert words in refusal("inspect deep.dxf")
    assert words in refusal("inspect deep.xml")


@pytest.mark.parametrize("name", ["scene.xml", "scene.dae"])
def test_xml_entities_are_refused(folder, name):
    Path(name).write_text('<!DOCTYPE scene [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><scene id="&b;"/>')
    assert "XML entities" in refusal(f"inspect {name}")


@pytest.mark.parametrize("ending", ["obj", "ply", "stl", "glb", "dae"])
def test_too_many_triangles_are_refused(folder, monkeypatch, ending):
    monkeypatch.setattr(limits, "MAX_TRIANGLES", 11)
    box((0, 0, 0), (5, 4, 3)).export(f"box.{ending}")
    assert "limit of 11 triangles" in refusal(f"inspect box.{ending}")


def test_a_table_is_measured_as_it_unpacks(folder, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 20_000)
    Path("big.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,1\n" * 10_000))
    pd.DataFrame(np.ones((500, 2)), columns=["x", "y"]).to_excel("big.xlsx")
    for name in ("big.csv.gz", "big.xlsx"):
        assert "limit of 0.02 MB" in refusal(f"map site.toml --points {name} -o out.csv")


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


@pytest.mark.parametrize("home", ["home", "aps.csv/home"])
def test_20_kernels_run_from_a_read_only_install_even_with_no_home(folder, home):
    Path("__pycache__").touch()  # A file in the folder's place stops even root from writing there.
    Path("twice.py").write_text("from raytrace.jit import kernel\n@kernel\ndef twice(x): return 2 * x\n")
    environment = {k: v for k, v in os.environ.items() if k not in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR")}
    environment |= {"HOME": str(folder / home), "PYTHONPATH": str(Path(raytrace.__file__).parents[1])}
    code = "from twice import twice; assert twice(2) == 4"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
