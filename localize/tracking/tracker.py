"""Fixes that use a walk's other scans too."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from localize.matching.estimator import DEFAULT_FEATURES, FIXED, parse_features
from localize.matching.kernels.crossing import crosses_wall
from localize.matching.locator import Locator
from localize.matching.walkways import walkways
from localize.scans.table import column_feature
from localize.scans.times import times_s
from localize.tracking.detours import Detours, Spot
from localize.tracking.error_correlation import ErrorCorrelation
from localize.tracking.motion import Motion
from localize.tracking.route import Estimate, clear_route, estimate
from localize.tracking.walk import Step, Walk, smoothed
from scenes._support.arrays import Floats
from scenes._support.errors import InputError

if TYPE_CHECKING:
    from scenes._support.progress import Progress

WALKING_M_PER_S = 1.4
WINDOW, LOOK_AHEAD = 1000, 200  # Scans smoothed at a time, and how many later ones they wait for.
SHARE_AHEAD = 50  # When smoothing, how far errors repeat is judged from this many later scans too.
STRAIGHTNESS = 0.85  # On a smoothed radius, since people keep their course longer than the model's walker.
CELL_RADIUS = 0.56  # In lattice steps: the circle that holds 90% of a cell.
_MARGIN = 25.0


@dataclass
class _Station:
    """A walk so far."""

    walk: Walk
    correlation: ErrorCorrelation
    time_s: float | None = None
    last: Spot | None = None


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
        self._walkways = walkways(self.fingerprints_)
        self._detours = Detours(self.fingerprints_, self._walkways)
        self.reset()
        return self

    def reset(self) -> None:
        """Forget the scans that `update` has seen."""
        self._live: dict[Any, _Station] = {}

    def update(self, scan: "Mapping[str, Any] | pd.Series", time_s: float | None = None) -> pd.Series:
        """The fix after one more scan, such as `{"rssi:AP1": -60}`. Each `walk` is a station of its own."""
        self._check_fitted()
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
        walks: dict[Any, _Station],
        smooth: bool,
        progress: "Progress | None",
    ) -> pd.DataFrame:
        singles, likelihood = super()._locate(scans, features, None), self.model(features).likelihood
        if self.speed_m_per_s not in self._motions:
            self._motions = {
                self.speed_m_per_s: Motion(self.fingerprints_, self._walkways, self.speed_m_per_s)
            }
        motion, times = self._motions[self.speed_m_per_s], _times_s(scans)
        names = (
            scans["walk"].fillna("").astype(str).str.strip()
            if "walk" in scans
            else pd.Series("", scans.index)
        )
        parts, done = [singles.iloc[:0].assign(coasted=False, jumped=False)], itertools.count(1)
        for name, rows in names.groupby(names.to_numpy(), sort=False).indices.items():
            rows = rows[np.argsort(times[rows], kind="stable")]
            station = walks.setdefault(name, _Station(Walk(motion), ErrorCorrelation(likelihood)))
            found: list[Estimate] = []
            pending: list[Step] = []
            history = []
            for step in self._steps(station, scans.iloc[rows], singles.iloc[rows], times[rows]):
                history.append((step.duration_s, station.correlation.share, station.correlation.radius_m))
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
            parts.append(self._fixes(station, found, singles.iloc[rows], np.array(history), smooth))
        return pd.concat(parts)[parts[0].columns].sort_index()

    def _steps(
        self, station: _Station, scans: pd.DataFrame, singles: pd.DataFrame, times: Floats
    ) -> Iterator[Step]:
        correlation, log_prior = station.correlation, self.fingerprints_.log_prior
        likelihood, is_usable = correlation.likelihood, (singles["status"] == FIXED).to_numpy()
        readings, radii_m = likelihood.readings(scans).astype(np.float64), singles["radius_m"].to_numpy()
        for rows, block in likelihood.blocks(scans, margin=_MARGIN):
            for row, scores in enumerate(block if log_prior is None else block - log_prior, rows.start):
                time_s = (station.time_s or 0.0) + 1.0 if np.isnan(times[row]) else times[row]
                if (duration_s := 0.0 if station.time_s is None else time_s - station.time_s) < 0.0:
                    raise InputError(f"time_s = {time_s:g} is before the last scan's, {station.time_s:g}")
                station.time_s = time_s
                step = station.walk.advance(duration_s, scores.astype(np.float64) if is_usable[row] else None)
                if is_usable[row]:
                    node = step.belief.nodes[step.belief.masses.sum(axis=0).argmax()]
                    correlation.add(readings[row], node, radii_m[row])
                yield step

    def _fixes(
        self, station: _Station, found: list[Estimate], singles: pd.DataFrame, history: Floats, smooth: bool
    ) -> pd.DataFrame:
        """`history` has each scan's duration, and the share and radius of `ErrorCorrelation` after it."""
        nodes_m, (durations_s, shares, usual_radii_m) = self.fingerprints_.positions_m, history.T
        points_m, floors, probabilities, radii_m, nodes, samples = map(np.array, zip(*found, strict=True))
        if smooth:
            shares = shares[(np.arange(len(found)) + SHARE_AHEAD).clip(max=len(found) - 1)]
            usual_radii_m = pd.Series(usual_radii_m).bfill().to_numpy()
        radii_m *= self.fingerprints_.radius_factor * (STRAIGHTNESS if smooth else 1.0)
        radii_m = np.hypot(
            radii_m.clip(CELL_RADIUS * self.fingerprints_.pitch_m), np.sqrt(shares) * usual_radii_m
        )
        is_usable, has_begun = (singles["status"] == FIXED).to_numpy(), np.isfinite(usual_radii_m)
        jumped = np.zeros(len(found), dtype=bool)
        # Precise ranges place a station more finely than the grid on which it is followed.
        singles_m, single_radii_m = singles[["x_est", "y_est"]].to_numpy(), singles["radius_m"].to_numpy()
        is_finer = is_usable & (single_radii_m < np.minimum(radii_m, self.fingerprints_.pitch_m))
        is_finer &= (np.linalg.norm(singles_m - points_m, axis=1) < radii_m) & (
            singles["floor_est"] == floors
        )
        for floor, group in itertools.groupby(np.flatnonzero(has_begun), floors.__getitem__):
            rows, walls_m = np.array(list(group)), self._detours.walls_m(floor)
            astray = rows[crosses_wall(nodes_m[nodes[rows]], points_m[rows], walls_m)]
            points_m[astray] = nodes_m[nodes[astray]]
            finer = rows[np.asarray(is_finer)[rows]]
            points_m[finer], radii_m[finer] = singles_m[finer], single_radii_m[finer]
            route_m = points_m[rows]
            if smooth:
                route_m = clear_route(route_m, nodes_m[samples[rows]], durations_s[rows], walls_m)
            route_m, jumped[rows] = self._detours.follow(
                station.last, route_m, floor, nodes[rows], durations_s[rows]
            )
            radii_m[rows] = np.hypot(radii_m[rows], np.linalg.norm(route_m - points_m[rows], axis=1))
            points_m[rows], station.last = route_m, Spot(route_m[-1], floor)
        return singles.assign(
            x_est=points_m[:, 0],
            y_est=points_m[:, 1],
            floor_est=floors.astype(np.float64),
            floor_probability=probabilities,
            radius_m=radii_m,
            status=np.where(has_begun, FIXED, singles["status"]),
            coasted=~is_usable,
            jumped=jumped,
        )


def _times_s(scans: pd.DataFrame) -> Floats:
    if (times := times_s(scans)) is None:
        return np.full(len(scans), np.nan)
    if np.isnan(times).any():
        raise InputError(f"scan {np.isnan(times).argmax() + 1} has no time")
    return times
