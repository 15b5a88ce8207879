"""Each AP's diffuse tail: as the settings state it, or else from the size of the AP's room."""

from raytrace.geometry.model import model_of
from raytrace.geometry.mounting import mount
from raytrace.geometry.rooms import mean_free_path_m
from raytrace.physics.diffuse import Tail, room_tail
from scenes.site.model import Site


def ap_tails(site: Site) -> list[Tail]:
    """An explicit number of reflections has no tail, unless one is asked for."""
    settings = site.settings
    if settings.reverberation_ns is not None or settings.reflections is not None:
        return [Tail(settings.reverberation_ns or 0.0, settings.diffuse_db)] * len(site.aps)
    model = model_of(site.building)
    geometry = model.geometry(with_edges=False)
    aps_m = mount(site.building, site.mounting.positions_m) - model.origin_m
    return [
        room_tail(mean_free_path_m(geometry, ap_m), site.frequency_hz(ap), settings.diffuse_db)
        for ap, ap_m in zip(site.aps, aps_m, strict=True)
    ]
