"""The commands for measurements: `survey`, `calibrate` and `convert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from localize.commands.options import Columns, NotHeard, Threads, Window, read_log
from scenes._support.commands import MAP, TABLE, OutputKind, check_outputs, output_flag, say, say_notes, show
from scenes._support.errors import InputError, about
from scenes._support.progress import progress_bar
from scenes.site.flags import with_site

if TYPE_CHECKING:
    from scenes.site.model import Site

MapOutput = Annotated[Path, output_flag("The radio map to write (.nc).")]
_SITE = OutputKind((".toml",), "a site's name must end in .toml")
_SURVEY_HELP = "Scans with their x and y."


def survey(
    survey_file: Annotated[Path, typer.Argument(metavar="SURVEY", help=_SURVEY_HELP)],
    output: MapOutput,
    spacing: Annotated[
        float | None, typer.Option(help="Grid pitch, m.  [default: half that of the survey]")
    ] = None,
    column: Columns = None,
    not_heard: NotHeard = None,
    window: Window = None,
    threads: Threads = None,
) -> None:
    """Make a radio map from measurements alone."""
    from localize.calibration.summary import describe_quality
    from localize.calibration.survey import survey_map
    from raytrace.maps.mapfile import save_map

    check_outputs([survey_file], (output, MAP))
    scans = read_log(survey_file, column, not_heard, window_s=window)
    with about(survey_file), progress_bar("Interpolating"):
        radio_map = survey_map(scans, spacing_m=spacing, threads=threads)
    save_map(radio_map, output)
    show(*describe_quality(radio_map))
    say_notes(scans.attrs["notes"])
    say(f"Wrote {output}: {radio_map.sizes['ap']} APs, from {radio_map.attrs['scans']} of {len(scans)} scans")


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
    window: Window = None,
) -> None:
    """Fit a traced map to a few scans at known points. The fitted site file is written too."""
    from localize.calibration.calibrate import calibrate as fit
    from localize.calibration.summary import describe_fit, describe_quality
    from raytrace.maps.mapfile import save_map
    from scenes.site.saving import site_files, write_site

    fitted_site = fitted_site or output.parent / f"{output.stem}.fitted.toml"
    check_outputs([*site.files, survey_file], (output, MAP), (fitted_site, _SITE))
    check_outputs([*site.files, survey_file], *((path, None) for path in site_files(fitted_site)))
    site.check_aps()
    scans = read_log(
        survey_file, column, not_heard, site.building.crs, [ap.name for ap in site.aps], window_s=window
    )
    with about(survey_file), progress_bar("Tracing") as progress:
        calibration = fit(site, scans, prior=prior, progress=progress)
    save_map(calibration.radio_map, output)
    write_site(calibration.site, fitted_site)
    show(*describe_fit(calibration), *describe_quality(calibration.radio_map))
    say_notes([*site.assumptions(), *scans.attrs["notes"], *calibration.notes])
    say(f"Wrote {output} and {fitted_site}")


def convert(
    log_file: Annotated[Path, typer.Argument(metavar="LOG", help="A wide or long table, or a phone's log.")],
    output: Annotated[Path, output_flag("The table of scans.")],
    column: Columns = None,
    not_heard: NotHeard = None,
    window: Window = None,
) -> None:
    """Write a log as the other commands read it: one row per scan."""
    from localize.scans.table import ap_names
    from scenes.tables.writer import write_table

    check_outputs([log_file], (output, TABLE))
    if not (aps := ap_names(scans := read_log(log_file, column, not_heard, window_s=window))):
        raise InputError(f"{log_file}: has no readings; name their columns with --column")
    write_table(scans, output)
    say_notes(scans.attrs["notes"])
    say(f"Wrote {output}: {len(scans)} scans of {len(aps)} APs")
