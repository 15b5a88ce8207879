"""Cutting flat polygons in space with a level plane, all at once."""

from collections.abc import Sequence

import numpy as np

from scenes._support.arrays import Floats, Ints


def cut(polygons: Sequence[tuple[Sequence[Floats], Floats]], z_m: float) -> tuple[Floats, Ints]:
    """The (n, 2, 2) lines in which a level cuts polygons (rings and a normal), and the polygon of each."""
    rings_m = [ring_m for rings_m, _ in polygons for ring_m in rings_m]
    if not rings_m:
        return np.empty((0, 2, 2)), np.empty(0, dtype=np.int64)
    sizes = np.array([len(ring_m) for ring_m in rings_m])
    owners = np.repeat(np.arange(len(polygons)), [len(rings_m) for rings_m, _ in polygons]).repeat(sizes)
    start_m = np.concatenate(rings_m)
    after = np.arange(1, len(start_m) + 1)
    after[sizes.cumsum() - 1] -= sizes
    crosses = (start_m[:, 2] <= z_m) != (start_m[after, 2] <= z_m)
    owners = owners[crosses]
    step_m = (start_m[after] - start_m)[crosses]
    start_m = start_m[crosses]
    points_m = start_m[:, :2] + step_m[:, :2] * (z_m - start_m[:, 2:]) / step_m[:, 2:]
    normals = np.array([normal for _, normal in polygons])[owners]
    order = np.lexsort((points_m[:, 1] * normals[:, 0] - points_m[:, 0] * normals[:, 1], owners))
    return points_m[order].reshape(-1, 2, 2), owners[order][::2]
