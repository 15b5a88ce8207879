"""Where APs should go, so that stations are located best.

An AP is traced from each candidate point to a coarse grid, once and roughly. `layout_search` proposes layouts
among them, and its best few are tried on simulated scans. The winner is mapped with the site's own settings,
which gives the error that is reported. For a target error, each count is guessed from the last one's result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count as count_from
from typing import NamedTuple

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
from localize.simulation import spread_out
from raytrace.maps.grid import empty_map, grid_points_m
from raytrace.maps.mapfile import Cell
from scenes._support.arrays import Floats, as_points
from scenes._support.errors import InputError
from scenes._support.files import PathLike
from scenes._support.names import name_key
from scenes._support.progress import Progress
from scenes.building import positions
from scenes.building.floors import under_ceilings_m
from scenes.radio.access_points import AccessPoint
from scenes.radio.antenna_files import parse_antenna
from scenes.site.model import Site
from scenes.site.stations import free_space, random_stations
from scenes.tables.reader import read_table

MAX_CANDIDATES = 2000
# More candidates and more cells give a slightly better layout, and tracing takes longer in step with each.
CANDIDATE_AREA_M2 = 5.0  # Of floor for each candidate, which puts one or more in every room.
USUAL_CANDIDATES = (60, 400)  # The fewest and the most, unless the user gives a number.
CANDIDATES_PER_AP = 4  # At least, where the count is given, so that the search has a choice.
PLACES = (500, 4000)  # The fewest and the most cells of the grid that candidates are traced to.
PLACES_PER_CANDIDATE = 5  # Between those limits.
WALL_CLEARANCE_M = 0.2  # Room for the AP's housing.
# Unless the site states its paths, candidates are traced with these alone. On generated offices that is many
# times quicker than counting all the power, and the layouts are as good. The winner is traced in full.
_CANDIDATE_PATHS = {"reflections": 2, "diffracted_reflections": 0}
_FAR_OFF = 1.3  # A rough map's error must be this many times a target before that is refused unseen.
FINALISTS = 6  # The search's score only approximates the error, so its best layouts are all tried.
FINAL_SCANS = 8000  # For each of them. All get the same scans, so small differences show.
JUDGED_SCANS = 30_000  # At most, for the winner. Its mean error is then known to 1%.
LEAST_FIXED = 0.95  # A layout meets a target only if this share of scans gets a fix.
# These three only steer the guesses for a target. They change how many counts are tried, not the answer.
_FIRST_COUNT = 4
_ERROR_EXPONENT = 0.7  # Error falls about as this power of the number of APs.
_MOST_GROWTH = 4.0  # From one count to the next, since a search for too many APs is slow.


class Step(NamedTuple):
    """What a placement is doing, for whoever watches it."""

    words: str
    aps: tuple[AccessPoint, ...] = ()  # The new APs of the layout at hand.
    done: float | None = None  # The share of this step, where it is known.
    is_result: bool = False  # Whether `words` give the error of a finished layout.


@dataclass(frozen=True)
class Placement:
    """The result of `place_aps`. Its `summary` is the `outlook_summary` under the areas' weights."""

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

    Args:
        site: The building and its settings. New APs take after the site's first.
        count: The number of APs to add.
        target_m: In place of `count`, the mean error to meet.
        keep: Whether the site's own APs stay.
        mounts_m: The (n, 3) points where an AP may go.
        candidates: In place of `mounts_m`, how many points to try under the ceiling.
        areas: The parts of the building that count more or less than the rest.
        progress: Is told how far the candidates have been traced.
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


def ceiling_mounts_m(
    site: Site, count: int | None = None, *, least: int = 0, floor: int | None = None
) -> Floats:
    """Points spread evenly under all ceilings or one floor's, out to the corners and clear of the walls."""
    storeys = [storey for storey in site.building.storeys if floor in (None, storey.floor)]
    spaces = [free_space(site, storey) for storey in storeys]
    if count is None:
        usual = np.clip(shapely.area(spaces).sum() / CANDIDATE_AREA_M2, *USUAL_CANDIDATES)
        count = min(max(round(usual), least), MAX_CANDIDATES)
    if not 1 <= count <= MAX_CANDIDATES:
        raise InputError(f"--candidates must be from 1 to {MAX_CANDIDATES}, got {count}")
    chosen = replace(site, building=replace(site.building, storeys=tuple(storeys)))
    points_m, floors = random_stations(chosen, max(40 * count, 4000), np.random.default_rng(0))
    points_m = under_ceilings_m(site.building, points_m)
    is_clear = np.zeros(len(points_m), dtype=bool)
    for storey, space in zip(storeys, spaces, strict=True):
        here = floors == storey.floor
        is_clear[here] = shapely.contains_xy(space.buffer(-WALL_CLEARANCE_M), *points_m[here, :2].T)
    points_m = points_m[is_clear] if is_clear.sum() >= count else points_m
    # Heights are stretched, so that each storey is covered as if it were alone.
    return points_m[spread_out(points_m * (1.0, 1.0, 100.0), count)].round(2)


