"""Antenna arrays: copies of one antenna on a rectangular grid, in one polarisation or two.

An array is traced once, from its centre. Each path is taken as a plane wave across it, so an element meets
the path earlier or later by its offset along the path's direction. That holds beyond the array's near field.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from scenes._support.arrays import Floats
from scenes._support.errors import InputError, unknown
from scenes.radio.antennas import Antenna

MAX_ELEMENTS = 4096
_PAIRS = {"vh": "vertical+horizontal", "cross": "slant45+slant-45"}
_OPTIONS = ("spacing", "polarisation")


@dataclass(frozen=True)
class Array:
    """Columns along the antenna's y axis by rows along its z axis, centred on the antenna's position.

    Elements are numbered by rising y, and within a column by rising z. With two polarisations, all elements
    of the first come before those of the second.
    """

    columns: int = 1
    rows: int = 1
    spacing_wavelengths: float = 0.5
    polarisations: tuple[str, ...] = ()  # With none, the antenna keeps its own.

    def __len__(self) -> int:
        return self.columns * self.rows * max(len(self.polarisations), 1)

    def offsets_m(self, antenna: Antenna, wavelength_m: float) -> Floats:
        """From the centre to each place on the grid, as (columns x rows, 3) in the building's frame."""
        steps = np.indices((self.columns, self.rows)).reshape(2, -1).T
        return (steps - steps.mean(axis=0)) @ antenna.axes[1:] * self.spacing_wavelengths * wavelength_m

    def antennas(self, antenna: Antenna) -> list[Antenna]:
        """The antenna in each of the array's polarisations."""
        return [replace(antenna, polarisation=name) for name in self.polarisations] or [antenna]


def parse_array(text: str) -> Array:
    """Read "4x2", "8" for one row of eight, "4x2,spacing=0.7", "4x2,cross" or "1x1,polarisation=v+h"."""
    size, *options = (part.strip() for part in text.casefold().split(","))
    if not (shape := re.fullmatch(r"0*([1-9]\d{0,5})(?:\.0| *[x*\u00d7] *0*([1-9]\d{0,5}))?", size)):
        raise InputError(f"write an array as COLUMNSxROWS, as in 4x2, got {text!r}")
    array = Array(int(shape[1]), int(shape[2] or 1))
    for option in filter(None, options):
        key, equals, value = (part.strip() for part in option.replace("polariz", "polaris").partition("="))
        if key == "spacing":
            if not re.fullmatch(r"\d*\.?\d+", value) or not 0.0 < float(value) <= 100.0:
                raise InputError(
                    f"an array's spacing is in wavelengths, above 0 and up to 100, got {value!r}"
                )
            array = replace(array, spacing_wavelengths=float(value))
        elif key == "polarisation" or (key in _PAIRS and not equals):
            names = _PAIRS.get(value or key, value).strip("+").split("+")
            polarisations = dict.fromkeys(Antenna(polarisation=name).polarisation for name in names)
            array = replace(array, polarisations=tuple(polarisations))
        else:
            raise unknown("array option", key, (*_OPTIONS, *_PAIRS))
    if len(array) > MAX_ELEMENTS:
        raise InputError(f"the array {text!r} has {len(array):,} elements, and the limit is {MAX_ELEMENTS:,}")
    return array
