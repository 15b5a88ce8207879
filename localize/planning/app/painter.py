"""Tracing and locating on the project's thread, and handing each result to the page as it comes."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

import raytrace
from localize.accuracy import describe, with_errors
from localize.matching.locator import Locator
from localize.planning.app.canvas import Canvas
from localize.planning.app.edits import Point
from localize.planning.app.project import Project
from localize.planning.expectation import COVERAGE, ERRORS, coverage, describe_expected_error, expected_error
from localize.tracking.tracker import Tracker
from scenes._support.errors import InputError
from scenes.building.model import Storey
from scenes.radio.features import FEATURES
from scenes.site.model import Site

PREVIEW_SCANS = 4000
STRONGEST = " "  # No AP has this name.
LAYERS = {name: labels[1] for name, labels in (ERRORS | COVERAGE).items()}
LAYERS |= {name: feature.long_name for name, feature in FEATURES.items()}


class ViewState(NamedTuple):
    """All that the page is to show."""

    site: Site
    storey: Storey
    layer: str
    ap: str
    probe_m: Point | None  # Whose rays are drawn.
    scans: pd.DataFrame | None


class _Overtaken(Exception):
    pass


@dataclass
class Painter:
    project: Project
    document: Any
    canvas: Canvas
    summary: Any  # The control that sums the view up.
    tell: Callable[..., None]
    _latest: ViewState | None = None
    _error_maps: dict[Site, xr.Dataset] = field(default_factory=dict)  # The last that was found in full.

    def paint(self, view: ViewState) -> None:
        """Work on an earlier view stops, and its results are dropped."""
        self._latest = view
        if view.site.aps and view.site.building.surfaces:
            self.summary.text = "Tracing…"
            self.project.worker.submit(self._work, view)
        else:
            self.summary.text = "Draw walls and add APs to see a map."
            self.canvas.clear("heat")

    def _work(self, view: ViewState) -> None:
        def check(*_: int) -> None:
            if view is not self._latest:
                raise _Overtaken

        def post(show: Callable[..., None], *args: Any, **kwargs: Any) -> None:
            check()
            self.document.add_next_tick_callback(
                lambda: show(*args, **kwargs) if view is self._latest else None
            )

        try:
            check()
            self._compute(view, post, check)
        except _Overtaken:
            pass
        except Exception as error:
            if not isinstance(error, InputError):
                logging.getLogger("localize").exception("The map failed")
            post(self.tell, str(error), is_error=True)
            post(self.summary.update, text="")

    def _compute(self, view: ViewState, post: Callable[..., None], check: Callable[..., None]) -> None:
        (site, storey, layer, ap, probe_m, scans), canvas = view, self.canvas
        radio_map, threads = self.project.maps.trace_map(site), site.settings.threads
        strongest = radio_map["rssi"].fillna(-np.inf).argmax("ap")
        row = strongest if ap == STRONGEST else [each.name for each in site.aps].index(ap)
        where = (radio_map["cell"], storey.floor, site.settings.spacing_m)
        error_map = self._error_maps.get(site)
        shown = error_map or (
            expected_error(radio_map, scans=PREVIEW_SCANS, threads=threads)
            if layer in ERRORS
            else coverage(radio_map)
        )
        post(canvas.show_layer, radio_map[layer].isel(ap=row) if layer in FEATURES else shown[layer], *where)
        if probe_m:
            if isinstance(row, xr.DataArray):
                row = int(row.sel(floor=storey.floor).sel(x=probe_m[0], y=probe_m[1], method="nearest"))
            point_m = (*probe_m, storey.elevation_m + site.settings.height_m)
            paths = raytrace.trace_paths(replace(site, aps=(site.aps[row],)), [point_m], vertices=True)
            post(canvas.show_paths, paths) if len(paths) else post(canvas.clear, "delays")
            post(self.tell, f"{len(paths)} paths from {site.aps[row].name}")
        if error_map is None:
            post(self.summary.update, text="Refining…")
            error_map = expected_error(radio_map, threads=threads, progress=check)
            self._error_maps = {site: error_map}
            if layer in ERRORS:
                post(canvas.show_layer, error_map[layer], *where)
        lines = list(describe_expected_error(error_map))
        if scans is not None:
            method = Tracker if "walk" in scans or "time_s" in scans else Locator
            fixes = with_errors(scans, method(threads=threads).fit(radio_map).locate(scans, check))
            post(canvas.show_fixes, fixes, storey.floor)
            lines += describe(fixes)
        post(self.summary.update, text="\n\n".join(f"{line[0].upper()}{line[1:]}." for line in lines))
