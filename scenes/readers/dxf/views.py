"""Which part of a sheet is the floor plan: by `--crop`, or by what is drawn there."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from scenes._support.arrays import Bools, Floats, components
from scenes._support.errors import InputError
from scenes.geo.shapes import polygons_in
from scenes.readers.dxf.measures import doubling, lengths_of
from scenes.readers.dxf.strokes import Stroke

VIEW_GAP_M = 2.0
MIN_VIEW_M = 2.0
MIN_VIEW_SEGMENTS = 4
STRAY_M = 30.0
CLEAR_LEAD = 2.5
DOORS_WEIGHT = 4.0


def plan_window(walls: Floats, others: Floats, swings: Floats, unit_m: float) -> tuple[Floats | None, int]:
    """The (2, 2) box round the floor plan, if walls lie outside it, and how many other views there are.

    Sheets often hold elevations and roof plans too. What is drawn close together is one view.
    """
    lines = np.concatenate([walls, others])
    cell = VIEW_GAP_M / unit_m / 2.0
    points, line = shapely.get_coordinates(
        shapely.segmentize(shapely.linestrings(lines), max(cell, lengths_of(lines).sum() / 1e6)),
        return_index=True,
    )
    cells, at = np.unique(np.floor(points / cell), axis=0, return_inverse=True)
    near = KDTree(cells).query_pairs(2.0, p=np.inf, output_type="ndarray")
    groups = components(len(cells), *near.T)[at.ravel()[np.searchsorted(line, np.arange(len(walls)))]]
    boxes = [
        shapely.multipoints(walls[groups == group].reshape(-1, 2)).envelope for group in np.unique(groups)
    ]
    merged = shapely.get_parts(
        shapely.union_all(shapely.buffer(boxes, cell / 10.0, cap_style="square", join_style="mitre"))
    )
    views = []
    for box in shapely.bounds(merged).reshape(-1, 2, 2):
        own = walls[within(walls, box)]
        if np.ptp(box, axis=0).min() * unit_m >= MIN_VIEW_M and len(own) >= MIN_VIEW_SEGMENTS:
            merit = lengths_of(own).sum() * (0.1 + doubling(own).share)
            views.append((merit * (DOORS_WEIGHT if within(swings, box).any() else 1.0), box))
    views.sort(key=lambda view: -view[0])
    if not views:
        return None, 0
    if len(views) > 1 and views[0][0] < CLEAR_LEAD * views[1][0]:
        choices = " or ".join(f"--crop={crop_text(box)}" for _, box in views[:3])
        whole = crop_text(np.array([walls.min(axis=(0, 1)) - cell, walls.max(axis=(0, 1)) + cell]))
        raise InputError(
            f"holds {len(views)} separate drawings; choose one with {choices}, or all with --crop={whole}"
        )
    window = views[0][1] + np.array([[-1.0], [1.0]]) * (cell if len(views) > 1 else STRAY_M / unit_m)
    return (None if within(walls, window).all() else window), len(views) - 1


def within(items: Floats, box: Floats) -> Bools:
    """Which of some (n, k, 2) items have their middle in a box."""
    middles = items.mean(axis=1)
    return ((middles >= box[0]) & (middles <= box[1])).all(axis=1)


def crop_text(box: Floats) -> str:
    step = 10.0 ** np.floor(np.log10(np.ptp(box, axis=0).max()) - 2.0)
    return ",".join(f"{value * step:.10g}" for value in (*np.floor(box[0] / step), *np.ceil(box[1] / step)))


def parse_crop(text: str) -> Floats:
    try:
        box = np.sort(np.array(text.replace(",", " ").split(), dtype=np.float64).reshape(2, 2), axis=0)
    except ValueError:
        box = np.full((2, 2), np.nan)
    if not (np.isfinite(box).all() and (box[1] > box[0]).all()):
        raise InputError(f"--crop must be XMIN,YMIN,XMAX,YMAX in the drawing's units, got {text!r}")
    return box


def cropped(strokes: list[Stroke], box: Floats) -> list[Stroke]:
    window, kept = shapely.box(*box.ravel()), []
    for stroke in strokes:
        low, high = stroke.points.min(axis=0), stroke.points.max(axis=0)
        if (low >= box[0]).all() and (high <= box[1]).all():
            kept.append(stroke)
        elif (low > box[1]).any() or (high < box[0]).any():
            continue
        elif stroke.fill is not None:
            fill = shapely.MultiPolygon(polygons_in(stroke.fill.intersection(window)))
            kept += [stroke._replace(fill=fill)] if fill.area else []
        else:
            pieces = shapely.get_parts(shapely.LineString(stroke.points).intersection(window))
            kept += [
                stroke._replace(points=shapely.get_coordinates(piece)) for piece in pieces if piece.length
            ]
    return kept
