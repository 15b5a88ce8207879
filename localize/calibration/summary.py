"""What `calibrate` and `survey` tell the user."""

import json
from typing import TYPE_CHECKING

import xarray as xr

from localize.noise import noise_from_json
from scenes.radio.features import FEATURES

if TYPE_CHECKING:
    from localize.calibration.calibrate import Calibration


MAX_ROWS = 60  # Of APs. The fitted site's table has them all.


def describe_fit(calibration: "Calibration") -> list[str]:
    """The walls whose loss changed, the APs, the devices, and the threshold."""
    walls = calibration.walls
    aps = calibration.aps
    tables = [
        walls[walls["fitted_db"] != walls["planned_db"]],
        aps[:MAX_ROWS],
        calibration.devices[:MAX_ROWS],
    ]
    lines = [
        table.to_string(index=False, float_format="{:.2f}".format, na_rep="") + "\n"
        for table in tables
        if len(table)
    ]
    if len(aps) > MAX_ROWS:
        lines.append(f"these are the first {MAX_ROWS} of {len(aps):,} APs; the fitted site lists them all")
    if "radius_m" in aps:
        found = aps[aps["radius_m"].notna()]
        lines.append(
            f"found {len(found):,} radios at {found['place'].nunique():,} places,"
            f" with a median 90% radius of {found['radius_m'].median():.1f} m"
        )
    for ap in aps[aps["flag"] == "seems misplaced"].itertuples():
        lines.append(
            f"{ap.name} seems misplaced: it fits at ({ap.x:.1f}, {ap.y:.1f}), {ap.moved_m:.1f} m away"
        )
    if calibration.threshold_db is not None:
        lines.append(f"first-path threshold: {calibration.threshold_db:g} dB")
    return lines


def describe_quality(radio_map: xr.Dataset) -> list[str]:
    """The noise levels and the cross-validated errors that a fitted map carries."""
    noise = noise_from_json(radio_map.attrs.get("noise", "{}"))
    validation = json.loads(radio_map.attrs["validation"])
    levels = [
        f"{name} {own.level:.2f} {FEATURES[name].units.replace('dBm', 'dB')}" for name, own in noise.items()
    ]
    lines = [f"noise: {', '.join(levels)}"] if levels else []
    if learning := json.loads(radio_map.attrs.get("learning", "{}")):
        ending = "until they fitted no better" if learning["settled"] else "which is the limit"
        lines += [
            f"learnt from {learning['scans']:,} scans without positions, {learning['in_walks']:.0%} of them"
            f" along walks, in {learning['rounds']} rounds, {ending}",
            f"by the map's own account, their positions were known to {learning['spread_before_m']:.2f} m"
            f" before and {learning['spread_after_m']:.2f} m after",
        ]
        if not validation["after"]:
            return [*lines, "only true positions can confirm that: add a small --survey to cross-validate"]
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
