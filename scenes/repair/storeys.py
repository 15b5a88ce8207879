"""Finding the storeys of a model from its floors and walls."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from scenes.arrays import Bools, Floats, Ints
from scenes.building import Storey
from scenes.repair.panels import GRID_M, Batch, Panel, Ply, area_vectors, common, fuse, widths_m, without
from scenes.sections import cut, cut_heights_m, enclosed
from scenes.settings import Settings

MIN_STOREY_M = 2.0
LEVEL_M = 0.02  # Heights this close are one.
MIN_FLOOR_SHARE = 0.15  # Of the area within the walls.
MIN_WALL_SHARE = 0.25  # Of the walls that the fullest height has.
LEVEL_NORMAL_Z = 0.999
STEP_M = 0.3
MIN_COVER = 0.5  # A storey has a floor or a ceiling if this much of it is covered.
MIN_INNER_COVER = 0.15  # Between storeys and high up, where the rest is an atrium, a court or a street.
MAX_ROOM_HEIGHT_M = 8.0
SLAB_REACH_M = 1.0  # A slab this near a level belongs to it.
MAX_TIER_M = 6.0  # Walls that start anew higher up than this are the upper part of a hall.
MIN_FRESH_SHARE = 0.3  # Of the walls over a level, those that start there.
MIN_PARTITIONING = 1.2  # Length of walls over that of their hull.


class Hints(NamedTuple):
    """What a file shows of its storeys that merged panels no longer do."""

    spans_m: Floats  # From `wall_spans`.
    named_m: Floats = np.empty(0)  # The storeys that it declares.
    sills_m: Floats = np.empty(0)  # Of its doors.


def wall_spans(triangles_m: Floats, parts: Ints) -> Floats:
    """The (n, 3) foot, head and upright area of each part."""
    areas_m2 = area_vectors(triangles_m)
    upright_m2 = np.hypot(*areas_m2[:, :2].T)
    is_steep = upright_m2 > np.abs(areas_m2[:, 2])
    parts, z_m = np.unique(parts[is_steep], return_inverse=True)[1], triangles_m[is_steep, :, 2]
    spans_m = np.tile([np.inf, -np.inf, 0.0], (parts.max(initial=-1) + 1, 1))
    np.minimum.at(spans_m[:, 0], parts, z_m.min(axis=1))
    np.maximum.at(spans_m[:, 1], parts, z_m.max(axis=1))
    np.add.at(spans_m[:, 2], parts, upright_m2[is_steep])
    return spans_m


def _fresh_starts_m(spans_m: Floats) -> list[float]:
    """The heights at which much of the wall above begins."""
    low_m, high_m, areas_m2 = spans_m[spans_m[:, 1] - spans_m[:, 0] >= MIN_STOREY_M].T
    lengths_m = areas_m2 / (high_m - low_m)
    return [
        float(z_m)
        for z_m, length_m in (zip(*_peaks(low_m, lengths_m), strict=True) if len(low_m) else ())
        if length_m >= MIN_FRESH_SHARE * lengths_m[(low_m < z_m + 1.0) & (high_m > z_m + 1.0)].sum()
    ]


def _peaks(heights_m: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct heights, each as its weightiest member has it, and their weights."""
    bins = np.unique(np.rint(heights_m / LEVEL_M), return_inverse=True)[1]
    order = np.lexsort((weights, bins))
    return heights_m[order][np.diff(bins[order], append=-1) != 0], np.bincount(bins, weights).astype(float)


def _from_above(panels: list[Panel], chosen: Bools) -> shapely.Geometry:
    shadows = [panel.cast(panel.shape, np.eye(3)) for panel in compress(panels, chosen)]
    return shapely.union_all([*shadows, shapely.Polygon()], grid_size=GRID_M)


