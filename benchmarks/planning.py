"""Expected error against simulated scans, placement against grids and random layouts, and the page's speed.

python -m benchmarks.planning [expect] [place] [drag] [--shared FOLDER]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from benchmarks.timing import timed
from localize import Locator, expected_error
from localize.planning.placement import Placer, ceiling_mounts_m
from localize.simulation import ceiling_aps
from raytrace.maps.mapfile import Cell
from scenes import AccessPoint, Site, generate_office, load_site
from scenes.building.floors import under_ceilings_m
from scenes.site.stations import random_stations

STATIONS, REPEATS = 2000, 8
BLOCK_M = 4.8
FLOORS = ((28.8, 14.4, 11), (24.0, 24.0, 12), (38.4, 14.4, 13))  # Width, depth and seed
GRIDS = {4: ((2, 2), (4, 1)), 6: ((3, 2), (6, 1)), 9: ((3, 3),)}
RANDOM_LAYOUTS = 15
LARGE_SITE_APS = 12
DRAG_PAUSE_S = 1.0
# The page marks each drop, and each map that it paints. A map names the site that it is of.
WATCH_FOR_MAP = """void (window.firstMap = new Promise(done => {
    let dropped;
    const observer = new PerformanceObserver(marks => {
        for (const mark of marks.getEntries()) {
            if (mark.name === "dropped") dropped = mark;
            else if (dropped && mark.detail !== before) {
                observer.disconnect();
                return done(mark.startTime - dropped.startTime);
            }
        }
    });
    const before = parts.heat.site;
    observer.observe({type: "mark"});
}))"""


def fresh_errors(radio_map, stations, repeats=REPEATS):
    """Scans from stations traced where they stand, off the map's grid."""
    rng = np.random.default_rng(1)
    scans = pd.concat([raytrace.scan_table(stations, rng=rng) for _ in range(repeats)], ignore_index=True)
    misses_m = Locator().fit(radio_map).predict(scans) - scans[["x", "y"]].to_numpy()
    return scans[["x", "y"]].assign(error_m=np.hypot(*misses_m.T))


