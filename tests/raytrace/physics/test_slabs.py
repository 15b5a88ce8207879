"""Slabs against published losses and the transfer-matrix package `tmm`."""

import numpy as np
import pytest
import tmm

import raytrace
from scenes import Antenna, InputError, Layer, Material, Settings, Slab, load_site, parse_slab
from tests.raytrace import rooms


def traced_losses_db(slab, frequency_hz, angle_deg, polarisation):
    """Through and reflected, from the tracer. For an upright wall and a level ray, vertical is TE."""
    wall = rooms.Surface.wall((0, -900), (0, 900), slab)  # Its front faces +x.
    x_m, y_m = 5 * np.cos(np.radians(angle_deg)), 5 * np.sin(np.radians(angle_deg))
    settings = {
        "frequency": frequency_hz,
        "diffractions": 0,
        "rx_antenna": f"isotropic,polarisation={polarisation}",
    }
    points_m = [(-x_m, y_m, 1), (2 * x_m, 2 * y_m, 1)]
    paths = rooms.paths([wall], (x_m, -y_m, 1), points_m, Antenna(polarisation=polarisation), **settings)
    paths = paths[paths.transmissions + paths.reflections == 1]
    return (
        rooms.decibels(rooms.LIGHT_M_PER_S / frequency_hz / (4 * np.pi * paths.length_m)) - paths.gain_db
    ).tolist()


@pytest.mark.parametrize(
    ("make_up", "frequency_hz", "expected_db"),
    [
        ("concrete:0.2", 2.4e9, (14.57, 18.26, 14.20, 7.87)),
        ("concrete:0.2", 5.2e9, (25.39, 30.05, 25.95, 8.11)),
        ("brick:0.12", 2.4e9, (3.53, 7.46, 3.05, 9.69)),
        ("glass:0.006", 5.2e9, (3.33, 7.89, 0.49, 2.87)),
        ("stud_wall", 2.4e9, (0.80, 9.40, 0.56, 17.13)),
    ],
)
def test_common_walls_have_their_known_losses(make_up, frequency_hz, expected_db):
    head_on, te, tm = (
        traced_losses_db(parse_slab(make_up), frequency_hz, *case)
        for case in ((0, "v"), (60, "v"), (60, "h"))
    )
    np.testing.assert_allclose([head_on[0], te[0], tm[0], head_on[1]], expected_db, atol=0.02)


@pytest.mark.parametrize("seed", range(25))
def test_random_stacks_match_tmm(seed):
    rng = np.random.default_rng(seed)
    layers = [
        Layer(
            Material("m", rng.uniform(1, 8), rng.uniform(0, 0.1) * rng.integers(2)), rng.uniform(0.002, 0.12)
        )
        for _ in range(rng.integers(1, 6))
    ]
    frequency_hz = rng.uniform(0.9e9, 7e9)
    indices = [1, *(np.sqrt(layer.material.complex_permittivity(frequency_hz)).conj() for layer in layers), 1]
    thicknesses_m = [np.inf, *(layer.thickness_m for layer in layers), np.inf]
    for angle_deg in rng.uniform(0, 88, 2):
        response = raytrace.slab_response(Slab(tuple(layers)), frequency_hz, np.cos(np.radians(angle_deg)))
        for part, (ours, theirs) in enumerate(zip("vh", "sp", strict=True)):
            peer = tmm.coh_tmm(
                theirs, indices, thicknesses_m, np.radians(angle_deg), rooms.LIGHT_M_PER_S / frequency_hz
            )
            expected_db = -rooms.decibels([peer["t"], peer["r"]])
            np.testing.assert_allclose(
                -rooms.decibels([*response.through[part], *response.reflected[part]]), expected_db, atol=1e-6
            )
            np.testing.assert_allclose(
                traced_losses_db(Slab(tuple(layers)), frequency_hz, angle_deg, ours), expected_db, atol=0.02
            )


def test_a_thick_mirror_reflects_from_its_near_face():
    thick, thin = (
        rooms.paths(rooms.walls([(x_m, -9), (x_m, 9)], make_up), (3, 0, 1), [(5, 0, 1)], diffractions=0).iloc[
            1
        ]
        for x_m, make_up in ((0, "metal:0.2"), (0.1, rooms.FOIL))
    )
    assert thick.length_m == pytest.approx(8.0)
    assert thick.delay_ns == pytest.approx(thin.delay_ns, abs=1e-3)
    assert thick.phase_rad == pytest.approx(thin.phase_rad, abs=0.01)


def test_no_delay_falls_below_the_straight_line_time():
    paths = rooms.paths(
        rooms.walls([(0, -9), (0, 9)], "concrete:0.5"), (0.01, 0, 1), [(4, 1, 1)], diffractions=0
    )
    assert paths.reflections.tolist() == [0, 1]
    np.testing.assert_allclose(paths.delay_ns, paths.length_m[0] / rooms.LIGHT_M_PER_S * 1e9)


def test_a_wall_known_by_its_loss_costs_that_at_any_angle():
    for angle_deg in (0, 70):
        assert traced_losses_db(parse_slab("6.5 dB"), 2.4e9, angle_deg, "h") == pytest.approx([6.5], abs=1e-5)


def test_a_site_defines_its_own_materials():
    own = {
        "Aerated block": {"permittivity": 2.0, "conductivity": 0.01},
        "party": {"layers": ["aerated_block:0.1", "air:0.05"]},
    }
    named = Settings().updated(materials=own | {"lift": {"loss_db": 30}}).named_slabs()
    block = Material("aerated_block", 2.0, 0.01)
    assert parse_slab("party", named).layers[0] == Layer(block, 0.1)
    assert parse_slab("lift", named) == Slab(loss_db=30)
    assert str(parse_slab("stud_wall:0.15")) == "plasterboard:0.0125+air:0.125+plasterboard:0.0125"


def test_a_material_far_outside_its_range_is_an_error_and_just_outside_an_assumption():
    with pytest.raises(InputError, match=r"floorboard is known from 50 to 100 GHz, not at 2\.4"):
        load_site("office", slabs="floorboard")
    site = load_site("office", frequency="923 MHz")
    assert any("concrete" in note and "0.923" in note for note in site.assumptions())
    assert len(raytrace.trace_paths(site, [(5, 5, 1)])) > 0
