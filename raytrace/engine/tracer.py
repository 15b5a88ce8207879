"""One site traced to one set of points: the tasks, each an AP and a tile, and what one of them does.

There are two ways to a link's paths. Launched rays estimate all of its power, and point out the few routes
that are worth solving exactly. The beam tree lists every path up to a depth. A map takes the first, an
explicit `--reflections` the second, and a path list both, so that it can say how much it leaves out.
"""

import threading
from collections.abc import Hashable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raytrace.engine.launcher import RayField, launch_rays
from raytrace.engine.solver import Estimate, RouteSolver
from raytrace.engine.sources import BEAMS_PER_CALL, LEAST_GAIN, Source, direct_source, grow_source, radio_at
from raytrace.engine.tails import ap_tails
from raytrace.engine.tiling import pack_tile, split_into_tiles, start_tile
from raytrace.geometry.lattice import are_inside
from raytrace.geometry.model import model_of
from raytrace.geometry.mounting import mount
from raytrace.kernels import layout
from raytrace.kernels.layout import (
    MAX_STEPS,
    SPEED_OF_LIGHT_M_PER_S,
    TILE_SIZE,
    Physics,
    Records,
    Scratch,
    Tree,
    aligned_zeros,
    grown,
)
from raytrace.kernels.links import finish_paths, sum_links
from raytrace.kernels.rays.records import Lattice
from raytrace.kernels.tiles import trace_tile
from raytrace.physics.rest import Rest, rest_of
from scenes._support.arrays import Floats, Ints
from scenes._support.errors import InputError
from scenes._support.machine import cores
from scenes.building.model import storey_indices
from scenes.site.model import Site

MAX_DISTANCE_M = 1.5e7  # Farther than the Earth is wide
MAX_TILE_PATHS = 30_000_000  # About 2 GB
_MOST_SCOUTED_TILES = 64
_MOST_CROSSINGS = 100_000  # Of one path that was launched, where there are facets enough for more
_SAME_PATH = 1.0 - 1e-6  # Two solutions of one path agree better than this in power.


@dataclass(frozen=True)
class TilePaths:
    """The paths from one AP to one tile. Its arrays are reused by the thread's next task."""

    tracer: "Tracer"
    ap: int
    points: Ints  # The rows of the tile's receivers; a path's `point` indexes this.
    paths: Records
    links: Records  # One LINK per receiver: the sums over its `paths`
    rest: Rest  # What arrives beside those
    physics: Physics
    tree: Tree
    tile: Records
    scratch: Scratch


class Emitter(NamedTuple):
    """What all tasks of an AP share."""

    physics: Physics
    root: Records  # Its own beam
    rays: RayField | None
    listing: Source | None


