"""The table of access points: a name and a position in each row, and optionally the radio and its antenna.

Such tables come from controllers and survey tools, each with its own headings. A heading that we know is
used. One that sounds like a radio's property, but that we do not know, is named in a note.
"""

import re
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from scenes._support.errors import InputError, about, check_spelling
from scenes._support.files import PathLike
from scenes._support.names import column_key, listing
from scenes.building.model import PLANE_TOLERANCE_M, Building
from scenes.radio.access_points import AccessPoint, UnplacedAp
from scenes.radio.antenna_files import parse_antenna
from scenes.radio.antennas import Antenna
from scenes.radio.bands import carrier_hz, parse_frequency_hz

if TYPE_CHECKING:
    from scenes.tables.reader import Table

_ANGLES = ("azimuth_deg", "tilt_deg", "roll_deg")
_POWERS = ("power_dbm", "eirp_dbm")
_FREQUENCIES = ("frequency_hz", "frequency_mhz", "frequency_ghz")
_TEXTS = ("name", "floor", *_FREQUENCIES, "band", "channel", "antenna", "polarisation", "profile", "array")
# Patterns for the start of a heading, and our words for them.
_SYNONYMS = {
    r"(tx|transmit|output)[ _-]?(power|pwr)": "power",
    r"e\.?i\.?r\.?p\.?": "eirp",
    r"(radio|wi-?fi|freq(uency)?)[ _-]?band.*|band[ _]?[(\[]?[gm]hz.*": "band",
    r"(radio|wi-?fi|primary)?[ _-]?(channel|chan|ch)\.?([ _-]?(no|nr|number|#)\.?)?\s*$": "channel",
    r"freq(?![a-z])\.?": "frequency",
    r"(level|storey|story|floor)([ _-]?(no|nr|number|#)\.?)?\s*$": "floor",
    r"mount(ing)?[ _-]?height": "height",
    "polariz": "polaris",
}
_RADIO_WORDS = re.compile(
    r"power|pwr|dbm|dbi|eirp|gain|loss|freq|band|chan|[gm]hz|level|floor|stor(e?y)|height|elev|altitude"
    r"|azim|tilt|orient|direction|heading|bearing|yaw|rotat|antenna|polari|profile|offset|(^|_)(tx|erp|mw)(_|$)"
)


def _our_heading(heading: str) -> str:
    for theirs, ours in _SYNONYMS.items():
        heading = re.sub(rf"(?i)^\s*(?:{theirs})", ours, heading)
    return heading


def read_access_points(
    path: PathLike,
    building: Building | None = None,
    *,
    antenna: Antenna | None = None,
    notes: list[str] | None = None,
    unplaced: list[UnplacedAp] | None = None,
) -> tuple[AccessPoint, ...]:
    """Read a table of `name,x,y,z` and the optional columns. `antenna` is for the rows that name none.

    With the `building`, a row may give `floor` and `height` for z and, on a plan in degrees, `lon` and `lat`.
    What was left out is added to `notes`. Rows with no position go to `unplaced`, and without it are errors.
    """
    from scenes.building import positions  # These load pandas, which a site without a table never needs.
    from scenes.geo import projection
    from scenes.tables.reader import read_table

    numeric = (*positions.COLUMNS, *_POWERS, *_ANGLES)
    table = read_table(path, numeric=numeric, text=_TEXTS, rename=_our_heading)
    if "name" not in table.frame:
        raise InputError(f"{table.path}: has no column 'name'")
    with about(table.path):
        check_spelling(
            "column", list(table.frame), ("power_dbm", *_FREQUENCIES, "antenna", "polarisation", *_ANGLES)
        )
    unread = [name for name in table.frame if name not in (*numeric, *_TEXTS)]
    if notes is not None and (meant := [name for name in unread if _RADIO_WORDS.search(column_key(name))]):
        notes.append(f"these columns of the AP table were not used: {listing(meant)}")
    building = building or Building()
    is_placed = table.frame.reindex(columns=projection.COLUMNS).notna().any(axis=1).to_numpy() | (
        unplaced is None
    )
    positions_m = np.zeros((len(is_placed), 3))
    if is_placed.any() or not len(is_placed):
        positions_m[is_placed] = positions.positions_m(replace(table, frame=table.frame[is_placed]), building)
    antenna_named = cache(
        lambda text: parse_antenna(text, table.path.parent) if text else antenna or Antenna()
    )
    aps = []
    for row, cells in enumerate(_filled_cells(table)):
        try:
            aim = {key: cells[key] for key in (*_ANGLES, "polarisation") if key in cells}
            mounted = replace(antenna_named(cells.get("antenna", "")), **aim)
            ap = AccessPoint(
                cells.get("name", ""),
                tuple(positions_m[row]),
                _frequency_hz(cells),
                antenna=mounted,
                profile=cells.get("profile"),
                array=cells.get("array"),
            )
            if "power_dbm" in cells:
                ap = replace(ap, power_dbm=cells["power_dbm"])
            elif "eirp_dbm" in cells:  # It includes the antenna's highest gain, which the tracer adds.
                ap = replace(ap, power_dbm=cells["eirp_dbm"] - 10.0 * np.log10(mounted.pattern.gain.max()))
            if unplaced is None or is_placed[row]:
                aps.append(ap)
            else:
                unplaced.append(_unplaced(ap, cells, building))
        except InputError as error:
            raise table.error(row, str(error)) from None
    if notes is not None and set(_POWERS) <= set(table.frame):
        notes.append("the AP table has both power and EIRP, so EIRP was used only where the power is empty")
    return tuple(aps)


def _unplaced(radio: AccessPoint, cells: dict[str, Any], building: Building) -> UnplacedAp:
    """With what the row says of its floor and height."""
    if "z" in cells:
        storey = building.storey_at(
            cells["z"] - PLANE_TOLERANCE_M
        )  # An AP on a ceiling serves the floor below.
        return UnplacedAp(radio, storey.floor, cells["z"] - storey.elevation_m)
    floors = {str(storey.floor): storey.floor for storey in building.storeys}
    floor = str(cells.get("floor", "")).removesuffix(".0")
    if floor and floor not in floors:
        raise InputError(f"the building has no floor {floor}, only {', '.join(floors)}")
    return UnplacedAp(radio, floors.get(floor), cells.get("height"))


def _filled_cells(table: "Table") -> list[dict[str, Any]]:
    """Each row without its empty cells."""
    rows = table.frame.map(lambda cell: cell.strip() if isinstance(cell, str) else cell)
    rows = rows.mask(rows == "")
    return [row.dropna().to_dict() for _, row in rows.iterrows()]


def _frequency_hz(cells: dict[str, Any]) -> float | None:
    """The most exact of a row's frequency, channel and band."""
    for column in _FREQUENCIES:
        if column in cells:
            unit = "" if column == "frequency_hz" else column.removeprefix("frequency_")
            return parse_frequency_hz(re.sub(r"(?<=\d)$", unit, cells[column]))
    return carrier_hz(cells.get("band"), cells.get("channel"), cells.get("profile"))
