"""The maps behind the page, first quickly and then well.

After an edit, the APs that it changed are traced with one reflection, and a few scans give a first error map.
Those APs are then traced in full, and the error is found again, from ever more scans.

Few scans give a blurred map, and the whole floor would flicker at each drag. So after a small edit, the early
maps borrow their fine detail from the last finished one. Each is multiplied by the ratio of that finished map
to its own early form, which was made from the same random numbers. The finished map borrows nothing.
"""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from localize.planning.app.tasks import Run
from localize.planning.expectation import SCANS_PER_CELL, expected_error
from localize.planning.map_cache import MapCache, joined
from raytrace.maps.mapfile import Cell
from scenes._support.arrays import Floats
from scenes.site.model import Site

# A scan takes 50 µs of CPU time on the office, and 300 µs on a building four times the size.
PREVIEW_SCANS = 2000  # Gives the mean to 2%, within the 0.3 s in which a drag still feels answered.
SECOND_SCANS = 12_000  # Shows single rooms.
MOST_SCANS = 60_000  # More would keep the processor busy for long, and change little that can be seen.
_MOST_CHANGED_APS = 2  # A move counts twice: one AP goes and one comes. After more, the old detail misleads.


@dataclass(frozen=True, eq=False)
class Maps:
    site: Site  # That they are of. The page's may have changed since.
    radio_map: xr.Dataset
    outlook: xr.Dataset
    is_final: bool


class Mapper:
    def __init__(self) -> None:
        self._full = MapCache()
        self._rough = MapCache()
        self._finished: Site | None = None
        self._detail: dict[int, Floats] = {}  # By the number of scans: the finished error over the early one.

    def map(self, site: Site, run: Run[Maps]) -> None:
        """Post ever better maps of a site."""
        detail = self._detail if self._is_small_edit(site) else {}

        def outlook_of(radio_map: xr.Dataset, scans: int, words: str) -> xr.Dataset:
            threads = site.settings.threads
            return expected_error(radio_map, scans=scans, threads=threads, progress=run.progress(words))

        def post_early(radio_map: xr.Dataset, scans: int, words: str) -> Floats:
            outlook = outlook_of(radio_map, scans, words)
            errors_m = outlook["expected_error"]
            sharp_m = errors_m.copy(data=errors_m.to_numpy() * detail.get(scans, 1.0))
            run.post(Maps(site, radio_map, outlook.assign(expected_error=sharp_m), is_final=False))
            return errors_m.to_numpy()

        post_early(self._rough_map(site, run), PREVIEW_SCANS, "Tracing")
        radio_map = self._full.trace_map(site, run.progress("Tracing in full"))
        scans = min(SCANS_PER_CELL * int((radio_map["cell"] == Cell.FREE).sum()), MOST_SCANS)
        early_m = {PREVIEW_SCANS: post_early(radio_map, PREVIEW_SCANS, "Refining")}
        if scans > 2 * SECOND_SCANS:
            early_m[SECOND_SCANS] = post_early(radio_map, SECOND_SCANS, "Refining")
        outlook = outlook_of(radio_map, scans, "Refining")
        self._finished = site
        self._detail = {
            count: np.nan_to_num(outlook["expected_error"].to_numpy() / errors_m, nan=1.0)
            for count, errors_m in early_m.items()
        }
        run.post(Maps(site, radio_map, outlook, is_final=True))

    def _is_small_edit(self, site: Site) -> bool:
        before = self._finished
        if before is None or (before.building, before.settings) != (site.building, site.settings):
            return False
        return len(set(before.aps) ^ set(site.aps)) <= _MOST_CHANGED_APS

    def _rough_map(self, site: Site, run: Run[Maps]) -> xr.Dataset:
        new = self._full.missing(site)
        rough = site.settings.updated(reflections=0 if site.settings.reflections == 0 else 1, diffractions=0)
        if not new or rough.model_dump() == site.settings.model_dump():
            return self._full.trace_map(site, run.progress("Tracing"))
        maps = self._rough.maps_of(replace(site, aps=new, settings=rough), run.progress("Tracing"))
        maps |= self._full.maps_of(replace(site, aps=tuple(ap for ap in site.aps if ap not in new)))
        return joined(site, maps)
