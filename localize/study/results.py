"""Running a study: each map is traced once, and every method is tried on the same stations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import raytrace
from localize.accuracy import error_summary, with_errors
from localize.matching.estimator import parse_features
from localize.matching.fingerprints import Fingerprints
from localize.scans.table import COLUMN_FEATURES, column_feature, reading_columns
from localize.simulation import with_plan_error
from localize.study.definition import Case, Study
from scenes._support.errors import InputError, about
from scenes._support.progress import Progress
from scenes.radio.features import REPORTED
from scenes.radio.receivers import parse_profile
from scenes.site.model import Site
from scenes.site.stations import random_stations


class Outcome(NamedTuple):
    case: Case
    fixes: pd.DataFrame  # As from `with_errors`, one row per station.
    plan: Fingerprints  # The map's nodes, walls and APs, without its values.


@dataclass(frozen=True)
class Results:
    study: Study
    outcomes: tuple[Outcome, ...]  # In the order of the cases, less those whose receiver lacks a feature.

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per outcome: its part, the swept keys, and the statistics of `error_summary`."""
        labels = pd.DataFrame(
            [{"part": case.part} | case.labels for case, _, _ in self.outcomes], dtype=object
        )
        statistics = pd.DataFrame([error_summary(fixes) for _, fixes, _ in self.outcomes])
        if statistics["right_floor"].min() == 1.0:
            del statistics["right_floor"]
        return labels.join(statistics.astype({"scans": int}))

    def _repr_html_(self) -> str:
        return self.table.to_html(index=False, na_rep="", float_format="{:.3f}".format)


def run_study(study: Study, progress: Progress | None = None) -> Results:
    """Trace, scan and locate every case. `write_report` draws the results."""
    groups = defaultdict(list)
    for case in study.cases:
        groups[case.scene_key()].append(case)
    sites = {key: study.site(cases[0]) for key, cases in groups.items()}
    with about(study.path):
        outcomes, traced, done = {}, _Stations(study), 0
        for key, cases in groups.items():
            for case, outcome in zip(cases, _run_on_one_map(sites[key], cases, traced), strict=True):
                outcomes[id(case)], done = outcome, done + 1
                if progress:
                    progress(done, len(study.cases))
        found = tuple(filter(None, (outcomes[id(case)] for case in study.cases)))
        if not found:
            raise InputError("no case can run, since no profile measures the features that are to be used")
    return Results(study, found)


class _Stations:
    """Traces each set of stations once, with every receiver's range."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.profiles = _profiles(study.cases)
        self.traces: dict[str, xr.Dataset] = {}

    def scans(self, case: Case, site: Site) -> pd.DataFrame:
        choices = case.choices
        key = case.scene_key(ignoring=("spacing",)) + _station_key(case)
        if key not in self.traces:
            true = self.study.site(case, true=True)
            if choices.plan_error:
                rng = np.random.default_rng([choices.seed, 2])
                true = replace(true, building=with_plan_error(true.building, choices.plan_error, rng))
            points_m, floors = random_stations(
                true, choices.stations, np.random.default_rng([choices.seed, 3])
            )
            self.traces[key] = raytrace.trace_points(true, points_m, profiles=self.profiles).assign_coords(
                floor=("point", floors)
            )
        trace, profile = self.traces[key], case.settings.get("profile", site.settings.profile)
        scans = raytrace.scan_table(trace, profile=profile, rng=np.random.default_rng([choices.seed, 4]))
        exact = [
            name
            for name in COLUMN_FEATURES
            if name not in REPORTED and parse_profile(profile) == parse_profile("ideal")
        ]
        extras = [trace[name].to_pandas().T.add_prefix(f"{name}:").reset_index(drop=True) for name in exact]
        return pd.concat([scans.assign(floor=trace["floor"].to_numpy()), *extras], axis=1)


def _profiles(cases: Iterable[Case]) -> list[str]:
    return list(dict.fromkeys(case.settings["profile"] for case in cases if "profile" in case.settings))


def _station_key(case: Case) -> str:
    return repr((case.choices.stations, case.choices.seed, case.choices.plan_error, case.choices.true_site))


def _run_on_one_map(site: Site, cases: list[Case], stations: _Stations) -> Iterator[Outcome | None]:
    profiles = _profiles(cases)
    radio_map = raytrace.trace_map(site, profiles=profiles)
    mapped: dict[str | None, Fingerprints] = {None: Fingerprints.from_map(radio_map)}
    for name in profiles:
        ranges = Fingerprints.from_map(radio_map.assign(range=radio_map[f"range:{name}"])).values["range"]
        mapped[name] = replace(
            mapped[None], values={**mapped[None].values, "range": ranges}, profile=parse_profile(name)
        )
    plan, key, scans = replace(mapped[None], values={}), None, pd.DataFrame()
    for case in cases:
        profile, estimator = case.settings.get("profile"), case.estimator()
        if key != (profile, _station_key(case)):
            key, scans = (profile, _station_key(case)), stations.scans(case, site)
        if all(reading_columns(scans, column_feature(name)) for name in parse_features(estimator.use)):
            fixes = estimator.fit(mapped[profile]).locate(scans)
            yield Outcome(case, with_errors(scans[["x", "y", "floor"]], fixes).drop(columns="status"), plan)
        else:
            yield None
