"""The column of controls beside the plan."""

from typing import Any

from bokeh import models

from localize.planning.app.painter import LAYERS, STRONGEST
from localize.planning.app.pointer import Mode
from localize.planning.app.project import Project
from scenes.radio.receivers import PROFILES

HINTS = {
    Mode.RAYS: "Drag an AP to move it. Click a point to see its rays.",
    Mode.ADD_AP: "Click where an AP should go.",
    Mode.DRAW: "Click each corner. Click the last one again to stop.",
    Mode.MATERIAL: "Click a wall to give it the material below.",
    Mode.REMOVE: "Click an AP or a wall.",
    Mode.SCALE: "Type a known distance, then click its two ends on the picture.",
}


def new_controls(project: Project) -> dict[str, Any]:
    """By name, from the top down. Whatever they are told to show stays text."""
    site, underlay, ui = project.site, project.underlay, vars(models)
    floors = [str(storey.floor) for storey in site.building.storeys]
    profiles = list(dict.fromkeys([site.settings.profile, *(name for name in PROFILES if name != "ideal")]))
    modes = [mode.value for mode in Mode if underlay or mode != Mode.SCALE]
    mode = Mode.SCALE if underlay and not underlay.is_scaled else Mode.RAYS
    controls = {
        "layer": ui["Select"](title="Heat map", options=list(LAYERS.items()), value="expected_error"),
        "ap": ui["Select"](title="AP, for features and rays", value=STRONGEST),
        "floor": ui["Select"](title="Floor", options=floors, value=floors[0], visible=len(floors) > 1),
        "profile": ui["Select"](title="Receiver", options=profiles, value=profiles[0]),
        "mode": ui["Select"](title="A click will", options=modes, value=mode.value),
        "hint": ui["Div"](styles={"color": "#555"}),
        "material": ui["AutocompleteInput"](
            title="Material, as in brick:0.12",
            value="brick:0.12",
            restrict=False,
            min_characters=1,
            completions=list(site.settings.named_slabs()),
        ),
        "distance": ui["NumericInput"](title="Distance (m)", mode="float"),
        "undo": ui["Button"](label="Undo"),
        "scans": ui["FileInput"](title="Scans to locate"),
        "path": ui["TextInput"](title="Save as", value=str(project.output or ""), placeholder="site.toml"),
        "save": ui["Button"](label="Save", button_type="primary"),
        "message": ui["Div"](styles={"font-weight": "bold"}),
        "summary": ui["Div"](styles={"white-space": "pre-line"}),
    }
    for name, control in controls.items():
        control.update(name=name, width=250)
        if isinstance(control, ui["Div"]):
            control.update(render_as_text=True, disable_math=True)
    return controls


def show_project(controls: dict[str, Any], project: Project) -> None:
    site, mode = project.site, controls["mode"].value
    names = {STRONGEST: "the strongest"} | {ap.name: ap.name for ap in site.aps}
    chosen = controls["ap"].value if controls["ap"].value in names else STRONGEST
    controls["ap"].update(options=list(names.items()), value=chosen)
    controls["profile"].value, controls["hint"].text = site.settings.profile, HINTS[mode]
    controls["material"].visible = mode in (Mode.DRAW, Mode.MATERIAL)
    controls["distance"].visible = mode == Mode.SCALE
    controls["save"].label = "Save" if project.saved is project.history[-1] else "Save changes"
