"""Each link's paths, reduced to the features that maps and scans carry."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from raytrace.channels.paths import direction_deg
from raytrace.engine.executors import run
from raytrace.engine.tracer import TilePaths, Tracer
from raytrace.kernels.layout import LINK, SPEED_OF_LIGHT_M_PER_S
from raytrace.kernels.results import sum_links
from raytrace.maps.mapfile import FEATURES, feature_variables
from raytrace.physics.detection import detected_delay_s
from raytrace.physics.diffuse import diffuse_features
from scenes._support.arrays import Floats, as_points
from scenes._support.errors import InputError
from scenes._support.progress import Progress
from scenes.radio.receivers import Profile, parse_profile
from scenes.site.model import Site

MAX_LINKS = 100_000_000  # Their features take 4.5 GB.

Features = dict[str, NDArray[Any]]


def trace_points(
    site: Site, points_m: ArrayLike, *, profiles: Sequence[str] = (), progress: Progress | None = None
) -> xr.Dataset:
    """Every feature of a map at the (n, 3) points, over the dimensions `ap` and `point`.

    `profiles` adds, from the same trace, the range that each such receiver detects, as `range:<profile>`.
    """
    points = as_points(points_m, "points_m")
    check_size(site, len(points), "give fewer points")
    coords = {axis: ("point", points[:, i], {"units": "m"}) for i, axis in enumerate("xyz")}
    variables = feature_variables(trace_features(site, points, progress, profiles), ("ap", "point"))
    return xr.Dataset(variables, ap_coords(site) | coords, site_attrs(site))


def check_size(site: Site, points: int, remedy: str, limit: int = MAX_LINKS) -> None:
    if (links := points * len(site.aps)) > limit:
        raise InputError(
            f"{points:,} points x {len(site.aps)} APs are {links:,} links, over {limit:,}; {remedy}"
        )


def trace_features(
    site: Site, points_m: Floats, progress: Progress | None, profiles: Sequence[str] = ()
) -> Features:
    """One (APs, points) array per feature."""
    tracer = Tracer(site, points_m)
    kinds = FEATURES | {f"range:{text}": FEATURES["range"] for text in profiles}
    features = {name: np.empty((len(site.aps), len(points_m)), kind.dtype) for name, kind in kinds.items()}
    for ap, tile, values in run(tracer, feature_reducer(site, profiles), progress):
        for name, array in features.items():
            array[ap, tracer.tiles[tile]] = values[name]
    return features


def feature_reducer(site: Site, profiles: Sequence[str] = ()) -> Callable[[TilePaths], Features]:
    receivers = {"range": site.settings.receiver()} | {
        f"range:{text}": parse_profile(text) for text in profiles
    }
    return partial(_tile_features, receivers=receivers)


def _tile_features(found: TilePaths, receivers: dict[str, Profile]) -> Features:
    settings, power_dbm = found.tracer.site.settings, found.tracer.site.aps[found.ap].power_dbm
    links = np.zeros(len(found.points), LINK)
    links["first_s"] = links["second_s"] = np.inf
    sum_links(found.tile, found.paths, links)
    count = links["count"]
    heard = np.where(count > 0, 1.0, np.nan)  # Makes a feature NaN where nothing arrives.
    gain, first_s = links["gain"] * heard, links["first_s"] * heard
    arrival_s = found.tile["distances_m"][0, : len(links)] / SPEED_OF_LIGHT_M_PER_S + first_s
    centre_s = links["gain_delay_s"] / gain
    arrivals = found.paths["arrival"][links["strongest"]] if len(found.paths) else np.zeros((len(links), 3))
    azimuth_deg, elevation_deg = direction_deg(arrivals)
    ranges_m = {
        name: SPEED_OF_LIGHT_M_PER_S
        * (
            arrival_s
            if profile.sees_every_path
            else detected_delay_s(found.paths, links["strongest_gain"], power_dbm, profile)
        )
        for name, profile in receivers.items()
    }
    features = ranges_m | {
        "rssi": power_dbm + 10.0 * np.log10(gain),
        "coherent_power": power_dbm + 20.0 * np.log10(np.maximum(np.abs(links["field"]), 1e-50) * heard),
        "first_arrival": 1e9 * arrival_s,
        "delay": 1e9 * np.maximum(links["delay_s"] / (count * heard) - first_s, 0.0),
        "weighted_delay": 1e9 * np.maximum(centre_s - first_s, 0.0),
        "second_delay": 1e9 * (np.where(count > 1, links["second_s"], np.nan) - first_s),
        "delay_spread": 1e9 * np.sqrt(np.maximum(links["gain_delay_s2"] / gain - centre_s**2, 0.0)),
        "aoa": azimuth_deg * heard,
        "aoa_elevation": elevation_deg * heard,
        "line_of_sight": links["line_of_sight"],
        "path_count": count,
    }
    if settings.reverberation_ns:
        features |= diffuse_features(features, power_dbm, settings.reverberation_ns, settings.diffuse_db)
    return features


def ap_coords(site: Site) -> dict[str, Any]:
    positions_m = np.array([ap.position_m for ap in site.aps])
    return {
        "ap": [ap.name for ap in site.aps],
        "ap_frequency": ("ap", [site.frequency_hz(ap) for ap in site.aps], {"units": "Hz"}),
        "ap_power": ("ap", [float(ap.power_dbm) for ap in site.aps], {"units": "dBm"}),
        "ap_antenna": ("ap", [str(ap.antenna) for ap in site.aps]),
    } | {f"ap_{axis}": ("ap", positions_m[:, i], {"units": "m"}) for i, axis in enumerate("xyz")}


def site_attrs(site: Site) -> dict[str, str]:
    """What made the result. The thread count is left out, since nothing depends on it."""
    settings = site.settings.model_dump(by_alias=True, exclude={"threads"})
    attrs = {"settings": json.dumps(settings), "assumptions": "\n".join(site.assumptions())}
    return attrs | ({"crs": site.building.crs} if site.building.crs else {})
