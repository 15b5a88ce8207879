"""One browser tab: it passes its events to the project, and then shows the project again."""

import base64
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from bokeh import layouts

from localize.planning.app import edits
from localize.planning.app.canvas import Canvas
from localize.planning.app.controls import new_controls, show_project
from localize.planning.app.edits import Point
from localize.planning.app.painter import Painter, ViewState
from localize.planning.app.pointer import Mode, Pointer
from localize.planning.app.project import Project
from localize.scans.reader import read_scans
from scenes._support.errors import InputError
from scenes.building.model import Storey


class Page:
    def __init__(self, project: Project, document: Any) -> None:
        self.project, self.pointer = project, Pointer(project)
        self.canvas, self.controls = Canvas(), new_controls(project)
        self.painter = Painter(project, document, self.canvas, self.controls["summary"], self.tell)
        self.probe_m: Point | None = None
        self.scans: pd.DataFrame | None = None
        self.is_refreshing = False
        for name in ("layer", "ap", "floor", "mode"):
            self.controls[name].on_change("value", self._on_view)
        self.controls["profile"].on_change("value", self._on_profile)
        self.controls["scans"].on_change("value", self._on_scans)
        self.controls["undo"].on_event("button_click", self._on_undo)
        self.controls["save"].on_event("button_click", self._on_save)
        self.canvas.sources["aps"].on_change("data", self._on_drag)
        self.canvas.plan.on_event("tap", self._on_tap)
        self.canvas.plan.on_event("rangesupdate", self._on_zoom)
        plots = layouts.column(self.canvas.plan, self.canvas.delays, sizing_mode="stretch_both")
        side = layouts.column(*self.controls.values())
        document.add_root(layouts.row(side, plots, sizing_mode="stretch_both"))
        document.title = "Rayprint planner"
        self.refresh()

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
        self.pointer.anchor_m = None
        self.refresh()

    def _on_zoom(self, event: Any) -> None:
        self.pointer.view_m = event.x1 - event.x0

    def _on_profile(self, attr: str, old: str, new: str) -> None:
        if new != (site := self.project.site).settings.profile:
            with self.edit():
                self.project.change(replace(site, settings=site.settings.updated(profile=new)))

    def _on_undo(self) -> None:
        with self.edit():
            self.pointer.anchor_m = None
            self.project.undo()

    def _on_save(self) -> None:
        with self.edit():
            if not (name := self.value("path").strip()):
                raise InputError("type a name to save as, such as site.toml")
            self.project.save(Path(name).expanduser())
            self.tell(f"Saved {self.project.output}")

    def _on_scans(self, attr: str, old: str, new: str) -> None:
        with self.edit(), tempfile.TemporaryDirectory() as folder:
            site, data = self.project.site, base64.b64decode(new)
            # The file's name arrives in a later message than its content.
            file = Path(folder, "scans" + {b"PK": ".xlsx", b"\x1f\x8b": ".gz"}.get(data[:2], ".csv"))
            file.write_bytes(data)
            try:
                self.scans = read_scans(file, crs=site.building.crs, aps=[ap.name for ap in site.aps])
            except InputError as error:
                raise InputError(str(error).replace(str(file), "The scans")) from None

    def _on_drag(self, attr: str, old: Any, new: Any) -> None:
        if self.is_refreshing:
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
        project, pointer, storey = self.project, self.pointer, self.storey
        point_m = _to_millimetres(event.x, event.y)
        with self.edit():
            match self.value("mode"):
                case Mode.RAYS:
                    self.probe_m = point_m
                case Mode.ADD_AP:
                    project.change(edits.add_ap(project.site, storey, point_m))
                case Mode.DRAW:
                    self.tell(pointer.draw(storey, point_m, self.value("material")))
                case Mode.MATERIAL:
                    pointer.set_material(storey, point_m, self.value("material"))
                case Mode.REMOVE:
                    pointer.remove(storey, point_m)
                case Mode.SCALE:
                    if pointer.measure(point_m, self.value("distance")):
                        self.controls["mode"].value = Mode.DRAW.value

    def refresh(self) -> None:
        """Show the project at once, and its maps as they come."""
        project, canvas, storey = self.project, self.canvas, self.storey
        self.is_refreshing, self.shown_aps_m = True, project.aps_m(storey)
        canvas.show_project(project, storey)
        self.is_refreshing = False
        self.probe_m = self.probe_m if self.value("mode") == Mode.RAYS else None
        canvas.mark(*filter(None, (self.pointer.anchor_m, self.probe_m)))
        canvas.clear("rays", "fixes", "radii", "tracks", *(() if self.probe_m else ("delays",)))
        show_project(self.controls, project)
        layer, ap = self.value("layer"), self.value("ap")
        self.painter.paint(ViewState(project.site, storey, layer, ap, self.probe_m, self.scans))


def _to_millimetres(x_m: float, y_m: float) -> Point:
    return round(float(x_m), 3), round(float(y_m), 3)
