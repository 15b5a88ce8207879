"""The edges that diffract: where the sheets that meet on a line leave more than half a turn open.

So free edges and corners count. Flat seams, and walls that end on another wall or on a floor, do not.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely

from raytrace.geometry.facets import Facet
from raytrace.geometry.planes import TOUCH_M
from raytrace.geometry.sides import left_normals, outlines_of, sides_in_planes
from raytrace.kernels.layout import EDGE, Records
from scenes._support.arrays import Floats

MIN_BEND_RAD = math.radians(1.0)
MIN_LENGTH_M = 5e-3
_PROUD_M = 1e-10  # Edges stand out a hair, so that a ray from one to the next is outside the face between.
_CORNER_M = 0.01
_PROBE_M = 1.2 * TOUCH_M  # How far beside a line to look for a sheet


class Sheet(NamedTuple):
    """A half plane that ends on the line. `face` is its side that looks towards larger angles."""

    angle_rad: float
    plane: int
    face: int


class Contact(NamedTuple):
    """A stretch of the line along which a facet has a sheet or, with none, only comes near."""

    start_m: float
    end_m: float
    facet: int
    sheet: Sheet | None


def find_edges(facets: list[Facet]) -> Records:
    facets = [facet for facet in facets if facet.reflects]
    if not facets:
        return np.zeros(0, EDGE)
    outlines = outlines_of([facet.shape for facet in facets], [facet.plane for facet in facets])
    steps_m = outlines.ends_m[:, 1] - outlines.ends_m[:, 0]
    lengths_m = np.linalg.norm(steps_m, axis=1)
    is_long = lengths_m >= MIN_LENGTH_M
    ends_m, owners, lengths_m = outlines.ends_m[is_long], outlines.shape[is_long], lengths_m[is_long]
    axes, normals = steps_m[is_long] / lengths_m[:, None], outlines.axes[owners, 2]
    frames = np.stack([np.cross(normals, axes), normals, axes], axis=1)  # x points into the side's own facet.

    rows: list[tuple[Any, ...]] = []
    for side, contacts in sorted(_contacts(facets, ends_m, frames).items()):
        x, y, axis = frames[side]
        own_plane = facets[owners[side]].plane.number
        for start_m, end_m, (first, second) in _open_stretches(contacts):
            is_sliver = end_m - start_m < MIN_LENGTH_M
            # A probe beside the side leaves its facet a little early at a sharp corner.
            start_m = 0.0 if start_m < _CORNER_M else start_m
            end_m = lengths_m[side] if end_m > lengths_m[side] - _CORNER_M else end_m
            # Both sheets of a corner find it, and the one on the lower plane reports it.
            if own_plane == min(first.plane, second.plane) and not is_sliver:
                open_rad = (second.angle_rad - first.angle_rad) % math.tau or math.tau
                tangent = math.cos(first.angle_rad) * x + math.sin(first.angle_rad) * y
                sheets = ((first.face, second.face ^ 1), (first.plane, second.plane))
                middle_rad = first.angle_rad + open_rad / 2.0
                proud_m = _PROUD_M * (math.cos(middle_rad) * x + math.sin(middle_rad) * y)
                corner_m = ends_m[side, 0] + start_m * axis + proud_m
                rows.append((corner_m, axis, tangent, end_m - start_m, open_rad, *sheets))
    return np.array(rows, dtype=EDGE)


def _contacts(facets: list[Facet], ends_m: Floats, frames: Floats) -> dict[int, list[Contact]]:
    """Per side, what lies along it: found by probing each patch just left of it, on it, and just right."""
    patches = [(index, patch) for index, facet in enumerate(facets) for patch in facet.patches]
    shapes = np.array([found.shape for _, found in patches])
    outlines = outlines_of(list(shapes), [facets[index].plane for index, _ in patches])
    side, patch, flat_m = sides_in_planes(ends_m, outlines)
    left = left_normals(flat_m)
    heading = left[:, ::-1] * (1.0, -1.0)
    round_side = np.einsum("ijk,ik->ij", frames[side, :2], np.cross(outlines.axes[patch, 2], frames[side, 2]))
    grown = shapely.buffer(shapes, TOUCH_M, quad_segs=2)
    contacts = defaultdict(list)
    for hand in (1, 0, -1):
        probes = shapely.linestrings(flat_m + hand * _PROBE_M * left[:, None])
        parts, pair = shapely.get_parts(
            shapely.intersection(probes, (shapes if hand else grown)[patch]), return_index=True
        )
        is_stretch = shapely.length(parts) > 0.0
        parts, pair = parts[is_stretch], pair[is_stretch]
        tips_m = np.stack([shapely.get_coordinates(shapely.get_point(parts, end)) for end in (0, -1)], axis=1)
        spans_m = np.sort(np.einsum("iek,ik->ie", tips_m - flat_m[pair, :1], heading[pair]), axis=1)
        angles_rad = np.arctan2(hand * round_side[pair, 1], hand * round_side[pair, 0]).round(12) % math.tau
        for row, span_m, angle_rad in zip(pair.tolist(), spans_m.tolist(), angles_rad.tolist(), strict=True):
            index, found = patches[patch[row]]
            sheet = Sheet(angle_rad, facets[index].plane.number, found.face ^ (hand < 0)) if hand else None
            contacts[int(side[row])].append(Contact(span_m[0], span_m[1], index, sheet))
    return contacts


def _open_stretches(contacts: list[Contact]) -> Iterator[tuple[float, float, tuple[Sheet, Sheet]]]:
    """The stretches of a side that are an edge, each with the sheets on either hand of its opening."""
    cuts_m = sorted({end_m for contact in contacts for end_m in contact[:2]})
    # Probes that differ only by the tolerance leave slivers, which belong to their neighbours.
    stretches = [
        (
            start_m,
            end_m,
            _opening([item for item in contacts if item.start_m <= start_m and end_m <= item.end_m]),
        )
        for start_m, end_m in pairwise(cuts_m)
        if end_m - start_m > 2.0 * _PROBE_M or start_m == cuts_m[0] or end_m == cuts_m[-1]
    ]
    for opening, run in groupby(stretches, key=lambda stretch: stretch[2]):
        if opening:
            joined = list(run)
            yield joined[0][0], joined[-1][1], opening


def _opening(contacts: list[Contact]) -> tuple[Sheet, Sheet] | None:
    # A later patch covers an earlier one at the same angle.
    sheets = sorted(
        {contact.sheet.angle_rad: contact.sheet for contact in contacts if contact.sheet}.values()
    )
    if {contact.facet for contact in contacts} != {contact.facet for contact in contacts if contact.sheet}:
        return None  # The tip of a facet, too narrow to probe. Calling it open could let waves through.
    for first, second in zip(sheets, sheets[1:] + sheets[:1], strict=True):
        if ((second.angle_rad - first.angle_rad) % math.tau or math.tau) > math.pi + MIN_BEND_RAD:
            return first, second
    return None
