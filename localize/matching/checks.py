"""A file of scans, judged as a whole against the map, before any of them is located.

What all the scans share shows here, though no single scan shows it: a wrong unit, a range offset, two APs
under each other's names, or an AP that has moved. Each is a hypothesis about the file. It is tried on a
sample, and weighed by its evidence: how likely the readings are, summed over everywhere that the station
could be. A clear winner is applied with a note. A file that nothing explains is refused.

Scans from one spot repeat one map error, so together they count as a single scan.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from localize.matching.estimator import FIXED, Estimator
from localize.matching.fingerprints import Values
from localize.matching.kernels.simd import Singles
from localize.matching.locator import NO_MATCH, OUTSIDE, Locator
from localize.scans.profiles import profile_taps
from localize.scans.table import (
    FEATURES,
    Scans,
    as_table,
    column_feature,
    has_arrival_times,
    reading_columns,
    wrapped,
)
from raytrace.channels.pdp import column_names
from scenes._support.arrays import Bools, Floats
from scenes._support.errors import InputError
from scenes._support.names import name_key
from scenes.radio.features import AZIMUTHS, PDP, POWERS, TDOA
from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS

SAMPLE_SCANS = 96  # More would find smaller faults, and cost time in proportion.
PLACE_M = 2.0  # Scans whose fixes share a square of this size count as one,
PLACES_ACROSS = 10  # or of this part of the map's length, since a large building has larger rooms.
LEAST_PLACES = 6  # With fewer, one AP's fault cannot be told from the map's own error.
# Evidence is in nats: natural logs of likelihood. Lower limits find weaker faults and raise more false
# alarms. They were chosen on the measured sites' training files, with `python -m benchmarks.checks`.
SURE_NATS = 12.0  # In all, for any hypothesis,
UNIT_NATS = 1.5  # and for each scan: for another unit,
SWAP_NATS = 0.8  # for two APs that are swapped,
OFFSET_NATS = 0.4  # or for a range offset.
# An AP is left out if its readings are usually this much less likely than noise makes them.
BAD_AP_NATS = 2.5
AGREEMENT = 0.7  # The share of scans that a hypothesis must improve.
WEAK_DB = 12.0  # Three times the usual spread of devices' gains, and less than a floor slab takes.
_MOST_NATS = 15.0  # What one scan may count for.
_MENDED_MISFIT = 1.3  # Three scans in four must fit this well, in standard deviations, once an AP is blamed.
_SHUFFLES = 12  # Scans from elsewhere beat them all one time in thirteen.
_SUSPECTS = 8  # Of many APs, only those that fit worst are tried.
_ADVICE = "--no-check locates them as they are"


class Repair(NamedTuple):
    """Turns some APs' readings of a feature into scale * reading + shift. A NaN shift leaves them out."""

    feature: str
    note: str
    scale: float = 1.0
    shift: float = 0.0
    aps: Sequence[int] = ()  # All, if empty.
    is_swap: bool = False  # Instead, the two APs exchange all their readings.


_RANGE_UNITS = {
    "in feet": 0.3048,
    "in inches": 0.0254,
    "in decimetres": 0.1,
    "in centimetres": 0.01,
    "in millimetres": 0.001,
    "for the round trip": 0.5,
    "as the round trip's time in ns": 0.5 * SPEED_OF_LIGHT_M_PER_NS,
}
_TIME_UNITS = {"in ps": 1e-3, "in µs": 1e3, "in seconds": 1e9, "in metres": 1.0 / SPEED_OF_LIGHT_M_PER_NS}
_TDOA_UNITS = _TIME_UNITS | {"with the opposite sign": -1.0}
_ANGLE_UNITS = {
    "in radians": (math.degrees(1.0), 0.0),
    "clockwise from +x": (-1.0, 0.0),
    "clockwise from +y, as on a compass": (-1.0, 90.0),
    "at the link's other end (bearing is at the AP, and aoa at the station)": (1.0, 180.0),
    "anticlockwise from +y": (1.0, 90.0),
}


