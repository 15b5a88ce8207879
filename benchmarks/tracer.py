"""The benchmark job beside Sionna RT: time, first-run compiling, peak memory and path recall.

    python -m benchmarks.tracer [--seed N] [--peer-aps N]

The job is a 28.8 m floor with 9 APs and 72 x 72 cells, at 3 reflections and 30 dB, with every feature. It
runs on the bundled office and on a generated floor. Each side has its own process and empty caches.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import raytrace
from benchmarks.peer import Sionna, matched, path_table
from benchmarks.timing import best_s, in_fresh_process, peak_gib, timed
from raytrace.maps.grid import grid_points_m
from scenes import Site, generate_office, load_site
from scenes._support.arrays import Floats

BATCHES = (32, 128, 512)  # Points per call of the peer


def floors(seed: int) -> dict[str, Site]:
    return {
        "office": load_site("office"),
        "generated": generate_office(28.8, 28.8, np.random.default_rng(seed)),
    }


def variant(site: Site, diffraction: bool) -> Site:
    return replace(site, settings=site.settings.updated(diffractions=int(diffraction)))


def sample(site: Site, seed: int, count: int) -> tuple[Site, Floats]:
    """One AP, and random cells of the grid."""
    rng = np.random.default_rng(seed)
    ap = site.aps[rng.integers(len(site.aps))]
    return replace(site, aps=(ap,)), rng.permutation(grid_points_m(site).reshape(-1, 3))[:count]


def ours(seed: int) -> dict[Any, Any]:
    tiny = load_site("office", spacing=10, reflections=1)
    found: dict[Any, Any] = {
        "compile_s": timed(lambda: raytrace.trace_map(tiny))[1] - timed(raytrace.trace_map, tiny)[1]
    }
    for diffraction in (False, True):
        for name, site in floors(seed).items():
            # A new Building each time, so that merging its geometry is part of the time.
            job = variant(site, diffraction)
            found[name, diffraction] = best_s(
                lambda job=job: raytrace.trace_map(replace(job, building=replace(job.building))), 9.0
            )
        found["peak_gib", diffraction] = peak_gib()
    return found


def peer_maps(seed: int, aps: int) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for name, site in floors(seed).items():
        peer, times_s, gains = Sionna(site), [], []
        peer.place(site.aps[:1])
        found.setdefault("compile_s", timed(peer.gain_map, 1000)[1] - timed(peer.gain_map, 1000)[1])
        for ap in site.aps[:aps]:  # One at a time costs it no time, and takes a ninth of the memory.
            peer.place([ap])
            gain, time_s = timed(peer.gain_map)
            times_s.append(time_s)
            gains.append(gain[0])
        found[name] = np.mean(times_s) * len(site.aps), np.array(gains)
    return found | {"peak_gib": peak_gib()}


def peer_paths(seed: int, diffraction: bool) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for name, whole in floors(seed).items():
        peer, runs = Sionna(whole), []
        for batch in BATCHES:
            site, points_m = sample(whole, seed, batch)
            peer.place(site.aps, points_m)
            table = path_table(peer.solve(diffraction=diffraction))  # Also warms it up.
            runs.append((timed(peer.solve, diffraction=diffraction)[1] / batch, batch, table))
        found[name] = runs
    return found | {"peak_gib": peak_gib()}


def recall(site: Site, points_m: Floats, paths: pd.DataFrame) -> str:
    """The share of an unpruned trace's paths within the cut that are among these."""
    return (
        f"{matched(raytrace.trace_paths(site, points_m, prune=False), paths)['other_db'].notna().mean():.2%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--seed", type=int, default=2027, help="for the generated floor and the sampled links"
    )
    parser.add_argument(
        "--peer-aps", type=int, default=9, help="map only this many APs with Sionna, and scale up"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as caches:
        os.environ.update(NUMBA_CACHE_DIR=caches, HOME=caches)  # Dr.Jit keeps its cache in the home folder.
        mine = in_fresh_process(ours, options.seed)
        maps = in_fresh_process(peer_maps, options.seed, options.peer_aps)
        lists = {flag: in_fresh_process(peer_paths, options.seed, flag) for flag in (False, True)}
        print(f"Compiling: Rayprint {mine['compile_s']:.1f} s, Sionna's map {maps['compile_s']:.1f} s")
        peaks_gib = {
            "Rayprint": mine["peak_gib", False],
            "with diffraction": mine["peak_gib", True],
            "Sionna's map": maps["peak_gib"],
        }
        peaks_gib |= {"its paths": lists[False]["peak_gib"], "its diffracted paths": lists[True]["peak_gib"]}
        print("Peak memory, GiB:", ", ".join(f"{name} {gib:.2f}" for name, gib in peaks_gib.items()))
        for name, site in floors(options.seed).items():
            report(
                name,
                site,
                options.seed,
                mine,
                maps[name],
                {flag: found[name] for flag, found in lists.items()},
            )


def report(
    name: str,
    site: Site,
    seed: int,
    mine: dict[Any, Any],
    peer_map: tuple[float, Floats],
    lists: dict[bool, Any],
) -> None:
    map_s, gains = peer_map
    rssi_dbm = raytrace.trace_map(variant(site, False))["rssi"].to_numpy()[:, 0]
    powers_dbm = np.array([ap.power_dbm for ap in site.aps])[:, None, None]
    gaps_db = (
        powers_dbm[: len(gains)] + 10.0 * np.log10(np.maximum(gains, 1e-30)) - rssi_dbm[: len(gains)]
    ).ravel()
    ours_s = mine[name, False]
    print(f"\n{name}: map in {ours_s:.2f} s, Sionna in {map_s:.0f} s: {map_s / ours_s:.0f} times")
    print(f"  Sionna's power is {np.nanmedian(gaps_db):+.2f} dB from ours at the median")
    for diffraction, runs in lists.items():
        link_s, fastest_s = mine[name, diffraction] / rssi_dbm.size, min(run[0] for run in runs)
        one, points_m = sample(variant(site, diffraction), seed, 512)
        found = recall(one, points_m, raytrace.trace_paths(one, points_m))
        print(f"  Diffraction {diffraction}: {link_s * 1e6:.1f} us a link, recall {found}", end="; ")
        print(f"{mine[name, diffraction]:.2f} s, {fastest_s / link_s:.0f} times PathSolver's best")
        for peer_s, batch, table in runs:
            found = recall(one, points_m[:batch], table)
            print(f"    PathSolver, {batch} points a call: {peer_s * 1e3:.1f} ms a link, recall {found}")


if __name__ == "__main__":
    main()
