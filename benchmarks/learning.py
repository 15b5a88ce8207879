"""The time to learn from scans without positions, over that of tracing the map and locating them once.

    python -m benchmarks.learning [SITE ...] [--scans 10000] [--profile rssi]

The scans are simulated on the same plan, from APs whose powers are some 4 dB off. Times are CPU seconds.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

import raytrace
from localize import Locator, calibrate
from scenes import load_site
from scenes.site.stations import random_stations


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sites", nargs="*", default=["office"])
    parser.add_argument("--scans", type=int, default=10_000)
    parser.add_argument("--profile", default="rssi")
    arguments = parser.parse_args()
    print("| Site | Trace and locate, s | Learn, s | Ratio | Error before, m | After, m |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.sites:
        rng = np.random.default_rng(0)
        site = load_site(name, profile=arguments.profile)
        truth = replace(
            site, aps=[replace(ap, power_dbm=ap.power_dbm + rng.normal(0.0, 4.0)) for ap in site.aps]
        )
        links = raytrace.trace_points(truth, random_stations(site, arguments.scans, rng)[0])
        scans = raytrace.scan_table(links, rng=rng)
        small = replace(site, settings=site.settings.updated(reflections=0, diffractions=0, spacing=2.0))
        calibrate(small, unsurveyed=scans[:100])  # Loads or compiles the kernels.
        started_s = time.process_time()
        before_m = -Locator().fit(raytrace.trace_map(site)).score(scans)
        once_s = time.process_time() - started_s
        radio_map = calibrate(site, unsurveyed=scans).radio_map
        learn_s = time.process_time() - started_s - once_s
        after_m = -Locator().fit(radio_map).score(scans)
        times = f"{once_s:.1f} | {learn_s:.1f} | {learn_s / once_s:.1f}"
        print(f"| {name} | {times} | {before_m:.2f} | {after_m:.2f} |")


if __name__ == "__main__":
    main()
