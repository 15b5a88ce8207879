"""Exact nearest neighbours under the paper's distances, through a tree of boxes over patches of the map.

Fingerprints change slowly with position, so a patch of nodes is a small box even with hundreds of APs.
Every distance here is least at a box's nearest point, so one formula bounds a box and measures a node.
"""

import math
from typing import NamedTuple

import numpy as np

from localize.matching.fingerprints import Values
from localize.matching.kernels.boxes import enclosing_boxes
from raytrace.jit import device, kernel
from scenes._support.arrays import Floats, Ints

EUCLIDEAN, MANHATTAN, CANBERRA, BRAY_CURTIS, CHI_SQUARED = range(5)
BRANCHING = 32  # Children of each box.
_TINY = 1e-300  # Keeps 0 / 0 at 0.


class BoxTree(NamedTuple):
    """Child i of group g on a level is group g * BRANCHING + i of the level below. Level 0 is the nodes."""

    leaves: Values  # (n_groups, n_channels, BRANCHING)
    low: Values  # The same shape, for the levels above, one after another.
    high: Values
    starts: Ints  # Of each level in `low` and `high`.
    counts: Ints  # Of the children on each level.


def _grouped(columns: Values, order: Ints) -> Values:
    """(n_channels, n) to (n_groups, n_channels, BRANCHING), repeating the last column as padding."""
    padded = np.pad(order, (0, -len(order) % BRANCHING), mode="edge").reshape(-1, BRANCHING)
    groups = np.empty((len(padded), len(columns), BRANCHING), dtype=columns.dtype)
    for channel, row in enumerate(columns):
        groups[:, channel] = row[padded]
    return groups


def build_tree(values: Values, order: Ints) -> BoxTree:
    """Over the (n_channels, n_nodes) values, taking the nodes in `order`."""
    leaves = _grouped(values, order)
    lows = [leaves]
    highs = [leaves]
    counts = [len(order)]
    while counts[-1] > BRANCHING:
        counts.append(len(lows[-1]))
        low, high = enclosing_boxes(lows[-1], highs[-1])
        lows.append(low)
        highs.append(high)
    lows[0] = highs[0] = leaves[:0]
    starts = np.cumsum([0, *map(len, lows[:-1])])
    return BoxTree(leaves, np.concatenate(lows), np.concatenate(highs), starts, np.array(counts))


@device
def _distances(low: Values, high: Values, query: Floats, metric: int, sums: Floats, out: Floats) -> None:
    """To the nearest point of each of BRANCHING boxes, over the channels heard. Euclidean stays squared."""
    out[:] = 0.0
    sums[:] = _TINY
    for channel in range(len(query)):
        x = query[channel]
        lows = low[channel]
        highs = high[channel]
        if math.isnan(x):
            continue
        if metric == EUCLIDEAN:
            for i in range(len(out)):
                out[i] += (x - min(max(x, lows[i]), highs[i])) ** 2
        elif metric == MANHATTAN:
            for i in range(len(out)):
                out[i] += abs(x - min(max(x, lows[i]), highs[i]))
        elif metric == BRAY_CURTIS:
            for i in range(len(out)):
                out[i] += abs(x - min(max(x, lows[i]), highs[i]))
                sums[i] += x + highs[i]
        else:
            for i in range(len(out)):
                y = min(max(x, lows[i]), highs[i])
                out[i] += (abs(x - y) if metric == CANBERRA else (x - y) ** 2) / (x + y + _TINY)
    if metric == BRAY_CURTIS:
        for i in range(len(out)):
            out[i] /= sums[i]


@device
def _insert(distance: float, node: int, distances: Floats, nodes: Ints) -> None:
    """Keep the nearest, sorted. The lower index wins a tie, whatever the order of the visits."""
    place = len(nodes)
    while place > 0 and (distance, node) < (distances[place - 1], nodes[place - 1]):
        place -= 1
        if place + 1 < len(nodes):
            distances[place + 1] = distances[place]
            nodes[place + 1] = nodes[place]
    if place < len(nodes):
        distances[place] = distance
        nodes[place] = node


@kernel
def _fill_nearest(
    tree: BoxTree, queries: Floats, metric: int, bounds: Floats, distances: Floats, nodes: Ints
) -> int:
    """Returns how many nodes it measured."""
    top = len(tree.counts) - 1
    measured = 0
    for scan in range(len(queries)):
        level = top
        group = 0
        is_new = True
        found = distances[scan]
        found_nodes = nodes[scan]
        while level <= top:
            row = bounds[level]
            width = min(BRANCHING, tree.counts[level] - group * BRANCHING)
            if level == 0:
                measured += width
                _distances(tree.leaves[group], tree.leaves[group], queries[scan], metric, bounds[-1], row)
                for i in range(width):
                    if row[i] <= found[-1]:
                        _insert(row[i], group * BRANCHING + i, found, found_nodes)
            else:
                if is_new:
                    box = tree.starts[level] + group
                    _distances(tree.low[box], tree.high[box], queries[scan], metric, bounds[-1], row)
                child = 0
                least = np.inf
                for i in range(width):
                    if row[i] < least:
                        child = i
                        least = row[i]
                if least < np.inf and least <= found[-1]:
                    row[child] = np.inf
                    level = level - 1
                    group = group * BRANCHING + child
                    is_new = True
                    continue
            level = level + 1
            group = group // BRANCHING
            is_new = False
    return measured


def nearest(tree: BoxTree, queries: Floats, metric: int, k: int) -> tuple[Floats, Ints, int]:
    """The (n, k) distances to the nearest nodes, their places in the tree's order, and the nodes measured."""
    distances = np.full((len(queries), k), np.inf)
    nodes = np.zeros((len(queries), k), dtype=np.int64)
    measured = _fill_nearest(
        tree, queries, metric, np.empty((len(tree.counts) + 1, BRANCHING)), distances, nodes
    )
    return np.sqrt(distances) if metric == EUCLIDEAN else distances, nodes, measured
