"""Slips in a survey that a fit would absorb in silence, leaving a map that is worse than none."""

import numpy as np
import pandas as pd

from localize.calibration.places import Survey, interpolation
from localize.calibration.validation import MAX_SCANS
from localize.matching.fingerprints import Fingerprints
from localize.matching.locator import Locator
from scenes._support.errors import InputError

MAX_RANGE_SLOPE = 2.4  # Walls stretch ranges by up to a half, and feet make them 3.3 times as long.
MAX_ASTRAY = 0.3  # The share of scans that may plainly belong on another floor.
_SURE = 0.95
_LEAST_SCANS = 8


def check_ranges(traced: Fingerprints, survey: Survey) -> None:
    """Refuse ranges that are not in metres. Offsets of APs and of scans' clocks do not matter."""
    if "range" not in survey.values or len(survey) < 3:
        return
    pair = np.array([survey.values["range"], interpolation(traced, survey) @ traced.values["range"].T])
    known = np.ma.masked_array(pair, np.broadcast_to(np.isnan(pair).any(axis=0), pair.shape))
    for axis in (1, 2, 1, 2):
        known = known - known.mean(axis=axis, keepdims=True)
    read_m, expected_m = known.filled(0.0).reshape(2, -1)
    shared, size = read_m @ expected_m, expected_m @ expected_m
    # The slope counts only if the places differ, and if most of what the readings vary follows them.
    if size > 10.0 and shared > MAX_RANGE_SLOPE * size and shared**2 > 0.5 * size * (read_m @ read_m):
        raise InputError(
            f"its ranges change {shared / size:.4g} times as fast as the distances to the APs; give them in"
            " metres, or name millimetres with --column 'range_mm=...'"
        )


def check_floors(traced: Fingerprints, survey: Survey, threads: int | None) -> None:
    """Refuse floors that the readings contradict. Those without an AP are too hard to tell apart."""
    rows = np.flatnonzero(np.isin(survey.floors, traced.ap_floors))
    if len(set(traced.ap_floors)) < 2 or len(rows) < _LEAST_SCANS:
        return
    some = survey.take(rows[:: len(rows) // MAX_SCANS + 1])
    fixes = Locator(threads=threads).fit(traced).locate(some.table)
    pairs = pd.DataFrame(
        {"stated": some.floors, "found": fixes["floor_est"].to_numpy(float, na_value=np.nan)}
    )
    is_sure = (fixes["floor_probability"].to_numpy() > _SURE) & pairs["found"].isin(traced.ap_floors)
    if len(astray := pairs[is_sure & (pairs["stated"] != pairs["found"])]) > MAX_ASTRAY * len(pairs):
        stated, found = astray.value_counts().idxmax()
        raise InputError(
            f"{len(astray) / len(pairs):.0%} of its scans seem to be on another floor, such as {found:g} for"
            f" {stated:g}; the site's are {', '.join(map(str, np.unique(traced.floors)))}, and z, of scans"
            " and of APs, counts from the plan's zero"
        )
