"""Logs with one reading per row, gathered into scans."""

from pathlib import Path

import numpy as np
import pandas as pd

from localize.scans import COLUMN_FEATURES
from localize.times import TIME_COLUMNS, times_s
from scenes.arrays import Floats, Ints
from scenes.errors import InputError, about, unknown
from scenes.files import decode
from scenes.limits import check_size
from scenes.names import column_key
from scenes.tables import Table

ROUND_S = 0.4  # Readings this close in time are one scan, unless an AP repeats,
JITTER_S = 0.02  # or this close, where a logger stamps whole scans.
SAME_PLACE_M = 0.5
STALE_S = 5.0  # A phone lists APs that it heard up to half a minute ago.
_PLACES = ("x", "y", "z", "floor", "lon", "lat")


def scans_from_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """One row per scan, in order of time. Other columns are kept if they hold one value per scan."""
    rows = _with_features(rows)
    if not (features := [name for name in COLUMN_FEATURES if name in rows]):
        raise InputError("has a column of APs, but none of readings; name it, as in --column rssi=Signal")
    rows = rows[rows["ap"] != ""]
    if (times := times_s(rows)) is not None and np.isfinite(times).any():
        if (lost := np.isnan(times) & rows[features].notna().any(axis=1)).any():
            raise InputError(f"line {lost.idxmax()}: a reading has no time")
        rows = rows.drop(columns=list(TIME_COLUMNS), errors="ignore").assign(time_s=times)[np.isfinite(times)]
    else:
        rows = rows.drop(columns=list(TIME_COLUMNS), errors="ignore")
    if rows.empty:
        raise InputError("has no readings")
    aps, names = pd.factorize(rows["ap"])
    if "time_s" in rows and "walk" not in rows and (runs := _runs(rows["time_s"].to_numpy(), aps)).any():
        rows = rows.assign(walk=(runs + 1).astype(str))
    kinds = pd.factorize(rows["feature"])[0] if "feature" in rows else 0
    scan = _scan_numbers(rows, aps + len(names) * kinds)
    shared = rows.drop(columns=["ap", "feature", "value", "status", *features], errors="ignore").groupby(scan)
    numeric = [name for name in (*_PLACES, "time_s") if name in rows]
    kept = [name for name, most in shared.nunique().max().items() if most <= 1 or name in numeric]
    parts = [shared[kept].first().assign(**{name: shared[name].median() for name in numeric})]
    for feature in features:
        wide = rows[feature].groupby([scan, aps]).first().unstack()
        parts.append(wide.set_axis([f"{feature}:{names[ap]}" for ap in wide], axis=1))
    return pd.concat(parts, axis=1)


def _with_features(rows: pd.DataFrame) -> pd.DataFrame:
    """A column `value` is the row's `feature`, or else RSSI if it can be nothing else."""
    if "value" not in rows or any(name in rows for name in COLUMN_FEATURES):
        return rows
    if "feature" not in rows:
        if not rows["value"].max() < 0.0:
            raise InputError("does not say what its values are; name them, as in --column range=value")
        return rows.assign(rssi=rows["value"])
    kinds = rows["feature"].map(column_key)
    for line, kind in kinds[~kinds.isin(COLUMN_FEATURES)].head(1).items():
        raise InputError(f"line {line}: {unknown('feature', kind, COLUMN_FEATURES)}")
    return rows.assign(**{kind: rows["value"].where(kinds == kind) for kind in kinds.unique()})


def _runs(times: Floats, aps: Ints) -> Ints:
    """Counts how often the clock has restarted. A log that often steps back is only out of order."""
    runs, latest, run = np.zeros(len(times), dtype=np.int64), dict[int, float](), 0
    for row, (time_s, ap) in enumerate(zip(times.tolist(), aps.tolist(), strict=True)):
        if time_s < latest.get(ap, time_s) - ROUND_S:
            latest, run = {}, run + 1
        latest[ap], runs[row] = time_s, run
    return runs if run < 0.03 * len(times) else 0 * runs


def _scan_numbers(rows: pd.DataFrame, sources: Ints) -> Ints:
    """Rows with the same labels are a burst, and bursts join while they are close and no source repeats."""
    labels = {
        name: pd.factorize(rows[name])[0] for name in ("walk", "scan", "floor", "lon", "lat") if name in rows
    }
    points_m = np.nan_to_num(rows.reindex(columns=["x", "y"]).to_numpy(dtype=np.float64))
    is_timed = "time_s" in rows and "scan" not in rows
    times = rows["time_s"].to_numpy() if is_timed else np.zeros(len(rows))
    places = pd.factorize(points_m[:, 0] + 1j * points_m[:, 1])[0] * ("scan" not in rows)
    keys = pd.DataFrame({"walk": 0, "time_s": times} | labels | {"place": places})
    keys["repeat"] = (
        keys.groupby([*keys.columns, sources]).cumcount()
        if is_timed or "scan" in rows
        else np.arange(len(rows))
    )
    bursts = keys.groupby(list(keys.columns)).indices
    window_s = JITTER_S if len(bursts) < 0.7 * len(rows) else ROUND_S
    reach_m = SAME_PLACE_M if is_timed else np.inf if "scan" in rows else 0.0
    tags = keys[["walk", *labels]].to_numpy().tolist()
    numbers, count, first, heard = np.empty(len(rows), dtype=np.int64), -1, 0, set[int]()
    for _, burst in sorted(bursts.items()):
        row, own = burst[0], set(sources[burst].tolist())
        is_near = (
            times[row] - times[first] <= window_s and np.hypot(*(points_m[row] - points_m[first])) <= reach_m
        )
        if count < 0 or heard & own or tags[row] != tags[first] or not is_near:
            count, first, heard = count + 1, row, set()
        numbers[burst], heard = count, heard | own
    return numbers


def read_path_file(path: Path) -> Table | None:
    """The fresh Wi-Fi rows of an Indoor Location Competition 2.0 path file; None for any other file."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return None
    with about(path):
        check_size(path.stat().st_size)
        if "\tTYPE_WIFI\t" not in (text := decode(path.read_bytes())):
            return None
        wifi, waypoints = {}, []
        for number, line in enumerate(text.splitlines(), 1):
            time_ms, kind, *cells = (line + "\t").split("\t")
            try:
                if kind == "TYPE_WIFI":
                    wifi[number] = (float(time_ms) / 1e3, cells[1], float(cells[2]), float(cells[4]) / 1e3)
                elif kind == "TYPE_WAYPOINT":
                    waypoints.append((float(time_ms) / 1e3, float(cells[0]), float(cells[1])))
            except (ValueError, IndexError):
                raise InputError(f"line {number}: this {kind} record is incomplete") from None
    rows = pd.DataFrame.from_dict(wifi, orient="index", columns=["time_s", "ap", "rssi", "seen_s"])
    rows = rows[rows["time_s"] - rows["seen_s"] <= STALE_S].drop_duplicates(["ap", "seen_s"])
    if waypoints:
        moments_s, *axes_m = np.transpose(sorted(waypoints))
        for name, axis_m in zip("xy", axes_m, strict=True):
            rows[name] = np.interp(rows["time_s"], moments_s, axis_m, left=np.nan, right=np.nan)
    return Table(path, rows.drop(columns="seen_s"))
