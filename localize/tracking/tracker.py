"""Fixes that use a walk's other scans too."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from localize.estimator import DEFAULT_FEATURES, FIXED, parse_features
from localize.likelihood import Likelihood
from localize.locator import Locator
from localize.scans import column_feature
from localize.times import times_s
from localize.tracking.motion import Motion
from localize.tracking.route import Estimate, clear_route, estimate
from localize.tracking.walk import Step, Walk, smoothed
from localize.walkways import crosses_wall, solid_walls_m
from scenes.arrays import Floats
from scenes.errors import InputError

if TYPE_CHECKING:
    from scenes.progress import Progress

WALKING_M_PER_S = 1.4
WINDOW, LOOK_AHEAD = 1000, 200  # Scans smoothed at a time, and how many later ones they wait for.
MEMORY_SCANS = 100.0
CHANCE_SHARE = 0.1  # Independent noise can seem to repeat this much.
_MARGIN = 25.0


class _Persistence:
    """How much of a scan's error the next one repeats. That part is the map's, and does not average out."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.last: Floats | None = None
        self.products, self.squares = 2.0, 4.0  # As if a few scans had shown a half.
        self.log_radii, self.count = 0.0, 0.0

    @property
    def bias_m(self) -> float:
        """The part of a single scan's radius that no number of scans removes."""
        share = max(self.products / self.squares - CHANCE_SHARE, 0.0)
        return math.sqrt(share) * math.exp(self.log_radii / self.count) if self.count else 0.0

    def add(self, readings: Floats, node: int, radius_m: float) -> None:
        fingerprints, errors = self.likelihood.fingerprints, []
        for (name, noise), row in zip(self.likelihood.noise.items(), readings, strict=True):
            own = row - fingerprints.values[column_feature(name)][:, node]
            own = (own + 180.0) % 360.0 - 180.0 if name == "aoa" else own
            if noise.offset and np.isfinite(own).any():
                own = own - np.nanmean(own)
            errors.append((own / noise.level).clip(-2.0, 2.0))
        now, keep = np.concatenate(errors), 1.0 - 1.0 / MEMORY_SCANS
        if self.last is not None and (both := np.isfinite(now * self.last)).any():
            self.products = keep * self.products + float(np.mean(now[both] * self.last[both]))
            self.squares = (
                keep * self.squares + float(np.mean(now[both] ** 2 + self.last[both] ** 2)) / 2.0 + 1e-9
            )
        self.last = now
        self.log_radii, self.count = (
            0.9 * self.log_radii + math.log(max(radius_m, 1e-3)),
            0.9 * self.count + 1.0,
        )


@dataclass
class _Progress:
    """A walk so far."""

    walk: Walk
    persistence: _Persistence
    time_s: float | None = None


