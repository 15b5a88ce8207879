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

# These trade time for noise. They are about the least that keeps made-up halls and real buildings within 0.3
# dB, in the median, of a run with 25 times the rays.
RAYS_PER_M2 = 130.0
RAYS_PER_ROOT_M3 = 180.0  # Launched, by the root of the building's volume. Splitting makes more where needed.
_RAYS_PER_M3 = 1.2  # At the least. On a large floor, far doorways must still catch some.
_RAY_LIMITS = (2000.0, 400_000.0)
_SCOUTING_SHARES = (0.012, 0.06)  # Of those rays, in the rounds that only find the power
# A small job is noisy, and cheap to improve. So the factor on the rays follows the legs that the job would
# have without one, through these points: from 0.05 s for a single room to 0.2 s for a floor. Past the last,
# which is per storey, the rays are split less.
_USUAL_LEGS = (1e4, 5e4, 2e5, 5e5, 1.2e6, 1.2e8)
_EFFORTS = (16.0, 6.0, 2.4, 1.0, 1.0, 0.03)
# Where this share of the surface is opaque, as with racks, power gets round by a few gaps, and few rays find
# them.
_MAZE_SHARE = 0.08
_MAZE_EFFORT = 3.0
_OPAQUE_GAIN = 1e-4
_VAST_VOXEL_M = 2.25  # Rounding makes no ordinary voxel larger.
_CARELESS_DECADES = 1.5  # Rays also thin out within this of the power floor.
_FAINT_SHARE = 0.2  # Of the floor. A receiver whose zones have less gets its direct path alone.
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
    geometry: Geometry,
    lattice: Lattice,
    physics: Physics,
    place: tuple[Floats, int],
    check_stop: Callable[[], None],
) -> RayField:
    """`place` is where the AP is, and how many storeys its building has."""
    ap_m, storeys = place
    radio, zones = physics.radio[0], len(lattice.parts)
    launch = Launch(
        np.zeros(1, records.ROUND),
        np.empty(2 * ROOM, records.RAY),
        np.empty(0, records.TURN),
        aligned_zeros(zones, records.TALLY),
        aligned_zeros(zones * records.STRONG_SLOTS, records.SLOT),
        _launch_order(1),
    )
    run = launch.rounds[0]
    run.ap_m, run.diffracts = ap_m, radio.diffractions > 0
    # Whole decades keep a small change of the AP's power from changing any ray.
    floor_decade = round(math.log10(max(radio.floor_gain, _LEAST_GAIN)))
    run.least_intensity = 10.0 ** (floor_decade + _CARELESS_DECADES) / radio.peak_gain_m2
    volume_m3 = (lattice.grid["shape"] / lattice.grid["voxels_per_m"]).prod()
    # Other storeys are reached by few of the rays: the steep ones, and those through windows and stairwells.
    rays = np.clip(
        max(storeys * RAYS_PER_ROOT_M3 * math.sqrt(volume_m3), _RAYS_PER_M3 * volume_m3), *_RAY_LIMITS
    )

    # A building so vast that its voxels are larger than usual keeps the rays per voxel, and not per square
    # metre.
    rays_per_m2 = RAYS_PER_M2 * min(_VAST_VOXEL_M * lattice.grid["voxels_per_m"].min(), 1.0) ** 2

    def play_round(launch: Launch, share: float) -> Launch:
        run.rays = round(rays * (max(share, 1.0) if run.is_final else share))
        run.rays_per_m2 = share * rays_per_m2
        # The first round has no expectation but its own rays, so they must come from all sides at once.
        launch = launch._replace(order=_launch_order(run.rays) if run.legs else np.arange(run.rays))
        run.launched = run.turns = run.legs = 0
        launch.tallies["expected"], launch.tallies["so_far"] = launch.tallies["so_far"], 0.0
        while run.waiting or run.launched < run.rays:
            check_stop()
            launch = launch._replace(
                stack=grown(launch.stack, run.waiting + 1, ROOM),
                turns=grown(launch.turns, run.turns, _LEGS_PER_CALL),
            )
            follow_rays(geometry, lattice, physics, launch, _LEGS_PER_CALL)
        return launch

    for share in _SCOUTING_SHARES:
        launch = play_round(launch, share)
    run.is_final = True
    effort = _effort(run.legs / _SCOUTING_SHARES[-1], storeys)
    if _opaque_share(geometry.pieces, physics.bounds) > _MAZE_SHARE:
        effort *= _MAZE_EFFORT
    launch = play_round(launch, effort)
    faintest = _FAINT_SHARE * radio.floor_gain / radio.peak_gain_m2
    return RayField(lattice, launch.tallies, launch.slots, launch.turns[: run.turns], faintest, int(run.legs))


def _effort(usual_legs: float, storeys: int) -> float:
    """A factor on the rays. It moves in steps, so that a small change of the plan seldom changes it."""
    legs = [*_USUAL_LEGS[:-2], *(storeys * legs for legs in _USUAL_LEGS[-2:])]
    log_effort = np.interp(math.log(usual_legs + 1.0), np.log(legs), np.log2(_EFFORTS))
    return 2.0 ** (round(4.0 * log_effort) / 4.0)


def _opaque_share(pieces: Records, bounds: Records) -> float:
    widths_m = pieces["u1_m"] - pieces["u0_m"]
    heights_m = (
        pieces["high_m"] - pieces["low_m"] + 0.5 * widths_m * (pieces["high_slope"] - pieces["low_slope"])
    )
    areas_m2 = widths_m * heights_m
    return areas_m2[bounds["most_through"][pieces["face"]] < _OPAQUE_GAIN].sum() / (areas_m2.sum() + 1e-9)
