"""Pictures of fixes on the floor plan."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.figure import Figure

from localize.fingerprints import Fingerprints
from scenes.errors import InputError
from scenes.files import PathLike, whole_file

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#999999")
MAX_RADII = 60  # More circles than this would hide the plan,
MAX_LABELS = 30  # and so would more names.
_THINNEST_WALL_M = 0.06


def draw_plan(axes: Axes, fingerprints: Fingerprints, floor: int, *, names: bool = True) -> None:
    """Walls and APs, or the nodes of a map that has no walls."""
    walls_m = fingerprints.walls_m.get(floor, np.empty((0, 5)))
    if len(walls_m):
        lines = shapely.linestrings(walls_m[:, :4].reshape(-1, 2, 2))
        outlines = shapely.buffer(lines, walls_m[:, 4].clip(_THINNEST_WALL_M) / 2.0, cap_style="flat")
        corners_m = [shapely.get_coordinates(outline) for outline in outlines]
        axes.add_collection(PolyCollection(corners_m, color="0.3", linewidths=0.3, zorder=2))
    else:
        axes.plot(
            *fingerprints.positions_m[fingerprints.floors == floor].T,
            ".",
            color="0.85",
            markersize=2,
            zorder=0,
        )
    if fingerprints.ap_positions_m is not None:
        here = np.flatnonzero(np.broadcast_to(fingerprints.ap_floors, len(fingerprints.aps)) == floor)
        ap_m, ap_names = fingerprints.ap_positions_m[here], [fingerprints.aps[ap] for ap in here.tolist()]
        axes.scatter(
            ap_m[:, 0],
            ap_m[:, 1],
            marker="^",
            s=55,
            color=COLOURS[3],
            edgecolors="black",
            label="AP",
            zorder=5,
        )
        for name, position_m in zip(ap_names, ap_m, strict=True) if names and len(ap_m) <= MAX_LABELS else ():
            axes.annotate(
                name,
                position_m,
                xytext=(5, 5),
                textcoords="offset points",
                fontsize=8,
                parse_math=False,
                zorder=6,
            )
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.autoscale_view()


def draw_error_distributions(axes: Axes, errors_m: dict[str, pd.Series]) -> None:
    """One cumulative curve per label."""
    for index, (label, errors) in enumerate(errors_m.items()):
        ordered = np.sort(errors.dropna())
        style: dict[str, Any] = {
            "color": COLOURS[index % len(COLOURS)],
            "linestyle": ("-", "--", ":")[index // len(COLOURS) % 3],
        }
        axes.step(
            ordered,
            100.0 * np.arange(1, len(ordered) + 1) / max(len(ordered), 1),
            where="post",
            label=label,
            **style,
        )
    axes.set(xlabel="error (m)", ylabel="fixes with at most this error (%)", xlim=(0, None), ylim=(0, 100))
    axes.grid(alpha=0.3)


def plot_fixes(fingerprints: Fingerprints, fixes: pd.DataFrame) -> Figure:
    """A plan of each floor that has a fix, and the errors if known. `fixes` comes from `with_errors`."""
    fixes = fixes[fixes["x_est"].notna()]
    floors = sorted(set(fixes["floor_est"])) or [int(fingerprints.floors[0])]
    has_truth = "error_m" in fixes and fixes["error_m"].notna().any()
    panels = len(floors) + has_truth
    width_m, height_m = np.ptp(fingerprints.positions_m, axis=0) + 1.0
    columns = 1 if width_m > 2.0 * height_m else min(panels, 2)
    rows, width = -(-panels // columns), 10.0 if columns == 1 else 6.0
    height = np.clip(width * height_m / width_m, 3.0, 7.0)
    figure = Figure(figsize=(width * columns, height * rows + 0.6), layout="constrained")
    for index, floor in enumerate(floors, 1):
        axes = figure.add_subplot(rows, columns, index)
        draw_plan(axes, fingerprints, floor)
        _draw_fixes(axes, fixes[fixes["floor_est"] == floor], has_truth)
        axes.set_title(f"Floor {floor}" if np.ptp(fingerprints.floors) else "Fixes")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    if has_truth:
        axes = figure.add_subplot(rows, columns, panels)
        draw_error_distributions(axes, {"error": fixes["error_m"]})
        axes.set_title(f"Mean error {fixes['error_m'].mean():.3g} m over {fixes['error_m'].count()} fixes")
    return figure


def _draw_fixes(axes: Axes, fixes: pd.DataFrame, has_truth: bool) -> None:
    estimates_m = fixes[["x_est", "y_est"]].to_numpy()
    size = 30.0 if len(fixes) <= MAX_RADII else 6.0
    if has_truth:
        truth_m = fixes[["x", "y"]].to_numpy()
        axes.add_collection(
            LineCollection(list(np.stack([truth_m, estimates_m], axis=1)), color="0.6", linewidths=0.4)
        )
        axes.scatter(
            fixes["x"],
            fixes["y"],
            s=2 * size,
            facecolors="none",
            edgecolors=COLOURS[1],
            linewidths=0.8,
            label="true position",
            zorder=3,
        )
    axes.scatter(
        fixes["x_est"], fixes["y_est"], s=size / 2, color=COLOURS[0], linewidths=0, label="fix", zorder=4
    )
    if len(fixes) <= MAX_RADII and fixes["radius_m"].notna().any():
        widths_m = 2.0 * fixes["radius_m"].to_numpy()
        style: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.15}
        circles = EllipseCollection(
            widths_m, widths_m, 0.0, units="xy", offsets=estimates_m, offset_transform=axes.transData, **style
        )
        axes.add_collection(circles, autolim=False)
        axes.scatter([], [], s=120, label="90% radius", **style)


def check_picture_name(path: PathLike) -> None:
    if str(path).rpartition(".")[2].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: a picture's name must end in .png, .svg or .pdf")


def save_figure(figure: Figure, path: PathLike) -> None:
    check_picture_name(path)
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=130)
