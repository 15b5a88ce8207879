"""The path files of the Indoor Location Competition 2.0."""

import pandas as pd

from localize.scans.formats import with_waypoints
from scenes._support.errors import InputError

SUFFIXES = (".txt",)
STALE_S = 5.0  # A phone lists APs that it heard up to half a minute ago.


def read(text: str) -> pd.DataFrame | None:
    """The fresh Wi-Fi rows, at positions interpolated between the waypoints."""
    if "\tTYPE_WIFI\t" not in text:
        return None
    wifi = {}
    waypoints = []
    for number, line in enumerate(text.splitlines(), 1):
        time_ms, kind, *cells = (line + "\t").split("\t")
        try:
            if kind == "TYPE_WIFI":
                wifi[number] = (float(time_ms) / 1e3, cells[1], float(cells[2]), float(cells[4]) / 1e3)
            elif kind == "TYPE_WAYPOINT":
                waypoints.append((float(time_ms) / 1e3, float(cells[0]), float(cells[1])))
        except (ValueError, IndexError):
            raise InputError(f"line {number}: this {kind} record is incomplete") from None
    rows = pd.DataFrame.from_dict(wifi, orient="index", columns=["time_s", "ap", "rssi", "seen_s"])
    rows = rows[rows["time_s"] - rows["seen_s"] <= STALE_S].drop_duplicates(["ap", "seen_s"])
    return with_waypoints(rows.drop(columns="seen_s"), waypoints, "xy")
