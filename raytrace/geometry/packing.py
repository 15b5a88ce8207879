"""Panels as the records that kernels read: trapezoids to hit, and convex outlines to reflect beams."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely

from raytrace.geometry.facets import Panel
from raytrace.geometry.neighbours import group_boxes
from raytrace.kernels.layout import EDGE, MAX_CORNERS, MAX_LEAN, NONE, PANEL, PIECE, Geometry, Records
from scenes._support.arrays import Bools, Floats

_UPRIGHT_M = 1e-11  # Corners this close in u are one above the other.
_MIN_DECK_M2, _MIN_STOREY_M = 10.0, 1.0


def pack_panels(panels: list[Panel], boxes_m: Floats) -> Geometry:
    rows = []
    pieces: list[tuple[float, ...]] = []
    corners_m: list[Floats] = []
    for panel, (low_m, high_m) in zip(panels, boxes_m, strict=True):
        first_piece, first_corner = len(pieces), len(corners_m)
        pieces += [(*piece, patch.face) for patch in panel.patches for piece in _trapezoids(patch.shape)]
        if panel.reflects:
            corners_m += list(panel.plane.lift(_convex_outline_m(panel.shape)))
        (u, v, normal), box_m = panel.plane.axes, ((low_m + high_m) / 2.0, (high_m - low_m) / 2.0)
        face = panel.patches[0].face if len(panel.patches) == 1 else NONE
        spans = (first_piece, len(pieces), first_corner, len(corners_m))
        rows.append((normal, panel.plane.offset_m, u, v, *box_m, panel.plane.number, face, *spans, False))
    records = np.array(rows, dtype=PANEL)
    records["is_deck"] = _are_decks(records, np.array([panel.shape.area for panel in panels]))
    return Geometry(
        records,
        np.array(pieces, dtype=PIECE),
        np.array(corners_m).reshape(-1, 3),
        group_boxes(boxes_m),
        np.flatnonzero(records["is_deck"]),
        np.zeros(0, EDGE),
    )


def are_level(panels: Records) -> Bools:
    return np.hypot(*panels["normal"][:, :2].T) < MAX_LEAN


def _are_decks(panels: Records, areas_m2: Floats) -> Bools:
    """Large and level, with such a panel over it and under it."""
    heights_m = panels["centre_m"][:, 2]
    is_floor = are_level(panels) & (areas_m2 >= _MIN_DECK_M2)
    lowest_m, highest_m = heights_m[is_floor].min(initial=np.inf), heights_m[is_floor].max(initial=-np.inf)
    return is_floor & (heights_m > lowest_m + _MIN_STOREY_M) & (heights_m < highest_m - _MIN_STOREY_M)


def _convex_outline_m(shape: shapely.Polygon) -> Floats:
    hull = shape.convex_hull
    if shapely.get_num_coordinates(hull) > MAX_CORNERS + 1:
        hull = hull.envelope
    return (
        shapely.get_coordinates(hull)[:0:-1]
        if not hull.exterior.is_ccw
        else shapely.get_coordinates(hull)[1:]
    )


def _trapezoids(shape: shapely.Polygon) -> Iterator[tuple[float, ...]]:
    """Cut a polygon at the u of its corners. A piece runs on for as long as the same two sides bound it."""
    rings_m = [shapely.get_coordinates(ring).tolist() for ring in shapely.get_rings(shape)]
    snapped_m, last_m = {}, -np.inf
    for u_m in sorted(u_m for ring_m in rings_m for u_m, _ in ring_m):
        last_m = snapped_m[u_m] = u_m if u_m - last_m > _UPRIGHT_M else last_m
    sides = []  # (first u, last u, first v, slope)
    for ring_m in rings_m:
        for ends_m in pairwise((snapped_m[u_m], v_m) for u_m, v_m in ring_m):
            (u0_m, v0_m), (u1_m, v1_m) = sorted(ends_m)
            if u0_m < u1_m:
                sides.append((u0_m, u1_m, v0_m, (v1_m - v0_m) / (u1_m - u0_m)))
    sides.sort(reverse=True)

    def v_at_m(side: tuple[float, ...], u_m: float) -> float:
        return side[2] + side[3] * (u_m - side[0])

    active: list[tuple[float, ...]] = []
    since_m: dict[tuple[tuple[float, ...], ...], float] = {}
    cuts_m = sorted(set(snapped_m.values()))
    for u_m, next_m in pairwise([*cuts_m, cuts_m[-1]]):
        active = [side for side in active if side[1] > u_m]
        while sides and sides[-1][0] == u_m:
            active.append(sides.pop())
        active.sort(key=lambda side, middle_m=(u_m + next_m) / 2.0: v_at_m(side, middle_m))  # type: ignore[misc]
        going_on = {pair: since_m.pop(pair, u_m) for pair in zip(active[::2], active[1::2], strict=True)}
        for (low, high), start_m in since_m.items():
            yield start_m, u_m, v_at_m(low, start_m), low[3], v_at_m(high, start_m), high[3]
        since_m = dict(going_on.items())
