"""Saving, and keeping unsaved work: no file and no edit is lost."""

import time
from pathlib import Path

import pytest
from PIL import Image

import scenes
from localize.planning.app import project as project_module
from localize.planning.app.project import Project
from localize.planning.app.tab import Tab
from localize.planning.app.underlay import load_site_or_picture
from scenes.site.model import BUNDLED
from tests.localize.planning.app.sites import house


def edited(source="house.toml", output=None, step_m=1.0, **settings):
    if not Path(source).exists():
        scenes.write_site(house(), source)
    tab = Tab(Project(scenes.load_site(source, **settings), output))
    tab.move([step_m, 0], "ap:A")
    return tab


def x_m(site):
    return site.aps[0].position_m[0]


def test_a_file_that_is_not_this_work_is_replaced_only_on_request_and_a_copy_is_kept():
    tab = edited()
    Path("other.aps.csv").write_text("mine")
    assert tab.save("other.toml") == ["other.aps.csv"]
    assert Path("other.aps.csv").read_text() == "mine"
    assert not Path("other.toml").exists()
    assert tab.save("other.toml", may_replace=True) == []
    assert tab.save("other.toml") == []
    assert Path("other.previous/other.aps.csv").read_text() == "mine"
    for name, cause in (("x.py", ".toml"), ("no/x.toml", "does not exist"), (BUNDLED / "x.toml", "Rayprint")):
        with pytest.raises(scenes.InputError, match=cause):
            tab.save(str(name))


def test_save_asks_about_a_hand_written_site_and_about_one_that_changed_on_disk():
    tab = edited()
    Path("house.aps.csv").write_text("name,x,y,z\nA,1,1,2\n")
    assert tab.save("house.toml") == ["house.aps.csv"]
    Path("hand.toml").write_text('# My notes\nplan = "house.plan.geojson"\naps = "house.aps.csv"\n')
    assert edited("hand.toml").save("hand.toml") == ["hand.toml"]


def test_unsaved_work_is_on_disk_without_a_goodbye(monkeypatch):
    monkeypatch.setattr(project_module, "KEEP_AFTER_S", 0.0)
    project = edited().project
    project.settle()
    deadline_s = time.monotonic() + 240
    while not Path("house.unsaved/unsaved.json").exists() and time.monotonic() < deadline_s:
        time.sleep(0.02)
    assert x_m(scenes.load_site("house.unsaved/site.toml")) == 3
    project.close()


def test_unsaved_work_returns_to_its_own_command_with_any_new_flag():
    edited(output=Path("mine.toml")).project.close()
    assert x_m(edited("other.toml", Path("mine.toml"), step_m=0.0).project.site) == 2
    project = Project(scenes.load_site("house.toml", spacing=2), Path("mine.toml"))
    assert (x_m(project.site), project.site.settings.spacing_m) == (3, 2)
    project.undo()
    assert x_m(project.site) == 2


def test_two_commands_on_one_site_keep_their_work_apart():
    first, second = edited(step_m=1.0), edited(step_m=2.0)
    first.project.close()
    second.project.close()
    assert sorted(x_m(scenes.load_site(path)) for path in Path().glob("*.unsaved/site.toml")) == [3, 4]


def test_a_scale_that_was_set_is_kept_even_before_the_first_wall():
    Image.new("RGB", (300, 200), "white").save("floor.png")
    tab = Tab(Project(load_site_or_picture("floor.png")))
    tab.set_scale([0, 0], [2, 0], "1")
    tab.project.close()
    design = Project(load_site_or_picture("floor.png")).design
    assert (design.needs_scale, design.underlay.width_m) == (False, pytest.approx(15))
