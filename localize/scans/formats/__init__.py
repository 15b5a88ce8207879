"""Tools' own logs, one file per format.

A format that is a table has `HEADINGS`, which gives our name for each of its columns. Any other has
`SUFFIXES` and `read(text)`, which returns rows under our own headings and indexed by line number, or None if
the text is not in its format.
"""

import importlib
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

from scenes._support.errors import about
from scenes._support.files import decode
from scenes._support.limits import check_size
from scenes._support.names import column_key
from scenes.tables.reader import Table


def _formats() -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]


def known_headings() -> dict[str, str]:
    """Our names for the formats' headings, by `column_key`."""
    tables = [getattr(module, "HEADINGS", {}) for module in _formats()]
    return {column_key(theirs): ours for table in tables for theirs, ours in table.items()}


def read_known_log(path: Path) -> Table | None:
    """The rows of a file that one of the formats recognises; None for any other file."""
    formats = [module for module in _formats() if path.suffix.lower() in getattr(module, "SUFFIXES", ())]
    if not formats or not path.is_file():
        return None
    with about(path):
        check_size(path.stat().st_size)
        text = decode(path.read_bytes())
        for module in formats:
            if (rows := module.read(text)) is not None:
                return Table(path, rows)
    return None


def with_waypoints(
    rows: pd.DataFrame, waypoints: Sequence[tuple[float, float, float]], names: Sequence[str]
) -> pd.DataFrame:
    """With two columns `names`, interpolated in `time_s` between waypoints of a time and two coordinates."""
    if not waypoints:
        return rows
    moments_s, *axes = np.transpose(sorted(waypoints))
    along = [np.interp(rows["time_s"], moments_s, axis, left=np.nan, right=np.nan) for axis in axes]
    return rows.assign(**dict(zip(names, along, strict=True)))
