"""Where APs should go, so that stations are located best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count as count_from

import numpy as np
import shapely
import xarray as xr
from numpy.typing import ArrayLike

import raytrace
from localize.matching.fingerprints import Fingerprints
from localize.planning.areas import Area, cell_weights
from localize.planning.expectation import (
    SCANS_PER_CELL,
    expected_error,
    for_planning,
    outlook_summary,
    simulated_errors_m,
)
from localize.planning.layout_search import Layout, Search, by_weight
from localize.planning.map_cache import MapCache
from localize.simulation import mount_z_m, spread_out
from raytrace.maps.grid import empty_map, grid_points_m
from raytrace.maps.mapfile import Cell
from scenes._support.arrays import Floats, as_points
from scenes._support.errors import InputError
from scenes._support.files import PathLike
from scenes._support.names import name_key
from scenes._support.progress import Progress
from scenes.radio.access_points import AccessPoint
from scenes.radio.antenna_files import parse_antenna
from scenes.site.model import Site
from scenes.site.points import read_points
from scenes.site.stations import free_space, random_stations

MAX_CANDIDATES = 2000
CANDIDATE_AREA_M2 = 5.0
USUAL_CANDIDATES = (60, 400)
CANDIDATES_PER_AP = 4  # At least, where the count is given.
WALL_CLEARANCE_M = 0.2
PLACES = (500, 4000)  # The fewest and the most cells of the grid that candidates are traced to,
PLACES_PER_CANDIDATE = 5  # and how many there are in between.
FINALISTS, FINAL_SCANS = 6, 8000
JUDGED_SCANS = 30_000  # At most, for the winner. Its mean error is then known to 1%.
LEAST_FIXED = 0.95  # A layout meets a target only if this share of scans gets a fix.
_ERROR_EXPONENT = 0.7  # Error falls about as this power of the number of APs.


@dataclass(frozen=True)
class Placement:
    site: Site  # With the kept APs, then the new ones.
    outlook: xr.Dataset  # From `expected_error`.
    weights: Floats  # Of the outlook's cells.

    @cached_property
    def summary(self) -> dict[str, float]:
        return outlook_summary(self.outlook, self.weights)

    def _repr_png_(self) -> bytes:
        from localize.planning.picture import expected_error_png

        return expected_error_png(self.outlook)


def place_aps(
    site: Site,
    count: int | None = None,
    *,
    target_m: float | None = None,
    keep: bool = False,
    mounts_m: ArrayLike | None = None,
    candidates: int | None = None,
    areas: Sequence[Area] = (),
    progress: Progress | None = None,
) -> Placement:
    """Add `count` APs, or the fewest that bring the mean expected error down to `target_m`.

    They go on the (n, 3) `mounts_m`, or else on some of `candidates` points under the ceiling.
    The site's own APs stay only with `keep`.
    """
    if (count is None) == (target_m is None):
        raise InputError("give either a number of APs (--count) or an error to meet (--target)")
    if target_m is not None and not 0.0 < target_m < math.inf:
        raise InputError(f"--target must be above 0 m, got {target_m:g}")
    if mounts_m is not None and candidates is not None:
        raise InputError("give either --mounts or --candidates")
    if mounts_m is None:
        mounts_m = ceiling_mounts_m(site, candidates, least=CANDIDATES_PER_AP * (count or 0))
    placer = Placer(site, mounts_m, keep=keep, areas=areas, progress=progress)
    return placer.place(count or 0) if target_m is None else placer.meet(target_m)


def ceiling_mounts_m(site: Site, count: int | None = None, *, least: int = 0) -> Floats:
    """Points spread evenly under the ceilings, out to the corners and clear of the walls."""
    storeys = site.building.storeys
    spaces = [free_space(site, storey) for storey in storeys]
    if count is None:
        usual = np.clip(shapely.area(spaces).sum() / CANDIDATE_AREA_M2, *USUAL_CANDIDATES)
        count = min(max(round(usual), least), MAX_CANDIDATES)
    if not 1 <= count <= MAX_CANDIDATES:
        raise InputError(f"--candidates must be from 1 to {MAX_CANDIDATES}, got {count}")
    points_m, floors = random_stations(site, max(40 * count, 4000), np.random.default_rng(0))
    is_clear = np.zeros(len(points_m), dtype=bool)
    for storey, space in zip(storeys, spaces, strict=True):
        here = floors == storey.floor
        points_m[here, 2] = mount_z_m(site.building, storey, points_m[here, :2])
        is_clear[here] = shapely.contains_xy(space.buffer(-WALL_CLEARANCE_M), *points_m[here, :2].T)
    points_m = points_m[is_clear] if is_clear.sum() >= count else points_m
    return points_m[spread_out(points_m * (1.0, 1.0, 100.0), count)].round(2)


def read_mounts_m(path: PathLike, site: Site) -> Floats:
    """Read mounting points. One without z is under the ceiling of its floor."""
    # A row without z takes the receivers' height. The rows that move with that height are those to hang.
    points_m, raised_m = (
        read_points(path, replace(site, settings=site.settings.updated(height_m=height_m)))[0].copy()
        for height_m in (0.5, 1.0)
    )
    for row in np.flatnonzero(points_m[:, 2] != raised_m[:, 2]):
        storey = site.building.storey_at(points_m[row, 2])
        points_m[row, 2] = mount_z_m(site.building, storey, points_m[row, :2]).item()
    return points_m


class Placer:
    """Traces an AP at each mount once, when first needed, and then chooses any number of them."""

    def __init__(
        self,
        site: Site,
        mounts_m: ArrayLike,
        *,
        keep: bool = False,
        areas: Sequence[Area] = (),
        progress: Progress | None = None,
    ) -> None:
        if keep:
            site.check_aps()
        self.site, self.areas, self.progress = for_planning(site), areas, progress
        self.kept, self._maps = site.aps if keep else (), MapCache()
        taken_m = {ap.position_m for ap in self.kept}
        spots_m = [
            spot_m
            for spot_m in dict.fromkeys(map(tuple, as_points(mounts_m, "mounts_m").tolist()))
            if spot_m not in taken_m
        ]
        if not 1 <= len(spots_m) <= MAX_CANDIDATES:
            raise InputError(f"give 1 to {MAX_CANDIDATES} free mounting points, got {len(spots_m):,}")
        spare = [
            new_ap(site, name, spot_m) for spot_m, name in zip(spots_m, free_names(self.kept), strict=False)
        ]
        self.aps = (*self.kept, *spare)

    @cached_property
    def traced(self) -> tuple[Fingerprints, Floats]:
        """All candidates on a coarse grid, and the weights of its nodes."""
        area_m2 = sum(free_space(self.site, storey).area for storey in self.site.building.storeys)
        places = np.clip(PLACES_PER_CANDIDATE * len(self.aps), *PLACES)
        spacing_m = max(math.sqrt(area_m2 / places), self.site.settings.spacing_m)
        coarse = replace(self.site, aps=self.aps, settings=self.site.settings.updated(spacing_m=spacing_m))
        grid = empty_map(coarse, grid_points_m(coarse))
        weights = cell_weights(grid, self.areas)[grid["cell"].to_numpy() == Cell.FREE]
        if not weights.any():
            raise InputError(f"no free cell of a {spacing_m:.2g} m grid has a weight above 0")
        return Fingerprints.from_map(raytrace.trace_map(coarse, progress=self.progress)), weights

    @cached_property
    def _search(self) -> Search:
        return Search(*self.traced, len(self.kept), self.site.settings.threads)

    def choose(self, count: int) -> Site:
        """The site with `count` new APs. The search's best layouts are tried on the same simulated scans."""
        if not 1 <= count <= (spare := len(self.aps) - len(self.kept)):
            raise InputError(f"--count must be from 1 to the {spare} mounting points, got {count}")
        finalists = self._search.layouts(count, np.random.default_rng(0))[:FINALISTS]
        chosen = sorted(
            (self.aps[row] for row in min(finalists, key=self._tried_m)), key=lambda ap: ap.position_m[::-1]
        )
        named = [replace(ap, name=name) for ap, name in zip(chosen, free_names(self.kept), strict=False)]
        return replace(self.site, aps=(*self.kept, *named))

    def _tried_m(self, layout: Layout) -> float:
        (nodes, weights), rows = self.traced, [*range(len(self.kept)), *layout]
        values = {feature: array[rows] for feature, array in nodes.values.items()}
        some = replace(nodes, aps=[nodes.aps[row] for row in rows], values=values)
        origins = by_weight(weights, FINAL_SCANS)
        errors_m = simulated_errors_m(
            some, origins, np.random.default_rng(0), threads=self.site.settings.threads
        )
        # A scan without a fix is as bad as a guess.
        return float(np.nan_to_num(errors_m, nan=np.hypot(*nodes.positions_m.std(axis=0))).mean())

    def place(self, count: int) -> Placement:
        return self._judged(self.choose(count))

    def _judged(self, site: Site) -> Placement:
        radio_map = self._maps.trace_map(site)
        scans = min(SCANS_PER_CELL * int((radio_map["cell"] == Cell.FREE).sum()), JUDGED_SCANS)
        outlook = expected_error(radio_map, scans=scans, threads=site.settings.threads)
        return Placement(site, outlook, cell_weights(outlook, self.areas))

    def meet(self, target_m: float) -> Placement:
        """The fewest new APs whose mean expected error, on the site's own grid, is at most `target_m`."""
        spare, best = len(self.aps) - len(self.kept), None
        too_few, enough = -1 if self.kept else 0, spare + 1
        count = 0 if self.kept else min(4, spare)
        while enough > too_few + 1:
            placement = self.place(count) if count else self._judged(self.site)
            error_m, fixed = placement.summary["mean_m"], placement.summary["fixed"]
            if error_m <= target_m and fixed >= LEAST_FIXED:
                enough, best = count, placement
            else:
                too_few = count
            factor = (
                max((error_m / target_m) ** (1.0 / _ERROR_EXPONENT), LEAST_FIXED / fixed) if fixed else 2.0
            )
            guess = math.ceil(min(factor, 4.0) * (count + len(self.kept))) - len(self.kept)
            count = min(max(guess, too_few + 1), enough - 1)
        if best is None:
            raise InputError(
                f"an AP on each of the {spare} mounting points gives {error_m:.2f} m and a fix for"
                f" {fixed:.0%} of scans, which misses the target of {target_m:g} m; relax it or add mounts"
            )
        return best


def free_names(aps: Sequence[AccessPoint]) -> Iterator[str]:
    """AP1, AP2, ... without those that are taken."""
    taken = {name_key(ap.name) for ap in aps}
    return (f"AP{number}" for number in count_from(1) if f"ap{number}" not in taken)


def new_ap(site: Site, name: str, position_m: tuple[float, float, float]) -> AccessPoint:
    """An AP with the site's antenna, and the power and the carrier of the site's first."""
    model = site.aps[0] if site.aps else AccessPoint(name, position_m)
    return replace(model, name=name, position_m=position_m, antenna=parse_antenna(site.settings.antenna))
