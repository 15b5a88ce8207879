import numpy as np
import pandas as pd
import pytest
import shapely
from typer.testing import CliRunner

from localize import Locator, Tracker, error_summary, with_errors
from localize.cli import app
from raytrace import save_map, scan_table, trace_map, trace_points
from scenes import InputError, load_site
from tests.localize.analytic import analytic_map, analytic_scans, ap_ring, random_points

APS = ap_ring(9)
WALLS = [(10, 0, 10, 7.5, 0.15), (10, 8.5, 10, 16, 0.15)]
MAP = analytic_map(APS, walls_m=WALLS)
STILL = 100


def still_then_through_the_door(seed):
    route = shapely.LineString(
        [np.random.default_rng(seed).uniform((7, 2), (9, 4)), (9, 8), (11, 8), (11.5, 3)]
    )
    along_m = np.append(np.zeros(STILL), np.arange(0, route.length, 0.8))
    points_m = shapely.get_coordinates(shapely.line_interpolate_point(route, along_m))
    return analytic_scans(APS, points_m, seed=seed, rssi=4).assign(time_s=np.arange(len(points_m)))


def line_of(track):
    return shapely.LineString(track[["x_est", "y_est"]])


@pytest.mark.parametrize("smooth", [True, False])
def test_holds_still_and_then_uses_the_door(smooth):
    tracker, walls = (
        Tracker(smooth=smooth).fit(MAP),
        shapely.MultiLineString([(w[:2], w[2:4]) for w in WALLS]),
    )
    tracks = [
        with_errors(scans, tracker.locate(scans)) for scans in map(still_then_through_the_door, range(24))
    ]
    for track in tracks:
        assert not line_of(track).intersects(walls)
    assert np.mean([track["x_est"].iloc[-1] > 10 for track in tracks]) > 0.8
    settled = slice(0 if smooth else STILL // 2, STILL - 10)  # Single fixes wander 2.8 m a scan.
    assert np.mean([line_of(track[settled]).length for track in tracks]) < (3 if smooth else 6)
    summary = error_summary(pd.concat(tracks, ignore_index=True))
    assert summary["mean_m"] < 0.5
    assert 0.85 <= summary["within_radius"] <= 0.95


def test_one_scan_at_a_time_is_the_filter():
    scans = still_then_through_the_door(0)[-20:]
    tracker = Tracker(smooth=False, use="rssi").fit(MAP)
    live = [tracker.update(scan.dropna()) for _, scan in scans.iterrows()]
    np.testing.assert_allclose([(fix["x_est"], fix["y_est"]) for fix in live], tracker.predict(scans))
    with pytest.raises(InputError, match="before the last"):
        tracker.update({"rssi:AP1": -50}, time_s=0)
    assert tracker.update({}, time_s=scans["time_s"].max() + 1)["coasted"]
    tracker.reset()
    assert tracker.update({})["status"].startswith("no fix")


def test_walks_are_separate_and_rows_keep_their_order():
    first, second = (still_then_through_the_door(seed)[-25:].assign(walk=seed) for seed in (1, 2))
    mixed = pd.concat([first, second], ignore_index=True).sample(frac=1, random_state=0)
    tracker = Tracker().fit(MAP)
    pd.testing.assert_frame_equal(
        tracker.locate(mixed).sort_index()[:25], tracker.locate(first).reset_index(drop=True)
    )


def test_uneven_times_gaps_and_a_jump_that_no_walk_explains():
    rng = np.random.default_rng(0)
    times_s = rng.exponential(0.7, 40).cumsum()
    points_m = np.column_stack([2 + 0.2 * times_s, 3 + 0.3 * times_s])
    scans = analytic_scans(APS, [*points_m, *[(2, 2)] * 15, *[(18, 14)] * 5], range=0.7)
    scans["time_s"] = [*times_s, *(times_s[-1] + 1 + np.arange(15)), *(4000 + np.arange(5))]
    scans.loc[20, scans.columns.str.contains(":")] = np.nan
    track = with_errors(scans, Tracker().fit(MAP).locate(scans))
    assert track["coasted"].to_numpy().nonzero()[0].tolist() == [20]
    assert track["error_m"].max() < 1.0
    assert track["error_m"].mean() < -0.8 * Locator().fit(MAP).score(scans)


def test_precise_ranges_are_not_blurred_by_the_grid():
    scans = analytic_scans(APS, np.linspace((2, 2), (8, 9), 20), range=0.02)
    assert -Tracker().fit(MAP).score(scans) < 0.04


def test_a_closed_door_is_walked_through():
    shut = analytic_map(APS, walls_m=[(10, 0, 10, 16, 0.15), (10, 7.5, 10, 8.5, 0.04)])
    scans = analytic_scans(APS, np.linspace((6, 8), (14, 8), 17), range=1.0)
    track = Tracker().fit(shut.assign(wall_is_door=("wall", [0, 1]))).locate(scans)
    assert line_of(track).intersects(shapely.LineString([(10, 7.5), (10, 8.5)]))


@pytest.mark.parametrize("smooth", [True, False])
@pytest.mark.parametrize("has_door", [True, False])
def test_readings_that_pass_through_a_wall_are_followed_by_the_door_or_flagged(smooth, has_door):
    walls_m = WALLS if has_door else [(10, 0, 10, 16, 0.15)]
    scans = analytic_scans(APS, np.linspace((5, 2), (18, 2), 27), range=0.3).assign(time_s=np.arange(27) / 2)
    track = with_errors(scans, Tracker(smooth=smooth).fit(analytic_map(APS, walls_m=walls_m)).locate(scans))
    points_m = track[["x_est", "y_est"]].to_numpy()
    steps = shapely.linestrings(np.stack([points_m[:-1], points_m[1:]], axis=1))
    crosses = shapely.intersects(steps, shapely.MultiLineString([(w[:2], w[2:4]) for w in walls_m]))
    assert crosses.tolist() == track["jumped"][1:].tolist()
    assert crosses.sum() == (0 if has_door else 1)
    assert track["error_m"][-5:].max() < 0.7


def test_a_walk_changes_floor():
    tower = analytic_map(APS, heights_m=(1.2, 6.0))
    scans = pd.concat([analytic_scans(APS, [(6, 6)] * 10, z_m=z_m, range=0.3) for z_m in (1.2, 6.0)])
    assert Tracker().fit(tower).locate(scans)["floor_est"].tolist() == [0] * 10 + [1] * 10


def test_the_command(tmp_path):
    save_map(MAP, tmp_path / "map.nc")
    still_then_through_the_door(0).to_csv(tmp_path / "walk.csv", index=False)
    files = [str(tmp_path / name) for name in ("map.nc", "walk.csv", "track.csv")]
    result = CliRunner().invoke(app, ["track", *files[:2], "-o", files[2]])
    assert result.exit_code == 0, result.output
    assert pd.read_csv(files[2])["error_m"].mean() < 0.7


def test_the_radius_of_a_tag_that_has_settled_on_one_cell_still_covers_the_cell():
    places_m = np.repeat(random_points(40, size_m=(9, 16)), 30, axis=0)
    scans = analytic_scans(APS, places_m, range=0.5).assign(walk=np.arange(len(places_m)) // 30)
    assert error_summary(with_errors(scans, Tracker().fit(MAP).locate(scans)))["within_radius"] >= 0.85


def test_the_radius_of_still_tags_holds_on_a_traced_map():
    site, rng = load_site("office", profile="rssi", diffractions=0), np.random.default_rng(5)
    tracker = Tracker().fit(trace_map(site))
    places_m = rng.choice(tracker.fingerprints_.positions_m, 60) + rng.uniform(-0.1, 0.1, (60, 2))
    points_m = np.repeat(np.column_stack([places_m, np.full(60, 1.2)]), 50, axis=0)
    scans = scan_table(trace_points(site, points_m), rng=rng).assign(walk=np.arange(3000) // 50)
    assert 0.85 <= error_summary(with_errors(scans, tracker.locate(scans)))["within_radius"] <= 0.97