def find_storeys(panels: list[Panel], settings: Settings, hints: Hints) -> list[Storey]:
    """A storey is a large floor, a level that is named or one that doors open on, with walls on it.

    A model without upper floors has a storey for each tier of its walls.
    """
    spans_m, named_m, sills_m = hints
    batch = Batch(panels)
    low_m, high_m = batch.boxes_m[:, :, 2].T
    steep = np.array([panel.is_steep for panel in panels], dtype=bool)
    if not steep.any():
        return [Storey(0, float(low_m.min()) if panels else 0.0, settings.ceiling_m)]
    walls = [(panel.rings_m(), panel.normal) for panel in panels if panel.is_steep]

    def standing_m(z_m: float, on: shapely.Geometry | None = None) -> float:
        lines = shapely.linestrings(cut(walls, z_m)[0])
        return float(shapely.length(lines if on is None else lines[shapely.dwithin(on, lines, STEP_M)]).sum())

    fullest_m = max(map(standing_m, np.linspace(low_m[steep].min(), high_m[steep].max(), 25)))

    def has_walls(z_m: float, on: shapely.Geometry | None = None) -> bool:
        return (
            min(standing_m(z_m + 0.6, on), standing_m(z_m + MIN_STOREY_M, on)) >= MIN_WALL_SHARE * fullest_m
        )

    level = np.abs(batch.normals[:, 2]) > LEVEL_NORMAL_Z
    tops_m, areas_m2 = _peaks((high_m + batch.thickness_m / 2.0)[level], batch.areas_m2[level])
    within_m2 = shapely.multipoints(batch.corners_m[steep[batch.owners], :2]).convex_hull.area
    is_large = areas_m2 >= MIN_FLOOR_SHARE * within_m2
    slabs = list(zip(tops_m[is_large].tolist(), areas_m2[is_large].tolist(), strict=True))
    # Of a ceiling, the slab over it and the finish on that, people stand on the highest.
    candidates = [
        z_m
        for z_m, area_m2 in slabs
        if not any(0.0 < z - z_m < 1.2 and area > 0.4 * area_m2 for z, area in slabs)
    ]
    feet_m, weights = _peaks(low_m[steep], batch.areas_m2[steep])
    foot_m = float(feet_m[weights.argmax()])

    def use(z_m: float) -> tuple[int, float]:
        """Of two close levels, such as a foundation and a floor, people walk on the one with doors."""
        return int((np.abs(sills_m - z_m) < STEP_M).sum()), float(
            weights[np.abs(feet_m - z_m) < STEP_M].sum()
        )

    def floor_at(z_m: float) -> shapely.Geometry:
        """The roof of a low wing is no floor, however high the walls beside it go."""
        shape = _from_above(panels, level & (np.abs(high_m - z_m) < SLAB_REACH_M))
        shapely.prepare(shape)
        return shape

    likely_m = [z_m for z_m in sorted(named_m.tolist(), key=use)[::-1] if use(z_m)[0] > 1 or has_walls(z_m)]
    likely_m += [z_m for z_m in candidates if has_walls(z_m, floor_at(z_m) if z_m > foot_m + 1.0 else None)]
    likely_m += filter(has_walls, sorted(set(sills_m.round(2).tolist()), key=use)[-1:])
    floors_m: list[float] = []
    for z_m in likely_m:
        if all(abs(z_m - other_m) >= MIN_STOREY_M for other_m in floors_m) and z_m < high_m[steep].max():
            floors_m.append(z_m)
    if not floors_m:
        floors_m.append(
            max((z_m for z_m in candidates if foot_m - MIN_STOREY_M < z_m <= foot_m), default=foot_m)
        )
    elif not len(named_m) + len(sills_m) and foot_m <= min(floors_m) - MIN_STOREY_M and has_walls(foot_m):
        floors_m.append(foot_m)
    floors_m.sort()

    def is_partitioned(z_m: float) -> bool:
        hull = shapely.multipoints(cut(walls, z_m + 1.0)[0].reshape(-1, 2)).convex_hull
        return standing_m(z_m + 1.0) > MIN_PARTITIONING * hull.length

    if len(floors_m) == 1:
        own_m = np.c_[low_m, high_m, batch.areas_m2][steep]
        is_bare = not len(named_m) and all(z_m < floors_m[0] + MIN_STOREY_M for z_m in candidates)
        starts_m = sorted({*_fresh_starts_m(spans_m), *_fresh_starts_m(own_m)})
        for z_m in filter(has_walls, starts_m):
            below_m = z_m - floors_m[-1]
            above_m = min(z for z in (*starts_m, high_m[steep].max(), np.inf) if z > z_m + 1.0) - z_m
            # Cladding on a base of masonry starts anew too, but has no rooms or doors, and is the higher.
            is_storey = use(z_m)[0] or (is_partitioned(z_m) and is_partitioned(floors_m[-1]))
            if MIN_STOREY_M <= below_m <= MAX_TIER_M and (is_storey or (is_bare and above_m < 1.3 * below_m)):
                floors_m.append(z_m)

    upper = steep & (high_m > floors_m[-1] + min(MIN_STOREY_M, 0.5 * (high_m[steep].max() - floors_m[-1])))
    heads_m, weights = _peaks(high_m[upper], batch.areas_m2[upper])
    roofs_m = [z_m for z_m in candidates if z_m >= floors_m[-1] + MIN_STOREY_M]
    top_m = roofs_m[0] if roofs_m else float(heads_m[weights.argmax()])
    heights_m = np.diff([*floors_m, top_m])
    ground = int(np.abs(floors_m).argmin()) if min(floors_m) < 0.0 < top_m else 0
    return [
        Storey(k - ground, round(z_m, 6) + 0.0, round(float(heights_m[k]), 6))
        for k, z_m in enumerate(floors_m)
    ]


