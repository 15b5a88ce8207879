"""The page's two plots: the plan, and a link's delay profile."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from bokeh import models, plotting
from bokeh.models.annotations.legends import ColorBar, Legend
from matplotlib.colors import to_hex

from localize.planning.app.project import Project
from localize.planning.app.underlay import Underlay
from localize.planning.layers import cell_colours, colour_map, fitted_scale
from localize.plots import walks_m
from raytrace.maps.mapfile import Cell
from raytrace.plots.drawing import COLOURS
from raytrace.plots.ray_picture import MECHANISM_COLOURS, by_mechanism
from scenes.building.model import Storey

MAX_RAYS, MAX_RADII = 25, 100


class Canvas:
    """Names from files go only into text glyphs and tooltips, which show them as text."""

    def __init__(self) -> None:
        figure: Any = plotting.figure
        self.sources: dict[str, Any] = {}
        self.plan = plan = figure(
            name="plan", match_aspect=True, sizing_mode="stretch_both", tools="pan,wheel_zoom,reset,save"
        )
        plan.update(
            x_range=models.DataRange1d(range_padding=0.04), y_range=models.DataRange1d(range_padding=0.04)
        )
        plan.xaxis.axis_label, plan.yaxis.axis_label, plan.grid.visible = "x (m)", "y (m)", False
        placed = {name: name for name in ("image", "x", "y", "dw", "dh")}
        greys = models.LinearColorMapper(palette="Greys256", low=0, high=255)
        picture = plan.image(**placed, color_mapper=greys, source=self._source("picture", *placed))
        self.heat = plan.image_rgba(**placed, source=self._source("heat", *placed))
        source = self._source("walls", "x0", "y0", "x1", "y1", "width", "material")
        walls = plan.segment(line_width="width", color="#222222", line_cap="square", source=source)
        source = self._source("rays", "xs", "ys", "colour", "width")
        plan.multi_line(color="colour", line_width="width", source=source)
        plan.multi_line(color=COLOURS[0], line_width=2, source=self._source("tracks", "xs", "ys"))
        source = self._source("radii", "x", "y", "radius")
        plan.circle("x", "y", "radius", color=COLOURS[0], fill_alpha=0.08, line_alpha=0.5, source=source)
        plan.scatter(size=6, color=COLOURS[0], line_color="white", source=self._source("fixes", "x", "y"))
        plan.scatter(size=11, color="white", line_color="black", source=self._source("marks", "x", "y"))
        source = self._source("aps", "x", "y", "name")
        plan.text(
            text="name",
            x_offset=10,
            y_offset=-8,
            text_font_size="12px",
            text_color="black",
            background_fill_color="white",
            background_fill_alpha=0.7,
            source=source,
        )
        aps = plan.scatter(marker="triangle", size=20, color="white", line_color="black", source=source)
        aps.nonselection_glyph = None
        drag = models.PointDrawTool(renderers=[aps], add=False, description="Drag APs")
        plan.add_tools(drag, models.HoverTool(renderers=[walls], tooltips="@material", line_policy="interp"))
        plan.toolbar.update(logo=None, active_drag=drag, active_scroll=plan.select_one(models.WheelZoomTool))
        plan.x_range.renderers = plan.y_range.renderers = [picture, walls]
        self.scale = models.LinearColorMapper(palette="Viridis256", low=0, high=1)
        self.bar = ColorBar(color_mapper=self.scale, width=14, visible=False, name="bar")
        plan.add_layout(self.bar, "right")

        self.delays = delays = figure(height=210, sizing_mode="stretch_width", tools="", visible=False)
        delays.xaxis.axis_label, delays.yaxis.axis_label = "delay after the first ray (ns)", "path gain (dB)"
        source = self._source("delays", "x", "y", "foot", "colour", "kind")
        delays.segment("x", "foot", "x", "y", color="colour", source=source)
        delays.add_layout(Legend(), "right")
        delays.scatter(color="colour", legend_field="kind", size=5, source=source)
        delays.toolbar_location = None
        for labelled in (plan.axis, delays.axis):
            labelled.axis_label_text_font_style = "normal"
        self.bar.title_text_font_style = "normal"
        self._underlay: Underlay | None = None

    def _source(self, name: str, *columns: str) -> Any:
        self.sources[name] = models.ColumnDataSource({column: [] for column in columns}, name=name)
        return self.sources[name]

    def clear(self, *names: str) -> None:
        for name in names:
            self.sources[name].data = {column: [] for column in self.sources[name].data}
        self.delays.visible &= "delays" not in names
        self.bar.visible &= "heat" not in names

    def show_project(self, project: Project, storey: Storey) -> None:
        building, underlay, cut = project.site.building, project.underlay, project.walls(storey)
        walls = dict(zip(("x0", "y0", "x1", "y1"), cut.ends_m.reshape(-1, 4).T, strict=True))
        materials = [str(building.surfaces[index].slab) for index in cut.surface]
        widths = np.clip(16.0 * cut.thickness_m, 1.5, 5.0)
        self.sources["walls"].data = walls | {"width": widths, "material": materials}
        rows = [(*at_m, name) for name, at_m in project.aps_m(storey).items()]
        self.sources["aps"].data = pd.DataFrame(rows, columns=["x", "y", "name"]).to_dict("list")
        if underlay and underlay is not self._underlay:
            self._show_image("picture", underlay.greys[::-1], 0.0, 0.0, underlay.width_m, underlay.depth_m)
            self._underlay, self.heat.glyph.global_alpha = underlay, 0.8

    def _show_image(self, name: str, *values: Any) -> None:
        self.sources[name].data = {
            column: [value] for column, value in zip(("image", "x", "y", "dw", "dh"), values, strict=True)
        }

    def show_layer(self, layer: xr.DataArray, cell: xr.DataArray, floor: int, spacing_m: float) -> None:
        name = str(layer.name)
        scale = fitted_scale(layer.to_numpy()[cell.to_numpy() == Cell.FREE].astype(float))
        colours = cell_colours(
            name, layer.sel(floor=floor).to_numpy(), cell.sel(floor=floor).to_numpy(), scale
        )
        pixels = (255.0 * colours).astype(np.uint8).view(np.uint32)[..., 0]
        corner_m = (layer[axis].item(0) - spacing_m / 2.0 for axis in "xy")
        self._show_image("heat", pixels, *corner_m, *(layer.sizes[axis] * spacing_m for axis in "xy"))
        palette = [to_hex(colour_map(name)(share)) for share in np.linspace(0.0, 1.0, 64)]
        self.scale.update(palette=palette, low=scale.low, high=scale.high)
        unit = "" if layer.units == "1" else f" ({layer.units})"
        missing = "; grey: none" * bool((layer.isnull() & (cell == Cell.FREE)).any())
        self.bar.update(title=f"{layer.long_name}{unit}{missing}", visible=True)

    def mark(self, *points_m: tuple[float, float]) -> None:
        self.sources["marks"].data = {"x": [x for x, _ in points_m], "y": [y for _, y in points_m]}

    def show_paths(self, paths: pd.DataFrame) -> None:
        paths = pd.concat([some.assign(kind=kind) for kind, some in by_mechanism(paths)])
        paths["colour"] = paths["kind"].map(MECHANISM_COLOURS)
        rays = paths.nlargest(MAX_RAYS, "gain_db")
        self.sources["rays"].data = {
            "xs": [line_m[:, 0].tolist() for line_m in rays["vertices_m"]],
            "ys": [line_m[:, 1].tolist() for line_m in rays["vertices_m"]],
            "colour": list(rays["colour"]),
            "width": list((3.0 + (rays["gain_db"] - rays["gain_db"].max()) / 8.0).clip(lower=0.7)),
        }
        delays = paths.assign(
            x=paths["delay_ns"] - paths["delay_ns"].min(),
            y=paths["gain_db"],
            foot=paths["gain_db"].min() - 3.0,
        )
        self.sources["delays"].data = delays[["x", "y", "foot", "colour", "kind"]].to_dict("list")
        self.delays.visible = True

    def show_fixes(self, fixes: pd.DataFrame, floor: int) -> None:
        fixes = fixes.assign(x=fixes["x_est"], y=fixes["y_est"], radius=fixes["radius_m"])
        is_here = (fixes["floor_est"] == floor).fillna(False).astype(bool)
        here = fixes[is_here]
        self.sources["fixes"].data = here[["x", "y"]].to_dict("list")
        self.sources["radii"].data = here[["x", "y", "radius"]][:: len(here) // MAX_RADII + 1].to_dict("list")
        walks = walks_m(here)
        self.sources["tracks"].data = {
            name: [walk_m[:, axis].tolist() for walk_m in walks] for axis, name in enumerate(("xs", "ys"))
        }
