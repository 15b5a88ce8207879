"""How many scans a second `localize track MAP -` serves on the office, and whether its memory grows.

    python -m benchmarks.service [--profile ftm80] [--seconds 60] [--tags 200]

The tags each send a scan a second as they walk about, and one of them is replaced each second. The lines are
sent as fast as they are answered. Memory is read from /proc, so it shows on Linux only.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import raytrace
from localize import Fingerprints
from localize.matching.walkways import walkways
from scenes import load_site


def walks(radio_map: object, seconds: int, tags: int, rng: np.random.Generator) -> np.ndarray:
    """The (seconds, tags) nodes of random walks that keep off the walls."""
    steps = walkways(Fingerprints.from_map(radio_map)).lengths_m
    degrees = np.diff(steps.indptr)
    nodes = [rng.choice(np.flatnonzero(degrees), tags)]
    for _ in range(2 * seconds - 1):
        nodes.append(steps.indices[steps.indptr[nodes[-1]] + rng.integers(degrees[nodes[-1]])])
    return np.array(nodes[::2])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--profile", default="rssi")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--tags", type=int, default=200)
    arguments = parser.parse_args()
    tags = arguments.tags
    rng = np.random.default_rng(0)
    site = load_site("office", profile=arguments.profile)
    radio_map = raytrace.trace_map(site)
    points_m = Fingerprints.from_map(radio_map).positions_m[
        walks(radio_map, arguments.seconds, tags, rng).ravel()
    ]
    traced = raytrace.trace_points(site, np.column_stack([points_m, np.full(len(points_m), 1.2)]))
    second, tag = np.divmod(np.arange(len(points_m)), tags)
    scans = raytrace.scan_table(traced).assign(time_s=second, tag=tag + tags * ((second + tag) // tags))
    lines = scans.to_json(orient="records", lines=True).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        raytrace.save_map(radio_map, path := Path(folder) / "map.nc")
        command = [sys.executable, "-c", "from localize.cli import app; app()", "track", path, "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as service:
            serve(service, lines)


def serve(service: subprocess.Popen, lines: list[str]) -> None:
    """Send 50 lines at a time, and report on each sixth of them."""
    for part in np.array_split(np.arange(0, len(lines), 50), 6):
        start_s = time.perf_counter()
        answers = []
        for first in part:
            service.stdin.write("".join(lines[first : first + 50]))
            service.stdin.flush()
            answers += [json.loads(service.stdout.readline()) for _ in lines[first : first + 50]]
        rate = len(answers) / (time.perf_counter() - start_s)
        memory = Path(f"/proc/{service.pid}/statm")
        megabytes = int(memory.read_text().split()[1]) * 4096 / 1e6 if memory.exists() else np.nan
        error_m = np.nanmean([answer.get("error_m", np.nan) for answer in answers])
        print(f"{rate:5.0f} scans a second, {megabytes:.0f} MB, mean error {error_m:.2f} m", flush=True)
    service.stdin.close()


if __name__ == "__main__":
    main()
