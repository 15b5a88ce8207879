"""The part of a channel that is known only by its power over delay, as a field that is consistent in space.

That part is the diffuse tail. It is made of a fixed set of plane waves, the same at every point. Each has
its own lag after the straight line from the AP, its own directions at both ends, and a random phase. A link
sets only their powers. So the field changes smoothly as either end moves, and an array sees each wave
from one direction. The directions cover the sphere evenly, which makes the correlation of the field over a
distance d equal to the mean of exp(jkd cos θ) over the sphere, sin(kd) / kd.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from raytrace.channels.links import Links, Rays
from raytrace.physics.diffuse import diffuse_ratio
from scenes._support.arrays import Floats
from scenes.radio.antennas import POLARISATIONS
from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS

# Wave k stands for the lags from _EVEN_LAG_NS (exp(k _GROWTH) - 1) to those of the next. So the waves are
# 0.08 ns apart at first, and 0.8% of the lag apart later, where little power is left. Closer waves cost
# time in proportion. These give the correlation above to about 0.03 (RMS, up to two wavelengths).
_EVEN_LAG_NS = 10.0
_GROWTH = 0.008
_MOST_WAVES = 1500  # They reach a lag of over a millisecond.
_EDGES_NS = _EVEN_LAG_NS * np.expm1(_GROWTH * np.arange(_MOST_WAVES + 1))
_LAGS_NS = (_EDGES_NS[:-1] + _EDGES_NS[1:]) / 2.0
_FAINTEST = 3e-6  # Of a link's scattered power. Weaker waves are left out.
# From wave to wave, directions take these steps in height and in azimuth, as shares of the whole range.
# The first are 1/x and 1/x², where x³ = x + 1. The second did best on the correlation among 600 random pairs.
_ARRIVAL_STEPS = (0.7548776662, 0.5698402910)
_DEPARTURE_STEPS = (0.1772, 0.3881)


class _Waves(NamedTuple):
    departure: Floats  # (_MOST_WAVES, 3)
    arrival: Floats
    phase_turns: Floats


def draw_seed(rng: np.random.Generator | None) -> int:
    """The number that picks one set of waves. With no generator, it is that of the seed 0."""
    return int((rng or np.random.default_rng(0)).integers(2**63))


def scattered_gains(links: Links) -> tuple[Floats, Floats]:
    """The delay in ns and the mean power gain of each wave, both as (n_links, n_waves)."""
    count, (link, amplitude, delays_ns, _, _) = len(links.points_m), links.paths
    if not (links.tail.reverberation_ns and len(link)):
        return np.zeros((count, 0)), np.zeros((count, 0))
    first_ns = links.first_arrivals_ns()
    straight_ns = np.linalg.norm(links.points_m - links.ap_m, axis=1) / SPEED_OF_LIGHT_M_PER_NS
    start_ns = np.minimum(straight_ns, first_ns)
    lags_ns, gains = delays_ns - start_ns[link], amplitude.real**2 + amplitude.imag**2
    waves = int(_wave_at(lags_ns.max() - np.log(_FAINTEST) * links.tail.reverberation_ns)) + 1
    wave = _wave_at(lags_ns)

    # Each path's echo decays as exp(-lag / T). A wave gets what the echoes lose across its span of lags.
    left = np.exp(np.minimum(lags_ns - _EDGES_NS[wave + 1], 0.0) / links.tail.reverberation_ns)
    started, pending = (
        np.bincount(wave * count + link, weights, waves * count).reshape(waves, count)
        for weights in (gains, gains * left)
    )
    totals = started.sum(axis=0)
    decays = np.exp(-np.diff(_EDGES_NS[: waves + 1]) / links.tail.reverberation_ns)
    echoes: Any = started - pending
    for index in range(1, waves):
        pending[index] += decays[index] * pending[index - 1]
    echoes[1:] += (1.0 - decays[1:, None]) * pending[:-1]
    heard = totals > 0.0
    echoes[:, heard] *= diffuse_ratio(first_ns[heard], totals[heard], links.tail)
    return start_ns[:, None] + _LAGS_NS[:waves], echoes.T


def scattered_rays(links: Links, seed: int) -> Rays:
    """The waves of `scattered_gains` with their phases and directions. `seed` is from `draw_seed`."""
    delays_ns, gains = scattered_gains(links)
    departure, arrival, phase_turns = (part[: gains.shape[1]] for part in _waves(seed, links.polarisations))
    frequency_ghz = 1e-9 * links.frequency_hz
    # A wave's flight shortens as either end moves along the wave's direction there.
    leads_ns = (links.points_m @ arrival.T + departure @ links.ap_m) / SPEED_OF_LIGHT_M_PER_NS
    turns = phase_turns + frequency_ghz * (leads_ns - _LAGS_NS[: gains.shape[1]])
    is_kept = gains > _FAINTEST * gains.sum(axis=1, keepdims=True)
    link, wave = np.nonzero(is_kept)
    turns = turns[is_kept]
    phases_rad = (2.0 * np.pi * (turns - np.rint(turns))).astype(np.float32)  # Its sines are far faster.
    amplitude = np.sqrt(gains[is_kept]) * (np.cos(phases_rad) + 1j * np.sin(phases_rad))
    directions = (part.astype(np.float32).take(wave, axis=0) for part in (departure, arrival))
    return Rays(link, amplitude, delays_ns[is_kept], *directions)


def _wave_at(lags_ns: Floats) -> np.ndarray:
    return np.minimum(np.log1p(lags_ns / _EVEN_LAG_NS) / _GROWTH, _MOST_WAVES - 1).astype(np.int64)


@lru_cache(maxsize=16)
def _waves(seed: int, polarisations: tuple[str, str]) -> _Waves:
    """Each pair of polarisations sees the same waves, with phases of its own."""
    starts = np.random.default_rng(seed).random((2, 2))
    directions = []
    for start, steps in zip(starts, (_DEPARTURE_STEPS, _ARRIVAL_STEPS), strict=True):
        height, turn = ((start + np.outer(np.arange(_MOST_WAVES), steps)) % 1.0).T
        # Equal steps in z cut a sphere into equal areas.
        z = 2.0 * height - 1.0
        in_plan = np.sqrt(1.0 - z * z) * np.exp(2j * np.pi * turn)
        directions.append(np.column_stack([in_plan.real, in_plan.imag, z]))
    rng = np.random.default_rng([seed, *(1 + list(POLARISATIONS).index(name) for name in polarisations)])
    return _Waves(directions[0], directions[1], rng.random(_MOST_WAVES))
