"""Numbers as people type them into tables: with units, decimal commas and thousands separators."""

import numpy as np
import pandas as pd

from scenes._support.errors import InputError

BLANKS = ["", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
FORMULA_START = r"[=+\-@\t\r]"
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+|(?:[ '\u2019]\d{3})+(?:[.,]\d+)?)"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# The unit that may be typed beside a heading or a value, by the last word of the column's name.
_UNITS = {
    word: unit
    for unit, words in {
        "m": "x y z m range height",
        "%": "percent",
        "mm": "mm",
        "cm": "cm",
        "ft": "ft",
        "dbm?": "dbm rssi power eirp",
        "ns": "ns delay spread arrival tdoa",
        "s": "s",
        "hz": "hz",
        "mhz": "mhz",
        "ghz": "ghz",
        "dbi": "dbi",
        "°|deg|degrees": "deg aoa bearing lon lat",
    }.items()
    for word in words.split()
}


def unit_pattern(name: str) -> str:
    """Matches a column's own unit. Any other unit is refused, never converted."""
    return _UNITS.get(name.partition(":")[0].rpartition("_")[2], "(?!)")


def as_numbers(column: pd.Series, name: str, delimiter: str, decimal: str) -> pd.Series:
    """A column that pandas could not read as finite numbers by itself. Its index is the line number."""
    if column.dtype.kind not in "fiu":
        texts = column.astype(object).fillna("").astype(str)
        distinct = texts.drop_duplicates()  # Readings repeat, and each pattern costs a microsecond a cell.
        column = texts.map(_parsed(distinct, name, delimiter, decimal).set_axis(distinct))
    column = column.astype(np.float64)
    if (infinite := np.isinf(column)).any():
        raise InputError(f"line {infinite.idxmax()}: {name} must be finite")
    return column


def _parsed(cells: pd.Series, name: str, delimiter: str, decimal: str) -> pd.Series:
    cells = cells.str.normalize("NFKC").str.replace("\u2212", "-")
    cells = cells.str.replace(rf"(?i)(?<![a-z])[(\[]?(?:{unit_pattern(name)})[)\]]?\s*$", "", regex=True)
    cells = cells.str.strip()
    grouped = cells.str.fullmatch(_GROUPED)
    cells[grouped] = cells[grouped].str.replace(r"[ '\u2019]|[.,](?=.*[.,])", "", regex=True)
    cells = cells.mask(cells.isin(BLANKS), "")
    if (bad := (cells != "") & ~cells.str.fullmatch(NUMBER)).any():
        raise InputError(f"line {bad.idxmax()}: {name} must be a number, got {cells[bad].iloc[0]!r}")
    commas, points = (cells[cells.str.contains(mark, regex=False) & ~grouped] for mark in ",.")
    for mark, marked, may_group in (
        ("comma", commas, delimiter == "," or cells.str.contains(".", regex=False).any()),
        ("point", points, decimal == ","),
    ):
        if len(marked) and may_group and marked.str.fullmatch(_THOUSANDS).all():
            raise InputError(
                f"line {marked.index[0]}: the {mark} in {name} = {marked.iloc[0]!r} may mark decimals or"
                " thousands; use one decimal mark throughout, and no separator"
            )
    return cells.str.replace(",", ".").replace("", "nan").astype(np.float64)
