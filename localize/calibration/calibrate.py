"""A traced map fitted to a survey: first the site itself, then what the trace still gets wrong."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from localize.calibration.checks import check_floors, check_ranges
from localize.calibration.corrector import Corrector
from localize.calibration.moves import MISPLACED_M
from localize.calibration.places import MAX_STRAY_M, Survey
from localize.calibration.site_fit import SiteFit, fit_site
from localize.calibration.storage import with_correction
from localize.calibration.trends import expect_from_map
from localize.calibration.validation import Validation, validated
from localize.matching.fingerprints import Fingerprints, stacked_m
from localize.scans.positions import in_metres
from localize.scans.table import as_table
from raytrace.maps.grid import trace_map
from raytrace.maps.reduction import ap_coords
from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes._support.progress import Progress
from scenes.site.model import Site

ODD_LEVELS = 2.5  # An AP whose errors are this many times the usual is reported.


@dataclass(frozen=True)
class Calibration:
    """The fitted map and site, and what was found.

    `walls` has each group's planned and fitted loss, `aps` a row per AP, and `validation` the errors on
    held-out scans before and after.
    """

    radio_map: xr.Dataset
    site: Site
    walls: pd.DataFrame
    aps: pd.DataFrame
    threshold_db: float | None
    validation: Validation
    notes: list[str]


def calibrate(
    site: Site,
    scans: pd.DataFrame,
    *,
    traced: xr.Dataset | None = None,
    prior: bool = True,
    progress: Progress | None = None,
) -> Calibration:
    """Fit a site and its map to scans with `x`, `y`, and optionally `z` or `floor`.

    `traced` is the site's plain map, if it is at hand. Without `prior`, stations are not expected to keep
    to where the survey went.
    """
    site.check_aps()
    names = [ap.name for ap in site.aps]
    scans = in_metres(as_table(scans), site.building.crs)
    survey = Survey.of(_with_floors(site, scans), names)
    traced = trace_map(site, progress=progress) if traced is None else traced
    before = Fingerprints.from_map(traced)
    strays_m = before.tree.query(stacked_m(survey.points_m, survey.floors))[0]
    on_map = strays_m <= max(MAX_STRAY_M, before.pitch_m)
    if on_map.mean() < 0.5:
        raise InputError(
            f"{np.sum(~on_map)} of its {len(survey)} scans are over {MAX_STRAY_M:g} m outside the building;"
            " give positions in metres, in the plan's frame"
        )
    survey = survey.take(on_map)
    check_ranges(before, survey)
    check_floors(before, survey, site.settings.threads)
    fit = fit_site(site, survey, _heights_m(site, survey))
    is_same = (fit.site.building, fit.site.aps, fit.site.settings) == (site.building, site.aps, site.settings)
    radio_map = traced if is_same else trace_map(fit.site, progress=progress)
    base = Fingerprints.from_map(radio_map)
    corrector = Corrector(
        base, {name: expect_from_map(base, name) for name in survey.values}, survey, prior=prior
    )
    corrected, validation = validated(corrector, before, site.settings.threads)
    radio_map = with_correction(radio_map, corrected)
    aps = _ap_table(site, fit, corrector)
    powered = [replace(ap, power_dbm=power) for ap, power in zip(fit.site.aps, aps["power_dbm"], strict=True)]
    fitted = replace(fit.site, aps=tuple(powered))
    radio_map = radio_map.assign_coords(ap_coords(fitted)).assign_attrs(
        validation=json.dumps(validation._asdict())
    )
    notes = []
    if len(survey) < len(scans):
        notes.append(
            f"left out {len(scans) - len(survey)} scans that hear no AP of the site or are not in it"
        )
    if (aps["moved_m"] > MISPLACED_M).mean() > 0.5:
        notes.append("most APs moved, so the survey may be mirrored, turned or shifted against the plan")
    return Calibration(radio_map, fitted, fit.walls, aps, fit.threshold_db, validation, notes)


def _with_floors(site: Site, scans: pd.DataFrame) -> pd.DataFrame:
    """Each scan's floor as the site numbers it: as stated, or else by its z."""
    floors = [storey.floor for storey in site.building.storeys]
    if len(floors) == 1 and ("floor" not in scans or scans["floor"].nunique() <= 1):
        return scans.assign(floor=floors[0])
    blank = pd.Series(np.nan, scans.index)
    by_height = scans.get("z", blank).map(lambda z_m: site.building.storey_at(z_m).floor, na_action="ignore")
    stated = scans.get("floor", blank).fillna(by_height)
    if stated.isna().all():
        raise InputError(f"the site has {len(floors)} floors, so the scans need a column floor or z")
    if len(strangers := stated[stated.notna() & ~stated.isin(floors)]):
        raise InputError(f"has floor {strangers.iloc[0]:g}, but the site has {', '.join(map(str, floors))}")
    return scans.assign(floor=stated)


def _heights_m(site: Site, survey: Survey) -> Floats:
    """The stated z where it is within the scan's storey, or else the site's receiver height."""
    storeys = {storey.floor: (storey.elevation_m, storey.height_m) for storey in site.building.storeys}
    floors_m, ceilings_m = np.array([storeys[floor] for floor in survey.floors]).T
    above_m = survey.table["z"].to_numpy(dtype=np.float64) - floors_m if "z" in survey.table else np.nan
    return floors_m + np.where((above_m > 0.0) & (above_m < ceilings_m), above_m, site.settings.height_m)


def _ap_table(site: Site, fit: SiteFit, corrector: Corrector) -> pd.DataFrame:
    listed_m, fitted_m = (np.array([ap.position_m for ap in own.aps]) for own in (site, fit.site))
    table = pd.DataFrame({"name": [ap.name for ap in site.aps], "x": fitted_m[:, 0], "y": fitted_m[:, 1]})
    table["moved_m"] = np.linalg.norm(fitted_m - listed_m, axis=1)
    table["power_dbm"] = [float(ap.power_dbm) for ap in site.aps]
    table["readings"], is_odd = 0, np.zeros(len(table), dtype=bool)
    for name, correction in corrector.corrections.items():
        residuals = pd.Series(correction.residuals).groupby(correction.ap)
        counts = residuals.size().reindex(table.index, fill_value=0)
        table["readings"] += counts
        offsets = correction.ap_offsets()
        if name == "rssi":
            table["power_dbm"] = (table["power_dbm"] + offsets).round(2).clip(-200.0, 200.0)
        elif name == "range":
            table["range_offset_m"] = offsets
        sizes = (residuals.obj - offsets[correction.ap]).abs() / correction.at_links(correction.scales)
        sizes = sizes.groupby(correction.ap).median().reindex(table.index)
        usual = max(sizes.median(), 0.3 * correction.expected.spread.smooth)
        is_odd |= (sizes > ODD_LEVELS * usual) & (counts >= 6)
    flags = [table["readings"] == 0, table["moved_m"] > MISPLACED_M, is_odd]
    table["flag"] = np.select(flags, ["never heard", "seems misplaced", "fits badly"], "")
    return table
