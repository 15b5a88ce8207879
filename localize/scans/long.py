"""Logs with one reading per row, gathered into scans.

Rows are one scan while they agree on walk and place, lie close in time, and repeat no AP. How close is found
from the log itself, since phones report a whole scan at once and beacons are heard one by one.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from localize.scans.headings import POSITIONS, READINGS
from localize.scans.table import FEATURES
from localize.scans.times import TIME_COLUMNS, time_column, times_s
from scenes._support.arrays import Floats, Ints
from scenes._support.errors import InputError, unknown
from scenes._support.limits import MAX_CELLS, check_count
from scenes._support.names import column_key, listing, name_key
from scenes.radio.features import AZIMUTHS

ROUND_S = 0.4  # Readings this close in time are one scan, unless an AP repeats,
JITTER_S = 0.02  # or this close, where a logger stamps whole scans.
LONGEST_ROUND_S = 5.0  # Slow beacons are waited for, up to this.
SAME_PLACE_M = 0.5  # A walker goes about this far during one round of readings.
FEW_APS = 3  # A scan with fewer cannot give a position, so its rows were probably parted.
_PLACES = (*POSITIONS, "floor")
_PLACE_OR_DATE = re.compile(
    r"((ref|reference|test|survey)_?)?(room|place|location|point|position|spot|rp|zone|area|building|floor"
    r"|label|date|day|session)(_?(id|name|key|no|number))?"
)


def with_features(rows: pd.DataFrame, codes: Sequence[float]) -> pd.DataFrame:
    """A column `value` is the row's `feature`, or else RSSI if it can be nothing else."""
    if "range_mm" in rows and time_column(rows) == "timestamp" and rows["timestamp"].str.isdigit().any():
        rows = rows.rename(columns={"timestamp": "time_ms"})  # Android's RangingResult, since boot.
    if any(name in rows for name in READINGS):
        return rows
    if "value" not in rows:
        raise InputError("has a column of APs, but none of readings; name it, as in --column rssi=Signal")
    if "feature" not in rows:
        if not rows["value"][~rows["value"].isin([*codes, 0.0])].max() < 0.0:
            raise InputError("does not say what its values are; name them, as in --column range=value")
        return rows.assign(rssi=rows["value"])
    kinds = rows["feature"].map(column_key)
    for line, kind in kinds[~kinds.isin(FEATURES)].head(1).items():
        raise InputError(f"line {line}: {unknown('feature', kind, FEATURES)}")
    return rows.assign(**{kind: rows["value"].where(kinds == kind) for kind in kinds.unique()})


def scans_from_rows(
    rows: pd.DataFrame, wanted: Sequence[str], window_s: float | None, notes: list[str]
) -> pd.DataFrame:
    """One row per scan, with the `wanted` APs. Other columns are kept if they hold one value per scan."""
    features = [name for name in FEATURES if name in rows]
    rows = _with_times(_unmerged(rows, notes).query("ap != ''"), features)
    aps, names = pd.factorize(rows["ap"])
    sources = aps + len(names) * (pd.factorize(rows["feature"])[0] if "feature" in rows else 0)
    scan = _scan_numbers(rows, sources, window_s, notes)
    is_wanted = rows["ap"].isin(wanted).to_numpy()
    usual = pd.Series(aps[is_wanted]).groupby(scan[is_wanted]).nunique().median()
    if usual < FEW_APS and usual < len(wanted) / 2 and "scan" not in rows:
        notes.append(
            f"a scan holds only about {usual:.0f} of {len(wanted)} APs; if its rows were parted, join them"
            " with --window SECONDS or --column scan=HEADING"
        )
    shared = rows.drop(columns=["ap", "feature", "value", "status", *features], errors="ignore").groupby(scan)
    numeric = [name for name in (*_PLACES, "time_s") if name in rows]
    varied = [name for name, most in shared.nunique().max().items() if most > 1 and name not in numeric]
    if varied:
        notes.append(
            f"left out, since they vary within a scan: {listing(varied)}; if one tells scans apart,"
            " say so with --column walk=HEADING or --column scan=HEADING"
        )
    parts = [shared.first().drop(columns=varied).assign(**{name: shared[name].median() for name in numeric})]
    advice = "cells once it has a column per AP"
    check_count(
        len(parts[0]) * len(wanted) * len(features), MAX_CELLS, advice, "keep the APs that stay in place"
    )
    for feature in features:
        repeats = rows[feature][is_wanted].groupby([scan[is_wanted], aps[is_wanted]])
        wide = (repeats.first() if feature in AZIMUTHS else repeats.median()).unstack()  # Angles wrap round.
        parts.append(wide.set_axis([f"{feature}:{names[ap]}" for ap in wide], axis=1))
    return pd.concat(parts, axis=1)


