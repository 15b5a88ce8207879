"""Accuracy of the default method, with no survey.

    python -m benchmarks.accuracy ../shared [--only real exact noisy]

`real` locates measured test scans on maps traced from walls and anchors alone, at default settings.
`exact` and `noisy` run the studies beside this file, on simulated scans.
"""

import argparse
from pathlib import Path

import pandas as pd

import raytrace
from localize import (
    Locator,
    NearestFingerprint,
    error_summary,
    load_study,
    read_scans,
    run_study,
    with_errors,
)
from localize.study.paper_tables import receivers
from scenes import AccessPoint, Site, load_site

# The feature, and what each data set's description says of its radios.
MEASURED = {
    "ble-flat": ("rssi", {"height": 1.3}),
    "intel-ftm": ("range", {"height": 1.4, "frequency": "5.745GHz"}),
    "sod-hcxy": ("rssi", {"spacing": 0.8, "reflections": 2, "diffractions": 0}),  # Lighter: it has 54 APs.
}
UNKNOWN_AP_HEIGHT_M = 2.2


def measured_site(shared: Path, name: str, **changes: object) -> Site:
    folder = shared / "measured" / name
    listed = pd.read_csv(folder / "aps.csv").fillna({"z": UNKNOWN_AP_HEIGHT_M}).itertuples()
    aps = [AccessPoint(ap.name, (ap.x, ap.y, ap.z), getattr(ap, "frequency_hz", None)) for ap in listed]
    return load_site(folder / "walls.geojson", aps=aps, **MEASURED[name][1] | changes)


def real(shared: Path) -> pd.DataFrame:
    rows = []
    for name, (feature, _) in MEASURED.items():
        folder, radio_map = shared / "measured" / name, raytrace.trace_map(measured_site(shared, name))
        scans = read_scans(next(folder.glob("test.csv*")))
        for label, method in (("default", Locator()), ("4 nearest", NearestFingerprint(use=feature, k=4))):
            summary = error_summary(with_errors(scans, method.fit(radio_map).locate(scans)))
            rows.append({"data": name, "method": label} | summary)
    return pd.DataFrame(rows).drop(columns=["std_m", "sem_m"])


def exact(_: Path) -> pd.DataFrame:
    table = run_study(load_study(Path(__file__).with_name("exact.toml"))).table
    return table.groupby(["site", "spacing"], sort=False)["mean_m"].agg(["mean", "max"]).reset_index()


def noisy(_: Path) -> pd.DataFrame:
    return receivers(run_study(load_study(Path(__file__).with_name("noisy.toml"))))


def main() -> None:
    parts = {part.__name__: part for part in (real, exact, noisy)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        table = parts[name](arguments.shared)
        print(
            f"{name}\n{table.to_string(index=False, na_rep='', float_format='{:.3f}'.format)}\n", flush=True
        )


if __name__ == "__main__":
    main()
