"""The positions of scans, from degrees to the metres of a map."""

import numpy as np
import pandas as pd

from localize.scans.long import SAME_PLACE_M
from scenes._support.errors import InputError
from scenes.geo import projection


def in_metres(
    scans: pd.DataFrame, crs: str | None, *, prefer_degrees: bool = False, notes: list[str] | None = None
) -> pd.DataFrame:
    """With `x` and `y` in the frame `crs`, where the scans give their positions in degrees.

    A table that also has `x` and `y` keeps them, unless `prefer_degrees`: degrees mean the same on every
    map, while x and y beside them may be in any frame.
    """
    stated = set(scans[scans.columns.intersection(projection.COLUMNS)].dropna(axis=1, how="all"))
    east, north = projection.position_columns(stated - {"x"} if prefer_degrees else stated)
    given = scans.reindex(columns=[east, north])
    if (known := given.dropna()).empty:
        return scans
    if east == "x" and not (crs and projection.are_local_degrees(crs, *known.to_numpy(dtype=float).T)):
        return scans
    projected = _projected(scans, crs, given)
    shifts_m = (scans.reindex(columns=["x", "y"]) - projected[["x", "y"]]).abs()
    if notes is not None and east != "x" and np.any(shifts_m > SAME_PLACE_M):
        notes.append(f"x and y disagree with {east} and {north}, which were used; --column x=x keeps x and y")
    return projected


def in_own_frame(scans: pd.DataFrame) -> tuple[pd.DataFrame, str | None]:
    """Longitude and latitude get a frame of their own. So do x and y, if their extent shows degrees."""
    east, north = projection.position_columns(scans.columns)
    if not {east, north} <= set(scans.columns):
        return scans, None
    is_dropout = (scans[east] == 0) & (scans[north] == 0)  # As GPS logs one.
    known = scans[[east, north]].mask(is_dropout, axis=0)
    if (stated := known.dropna()).empty:
        return scans, None
    is_on_earth = (stated.abs().max() <= np.array([180.0, 90.0])).all()
    if east == "x" and not (is_on_earth and 0.0 < np.ptp(stated, axis=0).max() < projection.MAX_DEGREES):
        return scans, None
    if not is_on_earth:
        raise InputError(
            f"its positions are not degrees; for metres, add --column x={east} --column y={north}"
        )
    crs = projection.local_crs(*stated.median())
    return _projected(scans, crs, known), crs


def _projected(scans: pd.DataFrame, crs: str | None, degrees: pd.DataFrame) -> pd.DataFrame:
    x_m, y_m = projection.to_metres(crs, *degrees.to_numpy(dtype=np.float64).T)
    return scans.assign(x=x_m, y=y_m)
