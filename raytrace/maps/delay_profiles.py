"""Tracing the feature `pdp`: the mean profile that a map stores, and the faded one that a scan sees.

Each link's paths and scattered waves are put on a fine grid of delays and filtered by the receiver's pulse.
Their powers give the mean profile, and their complex amplitudes the faded one. Only a site whose receiver
reports `pdp` pays for this, with a trace of its own that lists every path.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5netcdf
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

from raytrace.channels import pdp
from raytrace.channels.links import Links, tile_links
from raytrace.channels.scattering import draw_seed, scattered_gains, scattered_rays
from raytrace.engine.executors import run
from raytrace.engine.tracer import TilePaths, Tracer
from raytrace.maps.deferred_errors import DeferredErrorFile
from raytrace.maps.mapfile import GRID_DIMS, Cell
from scenes._support.arrays import Floats, Ints
from scenes._support.errors import InputError
from scenes._support.progress import Progress
from scenes.radio.features import PDP
from scenes.site.model import Site

MAX_TAPS = 4_000_000_000  # In memory, at a byte each.
_ATTRS = {"units": "dB", "long_name": "power delay profile, below its peak", "no_path": pdp.NO_PATH_DB}
_UNDER_NOISE_DB = 5.0  # Paths this far under a tap's noise are left out.
# Between these shares of a link, its rest goes from not counting to counting in full. Launched rays find a
# link's power to about 0.2 dB, or 5%, so a smaller rest may be all noise.
_SURE_REST = (0.1, 0.3)
_STREAMED_TAPS = 1 << 26  # At a time, unless one AP has more.
_CHUNK_CELLS = 64


def profile_lags_ns(site: Site) -> Floats | None:
    """The taps of the site's `pdp`, or None if no AP's receiver reports it."""
    bandwidths_hz = {site.receiver(ap).bandwidth_hz for ap in site.aps if site.receiver(ap).has_pdp}
    if len(bandwidths_hz) > 1:
        raise InputError("the APs that report pdp must have one bandwidth; make a map for each")
    return pdp.tap_lags_ns(bandwidths_hz.pop()) if bandwidths_hz else None


def with_point_profiles(site: Site, traced: xr.Dataset, progress: Progress | None = None) -> xr.Dataset:
    """The result of `trace_points` with `pdp`, as in a map, and `faded_pdp`, if the receiver reports them."""
    if (lags_ns := profile_lags_ns(site)) is None:
        return traced
    points_m = np.column_stack([traced[axis] for axis in "xyz"])
    _check_size(5 * len(site.aps) * len(points_m) * len(lags_ns), "give fewer points")
    mean_db = np.full((len(site.aps), len(points_m), len(lags_ns)), pdp.NO_PATH_DB, np.int8)
    faded_db = np.full(mean_db.shape, np.nan, np.float32)
    for ap, rows, (own_mean_db, own_faded_db) in _trace(site, points_m, progress, with_faded=True):
        mean_db[ap, rows], faded_db[ap, rows] = _whole_db(own_mean_db), own_faded_db
    dims = ("ap", "point", "lag_ns")
    variables = {PDP: (dims, mean_db, _ATTRS), f"faded_{PDP}": (dims, faded_db, {"units": "dB"})}
    return traced.assign(variables).assign_coords(lag_ns=lags_ns)


def with_map_profiles(site: Site, radio_map: xr.Dataset, progress: Progress | None = None) -> xr.Dataset:
    """The map with `pdp` in its free cells, if the site's receiver reports it."""
    if (lags_ns := profile_lags_ns(site)) is None:
        return radio_map
    _check_size(len(site.aps) * radio_map["cell"].size * len(lags_ns), "raise --spacing")
    values = _grid_profiles(site, radio_map, len(lags_ns), progress)
    variable = xr.Variable(("ap", *GRID_DIMS, "lag_ns"), values, _ATTRS, {"zlib": True, "complevel": 1})
    return radio_map.assign({PDP: variable}).assign_coords(lag_ns=lags_ns)


