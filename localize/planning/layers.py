"""The maps that a plan is judged by, and their colours. The page and the pictures share them.

A layer is one value per cell. Its usual colour scale depends on the receiver alone, never on the values, so
that two layouts can be compared by eye.
"""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.ticker import MaxNLocator

from raytrace.maps.mapfile import Cell
from scenes._support.arrays import Floats, Ints
from scenes.radio.features import AZIMUTHS, TDOA
from scenes.radio.receivers import Profile

SERVING = "serving_ap"  # Its values number the APs, so it has a colour for each and no scale.
MISSING_COLOUR = "#d9d9d9"

# Light colours, so that walls and names stay legible on them.
AP_COLOURS = ListedColormap(
    [
        *("#8dd3c7", "#fdb462", "#bebada", "#fb8072", "#80b1d3", "#ffed6f", "#b3de69", "#fccde5"),
        *("#bc80bd", "#ccebc5", "#d9b38c", "#66c2a5", "#e78ac3", "#a6cee3", "#c7c75a", "#f4a582"),
    ]
)
_COLOUR_MAPS = {"expected_error": "RdYlBu_r", "serving_delay_spread": "BuPu", "delay_spread": "BuPu"}
_RSSI_ERROR_TOP_M = 5.0  # About twice the mean error of a well-served office.


class Scale(NamedTuple):
    """The values at the two ends of a colour bar."""

    low: float
    high: float

    def ticks(self) -> list[float]:
        """Round values between the ends."""
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        return [tick for tick in np.round(ticks, 9).tolist() if self.low <= tick <= self.high]


_USUAL_SCALES = {
    "fix_rate": Scale(0.0, 1.0),
    "serving_delay_spread": Scale(0.0, 40.0),
} | dict.fromkeys(AZIMUTHS, Scale(-180.0, 180.0))

# The most and the least loss from an AP's power that is usual indoors, dB.
_USUAL_LOSSES_DB = {"strongest": (100, 40), "third_strongest": (110, 50), "rssi": (110, 40)}


def usual_scale(name: str, receiver: Profile) -> Scale | None:
    """The scale that suits a layer in most buildings, if there is one."""
    if name in _USUAL_LOSSES_DB:
        return Scale(*(round(receiver.power_dbm, -1) - loss_db for loss_db in _USUAL_LOSSES_DB[name]))
    if name != "expected_error":
        return _USUAL_SCALES.get(name)
    if not {"range", TDOA} & set(receiver.features):
        return Scale(0.0, _RSSI_ERROR_TOP_M)
    # A fix is about as good as one range. The 0.2 m stands for the grid and for multipath.
    return fitted_scale(np.array([0.0, receiver.range_noise_m + 0.2]))


def fitted_scale(values: Floats) -> Scale:
    """Round ends that take in all but the extremes of the values."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.2, 99.8]) if finite.size else (0.0, 1.0)
    ticks = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(low, high if high > low else low + 1.0)
    return Scale(round(float(ticks[0]), 9), round(float(ticks[-1]), 9))


def colour_map(name: str) -> Colormap:
    """Errors run from blue through yellow to red, which colour-blind readers can follow too."""
    if name == SERVING:
        return AP_COLOURS
    return colormaps["twilight" if name in AZIMUTHS else _COLOUR_MAPS.get(name, "viridis")]


def cell_colours(name: str, values: Floats, cell: Ints, scale: Scale) -> Floats:
    """RGBA for one floor: clear outside, grey where there is no value, and carried on under the walls."""
    from scipy.ndimage import distance_transform_edt

    nearest_free = distance_transform_edt(cell != Cell.FREE, return_distances=False, return_indices=True)
    filled = values[tuple(nearest_free)].astype(np.float64)
    if name == SERVING:
        shares = (filled % AP_COLOURS.N + 0.5) / AP_COLOURS.N
    else:
        shares = (filled - scale.low) / (scale.high - scale.low)
    colours = np.array(colour_map(name).with_extremes(bad=MISSING_COLOUR)(shares))
    colours[cell == Cell.OUTSIDE, 3] = 0.0
    return colours
