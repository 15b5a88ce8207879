"""The delay profiles in a table of scans: one column `pdp:<ap>:<ns>` for each tap, in dB."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from localize.scans.table import reading_columns
from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes._support.names import name_key
from scenes.radio.features import PDP

_LEAST_TAPS = 4
_COARSEST = 1.5  # In the map's steps. Taps farther apart come from a narrower band than the map's.
_DEEPEST_DB = 150.0  # Below a profile's peak. Anything lower stands for no power at all.


def tap_of(column: str) -> tuple[str, float]:
    """The AP and the lag in ns that a column of a profile names."""
    ap, _, lag = column.partition(":")[2].rpartition(":")
    try:
        lag_ns = float(lag.casefold().strip().removesuffix("ns").replace(",", "."))
    except ValueError:
        lag_ns = np.nan
    if not (ap.strip() and np.isfinite(lag_ns)):
        raise InputError(f"{column!r} must be named pdp:<ap>:<ns>, as in pdp:AP1:12")
    return ap.strip(), lag_ns


def profile_taps(scans: pd.DataFrame) -> dict[str, dict[float, str]]:
    """By the name of an AP, its columns by their lag in ns."""
    taps: dict[str, dict[float, str]] = defaultdict(dict)
    for column in reading_columns(scans, PDP).values():
        ap, lag_ns = tap_of(column)
        taps[ap][lag_ns] = column
    return dict(taps)


def profile_readings(
    scans: pd.DataFrame, aps: Sequence[str], lags_ns: Floats
) -> dict[int, NDArray[np.float32]]:
    """By the index of each AP that has columns, its (n_scans, n_lags) readings in dB. NaN is "not read".

    Taps at other lags than the map's are interpolated.
    """
    index = {name_key(ap): place for place, ap in enumerate(aps)}
    found = {}
    for ap, columns in profile_taps(scans).items():
        if name_key(ap) not in index:
            continue
        own_ns = np.array(sorted(columns))
        if len(own_ns) < _LEAST_TAPS or np.median(np.diff(own_ns)) > _COARSEST * (lags_ns[1] - lags_ns[0]):
            raise InputError(
                f"pdp:{ap} needs {_LEAST_TAPS} or more taps, about {lags_ns[1] - lags_ns[0]:g} ns apart as in"
                " the map; trace the map with the profile of the radio's bandwidth"
            )
        try:
            read_db = scans[[columns[lag_ns] for lag_ns in own_ns]].to_numpy(dtype=np.float32)
        except (TypeError, ValueError):
            raise InputError(f"the columns pdp:{ap} must hold numbers, in dB") from None
        if (is_linear := (read_db >= 0.0) & (read_db <= 1.0))[np.isfinite(read_db)].all() and is_linear.any():
            raise InputError(f"the columns pdp:{ap} are all from 0 to 1; give them in dB")
        read_db = np.where(read_db < np.inf, read_db, np.nan)
        read_db = np.maximum(read_db - np.fmax.reduce(read_db, axis=1, keepdims=True), -_DEEPEST_DB)
        places = np.interp(lags_ns, own_ns, np.arange(len(own_ns)), left=np.nan, right=np.nan)
        before, after = (np.nan_to_num(part(places)).astype(np.int64) for part in (np.floor, np.ceil))
        share = (places - before).astype(np.float32)
        found[index[name_key(ap)]] = (1.0 - share) * read_db[:, before] + share * read_db[:, after]
    return found
