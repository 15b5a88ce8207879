"""Array types, and the check that every list of points goes through."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scenes._support.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Complexes = NDArray[np.complex128]

MAX_COORDINATE_M = 1e8  # Past any map projection, and float64 still resolves 15 nm.


def as_points(points_m: ArrayLike, name: str) -> Floats:
    """A checked (n, 3) copy of the points."""
    points = np.array(points_m, dtype=np.float64, order="C", ndmin=2)
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"{name} must have shape (n, 3), got {points.shape}")
    if not (fine := np.abs(points) <= MAX_COORDINATE_M).all():
        row = int(np.argmin(fine.all(axis=1)))
        raise InputError(
            f"{name}: point {row} must be finite and under {MAX_COORDINATE_M:g} m, got {points[row].tolist()}"
        )
    return points
