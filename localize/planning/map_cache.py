"""Maps of a site whose APs keep changing. Each AP's map is kept, so an edit costs only what it changes."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

import raytrace
from raytrace.channels.pdp import NO_PATH_DB
from raytrace.maps.reduction import site_attrs
from scenes._support.progress import Progress
from scenes.radio.access_points import AccessPoint
from scenes.radio.features import PDP
from scenes.site.model import Site

# Enough for undo and for the layouts that a placement tries in turn, at 0.3 to 1 MB each on an office floor.
_SPARE_MAPS = 16


class MapCache:
    """Keeps the maps of the APs that were last used, for one building and one set of settings."""

    def __init__(self) -> None:
        self._scene: object = None
        self._maps: dict[AccessPoint, xr.Dataset] = {}  # The one that was used last comes last.

    def missing(self, site: Site) -> tuple[AccessPoint, ...]:
        """The site's APs that have yet to be traced."""
        is_same_scene = self._scene == (site.building, site.settings)
        return tuple(ap for ap in site.aps if not (is_same_scene and ap in self._maps))

    def maps_of(self, site: Site, progress: Progress | None = None) -> dict[AccessPoint, xr.Dataset]:
        """The map of each of the site's APs."""
        if self._scene != (site.building, site.settings):
            self._scene = (site.building, site.settings)
            self._maps = {}
        if new := self.missing(site):
            traced = raytrace.trace_map(replace(site, aps=new), progress=progress)
            self._maps |= {ap: traced.isel(ap=[row]).copy() for row, ap in enumerate(new)}
        wanted = {ap: self._maps.pop(ap) for ap in site.aps}
        self._maps = dict(list(self._maps.items())[-_SPARE_MAPS:]) | wanted
        return wanted

    def trace_map(self, site: Site, progress: Progress | None = None) -> xr.Dataset:
        """What `raytrace.trace_map` gives."""
        site.check_aps()
        return joined(site, self.maps_of(site, progress))


def joined(site: Site, maps: dict[AccessPoint, xr.Dataset]) -> xr.Dataset:
    """The site's map, from a map of each of its APs. Stacking the arrays is far quicker than `xr.concat`."""
    parts = [maps[ap] for ap in site.aps]
    if with_pdp := [part for part in parts if PDP in part]:  # Only some APs' receivers may report it.
        unheard = xr.full_like(with_pdp[0][PDP], NO_PATH_DB).drop_vars(with_pdp[0]["ap"].coords)
        parts = [part if PDP in part else part.assign({PDP: unheard}) for part in parts]
    first = parts[0]
    of_aps = [name for name, variable in first.variables.items() if "ap" in variable.dims]
    stacked = {
        name: (
            first.variables[name].dims,
            np.concatenate([part.variables[name].to_numpy() for part in parts]),
            first.variables[name].attrs,
        )
        for name in of_aps
        if name != "ap_profile"
    }
    coords: dict[Hashable, Any] = {name: stacked.pop(name) for name in list(stacked) if name in first.coords}
    if any(ap.profile for ap in site.aps):  # Only the maps of some APs have this.
        coords["ap_profile"] = ("ap", [ap.profile or site.settings.profile for ap in site.aps])
    plan = first.drop_vars(of_aps).assign_attrs(site_attrs(site))
    return plan.assign_coords(coords).assign(stacked)
