"""A table file as delimited text: plain, gzipped, or the sheets of a workbook."""

import csv
import gzip
import io
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from scenes._support import limits
from scenes._support.errors import InputError, parsing
from scenes._support.files import decode

MAX_SHEET_ROWS = 2**20


def read_sheets(file: Path) -> list[bytes]:
    """The file's text in UTF-8 with plain line ends, or that of each visible sheet."""
    suffix = file.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{suffix[1:].upper()} files are not read; save it as CSV or XLSX")
    try:
        limits.check_size(file.stat().st_size)
        with gzip.open(file) if suffix == ".gz" else file.open("rb") as stream:
            if suffix == ".gz":  # Seeking unpacks it without keeping it.
                limits.check_size(stream.seek(limits.MAX_TEXT_BYTES + 1))
                stream.seek(0)
            data = stream.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(data)
    return [decode(data).encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b"")]


def _workbook(data: bytes) -> list[bytes]:
    import openpyxl

    # Its warnings are about styles and extensions, which are not read.
    with parsing("an Excel workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_archive(archive)
            for name in archive.namelist():
                limits.check_xml(archive.read(name))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        return [_as_csv(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _as_csv(sheet: Any) -> bytes:
    sheet.reset_dimensions()  # Writers misstate them, and one formatted cell far away pads every row.
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for number, row in enumerate(sheet.values):
        if number >= MAX_SHEET_ROWS:
            raise InputError(f"has a row past the {MAX_SHEET_ROWS:,} that a sheet can hold")
        writer.writerow(row)
        limits.check_size(text.tell())  # Many cells may share one long text.
    return text.getvalue().encode()
