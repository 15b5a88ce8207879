"""How far readings stray from a map. A calibrated map carries its own levels."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from scenes.errors import InputError


@dataclass(frozen=True)
class Noise:
    """What is known about one feature before a scan is seen. Each scan then shows its own level."""

    level: float  # The usual error of a reading, map error included, in the feature's unit.
    doubt: float = 1.0  # The standard deviation of the log of a scan's level.
    offset: float = 0.0  # The standard deviation of an error common to a scan's readings; inf if unknown.
    slip: float = 0.0  # The chance that the common error is anything at all, as when a clock slips.
    skew: float = 1.0  # How much further readings stray above the map than below it.
    independence: float = 1.0  # Below 1 where the errors of different APs go together.

    def __post_init__(self) -> None:
        positive = (self.level, self.doubt, self.skew, self.independence)
        if not (all(0.0 < value < math.inf for value in positive) and self.offset >= 0 <= self.slip < 1):
            raise InputError(f"{self} is out of range")


# AP powers and device gains are seldom known, so only differences between powers count.
DEFAULT_NOISE = {
    "rssi": Noise(5.0, doubt=0.35, offset=math.inf),
    "coherent_power": Noise(6.0, doubt=0.35, offset=math.inf),
    "range": Noise(1.0, slip=0.01),
    "tdoa": Noise(1.0, offset=math.inf),
    "first_arrival": Noise(3.3, slip=0.01),
    "delay": Noise(4.0),
    "weighted_delay": Noise(3.0),
    "second_delay": Noise(2.0),
    "delay_spread": Noise(3.0),
    "aoa": Noise(10.0),
}


def noise_to_json(noise: Mapping[str, Noise]) -> str:
    """The text of a map's `noise` attribute."""
    return json.dumps({feature: asdict(levels) for feature, levels in noise.items()})


def noise_from_json(text: str) -> dict[str, Noise]:
    try:
        return {feature: Noise(**levels) for feature, levels in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"the map's noise levels cannot be read: {error}") from None
