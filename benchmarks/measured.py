"""Error against survey size on real measurements, for the calibrated trace and for each baseline.

    python -m benchmarks.measured ../shared [--only ble-flat ...] [--sizes 0 30 all] [-o measured]

Surveys are drawn from the training files, and errors are those of the test files. A size is a number of
scans or, for sod-hcxy, of points. Runs into one folder add up, and each redraws the figure.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import raytrace
from benchmarks.baselines import NAMES, Baselines
from benchmarks.measured_sites import MEASURED, measured_site
from localize import (
    Fingerprints,
    Locator,
    Tracker,
    calibrate,
    error_summary,
    read_scans,
    survey_map,
    with_errors,
)
from raytrace.plots.drawing import COLOURS

DRAWS = {  # By survey size.
    "ble-flat": {"0": 1, "10": 10, "30": 10, "100": 3, "all": 1},
    "intel-ftm": {"0": 1, "10": 3, "30": 10, "100": 3, "all": 1},
    "sod-hcxy": {"0": 1, "38": 10, "all": 1},
    "ujiindoorloc": {"all": 1},
}
OURS = "ray traced"


def draw(train: pd.DataFrame, name: str, size: str, seed: int) -> pd.DataFrame:
    if size == "all":
        return train
    units = train.groupby(["x", "y"]).ngroup() if name == "sod-hcxy" else train.index.to_series()
    return train[units.isin(np.random.default_rng(seed).choice(units.unique(), int(size), replace=False))]


def results(shared: Path, name: str, sizes: list[str]) -> Iterator[dict]:
    train, test = (
        read_scans(next((shared / "measured" / name).glob(f"{part}.csv*"))) for part in ("train", "test")
    )

    def errors(method: str, radio_map: object, locator: Locator | None = None, **more: float) -> dict:
        summary = error_summary(with_errors(test, (locator or Locator()).fit(radio_map).locate(test)))
        return {"data": name, "size": size, "seed": seed, "method": method} | summary | more

    if name in MEASURED:
        site, feature = measured_site(shared, name), MEASURED[name][0]
        raytrace.trace_points(site, [site.aps[0].position_m])  # Not to time compiling.
        start_s = time.process_time()
        traced = raytrace.trace_map(site)
        trace_s = time.process_time() - start_s
        baselines = Baselines(site, Fingerprints.from_map(traced), feature)
    draws = [(size, seed) for size in sizes for seed in range(DRAWS[name].get(size, 0))]
    for size, seed in draws:
        scans = None if size == "0" else draw(train, name, size, seed)
        if scans is not None:
            yield errors("survey alone", survey_map(scans))
        if name not in MEASURED:
            continue
        for walls, method in enumerate(NAMES[feature]):
            yield errors(method, baselines.fingerprints(walls=bool(walls), scans=scans))
        start_s = time.process_time()
        radio_map = traced if scans is None else calibrate(site, scans, traced=traced).radio_map
        yield errors(OURS, radio_map, cost_in_maps=1.0 + (time.process_time() - start_s) / trace_s)
        if "log_prior" in radio_map and size == "all":
            yield errors(f"{OURS}, no prior", radio_map.drop_vars("log_prior"))
        if "time_s" in test and size in ("0", "all"):
            yield errors(f"{OURS}, tracked", radio_map, Tracker())
            yield errors(f"{OURS}, tracked live", radio_map, Tracker(smooth=False))


def figure(table: pd.DataFrame) -> Figure:
    names = [name for name in MEASURED if name in set(table["data"])]
    picture = Figure(figsize=(3.8 * len(names), 3.4), layout="constrained")
    for axes, name in zip(picture.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        means_m = table[table["data"] == name].pivot_table("mean_m", "size", "method").reindex(DRAWS[name])
        methods = (OURS, *NAMES[MEASURED[name][0]], "survey alone")
        for method, colour, marker in zip(methods, COLOURS, "os^D", strict=False):
            if method in means_m:
                axes.plot(
                    means_m.index, means_m[method], color=colour, marker=marker, markersize=4, label=method
                )
        unit = "points" if name == "sod-hcxy" else "scans"
        axes.set(title=name, xlabel=f"{unit} surveyed", ylabel="mean error (m)", ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend(frameon=False, fontsize="small")
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="+", choices=DRAWS, default=list(DRAWS))
    parser.add_argument("--sizes", nargs="+", default=["0", "10", "30", "38", "100", "all"])
    parser.add_argument("-o", "--output", type=Path, default=Path("measured"))
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    file, keys = arguments.output / "results.csv", ["data", "size", "method"]
    table = pd.read_csv(file, dtype={"size": str}) if file.exists() else pd.DataFrame()
    for name in arguments.only:
        for row in results(arguments.shared, name, arguments.sizes):
            table = pd.concat([table, pd.DataFrame([row])]).drop_duplicates([*keys, "seed"], keep="last")
            table.to_csv(file, index=False)
    shown = table.columns.intersection(["mean_m", "fixed", "within_radius", "right_floor", "cost_in_maps"])
    summary = table[table["data"].isin(arguments.only)].groupby(keys, sort=False)[shown].mean()
    print(summary.to_string(na_rep="", float_format="{:.3f}".format))
    if table["data"].isin(MEASURED).any():
        raytrace.save_figure(figure(table), arguments.output / "survey-size.png")


if __name__ == "__main__":
    main()
