"""The panel's fields, and numbers as people type them there: with a decimal comma, or with a unit."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from scenes._support.errors import InputError
from scenes.tables.cells import NUMBER

_FOOT_M = 0.3048
_INCH_M = 0.0254
_LENGTHS_M = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001, "ft": _FOOT_M, "in": _INCH_M}
_LENGTHS_M |= {"'": _FOOT_M, '"': _INCH_M}
_LONGEST_M = 1e8  # Map coordinates reach 1e7.


class Field(NamedTuple):
    """One box in the panel. Its value is text both ways, and only Python reads it."""

    name: str
    label: str
    value: str
    unit: str = ""
    choices: list[tuple[str, str]] | None = None  # Values and their labels, for a drop-down list.
    is_wide: bool = False


def number_field(name: str, label: str, value: float | None, unit: str, digits: int = 3) -> Field:
    text = "" if value is None else f"{round(value, digits) + 0.0:.{digits}f}".rstrip("0").rstrip(".")
    return Field(name, label, text, unit)


def choice_field(name: str, label: str, value: str, labels: Mapping[str, str]) -> Field:
    """A value that is not among the choices is shown as one more."""
    return Field(name, label, value, choices=list(({**labels, value: labels.get(value, value)}).items()))


def number(text: str, units: Mapping[str, float]) -> float:
    """A number, times the factor of the unit that follows it. `units` has "" for none."""
    plain = unicodedata.normalize("NFKC", text).replace("\u2212", "-").strip().casefold()
    parts = re.fullmatch(rf"({NUMBER})\s*(.*)", plain)
    factors = {unit.casefold(): factor for unit, factor in units.items()}
    if not parts or parts[2] not in factors:
        known = ", ".join(filter(str.isalpha, units))
        raise InputError(f"{text.strip()!r} is not a number" + f" (a unit may follow: {known})" * bool(known))
    digits = parts[1]
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", digits):
        as_decimal = float(digits.replace(",", "."))
        raise InputError(f"is {digits} meant as {as_decimal:g} or as {digits.replace(',', '')}?")
    if not math.isfinite(value := float(digits.replace(",", "."))):
        raise InputError(f"{digits} is too large")
    return value * factors[parts[2]]


def length_m(text: str) -> float:
    """Read "9.3", "9,3 m", "930 cm" or "30' 6"."""
    if both := re.fullmatch(r"""(?i)\s*(\d+)\s*(?:'|ft)[ -]*([\d.,]+)\s*(?:"|in)?\s*""", text):
        return int(both[1]) * _FOOT_M + number(both[2], {"": _INCH_M})
    if abs(value_m := number(text, _LENGTHS_M)) > _LONGEST_M:
        raise InputError(f"{text.strip()} is too large")
    return value_m
