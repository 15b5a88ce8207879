"""The measured buildings, with only what their descriptions say of them."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from localize import read_scans
from scenes import AccessPoint, Site, load_site
from scenes.radio.access_points import UnplacedAp

# The settings that each data set's description gives.
MEASURED = {
    "intel-ftm": {"height": 1.4, "frequency": "5.745GHz"},
    "ble-flat": {"height": 1.3},
    "tetam-ble": {"height": 1.85},
    "sod-hcxy": {},
    "sod-syl": {},
    "cnr-aoa": {"height": 1.13},
    "mall-wifi": {},
}
UNKNOWN_AP_HEIGHT_M = 2.2


def measured_site(shared: Path, name: str, **changes: object) -> Site:
    """`changes` are settings. The mall's radios have no positions."""
    folder = shared / "measured" / name
    settings = MEASURED[name] | changes
    if not (folder / "aps.csv").exists():
        return load_site(folder / "walls.geojson", aps=folder / "radios.csv", **settings)
    listed = pd.read_csv(folder / "aps.csv").fillna({"z": UNKNOWN_AP_HEIGHT_M}).itertuples()
    aps = [AccessPoint(ap.name, (ap.x, ap.y, ap.z), getattr(ap, "frequency_hz", None)) for ap in listed]
    return load_site(folder / "walls.geojson", aps=aps, **settings)


def without_ap_positions(site: Site) -> Site:
    """Only each radio's name and carrier are left."""
    unplaced = [UnplacedAp(replace(ap, position_m=(0.0, 0.0, 0.0))) for ap in site.aps]
    return replace(site, aps=(), unplaced=(*site.unplaced, *unplaced))


def measured_scans(shared: Path, name: str, part: str) -> pd.DataFrame:
    """`part` is "train" or "test"."""
    return read_scans(next((shared / "measured" / name).glob(f"{part}.csv*")))
