"""Lines on a wall layer that are no walls: swings, hatching, treads, panes, layers and frames."""

from itertools import compress

import numpy as np
import shapely

from scenes._support.arrays import Bools, Floats, Ints, components, dots, members_of
from scenes.readers.dxf.measures import DETAIL_M, doubling, lengths_of, segments_of, solid_outline, swings_of
from scenes.readers.dxf.strokes import Stroke
from scenes.repair.draft import Draft
from scenes.repair.labels import material_in
from scenes.repair.openings import MAX_PUNCHED_M, MIN_OPENING_M
from scenes.repair.pairing import MAX_WALL_M

HINGE_REACH = 0.12  # Of a swing's radius, as are the next two.
LEAF_REACH = 0.07
MIN_CHORD = 1.2
MAX_RULE_M = 3.0  # The length of a tread or a line of hatching.
MAX_PITCH_M = 0.36
MIN_RULES, MIN_RULED_M = 6, 1.0  # More lines, and wider, than the layers of any wall.
RULED_COS = np.cos(np.radians(1.0))
FRAME_GAP_M = 0.5
MAX_LAYERED_M = 0.45  # Between the lines on both sides of one that is inside a wall.
MIN_INNER_M = 0.15
PIER_M = 0.2


def _lines(strokes: list[Stroke]) -> list[shapely.LineString]:
    return [shapely.LineString(stroke.points) for stroke in strokes]


def hinged(strokes: list[Stroke]) -> list[tuple[Floats, list[int]]]:
    """Each swing, and which strokes draw it and its leaf. A rounded corner has nothing at its centre."""
    arcs = [(k, swing) for k, stroke in enumerate(strokes) for swing in swings_of([stroke])]
    if not arcs:
        return []
    tree, doors = shapely.STRtree(_lines(strokes)), []
    for k, swing in arcs:
        radius, chord = np.linalg.norm(swing[1] - swing[[0, 2]], axis=1)
        if chord > MIN_CHORD * radius and len(
            tree.query(shapely.Point(swing[0]), "dwithin", HINGE_REACH * radius)
        ):
            leaves = shapely.LineString(swing[[1, 0, 2]]).buffer(LEAF_REACH * radius, cap_style="square")
            doors.append((swing, [k, *tree.query(leaves, "covers").tolist()]))
    return doors


def without_marks(strokes: list[Stroke], unit_m: float, draft: Draft) -> list[Stroke]:
    for find, what in ((_are_ruled, "of hatching or stairs"), (_are_frames, "of a frame round the plan")):
        if not (found := find(strokes, unit_m)).all():
            draft.note(int(found.sum()), f"left out {{}} lines {what}")
            strokes = list(compress(strokes, ~found))
    return strokes


def without_inner_lines(
    strokes: list[Stroke], unit_m: float, draft: Draft
) -> tuple[list[Stroke], list[Stroke]]:
    """The strokes without the lines between a wall's faces, and those of them that are window panes.

    A wall's layers run as far as the wall does. A pane stops where the wall goes on.
    """
    loose = [
        k
        for k, stroke in enumerate(strokes)
        if stroke.fill is None
        and not (stroke.width or stroke.span)
        and not solid_outline(stroke.points * unit_m)
    ]
    pieces = [segments_of([strokes[k]]) for k in loose]
    owners = np.repeat(np.array(loose, dtype=np.int64), [len(ends) for ends in pieces])
    ends = np.concatenate([np.empty((0, 2, 2)), *pieces])
    if not len(ends):
        return strokes, []
    ends_m, lengths_m = ends * unit_m, lengths_of(ends) * unit_m
    along = (ends_m[:, 1] - ends_m[:, 0]) / lengths_m[:, None]
    sorts = np.array([material_in(stroke.layer) or "" for stroke in strokes])[owners]  # These stay apart.
    across, tree = along[:, ::-1] * (1.0, -1.0), shapely.STRtree(shapely.linestrings(ends_m))

    def sides_m(chosen: Ints, share: float, beyond_m: float = 0.0) -> tuple[Floats, Bools]:
        """At a point of each line: how far apart its two neighbours are, and whether a line runs there."""
        points_m = ends_m[chosen, 0] + along[chosen] * (share * lengths_m[chosen, None] + beyond_m)
        reach_m = across[chosen] * MAX_LAYERED_M
        i, j = tree.query(
            shapely.linestrings(np.stack([points_m - reach_m, points_m + reach_m], axis=1)), "intersects"
        )
        is_alike = (np.abs(dots(along[chosen[i]], along[j])) > RULED_COS) & (sorts[chosen[i]] == sorts[j])
        i, j = i[is_alike], j[is_alike]
        aside_m = dots(ends_m[j, 0] - points_m[i], across[j]) / dots(across[j], across[chosen[i]])
        nearest_m, is_off = np.full((2, len(chosen)), np.inf), np.abs(aside_m) > DETAIL_M
        np.minimum.at(nearest_m, ((aside_m[is_off] > 0.0).astype(int), i[is_off]), np.abs(aside_m[is_off]))
        return nearest_m.sum(axis=0), np.isin(np.arange(len(chosen)), i[~is_off])

    inner = np.flatnonzero(lengths_m > MIN_INNER_M)
    # Where another wall joins, a face has a gap, so a line need not have neighbours all the way.
    votes = sum(sides_m(inner, share)[0] <= MAX_LAYERED_M for share in np.linspace(0.053, 0.953, 10))
    inner = inner[votes >= 8]
    panes = inner[(lengths_m[inner] >= MIN_OPENING_M) & (lengths_m[inner] <= MAX_PUNCHED_M)]
    for share, beyond_m in ((0.0, -PIER_M), (1.0, PIER_M)):
        depth_m, runs_on = sides_m(panes, share, beyond_m)
        panes = panes[(depth_m <= MAX_LAYERED_M) & ~runs_on & (depth_m > sides_m(panes, 0.5)[0] - DETAIL_M)]
    draft.note(len(inner) - len(panes), "left out {} lines between the faces of walls")
    changed = set(owners[inner].tolist())
    rest = np.setdiff1d(np.flatnonzero(np.isin(owners, owners[inner])), inner)
    kept = [stroke for k, stroke in enumerate(strokes) if k not in changed]
    kept += [strokes[owners[i]]._replace(points=ends[i]) for i in rest]
    return kept, [Stroke("", ends[i], role="window") for i in panes]


