"""The error to expect in each cell, found by locating simulated scans from it; and plain coverage."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

import raytrace
from localize.matching.fingerprints import Fingerprints
from localize.matching.kernels.crossing import crosses_wall
from localize.matching.locator import Locator
from raytrace.maps.mapfile import GRID_DIMS, Cell
from scenes._support.arrays import Floats, Ints
from scenes._support.errors import InputError
from scenes._support.progress import Progress
from scenes.radio.features import REPORTED
from scenes.radio.receivers import Profile, parse_profile
from scenes.site.model import Site

if TYPE_CHECKING:
    from scipy.sparse import csr_array

PLANNING_PROFILE = "rssi"  # Stands in for the ideal receiver, which makes no error to plan for.
SCANS_PER_CELL, MAX_SCANS = 16, 200_000
POOLED_SCANS = 200  # Behind each cell's value, which leaves it a sampling error of about 5%.
COVERAGE = {
    "strongest": ("dBm", "power of the strongest AP"),
    "third_strongest": ("dBm", "power of the third-strongest AP"),
    "aps_heard": ("1", "number of APs heard"),
}
ERRORS = {"expected_error": ("m", "expected error"), "fix_rate": ("1", "share of scans that get a fix")}
_TRUTHS = (*REPORTED, "coherent_power", "delay_spread")
_BLOCK_READINGS = 2**18
_CELLS_PER_STEP = 5.0  # That one step of diffusion adds to those that a value is averaged over.
_MAX_STEPS = 400


def for_planning(site: Site) -> Site:
    """The site with a receiver that makes errors."""
    return replace(site, settings=site.settings.updated(profile=_noisy(site.settings.profile)))


def _noisy(profile: str) -> str:
    return PLANNING_PROFILE if parse_profile(profile) == Profile() else profile


def coverage(radio_map: xr.Dataset) -> xr.Dataset:
    """The map's cells, walls and APs, with the COVERAGE variables in place of its features."""
    settings = json.loads(radio_map.attrs["settings"])
    settings["profile"] = _noisy(settings["profile"])
    rssi_dbm = radio_map["rssi"].transpose("ap", *GRID_DIMS).to_numpy()
    is_heard = rssi_dbm >= parse_profile(settings["profile"]).sensitivity_dbm
    ranked_dbm = -np.sort(np.where(is_heard, -rssi_dbm, np.nan), axis=0)
    third_dbm = ranked_dbm[2] if len(ranked_dbm) > 2 else np.full_like(ranked_dbm[0], np.nan)
    layers = zip(COVERAGE.items(), (ranked_dbm[0], third_dbm, is_heard.sum(axis=0)), strict=True)
    plan = radio_map.drop_vars([name for name, array in radio_map.items() if "ap" in array.dims])
    return plan.assign_attrs(settings=json.dumps(settings)).assign(
        {name: _variable(values, *labels) for (name, labels), values in layers}
    )


def _variable(values: Floats, units: str, long_name: str) -> xr.Variable:
    return xr.Variable(GRID_DIMS, values, {"units": units, "long_name": long_name})


