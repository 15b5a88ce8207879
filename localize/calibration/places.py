"""A survey as arrays, and where on a map it was taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from localize.matching.fingerprints import Fingerprints, stacked_m
from localize.matching.kernels.crossing import crosses_wall
from localize.scans.table import COLUMN_FEATURES, reading_columns, readings, true_positions_m
from scenes._support.arrays import MAX_COORDINATE_M, Floats, Ints
from scenes._support.errors import InputError

MAX_STRAY_M = 5.0  # A scan further than this from any free cell is not on the map.


@dataclass(frozen=True)
class Survey:
    """Scans at known positions."""

    table: pd.DataFrame
    points_m: Floats  # (n, 2)
    floors: Ints
    values: dict[str, Floats]  # By feature, (n, n_aps); NaN is "not heard".

    @classmethod
    def of(cls, scans: pd.DataFrame, aps: Sequence[str]) -> Self:
        """The scans that have a position and hear one of the APs."""
        points_m = true_positions_m(scans)
        values = {
            feature: readings(scans, feature, aps)
            for feature in COLUMN_FEATURES
            if reading_columns(scans, feature)
        }
        values = {feature: array for feature, array in values.items() if np.isfinite(array).any()}
        if not values:
            raise InputError(f"has no reading of any AP of the site, such as rssi:{aps[0]}")
        heard = np.any([np.isfinite(array).any(axis=1) for array in values.values()], axis=0)
        usable = heard & np.isfinite(points_m).all(axis=1)
        if not usable.any():
            raise InputError("has no scan with both a position and a reading")
        floors = (
            scans["floor"].to_numpy(dtype=np.float64) if "floor" in scans else np.full(len(scans), np.nan)
        )
        floors = np.nan_to_num(floors) if np.isnan(floors[usable]).all() else floors
        if (odd := usable & ~(np.abs(floors - np.rint(floors).clip(-999, 999)) == 0.0)).any():
            raise InputError(f"scan {odd.argmax() + 1}: floor must be a whole number, got {floors[odd][0]:g}")
        if np.abs(points_m[usable]).max() > MAX_COORDINATE_M:
            raise InputError(f"x and y must be under {MAX_COORDINATE_M:g} m")
        return cls(scans, points_m, np.nan_to_num(floors).astype(np.int64), values).take(usable)

    def __len__(self) -> int:
        return len(self.points_m)

    def take(self, rows: np.ndarray) -> Self:
        values = {feature: array[rows] for feature, array in self.values.items()}
        return type(self)(self.table.iloc[rows], self.points_m[rows], self.floors[rows], values)

    def places(self, size_m: float) -> Ints:
        """For each scan, the number of the square of this size that holds it."""
        squares = np.column_stack([self.floors, np.floor(self.points_m / size_m)])
        return np.unique(squares, axis=0, return_inverse=True)[1].ravel()


def interpolation(fingerprints: Fingerprints, survey: Survey) -> sparse.csr_array:
    """Weights (n_scans, n_nodes) that read a map at the survey's points, from their own side of the walls."""
    distances_m, nodes = fingerprints.tree.query(
        stacked_m(survey.points_m, survey.floors), range(1, min(4, len(fingerprints)) + 1)
    )
    offsets = np.abs(fingerprints.positions_m[nodes] - survey.points_m[:, None]) / (
        fingerprints.pitch_m or 1.0
    )
    weights = (1.0 - offsets).clip(0.0).prod(axis=2) + 1e-6 / (1.0 + distances_m) ** 4
    for floor, walls_m in fingerprints.walls_m.items():
        scan, corner = np.nonzero(np.broadcast_to((survey.floors == floor)[:, None], nodes.shape))
        blocked = crosses_wall(survey.points_m[scan], fingerprints.positions_m[nodes[scan, corner]], walls_m)
        weights[scan[blocked], corner[blocked]] *= 1e-9
    weights /= weights.sum(axis=1, keepdims=True)
    starts = np.arange(len(survey) + 1) * nodes.shape[1]
    return sparse.csr_array((weights.ravel(), nodes.ravel(), starts), shape=(len(survey), len(fingerprints)))


def usual_gap_m(places_m: Floats) -> float:
    """The median distance from a place to the next on its floor; 0 if there is none."""
    gaps_m = KDTree(places_m).query(places_m, [2], distance_upper_bound=1e4)[0]
    return float(np.median(gaps_m[np.isfinite(gaps_m)])) if np.isfinite(gaps_m).any() else 0.0
