"""Matching speed against scikit-learn's best algorithm, in the same run.

    python -m benchmarks.matching [--nodes 5000 500000] [--aps 9 200]

Every time covers fitting and 10,000 scans. Where all the scans would take long, either side answers a sample
and its query time is scaled up. Both sides use every core.
"""

import argparse
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.neighbors import VALID_METRICS, NearestNeighbors

import raytrace
from benchmarks.timing import best_s
from localize import Fingerprints, Locator, NearestFingerprint
from scenes import load_site
from scenes.site.stations import random_stations

SCANS = 10_000
SAMPLE = 1024
SPACING_M = 0.4
NOISE_DB = 4.0
PEER_SECONDS = 0.3  # A peer's sample grows until it takes this long.
PEER_METRICS = {
    "euclidean": "euclidean",
    "manhattan": "manhattan",
    "bray-curtis": "braycurtis",
    "canberra": "canberra",
    "mahalanobis": "mahalanobis",
}


def job(nodes: int, aps: int) -> tuple[Fingerprints, pd.DataFrame]:
    """A square floor with path loss and smooth shadowing, on which every AP is heard everywhere."""
    rng, side = np.random.default_rng(0), int(np.ceil(np.sqrt(nodes)))
    axis_m = (SPACING_M * np.arange(side)).astype(np.float32)
    rssi_dbm = np.empty((aps, nodes), dtype=np.float32)
    for row in rssi_dbm:
        x_m, y_m = rng.uniform(0.0, axis_m[-1], 2).tolist()
        across, along = np.sin(rng.uniform(0.2, 1.5, (2, 8, 1)) * axis_m + rng.uniform(0.0, 7.0, (2, 8, 1)))
        loss_db = 15.0 * np.log10((axis_m - x_m) ** 2 + (axis_m[:, None] - y_m) ** 2 + 2.0)
        row[:] = (-20.0 - loss_db + 3.5 * along.T @ across).ravel()[:nodes]  # 5 dB of shadowing
    positions_m = SPACING_M * np.column_stack(np.divmod(np.arange(nodes), side))
    readings = rssi_dbm[:, rng.integers(nodes, size=SCANS)].T + rng.normal(0.0, NOISE_DB, (SCANS, aps))
    names = [str(ap) for ap in range(aps)]
    return Fingerprints(names, positions_m, {"rssi": rssi_dbm}, spacing_m=SPACING_M), pd.DataFrame(
        readings
    ).add_prefix("rssi:")


