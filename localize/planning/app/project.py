"""What is being planned. It outlives a page, so reloading the browser loses nothing."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from localize.planning.app import edits
from localize.planning.app.underlay import Underlay, read_underlay, underlay_files
from localize.planning.expectation import for_planning
from localize.planning.map_cache import MapCache
from scenes._support.errors import InputError
from scenes._support.files import check_output
from scenes.building.model import Storey
from scenes.building.sections import Section, section
from scenes.geo.units import MAX_EXTENT_M
from scenes.site.model import Site
from scenes.site.saving import site_files, write_site


class State(NamedTuple):
    site: Site
    underlay: Underlay | None


class Project:
    def __init__(self, site: Site, output: Path | None = None) -> None:
        self.history = [State(for_planning(site), read_underlay(site.files[0]) if site.files else None)]
        self.output, self.saved = output, self.history[0]
        self.maps = MapCache()
        self.worker = ThreadPoolExecutor(1)  # Traces, so that the page stays alive.
        if output:
            self._check_output(output)

    @property
    def site(self) -> Site:
        return self.history[-1].site

    @property
    def underlay(self) -> Underlay | None:
        return self.history[-1].underlay

    def walls(self, storey: Storey) -> Section:
        """Cut at the receivers' height."""
        return section(self.site.building, storey.elevation_m + self.site.settings.height_m)

    def aps_m(self, storey: Storey) -> dict[str, edits.Point]:
        storey_at = self.site.building.storey_at
        return {ap.name: ap.position_m[:2] for ap in self.site.aps if storey_at(ap.position_m[2]) == storey}

    def change(self, site: Site) -> None:
        if self.underlay and not self.underlay.is_scaled:
            raise InputError("set the picture's scale first")
        self.history.append(State(site, self.underlay))

    def undo(self) -> None:
        if len(self.history) == 1:
            raise InputError("there is nothing to undo")
        self.history.pop()

    def set_scale(self, shown_m: float, true_m: float | None) -> None:
        """Stretch the picture, and all that was drawn on it, so that a line has its true length."""
        if self.underlay is None:
            raise InputError("only a picture can be scaled")
        if not (true_m and true_m > 0.0 and shown_m > 0.0):
            raise InputError("give the distance in metres, then click two different points")
        width_m = self.underlay.width_m * true_m / shown_m
        if not 1.0 <= width_m <= MAX_EXTENT_M:
            raise InputError(f"that would make the picture {width_m:.3g} m wide; check the distance")
        underlay = replace(self.underlay, width_m=width_m, is_scaled=True)
        self.history.append(State(edits.scaled(self.site, true_m / shown_m), underlay))

    def _check_output(self, path: Path) -> None:
        if path.suffix.lower() != ".toml":
            raise InputError(f"{path}: a site's name must end in .toml")
        for file in (*site_files(path), *underlay_files(path)):
            check_output(file, self.site.files)
            if path != self.output and file.exists():
                raise InputError(f"{file}: exists already; choose another name")

    def save(self, path: Path) -> None:
        """Only the command's output, or the last save, is ever replaced."""
        self._check_output(path)
        if not self.site.building.surfaces:
            raise InputError("draw a wall before saving")
        write_site(self.site, path)
        if self.underlay:
            self.underlay.save(path)
        self.output, self.saved = path, self.history[-1]
