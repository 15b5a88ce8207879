"""A table's time column, however its logger or a spreadsheet wrote it.

Numbers are seconds unless their heading or their size says otherwise. Where the unit, or the order of day and
month, cannot be told, the file is refused with the flag that settles it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes._support.names import column_key

_UNITS_PER_S = {"time_s": 1.0, "time_ms": 1e3, "time_us": 1e6, "time_ns": 1e9}
TIME_COLUMNS = (*_UNITS_PER_S, "timestamp", "time")
_CLOCK = r"(?i)\d?\d:\d\d(?::[\d.]+)?(?: ?[ap]m)?"
_DAY_AND_MONTH = r"^(\d\d?)([./-])(\d\d?)\2\d\d(?:\d\d)?\b"
_SHEET_DAYS = (36526.0, 55153.0)  # A spreadsheet's numbers for the years 2000 to 2050.
_LONGEST_LOG_DAYS = 7.0  # Numbers that span more are taken for seconds, and not for day numbers.
_UNIX_S = (1.0e9, 2.5e9)  # The years 2001 to 2049.
_DATE = r"\d{4}|\d[./-]\d+[./-]\d"


def time_column(table: pd.DataFrame, keys: Sequence[str] = TIME_COLUMNS) -> str | None:
    names = {column_key(str(name)): name for name in table}
    return next((names[key] for key in keys if key in names), None)


def times_s(table: pd.DataFrame) -> Floats | None:
    """The table's time column in seconds, from numbers, dates or times of day. None if it has none."""
    if (name := time_column(table)) is None:
        return None
    key = column_key(name)
    column = table[name]
    if date := time_column(table, ("date", "day")):
        dates = table[date].astype(str).str.strip()
        clocks = column.astype(str).str.strip()
        if (is_split := clocks.str.fullmatch(_CLOCK) & dates.str.contains(_DATE)).any():
            column = clocks.mask(is_split, dates.str.replace(r"[ T]00:00:00$", "", regex=True) + " " + clocks)
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    cells = pd.Series(list(map(str, distinct)), dtype=object).str.normalize("NFKC").str.strip()
    cells = cells.str.removesuffix(key.partition("_")[2]).str.strip()
    is_blank = cells.isin(["", "nan", "None", "NaT", "<NA>"])
    times = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if times.isna().all() and not is_blank.all():
        times = _dates_s(cells, name)
    else:
        times = times / (_UNITS_PER_S.get(key) or _units_per_s(times, name))
    if (bad := ~is_blank & ~np.isfinite(times)).any():
        raise InputError(f"{name} = {cells[bad].iloc[0]!r} is not a number, a time of day or a date")
    return times.to_numpy(dtype=np.float64)[codes]


def time_of(scan: Mapping[str, Any]) -> float:
    """The time of one scan in seconds, or NaN. The usual forms are read without the cost of a table."""
    stated = {column_key(str(key)): value for key, value in scan.items() if ":" not in str(key)}
    key = next((key for key in TIME_COLUMNS if stated.get(key) is not None), None)
    if key is None:
        return np.nan
    value = stated[key]
    if isinstance(value, str) and "-" in value[1:] and not {"date", "day"} & stated.keys():
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, float | np.number) or (type(value) is int and value.bit_length() < 64):
        number = float(value)
        unix = [per_s for per_s in _UNITS_PER_S.values() if _UNIX_S[0] < number / per_s < _UNIX_S[1]]
        return number / _UNITS_PER_S.get(key, unix[0] if unix else 1.0)
    cells = {name: [str(stated[name])] for name in (key, "date", "day") if name in stated}
    return float(np.asarray(times_s(pd.DataFrame(cells)))[0])


def _units_per_s(times: pd.Series, name: str) -> float:
    """For distinct numbers with no stated unit: Unix time, or seconds unless they run too fast for that."""
    first, last = times.min(), times.max()
    if _SHEET_DAYS[0] < first < last < min(first + _LONGEST_LOG_DAYS, _SHEET_DAYS[1]):
        raise InputError(
            f"{name} = {first:.15g} may be a spreadsheet's day number; format it as a date,"
            f" or say that it is seconds with --column time_s={name}"
        )
    for per_s in _UNITS_PER_S.values():
        if _UNIX_S[0] < times.median() / per_s < _UNIX_S[1]:
            return per_s
    step = (last - first) / max(times.count() - 1, 1)
    if step >= (10.0 if last > 1e5 else 100.0):  # A count that is past a day is likelier to be since boot.
        likely = "time_ms" if step < 2e4 else "time_us" if step < 2e7 else "time_ns"
        raise InputError(
            f"{name} goes up by about {step:.0f} a step, which may not be seconds; give its unit, as in"
            f" --column {likely}={name} (or {', '.join(unit for unit in _UNITS_PER_S if unit != likely)})"
        )
    return 1.0


def _dates_s(cells: pd.Series, name: str) -> pd.Series:
    """NaN where a cell is no date."""
    cells = cells.mask(cells.str.fullmatch(_CLOCK), "1970-01-01 " + cells)
    cells = cells.where(cells.str.contains(_DATE), "")  # No year is made up.

    def read_s(form: str = "mixed", *, day_first: bool = False) -> pd.Series:
        dates = pd.to_datetime(cells, format=form, dayfirst=day_first, utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()

    if (iso_s := read_s("ISO8601")).count() == (cells != "").sum():
        return iso_s
    parts = cells.str.extract(_DAY_AND_MONTH).dropna()
    first = parts[0].astype(int)
    second = parts[2].astype(int)
    is_day_first = (first > 12).any() or (parts[1] == ".").any()
    is_month_first = (second > 12).any() or (first == second).all()
    if is_day_first != is_month_first or (first == second).all():
        return read_s(day_first=bool(is_day_first and not is_month_first))
    if first.nunique() == second.nunique() == 1:  # On one day, the time of day is all that counts.
        times = read_s()
        return times - times.min() // 86400.0 * 86400.0
    raise InputError(
        f"{name} = {cells[parts.index[0]]!r} may start with the day or the month; use YYYY-MM-DD"
    )


def spread_ties(times: Floats) -> Floats:
    """One walk's sorted times, with the scans that share a stamp spread evenly over the clock's tick.

    A log that is stamped to the minute would otherwise hold a walker still for a minute, and then make it
    jump.
    """
    stamps, firsts, counts = np.unique(times, return_index=True, return_counts=True)
    if len(stamps) == len(times):
        return times
    if len(stamps) == 1:
        return times + np.arange(len(times))
    tick_s = np.diff(stamps).min()
    steps_s = tick_s / counts
    starts_s = stamps.copy()
    # A walk begins and ends part of the way through a tick, at the pace of the fullest one.
    steps_s[[0, -1]] = tick_s / counts.max()
    starts_s[0] += tick_s - counts[0] * steps_s[0]
    return starts_s.repeat(counts) + steps_s.repeat(counts) * (np.arange(len(times)) - firsts.repeat(counts))
