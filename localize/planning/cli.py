"""The planning commands of `localize`."""

import contextlib
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scenes.commands import plain_errors, progress_bar, say, with_site
from scenes.errors import InputError
from scenes.files import check_output

if TYPE_CHECKING:
    from scenes.site import Site
else:
    Site = Any

_PICTURES = (".png", ".svg", ".pdf")


def _check_ending(path: Path, endings: tuple[str, ...]) -> None:
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: the name must end in {', '.join(endings[:-1])} or {endings[-1]}")


@plain_errors
@with_site
def expect(
    site: Site,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A picture (.png, .svg, .pdf), or the values (.nc).")
    ] = Path("error.png"),
    scans: Annotated[
        int | None, typer.Option(min=1, max=10**8, help="Scans to simulate.  [default: 16 a cell]")
    ] = None,
) -> None:
    """The error to expect in each cell, and coverage. The default receiver is rssi."""
    from localize.planning.expectation import describe_outlook, expected_error
    from localize.planning.picture import outlook_figure
    from raytrace.drawing import save_figure
    from scenes.files import whole_file

    check_output(output, site.files)
    _check_ending(output, (*_PICTURES, ".nc"))
    with progress_bar("Simulating") as progress:
        outlook = expected_error(site, scans=scans, progress=progress)
    if output.suffix.lower() in _PICTURES:
        save_figure(outlook_figure(outlook), output)
    else:
        with whole_file(output) as draft:
            outlook.to_netcdf(draft, engine="h5netcdf")
    typer.echo("\n".join(describe_outlook(outlook)))


@plain_errors
@with_site
def place(
    site: Site,
    output: Annotated[Path, typer.Option("--output", "-o", help="The table of APs.")] = Path("placed.csv"),
    count: Annotated[int | None, typer.Option(min=1, help="The number of new APs.")] = None,
    target: Annotated[
        float | None, typer.Option(help="Place the fewest APs that give this mean error, m.")
    ] = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep the site's APs, and add to them.")] = False,
    mounts: Annotated[
        Path | None, typer.Option(help="Where APs may go: x,y and z or floor.  [default: the ceiling]")
    ] = None,
    candidates: Annotated[
        int | None, typer.Option(help="Points to try on the ceiling.  [default: one per 5 m², 60 to 400]")
    ] = None,
    areas: Annotated[
        Path | None, typer.Option(help="Areas that count more or less than 1: xmin,ymin,xmax,ymax,weight.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw the expected error and coverage.")] = None,
) -> None:
    """AP positions that minimise the expected error. The default receiver is rssi."""
    from localize.planning.areas import read_areas
    from localize.planning.expectation import describe_outlook
    from localize.planning.placement import place_aps, read_mounts_m
    from scenes.writers.site import write_access_points

    check_output(output, [*site.files, mounts, areas])
    if plot:
        check_output(plot, [*site.files, mounts, areas])
        _check_ending(plot, _PICTURES)
        if plot.resolve() == output.resolve():
            raise InputError(f"{plot}: is also the table of APs; give the picture another name")
    with progress_bar("Tracing candidates") as progress:
        placement = place_aps(
            site,
            count,
            target_m=target,
            keep=keep,
            mounts_m=read_mounts_m(mounts, site) if mounts else None,
            candidates=candidates,
            areas=read_areas(areas) if areas else (),
            progress=progress,
        )
    write_access_points(placement.site, output)
    if plot:
        from localize.planning.picture import outlook_figure
        from raytrace.drawing import save_figure

        save_figure(outlook_figure(placement.outlook), plot)
    kept = len(site.aps) * keep
    typer.echo(f"{len(placement.site.aps) - kept} APs placed" + f", and {kept} kept" * keep)
    typer.echo("\n".join(describe_outlook(placement.outlook, placement.weights)))
    say(f"Wrote {output}")


def _load_site_or_picture(source: str, **arguments: Any) -> Site:
    from localize.planner.underlay import load_site_or_picture

    return load_site_or_picture(source, **arguments)


@plain_errors
@functools.partial(with_site, load=_load_site_or_picture)
def plan(
    site: Site,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The site file that Save writes.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """A live page for moving APs and editing walls. SITE may also be a picture of a floor."""
    import asyncio
    import webbrowser
    from importlib.util import find_spec

    if not find_spec("bokeh"):
        raise InputError("the planner page needs Bokeh: pip install 'rayprint[plan]'")
    from localize.planner.project import Project
    from localize.planner.server import start_server

    project = Project(site, output)

    async def serve() -> None:
        _, address = start_server(project, port)
        typer.echo(address)
        say("The planner is at that address. Save there, then stop it here with Ctrl-C.")
        if browser:
            await asyncio.to_thread(webbrowser.open, address)
        await asyncio.Event().wait()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve())
