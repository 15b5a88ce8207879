"""The commands that locate scans on a map: `fix` and `track`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from localize.commands.options import Columns, NotHeard, Threads, Window, read_log
from scenes._support.commands import PICTURE, TABLE, check_outputs, output_flag, say, say_notes, show
from scenes._support.errors import InputError, about
from scenes._support.progress import progress_bar
from scenes.site.flags import MapFile

if TYPE_CHECKING:
    import pandas as pd

    from localize.matching.estimator import Estimator

ScanFile = Annotated[
    Path, typer.Argument(metavar="SCANS", help="A table with columns such as rssi:<ap>, or a log.")
]
Fixes = Annotated[Path, output_flag("The table of fixes.")]
Use = Annotated[
    str | None,
    typer.Option(help="Features, as in rssi,range,tdoa,delay,aoa.  [default: all that are shared]"),
]
Plot = Annotated[Path | None, typer.Option(help="Also draw the fixes on the plan, in this picture.")]
_NEAREST = "For nearest-fingerprint methods:"


def fix(
    map_file: MapFile,
    scan_file: ScanFile,
    output: Fixes = Path("fixes.csv"),
    use: Use = None,
    plot: Plot = None,
    method: Annotated[
        str, typer.Option(help="posterior, or another matcher such as power, delay, hybrid or nearest.")
    ] = "posterior",
    metric: Annotated[
        str | None,
        typer.Option(
            help=f"{_NEAREST} euclidean, manhattan, bray-curtis, canberra, chi-squared or mahalanobis."
        ),
    ] = None,
    k: Annotated[
        int | None, typer.Option("--k", "-k", min=1, help=f"{_NEAREST} interpolate over the k nearest.")
    ] = None,
    v: Annotated[
        float | None, typer.Option("--v", min=0, max=1, help=f"{_NEAREST} the weight of delay against power.")
    ] = None,
    unheard: Annotated[
        str | None, typer.Option(help=f"{_NEAREST} 'skip' an unheard AP, or read it as the map's 'floor'.")
    ] = None,
    column: Columns = None,
    not_heard: NotHeard = None,
    window: Window = None,
    threads: Threads = None,
) -> None:
    """One fix per scan, and the errors if the scans have x and y."""
    from localize.matching.methods import new_method

    estimator = new_method(method, use=use, threads=threads, metric=metric, k=k, v=v, unheard=unheard)
    _locate_file(estimator, map_file, scan_file, output, plot, column, not_heard, window)


def track(
    map_file: MapFile,
    scan_file: ScanFile,
    output: Fixes = Path("track.csv"),
    use: Use = None,
    plot: Plot = None,
    smooth: Annotated[
        bool, typer.Option("--smooth/--filter", help="Use later scans too, or only earlier ones.")
    ] = True,
    speed: Annotated[float, typer.Option(help="The usual speed when moving briskly, m/s.")] = 1.4,
    column: Columns = None,
    not_heard: NotHeard = None,
    window: Window = None,
    threads: Threads = None,
) -> None:
    """Follow each walk in order of time, never through a wall."""
    from localize.scans.times import times_s
    from localize.tracking.tracker import Tracker

    tracker = Tracker(use=use, smooth=smooth, speed_m_per_s=speed, threads=threads)
    if times_s(_locate_file(tracker, map_file, scan_file, output, plot, column, not_heard, window)) is None:
        say("note: there is no column time_s, so scans were taken to be a second apart")


def _locate_file(
    estimator: "Estimator",
    map_file: Path,
    scan_file: Path,
    output: Path,
    plot: Path | None,
    column: list[str] | None,
    not_heard: list[float] | None,
    window_s: float | None,
) -> "pd.DataFrame":
    """Write and sum up the fixes of a file of scans, and return them."""
    from localize.accuracy import describe, with_errors
    from raytrace.maps.mapfile import load_map
    from scenes.tables.writer import write_table

    check_outputs([map_file, scan_file], (output, TABLE), (plot, PICTURE))
    radio_map = load_map(map_file)
    with about(map_file):
        known = estimator.fit(radio_map).fingerprints_
        if not known.values:
            raise InputError("has no feature such as rssi or range; `raytrace map` makes a map that has")
    del radio_map  # The estimator has its own copy.
    scans = read_log(scan_file, column, not_heard, known.crs, known.aps, window_s=window_s, named_floors=True)
    notes = scans.attrs.pop("notes")
    with about(scan_file), progress_bar("Matching") as progress:
        fixes = with_errors(scans, estimator.locate(scans, progress))
    write_table(fixes, output)
    if plot:
        from localize.plots import plot_fixes
        from raytrace.plots.drawing import save_figure

        save_figure(plot_fixes(known, fixes), plot)
    show(*describe(fixes))
    say_notes(notes)
    say(f"Wrote {output}" + f" and {plot}" * bool(plot))
    return fixes
