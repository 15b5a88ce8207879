"""How well each candidate place explains an AP's readings of one feature.

A reading is a weighted sum of a few terms, such as the logarithm of the distance and the traced shadow, plus
an offset of the AP's own. The offset and the AP's noise level are integrated out, which leaves a Student's t
likelihood in weighted sums of squares. Those are matrix products, for all APs and candidates at once. The
weights of the terms are the same for all APs, and are learnt along with their places.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from localize.calibration.candidates import Candidates
from localize.calibration.kriging import shared_errors
from localize.matching.fingerprints import Values
from localize.noise import DEFAULT_NOISE
from scenes._support.arrays import Floats, Ints
from scenes.radio.features import AZIMUTHS

FEATURES = ("rssi", "range", *AZIMUTHS)  # Those that say where an AP is.
FREEDOM = 8.0  # The usual noise level counts as this many readings against an AP's own.
OUTLIER_FREEDOM = 4.0  # Of the Student's t that lowers the weight of a reading far from its prediction.
RANGE_SCALE_M = 15.0  # A range this long has twice the variance of a short one.
# Scans miss even strong APs. Weak ones fade out round the level under which this share of the readings lies.
MOST_HEARD = 0.85
FAINT_SHARE = 0.15
FADE_OUT_DB = 6.0
SILENCE_WORTH = 0.5  # Of a reading. An AP that one scan misses is often missed by the next ones too.
_POWER_STEPS_DB = np.array([-16.0, -8.0, 0.0, 8.0, 16.0])  # At which the unheard places are scored.
# The usual weights of the terms, and their standard deviations. Those of a power are per decade of distance,
# per dB of traced shadow and per metre. Those of a range are per metre of distance and of detour, and per dB.
_PRIORS = {
    "rssi": (np.array([-22.0, -0.5, -0.1]), np.array([3.0, 0.2, 0.08])),
    "range": (np.array([1.0, 0.5, 0.03]), np.array([0.01, 0.3, 0.04])),
}
_OFFSET_STDS = {"rssi": (3.0, 8.0), "range": (0.1, 1.5)}  # The least and the most by which APs differ.


class Heard(NamedTuple):
    """One feature's mean readings. Arrays are (n_aps, n_places)."""

    values: Floats  # 0 where never heard.
    weights: Floats  # What each is worth as an independent reading; 0 where never heard.
    misses: Floats  # The same for the scans there that lack the AP.
    bands: Ints  # (n_aps,). APs in one band have like powers.

    def take(self, aps: np.ndarray) -> Self:
        return type(self)(*(array[aps] for array in self))


def terms_of(feature: str, candidates: Candidates, places_m: Floats, traced: Ints) -> Floats:
    """The (n_terms, n_places, n_candidates) terms of the links. For an angle, it is the direction itself."""
    x_m, y_m, z_m = (places_m[:, axis, None] - candidates.points_m[:, axis] for axis in range(3))
    if feature in AZIMUTHS:
        return np.arctan2(y_m, x_m)[None] + np.pi * (feature == "aoa")
    distances_m = np.sqrt(x_m**2 + y_m**2 + z_m**2).clip(0.3)
    if feature == "rssi":
        return np.array([np.log10(distances_m), candidates.shadows_db[traced], distances_m.clip(max=60.0)])
    return np.array([distances_m, candidates.detours_m[traced], candidates.shadows_db[traced].clip(0.0)])


