"""Real links in a furnished flat, predicted with and without the diffuse tail.

    python -m benchmarks.diffuse ../shared

The default tail has two constants: its decay over the room's mean free path, and the share of free space up
to which it echoes a link. This scores other values beside ours, on the delay profiles of the UWB flat. The
UWB heights are not published, so both ends are put at 1.2 m. Data: M. Kolakowski, "UWB Channel Impulse
Responses Registered in a Furnished Apartment", 2021, doi:10.5281/zenodo.4742391.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from raytrace.physics.diffuse import DECAY_FREE_PATHS, ECHOED_SHARE, Tail
from scenes import AccessPoint, load_site

DECAYS, SHARES = (0.6, DECAY_FREE_PATHS, 1.0), (0.2, ECHOED_SHARE, 1.0)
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
        traced = raytrace.trace_points(site, points_m).sel(ap=self.links["ap"].to_numpy())
        self.links["traced_range_m"] = np.diag(traced["range"])
        self.links["traced_spread_ns"] = np.diag(traced["delay_spread"])
        paths = raytrace.trace_paths(site, points_m)
        self.tails = paths.attrs["tails"]
        self.paths = [
            paths[(paths["ap"] == ap) & (paths["point"] == point)]
            for point, ap in enumerate(self.links["ap"])
        ]

    def predicted(self, decay: float, share: float) -> pd.DataFrame:
        """Each link's profile, at the delays of the measured ones."""
        columns = []
        tails = {
            ap: Tail(time_ns * decay / DECAY_FREE_PATHS, level_db, most_ns2 * share / ECHOED_SHARE)
            for ap, (time_ns, level_db, most_ns2) in self.tails.items()
        }
        for paths in self.paths:
            paths.attrs["tails"] = tails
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
            "the map's, with no window": links["traced_spread_ns"],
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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    shared = parser.parse_args().shared
    flat = UwbFlat(shared / "measured" / "uwb-flat")
    ours = (DECAY_FREE_PATHS, ECHOED_SHARE)
    tried = {tail: flat.errors(tail, ~flat.is_test) for tail in product(DECAYS, SHARES)}
    print("RMS error on training links, by decay and share", pd.DataFrame(tried).T.round(2), sep="\n")
    table = {
        "rays alone": flat.errors((0.0, 0.0), flat.is_test),
        "with the tail": flat.errors(ours, flat.is_test),
    }
    print("\nRMS error on test links", pd.DataFrame(table).round(2), sep="\n")
    print("\nMedians over all UWB links", flat.medians(ours).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
