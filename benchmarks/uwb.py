"""Range excess and RMS delay spread of 36 real UWB links, measured and predicted. Nothing is fitted.

    python -m benchmarks.uwb ../shared

Heights are not published, so both ends are put at 1.2 m. Data: M. Kolakowski, "UWB Channel Impulse Responses
Registered in a Furnished Apartment", 2021, doi:10.5281/zenodo.4742391.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from scenes import AccessPoint, load_site

HEIGHT_M, BANDWIDTH_HZ = 1.2, 500e6
DELAYS_NS = np.arange(-10.0, 150.25, 0.5)  # As in the measured profiles
WINDOW_DB = 20.0


def delay_spread_ns(paths: pd.DataFrame) -> float:
    """As the data's own figure: of the taps within 20 dB of the band-limited profile's peak."""
    profile = (
        raytrace.power_delay_profile(paths, BANDWIDTH_HZ, paths["delay_ns"].min() + DELAYS_NS)
        .to_numpy()
        .ravel()
    )
    weights = np.where(profile >= profile.max() * 10.0 ** (-WINDOW_DB / 10.0), profile, 0.0)
    return float(np.sqrt(np.cov(DELAYS_NS, aweights=weights, ddof=0)))


def predict(folder: Path) -> pd.DataFrame:
    links, anchors = pd.read_csv(folder / "links.csv"), pd.read_csv(folder / "aps.csv", index_col="name")
    site = load_site(folder / "walls.geojson", frequency="uwb2", profile="uwb")
    rows = []
    for link in links.itertuples():
        one = replace(site, aps=(AccessPoint(link.ap, (*anchors.loc[link.ap, ["x", "y"]], HEIGHT_M)),))
        point_m = [(link.x, link.y, HEIGHT_M)]
        range_m = raytrace.trace_points(one, point_m)["range"].item()
        rows.append(
            (
                link.range_m - link.distance_m,
                range_m - link.distance_m,
                link.rms_delay_spread_ns,
                delay_spread_ns(raytrace.trace_paths(one, point_m)),
            )
        )
    columns = pd.MultiIndex.from_product(
        [["range excess (m)", "delay spread (ns)"], ["measured", "predicted"]]
    )
    return pd.DataFrame(rows, pd.MultiIndex.from_frame(links[["label", "link"]]), columns)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path, help="the folder that holds measured/uwb-flat")
    table = predict(parser.parse_args().shared / "measured" / "uwb-flat")
    print(table.sort_index().round(2), "\n\nMedians", table.groupby("label").median().round(2), sep="\n")
    for name in table.columns.levels[0]:
        measured, predicted = table[name]["measured"], table[name]["predicted"]
        error, correlation = (predicted - measured).abs().median(), measured.corr(predicted)
        print(f"{name}: median absolute error {error:.2f}, correlation {correlation:.2f}")


if __name__ == "__main__":
    main()
