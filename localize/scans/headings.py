"""Which of a log's columns is which: other headings, other units, and the user's own `--column`.

A heading that pairs a feature with one of the map's APs is read, however the two are joined. Any other that
looks like a reading is named in a note, so that nothing is dropped without a word.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import pandas as pd

from localize.scans.formats import known_headings
from localize.scans.table import FEATURES
from localize.scans.times import TIME_COLUMNS
from scenes._support.arrays import Floats
from scenes._support.errors import InputError, about, unknown
from scenes._support.files import PathLike
from scenes._support.names import column_key, name_key
from scenes.geo import projection
from scenes.radio.features import PDP
from scenes.tables.cells import as_numbers, unit_pattern
from scenes.tables.reader import Table, read_table

Number = TypeVar("Number", float, Floats)


class Unit(NamedTuple):
    """Another unit that a log may give a feature in."""

    feature: str
    per_ours: float = 1.0
    zero: float = 0.0  # What its zero is in our unit.

    def convert(self, values: Number) -> Number:
        return values / self.per_ours + self.zero


UNITS = {
    "range_mm": Unit("range", 1e3),
    "range_cm": Unit("range", 1e2),
    "range_ft": Unit("range", 1.0 / 0.3048),
    "rssi_percent": Unit("rssi", 2.0, -100.0),  # As Windows reports signal quality: 100% is -50 dBm.
    "rssi_unsigned": Unit("rssi", -1.0),
}
READINGS = (*FEATURES, *UNITS)
NAMES = ("ap", "feature", "walk", "scan")
POSITIONS = (*projection.COLUMNS, "z")
LOWEST_FLOOR = -10  # A `level` that is mostly below this is in dBm.
_LABELS = (*NAMES, "floor", "level", "status", *TIME_COLUMNS)
_ALIASES = {
    alias: name
    for name, aliases in {
        "ap": "bssid ap_mac_address mac_address mac ap_name anchor",
        "rssi": "rss rssi_dbm level_(dbm) signal_(dbm) signal_dbm",
        "range": "range_m dist distance distance_m distance_(m)",
        **{
            f"range_{unit}": f"range_({unit}) distance_{unit} distance_({unit}) distance{unit}"
            for unit in ("mm", "cm", "ft")
        },
        "time_s": "time_(s)",
        **{
            f"time_{unit}": f"time_({unit}) timestamp_{unit} timestamp_({unit})"
            for unit in ("ms", "us", "ns")
        },
        "scan": "scan_id",
    }.items()
    for alias in aliases.split()
}
_BARE_AP = re.compile(r"(wap|mac|ap)_?\d+|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}")
_UNIT = re.compile(r"(?i)\s*[(\[]([kcdm]m|ft|feet|in|yd|[pnuµm]s|(?-i:[ms])|mw|dbm?|%|rad|deg)[)\]]")
_FEATURE_WORD = re.compile(r"(?i)(?<![a-z])(rssi?|range|rtt|dist(ance)?|delay|aoa|dbm|[cm]m)(?![a-z])")
_READING_WORD = re.compile(
    r"(?i)(?<![a-z])(rssi?|signal|range|rtt|dist(ance)?|delay|t[do]?o[af]|ao[ad]|bearing|azimuth|angle)(?![a-z])"
)


class Headings:
    """Renames headings as the user says. With a wildcard, each that fits is one AP's column."""

    def __init__(self, columns: Mapping[str, str], aps: Sequence[str]) -> None:
        self.patterns = {column_key(name): name_key(heading) for name, heading in columns.items()}
        for name in self.patterns:
            if name not in (known := (*POSITIONS, *READINGS, *_LABELS)):
                raise InputError(f"--column: {unknown('name', name, known)}")
        self.wildcards = {
            name: re.compile(re.escape(pattern).replace(r"\*", "(.*)").replace(r"\?", "."), re.IGNORECASE)
            for name, pattern in self.patterns.items()
            if name in READINGS and "*" in pattern
        }
        self.unused = {name: pattern for name, pattern in self.patterns.items() if pattern}
        self.aps = set(map(name_key, aps))
        self.aliases = _ALIASES | known_headings()

    def own(self, heading: str) -> str:
        """The heading in our own form, if it is or the user says so."""
        for name, pattern in self.patterns.items():
            match = self.wildcards[name].fullmatch(heading.strip()) if name in self.wildcards else None
            if match or (pattern and name_key(heading) == pattern):
                self.unused.pop(name, None)
                return _with_unit(name, heading) + (f":{self._ap_name(match)}" if match else "")
        if self.aliases.get(column_key(heading), column_key(heading)) in self.patterns:
            return f"{heading.strip()} (unused)"
        prefix, colon, ap = _UNIT.sub("", heading).partition(":")
        name = self.aliases.get(column_key(prefix), column_key(prefix))
        is_reading = colon and name in READINGS and name_key(heading.partition(":")[2]) not in self.aps
        return f"{_with_unit(name, heading)}:{ap}" if is_reading else self._paired(heading)

    def _paired(self, heading: str) -> str:
        """Our form of a heading such as `RSSI_A1`, `A1 distance (cm)` or `rss:A1`; any other as it is."""
        if name_key(heading) in self.aps or name_key(heading.partition(":")[0]) in READINGS:
            return heading
        for first, second in _splits(_UNIT.sub("", heading)):
            for word, ap in ((first, second), (second, first)):
                name = self.aliases.get(column_key(word), column_key(word))
                if name in READINGS and name_key(ap) in self.aps:
                    return f"{_with_unit(name, heading)}:{ap.strip()}"
        return heading

    def unread(self, names: Iterable[str]) -> list[str]:
        """The columns that were not read, but that name an AP or sound like a reading."""

        def is_meant(name: str) -> bool:
            parts = [name, *(part for pair in _splits(name) for part in pair)]
            is_ours = name.partition(":")[0].casefold() in (*READINGS, PDP) or name.endswith("(unused)")
            return not is_ours and bool(
                self.aps & set(map(name_key, parts)) or ":" in name or _READING_WORD.search(name)
            )

        return list(filter(is_meant, names))

    def foreign(self, heading: str) -> str:
        """Also as other programs write it."""
        if (own := self.own(heading)) != heading:
            return own
        is_ap = name_key(heading) in self.aps or _BARE_AP.fullmatch(name_key(heading))
        return f"rssi:{heading.strip()}" if is_ap else self.aliases.get(column_key(heading), heading)

    def _ap_name(self, match: re.Match[str]) -> str:
        """What the map calls it, or else what the AP's other columns would."""
        whole = match[0]
        stem = "".join(match.groups()).strip()
        plain = _FEATURE_WORD.sub("", _UNIT.sub("", whole)).strip(" _-:.") or whole
        guess = stem if plain == whole and len(self.wildcards) > 1 else plain
        return next((name for name in (whole, plain, stem) if name_key(name) in self.aps), guess)

    def check(self) -> None:
        for name, pattern in self.unused.items():
            raise InputError(f"has no column {pattern!r} to read as {name}")


