"""Scan files as loggers write them: wide or long, in other units, under other headings."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from localize.long_logs import read_path_file, scans_from_rows
from localize.scans import COLUMN_FEATURES, MAX_POWER_DBM, MAX_READING, POWERS, ap_names
from localize.times import TIME_COLUMNS
from scenes import projection
from scenes.errors import InputError, about, unknown
from scenes.files import PathLike
from scenes.names import column_key, name_key
from scenes.tables import Table, read_table

NOT_HEARD_DBM = 100.0  # The usual code in public data sets.
PLACE_COLUMNS = (*projection.COLUMNS, "z", "floor")
_READINGS = (*COLUMN_FEATURES, "range_mm")
_NAMES = ("ap", "feature", "walk", "scan")
_LABELS = (*_NAMES, "status", *TIME_COLUMNS)
_ALIASES = {
    alias: name
    for name, aliases in {
        "ap": "bssid ap_mac_address mac_address mac ap_name anchor",
        "rssi": "rss rssi_dbm level",
        "range": "range_m distance distance_m distance_(m)",
        "range_mm": "range_(mm) distance_mm distance_(mm) distancemm",
        "time_s": "time_(s)",
        "time_ms": "time_(ms) timestamp_ms timestamp_(ms)",
        "scan": "scan_id",
    }.items()
    for alias in aliases.split()
}
_BARE_AP = re.compile(r"(wap|mac|ap)_?\d+|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}")


def read_scans(
    path: PathLike,
    *,
    crs: str | None = None,
    columns: Mapping[str, str] | None = None,
    not_heard: Sequence[float] = (),
    aps: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a table or a log as one row per scan. Columns that are not understood stay as text.

    `columns` gives the file's heading for our names, as in `{"x": "East", "rssi": "WAP*"}`. Readings equal
    to one of `not_heard` are dropped. A column named after one of `aps` holds its RSSI. With a map's `crs`,
    longitude and latitude may stand for x and y.
    """
    mapping = _Mapping(columns or {})
    table = read_path_file(Path(path)) or _read(path, mapping, aps)
    with about(table.path):
        mapping.check()
    table = _cleaned(table, not_heard)
    with about(table.path):
        scans = table.frame
        scans = scans.assign(**{name: _one_spelling(scans[name]) for name in _NAMES if name in scans})
        if "ap" in scans and not ap_names(scans):
            scans = scans_from_rows(scans)
    stated = scans[scans.columns.intersection(projection.COLUMNS)].dropna(axis=1, how="all").dropna()
    if crs and stated.shape[1] >= 2 and len(stated):
        points_m = pd.DataFrame(projection.table_xy_m(Table(table.path, stated), crs), stated.index)
        scans = scans.assign(x=points_m[0], y=points_m[1])
    return scans.reset_index(drop=True)


def _one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in letter case, accents' encoding or outer spaces, as the first is spelt."""
    first: dict[str, str] = {}
    return names.map({name: first.setdefault(name_key(name), name.strip()) for name in names.unique()})


class _Mapping:
    """The user's headings. With a wildcard, each that fits is one AP's column."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self.patterns = {column_key(name): name_key(heading) for name, heading in columns.items()}
        for name in self.patterns:
            if name not in (known := (*PLACE_COLUMNS, *_READINGS, *_LABELS)):
                raise InputError(f"--column: {unknown('name', name, known)}")
        self.unused = dict(self.patterns)

    def __call__(self, heading: str) -> str:
        for name, pattern in self.patterns.items():
            is_wide = name in _READINGS and "*" in pattern
            if name_key(heading) == pattern or (is_wide and fnmatchcase(name_key(heading), pattern)):
                self.unused.pop(name, None)
                return f"{name}:{heading.strip()}" if is_wide else name
        is_displaced = _ALIASES.get(column_key(heading), column_key(heading)) in self.patterns
        return f"{heading.strip()} (unused)" if is_displaced else heading

    def check(self) -> None:
        for name, pattern in self.unused.items():
            raise InputError(f"has no column {pattern!r} to read as {name}")


def _read(path: PathLike, mapping: _Mapping, aps: Sequence[str]) -> Table:
    """As our own form or, if that finds no readings, as a long table or one whose columns are bare APs."""
    keys = set(map(name_key, aps))

    def foreign(heading: str) -> str:
        if (own := mapping(heading)) != heading:
            return own
        is_ap = name_key(heading) in keys or _BARE_AP.fullmatch(name_key(heading))
        return f"rssi:{heading.strip()}" if is_ap else _ALIASES.get(column_key(heading), heading)

    def read(rename: Callable[[str], str], numeric: Sequence[str], text: Sequence[str]) -> Table | None:
        try:
            return read_table(
                path, numeric=(*PLACE_COLUMNS, *numeric), text=text, prefixes=_READINGS, rename=rename
            )
        except InputError as error:
            if "has no header" in str(error):
                return None
            raise

    table = read(mapping, (), ("walk", "time_s"))
    if table and any(name.partition(":")[0] in _READINGS and ":" in name for name in table.frame):
        return table
    if not (table := read(foreign, (*_READINGS, "value"), _LABELS)):
        raise InputError(
            f"{path}: has no header with readings, such as rssi:<ap>, or ap and rssi; --column names others"
        )
    bare = table.frame.filter(like="rssi:")
    if ((bare > 0.0) & (bare != NOT_HEARD_DBM)).sum().sum() > (bare < 0.0).sum().sum():
        raise InputError(
            f"{path}: {bare.columns[0][5:]} is no RSSI in dBm; say what it is, as in --column 'range=AP*'"
        )
    return table


def _cleaned(table: Table, not_heard: Sequence[float]) -> Table:
    """Codes for "not heard" as NaN, and ranges in metres."""
    frame = table.frame
    for prefix in (*_READINGS, "value"):
        names = [name for name in frame.select_dtypes("number") if name.partition(":")[0] == prefix]
        values = frame[names].to_numpy(dtype=np.float64, copy=True)
        is_code = np.isin(values, [*not_heard, *[NOT_HEARD_DBM] * (prefix in POWERS)])
        values[is_code] = np.nan
        too_high = values > MAX_POWER_DBM if prefix in POWERS else False
        for row, column in np.argwhere(too_high | (np.abs(values) > MAX_READING))[:1]:
            raise table.error(
                row,
                f"{names[column]} = {values[row, column]:g} is no possible reading; if it means that the AP"
                " was not heard, say so with --not-heard",
            )
        if is_code.any() or (names and prefix == "range_mm"):
            changed = pd.DataFrame(values / (1e3 if prefix == "range_mm" else 1.0), frame.index, names)
            frame = pd.concat([frame.drop(columns=names), changed], axis=1)[frame.columns]
    if "range_mm" in frame and "status" in frame:  # Android's RangingResult: 0 is success.
        frame = frame.assign(range_mm=frame["range_mm"].where(frame["status"].str.strip().isin(["0", ""])))
    if "range_mm" in frame and "timestamp" in frame and "time_ms" not in frame:  # Milliseconds since boot.
        frame = frame.rename(columns={"timestamp": "time_ms"})
    frame = frame.rename(columns=lambda name: re.sub(r"^range_mm(?=:|$)", "range", name))
    if frame.columns.has_duplicates:
        raise InputError(f"{table.path}: has ranges in both metres and millimetres; choose with --column")
    return Table(table.path, frame)
