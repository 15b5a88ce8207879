"""How the tracer's time grows with the building, the job and the threads, and what each accelerator saves.

    python -m benchmarks.scaling ../shared [--seed N] [--only large real threads functions parts]

A heard link is an AP and a cell with at least one path above the power floor.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from benchmarks.imports import PLANS, one_ap_site
from benchmarks.timing import best_s, in_fresh_process, peak_gib, timed
from raytrace.geometry.model import model_of, voxelise
from scenes import AccessPoint, Site, generate_office, load_site
from scenes._support.arrays import Floats

LARGE_SIDE_M = 28.8 * np.sqrt(10.0)


def changed(site: Site, **settings: object) -> Site:
    return replace(site, settings=site.settings.updated(**settings))


def link_us(site: Site) -> float:
    radio_map, time_s = timed(raytrace.trace_map, site)
    return 1e6 * time_s / int((radio_map["path_count"] > 0).sum())


def office_us(diffractions: int) -> float:
    return min(link_us(load_site("office", diffractions=diffractions)) for _ in range(2))


def _large_floor(seed: int, diffractions: int, aps: int) -> str:
    rng, reference_us = np.random.default_rng(seed), office_us(diffractions)
    site = generate_office(LARGE_SIDE_M, LARGE_SIDE_M, rng, diffractions=diffractions)
    chosen = replace(site, aps=tuple(site.aps[ap] for ap in rng.permutation(len(site.aps))[:aps]))
    with tempfile.TemporaryDirectory() as folder:
        _, time_s = timed(raytrace.write_map, chosen, Path(folder) / "map.nc")
        memory_gib = peak_gib()
        time_us = 1e6 * time_s / int((raytrace.load_map(Path(folder) / "map.nc")["path_count"] > 0).sum())
    size = f"{len(chosen.aps)} of {len(site.aps)} APs"
    return f"{size}: {time_us:.1f} us, {time_us / reference_us:.2f} times the office, {memory_gib:.2f} GiB"


def large(options: argparse.Namespace) -> None:
    for diffractions in (0, 1):
        found = in_fresh_process(_large_floor, options.seed, diffractions, options.aps)
        print(f"Ten times the area, --diffractions {diffractions}, per heard link, {found}")


def real(options: argparse.Namespace) -> None:
    reference_us = [office_us(0), office_us(1)]
    for name in ("office-a", "avz"):
        site = one_ap_site(load_site(options.shared / "plans" / PLANS[name]).building)
        for diffractions in (0, 1):
            time_us = link_us(changed(site, spacing=0.4, diffractions=diffractions))
            ratio = time_us / reference_us[diffractions]
            print(f"{name}, --diffractions {diffractions}: {time_us:.0f} us, {ratio:.1f} times the office")


def threads(_: argparse.Namespace) -> None:
    for diffractions in (0, 1):
        sites = [load_site("office", diffractions=diffractions, threads=count) for count in (1, 2)]
        one_s, two_s = (best_s(lambda site=site: raytrace.trace_map(site), 5.0) for site in sites)
        kept_ns = 1e9 * one_s / int(raytrace.trace_map(sites[1])["path_count"].sum())
        print(f"--diffractions {diffractions}: two threads are {one_s / two_s:.2f} times one", end="; ")
        print(f"{kept_ns:.0f} ns of one core per kept path")


def _function_times_s(size: int, rng: np.random.Generator, folder: Path) -> dict[str, float]:
    office = load_site("office")
    one = replace(office, aps=office.aps[4:5])

    def places_m(count: int) -> Floats:
        return rng.uniform((0.0, 0.0, 0.5), (28.8, 28.8, 2.5), (count * size, 3))

    many = replace(office, aps=[AccessPoint(f"AP{i}", tuple(at_m)) for i, at_m in enumerate(places_m(20))])
    paths = raytrace.trace_paths(one, places_m(1000))
    grid = changed(one, spacing=0.4 / np.sqrt(size))
    radio_map, scattered_m, listed_m = raytrace.trace_map(grid), places_m(10_000), places_m(1000)
    work = {
        "trace_points, 10,000 scattered points": lambda: raytrace.trace_points(one, scattered_m),
        "trace_points, one point and 20 APs": lambda: raytrace.trace_points(many, listed_m[:1]),
        "trace_map, 5,184 cells": lambda: raytrace.trace_map(grid),
        "write_map, the same": lambda: raytrace.write_map(grid, folder / "map.nc"),
        "map_figure of it, saved": lambda: raytrace.save_figure(
            raytrace.map_figure(radio_map), folder / "map.png"
        ),
        "trace_paths, 1,000 points": lambda: raytrace.trace_paths(one, listed_m),
        "the same with vertices": lambda: raytrace.trace_paths(one, listed_m, vertices=True),
        "their frequency_response, 64 subcarriers": lambda: raytrace.frequency_response(
            paths, raytrace.ofdm_offsets_hz()
        ),
        "their impulse_response, 80 MHz": lambda: raytrace.impulse_response(paths, 80e6),
    }
    return {name: best_s(call) for name, call in work.items()}


def functions(options: argparse.Namespace) -> None:
    """In the office, with one AP unless stated: seconds at the usual size, and at ten times that."""
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(options.seed)
        table = {f"x {size}": _function_times_s(size, rng, Path(folder)) for size in (1, 10)}
    print(pd.DataFrame(table).round(2))


def parts(options: argparse.Namespace) -> None:
    large_floor = generate_office(
        LARGE_SIDE_M, LARGE_SIDE_M, np.random.default_rng(options.seed), spacing=0.8
    )
    for name, whole in (
        ("office", load_site("office")),
        ("large floor, one AP", replace(large_floor, aps=large_floor.aps[:1])),
    ):
        times_s = {}
        for without in ("nothing", "AZB", "SVP"):
            site = replace(changed(whole, diffractions=0), building=replace(whole.building))
            model = model_of(site.building)
            if without == "SVP":  # One voxel holds every panel.
                model.voxels = voxelise(model.geometry(with_edges=False).facets, model.boxes_m, 0.0)
            if without == "AZB":  # No AP is in a band of no height.
                no_heights = model.plan_walls(site.building.storeys[0])._replace(high_m=-np.inf)
                model.plan_walls = lambda _, no_heights=no_heights: no_heights
            times_s[without] = timed(raytrace.trace_map, site)[1]
        slower = ", ".join(
            f"{times_s[part] / times_s['nothing']:.2f} without {part}" for part in ("AZB", "SVP")
        )
        print(f"{name}: {times_s['nothing']:.2f} s; times {slower}")


def main() -> None:
    sections = {section.__name__: section for section in (large, real, threads, functions, parts)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path, help="the folder that holds plans/")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--aps", type=int, default=8, help="how many of the large floor's APs to trace")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    options = parser.parse_args()
    raytrace.trace_map(load_site("office", spacing=10))
    for name in options.only:
        sections[name](options)


if __name__ == "__main__":
    main()