def peer_seconds(stored: np.ndarray, queries: np.ndarray, metric: str, algorithm: str) -> tuple[float, float]:
    """The time to fit, and the time to answer every scan."""
    options = (
        {"VI": np.linalg.inv(np.cov(stored[:: 1 + len(stored) // 20_000].T) + 1e-3 * np.eye(stored.shape[1]))}
        if metric == "mahalanobis"
        else None
    )
    peer = NearestNeighbors(
        n_neighbors=1, algorithm=algorithm, metric=metric, metric_params=options, n_jobs=-1
    )
    fit_s = best_s(lambda: peer.fit(stored))
    if (metric, algorithm) == ("euclidean", "brute"):
        call_s, count = 0.0, 2048  # Enough to fill its blocks on every thread.
    else:
        call_s, count = best_s(partial(peer.kneighbors, queries[:1])), 4  # Not to be scaled up.
    while True:
        query_s = max(best_s(partial(peer.kneighbors, queries[:count])) - call_s, 1e-4)
        if count == SCANS or query_s > PEER_SECONDS:
            return fit_s, call_s + query_s * SCANS / count
        count = min(SCANS, int(count * np.clip(1.5 * PEER_SECONDS / query_s, 2.0, 16.0)))


def our_seconds(method: Locator | NearestFingerprint, nodes: Fingerprints, scans: pd.DataFrame) -> float:
    """A copy of the nodes has nothing cached."""
    if len(nodes) * SCANS < 1e8:
        return best_s(lambda: method.fit(replace(nodes)).locate(scans))
    start = time.perf_counter()
    method.fit(replace(nodes)).locate(scans[:1])
    fit_s = time.perf_counter() - start
    return fit_s + best_s(lambda: method.locate(scans[:SAMPLE])) * SCANS / SAMPLE


def report(nodes: Fingerprints, name: str, ours_s: float, peer: str, peer_s: float) -> None:
    times = f"{ours_s:.3f} | {peer} | {peer_s:.3f} | {peer_s / ours_s:.2f}"
    print(f"| {len(nodes):,} | {len(nodes.aps)} | {name} | {times} |", flush=True)


def compare(n_nodes: int, n_aps: int, metrics: list[str]) -> None:
    nodes, scans = job(n_nodes, n_aps)
    floor_dbm = nodes.values["rssi"].min()  # Ratio metrics need values from 0; the others do not mind.
    stored = np.ascontiguousarray(nodes.values["rssi"].T) - floor_dbm
    queries = (scans.to_numpy() - floor_dbm).clip(0.0).astype(np.float32, order="C")
    brute_s, tree_fit_s = sum(peer_seconds(stored, queries, "euclidean", "brute")), 0.0

    report(nodes, "default method", our_seconds(Locator(), nodes, scans), "brute Euclidean", brute_s)
    for metric in metrics:
        ours_s, theirs = our_seconds(NearestFingerprint(metric=metric), nodes, scans), {}
        # It has no chi-squared, so that is held against Canberra, which has the same shape and cost.
        name = PEER_METRICS.get(metric, "canberra")
        theirs["brute"] = (
            brute_s if name == "euclidean" else sum(peer_seconds(stored, queries, name, "brute"))
        )
        for algorithm in ("kd_tree", "ball_tree"):
            if name not in VALID_METRICS[algorithm]:
                continue
            if tree_fit_s > max(2.0 * ours_s, 5.0):  # Building takes as long whatever the metric.
                theirs["building a tree"] = tree_fit_s
            else:
                tree_fit_s, query_s = peer_seconds(stored, queries, name, algorithm)
                theirs[algorithm] = tree_fit_s + query_s
        best = min(theirs, key=theirs.__getitem__)
        report(nodes, metric, ours_s, best, theirs[best])


def compare_on_ranges() -> None:
    """Ranges cost the most: two kinds of receiver are tried, with and without a clock offset."""
    site = load_site("office", profile="ftm80", reflections=1, diffractions=0)
    nodes = Fingerprints.from_map(raytrace.trace_map(site))
    points_m, _ = random_stations(site, SCANS, np.random.default_rng(0))
    scans = raytrace.scan_table(raytrace.trace_points(site, points_m)).filter(like="range:")
    stored, queries = (
        np.nan_to_num(values).astype(np.float32, order="C")
        for values in (nodes.values["range"].T, scans.to_numpy())
    )
    brute_s = sum(peer_seconds(stored, queries, "euclidean", "brute"))
    report(
        nodes,
        "default method, traced ranges",
        our_seconds(Locator(), nodes, scans),
        "brute Euclidean",
        brute_s,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--nodes", type=int, nargs="+", default=[5_000, 500_000])
    parser.add_argument("--aps", type=int, nargs="+", default=[9, 200])
    parser.add_argument("--metrics", nargs="*", default=[*PEER_METRICS, "chi-squared"])
    arguments = parser.parse_args()
    warnings.simplefilter(
        "ignore", RuntimeWarning
    )  # scikit-learn's Mahalanobis rounds some squares below zero.
    nodes, scans = job(500, 3)
    for method in (Locator(), NearestFingerprint(), NearestFingerprint(metric="mahalanobis")):
        method.fit(nodes).locate(scans[:10])  # Compiles
    print("| Nodes | APs | Method | Ours, s | scikit-learn's best | Theirs, s | Theirs / ours |")
    print("|--:|--:|---|--:|---|--:|--:|")
    compare_on_ranges()
    for n_nodes in arguments.nodes:
        for n_aps in arguments.aps:
            compare(n_nodes, n_aps, arguments.metrics)


if __name__ == "__main__":
    main()
