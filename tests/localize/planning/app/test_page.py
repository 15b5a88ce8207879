"""The planner page in a real browser, driven by mouse and keyboard. What counts is the site that it saves."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image
from selenium.webdriver.common.keys import Keys

import localize
import raytrace
import scenes
from localize.planning.app.project import Project
from localize.planning.app.underlay import load_site_or_picture
from localize.planning.areas import read_areas
from scenes.building.sections import section
from tests.localize.planning.app.browser import Page, opened
from tests.localize.planning.app.sites import QUICK, SPOTS_M, house

OUTPUT = Path("mine.toml")
MARKUP = "<img src=x onerror=window.ran=1>"
PIXEL_M = 0.03  # A click lands within this of where it was meant, at the zoom of these tests.
CONTROL = [Keys.CONTROL]


def saved(page):
    page.save()
    return scenes.load_site(OUTPUT)


def spots_m(site):
    return {ap.name: ap.position_m[:2] for ap in site.aps}


def near(spots):
    return {name: pytest.approx(spot_m, abs=2 * PIXEL_M) for name, spot_m in spots.items()}


def material_at(site, point_m):
    """Of the wall through an (x, y, z), or None."""
    cut = section(site.building, point_m[2])
    gaps_m = shapely.distance(shapely.linestrings(cut.ends_m), shapely.Point(point_m[:2]))
    return str(site.building.surfaces[cut.surface[gaps_m.argmin()]].slab) if gaps_m.min() < 0.05 else None


def test_the_ap_that_is_dragged_is_the_one_that_moves(driver):
    with opened(driver, house(), OUTPUT) as page:
        page.click(SPOTS_M["A"])
        page.keys(Keys.DELETE)
        page.drag(SPOTS_M["C"], (8, 5))
        page.click(SPOTS_M["B"])
        page.drag(SPOTS_M["D"], (3, 4))
        assert spots_m(saved(page)) == near({"B": (10, 2), "C": (8, 5), "D": (3, 4)})

        page.keys("zzz", held=CONTROL)
        page.keys("y", held=CONTROL)
        page.keys("z", held=[Keys.CONTROL, Keys.SHIFT])
        page.click(SPOTS_M["B"])
        page.keys(Keys.UP, Keys.ESCAPE, Keys.DELETE)  # Nothing is selected by then.
        assert spots_m(saved(page)) == near({"B": (10, 2.1), "C": (8, 5), "D": (2, 6)})


def test_two_aps_cannot_be_put_on_one_spot(driver):
    with opened(driver, house(), OUTPUT) as page:
        page.keys("a")
        page.click((4, 4), (4, 4))
        page.drag(SPOTS_M["A"], SPOTS_M["D"])
        assert "D is on that spot" in page.text("#notices")
        assert spots_m(saved(page)) == near(SPOTS_M | {"AP1": (4, 4)})


def test_every_property_of_an_ap_can_be_edited_and_its_name_stays_text(driver):
    with opened(driver, house(), OUTPUT) as page:
        page.click(SPOTS_M["A"])
        page.fill(name="b")
        assert "more than one AP is named" in page.text("#notices")
        assert page.value("name") == "A"
        page.fill(name=MARKUP, height="2,2", power="14 dBm", band="wifi5", antenna="sector", tilt="15")
        page.drag((2 + 38 / page.js("screen.camera.zoom"), 2), (2, 5))  # The handle that aims it.
        page.drag(SPOTS_M["B"], SPOTS_M["A"])
        page.keys(Keys.ESCAPE)
        assert MARKUP in page.text("#ap-list")
        assert MARKUP in page.text("#notices")
        assert page.js("window.ran") is None
        fetched = page.js("performance.getEntriesByType('resource').map(entry => entry.name)")
        assert all(name.startswith((page.address, "data:")) for name in fetched)
        ap = saved(page).aps[0]
    assert (ap.name, ap.position_m, ap.power_dbm, ap.frequency_hz) == (MARKUP, (2, 2, 2.2), 14, 5.2e9)
    assert (ap.antenna.pattern.name, ap.antenna.azimuth_deg, ap.antenna.tilt_deg) == ("sector", 90, 15)


def test_walls_and_racks_can_be_drawn_and_edited(driver):
    with opened(driver, house(spots_m={}), OUTPUT) as page:
        page.click((6, 4))
        page.fill(material="metal")
        page.drag((6, 8), (6.05, 5))  # It snaps square.
        page.keys("w")
        page.fill("new_walls", material="glass", thickness="12 mm")
        page.click((0.05, 3), (4, 3.04))
        page.keys(Keys.ESCAPE, "r")
        page.drag((8, 1), (11, 2))
        page.fill(top="1.8", loss="4", length="2")
        page.keys("d", held=CONTROL)
        assert page.text("#materials").split("\n") == ["4dB/m", "brick", "glass", "metal"]
        site = saved(page)
    assert [material_at(site, (6, y_m, 1)) for y_m in (4.8, 5.2)] == ["metal:0.001", None]
    assert [material_at(site, (x_m, 3, 1)) for x_m in (0.1, 3.9, 4.2)] == ["glass:0.012"] * 2 + [None]
    racks = sorted(site.building.solids, key=lambda solid: solid.shape.bounds[1])
    assert [(rack.kind, rack.top_m, str(rack.slab)) for rack in racks] == [("rack", 1.8, "4dB/m")] * 2
    expected_m = [(8.5, 1, 10.5, 2), (8.5, 3.5, 10.5, 4.5)]
    np.testing.assert_allclose([rack.shape.bounds for rack in racks], expected_m, atol=2 * PIXEL_M)


def test_each_storey_has_its_own_walls_aps_and_figures(driver):
    with opened(driver, house(storeys=2, spots_m={}), OUTPUT) as page:
        page.keys(Keys.PAGE_UP)
        page.click((6, 4))
        page.keys(Keys.DELETE, "a")
        page.click((3, 4))
        assert page.value("height") == "2.45"  # The roof's underside is at 2.55 m.
        page.fill(height="2.7")
        assert "under the ceiling, which is at 2.55 m" in page.text("#notices")
        page.fill(height="2.3")
        page.click((1, 1), (11, 1), (11, 7), (1, 7), (8, 4))
        page.settle()
        shown = {1: page.text("#figures")}
        page.choose("#floor", "0")
        shown[0] = page.text("#figures")
        site = saved(page)
    assert site.aps[0].position_m == pytest.approx((3, 4, 5.3), abs=PIXEL_M)
    assert [material_at(site, (6, 4, z_m)) for z_m in (1.2, 2.9, 4.2)] == ["brick:0.12", "brick:0.12", None]
    errors_m = localize.expected_error(site)["expected_error"].mean(["x", "y"])
    assert errors_m[0] > 1.1 * errors_m[1]
    for floor, text in shown.items():
        title, mean, *_ = text.split("\n")
        assert title == f"Expected error, floor {floor}"
        assert float(mean.removesuffix(" m")) == pytest.approx(float(errors_m[floor]), rel=0.03)


def test_upstairs_in_a_real_model_an_ap_clears_the_roof_and_a_wall_goes_alone(driver, shared):
    site = scenes.load_site(shared / "plans/ifc/duplex/duplex.ifc", **QUICK)
    upstairs = section(site.building, site.building.storeys[1].elevation_m + 1.2)
    walls = [site.building.surfaces[index] for index in upstairs.surface]
    reaches_down = np.array([wall.outline_m[:, 2].min() < 1.0 for wall in walls])
    lengths_m = np.linalg.norm(np.diff(upstairs.ends_m, axis=1)[:, 0], axis=1)
    point_m = upstairs.ends_m[(lengths_m * reaches_down).argmax()].mean(axis=0)
    with opened(driver, site, OUTPUT) as page:
        page.keys(Keys.PAGE_UP)
        page.click(point_m)
        page.keys(Keys.DELETE, "a")
        page.click(site.building.bounds_m[:, :2].mean(axis=0) + np.array([2, 4]))
        edited = saved(page)
    assert 5.0 < edited.aps[0].position_m[2] < 6.0  # The roof's underside.
    assert material_at(edited, (*point_m, 4.3)) is None
    assert material_at(edited, (*point_m, 2.7)) is not None


def test_a_saved_site_is_saved_again_and_the_first_command_does_not_overwrite_it(driver):
    scenes.write_site(house(), OUTPUT)
    with opened(driver, scenes.load_site(OUTPUT)) as page:
        page.drag(SPOTS_M["A"], (4, 3))
        assert spots_m(saved(page)) == near(SPOTS_M | {"A": (4, 3)})

    with opened(driver, house(), OUTPUT) as page:
        assert "mine.toml holds earlier work" in page.text("#notices")
        page.keys("s", held=CONTROL)
        assert "Replace earlier work?" in page.text("#question")
        page.keys(Keys.ESCAPE)
        page.answer("other")
        page.until("parts.site.is_saved")
    assert spots_m(scenes.load_site(OUTPUT)) == near(SPOTS_M | {"A": (4, 3)})
    assert spots_m(scenes.load_site("other.toml")) == SPOTS_M

    with opened(driver, house(), OUTPUT) as page:
        page.press(".notice button")  # Open it.
        page.drag(SPOTS_M["B"], (9, 3))
        assert spots_m(saved(page)) == near(SPOTS_M | {"A": (4, 3), "B": (9, 3)})


def test_a_pdf_page_becomes_a_site_at_a_distance_typed_with_a_comma(driver):
    cover, floor = Image.new("RGB", (200, 300), "white"), Image.new("RGB", (300, 200), "white")
    cover.save("floors.pdf", save_all=True, append_images=[floor])
    with opened(driver, load_site_or_picture("floors.pdf", **QUICK), OUTPUT) as page:
        page.fill("site", page="2")
        page.wheel((15, 10), -100)
        corner_before = page.pixel((0, 0))
        centre_before = page.pixel((15, 10))
        page.click((6, 10), (24.6, 10))
        page.answer("9,300")
        assert "9.3 or as 9300?" in page.text("#question")
        page.answer("9,3")
        page.until("screen.tool == 'wall'")
        assert page.pixel((0, 0)) == pytest.approx(corner_before, abs=1)  # The zoom is kept.
        assert page.pixel((7.5, 5)) == pytest.approx(centre_before, abs=2)

        page.click((3, 2), (12, 2), (12, 8), (3, 8), (3.05, 2.05))
        page.keys("a")
        page.click((5, 4))
        page.settle()
        site = saved(page)
    assert site.building.extent_m == pytest.approx((9, 6, 3), abs=2 * PIXEL_M)
    areas_m2 = sorted(surface.area_m2 for surface in site.building.surfaces)
    assert areas_m2 == pytest.approx([18, 18, 27, 27, 54, 54], rel=0.02)
    underlay = Project(site).design.underlay
    assert (underlay.width_m, underlay.depth_m) == pytest.approx((15, 10), abs=0.05)


def test_neither_a_reload_nor_ctrl_c_loses_the_work_the_view_or_the_selection(driver):
    scenes.write_site(house(storeys=2, spots_m={}), "house.toml")
    view = "[parts.view.floor, parts.view.layer, parts.view.selection, screen.camera]"
    arguments = ["plan", "house.toml", "-o", str(OUTPUT), "--no-browser", "--port", "0"]
    with subprocess.Popen(
        [sys.executable, "-c", "from localize.cli import app; app()", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(Path(localize.__file__).parents[1])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as command:
        try:
            page = Page(driver, command.stdout.readline().strip())
            page.keys(Keys.PAGE_UP, "2")
            page.wheel((6, 4), -200)
            page.click((6, 4))
            page.fill(material="metal")
            before = page.js(view)
            page.load()
            assert page.js(view) == before
            assert page.value("material") == "metal"
        finally:
            command.send_signal(signal.SIGINT)
        assert "Your unsaved work is kept in mine.unsaved" in command.stderr.read()
    assert command.returncode == 0
    page.until("document.querySelector('#stopped').open")

    with opened(driver, scenes.load_site("house.toml"), OUTPUT) as page:
        assert page.js(view) == before
        site = saved(page)
    assert [material_at(site, (6, 4, z_m)) for z_m in (1.2, 4.2)] == ["brick:0.12", "metal:0.001"]
    assert not Path("mine.unsaved").exists()


def test_a_second_tab_follows_the_first(driver):
    with opened(driver, house(), OUTPUT) as page:
        first = driver.current_window_handle
        driver.switch_to.new_window("tab")
        second = Page(driver, page.address)
        second.drag(SPOTS_M["A"], (4, 4))
        driver.close()
        driver.switch_to.window(first)
        page.until("parts.aps[0].at[0] > 3")
        page.drag((4, 4), (4, 6))
        assert spots_m(saved(page)) == near(SPOTS_M | {"A": (4, 6)})


def test_an_error_stays_until_it_is_dismissed_whatever_the_rays_say(driver):
    site = house()
    with opened(driver, site, OUTPUT) as page:
        page.click((6, 4))
        page.fill(layers="cheese")
        page.keys("p")
        page.click((4, 3))
        page.until("parts.rays?.lines.length")
        paths = raytrace.trace_paths(replace(site, aps=site.aps[:1]), [(4, 3, 1.2)])
        assert page.text("#rays-title") == f"{len(paths)} paths from A"
        assert page.js("parts.rays.delays[0].gain_db") == pytest.approx(paths["gain_db"].max(), abs=0.2)
        assert material_at(saved(page), (6, 4, 1)) == "brick:0.12"
        assert "unknown material 'cheese'" in page.text("#notices")
        page.press(".notice button")
        assert not page.text("#notices")


def test_scans_show_their_notes_are_tracked_on_request_and_can_be_unloaded(driver):
    walk = raytrace.trace_points(house(), [(x_m, 4.0, 1.2) for x_m in (2.0, 3.0, 4.0)])
    raytrace.scan_table(walk).assign(time_s=[0, 1, 2], **{"rssi:Z": -70}).to_csv("walk.csv", index=False)
    with opened(driver, house(), OUTPUT) as page:
        page.press("[data-panel=scans]")
        page.find("#scan-file").send_keys(str(Path("walk.csv").resolve()))
        page.until("parts.fixes")
        assert "3 of 3 scans located" in page.text("#scan-lines")
        assert "map lacks 1 of the file's 5 APs" in page.text("#scan-notes")
        assert page.js("[parts.fixes.radii.length, parts.fixes.tracks.length]") == [3, 0]
        page.press("#track")
        page.until("parts.fixes.tracks[0]?.length == 3")
        page.press("#unload-scans")
        assert page.js("parts.fixes") is None
        assert spots_m(saved(page)) == SPOTS_M


def test_the_map_is_painted_on_a_scale_that_holds_still_and_walls_in_their_legend_s_colour(driver):
    def colour_at(point_m):
        """Once the page has been painted again."""
        page.js("new Promise(done => setTimeout(() => requestAnimationFrame(done), 100))")
        return page.js(f"[...plan.getContext('2d').getImageData(...toPixels({list(point_m)}), 1, 1).data]")[
            :3
        ]

    def rgb(text):
        return list(bytes.fromhex(text[1:]))

    with opened(driver, house(), OUTPUT) as page:
        page.settle()
        assert colour_at((6, 4)) == rgb(page.js("parts.materials.brick"))
        legends = {}
        for key in "4213":
            page.keys(key)
            legends[key] = page.js("parts.legend")
        assert colour_at((9, 7)) == pytest.approx(rgb(dict(page.js("parts.site.ap_colours"))["C"]), abs=1)
        before = colour_at((9, 7))
        for name in "AB":
            page.click(SPOTS_M[name])
            page.keys(Keys.DELETE)
        page.settle()
        assert colour_at((9, 7)) == before
        assert "worse" in page.text("#change")
        for key, legend in legends.items():
            page.keys(key)
            assert page.js("parts.legend") == legend


def test_placement_is_watched_cancelled_run_for_an_area_and_reported(driver):
    with opened(driver, house(), OUTPUT) as page:
        page.keys("m")
        page.drag((7, 0.5), (11.5, 7.5))
        page.press("[data-panel=place]")
        page.choose("[name=goal]", "target")
        page.type("[name=target]", "0,7")
        page.until("parts.placing?.candidates.length")
        page.press("#cancel-placing")
        assert "Cancelled" in page.text("#placing-lines")
        assert spots_m(saved(page)) == SPOTS_M

        page.choose("[name=goal]", "count")
        page.press("[name=only_areas]")
        page.type("[name=count]", "3")
        page.until("parts.placing.layout.length")
        page.until("parts.aps.length == 3")
        site = saved(page)
        page.download("#report", Path("mine.report.html").resolve())
        report = Path("mine.report.html").read_text("utf-8")
        assert f"the expected error is {page.text('#mean')}" in report
    errors_m = localize.expected_error(site)["expected_error"]
    assert errors_m.sel(x=slice(7, 12)).mean() < 0.9 * errors_m.sel(x=slice(0, 5)).mean()
    assert all(f"<td>{ap.position_m[0]:.2f}</td>" in report for ap in site.aps)
    (area,) = read_areas("mine.areas.csv")
    assert area.shape.bounds == pytest.approx((7, 0.5, 11.5, 7.5), abs=PIXEL_M)
    assert "Area 1" in report
