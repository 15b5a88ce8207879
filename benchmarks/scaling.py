"""How the tracer's time grows with the building, the job and the threads, and what each accelerator saves.

    python -m benchmarks.scaling ../shared [--seed N] [--only large real threads jobs parts]

A heard link is an AP and a cell with at least one path above the power floor.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from benchmarks.imports import PLANS, one_ap_site
from benchmarks.timing import best_s, in_fresh_process, peak_gib, timed
from raytrace.geometry import model_of, voxelise
from scenes import Site, generate_office, load_site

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


def jobs(options: argparse.Namespace) -> None:
    office = load_site("office")
    points = pd.DataFrame(
        np.random.default_rng(options.seed).uniform(0, 28.8, (100, 2)), columns=["x", "y"]
    ).assign(z=1.2)
    one_ap = replace(office, aps=office.aps[:1])
    with tempfile.TemporaryDirectory() as folder:
        points.to_csv(Path(folder) / "100.csv", index=False)
        points[:1].to_csv(Path(folder) / "1.csv", index=False)
        (Path(folder) / "ap.csv").write_text("name,x,y,z\nAP1,{},{},{}\n".format(*one_ap.aps[0].position_m))
        for name, work, line in (
            (
                "One link",
                lambda: raytrace.trace_paths(one_ap, points[:1]),
                "paths --aps ap.csv --points 1.csv",
            ),
            ("100 points, 9 APs", lambda: raytrace.trace_points(office, points), "map --points 100.csv"),
            ("The 0.4 m grid", lambda: raytrace.trace_map(office), "map"),
            ("A 0.1 m grid", lambda: raytrace.trace_map(changed(office, spacing=0.1)), "map --spacing 0.1"),
            (
                "5 reflections",
                lambda: raytrace.trace_map(changed(office, reflections=5)),
                "map --reflections 5",
            ),
        ):
            command = [
                sys.executable,
                "-c",
                "from raytrace.cli import app; app()",
                *line.split(),
                "office",
                "-o",
                "out",
            ]
            _, command_s = timed(subprocess.run, command, cwd=folder, check=True, capture_output=True)
            print(f"{name}: {best_s(work):.3f} s in Python, {command_s:.2f} s as a command")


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
                model.voxels = voxelise(model.geometry(with_edges=False).panels, model.boxes_m, 0.0)
            if without == "AZB":  # No AP is in a band of no height.
                no_band = model.upright_walls(site.building.storeys[0])._replace(high_m=-np.inf)
                model.upright_walls = lambda _, no_band=no_band: no_band
            times_s[without] = timed(raytrace.trace_map, site)[1]
        slower = ", ".join(
            f"{times_s[part] / times_s['nothing']:.2f} without {part}" for part in ("AZB", "SVP")
        )
        print(f"{name}: {times_s['nothing']:.2f} s; times {slower}")


def main() -> None:
    sections = {section.__name__: section for section in (large, real, threads, jobs, parts)}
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
