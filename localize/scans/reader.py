"""Scan files as loggers write them: wide or long, in other units, under other headings."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from localize.scans.codes import NOT_HEARD_DBM, without_codes, without_failures
from localize.scans.formats import read_known_log
from localize.scans.headings import NAMES, Headings, read_columns, with_floors
from localize.scans.long import scans_from_rows, with_features
from localize.scans.positions import in_metres
from localize.scans.table import ap_names
from localize.scans.times import time_column
from scenes._support.errors import InputError, about
from scenes._support.files import PathLike
from scenes._support.names import column_key, listing, name_key

_DEVICE = re.compile(r"(tag|device|station|client|asset|badge|user|phone)(_?(id|name|mac|address))?")


def read_scans(
    path: PathLike,
    *,
    crs: str | None = None,
    columns: Mapping[str, str] | None = None,
    not_heard: Sequence[float] = (),
    aps: Sequence[str] = (),
    window_s: float | None = None,
    named_floors: bool = False,
) -> pd.DataFrame:
    """Read a table or a log as one row per scan. `attrs["notes"]` lists what was assumed or left out.

    Columns that are not understood stay as text. `columns` gives the file's heading for our names, as in
    `{"x": "East", "rssi": "WAP*"}`. Readings equal to one of `not_heard` are dropped. `aps` are the map's: a
    column named after one holds its RSSI, and a long log keeps only theirs. Its rows within `window_s` form a
    scan. With a map's `crs`, longitude and latitude give x and y. With `named_floors`, floors that are not
    numbers pass through as `floor_name`.
    """
    if window_s is not None and not window_s >= 0.0:
        raise InputError(f"--window must be 0 s or more, got {window_s:g}")
    headings, codes, notes = Headings(columns or {}, aps), [*not_heard, NOT_HEARD_DBM], list[str]()
    table = read_known_log(Path(path)) or read_columns(path, headings, codes)
    scans = with_floors(table, headings, notes, named_floors=named_floors)
    with about(table.path):
        headings.check()
        scans = scans.assign(**{name: _one_spelling(scans[name]) for name in NAMES if name in scans})
        if is_long := "ap" in scans and not ap_names(scans):
            scans = without_failures(with_features(scans, codes), notes)
        scans = without_codes(scans, not_heard, notes)
        if "walk" not in headings.patterns:
            scans = _with_devices(scans, notes, is_long=is_long)
        names = [name for name in scans["ap"].unique() if name] if is_long else ap_names(scans)
        if aps and (strangers := [name for name in names if name_key(name) not in headings.aps]):
            notes.append(
                f"the map lacks {len(strangers)} of the file's {len(names)} APs: {listing(strangers)}"
            )
        if is_long:
            # Where none is on the map, a few show the user what the file calls them.
            wanted = (
                ([name for name in names if name_key(name) in headings.aps] or names[:4]) if aps else names
            )
            scans = scans_from_rows(scans, wanted, window_s, notes)
        if crs:
            scans = in_metres(scans, crs, prefer_degrees="x" not in headings.patterns, notes=notes)
    scans = scans.reset_index(drop=True)
    scans.attrs["notes"] = notes
    return scans


def _one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in letter case, accents' encoding or outer spaces, as the first is spelt."""
    first: dict[str, str] = {}
    return names.map({name: first.setdefault(name_key(name), name.strip()) for name in names.unique()})


def _with_devices(scans: pd.DataFrame, notes: list[str], *, is_long: bool) -> pd.DataFrame:
    """Devices that share a walk, or that have none, get one each."""
    for name in [name for name in scans if _DEVICE.fullmatch(column_key(name))]:
        devices = _one_spelling(scans[name])
        if is_long and scans["ap"].groupby(devices).nunique().max() == 1 < scans["ap"].nunique():
            continue  # In a Bluetooth log, the "device" is the beacon.
        if column_key(name).startswith(("phone", "user")) and not (is_long or time_column(scans)):
            continue  # A survey says who took each scan, and nobody is followed.
        walks = scans.get("walk", pd.Series("", scans.index))
        if devices[devices != ""].groupby(walks).nunique().max() > 1:
            scans = scans.assign(walk=(walks + " " + devices).str.strip(), **{name: devices})
            notes.append(f"each {name} is a walk of its own; --column walk= turns that off")
    return scans
