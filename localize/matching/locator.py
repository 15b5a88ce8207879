"""The default method: the posterior of a robust likelihood over the whole map."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from localize.matching.estimator import FIXED, NOTHING_HEARD, Estimator
from localize.matching.kernels.floor_plan import FloorPlan, floor_plan
from localize.matching.kernels.posterior import FIX_COLUMNS, fix_block, new_workspace
from localize.matching.kernels.simd import Singles
from localize.matching.likelihood import Likelihood
from localize.noise import Noise
from scenes._support.arrays import Floats

if TYPE_CHECKING:
    from scenes._support.progress import Progress

NO_MATCH = "no fix: the readings match no place on the map"
MISFIT_LIMIT = 2.6  # Standard deviations.
_MISFIT_DOUBTS = (0.4, 0.5)  # A level may be far below the usual one, but not as far above it.
_BLOCK_VALUES = 2**28  # Kernels cannot be interrupted, so a call is kept to a fraction of a second.


@dataclass(kw_only=True)
class Locator(Estimator):
    """The default method: `fit` a map, then `locate` scans, each with a 90% radius.

    Each fix rests on its own scan and the map alone. `noise` overrides the levels of some features.
    """

    noise: Mapping[str, Noise] | None = None

    def likelihood(self, scans: pd.DataFrame) -> Likelihood:
        """The model behind the fixes of these scans, whose `blocks` gives every node's log-likelihood."""
        return self._prepare(self.features(scans))[0]

    def _prepare(self, features: tuple[str, ...]) -> tuple[Likelihood, FloorPlan]:
        def prepare() -> tuple[Likelihood, FloorPlan]:
            likelihood = Likelihood(self.fingerprints_, features, self.noise)
            return likelihood, floor_plan(self.fingerprints_, likelihood.nodes, likelihood.slots)

        return self._once(features, prepare)

    def _locate(
        self, scans: pd.DataFrame, features: tuple[str, ...], progress: "Progress | None"
    ) -> pd.DataFrame:
        likelihood, plan = self._prepare(features)
        readings = likelihood.readings(scans)
        out, levels = np.empty((len(scans), len(FIX_COLUMNS))), np.empty((len(scans), len(features)))

        def fix(rows: slice) -> None:
            tiled_map = likelihood.tiled_map
            fix_block(tiled_map, plan, readings[rows], new_workspace(tiled_map), out[rows], levels[rows])

        self._each_block(fix, len(scans), _BLOCK_VALUES // likelihood.tiles.values.size, progress)
        fixes = pd.DataFrame(out, columns=FIX_COLUMNS)
        fixes["radius_m"] *= self.fingerprints_.radius_factor
        if plan.floors[0] == plan.floors[-1]:
            del fixes["floor_probability"]
        misfit = _misfit(likelihood, readings, levels) > MISFIT_LIMIT
        status = np.select([np.isnan(readings).all(axis=(1, 2)), misfit], [NOTHING_HEARD, NO_MATCH], FIXED)
        return fixes.assign(status=status)


def _misfit(likelihood: Likelihood, readings: Singles, levels: Floats) -> Floats:
    """By how many standard deviations the noise at the best node exceeds the usual, over all features."""
    model = likelihood.tiled_map.model
    freedom = np.isfinite(readings).sum(axis=2) - 2 - (model["offset"] > 0.0)
    spread = np.sqrt(model["doubt"].clip(*_MISFIT_DOUBTS) ** 2 + 0.5 / freedom.clip(1))
    excess = np.log(np.maximum(levels / model["level"], 1e-3)) / spread
    return (excess * (freedom > 0)).sum(axis=1) / np.sqrt((freedom > 0).sum(axis=1).clip(1))
