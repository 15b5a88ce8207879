"""Small scenes in which rays meet joints, corners and planes exactly."""

import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import raytrace
from scenes import Antenna, Building, Storey, Surface, load_site, parse_slab
from scenes.radio.antenna_files import parse_antenna
from tests.raytrace import rooms


def test_free_space_at_ten_metres():
    (path,) = rooms.paths([], (0, 0, 0), [(10, 0, 0)]).itertuples()
    assert path.gain_db == pytest.approx(-60.052, abs=1e-3)
    assert path.delay_ns == pytest.approx(33.3564, abs=1e-4)
    assert np.exp(1j * path.phase_rad) == pytest.approx(np.exp(-10j * rooms.WAVENUMBER_PER_M), abs=1e-8)


def box_image_lengths_m(size_m, ap_m, point_m, reflections):
    cells = np.array([c for c in product(range(-4, 5), repeat=3) if np.abs(c).sum() <= reflections])
    images_m = cells * size_m + np.where(cells % 2, np.subtract(size_m, ap_m), ap_m)
    return np.sort(np.linalg.norm(images_m - point_m, axis=1))


@pytest.mark.parametrize(("reflections", "count"), list(enumerate([1, 7, 25, 63, 129])))
@pytest.mark.parametrize(
    ("ap_m", "point_m"),
    [
        ((1.13, 0.91, 2.17), (3.71, 2.83, 1.29)),
        ((1, 1, 2), (3, 3, 1.2)),  # On a diagonal, so that double reflections land in the corner
        ((1, 1, 1), (2, 2, 2)),  # and triple ones too
        ((2.5, 2, 2.5), (2.5, 2, 1)),  # Straight down, in the middle
        ((1, 2, 1.5), (4, 2, 1.5)),
    ],
)
def test_a_box_has_one_path_per_image(ap_m, point_m, reflections, count):
    found = rooms.paths(rooms.box(5, 4, 3, "concrete"), ap_m, [point_m], reflections=reflections)
    assert len(found) == count
    np.testing.assert_allclose(
        found.length_m, box_image_lengths_m((5, 4, 3), ap_m, point_m, reflections), atol=1e-9
    )


