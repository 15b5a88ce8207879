"""Finding the storeys of a model from its floors and walls."""

from dataclasses import replace

import numpy as np
import shapely

from scenes.arrays import Floats
from scenes.building import Storey
from scenes.repair.panels import Batch, Panel, Ply
from scenes.sections import cut
from scenes.settings import Settings

MIN_STOREY_M = 2.0
LEVEL_M = 0.02  # Heights this close are one.
MIN_FLOOR_SHARE = 0.15  # Of the area within the walls.
MIN_WALL_SHARE = 0.25  # Of the walls that the fullest height has.
LEVEL_NORMAL_Z = 0.999


def _peaks(heights_m: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct heights, each as its weightiest member has it, and their weights."""
    bins = np.unique(np.rint(heights_m / LEVEL_M), return_inverse=True)[1]
    order = np.lexsort((weights, bins))
    return heights_m[order][np.diff(bins[order], append=-1) != 0], np.bincount(bins, weights).astype(float)


def find_storeys(panels: list[Panel], settings: Settings, named_m: Floats | None = None) -> list[Storey]:
    """A storey is a large floor, or one of the levels `named_m`, with walls standing on it."""
    batch = Batch(panels)
    low_m, high_m = batch.boxes_m[:, :, 2].T
    steep = np.array([panel.is_steep for panel in panels], dtype=bool)
    if not steep.any():
        return [Storey(0, float(low_m.min()) if panels else 0.0, settings.ceiling_m)]
    walls = [(panel.rings_m(), panel.normal) for panel in panels if panel.is_steep]

    def standing_m(z_m: float) -> float:
        return float(np.linalg.norm(np.diff(cut(walls, z_m)[0], axis=1), axis=2).sum())

    fullest_m = max(map(standing_m, np.linspace(low_m[steep].min(), high_m[steep].max(), 25)))

    def has_walls(z_m: float) -> bool:
        return min(standing_m(z_m + 0.6), standing_m(z_m + MIN_STOREY_M)) >= MIN_WALL_SHARE * fullest_m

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
    floors_m: list[float] = []
    for z_m in [*(() if named_m is None else named_m.tolist()), *candidates]:
        if has_walls(z_m) and all(abs(z_m - other_m) >= MIN_STOREY_M for other_m in floors_m):
            floors_m.append(z_m)
    if not floors_m or (named_m is None and foot_m <= min(floors_m) - MIN_STOREY_M and has_walls(foot_m)):
        floors_m.append(foot_m)
    floors_m.sort()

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
