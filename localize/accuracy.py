"""Errors of fixes against true positions."""

import numpy as np
import pandas as pd

from localize.scans.table import FEATURES, reading_columns
from scenes._support.errors import InputError
from scenes.radio.features import PDP


def with_errors(scans: pd.DataFrame, fixes: pd.DataFrame) -> pd.DataFrame:
    """The scans' columns but the readings, then the fixes', then `error_m` if the scans have x and y."""
    used = [column for feature in (*FEATURES, PDP) for column in reading_columns(scans, feature).values()]
    table = pd.concat(
        [scans.drop(columns=[*used, *fixes.columns, "error_m"], errors="ignore"), fixes], axis=1
    )
    if "floor" in table:
        table["floor"] = table["floor"].convert_dtypes()  # Whole numbers, like floor_est.
    if "x" in scans and "y" in scans:
        table["error_m"] = np.hypot(table["x_est"] - table["x"], table["y_est"] - table["y"])
    return table


def error_summary(table: pd.DataFrame) -> dict[str, float]:
    """Statistics of a table from `with_errors`, over the scans that have both a fix and a true position."""
    if "error_m" not in table:
        raise InputError(
            "errors need the scans' true x and y; for lon and lat, give read_scans the map's crs"
        )
    known = table[table["error_m"].notna()].reset_index(drop=True)
    errors_m = known["error_m"]
    summary = {
        "scans": len(table),
        "fixed": table["x_est"].notna().mean(),
        "mean_m": errors_m.mean(),
        "median_m": errors_m.median(),
        "p90_m": errors_m.quantile(0.9),
        "std_m": errors_m.std(),
        "sem_m": errors_m.sem(),
        "within_radius": (errors_m <= known["radius_m"]).mean()
        if known["radius_m"].notna().any()
        else np.nan,
    }
    if "floor" in known and (floors := known["floor"].dropna()).size:
        summary["right_floor"] = (known["floor_est"][floors.index] == floors).mean()
    return {name: float(value) for name, value in summary.items()}


def describe(table: pd.DataFrame) -> list[str]:
    """How many scans got a fix, why the others did not, and the errors where they are known."""
    unfixed = table.loc[table["x_est"].isna(), "status"]
    lines = [f"{len(table) - len(unfixed)} of {len(table)} scans located"]
    lines += [f"{count} with {reason}" for reason, count in unfixed.value_counts().items()]
    if "error_m" in table and table["error_m"].notna().any():
        summary = error_summary(table)
        lines.append(
            "mean error {mean_m:.3f} m, median {median_m:.3f} m, 90th percentile {p90_m:.3f} m".format(
                **summary
            )
        )
        if not np.isnan(summary["within_radius"]):
            lines.append(f"the 90% radius holds the truth in {summary['within_radius']:.1%} of fixes")
        if "right_floor" in summary and (summary["right_floor"] < 1.0 or table["floor"].nunique() > 1):
            lines.append(f"right floor in {summary['right_floor']:.1%} of fixes")
    return lines
