"""Real links in furnished buildings, predicted with and without the diffuse tail.

    python -m benchmarks.diffuse ../shared

The tail is chosen by the delay profiles of the UWB flat's training links, and then scored on test links there
and in two other buildings. The UWB heights are not published, so both ends are put at 1.2 m.
Data: M. Kolakowski, "UWB Channel Impulse Responses Registered in a Furnished Apartment", 2021,
doi:10.5281/zenodo.4742391.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from benchmarks.measured_sites import measured_site
from localize import read_scans
from localize.scans.table import readings
from scenes import AccessPoint, load_site

REVERBERATIONS_NS, LEVELS_DB = (5, 7, 10, 14, 20), (-6, -3, 0, 3, 6)
HEIGHT_M, BANDWIDTH_HZ = 1.2, 500e6
TEST_TAGS = ("3", "6", "9", "12", "15")
RISE_NS = 1.5  # From the radio's first path to the peak of its pulse, in the shortest training link
WINDOW_DB = 20.0  # The data's own delay figures use the taps within this of the peak.
BIN_EDGES_NS = np.arange(-2.0, 59.0, 5.0)  # Later than this, many profiles are in their noise.


class UwbFlat:
    def __init__(self, folder: Path) -> None:
        self.links = pd.read_csv(folder / "links.csv", index_col="link")
        self.profiles = 10.0 ** (pd.read_csv(folder / "pdp.csv", index_col="delay_ns") / 10.0)
        self.is_test = self.links.index.str.split("-T").str[1].isin(TEST_TAGS)
        anchors = pd.read_csv(folder / "aps.csv").itertuples()
        aps = [AccessPoint(ap.name, (ap.x, ap.y, HEIGHT_M)) for ap in anchors]
        site = load_site(folder / "walls.geojson", aps=aps, frequency="uwb2", profile="uwb")
        points_m = self.links[["x", "y"]].assign(z=HEIGHT_M)
        self.links["traced_range_m"] = np.diag(
            raytrace.trace_points(site, points_m)["range"].sel(ap=self.links["ap"].to_numpy())
        )
        paths = raytrace.trace_paths(site, points_m)
        self.paths = [
            paths[(paths["ap"] == ap) & (paths["point"] == point)]
            for point, ap in enumerate(self.links["ap"])
        ]

    def predicted(self, reverberation_ns: float, diffuse_db: float) -> pd.DataFrame:
        """Each link's profile, at the delays of the measured ones."""
        columns = []
        for paths in self.paths:
            paths.attrs.update(reverberation_ns=reverberation_ns, diffuse_db=diffuse_db)
            delays_ns = paths["delay_ns"].min() + self.profiles.index - RISE_NS
            columns.append(raytrace.power_delay_profile(paths, BANDWIDTH_HZ, delays_ns).sum(["ap", "point"]))
        return pd.DataFrame(np.transpose(columns), self.profiles.index, self.links.index)

    def errors(self, tail: tuple[float, float], chosen: np.ndarray) -> dict[str, float]:
        links, predicted = self.links[chosen], self.predicted(*tail).loc[:, chosen]
        mean_ns, spread_ns = moments_ns(predicted)
        return {
            "UWB profile (dB)": rms(binned_db(predicted) - binned_db(self.profiles[links.index])),
            "UWB delay spread (ns)": rms(spread_ns - links["rms_delay_spread_ns"]),
            "UWB mean delay (ns)": rms(mean_ns - links["mean_delay_ns"]),
        }

    def medians(self, tail: tuple[float, float]) -> pd.DataFrame:
        links = self.links
        columns = {
            "range excess (m)": links["range_m"] - links["distance_m"],
            "traced range excess": links["traced_range_m"] - links["distance_m"],
            "delay spread (ns)": links["rms_delay_spread_ns"],
            "rays alone": moments_ns(self.predicted(0.0, 0.0))[1],
            "with the tail": moments_ns(self.predicted(*tail))[1],
        }
        return pd.DataFrame(columns).groupby(links["label"]).median()


def rms(errors: pd.DataFrame | pd.Series) -> float:
    return float(np.sqrt(np.nanmean(errors**2)))


def binned_db(profiles: pd.DataFrame) -> pd.DataFrame:
    """The share of each link's power in each bin."""
    bins = pd.cut(profiles.index, BIN_EDGES_NS, right=False)
    return 10.0 * np.log10(profiles.groupby(bins, observed=True).sum() / profiles.sum())


def moments_ns(profiles: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    weights = profiles.where(profiles >= profiles.max() * 10.0 ** (-WINDOW_DB / 10.0), 0.0)
    mean_ns, square_ns2 = (weights.T @ profiles.index**order / weights.sum() for order in (1, 2))
    return mean_ns, np.sqrt(square_ns2 - mean_ns**2)


def power_error_db(shared: Path, name: str, tail: tuple[float, float]) -> float:
    """Over the test readings, less each AP's mean error, since what the APs send is not published."""
    site = measured_site(shared, name, reverberation=tail[0], diffuse_db=tail[1])
    scans = read_scans(next((shared / "measured" / name).glob("test.csv*")))
    points_m, point = np.unique(
        scans[["x", "y"]].assign(z=site.settings.height_m), axis=0, return_inverse=True
    )
    traced_dbm = raytrace.trace_points(site, points_m)["rssi"].to_numpy().T[point]
    errors = pd.DataFrame(readings(scans, "rssi", [ap.name for ap in site.aps]) - traced_dbm)
    return rms(errors - errors.mean())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    shared = parser.parse_args().shared
    flat = UwbFlat(shared / "measured" / "uwb-flat")
    best = min(
        product(REVERBERATIONS_NS, LEVELS_DB),
        key=lambda tail: flat.errors(tail, ~flat.is_test)["UWB profile (dB)"],
    )
    print(f"The training links choose --reverberation {best[0]} --diffuse-db {best[1]}\n")
    table = {
        label: flat.errors(tail, flat.is_test)
        | {f"{name} power (dB)": power_error_db(shared, name, tail) for name in ("ble-flat", "sod-hcxy")}
        for label, tail in (("rays alone", (0.0, 0.0)), ("with the tail", best))
    }
    print("RMS error on test links", pd.DataFrame(table).round(2), sep="\n")
    print("\nMedians over all UWB links", flat.medians(best).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
