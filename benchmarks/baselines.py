"""Maps made without ray tracing, to be corrected by the same survey and read by the same matcher."""

from dataclasses import replace

import numpy as np
import pandas as pd

from localize import Fingerprints
from localize.calibration.fitting import fit_map
from localize.calibration.places import Survey
from localize.calibration.trends import expect_from_map
from scenes import Site
from scenes.building.sections import section

NAMES = {"rssi": ("log-distance", "multi-wall"), "range": ("straight-line", "straight-line + walls")}
# What a wall adds before any fit, and how far off that may be.
PER_WALL = {"rssi": (-3.0, 3.0), "range": (0.0, 2.0)}


class Baselines:
    """On the cells of a traced map, of which they use nothing else."""

    def __init__(self, site: Site, cells: Fingerprints, feature: str) -> None:
        aps_m, height_m = np.array([ap.position_m for ap in site.aps]), site.settings.height_m
        nodes_m = np.column_stack([cells.positions_m, np.full(len(cells), height_m)])
        distances_m = np.linalg.norm(nodes_m - aps_m[:, None], axis=2).astype(np.float32)
        self.plain = distances_m if feature == "range" else -20.0 - 20.0 * np.log10(distances_m.clip(0.5))
        self.cells, self.feature = cells, feature
        cut = section(site.building, height_m)
        kinds = np.array([site.building.surfaces[index].kind for index in cut.surface])
        self.counts = {kind: np.zeros_like(distances_m) for kind in set(kinds)}
        for ap, ap_m in enumerate(aps_m[:, :2]):
            to_nodes_m = cells.positions_m - ap_m
            for kind, (start_m, end_m) in zip(kinds, cut.ends_m - ap_m, strict=True):
                if area_m2 := _cross(
                    start_m, end_m
                ):  # A node is behind a wall if it is u start + v end, u + v > 1.
                    u, v = _cross(to_nodes_m, end_m) / area_m2, _cross(start_m, to_nodes_m) / area_m2
                    self.counts[kind][ap] += (u >= 0.0) & (v > 0.0) & (u + v > 1.0)

    def fingerprints(self, *, walls: bool, scans: pd.DataFrame | None) -> Fingerprints:
        usual, std = PER_WALL[self.feature]
        base = replace(self.cells, values={self.feature: self.plain})
        expected = expect_from_map(base, self.feature)
        if walls:
            base = replace(base, values={self.feature: self.plain + usual * sum(self.counts.values())})
            trends = expected.trends | {kind: (counts, std) for kind, counts in self.counts.items()}
            expected = replace(expected, values=base.values[self.feature], trends=trends)
        if scans is None:
            return base
        return fit_map(base, {self.feature: expected}, Survey.of(scans, base.aps)).fingerprints


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
