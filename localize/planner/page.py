"""One browser tab: its controls, and what they do to the project."""

import base64
import logging
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr
from bokeh import layouts, models

import localize
import raytrace
from localize.accuracy import describe
from localize.planner import edits
from localize.planner.canvas import Canvas
from localize.planner.edits import Point
from localize.planner.project import Project
from localize.planning.expectation import COVERAGE, ERRORS, describe_outlook
from raytrace.mapfile import FEATURES
from scenes.building import Storey, Surface
from scenes.errors import InputError
from scenes.receivers import PROFILES

PREVIEW_SCANS = 4000
REACH = 0.012  # Of the view's width: a click this near to something is on it.
STRONGEST = " "  # No AP has this name.
MODES = {
    "Show rays": "Drag an AP to move it. Click a point to see its rays.",
    "Add AP": "Click where an AP should go.",
    "Draw walls": "Click each corner. Click the last one again to stop.",
    "Set material": "Click a wall to give it the material below.",
    "Remove": "Click an AP or a wall.",
    "Set scale": "Type a known distance, then click its two ends on the picture.",
}
LAYERS = {name: labels[1] for name, labels in (ERRORS | COVERAGE | FEATURES).items()}


class Page:
    def __init__(self, project: Project, document: Any) -> None:
        self.project, self.document, self.canvas = project, document, Canvas()
        self.anchor_m: Point | None = None  # The first end of a wall, or of the scale's line.
        self.probe_m: Point | None = None
        self.scans: pd.DataFrame | None = None
        self.outlook: tuple[object, xr.Dataset | None] = (None, None)  # The last in full, with its site.
        self.turn, self.is_drawing = 0, False
        self._lay_out()
        self.refresh()

    def _lay_out(self) -> None:
        site, underlay, ui = self.project.site, self.project.underlay, vars(models)
        floors = [str(storey.floor) for storey in site.building.storeys]
        profiles = list(dict.fromkeys([site.settings.profile, *list(PROFILES)[1:]]))
        modes = list(MODES) if underlay else list(MODES)[:-1]
        mode = modes[-1 if underlay and not underlay.is_scaled else 0]
        self.controls: dict[str, Any] = {
            "layer": ui["Select"](title="Heat map", options=list(LAYERS.items()), value="expected_error"),
            "ap": ui["Select"](title="AP, for features and rays", value=STRONGEST),
            "floor": ui["Select"](title="Floor", options=floors, value=floors[0], visible=len(floors) > 1),
            "profile": ui["Select"](title="Receiver", options=profiles, value=profiles[0]),
            "mode": ui["Select"](title="A click will", options=modes, value=mode),
            "hint": ui["Div"](styles={"color": "#555"}),
            "material": ui["AutocompleteInput"](
                title="Material, as in brick:0.12",
                value="brick:0.12",
                restrict=False,
                min_characters=1,
                completions=list(site.settings.named_slabs()),
            ),
            "distance": ui["NumericInput"](title="Distance (m)", mode="float"),
            "undo": ui["Button"](label="Undo"),
            "scans": ui["FileInput"](title="Scans to locate"),
            "path": ui["TextInput"](
                title="Save as", value=str(self.project.output or ""), placeholder="site.toml"
            ),
            "save": ui["Button"](label="Save", button_type="primary"),
            "message": ui["Div"](styles={"font-weight": "bold"}),
            "summary": ui["Div"](styles={"white-space": "pre-line"}),
        }
        for name, control in self.controls.items():
            control.update(name=name, width=250)
            if isinstance(control, ui["Div"]):
                control.update(render_as_text=True, disable_math=True)
        for name in ("layer", "ap", "floor", "mode"):
            self.controls[name].on_change("value", self._on_view)
        self.controls["profile"].on_change("value", self._on_profile)
        self.controls["scans"].on_change("value", self._on_scans)
        self.controls["undo"].on_event("button_click", self._on_undo)
        self.controls["save"].on_event("button_click", self._on_save)
        self.canvas.sources["aps"].on_change("data", self._on_drag)
        self.canvas.plan.on_event("tap", self._on_tap)
        self.canvas.plan.on_event("rangesupdate", self._on_zoom)
        self.view_m: float | None = None
        plots = layouts.column(self.canvas.plan, self.canvas.delays, sizing_mode="stretch_both")
        side = layouts.column(*self.controls.values())
        self.document.add_root(layouts.row(side, plots, sizing_mode="stretch_both"))
        self.document.title = "Rayprint planner"

    def value(self, control: str) -> Any:
        return self.controls[control].value

    @property
    def storey(self) -> Storey:
        return next(s for s in self.project.site.building.storeys if str(s.floor) == self.value("floor"))

    def tell(self, words: str, *, is_error: bool = False) -> None:
        self.controls["message"].update(text=words, styles={"color": "#B3261E" if is_error else "#0072B2"})

    @contextmanager
    def edit(self) -> Iterator[None]:
        """If it fails, say why and show the project as it still is."""
        self.tell("")
        try:
            yield
        except (InputError, OSError) as error:
            self.tell(str(error), is_error=True)
        self.refresh()

    def _on_view(self, attr: str, old: Any, new: Any) -> None:
        self.anchor_m = None
        self.refresh()

    def _on_zoom(self, event: Any) -> None:
        self.view_m = event.x1 - event.x0

    def _on_profile(self, attr: str, old: str, new: str) -> None:
        if new != (site := self.project.site).settings.profile:
            with self.edit():
                self.project.change(replace(site, settings=site.settings.updated(profile=new)))

    def _on_undo(self) -> None:
        with self.edit():
            self.anchor_m = None
            self.project.undo()

    def _on_save(self) -> None:
        with self.edit():
            if not (name := self.value("path").strip()):
                raise InputError("type a name to save as, such as site.toml")
            self.project.save(Path(name).expanduser())
            self.tell(f"Saved {self.project.output}")

    def _on_scans(self, attr: str, old: str, new: str) -> None:
        with self.edit(), tempfile.TemporaryDirectory() as folder:
            data = base64.b64decode(new)
            # The file's name arrives in a later message than its content.
            file = Path(folder, "scans" + {b"PK": ".xlsx", b"\x1f\x8b": ".gz"}.get(data[:2], ".csv"))
            file.write_bytes(data)
            try:
                self.scans = localize.read_scans(file, crs=self.project.site.building.crs)
            except InputError as error:
                raise InputError(str(error).replace(str(file), "The scans")) from None

    def _on_drag(self, attr: str, old: Any, new: Any) -> None:
        if self.is_drawing:
            return
        with self.edit():
            site = self.project.site
            shown = {name: (x_m, y_m) for name, x_m, y_m in zip(new["name"], new["x"], new["y"], strict=True)}
            for name, before_m in self.shown_aps_m.items():
                if name not in shown:
                    site = edits.remove_ap(site, name)
                elif shown[name] != before_m:
                    site = edits.move_ap(site, name, _to_millimetres(*shown[name]))
            if site is not self.project.site:
                self.project.change(site)

    def _on_tap(self, event: Any) -> None:
        project, site, mode = self.project, self.project.site, self.value("mode")
        point_m, start_m = _to_millimetres(event.x, event.y), self.anchor_m
        with self.edit():
            if mode == "Show rays":
                self.probe_m = point_m
            elif mode == "Add AP":
                project.change(edits.add_ap(site, self.storey, point_m))
            elif mode == "Set material":
                project.change(edits.set_material(site, self._wall_at(point_m), self.value("material")))
            elif mode == "Remove":
                near = [
                    n for n, at_m in self.shown_aps_m.items() if math.dist(at_m, point_m) < self._reach_m()
                ]
                project.change(
                    edits.remove_ap(site, near[0])
                    if near
                    else edits.remove_wall(site, self._wall_at(point_m))
                )
            elif mode == "Set scale":
                self.anchor_m = None if start_m else point_m
                if start_m:
                    project.set_scale(math.dist(start_m, point_m), self.value("distance"))
                    self.view_m, self.controls["mode"].value = None, "Draw walls"
            elif start_m and math.dist(start_m, point_m) < self._reach_m():
                self.anchor_m = None
            else:
                end_m = self._snapped(point_m)
                if start_m:
                    project.change(edits.add_wall(site, self.storey, start_m, end_m, self.value("material")))
                self.anchor_m = end_m

    def _reach_m(self) -> float:
        underlay = self.project.underlay
        whole_m = underlay.width_m if underlay else np.ptp(self.canvas.cut.ends_m, axis=(0, 1)).max()
        return REACH * (self.view_m or whole_m)

    def _wall_at(self, point_m: Point) -> Surface:
        """Of a door and the wall that it lies in, the door."""
        cut, surfaces = self.canvas.cut, self.project.site.building.surfaces
        gaps_m = shapely.distance(shapely.linestrings(cut.ends_m), shapely.Point(point_m))
        if not len(gaps_m) or gaps_m.min() > self._reach_m():
            raise InputError("there is no wall at that point")
        return min((surfaces[i] for i in cut.surface[gaps_m < gaps_m.min() + 1e-3]), key=lambda s: s.area_m2)

    def _snapped(self, point_m: Point) -> Point:
        """To a corner, or else square to the last corner and on to a wall, so that joints are closed."""
        ends_m, reach_m = self.canvas.cut.ends_m, self._reach_m()
        spot_m = np.array(point_m)
        if self.anchor_m:
            spot_m = np.where(np.abs(spot_m - self.anchor_m) < reach_m / 2.0, self.anchor_m, spot_m)
        for shape in (shapely.multipoints(ends_m.reshape(-1, 2)), shapely.MultiLineString(list(ends_m))):
            if shapely.dwithin(shape, spot := shapely.Point(spot_m), reach_m):
                return tuple(shapely.shortest_line(shape, spot).coords[0])
        return spot_m[0], spot_m[1]

    def refresh(self) -> None:
        """Show the project at once, and its maps as they come."""
        site, controls, canvas, mode = self.project.site, self.controls, self.canvas, self.value("mode")
        self.is_drawing = True
        canvas.show_site(site, self.storey, self.project.underlay)
        self.is_drawing = False
        self.shown_aps_m = {
            ap.name: ap.position_m[:2] for ap in site.aps if ap.name in canvas.sources["aps"].data["name"]
        }
        self.probe_m = self.probe_m if mode == "Show rays" else None
        canvas.mark(*filter(None, (self.anchor_m, self.probe_m)))
        canvas.clear("rays", "fixes", "radii", "tracks", *(() if self.probe_m else ("delays",)))
        names = {STRONGEST: "the strongest"} | {ap.name: ap.name for ap in site.aps}
        chosen = self.value("ap") if self.value("ap") in names else STRONGEST
        controls["ap"].update(options=list(names.items()), value=chosen)
        controls["profile"].value, controls["hint"].text = site.settings.profile, MODES[mode]
        controls["material"].visible = mode in ("Draw walls", "Set material")
        controls["distance"].visible = mode == "Set scale"
        controls["save"].label = "Save" if self.project.saved is self.project.history[-1] else "Save changes"
        self.turn += 1
        if site.aps and site.building.surfaces:
            controls["summary"].text = "Tracing…"
            self.project.worker.submit(self._work, self.turn)
        else:
            controls["summary"].text = "Draw walls and add APs to see a map."
            canvas.clear("heat")

    def _work(self, turn: int) -> None:
        """On the worker's thread. A later turn makes this one's results useless."""

        def check(*_: int) -> None:
            if turn != self.turn:
                raise _Overtaken

        def post(show: Callable[..., None], *args: Any, **kwargs: Any) -> None:
            check()
            self.document.add_next_tick_callback(lambda: show(*args, **kwargs) if turn == self.turn else None)

        try:
            check()
            self._compute(post, check)
        except _Overtaken:
            pass
        except Exception as error:
            if not isinstance(error, InputError):
                logging.getLogger("localize").exception("The map failed")
            post(self.tell, str(error), is_error=True)
            post(self.controls["summary"].update, text="")

    def _compute(self, post: Callable[..., None], check: Callable[..., None]) -> None:
        site, storey, name, canvas = self.project.site, self.storey, self.value("layer"), self.canvas
        radio_map, ap, threads = self.project.maps.trace_map(site), self.value("ap"), site.settings.threads
        strongest = radio_map["rssi"].fillna(-np.inf).argmax("ap")
        row = strongest if ap == STRONGEST else [each.name for each in site.aps].index(ap)
        where = (radio_map["cell"], storey.floor, site.settings.spacing_m)
        outlook = self.outlook[1] if self.outlook[0] is site else None
        shown = outlook or (
            localize.expected_error(radio_map, scans=PREVIEW_SCANS, threads=threads)
            if name in ERRORS
            else localize.coverage(radio_map)
        )
        post(canvas.show_layer, radio_map[name].isel(ap=row) if name in FEATURES else shown[name], *where)
        if probe_m := self.probe_m:
            if isinstance(row, xr.DataArray):
                row = int(row.sel(floor=storey.floor).sel(x=probe_m[0], y=probe_m[1], method="nearest"))
            point_m = (*probe_m, storey.elevation_m + site.settings.height_m)
            paths = raytrace.trace_paths(replace(site, aps=(site.aps[row],)), [point_m], vertices=True)
            post(canvas.show_paths, paths) if len(paths) else post(canvas.clear, "delays")
            post(self.tell, f"{len(paths)} paths from {site.aps[row].name}")
        if outlook is None:
            post(self.controls["summary"].update, text="Refining…")
            outlook = localize.expected_error(radio_map, threads=threads, progress=check)
            self.outlook = (site, outlook)
            if name in ERRORS:
                post(canvas.show_layer, outlook[name], *where)
        lines = list(describe_outlook(outlook))
        if (scans := self.scans) is not None:
            method = localize.Tracker if "walk" in scans or "time_s" in scans else localize.Locator
            fixes = localize.with_errors(scans, method(threads=threads).fit(radio_map).locate(scans, check))
            post(canvas.show_fixes, fixes, storey.floor)
            lines += describe(fixes)
        post(
            self.controls["summary"].update,
            text="\n\n".join(f"{line[0].upper()}{line[1:]}." for line in lines),
        )


class _Overtaken(Exception):
    pass


def _to_millimetres(x_m: float, y_m: float) -> Point:
    return round(float(x_m), 3), round(float(y_m), 3)
