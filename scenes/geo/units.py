"""A plan's unit and up axis, checked against what buildings are like."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from scenes._support.errors import InputError, unknown

UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
_SPELLINGS = {
    **{
        f"{prefix}{stem}": unit
        for prefix, unit in (("", "m"), ("centi", "cm"), ("milli", "mm"))
        for stem in ("metre", "meter")
    },
    "inch": "in",
    "inche": "in",
    "foot": "ft",
    "feet": "ft",
}
MAX_EXTENT_M = 2500.0
CLEAR_ODDS = 4.0  # How much likelier than any other a reading must be to be taken unasked.
DECLARED_ODDS = 8.0

T = TypeVar("T")
Curve = Mapping[float, float]

# How usual each size is, relative to the most usual, with straight lines between on log-log axes.
EXTENT_M: Curve = {0.3: 1e-5, 1.5: 0.01, 3.0: 0.5, 4.0: 1, 80.0: 1, 200.0: 0.2, 500.0: 0.01, 2500.0: 1e-5}
STOREY_M: Curve = {
    0.3: 1e-5,
    1.6: 0.003,
    2.0: 0.2,
    2.3: 1,
    3.5: 1,
    4.2: 0.3,
    6.0: 0.12,
    20.0: 0.08,
    40.0: 0.005,
    300.0: 1e-5,
}
HALL_M: Curve = {0.3: 1e-5, 2.0: 0.01, 4.0: 0.3, 6.0: 1, 20.0: 1, 40.0: 0.05, 300.0: 1e-5}
WALL_M: Curve = {
    0.002: 1e-4,
    0.02: 0.01,
    0.05: 0.3,
    0.08: 1,
    0.4: 1,
    0.65: 0.2,
    1.2: 0.03,
    10.0: 0.01,
    100.0: 1e-4,
}
RUN_M: Curve = {0.05: 0.01, 0.8: 1, 15.0: 1, 40.0: 0.15, 100.0: 0.06, 500.0: 1e-3}  # Of a straight wall.
DOOR_HEAD_M: Curve = {1.0: 0.02, 1.9: 1, 3.0: 1, 5.0: 0.02}
DOOR_M: Curve = {0.2: 0.01, 0.45: 0.05, 0.6: 1, 1.15: 1, 1.6: 0.05, 4.0: 0.01}


def usualness(size_m: float | None, curve: Curve) -> float:
    """Between 0 and 1, and 1 where nothing was measured."""
    if not size_m:
        return 1.0
    return math.exp(np.interp(math.log(size_m), np.log(list(curve)), np.log(list(curve.values()))))


def unit_named(text: str) -> str | None:
    key = text.strip().casefold()
    return key if key in UNITS_M else _SPELLINGS.get(key.removesuffix("s"))


def parse_unit(text: str) -> str:
    if (unit := unit_named(text)) is None:
        raise InputError(f"--units: {unknown('unit', text, UNITS_M)}")
    return unit


def unit_of(size_m: float) -> str | None:
    return next(
        (unit for unit, unit_m in UNITS_M.items() if math.isclose(unit_m, size_m, rel_tol=1e-4)), None
    )


def rivals(odds: Mapping[T, float]) -> list[T]:
    """The likeliest reading, and those that it does not clearly beat."""
    ranked = sorted(odds, key=odds.__getitem__, reverse=True)
    return [key for key in ranked if odds[key] * CLEAR_ODDS > odds[ranked[0]]] or ranked


def choose_unit(
    extent: float, fit: Callable[[float], float], priors: Mapping[str, float], declared: str | None
) -> tuple[str, str]:
    """The unit and a note on it. `fit` says how like a building the plan is, at so many metres a unit."""
    fits = {unit: usualness(extent * unit_m, EXTENT_M) * fit(unit_m) for unit, unit_m in UNITS_M.items()}
    odds = {
        unit: fits[unit] * (DECLARED_ODDS * max(priors.values()) if unit == declared else priors[unit])
        for unit in fits
    }
    best, *others = rivals(odds)

    def size(unit: str) -> str:
        return f"{extent * UNITS_M[unit]:.3g} m across in {unit}"

    if others or fits[best] < 1e-4:
        sizes = " or ".join(map(size, [best, *others]))
        cause = (
            "its unit is not clear from its sizes" if others else "its sizes are no building's in any unit"
        )
        raise InputError(f"{cause}: it is {sizes}; set --units to m, cm, mm, in or ft")
    if best == declared:
        return best, ""
    said = (
        f"says {declared}, which would make it {extent * UNITS_M[declared]:.3g} m across"
        if declared
        else "gives none"
    )
    return best, f"took {best} as the unit from the building's sizes; the file {said}"


def check_extent(extent_m: float, unit: str) -> None:
    if extent_m > MAX_EXTENT_M:
        likely = [other for other in UNITS_M if 3.0 <= extent_m / UNITS_M[unit] * UNITS_M[other] <= 100.0]
        hint = (
            f"try --units {' or '.join(likely)}"
            if likely
            else "set --units, or keep one building with --crop"
        )
        raise InputError(
            f"is {extent_m / 1e3:.3g} km across in {unit}, and the limit is {MAX_EXTENT_M / 1e3:g} km; {hint}"
        )
