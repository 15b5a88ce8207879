"""Scans: tables with one row per scan and one `feature:<ap>` column per reading."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes._support.names import name_key
from scenes.radio.features import AZIMUTHS, MATCHED, TDOA
from scenes.radio.features import POWERS as POWERS
from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS

COLUMN_FEATURES = MATCHED
FEATURES = (*COLUMN_FEATURES, TDOA)
MAX_POWER_DBM = 50.0  # No receiver reads this much. Logs use 100 to mean "not heard".
MAX_READING = 1e9

Scans: TypeAlias = pd.DataFrame | Mapping[str, Any] | ArrayLike


def column_feature(feature: str) -> str:
    """The map's feature that a reading is compared with."""
    return "range" if feature == TDOA else feature


def unheard_value(feature: str, values: NDArray[np.floating[Any]]) -> float:
    """What stands in for a missing value: the map's weakest power, or its longest range or delay."""
    extreme = float((np.fmin if feature in POWERS else np.fmax).reduce(values, axis=None))
    return 0.0 if np.isnan(extreme) else extreme


def wrapped(values: NDArray[np.floating[Any]], feature: str) -> NDArray[np.floating[Any]]:
    """Angles from -180 to 180 degrees, and anything else as it is."""
    return (values + 180.0) % 360.0 - 180.0 if feature in AZIMUTHS else values


def as_table(scans: Scans) -> pd.DataFrame:
    """A table as it is; a dict as its columns; a plain (n_scans, n_aps) array as the RSSI of APs 0, 1, ..."""
    if isinstance(scans, pd.DataFrame):
        return scans
    if isinstance(scans, str | PathLike):
        raise InputError(f"{scans}: is a file name; load it with localize.read_scans or raytrace.load_map")
    if isinstance(scans, Mapping):
        return pd.DataFrame({name: np.atleast_1d(values) for name, values in scans.items()})
    return pd.DataFrame(np.array(scans, dtype=np.float64, ndmin=2)).add_prefix("rssi:")


def reading_columns(scans: pd.DataFrame, feature: str) -> dict[str, str]:
    """A feature's columns, by the name of their AP. Without columns of its own, TDoA is read from ranges."""
    parts = {column: str(column).partition(":") for column in scans.columns.tolist()}
    own = {
        name.strip(): column
        for column, (prefix, colon, name) in parts.items()
        if colon and name_key(prefix) == feature
    }
    return reading_columns(scans, "range") if feature == TDOA and not own else own


def has_arrival_times(scans: pd.DataFrame) -> bool:
    """Whether the scans have `tdoa:<ap>` columns."""
    return reading_columns(scans, TDOA) != reading_columns(scans, "range")


def ap_names(scans: pd.DataFrame) -> list[str]:
    """The APs that have a column, once each."""
    names = [name for feature in FEATURES for name in reading_columns(scans, feature)]
    return list({name_key(name): name for name in names}.values())


def readings(scans: pd.DataFrame, feature: str, aps: Sequence[str]) -> Floats:
    """The (n_scans, n_aps) readings of these APs, matched by `name_key`. NaN is "not heard".

    Arrival times come out as ranges in metres, counted from each scan's first arrival.
    """
    columns = {name_key(name): column for name, column in reading_columns(scans, feature).items()}
    found = {i: columns[name_key(ap)] for i, ap in enumerate(aps) if name_key(ap) in columns}
    values = np.full((len(scans), len(aps)), np.nan)
    if found:
        values[:, list(found)] = scans[list(found.values())].to_numpy(dtype=np.float64)
    values[np.isinf(values) | (values > (MAX_POWER_DBM if feature in POWERS else np.inf))] = np.nan
    if feature == TDOA and has_arrival_times(scans):
        return SPEED_OF_LIGHT_M_PER_NS * (values - np.fmin.reduce(values, axis=1, keepdims=True))
    return values


def true_positions_m(scans: pd.DataFrame) -> Floats:
    """The (n, 2) positions that the scans state."""
    if "x" not in scans or "y" not in scans:
        raise InputError("the scans need their positions, in the columns x and y")
    return scans[["x", "y"]].to_numpy(dtype=np.float64)
