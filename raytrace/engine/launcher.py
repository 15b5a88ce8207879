"""Launching one AP's rays: small rounds that find out where its power is, then the round that counts.

The rays depend on the building, the AP and the receiver's antenna alone, and one thread follows them all in a
fixed order. So no result depends on the points that are asked for, or on threads, tiles or a cluster.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from raytrace.kernels.layout import Geometry, Physics, Records, aligned_zeros, grown
from raytrace.kernels.rays import records
from raytrace.kernels.rays.launching import ROOM, follow_rays
from raytrace.kernels.rays.population import STEPS
from raytrace.kernels.rays.records import Lattice, Launch
from scenes._support.arrays import Floats, Ints

# These trade time for noise, which falls about as the root of each. They were set to the least that keeps
# halls
# and real buildings within 0.3 dB in the median of a run with 25 times the rays.
RAYS_PER_M2 = 200.0
_RAYS_PER_ROOT_M3 = (
    400.0  # Launched, by the root of the building's volume. Splitting makes more where needed.
)
_RAY_LIMITS = (3000.0, 60_000.0)
_ROUND_SHARES = (0.015, 0.1, 1.0)
_CARELESS_DECADES = 1.5  # Within this of the floor, rays thin out.
_FAINT_SHARE = 0.2
_LEGS_PER_CALL = 100_000  # Kernels cannot be interrupted, so each call is short.
_LEAST_GAIN = 1e-20  # With no power floor. Tallies are in single precision.


class RayField(NamedTuple):
    """What one AP's rays have left in the lattice."""

    lattice: Lattice
    tallies: Records
    slots: Records
    turns: Records
    faintest: float  # An intensity too weak to lift a link over the floor
    legs: int  # Straight stretches of ray that were followed


@lru_cache(maxsize=16)
def _launch_order(rays: int) -> Ints:
    """Neighbouring rays follow each other, so that they find the same voxels in the processor's cache."""
    elevation, azimuth = (0.3 + np.arange(rays) * np.array(STEPS)[:2, None]) % 1.0
    return np.argsort(np.floor(azimuth * math.sqrt(rays) / 2.0) + elevation)


def launch_rays(
    geometry: Geometry, lattice: Lattice, physics: Physics, ap_m: Floats, check_stop: Callable[[], None]
) -> RayField:
    radio, zones = physics.radio[0], len(lattice.parts)
    launch = Launch(
        np.zeros(1, records.ROUND),
        np.empty(2 * ROOM, records.RAY),
        np.empty(0, records.TURN),
        aligned_zeros(zones, records.TALLY),
        aligned_zeros(zones * records.STRONG_SLOTS, records.SLOT),
        _launch_order(1),
    )
    run, tallies = launch.rounds[0], launch.tallies
    run.ap_m, run.diffracts = ap_m, radio.diffractions > 0
    # Links near the floor need no precision. Whole decades keep a small change of power from changing any
    # ray.
    least_gain = 10.0 ** (round(math.log10(max(radio.floor_gain, _LEAST_GAIN))) + _CARELESS_DECADES)
    run.least_intensity = least_gain / radio.peak_gain_m2
    volume_m3 = (lattice.grid["shape"] / lattice.grid["voxels_per_m"]).prod()
    rays = np.clip(_RAYS_PER_ROOT_M3 * math.sqrt(volume_m3), *_RAY_LIMITS)
    for share in _ROUND_SHARES:
        run.rays, run.rays_per_m2, run.is_final = round(share * rays), share * RAYS_PER_M2, share == 1.0
        run.launched = run.turns = 0
        # The first round has no expectation but its own rays, so they must come from all sides at once.
        launch = launch._replace(order=_launch_order(run.rays) if run.legs else np.arange(run.rays))
        tallies["expected"], tallies["so_far"] = tallies["so_far"], 0.0
        while run.waiting or run.launched < run.rays:
            check_stop()
            launch = launch._replace(
                stack=grown(launch.stack, run.waiting + 1, ROOM),
                turns=grown(launch.turns, run.turns, _LEGS_PER_CALL),
            )
            follow_rays(geometry, lattice, physics, launch, _LEGS_PER_CALL)
    return RayField(
        lattice,
        launch.tallies,
        launch.slots,
        launch.turns[: run.turns],
        _FAINT_SHARE * radio.floor_gain / radio.peak_gain_m2,
        int(run.legs),
    )
