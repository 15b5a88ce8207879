"""Runs the kernels: a beam tree per AP, then one task per AP and tile of receivers, on all cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np

from raytrace.coefficients import slab_tables
from raytrace.geometry import model_of
from raytrace.kernels import layout
from raytrace.kernels.beams import MAX_SIDES, OUTLINES_SHAPE, grow_tree
from raytrace.kernels.layout import (
    CLUSTER_SIZE,
    NONE,
    SPEED_OF_LIGHT_M_PER_S,
    TILE_SIZE,
    Physics,
    Records,
    Scratch,
    Tree,
)
from raytrace.kernels.results import finish_paths
from raytrace.kernels.tiles import trace_tile
from raytrace.neighbours import compact_order
from raytrace.placement import mount, nudges_m
from scenes.access_points import AccessPoint
from scenes.antennas import POLARISATIONS, Antenna
from scenes.arrays import Floats, Ints
from scenes.commands import Progress
from scenes.errors import InputError
from scenes.site import Site

T = TypeVar("T")

MAX_BEAMS = 4_000_000  # Per AP; about 1 GB.
MAX_TILE_PATHS = 30_000_000  # About 2 GB.
_LEAST_GAIN = 1e-100  # Even with no power cut, a path that carries nothing is no path.
_BEAMS_PER_CALL = 4096  # Kernels cannot be interrupted, so each call is short.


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


@lru_cache(maxsize=64)
def _antenna_record(antenna: Antenna) -> Records:
    record = np.zeros(1, layout.ANTENNA)
    gain = antenna.pattern.gain
    record["axes"], record["has_pattern"] = antenna.axes, gain.size > 1
    record["theta"], record["phi"] = POLARISATIONS[antenna.polarisation]
    if gain.size > 1:
        record["amplitude"] = np.sqrt(gain / gain.max())
    return record


def _grown(array: Records, size: int) -> Records:
    """The array, or a copy with twice the room. Memory that is never touched costs nothing."""
    if len(array) >= size:
        return array
    larger = np.empty(2 * size, array.dtype)
    larger[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # Far faster than field by field.
    return larger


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
        # Smaller tiles are slower, but every thread needs a few.
        size = TILE_SIZE
        while size > 4 * CLUSTER_SIZE and len(site.aps) * len(points_m) < 2 * self.threads * size:
            size //= 2
        order = compact_order(self.points_m, (size, 4 * CLUSTER_SIZE, CLUSTER_SIZE))
        self.tiles = [order[start : start + size] for start in range(0, len(order), size)]
        self._packed = [self._pack_tile(points) for points in self.tiles]
        self._rx_antenna = site.rx_antenna()
        self._stop = threading.Event()
        self._local = threading.local()

    def run(self, reduce: Callable[[TilePaths], T], progress: Progress | None = None) -> Iterator[T]:
        """Reduce each tile's paths on a worker thread, and yield the results AP by AP."""
        aps, total, done = range(len(self.site.aps)), len(self.site.aps) * len(self.tiles), 0
        # Trees are large, so only as many are held as keep the threads busy.
        ahead = 1 + -(-self.threads // max(len(self.tiles), 1))
        pool = ThreadPoolExecutor(self.threads)

        def task(ap: int, source: Future[tuple[Physics, Tree]], tile: int) -> T:
            return reduce(self._trace(ap, *source.result(), tile))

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

    def _physics(self, ap: AccessPoint, nudge_m: Floats) -> Physics:
        settings, frequency_hz = self.site.settings, self.site.frequency_hz(ap)
        wavelength_m = SPEED_OF_LIGHT_M_PER_S / frequency_hz
        peak_gain = ap.antenna.pattern.gain.max() * self._rx_antenna.pattern.gain.max()
        radio = np.zeros(1, layout.RADIO)
        radio["wavenumber_per_m"] = 2.0 * np.pi / wavelength_m
        radio["peak_gain_m2"] = peak_gain * (wavelength_m / (4.0 * np.pi)) ** 2  # Friis (1946)
        radio["near_field_m"] = np.sqrt(peak_gain) * wavelength_m / 2.0
        radio["floor_gain"] = max(10.0 ** ((settings.floor_dbm - ap.power_dbm) / 10.0), _LEAST_GAIN)
        radio["range_ratio"] = 10.0 ** (-settings.dynamic_range_db / 10.0)
        radio["nudge_m"], radio["wall_delay"], radio["prune"] = nudge_m, settings.wall_delay, self.prune
        radio["reflections"], radio["diffractions"] = settings.reflections, settings.diffractions
        radio["diffracted_reflections"] = min(settings.diffracted_reflections, settings.reflections)
        antennas = np.empty(2, layout.ANTENNA)
        antennas[:1], antennas[1:] = _antenna_record(ap.antenna), _antenna_record(self._rx_antenna)
        return Physics(radio, antennas, *slab_tables(self.model.slabs, frequency_hz))

    def _source(self, ap: int) -> tuple[Physics, Tree]:
        (nudge_m,) = nudges_m(self.aps_m[ap : ap + 1], is_ap=True)
        physics = self._physics(self.site.aps[ap], nudge_m)
        tree = Tree(np.zeros(1, layout.BEAM), np.zeros(0, layout.SIDE))
        tree.beams["origin_m"], tree.beams[["gain", "edge_gain"]] = self.aps_m[ap] + nudge_m, 1.0
        tree.beams[["parent", "panel", "edge"]] = NONE
        room = 2 * len(self.geometry.panels) + len(self.geometry.edges) + _BEAMS_PER_CALL
        outlines_m, used, grown = np.empty(OUTLINES_SHAPE), np.array([1, 0]), 0
        while grown < used[0]:
            self._check_stop()
            if used[0] > MAX_BEAMS:
                raise InputError(
                    f"AP {self.site.aps[ap].name!r} has over {MAX_BEAMS:,} beams; lower --reflections"
                    f" (now {self.site.settings.reflections}) or --diffractions, or raise --floor-dbm"
                )
            tree = Tree(_grown(tree.beams, used[0] + room), _grown(tree.sides, used[1] + room * MAX_SIDES))
            grown = grow_tree(self.geometry, physics, tree, outlines_m, used, grown, grown + _BEAMS_PER_CALL)
        return physics, Tree(tree.beams[: used[0]], tree.sides[: used[1]])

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

    def _trace(self, ap: int, physics: Physics, tree: Tree, tile_index: int) -> TilePaths:
        own, points = self._local, self.tiles[tile_index]
        if not hasattr(own, "scratch"):
            panels, legs = len(self.geometry.panels), self.site.settings.reflections + 3
            own.scratch = Scratch(
                np.zeros(1, layout.PACKET),
                np.empty(panels * legs, layout.CROSSING),
                np.zeros(panels + 1, layout.VISIT),
            )
            own.paths = np.empty(256 * TILE_SIZE, layout.PATH)
        tile = self._packed[tile_index].copy()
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
            own.paths = _grown(own.paths, stored[0] + 2 * TILE_SIZE)
            end = min(beam + _BEAMS_PER_CALL, len(tree.beams))
            beam = trace_tile(
                self.geometry, self.model.voxels, physics, tree, tile, own.scratch, own.paths, beam, end
            )
        tile["distances_m"][0, : len(points)] = np.linalg.norm(self.points_m[points] - self.aps_m[ap], axis=1)
        paths = own.paths[: finish_paths(physics.radio, tile, own.paths[: stored[0]])]
        return TilePaths(ap, points, paths, physics, tree, tile, own.scratch)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
