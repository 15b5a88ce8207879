"""Furniture, racks, added plans, free floor and the heights of APs."""

import json

import numpy as np
import pytest
import shapely

import scenes
from scenes import InputError, Solid, furnished, parse_slab
from scenes.building.floors import footprint, under_ceilings_m
from tests.scenes.probes import crossed, feature, load, ring, save_plan

HALL = feature(ring(0, 0, 30, 20), top=8)


def rack(*bounds, **properties):
    return feature([ring(*bounds)], "Polygon", **{"kind": "rack"} | properties)


def save_other(path, *features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def absorbed_db(building, start_m, end_m):
    """The sum over the sheets of solids that a line crosses."""
    start_m, step_m, total_db = np.array(start_m, float), np.subtract(end_m, start_m), 0.0
    for sheet in (surface for surface in building.surfaces if surface.solid):
        if abs(approach_m := step_m @ sheet.normal) > 1e-9:
            share = (sheet.outline_m[0] - start_m) @ sheet.normal / approach_m
            kept = np.delete(np.arange(3), np.abs(sheet.normal).argmax())
            hit = shapely.Point((start_m + share * step_m)[kept])
            if 0 < share < 1 and shapely.Polygon(sheet.outline_m[:, kept]).contains(hit):
                total_db += sheet.slab.crossing_loss_db(np.abs([approach_m]) / np.linalg.norm(step_m))[0]
    return total_db


@pytest.mark.parametrize(
    ("start_m", "end_m", "inside_m"),
    [
        ((10.1, 2, 1.1), (10.1, 9, 1.1), 1.2),
        ((7, 2, 1.1), (14, 9, 1.1), 1.2 * 2**0.5),
        ((7, 2, 5), (14, 9, 1), 1.2 * 114**0.5 / 7),
        ((1, 5.5, 1.1), (29, 5.5, 1.1), 12),
        ((10.1, 5.5, 7), (10.1, 5.5, 0), 6),
        ((10.1, 2, 6.5), (10.1, 9, 6.5), 0),
    ],
)
def test_a_rack_takes_its_loss_for_each_metre_inside_it(tmp_path, start_m, end_m, inside_m):
    building = load(save_plan(tmp_path, HALL, rack(5, 5, 17, 6.2, top=6, loss_db_per_m=4)))
    assert absorbed_db(building, start_m, end_m) == pytest.approx(4 * inside_m, abs=0.01)


def test_a_turned_block_takes_the_right_loss_on_average_from_any_side():
    outline_m = shapely.get_coordinates(shapely.affinity.rotate(shapely.box(-1, -1, 1, 1), 25))
    building = furnished(scenes.Building(), [Solid(outline_m, -1, 1, parse_slab("1dB/m"))])
    ways = np.random.default_rng(0).normal(size=(60, 3))
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    turn = np.exp(-1j * np.radians(25)) * (ways[:, 0] + 1j * ways[:, 1])
    chords_m = 2 / np.abs([turn.real, turn.imag, ways[:, 2]]).max(axis=0)
    errors = np.array([absorbed_db(building, -5 * way + 0.01, 5 * way + 0.01) for way in ways]) / chords_m - 1
    assert abs(errors.mean()) < 0.02
    assert np.abs(errors).max() < 0.15


def test_a_solid_of_a_material_is_as_thick_as_it_is_drawn_and_leaves_the_wall_behind_it(tmp_path):
    cupboard = rack(0, 5, 0.6, 8, kind="furniture", material="wood", top=2)
    building = load(save_plan(tmp_path, HALL, cupboard, rack(5, 5, 6, 9)))
    assert crossed(building, (-1, 6, 1), (9, 6, 1)) == ["brick:0.12", *["wood:0.3"] * 2, *["metal:0.001"] * 2]
    assert crossed(building, (0.3, 6, 3), (0.3, 6, 1)) == ["wood:0.3"]
    assert [(s.elevation_m, s.height_m) for s in building.storeys] == [(0, 8)]


def test_free_floor_has_concourses_but_no_racks_or_voids_and_all_are_saved(tmp_path):
    features = [
        *(feature(ring(0, 0, 10, 8), level=level) for level in (0, 1)),
        rack(1, 1, 2, 5, loss_db_per_m=3),
        rack(4, 1, 6, 2, kind="desk"),
        rack(10, 0, 15, 8, kind="concourse"),
        rack(4, 4, 7, 6, kind="void", level=1),
    ]
    site = scenes.load_site(save_plan(tmp_path, *features))
    scenes.write_site(site, tmp_path / "saved.toml")
    for building in (site.building, load(tmp_path / "saved.toml")):
        areas_m2 = [footprint(building, storey).area for storey in building.storeys]
        assert areas_m2 == pytest.approx([80 + 40 - 4, 80 - 6], abs=0.01)
        assert building.bounds_m[1, 0] == pytest.approx(15)
        assert crossed(building, (5, 5, 1), (5, 5, 4)) == []
        assert [str(solid.slab) for solid in building.solids] == ["3dB/m", "wood:0.5"]


def test_added_plans_stand_on_the_storeys_of_the_first_and_join_its_walls(tmp_path):
    save_plan(tmp_path, *(feature(ring(0, 0, 10, 8), level=level, top=4) for level in (0, 1)))
    save_other(tmp_path / "racks.geojson", rack(1, 1, 2, 5, level=1, top=2))
    save_other(tmp_path / "walls.geojson", feature([[5, 0.02], [5, 7.98]], kind="screen"))
    (tmp_path / "site.toml").write_text('plan = "plan.geojson"\nadd = ["racks.geojson", "walls.geojson"]')
    site = scenes.load_site(tmp_path / "site.toml", material={"rack": "2dB/m", "screen": "glass"})
    (solid,) = site.building.solids
    assert (solid.bottom_m, solid.top_m, str(solid.slab)) == (4, 6, "2dB/m")
    assert crossed(site.building, (4, 0.01, 3.9), (6, 0.01, 3.9)) == ["glass:0.006"]
    assert tmp_path / "racks.geojson" in site.files


def test_a_plan_in_degrees_is_added_in_the_frame_of_the_first(tmp_path):
    plan = save_plan(tmp_path, feature(ring(10, 50, 10.0004, 50.0002)))
    other = save_other(tmp_path / "rack.geojson", rack(10.0002, 50.0001, 10.0003, 50.00011))
    (solid,) = (building := load(plan, add=other)).solids
    assert solid.shape.bounds[:2] == pytest.approx(building.extent_m[:2] / 2, abs=0.01)


@pytest.mark.parametrize(
    ("added", "message"),
    [
        (rack(500, 1, 502, 5), "lies 470 m from the plan"),
        (rack(10, 50, 10.0001, 50.0001), "is in degrees"),
        (rack(1, 1, 2, 5, level=3), "level 3 is not among"),
        (rack(1, 1, 2, 5, loss_db_per_m=3, material="wood"), "has no material"),
        (rack(1, 1, 2, 5, loss_db_per_meter=3), "did you mean 'loss_db_per_m'"),
        (feature([[1, 1], [5, 1]], material="3dB/m"), "is for furniture and racks"),
    ],
)
def test_a_wrong_addition_is_named(tmp_path, added, message):
    with pytest.raises(InputError, match=f"other.geojson: .*{message}"):
        load(save_plan(tmp_path, HALL), add=save_other(tmp_path / "other.geojson", added))


def test_aps_hang_under_a_low_roof_and_under_a_thick_one(tmp_path):
    low = rack(0, 0, 10, 20, kind="ceiling", top=3, material="concrete", thickness=0.2)
    building = load(save_plan(tmp_path, HALL, low), slabs="concrete:1")
    heights_m = under_ceilings_m(building, [(5, 5, 0), (20, 5, 0)])[:, 2]
    assert heights_m == pytest.approx([3 - 0.1 - 0.1, 8 - 0.5 - 0.1])
