"""Plain files, as a newcomer writes them: none may be read silently as something else."""

import ezdxf
import numpy as np
import pytest
import shapely

from localize.study.definition import load_study
from scenes import InputError
from scenes.geo import shapes
from scenes.site.ap_table import read_access_points
from tests.scenes.probes import box, crossed, crossings, feature, load, ring, save_plan

ROOM = ring(0, 0, 10, 8)
CONCRETE = {"material": "concrete", "thickness": 0.2}


@pytest.mark.parametrize(
    ("walls", "settings", "storeys"),
    [
        ([{"top": 6}], {}, [(0, 6)]),
        ([{"height": "2.5 m"}], {}, [(0, 2.5)]),
        ([{"top": 6}], {"ceiling": 3}, [(0, 3)]),
        ([{"top": 1.5}], {}, [(0, 3)]),
        ([{"bottom": 10, "top": 13}], {}, [(10, 3)]),
        ([{"level": 0, "top": 4}, {"level": 1, "top": 4}], {}, [(0, 4), (4, 4)]),
        ([{"level": 0, "top": 4}, {"level": 1, "top": 7}], {}, [(0, 4), (4, 3)]),
        ([{"level": -1, "top": 2.5}, {"level": 0}], {}, [(-2.5, 2.5), (0, 3)]),
    ],
)
def test_a_storey_is_as_high_as_the_walls_round_it(tmp_path, walls, settings, storeys):
    chimney = feature(ring(1, 1, 2, 2), **walls[0] | {"top": 20})
    building = load(save_plan(tmp_path, chimney, *(feature(ROOM, **wall) for wall in walls)), **settings)
    assert [(storey.elevation_m, storey.height_m) for storey in building.storeys] == storeys
    assert crossed(building, (5, 4, -50), (5, 4, 50)) == ["concrete:0.2"] * (len(storeys) + 1)


def test_walls_that_meet_or_cross_stay_as_typed(tmp_path):
    lines = [
        [[0, 0], [5, 0]],
        [[2, -0.1], [2, 3]],
        [[4, 0], [4, 0.1]],
        [[1, 0.2], [1, 3]],
        [[5, 0], [9, 0.5]],
    ]
    building = load(save_plan(tmp_path, *(feature(line, **CONCRETE) for line in lines)), slabs="none")
    ends_m = [np.unique(surface.outline_m[:, :2], axis=0).tolist() for surface in building.surfaces]
    assert ends_m == lines


def test_lines_of_our_own_kinds_in_degrees_are_not_paired(tmp_path):
    lines = [[[2.35 + x_m / 73380, 48.85], [2.35 + x_m / 73380, 48.8501]] for x_m in (0, 0.5)]
    building = load(save_plan(tmp_path, *(feature(line, kind="inner") for line in lines)))
    assert crossed(building, (-1, 3, 1), (2, 3, 1)) == ["brick:0.12"] * 2


@pytest.mark.parametrize("properties", [{"material": "brick"}, {"kind": "corridor"}])
def test_a_narrow_corridor_beside_a_room_is_a_room(tmp_path, properties):
    areas = [feature([ROOM], "Polygon"), feature([ring(0, 8, 10, 9.2)], "Polygon", **properties)]
    assert crossed(load(save_plan(tmp_path, *areas)), (5, 4, 1), (5, 20, 1)) == ["brick:0.12"] * 2


def test_an_opening_cuts_a_centre_line(tmp_path):
    building = load(save_plan(tmp_path, feature(ROOM), feature([[0, 1], [0, 2]], kind="opening", top=2)))
    starts_m = np.array([(-1, 1.5, 1), (-1, 1.5, 2.5), (-1, 3, 1)])
    assert crossings(building, starts_m, starts_m * (-1, 1, 1)) == [[], ["brick:0.12"], ["brick:0.12"]]


@pytest.mark.parametrize("key", ["matrial", "thickness_mm"])
def test_a_misspelt_property_is_not_ignored(tmp_path, key):
    with pytest.raises(InputError, match=f"feature 0: unknown property '{key}'; did you mean"):
        load(save_plan(tmp_path, feature(ROOM, name="Hall", **{key: 200})))


def test_a_pillar_off_the_origin_is_in_metres_and_a_county_is_not(tmp_path):
    assert load(save_plan(tmp_path, feature(ring(10, 10, 10.6, 10.6)))).extent_m[0] == pytest.approx(0.6)
    with pytest.raises(InputError, match="more degrees"):
        load(save_plan(tmp_path, feature(ring(10, 10, 10.0002, 10.0001)), feature([[10, 10], [10.5, 10]])))