@dataclass(frozen=True)
class Law:
    """What all APs share about one feature."""

    feature: str
    slopes: Floats  # The weights of the terms.
    offsets: Floats  # The usual one in each band,
    offset_std: float  # and how far an AP's own is from that.
    level: float  # Of the noise.
    faint: float  # The power round which APs cease to be heard.

    @classmethod
    def usual(cls, feature: str, heard: Heard) -> Self:
        level = DEFAULT_NOISE[feature].level
        is_heard = heard.weights > 0.0
        offsets = np.zeros(heard.bands.max() + 1)
        if feature in AZIMUTHS:
            return cls(feature, np.ones(1), offsets, 0.0, level, -np.inf)
        if feature == "rssi":  # An AP's strongest reading is usually from some metres away.
            strongest = np.where(is_heard, heard.values, -np.inf).max(axis=1)
            offsets += np.median(strongest[is_heard.any(axis=1)]) + 12.0
        faint = float(np.quantile(heard.values[is_heard], FAINT_SHARE))
        return cls(feature, _PRIORS[feature][0], offsets, _OFFSET_STDS[feature][1], level, faint)

    def scores(self, heard: Heard, terms: Floats) -> Floats:
        """The (n_aps, n_candidates) log-likelihoods."""
        weights = heard.weights
        counts = heard.weights.sum(axis=1, keepdims=True)
        predicted = np.tensordot(self.slopes, terms, 1)
        if self.feature in AZIMUTHS:  # Squared chords stand for squared angles.
            angles = np.radians(heard.values)
            cosines = (weights * np.cos(angles)) @ np.cos(predicted) + (weights * np.sin(angles)) @ np.sin(
                predicted
            )
            squares = np.degrees(1.0) ** 2 * 2.0 * (counts - cosines)
            return -0.5 * (counts + FREEDOM) * np.log(FREEDOM * self.level**2 + squares)
        values = heard.values - self.offsets[heard.bands, None]
        sums = (weights * values).sum(axis=1, keepdims=True) - weights @ predicted
        offsets = sums / (counts + (self.level / self.offset_std) ** 2)
        squares = np.hstack([weights, -2.0 * weights * values]) @ np.vstack([predicted**2, predicted])
        squares += (weights * values**2).sum(axis=1, keepdims=True) + FREEDOM * self.level**2
        squares -= sums * offsets
        scores = -0.5 * (counts + FREEDOM) * np.log(squares)
        if self.feature == "rssi" and heard.misses.any():
            scores += SILENCE_WORTH * self._silence(heard, predicted, offsets)
        return scores

    def _silence(self, heard: Heard, predicted: Floats, offsets: Floats) -> Values:
        """The log of the chance of missing each AP where it was missed, interpolated over its power."""
        total = np.zeros(offsets.shape, np.float32)
        step_db = _POWER_STEPS_DB[1] - _POWER_STEPS_DB[0]
        own_db = offsets + (self.offsets[heard.bands, None] - self.offsets.mean())
        own_db = own_db.astype(np.float32).clip(*_POWER_STEPS_DB[[0, -1]].tolist())
        margins_db = (predicted + self.offsets.mean() - self.faint).astype(np.float32)
        for power_db in _POWER_STEPS_DB.tolist():
            logs = np.log1p(-MOST_HEARD * ndtr((margins_db + power_db) / FADE_OUT_DB))
            share = (1.0 - np.abs(own_db - power_db) / np.float32(step_db)).clip(0.0)
            total += share * (heard.misses.astype(np.float32) @ logs)
        return total

    def residuals(self, heard: Heard, terms: Floats, chosen: Ints) -> tuple[Floats, Floats]:
        """The (n_aps, n_places) residuals with the APs at these candidates, and the offsets taken out."""
        predicted = np.tensordot(self.slopes, terms[:, :, chosen], 1).T
        if self.feature in AZIMUTHS:
            return (heard.values - np.degrees(predicted) + 180.0) % 360.0 - 180.0, np.zeros(len(chosen))
        errors = heard.values - predicted - self.offsets[heard.bands, None]
        offsets = (heard.weights * errors).sum(axis=1)
        offsets /= heard.weights.sum(axis=1) + (self.level / self.offset_std) ** 2
        return errors - offsets[:, None], offsets

    def reweighted(self, heard: Heard, now: Heard, terms: Floats, chosen: Ints) -> Heard:
        """`heard`, less each place's own gain or clock, and with less weight on the outliers of `now`."""
        errors = self.residuals(now, terms, chosen)[0]
        values = heard.values
        is_heard = heard.weights > 0.0
        if self.feature not in AZIMUTHS and is_heard.any():
            ap, place = np.nonzero(is_heard)
            raw = errors + heard.values - now.values
            gains = np.zeros(values.shape[1])
            gains[: place.max() + 1] = shared_errors(place, raw[ap, place])[1]
            errors = raw - gains
            values = values - gains
        trust = (OUTLIER_FREEDOM + 1.0) / (
            OUTLIER_FREEDOM + errors**2 * self._precisions(heard) / self.level**2
        )
        return heard._replace(values=values, weights=heard.weights * self._precisions(heard) * trust)

    def _precisions(self, heard: Heard) -> Floats | float:
        return 1.0 / (1.0 + (heard.values / RANGE_SCALE_M) ** 2) if self.feature == "range" else 1.0

    def refitted(self, heard: Heard, terms: Floats, chosen: Ints) -> Self:
        """The maximisation step, with the APs at candidates drawn from their posteriors."""
        weights = heard.weights
        counts = heard.weights.sum(axis=1)
        law = self
        if self.feature not in AZIMUTHS:
            usual, stds = _PRIORS[self.feature]
            bands = np.eye(len(self.offsets))[heard.bands].T[:, :, None] * np.ones(weights.shape[1])
            columns = np.concatenate([terms[:, :, chosen].transpose(0, 2, 1), bands, heard.values[None]])
            sums = np.einsum("kap,ap->ka", columns, weights)
            shrunk = sums / (counts + (self.level / self.offset_std) ** 2)
            normal = (np.einsum("kap,lap->kl", columns * weights, columns) - sums @ shrunk.T) / self.level**2
            offset_std = 30.0 if self.feature == "rssi" else 1.0
            precisions = np.append(stds, np.full(len(bands), offset_std)) ** -2.0
            centres = np.append(usual, self.offsets if self.feature == "rssi" else 0.0 * self.offsets)
            found = np.linalg.solve(
                normal[:-1, :-1] + np.diag(precisions), normal[:-1, -1] + precisions * centres
            )
            law = replace(self, slopes=found[: len(usual)], offsets=found[len(usual) :])
        errors, offsets = law.residuals(heard, terms, chosen)
        if self.feature not in AZIMUTHS:
            doubts = 1.0 / (counts / self.level**2 + self.offset_std**-2.0)
            law = replace(
                law, offset_std=np.clip(np.sqrt(np.mean(offsets**2 + doubts)), *_OFFSET_STDS[self.feature])
            )
            squares = np.sum(weights * errors**2) + counts @ doubts
        else:
            squares = np.sum(weights * errors**2)
        samples = np.sum(weights / law._precisions(heard))
        least = 0.05 * DEFAULT_NOISE[self.feature].level
        return replace(law, level=max(float(np.sqrt((squares + self.level**2) / (samples + 1.0))), least))
