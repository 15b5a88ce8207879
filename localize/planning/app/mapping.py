"""The maps behind the page, first quickly and then well.

After an edit, the APs that it changed are traced with one reflection, and a few scans give a first error map.
Those APs are then traced in full, and the error is found twice more, from more scans each time.
"""

from dataclasses import dataclass, replace

import xarray as xr

from localize.planning.app.tasks import Run
from localize.planning.expectation import SCANS_PER_CELL, expected_error
from localize.planning.map_cache import MapCache, joined
from raytrace.maps.mapfile import Cell
from scenes.site.model import Site

# A scan takes 50 µs of CPU time on the office, and 300 µs on a building four times the size.
PREVIEW_SCANS = 2000  # Gives the mean to 2%, within the 0.3 s in which a drag still feels answered.
SECOND_SCANS = 12_000  # Shows single rooms.
MOST_SCANS = 60_000  # More would keep the processor busy for long, and change little that can be seen.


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

    def map(self, site: Site, run: Run[Maps]) -> None:
        """Post ever better maps of a site."""

        def post(radio_map: xr.Dataset, scans: int, words: str, *, is_final: bool = False) -> None:
            threads = site.settings.threads
            outlook = expected_error(radio_map, scans=scans, threads=threads, progress=run.progress(words))
            run.post(Maps(site, radio_map, outlook, is_final))

        post(self._rough_map(site, run), PREVIEW_SCANS, "Tracing")
        radio_map = self._full.trace_map(site, run.progress("Tracing in full"))
        scans = min(SCANS_PER_CELL * int((radio_map["cell"] == Cell.FREE).sum()), MOST_SCANS)
        if scans > 2 * SECOND_SCANS:
            post(radio_map, SECOND_SCANS, "Refining")
        post(radio_map, scans, "Refining", is_final=True)

    def _rough_map(self, site: Site, run: Run[Maps]) -> xr.Dataset:
        new = self._full.missing(site)
        rough = site.settings.updated(reflections=0 if site.settings.reflections == 0 else 1, diffractions=0)
        if not new or rough.model_dump() == site.settings.model_dump():
            return self._full.trace_map(site, run.progress("Tracing"))
        maps = self._rough.maps_of(replace(site, aps=new, settings=rough), run.progress("Tracing"))
        maps |= self._full.maps_of(replace(site, aps=tuple(ap for ap in site.aps if ap not in new)))
        return joined([maps[ap] for ap in site.aps])
