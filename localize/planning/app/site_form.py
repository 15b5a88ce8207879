"""The panel's fields for the site as a whole, which show while nothing is selected."""

from dataclasses import replace

from localize.planning.app.design import Design
from localize.planning.app.typed import Field, choice_field, length_m, number_field
from localize.planning.app.underlay import read_underlay
from raytrace.maps.grid import count_cells
from scenes._support.errors import InputError
from scenes.radio.receivers import PROFILES

_SPACINGS_M = (0.05, 10.0)  # A finer grid is too slow for a live page, and a coarser one shows no rooms.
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
    if name == "profile":
        return design.with_site(settings=design.site.settings.updated(profile=text))
    value_m = length_m(text)
    ceiling_m = min(storey.height_m for storey in design.site.building.storeys)
    if name == "height" and not 0.0 < value_m < ceiling_m:
        raise InputError(f"it must be over the floor and under {ceiling_m:.2f} m")
    if name == "spacing" and not _SPACINGS_M[0] <= value_m <= _SPACINGS_M[1]:
        raise InputError("it must be from {:g} to {:g} m".format(*_SPACINGS_M))
    design = design.with_site(settings=design.site.settings.updated(**{name: value_m}))
    if design.site.building.surfaces:
        count_cells(design.site)  # Raises if they are too many.
    return design
