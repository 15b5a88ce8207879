"""What commands leave behind: files that other programs can place, no drafts, and printable text."""

import io
import sys
from pathlib import Path

import pyproj
import pytest
import xarray as xr

import raytrace
from scenes import load_site
from scenes._support.commands import show
from scenes._support.files import whole_file

CASES = Path(__file__).parent / "data/scans"


def test_a_map_of_a_plan_in_degrees_has_a_grid_mapping(tmp_path):
    site = load_site(CASES / "x_plan_degrees.geojson", aps=CASES / "aps.csv", reflections=0, diffractions=0)
    raytrace.write_map(site, tmp_path / "map.nc")
    with xr.open_dataset(tmp_path / "map.nc", engine="h5netcdf") as stored:
        crs = pyproj.CRS.from_cf(stored[stored["rssi"].attrs["grid_mapping"]].attrs)
        assert stored["x"].attrs["standard_name"] == "projection_x_coordinate"
        corner_m = (stored["x"][0].item() - 0.2, stored["y"][0].item() - 0.2)
    to_degrees = pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True)
    assert to_degrees.transform(*corner_m) == pytest.approx((10, 50), abs=3e-6)


def test_the_drafts_of_a_killed_run_go_with_the_next(tmp_path):
    for name in (".0123abcd.big.nc", ".4567abcd..0123abcd.big.nc", ".0123abcd.other.nc", ".my-notes.big.nc"):
        (tmp_path / name).touch()
    with whole_file(tmp_path / "big.nc") as draft:
        draft.touch()
    assert {path.name for path in tmp_path.iterdir()} == {"big.nc", ".0123abcd.other.nc", ".my-notes.big.nc"}


def test_a_letter_that_the_console_lacks_gets_a_stand_in(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(console := io.BytesIO(), encoding="latin-1"))
    show("Salle € Büro")
    assert console.getvalue() == b"Salle ? B\xfcro\n"
