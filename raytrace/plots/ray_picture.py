"""Pictures of one link's rays: on the plan, in 3-D, and against delay."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from raytrace.plots.drawing import COLOURS, mark_aps
from raytrace.plots.plan_picture import draw_walls
from scenes._support.errors import InputError
from scenes.building.model import Building

MECHANISMS = ("direct", "transmitted", "reflected", "reflected and transmitted", "diffracted")
MECHANISM_COLOURS = dict(
    zip(MECHANISMS, (COLOURS[6], COLOURS[2], COLOURS[0], COLOURS[5], COLOURS[1]), strict=True)
)
_MARKERS = dict(zip(MECHANISMS, "*sovD", strict=True))
_MARGIN_M = 1.0


def rays_figure(building: Building, paths: pd.DataFrame, *, most_rays: int = 40) -> Figure:
    """Draw one link of `trace_paths(..., vertices=True)`: its strongest rays, and all of its delays."""
    if "vertices_m" not in paths or len(paths[["ap", "point"]].drop_duplicates()) != 1:
        raise InputError("rays are drawn for one AP and one point with paths, traced with vertices=True")
    strongest = paths.nlargest(most_rays, "gain_db")
    figure = Figure((13.0, 9.5), layout="constrained")
    cells = figure.add_gridspec(2, 2, height_ratios=(2.3, 1.0))
    draw_rays(figure.add_subplot(cells[0, 0]), building, strongest)
    draw_rays_3d(figure.add_subplot(cells[0, 1], projection="3d"), building, strongest)
    draw_delays(figure.add_subplot(cells[1, :]), paths)
    x_m, y_m, z_m = paths["vertices_m"].iloc[0][-1]
    link = f"{paths['ap'].iloc[0]} to ({x_m:.6g}, {y_m:.6g}, {z_m:.6g})"
    figure.suptitle(
        f"{link}: {len(paths)} paths, of which the {len(strongest)} strongest are drawn", parse_math=False
    )
    return figure


def by_mechanism(paths: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    kinds = np.where(
        paths["diffractions"] > 0, 4, 2 * (paths["reflections"] > 0) + (paths["transmissions"] > 0)
    )
    for kind in np.unique(kinds):
        yield MECHANISMS[kind], paths[kinds == kind]


def _style(name: str, some: pd.DataFrame, paths: pd.DataFrame) -> dict[str, Any]:
    """Stronger rays are wider, and rarer mechanisms lie on top."""
    widths = np.clip(2.2 + (some["gain_db"] - paths["gain_db"].max()) / 12.0, 0.5, None)
    return {
        "colors": MECHANISM_COLOURS[name],
        "linewidths": widths.to_numpy(),
        "zorder": 4 - len(some) / len(paths),
    }


def draw_rays(axes: Axes, building: Building, paths: pd.DataFrame) -> None:
    ap_m, *_, point_m = paths["vertices_m"].iloc[0]
    draw_walls(axes, building, point_m[2], colour="0.45")
    for name, some in by_mechanism(paths):
        axes.add_collection(
            LineCollection([line_m[:, :2] for line_m in some["vertices_m"]], **_style(name, some, paths))
        )
    mark_aps(axes, ap_m[None], [str(paths["ap"].iloc[0])])
    axes.scatter(point_m[0], point_m[1], s=45, color="white", edgecolors="black", zorder=5)
    axes.autoscale_view()


def draw_rays_3d(axes: Any, building: Building, paths: pd.DataFrame) -> None:
    """The rays among the walls that stand near them."""
    corners_m = np.concatenate(list(paths["vertices_m"]))
    low_m = corners_m.min(axis=0) - _MARGIN_M
    high_m = corners_m.max(axis=0) + _MARGIN_M
    walls_m = [
        surface.outline_m
        for surface in building.surfaces
        if surface.is_wall
        and (surface.outline_m.min(axis=0) < high_m).all()
        and (surface.outline_m.max(axis=0) > low_m).all()
    ]
    if walls_m:
        axes.add_collection3d(
            Poly3DCollection(walls_m, facecolors=(0.5, 0.5, 0.5, 0.08), edgecolors="0.6", linewidths=0.3)
        )
    for name, some in by_mechanism(paths):
        axes.add_collection3d(
            Line3DCollection(list(some["vertices_m"]), **_style(name, some, paths)), autolim=False
        )
    for end_m, marker in zip(paths["vertices_m"].iloc[0][[0, -1]], "^o", strict=True):
        axes.plot(*end_m, marker=marker, color="white", markeredgecolor="black", markersize=8, zorder=9)
    shown_m = np.concatenate([corners_m, *walls_m])
    low_m = shown_m.min(axis=0)
    high_m = np.maximum(shown_m.max(axis=0), shown_m.min(axis=0) + _MARGIN_M)
    axes.set(**{f"{axis}lim": (low_m[i], high_m[i]) for i, axis in enumerate("xyz")})
    axes.set(xlabel="x (m)", ylabel="y (m)", zlabel="z (m)", zticks=[low_m[2].round(1), high_m[2].round(1)])
    axes.set_box_aspect(high_m - low_m)
    axes.view_init(elev=32, azim=-65)
    axes.grid(visible=False)


def draw_delays(axes: Axes, paths: pd.DataFrame) -> None:
    """Each ray's field against its delay after the first."""
    bottom_db = paths["gain_db"].min() - 3.0
    for name, some in by_mechanism(paths):
        delays_ns = some["delay_ns"] - paths["delay_ns"].min()
        axes.vlines(delays_ns, bottom_db, some["gain_db"], colors=MECHANISM_COLOURS[name], linewidths=0.7)
        axes.plot(
            delays_ns,
            some["gain_db"],
            _MARKERS[name],
            color=MECHANISM_COLOURS[name],
            markersize=5,
            label=name,
        )
    axes.set(xlabel="delay after the first ray (ns)", ylabel="path gain (dB)", ylim=(bottom_db, None))
    axes.legend(loc="upper right")
