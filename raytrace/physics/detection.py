"""The range that a radio detects in a link's paths."""

import numpy as np
from numpy.typing import NDArray

from raytrace.kernels.links import sum_first_arrivals
from scenes._support.arrays import Floats
from scenes.radio.receivers import Profile


def detected_delay_s(
    paths: NDArray[np.void], strongest_gain: Floats, power_dbm: float, profile: Profile
) -> Floats:
    """Per link, when the first detectable arrival seems to come; NaN without a path.

    Later paths that the bandwidth cannot resolve from it pull it towards them, by their power and nearness.
    """
    faintest = np.maximum(
        strongest_gain * 10.0 ** (-profile.threshold_db / 10.0),
        np.minimum(10.0 ** ((profile.sensitivity_dbm - power_dbm) / 10.0), strongest_gain),
    )
    sums = np.zeros((3, len(strongest_gain)))
    sums[0] = np.inf
    # The slack keeps the strongest path detectable, however its power was rounded.
    sum_first_arrivals(paths, faintest * (1.0 - 1e-9), min(profile.bandwidth_hz, 1e15), sums)
    return sums[0] + sums[2] / np.where(sums[1] > 0.0, sums[1], np.nan)
