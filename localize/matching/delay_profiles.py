"""How well each node of a map explains a scan's power delay profiles.

Both profiles are scaled to the same total and raised by the scan's own noise floor, and the log of their
ratio is taken at each tap. Its mean is removed, so the gain does not matter. Two things then count against a
node. One is the change of that error from tap to tap, which is small where the peaks line up, however a fade
or a wrong wall has changed their heights. The other is power where the map has none; missing power may be a
fade, and costs nothing. Each has the heavy tails of Student's t, so that no one path can rule a node out.
The APs' log-likelihoods add up.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from localize.scans.profiles import profile_readings
from raytrace.channels.pdp import in_db, random_taps
from scenes._support.arrays import Bools, Floats, Ints

Singles = NDArray[np.float32]

# The first five were fitted together, for the likeliest true positions on generated floors with a wrong plan,
# at 80, 160 and 500 MHz and with and without a diffuse tail. The benchmark's floors were not among them.
# An error e, in nepers of power, costs weight x log(1 + (e / scale)²). More weight gives smaller radii.
_CHANGE_SCALE = 1.25
_CHANGE_WEIGHT = 0.85
_EXCESS_SCALE = 3.2
_EXCESS_WEIGHT = 1.6
_FLOOR = 1.5  # The floor is this many times the lower quartile of the scan's taps.
_FLOOR_LIMITS = (2.5e-5, 1e-3)  # On that quartile, over the peak. A higher one is a long tail, and not noise.
# Profiles are compared only at the nodes that the other readings put within this many nats of the best.
MARGIN = 7.0
_HOPELESS = 60.0  # Nodes that the APs so far leave this far behind are not compared with the other APs.
# The share of a tap's power that fades when a scan is simulated from a map. With it, `expect` agrees with
# traced scans on generated floors.
_FADING_SHARE = 0.5
_GAINS = (10.0 ** (np.arange(256, dtype=np.uint8).view(np.int8).clip(max=0) / 10.0)).astype(np.float32)


class MappedProfiles(NamedTuple):
    """A map's `pdp` at its nodes."""

    lags_ns: Floats
    values_db: NDArray[np.int8]  # (n_aps, n_nodes, n_taps)

    def faded_db(
        self, nodes: Ints, beside: Ints, shares: Floats, fading: float, rng: np.random.Generator
    ) -> Floats:
        """(n_aps, n, n_taps) profiles as scans might see them, each a share of the way to a node `beside`.

        A map has no phases, so the fades are drawn. `fading` is as in a receiver profile.
        """
        here, there = (_GAINS.take(self.values_db[:, own].view(np.uint8)) for own in (nodes, beside))
        power = (1.0 - shares[:, None]) * here + shares[:, None] * there
        drawn = random_taps((power[..., 0].size, power.shape[-1]), rng).reshape(power.shape)
        share = fading * _FADING_SHARE
        return in_db(power * np.abs(np.sqrt(1.0 - share) + np.sqrt(share) * drawn) ** 2)


class ScannedProfiles:
    """The profiles in a table of scans, at the taps of a map with these APs."""

    def __init__(self, mapped: MappedProfiles, scans: pd.DataFrame, aps: Sequence[str]) -> None:
        self.mapped = mapped
        self.read_db = profile_readings(scans, aps, mapped.lags_ns)
        self.is_heard: Bools = np.zeros(len(scans), dtype=bool)
        for own_db in self.read_db.values():
            self.is_heard |= np.isfinite(own_db).any(axis=1)

    def scores(self, row: int, other_scores: Singles) -> Singles:
        """One scan's log-likelihood at every node, with 0 at the best, given those of its other readings."""
        nodes = np.flatnonzero(other_scores >= other_scores.max() - MARGIN)
        scores = np.zeros(len(nodes), np.float32)
        alive: Ints = np.arange(len(nodes))
        for ap, read_db in self.read_db.items():
            if (has_tap := np.isfinite(read_db[row])).any():
                mapped = _GAINS.take(self.mapped.values_db[ap].take(nodes[alive], axis=0).view(np.uint8))
                own = log_likelihoods(read_db[row, has_tap], mapped if has_tap.all() else mapped[:, has_tap])
                scores[alive] += own - own.max()
                alive = alive[scores[alive] > scores[alive].max() - _HOPELESS]
        best = scores[alive].max()
        left_behind = np.minimum(scores - best, -_HOPELESS)
        left_behind[alive] = scores[alive] - best
        # A node that was not compared is taken to fit as well as most that were.
        everywhere = np.full(len(other_scores), np.median(left_behind), np.float32)
        everywhere[nodes] = left_behind
        return everywhere


def log_likelihoods(read_db: Singles, mapped: Singles) -> Singles:
    """Of one (n_taps,) profile in dB, given each of the (n, n_taps) mean powers, up to a constant."""
    read = 10.0 ** ((read_db - read_db.max()) / np.float32(10.0))
    floor = _FLOOR * min(max(float(np.sort(read)[len(read) // 4]), _FLOOR_LIMITS[0]), _FLOOR_LIMITS[1])
    mapped = mapped * (read.sum() / mapped.sum(axis=1, keepdims=True))
    errors = np.log((read + floor) / (mapped + floor))
    errors -= errors.mean(axis=1, keepdims=True)
    costs = _EXCESS_WEIGHT * np.log(1.0 + (np.maximum(errors, 0.0) / _EXCESS_SCALE) ** 2)
    errors[:, 1:] -= errors[:, :-1].copy()
    costs += _CHANGE_WEIGHT * np.log(1.0 + (errors / _CHANGE_SCALE) ** 2)
    return -costs.sum(axis=1)
