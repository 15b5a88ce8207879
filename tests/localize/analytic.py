"""Maps and scans from formulas, so that matching is tested without the tracer."""

import numpy as np
import pandas as pd
import xarray as xr

from raytrace.maps.mapfile import GRID_DIMS, Cell, feature_variables, grid_variables

SIZE_M = (20.0, 16.0)


def ap_ring(count, size_m=SIZE_M):
    """APs scattered evenly by the golden angle, on the ceiling."""
    turns = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = 0.48 * np.sqrt((np.arange(count) + 1) / count)
    xy = (0.5 + radii[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])) * size_m
    return np.column_stack([xy, np.full(count, 2.6)])


def features_at(aps_m, points_m, z_m=1.2):
    """Each feature as (n_aps, n_points)."""
    dx, dy = (aps_m[:, axis, None] - points_m[:, axis] for axis in (0, 1))
    range_m = np.sqrt(dx**2 + dy**2 + (aps_m[:, 2:] - z_m) ** 2)
    return {
        "rssi": -20 - 30 * np.log10(range_m),
        "range": range_m,
        "delay": 40 / (1 + range_m / 8),
        "aoa": np.degrees(np.arctan2(dy, dx)) % 360,
    }


def analytic_map(aps_m, *, spacing_m=0.4, size_m=SIZE_M, walls_m=(), heights_m=(1.2,)):
    """Walls, as rows of x0, y0, x1, y1, thickness, run along an axis and only mark cells."""
    x_m, y_m = ((np.arange(round(side / spacing_m)) + 0.5) * spacing_m for side in size_m)
    x, y = np.meshgrid(x_m, y_m)
    cell = np.zeros((len(heights_m), *x.shape), dtype=np.int8)
    for x0, y0, x1, y1, thickness in walls_m:
        cell[:, np.hypot(x - x.clip(x0, x1), y - y.clip(y0, y1)) < thickness / 2] = Cell.WALL
    floors = [features_at(aps_m, np.column_stack([x.ravel(), y.ravel()]), z_m) for z_m in heights_m]
    values = {
        name: np.stack([floor[name] for floor in floors], axis=1).reshape(-1, *cell.shape).astype(np.float32)
        for name in floors[0]
    }
    walls = [np.array(walls_m, dtype=float).reshape(-1, 5)] * len(heights_m)
    return xr.Dataset(
        feature_variables(values, ("ap", *GRID_DIMS)) | grid_variables(cell, walls),
        coords={
            "ap": [f"AP{i + 1}" for i in range(len(aps_m))],
            "ap_x": ("ap", aps_m[:, 0]),
            "ap_y": ("ap", aps_m[:, 1]),
            "floor": np.arange(len(heights_m)),
            "y": y_m,
            "x": x_m,
        },
    )


def random_points(count, seed=0, size_m=SIZE_M):
    return np.random.default_rng(seed).uniform(0, size_m, (count, 2))


def analytic_scans(aps_m, points_m, *, z_m=1.2, seed=1, **noise):
    """Scans with the named features, each with normal noise of the given size."""
    rng, points_m = np.random.default_rng(seed), np.array(points_m, dtype=float)
    columns = {"x": points_m[:, 0], "y": points_m[:, 1]}
    for name, values in features_at(aps_m, points_m, z_m).items():
        for i, row in enumerate(values) if name in noise else ():
            columns[f"{name}:AP{i + 1}"] = row + rng.normal(0, noise[name], len(row))
    return pd.DataFrame(columns)
