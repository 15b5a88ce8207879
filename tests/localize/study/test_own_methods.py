"""Studies of other people's estimators, over seeds, and in buildings that are in use."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

import raytrace
from localize import NearestFingerprint, load_study, run_study, write_report
from localize.study.occupancy import in_use
from scenes import InputError, Surface, generate_office, parse_slab, write_site
from scenes.site.stations import free_space
from tests.raytrace import rooms

SMALL = {"site": "generated:15x15", "stations": 40, "spacing": 1.0, "reflections": 1, "diffractions": 0}
MIDDLE = """
import numpy as np

class Middle:
    def __init__(self, shift=0.0):
        self.shift = shift

    def fit(self, X, y):
        self.middle = y.mean(axis=0)

    def predict(self, X):
        return np.tile(self.middle + self.shift, (len(X), 1))
"""


def test_scikit_learn_s_nearest_neighbour_is_ours_by_object_and_by_import_path():
    methods = [
        "nearest",
        NearestFingerprint(),
        KNeighborsRegressor(1),
        "sklearn.neighbors.KNeighborsRegressor(1)",
    ]
    ours, *others = run_study(load_study(SMALL, use="rssi,range", method=methods)).outcomes
    assert len(others) == 3
    for other in others:
        np.testing.assert_allclose(other.fixes["error_m"], ours.fixes["error_m"])
    assert not hasattr(methods[2], "n_features_in_")  # The caller's object is left as it was.


def test_a_file_beside_the_study_gives_a_method_with_arguments(tmp_path):
    (tmp_path / "mine.py").write_text(MIDDLE)
    (tmp_path / "s.toml").write_text('method = ["mine.py:Middle", "mine.Middle(shift=2)"]')
    plain, shifted = run_study(load_study(tmp_path / "s.toml", **SMALL)).outcomes
    np.testing.assert_allclose(plain.fixes[["x_est", "y_est"]], 7.5, atol=0.3)
    np.testing.assert_allclose(shifted.fixes["x_est"], plain.fixes["x_est"] + 2)


def test_noisy_training_scans_and_the_seed_reach_a_regressor():
    methods = ["posterior", ExtraTreesRegressor(8), SVR(C=30)]
    study = load_study(SMALL, profile="rssi", method=methods, training=[0, 400])
    table = run_study(study).table
    assert len(table) == 5  # Our own method takes no training.
    assert table["mean_m"].nunique() == 5
    assert table["mean_m"].max() < 4.5  # The middle of the floor would be 5.7 m off.
    pd.testing.assert_frame_equal(run_study(study).table, table)


def test_a_regressor_finds_the_floor(tmp_path):
    write_site(generate_office(8, 8, np.random.default_rng(0), storeys=2), tmp_path / "two.toml")
    study = load_study(SMALL, site=str(tmp_path / "two.toml"), use="rssi", method=KNeighborsRegressor(1))
    (outcome,) = run_study(study).outcomes
    assert set(outcome.fixes["floor"]) == {0, 1}
    assert (outcome.fixes["floor_est"] == outcome.fixes["floor"]).mean() > 0.9


def test_a_method_that_returns_the_wrong_shape_is_named():
    class Flat:
        def fit(self, known, positions_m): ...

        def predict(self, asked):
            return np.zeros(len(asked))

    with pytest.raises(InputError, match=r"'Flat': predict must return the shape \(40, 2\)"):
        run_study(load_study(SMALL, method=Flat))


def test_the_interval_over_seeds_is_student_s_on_the_seeds_run_alone(tmp_path):
    keys = SMALL | {"profile": "ftm80", "people": 3, "wall_error": 0.05}
    alone_m = run_study(load_study(keys, seed=[4, 5, 6])).table["mean_m"]
    results = run_study(load_study(keys, seed=4, seeds=3))
    low_m, high_m = stats.t.interval(0.95, 2, alone_m.mean(), alone_m.sem())
    assert results.table["ci95_m"].item() == pytest.approx((high_m - low_m) / 2)
    assert results.table["scans"].item() == 120
    write_report(results, tmp_path)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "seeds.csv")["mean_m"], alone_m, atol=1e-5)


def test_each_profile_of_a_sweep_has_its_own_carrier_and_power():
    study = load_study(SMALL, profile=["rssi", "uwb"], use="rssi")
    together = run_study(study).table["mean_m"]
    assert together[1] == run_study(load_study(SMALL, profile="uwb", use="rssi")).table["mean_m"][0]
    assert [study.site(case).aps[0].power_dbm for case in study.cases] == [20, -14.3]


def test_furniture_and_people_stand_on_free_floor_in_the_numbers_asked_for():
    site = generate_office(15, 15, np.random.default_rng(0))
    floor = free_space(site, site.building.storeys[0])
    furnished, crowded = (in_use(site, 5, people, 0, np.random.default_rng(1)) for people in (0, 10))
    shapes = [solid.shape for solid in crowded.solids]
    assert len(shapes) == round(0.05 * floor.area)
    assert shapes == [solid.shape for solid in furnished.solids]
    assert floor.contains(shapely.union_all(shapes))
    assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum())
    assert len(crowded.surfaces) - len(furnished.surfaces) == 2 * round(0.1 * floor.area)


def test_an_empty_doorway_closes_and_a_drawn_door_opens():
    def loss_db(site, doors):
        building = in_use(site, 0, 0, doors, np.random.default_rng(0))
        traced = raytrace.trace_points(replace(site, building=building), [(3, 2.5, 1)])
        return 20 + rooms.decibels(rooms.free_space(2.0)) - traced.rssi.item()

    lintel = rooms.walls([(2, 2), (2, 3)], "brick", bottom_m=2.1)
    doorway = rooms.site(lintel, (1, 2.5, 1), reflections=0, diffractions=0)
    leaf_db = -rooms.decibels(raytrace.slab_response(parse_slab("wood:0.04"), 2.4e9, [1.0]).through.flat[0])
    assert [loss_db(doorway, 0), loss_db(doorway, 1)] == pytest.approx([0, leaf_db], abs=0.01)
    door = Surface.wall((2, 2), (2, 3), parse_slab("9dB"), top_m=2.1, kind="door")
    walled = rooms.site(
        [*rooms.walls([(2, 0), (2, 5)], "brick"), door], (1, 2.5, 1), reflections=0, diffractions=0
    )
    assert [loss_db(walled, 0), loss_db(walled, 1)] == pytest.approx([9, 0], abs=0.01)
