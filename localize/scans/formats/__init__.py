"""Logs that are no tables, one file per format.

Each module here has `SUFFIXES`, and `read(text)`, which returns None unless the text is in its format.
Otherwise it returns rows under our own headings, indexed by line number.
"""

import importlib
import pkgutil
from pathlib import Path

from scenes._support.errors import about
from scenes._support.files import decode
from scenes._support.limits import check_size
from scenes.tables.reader import Table


def read_known_log(path: Path) -> Table | None:
    """The rows of a file that one of the formats recognises; None for any other file."""
    formats = [
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    formats = [module for module in formats if path.suffix.lower() in module.SUFFIXES]
    if not formats or not path.is_file():
        return None
    with about(path):
        check_size(path.stat().st_size)
        text = decode(path.read_bytes())
        for module in formats:
            if (rows := module.read(text)) is not None:
                return Table(path, rows)
    return None
