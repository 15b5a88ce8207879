"""Maps: their features, their grid, their file, and runs that are interrupted or spread over a cluster."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import raytrace
from raytrace.maps.mapfile import Cell
from scenes import AccessPoint, InputError, load_site
from scenes.radio.features import FEATURES
from tests.raytrace import rooms


@pytest.fixture(scope="module")
def office():
    return load_site("office", spacing=0.8, reflections=2)


@pytest.fixture(scope="module")
def office_map(office):
    return raytrace.trace_map(office)


def test_features_follow_from_the_path_list(office):
    points_m = np.random.default_rng(0).uniform((0, 0, 0.5), (28, 28, 2), (6, 3))
    features = raytrace.trace_points(office, points_m)
    for (ap, point), link in raytrace.trace_paths(office, points_m).groupby(["ap", "point"]):
        gains, delays_ns = 10 ** (link.gain_db / 10), np.sort(link.delay_ns)
        centre_ns, strongest = np.average(link.delay_ns, weights=gains), link.loc[link.gain_db.idxmax()]
        expected = {
            "rssi": 20 + 10 * np.log10(gains.sum()),
            "coherent_power": 20 + rooms.decibels(rooms.amplitudes(link).sum()),
            "first_arrival": delays_ns[0],
            "range": delays_ns[0] * 1e-9 * rooms.LIGHT_M_PER_S,
            "delay": delays_ns.mean() - delays_ns[0],
            "weighted_delay": centre_ns - delays_ns[0],
            "second_delay": delays_ns[1] - delays_ns[0],
            "delay_spread": np.sqrt(np.average((link.delay_ns - centre_ns) ** 2, weights=gains)),
            "aoa": strongest.aoa_azimuth_deg,
            "bearing": strongest.aod_azimuth_deg,
            "aoa_elevation": strongest.aoa_elevation_deg,
            "line_of_sight": (link.reflections + link.transmissions + link.diffractions == 0).any(),
            "path_count": len(link),
        }
        assert expected.keys() == FEATURES.keys()
        for name, value in expected.items():
            assert features[name].sel(ap=ap, point=point).item() == pytest.approx(float(value), abs=1e-4), (
                name
            )


def test_an_unheard_link_is_nan_with_no_paths():
    features = raytrace.trace_points(rooms.site(rooms.box(4, 4, 3, "metal"), (2, 2, 2)), [(9, 9, 1)])
    assert features.path_count.item() == features.line_of_sight.item() == 0
    assert features.drop_vars(["path_count", "line_of_sight"]).to_array().isnull().all()


def test_without_wall_delay_delays_follow_length_alone(office):
    paths = raytrace.trace_paths(
        replace(office, settings=office.settings.updated(wall_delay=False)), [(20, 20, 1)]
    )
    np.testing.assert_allclose(paths.delay_ns, paths.length_m / rooms.LIGHT_M_PER_S * 1e9, rtol=1e-12)


def test_cells_are_centred_and_marked():
    ring_m = [(0, 0), (9.2, 0), (9.2, 4), (4, 4), (4, 9), (0, 9), (0, 0)]
    surfaces = rooms.walls(ring_m, "brick") + rooms.walls([(0, 2.4), (4, 2.4)], "concrete:0.3")
    radio_map = raytrace.trace_map(rooms.site(surfaces, (2, 1, 2), spacing=1.0, reflections=0))
    np.testing.assert_allclose(radio_map.x, 0.1 + np.arange(10))
    np.testing.assert_allclose(radio_map.y, 0.5 + np.arange(9))
    x_m, y_m = np.meshgrid(radio_map.x, radio_map.y)
    expected = np.where((x_m > 4) & (y_m > 4), Cell.OUTSIDE, Cell.FREE)
    expected[(y_m == 2.5) & (x_m < 4.2)] = Cell.WALL
    np.testing.assert_array_equal(radio_map.cell[0], expected)


@pytest.mark.parametrize("floor_dbm", [-110, -40, 50])
def test_a_streamed_map_equals_one_in_memory_and_xarray_reads_it(tmp_path, floor_dbm):
    site = load_site("office", spacing=0.2, reflections=0, diffractions=0, floor_dbm=floor_dbm)
    raytrace.write_map(site, tmp_path / "map.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "map.nc"), raytrace.trace_map(site))
    assert [path.name for path in tmp_path.iterdir()] == ["map.nc"]


def interrupt_at(stop):
    def progress(done, total):
        if done == stop:
            raise KeyboardInterrupt

    return progress


def test_an_interrupted_run_keeps_the_old_file_and_resumes(tmp_path, office, office_map):
    output, counts, notes = tmp_path / "map.nc", [], []
    output.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        raytrace.write_map(office, output, progress=interrupt_at(9))
    assert output.read_text() == "old"
    raytrace.write_map(office, output, progress=lambda done, _: counts.append(done), notify=notes.append)
    assert counts == list(range(10, 19))
    assert notes == ["Resuming: 50% was traced before"]
    xr.testing.assert_identical(raytrace.load_map(output), office_map)


@pytest.mark.parametrize("change", [{"reflections": 1}, {"material": {"*": "glass"}}, {"height": 1.0}])
def test_a_changed_job_does_not_resume(tmp_path, office, office_map, change):
    with pytest.raises(KeyboardInterrupt):
        changed = load_site("office", **{"spacing": 0.8, "reflections": 2} | change)
        raytrace.write_map(changed, tmp_path / "map.nc", progress=interrupt_at(5))
    raytrace.write_map(office, tmp_path / "map.nc")
    xr.testing.assert_identical(raytrace.load_map(tmp_path / "map.nc"), office_map)


def test_two_runs_cannot_write_one_map(tmp_path, office):
    def start_another(done, total):
        with pytest.raises(InputError, match="another run"):
            raytrace.write_map(office, tmp_path / "map.nc")

    raytrace.write_map(replace(office, aps=office.aps[:1]), tmp_path / "map.nc", progress=start_another)
    assert raytrace.load_map(tmp_path / "map.nc").sizes["ap"] == 1


def test_a_large_job_gets_an_estimate(tmp_path):
    notes = []
    raytrace.write_map(
        load_site("office", spacing=0.16, reflections=0, diffractions=0),
        tmp_path / "m.nc",
        notify=notes.append,
    )
    assert len(notes) == 1
    assert notes[0].startswith("291,600 links: about ")


def test_other_files_and_newer_maps_are_refused_by_name(tmp_path, office_map):
    office_map.assign_attrs(rayprint_format=7).to_netcdf(tmp_path / "newer.nc")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "newer.nc").read_bytes()[:5000])
    for name, cause in (
        ("newer", "map format 7"),
        ("other", "not a radio map"),
        ("cut", "damaged"),
        ("none", "no such"),
    ):
        with pytest.raises(InputError, match=rf"{name}\.nc.*{cause}"):
            raytrace.load_map(tmp_path / f"{name}.nc")


def test_each_ap_has_its_own_frequency_and_power():
    site = rooms.site([], (0, 0, 0))
    site = replace(site, aps=(AccessPoint("a", (0, 0, 0)), AccessPoint("b", (0, 0, 0), 4.8e9, 10.0)))
    np.testing.assert_allclose(
        raytrace.trace_points(site, [(10, 0, 0)]).rssi[:, 0], [-40.052, -56.073], atol=1e-3
    )


def test_a_cluster_gives_the_same_map_even_if_a_worker_is_killed(office, office_map):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with raytrace.use_cluster(cluster.scheduler_address):
            xr.testing.assert_identical(raytrace.trace_map(office), office_map)
        processes = list(client.run(os.getpid).values())
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        def kill_one(done, total):
            if done == 1:
                os.kill(processes[0], signal.SIGKILL)

        with raytrace.use_cluster(client):
            xr.testing.assert_identical(raytrace.trace_map(office, progress=kill_one), office_map)
        assert processes[0] not in client.run(os.getpid).values()