def _unmerged(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A spreadsheet's merged cells hold their value in the first row only."""
    time = time_column(rows)
    filled = {}
    for name in rows:
        if name in (*_PLACES, "walk", "scan", time) or _PLACE_OR_DATE.fullmatch(column_key(name)):
            blank = (rows[name].isna() | (rows[name] == "")).to_numpy()
            if blank.any() and not blank[0] and blank[1:][~blank[:-1]].mean() >= 0.5:
                filled[name] = rows[name].mask(blank).ffill()
    # Where each row has its time, a position here and there is a waypoint.
    if not filled or (time and (time not in filled or len(filled) == 1)):
        return rows
    notes.append(f"empty cells of {listing(list(filled))} were taken to repeat the one above")
    return rows.assign(**filled)


def _with_times(rows: pd.DataFrame, features: list[str]) -> pd.DataFrame:
    """Any time as `time_s`, with a new walk wherever a device's clock restarts."""
    if rows.empty:
        raise InputError("has no readings")
    times = times_s(rows)
    rows = rows.drop(columns=list(TIME_COLUMNS), errors="ignore")
    if times is None or np.isnan(times).all():
        return rows
    if (lost := np.isnan(times) & rows[features].notna().any(axis=1)).any():
        raise InputError(f"line {lost.idxmax()}: a reading has no time")
    rows = rows.assign(time_s=times)[np.isfinite(times)]
    walks = rows.get("walk", pd.Series("", rows.index))
    aps = pd.factorize(rows["ap"])[0]
    times = rows["time_s"].to_numpy()
    runs = np.zeros(len(rows), dtype=np.int64)
    for own in walks.groupby(walks).indices.values():
        runs[own] = _runs(times[own], aps[own])
    return rows.assign(walk=(walks + " " + (runs + 1).astype(str)).str.strip()) if runs.any() else rows


def _runs(times: Floats, aps: Ints) -> Ints:
    """Counts how often the clock has restarted. A log that often steps back is only out of order."""
    runs = np.zeros(len(times), dtype=np.int64)
    latest = dict[int, float]()
    run = 0
    for row, (time_s, ap) in enumerate(zip(times.tolist(), aps.tolist(), strict=True)):
        if time_s < latest.get(ap, time_s) - ROUND_S:
            latest = {}
            run = run + 1
        latest[ap] = time_s
        runs[row] = run
    return runs if run < 0.03 * len(times) else 0 * runs


def _scan_numbers(rows: pd.DataFrame, sources: Ints, window_s: float | None, notes: list[str]) -> Ints:
    """Rows with the same labels are a burst, and bursts join while they are close and no source repeats.

    Within the user's own `window_s` sources may repeat.
    """
    is_timed = "time_s" in rows and "scan" not in rows
    labels = _labels(rows)
    points_m = rows.reindex(columns=["x", "y"]).to_numpy(dtype=np.float64)
    times = rows["time_s"].to_numpy() if is_timed else np.zeros(len(rows))
    places = pd.factorize(np.nan_to_num(points_m) @ [1.0, 1j])[0] * ("scan" not in rows)
    keys = pd.DataFrame({"walk": 0, "time_s": times} | labels | {"place": places})
    # In a log that dwells on each AP in turn, the second reading of each belongs to the second scan.
    is_by_ap = np.count_nonzero(np.diff(sources) == 0) > 0.3 * len(rows)
    keys["repeat"] = (
        keys.groupby([*keys.columns, sources]).cumcount()
        if is_timed or "scan" in rows or is_by_ap
        else np.arange(len(rows))
    )
    bursts = keys.groupby(list(keys.columns)).indices
    may_repeat = is_timed and window_s is not None
    if window_s is None:
        window_s = JITTER_S if len(bursts) < 0.7 * len(rows) else _round_s(keys.assign(source=sources), notes)
    tags = keys[["walk", *labels, *["place"] * (not is_timed)]].to_numpy().tolist()
    spots_m = points_m.tolist()
    numbers = np.empty(len(rows), dtype=np.int64)
    count = -1
    first = 0
    heard = set[int]()
    for _, burst in sorted(bursts.items()):
        row = burst[0]
        own = set() if may_repeat else set(sources[burst].tolist())
        is_apart = is_timed and (
            times[row] - times[first] > window_s or math.dist(spots_m[row], spots_m[first]) > SAME_PLACE_M
        )
        if count < 0 or heard & own or tags[row] != tags[first] or is_apart:
            count = count + 1
            first = row
            heard = set()
        numbers[burst] = count
        heard |= own
    return numbers


def _labels(rows: pd.DataFrame) -> dict[str, Ints]:
    """The columns that no scan has two values of, as numbers."""
    labels = {
        name: pd.factorize(rows[name])[0]
        for name in ("walk", "scan", *_PLACES)
        if name in rows and name not in ("x", "y", "z")
    }
    for name in rows:
        if name not in labels and _PLACE_OR_DATE.fullmatch(column_key(name)):
            values = rows[name].map({text: name_key(text) for text in rows[name].unique()})
            by, of = (rows["ap"], values) if {"time_s", "x", "scan"} & {*rows} else (values, rows["ap"])
            if of.groupby(by).nunique().max() > 1:  # Or else it says where the AP is.
                labels[name] = pd.factorize(values)[0]
    return labels


def _round_s(keys: pd.DataFrame, notes: list[str]) -> float:
    """Sources that are not heard in quick rounds, such as beacons, are waited for until they come again."""
    keys = keys.sort_values("time_s")
    steps_s = keys.groupby(["walk", "source"])["time_s"].diff()
    period_s = float(steps_s[steps_s > 0.0].median())
    gaps_s = keys.groupby("walk")["time_s"].diff().clip(upper=period_s)
    if not period_s > ROUND_S or gaps_s[gaps_s >= period_s - ROUND_S].sum() > 0.5 * gaps_s.sum():
        return ROUND_S
    period_s = min(period_s, LONGEST_ROUND_S)
    notes.append(
        f"the APs are heard one by one, so rows within {period_s:.2g} s form a scan; --window sets that"
    )
    return period_s
