"""The kinds of figure that the paper has, drawn from our own traces."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

import raytrace
from localize.fingerprints import Fingerprints
from localize.plots import COLOURS, draw_plan
from localize.study.figures import Z_95
from localize.study.results import Outcome
from scenes.site import Site

RAYS_SHOWN = 6  # Of each mechanism.
MECHANISMS = {
    "direct or transmitted": "o",
    "reflected": "s",
    "diffracted": "^",
    "reflected and diffracted": "x",
}


def grid(outcome: Outcome, stations: int) -> Figure:
    figure = Figure((7.0, 7.0), layout="constrained")
    axes, plan, shown = figure.add_subplot(), outcome.plan, outcome.fixes[:stations]
    axes.plot(*plan.positions_m.T, ".", color="0.75", markersize=2, label="fingerprint")
    axes.plot(shown["x"], shown["y"], "o", color=COLOURS[0], markersize=5, label="station")
    draw_plan(axes, plan, int(plan.floors[0]))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _central(site: Site) -> Site:
    """The site with only the AP nearest to its middle."""
    middle_m = site.building.bounds_m.mean(axis=0)
    return replace(site, aps=(min(site.aps, key=lambda ap: float(np.linalg.norm(middle_m - ap.position_m))),))


def link(site: Site, stations: pd.DataFrame) -> tuple[Figure, Figure]:
    """The rays from the central AP to a station about 8 m away, and their fields."""
    site = _central(replace(site, settings=site.settings.updated(diffractions=1, dynamic_range=40)))
    ap_m = np.array(site.aps[0].position_m)
    row = (np.hypot(stations["x"] - ap_m[0], stations["y"] - ap_m[1]) - 8.0).abs().idxmin()
    station_m = np.array([stations["x"][row], stations["y"][row], site.settings.height_m])
    paths = raytrace.trace_paths(site, [station_m], vertices=True).sort_values("gain_db", ascending=False)
    kinds = (paths["reflections"] > 0) + 2 * (paths["diffractions"] > 0)

    scene = Figure((9.0, 6.0))
    space: Any = scene.add_axes((0.0, 0.08, 0.95, 0.92), projection="3d", computed_zorder=False)
    walls_m = [surface.outline_m for surface in site.building.surfaces if surface.is_wall]
    space.add_collection3d(
        Poly3DCollection(walls_m, facecolors="0.5", edgecolors="0.6", linewidths=0.3, alpha=0.07)
    )
    profile = Figure((9.0, 4.5), layout="constrained")
    axes = profile.add_subplot(
        xlabel="delay after the first ray (ns)", ylabel="field, relative to the strongest (dB)"
    )
    for kind, (name, marker) in enumerate(MECHANISMS.items()):
        own = paths[kinds == kind]
        if len(own):
            space.add_collection3d(
                Line3DCollection(
                    list(own["vertices_m"][:RAYS_SHOWN]),
                    colors=COLOURS[kind],
                    linewidths=1.3 if kind else 2.5,
                    label=name,
                    zorder=6 - kind,
                )
            )
            delays_ns, fields_db = (
                own["delay_ns"] - paths["delay_ns"].min(),
                own["gain_db"] - paths["gain_db"].max(),
            )
            axes.plot(
                delays_ns, fields_db, marker, color=COLOURS[kind], markersize=5, label=name, zorder=6 - kind
            )
    space.plot(*ap_m, "k^", markersize=9, label="AP", zorder=7)
    space.plot(*station_m, "ko", markersize=7, label="station", zorder=7)
    low_m, high_m = site.building.bounds_m
    space.set(xlabel="x (m)", ylabel="y (m)", zlabel="z (m)", zticks=[low_m[2], high_m[2]])
    space.set(xlim=(low_m[0], high_m[0]), ylim=(low_m[1], high_m[1]), zlim=(low_m[2], high_m[2]))
    space.set_box_aspect(high_m - low_m, zoom=1.2)
    space.view_init(elev=38, azim=-65)
    space.grid(False)
    scene.legend(loc="lower center", ncols=6, frameon=False, fontsize=9)
    axes.grid(alpha=0.3)
    axes.legend()
    return scene, profile


def power_map(site: Site, plan: Fingerprints) -> Figure:
    power_dbm = raytrace.trace_map(_central(site))["coherent_power"].squeeze()
    figure = Figure((7.5, 6.2), layout="constrained")
    axes = figure.add_subplot()
    cells = axes.pcolormesh(
        power_dbm["x"], power_dbm["y"], power_dbm, cmap="viridis", vmin=float(power_dbm.quantile(0.01))
    )
    source_m = np.array([_central(site).aps[0].position_m[:2]])
    draw_plan(
        axes,
        replace(plan, aps=["AP"], ap_positions_m=source_m, ap_floors=plan.floors[:1]),
        int(plan.floors[0]),
        names=False,
    )
    figure.colorbar(cells, label="coherent power (dBm)", extend="min")
    return figure


def side_by_side(groups: Mapping[str, Mapping[str, tuple[float, pd.Series]]]) -> Figure:
    """For each group and method, the paper's mean error and our errors."""
    figure = Figure((9.0, 4.5), layout="constrained")
    axes, names = figure.add_subplot(ylabel="mean error (m)"), list(next(iter(groups.values())))
    width = 0.42 / len(names)
    for place, methods in enumerate(groups.values()):
        for index, (theirs_m, errors_m) in enumerate(methods.values()):
            x, colour = place - 0.42 + (2 * index + 0.5) * width, COLOURS[index]
            axes.bar(x, theirs_m, width * 0.9, facecolor="white", edgecolor=colour, hatch="////")
            axes.bar(x + width * 0.95, errors_m.mean(), width * 0.9, color=colour, yerr=Z_95 * errors_m.sem())
    axes.set_xticks(range(len(groups)), list(groups))
    handles = [Patch(color=colour, label=name) for name, colour in zip(names, COLOURS, strict=False)]
    handles.append(Patch(facecolor="white", edgecolor="0.4", hatch="////", label="the paper"))
    handles.append(Patch(color="0.4", label="ours, with the 95% interval"))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    return figure
