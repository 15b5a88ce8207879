"""Accuracy of the default method on simulated scans, from the studies beside this file.

python -m benchmarks.accuracy [--only exact noisy]
"""

import argparse
from pathlib import Path

import pandas as pd

from localize import (
    load_study,
    run_study,
)
from localize.study.paper.tables import receivers


def exact() -> pd.DataFrame:
    table = run_study(load_study(Path(__file__).with_name("exact.toml"))).table
    return table.groupby(["site", "spacing"], sort=False)["mean_m"].agg(["mean", "max"]).reset_index()


def noisy() -> pd.DataFrame:
    return receivers(run_study(load_study(Path(__file__).with_name("noisy.toml"))))


def main() -> None:
    parts = {part.__name__: part for part in (exact, noisy)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        table = parts[name]()
        print(
            f"{name}\n{table.to_string(index=False, na_rep='', float_format='{:.3f}'.format)}\n", flush=True
        )


if __name__ == "__main__":
    main()
