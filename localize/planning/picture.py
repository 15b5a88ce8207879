"""Pictures of the expected error and of coverage."""

import io
from collections.abc import Sequence
from itertools import compress

import numpy as np
import xarray as xr
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from localize.matching.fingerprints import Fingerprints
from localize.planning.expectation import COVERAGE, ERRORS, describe_expected_error
from raytrace.maps.mapfile import Cell
from raytrace.plots.drawing import fill_walls, mark_aps
from raytrace.plots.map_picture import feature_scale
from scenes._support.arrays import Floats
from scenes._support.errors import unknown

LAYERS = ("expected_error", "strongest", "third_strongest")
MISSING_COLOUR = "#d9d9d9"


def colour_scale(name: str, values: Floats) -> ScalarMappable:
    """Light is good for powers and for errors alike."""
    scale = feature_scale(name, values)
    if name == "expected_error":
        scale.set_cmap("YlOrBr")
    return scale


def cell_colours(values: Floats, cell: Floats, scale: ScalarMappable) -> Floats:
    """RGBA for one floor: clear outside, grey where there is no value, and carried on under the walls."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(cell != Cell.FREE, return_distances=False, return_indices=True)
    filled = values[tuple(nearest)].astype(np.float64)
    colours = np.array(scale.get_cmap().with_extremes(bad=MISSING_COLOUR)(scale.norm(filled)))
    colours[cell == Cell.OUTSIDE] = 0.0
    return colours


def outlook_figure(outlook: xr.Dataset, layers: Sequence[str] = LAYERS) -> Figure:
    """For the result of `expected_error`: a panel for each floor and layer, and a colour scale per layer."""
    if strangers := [name for name in layers if name not in ERRORS | COVERAGE]:
        raise unknown("layer", strangers[0], ERRORS | COVERAGE)
    plan, cell, floors = Fingerprints.from_map(outlook), outlook["cell"].to_numpy(), outlook["floor"].values
    assert plan.ap_positions_m is not None
    x_m, y_m, half_m = outlook["x"].to_numpy(), outlook["y"].to_numpy(), plan.pitch_m / 2.0
    extent_m = (x_m[0] - half_m, x_m[-1] + half_m, y_m[0] - half_m, y_m[-1] + half_m)
    shape = float(np.clip(len(y_m) / len(x_m), 0.2, 2.0))
    is_wide = shape < 0.6  # Then the layers go under each other.
    width_in = (9.0 if is_wide else 7.0 if len(layers) == 1 else 4.4) / max(shape, 1.0)
    rows, columns = (len(floors) * len(layers), 1) if is_wide else (len(floors), len(layers))
    figure = Figure((columns * (width_in + 1.4), rows * (width_in * shape + 0.5) + 0.8), layout="compressed")
    panels = figure.subplots(rows, columns, squeeze=False).reshape(len(floors), len(layers))
    for name, column in zip(layers, panels.T, strict=True):
        values, attrs = outlook[name].to_numpy(), outlook[name].attrs
        scale, words = colour_scale(name, values[cell == Cell.FREE]), attrs["long_name"]
        for level, (floor, axes) in enumerate(zip(floors.tolist(), column, strict=True)):
            colours = cell_colours(values[level], cell[level], scale)
            axes.imshow(colours, origin="lower", extent=extent_m, interpolation="nearest")
            fill_walls(axes, plan.walls_m[floor])
            here = plan.ap_floors == floor
            mark_aps(axes, plan.ap_positions_m[here], list(compress(plan.aps, here)))
            axes.set_title(words[0].upper() + words[1:] + f", floor {floor}" * (len(floors) > 1), size=11)
            missing = "; grey: none" * bool(np.isnan(values[level][cell[level] == Cell.FREE]).any())
            unit = "" if attrs["units"] == "1" else f" ({attrs['units']})"
            figure.colorbar(scale, ax=axes, label=f"{words}{unit}{missing}", aspect=30 * min(shape, 1.0))
    for axes in panels.reshape(rows, columns)[:-1].flat:
        axes.set_xlabel("")
    figure.suptitle("\n".join(describe_expected_error(outlook)), size=10, parse_math=False)
    return figure


def expected_error_png(error_map: xr.Dataset) -> bytes:
    """The expected error, as a notebook shows it."""
    outlook_figure(error_map, LAYERS[:1]).savefig(data := io.BytesIO(), format="png", bbox_inches="tight")
    return data.getvalue()
