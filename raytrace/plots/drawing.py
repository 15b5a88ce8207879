"""What every picture shares: colours, walls and APs seen from above, and saving."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes._support.files import PathLike, whole_file

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#999999")
MAX_NAMED_APS = 30


def fill_walls(axes: Axes, walls_m: Floats, colours: str | Sequence[str] = "0.15") -> None:
    """Draw (n, 5) rows of x0, y0, x1, y1 and thickness to scale, on equal axes in metres."""
    ends_m = walls_m[:, :4].reshape(-1, 2, 2)
    steps_m = ends_m[:, 1] - ends_m[:, 0]
    lengths_m = np.maximum(np.hypot(*steps_m.T), 1e-12)
    side_m = (steps_m[:, ::-1] * (1.0, -1.0) * (walls_m[:, 4] / 2.0 / lengths_m)[:, None])[:, None]
    outlines_m = np.concatenate([ends_m + side_m, ends_m[:, ::-1] - side_m], axis=1)
    axes.add_collection(PolyCollection(list(outlines_m), color=colours, linewidths=0.6, zorder=2))
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.autoscale_view()


def mark_aps(axes: Axes, positions_m: Floats, names: Sequence[str] = ()) -> None:
    """Triangles that show on any background, named unless there are too many."""
    axes.scatter(
        positions_m[:, 0],
        positions_m[:, 1],
        s=55,
        marker="^",
        color="white",
        edgecolors="black",
        label="AP",
        zorder=5,
    )
    halo = [withStroke(linewidth=2, foreground="white")]
    for name, (x_m, y_m) in zip(
        names if len(names) <= MAX_NAMED_APS else (), positions_m[:, :2], strict=False
    ):
        label = axes.annotate(name, (x_m, y_m), (5, 5), textcoords="offset points", size=8, zorder=6)
        label.set(parse_math=False, path_effects=halo)


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a picture whole, in the format that its name ends in."""
    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: a picture's name must end in .png, .svg or .pdf")
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=130, bbox_inches="tight")
