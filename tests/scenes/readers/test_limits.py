"""Each stated limit refuses a small file that would expand past it, within a cap on memory and time."""

import gzip
import json
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import ezdxf
import numpy as np
import openpyxl
import pytest
import trimesh

import scenes
from tests.scenes.probes import box, feature

pytest.importorskip("resource")

ENTITIES = '<!DOCTYPE scene [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><scene id="&b;"/>'
REFUSALS = {
    "large.obj": "limit of 2000 MB",
    "large.ifczip": "limit of 2000 MB",
    "large.toml": "limit of 500 MB",
    "large.zip": "limit of 500 MB",
    "large.csv": "limit of 500 MB",
    "large.csv.gz": "limit of 500 MB",
    "large.xlsx": "limit of 500 MB",
    "wide.csv": "limit of 50,000 columns",
    "sparse.csv": "limit of 200,000,000 cells",
    "far.xlsx": "past the 1,048,576",
    "corner.xlsx": "has more cells than the header",
    "entities.xlsx": "XML entities",
    "entities.xml": "XML entities",
    "entities.dae": "XML entities",
    "packed.dae": "is a zip archive",
    "deep.geojson": "too deeply",
    "deep.toml": "too deeply",
    "deep.dxf": "32 deep",
    "deep.xml": "32 deep",
    "deep.dae": "32 deep",
    "many.dxf": "limit of 2,000,000 items",
    "many.xml": "limit of 200,000 items",
    "many.dae": "limit of 200,000 items",
    "include0.xml": "limit of 1,000 includes",
    "corners.dxf": "limit of 20,000,000 corners",
    "levels.geojson": "limit of 200,000 flat faces",
    "triangles.ply": "limit of 2,000,000 triangles",
    "triangles.stl": "limit of 2,000,000 triangles",
    "triangles.glb": "limit of 2,000,000 triangles",
    "triangles.dxf": "limit of 2,000,000 triangles",
}
READ_ALL = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2)
import scenes
for name in sys.argv[1:]:
    try:
        (scenes.read_access_points if ".csv" in name or ".xlsx" in name else scenes.load_site)(name)
    except (scenes.InputError, MemoryError) as error:
        print(json.dumps([name, str(error)]), flush=True)
