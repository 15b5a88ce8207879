"""The `localize` command."""

from pathlib import Path
from typing import Annotated

import typer

from raytrace.cluster import Scheduler, use_cluster
from scenes.commands import new_app, plain_errors, progress_bar, say
from scenes.errors import InputError, about
from scenes.files import check_output

app = new_app("Locate stations by matching their scans against a radio map.")


@app.command()
@plain_errors
def fix(
    map_file: Annotated[Path, typer.Argument(metavar="MAP", help="A radio map.")],
    scan_file: Annotated[
        Path, typer.Argument(metavar="SCANS", help="A table with columns such as rssi:<ap>.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table of fixes.")] = Path("fixes.csv"),
    use: Annotated[
        str | None,
        typer.Option(help="Features, as in rssi,range,tdoa,delay,aoa.  [default: all that are shared]"),
    ] = None,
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
    plot: Annotated[Path | None, typer.Option(help="Also draw the fixes on the plan.")] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=4096, help="Threads; all cores by default.")
    ] = None,
) -> None:
    """One fix per scan, and the errors if the scans have x and y."""
    from localize.accuracy import describe, with_errors
    from localize.methods import new_method
    from localize.scans import read_scans
    from raytrace.mapfile import load_map
    from scenes.tables import write_table

    check_output(output, [map_file, scan_file])
    if plot:
        check_output(plot, [map_file, scan_file])
        if plot.resolve() == output.resolve():
            raise InputError(f"{plot}: is also the table of fixes; give the picture another name")
    estimator = new_method(method, use=use, threads=threads, metric=metric, k=k, v=v, unheard=unheard)
    radio_map = load_map(map_file)
    scans = read_scans(scan_file, crs=radio_map.attrs.get("crs"))
    with about(map_file):
        estimator.fit(radio_map)
    with about(scan_file), progress_bar("Matching") as progress:
        fixes = with_errors(scans, estimator.locate(scans, progress))
    if plot:
        from localize.plots import plot_fixes
        from raytrace.drawing import save_figure

        save_figure(plot_fixes(estimator.fingerprints_, fixes), plot)
    write_table(fixes, output)
    typer.echo("\n".join(describe(fixes)))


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
