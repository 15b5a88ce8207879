"""The one reader and the one writer of tables: APs, points, scans and results."""

import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from scenes.arrays import Floats
from scenes.errors import InputError, about, parsing
from scenes.files import PathLike, check_size, decode, whole_file
from scenes.names import column_key, name_key

HEADER_SEARCH_LINES = 50
MAX_TABLE_BYTES = 500_000_000
MAX_SHEET_ROWS = 2**20
_NOT_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"
_DELIMITERS = ",;\t|"
_BLANKS = ["", "nan", "NaN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
_FORMULA_START = r"[=+\-@\t\r]"
# The unit that may be typed beside a heading or a value, by the last word of the column's name.
_UNITS = {
    word: unit
    for unit, words in {
        "m": "x y z m range height",
        "dbm?": "dbm rssi power",
        "ns": "ns delay spread arrival",
        "s": "s",
        "hz": "hz",
        "mhz": "mhz",
        "ghz": "ghz",
        "dbi": "dbi",
        "°|deg|degrees": "deg aoa lon lat",
    }.items()
    for word in words.split()
}
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:\.\d{3})+,\d+|(?:[ '\u2019]\d{3})+(?:[.,]\d+)?)"
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"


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
    rename: Callable[[str], str] = str,
) -> Table:
    """Read a delimited table, plain or gzipped, or a workbook. Columns `prefix:anything` are numeric.

    `rename` turns the file's headings into ours.
    """

    def ours(heading: str) -> str | None:
        noted = re.fullmatch(r"(.*)[(\[](.*)[)\]]\s*", heading)
        if noted and (name := ours(noted[1])) and re.fullmatch(_unit(name), noted[2], re.IGNORECASE):
            return name
        key = column_key(heading)
        prefix, colon, rest = heading.partition(":")
        if colon and name_key(prefix) in prefixes:
            return f"{name_key(prefix)}:{rest.strip()}"
        return key if key in numeric or key in text else None

    def meant(heading: str) -> str | None:
        """Also with the unit left off or added: `power` for `power_dbm`, and `x_m` for `x`."""
        stem, note = re.split(r"(?=[(\[])|$", heading, maxsplit=1)
        spellings = [f"{stem.strip()}_{unit}{note}" for unit in ("dbm", "deg", "hz", "mhz", "ghz")]
        return next(filter(None, map(ours, [heading, *spellings, re.sub(r"(?i)_m\s*$", "", heading)])), None)

    file = Path(path)
    with about(file):
        expected = [*text, *numeric][:8] + [f"{prefix}:<name>" for prefix in prefixes][:3]
        content, start, delimiter, headings = _find_header(
            _read_sheets(file), lambda text: meant(rename(text)), expected
        )
        names = [ours(heading) or heading.strip() for heading in map(rename, headings)]
        names = [name if (other := meant(name)) is None or other in names else other for name in names]
        keys = [name_key(name) for name in names if name]
        if len(set(keys)) < len(keys):
            raise InputError(f"has the column {max(keys, key=keys.count)!r} more than once")
        numbers = [i for i, name in enumerate(names) if ours(name) and name not in text]
        frame = _read_rows(content, start + 1, delimiter, len(names), numbers)
        frame = frame.drop(_remarks(frame, names))
        for i, name in enumerate(names):
            if i not in numbers:
                frame[i] = frame[i].str.replace(f"^'(?={_FORMULA_START})", "", regex=True)
            elif frame[i].dtype != np.float64 or np.isinf(frame[i].to_numpy()).any():
                frame[i] = _as_numbers(frame[i], name, delimiter)
        filled = frame[numbers].notna().any(axis=1)
        for i in frame.columns.difference(numbers):
            filled |= frame[i].str.strip() != ""
        if all(":" in name for name in filter(None, names)) and len(numbers) == len(keys):
            # In a table of nothing but readings, a row of empty cells is a scan that heard nothing.
            lines = enumerate(io.StringIO(content, newline=None), 1)
            filled |= frame.index.isin(
                [number for number, line in lines if number > start + 1 and line.strip()]
            )
        frame = frame.loc[filled, [i for i, name in enumerate(names) if name]]
        if frame.empty:
            raise InputError("has a header but no rows")
    return Table(file, frame.copy().set_axis([name for name in names if name], axis=1))


def _unit(name: str) -> str:
    """A pattern for a column's own unit. Any other unit is refused, never converted."""
    return _UNITS.get(name.partition(":")[0].rpartition("_")[2], "(?!)")


def _read_sheets(file: Path) -> list[str]:
    """The file's text, or that of each sheet of a workbook."""
    try:
        check_size(file.stat().st_size, MAX_TABLE_BYTES)
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
            data = stream.read(MAX_TABLE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    check_size(len(data), MAX_TABLE_BYTES)
    if file.suffix.lower() not in (".xlsx", ".xlsm"):
        return [decode(data)]
    import openpyxl

    # Its warnings are about styles and extensions, which are not read.
    with parsing("an Excel workbook"), warnings.catch_warnings(action="ignore"):
        check_size(
            sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()), MAX_TABLE_BYTES
        )
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    sheets = [pd.DataFrame(sheet.values, dtype=object) for sheet in book if sheet.sheet_state == "visible"]
    return [sheet.to_csv(header=False, index=False) for sheet in sheets]


def _find_header(
    sheets: list[str], ours: Callable[[str], str | None], expected: list[str]
) -> tuple[str, int, str, list[str]]:
    """The sheet, line and delimiter that show most of our columns, so that a title does no harm."""
    best, found = 0, None
    for content in sheets:
        for index, line in enumerate(islice(io.StringIO(content, newline=None), HEADER_SEARCH_LINES)):
            for delimiter in _DELIMITERS:
                try:
                    headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                except csv.Error:
                    continue
                if (score := sum(ours(heading) is not None for heading in headings)) > best:
                    best, found = score, (content, index, delimiter, headings)
    if found is None:
        raise InputError(f"has no header with the columns that are read here, such as {', '.join(expected)}")
    return found


def _read_rows(content: str, skip: int, delimiter: str, width: int, numbers: list[int]) -> pd.DataFrame:
    # One spare column shows rows that are longer than the header, which pandas would otherwise shift.
    lines = io.StringIO(content, newline=None)
    body = "\n" + "".join(islice(lines, skip, None)).rstrip().removesuffix("```")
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


def _remarks(frame: pd.DataFrame, names: list[str]) -> list[int]:
    """The lines that are no data: units under the header, and totals at the foot."""

    def cells(row: int) -> dict[int, str]:
        texts = dict(enumerate(name_key(str(c)).strip("()[]:") if c == c else "" for c in frame.iloc[row]))
        return {i: text for i, text in texts.items() if text}

    if len(frame) < 3:  # The first row stands for the header.
        return []
    first, last = cells(1), cells(-1)
    is_units = any(re.fullmatch(_unit(names[i]), text) for i, text in first.items()) and not any(
        re.search(r"\d", text) for text in first.values()
    )
    is_total = next(iter(last.values()), "") in ("total", "totals", "sum", "average", "mean")
    return [*frame.index[1:2][: int(is_units)], *frame.index[-1:][: int(is_total)]]


def _as_numbers(column: pd.Series, name: str, delimiter: str) -> pd.Series:
    if column.dtype.kind not in "fiu":
        cells = column.astype(object).fillna("").astype(str).str.normalize("NFKC").str.replace("\u2212", "-")
        cells = cells.str.replace(
            rf"(?i)(?<![a-z])[(\[]?(?:{_unit(name)})[)\]]?\s*$", "", regex=True
        ).str.strip()
        grouped = cells.str.fullmatch(_GROUPED)
        cells[grouped] = cells[grouped].str.replace(r"[ '\u2019]|[.,](?=.*[.,])", "", regex=True)
        cells = cells.mask(cells.isin(_BLANKS), "")
        if (bad := (cells != "") & ~cells.str.fullmatch(_NUMBER)).any():
            raise InputError(f"line {bad.idxmax()}: {name} must be a number, got {cells[bad].iloc[0]!r}")
        commas = cells[cells.str.contains(",") & ~grouped]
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
    """Write a CSV file whole, gzipped if its name ends in .gz, or a workbook if it ends in .xlsx."""
    # Six decimals of a degree would be a tenth of a metre.
    safe = frame.round({name: 9 if str(name).startswith(("lon", "lat")) else 6 for name in frame})
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = _inert(frame[name])
    header = list(_inert(pd.Series(frame.columns)))
    with whole_file(path) as draft:
        if Path(path).suffix.lower() != ".xlsx":
            safe.to_csv(draft, index=False, header=header, lineterminator="\n")
        elif len(frame) >= MAX_SHEET_ROWS:
            raise InputError(f"{path}: {len(frame)} rows do not fit in a workbook; write a .csv file")
        else:
            safe = safe.replace(_NOT_IN_XML, "", regex=True)
            book = io.BytesIO()  # A zip file on a full disk would complain again as it is collected.
            safe.to_excel(book, index=False, header=[re.sub(_NOT_IN_XML, "", name) for name in header])
            draft.write_bytes(book.getvalue())
