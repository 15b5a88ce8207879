"""What it says of a place that these APs were heard, and no others.

Each AP is heard or not by its own odds. Devices differ in how many they pick up, so all the odds of a scan
are shifted together, and the likeliest shift counts.
"""

import math

import numpy as np
from numpy.typing import NDArray

from localize.matching.fingerprints import Values
from localize.matching.kernels.simd import Singles, Vector, filled, larger, load
from raytrace.jit import inlined

# APs come and go, so neither hearing one nor missing it rules a place out. Chosen on UJIIndoorLoc's training.
LEAST_CHANCE, MOST_CHANCE = 0.005, 0.85
SHIFTS = (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0)  # Of the log odds, under a standard normal prior.


def heard_chances(shares: Values) -> Singles:
    return (LEAST_CHANCE + (MOST_CHANCE - LEAST_CHANCE) * np.nan_to_num(shares).clip(0, 1)).astype(np.float32)


def reception_channels(shares: Values) -> Singles:
    """From the (n_aps, ...) share of scans that hear each AP: its log odds, then what silence scores."""
    chances = heard_chances(shares)
    odds = chances / (1.0 - chances)
    silences = [-np.log(1.0 + odds * math.exp(shift)).sum(axis=0) - 0.5 * shift**2 for shift in SHIFTS]
    return np.concatenate([np.log(odds), silences])


@inlined
def reception_score(channels: Singles, heard_aps: NDArray[np.uint32]) -> Vector:
    """It grows with every channel, so the highest values in a box give a bound on its nodes."""
    score = filled(-np.inf)
    first = len(channels) - len(SHIFTS)
    for i in range(len(SHIFTS)):
        score = larger(score, load(channels[first + i]) + len(heard_aps) * SHIFTS[i])
    for ap in heard_aps:
        score = score + load(channels[ap])
    return score
