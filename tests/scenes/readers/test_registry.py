"""How readers are found, and whose fault a failure is."""

import codecs
import sys

import pytest

import scenes.readers
from scenes import InputError, load_site
from scenes._support.files import decode
from scenes.repair import draft

ROOM = '{"type": "LineString", "coordinates": [[0, 0], [5, 0], [5, 4], [0, 4], [0, 0]]}'
NEW_READER = """
import shapely
from scenes import from_shapely
SUFFIXES = (".wkt",)
def parse(path): return shapely.from_wkt(path.read_text())
def build(shape, draft): return from_shapely(shape)
"""


def test_a_new_format_is_one_new_file(tmp_path, monkeypatch, request):
    (tmp_path / "wkt.py").write_text(NEW_READER)
    monkeypatch.setattr(scenes.readers, "__path__", [*scenes.readers.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop("scenes.readers.wkt"))
    (plan := tmp_path / "room.wkt").write_text("LINESTRING (0 0, 5 0, 5 4, 0 4, 0 0)")
    assert load_site(plan).building.extent_m == pytest.approx([5, 4, 3])
    with pytest.raises(InputError, match="do not apply"):
        load_site(plan, layers="walls")


def test_a_fault_in_repair_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    (plan := tmp_path / "room.geojson").write_text(ROOM)
    monkeypatch.setattr(draft, "close_joints", lambda panels, first_new: [][0])
    with pytest.raises(IndexError, match="Rayprint failed to repair it"):
        load_site(plan)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_text_reads_the_same_however_it_was_saved(encoding):
    assert decode("Büro €".encode(encoding)) == "Büro €"


def test_big_endian_text_and_bytes_outside_the_windows_code_page():
    assert decode(codecs.BOM_UTF16_BE + "Büro".encode("utf-16-be")) == "Büro"
    assert decode(b"\xfc\x81") == "ü\x81"
