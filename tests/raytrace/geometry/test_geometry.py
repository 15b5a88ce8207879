"""Merging surfaces: any polygons give a model, and how a building is drawn changes no result."""

import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import raytrace
from scenes import InputError, Surface, parse_slab
from tests.raytrace import rooms

SEEDS = st.integers(0, 2**32 - 1)


@settings(max_examples=60)
@given(SEEDS)
def test_crossed_repeated_and_hairline_outlines_give_finite_paths(seed):
    rng, surfaces = np.random.default_rng(seed), []
    for _ in range(8):
        corners_m = rng.integers(0, 4, (rng.integers(3, 9), 3)) + rng.choice(
            [0, 0, 1e-13, 1e-7, 9e-4, 2e-3], (1, 3)
        )
        corners_m += rng.choice([0, 0, 0, 1e-12, 1e-6, 1.1e-3], corners_m.shape)
        corners_m[:, rng.integers(3)] = rng.integers(2) + rng.choice([0, 1e-3])
        try:
            surfaces.append(
                Surface(corners_m, parse_slab(rng.choice(["brick", "glass"])), reflects=rng.random() < 0.8)
            )
        except InputError:
            continue
    paths = rooms.paths(surfaces, (2, 2, 2), rng.integers(-1, 4, (6, 3)), reflections=2)
    assert np.isfinite(paths.drop(columns="ap").to_numpy()).all()
    assert paths.point.nunique() == 6


def triangles(surface):
    axes = np.linalg.svd(surface.normal[None])[2]
    axes[2] = np.cross(surface.normal, axes[1])
    shape = shapely.Polygon(
        surface.outline_m @ axes[1:].T, [hole_m @ axes[1:].T for hole_m in surface.holes_m]
    )
    parts = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(shape)))
    foot_m = surface.normal * (surface.outline_m[0] @ surface.normal)
    return [Surface(foot_m + shapely.get_coordinates(part)[:3] @ axes[1:], surface.slab) for part in parts]


@settings(max_examples=15)
@given(SEEDS)
def test_turning_shifting_cutting_up_flipping_and_reordering_change_nothing(seed):
    rng = np.random.default_rng(seed)
    surfaces, (ap_m, *points_m) = rooms.random_building(rng)
    turn, shift_m = Rotation.from_euler("z", rng.uniform(0, 6)), rng.uniform(-1e4, 1e4, 3)

    def move(corners_m):
        return turn.apply(np.array(corners_m)) + shift_m

    pieces = rooms.moved([piece for surface in surfaces for piece in triangles(surface)], move)
    pieces = [
        Surface(p.outline_m[::-1], p.slab.flipped()) if rng.integers(2) else p
        for p in rng.permutation(pieces)
    ]
    drawn, redrawn = (
        raytrace.trace_points(rooms.site(parts, at_m, dynamic_range=30), to_m)
        for parts, at_m, to_m in ((surfaces, ap_m, points_m), (pieces, move(ap_m), move(points_m)))
    )
    for feature in ("rssi", "coherent_power", "delay", "delay_spread", "path_count"):
        np.testing.assert_allclose(redrawn[feature], drawn[feature], atol=1e-3)
