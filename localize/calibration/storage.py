"""Corrected fingerprints, put back into a radio map."""

import numpy as np
import xarray as xr

from localize.matching.fingerprints import Fingerprints, Values
from localize.noise import noise_to_json
from raytrace.maps.mapfile import GRID_DIMS, Cell, feature_variables
from scenes.radio.features import POWERS

# A large map's powers, and their factors and shares, are rounded far below their errors, to compress well.
_MANY_VALUES = 2_000_000
_STEP_DB = 1 / 16
_SHARE_STEP = 1 / 256


def with_correction(radio_map: xr.Dataset, corrected: Fingerprints) -> xr.Dataset:
    """The map with the features that `corrected` has noise levels for. Its nodes are the map's free cells."""
    dims = GRID_DIMS if "cell" in radio_map else ("node",)

    def placed(values: Values) -> Values:
        if "cell" not in radio_map:
            return values
        free = radio_map["cell"].transpose(*GRID_DIMS).to_numpy() == Cell.FREE
        grid = np.full((*values.shape[:-1], *free.shape), np.nan, dtype=np.float32)
        grid[..., free] = values
        return grid

    variables = feature_variables(
        {name: placed(corrected.values[name]) for name in corrected.noise}, ("ap", *dims)
    )
    for suffix, meaning, arrays in (
        ("noise_factor", "factor on the noise level of", corrected.noise_factors),
        ("heard", "share of scans that have", corrected.heard_shares),
    ):
        for name, array in arrays.items():
            attrs = {"units": "1", "long_name": f"{meaning} {name}"}
            variables[f"{name}_{suffix}"] = xr.Variable(("ap", *dims), placed(array), attrs)
    for name, variable in variables.items():
        variable.encoding = {"zlib": True, "complevel": 1, "shuffle": True}
        if variable.size > _MANY_VALUES and name.startswith(POWERS):
            step = _STEP_DB if name in POWERS else _SHARE_STEP
            variable.values = np.rint(variable.values / step) * step
    if corrected.log_prior is not None:
        attrs = {"units": "1", "long_name": "log of how much likelier than average a station is to be here"}
        variables["log_prior"] = xr.Variable(dims, placed(corrected.log_prior), attrs)
    return radio_map.assign(variables).assign_attrs(
        noise=noise_to_json(corrected.noise), radius_factor=corrected.radius_factor
    )
