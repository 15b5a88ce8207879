"""Fingerprints at points, as the scan table that `localize` reads."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from raytrace.receiver import simulate_readings
from scenes.errors import InputError
from scenes.receivers import parse_profile


def scan_table(
    fingerprints: xr.Dataset, *, profile: str | None = None, rng: np.random.Generator | None = None
) -> pd.DataFrame:
    """`x,y,z`, then `feature:ap` as the site's receiver would read it. NaN is "not heard".

    The ideal receiver adds no noise. Any other draws it from `rng`, or else from the seed 0.
    `profile` picks one of the `profiles` that the points were traced with.
    """
    own = json.loads(fingerprints.attrs["settings"])["profile"]
    receiver = parse_profile(profile or own)
    if profile not in (None, own):
        if f"range:{profile}" not in fingerprints:
            raise InputError(f"trace the points with profiles=[{profile!r}] first")
        fingerprints = fingerprints.assign(range=fingerprints[f"range:{profile}"])
    columns = {axis: fingerprints[axis].to_numpy() for axis in "xyz"}
    for feature, rows in simulate_readings(fingerprints, receiver, rng or np.random.default_rng(0)).items():
        columns |= {
            f"{feature}:{name}": row for name, row in zip(fingerprints["ap"].to_numpy(), rows, strict=True)
        }
    return pd.DataFrame(columns)
