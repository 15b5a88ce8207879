"""Fingerprints at points, as the scan table that `localize` reads."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from raytrace.receiver import simulate_readings
from scenes.receivers import parse_profile


def scan_table(fingerprints: xr.Dataset, *, rng: np.random.Generator | None = None) -> pd.DataFrame:
    """`x,y,z`, then `feature:ap` as the site's receiver would read it. NaN is "not heard".

    The ideal receiver adds no noise. Any other draws it from `rng`, or else from the seed 0.
    """
    profile = parse_profile(json.loads(fingerprints.attrs["settings"])["profile"])
    columns = {axis: fingerprints[axis].to_numpy() for axis in "xyz"}
    for feature, rows in simulate_readings(fingerprints, profile, rng or np.random.default_rng(0)).items():
        columns |= {
            f"{feature}:{name}": row for name, row in zip(fingerprints["ap"].to_numpy(), rows, strict=True)
        }
    return pd.DataFrame(columns)
