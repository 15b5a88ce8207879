"""Fingerprints at points, as the scan table that `localize` reads."""

import pandas as pd
import xarray as xr

from raytrace.mapfile import SCAN_FEATURES


def scan_table(fingerprints: xr.Dataset) -> pd.DataFrame:
    """`x,y,z`, then `feature:ap` for each feature that a scan can have. NaN is "not heard"."""
    columns = {axis: fingerprints[axis].to_numpy() for axis in "xyz"}
    for feature in SCAN_FEATURES:
        rows = zip(fingerprints["ap"].to_numpy(), fingerprints[feature].to_numpy(), strict=True)
        columns |= {f"{feature}:{name}": values.astype(float) for name, values in rows}
    return pd.DataFrame(columns)
