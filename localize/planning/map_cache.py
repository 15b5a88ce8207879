"""Maps of a site whose APs keep changing."""

from dataclasses import replace

import xarray as xr

import raytrace
from scenes.radio.access_points import AccessPoint
from scenes.site.model import Site


class MapCache:
    """Traces an AP only if the last map did not have it, or had another building or other settings."""

    def __init__(self) -> None:
        self._scene: object = None
        self._layers: dict[AccessPoint, xr.Dataset] = {}

    def trace_map(self, site: Site) -> xr.Dataset:
        site.check_aps()
        scene = (site.building, site.settings)
        layers = dict(self._layers) if scene == self._scene else {}
        if new := tuple(ap for ap in site.aps if ap not in layers):
            traced = raytrace.trace_map(replace(site, aps=new))
            layers |= {ap: traced.isel(ap=[row]) for row, ap in enumerate(new)}
        self._scene, self._layers = scene, {ap: layers[ap] for ap in site.aps}
        return xr.concat(
            list(self._layers.values()), "ap", "minimal", coords="minimal", compat="override", join="override"
        )
