"""A site and its map, fitted to scans with or without positions.

Whatever lacks a position gets one first: APs from the scans that have one, and scans from the APs. The walls
are then fitted and traced again, and what the trace still gets wrong is interpolated.
"""

import json
from dataclasses import dataclass, field, replace

import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from localize.calibration import checks
from localize.calibration.corrector import Corrector
from localize.calibration.draft import Draft
from localize.calibration.findings import ap_table, device_table
from localize.calibration.fitting import Fit, Guessed, fit_map
from localize.calibration.learning import Learner
from localize.calibration.moves import MISPLACED_M
from localize.calibration.places import Survey
from localize.calibration.stages import Stages
from localize.calibration.storage import with_correction
from localize.calibration.validation import Validation
from localize.matching.fingerprints import Fingerprints
from localize.scans.positions import in_metres
from localize.scans.table import Scans, ap_names, as_table
from raytrace.maps.reduction import ap_coords
from scenes._support.errors import InputError
from scenes._support.names import listing
from scenes._support.progress import Progress
from scenes.site.model import Site

LEAST_KNOWN_APS = 3  # With fewer, and no survey, nothing says how the scans lie on the plan.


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
        return _calibrate(
            site, surveyed, None if unsurveyed is None else as_table(unsurveyed), traced, prior, progress
        )


def _calibrate(
    site: Site,
    surveyed: pd.DataFrame | None,
    unsurveyed: pd.DataFrame | None,
    traced: xr.Dataset | None,
    prior: bool,
    progress: Progress | None,
) -> Calibration:
    notes: list[str] = []
    heard = ap_names(pd.concat([own[:0] for own in (surveyed, unsurveyed) if own is not None]))
    draft = Draft(site, heard, notes)
    if not draft.names:
        raise InputError("has no readings; it needs columns such as rssi:<ap>")
    if surveyed is None and draft.unplaced and len(site.aps) < LEAST_KNOWN_APS:
        raise InputError("with no survey, at least three APs need positions; give those, or a small --survey")
    survey = None if surveyed is None else checks.checked_survey(draft.site, surveyed, draft.names, notes)
    learns = unsurveyed is not None
    costs = {"search": 1.0 * bool(draft.unplaced), "trace": 3.0, "learn": 0.5 * learns, "walls": 1.0}
    stages = Stages(progress, costs | {"trace again": 3.0, "learn more": 1.5 * learns, "fit": 1.0})

    if survey and draft.find_aps(survey, stages.start("search")):
        traced = None
    draft.trace(stages.start("trace"), traced)
    plain_map = draft.radio_map
    plain = draft.base
    if survey and not draft.searches:
        checks.check_ranges(plain, survey.of_aps(plain.aps))
        checks.check_floors(plain, survey, site.settings.threads)

    learner = None if unsurveyed is None else _start_learning(draft, survey, unsurveyed, notes)
    if learner:
        learner.settle(
            draft.base, draft.expected(learner.features(draft.base)), stages.start("learn"), local=False
        )
        draft.find_aps(learner.placed, None)
    placed = learner.placed if learner else survey
    assert placed is not None
    listed = draft.site
    site_fit = draft.fit_site(placed, stages.start("walls"))
    if draft.is_stale:
        draft.trace(stages.start("trace again"))
    if learner:
        learner.settle(
            draft.base, draft.expected(learner.features(draft.base)), stages.start("learn more"), local=True
        )

    report = stages.start("fit")
    fit = _fit_map(draft, survey, learner, None if draft.searches else plain, prior)
    aps = ap_table(listed, draft.site, [own.found for own in draft.searches], fit.corrector)
    powered = [
        replace(ap, power_dbm=power) for ap, power in zip(draft.site.aps, aps["power_dbm"], strict=True)
    ]
    fitted = replace(draft.site, aps=tuple(powered))
    learning = learner.account() if learner and not fit.corrector.survey.is_surveyed.all() else {}
    if learner and not learning:
        notes.append(
            "the scans without positions were left out, since the survey's fixes got worse with them"
        )
    radio_map = with_correction(draft.radio_map, fit.fingerprints).assign_coords(ap_coords(fitted))
    if fit.validation.shows_harm:
        radio_map = plain_map
        fitted = listed
        notes.append("the fit made held-out fixes worse, so the map and the site were left as planned")
    if draft.searches:
        radio_map.coords["ap_radius"] = ("ap", aps["radius_m"].to_numpy(), {"units": "m"})
    radio_map = radio_map.assign_attrs(
        validation=json.dumps(fit.validation._asdict()), learning=json.dumps(learning)
    )
    if draft.unplaced:
        names = listing([ap.radio.name for ap in draft.unplaced])
        notes.append(f"left out, since they have no position and were never heard: {names}")
    if (aps["moved_m"] > MISPLACED_M).mean() > 0.5:
        notes.append("most APs moved, so the survey may be mirrored, turned or shifted against the plan")
    report(1, 1)
    devices = device_table(fit.corrector)
    return Calibration(
        radio_map,
        fitted,
        site_fit.walls,
        aps,
        site_fit.threshold_db,
        fit.validation,
        notes,
        devices,
        learning,
    )


def _start_learning(draft: Draft, survey: Survey | None, table: pd.DataFrame, notes: list[str]) -> Learner:
    """From the best map so far, which is the survey's if there is one."""
    start = draft.base
    if survey:
        own = survey.of_aps(start.aps)
        start = Corrector(start, draft.expected(own.values), own).fingerprints()
    table = checks.locatable(table, start, draft.site.settings.threads, notes)
    return Learner(Survey.without_positions(table, draft.names), survey, start)


def _fit_map(
    draft: Draft, survey: Survey | None, learner: Learner | None, before: Fingerprints | None, prior: bool
) -> Fit:
    base = draft.base
    survey = survey.of_aps(base.aps) if survey else None
    features = learner.features(base) if learner else list(survey.values if survey else ())
    refinds = any(own.rests_on_few_places for own in draft.searches)
    return fit_map(
        base,
        draft.expected(features),
        survey,
        Guessed(learner.guess.scans.of_aps(base.aps), learner.log_prior()) if learner else None,
        expected_from=(lambda part: draft.expected(features, part)) if refinds else None,
        before=before,
        prior=prior,
        threads=draft.site.settings.threads,
    )