@dataclass
class Findings:
    """What a check found. `repaired` applies it to these scans or to later ones from the same source."""

    aps: Sequence[str]
    repairs: list[Repair] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def repaired(self, scans: pd.DataFrame) -> pd.DataFrame:
        for repair in self.repairs:
            keys = [name_key(self.aps[ap]) for ap in repair.aps]
            renamed = {}
            scans = scans.copy()
            for feature in FEATURES if repair.is_swap else [repair.feature]:
                for ap, column in reading_columns(scans, feature).items():
                    if keys and name_key(ap) not in keys:
                        continue
                    other = self.aps[repair.aps[1 - keys.index(name_key(ap))]] if repair.is_swap else ap
                    renamed[column] = f"{column.partition(':')[0]}:{other}"
                    scans[column] = repair.scale * scans[column] + repair.shift
            for ap, columns in profile_taps(scans).items() if repair.is_swap else ():
                if name_key(ap) in keys:
                    other = self.aps[repair.aps[1 - keys.index(name_key(ap))]]
                    renamed |= dict(
                        zip(columns.values(), column_names(other, np.array(list(columns))), strict=True)
                    )
            scans = scans.rename(columns=renamed)
        return scans


def check_scans(scans: Scans, estimator: Estimator) -> pd.DataFrame:
    """Judge scans as a whole against the map of a fitted `estimator`, as the commands do before matching.

    Returns them with any wrong unit, range offset, swapped pair of APs or faulty AP put right, and with a
    line for each in `attrs["notes"]`. Raises `InputError`, naming the likely cause, if they do not belong to
    the map.
    """
    table = as_table(scans)
    findings = examine(table, estimator, estimator.features(table))
    repaired = findings.repaired(table).copy(deep=False)
    repaired.attrs["notes"] = [*table.attrs.get("notes", ()), *findings.notes]
    return repaired


def examine(scans: pd.DataFrame, estimator: Estimator, features: tuple[str, ...]) -> Findings:
    """Find what is wrong with these features of some scans."""
    locator = estimator if isinstance(estimator, Locator) else Locator(threads=1).fit(estimator.fingerprints_)
    findings = Findings(locator.fingerprints_.aps)
    if not estimator.use:
        own = [name for name in FEATURES if name != TDOA or has_arrival_times(scans)]
        own += [] if estimator.uses_pdp(scans) else [PDP]
        if unused := [name for name in own if name not in features and reading_columns(scans, name)]:
            findings.notes.append(
                f"not used, since the map lacks it or --use must name it: {', '.join(unused)}"
            )
    # A fixed seed, since evenly spaced rows could all be those of one tag.
    rows = np.sort(np.random.default_rng(0).permutation(len(scans))[:SAMPLE_SCANS])
    sample = _Sample(locator, features, scans.iloc[rows])
    if not len(sample.scans):
        return findings
    # A second try of each finds a second fault, or one that the first was hiding.
    steps = [_other_unit, _other_unit, _swap, _offset, _bad_ap, _bad_ap, _offset]
    tried = set()
    for find in steps:
        if (find, len(findings.repairs)) in tried:
            continue
        tried.add((find, len(findings.repairs)))
        if repair := find(sample):
            mended = _Sample(locator, features, Findings(findings.aps, [repair]).repaired(sample.scans))
            # Among scans that fit nowhere, some AP always fits worst.
            if not repair.aps or np.quantile(mended.matches.misfit, 0.75) < _MENDED_MISFIT:
                findings.repairs.append(repair)
                findings.notes.append(repair.note)
                sample = mended
    _refuse_strangers(sample)
    findings.notes += _weak_signals(sample)
    return findings