def expected_error(
    source: Site | xr.Dataset,
    *,
    scans: int | None = None,
    rng: np.random.Generator | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """The `coverage` of a site or its traced map, and the ERRORS of `Locator` with the site's receiver.

    `scans` are simulated in all, evenly over the free cells. With fewer, the result is smoother.
    """
    if isinstance(source, Site):
        threads = threads or source.settings.threads
        source = raytrace.trace_map(for_planning(source), progress=progress)
    error_map, rng = coverage(source), rng or np.random.default_rng(0)
    nodes = Fingerprints.from_map(source.assign_attrs(error_map.attrs))
    count = min(SCANS_PER_CELL * len(nodes), MAX_SCANS) if scans is None else scans
    if count < 1:
        raise InputError(f"scans must be at least 1, got {count}")
    origins = np.resize(rng.permutation(len(nodes)), count)
    errors_m = simulated_errors_m(nodes, origins, rng, threads=threads, progress=progress)
    parts = (np.nan_to_num(errors_m), np.isfinite(errors_m), None)
    sums = np.column_stack([np.bincount(origins, part, len(nodes)) for part in parts])
    diffusion = _diffusion(nodes)
    for _ in range(min(math.floor(POOLED_SCANS * len(nodes) / count / _CELLS_PER_STEP), _MAX_STEPS)):
        sums = diffusion @ sums
    is_free = source["cell"].transpose(*GRID_DIMS).to_numpy() == Cell.FREE
    layers = np.full((2, *is_free.shape), np.nan)
    layers[:, is_free] = (sums[:, :2] / np.where(sums[:, 1:] > 0.0, sums[:, 1:], np.nan)).T
    layers[0, error_map["aps_heard"].to_numpy() == 0] = np.nan
    return error_map.assign(
        {name: _variable(layer, *ERRORS[name]) for name, layer in zip(ERRORS, layers, strict=True)}
    )


def simulated_errors_m(
    nodes: Fingerprints,
    origins: Ints,
    rng: np.random.Generator,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Floats:
    """The error of one noisy scan from each of these nodes; NaN where it gets no fix."""
    from raytrace.maps.readings import simulate_readings

    locator, errors_m = Locator(threads=threads).fit(nodes), np.empty(len(origins))
    size = max(_BLOCK_READINGS // len(nodes.aps), 1)
    for start in range(0, len(origins), size):
        block = origins[start : start + size]
        truth = xr.Dataset({name: (("ap", "point"), nodes.values[name][:, block]) for name in _TRUTHS})
        readings = simulate_readings(truth, nodes.profile, rng)
        columns = [f"{feature}:{ap}" for feature in readings for ap in nodes.aps]
        table = pd.DataFrame(np.concatenate(list(readings.values())).T, columns=columns)
        errors_m[start : start + size] = np.hypot(*(locator.predict(table) - nodes.positions_m[block]).T)
        if progress:
            progress(start + len(block), len(origins))
    return errors_m


def _diffusion(nodes: Fingerprints) -> "csr_array":
    """Shares each node's sums with its four neighbours, but never through a wall."""
    from scipy.sparse import csr_array, diags_array

    pairs = []
    for step_m in np.eye(2) * nodes.pitch_m:
        others = nodes.nodes_at(nodes.positions_m + step_m, nodes.floors)
        pairs.append(np.column_stack([np.arange(len(nodes)), others])[others >= 0])
    links = np.concatenate(pairs)
    is_open = np.ones(len(links))
    for floor, walls_m in nodes.walls_m.items():
        own = np.flatnonzero(nodes.floors[links[:, 0]] == floor)
        starts_m, ends_m = nodes.positions_m[links[own].T]
        is_open[own] = ~crosses_wall(starts_m, ends_m, walls_m)
    shares = csr_array((is_open / 5.0, tuple(links.T)), shape=(len(nodes), len(nodes)))
    shares += shares.T
    return shares + diags_array(1.0 - shares.sum(axis=1))


def outlook_summary(outlook: xr.Dataset, weights: Floats | None = None) -> dict[str, float]:
    """Statistics over the free cells of `expected_error`, which `weights` of the grid's shape may weigh."""
    is_free = outlook["cell"] == Cell.FREE
    weight = is_free * (1.0 if weights is None else weights)
    errors_m = outlook["expected_error"]
    weighted = errors_m.weighted(weight * outlook["fix_rate"].fillna(0.0))
    return {
        "mean_m": float(weighted.mean()),
        "p90_m": float(np.nan if errors_m.isnull().all() else errors_m.where(weight > 0).quantile(0.9)),
        "fixed": float(outlook["fix_rate"].weighted(weight).mean()),
        "covered": float((outlook["aps_heard"] >= 1).weighted(weight).mean()),
        "covered_thrice": float((outlook["aps_heard"] >= 3).weighted(weight).mean()),
    }


def describe_expected_error(error_map: xr.Dataset, weights: Floats | None = None) -> Sequence[str]:
    summary, profile = outlook_summary(error_map, weights), json.loads(error_map.attrs["settings"])["profile"]
    errors = "mean {mean_m:.2f} m, and under {p90_m:.2f} m in 90% of the cells".format(**summary)
    return [
        f"expected error with the {profile} receiver: {errors if summary['fixed'] else 'no fix anywhere'}",
        "{covered:.0%} of the floor hears an AP, {covered_thrice:.0%} hears three,"
        " and {fixed:.0%} of scans get a fix".format(**summary),
    ]
