"""A map made ready for scoring, and the log-likelihoods of scans over its nodes."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from localize.fingerprints import Fingerprints, Values
from localize.kernels.scoring import IMPOSSIBLE, TILE, Model, Singles, Tiles, new_lanes, score_block
from localize.noise import DEFAULT_NOISE, Noise
from localize.scans import POWERS, column_feature, readings
from scenes.errors import InputError

BLOCK_SCORES = 2**22  # Scans times nodes in one block, unless a single scan needs more.
BLOCK_SCANS = 128
NO_PATH_FACTOR = 3.0  # On the noise, where the map has no value for an AP that a scan hears.
_FACTOR_LIMITS = (1e-3, 1e3)
_STEP_SAMPLES = 2000


class Likelihood:
    """How well each node explains a scan, from the given features. `noise` overrides the map's levels."""

    def __init__(
        self, fingerprints: Fingerprints, features: Sequence[str], noise: Mapping[str, Noise] | None = None
    ) -> None:
        self.fingerprints, self.features = fingerprints, tuple(features)
        known = DEFAULT_NOISE | dict(fingerprints.noise) | dict(noise or {})
        self.noise = {feature: known[feature] for feature in features}
        n_aps, order = len(fingerprints.aps), fingerprints.order
        self.nodes = np.pad(order, (0, -len(order) % TILE), mode="edge").reshape(-1, TILE)
        self.slots = np.empty_like(order)  # Where each node is among the tiles.
        self.slots[order] = np.arange(len(order))
        log_prior = np.full(self.nodes.size, IMPOSSIBLE, dtype=np.float32)
        log_prior[self.slots] = (
            0.0 if fingerprints.log_prior is None else fingerprints.log_prior.clip(IMPOSSIBLE)
        )
        shape = (len(self.nodes), len(features) * n_aps, TILE)
        self.tiles = Tiles(
            np.empty(shape, np.float32), np.ones(shape, np.float32), log_prior.reshape(-1, TILE)
        )
        for index, feature in enumerate(features):
            self._fill_channels(feature, index * n_aps)
        levels = {
            name: np.array([getattr(noise, name) for noise in self.noise.values()], dtype=np.float32)
            for name in ("level", "doubt", "offset", "slip", "skew", "independence")
        }
        self.model = Model(
            n_aps=n_aps,
            period=np.array([360.0 if feature == "aoa" else 1e30 for feature in features], dtype=np.float32),
            is_power=np.array([feature in POWERS for feature in features]),
            step=np.array([self._usual_step(feature) for feature in features], dtype=np.float32),
            **levels,
        )

    def _fill_channels(self, feature: str, first: int) -> None:
        source = column_feature(feature)
        values = self.fingerprints.values[source]
        factors = self.fingerprints.noise_factors.get(source)
        extreme = (np.fmin if feature in POWERS else np.fmax).reduce(values, axis=None)
        if np.isnan(extreme):
            raise InputError(f"the map has no {source} value at any node")
        for ap, row in enumerate(values):
            tiled = _wrapped(row, feature)[self.nodes]
            weights = self.tiles.weights[:, first + ap]
            if factors is not None:
                factor = np.broadcast_to(factors, values.shape)[ap]
                weights /= np.nan_to_num(factor, nan=1.0).clip(*_FACTOR_LIMITS)[self.nodes]
            if (no_path := np.isnan(tiled)).any():
                tiled[no_path] = _wrapped(extreme, feature)
                weights[no_path] /= NO_PATH_FACTOR**2 if feature == "aoa" else NO_PATH_FACTOR
            self.tiles.values[:, first + ap] = tiled

    def _usual_step(self, feature: str) -> float:
        """The median change between nodes that follow each other, which are mostly neighbours."""
        order, values = self.fingerprints.order, self.fingerprints.values[column_feature(feature)]
        starts = np.arange(0, len(order) - 1, 2 * max(1, len(order) // _STEP_SAMPLES))
        steps = np.abs(values[:, order[starts]] - values[:, order[starts + 1]])
        steps = steps[np.isfinite(steps)]
        return float(np.median(steps)) if steps.size else 0.0

    def readings(self, scans: pd.DataFrame) -> Singles:
        """The (n_scans, n_channels) readings in the order of the tiles."""
        parts = [_wrapped(readings(scans, name, self.fingerprints.aps), name) for name in self.features]
        return np.ascontiguousarray(np.hstack(parts), dtype=np.float32)

    def block_rows(self, n_scans: int) -> list[slice]:
        size = int(np.clip(BLOCK_SCORES // self.nodes.size, 1, BLOCK_SCANS))
        return [slice(start, min(start + size, n_scans)) for start in range(0, n_scans, size)]

    def score_tiles(self, block: Singles) -> tuple[Singles, Singles]:
        """The (n_scans, n_tiles, TILE) scores of some readings, and their cutoffs. Blunders become inf."""
        scores = np.empty((len(block), *self.nodes.shape), dtype=np.float32)
        cutoffs = np.empty((len(block), len(self.features)), dtype=np.float32)
        score_block(self.tiles, self.model, block, cutoffs, new_lanes(len(self.features)), scores)
        return scores, cutoffs

    def blocks(self, scans: pd.DataFrame) -> Iterator[tuple[slice, Singles]]:
        """Rows of the table, and their (n_rows, n_nodes) log-likelihoods plus the map's log prior."""
        all_readings = self.readings(scans)
        for rows in self.block_rows(len(scans)):
            scores, _ = self.score_tiles(all_readings[rows])
            yield rows, scores.reshape(len(scores), -1)[:, self.slots]


def _wrapped(values: Values, feature: str) -> Values:
    return (values + 180.0) % 360.0 - 180.0 if feature == "aoa" else values
