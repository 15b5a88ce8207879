"""Polarisation matrices, against traces in each polarisation and against a slab's own coefficients."""

from dataclasses import replace

import numpy as np
import pytest

import raytrace
from scenes import Antenna, parse_slab
from tests.raytrace import rooms


@pytest.mark.parametrize(
    ("sent", "received"), [("vertical", "horizontal"), ("slant45", "lhcp"), ("1/0.5j", "v")]
)
def test_the_matrix_gives_each_path_s_gain_in_other_polarisations(sent, received):
    surfaces, points_m = rooms.random_building(np.random.default_rng(3))
    antenna = Antenna(polarisation="rhcp", tilt_deg=20)
    keys = {"reflections": 1, "rx_antenna": "dipole,roll=30"}
    paths, matrices = raytrace.polarised_paths(
        rooms.site(surfaces, points_m[0], antenna, dynamic_range=30, **keys), points_m[1:4]
    )
    keys["rx_antenna"] += f",polarisation={received}"
    other = rooms.paths(surfaces, points_m[0], points_m[1:4], replace(antenna, polarisation=sent), **keys)
    other = paths[["point", "length_m"]].merge(other)
    found = matrices @ Antenna(polarisation=sent).field @ Antenna(polarisation=received).field
    assert paths.diffractions.any()
    np.testing.assert_allclose(found, rooms.amplitudes(other), atol=1e-6 * abs(matrices).max())


def test_a_floor_bounce_has_the_slab_s_two_coefficients_and_no_cross_terms():
    floor = rooms.level([(-50, -50), (50, -50), (50, 50), (-50, 50)], 0, "concrete:0.2")
    site = rooms.site([floor], (0, 0, 2), reflections=1, diffractions=0)
    _, (direct, bounce) = raytrace.polarised_paths(site, [(3, 0, 2)])
    te, tm = raytrace.slab_response(parse_slab("concrete:0.2"), 2.4e9, [0.8]).reflected.ravel()
    # Seen from the other end, φ points the other way.
    np.testing.assert_allclose(direct / rooms.free_space(3), [[1, 0], [0, -1]], atol=1e-5)
    np.testing.assert_allclose(abs(bounce / rooms.free_space(5)), [[abs(tm), 0], [0, abs(te)]], atol=1e-3)
