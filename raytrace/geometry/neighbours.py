"""Grouping things that are near each other."""

import numpy as np
import shapely

from raytrace.kernels.layout import BOX, GROUP_SIZE, Records
from scenes._support.arrays import Floats, Ints


def compact_order(points_m: Floats, sizes: tuple[int, ...]) -> Ints:
    """An order in which each run of `sizes[0]` points is compact, and within it each run of `sizes[1]`."""
    order = np.arange(len(points_m))
    pending = [(0, len(points_m))]
    while pending:
        start, end = pending.pop()
        if size := next((size for size in sizes if size < end - start), 0):
            runs = -(-(end - start) // size)
            middle = runs // 2 * size
            part_m = np.ascontiguousarray(points_m[order[start:end]].T)
            order[start:end] = order[start:end][
                np.argpartition(part_m[np.ptp(part_m, axis=1).argmax()], middle)
            ]
            pending += [(start, start + middle), (start + middle, end)]
    return order


def overlapping_boxes(first_m: Floats, second_m: Floats, margin_m: float) -> tuple[Ints, Ints]:
    """The pairs, by first index, of (n, 2, 3) boxes that come within the margin of each other."""
    grown_m = second_m + np.array([[-margin_m], [margin_m]])
    tree = shapely.STRtree(shapely.box(*grown_m[:, :, :2].reshape(-1, 4).T))
    i, j = tree.query(shapely.linestrings(first_m[:, :, :2]))  # A diagonal has the box's envelope.
    in_height = (first_m[i, 0, 2] <= grown_m[j, 1, 2]) & (first_m[i, 1, 2] >= grown_m[j, 0, 2])
    return i[in_height], j[in_height]


def bounding_box_m(points_m: Floats) -> Floats:
    return np.array([points_m.min(axis=0), points_m.max(axis=0)])


def run_starts(owners: Ints) -> Ints:
    """Where each run of equal owners begins."""
    return np.flatnonzero(np.diff(owners, prepend=-1))


def boxes_of_runs_m(points_m: Floats, owners: Ints) -> Floats:
    starts = run_starts(owners)
    return np.stack([np.minimum.reduceat(points_m, starts), np.maximum.reduceat(points_m, starts)], axis=1)


def group_boxes(boxes_m: Floats) -> Records:
    """A BOX round each run of GROUP_SIZE of the (n, 2, 3) boxes."""
    groups_m = boxes_of_runs_m(boxes_m.reshape(-1, 3), np.arange(2 * len(boxes_m)) // (2 * GROUP_SIZE))
    groups = np.zeros(len(groups_m), BOX)
    groups["centre_m"], groups["half_m"] = groups_m.mean(axis=1), np.ptp(groups_m, axis=1) / 2.0
    return groups
