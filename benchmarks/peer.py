"""Sionna RT's paths, given the same site and answering in our tables."""

from typing import Any

import numpy as np
import pandas as pd

from raytrace.bench.sionna import SionnaScene
from raytrace.kernels.layout import SPEED_OF_LIGHT_M_PER_S
from scenes import Site

PATH_RAYS, PATH_DEPTH = 10**5, 6
_LETTERS = {1: "R", 4: "T", 8: "D"}
_COUNTS = {"reflections": "R", "transmissions": "T", "diffractions": "D"}


class Sionna(SionnaScene):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.path_solver = self.rt.PathSolver()

    def solve(self, *, diffraction: bool, rays: int = PATH_RAYS) -> Any:
        solved = self.path_solver(
            self.scene,
            max_depth=PATH_DEPTH,
            samples_per_src=rays,
            diffraction=diffraction,
            edge_diffraction=diffraction,
        )
        solved.a[0].numpy(), solved.tau.numpy()  # Dr.Jit is lazy, so ask for the results.
        return solved


def path_table(solved: Any) -> pd.DataFrame:
    """The paths of one AP, with the place of each one's diffraction."""
    amplitudes = (solved.a[0].numpy() + 1j * solved.a[1].numpy())[:, 0, 0, 0]
    point, path = np.nonzero(solved.valid.numpy()[:, 0] & (amplitudes != 0))
    kinds = solved.interactions.numpy()[:, point, 0, path].T
    table = pd.DataFrame(
        {
            "point": point,
            "mechanisms": ["".join(_LETTERS[kind] for kind in row if kind) for row in kinds.tolist()],
            "length_m": solved.tau.numpy()[point, 0, path].astype(float) * SPEED_OF_LIGHT_M_PER_S,
            "gain_db": 20.0 * np.log10(np.abs(amplitudes[point, path])).astype(float),
            "edge_m": list(solved.vertices.numpy()[(kinds == 8).argmax(axis=1), point, 0, path]),
        }
    )
    return table.assign(**{name: table["mechanisms"].str.count(letter) for name, letter in _COUNTS.items()})


def matched(paths: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """`paths` with the `other_db` of the same path among `others`, or NaN."""
    keys = ["point", *_COUNTS]
    others = others[[*keys, "length_m", "gain_db"]].rename(columns={"gain_db": "other_db"})
    paths, others = (
        table.sort_values("length_m").astype(dict.fromkeys(keys, int)) for table in (paths, others)
    )
    # Sionna works in single precision.
    return pd.merge_asof(paths, others, on="length_m", by=keys, tolerance=1e-4, direction="nearest")
