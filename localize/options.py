"""Arguments that several commands share, and the steps of those that locate scans."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scenes.commands import progress_bar
from scenes.errors import InputError, about
from scenes.files import check_output

if TYPE_CHECKING:
    import pandas as pd

    from localize.estimator import Estimator

MapFile = Annotated[Path, typer.Argument(metavar="MAP", help="A radio map.")]
ScanFile = Annotated[
    Path, typer.Argument(metavar="SCANS", help="A table with columns such as rssi:<ap>, or a log.")
]
Use = Annotated[
    str | None,
    typer.Option(help="Features, as in rssi,range,tdoa,delay,aoa.  [default: all that are shared]"),
]
Plot = Annotated[Path | None, typer.Option(help="Also draw the fixes on the plan.")]
Threads = Annotated[int | None, typer.Option(min=1, max=4096, help="Threads; all cores by default.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=HEADING", help="The file's own heading, as in x=East or 'rssi=WAP*'. Repeatable."
    ),
]
NotHeard = Annotated[
    list[float] | None,
    typer.Option(help="A reading that means 'not heard', as an RSSI of 100 does. Repeatable."),
]


def read_log(
    path: Path,
    column: list[str] | None,
    not_heard: list[float] | None,
    crs: str | None = None,
    aps: Sequence[str] = (),
) -> "pd.DataFrame":
    from localize.logs import read_scans

    if bad := [text for text in column or () if "=" not in text]:
        raise InputError(f"--column: write NAME=HEADING, as in x=East, got {bad[0]!r}")
    columns = dict(text.split("=", 1) for text in column or ())
    return read_scans(path, crs=crs, columns=columns, not_heard=not_heard or (), aps=aps)


def locate_file(
    estimator: "Estimator",
    map_file: Path,
    scan_file: Path,
    output: Path,
    plot: Path | None,
    column: list[str] | None,
    not_heard: list[float] | None,
) -> "pd.DataFrame":
    """Write and sum up the fixes of a file of scans, and return them."""
    from localize.accuracy import describe, with_errors
    from raytrace.mapfile import load_map
    from scenes.tables import write_table

    check_output(output, [map_file, scan_file])
    if plot:
        check_output(plot, [map_file, scan_file])
        if plot.resolve() == output.resolve():
            raise InputError(f"{plot}: is also the table of fixes; give the picture another name")
    radio_map = load_map(map_file)
    with about(map_file):
        known = estimator.fit(radio_map).fingerprints_
    scans = read_log(scan_file, column, not_heard, known.crs, known.aps)
    with about(scan_file), progress_bar("Matching") as progress:
        fixes = with_errors(scans, estimator.locate(scans, progress))
    if plot:
        from localize.plots import plot_fixes
        from raytrace.drawing import save_figure

        save_figure(plot_fixes(known, fixes), plot)
    write_table(fixes, output)
    typer.echo("\n".join(describe(fixes)))
    return fixes
