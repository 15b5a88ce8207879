"""Arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scenes._support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Threads = Annotated[
    int | None, typer.Option(min=1, max=4096, metavar="N", help="Threads; all cores by default.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=HEADING", help="The file's own heading, as in x=East or 'rssi=WAP*'. Repeatable."
    ),
]
NotHeard = Annotated[
    list[float] | None,
    typer.Option(
        metavar="VALUE", help="A reading that means 'not heard', as an RSSI of 100 does. Repeatable."
    ),
]
Window = Annotated[
    float | None,
    typer.Option(
        min=0, metavar="SECONDS", help="A long log's rows within this time form a scan.  [default: one round]"
    ),
]


def parse_columns(column: list[str] | None) -> dict[str, str]:
    """The values of --column, as the `columns` of `read_scans`."""
    if bad := [text for text in column or () if "=" not in text]:
        raise InputError(f"--column: write NAME=HEADING, as in x=East, got {bad[0]!r}")
    return dict(text.split("=", 1) for text in column or ())


def read_log(
    path: Path,
    column: list[str] | None,
    not_heard: list[float] | None,
    crs: str | None = None,
    aps: Sequence[str] = (),
    *,
    window_s: float | None = None,
    named_floors: bool = False,
) -> "pd.DataFrame":
    from localize.scans.reader import read_scans

    return read_scans(
        path,
        crs=crs,
        columns=parse_columns(column),
        not_heard=not_heard or (),
        aps=aps,
        window_s=window_s,
        named_floors=named_floors,
    )
