"""What `calibrate` and `survey` tell the user."""

import json
from typing import TYPE_CHECKING

import xarray as xr

from localize.noise import noise_from_json
from scenes.radio.features import FEATURES

if TYPE_CHECKING:
    from localize.calibration.calibrate import Calibration


def describe_fit(calibration: "Calibration") -> list[str]:
    """The walls whose loss changed, the APs, and the threshold."""
    walls, aps = calibration.walls, calibration.aps
    tables = [walls[walls["fitted_db"] != walls["planned_db"]], aps]
    lines = [
        table.to_string(index=False, float_format="{:.2f}".format) + "\n" for table in tables if len(table)
    ]
    for ap in aps[aps["flag"] == "seems misplaced"].itertuples():
        lines.append(
            f"{ap.name} seems misplaced: it fits at ({ap.x:.1f}, {ap.y:.1f}), {ap.moved_m:.1f} m away"
        )
    if calibration.threshold_db is not None:
        lines.append(f"first-path threshold: {calibration.threshold_db:g} dB")
    return lines


def describe_quality(radio_map: xr.Dataset) -> list[str]:
    """The noise levels and the cross-validated errors that a fitted map carries."""
    noise, validation = noise_from_json(radio_map.attrs["noise"]), json.loads(radio_map.attrs["validation"])
    levels = [
        f"{name} {own.level:.2f} {FEATURES[name].units.replace('dBm', 'dB')}" for name, own in noise.items()
    ]
    lines = [f"noise: {', '.join(levels)}"]
    if not (after := validation["after"]).get("fixed"):
        return [*lines, "no held-out scan got a fix" if after else "too few places to cross-validate"]
    before = f"{validation['before']['mean_m']:.2f} m before, " if validation["before"].get("fixed") else ""
    lines.append(
        f"cross-validated mean error: {before}{after['mean_m']:.2f} m{' after' if before else ''},"
        f" over {after['scans']:.0f} scans, of which {after['fixed']:.0%} got a fix"
    )
    lines.append(f"the 90% radius holds the truth in {after['within_radius']:.0%} of them")
    if radio_map["floor"].min() < radio_map["floor"].max() and "right_floor" in after:
        lines.append(f"right floor in {after['right_floor']:.1%}")
    return lines
