"""What a calibration found about each AP and each device, as tables."""

import numpy as np
import pandas as pd

from localize.calibration.ap_search import FoundAps
from localize.calibration.corrector import Corrector
from localize.calibration.moves import MISPLACED_M
from scenes.site.model import Site

ODD_LEVELS = 2.5  # An AP whose errors are this many times the usual is flagged,
ODD_READINGS = 6  # if it has this many readings.
UNSURE_M = 10.0  # A found AP whose radius is larger is flagged.


def ap_table(listed: Site, fitted: Site, found: list[FoundAps], corrector: Corrector) -> pd.DataFrame:
    """A row for each AP of `fitted`. Found ones have a `radius_m` and a name for their `place`."""
    listed_m, fitted_m = (np.array([ap.position_m for ap in own.aps]) for own in (listed, fitted))
    table = pd.DataFrame({"name": [ap.name for ap in listed.aps], "x": fitted_m[:, 0], "y": fitted_m[:, 1]})
    table["moved_m"] = np.linalg.norm(fitted_m - listed_m, axis=1)
    radii_m = pd.Series(
        {ap.name: radius_m for own in found for ap, radius_m in zip(own.aps, own.radii_m, strict=True)},
        dtype=float,
    )
    if found:
        table["radius_m"] = table["name"].map(radii_m).round(2)
        first_names = table.groupby(list(fitted_m.T))["name"].transform("first")
        table["place"] = first_names.where(table["radius_m"].notna(), "")
    table["power_dbm"] = [float(ap.power_dbm) for ap in listed.aps]
    counts = pd.Series(0, table.index)
    is_odd = np.zeros(len(table), dtype=bool)
    for name, correction in corrector.corrections.items():
        own_counts = np.bincount(correction.ap, minlength=len(table))
        counts += own_counts
        offsets, errors = correction.ap_offsets()
        if name == "rssi":
            table["power_dbm"] = (table["power_dbm"] + offsets).round(2).clip(-200.0, 200.0)
            table["power_std_db"] = errors
        elif name == "range":
            table["range_offset_m"] = offsets
            table["range_std_m"] = errors
        sizes = pd.Series(np.abs(correction.residuals - offsets[correction.ap]) / correction.scales)
        sizes = sizes.groupby(correction.ap).median().reindex(table.index)
        usual = max(sizes.median(), 0.3 * correction.expected.spread.smooth)
        is_odd |= (sizes > ODD_LEVELS * usual) & (own_counts >= ODD_READINGS)
    table["readings"] = counts
    flags = {
        "never heard": counts == 0,
        "seems misplaced": table["moved_m"] > MISPLACED_M,
        "place unsure": table["name"].map(radii_m) > UNSURE_M,
        "fits badly": is_odd,
    }
    table["flag"] = np.select(list(flags.values()), list(flags), "")
    return table


def device_table(corrector: Corrector) -> pd.DataFrame:
    """Each named device's scans, and by how much it reads above the fitted map."""
    scans = corrector.survey
    table = pd.DataFrame({"device": scans.device_names.unique(), "scans": np.bincount(scans.devices)})
    for name, column in (("rssi", "gain_db"), ("range", "range_offset_m")):
        if name in corrector.corrections:
            table[column] = corrector.corrections[name].device_gains
    return table if len(table) > 1 else table[:0]
