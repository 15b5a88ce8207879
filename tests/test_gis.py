"""Maps, fixes and tracks of a building in degrees, as a GIS reads them."""

import json

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from typer.testing import CliRunner

import raytrace
import scenes
from localize.cli import app
from tests.scenes.probes import feature, ring, save_plan

CORNERS_DEG = (10.0, 50.0, 10.0002, 50.0001)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gis")
    aps = [scenes.AccessPoint(f"AP{k}", (*xy_m, 2)) for k, xy_m in enumerate([(1, 1), (13, 2), (6, 10)])]
    site = scenes.load_site(save_plan(folder, feature(ring(*CORNERS_DEG))), aps=aps, spacing=1, reflections=0)
    raytrace.write_map(site, folder / "streamed.nc")
    raytrace.save_map(radio_map := raytrace.trace_map(site), folder / "saved.nc")
    power_dbm = radio_map["rssi"].isel(floor=0, y=4, x=slice(3, 7)).to_pandas().T.add_prefix("rssi:")
    power_dbm.assign(walk=["a", "a", "b", "b"], time_s=[1, 0, 0, 1]).to_csv(folder / "scans.csv", index=False)
    return folder


@pytest.mark.parametrize("name", ["saved.nc", "streamed.nc"])
def test_the_grid_mapping_puts_the_middle_of_the_map_in_the_middle_of_the_building(folder, name):
    with xr.open_dataset(folder / name, engine="h5netcdf") as stored:
        assert stored["x"].standard_name == "projection_x_coordinate"
        mapping = stored[stored["rssi"].grid_mapping].attrs
        # Without the well-known text, as a reader that knows only CF has it.
        crs = pyproj.CRS.from_cf({key: value for key, value in mapping.items() if key != "crs_wkt"})
        middle_m = [float(stored[axis].mean()) for axis in "xy"]
    middle_deg = pyproj.Transformer.from_crs(crs, "OGC:CRS84").transform(*middle_m)
    assert middle_deg == pytest.approx((10.0001, 50.00005), abs=1e-7)


@pytest.mark.parametrize(("command", "orders"), [("fix", []), ("track", [[1, 0], [2, 3]])])
def test_fixes_are_points_in_degrees_and_walks_are_lines_in_order_of_time(folder, command, orders):
    for output in ("out.csv", "out.geojson"):
        arguments = [
            command,
            *(str(folder / name) for name in ("saved.nc", "scans.csv")),
            "-o",
            str(folder / output),
        ]
        assert CliRunner().invoke(app, arguments).exit_code == 0
    places_deg = pd.read_csv(folder / "out.csv")[["lon_est", "lat_est"]].to_numpy()
    features = json.loads((folder / "out.geojson").read_text())["features"]
    coordinates = [entry["geometry"]["coordinates"] for entry in features]
    assert np.array(coordinates[:4]) == pytest.approx(places_deg, abs=1e-9)
    lines = sorted(features[4:], key=lambda line: line["properties"]["walk"])
    assert [line["geometry"]["coordinates"] for line in lines] == [
        [coordinates[k] for k in own] for own in orders
    ]