class _Sample:
    """Some scans as they now stand, located, with the means to weigh a change to them."""

    def __init__(self, locator: Locator, features: tuple[str, ...], scans: pd.DataFrame) -> None:
        self.fingerprints = locator.fingerprints_
        self.model = locator.model(features)
        self.likelihood = self.model.likelihood
        readings = self.likelihood.readings(scans)
        has_heard = np.isfinite(readings).any(axis=(1, 2))
        self.scans = scans[has_heard]
        self.readings = np.ascontiguousarray(readings[has_heard])
        self.heard = np.isfinite(self.readings)
        self.matches = locator.match(self.model, self.readings)
        self.weights = 1.0 / self._are_alike().sum(axis=1)
        self.evidence = self.weigh(self.readings)

    def _are_alike(self) -> Bools:
        """Which scans may be from one spot: their fixes are close, or only noise parts their readings."""
        nodes_m = self.fingerprints.positions_m
        size_m = max(PLACE_M, np.ptp(nodes_m, axis=0).max() / PLACES_ACROSS)
        squares = np.floor(nodes_m[self.matches.nodes] / size_m) @ np.array([1.0, 1j])
        sums, counts = np.zeros((2, len(squares), len(squares)))
        for index, name in self.features:
            own = self.readings[:, index, self.heard[:, index].any(axis=0)]
            steps = wrapped(own[:, None] - own, name) / self.likelihood.usual_levels[index]
            sums += np.nansum(steps**2, axis=2)
            counts += np.isfinite(steps).sum(axis=2)
        return (squares[:, None] == squares) | (sums < 2.0 * counts)  # Each of the two adds its noise.

    @property
    def features(self) -> Iterator[tuple[int, str]]:
        """Those that were heard, with their index."""
        return (pair for pair in enumerate(self.likelihood.features) if self.heard[:, pair[0]].any())

    def weigh(self, readings: Singles) -> Floats:
        """The evidence of each scan, wherever it was taken."""
        return np.logaddexp(*self.inside_and_outside(readings))

    def inside_and_outside(self, readings: Singles) -> tuple[Floats, Floats]:
        """At even odds: a whole file is far likelier to be from outside than each of its scans by chance."""
        inside = self.likelihood.evidence(readings) - self.likelihood.log_prior_mass
        if (ground := self.model.outside) is None:
            return inside, np.full_like(inside, -np.inf)
        return inside, ground.evidence(readings, inside + ground.log_prior_mass) - ground.log_prior_mass

    def changed(
        self, index: int, scale: float, shift: float, aps: Sequence[int] | slice = slice(None)
    ) -> Singles:
        readings = self.readings.copy()
        own = wrapped(scale * readings[:, index, aps] + shift, self.likelihood.features[index])
        readings[:, index, aps] = own
        return readings

    def gain(self, gains: Floats, among: ArrayLike, least_nats: float) -> float:
        """The total of some scans' gains in evidence, or 0 unless it is sure, usual and large."""
        weights = self.weights * np.asarray(among)
        total = float(weights @ gains.clip(-_MOST_NATS, _MOST_NATS))
        is_clear = total > max(SURE_NATS, least_nats * weights.sum())
        return total if is_clear and weights @ (gains > 0.0) >= AGREEMENT * weights.sum() else 0.0

    def residuals(self, index: int) -> Values:
        """The (n_scans, n_aps) readings of a feature less the map's values at the likeliest nodes."""
        name = self.likelihood.features[index]
        mapped = self.fingerprints.values[column_feature(name)][:, self.matches.nodes].T
        return wrapped(self.readings[:, index] - mapped, name)

    def suspects(self) -> list[int]:
        """The APs that fit worst, among those that are heard in enough places."""
        sizes = []
        for index, name in self.features:
            errors = pd.DataFrame(self.residuals(index))
            if self.likelihood.noise[name].offset:
                errors = errors.sub(errors.median(axis=1), axis=0)
            sizes.append(errors.abs().median() / self.likelihood.usual_levels[index])
        is_known = self.weights @ self.heard.any(axis=1) >= LEAST_PLACES / 2
        return pd.concat(sizes, axis=1).max(axis=1)[is_known].nlargest(_SUSPECTS).index.tolist()


def _other_unit(sample: _Sample) -> Repair | None:
    gains = {}
    for index, name in sample.features:
        counts = sample.heard[:, index].sum(axis=1)
        largest = np.nanquantile(np.abs(sample.readings[:, index]), 0.9)
        mapped = sample.fingerprints.values[column_feature(name)]
        limit = 360.0 if name in AZIMUTHS else 3.0 * np.nanmax(mapped) + 30.0
        for wording, (scale, shift) in _units(name, sample.scans).items():
            if abs(scale) * largest > limit:
                continue  # No link is that long, and angles would only wrap round at random.
            # Shrinking the readings crowds them together, which the Jacobian takes back.
            jacobian = (counts - (name == TDOA)).clip(0) * math.log(abs(scale))
            own = sample.weigh(sample.changed(index, scale, shift)) + jacobian - sample.evidence
            note = f"{name} fits the map only if it is given {wording}, so it was converted"
            gains[Repair(name, note, scale, shift)] = sample.gain(own, counts > 0, UNIT_NATS)
    best = max(gains, key=gains.__getitem__, default=None)
    return best if best and gains[best] else None


