"""Every place where an AP could hang, and what the surveyed places would read from each.

A link is the same in both directions, so one trace from a surveyed place gives its links to all the candidate
places at once. What the walls do to a link is kept apart from what distance does, so that a place which was
not traced can borrow the former from its nearest neighbour that was.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from scipy.spatial import KDTree

from localize.calibration.links import with_short_paths
from localize.matching.fingerprints import Fingerprints, Values, stacked_m
from raytrace.maps.grid import empty_map, grid_points_m
from raytrace.maps.reduction import trace_points
from scenes._support.arrays import Bools, Floats, Ints
from scenes._support.progress import Progress
from scenes.radio.access_points import AccessPoint
from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS
from scenes.site.model import Site

CANDIDATES = 5000  # About this many, on a lattice, which
LEAST_PITCH_M = 0.4  # is no finer than this. Where readings allow, the search refines it.
TRACED_PLACES = 40  # Each takes about a tenth of the time of an AP's map.
USUAL_HEIGHT_M = 2.4  # Of an AP above its floor, unless its table says.
MAX_SHADOW_DB = 35.0  # A deeper shadow is filled by paths that the plan does not show.
BY_WALL_M = 0.7  # From its centre line.
MAX_DETOUR_M = 30.0  # Also stands for a link with no path.


def free_cells(site: Site) -> Fingerprints:
    """The cells of the site's map, with no trace."""
    bare = replace(site, aps=(AccessPoint("any", tuple(site.building.bounds_m[0])),), unplaced=())
    return Fingerprints.from_map(empty_map(bare, grid_points_m(bare)))


def coarse_cells(site: Site) -> Fingerprints:
    """Enough of them to tell where the floor is."""
    spacing_m = max(math.sqrt(np.ptp(site.building.bounds_m[:, :2], axis=0).prod()) / 100.0, LEAST_PITCH_M)
    return free_cells(replace(site, settings=site.settings.updated(spacing_m=spacing_m)))


def free_area_m2(site: Site) -> float:
    """Roughly, over all floors."""
    cells = coarse_cells(site)
    return len(cells) * cells.pitch_m**2


@dataclass(frozen=True)
class Candidates:
    """`shadows_db` and `detours_m` are (n_traced, n_candidates): what the walls add to a straight link."""

    points_m: Floats  # (n, 3)
    floors: Ints
    pitch_m: float
    traced_m: Floats  # The places, as from `stacked_m`.
    shadows_db: Values
    detours_m: Values
    is_by_wall: Bools

    @classmethod
    def trace(
        cls,
        site: Site,
        places_m: Floats,
        place_floors: Ints,
        frequency_hz: float,
        height_m: float,
        for_ranges: bool,
        progress: Progress | None,
    ) -> Self:
        """From a spread-out choice of the (n, 3) places, to candidates at this height on every floor."""
        pitch_m = max(round(math.sqrt(free_area_m2(site) / CANDIDATES), 2), LEAST_PITCH_M)
        cells = free_cells(replace(site, settings=site.settings.updated(spacing_m=pitch_m)))
        z_m = {
            own.floor: own.elevation_m + min(height_m, own.height_m - 0.1) for own in site.building.storeys
        }
        points_m = np.column_stack([cells.positions_m, [z_m[floor] for floor in cells.floors.tolist()]])
        stacked = stacked_m(places_m[:, :2], place_floors)
        chosen = _spread_out(stacked, TRACED_PLACES)
        sources = [AccessPoint(f"place {i}", tuple(places_m[i]), frequency_hz, 20.0) for i in chosen]
        settings = with_short_paths(site, for_ranges=for_ranges).settings.updated(rx_antenna="isotropic")
        links = trace_points(Site(site.building, tuple(sources), settings), points_m, progress=progress)
        distances_m = np.linalg.norm(places_m[chosen, None] - points_m, axis=2).clip(0.3)
        wavelength_m = 1e9 * SPEED_OF_LIGHT_M_PER_NS / frequency_hz
        free_dbm = 20.0 - 20.0 * np.log10(4.0 * np.pi * distances_m / wavelength_m)  # Friis's law
        shadows_db = np.fmin(free_dbm - links["rssi"].to_numpy(), MAX_SHADOW_DB)
        detours_m = np.fmin(links["range"].to_numpy() - distances_m, MAX_DETOUR_M).clip(0.0)
        is_by_wall = np.zeros(len(cells), dtype=bool)
        for floor, walls_m in cells.walls_m.items():
            walls = shapely.STRtree(shapely.linestrings(walls_m[:, :4].reshape(-1, 2, 2)))
            near = walls.query(shapely.points(cells.positions_m), "dwithin", max(0.75 * pitch_m, BY_WALL_M))[
                0
            ]
            is_by_wall[near[cells.floors[near] == floor]] = True
        return cls(points_m, cells.floors, pitch_m, stacked[chosen], shadows_db, detours_m, is_by_wall)

    def nearest_traced(self, places_m: Floats) -> Ints:
        """For places as from `stacked_m`."""
        return KDTree(self.traced_m).query(places_m)[1]

    def around(self, point_m: Floats, floor: int, steps: int = 7) -> Self:
        """A lattice five times as fine round a point, with the walls' effects of the nearest candidates."""
        pitch_m = self.pitch_m / 5.0
        offsets = np.stack(np.meshgrid(*[np.arange(-steps, steps + 1)] * 2), axis=-1).reshape(-1, 2)
        points_m = point_m + np.pad(pitch_m * offsets, ((0, 0), (0, 1)))
        floors = np.full(len(points_m), floor)
        parents = KDTree(stacked_m(self.points_m[:, :2], self.floors)).query(
            stacked_m(points_m[:, :2], floors)
        )[1]
        walls = (self.shadows_db[:, parents], self.detours_m[:, parents], self.is_by_wall[parents])
        return type(self)(points_m, floors, pitch_m, self.traced_m, *walls)


def _spread_out(points_m: Floats, count: int) -> list[int]:
    """Each next point is the furthest from those already chosen."""
    chosen = [0]
    gaps_m = np.linalg.norm(points_m - points_m[0], axis=1)
    while len(chosen) < count and gaps_m.max() > LEAST_PITCH_M:
        chosen.append(int(gaps_m.argmax()))
        gaps_m = np.minimum(gaps_m, np.linalg.norm(points_m - points_m[chosen[-1]], axis=1))
    return chosen