def expectations():
    for name in ("office", "polytechnic"):
        for profile in ("rssi", "ftm80"):
            site = load_site(name, profile=profile)
            radio_map = raytrace.trace_map(site)
            outlook, seconds = timed(expected_error, radio_map)
            points_m, _ = random_stations(site, STATIONS, np.random.default_rng(2))
            errors = fresh_errors(radio_map, raytrace.trace_points(site, points_m))
            cells = outlook["expected_error"].where(outlook["cell"] == Cell.FREE).to_dataframe().reset_index()
            expected_m, found_m = (
                table.groupby([table["x"] // BLOCK_M, table["y"] // BLOCK_M])[column].agg(["mean", "count"])
                for table, column in ((cells, "expected_error"), (errors, "error_m"))
            )
            gaps = (
                (expected_m["mean"] / found_m["mean"][found_m["count"] >= 25 * REPEATS] - 1.0).abs().dropna()
            )
            yield {
                "site": name,
                "profile": profile,
                "expected_m": cells["expected_error"].mean(),
                "simulated_m": errors["error_m"].mean(),
                "median_block_gap": gaps.median(),
                "blocks_within_15%": (gaps <= 0.15).mean(),
                "seconds": seconds,
            }


def grid_aps(site: Site, columns: int, rows: int):
    width_m, depth_m, _ = site.building.extent_m
    z_m = under_ceilings_m(site.building, (1.0, 1.0, 0.0))[0, 2]
    return tuple(
        AccessPoint(f"AP{i}-{j}", ((i + 0.5) * width_m / columns, (j + 0.5) * depth_m / rows, z_m))
        for i in range(columns)
        for j in range(rows)
    )


def mean_errors_m(site: Site, layouts, points_m):
    """Each AP is traced once, however many layouts have it."""
    spots_m = dict.fromkeys(ap.position_m for layout in layouts for ap in layout)
    whole = replace(site, aps=tuple(AccessPoint(str(spot_m), spot_m) for spot_m in spots_m))
    radio_map, stations = raytrace.trace_map(whole), raytrace.trace_points(whole, points_m)
    names = ([str(ap.position_m) for ap in layout] for layout in layouts)
    return [
        fresh_errors(radio_map.sel(ap=some), stations.sel(ap=some), 4)["error_m"].mean() for some in names
    ]


def placements():
    for width_m, depth_m, seed in FLOORS:
        rng = np.random.default_rng(seed)
        site = generate_office(width_m, depth_m, rng, profile="rssi")
        points_m, _ = random_stations(site, STATIONS, rng)
        placer = Placer(site, ceiling_mounts_m(site))
        _, tracing_s = timed(getattr, placer, "traced")
        pool = ceiling_aps(site, 36, rng, even=False)
        layouts, searches_s = {}, {}
        for count, shapes in GRIDS.items():
            placed, searches_s[count] = timed(placer.choose, count)
            layouts[count, "placed", 0] = placed.aps
            layouts |= {(count, "grid", i): grid_aps(site, *shape) for i, shape in enumerate(shapes)}
            for draw in range(RANDOM_LAYOUTS):
                layouts[count, "random", draw] = [
                    pool[i] for i in rng.choice(len(pool), count, replace=False)
                ]
        errors_m = pd.Series(dict(zip(layouts, mean_errors_m(site, layouts.values(), points_m), strict=True)))
        for count in GRIDS:
            placed_m = errors_m[count, "placed", 0]
            yield {
                "floor": f"{width_m:g} x {depth_m:g} m",
                "aps": count,
                "placed_m": placed_m,
                "less_than_best_grid": 1.0 - placed_m / errors_m[count]["grid"].min(),
                "less_than_random": 1.0 - placed_m / errors_m[count]["random"].median(),
                "tracing_s": tracing_s,
                "search_over_tracing": searches_s[count] / tracing_s,
            }


def drags(shared):
    """From letting go of an AP to the first new map on the page, and to the finished one."""
    from tests.localize.planning.app.browser import chromium, opened

    sites = {"office": load_site("office")}
    if shared:
        site = load_site(shared / "plans/ifc/office-a/Office_A_20110811.ifc")
        aps = ceiling_aps(site, LARGE_SITE_APS, np.random.default_rng(0), even=True)
        sites["office-a"] = replace(site, aps=aps)
    with chromium(1920, 1080) as driver, tempfile.TemporaryDirectory() as folder:
        for name, site in sites.items():
            with opened(driver, site, Path(folder, "site.toml")) as page:
                page.until("parts.mapping?.words == 'Refining' || parts.figures.is_final")
                # Each drag but the first interrupts the refining of the last, as a designer's would.
                firsts_s = [first_map_s(page, ap["at"]) for ap in page.js("parts.aps")]
                _, rest_s = timed(page.settle)
            yield {
                "site": name,
                "drags": len(firsts_s),
                "first_map_median_s": np.median(firsts_s),
                "first_map_longest_s": max(firsts_s),
                "finished_map_s": DRAG_PAUSE_S + firsts_s[-1] + rest_s,
            }


def first_map_s(page, at_m):
    """By the browser's own clock, to the painting of a map that arrived after the move was made."""
    page.js(WATCH_FOR_MAP)
    page.drag(at_m, np.add(at_m, (1.3, 0.7)))
    seconds = page.js("window.firstMap") / 1e3
    time.sleep(DRAG_PAUSE_S)
    return seconds


PARTS = {"expect": expectations, "place": placements, "drag": drags}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--shared", type=Path, help="The folder with plans/, to drag in office-a too.")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        table = pd.DataFrame(drags(arguments.shared) if part == "drag" else PARTS[part]())
        print(table.to_string(index=False, float_format="{:.3f}".format), end="\n\n")
