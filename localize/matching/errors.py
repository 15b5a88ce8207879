"""The errors of a map that no scan reveals, and what they add to a fix's radius.

The likelihood takes each reading's error as independent. A map's errors are not:

- The radios of one AP share their paths, so together they say little more than one.
- APs share errors too, such as a wall that is drawn too thin. With n readings whose errors have the
  correlation rho, an estimate's variance is 1 + (n - 1) rho times larger (the design effect: Kish, 1965, as
  given in Stata Technical Bulletin 60, sts18).
- Neighbouring cells share them as well. A wrong delay in a wall then moves the whole pattern of ranges, and
  the scan fits a wrong place as well as it would have fitted the right one.
- A station is seldom at the centre of its cell.

The constants were chosen on the training files of the measured sites and on simulated wrong plans, as the
least that make the 90% radius hold on all of them. `python -m benchmarks.radius` repeats the check.
"""

import math

import numpy as np
from numpy.typing import NDArray

from localize.matching.fingerprints import Fingerprints, Values
from localize.scans.table import wrapped
from scenes._support.arrays import Bools, Floats, Ints

# Calibrations on the training files of the two large Wi-Fi sites both find about these amounts.
CLUTTER_DB_PER_M = 0.35
CLUTTER_RANGE_M = 40.0  # Little is heard from further away.
DEEP_LOSS_DB = 10.0  # Of the loss past this,
FILLED_SHARE = 0.7  # this share is not real.
# How much likelier the cluttered map is than the traced one or, with a receiver profile, the other way round.
# At even odds, a measured corridor's error is 15% larger. At these, noisy scans simulated for a corridor
# whose map states no profile can lose 40%.
CLUTTER_NATS = 4.0
# A factor on the correlation between APs where clutter is allowed for: a guess at it is wrong for all of them
# alike.
CLUTTER_SHARING = 2.0
SAME_PLACE_M = 0.5  # Radios this close are one AP.
# Between the errors of one AP's radios.
RADIO_CORRELATION = 1.0
# What walls take from a link is wrong by about this share of it. From 0.3 to 0.6 do alike.
WALL_LOSS_DOUBT = 0.4
WALL_DELAY_DOUBT = 0.4  # A fix may be shifted by this share of what the walls add to its ranges.
# A longer delay is a detour, whose length is well known. At 1 m, the radius is too small where detours are
# common.
DETOUR_M = 2.0
CELL_SPREAD = 1.0 / math.sqrt(6.0)  # A value's spread within a cell, over its usual change to the next cell.


def radios_per_place(fingerprints: Fingerprints) -> float:
    """How many radios usually share the place of a radio, itself included."""
    if not fingerprints.knows_aps:
        return 1.0
    places_m = fingerprints.ap_points_m
    return float((np.linalg.norm(places_m[:, None] - places_m, axis=2) < SAME_PLACE_M).sum(axis=1).mean())


def design_effect(count: Floats | float, correlation: Floats | float) -> Floats:
    """How many correlated readings, out of `count`, are worth one independent reading."""
    return 1.0 + (np.maximum(count, 1.0) - 1.0) * correlation


def map_share(levels: Floats, receiver_level: Floats) -> Floats:
    """The share of the residuals' variance that the receiver's own noise cannot explain."""
    return 1.0 - (receiver_level / np.maximum(levels, receiver_level)) ** 2


def _links(fingerprints: Fingerprints) -> tuple[Values, Values] | None:
    """Each link's length in metres, and the dB that it is below free space; None if the map cannot tell."""
    if not fingerprints.knows_aps or len(fingerprints.ap_at_1_m_dbm) != len(fingerprints.aps):
        return None
    distances_m = fingerprints.distances_m(np.arange(len(fingerprints))).clip(0.1)
    free_dbm = np.array(fingerprints.ap_at_1_m_dbm)[:, None] - 20.0 * np.log10(distances_m)
    return distances_m, np.nan_to_num(free_dbm - fingerprints.values["rssi"]).clip(0.0)


def wall_loss_factors(fingerprints: Fingerprints, level_db: float, factors: Values | None) -> Values | None:
    """The `factors` on each link's noise, raised where walls take much from it: their loss is a guess."""
    if (links := _links(fingerprints)) is None:
        return factors
    return np.hypot(
        1.0 if factors is None else factors, WALL_LOSS_DOUBT / level_db * links[1], dtype=np.float32
    )


def cluttered_dbm(fingerprints: Fingerprints) -> Values | None:
    """The powers of a large building in use, or None where they would hardly differ from the traced ones.

    Smooth, empty corridors guide power much further than real ones, with their people and door frames.
    And deep shadows are filled in by openings that the plan does not show.
    """
    is_large = np.ptp(fingerprints.positions_m, axis=0).max() > CLUTTER_RANGE_M
    if not (is_large and fingerprints.has_all_paths) or (links := _links(fingerprints)) is None:
        return None
    distances_m, loss_db = links
    change_db = FILLED_SHARE * (loss_db - DEEP_LOSS_DB).clip(0.0) - CLUTTER_DB_PER_M * distances_m.clip(
        max=CLUTTER_RANGE_M
    )
    return (fingerprints.values["rssi"] + change_db).astype(np.float32)


def wall_shift_m(fingerprints: Fingerprints, nodes: Ints, heard: Bools) -> Floats:
    """How far wrong walls may move a fix at each node, given which (n, n_aps) ranges were heard."""
    offsets_m = np.array([profile.range_offset_m for profile in fingerprints.profiles])
    delays_m = fingerprints.values["range"][:, nodes].T - fingerprints.distances_m(nodes).T - offsets_m
    heard = heard & np.isfinite(delays_m)
    squares_m2 = np.where(heard, delays_m.clip(0.0, DETOUR_M) ** 2, 0.0)
    return WALL_DELAY_DOUBT * np.sqrt(squares_m2.sum(axis=1) / heard.sum(axis=1).clip(1))


def stray_values(
    fingerprints: Fingerprints, nodes: Ints, rng: np.random.Generator
) -> tuple[Floats, dict[str, Values]]:
    """A random point in each node's cell, and by feature the (n_aps, n) values that a trace might give there.

    Values follow the map's slope, and stray from it by as much as the map bends at that node.
    """
    pitch_m = fingerprints.spacing_m or 0.0
    centres_m = fingerprints.positions_m[nodes]
    steps = rng.uniform(-0.5, 0.5, (len(nodes), 2))
    sides = [
        [fingerprints.nodes_at(centres_m + side * axis_m, fingerprints.floors[nodes]) for side in (-1, 1)]
        for axis_m in pitch_m * np.eye(2)
    ]
    strayed = {}
    for name, values in fingerprints.values.items():
        here = values[:, nodes]
        strayed[name] = here.copy()
        for (before, after), step in zip(sides, steps.T, strict=True):
            back = np.where(before >= 0, wrapped(here - values[:, before], name), np.nan)
            ahead = np.where(after >= 0, wrapped(values[:, after] - here, name), np.nan)
            strayed[name] += step * _slope_draws(back, ahead, rng)
    return centres_m + pitch_m * steps, strayed


def _slope_draws(back: Floats, ahead: Floats, rng: np.random.Generator) -> NDArray[np.float32]:
    """The gentler of two slopes, since the other may be a jump at a wall; with some of their difference."""
    gentler = np.nan_to_num(np.where(np.isnan(ahead) | (np.abs(back) < np.abs(ahead)), back, ahead))
    bend = np.nan_to_num(np.abs(ahead - back))
    return (gentler + 0.5 * bend * rng.standard_normal(bend.shape)).astype(np.float32)
