"""How often the checks of a whole file raise a false alarm on real scans, and which planted faults they find.

    python -m benchmarks.checks ../shared --maps maps [--part train]

Each site's file is checked whole, and in runs of 30 and of 100 scans. Maps are traced once, into the folder.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.measured_sites import measured_scans
from benchmarks.radius import SITES, parser, traced_map
from localize import Locator, check_scans
from scenes import InputError

RUNS = 8


def parts(scans: pd.DataFrame) -> Iterator[pd.DataFrame]:
    yield scans
    for size in (30, 100):
        for start in np.linspace(0, len(scans) - size, RUNS).astype(int):
            yield scans[start : start + size]


def faults(scans: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame]]:
    columns = scans.filter(like=":").columns
    aps = columns.str.partition(":").get_level_values(2)
    often = scans[columns].notna().mean().groupby(aps).max().nlargest(8).index

    def renamed(names: dict[str, str]) -> pd.DataFrame:
        new = [
            f"{column.partition(':')[0]}:{names.get(ap, ap)}" for column, ap in zip(columns, aps, strict=True)
        ]
        return scans.rename(columns=dict(zip(columns, new, strict=True)))

    for _ in range(3):
        first, second = rng.choice(often, 2, replace=False)
        yield "swap", renamed({first: second, second: first})
        yield "shuffle", renamed(dict(zip(aps.unique(), rng.permutation(aps.unique()), strict=True)))
    for fault, prefix, scale, shift in (
        ("feet", "range:", 1 / 0.3048, 0),
        ("offset", "range:", 1, 2),
        ("compass", "bearing:", -1, 90),
    ):
        if own := [column for column in columns if column.startswith(prefix)]:
            yield fault, scans.assign(**{column: scale * scans[column] + shift for column in own})


def verdict(scans: pd.DataFrame, locator: Locator) -> str:
    scans.attrs = {}
    try:
        notes = check_scans(scans, locator).attrs["notes"]
    except InputError as error:
        return f"refused: {str(error)[:45]}"
    return "; ".join(note[:45] for note in notes if "weaker" not in note) or "nothing"


def main() -> None:
    arguments = parser(__doc__).parse_args()
    for name in arguments.only or SITES:
        locator = Locator().fit(traced_map(arguments.shared, name, arguments.maps))
        scans = measured_scans(arguments.shared, name, arguments.part)
        print(name, dict(Counter(verdict(part, locator) for part in parts(scans))), flush=True)
        for fault, faulty in faults(scans, np.random.default_rng(0)):
            print(f"    {fault}: {verdict(faulty, locator)}", flush=True)


if __name__ == "__main__":
    main()
