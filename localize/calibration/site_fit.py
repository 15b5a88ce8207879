"""Fitting what a plan cannot know: wall losses, AP positions and the first-path threshold.

The score is a Laplace likelihood with its level unknown, plus priors. It jumps where a path becomes
detectable, so it is searched in shrinking steps rather than by its slope.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from localize.calibration.kriging import shared_errors
from localize.calibration.links import MAX_LINKS, Links, with_short_paths
from localize.calibration.moves import MISPLACED_M, Evidence, likelier_position_m, misfit
from localize.calibration.places import PLACE_M, Survey, heights_m
from localize.calibration.walls import MAX_LOSS_DB, WallGroup, wall_groups, with_losses
from localize.noise import DEFAULT_NOISE
from scenes._support.arrays import Bools, Floats
from scenes._support.progress import Progress
from scenes.radio.access_points import AccessPoint
from scenes.radio.features import AZIMUTHS
from scenes.site.model import Site

MAX_POINTS = 150  # More cost time in proportion, and see the same walls.
INDEPENDENT_POINTS = 20.0  # Errors of the plan are shared, so further points add less than their number.
ROUNDS = 5  # Of listing paths and searching, at most.
LOSS_PRIOR_DB = 3.0  # A loss is known to this much,
LOSS_PRIOR_SHARE = 0.4  # plus this share of the planned one.
THRESHOLD_DB = 15.0  # The first-path threshold, unless the profile states one,
THRESHOLD_PRIOR_DB = 8.0  # and how well it is known.
MAX_THRESHOLD_DB = 30.0  # Path lists hold nothing weaker.
LATE_PRIOR = 0.4  # Of the way from the detected path to the centre of the power.
ODD_OFFSET_M = 3.0  # A range offset this far from the others' is a detour, and no radio's own.
_CURVATURE_STEP_DB = 2.0
_STEPS_DB = (8.0, 4.0, 2.0, 1.0, 0.5, 0.25)
_SETTLED_DB = 1.5  # After smaller changes than these, the paths need not be listed again.
_SETTLED_M = 0.2


@dataclass(frozen=True)
class SiteFit:
    site: Site
    walls: pd.DataFrame
    threshold_db: float | None

    WALL_COLUMNS = ("kind", "material", "planned_db", "fitted_db", "std_db")


def fit_site(
    site: Site, survey: Survey, mapped_dbm: Floats, fixed: Collection[str], progress: Progress
) -> SiteFit:
    """The APs named in `fixed` stay where they are, and only surveyed scans move the others.

    `mapped_dbm` is the (n_scans, n_aps) power on the site's map, or NaN. AP powers are left to the
    correction, which sees every scan.
    """
    frequency_hz = float(np.median([site.frequency_hz(ap) for ap in site.aps]))
    groups = wall_groups(site.building, frequency_hz)
    count = min(MAX_POINTS, MAX_LINKS // len(site.aps))
    points_m, readings, is_surveyed = _sample(
        replace(survey, values=survey.values | {"mapped": mapped_dbm}), heights_m(site, survey), count
    )
    mapped_dbm = readings.pop("mapped")
    angles_deg = {name: readings.pop(name) for name in AZIMUTHS if name in readings}
    listing = with_short_paths(site, for_ranges="range" in readings)
    stated_db = site.settings.receiver().threshold_db
    centre = np.array(
        [
            *(group.planned_db for group in groups),
            stated_db if math.isfinite(stated_db) else THRESHOLD_DB,
            0.0,
        ]
    )
    values = centre
    aps = site.aps
    earlier = None
    pinned = np.array([ap.name in fixed for ap in aps])
    stds_db = _prior_stds(centre)
    for turn in range(ROUNDS if readings else 0):
        progress(turn, ROUNDS)
        current = replace(listing, building=with_losses(site.building, groups, values[:-2].tolist()), aps=aps)
        problem = _Problem(current, groups, values, points_m, readings)
        if not len(problem.links.ap):
            break
        if turn == 0 and "rssi" in readings and (listing is not site or site.settings.reverberation_ns):
            # The map has power that the listed paths lack. It is taken to change as they do.
            readings["rssi"] = readings["rssi"] - problem.unlisted_db(mapped_dbm)
            problem.read(readings)
        traced = values
        values = problem.search(centre)
        stds_db = problem.stds(values, centre)
        misfits = problem.ap_misfits(values)
        max_move_m = math.dist(*site.building.bounds_m[:, :2]) if turn < ROUNDS - 1 else _SETTLED_M
        moved = problem.moved_aps(values, site, max_move_m, is_surveyed & ~pinned[:, None], angles_deg)
        aps, previous = tuple(moved), aps
        if earlier is not None:
            # A move was judged on straight lines. If the new trace does not bear it out, it is taken back.
            # So is a large one that needs an odd range offset: those ranges come round an obstacle's corner.
            before, old_misfits = earlier
            moves_m = np.array(
                [math.dist(a.position_m, b.position_m) for a, b in zip(before, previous, strict=True)]
            )
            pinned |= (moves_m > MISPLACED_M) & problem.odd_offsets(values)
            is_worse = (moves_m > 0.0) & (misfits > old_misfits)
            aps = tuple(
                site.aps[i] if pinned[i] else before[i] if is_worse[i] else ap for i, ap in enumerate(aps)
            )
        earlier = (previous, misfits)
        shift_m = max(
            math.dist(old.position_m, new.position_m) for old, new in zip(previous, aps, strict=True)
        )
        if (turn or np.abs(values - traced)[:-2].max(initial=0.0) < _SETTLED_DB) and shift_m < _SETTLED_M:
            break
    changed = [
        (group, loss) for group, loss in zip(groups, values[:-2], strict=True) if loss != group.planned_db
    ]
    building = with_losses(site.building, *zip(*changed, strict=True)) if changed else site.building
    threshold_db = float(values[-2]) if "range" in readings else None
    settings = site.settings
    if threshold_db not in (None, stated_db):
        settings = settings.updated(profile=f"{settings.profile},threshold_db={threshold_db:g}")
    rows = [
        (group.kind, str(group.slabs[0]), group.planned_db, loss, std_db)
        for group, loss, std_db in zip(groups, values, stds_db, strict=False)
    ]
    walls = pd.DataFrame(rows, columns=SiteFit.WALL_COLUMNS)
    return SiteFit(replace(site, building=building, aps=aps, settings=settings), walls, threshold_db)


def _prior_stds(centre: Floats) -> Floats:
    return np.array([*(LOSS_PRIOR_DB + LOSS_PRIOR_SHARE * centre[:-2]), THRESHOLD_PRIOR_DB, LATE_PRIOR])


def _sample(survey: Survey, z_m: Floats, count: int) -> tuple[Floats, dict[str, Floats], Bools]:
    """Some of the places, surveyed ones first; their (n_aps, n) mean readings; and which were surveyed."""
    places = survey.squares(PLACE_M)
    is_surveyed = np.bincount(places, survey.is_surveyed) > 0.0
    chosen = np.sort(np.lexsort((np.random.default_rng(0).random(len(is_surveyed)), ~is_surveyed))[:count])

    def means(values: Floats) -> Floats:
        return pd.DataFrame(values).groupby(places).mean().to_numpy()[chosen]

    readings: dict[str, Floats] = {
        name: means(survey.values[name]).T for name in ("rssi", "range", "mapped") if name in survey.values
    }
    for name in set(AZIMUTHS) & set(survey.values):
        angles = np.radians(survey.values[name])
        readings[name] = np.degrees(np.arctan2(means(np.sin(angles)), means(np.cos(angles)))).T
    return means(np.column_stack([survey.points_m, z_m])), readings, is_surveyed[chosen]


class _Problem:
    """The unknowns are each group's loss, the threshold, and how late ranges are beyond that."""

    def __init__(
        self,
        site: Site,
        groups: list[WallGroup],
        traced: Floats,
        points_m: Floats,
        readings: dict[str, Floats],
    ) -> None:
        self.site = site
        self.groups = groups
        self.traced = traced
        self.points_m = points_m
        self.links = links = Links(
            site, points_m, np.any([np.isfinite(own) for own in readings.values()], axis=0)
        )
        self.read(readings)
        self.weight = 1.0 / math.sqrt(1.0 + len(points_m) / INDEPENDENT_POINTS)
        numbers = {face: i for i, slab in enumerate(links.slabs) for face in (slab, slab.flipped())}
        self.columns = [
            [numbers[group.slab(slab, loss_db)] for slab in group.slabs]
            for group, loss_db in zip(groups, traced, strict=False)
        ]

    def read(self, readings: dict[str, Floats]) -> None:
        """Take these (n_aps, n_points) readings."""
        self.readings = {name: values[self.links.ap, self.links.point] for name, values in readings.items()}

    def unlisted_db(self, mapped_dbm: Floats) -> Floats:
        """By how much the map's (n_aps, n_points) powers exceed those of the listed paths; 0 if unknown."""
        listed_dbm = np.full(mapped_dbm.shape, np.nan)
        listed_dbm[self.links.ap, self.links.point] = self.links.rssi_dbm(self._powers_mw(self.traced))
        return np.nan_to_num(mapped_dbm - listed_dbm)

    def _powers_mw(self, values: Floats) -> Floats:
        extra_db = np.zeros(len(self.links.slabs))
        for group, columns, new_db, old_db in zip(
            self.groups, self.columns, values, self.traced, strict=False
        ):
            if new_db != old_db:
                extra_db[columns] = group.crossing_db(new_db) - group.crossing_db(old_db)
        return self.links.powers_mw(extra_db)

    def residuals(self, values: Floats) -> dict[str, Floats]:
        """By feature and link, without what an AP's links or a point's have in common. NaN if not heard."""
        links = self.links
        powers_mw = self._powers_mw(values)
        found = {}
        for name, readings in self.readings.items():
            errors = readings - (
                links.rssi_dbm(powers_mw) if name == "rssi" else links.range_m(powers_mw, *values[-2:])
            )
            if (heard := np.isfinite(errors)).any():
                errors -= np.median(errors[heard])
                for owners in (links.ap[heard], links.point[heard]) * 2:
                    errors[heard] -= shared_errors(owners, errors[heard])[1][owners]
                found[name] = errors
        return found

    def _cost(self, values: Floats, centre: Floats) -> float:
        """Minus the log of the posterior."""
        fit = sum(
            self.weight * misfit(name, own[np.isfinite(own)]) for name, own in self.residuals(values).items()
        )
        return float(fit + 0.5 * np.sum(((values - centre) / _prior_stds(centre)) ** 2))

    def stds(self, values: Floats, centre: Floats) -> Floats:
        """How well each loss is known, from the cost's curvature. It is never worse than beforehand."""
        stds = _prior_stds(centre)
        least = self._cost(values, centre)
        for index, step in enumerate(np.eye(len(values))[:-2] * _CURVATURE_STEP_DB):
            bend = self._cost(values + step, centre) + self._cost(values - step, centre) - 2.0 * least
            stds[index] = max(bend / _CURVATURE_STEP_DB**2, stds[index] ** -2.0) ** -0.5
        return stds

    def search(self, centre: Floats) -> Floats:
        lows = np.array([*(group.losses_db[0] for group in self.groups), 1.0, 0.0])
        highs = np.array(
            [*(min(group.losses_db[-1], MAX_LOSS_DB) for group in self.groups), MAX_THRESHOLD_DB, 1.0]
        )
        crossed = self.links.crossings.sum(axis=0)
        free = [i for i, columns in enumerate(self.columns) if crossed[columns].any()]
        free += [len(centre) - 2, len(centre) - 1] * ("range" in self.readings)
        units = np.append(np.ones(len(centre) - 1), 0.05)
        return _compass_search(
            lambda values: self._cost(values, centre), self.traced, free, units, (lows, highs)
        )

    def ap_misfits(self, values: Floats) -> Floats:
        """Per AP, the mean size of its residuals in usual levels."""
        sizes = [
            np.abs(errors) / DEFAULT_NOISE[name].level for name, errors in self.residuals(values).items()
        ]
        table = pd.DataFrame(np.transpose(sizes)).groupby(self.links.ap).mean().mean(axis=1)
        return table.reindex(range(len(self.site.aps))).to_numpy()

    def odd_offsets(self, values: Floats) -> Bools:
        """Whether each AP's ranges need an offset far from those of the others."""
        ranges_m = self.links.range_m(self._powers_mw(values), *values[-2:])
        offsets_m = pd.Series(self.readings.get("range", np.nan) - ranges_m).groupby(self.links.ap).median()
        strays_m = (offsets_m - offsets_m.median()).abs().reindex(range(len(self.site.aps)))
        return (strays_m > max(ODD_OFFSET_M, 4.0 * strays_m.median())).to_numpy()

    def moved_aps(
        self, values: Floats, listed: Site, max_move_m: float, may_move: Bools, angles_deg: dict[str, Floats]
    ) -> Iterator[AccessPoint]:
        """`may_move` marks the (n_aps, n_points) links that count, and `angles_deg` has that shape too."""
        residuals = self.residuals(values)
        for index, (ap, first) in enumerate(zip(self.site.aps, listed.aps, strict=True)):
            own = (self.links.ap == index) & may_move[index, self.links.point]
            errors = {name: array[own] for name, array in residuals.items()}
            points = self.links.point[own]
            angles = {name: array[index, points] for name, array in angles_deg.items()}
            evidence = Evidence(self.points_m[points], errors, angles, self.weight)
            position_m = likelier_position_m(
                evidence, ap.position_m, first.position_m, listed.building, max_move_m
            )
            yield replace(ap, position_m=position_m)


def _compass_search(
    cost: Callable[[Floats], float],
    start: Floats,
    free: list[int],
    units: Floats,
    bounds: tuple[Floats, Floats],
) -> Floats:
    values = start
    least = cost(start)
    for step in _STEPS_DB:
        for index in free:
            for sign in (1.0, -1.0):
                first = values
                while True:
                    trial = values.copy()
                    trial[index] = np.clip(
                        trial[index] + sign * step * units[index], bounds[0][index], bounds[1][index]
                    )
                    if not (found := cost(trial)) < least - 0.05:
                        break
                    values = trial
                    least = found
                if values is not first:
                    break
    return values