def read_mounts_m(path: PathLike, site: Site) -> Floats:
    """Read mounting points. One without z is under the ceiling of its floor."""
    table = read_table(path, numeric=positions.COLUMNS)
    points_m = positions.positions_m(table, site.building, site.settings.height_m)
    has_no_z = np.isnan([table.numbers(name, default=np.nan) for name in ("z", "height")]).all(axis=0)
    return np.where(np.reshape(has_no_z, (-1, 1)), under_ceilings_m(site.building, points_m), points_m)


class Placer:
    """Traces an AP at each mount once, when first needed, and then chooses any number of them.

    `watch` is told of every step, several times a second. It can end the work by raising an exception.
    """

    def __init__(
        self,
        site: Site,
        mounts_m: ArrayLike,
        *,
        keep: bool = False,
        areas: Sequence[Area] = (),
        progress: Progress | None = None,
        watch: Callable[[Step], None] = lambda step: None,
    ) -> None:
        if keep:
            site.check_aps()
        self.site = for_planning(site)
        self.areas = areas
        self.progress = progress
        self.watch = watch
        self.kept = site.aps if keep else ()
        self._maps = MapCache()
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
    def _coarse_spacing_m(self) -> float:
        area_m2 = sum(free_space(self.site, storey).area for storey in self.site.building.storeys)
        places = np.clip(PLACES_PER_CANDIDATE * len(self.aps), *PLACES)
        return max(math.sqrt(area_m2 / places), self.site.settings.spacing_m)

    @cached_property
    def traced(self) -> tuple[xr.Dataset, Floats]:
        """The map of all candidates on a coarse grid, and the weights of its free cells."""
        spacing_m = self._coarse_spacing_m
        settings = self.site.settings.updated(spacing_m=spacing_m)
        if settings.reflections is None:
            settings = settings.updated(**_CANDIDATE_PATHS, diffractions=min(settings.diffractions, 1))
        coarse = replace(self.site, aps=self.aps, settings=settings)
        grid = empty_map(coarse, grid_points_m(coarse))
        weights = cell_weights(grid, self.areas)[grid["cell"].to_numpy() == Cell.FREE]
        if not weights.any():
            raise InputError(f"no free cell of a {spacing_m:.2g} m grid has a weight above 0")

        def tell(done: int, total: int) -> None:
            self.watch(Step(f"Tracing {len(self.aps) - len(self.kept)} candidates", done=done / total))
            if self.progress:
                self.progress(done, total)

        return raytrace.trace_map(coarse, progress=tell), weights

    @cached_property
    def _search(self) -> Search:
        def show(layout: Layout) -> None:
            self.watch(Step("Searching", tuple(self.aps[row] for row in layout)))

        radio_map, weights = self.traced
        return Search(
            Fingerprints.from_map(radio_map), weights, len(self.kept), self.site.settings.threads, show
        )

    def _telling(self, words: str, aps: Sequence[AccessPoint]) -> Progress:
        return lambda done, total: self.watch(Step(words, tuple(aps), done / total))

    def choose(self, count: int) -> Site:
        """The site with `count` new APs. The search's best layouts are tried on the same simulated scans."""
        spare = range(len(self.kept), len(self.aps))
        if not 1 <= count <= len(spare):
            raise InputError(f"--count must be from 1 to the {len(spare)} mounting points, got {count}")
        if count == len(spare):
            best = tuple(spare)
        else:
            best = min(self._search.layouts(count, np.random.default_rng(0))[:FINALISTS], key=self._tried_m)
        chosen = sorted((self.aps[row] for row in best), key=lambda ap: ap.position_m[::-1])
        named = [replace(ap, name=name) for ap, name in zip(chosen, free_names(self.kept), strict=False)]
        return replace(self.site, aps=(*self.kept, *named))

    def _tried_m(self, layout: Layout, scans: int = FINAL_SCANS) -> float:
        """A layout's mean error on the coarse grid."""
        radio_map, weights = self.traced
        radio_map = radio_map.isel(ap=[*range(len(self.kept)), *layout])
        nodes = Fingerprints.from_map(radio_map)
        errors_m = simulated_errors_m(
            radio_map,
            nodes,
            by_weight(weights, scans),
            np.random.default_rng(0),
            threads=self.site.settings.threads,
            progress=self._telling("Trying the best layouts", [self.aps[row] for row in layout]),
        )
        # A scan without a fix is as bad as a guess.
        return float(np.nan_to_num(errors_m, nan=np.hypot(*nodes.positions_m.std(axis=0))).mean())

    def place(self, count: int) -> Placement:
        """The best layout found for `count` new APs, with its expected error."""
        return self._judged(self.choose(count))

    def _judged(self, site: Site) -> Placement:
        new = site.aps[len(self.kept) :]
        radio_map = self._maps.trace_map(site, self._telling("Tracing the layout", new))
        scans = min(SCANS_PER_CELL * int((radio_map["cell"] == Cell.FREE).sum()), JUDGED_SCANS)
        progress = self._telling("Locating scans", new)
        outlook = expected_error(radio_map, scans=scans, threads=site.settings.threads, progress=progress)
        placement = Placement(site, outlook, cell_weights(outlook, self.areas))
        words = "{mean_m:.2f} m, and a fix for {fixed:.0%} of scans".format(**placement.summary)
        self.watch(Step(f"{len(new)} new: {words}", new, is_result=True))
        return placement

    def meet(self, target_m: float) -> Placement:
        """The fewest new APs whose mean expected error, on the site's own grid, is at most `target_m`."""
        spare = len(self.aps) - len(self.kept)
        best = None
        too_few = -1 if self.kept else 0
        enough = spare + 1
        count = 0 if self.kept else min(_FIRST_COUNT, spare)
        while enough > too_few + 1:
            placement = self.place(count) if count else self._judged(self.site)
            error_m = placement.summary["mean_m"]
            fixed = placement.summary["fixed"]
            if error_m <= target_m and fixed >= LEAST_FIXED:
                enough = count
                best = placement
            else:
                too_few = count
            growth = max((error_m / target_m) ** (1 / _ERROR_EXPONENT), LEAST_FIXED / fixed) if fixed else 2.0
            if best is None and count < spare and growth * len(placement.site.aps) > len(self.aps):
                # Even all may be too few. That needs no search, so it is found out first.
                self._refuse_if_far_off(target_m)
                count = spare
            else:
                guess = math.ceil(min(growth, _MOST_GROWTH) * len(placement.site.aps)) - len(self.kept)
                count = min(max(guess, too_few + 1), enough - 1)
        if best is None:
            raise self._missed(target_m, f"{error_m:.2f} m and a fix for {fixed:.0%} of scans")
        return best

    def _refuse_if_far_off(self, target_m: float) -> None:
        """A finer grid lessens the error at most in step with its pitch, so the coarse one gives a bound."""
        coarse_m = self._tried_m(tuple(range(len(self.kept), len(self.aps))), FINAL_SCANS // 4)
        least_m = coarse_m * self.site.settings.spacing_m / self._coarse_spacing_m
        if least_m > _FAR_OFF * target_m:
            raise self._missed(target_m, f"{least_m / _FAR_OFF:.2f} m or more")

    def _missed(self, target_m: float, result: str) -> InputError:
        return InputError(
            f"an AP on each of the {len(self.aps) - len(self.kept)} mounting points gives {result}, which"
            f" misses the target of {target_m:g} m; relax it, add mounts or choose a better receiver"
        )


def free_names(aps: Sequence[AccessPoint]) -> Iterator[str]:
    """AP1, AP2, ... without those that are taken."""
    taken = {name_key(ap.name) for ap in aps}
    return (f"AP{number}" for number in count_from(1) if f"ap{number}" not in taken)


def new_ap(site: Site, name: str, position_m: tuple[float, float, float]) -> AccessPoint:
    """An AP with the site's antenna, and the power and the carrier of the site's first."""
    model = site.aps[0] if site.aps else AccessPoint(name, position_m)
    return replace(model, name=name, position_m=position_m, antenna=parse_antenna(site.settings.antenna))
