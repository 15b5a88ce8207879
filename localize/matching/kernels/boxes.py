"""One level of a box hierarchy over fingerprints: the least and greatest value in each group of nodes.

Both matchers skip parts of the map with it, the default one by bounds on the score and the
nearest-fingerprint one by bounds on the distance.
"""

from typing import TypeVar

import numpy as np

from localize.matching.fingerprints import Values
from raytrace.jit import kernel

V = TypeVar("V", bound=Values)


def enclosing_boxes(lows: V, highs: V) -> tuple[V, V]:
    """One box round each group of boxes, as its low and high corners. A node is a box with no width.

    The arguments are (n_groups, n_channels, group_size). The results are grouped in the same way, so that
    they can be enclosed in turn; the last group is filled up with copies of its last box.
    """
    n_groups, n_channels, size = lows.shape
    low, high = np.empty((2, -(-n_groups // size), n_channels, size), dtype=lows.dtype)
    _fill_boxes(lows, highs, low, high)
    used = (n_groups - 1) % size + 1
    for corners in (low, high):
        corners[-1, :, used:] = corners[-1, :, used - 1 : used]
    return low, high


@kernel
def _fill_boxes(lows: Values, highs: Values, low: Values, high: Values) -> None:
    size = lows.shape[2]
    for group in range(len(lows)):
        for channel in range(lows.shape[1]):
            least, most = lows[group, channel, 0], highs[group, channel, 0]
            for i in range(1, size):
                least = min(least, lows[group, channel, i])
                most = max(most, highs[group, channel, i])
            low[group // size, channel, group % size] = least
            high[group // size, channel, group % size] = most