"""


def write_large(folder):
    """Files with holes, and archives that state a size, take no room."""
    for name, size in (("large.obj", 2_000_000_001), ("large.toml", 500_000_001), ("large.csv", 500_000_001)):
        with (folder / name).open("wb") as file:
            file.truncate(size)
    for name in ("large.ifczip", "large.zip", "large.xlsx"):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr("member", "text")
            archive.getinfo("member").file_size = 2_000_000_001
    (folder / "large.csv.gz").write_bytes(gzip.compress(b"1,1\n" * 2_500_000) * 51)


def write_tables(folder):
    (folder / "wide.csv").write_text("name,x,y,z" + "," * 50_000 + "\n")
    (folder / "sparse.csv").write_text("name,x,y,z" + "," * 10_000 + "\n" + "a\n" * 20_000)
    book = openpyxl.Workbook()
    book.active.append(["name", "x", "y", "z"])
    book.active["XFD1048576"] = 1
    book.save(folder / "corner.xlsx")
    for name, old, new in (
        ("far.xlsx", b'1048576"', b'9999999999"'),
        ("entities.xlsx", b"<worksheet", b'<!DOCTYPE w [<!ENTITY a "aa">]><worksheet'),
    ):
        with (
            zipfile.ZipFile(folder / "corner.xlsx") as source,
            zipfile.ZipFile(folder / name, "w") as archive,
        ):
            for member in source.namelist():
                archive.writestr(
                    member, source.read(member).replace(old, new).replace(b"XFD9999999999", b"A1")
                )


def write_nested(folder, stem, depth, copies):
    document = ezdxf.new()
    document.blocks.new("b0").add_line((0, 0), (5, 0))
    groups, nodes = '<shape type="shapegroup" id="b0"><shape type="rectangle"/></shape>', '<node id="b0"/>'
    for n in range(1, depth):
        block = document.blocks.new(f"b{n}")
        for _ in range(copies):
            block.add_blockref(f"b{n - 1}", (0, 1))
        groups += f'<shape type="shapegroup" id="b{n}">' + f'<ref id="b{n - 1}"/>' * copies + "</shape>"
        nodes += f'<node id="b{n}">' + f'<instance_node url="#b{n - 1}"/>' * copies + "</node>"
    document.modelspace().add_blockref(f"b{n}", (0, 0))
    document.saveas(folder / f"{stem}.dxf")
    (folder / f"{stem}.xml").write_text(
        f'<scene><shape type="instance"><ref id="b{n}"/></shape>{groups}</scene>'
    )
    (folder / f"{stem}.dae").write_text(
        '<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">'
        f'<library_nodes>{nodes}</library_nodes><library_visual_scenes><visual_scene id="s">'
        f'<node id="top"><instance_node url="#b{n}"/></node></visual_scene></library_visual_scenes>'
        '<scene><instance_visual_scene url="#s"/></scene></COLLADA>'
    )


def write_repeated(folder):
    for name in ("corners.dxf", "triangles.dxf"):
        document = ezdxf.new()
        block = document.blocks.new("piece")
        if name == "corners.dxf":
            block.add_lwpolyline(np.c_[np.arange(100), np.arange(100) % 2])
        else:
            with block.add_mesh().edit_data() as mesh:
                mesh.vertices, mesh.faces = [(0, 0, 0), (1, 0, 0), (0, 0, 1)], [(0, 1, 2)] * 10
        document.modelspace().add_blockref("piece", (0, 0)).grid((1000, 1000), (1, 1))
        document.saveas(folder / name)
    zigzag = [[k / 10, k % 2] for k in range(1000)]
    (folder / "levels.geojson").write_text(json.dumps(feature(zigzag, level="-300-300")))
    for n in range(12):
        (folder / f"include{n}.xml").write_text(
            "<scene>" + f'<include filename="include{n + 1}.xml"/>' * 10 * (n < 11) + "</scene>"
        )
    (folder / "triangles.ply").write_text("ply\nformat ascii 1.0\nelement face 2000001\nend_header\n")
    with (folder / "triangles.stl").open("wb") as file:
        file.write(b"binary".ljust(80) + struct.pack("<I", 30_000_000))
        file.truncate(84 + 50 * 30_000_000)
    scene = trimesh.Scene({"part": box((0, 0, 0), (1, 1, 1)).subdivide_to_size(0.05)})
    for n in range(200):
        scene.graph.update(f"copy{n}", matrix=np.eye(4), geometry="part")
    scene.export(folder / "triangles.glb")


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    write_large(folder)
    write_tables(folder)
    write_nested(folder, "deep", 40, 1)
    write_nested(folder, "many", 12, 10)
    write_repeated(folder)
    for name in ("entities.xml", "entities.dae"):
        (folder / name).write_text(ENTITIES)
    with zipfile.ZipFile(folder / "packed.dae", "w") as archive:
        archive.writestr("inner.dae", ENTITIES)
    (folder / "deep.geojson").write_text("[" * 100_000)
    (folder / "deep.toml").write_text("plan = " + "[" * 100_000)
    # Each thread of the linear algebra library reserves address space.
    environment = os.environ | {
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": str(Path(scenes.__file__).parents[1]),
    }
    command = [sys.executable, "-c", READ_ALL, *REFUSALS]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=180, check=True)
    return dict(map(json.loads, run.stdout.splitlines()))


def test_each_is_refused_by_name(messages):
    assert messages.keys() == REFUSALS.keys()
    wrong = {n: text for n, text in messages.items() if not text.startswith(n) or REFUSALS[n] not in text}
    assert not wrong
