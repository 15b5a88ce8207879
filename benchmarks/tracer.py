"""Path lists beside Sionna RT's `PathSolver`: time per link, and the share of the paths that each finds.

    python -m benchmarks.tracer [--seed N]

The job is a 28.8 m floor at 3 reflections and 30 dB: the bundled office and a generated floor. Our time is
that of a whole map of 9 APs and 72 x 72 cells. Each side has its own process.
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import raytrace
from benchmarks.peer import Sionna, matched, path_table
from benchmarks.timing import in_fresh_process, timed
from raytrace.bench.timing import time_map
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
    return replace(site, settings=site.settings.updated(reflections=3, diffractions=int(diffraction)))


def sample(site: Site, seed: int, count: int) -> tuple[Site, Floats]:
    """One AP, and random cells of the grid."""
    rng = np.random.default_rng(seed)
    ap = site.aps[rng.integers(len(site.aps))]
    return replace(site, aps=(ap,)), rng.permutation(grid_points_m(site).reshape(-1, 3))[:count]


def our_link_s(site: Site) -> float:
    return 1e-6 * min(time_map(site)[0]["microseconds_per_link"] for _ in range(2))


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
    return found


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
    seed = parser.parse_args().seed
    for diffraction in (False, True):
        lists = in_fresh_process(peer_paths, seed, diffraction)
        for name, whole in floors(seed).items():
            link_s = our_link_s(variant(whole, diffraction))
            one, points_m = sample(variant(whole, diffraction), seed, max(BATCHES))
            found = recall(one, points_m, raytrace.trace_paths(one, points_m))
            print(f"{name}, diffraction {diffraction}: {link_s * 1e6:.1f} us a link, recall {found}")
            for peer_s, batch, table in lists[name]:
                print(f"  PathSolver, {batch} points a call: {peer_s * 1e3:.1f} ms a link,", end=" ")
                print(f"{peer_s / link_s:,.0f} times ours, recall {recall(one, points_m[:batch], table)}")


if __name__ == "__main__":
    main()
