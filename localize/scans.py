"""Scans: tables with one row per scan and one `feature:<ap>` column per reading."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from scenes import projection
from scenes.arrays import Floats
from scenes.errors import InputError
from scenes.files import PathLike
from scenes.tables import Table, name_key, read_table

POWERS = ("rssi", "coherent_power")
DELAYS = ("delay", "weighted_delay", "second_delay", "delay_spread", "first_arrival")
COLUMN_FEATURES = (*POWERS, "range", *DELAYS, "aoa")
FEATURES = (*COLUMN_FEATURES, "tdoa")
MAX_POWER_DBM = 50.0  # No receiver reads this much. Logs use 100 to mean "not heard".
MAX_READING = 1e9

Scans: TypeAlias = pd.DataFrame | ArrayLike


def column_feature(feature: str) -> str:
    """The prefix of the columns that a feature is read from."""
    return "range" if feature == "tdoa" else feature


def unheard_value(feature: str, values: NDArray[np.floating[Any]]) -> float:
    """What stands in for a missing value: the map's weakest power, or its longest range or delay."""
    extreme = float((np.fmin if feature in POWERS else np.fmax).reduce(values, axis=None))
    return 0.0 if np.isnan(extreme) else extreme


def read_scans(path: PathLike, *, crs: str | None = None) -> pd.DataFrame:
    """Read a scan table. Columns that are not understood stay as text.

    With a map's `crs`, longitude and latitude may stand for x and y.
    """
    table = read_table(path, numeric=(*projection.COLUMNS, "z", "floor"), prefixes=COLUMN_FEATURES)
    for feature in COLUMN_FEATURES:
        columns = list(reading_columns(table.frame, feature).values())
        values = table.frame[columns].to_numpy(dtype=np.float64)
        too_high = values > MAX_POWER_DBM if feature in POWERS else False
        for row, column in np.argwhere(too_high | (np.abs(values) > MAX_READING))[:1]:
            raise table.error(
                row,
                f"{columns[column]} = {values[row, column]:g} is no possible reading;"
                " leave the cell empty where an AP was not heard",
            )
    scans = table.frame
    stated = scans[scans.columns.intersection(projection.COLUMNS)].dropna(axis=1, how="all").dropna()
    if crs and stated.shape[1] >= 2 and len(stated):
        points_m = pd.DataFrame(projection.table_xy_m(Table(table.path, stated), crs), stated.index)
        scans = scans.assign(x=points_m[0], y=points_m[1])
    return scans.reset_index(drop=True)


def as_table(scans: Scans) -> pd.DataFrame:
    """A table as it is; a plain (n_scans, n_aps) array as the RSSI of APs named 0, 1, ..."""
    if isinstance(scans, pd.DataFrame):
        return scans
    return pd.DataFrame(np.array(scans, dtype=np.float64, ndmin=2)).add_prefix("rssi:")


def reading_columns(scans: pd.DataFrame, feature: str) -> dict[str, str]:
    """A feature's columns, by the name of their AP."""
    parts = {column: str(column).partition(":") for column in scans.columns}
    return {
        name.strip(): column
        for column, (prefix, colon, name) in parts.items()
        if colon and name_key(prefix) == column_feature(feature)
    }


def readings(scans: pd.DataFrame, feature: str, aps: Sequence[str]) -> Floats:
    """The (n_scans, n_aps) readings of these APs, matched by name in any letter case. NaN is "not heard"."""
    columns = {name_key(name): column for name, column in reading_columns(scans, feature).items()}
    found = {i: columns[name_key(ap)] for i, ap in enumerate(aps) if name_key(ap) in columns}
    values = np.full((len(scans), len(aps)), np.nan)
    values[:, list(found)] = scans[list(found.values())].to_numpy(dtype=np.float64)
    values[np.isinf(values)] = np.nan
    return values


def true_positions_m(scans: pd.DataFrame) -> Floats:
    """The (n, 2) positions that the scans state."""
    if "x" not in scans or "y" not in scans:
        raise InputError("the scans need their positions, in the columns x and y")
    return scans[["x", "y"]].to_numpy(dtype=np.float64)
