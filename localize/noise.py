"""How far readings stray from a map. A calibrated map carries its own levels.

Each feature has a `Noise`: a usual level, how far a scan's own level may differ from it, and what error all
of a scan's readings may share. The levels come from the feature's definition, a receiver profile or a
calibration, in rising order of precedence.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from scenes._support.errors import InputError
from scenes.radio.features import FEATURES, MATCHED, Kind
from scenes.radio.receivers import SPEED_OF_LIGHT_M_PER_NS, Profile

_FADING_DB = 3.5  # The spread of full fading within a Wi-Fi channel.
_MAP_ERROR_DB = 1.0  # The least error of a traced power,
_MAP_ERROR_M = 0.08  # and of a traced range.
_PROFILE_DOUBT = 0.3  # A stated level is right to about 30%.
# More widens the radius of scans that hear many APs and fit badly. Chosen on the measured sites' training
# files.
SHARED = 0.07


@dataclass(frozen=True)
class Noise:
    """What is known about one feature before a scan is seen. Each scan then shows its own level."""

    level: float  # The usual error of a reading, map error included, in the feature's unit.
    doubt: float = 1.0  # The standard deviation of the log of a scan's level.
    offset: float = 0.0  # The standard deviation of an error common to a scan's readings; inf if unknown.
    slip: float = 0.0  # The chance that the common error is anything at all, as when a clock slips.
    independence: float = 1.0  # Below 1 where the errors of different APs go together.
    exact: float = 0.005  # The odds of a level far below the usual one, as in scans without noise.
    late: float = 0.0  # The odds that ranges follow the bulk of the power rather than the first path.
    shared: float = 0.0  # The correlation between the map's errors for two APs. At 0, even radios share none.

    def __post_init__(self) -> None:
        positive = (self.level, self.doubt, self.independence, self.exact)
        if not (
            all(0.0 < value < math.inf for value in positive)
            and self.offset >= 0
            and all(0 <= odds <= 1 for odds in (self.slip, self.exact, self.late, self.shared))
        ):
            raise InputError(f"{self} is out of range")


# All but the level, which each feature gives.
_BY_KIND = {
    # AP powers and device gains are seldom known, so only differences between powers count.
    Kind.POWER: Noise(1.0, doubt=0.35, offset=math.inf, exact=0.03, shared=SHARED),
    Kind.RANGE: Noise(1.0, slip=0.01, exact=0.25, late=1.0, shared=SHARED),
    Kind.ARRIVAL: Noise(1.0, slip=0.01, exact=0.25, shared=SHARED),
    Kind.SHAPE: Noise(1.0, exact=0.05, shared=SHARED),
    Kind.AZIMUTH: Noise(1.0, exact=0.05, shared=SHARED),
}
DEFAULT_NOISE = {
    name: replace(_BY_KIND[FEATURES[name].kind], level=FEATURES[name].usual_error) for name in MATCHED
}
DEFAULT_NOISE["tdoa"] = replace(DEFAULT_NOISE["range"], offset=math.inf, slip=0.0)


def profile_noise(profile: Profile) -> dict[str, Noise]:
    """The default levels, but for those that a receiver profile states. A little is added for the map."""
    noise = dict(DEFAULT_NOISE)
    if profile.noise_db:
        level_db = math.hypot(profile.noise_db, _FADING_DB * profile.fading, _MAP_ERROR_DB)
        noise["rssi"] = replace(noise["rssi"], level=level_db, doubt=_PROFILE_DOUBT, exact=Noise.exact)
    if profile.range_noise_m:
        level_m = math.hypot(profile.range_noise_m, _MAP_ERROR_M)
        clock_m = SPEED_OF_LIGHT_M_PER_NS * profile.clock_offset_ns
        ranging = Noise(level_m, doubt=_PROFILE_DOUBT, slip=0.003, late=0.2, shared=SHARED)
        noise["range"] = replace(ranging, offset=clock_m if clock_m > level_m else 0.0)
        noise["tdoa"] = replace(ranging, offset=math.inf)
    for name in MATCHED:
        if level := profile.noise_of(name):
            noise[name] = replace(noise[name], level=level)
    return noise


def noise_to_json(noise: Mapping[str, Noise]) -> str:
    """The text of a map's `noise` attribute."""
    return json.dumps({feature: asdict(levels) for feature, levels in noise.items()})


def noise_from_json(text: str) -> dict[str, Noise]:
    try:
        return {feature: Noise(**levels) for feature, levels in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"the map's noise levels cannot be read: {error}") from None
