"""Geometrical optics against references: the office's path list and the slow image method."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raytrace
from raytrace.channels.paths import tile_events
from raytrace.engine.tracer import Tracer
from scenes import Surface, load_site, parse_slab
from scenes.site.model import BUNDLED
from tests.raytrace import rooms
from tests.raytrace.image_method import all_paths

OFFICE_POINTS_M = pd.read_csv(BUNDLED / "office" / "points.csv").to_numpy()


def test_office_paths_are_the_reference_paths_and_no_others():
    reference = pd.read_csv(Path(__file__).parents[2] / "data" / "office_paths.csv")
    found = raytrace.trace_paths(load_site("office", diffractions=0, floor_dbm=-np.inf), OFFICE_POINTS_M)
    keys = ["ap", "point", "reflections", "transmissions"]
    pairs = reference.reset_index().merge(found.reset_index().astype({"ap": str}), on=keys)
    pairs = pairs[
        (abs(pairs.length_m_x - pairs.length_m_y) < 1e-4) & (abs(pairs.gain_db_x - pairs.gain_db_y) < 0.05)
    ]
    for table, matched in ((reference, pairs.index_x), (found, pairs.index_y)):
        depth_db = table.groupby(["ap", "point"]).gain_db.transform("max") - table.gain_db
        assert (depth_db.drop(matched) > 29.9).all()
    assert abs(len(found) - len(reference)) <= (depth_db > 29.9).sum()


@pytest.mark.parametrize("seed", range(5))
def test_random_slanted_buildings_agree_with_the_image_method(seed):
    surfaces, (ap_m, *points_m) = rooms.random_building(np.random.default_rng(seed))
    found = rooms.paths(surfaces, ap_m, points_m, diffractions=0, vertices=True)
    for point in range(3):
        link = found[found.point == point]
        length_m, delay_ns, amplitude, letters, vertices_m = zip(
            *all_paths(surfaces, ap_m, points_m[point], 3), strict=True
        )
        assert list(link.mechanisms) == list(letters)
        np.testing.assert_allclose(link.length_m, length_m, rtol=0, atol=1e-8)
        np.testing.assert_allclose(link.delay_ns, delay_ns, rtol=0, atol=1e-4)
        np.testing.assert_allclose(rooms.amplitudes(link), amplitude, rtol=2e-3)
        np.testing.assert_allclose(
            np.concatenate(list(link.vertices_m)), np.concatenate(vertices_m), rtol=0, atol=1e-3
        )
        for end, steps_m in (
            ("aod", [v[1] - v[0] for v in vertices_m]),
            ("aoa", [v[-2] - v[-1] for v in vertices_m]),
        ):
            x, y, z = np.transpose(steps_m)
            np.testing.assert_allclose(link[f"{end}_azimuth_deg"], np.degrees(np.arctan2(y, x)), atol=0.01)
            np.testing.assert_allclose(
                link[f"{end}_elevation_deg"], np.degrees(np.arctan2(z, np.hypot(x, y))), atol=0.01
            )


def test_cuts_keep_just_the_paths_above_them():
    surfaces, (ap_m, *points_m) = rooms.random_building(np.random.default_rng(7))
    every = rooms.paths(surfaces, ap_m, points_m)
    strongest_db = every.groupby("point").gain_db.transform("max")
    expected = every[(every.gain_db >= strongest_db - 20) & (20 + every.gain_db >= -55)]
    found = rooms.paths(surfaces, ap_m, points_m, dynamic_range=20, floor_dbm=-55)
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True))


@pytest.mark.parametrize("order", [1, -1])
def test_a_door_drawn_over_a_wall_is_a_door(order):
    wall, door = rooms.walls([(0, -3), (0, 3)], "10dB"), rooms.walls([(0, -0.5), (0, 0.5)], "2dB", top_m=2)
    found = rooms.paths((wall + door)[::order], (-2, 0, 1), [(2, 0, 1), (2, 3, 1), (2, 0, 4)], diffractions=0)
    np.testing.assert_allclose(
        found.gain_db - rooms.decibels(rooms.free_space(found.length_m)), [-2, -10, -10], atol=1e-6
    )


def test_clutter_attenuates_but_neither_reflects_nor_diffracts():
    shelf = Surface(rooms.walls([(0, -1), (0, 1)], "wood")[0].outline_m, parse_slab("wood"), reflects=False)
    found = rooms.paths([shelf], (-2, 0, 1), [(2, 0, 1), (-2, 0.5, 1)], vertices=True)
    assert list(found.mechanisms) == ["T", ""]


def test_every_event_names_the_slab_that_it_meets():
    surfaces = rooms.walls([(0, -3), (0, 3)], "brick") + rooms.walls([(4, -3), (4, 3)], "glass")
    tracer = Tracer(rooms.site(surfaces, (-2, 0, 1)), np.array([(2.0, 0.5, 1.0), (6.0, 1.0, 2.0)]))
    events, _ = tile_events(tracer.trace(0, tracer.source(0), 0))
    assert set(events["mechanism"]) == {0, 1, 2}
    is_brick = np.array([slab == surfaces[0].slab for slab in tracer.model.slabs])[events["face"] // 2 - 1]
    np.testing.assert_allclose(events["point_m"][:, 0] + tracer.model.origin_m[0], 4 * ~is_brick, atol=1e-6)
