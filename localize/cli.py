"""The `localize` command."""

from pathlib import Path
from typing import Annotated

import typer

from localize.measured_cli import calibrate, convert, survey, track
from localize.options import Columns, MapFile, NotHeard, Plot, ScanFile, Threads, Use, locate_file
from localize.planning.cli import expect, place, plan
from scenes.commands import Scheduler, new_app, plain_errors, progress_bar, say
from scenes.errors import InputError
from scenes.files import check_output

app = new_app("Locate stations by matching their scans against a radio map.")


@app.command()
@plain_errors
def fix(
    map_file: MapFile,
    scan_file: ScanFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The table of fixes.")] = Path("fixes.csv"),
    use: Use = None,
    method: Annotated[
        str, typer.Option(help="posterior, or a nearest-fingerprint method: power, delay, hybrid, nearest.")
    ] = "posterior",
    metric: Annotated[
        str | None,
        typer.Option(help="euclidean, manhattan, bray-curtis, canberra, chi-squared or mahalanobis."),
    ] = None,
    k: Annotated[int | None, typer.Option("--k", "-k", min=1, help="Interpolate over the k nearest.")] = None,
    v: Annotated[
        float | None, typer.Option("--v", min=0, max=1, help="The weight of delay against power.")
    ] = None,
    unheard: Annotated[
        str | None, typer.Option(help="For nearest-fingerprint methods: skip or floor.")
    ] = None,
    plot: Plot = None,
    column: Columns = None,
    not_heard: NotHeard = None,
    threads: Threads = None,
) -> None:
    """One fix per scan, and the errors if the scans have x and y."""
    from localize.methods import new_method

    estimator = new_method(method, use=use, threads=threads, metric=metric, k=k, v=v, unheard=unheard)
    locate_file(estimator, map_file, scan_file, output, plot, column, not_heard)


for command in (track, survey, calibrate, convert):
    app.command()(command)


@app.command()
@plain_errors
def study(
    source: Annotated[str, typer.Argument(metavar="STUDY", help="A study file, or a bundled name (paper).")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the report.")] = Path(
        "study"
    ),
    scheduler: Scheduler = None,
) -> None:
    """Simulate a sweep of settings, and report the errors."""
    from localize.study.definition import load_study
    from localize.study.report import write_report
    from localize.study.results import run_study
    from raytrace.cluster import use_cluster

    definition = load_study(source)
    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: is a file; give a folder")
    output.mkdir(parents=True, exist_ok=True)
    for name in ("results.csv", "report.html"):
        check_output(output / name, [definition.path, *definition.files()])
    with use_cluster(scheduler), progress_bar("Studying") as progress:
        results = run_study(definition, progress)
    page = write_report(results, output)
    tables = {definition.title: results.table.drop(columns=["scans", "std_m"])}
    if definition.is_paper:
        from localize.study.paper import summary

        tables = summary(results)
    for title, table in tables.items():
        typer.echo(f"{title}\n{table.to_string(index=False, na_rep='', float_format='{:.3f}'.format)}\n")
    say(f"Wrote {page}")


app.command()(expect)
app.command()(place)
app.command()(plan)
