"""A map made ready for scoring, and the log-likelihoods of scans over its nodes."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from localize.fingerprints import Fingerprints, Values
from localize.kernels.bounds import node_boxes, tile_boxes
from localize.kernels.scoring import FEATURE, IMPOSSIBLE, NOISE_FIELDS, TILE, Singles, Tiles
from localize.kernels.sweep import LOST_MASS, Atlas, new_sweep, score_block
from localize.noise import DEFAULT_NOISE, Noise
from localize.scans import POWERS, column_feature, readings
from scenes.errors import InputError

BLOCK_SCORES = 2**22  # Scans times nodes in one block, unless a single scan needs more.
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
        model = np.zeros(len(features), FEATURE)
        for index, (feature, levels) in enumerate(self.noise.items()):
            self._fill_channels(feature, index * n_aps)
            model[index] = (
                *(getattr(levels, name) for name in NOISE_FIELDS),
                360.0 if feature == "aoa" else 1e30,
                self._usual_step(feature),
                index * n_aps,
                (index + 1) * n_aps,
                feature in POWERS,
            )
        self.atlas = Atlas(
            node_boxes(self.tiles), tile_boxes(self.tiles), model, math.log(len(order) / LOST_MASS)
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

    def blocks(self, scans: pd.DataFrame, *, margin: float = math.inf) -> Iterator[tuple[slice, Singles]]:
        """Rows of the table, and their (n_rows, n_nodes) log-likelihoods plus the map's log prior.

        A finite `margin` is faster: nodes that far below the scan's best may get only an upper bound.
        """
        atlas, all_readings = self.atlas._replace(margin=float(margin)), self.readings(scans)
        sweep, size = new_sweep(atlas), max(BLOCK_SCORES // self.nodes.size, 1)
        for start in range(0, len(scans), size):
            block = all_readings[start : start + size]
            scores = np.empty((len(block), *self.nodes.shape), dtype=np.float32)
            score_block(atlas, block, sweep, scores)
            yield slice(start, start + len(block)), scores.reshape(len(block), -1).take(self.slots, axis=1)


def _wrapped(values: Values, feature: str) -> Values:
    return (values + 180.0) % 360.0 - 180.0 if feature == "aoa" else values
