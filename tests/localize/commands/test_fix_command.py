import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from localize.cli import app
from raytrace.maps.mapfile import load_map, save_map
from scenes.geo import projection
from scenes.radio.features import FEATURES
from tests.localize.analytic import analytic_map, analytic_scans, ap_ring, random_points

APS = ap_ring(6)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_map(analytic_map(APS, walls_m=[(5, 0, 5, 8, 0.1)]), "map.nc")
    scans = analytic_scans(APS, random_points(20), rssi=2, range=0.1).assign(tag="007")
    scans.iloc[3, 2:-1] = np.nan
    scans.to_csv("scans.csv", index=False)
    return tmp_path


def fix(*arguments):
    return CliRunner().invoke(app, ["fix", *arguments], catch_exceptions=False)


@pytest.mark.parametrize(
    "options", [[], ["--use", "tdoa"], ["--method", "nearest", "--use", "range", "-k", "4"]]
)
def test_fixes_keep_the_order_and_the_other_columns(folder, options):
    result = fix("map.nc", "scans.csv", "-o", "fixes.csv", *options)
    fixes = pd.read_csv("fixes.csv", dtype={"tag": str})
    assert list(fixes) == ["x", "y", "tag", "x_est", "y_est", "floor_est", "radius_m", "status", "error_m"]
    assert (fixes["tag"] == "007").all()
    assert fixes.index[fixes["status"] != "ok"].tolist() == [3]
    errors_m = np.hypot(*(fixes[["x_est", "y_est"]] - random_points(20)).to_numpy().T)
    assert np.nanmean(errors_m) < 0.25
    assert "19 of 20 scans located" in result.stdout
    assert f"mean error {np.nanmean(errors_m):.3f} m" in result.stdout


def test_named_floors_and_strange_aps_get_a_note(folder):
    pd.read_csv("scans.csv").assign(floor="Ground", **{"rssi:Guest": -70}).to_csv("scans.csv", index=False)
    result = fix("map.nc", "scans.csv")
    assert "19 of 20 scans located" in result.stdout
    assert "note: the map lacks 1 of the file's 7 APs: 'Guest'" in result.stderr
    assert (pd.read_csv("fixes.csv")["floor_name"] == "Ground").all()


def test_a_map_in_longitude_and_latitude(folder):
    crs, points = projection.local_crs(-3.35, 40.51), random_points(5)
    save_map(analytic_map(APS).assign_attrs(crs=crs), "map.nc")
    lon, lat = projection.to_lonlat(crs, *points.T)
    scans = analytic_scans(APS, points, range=0).drop(columns=["x", "y"]).assign(Longitude=lon, Latitude=lat)
    scans.loc[4, ["Longitude", "Latitude"]] = np.nan
    scans.to_csv("scans.csv", index=False)
    assert fix("map.nc", "scans.csv").exit_code == 0
    fixes = pd.read_csv("fixes.csv")
    np.testing.assert_allclose(fixes[["lon_est", "lat_est"]].T, [lon, lat], atol=5e-7, rtol=0)
    assert (fixes["error_m"] < 0.05).tolist() == [True] * 4 + [False]


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (lambda whole: whole.isel(floor=0), "has no floor over floor"),
        (lambda whole: whole[["rssi"]], "has no cell over"),
        (lambda whole: whole.drop_dims("ap"), "has no ap over ap"),
        (lambda whole: whole.isel(ap=[]), "is empty along ap"),
        (lambda whole: whole.isel(x=slice(None, None, 2)), "has cells that are not evenly spaced"),
        (lambda whole: whole.drop_vars(list(FEATURES), errors="ignore"), "has no feature"),
        (lambda whole: whole.assign_attrs(settings="{"), "is not a radio map, or is damaged"),
    ],
)
def test_a_map_cut_down_too_far_gets_one_line(folder, cut, message):
    save_map(cut(load_map("map.nc")), "cut.nc")
    assert fix("cut.nc", "scans.csv").stderr.startswith(f"error: cut.nc: {message}")


def test_a_map_too_large_for_memory_is_refused_but_one_feature_loads(folder, monkeypatch):
    monkeypatch.setattr("raytrace.maps.mapfile.MAX_LOADED_BYTES", load_map("map.nc").nbytes - 1)
    assert "wider --spacing" in fix("map.nc", "scans.csv").stderr
    assert {"rssi", "range"} & set(load_map("map.nc", ["rssi"])) == {"rssi"}


def test_a_picture_is_drawn(folder):
    assert fix("map.nc", "scans.csv", "--plot", "fixes.png").exit_code == 0
    assert (folder / "fixes.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", ["none.nc", "scans.csv"], "none.nc: no such file"),
        ("", ["scans.csv", "scans.csv"], "scans.csv: is not a radio map"),
        ("", ["map.nc", "none.csv"], "none.csv: cannot be read"),
        ("", ["map.nc", "scans.csv", "-o", "scans.csv"], "is an input"),
        ("", ["map.nc", "scans.csv", "--plot", "fixes.txt"], "must end in .png"),
        ("", ["map.nc", "scans.csv", "--use", "aoa"], "scans.csv: cannot use aoa"),
        ("", ["map.nc", "scans.csv", "--use", "rsi"], "did you mean 'rssi'"),
        ("rssi:cafe\n-50\n", ["map.nc", "bad.csv"], "bad.csv: shares no AP with the map: its APs are cafe"),
        ("x,y,level\n1,2,-50\n", ["map.nc", "bad.csv"], "no column such as rssi:AP1"),
        ("rssi:AP1\n-50\nweak\n", ["map.nc", "bad.csv"], "bad.csv: line 3: rssi:AP1 must be a number"),
        ("rssi:AP1\n-50\n127\n", ["map.nc", "bad.csv"], "bad.csv: line 3: rssi:AP1 = 127"),
    ],
)
def test_bad_input_gets_one_line(folder, text, arguments, message):
    (folder / "bad.csv").write_text(text)
    result = fix(*arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (folder / "fixes.csv").exists()
