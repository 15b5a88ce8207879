"""What furniture gains on measured links, which decides how it is treated by default.

    python -m benchmarks.furniture ../shared

Each way to model the nine pieces in the UWB flat is scored on the training links and on the test links. The
radio's power and its delay in the antennas are not published, so each error is taken about its mean on the
training links. Nor are the heights: both ends are put at 1.2 m.
Data: M. Kolakowski, "UWB Channel Impulse Responses Registered in a Furnished Apartment", 2021,
doi:10.5281/zenodo.4742391.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from benchmarks.diffuse import HEIGHT_M, TEST_TAGS, rms
from scenes import AccessPoint, load_site

SATURATED_DBM = -79.0  # The radio reports no more than about this.
MODELS = {
    "solid wood (the default)": {},
    "hollow wood": {"furniture": "wood:0.02"},
    "10 dB/m": {"furniture": "10dB/m"},
    "solid wood, mirrors of metal": {"wardrobe with mirrored doors": "metal"},
}


def errors(folder: Path, **settings: object) -> dict[str, float]:
    links = pd.read_csv(folder / "links.csv", index_col="link")
    is_test = links.index.str.split("-T").str[1].isin(TEST_TAGS)
    aps = [
        AccessPoint(ap.name, (ap.x, ap.y, HEIGHT_M)) for ap in pd.read_csv(folder / "aps.csv").itertuples()
    ]
    site = load_site(
        folder / "walls.geojson", aps=aps, frequency="uwb2", profile="uwb,sensitivity_dbm=-120", **settings
    )
    traced = raytrace.trace_points(site, links[["x", "y"]].assign(z=HEIGHT_M)).sel(ap=links["ap"].to_numpy())
    range_m, power_dbm = links["range_m"] - np.diag(traced["range"]), np.diag(traced["rssi"])
    powers_db = [
        links["rssi_dbm"] - np.minimum(power_dbm + gain_db, SATURATED_DBM)
        for gain_db in np.arange(-60, 60, 0.25)
    ]
    found = {
        "range (m)": range_m - range_m[~is_test].mean(),
        "power (dB)": min(powers_db, key=lambda db: rms(db[~is_test])),
    }
    parts = {"training": ~is_test, "test": is_test}
    return {f"{name}, {part}": rms(found[name][own]) for name in found for part, own in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    folder = parser.parse_args().shared / "measured" / "uwb-flat"
    table = {"no furniture": errors(folder)}
    table |= {
        name: errors(folder, add=folder / "furniture.geojson", material=own) for name, own in MODELS.items()
    }
    print("RMS error", pd.DataFrame(table).T.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
