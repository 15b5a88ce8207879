"""A site and its map, fitted to scans with or without positions.

Whatever lacks a position gets one first: APs from the scans that have one, and scans from the APs. The walls
are then fitted and traced again, and what the trace still gets wrong is interpolated.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from localize.calibration import checks
from localize.calibration.ap_search import SAMPLES, ApSearch
from localize.calibration.candidates import free_area_m2
from localize.calibration.corrector import Corrector
from localize.calibration.findings import ap_table, device_table
from localize.calibration.fitting import Guessed, fit_map
from localize.calibration.learning import LOCAL_ROUNDS, SHARED_ROUNDS, Guess, Learner
from localize.calibration.moves import MISPLACED_M
from localize.calibration.places import Survey
from localize.calibration.site_fit import SiteFit, fit_site
from localize.calibration.storage import with_correction
from localize.calibration.trends import Expectation, expect_from_map
from localize.calibration.validation import Validation
from localize.matching.fingerprints import Fingerprints
from localize.scans.positions import in_metres
from localize.scans.table import Scans, ap_names, as_table
from raytrace.maps.grid import empty_map, grid_points_m, trace_map
from raytrace.maps.reduction import ap_coords
from scenes._support.errors import InputError
from scenes._support.names import listing
from scenes._support.progress import Progress
from scenes.radio.access_points import AccessPoint, UnplacedAp
from scenes.site.model import Site

MAX_TRACED_RADIOS = (
    200  # With more to find, the map starts from distance laws, since tracing would take hours.
)
MAX_UNTRACED_VALUES = 1.2e7  # Of radios times free cells in such a map. The spacing grows to keep to it.


@dataclass(frozen=True)
class Calibration:
    """The fitted map and site, and what was found.

    `walls` has each group's planned and fitted loss, `aps` a row per AP, and `devices` one per named device.
    `validation` has the errors on held-out surveyed scans before and after. `learning` says how scans without
    positions were used: how many, in how many rounds, and how far their positions were in doubt.
    """

    radio_map: xr.Dataset
    site: Site
    walls: pd.DataFrame
    aps: pd.DataFrame
    threshold_db: float | None
    validation: Validation
    notes: list[str]
    devices: pd.DataFrame = field(default_factory=pd.DataFrame)
    learning: dict[str, float] = field(default_factory=dict)


def calibrate(
    site: Site,
    scans: Scans | None = None,
    *,
    unsurveyed: Scans | None = None,
    traced: xr.Dataset | None = None,
    prior: bool = True,
    progress: Progress | None = None,
) -> Calibration:
    """Fit a site and its map to scans, and find the APs that have no position.

    `scans` is a survey, with `x`, `y`, and optionally `z` or `floor`. `unsurveyed` are scans whose positions
    are unknown, with any `walk` and `time_s`; so are `scans` that have neither `x` nor `y`. A site with no
    APs gets all those that the scans name. `traced` is the site's plain map, if it is at hand. Without
    `prior`, stations are not expected to keep to where the scans were taken.
    """
    surveyed = None if scans is None else in_metres(as_table(scans), site.building.crs)
    if surveyed is not None and unsurveyed is None and not {"x", "y"} & set(surveyed.columns):
        surveyed, unsurveyed = None, surveyed
    if surveyed is None and unsurveyed is None:
        raise InputError("give a survey, scans without positions, or both")
    with threadpool_limits(1):  # The matrices are small, and threads only wait for each other.
        run = _Run(site, surveyed, None if unsurveyed is None else as_table(unsurveyed), progress)
        return run.calibration(traced, prior)


class _Stages:
    """One progress bar over stages whose costs are known only roughly."""

    def __init__(self, progress: Progress | None, costs: dict[str, float]) -> None:
        self._progress = progress
        self._costs = costs

    def __call__(self, stage: str) -> Progress:
        names, total = list(self._costs), sum(self._costs.values())
        start = sum(self._costs[name] for name in names[: names.index(stage)])

        def report(done: int, steps: int) -> None:
            if self._progress:
                share = (start + self._costs[stage] * min(done / max(steps, 1), 1.0)) / total
                self._progress(round(1000 * share), 1000)

        report(0, 1)
        return report


class _Run:
    """One calibration. `site` gains the APs that are found, and `base` is its map as it stands."""

    def __init__(
        self,
        site: Site,
        surveyed: pd.DataFrame | None,
        unsurveyed: pd.DataFrame | None,
        progress: Progress | None,
    ) -> None:
        self.unplaced = list(site.unplaced)
        if not site.aps and not site.unplaced:
            named = ap_names(pd.concat([own[:0] for own in (surveyed, unsurveyed) if own is not None]))
            self.unplaced = [UnplacedAp(AccessPoint(name, (0.0, 0.0, 0.0))) for name in named]
        self.site = replace(site, unplaced=())
        names = [ap.name for ap in site.aps] + [ap.radio.name for ap in self.unplaced]
        if not names:
            raise InputError("has no readings; it needs columns such as rssi:<ap>")
        self.notes: list[str] = []
        self.survey = (
            None if surveyed is None else checks.checked_survey(self.site, surveyed, names, self.notes)
        )
        self.unsurveyed = unsurveyed
        self.names = names
        self.searches: list[ApSearch] = []
        self.is_traced = len(self.unplaced) <= MAX_TRACED_RADIOS or len(site.aps) > len(self.unplaced)
        if self.survey is None and (len(site.aps) < 3 and self.unplaced):
            raise InputError(
                "with no survey, at least three APs need positions; give those, or a small --survey"
            )
        learns = unsurveyed is not None
        costs = {"search": 3.0 * bool(self.unplaced), "trace": 2.0, "learn": 1.0 * learns, "walls": 2.0}
        self.stage = _Stages(progress, costs | {"trace again": 2.0, "learn more": 2.0 * learns, "fit": 1.0})
        self._round_done: Callable[[], None] = lambda: None

    def calibration(self, traced: xr.Dataset | None, prior: bool) -> Calibration:
        threads = self.site.settings.threads
        if self.survey and self._find_aps(self.survey, self.stage("search")):
            traced = None
        self._trace(self.site, self.stage("trace"), traced)
        before = self.base if self.is_traced and not self.searches else None
        if self.survey and before:
            checks.check_ranges(before, self.survey.of_aps(before.aps))
            checks.check_floors(before, self.survey, threads)
        learner = guess = first = None
        scans = self.survey
        if self.unsurveyed is not None:
            learner, first = self._start_learning(self.unsurveyed)
            guess = self._settle(learner, first, local=False)
            scans = learner.with_survey(guess)
            self._find_aps(scans, None)
        assert scans is not None
        listed = self.site
        site_fit = self._fit_site(scans)
        guessed = None
        if learner and guess:
            guess = self._settle(learner, guess, local=True)
            guessed = Guessed(guess.scans.of_aps(self.base.aps), learner.log_prior(self.base, guess))
        report = self.stage("fit")
        survey = self.survey.of_aps(self.base.aps) if self.survey else None
        features = [name for own in (survey, guessed and guessed.scans) if own for name in own.values]
        fit = fit_map(
            self.base,
            self._expected(features),
            survey,
            guessed,
            expected_from=(lambda part: self._expected(features, part)) if self.searches else None,
            before=before if before and before.aps == self.base.aps else None,
            prior=prior,
            threads=threads,
        )
        aps = ap_table(listed, self.site, [own.found for own in self.searches], fit.corrector)
        powered = [
            replace(ap, power_dbm=power) for ap, power in zip(self.site.aps, aps["power_dbm"], strict=True)
        ]
        site = replace(self.site, aps=tuple(powered))
        learning = {}
        if learner and guess and first and not fit.corrector.survey.is_surveyed.all():
            learning = _account(learner, first, guess)
        elif learner:
            self.notes.append(
                "the scans without positions were left out, since the survey's fixes got worse with them"
            )
        radio_map = with_correction(self.radio_map, fit.fingerprints).assign_coords(ap_coords(site))
        radio_map.attrs |= {
            "validation": json.dumps(fit.validation._asdict()),
            "learning": json.dumps(learning),
        }
        if self.searches:
            radio_map.coords["ap_radius"] = ("ap", aps["radius_m"].to_numpy(), {"units": "m"})
        if self.unplaced:
            names = listing([ap.radio.name for ap in self.unplaced])
            self.notes.append(f"left out, since they have no position and were never heard: {names}")
        if (aps["moved_m"] > MISPLACED_M).mean() > 0.5:
            self.notes.append(
                "most APs moved, so the survey may be mirrored, turned or shifted against the plan"
            )
        report(1, 1)
        devices = device_table(fit.corrector)
        return Calibration(
            radio_map,
            site,
            site_fit.walls,
            aps,
            site_fit.threshold_db,
            fit.validation,
            self.notes,
            devices,
            learning,
        )

    def _find_aps(self, scans: Survey, progress: Progress | None) -> bool:
        """Add to the site the unplaced APs that these scans hear. False if there are none."""
        heard = scans.heard_aps()
        if not (radios := [ap for ap in self.unplaced if ap.radio.name in heard]):
            return False
        self.unplaced = [ap for ap in self.unplaced if ap.radio.name not in heard]
        search = ApSearch(self.site, radios, scans.of_aps([ap.radio.name for ap in radios]), progress)
        self.searches.append(search)
        self.site = replace(self.site, aps=(*self.site.aps, *search.found.aps))
        return True

    def _trace(self, site: Site, progress: Progress, traced: xr.Dataset | None = None) -> None:
        """Make this the site, and trace its map."""
        if not self.is_traced and not hasattr(self, "base"):
            radios = len(site.aps) + len(self.unplaced) * (self.unsurveyed is not None)
            spacing_m = math.ceil(10.0 * math.sqrt(free_area_m2(site) * radios / MAX_UNTRACED_VALUES)) / 10.0
            site = replace(
                site, settings=site.settings.updated(spacing_m=max(spacing_m, site.settings.spacing_m))
            )
            self.notes.append(
                f"with {radios:,} radios, the map starts from distance laws instead of a trace,"
                f" and its cells are {site.settings.spacing_m:g} m apart"
            )
        if traced is None:
            traced = (
                trace_map(site, progress=progress) if self.is_traced else empty_map(site, grid_points_m(site))
            )
        self.site = self._traced_site = site
        self.radio_map = traced
        self.base = Fingerprints.from_map(traced)

    def _expected(self, features: list[str], part: Survey | None = None) -> dict[str, Expectation]:
        """With `part`, the APs that the survey found are where that part of it would put them."""
        samples_m = None
        if self.searches:
            samples_m = np.repeat([[ap.position_m[:2]] for ap in self.site.aps], SAMPLES, axis=1)
            for search in self.searches:
                names = [ap.name for ap in search.found.aps]
                found = search.find(part.of_aps(names)) if part and search.is_surveyed else search.found
                samples_m[pd.Index(self.base.aps).get_indexer(names)] = found.samples_m
        return {name: expect_from_map(self.base, name, samples_m) for name in dict.fromkeys(features)}

    def _start_learning(self, table: pd.DataFrame) -> tuple[Learner, Guess]:
        start = self.base
        if self.survey:
            survey = self.survey.of_aps(self.base.aps)
            start = Corrector(self.base, self._expected(list(survey.values)), survey).fingerprints()
        table = checks.locatable(table, start, self.site.settings.threads, self.notes)
        learner = Learner(
            Survey.without_positions(table, self.names), self.survey, lambda: self._round_done()
        )
        return learner, learner.guess(start)

    def _settle(self, learner: Learner, guess: Guess, *, local: bool) -> Guess:
        report, rounds = self.stage("learn more" if local else "learn"), learner.rounds
        self._round_done = lambda: report(learner.rounds - rounds, LOCAL_ROUNDS if local else SHARED_ROUNDS)
        features = list(learner.with_survey(guess).of_aps(self.base.aps).values)
        return learner.settle(self.base, self._expected(features), guess, local=local)

    def _fit_site(self, scans: Survey) -> SiteFit:
        """Fit the walls and the listed APs, and trace again if anything has changed."""
        site, traced = self.site, self._traced_site
        found = {ap.name for search in self.searches for ap in search.found.aps}
        fit = SiteFit(site, pd.DataFrame(columns=SiteFit.WALL_COLUMNS), None)
        if self.is_traced:
            fit = fit_site(site, scans.of_aps([ap.name for ap in site.aps]), found, self.stage("walls"))
        site = fit.site
        if (site.building, site.aps, site.settings) != (traced.building, traced.aps, traced.settings):
            self._trace(site, self.stage("trace again"))
        return fit


def _account(learner: Learner, first: Guess, last: Guess) -> dict[str, float]:
    return {
        "scans": len(last.scans),
        "rounds": learner.rounds,
        "settled": learner.has_settled,
        "in_walks": last.in_walks,
        "spread_before_m": first.spread_m,
        "spread_after_m": last.spread_m,
    }
