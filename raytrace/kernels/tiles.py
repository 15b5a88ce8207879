"""The unit of work: one AP's beams against one tile of receivers.

Bounds reject the tile, then clusters, then receivers. They only save time: every path that reaches its
link's final cut is stored, in the order of the beams, whatever else is in the tile.
"""

import numpy as np

from raytrace.jit import device, kernel, unsigned
from raytrace.kernels.beams import least_length_m, may_reach_box
from raytrace.kernels.edge_bounds import MOST_EDGE_GAIN, diffraction_bound, last_edge, region
from raytrace.kernels.fields import store_paths
from raytrace.kernels.layout import (
    CLUSTER_SIZE,
    PACKET_SIZE,
    TILE_CLUSTERS,
    Geometry,
    Physics,
    Record,
    Records,
    Scratch,
    Tree,
    Voxels,
)
from raytrace.kernels.packets import load_receivers
from raytrace.kernels.routes import drop_weak_paths, find_corners, load_route
from raytrace.kernels.svp import find_crossings
from raytrace.kernels.vectors import column, dot, minus, norm, reach, smaller, vector

_UNBOUNDED = 1e100
_BOUND_MARGIN = 1.01  # For the nudges and the tables' interpolation


@device
def _bound_clusters(sides: Records, beam: Record, tile: Record, packet: Record, gain_m2: float) -> None:
    for cluster in range(TILE_CLUSTERS):
        length_m = least_length_m(
            beam, column(tile.cluster_centres_m, cluster), column(tile.cluster_halves_m, cluster)
        )
        packet.cluster_gain[cluster] = gain_m2 / (length_m * length_m)
    for side in sides[beam.first_side : beam.first_side + beam.sides]:
        normal, offset_m = vector(side.normal), side.offset_m
        for cluster in range(TILE_CLUSTERS):
            top_m = dot(normal, column(tile.cluster_centres_m, cluster)) + reach(
                normal, column(tile.cluster_halves_m, cluster)
            )
            packet.cluster_gain[cluster] = smaller(
                packet.cluster_gain[cluster], np.inf if top_m >= offset_m else 0.0
            )


@device
def _take_points(sides: Records, beam: Record, tile: Record, first: int, packet: Record) -> None:
    """Add to the packet the receivers of one cluster that are in the beam and may be strong enough."""
    for side in sides[beam.first_side : beam.first_side + beam.sides]:
        normal, offset_m = vector(side.normal), side.offset_m
        for i in range(CLUSTER_SIZE):
            is_inside = dot(normal, column(tile.points_m, unsigned(first + i))) >= offset_m
            packet.point_gain[i] = smaller(packet.point_gain[i], _UNBOUNDED if is_inside else 0.0)
    count, fresh = packet.count, beam.edge_gain / beam.gain  # Each path now bounds its own slabs.
    for i in range(CLUSTER_SIZE):
        point = unsigned(first + i)
        packet.point[unsigned(count)], packet.gain[unsigned(count)] = point, fresh * packet.point_gain[i]
        count += packet.point_gain[i] >= tile.cut_gain[point]
    packet.count = count


@device
def _refresh_cuts(tile: Record) -> None:
    tile.least_cut_gain = np.inf
    for cluster in range(TILE_CLUSTERS):
        least = np.inf
        for i in range(CLUSTER_SIZE):
            least = smaller(least, tile.cut_gain[unsigned(cluster * CLUSTER_SIZE + i)])
        tile.cluster_cut_gain[cluster] = least
        tile.least_cut_gain = smaller(tile.least_cut_gain, least)


@kernel
def trace_tile(
    geometry: Geometry,
    voxels: Voxels,
    physics: Physics,
    tree: Tree,
    tiles: Records,
    scratch: Scratch,
    paths: Records,
    first: int,
    end: int,
) -> int:
    """Append the paths of the beams from `first` to `end`. Returns the next beam, early if `paths` fills."""
    tile, packet, radio = tiles[0], scratch.packet[0], physics.radio[0]
    refresh_at = 0
    for index in range(first, end):
        if packet.paths + tile.count >= len(paths):
            return index
        if packet.paths >= refresh_at:  # A stale cut is a lower one, and costs only time.
            _refresh_cuts(tile)
            refresh_at = packet.paths + max(tile.count, packet.paths // 4)
        beam = tree.beams[index]
        gain_m2 = _BOUND_MARGIN * radio.peak_gain_m2 * beam.gain if radio.prune else _UNBOUNDED
        most_m2 = gain_m2 * (MOST_EDGE_GAIN if beam.diffractions else 1.0)
        centre_m, half_m = vector(tile.centre_m), vector(tile.half_m)
        if most_m2 < tile.least_cut_gain * least_length_m(beam, centre_m, half_m) ** 2:
            continue
        if not may_reach_box(tree.sides, beam, centre_m, half_m):
            continue
        _bound_clusters(tree.sides, beam, tile, packet, most_m2)
        if beam.diffractions and radio.prune:
            lit, frame = last_edge(geometry, physics, tree.beams, beam)
            for cluster in range(TILE_CLUSTERS):
                half_m = column(tile.cluster_halves_m, cluster)
                target = region(
                    frame, column(tile.cluster_centres_m, cluster), norm(half_m), reach(frame.z, half_m)
                )
                gain, length_m = diffraction_bound(lit, target)
                packet.cluster_gain[cluster] = smaller(
                    gain_m2 * gain / (length_m * length_m + 1e-30), packet.cluster_gain[cluster]
                )
        load_route(tree.beams, index, packet)
        packet.count = 0
        clusters = (tile.count + CLUSTER_SIZE - 1) // CLUSTER_SIZE
        for cluster in range(clusters):
            if packet.cluster_gain[cluster] >= tile.cluster_cut_gain[cluster]:
                first_point = cluster * CLUSTER_SIZE
                if beam.diffractions and radio.prune:
                    for i in range(CLUSTER_SIZE):
                        target = region(frame, column(tile.points_m, unsigned(first_point + i)), 0.0, 0.0)
                        gain, length_m = diffraction_bound(lit, target)
                        packet.point_gain[i] = gain_m2 * gain / (length_m * length_m + 1e-30)
                else:
                    origin_m = vector(beam.origin_m)
                    for i in range(CLUSTER_SIZE):
                        offset_m = minus(column(tile.points_m, unsigned(first_point + i)), origin_m)
                        packet.point_gain[i] = gain_m2 / (dot(offset_m, offset_m) + 1e-30)
                _take_points(tree.sides, beam, tile, first_point, packet)
            if packet.count > PACKET_SIZE - CLUSTER_SIZE or (packet.count and cluster == clusters - 1):
                load_receivers(tile, packet)
                if find_corners(geometry, physics.bounds, tree.beams, packet):
                    drop_weak_paths(packet)
                    if packet.count and find_crossings(geometry, voxels, physics.bounds, tree.beams, scratch):
                        store_paths(geometry, physics, tree.beams, scratch, tile, paths)
                packet.count = 0
    return end
