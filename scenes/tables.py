"""The one reader and the one writer of tables: APs, points, scans and results."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from scenes.arrays import Floats
from scenes.errors import InputError, about
from scenes.files import PathLike, decode, whole_file

HEADER_SEARCH_LINES = 50
_DELIMITERS = ",;\t|"
_BLANKS = ["", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
_FORMULA_START = r"[=+\-@\t\r]"
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"


def name_key(name: str) -> str:
    """One spelling for names that differ only in letter case, outer spaces or how accents are encoded."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@dataclass(frozen=True)
class Table:
    """Our columns under their own names; the rest as text, to pass through. The index is the line number."""

    path: Path
    frame: pd.DataFrame

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}: line {self.frame.index[row]}: {message}")

    def numbers(self, column: str, *, default: float | None = None) -> Floats:
        """A numeric column. Without a default, the column and each of its cells must be there."""
        if column not in self.frame:
            if default is None:
                raise InputError(f"{self.path}: has no column {column!r}")
            return np.full(len(self.frame), default)
        values: Floats = self.frame[column].to_numpy(dtype=np.float64)
        if default is None and (blank := np.isnan(values)).any():
            raise self.error(int(blank.argmax()), f"{column} must be a number, but is empty or NaN")
        return values if default is None else np.where(np.isnan(values), default, values)

    def texts(self, column: str) -> list[str]:
        """A text column; empty texts where it is absent."""
        return list(self.frame[column].str.strip()) if column in self.frame else [""] * len(self.frame)


def read_table(
    path: PathLike,
    *,
    numeric: Collection[str] = (),
    text: Collection[str] = (),
    prefixes: Collection[str] = (),
) -> Table:
    """Read a delimited table, plain or gzipped. Columns named `prefix:anything` are numeric too."""

    def ours(heading: str) -> str | None:
        key = re.sub(r"[\s-]+", "_", re.sub(r"\s*[(\[]m[)\]]$", "", name_key(heading)))
        prefix, colon, rest = heading.partition(":")
        if colon and name_key(prefix) in prefixes:
            return f"{name_key(prefix)}:{rest.strip()}"
        return key if key in numeric or key in text else None

    file = Path(path)
    with about(file):
        content = _read_text(file)
        start, delimiter, headings = _find_header(content, ours, [*text, *numeric, *prefixes])
        names = [ours(heading) or heading.strip() for heading in headings]
        keys = [name_key(name) for name in names if name]
        if len(set(keys)) < len(keys):
            raise InputError(f"has the column {max(keys, key=keys.count)!r} more than once")
        numbers = [i for i, name in enumerate(names) if ours(name) and name not in text]
        frame = _read_rows(content, start + 1, delimiter, len(names), numbers)
        for i, name in enumerate(names):
            if i in numbers:
                frame[i] = _as_numbers(frame[i], name, delimiter)
            else:
                frame[i] = frame[i].str.replace(f"^'(?={_FORMULA_START})", "", regex=True)
        filled = frame[numbers].notna().any(axis=1)
        for i in frame.columns.difference(numbers):
            filled |= frame[i].str.strip() != ""
        frame = frame.loc[filled, [i for i, name in enumerate(names) if name]]
        if frame.empty:
            raise InputError("has a header but no rows")
    return Table(file, frame.set_axis([name for name in names if name], axis=1))


def _read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
        return decode(gzip.decompress(data) if file.suffix.lower() == ".gz" else data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _find_header(
    content: str, ours: Callable[[str], str | None], expected: list[str]
) -> tuple[int, str, list[str]]:
    """The line and delimiter that show most of our columns, so that a title above them does no harm."""
    best, found = 0, None
    for index, line in enumerate(islice(io.StringIO(content, newline=None), HEADER_SEARCH_LINES)):
        for delimiter in _DELIMITERS:
            try:
                headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            if (score := sum(ours(heading) is not None for heading in headings)) > best:
                best, found = score, (index, delimiter, headings)
    if found is None:
        raise InputError(f"has no header with the columns that are read here ({', '.join(expected)})")
    return found


def _read_rows(content: str, skip: int, delimiter: str, width: int, numbers: list[int]) -> pd.DataFrame:
    # One spare column shows rows that are longer than the header, which pandas would otherwise shift.
    lines = io.StringIO(content, newline=None)
    body = "\n" + "".join(islice(lines, skip, None))
    try:
        frame = pd.read_csv(
            io.StringIO(body),
            sep=delimiter,
            names=range(width + 1),
            dtype={i: str for i in range(width + 1) if i not in numbers},
            na_values=dict.fromkeys(numbers, _BLANKS),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        line = re.search(r"in line (\d+)", str(error))
        cause = (
            f"line {int(line[1]) + skip - 1} has more cells than the header" if line else "a quote is open"
        )
        raise InputError(cause) from None
    frame.index += skip
    frame = frame.fillna({i: "" for i in range(width + 1) if i not in numbers})
    if (long := frame.pop(width).str.strip() != "").any():
        raise InputError(f"line {long.idxmax()} has more cells than the header")
    return frame


def _as_numbers(column: pd.Series, name: str, delimiter: str) -> pd.Series:
    if column.dtype.kind not in "fiu":
        cells = column.astype(object).fillna("").astype(str).str.strip().str.replace("\u2212", "-")
        cells = cells.mask(cells.isin(_BLANKS), "")
        if (bad := (cells != "") & ~cells.str.fullmatch(_NUMBER)).any():
            raise InputError(f"line {bad.idxmax()}: {name} must be a number, got {cells[bad].iloc[0]!r}")
        commas = cells[cells.str.contains(",")]
        may_group = delimiter == "," or cells.str.contains(".", regex=False).any()
        if len(commas) and may_group and commas.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all():
            raise InputError(
                f"line {commas.index[0]}: the comma in {name} = {commas.iloc[0]!r} may mark decimals or"
                " thousands; use a decimal point and no separator"
            )
        column = cells.str.replace(",", ".").replace("", "nan")
    column = column.astype(np.float64)
    if (infinite := np.isinf(column)).any():
        raise InputError(f"line {infinite.idxmax()}: {name} must be finite")
    return column


def _inert(cells: pd.Series) -> pd.Series:
    """Keep a spreadsheet from running text as a formula. `read_table` takes the apostrophe off again."""
    risky = {
        cell: f"'{cell}"
        for cell in cells.unique()
        if isinstance(cell, str) and re.match(_FORMULA_START, cell) and not re.fullmatch(_NUMBER, cell)
    }
    return cells.astype(object).replace(risky) if risky else cells


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a CSV file whole, gzipped if its name ends in .gz."""
    safe = frame.round(6)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = _inert(frame[name])
    with whole_file(path) as draft:
        safe.to_csv(draft, index=False, header=list(_inert(pd.Series(frame.columns))), lineterminator="\n")