def _units(feature: str, scans: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """The scale and shift of each other way in which a feature is often given."""
    if feature in AZIMUTHS:
        return _ANGLE_UNITS
    if feature in POWERS:
        return {}
    scales = _RANGE_UNITS if column_feature(feature) == "range" else _TIME_UNITS
    if feature == TDOA and has_arrival_times(scans):
        scales = _TDOA_UNITS
    return {wording: (scale, 0.0) for wording, scale in scales.items()}


def _offset(sample: _Sample) -> Repair | None:
    """What a phone or an uncalibrated UWB tag adds to every range."""
    index = next((index for index, name in sample.features if name == "range"), None)
    if index is None:
        return None
    guess_m = float(np.nan_to_num(pd.DataFrame(sample.residuals(index)).median(axis=1).median()))
    level_m = float(sample.likelihood.usual_levels[index])
    among = sample.heard[:, index].any(axis=1)

    def gains(offset_m: float) -> Floats:
        return sample.weigh(sample.changed(index, 1.0, -offset_m)) - sample.evidence

    # A fix moves to hide part of an offset, so the guess falls short. Narrow in from both sides of it.
    best_m = guess_m
    for step_m in (level_m, 0.3 * level_m, 0.1 * level_m):
        tried_m = best_m + step_m * np.arange(-2.0, 3.0)
        best_m = max(tried_m.tolist(), key=lambda offset_m: sample.weights @ gains(offset_m))
        if abs(best_m) < 0.25 * step_m:
            return None
    if not sample.gain(gains(best_m), among, OFFSET_NATS):
        return None
    note = (
        f"ranges read {abs(best_m):.2f} m {'long' if best_m > 0.0 else 'short'} throughout, which was taken"
        " off"
    )
    return Repair("range", note, shift=-best_m)


def _swap(sample: _Sample) -> Repair | None:
    totals = {}
    is_clear = False
    for pair in itertools.combinations(sorted(sample.suspects()), 2):
        readings = sample.readings.copy()
        readings[:, :, pair] = readings[:, :, pair[::-1]]
        gains = sample.weigh(readings) - sample.evidence
        totals[pair] = sample.weights @ gains.clip(-_MOST_NATS, _MOST_NATS)
        is_clear |= bool(sample.gain(gains, sample.heard[:, :, pair].any(axis=(1, 2)), SWAP_NATS))
    if not is_clear:
        return None
    best, *rivals = sorted(totals, key=totals.__getitem__, reverse=True)
    names = [" and ".join(repr(sample.fingerprints.aps[ap]) for ap in pair) for pair in (best, *rivals[:1])]
    # In a symmetric building, swapping another pair gives the mirror image, which fits as well.
    if rivals and totals[best] - totals[rivals[0]] < SURE_NATS:
        raise InputError(
            f"two APs seem to be swapped, either {' or '.join(names)}; check their names. {_ADVICE}"
        )
    note = (
        f"{names[0]} fit the map only under each other's names, so they were swapped back; check the AP table"
    )
    return Repair("", note, aps=best, is_swap=True)


def _bad_ap(sample: _Sample) -> Repair | None:
    """An AP whose readings the others contradict, wherever the station is."""
    surprises = {}
    model = sample.likelihood.tiled_map.model
    for (index, name), ap in itertools.product(list(sample.features), sample.suspects()):
        among = sample.heard[:, index, ap] & (sample.heard.sum(axis=(1, 2)) > 3)
        if sample.weights @ among >= LEAST_PLACES:
            without = sample.weigh(sample.changed(index, 1.0, np.nan, [ap]))
            usual = model["reading_cost"][index] + math.log(
                sample.likelihood.usual_levels[index] / model["level"][index]
            )
            own = (without - sample.evidence) / model["independence"][index] - usual
            surprises[name, ap] = sample.gain(own, among, BAD_AP_NATS)
    best = max(surprises, key=surprises.__getitem__, default=None)
    if best is None or not surprises[best]:
        return None
    name, ap = best
    note = (
        f"the {name} of {sample.fingerprints.aps[ap]!r} contradicts the other APs throughout, so it was"
        " left out; the AP may have moved, or be faulty"
    )
    return Repair(name, note, shift=np.nan, aps=(ap,))


def _refuse_strangers(sample: _Sample) -> None:
    """Where most scans fit nowhere, the few that get a fix do so by chance."""
    status = sample.matches.status
    lost, outside, fixed = (np.mean(status == own) for own in (NO_MATCH, OUTSIDE, FIXED))
    fitting = np.mean((status == FIXED) & (sample.matches.misfit < 1.0))
    inside, beyond = sample.inside_and_outside(sample.readings)
    if fixed and outside > max(lost, 0.25) and np.mean(beyond > inside) > 0.85:
        raise InputError(f"the scans as a whole point to places outside the map. {_ADVICE}")
    if len(status) >= LEAST_PLACES and fixed and lost > max(outside, 0.4) and fitting < 0.2:
        cause = f"{lost:.0%} of the scans match no place on the map"
    elif fixed and sample.weights.sum() >= LEAST_PLACES and _fits_as_well_shuffled(sample):
        cause = "the scans fit the map no better than they do when shuffled"
    else:
        return
    raise InputError(
        f"{cause}. They may be from another building or storey, the APs' names or positions may be mixed"
        f" up, or --profile may promise too little noise. {_ADVICE}"
    )


def _fits_as_well_shuffled(sample: _Sample) -> bool:
    """A permutation test, which needs no noise level: scans from elsewhere lose nothing by being shuffled."""
    if np.median(sample.heard.any(axis=1).sum(axis=1)) < 4:
        return False
    aps = np.flatnonzero(sample.heard.any(axis=(0, 1)))
    rng = np.random.default_rng(0)

    def wins(readings: Singles) -> bool:
        return bool(sample.weights @ (sample.weigh(readings) - sample.evidence) > 0.0)

    renamed = sample.readings.copy()
    losses = 0
    for _ in range(_SHUFFLES):
        renamed[:, :, aps] = sample.readings[:, :, rng.permutation(aps)]
        losses += wins(renamed)
    if losses >= _SHUFFLES / 2:  # A few may just mirror a symmetric layout.
        return True
    # A station that stands still loses nothing by the next shuffle either, so the readings must vary widely.
    tables = {index: pd.DataFrame(sample.readings[:, index]) for index, _ in sample.features}
    spread = max(own.std().median() / sample.likelihood.usual_levels[index] for index, own in tables.items())
    if np.median(sample.matches.misfit) < 0.5 or not spread > 2.0:
        return False
    losses = losses if len(aps) > 6 else 0
    mixed = sample.readings.copy()
    for _ in range(_SHUFFLES):  # Each AP's readings among the scans that hear it.
        for ap in aps:
            rows = np.flatnonzero(sample.heard[:, :, ap].any(axis=1))
            mixed[rows, :, ap] = sample.readings[rng.permutation(rows), :, ap]
        losses += wins(mixed)
    return losses > 0


def _weak_signals(sample: _Sample) -> list[str]:
    """Matching allows any gain, so it cannot see a slab or an outer wall that weakens all readings."""
    index = next((index for index, name in sample.features if name in POWERS), None)
    if index is None:
        return []
    gains_db = pd.DataFrame(sample.residuals(index)).mean(axis=1).dropna()
    causes = "they may be from another storey or from outside, which looks just like a weak receiver"
    if (usual_db := gains_db.median()) < -WEAK_DB:
        return [f"the scans read {-usual_db:.0f} dB weaker than the map: {causes} or APs of lower power"]
    if share := (gains_db < gains_db.quantile(0.75) - 2.0 * WEAK_DB).mean():
        return [
            f"about {share:.0%} of the scans read over {2.0 * WEAK_DB:.0f} dB weaker than the rest: {causes}"
        ]
    return []
