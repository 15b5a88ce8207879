"""Scans as JSON lines, one object each, as a message broker or a gateway sends them.

    {"tag": "cart", "time_s": 12.5, "rssi:AP1": -60, "range:AP1": 4.2}
    {"tag": "cart", "rssi": {"AP1": -60, "AP2": -71}}
    site/tags/cart {"readings": [{"ap": "AP1", "rssi": -60}]}

Keys are read as a table's headings are. Text before the object, such as an MQTT topic, is kept as `topic`.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from localize.scans.codes import IMPOSSIBLE_DBM, IMPOSSIBLE_RANGE_M, NOT_HEARD_DBM, is_impossible
from localize.scans.headings import READINGS, UNITS, Headings, Unit
from localize.scans.profiles import tap_of
from localize.scans.times import time_of
from scenes._support.errors import InputError
from scenes._support.names import column_key, name_key
from scenes.radio.features import PDP, POWERS

MAX_LINE_BYTES = 1_000_000


class LineReader:
    """Turns lines into scans of a map's `aps`. `columns` and `not_heard` are as in `read_scans`."""

    def __init__(self, aps: Sequence[str], columns: Mapping[str, str], not_heard: Sequence[float]) -> None:
        self._headings = Headings(columns, aps)
        self._aps = {name_key(name): name for name in aps}
        self._not_heard = not_heard
        self._renamed = lru_cache(maxsize=10_000)(self._rename)  # Bounded, since passers-by bring new names.
        self.strangers = 0  # Readings of APs that the map lacks.

    def scan(self, line: bytes) -> dict[str, Any]:
        """The readings under our own headings and in our own units, and the other fields as they came."""
        scan: dict[str, Any] = {}
        for key, value in self._flattened(_fields(line)):
            name = self._renamed(key)
            prefix, colon, ap = name.partition(":")
            if colon and name_key(prefix) == PDP:
                tap_of(name)  # A bad name is this line's fault.
                scan[f"{PDP}:{ap}"] = self._reading(name, Unit(PDP), value)
            elif not colon or prefix not in READINGS:
                scan[name] = value
            elif name_key(ap) not in self._aps:
                self.strangers += 1
            elif (reading := self._reading(name, unit := UNITS.get(prefix, Unit(prefix)), value)) is not None:
                scan[f"{unit.feature}:{self._aps[name_key(ap)]}"] = reading
        time_of(scan)  # A bad time is this line's fault, and must not stop the others in its batch.
        return scan

    def unread(self, scan: Mapping[str, Any]) -> list[str]:
        """The fields that sound like readings, but were not read as any."""
        return self._headings.unread(scan)

    def _rename(self, key: str) -> str:
        name = self._headings.foreign(key)
        prefix, colon, ap = name.partition(":")
        if colon:
            return f"{name_key(prefix)}:{ap}" if name_key(prefix) in READINGS else name
        return self._headings.own(key)  # On its own, `mac` is the station's and not an AP's.

    def _flattened(self, fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in fields.items():
            if isinstance(value, dict) and (feature := column_key(self._headings.foreign(key))) in READINGS:
                yield from ((f"{feature}:{ap}", reading) for ap, reading in value.items())
            elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
                for item in value:
                    row = {column_key(self._headings.foreign(name)): cell for name, cell in item.items()}
                    if "ap" in row:
                        yield from ((f"{name}:{row['ap']}", row[name]) for name in READINGS if name in row)
            else:
                yield key, value

    def _reading(self, name: str, unit: Unit, value: Any) -> float | None:
        """None for an AP that was not heard."""
        if value is None or value == "":
            return None
        try:
            number = float(None if isinstance(value, bool) else value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} must be a number, got {str(value)[:40]!r}") from None
        reading = unit.convert(number)
        if number in self._not_heard or math.isnan(number):
            return None
        if unit.feature in POWERS:
            if reading in (0.0, NOT_HEARD_DBM) or (reading <= IMPOSSIBLE_DBM and number.is_integer()):
                return None
            if reading > 0.0:
                raise InputError(
                    f"{name} = {number:g} is not dBm; name a code with --not-heard, percent as rssi_percent,"
                    " and values without their minus sign as rssi_unsigned"
                )
        if unit.feature == "range" and (number in (0.0, -1.0) or reading <= IMPOSSIBLE_RANGE_M):
            return None
        if math.isinf(reading) or is_impossible(unit.feature, reading):
            raise InputError(f"{name} = {number:g} is no possible reading")
        return reading


def _fields(line: bytes) -> dict[str, Any]:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"is longer than {MAX_LINE_BYTES:,} bytes")
    topic, brace, rest = line.decode("utf-8-sig", errors="replace").partition("{")
    try:
        fields = json.loads(brace + rest, parse_constant=lambda _: None, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error) if brace else "it has no {"
        raise InputError(f'is not a JSON object such as {{"rssi:AP1": -60}}: {cause}') from None
    return {"topic": topic.strip()} | fields if topic.strip() else fields


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text[:20]} is too large")
    return number
