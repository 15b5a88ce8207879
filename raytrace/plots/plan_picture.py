"""Pictures of a building from above.

Each storey is cut at the receivers' height and coloured by material. A plan that came from a drawing is
shown first as it was drawn, with each line in the colour of what it was taken as.
"""

import math
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from raytrace.plots.drawing import COLOURS, fill_walls, mark_aps
from scenes._support.arrays import Floats
from scenes.building.floors import footprint
from scenes.building.model import FURNITURE, Building, Storey
from scenes.building.sections import section
from scenes.geo.shapes import rings_of
from scenes.radio.materials import AIR, Slab
from scenes.site.model import Site

_COLOURS = dict(zip(("metal", "brick", "plasterboard", "wood", "marble", "glass"), COLOURS, strict=False))
_COLOURS["concrete"] = "#555555"
_SPARE_COLOURS = ("#332288", "#999933", "#882255", "#000000")
_FURNITURE_COLOUR = "#BBBBBB"
_INSIDE_COLOUR = "#F4F2EC"
# The colour and width of a drawing's lines by what they were taken as, the least important first.
_TAKEN_AS = {
    "left out": ("#C4C4C4", 0.5),
    FURNITURE: (COLOURS[2], 0.6),
    "rack": (COLOURS[4], 1.0),
    "window": (COLOURS[5], 1.0),
    "door": (COLOURS[1], 1.0),
    "wall": ("#000000", 1.0),
}


def main_material(slab: Slab) -> str:
    """The thickest layer that is not air, by which a wall is coloured."""
    solid = [layer for layer in slab.layers if layer.material != AIR]
    return max(solid, key=lambda layer: layer.thickness_m).material.name if solid else slab.name


def material_colours(building: Building) -> dict[str, str]:
    names = sorted(
        {main_material(surface.slab) for surface in building.surfaces if not surface.slab.share_cosines}
        - _COLOURS.keys()
    )
    spare = {name: _SPARE_COLOURS[index % len(_SPARE_COLOURS)] for index, name in enumerate(names)}
    return _COLOURS | spare | {FURNITURE: _FURNITURE_COLOUR}


def _fill(axes: Axes, shape: shapely.Geometry, **style: Any) -> None:
    """Fill polygons, and leave their holes open."""
    if rings := [Path(ring_m, closed=True) for ring_m in rings_of(shape)]:
        axes.add_patch(PathPatch(Path.make_compound_path(*rings), **style))


def draw_walls(axes: Axes, building: Building, z_m: float, *, colour: str | None = None) -> dict[str, str]:
    """Draw the walls at a height to scale, in one colour or by material. Returns the materials' colours."""
    ends_m, thickness_m, owners = section(building, z_m, clutter=colour is None)
    is_own = np.array([building.surfaces[index].solid is None for index in owners], dtype=bool)
    ends_m, thickness_m = ends_m[is_own], thickness_m[is_own]
    surfaces = [building.surfaces[index] for index in owners[is_own]]
    for solid in (solid for solid in building.solids if solid.bottom_m <= z_m <= solid.top_m):
        _fill(axes, solid.shape, facecolor=_FURNITURE_COLOUR, edgecolor="0.4", linewidth=0.5, zorder=1.5)
    names = [FURNITURE if s.kind == FURNITURE else main_material(s.slab) for s in surfaces]
    colours = material_colours(building)
    # The smaller of two overlapping surfaces is the one that counts, so it goes on top.
    order = np.argsort([-surface.area_m2 for surface in surfaces], kind="stable")
    fills = [colour or colours[names[k]] for k in order]
    fill_walls(axes, np.column_stack([ends_m.reshape(-1, 4), thickness_m])[order], fills)
    return {name: colours[name] for name in names + [FURNITURE] * bool(building.solids)}


def _draw_storey(axes: Axes, site: Site, storey: Storey) -> dict[str, str]:
    building = site.building
    z_m = storey.elevation_m + site.settings.height_m
    _fill(axes, footprint(building, storey, site.settings.height_m), facecolor=_INSIDE_COLOUR, linewidth=0.0)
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


def _draw_reading(figure: SubFigure, building: Building) -> None:
    axes = figure.add_subplot(aspect="equal", title="The drawing, and what its lines were taken as")
    for what, (colour, width) in _TAKEN_AS.items():
        if len(lines_m := building.drawn_m.get(what, np.empty(0))):
            # One line with breaks draws many times faster than as many lines.
            x_m, y_m = np.insert(lines_m, 2, np.nan, axis=1).reshape(-1, 2).T
            axes.plot(x_m, y_m, color=colour, linewidth=width, label=what)
    low_m, high_m = _shown_m(building)
    axes.set(xlim=(low_m[0], high_m[0]), ylim=(low_m[1], high_m[1]), xlabel="x (m)", ylabel="y (m)")
    axes.ticklabel_format(useOffset=False, style="plain")
    figure.legend(loc="outside right upper", reverse=True)


def _shown_m(building: Building) -> Floats:
    """The box round a drawing, but for stray lines so far off that they would shrink the plan to a dot."""
    all_m = np.concatenate(list(building.drawn_m.values())).reshape(-1, 2)
    walls_m = building.drawn_m.get("wall", all_m).reshape(-1, 2)
    size_m = np.ptp(walls_m, axis=0).max()
    near_m = all_m.clip(walls_m.min(axis=0) - 2.0 * size_m, walls_m.max(axis=0) + 2.0 * size_m)
    return np.array([near_m.min(axis=0) - 0.02 * size_m, near_m.max(axis=0) + 0.02 * size_m])


def plan_figure(site: Site) -> Figure:
    """Draw every storey by material with the APs, under the drawing that it was read from, if any."""
    storeys = site.building.storeys
    width_m, depth_m, _ = np.maximum(np.ptp(site.building.bounds_m, axis=0), 1.0)
    shape = float(np.clip(depth_m / width_m, 0.3, 2.0))
    columns = min(len(storeys), max(1, round(math.sqrt(len(storeys) * shape * 1.3))))
    rows = math.ceil(len(storeys) / columns)
    size_in = (9.0 if len(storeys) == 1 else 7.0) / math.sqrt(max(shape, 0.6))
    heights_in = [rows * (size_in * shape + 0.4)]
    if site.building.drawn_m:
        across_m, up_m = np.ptp(_shown_m(site.building), axis=0)
        heights_in.insert(0, columns * size_in * float(np.clip(up_m / across_m, 0.15, 1.2)) + 0.8)
    whole = Figure((columns * size_in + 1.5, sum(heights_in)), layout="constrained")
    *readings, figure = whole.subfigures(len(heights_in), height_ratios=heights_in, squeeze=False).ravel()
    for reading in readings:
        _draw_reading(reading, site.building)
    used: dict[str, str] = {}
    for index, storey in enumerate(storeys, 1):
        used |= _draw_storey(figure.add_subplot(rows, columns, index), site, storey)
    handles: list[Any] = [Patch(color=colour, label=name) for name, colour in sorted(used.items())]
    handles.append(Line2D([], [], color="#999999", linestyle=":", label="overhead"))
    handles.append(Patch(color=_INSIDE_COLOUR, label="free floor"))
    if site.aps:
        handles.append(Line2D([], [], color="k", markerfacecolor="w", marker="^", linestyle="", label="AP"))
    for text in figure.legend(handles=handles, loc="outside right upper").get_texts():
        text.set_parse_math(False)
    return whole
