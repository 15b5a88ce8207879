"""Whether a diffuse tail would explain what specular rays miss in two furnished flats.

    python -m benchmarks.diffuse ../shared

The tail is that of a reverberant room: its power falls as exp(-t / T) from the time of sending, and it
begins with the straight-line arrival. Its level and T are chosen on train links, and scored on test links.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import raytrace
from localize import read_scans
from localize.scans import readings
from scenes import AccessPoint, load_site
from scenes.receivers import SPEED_OF_LIGHT_M_PER_NS

LEVELS_DB = range(-30, -5, 3)  # The whole tail, against free space at 1 m.
DECAYS_NS = (5, 10, 15, 20, 30)
HEIGHT_M = 1.3
UWB_TEST_TAGS = ("3", "6", "9", "12", "15")


def links(folder: Path, measured: pd.DataFrame) -> pd.DataFrame:
    """The measured rows of ap, x and y, with what the trace gives for each."""
    listed = pd.read_csv(folder / "aps.csv").fillna({"z": HEIGHT_M}).set_index("name")
    aps = [AccessPoint(ap.Index, (ap.x, ap.y, ap.z), ap.frequency_hz, 0.0) for ap in listed.itertuples()]
    points_m, point = np.unique(measured[["x", "y"]].assign(z=HEIGHT_M), axis=0, return_inverse=True)
    traced = raytrace.trace_points(load_site(folder / "walls.geojson", aps=aps), points_m)
    ap, point = listed.index.get_indexer(measured["ap"]), point.ravel()
    metre_gain = (SPEED_OF_LIGHT_M_PER_NS * 1e9 / (4.0 * np.pi * listed["frequency_hz"].iloc[0])) ** 2
    distances_m = np.linalg.norm(points_m[point] - listed[["x", "y", "z"]].to_numpy()[ap], axis=1)
    return measured.assign(
        power=10.0 ** (traced["rssi"].to_numpy()[ap, point] / 10.0) / metre_gain,
        lag_ns=traced["weighted_delay"].to_numpy()[ap, point],
        spread_ns=traced["delay_spread"].to_numpy()[ap, point],
        flight_ns=distances_m / SPEED_OF_LIGHT_M_PER_NS,
    )


def rms_error(rows: pd.DataFrame, column: str, level_db: float, decay_ns: float) -> float:
    tail = 10.0 ** (level_db / 10.0) * np.exp(-rows["flight_ns"] / decay_ns)
    if column == "rssi_dbm":  # Without the unknown transmit power.
        return (rows[column] - 10.0 * np.log10(rows["power"] + tail)).std()
    share = tail / (tail + rows["power"])
    variance = (1.0 - share) * (rows["spread_ns"] ** 2 + share * (rows["lag_ns"] - decay_ns) ** 2)
    return np.sqrt(np.mean((rows[column] - np.sqrt(variance + share * decay_ns**2)) ** 2))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    ble, uwb = (parser.parse_args().shared / "measured" / name for name in ("ble-flat", "uwb-flat"))
    names, parts = pd.read_csv(ble / "aps.csv")["name"].tolist(), []
    for part in ("train", "test"):
        scans = read_scans(ble / f"{part}.csv")
        wide = scans[["x", "y"]].join(pd.DataFrame(readings(scans, "rssi", names), columns=names))
        parts.append(wide.melt(["x", "y"], var_name="ap", value_name="rssi_dbm").dropna().assign(part=part))
    pulses = pd.read_csv(uwb / "links.csv")
    pulses["part"] = np.where(pulses["link"].str.partition("-T")[2].isin(UWB_TEST_TAGS), "test", "train")
    for folder, measured, column in (
        (ble, pd.concat(parts), "rssi_dbm"),
        (uwb, pulses, "rms_delay_spread_ns"),
    ):
        rows = links(folder, measured)
        train, test = (rows[rows["part"] == part] for part in ("train", "test"))
        best = min((rms_error(train, column, *tail), *tail) for tail in product(LEVELS_DB, DECAYS_NS))[1:]
        print(
            f"{folder.name}, RMS error of {column} over {len(test)} test links:"
            f" {rms_error(test, column, -np.inf, 1.0):.2f} without a tail,"
            f" {rms_error(test, column, *best):.2f} with {best[0]} dB and {best[1]} ns"
        )


if __name__ == "__main__":
    main()
