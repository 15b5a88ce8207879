"""Numbers in a log that are no readings: failed rows, and codes for "not heard"."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from localize.scans.headings import RANGE_UNITS_PER_M, READINGS
from localize.scans.table import MAX_POWER_DBM, MAX_READING, POWERS
from scenes._support.arrays import Floats
from scenes._support.errors import InputError

NOT_HEARD_DBM = 100.0  # The usual code in public data sets.
IMPOSSIBLE_DBM = -150.0  # Below any receiver. Only whole numbers count, since a trace can go lower.
FAINT_DBM = -100.0
IMPOSSIBLE_RANGE_M = -100.0  # An offset makes real ranges negative, but by metres.
GAP_DB, GAP_M = 10.0, 0.5
SPIKE = 5  # A code is this many times as frequent as all other readings within the gap.
_FAILURE = r"(?i)fail|err|invalid|time.?out|timed.?out|unsuccess|abort|lost|^(?:false|no|nok|not?[ _].*)$"


def without_failures(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Blank the readings of a long log's failed rows. A ranging status of 0 is success, as in Android."""
    if "status" not in rows:
        return rows
    status, names = rows["status"].str.strip(), rows.columns.intersection(READINGS)
    failed = status.str.contains(_FAILURE)
    if (ranges := rows[names].filter(regex="^range")).size:
        numbers, has_range = pd.to_numeric(status, errors="coerce"), (ranges.abs() > 0.0).any(axis=1)
        failed |= numbers.abs() > 0.0
        if has_range.any() and failed[has_range].all():
            raise InputError(
                f"line {has_range.idxmax()}: status = {status[has_range].iloc[0]!r} reads as a failure, as it"
                " does for every range; to ignore it, use --column status="
            )
    if failed.any():
        notes.append(f"{failed.sum()} of {len(rows)} rows were left out, since their status is a failure")
    return rows.assign(**{name: rows[name].mask(failed) for name in names})


def without_codes(frame: pd.DataFrame, not_heard: Sequence[float], notes: list[str]) -> pd.DataFrame:
    """Codes for "not heard" as NaN, and ranges in metres."""
    for prefix in READINGS:
        names = [name for name in frame.select_dtypes("number") if name.partition(":")[0] == prefix]
        values = frame[names].to_numpy(dtype=np.float64, copy=True)
        codes = [*not_heard, *[NOT_HEARD_DBM] * (prefix in POWERS)]
        heard = values[~np.isnan(values)]
        if found := _plain_codes(prefix, heard[~np.isin(heard, codes)]):
            listed, count = ", ".join(f"{code:g}" for code in found[:3]), np.isin(heard, found).sum()
            notes.append(
                f"{prefix} = {listed} was taken to mean not heard in {count} of {len(heard)} readings"
            )
        is_code = np.isin(values, codes + found)
        values[is_code] = np.nan
        too_high = values > MAX_POWER_DBM if prefix in POWERS else False
        for row, column in np.argwhere(
            too_high | (np.abs(values) > (np.inf if prefix == "tdoa" else MAX_READING))
        )[:1]:
            raise InputError(
                f"line {frame.index[row]}: {names[column]} = {values[row, column]:g} is no possible reading;"
                " if it means that the AP was not heard, say so with --not-heard"
            )
        if is_code.any() or (names and prefix in RANGE_UNITS_PER_M):
            changed = pd.DataFrame(values / RANGE_UNITS_PER_M.get(prefix, 1.0), frame.index, names)
            frame = pd.concat([frame.drop(columns=names), changed], axis=1)[frame.columns]
    frame = frame.set_axis(
        frame.columns.str.replace(f"^({'|'.join(RANGE_UNITS_PER_M)})(?=:|$)", "range", regex=True), axis=1
    )
    if frame.columns.has_duplicates:
        raise InputError("has the same ranges in two units; choose with --column")
    return frame


def _plain_codes(prefix: str, heard: Floats) -> list[float]:
    """Whole numbers that no receiver reads, or that stand as a spike at an end of the readings."""
    whole = np.unique(heard[heard == np.round(heard)])
    if prefix in POWERS:
        impossible, gap = whole <= IMPOSSIBLE_DBM, GAP_DB
        suspects = whole[~impossible & ((whole <= FAINT_DBM) | (whole == 0.0))]
    elif prefix.startswith("range"):
        per_m = RANGE_UNITS_PER_M.get(prefix, 1.0)
        impossible, gap = whole <= IMPOSSIBLE_RANGE_M * per_m, GAP_M * per_m
        suspects = whole[np.isin(whole, (0.0, -1.0))]
    else:
        return []
    counts = {code: np.count_nonzero(heard == code) for code in suspects.tolist()}
    spikes = [
        code
        for code, count in counts.items()
        if count > 1 and count > SPIKE * (np.count_nonzero(np.abs(heard - code) <= gap) - count)
    ]
    return [*whole[impossible].tolist(), *spikes]