def missing_levels(panels: list[Panel], storeys: list[Storey]) -> dict[float, tuple[str, shapely.Geometry]]:
    """The floors and ceilings that the storeys lack: their kind and shape, by height."""
    batch = Batch(panels)
    low_m, high_m = batch.boxes_m[:, :, 2].T
    steep = np.array([panel.is_steep for panel in panels], dtype=bool)
    is_plate = (high_m - low_m < LEVEL_M) & (widths_m(batch.shapes) > 1.0)

    missing: dict[float, tuple[str, shapely.Geometry]] = {}
    for storey in storeys:
        bottom_m, top_m = storey.elevation_m, storey.elevation_m + storey.height_m
        walls = [
            (p.rings_m(), p.normal) for p in compress(panels, steep & (low_m < top_m) & (high_m > bottom_m))
        ]
        inside = enclosed(np.concatenate([cut(walls, z_m)[0] for z_m in cut_heights_m(storey)]))
        middle_m = (bottom_m + top_m) / 2.0
        for kind, z_m, near, is_outer in (
            (
                "floor",
                bottom_m,
                (low_m < middle_m) & (high_m > bottom_m - SLAB_REACH_M),
                storey is storeys[0],
            ),
            ("ceiling", top_m, (high_m > middle_m) & (low_m < top_m + SLAB_REACH_M), storey is storeys[-1]),
        ):
            covered_m2 = common(inside, _from_above(panels, near & ~steep)).area
            is_low = storey.height_m < MAX_ROOM_HEIGHT_M
            if covered_m2 >= (MIN_COVER if is_outer and is_low else MIN_INNER_COVER) * inside.area:
                continue
            shape = inside
            if (partial := is_plate & (np.abs(low_m - z_m) < STEP_M)).any():
                # What there is of it stays, and the rest joins it in its plane.
                z_m = float(low_m[np.argmax(batch.areas_m2 * partial)])
                shape = without(inside, _from_above(panels, partial))
            z_m = round(z_m, 9)
            missing[z_m] = (kind, fuse([shape, missing[z_m][1]]) if z_m in missing else shape)
    return missing


def name_kinds(panels: list[Panel], storeys: list[Storey]) -> list[Panel]:
    """Call what has no kind yet a wall, a floor or, above the top storey's middle, a ceiling."""
    middle_m = storeys[-1].elevation_m + storeys[-1].height_m / 2.0
    named = []
    for panel in panels:
        kind = (
            "wall" if panel.is_steep else "ceiling" if panel.corners_m()[:, 2].mean() > middle_m else "floor"
        )
        plies = tuple(
            Ply(label if label.kind else replace(label, kind=kind), size_m) for label, size_m in panel.plies
        )
        named.append(replace(panel, plies=plies))
    return named