def _splits(heading: str) -> list[tuple[str, str]]:
    """Each way to part a heading in two at a separator."""
    text = heading.strip().rstrip("])")
    return [(text[: mark.start()], text[mark.end() :]) for mark in re.finditer(r"[\s_:./\[(-]+", text)]


def _with_unit(name: str, heading: str) -> str:
    """Our name for a column of readings in the unit that its heading states."""
    stated = _UNIT.search(heading)
    if not stated or name not in FEATURES or re.fullmatch(unit_pattern(name), unit := stated[1].lower()):
        return name
    if (scaled := f"{name}_{unit.replace('feet', 'ft').replace('%', 'percent')}") not in UNITS:
        raise InputError(f"the column {heading.strip()!r} is in {stated[1]}, which is not read as {name}")
    return scaled


def read_columns(path: PathLike, headings: Headings, codes: Sequence[float]) -> Table:
    """As our own form or, if that finds no readings, as a long table or one whose columns are bare APs."""

    def read(rename: Callable[[str], str], numeric: Sequence[str], text: Sequence[str]) -> Table | None:
        try:
            return read_table(
                path, numeric=(*POSITIONS, *numeric), text=text, prefixes=(*READINGS, PDP), rename=rename
            )
        except InputError as error:
            if "has no header" in str(error):
                return None
            raise

    table = read(headings.own, (), ("walk", "time_s", "floor"))
    if table and any(name.partition(":")[0] in (*READINGS, PDP) and ":" in name for name in table.frame):
        return table
    if not (table := read(headings.foreign, (*READINGS, "value"), _LABELS)):
        raise InputError(
            f"{path}: has no header with readings, such as rssi:<ap>, or ap and rssi; --column names others"
        )
    bare = table.frame.filter(like="rssi:")
    if ((bare > 0.0) & ~bare.isin(codes)).sum().sum() > (bare < 0.0).sum().sum():
        raise InputError(
            f"{path}: {bare.columns[0][5:]} is no RSSI in dBm; say what it is, as in --column 'range=AP*'"
            " (or rssi_percent, or rssi_unsigned if it has lost its minus sign), or name a code for no"
            " reading with --not-heard"
        )
    return table


def with_floors(table: Table, headings: Headings, notes: list[str], *, named_floors: bool) -> pd.DataFrame:
    """`floor` as numbers. `level` is the storey too, but for the RSSI that Android's ScanResult calls so."""
    frame = table.frame
    for name in [name for name in frame if column_key(name) in ("level", "storey")]:
        if pd.to_numeric(frame[name].str.extract(r"^\s*(-?\d+)")[0]).median() < LOWEST_FLOOR:
            if "ap" in frame and "rssi" not in frame:
                with about(table.path):
                    frame = frame.assign(rssi=as_numbers(frame[name], "rssi", ",", ".")).drop(columns=name)
        elif "floor" not in frame and "floor" not in headings.patterns:
            frame = frame.rename(columns={name: "floor"})
    if "floor" not in frame:
        return frame
    try:
        return frame.assign(floor=as_numbers(frame["floor"], "floor", ",", "."))
    except InputError as error:
        if not named_floors:
            raise InputError(
                f"{table.path}: {error}; number the floors, or ignore them with --column floor="
            ) from None
    notes.append("the floors are not numbers, so they pass through as floor_name and are not scored")
    return frame.drop(columns="floor_name", errors="ignore").rename(columns={"floor": "floor_name"})
