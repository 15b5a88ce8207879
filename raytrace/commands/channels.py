"""The command that writes a data set of channels between arrays."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raytrace.engine.cluster import use_cluster
from scenes._support.commands import OutputKind, check_outputs, output_flag, plain_errors, say, say_notes
from scenes._support.errors import InputError, about
from scenes._support.progress import progress_bar
from scenes.site.flags import Scheduler, with_site

if TYPE_CHECKING:
    from scenes.site.model import Site

_DATA_SET = OutputKind((".nc", ""), "a data set of channels is a .nc file")
_HZ_PER_UNIT = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_MOST_BARE_MHZ = 10_000.0


@plain_errors
@with_site
def channels_command(
    site: "Site",
    output: Annotated[Path, output_flag("The data set (.nc).")],
    points: Annotated[
        Path | None, typer.Option(help="A table of x,y and optionally z or floor, vx,vy,vz, walk and time_s.")
    ] = None,
    random: Annotated[
        int | None,
        typer.Option(min=1, max=10_000_000, help="Use this many random places in place of --points."),
    ] = None,
    bandwidth: Annotated[str, typer.Option(help="The width of the band, as in 80MHz or 80e6.")] = "20MHz",
    subcarriers: Annotated[int, typer.Option(help="How many subcarriers share the band.")] = 64,
    array: Annotated[
        str,
        typer.Option(
            help="The APs' array, as columns x rows. Options: 4x2,spacing=0.7 or 4x2,cross or 4x2,vh."
        ),
    ] = "1x1",
    rx_array: Annotated[str, typer.Option(help="The receiver's array, written in the same way.")] = "1x1",
    rate: Annotated[
        float | None,
        typer.Option(help="Take the points as waypoints, and sample each walk this often, in Hz."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For --random, and for the scattered field.")] = 0,
    scheduler: Scheduler = None,
) -> None:
    """Write the CSI between antenna arrays at many points.

    Example: raytrace channels office --random 1000 --bandwidth 80MHz --subcarriers 256 --array 4x2 -o csi.nc
    """
    import numpy as np
    import pandas as pd

    from raytrace.channels.motion import along_walks, station_velocities
    from raytrace.maps.channel_sets import write_channels
    from scenes.site.points import read_points
    from scenes.site.stations import random_stations

    if bool(points) == bool(random):
        raise InputError("give either --points FILE or --random N")
    check_outputs([*site.files, points], (output, _DATA_SET))
    if points:
        table = read_points(points, site)[1]
        table = table[[name for name in table if ":" not in name]]  # Without the readings of a scan file.
    else:
        points_m, floors = random_stations(site, random or 0, np.random.default_rng(seed))
        table = pd.DataFrame(points_m, columns=["x", "y", "z"]).assign(floor=floors)
    with about(points or "--random"):
        table = table if rate is None else along_walks(table, rate)
        station_velocities(table)  # So that an error names the file.
    with use_cluster(scheduler), progress_bar("Tracing") as progress:
        sizes = write_channels(
            site,
            table,
            output,
            bandwidth_hz=_bandwidth_hz(bandwidth),
            subcarriers=subcarriers,
            array=array,
            rx_array=rx_array,
            rng=np.random.default_rng(seed),
            progress=progress,
        )
    say_notes(site.assumptions())
    shape = "{ap} APs x {point:,} points x {rx} x {tx} antennas x {offset_hz} subcarriers".format(**sizes)
    say(f"Wrote {output}: {shape}")


def _bandwidth_hz(text: str) -> float:
    """A small number with no unit is in MHz, as radio people say it."""
    if not (match := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) *([kmg]?)(hz)?", text.strip().casefold())):
        raise InputError(f"write --bandwidth as in 80MHz or 80e6, got {text!r}")
    is_bare = not (match[2] or match[3]) and float(match[1]) <= _MOST_BARE_MHZ
    return float(match[1]) * _HZ_PER_UNIT["m" if is_bare else match[2]]
