"""Small scenes, and shorthand for tracing them."""

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

import raytrace
from scenes import AccessPoint, Antenna, Building, Settings, Site, Surface, parse_slab

LIGHT_M_PER_S = 299_792_458.0
WAVELENGTH_M = LIGHT_M_PER_S / 2.4e9
WAVENUMBER_PER_M = 2 * np.pi / WAVELENGTH_M
FOIL = "metal:0.0001"  # Opaque, and too thin for its thickness to shift a phase.
NO_CUTS = {"reflections": 3, "dynamic_range": np.inf, "floor_dbm": -np.inf}


def walls(corners_m, material, bottom_m=0.0, top_m=3.0):
    slab = parse_slab(material)
    return [Surface.wall(a, b, slab, bottom_m=bottom_m, top_m=top_m) for a, b in pairwise(corners_m)]


def level(corners_m, z_m, material):
    return Surface(np.array([(x, y, z_m) for x, y in corners_m]), parse_slab(material))


def box(width_m, depth_m, height_m, material):
    ring_m = [(0, 0), (width_m, 0), (width_m, depth_m), (0, depth_m)]
    sides = walls([*ring_m, ring_m[0]], material, top_m=height_m)
    return [*sides, level(ring_m, 0, material), level(ring_m, height_m, material)]


def moved(surfaces, move):
    return [Surface(move(s.outline_m), s.slab, tuple(map(move, s.holes_m))) for s in surfaces]


def site(surfaces, ap_m, antenna=None, **settings):
    ap = AccessPoint("AP", tuple(ap_m), antenna=antenna or Antenna())
    return Site(Building(tuple(surfaces)), (ap,), Settings().updated(**NO_CUTS | settings))


def paths(surfaces, ap_m, points_m, antenna=None, *, vertices=False, **settings):
    return raytrace.trace_paths(site(surfaces, ap_m, antenna, **settings), points_m, vertices=vertices)


def amplitudes(table):
    return 10 ** (table.gain_db.to_numpy() / 20) * np.exp(1j * table.phase_rad.to_numpy())


def fields(table):
    """The total field at each point."""
    total = np.zeros(table.attrs["points"], complex)
    np.add.at(total, table.point.to_numpy(), amplitudes(table))
    return total


def free_space(distance_m):
    return WAVELENGTH_M / (4 * np.pi * distance_m) * np.exp(-1j * WAVENUMBER_PER_M * distance_m)


def decibels(ratio):
    return 20 * np.log10(np.abs(ratio))


def random_building(rng):
    """An L-shaped room under a sloping roof, with a holed partition and loose panels, turned off the axes."""
    materials = ["brick:0.1", "glass:0.008", "wood:0.04", "concrete:0.1", "glass:0.004+air:0.03+brick:0.05"]
    ring_m = np.array([(0, 0), (9, 0), (9, 4), (5, 4), (5, 8), (0, 8)]) + rng.uniform(-0.6, 0.6, (6, 2))
    roof_m = np.column_stack([ring_m, 3.2 + ring_m @ rng.uniform(0, 0.15, 2)])
    floor_m = roof_m * (1, 1, 0)
    outlines_m = [floor_m, roof_m]
    outlines_m += [np.array([floor_m[i - 1], floor_m[i], roof_m[i], roof_m[i - 1]]) for i in range(6)]
    for _ in range(3):
        notched_m = np.array([(0, 0, 0), (2, 0, 0), (2, 2, 0), (1, 0.7, 0), (0, 1.6, 0)]) - (1, 1, 0)
        outlines_m.append(Rotation.random(rng=rng).apply(notched_m) + rng.uniform((1, 1, 1), (7, 5, 2)))
    surfaces = [Surface(outline_m, parse_slab(rng.choice(materials))) for outline_m in outlines_m]
    x_m = rng.uniform(2, 4)
    partition_m = np.array([(x_m, 1, 0), (x_m, 7, 0), (x_m, 7, 2.6), (x_m, 1, 2.6)])
    window_m = np.array([(x_m, 3, 1), (x_m, 4.5, 1), (x_m, 4, 2.1)])
    surfaces.append(Surface(partition_m, parse_slab("plasterboard:0.05"), (window_m,)))
    turn = Rotation.from_euler("zx", [rng.uniform(0, 6), rng.uniform(-0.2, 0.2)])
    shift_m = rng.uniform(-30, 30, 3)

    def move(points_m):
        return turn.apply(np.array(points_m)) + shift_m

    return moved(surfaces, move), move(rng.uniform((0.7, 0.7, 0.3), (8.3, 7.3, 2.9), (40, 3)))
