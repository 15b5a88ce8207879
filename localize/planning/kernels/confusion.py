"""How far apart the places are that a layout cannot tell apart, for every choice of one more AP.

Readings are in units of their noise, and d is the distance between the fingerprints of two places. With
Gaussian noise, a scan from one place gives the other a mean likelihood in proportion to exp(-d² / 4): it is
the overlap of two unit Gaussians that are d apart. A place's confusion is the mean distance to all places
under those weights. An offset that a scan's readings share is fitted first, and does not count in d.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from raytrace.jit import kernel, single, unsigned
from scenes._support.arrays import Floats, Ints

Singles = NDArray[np.float32]

SHARPNESS = 0.25  # The 1/4 in that exponent.
MAX_EXPONENT = 7.0  # Places under a thousandth as likely as the true one are skipped, which is most of them.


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
    readings = candidates.readings
    heard = candidates.heard
    n_aps = unsigned(len(out_m))
    masses = work[0]  # For each added AP: the sum of the places' weights,
    moments_m = work[1]  # that of their weighted distances,
    misfits = work[2]  # and what it adds to the exponent for the place at hand.
    offsets = work[0, len(out_m) :]  # For each channel: the offset that the layout's readings share,
    shares = work[1, len(out_m) :]  # and the factor on one more reading's squared difference from it.
    zero, one = single(0.0), single(1.0)
    for here in origins:
        for ap in range(n_aps):
            masses[ap] = 1.0
            moments_m[ap] = candidates.blur_m
        for there in range(len(heard)):
            misfit = 0.0
            for channel in range(len(readings)):
                # A power tells two places apart if either hears it; a range, only if both do.
                needed = 1.0 if channel == 0 else 2.0
                count = candidates.anchors[channel]
                total = 0.0
                for chosen in layout:
                    if heard[here, chosen] + heard[there, chosen] >= needed:
                        step = readings[channel, here, chosen] - readings[channel, there, chosen]
                        count += 1.0
                        total += step
                        misfit += step * step
                offsets[channel] = total / count
                shares[channel] = SHARPNESS * count / (count + 1.0)
                misfit -= total * total / count
            if SHARPNESS * misfit > MAX_EXPONENT or there == here:
                continue
            distance_m2 = 0.0
            for axis in range(3):
                distance_m2 += (candidates.places_m[here, axis] - candidates.places_m[there, axis]) ** 2
            mass = single(math.exp(-SHARPNESS * misfit))
            distance_m = single(math.sqrt(distance_m2))
            for ap in range(n_aps):
                misfits[ap] = zero
            near_heard, far_heard = heard[here], heard[there]
            for channel in range(len(readings)):
                near, far = readings[channel, here], readings[channel, there]
                offset = offsets[channel]
                share = shares[channel]
                least = single(0.5 if channel == 0 else 1.5)
                for ap in range(n_aps):
                    change = near[ap] - far[ap] - offset
                    misfits[ap] += share * change * change if near_heard[ap] + far_heard[ap] > least else zero
            for ap in range(n_aps):
                # (1 - x/16)^16 stands in for exp(-x), which would not vectorise.
                kept = max(one - misfits[ap] * single(1.0 / 16.0), single(0.1))
                kept *= kept
                kept *= kept
                kept *= kept
                kept *= kept * mass
                masses[ap] += kept
                moments_m[ap] += kept * distance_m
        for ap in range(n_aps):
            out_m[ap] += candidates.weights[here] * moments_m[ap] / masses[ap]
