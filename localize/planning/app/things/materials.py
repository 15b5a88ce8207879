"""The fields that say what a wall is made of. A selected wall and the wall tool share them."""

from localize.planning.app.typed import Field, choice_field, length_m, number_field
from scenes._support.errors import InputError
from scenes.radio.materials import Slab, parse_slab
from scenes.settings import Settings

# A wall keeps its thickness when it goes from one such material to another. A pane or a sheet has its own.
_LEAST_MASONRY_M = 0.05


def material_choices(settings: Settings) -> dict[str, str]:
    names = (name for name in settings.named_slabs() if name != "air" and not name.endswith("_ground"))
    return {name: name.replace("_", " ") for name in names}


def slab_fields(slab: Slab, settings: Settings) -> list[Field]:
    names = [name for name, named in settings.named_slabs().items() if named.name == slab.name]
    material = next(iter(names), "several layers" if slab.layers else "a loss alone")
    return [
        choice_field("material", "Material", material, material_choices(settings)),
        number_field("thickness", "Thickness", slab.thickness_m, "m", digits=4),
        Field("layers", "Layers, as in brick:0.1+wood:0.02, or 6dB", str(slab), is_wide=True),
    ]


def slab_with_field(slab: Slab, settings: Settings, name: str, text: str) -> Slab:
    if name == "thickness":
        if not slab.layers:
            raise InputError("a wall that is known by its loss alone has none; choose a material first")
        return slab.with_thickness(length_m(text))
    new = parse_slab(text.replace(",", "."), settings.named_slabs())
    if new.is_per_metre:
        raise InputError("a loss per metre is for racks; give a wall its whole loss, as in 6dB")
    if ":" not in text and min(new.thickness_m, slab.thickness_m) >= _LEAST_MASONRY_M:
        return new.with_thickness(slab.thickness_m)
    return new