def test_a_study_finds_a_pattern_beside_itself(tmp_path):
    (tmp_path / "gain.csv").write_text("azimuth_deg,elevation_deg,gain_dbi\n0,0,10\n")
    (tmp_path / "study.toml").write_text('site = "office"\nantenna = "gain.csv"\n')
    study = load_study(tmp_path / "study.toml")
    assert study.site(study.cases[0]).aps[0].antenna.pattern.gain.max() == pytest.approx(10)


def test_a_large_hall_with_a_thickness_is_in_metres(tmp_path):
    assert load(save_plan(tmp_path, feature(ring(0, 0, 200, 150), **CONCRETE))).extent_m[0] == 200


def test_a_shape_survives_a_buffer_that_comes_back_empty(monkeypatch):
    monkeypatch.setattr(shapely, "buffer", lambda shapes, *_, **__: shapely.difference(shapes, shapes))
    assert shapes.fuse([shapely.box(0, 0, 1, 1), shapely.box(1, 0, 3, 1)]).area == pytest.approx(3)


@pytest.mark.parametrize(
    ("size", "unit_m"),
    [
        *((size, 1) for size in [(0.2, 40, 40), (0.2, 100, 100), (1, 1, 1), (200, 200, 200)]),
        ((200, 10_000, 3000), 0.001),
    ],
)
def test_a_bare_object_is_in_metres_where_that_is_sane(tmp_path, size, unit_m):
    box((0, 0, 0), size).export(tmp_path / "thing.obj")
    assert load(tmp_path / "thing.obj").extent_m == pytest.approx(np.multiply(size, unit_m))


def test_map_coordinates_that_single_precision_has_ruined_are_refused(tmp_path):
    box((5e5, 4.5e6, 0), (5e5 + 5, 4.5e6 + 4, 3)).export(tmp_path / "exact.stl")
    assert load(tmp_path / "exact.stl").extent_m == pytest.approx([5, 4, 3])
    box((5e5, 4.5e6, 0), (5e5 + 0.6, 4.5e6 + 0.6, 3)).export(tmp_path / "rounded.stl")
    with pytest.raises(InputError, match=r"rounded its coordinates to 0\.5"):
        load(tmp_path / "rounded.stl")


def sketch(folder, units=ezdxf.units.M, **layers):
    document = ezdxf.new("R2000", units=units)
    for layer, points in layers.items():
        document.modelspace().add_lwpolyline(points, dxfattribs={"layer": layer})
    document.saveas(folder / "plan.dxf")
    return folder / "plan.dxf"


@pytest.mark.parametrize(("shell", "partition"), [("0", "Tabiquería"), ("Walls", "Layer2")])
def test_a_nameless_layer_that_completes_the_walls_is_taken(tmp_path, shell, partition):
    layers = {shell: ROOM, partition: [(4, 0.005), (4, 7.995)], "Rug": ring(6, 2, 8, 4)}
    tiles = [(x / 2, y) for x in range(1, 20) for y in ((0, 8) if x % 2 else (8, 0))]
    plan = sketch(tmp_path, **layers, Tiles=tiles, Plot=ring(-5, -5, 15, 13))
    assert len(crossed(load(plan), (-9, 3, 1), (19, 3, 1))) == 3


def test_a_corridor_is_no_wall_in_feet_and_a_hall_no_cupboard_in_inches(tmp_path):
    assert load(sketch(tmp_path, 0, Walls=ring(0, 0, 30, 2))).extent_m == pytest.approx([30, 2, 3])
    with pytest.raises(InputError, match="set --units"):
        load(sketch(tmp_path, Walls=ring(0, 0, 120, 80)))


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,z,power_dbm,frequency_hz\n,m,m,m,dBm,Hz\nA,1,2,3,17,5.2e9\nTotal,1,2,3,17,5.2e9\n",
        "Name,x_m,y_m,z_m,Power (dBm),Frequency (MHz)\nA,1,2,3,17,5200\n",
        'name,x,y,z,power,frequency\nA,1,2,3,17,"5,200,000,000"\n',
        "name,x,y,z,power,power_dbm,frequency_ghz\nA,1,2,3,PoE,17,5.2\n",
    ],
)
def test_an_ap_table_as_people_head_and_foot_it(tmp_path, text):
    (tmp_path / "aps.csv").write_text(text)
    (ap,) = read_access_points(tmp_path / "aps.csv")
    assert (ap.name, ap.position_m, ap.power_dbm, ap.frequency_hz) == ("A", (1, 2, 3), 17, 5.2e9)
