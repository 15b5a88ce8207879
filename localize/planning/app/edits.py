"""Changes to a site. Each returns a new one, or raises and leaves the old."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import shapely

from localize.planning.placement import free_names, new_ap
from scenes._support.errors import InputError
from scenes.building.floors import under_ceilings_m
from scenes.building.model import Storey, Surface
from scenes.radio.materials import parse_slab
from scenes.site.model import Site

Point = tuple[float, float]

_SLAB_RIM_M = 0.01


def add_ap(site: Site, storey: Storey, point_m: Point) -> Site:
    if not site.building.surfaces:
        raise InputError("draw the walls before adding APs")
    (mount_m,) = under_ceilings_m(site.building, (*point_m, storey.elevation_m))
    ap = new_ap(site, next(free_names(site.aps)), tuple(mount_m))
    return replace(site, aps=(*site.aps, ap))


def move_ap(site: Site, name: str, point_m: Point) -> Site:
    aps = (replace(ap, position_m=(*point_m, ap.position_m[2])) if ap.name == name else ap for ap in site.aps)
    return replace(site, aps=tuple(aps))


def remove_ap(site: Site, name: str) -> Site:
    return replace(site, aps=tuple(ap for ap in site.aps if ap.name != name))


def _with_surfaces(site: Site, surfaces: Iterable[Surface]) -> Site:
    changed = replace(site, building=replace(site.building, surfaces=tuple(surfaces), drawn_extent_m=None))
    changed.assumptions()
    return changed


def set_material(site: Site, wall: Surface, material: str) -> Site:
    """The wall keeps its thickness unless `material` gives one."""
    slab = parse_slab(material, site.settings.named_slabs(), thickness_m=wall.slab.thickness_m or None)
    return _with_surfaces(site, (replace(s, slab=slab) if s is wall else s for s in site.building.surfaces))


def remove_wall(site: Site, wall: Surface) -> Site:
    left = [surface for surface in site.building.surfaces if surface is not wall]
    return _with_surfaces(site, left if any(surface.is_wall for surface in left) else ())


def add_wall(site: Site, storey: Storey, start_m: Point, end_m: Point, material: str) -> Site:
    """From floor to ceiling. The first wall brings those, and they grow to reach any wall beyond them."""
    named, levels_m = site.settings.named_slabs(), (storey.elevation_m, storey.elevation_m + storey.height_m)
    wall = Surface.wall(start_m, end_m, parse_slab(material, named), bottom_m=levels_m[0], top_m=levels_m[1])
    line, surfaces = shapely.LineString([start_m, end_m]), list(site.building.surfaces)

    def outline_m(shape: shapely.Geometry, z_m: float) -> np.ndarray:
        return shapely.get_coordinates(shapely.force_3d(shape.convex_hull, z_m), include_z=True)[:-1]

    if not surfaces and site.settings.slabs.casefold() != "none":
        slab, strip = parse_slab(site.settings.slabs, named), line.buffer(_SLAB_RIM_M, cap_style="flat")
        surfaces += [
            Surface(outline_m(strip, z_m), slab, kind=kind)
            for z_m, kind in zip(levels_m, ("floor", "ceiling"), strict=True)
        ]
    for z_m in levels_m:
        level = [surface for surface in surfaces if np.allclose(surface.outline_m[:, 2], z_m)]
        if len(level) == 1 and not (shape := shapely.Polygon(level[0].outline_m[:, :2])).covers(line):
            grown_m = outline_m(shapely.GeometryCollection([shape, line]), z_m)
            surfaces[surfaces.index(level[0])] = replace(level[0], outline_m=grown_m)
    return _with_surfaces(site, [*surfaces, wall])


def scaled(site: Site, factor: float) -> Site:
    """The walls and the APs stretched about the origin. Heights and thicknesses stay."""
    factors = np.array([factor, factor, 1.0])
    surfaces = (
        replace(s, outline_m=s.outline_m * factors, holes_m=tuple(hole_m * factors for hole_m in s.holes_m))
        for s in site.building.surfaces
    )
    aps = tuple(replace(ap, position_m=tuple(factors * ap.position_m)) for ap in site.aps)
    return replace(_with_surfaces(replace(site, aps=()), surfaces), aps=aps)
