"""The table of access points: a name and a position in each row, and optionally the radio and its antenna."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from scenes._support.errors import InputError, about, check_spelling
from scenes._support.files import PathLike
from scenes.building.model import Building
from scenes.radio.access_points import DEFAULT_POWER_DBM, AccessPoint
from scenes.radio.antenna_files import parse_antenna
from scenes.radio.antennas import Antenna
from scenes.radio.bands import parse_frequency_hz

_ANGLES = ("azimuth_deg", "tilt_deg", "roll_deg")
_FREQUENCIES = ("frequency_hz", "frequency_mhz", "frequency_ghz")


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
    from scenes.building import positions  # These load pandas, which a site without a table never needs.
    from scenes.tables.reader import read_table

    table = read_table(
        path,
        numeric=(*positions.COLUMNS, "power_dbm", *_ANGLES),
        text=("name", "floor", *_FREQUENCIES, "antenna", "polarisation"),
        rename=_our_heading,
    )
    if "name" not in table.frame:
        raise InputError(f"{table.path}: has no column 'name'")
    with about(table.path):
        check_spelling(
            "column", list(table.frame), ("power_dbm", *_FREQUENCIES, "antenna", "polarisation", *_ANGLES)
        )
    positions_m = positions.positions_m(table, building or Building())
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
