"""Pictures of a building from above, by material."""

import math
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from raytrace.plots.drawing import COLOURS, fill_walls, mark_aps
from scenes.building.floors import footprint
from scenes.building.model import FURNITURE, Building, Storey
from scenes.building.sections import section
from scenes.radio.materials import AIR, Slab
from scenes.site.model import Site

_COLOURS = dict(zip(("metal", "brick", "plasterboard", "wood", "marble", "glass"), COLOURS, strict=False))
_COLOURS["concrete"] = "#555555"
_SPARE_COLOURS = ("#332288", "#999933", "#882255", "#000000")
_FURNITURE_COLOUR, _INSIDE_COLOUR = "#BBBBBB", "#F4F2EC"


def main_material(slab: Slab) -> str:
    """The thickest layer that is not air, by which a wall is coloured."""
    solid = [layer for layer in slab.layers if layer.material != AIR]
    return max(solid, key=lambda layer: layer.thickness_m).material.name if solid else slab.name


def material_colours(building: Building) -> dict[str, str]:
    names = sorted({main_material(surface.slab) for surface in building.surfaces} - _COLOURS.keys())
    spare = {name: _SPARE_COLOURS[index % len(_SPARE_COLOURS)] for index, name in enumerate(names)}
    return _COLOURS | spare | {FURNITURE: _FURNITURE_COLOUR}


def draw_walls(axes: Axes, building: Building, z_m: float, *, colour: str | None = None) -> dict[str, str]:
    """Draw the walls at a height to scale, in one colour or by material. Returns the materials' colours."""
    ends_m, thickness_m, owners = section(building, z_m, clutter=colour is None)
    surfaces = [building.surfaces[index] for index in owners]
    names = [FURNITURE if s.kind == FURNITURE else main_material(s.slab) for s in surfaces]
    colours = material_colours(building)
    # The smaller of two overlapping surfaces is the one that counts, so it goes on top.
    order = np.argsort([-surface.area_m2 for surface in surfaces], kind="stable")
    fills = [colour or colours[names[k]] for k in order]
    fill_walls(axes, np.column_stack([ends_m.reshape(-1, 4), thickness_m])[order], fills)
    return {name: colours[name] for name in names}


def _draw_storey(axes: Axes, site: Site, storey: Storey) -> dict[str, str]:
    building, z_m = site.building, storey.elevation_m + site.settings.height_m
    outlines = shapely.get_parts(footprint(building, storey))
    inside_m = [shapely.get_coordinates(part.exterior) for part in outlines if part.area]
    axes.add_collection(PolyCollection(inside_m, facecolors=_INSIDE_COLOUR, edgecolors="none"))
    overhead_m = section(building, storey.elevation_m + 0.9 * storey.height_m).ends_m
    axes.add_collection(
        LineCollection(list(overhead_m), colors="#999999", linewidths=0.5, linestyles=":", zorder=1)
    )
    used = draw_walls(axes, building, z_m)
    aps = [ap for ap in site.aps if building.storey_at(ap.position_m[2]) == storey]
    mark_aps(axes, np.reshape([ap.position_m for ap in aps], (-1, 3)), [ap.name for ap in aps])
    axes.set_title(f"Floor {storey.floor}, cut at z = {z_m:.3g} m")
    axes.update_datalim(building.bounds_m[:, :2])
    axes.autoscale_view()
    return used


def plan_figure(site: Site) -> Figure:
    """Draw every storey by material, cut at the receivers' height, with the APs."""
    storeys = site.building.storeys
    width_m, depth_m, _ = np.maximum(np.ptp(site.building.bounds_m, axis=0), 1.0)
    shape = float(np.clip(depth_m / width_m, 0.3, 2.0))
    columns = min(len(storeys), max(1, round(math.sqrt(len(storeys) * shape * 1.3))))
    rows = math.ceil(len(storeys) / columns)
    size_in = (9.0 if len(storeys) == 1 else 7.0) / math.sqrt(max(shape, 0.6))
    figure = Figure((columns * size_in + 1.5, rows * (size_in * shape + 0.4)), layout="compressed")
    used: dict[str, str] = {}
    for index, storey in enumerate(storeys, 1):
        used |= _draw_storey(figure.add_subplot(rows, columns, index), site, storey)
    handles: list[Any] = [Patch(color=colour, label=name) for name, colour in sorted(used.items())]
    handles.append(Line2D([], [], color="#999999", linestyle=":", label="overhead"))
    handles.append(Patch(color=_INSIDE_COLOUR, label="inside"))
    if site.aps:
        handles.append(Line2D([], [], color="k", markerfacecolor="w", marker="^", linestyle="", label="AP"))
    for text in figure.legend(handles=handles, loc="outside right upper").get_texts():
        text.set_parse_math(False)
    return figure
