"""How near traced delay profiles come to measured ones, and whether they tell one real place from another.

    python -m benchmarks.delay_profiles ../shared

Each measured profile is the mean of over a hundred impulse responses of one UWB link in a furnished flat. The
plan has the walls alone, and both ends are put at 1.2 m, since the heights are not published. The default
diffuse tail was chosen on some of these links, so the comparison flatters it.
Data: M. Kolakowski, "UWB Channel Impulse Responses Registered in a Furnished Apartment", 2021,
doi:10.5281/zenodo.4742391.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import localize
import raytrace
from localize.matching.delay_profiles import log_likelihoods
from scenes import AccessPoint, load_site

HEIGHT_M = 1.2
FLOOR_DB = -30.0  # Weaker taps are in the noise of many links.
RING_M = 0.2  # Cells this near to a link's true distance are its rivals.


def rms_db(first_db: np.ndarray, second_db: np.ndarray) -> np.ndarray:
    """Per link, after each profile is scaled to the same power."""
    first, second = (10.0 ** (np.maximum(own, FLOOR_DB) / 10.0) for own in (first_db, second_db))
    ratios = first / first.sum(axis=-1, keepdims=True) / second * second.sum(axis=-1, keepdims=True)
    return np.sqrt(((10.0 * np.log10(ratios)) ** 2).mean(axis=-1))


def compare(
    folder: Path, links: pd.DataFrame, measured_db: np.ndarray, **settings: float
) -> dict[str, float]:
    aps = [
        AccessPoint(ap.name, (ap.x, ap.y, HEIGHT_M)) for ap in pd.read_csv(folder / "aps.csv").itertuples()
    ]
    profile = "uwb,features=range+pdp,fading=0"
    site = load_site(
        folder / "walls.geojson", aps=aps, frequency="uwb2", profile=profile, spacing=0.2, **settings
    )
    nodes = localize.Fingerprints.from_map(raytrace.trace_map(site))
    rows = [nodes.aps.index(name) for name in links["ap"]]
    traced = raytrace.trace_points(site, links[["x", "y"]].assign(z=HEIGHT_M))
    traced_db = traced["faded_pdp"].to_numpy()[rows, np.arange(len(links))]
    beaten = []
    for row, link, own_db, read_db in zip(rows, links.itertuples(), traced_db, measured_db, strict=True):
        distances_m = np.linalg.norm(nodes.positions_m - nodes.ap_positions_m[row], axis=1)
        rivals_db = nodes.delay_profiles.values_db[row, np.abs(distances_m - link.distance_m) < RING_M]
        scores = log_likelihoods(read_db, 10.0 ** (np.vstack([own_db.round(), rivals_db]) / 10.0))
        beaten.append((scores[0] > scores[1:]).mean())
    return {
        "median RMS difference per tap (dB)": np.median(rms_db(traced_db, measured_db)),
        "rivals at the same range that the true place beats": np.mean(beaten),
        "its standard error": pd.Series(beaten).sem(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    folder = parser.parse_args().shared / "measured" / "uwb-flat"
    links, profiles_db = (
        pd.read_csv(folder / "links.csv"),
        pd.read_csv(folder / "pdp.csv", index_col="delay_ns"),
    )
    magnitudes = 10.0 ** (profiles_db[links["link"]].to_numpy().T / 20.0)
    measured_db = raytrace.pdp_from_cir(magnitudes, 0.5, "AP", "uwb").to_numpy()
    table = {
        "default": compare(folder, links, measured_db),
        "no diffuse tail": compare(folder, links, measured_db, reverberation=0),
    }
    print(pd.DataFrame(table).round(2))
    others_db = [np.delete(measured_db, link, axis=0).mean(axis=0) for link in range(len(links))]
    print(
        f"The mean of the other measured links is {np.median(rms_db(np.array(others_db), measured_db)):.2f}"
        " dB away"
    )


if __name__ == "__main__":
    main()
