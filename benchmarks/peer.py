"""Sionna RT, given the same site and answering in our tables.

Its CPU back end needs a recent LLVM: install Debian's libllvm19, or set DRJIT_LIBLLVM_PATH.
"""

import ctypes.util
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raytrace.kernels.layout import SPEED_OF_LIGHT_M_PER_S
from raytrace.maps.grid import grid_points_m
from scenes import AccessPoint, Site, write_mitsuba
from scenes._support.arrays import Floats

MAP_RAYS, MAP_DEPTH = 10**7, 12
PATH_RAYS, PATH_DEPTH = 10**5, 6
_LETTERS = {1: "R", 4: "T", 8: "D"}
_COUNTS = {"reflections": "R", "transmissions": "T", "diffractions": "D"}


class Sionna:
    def __init__(self, site: Site) -> None:
        if llvm := ctypes.util.find_library("LLVM-19"):
            os.environ.setdefault("DRJIT_LIBLLVM_PATH", llvm)
        import sionna.rt

        self.rt, self.site = sionna.rt, site
        with tempfile.TemporaryDirectory() as folder:
            write_mitsuba(site.building, Path(folder) / "scene.xml")
            self.scene = self.rt.load_scene(str(Path(folder) / "scene.xml"))
        self.scene.frequency = site.settings.frequency_hz
        antenna = self.rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
        self.scene.tx_array = self.scene.rx_array = antenna
        self.map_solver, self.path_solver = self.rt.RadioMapSolver(), self.rt.PathSolver()

    def place(self, aps: Sequence[AccessPoint], points_m: Floats | Sequence[Any] = ()) -> None:
        for name in [*self.scene.transmitters, *self.scene.receivers]:
            self.scene.remove(name)
        for ap in aps:
            self.scene.add(self.rt.Transmitter(ap.name, position=list(ap.position_m)))
        for row, point_m in enumerate(np.asarray(points_m).tolist()):
            self.scene.add(self.rt.Receiver(f"point{row}", position=point_m))

    def gain_map(self, rays: int = MAP_RAYS) -> Floats:
        """(APs, y, x) on our grid."""
        (points_m,), spacing_m = grid_points_m(self.site), self.site.settings.spacing_m
        return self.map_solver(
            self.scene,
            center=points_m.mean(axis=(0, 1)).tolist(),
            orientation=[0, 0, 0],
            size=[(count - 1e-3) * spacing_m for count in points_m.shape[1::-1]],
            cell_size=[spacing_m, spacing_m],
            samples_per_tx=rays,
            max_depth=MAP_DEPTH,
        ).path_gain.numpy()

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
