"""Maps made without ray tracing, to be corrected by the same scans and read by the same matcher."""

from dataclasses import replace

import numpy as np
import pandas as pd

from localize import Fingerprints
from localize.calibration.fitting import Guessed, fit_map
from localize.calibration.learning import Learner
from localize.calibration.places import Survey
from localize.calibration.trends import expect_from_map
from localize.scans.table import reading_columns
from scenes import Site
from scenes.building.sections import section

# What a wall adds before any fit, and how far off that may be.
PER_WALL = {"rssi": (-3.0, 3.0), "range": (0.0, 2.0)}


class Baselines:
    """On the cells of a traced map, of which they use nothing else."""

    def __init__(self, site: Site, cells: Fingerprints, scans: pd.DataFrame) -> None:
        """The maps have the features of these scans."""
        aps_m = np.array([ap.position_m for ap in site.aps])
        height_m = site.settings.height_m
        distances_m = cells.distances_m(np.arange(len(cells))).astype(np.float32)
        offsets_m = (cells.positions_m - aps_m[:, None, :2]) @ np.array([1.0, 1j])
        plain = {
            "rssi": -20.0 - 20.0 * np.log10(distances_m.clip(0.5)),
            "range": distances_m,
            "bearing": np.angle(offsets_m, deg=True).astype(np.float32),
        }
        self.cells = replace(
            cells, values={name: own for name, own in plain.items() if reading_columns(scans, name)}
        )
        height_m += site.building.storeys[0].elevation_m
        cut = section(site.building, height_m)
        kinds = np.array([site.building.surfaces[index].kind for index in cut.surface])
        self.counts = {kind: np.zeros_like(distances_m) for kind in set(kinds)}
        for ap, ap_m in enumerate(aps_m[:, :2]):
            to_nodes_m = cells.positions_m - ap_m
            for kind, (start_m, end_m) in zip(kinds, cut.ends_m - ap_m, strict=True):
                if area_m2 := _cross(
                    start_m, end_m
                ):  # A node is behind a wall if it is u start + v end, u + v > 1.
                    u = _cross(to_nodes_m, end_m) / area_m2
                    v = _cross(start_m, to_nodes_m) / area_m2
                    self.counts[kind][ap] += (u >= 0.0) & (v > 0.0) & (u + v > 1.0)

    def fingerprints(
        self, walls: bool, scans: pd.DataFrame | None, unsurveyed: pd.DataFrame | None
    ) -> Fingerprints:
        """Distance laws alone, or with an amount for each wall; corrected by either kind of scans."""
        base = self.cells
        expected = {}
        for name, plain in self.cells.values.items():
            expected[name] = own = expect_from_map(self.cells, name)
            if walls and name in PER_WALL:
                usual, std = PER_WALL[name]
                trends = own.trends | {kind: (counts, std) for kind, counts in self.counts.items()}
                expected[name] = replace(own, values=plain + usual * sum(self.counts.values()), trends=trends)
                base = replace(base, values=dict(base.values) | {name: expected[name].values})
        if scans is not None:
            return fit_map(
                base, expected, Survey.of(scans.assign(floor=base.floors[0]), base.aps)
            ).fingerprints
        if unsurveyed is None:
            return base
        learner = Learner(Survey.without_positions(unsurveyed, base.aps), None, base)
        for local in (False, True):
            learner.settle(base, expected, None, local=local)
        return fit_map(base, expected, None, Guessed(learner.guess.scans, learner.log_prior())).fingerprints


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
