"""A table's time column, however its logger or a spreadsheet wrote it."""

import numpy as np
import pandas as pd

from scenes.arrays import Floats
from scenes.errors import InputError
from scenes.names import column_key

TIME_COLUMNS = ("time_s", "time_ms", "timestamp", "time")
_CLOCK = r"(?i)\d?\d:\d\d(?::[\d.]+)?(?: ?[ap]m)?"
_DAY_AND_MONTH = r"^(\d\d?)([./-])(\d\d?)\2\d\d(?:\d\d)?\b"
_SHEET_DAYS = (36526.0, 55153.0)  # A spreadsheet's numbers for the years 2000 to 2050.
_LONGEST_LOG_DAYS = 7.0


def times_s(table: pd.DataFrame) -> Floats | None:
    """The table's time column in seconds, from numbers, dates or times of day. None if it has none."""
    names = {column_key(str(name)): name for name in table}
    if (key := next((key for key in TIME_COLUMNS if key in names), None)) is None:
        return None
    codes, distinct = pd.factorize(table[name := names[key]], use_na_sentinel=False)
    cells = pd.Series(list(map(str, distinct)), dtype=object).str.normalize("NFKC").str.strip()
    cells = cells.str.removesuffix(key.partition("_")[2]).str.strip()
    is_blank = cells.isin(["", "nan", "None", "NaT", "<NA>"])
    times = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if times.isna().all() and not is_blank.all():
        times = _dates_s(cells, name)
    elif key == "time_ms":
        times = times / 1e3
    elif key != "time_s":
        if _SHEET_DAYS[0] < times.min() < times.max() < min(times.min() + _LONGEST_LOG_DAYS, _SHEET_DAYS[1]):
            raise InputError(
                f"{name} = {cells[times.idxmin()]} may be a spreadsheet's day number; format it as a date,"
                f" or say that it is seconds with --column time_s={name}"
            )
        # Unix time in seconds stays under 1e11, and finer units go by thousands.
        times = times / 1e3 ** sum(times.median() > limit for limit in (1e11, 1e14, 1e17))
    if (bad := ~is_blank & ~np.isfinite(times)).any():
        raise InputError(f"{name} = {cells[bad].iloc[0]!r} is not a number, a time of day or a date")
    return times.to_numpy(dtype=np.float64)[codes]


def _dates_s(cells: pd.Series, name: str) -> pd.Series:
    """NaN where a cell is no date."""
    cells = cells.mask(cells.str.fullmatch(_CLOCK), "1970-01-01 " + cells)
    cells = cells.where(cells.str.contains(r"\d{4}|\d[./-]\d+[./-]\d"), "")  # No year is made up.

    def read_s(form: str = "mixed", *, day_first: bool = False) -> pd.Series:
        dates = pd.to_datetime(cells, format=form, dayfirst=day_first, utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()

    if (iso_s := read_s("ISO8601")).count() == (cells != "").sum():
        return iso_s
    parts = cells.str.extract(_DAY_AND_MONTH).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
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
