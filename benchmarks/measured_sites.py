"""The measured buildings that have a plan, with only what their descriptions say of them."""

from pathlib import Path

import pandas as pd

from scenes import AccessPoint, Site, load_site

# The feature, and what each data set's description says of its radios.
MEASURED = {
    "ble-flat": ("rssi", {"height": 1.3}),
    "intel-ftm": ("range", {"height": 1.4, "frequency": "5.745GHz"}),
    "sod-hcxy": ("rssi", {"spacing": 0.8, "reflections": 2, "diffractions": 0}),  # Lighter: it has 54 APs.
}
UNKNOWN_AP_HEIGHT_M = 2.2


def measured_site(shared: Path, name: str, **changes: object) -> Site:
    folder = shared / "measured" / name
    listed = pd.read_csv(folder / "aps.csv").fillna({"z": UNKNOWN_AP_HEIGHT_M}).itertuples()
    aps = [AccessPoint(ap.name, (ap.x, ap.y, ap.z), getattr(ap, "frequency_hz", None)) for ap in listed]
    return load_site(folder / "walls.geojson", aps=aps, **MEASURED[name][1] | changes)
