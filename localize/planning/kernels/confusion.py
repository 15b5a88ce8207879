"""How far apart the places are that a layout cannot tell apart, for every choice of one more AP.

With readings in noise levels, a scan from one place gives another a mean likelihood in proportion to
exp(-d² / 4), where d is the distance between their fingerprints. A place's confusion is the mean distance to
all places under those weights.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raytrace.jit import kernel, single, unsigned
from scenes._support.arrays import Floats, Ints

Singles = NDArray[np.float32]

SHARPNESS = 0.25
MAX_EXPONENT = 7.0  # Places less likely than exp(-MAX_EXPONENT) are left out.


class CandidateReadings(NamedTuple):
    readings: Singles  # (n_channels, n_places, n_aps), in noise levels. Channel 0 is the power.
    heard: Singles  # (n_places, n_aps), 1 or 0.
    anchors: Floats  # (n_channels,): the readings that knowing the common offset is worth.
    places_m: Floats  # (n_places, 3)
    weights: Floats  # (n_places,)
    blur_m: float  # The confusion within one place.


@kernel
def add_confusion_m(
    candidates: CandidateReadings, layout: Ints, origins: Ints, work: Singles, out_m: Floats
) -> None:
    """Add to each AP's `out_m` the weighted confusion of `origins`, with that AP added to `layout`.

    `work` has the shape (3, n_aps + 2 n_channels).
    """
    readings, heard, n_aps = candidates.readings, candidates.heard, unsigned(len(out_m))
    masses, moments_m, misfits = work[0], work[1], work[2]
    offsets, shares = work[0, len(out_m) :], work[1, len(out_m) :]
    zero, one = single(0.0), single(1.0)
    for here in origins:
        for ap in range(n_aps):
            masses[ap], moments_m[ap] = 1.0, candidates.blur_m
        for there in range(len(heard)):
            misfit = 0.0
            for channel in range(len(readings)):
                # A power tells two places apart if either hears it; a range, only if both do.
                count, total, needed = candidates.anchors[channel], 0.0, 1.0 if channel == 0 else 2.0
                for chosen in layout:
                    if heard[here, chosen] + heard[there, chosen] >= needed:
                        step = readings[channel, here, chosen] - readings[channel, there, chosen]
                        count, total, misfit = count + 1.0, total + step, misfit + step * step
                offsets[channel], shares[channel] = total / count, SHARPNESS * count / (count + 1.0)
                misfit -= total * total / count
            if SHARPNESS * misfit > MAX_EXPONENT or there == here:
                continue
            distance_m2 = 0.0
            for axis in range(3):
                distance_m2 += (candidates.places_m[here, axis] - candidates.places_m[there, axis]) ** 2
            mass, distance_m = single(math.exp(-SHARPNESS * misfit)), single(math.sqrt(distance_m2))
            for ap in range(n_aps):
                misfits[ap] = zero
            near_heard, far_heard = heard[here], heard[there]
            for channel in range(len(readings)):
                near, far, offset = readings[channel, here], readings[channel, there], offsets[channel]
                share, least = shares[channel], single(0.5 if channel == 0 else 1.5)
                for ap in range(n_aps):
                    change = near[ap] - far[ap] - offset
                    misfits[ap] += share * change * change if near_heard[ap] + far_heard[ap] > least else zero
            for ap in range(n_aps):
                kept = max(one - misfits[ap] * single(1.0 / 16.0), single(0.1))  # exp would not vectorise.
                kept *= kept
                kept *= kept
                kept *= kept
                kept *= kept * mass
                masses[ap] += kept
                moments_m[ap] += kept * distance_m
        for ap in range(n_aps):
            out_m[ap] += candidates.weights[here] * moments_m[ap] / masses[ap]
