"""How often the 90% radius holds the truth with no survey: on real scans, and on simulated wrong plans.

    python -m benchmarks.radius ../shared --maps maps [--part train] [--simulated]

Maps are traced once, into the folder. `size` is the median radius over the mean error.
"""

import argparse
from pathlib import Path

import pandas as pd
import xarray as xr

import raytrace
from benchmarks.measured_sites import MEASURED, measured_scans, measured_site
from localize import Locator, Tracker, check_scans, error_summary, load_study, run_study, with_errors

SITES = [name for name in MEASURED if name != "mall-wifi"]  # Its APs have no positions.


def parser(description: str) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    found.add_argument("shared", type=Path)
    found.add_argument("--maps", type=Path, default=Path("maps"))
    found.add_argument("--part", choices=["train", "test"], default="test")
    found.add_argument("--only", nargs="+", choices=SITES)
    return found


def traced_map(shared: Path, name: str, folder: Path) -> xr.Dataset:
    if not (path := folder / f"{name}.nc").exists():
        folder.mkdir(parents=True, exist_ok=True)
        raytrace.write_map(measured_site(shared, name), path)
    return raytrace.load_map(path)


def measured(arguments: argparse.Namespace) -> pd.DataFrame:
    rows = []
    for name in arguments.only or SITES:
        radio_map = traced_map(arguments.shared, name, arguments.maps)
        scans = measured_scans(arguments.shared, name, arguments.part)
        methods = {"fix": Locator()}
        if "time_s" in scans:
            methods |= {"track": Tracker(), "track --filter": Tracker(smooth=False)}
        for method, estimator in methods.items():
            fixes = with_errors(scans, estimator.fit(radio_map).locate(check_scans(scans, estimator)))
            summary = error_summary(fixes)
            size = fixes["radius_m"].median() / summary["mean_m"]
            rows.append({"site": name, "method": method} | summary | {"size": size})
    return pd.DataFrame(rows)[["site", "method", "fixed", "mean_m", "within_radius", "size"]]


def simulated() -> pd.DataFrame:
    table = run_study(load_study(Path(__file__).with_name("wrong_plans.toml"))).table
    return table.groupby(["profile", "site"])["within_radius"].agg(["min", "median", "max"]).reset_index()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--simulated", action="store_true")
    arguments = options.parse_args()
    table = simulated() if arguments.simulated else measured(arguments)
    print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
