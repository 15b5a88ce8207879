"""The `localize` command."""

from pathlib import Path
from typing import Annotated

import typer

from scenes.commands import new_app, plain_errors, progress_bar
from scenes.errors import InputError, about
from scenes.files import check_output

app = new_app("Locate stations by matching their scans against a radio map.")


@app.callback()
def main() -> None:
    pass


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
        from localize.plots import check_picture_name, plot_fixes, save_figure

        check_picture_name(plot)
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
    write_table(fixes, output)
    if plot:
        save_figure(plot_fixes(estimator.fingerprints_, fixes), plot)
    typer.echo("\n".join(describe(fixes)))
