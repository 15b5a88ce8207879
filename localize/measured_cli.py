"""The commands for measurements: `survey`, `calibrate`, `track` and `convert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from localize.options import Columns, MapFile, NotHeard, Plot, ScanFile, Threads, Use, locate_file, read_log
from scenes.commands import plain_errors, progress_bar, say, with_site
from scenes.errors import InputError, about
from scenes.files import check_output

if TYPE_CHECKING:
    from scenes.site import Site

MapOutput = Annotated[Path, typer.Option("--output", "-o", help="The radio map to write.")]
_SURVEY_HELP = "Scans with their x and y."


@plain_errors
def survey(
    survey_file: Annotated[Path, typer.Argument(metavar="SURVEY", help=_SURVEY_HELP)],
    output: MapOutput,
    spacing: Annotated[
        float | None, typer.Option(help="Grid pitch, m.  [default: half that of the survey]")
    ] = None,
    column: Columns = None,
    not_heard: NotHeard = None,
    threads: Threads = None,
) -> None:
    """Make a radio map from measurements alone."""
    from localize.calibration.report import describe_quality
    from localize.survey import survey_map
    from raytrace.mapfile import save_map

    check_output(output, [survey_file])
    scans = read_log(survey_file, column, not_heard)
    with about(survey_file), progress_bar("Interpolating"):
        radio_map = survey_map(scans, spacing_m=spacing, threads=threads)
    save_map(radio_map, output)
    typer.echo("\n".join(describe_quality(radio_map)))
    say(f"Wrote {output}: {radio_map.sizes['ap']} APs, from {radio_map.attrs['scans']} of {len(scans)} scans")


@plain_errors
@with_site
def calibrate(
    site: "Site",
    survey_file: Annotated[Path, typer.Option("--survey", help=_SURVEY_HELP)],
    output: MapOutput,
    fitted_site: Annotated[
        Path | None,
        typer.Option(help="The fitted site file to write.  [default: the map's name, with .fitted.toml]"),
    ] = None,
    prior: Annotated[
        bool, typer.Option(help="Expect most stations where the survey went, if it kept to a part.")
    ] = True,
    column: Columns = None,
    not_heard: NotHeard = None,
) -> None:
    """Fit a traced map to a few scans at known points, and write the fitted site file too."""
    from localize.calibration.calibrate import calibrate as fit
    from localize.calibration.report import describe_fit, describe_quality
    from raytrace.mapfile import save_map
    from scenes.writers.site import site_files, write_site

    fitted_site = fitted_site or output.with_suffix(".fitted.toml")
    if fitted_site.suffix.lower() != ".toml" or fitted_site.resolve() == output.resolve():
        raise InputError(f"{fitted_site}: the fitted site needs a name of its own that ends in .toml")
    for path in (output, *site_files(fitted_site)):
        check_output(path, [*site.files, survey_file])
    site.check_aps()
    scans = read_log(survey_file, column, not_heard, site.building.crs, [ap.name for ap in site.aps])
    with about(survey_file), progress_bar("Tracing") as progress:
        calibration = fit(site, scans, prior=prior, progress=progress)
    save_map(calibration.radio_map, output)
    write_site(calibration.site, fitted_site)
    typer.echo("\n".join([*describe_fit(calibration), *describe_quality(calibration.radio_map)]))
    for note in (*site.assumptions(), *calibration.notes):
        say(f"note: {note}")
    say(f"Wrote {output} and {fitted_site}")


@plain_errors
def track(
    map_file: MapFile,
    scan_file: ScanFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The table of fixes.")] = Path("track.csv"),
    use: Use = None,
    smooth: Annotated[
        bool, typer.Option("--smooth/--filter", help="Use later scans too, or only earlier ones.")
    ] = True,
    speed: Annotated[float, typer.Option(help="The usual speed when moving briskly, m/s.")] = 1.4,
    plot: Plot = None,
    column: Columns = None,
    not_heard: NotHeard = None,
    threads: Threads = None,
) -> None:
    """Follow each walk in order of time, without passing through walls."""
    from localize.long_logs import times_s
    from localize.tracking.tracker import Tracker

    tracker = Tracker(use=use, smooth=smooth, speed_m_per_s=speed, threads=threads)
    if times_s(locate_file(tracker, map_file, scan_file, output, plot, column, not_heard)) is None:
        say("note: there is no column time_s, so scans were taken to be a second apart")


@plain_errors
def convert(
    log_file: Annotated[Path, typer.Argument(metavar="LOG", help="A wide or long table, or a phone's log.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table of scans.")],
    column: Columns = None,
    not_heard: NotHeard = None,
) -> None:
    """Write a log as the other commands read it: one row per scan."""
    from localize.scans import ap_names
    from scenes.tables import write_table

    check_output(output, [log_file])
    if not (aps := ap_names(scans := read_log(log_file, column, not_heard))):
        raise InputError(f"{log_file}: has no readings; name their columns with --column")
    write_table(scans, output)
    say(f"Wrote {output}: {len(scans)} scans of {len(aps)} APs")
