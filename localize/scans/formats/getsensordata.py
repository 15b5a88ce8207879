"""The logs of GetSensorData, the Android app of the IPIN competitions: one record a line.

Versions differ in their fields, so the address is found by its shape. POSI records mark where the user was.
"""

import re

import pandas as pd

from localize.scans.formats import with_waypoints
from scenes._support.errors import InputError

SUFFIXES = (".txt", ".log", ".csv", "")
_MAC = r"(?:[0-9A-Fa-f]{2}[:-]){5}[0-9A-Fa-f]{2}"
_RSSI = r"-?\d+(?:\.\d+)?"
# Each gives the app's time, the transmitter and the RSSI. A network's name may hold semicolons.
_RECORDS = [
    re.compile(rf"WIFI;([\d.]+);.*;({_MAC});(?:\d+;)?({_RSSI});?"),
    re.compile(rf"(?:BLUE|BLE4);([\d.]+);[^;]*;({_MAC});({_RSSI})(?:;.*)?"),
    re.compile(rf"BLE4;([\d.]+);(\d+;\d+);({_RSSI});?"),  # An iBeacon's major and minor numbers.
]


def read(text: str) -> pd.DataFrame | None:
    """The Wi-Fi and Bluetooth rows, at positions interpolated between the POSI marks."""
    if not any(f"{kind};" in text for kind in ("WIFI", "BLUE", "BLE4")):
        return None
    rows = {}
    marks = []
    broken = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.startswith(("WIFI;", "BLUE;", "BLE4;")):
            if record := next(filter(None, (form.fullmatch(line.strip()) for form in _RECORDS)), None):
                rows[number] = (float(record[1]), record[2].replace(";", "-"), float(record[3]))
            else:
                broken.append(number)
        elif (mark := re.match(r"POSI;([\d.]+);\w*;\s*(-?[\d.]+);\s*(-?[\d.]+);", line)) and float(mark[2]):
            marks.append((float(mark[1]), float(mark[3]), float(mark[2])))
    if not rows:
        return None
    if broken:
        raise InputError(f"line {broken[0]}: this GetSensorData record is incomplete")
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["time_s", "ap", "rssi"])
    return with_waypoints(table, marks, ("lon", "lat"))
