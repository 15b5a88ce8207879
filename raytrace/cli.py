"""The `raytrace` command. Each subcommand imports what it needs, so that `--help` is instant."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raytrace.commands.inspection import inspect
from raytrace.engine.cluster import use_cluster
from scenes._support.commands import (
    MAP,
    PICTURE,
    TABLE,
    check_outputs,
    new_app,
    output_flag,
    plain_errors,
    say,
    say_notes,
)
from scenes._support.errors import InputError, about, unknown
from scenes._support.progress import progress_bar
from scenes.site.flags import MapFile, Scheduler, with_site

if TYPE_CHECKING:
    from scenes.site.model import Site

app = new_app("Trace radio waves through a building.")
app.command("inspect")(inspect)

Picture = Annotated[Path, output_flag("The picture: .png, .svg, .pdf or .jpg.")]
_POINTS_HELP = "A table of x,y and optionally z or floor."
_MAP = MAP._replace(rule=f"{MAP.rule}; --points gives a table, and `raytrace plot` a picture")


@app.command("map")
@plain_errors
@with_site
def map_command(
    site: "Site",
    output: Annotated[Path, output_flag("The map (.nc), or with --points or --random the scans (.csv).")],
    points: Annotated[
        Path | None, typer.Option(help=f"{_POINTS_HELP} Gives scans in place of a map.")
    ] = None,
    random: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="Gives scans at this many random places.")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, help="For --random, and for the noise that --profile puts on scans.")
    ] = 0,
    scheduler: Scheduler = None,
) -> None:
    """Trace the radio map, or the same fingerprints at given points."""
    import numpy as np
    import pandas as pd

    import raytrace
    from scenes.radio.features import REPORTED
    from scenes.site.points import read_points
    from scenes.site.stations import random_stations
    from scenes.tables.writer import write_table

    if points and random:
        raise InputError("give --points or --random, not both")
    if not points and not random:
        check_outputs(site.files, (output, _MAP))
        with use_cluster(scheduler), progress_bar("Tracing") as progress:
            sizes = raytrace.write_map(site, output, progress=progress, notify=say)
        say_notes(site.assumptions())
        levels = f" x {sizes['floor']} floors" if sizes["floor"] > 1 else ""
        say(f"Wrote {output}: {sizes['ap']} APs x {sizes['x']} x {sizes['y']} cells{levels}")
        return
    check_outputs([*site.files, points], (output, TABLE))
    rng = np.random.default_rng(seed)
    if points:
        points_m, given = read_points(points, site)
    else:
        points_m, floors = random_stations(site, random or 0, rng)
        given = pd.DataFrame(points_m, columns=["x", "y", "z"]).assign(floor=floors)
    with use_cluster(scheduler), progress_bar("Tracing") as progress:
        traced = raytrace.trace_points(site, points_m, progress=progress)
    scans = raytrace.scan_table(traced, rng=rng)
    # A table of measured scans can serve as the points, and its readings must not mix with the traced ones.
    kept = [name for name in given if name.partition(":")[0].casefold() not in REPORTED or ":" not in name]
    write_table(given[kept].join(scans[scans.columns.difference(kept, sort=False)]), output)
    say_notes(site.assumptions())
    say(f"Wrote {output}: {len(scans):,} scans of {len(site.aps)} APs")


@app.command("paths")
@plain_errors
@with_site
def paths_command(
    site: "Site",
    points: Annotated[Path, typer.Option(help=_POINTS_HELP)],
    output: Annotated[Path, output_flag("The table of paths.")],
    vertices: Annotated[
        bool, typer.Option("--vertices", help="Add each path's mechanisms and its line as WKT.")
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """List every path to the given points."""
    import shapely

    import raytrace
    from scenes.site.points import read_points
    from scenes.tables.writer import write_table

    check_outputs([*site.files, points], (output, TABLE))
    points_m, given = read_points(points, site)
    with use_cluster(scheduler), progress_bar("Tracing") as progress:
        paths = raytrace.trace_paths(site, points_m, vertices=vertices, progress=progress)
    if vertices:
        lines = [shapely.linestrings(vertices_m) for vertices_m in paths.pop("vertices_m")]
        paths["vertices"] = shapely.to_wkt(lines, rounding_precision=4)
    passed = given.drop(columns=["x", "y", "z"])
    passed = passed.rename(columns={name: f"{name}_given" for name in paths})
    write_table(paths.join(passed, on="point"), output)
    say_notes(site.assumptions())
    say(f"Wrote {output}: {len(paths):,} paths")


@app.command("plot")
@plain_errors
def plot_command(
    radio_map: MapFile,
    output: Picture,
    feature: Annotated[
        str, typer.Option(help="Any of the map's: rssi, delay, delay_spread, aoa, ...")
    ] = "rssi",
    ap: Annotated[
        list[str] | None, typer.Option(help="An AP, or 'best' for the strongest. Repeatable.")
    ] = None,
    floor: Annotated[int | None, typer.Option(help="One floor; all by default.")] = None,
) -> None:
    """Draw a feature of a radio map."""
    import raytrace

    check_outputs([radio_map], (output, PICTURE))
    loaded = raytrace.load_map(radio_map, [feature, "rssi"])
    with about(radio_map):
        figure = raytrace.map_figure(loaded, feature, aps=ap or (), floor=floor)
    raytrace.save_figure(figure, output)
    say(f"Wrote {output}")


@app.command("rays")
@plain_errors
@with_site
def rays_command(
    site: "Site",
    at: Annotated[str, typer.Option(metavar="X,Y[,Z]", help="The receiver.")],
    output: Picture,
    ap: Annotated[str | None, typer.Option(help="The AP; by default the strongest there.")] = None,
    most_rays: Annotated[int, typer.Option(min=1, help="How many of the strongest rays to draw.")] = 40,
) -> None:
    """Draw one link's rays: on the plan, in 3-D and by delay."""
    import raytrace
    from scenes._support.arrays import as_points
    from scenes._support.names import name_key

    check_outputs(site.files, (output, PICTURE))
    try:
        x_m, y_m, *rest_m = map(float, at.split(","))
        (z_m,) = rest_m or [site.building.storeys[0].elevation_m + site.settings.height_m]
        as_points([(x_m, y_m, z_m)], "--at")
    except ValueError:
        raise InputError(f"--at must be X,Y or X,Y,Z in metres, got {at!r}") from None
    site.check_aps()
    if ap is not None:
        by_name = {name_key(each.name): each for each in site.aps}
        if name_key(ap) not in by_name:
            raise unknown("AP", ap, by_name)
        site = replace(site, aps=tuple(each for key, each in by_name.items() if key == name_key(ap)))
    paths = raytrace.trace_paths(site, [(x_m, y_m, z_m)], vertices=True)
    if paths.empty:
        raise InputError(f"no path reaches ({at}) above --floor-dbm {site.settings.floor_dbm:g}")
    powers_dbm = paths["gain_db"] + [site.aps[code].power_dbm for code in paths["ap"].cat.codes]
    link = paths[paths["ap"] == paths["ap"][powers_dbm.idxmax()]]
    raytrace.save_figure(raytrace.rays_figure(site.building, link, most_rays=most_rays), output)
    say_notes(site.assumptions())
    say(f"Wrote {output}")