def _are_ruled(strokes: list[Stroke], unit_m: float) -> Bools:
    """Short lines, side by side at an even pitch."""
    ends_m = np.array([stroke.points[[0, -1]] for stroke in strokes]) * unit_m
    lengths_m = lengths_of(ends_m)
    is_straight = np.array([len(stroke.points) == 2 for stroke in strokes])
    short = np.flatnonzero(is_straight & (lengths_m > 0.0) & (lengths_m <= MAX_RULE_M))
    along = (ends_m[short, 1] - ends_m[short, 0]) / lengths_m[short, None]
    lines, middles_m = shapely.linestrings(ends_m[short]), ends_m[short].mean(axis=1)
    a, b = shapely.STRtree(lines).query(lines, "dwithin", MAX_PITCH_M)
    across = along[:, ::-1] * (1.0, -1.0)
    linked = np.abs(dots(along[a], along[b])) > RULED_COS
    linked &= np.abs(dots(middles_m[b] - middles_m[a], across[a])) > 1e-3
    linked &= np.abs(dots(middles_m[b] - middles_m[a], along[a])) < 0.45 * (
        lengths_m[short][a] + lengths_m[short][b]
    )
    is_ruled, ways = np.zeros(len(short), dtype=bool), {}
    for members in members_of(components(len(short), a[linked], b[linked])):
        if len(members) >= MIN_RULES:
            steps_m = np.diff(np.sort(middles_m[members] @ across[members[0]]))
            steps_m = steps_m[steps_m > 1e-3]
            is_even = np.abs(steps_m / np.median(steps_m) - 1.0) < 0.05 if len(steps_m) else steps_m
            if is_even.sum() >= max(MIN_RULES - 1, 0.75 * len(steps_m)) and steps_m.sum() > MIN_RULED_M:
                is_ruled[members] = True
                ways[tuple(along[members[0]].round(2))] = along[members[0]]
    # The hatching of a short pier has too few lines to tell, except that no wall runs its way.
    walls_m = segments_of(list(compress(strokes, ~np.isin(np.arange(len(strokes)), short)))) * unit_m
    steps_m = (walls_m[:, 1] - walls_m[:, 0])[lengths_of(walls_m) > MAX_RULE_M]
    for way in ways.values() if len(steps_m) else ():
        if not (np.abs(steps_m @ way) > RULED_COS * np.linalg.norm(steps_m, axis=1)).any():
            own = np.abs(along @ way) > RULED_COS
            if is_ruled[own].mean() > 0.5:
                is_ruled |= own
    return np.isin(np.arange(len(strokes)), short[is_ruled])


def _are_frames(strokes: list[Stroke], unit_m: float) -> Bools:
    """Single lines that stand clear all round a plan of double ones: the sheet's border, or the plot's."""
    found = np.zeros(len(strokes), dtype=bool)
    lines = np.array(_lines(strokes), dtype=object)
    a, b = shapely.STRtree(lines).query(lines, "dwithin", FRAME_GAP_M / unit_m)
    groups = members_of(components(len(lines), a, b))
    boxes = [shapely.box(*shapely.total_bounds(lines[members])) for members in groups]

    def is_double(ends: Floats) -> bool:
        return (doubling(ends).distance or np.inf) * unit_m <= MAX_WALL_M

    for k in np.argsort(-shapely.area(boxes))[:3]:
        rest = ~found & ~np.isin(np.arange(len(lines)), groups[k])
        own = [strokes[i] for i in groups[k]]
        if not rest.any() or any(stroke.fill is not None or stroke.width for stroke in own):
            break
        inner = shapely.box(*shapely.total_bounds(lines[rest]))
        ends = segments_of(list(compress(strokes, rest)))
        # Pillars or a lift shaft within a sketched shell are not the plan.
        is_plan = inner.area > 0.1 * boxes[k].area and lengths_of(ends).sum() > 2.0 * inner.length
        if not (boxes[k].contains_properly(inner) and is_plan and is_double(ends)) or is_double(
            segments_of(own)
        ):
            break
        found[groups[k]] = True
    return found