def add_map_profiles(site: Site, frame: xr.Dataset, path: Path, progress: Progress | None = None) -> None:
    """Add to a map's file what `with_map_profiles` would, a few APs at a time. `frame` has its cells."""
    if (lags_ns := profile_lags_ns(site)) is None:
        return
    step = max(_STREAMED_TAPS // (frame["cell"].size * len(lags_ns)), 1)
    chunks = (1, 1, *(min(frame.sizes[axis], _CHUNK_CELLS) for axis in "yx"), len(lags_ns))
    with DeferredErrorFile(path, "r+") as stream, h5netcdf.File(stream, "r+") as file:
        file.dimensions["lag_ns"] = len(lags_ns)
        file.create_variable("lag_ns", ("lag_ns",), data=lags_ns)
        variable = file.create_variable(
            PDP, ("ap", *GRID_DIMS, "lag_ns"), np.int8, chunks=chunks, compression="gzip", compression_opts=1
        )
        variable.attrs.update(_ATTRS)
        for first in range(0, len(site.aps), step):
            some = replace(site, aps=site.aps[first : first + step])
            variable[first : first + len(some.aps)] = _grid_profiles(some, frame, len(lags_ns), progress)
            if stream.error:
                break


def _check_size(taps: int, remedy: str) -> None:
    if taps > MAX_TAPS:
        raise InputError(
            f"the delay profiles would take {taps / 1e9:.1f} GB, over {MAX_TAPS / 1e9:g}; {remedy}"
        )


def _grid_profiles(site: Site, frame: xr.Dataset, taps: int, progress: Progress | None) -> NDArray[np.int8]:
    level, row, column = np.nonzero(frame["cell"].to_numpy() == Cell.FREE)
    points_m = np.column_stack([frame["x"].data[column], frame["y"].data[row], frame["z"].data[level]])
    values = np.full((len(site.aps), *frame["cell"].shape, taps), pdp.NO_PATH_DB, np.int8)
    for ap, rows, (mean_db,) in _trace(site, points_m, progress, with_faded=False):
        values[ap, level[rows], row[rows], column[rows]] = _whole_db(mean_db)
    return values


def _whole_db(pdp_db: Floats) -> NDArray[np.int8]:
    # Nothing far under a receiver's floor is ever seen, and equal values take little room in a file.
    floored_db = np.maximum(pdp_db, -pdp.DYNAMIC_RANGE_DB - 12.0)
    return np.nan_to_num(np.rint(floored_db), nan=pdp.NO_PATH_DB).astype(np.int8)


def _trace(
    site: Site, points_m: Floats, progress: Progress | None, *, with_faded: bool
) -> Iterator[tuple[int, Ints, list[Floats]]]:
    """Each task's AP, points and profiles, for the APs that report them."""
    aps = [index for index, ap in enumerate(site.aps) if site.receiver(ap).has_pdp]
    if not aps or not len(points_m):
        return
    # A profile shows paths that are too weak to matter to any other feature, so the default cuts are deeper.
    settings = site.settings
    noise_dbm = min(site.receiver(site.aps[ap]).tap_noise_dbm for ap in aps)
    cuts = {
        "floor_dbm": min(noise_dbm - _UNDER_NOISE_DB, settings.floor_dbm),
        "dynamic_range_db": pdp.DYNAMIC_RANGE_DB,
    }
    settings = settings.updated(
        **{key: cut for key, cut in cuts.items() if key not in settings.model_fields_set}
    )
    tracer = Tracer(
        replace(site, aps=tuple(site.aps[ap] for ap in aps), settings=settings), points_m, lists=True
    )
    for row, tile, profiles_db in run(tracer, partial(_tile_profiles, with_faded=with_faded), progress):
        yield aps[row], tracer.tiles[tile], profiles_db


def _tile_profiles(found: TilePaths, with_faded: bool) -> list[Floats]:
    """The mean profiles of one task, and perhaps the faded ones, as (points, taps) in dB, or NaN."""
    ap, links = found.tracer.site.aps[found.ap], tile_links(found)
    receiver = found.tracer.site.receiver(ap)
    if not len(links.paths.link):
        return [np.full((len(found.points), len(pdp.tap_lags_ns(receiver.bandwidth_hz))), np.nan)] * (
            1 + with_faded
        )
    grid = _DelayGrid(_without_doubtful_rest(links, found.links["gain"]), receiver.bandwidth_hz)
    powers = [grid.mean_power()]
    if with_faded:
        faded = grid.faded_power() if receiver.fading else 0.0
        powers.append((1.0 - receiver.fading) * powers[0] + receiver.fading * faded)
    noise = pdp.noise_gain(receiver, ap.power_dbm)
    aligned = (pdp.aligned(power, receiver.bandwidth_hz, receiver.threshold_db, noise) for power in powers)
    return [pdp.in_db(np.nan_to_num(power)) for power in aligned]


def _without_doubtful_rest(links: Links, listed_gains: Floats) -> Links:
    """The rest is an estimate, and a profile is deep enough to show its noise as power that is not there."""
    shares = links.rest.gain / np.maximum(links.rest.gain + listed_gains, 1e-300)
    return links._replace(
        rest=links.rest._replace(gain=links.rest.gain * np.interp(shares, _SURE_REST, (0, 1)))
    )


class _DelayGrid:
    """The fine grid of each link, from just before its first path to one profile after its strongest."""

    def __init__(self, links: Links, bandwidth_hz: float) -> None:
        self.links = links
        self.gains = np.abs(links.paths.amplitude) ** 2
        self.per_ns = 1e-9 * bandwidth_hz * pdp.SAMPLES
        self.start_ns = links.first_arrivals_ns() - pdp.PULSE_REACH / self.per_ns
        link = links.paths.link
        strongest = np.zeros(len(self.start_ns))
        np.maximum.at(strongest, link, self.gains)
        # Fading may make any path within 10 dB of the strongest the peak.
        latest_ns = (links.paths.delay_ns - self.start_ns[link])[self.gains >= 0.1 * strongest[link]].max()
        self.samples = (
            int((latest_ns + pdp.tap_lags_ns(bandwidth_hz)[-1]) * self.per_ns) + 2 * pdp.PULSE_REACH
        )

    def mean_power(self) -> Floats:
        delays_ns, gains = scattered_gains(self.links)
        is_there = gains > 0.0
        grid = self._summed(self.links.paths.link, self.links.paths.delay_ns, self.gains)
        grid += self._summed(np.nonzero(is_there)[0], delays_ns[is_there], gains[is_there])
        return convolve1d(grid, pdp.pulse() ** 2, mode="constant")

    def faded_power(self) -> Floats:
        grids = np.zeros((2, len(self.start_ns), self.samples))
        for rays in (self.links.paths, scattered_rays(self.links, draw_seed(None))):
            grids[0] += self._summed(rays.link, rays.delay_ns, rays.amplitude.real)
            grids[1] += self._summed(rays.link, rays.delay_ns, rays.amplitude.imag)
        return (convolve1d(grids, pdp.pulse(), mode="constant") ** 2).sum(axis=0)

    def _summed(self, link: Ints, delays_ns: Floats, weights: Floats) -> Floats:
        """Each weight is shared between the two samples beside it. Those past the grid go in spare ones."""
        places = ((delays_ns - self.start_ns[link]) * self.per_ns).clip(0.0, self.samples)
        before = places.astype(np.int64)
        cells, later = link * (self.samples + 2) + before, weights * (places - before)
        grid = np.zeros(len(self.start_ns) * (self.samples + 2))
        grid += np.bincount(cells, weights - later, len(grid)) + np.bincount(cells + 1, later, len(grid))
        return grid.reshape(len(self.start_ns), -1)[:, : self.samples]
