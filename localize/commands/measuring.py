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
    """Make a radio map from measurements alone, with no plan.

    Example: localize survey survey.csv -o map.nc
    """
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
    output: MapOutput,
    survey_file: Annotated[Path | None, typer.Option("--survey", help=_SURVEY_HELP)] = None,
    scans_file: Annotated[
        Path | None, typer.Option("--scans", help="Scans without positions, with any walk and time_s.")
    ] = None,
    fitted_site: Annotated[
        Path | None,
        typer.Option(help="The fitted site file to write.  [default: the map's name, with .fitted.toml]"),
    ] = None,
    prior: Annotated[
        bool, typer.Option(help="Expect most stations where the scans were taken, if those kept to a part.")
    ] = True,
    column: Columns = None,
    not_heard: NotHeard = None,
    window: Window = None,
) -> None:
    """Fit a site and its map to scans, with or without positions.

    APs that have no position are found. The fitted site file is written too. Examples:

    localize calibrate site.toml --scans log.csv -o map.nc

    localize calibrate plan.dxf --survey survey.csv -o map.nc
    """
    from localize.calibration.calibrate import calibrate as fit
    from localize.calibration.summary import describe_fit, describe_quality
    from raytrace.maps.mapfile import save_map
    from scenes.site.saving import site_files, write_site

    if not (files := [path for path in (survey_file, scans_file) if path]):
        raise InputError(
            "give scans at known points with --survey, scans without positions with --scans, or both"
        )
    fitted_site = fitted_site or output.parent / f"{output.stem}.fitted.toml"
    check_outputs([*site.files, *files], (output, MAP), (fitted_site, _SITE))
    check_outputs([*site.files, *files], *((path, None) for path in site_files(fitted_site)))
    names = [ap.name for ap in site.aps] + [ap.radio.name for ap in site.unplaced]
    surveyed, unsurveyed = (
        read_log(path, column, not_heard, site.building.crs, names, window_s=window) if path else None
        for path in (survey_file, scans_file)
    )
    notes = [note for scans in (surveyed, unsurveyed) if scans is not None for note in scans.attrs["notes"]]
    if surveyed is not None and "x" not in surveyed:
        raise InputError(
            f"{survey_file}: the scans need their positions, in the columns x and y; or use --scans"
        )
    if unsurveyed is not None and "x" in unsurveyed:
        notes.append(f"the positions in {scans_file} were not used; give it as --survey to use them")
    with about(" and ".join(map(str, files))), progress_bar("Calibrating") as progress:
        calibration = fit(site, surveyed, unsurveyed=unsurveyed, prior=prior, progress=progress)
    save_map(calibration.radio_map, output)
    write_site(calibration.site, fitted_site, ap_columns=calibration.aps.filter(["radius_m", "place"]))
    show(*describe_fit(calibration), *describe_quality(calibration.radio_map))
    say_notes(list(dict.fromkeys([*calibration.site.assumptions(), *notes, *calibration.notes])))
    say(f"Wrote {output} and {fitted_site}")


def convert(
    log_file: Annotated[Path, typer.Argument(metavar="LOG", help="A wide or long table, or a phone's log.")],
    output: Annotated[Path, output_flag("The table of scans.")],
    column: Columns = None,
    not_heard: NotHeard = None,
    window: Window = None,
) -> None:
    """Write a log as the other commands read it: one row per scan.

    Example: localize convert log.txt -o scans.csv
    """
    from localize.scans.table import ap_names
    from scenes.tables.writer import write_table

    check_outputs([log_file], (output, TABLE))
    if not (aps := ap_names(scans := read_log(log_file, column, not_heard, window_s=window))):
        raise InputError(f"{log_file}: has no readings; name their columns with --column")
    write_table(scans, output)
    say_notes(scans.attrs["notes"])
    say(f"Wrote {output}: {len(scans)} scans of {len(aps)} APs")