@dataclass(kw_only=True)
class Tracker(Locator):
    """`locate` follows each `walk` in `time_s` order; `update` takes one scan at a time.

    Without `smooth`, a fix rests on earlier scans alone. Scans with no `time_s` count as a second apart.
    """

    smooth: bool = True
    speed_m_per_s: float = WALKING_M_PER_S

    def __post_init__(self) -> None:
        if not 0.0 < self.speed_m_per_s <= 100.0:
            raise InputError(f"the speed must be above 0 and at most 100 m/s, got {self.speed_m_per_s:g}")

    def fit(self, source: Any, positions_m: Any = None) -> Self:
        super().fit(source, positions_m)
        self._motions: dict[float, Motion] = {}
        self._walls_m = {
            floor: solid_walls_m(self.fingerprints_, floor) for floor in self.fingerprints_.walls_m
        }
        self.reset()
        return self

    def reset(self) -> None:
        """Forget the scans that `update` has seen."""
        self._live: dict[Any, _Progress] = {}

    def update(self, scan: "Mapping[str, Any] | pd.Series", time_s: float | None = None) -> pd.Series:
        """The fix after one more scan, such as `{"rssi:AP1": -60}`. Each `walk` is a station of its own."""
        row = dict(scan) | ({} if time_s is None else {"time_s": time_s})
        # A live scan lists only what it heard, so the features cannot be left to it.
        features = parse_features(self.use) or tuple(
            name for name in DEFAULT_FEATURES if name in self.fingerprints_.values
        )
        self.features(
            pd.DataFrame(columns=[f"{column_feature(name)}:{self.fingerprints_.aps[0]}" for name in features])
        )
        return self._finished(self._follow(pd.DataFrame([row]), features, self._live, False, None)).iloc[0]

    def _locate(
        self, scans: pd.DataFrame, features: tuple[str, ...], progress: "Progress | None"
    ) -> pd.DataFrame:
        return self._follow(scans, features, {}, self.smooth, progress)

    def _follow(
        self,
        scans: pd.DataFrame,
        features: tuple[str, ...],
        walks: dict[Any, _Progress],
        smooth: bool,
        progress: "Progress | None",
    ) -> pd.DataFrame:
        singles, likelihood = super()._locate(scans, features, None), self._prepare(features)[0]
        if self.speed_m_per_s not in self._motions:
            self._motions = {self.speed_m_per_s: Motion(self.fingerprints_, self.speed_m_per_s)}
        motion, times = self._motions[self.speed_m_per_s], _times_s(scans)
        names = (
            scans["walk"].fillna("").astype(str).str.strip()
            if "walk" in scans
            else pd.Series("", scans.index)
        )
        parts, done = [singles.iloc[:0].assign(coasted=False)], itertools.count(1)
        for name, rows in names.groupby(names.to_numpy(), sort=False).indices.items():
            rows = rows[np.argsort(times[rows], kind="stable")]
            so_far = walks.setdefault(name, _Progress(Walk(motion), _Persistence(likelihood)))
            found: list[Estimate] = []
            pending: list[Step] = []
            history = []
            for step in self._steps(so_far, scans.iloc[rows], singles.iloc[rows], times[rows]):
                history.append((step.duration_s, so_far.persistence.bias_m, so_far.persistence.count > 0))
                pending.append(step)
                if not smooth:
                    found.append(estimate(self.fingerprints_, pending.pop().belief))
                elif len(pending) == WINDOW + LOOK_AHEAD or len(history) == len(rows):
                    ready = len(pending) if len(history) == len(rows) else WINDOW
                    found += [estimate(self.fingerprints_, own) for own in smoothed(motion, pending)][::-1][
                        :ready
                    ]
                    del pending[:ready]
                if progress:
                    progress(next(done), len(scans))
            parts.append(self._fixes(found, singles.iloc[rows], np.array(history), smooth))
        return pd.concat(parts)[parts[0].columns].sort_index()

    def _steps(
        self, so_far: _Progress, scans: pd.DataFrame, singles: pd.DataFrame, times: Floats
    ) -> Iterator[Step]:
        persistence, log_prior = so_far.persistence, self.fingerprints_.log_prior
        likelihood, is_usable = persistence.likelihood, (singles["status"] == FIXED).to_numpy()
        readings, radii_m = likelihood.readings(scans).astype(np.float64), singles["radius_m"].to_numpy()
        for rows, block in likelihood.blocks(scans, margin=_MARGIN):
            for row, scores in enumerate(block if log_prior is None else block - log_prior, rows.start):
                time_s = (so_far.time_s or 0.0) + 1.0 if np.isnan(times[row]) else times[row]
                if (duration_s := 0.0 if so_far.time_s is None else time_s - so_far.time_s) < 0.0:
                    raise InputError(f"time_s = {time_s:g} is before the last scan's, {so_far.time_s:g}")
                so_far.time_s = time_s
                step = so_far.walk.advance(duration_s, scores.astype(np.float64) if is_usable[row] else None)
                if is_usable[row]:
                    node = step.belief.nodes[step.belief.masses.sum(axis=0).argmax()]
                    persistence.add(readings[row], node, radii_m[row])
                yield step

    def _fixes(
        self, found: list[Estimate], singles: pd.DataFrame, history: Floats, smooth: bool
    ) -> pd.DataFrame:
        """`history` has each scan's duration, its bias, and whether any scan so far was usable."""
        nodes_m, (durations_s, biases_m, has_begun) = self.fingerprints_.positions_m, history.T
        points_m, floors, probabilities, radii_m, nodes, samples = map(np.array, zip(*found, strict=True))
        if smooth:  # The first scans learn their bias from those that follow.
            biases_m, has_begun = np.append(biases_m[10:], [biases_m[-1]] * 10)[: len(found)], has_begun[-1:]
        radii_m, is_usable = np.hypot(radii_m, biases_m), (singles["status"] == FIXED).to_numpy()
        # Precise ranges place a station more finely than the grid on which it is followed.
        singles_m, single_radii_m = singles[["x_est", "y_est"]].to_numpy(), singles["radius_m"].to_numpy()
        is_finer = is_usable & (single_radii_m < np.minimum(radii_m, self.fingerprints_.pitch_m))
        is_finer &= (np.linalg.norm(singles_m - points_m, axis=1) < radii_m) & (
            singles["floor_est"] == floors
        )
        for floor, group in itertools.groupby(range(len(found)), floors.__getitem__):
            rows, walls_m = np.array(list(group)), self._walls_m.get(floor, np.empty((0, 4)))
            astray = rows[crosses_wall(nodes_m[nodes[rows]], points_m[rows], walls_m)]
            points_m[astray] = nodes_m[nodes[astray]]
            finer = rows[np.asarray(is_finer)[rows]]
            points_m[finer], radii_m[finer] = singles_m[finer], single_radii_m[finer]
            if smooth:
                route_m = clear_route(points_m[rows], nodes_m[samples[rows]], durations_s[rows], walls_m)
                radii_m[rows] = np.hypot(radii_m[rows], np.linalg.norm(route_m - points_m[rows], axis=1))
                points_m[rows] = route_m
        return singles.assign(
            x_est=points_m[:, 0],
            y_est=points_m[:, 1],
            floor_est=floors.astype(np.float64),
            floor_probability=probabilities,
            radius_m=radii_m,
            status=np.where(has_begun > 0, FIXED, singles["status"]),
            coasted=~is_usable,
        )


def _times_s(scans: pd.DataFrame) -> Floats:
    if (times := times_s(scans)) is None:
        return np.full(len(scans), np.nan)
    if np.isnan(times).any():
        raise InputError(f"scan {np.isnan(times).argmax() + 1} has no time")
    return times
