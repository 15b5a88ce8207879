"""The planner page, driven as a user would."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import raytrace
import scenes

pytest.importorskip("bokeh")
pytest.importorskip("selenium")

from bokeh.util.token import generate_jwt_token
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from localize.planning.app.pointer import Pointer
from localize.planning.app.project import Project
from localize.planning.app.underlay import load_site_or_picture
from tests.localize.planning.app.browser import chromium, opened, serving

QUICK = {"diffractions": 0, "reflections": 1, "spacing": 0.8}
MARKUP = "<img src=x onerror=window.ran=1>"


@pytest.fixture(scope="module")
def driver():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    with chromium() as driver:
        yield driver


def test_drag_probe_edit_locate_save_and_reload(driver, tmp_path):
    site = scenes.load_site("office", **QUICK)
    site = replace(site, aps=(replace(site.aps[0], name=MARKUP), *site.aps[2::2]))
    with opened(driver, site, tmp_path / "new.toml") as tab:
        tab.settle()
        tab.js("window.old = source('heat').image[0]")
        tab.drag(site.aps[0].position_m[:2], (8.0, 3.0))
        tab.until("source('heat').image[0] !== window.old")
        tab.click((7.0, 4.0))
        tab.says(f"paths from {MARKUP}")
        paths = raytrace.trace_paths(replace(site, aps=tab.project.site.aps[:1]), [(7.0, 4.0, 1.2)])
        assert tab.js("Math.max(...source('delays').y)") == pytest.approx(paths["gain_db"].max(), abs=0.5)
        assert tab.js("source('rays').xs.length") > 1

        tab.choose("mode", "Set material")
        tab.type("material", "cheese")
        tab.click((12.0, 0.0))
        tab.says("unknown material")
        tab.type("material", "metal:0.002")
        tab.click((12.0, 0.0))
        tab.until("source('walls').material.includes('metal:0.002')")

        walk = raytrace.trace_points(tab.project.site, [(x_m, 4.0, 1.2) for x_m in (2.0, 3.0, 4.0)])
        raytrace.scan_table(walk).assign(time_s=[0, 1, 2]).to_csv(tmp_path / "scans.csv", index=False)
        tab.field("scans").send_keys(str(tmp_path / "scans.csv"))
        tab.says("3 of 3 scans located", "summary")
        assert tab.js("[source('radii').x.length, source('tracks').xs[0].length]") == [3, 3]

        tab.choose("mode", "Remove")
        tab.click(site.aps[-1].position_m[:2])
        tab.until("source('aps').x.length == 4")
        assert tab.js("window.ran") is None
        tab.load()
        assert tab.js("source('aps').x.length") == 4
        tab.field("save").click()
        tab.says("Saved")
        fetched = tab.js("performance.getEntriesByType('resource').map(entry => entry.name)")
        assert {name.split("/")[2] for name in fetched if "//" in name} == {tab.address.split("/")[2]}
    saved = scenes.load_site(tmp_path / "new.toml")
    assert saved.aps[0].position_m == pytest.approx((8.0, 3.0, 2.6), abs=0.2)
    assert [surface.slab.name for surface in saved.building.surfaces].count("metal") == 1


def test_a_picture_becomes_a_site(driver, tmp_path):
    Image.new("RGB", (300, 200), "white").save(tmp_path / "floor.jpg")
    site = load_site_or_picture(str(tmp_path / "floor.jpg"), **QUICK)
    with opened(driver, site, tmp_path / "floor.toml") as tab:
        tab.type("distance", "10")
        tab.click((5.0, 5.0), (25.0, 5.0))
        tab.until("source('picture').dw[0] < 16 && model('plan').x_range.end < 20")
        tab.click((1, 1), (13, 1), (13, 9), (1, 9), (1.05, 1.05), (1, 1))
        tab.choose("mode", "Add AP")
        tab.click((3, 3))
        tab.settle()
        tab.field("save").click()
        tab.says("Saved")
    saved = scenes.load_site(tmp_path / "floor.toml")
    assert saved.building.extent_m == pytest.approx((12, 8, 3), abs=0.15)
    areas_m2 = sorted(surface.area_m2 for surface in saved.building.surfaces)
    assert areas_m2 == pytest.approx([24, 24, 36, 36, 96, 96], rel=0.03)
    assert Project(saved).underlay.width_m == pytest.approx(15.0, abs=0.1)


def test_short_walls_are_drawn_and_saved_or_the_page_says_why_not(tmp_path):
    Image.new("RGB", (300, 200), "white").save(tmp_path / "floor.png")
    project = Project(load_site_or_picture(str(tmp_path / "floor.png")))
    project.set_scale(1.0, 1.0)  # The picture is 30 m wide, so corners snap from 0.36 m away.
    pointer, storey = Pointer(project), project.site.building.storeys[0]
    corners_m = [(1, 1), (9, 1), (9, 1.16), (9.37, 1.16), (9.37, 7), (1, 7), (1.1, 1.2), (1.1, 1.25)]
    said = [pointer.draw(storey, corner_m, "brick:0.05") for corner_m in corners_m]
    assert said[2] == "Drew a wall of 0.16 m."
    assert "no new wall" in said[-1]
    project.save(tmp_path / "floor.toml")
    ends_m = Project(scenes.load_site(tmp_path / "floor.toml")).walls(storey).ends_m
    lengths_m = np.linalg.norm(ends_m[:, 1] - ends_m[:, 0], axis=1)
    assert sorted(lengths_m) == pytest.approx([0.16, 0.37, 5.84, 6, 8, 8.37], abs=1e-3)


def test_other_origins_are_refused():
    async def connect(address, origin):
        request = HTTPRequest(address.replace("http", "ws", 1) + "/ws", headers={"Origin": origin})
        (await websocket_connect(request, subprotocols=["bokeh", generate_jwt_token("test")])).close()

    with serving(Project(replace(scenes.load_site("office"), aps=()))) as address:
        assert address.startswith("http://127.0.0.1:")
        asyncio.run(connect(address, address.rpartition("/")[0]))
        with pytest.raises(HTTPClientError, match="403"):
            asyncio.run(connect(address, "http://example.invalid"))


def test_saving_replaces_no_other_file(tmp_path):
    scenes.write_site(scenes.generate_office(8, 8, np.random.default_rng(0)), tmp_path / "old.toml")
    (tmp_path / "other.aps.csv").write_text("mine")
    project = Project(scenes.load_site(tmp_path / "old.toml"))
    for name, cause in (("old.toml", "is an input"), ("other.toml", "exists already"), ("x.py", ".toml")):
        with pytest.raises(scenes.InputError, match=cause):
            project.save(Path(tmp_path, name))
    assert (tmp_path / "other.aps.csv").read_text() == "mine"
