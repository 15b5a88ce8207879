"""Runs the kernels: a beam tree per AP, then one task per AP and tile of receivers, on all cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from raytrace.geometry import model_of
from raytrace.kernels import layout
from raytrace.kernels.layout import (
    CLUSTER_SIZE,
    TILE_SIZE,
    Physics,
    Records,
    Scratch,
    Tree,
    aligned_zeros,
)
from raytrace.kernels.results import finish_paths
from raytrace.kernels.tiles import trace_tile
from raytrace.neighbours import compact_order
from raytrace.placement import mount, nudges_m
from raytrace.sources import BEAMS_PER_CALL, Source, grown, make_source
from scenes.arrays import Floats, Ints
from scenes.commands import Progress
from scenes.errors import InputError
from scenes.site import Site

T = TypeVar("T")

MAX_DISTANCE_M = 1.5e7  # Farther than the Earth is wide
MAX_TILE_PATHS = 30_000_000  # About 2 GB.


@dataclass(frozen=True)
class TilePaths:
    """The paths from one AP to one tile. Its arrays are reused once the reducer returns."""

    ap: int
    points: Ints  # The rows of the tile's receivers; a path's `point` indexes this.
    paths: Records
    physics: Physics
    tree: Tree
    tile: Records
    scratch: Scratch


class Tracer:
    """Traces one site to one set of points. `prune=False` turns every power bound off, as a reference."""

    def __init__(self, site: Site, points_m: Floats, *, prune: bool = True) -> None:
        if not site.aps:
            raise InputError("the site has no access points; give a table of name,x,y,z with --aps")
        if not len(points_m):
            raise InputError("there are no points to trace to")
        site.assumptions()
        self.site, self.prune = site, prune
        self.model = model_of(site.building)
        self.geometry = self.model.geometry(with_edges=site.settings.diffractions > 0)
        self.threads = site.settings.threads or _cores()
        self.aps_m = mount(site.building, np.array([ap.position_m for ap in site.aps])) - self.model.origin_m
        self.points_m = mount(site.building, points_m) - self.model.origin_m
        if (distance_m := np.abs(self.points_m).max()) > MAX_DISTANCE_M:
            raise InputError(
                f"a point is {distance_m / 1e3:,.0f} km from the building; give points in metres"
            )
        # Smaller tiles are slower, but every thread needs a few.
        size = TILE_SIZE
        while size > 4 * CLUSTER_SIZE and len(site.aps) * len(points_m) < 2 * self.threads * size:
            size //= 2
        order = compact_order(self.points_m, (size, 4 * CLUSTER_SIZE, CLUSTER_SIZE))
        self.tiles = [order[start : start + size] for start in range(0, len(order), size)]
        self._packed = [self._pack_tile(points) for points in self.tiles]
        self._stop = threading.Event()
        self._local = threading.local()

    def run(self, reduce: Callable[[TilePaths], T], progress: Progress | None = None) -> Iterator[T]:
        """Reduce each tile's paths on a worker thread, and yield the results AP by AP."""
        aps, total, done = range(len(self.site.aps)), len(self.site.aps) * len(self.tiles), 0
        # Trees are large, so only as many are held as keep the threads busy.
        ahead = 1 + -(-self.threads // max(len(self.tiles), 1))
        pool = ThreadPoolExecutor(self.threads)

        def task(ap: int, source: Future[Source], tile: int) -> T:
            return reduce(self._trace(ap, source.result(), tile))

        try:
            sources = deque(pool.submit(self._source, ap) for ap in aps[:ahead])
            pending: deque[Future[T]] = deque()
            for ap in aps:
                source = sources.popleft()
                pending += [pool.submit(task, ap, source, tile) for tile in range(len(self.tiles))]
                if ap + ahead < len(aps):
                    sources.append(pool.submit(self._source, ap + ahead))
                while len(pending) > (2 * self.threads if ap + 1 < len(aps) else 0):
                    yield pending.popleft().result()
                    done += 1
                    if progress:
                        progress(done, total)
        finally:
            self._stop.set()
            pool.shutdown(cancel_futures=True)

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise CancelledError

    def _source(self, ap: int) -> Source:
        return make_source(
            self.site, self.site.aps[ap], self.aps_m[ap], len(self.points_m), self.prune, self._check_stop
        )

    def _pack_tile(self, points: Ints) -> Records:
        tile = np.zeros(1, layout.TILE)
        points_m = self.points_m[points]
        tile["count"], tile["nudges_m"][0, : len(points)] = len(points), nudges_m(points_m, is_ap=False)
        padded = np.minimum(np.arange(TILE_SIZE), len(points) - 1)
        tile["points_m"] = (points_m[padded] + tile["nudges_m"][0, padded]).T
        clusters_m = tile["points_m"].reshape(3, -1, CLUSTER_SIZE)
        low_m, high_m = clusters_m.min(axis=2), clusters_m.max(axis=2)
        tile["cluster_centres_m"], tile["cluster_halves_m"] = (low_m + high_m) / 2.0, (high_m - low_m) / 2.0
        low_m, high_m = low_m.min(axis=1), high_m.max(axis=1)
        tile["centre_m"], tile["half_m"], tile["cut_gain"] = (
            (low_m + high_m) / 2.0,
            (high_m - low_m) / 2.0,
            np.inf,
        )
        return tile

    def _trace(self, ap: int, source: Source, tile_index: int) -> TilePaths:
        physics, tree, azb = source
        own, points = self._local, self.tiles[tile_index]
        if not hasattr(own, "scratch"):
            panels, legs = len(self.geometry.panels), self.site.settings.reflections + 3
            own.scratch = Scratch(
                aligned_zeros(1, layout.PACKET),
                aligned_zeros(panels * legs + 1, layout.CROSSING),
                np.zeros(panels + 1, layout.VISIT),
            )
            own.paths = np.empty(256 * TILE_SIZE, layout.PATH)
        tile = aligned_zeros(1, layout.TILE)
        tile[:] = self._packed[tile_index]
        tile["cut_gain"][0, : len(points)] = physics.radio["floor_gain"]
        stored = own.scratch.packet["paths"]
        stored[0], beam = 0, 0
        while beam < len(tree.beams):
            self._check_stop()
            if stored[0] > MAX_TILE_PATHS:
                raise InputError(
                    f"AP {self.site.aps[ap].name!r} has over {MAX_TILE_PATHS // len(points):,} paths per"
                    " receiver; lower --dynamic-range, --reflections or --diffractions"
                )
            own.paths = grown(own.paths, stored[0], 2 * TILE_SIZE)
            end = min(beam + BEAMS_PER_CALL, len(tree.beams))
            beam = trace_tile(
                self.geometry, self.model.voxels, physics, tree, azb, tile, own.scratch, own.paths, beam, end
            )
        tile["distances_m"][0, : len(points)] = np.linalg.norm(self.points_m[points] - self.aps_m[ap], axis=1)
        paths = own.paths[: finish_paths(physics.radio, tile, own.paths[: stored[0]])]
        return TilePaths(ap, points, paths, physics, tree, tile, own.scratch)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
