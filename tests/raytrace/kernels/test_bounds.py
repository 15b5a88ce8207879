"""Power bounds and the Z-buffer only save time: without them the paths are the same, to the last digit."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import raytrace
from raytrace.engine.tracer import Tracer
from scenes import Building, Surface, generate_office, load_site, parse_slab
from scenes.radio.antenna_files import parse_antenna
from tests.raytrace import rooms


@pytest.mark.parametrize("diffractions", [0, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_power_bounds_lose_no_path_in_random_buildings(seed, diffractions):
    surfaces, (ap_m, *points_m) = rooms.random_building(np.random.default_rng(100 + seed))
    site = rooms.site(
        surfaces, ap_m, diffractions=diffractions, dynamic_range=25 + 10 * seed, floor_dbm=-70 - 10 * seed
    )
    pruned = raytrace.trace_paths(site, points_m)
    assert pruned.point.nunique() > len(points_m) / 2
    assert pruned.reflections.max() > 1 and pruned.diffractions.max() == diffractions
    pd.testing.assert_frame_equal(pruned, raytrace.trace_paths(site, points_m, prune=False))


@pytest.mark.parametrize("name", ["office", "polytechnic"])
def test_power_bounds_lose_no_path_on_a_patch_of_grid(name):
    site = load_site(name, reflections=3, floor_dbm=-85)
    site = replace(site, aps=site.aps[::4])
    corner_m = np.array(site.aps[1].position_m) * (1, 1, 0) + (2, 3, 1.2)
    points_m = corner_m + 0.4 * np.array([(x, y, 0) for x in range(12) for y in range(12)])
    pruned = raytrace.trace_paths(site, points_m)
    assert pruned.diffractions.sum() > 1000
    pd.testing.assert_frame_equal(pruned, raytrace.trace_paths(site, points_m, prune=False))


MAKE_UPS = [
    "brick",
    "stud_wall",
    "glass",
    "double_glazing",
    "concrete:0.1",
    "wood",
    "4dB",
    "metal",
    "glass:0.01+brick:0.1",
]
ANTENNAS = [
    "isotropic",
    "isotropic,polarisation=h",
    "dipole,tilt=20",
    "sector,polarisation=slant45",
    "ceiling_omni",
]


@pytest.mark.parametrize("seed", range(10))
def test_the_z_buffer_loses_no_path_on_turned_floors_of_mixed_walls(seed):
    rng = np.random.default_rng(seed)
    site = generate_office(34, 26, rng, storeys=1 + (seed % 4 == 3), floor_dbm=rng.uniform(-110, -70))
    turn = Rotation.from_euler("z", rng.uniform(0, 6) * (seed > 1))
    surfaces = [
        Surface(
            turn.apply(s.outline_m.copy()),
            parse_slab(rng.choice(MAKE_UPS)) if s.is_wall and seed % 2 else s.slab,
        )
        for s in site.building.surfaces
    ]
    if seed % 5 == 4:  # A ramp, which turns polarisation
        surfaces.append(
            Surface(turn.apply([(9, 9, 0), (20, 9, 0), (20, 13, 3), (9, 13, 3)]), parse_slab("glass"))
        )
    ap = site.aps[rng.integers(len(site.aps))]
    ap = replace(ap, position_m=tuple(turn.apply(ap.position_m)), antenna=parse_antenna(ANTENNAS[seed // 2]))
    settings = site.settings.updated(
        reflections=3,
        rx_antenna=ANTENNAS[seed % 3],
        frequency=rng.choice([2.4e9, 5.2e9]),
        diffracted_reflections=1 + (seed == 2),
    )
    site = replace(
        site, building=Building(tuple(surfaces), site.building.storeys), aps=(ap,), settings=settings
    )
    top_m = 3.0 * len(site.building.storeys)
    points_m = turn.apply(rng.uniform((-1, -1, 0.1), (35, 27, top_m), (320, 3)))
    pruned = raytrace.trace_paths(site, points_m)
    assert len(pruned) > 1000
    pd.testing.assert_frame_equal(pruned, raytrace.trace_paths(site, points_m, prune=False), check_exact=True)


def test_the_z_buffer_keeps_the_tree_of_a_large_floor_small():
    site = generate_office(
        70, 70, np.random.default_rng(0), reflections=3, diffractions=0, floor_dbm=-90, dynamic_range=np.inf
    )
    site = replace(site, aps=site.aps[:1])
    pruned, whole = (
        len(Tracer(site, np.ones((1, 3)), prune=prune).source(0).listing.tree.beams)
        for prune in (True, False)
    )
    assert pruned < whole / 5


def test_the_z_buffer_loses_no_double_diffraction():
    site = generate_office(16, 15, np.random.default_rng(1), diffractions=2, dynamic_range=50)
    site, points_m = (
        replace(site, aps=site.aps[:1]),
        np.random.default_rng(1).uniform(0.2, (16, 15, 2), (40, 3)),
    )
    pruned = raytrace.trace_paths(site, points_m)
    assert (pruned.diffractions == 2).sum() > 500
    pd.testing.assert_frame_equal(pruned, raytrace.trace_paths(site, points_m, prune=False), check_exact=True)


@pytest.mark.parametrize("seed", range(8))
def test_bounds_lose_no_path_between_storeys_with_stairwells_and_slanted_trim(seed):
    rng = np.random.default_rng(seed)
    site = generate_office(
        24, 18, rng, storeys=3, reflections=3, floor_dbm=rng.uniform(-110, -80), dynamic_range=20
    )
    turn = Rotation.from_euler("z", rng.uniform(0, 6) * (seed % 2))
    surfaces = []
    for s in site.building.surfaces:
        corner_m = (*rng.uniform(1, (15, 10)), s.outline_m[0, 2])
        wells_m = () if s.is_wall else (corner_m + np.array([(0, 0, 0), (7, 0, 0), (5, 6, 0), (0, 4, 0)]),)
        slab = parse_slab(rng.choice(MAKE_UPS[:3] if s.is_wall else ["concrete", "wood:0.1", "metal"]))
        surfaces.append(Surface(s.outline_m, slab, wells_m))
    for x_m in (6, 12, 18):  # Under the middle storey's ceiling, or on its floor
        z_m = 5.2 if seed % 4 < 2 else 3.0
        trim_m = np.array(
            [(x_m, 1, z_m), (x_m + 5, 17, z_m), (x_m + 5.7, 17, z_m + 0.8), (x_m + 0.7, 1, z_m + 0.8)]
        )
        surfaces.append(Surface(trim_m, parse_slab("glass:0.015")))
    building = Building(
        tuple(rooms.moved(surfaces, lambda m: turn.apply(np.array(m)))), site.building.storeys
    )
    position_m = tuple(turn.apply(rng.uniform((1, 1, 4), (23, 17, 5))))
    ap = replace(site.aps[0], position_m=position_m, antenna=parse_antenna(ANTENNAS[seed // 3]))
    site = replace(site, building=building, aps=(ap,))
    points_m = turn.apply(rng.uniform((-1, -1, 0.1), (25, 19, 9), (320, 3)))
    pruned = raytrace.trace_paths(site, points_m)
    assert len(pruned) > 1000
    pd.testing.assert_frame_equal(pruned, raytrace.trace_paths(site, points_m, prune=False), check_exact=True)


@pytest.mark.parametrize("dynamic_range", [0, 30])
def test_strong_links_get_a_smaller_tree_and_the_same_paths(dynamic_range):
    site = load_site("office", reflections=3, dynamic_range=dynamic_range)
    site = replace(site, aps=site.aps[4:5])
    near_m = site.aps[0].position_m + np.array([(3.0, 1.0, -1.0), (-1.0, 2.0, -1.5)])
    with_far_m = np.vstack([near_m, (9e4, 0, 1)])  # That one hears nothing, which keeps the floor down.
    near, with_far = (len(Tracer(site, m).source(0).listing.tree.beams) for m in (near_m, with_far_m))
    assert near < with_far
    paths = raytrace.trace_paths(site, near_m)
    assert set(paths.point) == {0, 1}
    pd.testing.assert_frame_equal(paths, raytrace.trace_paths(site, with_far_m))