def test_results_do_not_depend_on_batch_order_threads_or_process(tmp_path):
    rng = np.random.default_rng(3)
    points_m = rng.uniform((0, 0, 0.5), (28.8, 28.8, 2.5), (200, 3))
    office = load_site("office")
    one, two = (
        type(office)(office.building, office.aps[3:5], office.settings.updated(threads=n)) for n in (1, 2)
    )
    together = raytrace.trace_points(one, points_m)
    order = rng.permutation(200)
    assert raytrace.trace_points(two, points_m[order]).equals(together.isel(point=order))
    for row in range(0, 200, 8):
        assert raytrace.trace_points(two, points_m[row]).equals(together.isel(point=[row]))
    np.save(tmp_path / "points.npy", points_m)
    script = (
        "import sys, numpy, raytrace, scenes; points = numpy.load(sys.argv[1]);"
        "numpy.save(sys.argv[1], raytrace.trace_points(scenes.load_site('office'), points).coherent_power)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "points.npy"], check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "points.npy")[3:5], together.coherent_power)


def test_a_map_cell_equals_a_point_query():
    site = load_site("office", spacing=1.8)
    radio_map = raytrace.trace_map(site)
    cells = [(0, 0), (3, 11), (15, 7)]
    points = raytrace.trace_points(site, [(radio_map.x[x], radio_map.y[y], 1.2) for x, y in cells])
    for name, (point, (x, y)) in product(points.data_vars, enumerate(cells)):
        np.testing.assert_array_equal(radio_map[name][:, 0, y, x], points[name][:, point])


@pytest.mark.parametrize(
    "lines_m",
    [
        [[(-3, 0), (0, 0), (3, 0)]],
        [[(-3, 0), (3, 0)], [(3, 0), (-3, 0)]],
        [[(-3, 0), (1, 0)], [(-1, 0), (3, 0)]],
        [[(-3, 0), (-0.0002, 0)], [(0.0002, 0.0003), (3, 0.0003)]],
    ],
)
def test_joined_and_doubled_walls_are_one_wall(lines_m):
    ends_m = (-1, 2, 1.5), [(1, 2, 1.5), (1, -2, 1.5)]
    found = rooms.paths([wall for line_m in lines_m for wall in rooms.walls(line_m, "brick")], *ends_m)
    whole = rooms.paths(rooms.walls([(-3, 0), (3, 0)], "brick"), *ends_m)
    optics = found[found.diffractions == 0]
    assert list(zip(optics.point, optics.reflections, optics.transmissions, strict=True)) == [
        (0, 0, 0),
        (0, 1, 0),
        (1, 0, 1),
    ]
    np.testing.assert_allclose(found.gain_db, whole.gain_db, atol=0.01)


def aligned_box(material, turn_deg, digits):
    """A triangulated box with a partition, and receivers in line with its corners, joints and diagonals."""
    quads = [*rooms.box(4, 4, 3, material), *rooms.walls([(3, 0), (3, 4)], material)]
    triangles = [Surface(q.outline_m[list(half)], q.slab) for q in quads for half in ((0, 1, 2), (0, 2, 3))]
    ap_m = np.array([2, 2, 1.5])
    targets_m = np.array(list(product((0, 1, 2, 3, 4), (0, 1, 2, 4), (0, 0.75, 1.5, 3))))
    targets_m = targets_m[((targets_m == 0) | (targets_m == (4, 4, 3))).any(axis=1)]
    turn = Rotation.from_euler("zx", [turn_deg, turn_deg / 4], degrees=True)
    points_m = np.concatenate([ap_m + (targets_m - ap_m) * scale for scale in (1.5, 2, 3)])
    surfaces = rooms.moved(triangles, lambda corners_m: turn.apply(corners_m.copy()).round(digits))
    return surfaces, turn.apply(ap_m), turn.apply(points_m), np.tile(targets_m[:, 0], 3)


@pytest.mark.parametrize(("turn_deg", "digits"), [(0, 15), (23, 15), (23, 6), (41, 4)])
def test_a_closed_metal_box_does_not_leak(turn_deg, digits):
    surfaces, ap_m, points_m, _ = aligned_box("metal", turn_deg, digits)
    assert rooms.paths(surfaces, ap_m, points_m, diffractions=2).empty


@pytest.mark.parametrize(("turn_deg", "digits"), [(0, 15), (23, 15), (23, 6), (41, 4)])
def test_a_brick_box_is_crossed_once(turn_deg, digits):
    surfaces, ap_m, points_m, exit_x_m = aligned_box("brick", turn_deg, digits)
    crossed = rooms.paths(surfaces, ap_m, points_m, reflections=0, diffractions=0).transmissions
    assert len(crossed) == len(points_m)
    assert (crossed[exit_x_m < 3] == 1).all()
    assert (crossed[exit_x_m > 3] == 2).all()
    assert crossed[exit_x_m == 3].isin([1, 2]).all()  # Through the T-joint: as on one side or the other


@pytest.mark.parametrize(
    ("ap_m", "point_m"),
    [
        ((2, 1.5, 2.6), (2, 1.5, 1.2)),  # Under the AP
        ((2, 1.5, 1.2), (13, 1.5, 1.2)),  # Head-on through a wall
        ((1, 4, 1.2), (9, 4, 1.2)),  # Along the partition
    ],
)
def test_special_directions_are_continuous_with_their_neighbours(ap_m, point_m):
    surfaces = rooms.box(10, 7, 3, "brick") + rooms.walls([(3, 4), (7, 4)], "brick")
    near_m = point_m + 1e-4 * np.array([(0, 0, 0), (1, 1, 0), (-1, 1, 0), (1, -1, 0), (-1, -1, 0)])
    found = raytrace.trace_points(rooms.site(surfaces, ap_m, reflections=1, diffractions=0), near_m).isel(
        ap=0
    )
    assert np.isfinite(found.drop_vars("second_delay").to_array()).all()
    assert np.ptp(found.rssi.values) < 0.01
    assert np.ptp(found.first_arrival.values) < 0.01


@pytest.mark.parametrize(
    ("given_m", "mounted_m"),
    [
        ((0, 2, 2), (0.001, 2, 2)),
        ((2, 4.0004, 2), (2, 3.999, 2)),
        ((2, 2, 3), (2, 2, 2.999)),
        ((2, 2, 0), (2, 2, 0.001)),
        ((5, 4, 3), (4.999, 3.999, 2.999)),
        ((0.04, 2, 2), (0.04, 2, 2)),  # Within the wall's thickness, but not on its plane
    ],
)
def test_an_ap_on_a_surface_is_mounted_inside(given_m, mounted_m):
    found = rooms.paths(rooms.box(5, 4, 3, "concrete"), given_m, [(3, 1, 1)], vertices=True)
    np.testing.assert_allclose(found.vertices_m[0][0], mounted_m, atol=1e-9)


def test_an_ap_on_the_inner_wall_of_an_l_faces_indoors():
    ring_m = [(0, 0), (20, 0), (20, 4), (4, 4), (4, 20), (0, 20), (0, 0)]
    found = rooms.paths(rooms.walls(ring_m, "concrete"), (12, 4, 2), [(12, 2, 1)], reflections=0)
    assert found.transmissions[0] == 0


def test_an_ap_high_on_the_wall_of_a_tall_storey_is_mounted_by_that_storey():
    hall = rooms.walls([(0, 0), (20, 0), (20, 4), (4, 4), (4, 20), (0, 20), (0, 0)], "concrete", top_m=9)
    loft = rooms.walls([(0, 0), (20, 0), (20, 20), (0, 20), (0, 0)], "concrete", bottom_m=9, top_m=12)
    site = rooms.site([], (12, 4, 8.5), reflections=0)
    site = replace(site, building=Building((*hall, *loft), (Storey(1, 9, 3), Storey(0, 0, 9))))
    assert raytrace.trace_paths(site, [(12, 2, 1)]).transmissions[0] == 0


@pytest.mark.parametrize("diffractions", [0, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_swapping_the_ends_gives_the_same_channel(seed, diffractions):
    surfaces, (a_m, b_m, *_) = rooms.random_building(np.random.default_rng(20 + seed))
    antennas = ["dipole,tilt=30,polarisation=slant45", "sector,azimuth=50,roll=20,polarisation=rhcp"]
    there, back = (
        rooms.paths(
            surfaces,
            ap_m,
            [point_m],
            parse_antenna(tx),
            rx_antenna=rx,
            diffractions=diffractions,
            vertices=True,
        )
        for ap_m, point_m, (tx, rx) in ((a_m, b_m, antennas), (b_m, a_m, antennas[::-1]))
    )
    assert there.diffractions.max() == diffractions
    assert list(there.mechanisms) == [letters[::-1] for letters in back.mechanisms]
    np.testing.assert_allclose(there.delay_ns, back.delay_ns, atol=1e-6)
    np.testing.assert_allclose(rooms.amplitudes(there), rooms.amplitudes(back), rtol=1e-3, atol=1e-12)


def test_swapping_the_ends_on_a_diagonal_gives_the_same_channel():
    ends_m = (1, 1, 2), (3, 3, 1)
    there, back = (
        rooms.paths(rooms.box(4, 4, 3, "brick"), a_m, [b_m]) for a_m, b_m in (ends_m, ends_m[::-1])
    )
    np.testing.assert_allclose(rooms.fields(there), rooms.fields(back), rtol=1e-4)


def pillar(cuts, flip):
    """A 0.6 m metal pillar whose faces are each cut into 2 x cuts² triangles."""
    triangles = []
    for face in rooms.box(0.6, 0.6, 3, "metal"):
        corner_m, (right_m, _, up_m) = face.outline_m[0], (face.outline_m[1:] - face.outline_m[0]) / cuts
        for i, j, half in product(
            range(cuts), range(cuts), ([(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)])
        ):
            outline_m = corner_m + np.add(half, (i, j)) @ [right_m, up_m]
            triangles.append(
                Surface(outline_m[::-1] if flip and (i + j) % 2 == 0 else outline_m, parse_slab("metal"))
            )
    return triangles


@pytest.mark.parametrize(
    ("cuts", "flip", "turn_deg", "shift_m"),
    [(10, False, 0, 0), (1, True, 0, 0), (1, False, 23, 0), (10, True, 23, (500_000, 4_500_000, 0))],
)
def test_a_pillar_is_the_same_however_it_is_drawn(cuts, flip, turn_deg, shift_m):
    def move(points_m):
        return Rotation.from_euler("z", turn_deg, degrees=True).apply(np.array(points_m)) + shift_m

    ap_m, angles_rad = (-3, 0.1, 2), np.linspace(0.1, 6.2, 23)
    points_m = np.column_stack([2 * np.cos(angles_rad), 2 * np.sin(angles_rad), np.full(23, 1.2)])
    plain = rooms.paths(pillar(1, False), ap_m, points_m)
    found = rooms.paths(rooms.moved(pillar(cuts, flip), move), move(ap_m), move(points_m))
    assert plain.diffractions.sum() > 23
    columns = ["point", "reflections", "diffractions", "length_m"]
    pd.testing.assert_frame_equal(found[columns], plain[columns], atol=1e-6)
    np.testing.assert_allclose(rooms.amplitudes(found), rooms.amplitudes(plain), rtol=1e-3)


def test_concrete_costs_its_loss_once_and_adds_its_delay():
    (path,) = rooms.paths(
        rooms.walls([(5, -9), (5, 9)], "concrete:0.2"), (0, 0, 1), [(10, 0, 1)], diffractions=0
    ).itertuples()
    assert path.gain_db == pytest.approx(-60.052 - 14.57, abs=0.01)
    assert path.delay_ns - 33.3564 == pytest.approx(0.86, abs=0.01)


@pytest.mark.parametrize("material", ["metal", "brick"])
@pytest.mark.parametrize("corners_m", [[(0, 0), (5, 0)], [(0, -5), (0, 0), (5, 0)]])
def test_boundaries_edges_and_the_ap_itself_are_finite_and_passive(corners_m, material):
    points_m = [
        (2, -2, 1.5),
        (-1, -1, 1.5),
        (2, 2, 1.5),
        (-0.001, 0, 1.5),
        (0, 0.001, 1.5),
        (0, 0, 1.5),
        (0, 0, 4),
        (-2, 2, 1.5),
    ]
    site = rooms.site(rooms.walls(corners_m, material), (-2, 2, 1.5), Antenna(), diffractions=2)
    table, found = raytrace.trace_paths(site, points_m), raytrace.trace_points(site, points_m)
    assert np.isfinite(table.drop(columns="ap").to_numpy()).all()
    assert set(table.point) >= {1, 2, 3, 4, 6, 7}
    assert found.rssi.max() < 20
    assert found.coherent_power.max() < 20
