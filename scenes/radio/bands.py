"""Carrier frequencies as people write them."""

import re

from scenes._support.errors import InputError, unknown

MIN_FREQUENCY_HZ = 1e8
MAX_FREQUENCY_HZ = 1e11

BANDS_HZ = {
    "wifi2.4": 2.437e9,  # Channel 6
    "wifi5": 5.2e9,  # Channel 40
    "wifi6": 6.525e9,  # The middle of 5.925 to 7.125 GHz
    "wimax3.5": 3.5e9,
    "ble": 2.44e9,
    "uwb": 6.4896e9,  # Channel 5
    "uwb2": 3.9936e9,
    "uwb5": 6.4896e9,
    "uwb9": 7.9872e9,
}
_UNITS_HZ = {"": 1.0, "hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}


def parse_frequency_hz(value: str | float) -> float:
    """Read 2.4e9, "2.4GHz", "923 MHz" or a band's name."""
    text = re.sub(r"\s", "", str(value)).casefold()
    is_grouped = re.fullmatch(r"\d{1,3}([,.']\d{3}){2,}(hz)?", text)
    text = re.sub(r"[,.']", "", text) if is_grouped else text.replace(",", ".")
    if number := re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)([kmg]?hz|)", text):
        frequency_hz = float(number[1]) * _UNITS_HZ[number[2]]
    elif (band := re.sub(r"[-_]|ghz$", "", text)) in BANDS_HZ:
        frequency_hz = BANDS_HZ[band]
    else:
        raise unknown("frequency or band", str(value), BANDS_HZ)
    if not MIN_FREQUENCY_HZ <= frequency_hz <= MAX_FREQUENCY_HZ:
        raise InputError(f"a frequency must be 100 MHz to 100 GHz, as in 2.4e9 or 2.4GHz, got {value}")
    return frequency_hz
