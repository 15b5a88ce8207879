"""Access points, and their table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from scenes._support.arrays import as_points
from scenes._support.errors import InputError, about, check_spelling
from scenes._support.files import PathLike
from scenes._support.names import name_key
from scenes.building.model import Building
from scenes.radio.antenna_files import parse_antenna
from scenes.radio.antennas import Antenna
from scenes.radio.bands import parse_frequency_hz

DEFAULT_POWER_DBM = 20.0
MAX_POWER_DBM = 200.0
_ANGLES = ("azimuth_deg", "tilt_deg", "roll_deg")
_FREQUENCIES = ("frequency_hz", "frequency_mhz", "frequency_ghz")


@dataclass(frozen=True)
class AccessPoint:
    """A transmitter at (x, y, z) in the building's frame. Scans refer to it by name, in any letter case."""

    name: str
    position_m: tuple[float, float, float]
    frequency_hz: float | None = None  # None takes the site's.
    power_dbm: float = DEFAULT_POWER_DBM
    antenna: Antenna = Antenna()  # noqa: RUF009 (frozen)

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise InputError("an AP needs a name")
        if re.search(r"[\x00-\x1f\x7f-\x9f]", self.name):
            raise InputError(f"AP {self.name!r}: a name is one line, without tabs or control codes")
        (position_m,) = as_points(self.position_m, f"AP {self.name!r}").tolist()
        vars(self)["position_m"] = tuple(position_m)
        if self.frequency_hz is not None:
            vars(self)["frequency_hz"] = parse_frequency_hz(self.frequency_hz)
        if not abs(self.power_dbm) <= MAX_POWER_DBM:
            raise InputError(f"AP {self.name!r}: power_dbm must be within ±200, got {self.power_dbm:g}")


def check_names(aps: Sequence[AccessPoint]) -> None:
    """Scans are matched by name in any letter case, so names must differ by more than that."""
    counts = Counter(name_key(ap.name) for ap in aps)
    if twice := [ap.name for ap in aps if counts[name_key(ap.name)] > 1]:
        raise InputError(f"more than one AP is named {twice[0]!r}")


def _our_heading(heading: str) -> str:
    for theirs, ours in (
        ("tx[ _-]?(?=power)", ""),
        (r"freq(?![a-z])\.?", "frequency"),
        ("polariz", "polaris"),
    ):
        heading = re.sub(rf"(?i)^\s*{theirs}", ours, heading)
    return heading


def read_access_points(
    path: PathLike, building: Building | None = None, *, antenna: Antenna | None = None
) -> tuple[AccessPoint, ...]:
    """Read a table of `name,x,y,z` and the optional columns. `antenna` is for the rows that name none.

    With the `building`, a row may give `floor` and `height` for z and, on a plan in degrees, `lon` and `lat`.
    """
    from scenes.site import points
    from scenes.tables.reader import read_table

    table = read_table(
        path,
        numeric=(*points.COLUMNS, "power_dbm", *_ANGLES),
        text=("name", "floor", *_FREQUENCIES, "antenna", "polarisation"),
        rename=_our_heading,
    )
    if "name" not in table.frame:
        raise InputError(f"{table.path}: has no column 'name'")
    with about(table.path):
        check_spelling(
            "column", list(table.frame), ("power_dbm", *_FREQUENCIES, "antenna", "polarisation", *_ANGLES)
        )
    positions_m = points.positions_m(table, building or Building())
    powers_dbm = table.numbers("power_dbm", default=DEFAULT_POWER_DBM)
    angles_deg = {name: table.numbers(name, default=np.nan) for name in _ANGLES}
    polarisations = table.texts("polarisation")
    antenna_named = cache(
        lambda text: parse_antenna(text, table.path.parent) if text else antenna or Antenna()
    )
    aps = []
    unit = next((unit for unit in ("mhz", "ghz") if f"frequency_{unit}" in table.frame), "hz")
    frequencies = [
        re.sub(r"(?<=\d)$", unit, text) if unit != "hz" else text for text in table.texts(f"frequency_{unit}")
    ]
    rows = zip(table.texts("name"), frequencies, table.texts("antenna"), strict=True)
    for row, (name, frequency, antenna_text) in enumerate(rows):
        own: dict[str, Any] = {
            key: float(deg[row]) for key, deg in angles_deg.items() if not np.isnan(deg[row])
        }
        if polarisations[row]:
            own["polarisation"] = polarisations[row]
        try:
            frequency_hz = parse_frequency_hz(frequency) if frequency else None
            mounted = replace(antenna_named(antenna_text), **own)
            aps.append(
                AccessPoint(name, tuple(positions_m[row]), frequency_hz, float(powers_dbm[row]), mounted)
            )
        except InputError as error:
            raise table.error(row, str(error)) from None
    return tuple(aps)
