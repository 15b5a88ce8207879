"""Weighing the likely places of each scan by those of the scans before and after it.

A walk is a hidden Markov chain whose states are the places drawn for each scan. Nobody says how fast the
station moved, so each walk takes the pace that explains it best. One choice is that its scans have nothing to
do with each other, so a log in no order loses nothing.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from localize.calibration.places import Survey, lattice_blur
from localize.matching.fingerprints import Fingerprints, stacked_m
from localize.matching.kernels.simd import Singles
from localize.scans.times import times_s
from raytrace.jit import device, kernel, single, unsigned
from scenes._support.arrays import Floats, Ints

STEPS_M = (0.5, 1.0, 2.0, 4.0, 8.0)  # The usual move along an axis, from a scan to the next, at each pace.
JUMP = 0.01  # The chance that the next scan is from anywhere at all.
EVIDENCE = 2.0  # In nats: what a walk must gain for its order to count.


class Walks(NamedTuple):
    """Scans in order of walk and time."""

    rows: Ints
    walks: Ints
    gaps: Floats  # From the scan before, in usual intervals; infinite for the first.

    @classmethod
    def of(cls, scans: Survey) -> Self:
        """Without `time_s`, the order is the table's. A scan that repeats the last one is left out."""
        walks = pd.factorize(scans.walks * (scans.devices.max() + 1) + scans.devices)[0]
        times = times_s(scans.table)
        if times is None or np.isnan(times).any():
            times = pd.Series(walks).groupby(walks).cumcount().to_numpy(dtype=np.float64)
        rows = np.lexsort((times, walks))
        readings = np.nan_to_num(np.hstack(list(scans.values.values()))[rows], nan=np.inf)
        # Phones hand out a cached scan again and again.
        rows = rows[np.append(True, (readings[1:] != readings[:-1]).any(axis=1))]
        gaps = np.where(np.diff(walks[rows], prepend=-1) != 0, np.inf, np.diff(times[rows], prepend=0.0))
        is_timed = np.isfinite(gaps) & (gaps > 0.0)
        return cls(rows, walks[rows], gaps / (np.median(gaps[is_timed]) if is_timed.any() else 1.0))

    def sample(self, most: int, run: int = 25) -> Self:
        """About this many scans, in evenly spread runs."""
        runs = np.arange(len(self.rows)) // run
        share = min(most / len(self.rows), 1.0)
        kept = np.flatnonzero(np.floor((runs + 1) * share) > np.floor(runs * share))
        gaps = np.where(np.diff(kept, prepend=-2) > 1, np.inf, self.gaps[kept])
        return type(self)(self.rows[kept], self.walks[kept], gaps)

    def weigh(self, cells: Fingerprints, nodes: Ints) -> tuple[Singles, Floats]:
        """Weights for the (n_scans, n_draws) nodes drawn from each scan's own posterior.

        Also the log-likelihood that the order adds to each scan, which is 0 where it is not used.
        """
        prior = np.ones(len(cells)) if cells.log_prior is None else np.exp(cells.log_prior)
        prior = (prior / prior.sum()).astype(np.float32)
        # A step's density, over the prior within its range, is how much likelier it is than a new start.
        scales = np.array(
            [
                cells.pitch_m / np.sqrt(2.0 * np.pi * step_m**2 * lattice_blur(cells, prior[None], step_m)[0])
                for step_m in STEPS_M
            ],
            dtype=np.float32,
        )
        nodes_m = stacked_m(cells.positions_m - cells.positions_m[0], cells.floors).astype(np.float32)
        points_m = np.ascontiguousarray(nodes_m[nodes].transpose(0, 2, 1))
        # People turn and stop, so twice the time is less than twice as far.
        faster = np.rint(0.7 * np.log2(self.gaps.clip(0.5, 1e9)))

        def follow(paces: Floats | int) -> tuple[Singles, Floats]:
            levels = (paces + faster).clip(0, len(STEPS_M)).astype(np.int64)
            known = levels.clip(max=len(STEPS_M) - 1)
            own = scales[known[:, None], nodes] * (levels < len(STEPS_M))[:, None]
            before = scales[known[:, None], np.roll(nodes, 1, axis=0)]
            weights = np.empty(nodes.shape, np.float32)
            gains = np.empty(len(nodes))
            steps_m = np.array(STEPS_M, np.float32)[known]
            _forward_backward(
                points_m, steps_m, own, before, weights, gains, np.empty((3, nodes.shape[1]), np.float32)
            )
            return weights, gains

        totals = [np.bincount(self.walks, follow(pace)[1]) for pace in range(len(STEPS_M))]
        paces = np.argmax([*totals, np.full_like(totals[0], EVIDENCE)], axis=0)
        return follow(np.where(paces < len(STEPS_M), paces, np.inf)[self.walks])


@device
def _spread(
    starts_m: Singles, masses: Singles, ends_m: Singles, step_m: float, scales: Singles, out: Singles
) -> None:
    """What reaches each end from all the starts, by a Student's t step with 4 degrees of freedom."""
    sharpness = single(0.25 / (step_m * step_m))
    one = single(1.0)
    out[:] = 0.0
    for start in range(len(masses)):
        x_m = starts_m[0, start]
        y_m = starts_m[1, start]
        z_m = starts_m[2, start]
        mass = masses[start] * scales[start]
        for end in range(unsigned(len(out))):
            square_m2 = (
                (ends_m[0, end] - x_m) ** 2 + (ends_m[1, end] - y_m) ** 2 + (ends_m[2, end] - z_m) ** 2
            )
            factor = one / min(one + sharpness * square_m2, single(1e6))
            out[end] += mass * factor * factor * factor


@kernel
def _forward_backward(
    points_m: Singles,
    steps_m: Singles,
    scales: Singles,
    scales_before: Singles,
    weights: Singles,
    gains: Floats,
    work: Singles,
) -> None:
    """Fill the weights, and each scan's log-likelihood ratio. Scans whose `scales` are 0 start afresh."""
    count, draws = weights.shape
    reached = work[0]
    future = work[1]
    masses = work[2]
    for scan in range(count):
        weights[scan, :] = 1.0
        if scales[scan, 0] > 0.0:
            _spread(
                points_m[scan - 1],
                weights[scan - 1],
                points_m[scan],
                steps_m[scan],
                scales_before[scan],
                reached,
            )
            for i in range(draws):
                weights[scan, i] = JUMP + (1.0 - JUMP) * reached[i] * scales[scan, i]
        gains[scan] = np.log(_normalise(weights[scan]) / draws)
    future[:] = 1.0 / draws
    for scan in range(count - 1, 0, -1):
        masses[:] = 1.0
        if scales[scan, 0] > 0.0:
            _spread(points_m[scan], future, points_m[scan - 1], steps_m[scan], scales[scan], reached)
            for i in range(draws):
                masses[i] = JUMP + (1.0 - JUMP) * reached[i] * scales_before[scan, i]
        for i in range(draws):
            future[i] = masses[i]
            weights[scan - 1, i] *= masses[i]
        _normalise(future)
        _normalise(weights[scan - 1])


@device
def _normalise(masses: Singles) -> float:
    total = 0.0
    for mass in masses:
        total += mass
    for i in range(len(masses)):
        masses[i] /= total
    return total
