"""The `raytrace` command as users run it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib.image import imread
from typer.testing import CliRunner

import raytrace
from raytrace.cli import app
from scenes import generate_office, load_site, write_site
from scenes.radio.features import FEATURES
from scenes.site.model import BUNDLED

COMMAND = [sys.executable, "-c", "from raytrace.cli import app; app()"]
QUICK = "--spacing 1.5 --reflections 1"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(BUNDLED / "office", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PYTHONPATH", str(Path(raytrace.__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def test_flags_override_the_site_file(folder):
    (folder / "site.toml").write_text(
        'plan = "walls.geojson"\naps = "aps.csv"\nspacing = 3\nheight = 2\nreflections = 0\n'
    )
    run("map site.toml -o map.nc --spacing 1.8 --frequency 5.2GHz --floor-dbm=-inf --dynamic-range inf")
    radio_map = raytrace.load_map("map.nc")
    settings = json.loads(radio_map.attrs["settings"])
    assert (radio_map.sizes["x"], radio_map.z.item(), radio_map.ap_frequency[0].item()) == (16, 2, 5.2e9)
    assert (settings["reflections"], settings["floor_dbm"], settings["dynamic_range"]) == (0, -np.inf, np.inf)


def test_paths_and_scans_agree_and_keep_the_users_columns(folder):
    (folder / "points.csv").write_text("x,y,label,rssi:old\n3,3,=1+1,-40\n20,9,007,-50\n")
    run("map office --reflections 3 --points points.csv -o scans.csv")
    run("paths office --reflections 3 --points points.csv -o paths.csv --vertices")
    scans, paths = (
        pd.read_csv("scans.csv", dtype={"label": str}),
        pd.read_csv("paths.csv", dtype={"label": str}),
    )
    assert list(scans.columns[:5]) == ["x", "y", "label", "z", "rssi:AP1"]
    assert scans.label.tolist() == ["'=1+1", "007"]
    assert paths.label.tolist() == scans.label[paths.point].tolist()
    power_dbm = 20 + 10 * np.log10(
        (10 ** (paths.gain_db / 10)).groupby([paths.point, paths.ap]).sum().unstack()
    )
    np.testing.assert_allclose(scans.filter(like="rssi:"), power_dbm, atol=1e-4)
    lines = [shapely.get_coordinates(line, include_z=True) for line in shapely.from_wkt(paths.vertices)]
    np.testing.assert_allclose(
        [np.linalg.norm(np.diff(line, axis=0), axis=1).sum() for line in lines], paths.length_m, atol=2e-3
    )


def test_every_feature_is_drawn_from_its_own_values(folder):
    run(f"map office -o map.nc {QUICK}")
    radio_map = raytrace.load_map("map.nc")
    for feature in FEATURES:
        panel, bar = raytrace.map_figure(radio_map, feature, aps=["ap5"]).axes
        assert panel.get_title() == "AP5"
        assert FEATURES[feature].long_name in bar.get_ylabel()
    brightness = raytrace.map_figure(radio_map, aps=["AP3"]).axes[0].images[0].get_array()[..., 1]
    assert brightness.flat[radio_map.rssi.sel(ap="AP3").to_numpy().argmax()] == brightness.max()
    run("plot map.nc -o map.png --ap best --feature delay_spread")
    assert imread("map.png").std() > 0.1


def test_rays_are_drawn_for_the_strongest_ap(folder):
    run("rays office --at 24,23 -o rays.svg --most-rays 7")
    assert "AP9 to (24, 23, 1.2)" in Path("rays.svg").read_text()
    site = load_site("office")
    paths = raytrace.trace_paths(site, [(24, 23, 1.2)], vertices=True).query("ap == 'AP1'")
    *_, delays = raytrace.rays_figure(site.building, paths).axes
    assert sorted(np.concatenate([line.get_ydata() for line in delays.lines])) == sorted(paths.gain_db)


def plan(end=(5, 0), **properties):
    wall = {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": "LineString", "coordinates": [(0, 0), end]},
    }
    return json.dumps({"type": "FeatureCollection", "features": [wall]})


@pytest.mark.parametrize(
    ("line", "name", "text", "words"),
    [
        ("map gone.geojson", "", "", ["gone.geojson", "no such file"]),
        ("map office --aps gone.csv", "", "", ["gone.csv"]),
        ("map ofice", "", "", ["ofice", "did you mean 'office'"]),
        ("map walls.geojson", "", "", ["--aps"]),
        ("map p.geojson --aps aps.csv", "p.geojson", plan(material="cheese"), ["p.geojson", "cheese"]),
        ("map p.geojson --aps aps.csv", "p.geojson", plan((0, 0)), ["p.geojson", "zero length"]),
        ("map p.geojson --aps aps.csv", "p.geojson", plan((np.nan, 0)), ["p.geojson", "feature"]),
        ("map office --aps a.csv", "a.csv", "name,x,y,z\nfar,500,0,2\n", ["a.csv", "'far'", "100 m"]),
        ("map office --aps a.csv", "a.csv", "name,x,y,z\nA,NaN,0,2\n", ["a.csv", "line 2", "x"]),
        ("map office --aps a.csv", "a.csv", "name,x,y,z\nA,1,1,2\na,2,2,2\n", ["a.csv", "more than one AP"]),
        ("paths office --points q.csv", "q.csv", "x,y\n1,1\n2,two\n", ["q.csv", "line 3", "'two'"]),
        (
            "map s.toml",
            "s.toml",
            'plan = "walls.geojson"\nspaceing = 1\n',
            ["s.toml", "did you mean 'spacing'"],
        ),
        ("map office --reflections 99", "", "", ["reflections", "12"]),
        ("map office --spacing 0.001", "", "", ["--spacing", "limit"]),
        ("map office --height 12", "", "", ["--height", "ceiling"]),
        ("plot aps.csv", "", "", ["aps.csv", "not a radio map"]),
    ],
)
def test_bad_input_gets_one_line_and_leaves_the_output_alone(folder, line, name, text, words):
    (folder / (name or "unused")).write_text(text)
    output = folder / ("out.png" if line.startswith("plot") else "out")
    output.write_text("old")
    result = CliRunner().invoke(app, [*line.split(), "-o", output.name], catch_exceptions=False)
    (message,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert all(word in message for word in words), message
    assert output.read_text() == "old"


def test_no_command_overwrites_its_input(folder):
    for line in ("paths office --points points.csv -o points.csv", "map site.toml -o walls.geojson"):
        assert "is an input" in CliRunner().invoke(app, line.split()).stderr


def test_help_loads_nothing_heavy_and_a_second_run_compiles_nothing(folder):
    heavy = {"numba", "pandas", "xarray", "shapely"}
    script = f"import sys, raytrace.cli, localize.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    run(f"map office -o map.nc {QUICK}")
    again = subprocess.run(
        [*COMMAND, *f"map polytechnic -o map.nc {QUICK}".split()], capture_output=True, text=True
    )
    assert "Wrote map.nc" in again.stderr
    assert "Compiling" not in again.stderr


def test_ctrl_c_ends_a_huge_job_and_leaves_no_file(folder):
    write_site(generate_office(70, 70, np.random.default_rng(0)), folder / "big.toml")
    before = set(folder.iterdir())
    with subprocess.Popen(
        [*COMMAND, *["map", "big.toml", "-o", "map.nc", "--reflections", "8"]],
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        while not (folder / ".map.nc.resume").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                job.wait(0.5)
        job.send_signal(signal.SIGINT)
        assert "Traceback" not in job.communicate(timeout=60)[1]
    assert job.returncode != 0
    assert set(folder.iterdir()) == before


def test_too_many_beams_are_refused_with_what_to_lower(folder, monkeypatch):
    monkeypatch.setattr("raytrace.engine.sources.MAX_BEAMS", 20_000)
    result = CliRunner().invoke(app, ["map", "office", "-o", "map.nc", "--reflections", "8"])
    assert "lower --reflections (now 8)" in result.stderr
    assert not list(folder.glob("*map.nc*"))
