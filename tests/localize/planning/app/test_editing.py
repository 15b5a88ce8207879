"""The page's logic, without a browser."""

import numpy as np
import pytest
from PIL import Image

import scenes
from localize.planning.app.project import Project
from localize.planning.app.tab import Tab
from localize.planning.app.typed import length_m
from localize.planning.app.underlay import load_site_or_picture, read_underlay
from scenes.building.sections import section
from scenes.radio.materials import parse_slab
from tests.localize.planning.app.sites import house


@pytest.mark.parametrize(
    ("text", "metres"),
    [("9,3", 9.3), (" 9.3 M", 9.3), ("930cm", 9.3), ("0,300", 0.3), ("10 ft", 3.048), ("10' 6\"", 3.2004)],
)
def test_lengths_are_read_as_people_type_them(text, metres):
    assert length_m(text) == pytest.approx(metres)


@pytest.mark.parametrize("text", ["", "nan", "1e999", "9,300", "9 3", "3 kg", "1.2.3"])
def test_a_length_that_is_unclear_is_refused(text):
    with pytest.raises(scenes.InputError):
        length_m(text)


def select(tab, title, index=0):
    tab.look(selection=[key for key, thing in tab.things.items() if thing.title == title][index])


def test_short_walls_survive_snapping_and_saving(tmp_path):
    Image.new("RGB", (300, 200), "white").save("floor.png")
    tab = Tab(Project(load_site_or_picture("floor.png")))
    with pytest.raises(scenes.InputError, match="scale first"):
        tab.add_corner([1, 1], 0.36)
    tab.set_scale([0, 0], [1, 0], "1")
    for corner_m in [(1, 1), (9, 1), (9, 1.16), (9.37, 1.16), (9.37, 7), (1, 7), (1.1, 1.2)]:
        tab.add_corner(corner_m, 0.36)
    assert not tab.corners_m
    tab.save("floor")
    ends_m = section(scenes.load_site("floor.toml").building, 1.0).ends_m
    lengths_m = np.linalg.norm(ends_m[:, 1] - ends_m[:, 0], axis=1)
    assert sorted(lengths_m) == pytest.approx([0.16, 0.37, 5.84, 6, 8, 8.37], abs=1e-3)


def test_a_door_keeps_its_size_and_goes_with_its_wall():
    tab = Tab(Project(house()))
    door = scenes.Surface.wall((6, 1), (6, 2), parse_slab("wood"), top_m=2.1, kind="door")
    tab.project.change(tab.project.design.with_surfaces([*tab.project.site.building.surfaces, door]))

    def doors_m():
        return [thing.ends_m.tolist() for thing in tab.things.values() if thing.title == "Door"]

    select(tab, "Wall", -1)
    tab.set_field("selection", "length", "4")
    tab.move([1, 0])
    assert doors_m() == [[pytest.approx(7 + 1j), pytest.approx(7 + 2j)]]
    tab.remove()
    assert doors_m() == []


def test_a_turned_rack_is_resized_along_its_own_sides_and_follows_a_new_scale():
    Image.new("RGB", (300, 200), "white").save("floor.png")
    tab = Tab(Project(load_site_or_picture("floor.png")))
    tab.set_scale([0, 0], [1, 0], "1")
    for corner_m in [(0, 0), (20, 0), (20, 15)]:
        tab.add_corner(corner_m, 0)
    tab.add_rectangle("rack", [4, 4], [8, 5])
    tab.set_field("selection", "direction", "90")
    tab.reshape(tab.view.selection, 2, [5, 9], 0)  # The upper left corner, now.
    (rack,) = tab.project.site.building.solids
    assert rack.shape.bounds == pytest.approx((5, 2.5, 6.5, 9))
    tab.set_scale([0, 0], [1, 0], "2")
    (rack,) = tab.project.site.building.solids
    assert (*rack.shape.bounds, rack.top_m) == pytest.approx((10, 5, 13, 18, 2))


def test_a_request_about_a_thing_that_another_tab_removed_changes_nothing():
    project = Project(house())
    first, second = Tab(project), Tab(project)
    select(first, "Access point")
    first.remove()
    with pytest.raises(scenes.InputError, match="changed or removed"):
        second.move([1, 0], "ap:A")
    assert project.site.aps == house().aps[1:]


def test_a_pdf_page_is_drawn_upright_and_a_bad_one_is_named(tmp_path):
    sheet = Image.new("RGB", (300, 200), "white")
    sheet.paste("black", (0, 0, 150, 100))
    sheet.save("plan.pdf")
    read_underlay(tmp_path / "plan.pdf").save(tmp_path / "site.toml")
    quarters = np.array(Image.open("site.picture.png").resize((2, 2), Image.Resampling.BOX))
    assert (quarters > 128).tolist() == [[False, True], [True, True]]
    with pytest.raises(scenes.InputError, match="has no page 2"):
        read_underlay(tmp_path / "plan.pdf", 2)
    (tmp_path / "bad.pdf").write_text("%PDF")
    with pytest.raises(scenes.InputError, match=r"bad\.pdf: is not a PDF"):
        read_underlay(tmp_path / "bad.pdf")