class Tracer:
    """Any number of threads may run its tasks.

    `lists` asks for every path up to the settings' depth, where the chief ones would do for a map.
    `prune=False` turns the tree's power bounds off, as a reference.
    """

    def __init__(
        self,
        site: Site,
        points_m: Floats,
        *,
        lists: bool = False,
        prune: bool = True,
        tiles: list[Ints] | None = None,
    ) -> None:
        site.check_aps()
        if not len(points_m):
            raise InputError("there are no points to trace to")
        site.assumptions()
        self.site, self.given_points_m = site, points_m
        self.lists, self.prune = lists, prune
        settings = site.settings
        self.model = model_of(site.building)
        self.geometry = self.model.geometry(with_edges=settings.diffractions > 0)
        self.threads = settings.threads or cores()
        self.aps_m = mount(site.building, site.mounting.positions_m) - self.model.origin_m
        self.points_m = mount(site.building, points_m) - self.model.origin_m
        if (distance_m := np.abs(self.points_m).max()) > MAX_DISTANCE_M:
            raise InputError(f"a point is {distance_m / 1e3:,.0f} km from the building; give it in metres")
        # Rays are added up only inside the building's box. Points beyond it get the listed paths.
        hears_rays = are_inside(self.model.lattice_grid, self.points_m) & (settings.reflections is None)
        storeys = storey_indices([storey.elevation_m for storey in site.building.storeys], points_m[:, 2])
        self.tiles = tiles or [
            rows[tile]
            for rows in (np.flatnonzero(hears_rays), np.flatnonzero(~hears_rays))
            if len(rows)
            for tile in split_into_tiles(
                self.points_m[rows], storeys[rows], 2.0 * self.threads / len(site.aps)
            )
        ]
        self._hears_rays = np.array([hears_rays[rows[0]] for rows in self.tiles])
        # Rays diffract once, so paths over two edges come from the tree.
        self._is_listed = ~self._hears_rays | lists | (settings.diffractions > 1)
        self.launches, self.grows_trees = bool(self._hears_rays.any()), bool(self._is_listed.any())
        self.tails = ap_tails(site)
        self.stop = threading.Event()  # Set it to end the tasks that are running.
        self._packed = [pack_tile(self.points_m[rows]) for rows in self.tiles]
        self._local = threading.local()

    def lattice(self) -> Lattice:
        return self.model.lattice(with_edges=self.site.settings.diffractions > 0)

    def radio_key(self, ap: int) -> Hashable:
        """Equal for APs whose results are: radios of one box, or the networks of one radio."""
        radio = self.site.aps[ap]
        return tuple(self.aps_m[ap]), self.site.frequency_hz(radio), radio.power_dbm, radio.antenna

    def source(self, ap: int) -> Emitter:
        physics, root = radio_at(self.site, self.site.aps[ap], self.aps_m[ap], self.prune)
        rays = None
        if self.launches:
            rays = launch_rays(self.geometry, self.lattice(), physics, root["origin_m"][0], self._check_stop)
        return Emitter(physics, root, rays, self._grow_tree(ap, physics, root) if self.grows_trees else None)

    def trace(self, ap: int, source: Emitter, tile_index: int) -> TilePaths:
        points, own, radio = self.tiles[tile_index], self.thread_arrays(), source.physics.radio
        tree, whole, guided = Tree(source.root, np.zeros(0, layout.SIDE)), None, np.zeros(0, layout.PATH)
        cut_gain = np.full(len(points), radio[0].floor_gain)
        if source.rays and self._hears_rays[tile_index]:
            tile = self.start_tile(ap, tile_index, LEAST_GAIN)
            estimate = own.solver.estimate(source.physics, source.root, source.rays, tile)
            whole = estimate.sums / SPEED_OF_LIGHT_M_PER_S ** np.arange(3.0)[:, None]
            tile["cut_gain"][0, : len(points)][whole[0] < radio[0].floor_gain] = np.inf
            paths = guided = estimate.paths[: finish_paths(radio, tile, estimate.paths)]
            tree = tree._replace(beams=estimate.beams)
            if self._is_listed[tile_index]:
                self._raise_cuts(cut_gain, estimate._replace(paths=guided), radio[0])
        if source.listing and self._is_listed[tile_index]:
            tile = self.start_tile(
                ap, tile_index, np.maximum(cut_gain, source.listing.physics.radio[0].floor_gain)
            )
            paths, listed_tree = self.list_paths(ap, source.listing, tile), source.listing.tree
            if whole is not None and radio[0].diffractions > 1:
                whole += _moments(
                    _sum_links(tile, paths[listed_tree.beams["diffractions"][paths["beam"]] > 1])
                )
            # A link that only deeper paths reach lists the chief ones of those.
            deeper = (
                guided[np.bincount(paths["point"], minlength=len(points))[guided["point"]] == 0]
                if len(guided)
                else guided
            )
            if len(deeper):
                listed_tree = listed_tree._replace(beams=_joined(listed_tree.beams, tree.beams))
                deeper["beam"] += len(source.listing.tree.beams) * (deeper["beam"] > 0).astype(np.uint32)
                paths = np.concatenate([paths, deeper])
            tree = listed_tree
        links = _sum_links(tile, paths)
        rest = Rest(*np.zeros((3, len(points))))
        if whole is not None:
            is_heard = links["count"] > 0
            straight_s = tile["distances_m"][0, : len(points)] / SPEED_OF_LIGHT_M_PER_S
            rest = rest_of(
                whole * is_heard, _moments(links), np.where(is_heard, links["first_s"], 0.0), straight_s
            )
        return TilePaths(self, ap, points, paths, links, rest, source.physics, tree, tile, own.scratch)

    def start_tile(self, ap: int, tile_index: int, cut_gain: Floats | float) -> Records:
        distances_m = np.linalg.norm(self.points_m[self.tiles[tile_index]] - self.aps_m[ap], axis=1)
        return start_tile(self._packed[tile_index], distances_m, cut_gain)

    @staticmethod
    def _raise_cuts(cut_gain: Floats, estimate: Estimate, radio: layout.Record) -> None:
        """A solved path that the tree will list too tells early how weak a path can be left out."""
        beams = estimate.beams[["reflections", "diffractions"]][estimate.paths["beam"]]
        depth = np.where(beams["diffractions"] > 0, radio.diffracted_reflections, radio.reflections)
        paths = estimate.paths[beams["reflections"] <= depth]
        np.maximum.at(
            cut_gain, paths["point"], np.abs(paths["amplitude"]) ** 2 * radio.range_ratio * _SAME_PATH
        )

    def _grow_tree(self, ap: int, physics: Physics, root: Records) -> Source:
        direct = direct_source(self.site, self.site.aps[ap], physics, root)
        listed = np.flatnonzero(self._is_listed).tolist()
        if self.prune and len(listed) <= _MOST_SCOUTED_TILES:
            # No link's cut ends below where its direct path puts it, so no weaker beam need be made.
            tiles = [self.start_tile(ap, index, physics.radio[0].floor_gain) for index in listed]
            for tile in tiles:
                self.list_paths(ap, direct, tile)
            direct.physics.radio["floor_gain"] = min(tile["cut_gain"].min() for tile in tiles)
        receivers = sum(len(self.tiles[index]) for index in listed)
        return grow_source(self.site, self.site.aps[ap], direct, receivers, self._check_stop)

    def list_paths(self, ap: int, source: Source, tile: Records) -> Records:
        (physics, tree, azb), own = source, self.thread_arrays()
        stored = own.scratch.packet["paths"]
        stored[0], beam = 0, 0
        while beam < len(tree.beams):
            self._check_stop()
            if stored[0] > MAX_TILE_PATHS:
                raise InputError(
                    f"AP {self.site.aps[ap].name!r} has over {MAX_TILE_PATHS // tile['count'][0]:,} paths per"
                    " receiver; lower --dynamic-range, --reflections or --diffractions"
                )
            own.paths = grown(own.paths, stored[0], 2 * TILE_SIZE)
            end = min(beam + BEAMS_PER_CALL, len(tree.beams))
            beam = trace_tile(
                self.geometry, self.model.voxels, physics, tree, azb, tile, own.scratch, own.paths, beam, end
            )
        return own.paths[: finish_paths(physics.radio, tile, own.paths[: stored[0]])]

    def thread_arrays(self) -> threading.local:
        own = self._local
        if not hasattr(own, "scratch"):
            facets = len(self.geometry.facets)
            crossings = facets * (self.site.settings.listed_reflections + 3)
            if self.launches:
                crossings = max(crossings, min(facets * (MAX_STEPS + 1), _MOST_CROSSINGS))
            own.scratch = Scratch(
                aligned_zeros(1, layout.PACKET),
                aligned_zeros(crossings + 1, layout.CROSSING),
                np.zeros(facets + 1, layout.VISIT),
            )
            own.paths = np.empty(256 * len(self.tiles[0]), layout.PATH)
            own.solver = RouteSolver(self.geometry, self.model.voxels, own.scratch)
        return own

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise CancelledError


def _sum_links(tile: Records, paths: Records) -> Records:
    links = np.zeros(tile["count"][0], layout.LINK)
    links["first_s"] = links["second_s"] = np.inf
    sum_links(tile, paths, links)
    return links


def _moments(links: Records) -> Floats:
    return np.array([links["gain"], links["gain_delay_s"], links["gain_delay_s2"]])


def _joined(beams: Records, others: Records) -> Records:
    """One tree from two that start with the same beam."""
    joined = np.concatenate([beams, others])
    parents = joined["parent"][len(beams) :]
    parents[parents > 0] += len(beams)
    return joined
