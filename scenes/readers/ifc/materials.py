"""What an IFC element is made of, from any of the ways that the standard has to say so.

A layer set gives layers. So does a wall's set of constituents, where each has its fraction of the whole.
Of a door's or a window's constituents only the leaf or the pane counts, and not the frame that holds it.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from scenes.repair.labels import Label, material_in, words_of

Layers = tuple[tuple[str, float], ...]  # Each material's name and thickness, m.

MIN_LAYER_M = 0.0005  # Thinner ones are membranes and paint.
MIN_GLAZED = 0.5  # A door with less glass than this is traced as its leaf.
_CORES = ("concrete", "brick")
# The standard's own names for the parts round a leaf are Lining and Framing.
_FRAME = re.compile(
    r"\b(lining|fram\w+|casing|trim|architrave|threshold|hardware|handles?|hinges?|zarge|rahmen)\b"
)


class _Part(NamedTuple):
    material: str
    name: str
    fraction: float | None


def made_of(material: Any, unit_m: float, depth_m: float) -> tuple[Label, Layers]:
    """For a wall, slab or column that is `depth_m` thick: the names of its materials, or its layers."""
    front = None
    if material and material.is_a("IfcMaterialLayerSetUsage"):
        axis = np.eye(3)[int(material.LayerSetDirection[-1]) - 1]
        front = tuple(-axis if material.DirectionSense == "POSITIVE" else axis)
        material = material.ForLayerSet
    parts = _parts(material)
    if material and material.is_a("IfcMaterialLayerSet"):
        layers = [
            (
                "air" if layer.IsVentilated is True or not layer.Material else layer.Material.Name,
                layer.LayerThickness * unit_m,
            )
            for layer in material.MaterialLayers
        ]
    elif depth_m and len(parts) > 1 and all(part.fraction for part in parts):
        whole = sum(part.fraction or 0.0 for part in parts)
        layers = [(part.material, depth_m * (part.fraction or 0.0) / whole) for part in parts]
    else:
        return Label(names=_core_first([part.material for part in parts])), ()
    return Label(front=front), tuple(layer for layer in layers if layer[1] >= MIN_LAYER_M)


def leaf_of(material: Any, glazed: float | None) -> Label:
    """For a door or a window: the names of what fills it. `glazed` is the share of glass that it states."""
    parts = [part for part in _parts(material) if not _FRAME.search(words_of(f"{part.name} {part.material}"))]
    if any(part.fraction for part in parts):
        parts = [max(parts, key=lambda part: part.fraction or 0.0)]
    names = [part.material for part in parts]
    if glazed is not None:
        names = (
            ["glass"] if glazed >= MIN_GLAZED else [name for name in names if material_in(name) != "glass"]
        )
    return Label(names=tuple(names))


def _parts(material: Any) -> list[_Part]:
    """The members of a list, a set of layers, profiles or constituents, or the one material."""
    material = getattr(material, "ForProfileSet", None) or getattr(material, "ForLayerSet", None) or material
    keys = ("Materials", "MaterialConstituents", "MaterialProfiles", "MaterialLayers")
    members = next(filter(None, (getattr(material, key, None) for key in keys)), [material])
    return [
        _Part(name, getattr(member, "Name", None) or "", getattr(member, "Fraction", None))
        for member in members
        if (name := getattr(getattr(member, "Material", member), "Name", None))
    ]


def _core_first(names: list[str]) -> tuple[str, ...]:
    """Boards round a cavity are a stud wall, whatever the boards are made of."""

    def is_core(name: str) -> bool:
        return material_in(name) in _CORES and not re.search("board|platte", name.casefold())

    if (
        "air" in map(material_in, names)
        and "plasterboard" in map(material_in, names)
        and not any(map(is_core, names))
    ):
        return ("stud wall", *names)
    return tuple(sorted(names, key=lambda name: not is_core(name)))
