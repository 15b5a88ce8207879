"""One site traced to one set of points: the tasks, each an AP and a tile, and what one of them does."""

import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cache

import numpy as np

from raytrace.engine.sources import BEAMS_PER_CALL, Source, direct_source, grow_source, grown
from raytrace.engine.tiling import pack_tile, split_into_tiles, start_tile
from raytrace.geometry.model import model_of
from raytrace.geometry.mounting import mount
from raytrace.kernels import layout
from raytrace.kernels.layout import TILE_SIZE, Physics, Records, Scratch, Tree, aligned_zeros
from raytrace.kernels.links import finish_paths
from raytrace.kernels.tiles import trace_tile
from scenes._support.arrays import Floats, Ints
from scenes._support.errors import InputError
from scenes._support.machine import cores
from scenes.building.model import Building, storey_indices
from scenes.radio.access_points import AccessPoint
from scenes.site.model import Site

MAX_DISTANCE_M = 1.5e7  # Farther than the Earth is wide
MAX_TILE_PATHS = 30_000_000  # About 2 GB
_MOST_SCOUTED_TILES = 64


@dataclass(frozen=True)
class TilePaths:
    """The paths from one AP to one tile. Its arrays are reused by the thread's next task."""

    tracer: "Tracer"
    ap: int
    points: Ints  # The rows of the tile's receivers; a path's `point` indexes this.
    paths: Records
    physics: Physics
    tree: Tree
    tile: Records
    scratch: Scratch


class Tracer:
    """Any number of threads may run its tasks. `prune=False` turns every power bound off, as a reference."""

    def __init__(
        self, site: Site, points_m: Floats, *, prune: bool = True, tiles: list[Ints] | None = None
    ) -> None:
        site.check_aps()
        if not len(points_m):
            raise InputError("there are no points to trace to")
        site.assumptions()
        self.site, self.given_points_m, self.prune = site, points_m, prune
        self.model = model_of(site.building)
        self.geometry = self.model.geometry(with_edges=site.settings.diffractions > 0)
        self.threads = site.settings.threads or cores()
        self.aps_m = mount(site.building, site.mounting.positions_m) - self.model.origin_m
        self.points_m = mount(site.building, points_m) - self.model.origin_m
        if (distance_m := np.abs(self.points_m).max()) > MAX_DISTANCE_M:
            raise InputError(f"a point is {distance_m / 1e3:,.0f} km from the building; give it in metres")
        storeys = storey_indices([storey.elevation_m for storey in site.building.storeys], points_m[:, 2])
        self.tiles = tiles or split_into_tiles(self.points_m, storeys, 2.0 * self.threads / len(site.aps))
        self.stop = threading.Event()  # Set it to end the tasks that are running.
        self._packed = [pack_tile(self.points_m[rows]) for rows in self.tiles]
        self._local = threading.local()

    def source(self, ap: int) -> Source:
        """What all tasks of an AP share."""
        direct = direct_source(self.site, self.site.aps[ap], self.aps_m[ap], self.prune)
        if self.prune and len(self.tiles) <= _MOST_SCOUTED_TILES:
            # No link's cut ends below where its direct path puts it, so no weaker beam need be made.
            cuts = [self.trace(ap, direct, tile).tile["cut_gain"].min() for tile in range(len(self.tiles))]
            direct.physics.radio["floor_gain"] = min(cuts)
        return grow_source(self.site, self.site.aps[ap], direct, len(self.points_m), self._check_stop)

    def trace(self, ap: int, source: Source, tile_index: int) -> TilePaths:
        (physics, tree, azb), own, points = source, self._thread_arrays(), self.tiles[tile_index]
        distances_m = np.linalg.norm(self.points_m[points] - self.aps_m[ap], axis=1)
        tile = start_tile(self._packed[tile_index], distances_m, physics.radio[0].floor_gain)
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
        paths = own.paths[: finish_paths(physics.radio, tile, own.paths[: stored[0]])]
        return TilePaths(self, ap, points, paths, physics, tree, tile, own.scratch)

    def _thread_arrays(self) -> threading.local:
        own = self._local
        if not hasattr(own, "scratch"):
            facets, legs = len(self.geometry.facets), self.site.settings.reflections + 3
            own.scratch = Scratch(
                aligned_zeros(1, layout.PACKET),
                aligned_zeros(facets * legs + 1, layout.CROSSING),
                np.zeros(facets + 1, layout.VISIT),
            )
            own.paths = np.empty(256 * len(self.tiles[0]), layout.PATH)
        return own

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise CancelledError


@cache
def load_kernels() -> None:
    """Compile or load the kernels on the calling thread, where Ctrl-C can interrupt that."""
    tracer = Tracer(Site(Building(), (AccessPoint("AP", (0.0, 0.0, 1.0)),)), np.ones((1, 3)))
    tracer.trace(0, tracer.source(0), 0)
