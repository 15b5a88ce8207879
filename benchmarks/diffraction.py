"""Diffracted paths against Sionna RT's, one by one, and why they differ.

python -m benchmarks.diffraction
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

import raytrace
from benchmarks.peer import Sionna, matched, path_table
from benchmarks.timing import timed
from raytrace.kernels.layout import SPEED_OF_LIGHT_M_PER_S
from scenes import AccessPoint, Building, Settings, Site, Surface, load_site, parse_slab
from scenes._support.arrays import Floats

NO_CUTS = {"dynamic_range": np.inf, "floor_dbm": -np.inf}
DYNAMIC_RANGE_DB = 30.0
ON_SURFACE_M = 2e-3


def spread(values_db: pd.Series) -> str:
    low_db, median_db, high_db = values_db.quantile([0.1, 0.5, 0.9])
    return f"median {median_db:+.2f} dB, 10 to 90% {low_db:+.2f} to {high_db:+.2f}"


def both(site: Site, points_m: Floats, rays: int) -> tuple[pd.DataFrame, pd.DataFrame, float, float]:
    """Our paths and the peer's, and the time that each took when warm."""
    peer = Sionna(site)
    peer.place(site.aps, points_m)
    theirs, ours = path_table(peer.solve(diffraction=True, rays=rays)), raytrace.trace_paths(site, points_m)
    return (
        ours,
        theirs,
        timed(raytrace.trace_paths, site, points_m)[1],
        timed(peer.solve, diffraction=True, rays=rays)[1],
    )


def half_plane() -> None:
    """A metal half plane, where Sommerfeld's solution says who is right."""
    source_rad, angles_rad = np.radians(56.0), np.radians(np.arange(12.0, 360.0, 10.0))
    angles_rad = angles_rad[
        np.abs(np.cos(angles_rad) + np.cos(source_rad)) > 0.3
    ]  # Away from both boundaries
    screen = Surface.wall((0, 0), (60, 0), parse_slab("metal:0.0001"), bottom_m=-40, top_m=40)
    ap = AccessPoint("AP", (8.0 * np.cos(source_rad), 8.0 * np.sin(source_rad), 0.0))
    points_m = 8.0 * np.column_stack([np.cos(angles_rad), np.sin(angles_rad), np.zeros_like(angles_rad)])
    ours, theirs, *_ = both(Site(Building((screen,)), (ap,), Settings().updated(**NO_CUTS)), points_m, 10**6)
    wavenumber_per_m = 2.0 * np.pi * 2.4e9 / SPEED_OF_LIGHT_M_PER_S
    scale = 1.0 / (2.0 * wavenumber_per_m * 16.0 * np.sqrt(8.0 * np.pi * wavenumber_per_m * 4.0))
    gap_rad, sum_rad = (angles_rad - source_rad) / 2.0, (angles_rad + source_rad) / 2.0
    forms = {
        "Sommerfeld's far field": 1.0 / np.cos(gap_rad) - 1.0 / np.cos(sum_rad),
        "the same with the sign of one face's two terms reversed": np.tan(gap_rad) + np.tan(sum_rad),
    }
    print("Metal half plane, electric field along the edge. Largest difference of the diffracted ray from")
    for name, form in forms.items():
        errors_db = [
            (table["gain_db"] - 20.0 * np.log10(scale * np.abs(form[table["point"]]))).abs().max()
            for table in (paths.query("diffractions == 1 and length_m < 17") for paths in (ours, theirs))
        ]
        print(f"  {name}: Rayprint {errors_db[0]:.2f} dB, Sionna {errors_db[1]:.2f} dB")


def is_on_joint(site: Site, edges_m: Floats) -> np.ndarray:
    """Whether two or more surfaces meet at each place."""
    counts = np.zeros(len(edges_m), int)
    for surface in site.building.surfaces:
        axes = np.linalg.svd(surface.normal[None])[2][1:].T
        is_near = shapely.dwithin(
            shapely.Polygon(surface.outline_m @ axes), shapely.points(edges_m @ axes), ON_SURFACE_M
        )
        is_near &= np.abs((edges_m - surface.outline_m[0]) @ surface.normal) < ON_SURFACE_M
        counts += is_near
    return counts > 1


def office() -> None:
    site = load_site("office", reflections=3, **NO_CUTS)
    site, points_m = (
        replace(site, aps=site.aps[4:5]),
        np.random.default_rng(0).uniform((0, 0, 1.2), (28.8, 28.8, 1.2), (32, 3)),
    )
    ours, theirs, ours_s, theirs_s = both(site, points_m, 10**5)
    print(f"\nOffice, 32 links with no power cut: Rayprint {ours_s:.3f} s, Sionna {theirs_s:.2f} s")
    cut_db = ours.groupby("point")["gain_db"].max() - DYNAMIC_RANGE_DB
    mine, peers = (
        matched(a[a["gain_db"] > a["point"].map(cut_db)], b) for a, b in ((ours, theirs), (theirs, ours))
    )
    peers["gap_db"] = peers["gain_db"] - peers["other_db"]
    print(
        "Within 30 dB. Sionna minus Rayprint with no edge:",
        spread(peers.query("diffractions == 0")["gap_db"]),
    )
    mine, peers = mine.query("diffractions == 1"), peers.query("diffractions == 1")
    extra = peers[peers["gap_db"].isna()]
    on_joint = is_on_joint(site, np.array(list(extra["edge_m"]), dtype=float))
    print(f"Sionna has {len(peers)} diffracted paths:")
    print(f"  {peers['gap_db'].count()} are ours too: {spread(peers['gap_db'])}")
    print(f"  {on_joint.sum()} start on a flat seam or a joint, such as a wall under the ceiling")
    print(f"  {(~on_joint & (extra['reflections'] > 1)).sum()} others have more than one reflection")
    print(f"  {(~on_joint & (extra['reflections'] <= 1)).sum()} are unexplained")
    missed = mine[mine["other_db"].isna()]
    too_deep = missed[["reflections", "transmissions", "diffractions"]].sum(axis=1) > 6
    print(f"Rayprint has {len(mine)}:\n  {mine['other_db'].count()} are Sionna's too")
    print(f"  {too_deep.sum()} are past its depth of 6\n  {(~too_deep).sum()} were missed by its sampling")


if __name__ == "__main__":
    half_plane()
    office()
