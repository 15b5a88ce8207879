"""The panel's fields for the site as a whole, which show while nothing is selected."""

from dataclasses import replace

from localize.planning.app.design import Design
from localize.planning.app.typed import Field, choice_field, length_m, number_field
from localize.planning.app.underlay import read_underlay
from localize.planning.expectation import for_planning
from raytrace.maps.grid import grid_points_m
from scenes.radio.receivers import PROFILES

_RECEIVERS = {
    "rssi": "Wi-Fi signal strength",
    "ble": "Bluetooth signal strength",
    "ftm20": "Wi-Fi ranging, 20 MHz",
    "ftm80": "Wi-Fi ranging, 80 MHz",
    "ftm160": "Wi-Fi ranging, 160 MHz",
    "ftmphone": "Wi-Fi ranging, uncalibrated phone",
    "wimax": "WiMAX timing",
    "uwb": "UWB ranging",
}


def site_fields(design: Design) -> list[Field]:
    settings = design.site.settings
    receivers = {name: f"{_RECEIVERS.get(name, name)} ({name})" for name in PROFILES if name != "ideal"}
    fields = [
        choice_field("profile", "Receiver", settings.profile, receivers)._replace(is_wide=True),
        number_field("height", "Receiver height", settings.height_m, "m"),
        number_field("spacing", "Grid spacing", settings.spacing_m, "m"),
    ]
    if design.underlay and design.needs_scale and design.underlay.pages > 1:
        pages = {
            str(page): f"{page} of {design.underlay.pages}" for page in range(1, design.underlay.pages + 1)
        }
        fields.insert(
            0, choice_field("page", "Page", str(design.underlay.page), pages)._replace(is_wide=True)
        )
    return fields


def site_with_field(design: Design, name: str, text: str) -> Design:
    if name == "page":
        return replace(design, underlay=read_underlay(design.site.files[0], int(text)))
    settings = design.site.settings.updated(**{name: text if name == "profile" else length_m(text)})
    site = for_planning(design.with_site(settings=settings).site)
    if site.building.surfaces:
        grid_points_m(site)  # Raises if the grid is too large, or above the ceiling.
    return replace(design, site=site)
