"""The elements of an IFC file, as triangles with their kinds and layers."""

import zipfile
from codecs import BOM_UTF8
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scenes._support.arrays import Floats
from scenes._support.errors import InputError, parsing
from scenes._support.files import decode
from scenes._support.limits import MAX_PLAN_BYTES, bounded, check_archive
from scenes._support.machine import cores
from scenes.repair.labels import Label, material_in, role_in

# A slab's kind follows from its height.
_KINDS = {
    "IfcWall": "wall",
    "IfcCurtainWall": "window",
    "IfcPlate": "window",
    "IfcWindow": "window",
    "IfcDoor": "door",
    "IfcColumn": "column",
    "IfcSlab": "",
    "IfcRoof": "ceiling",
}
_NOT_MATTER = (
    "IfcSpatialStructureElement",
    "IfcFeatureElement",
    "IfcAnnotation",
    "IfcGrid",
    "IfcVirtualElement",
)
_CORES = ("concrete", "brick")
MIN_LAYER_M = 0.0005
CURVE_SAG_M, CURVE_ANGLE_RAD = 0.03, 0.8


class Element(NamedTuple):
    label: Label
    layers: tuple[tuple[str, float], ...]  # Each material's name and thickness, m.
    triangles_m: Floats


class Model(NamedTuple):
    elements: list[Element]
    elevations_m: list[float]
    unit_m: float
    left_out: Counter[str]
    unreadable: int


def read_model(path: Path) -> Model:
    try:
        import ifcopenshell.geom
        import ifcopenshell.util.element as relations
        from ifcopenshell.util import placement, unit
    except ImportError:
        raise InputError("reading IFC needs ifcopenshell; install rayprint[ifc]") from None
    data = path.read_bytes()
    if path.suffix.lower() == ".ifc" and b"END-ISO-10303-21" not in data[-4096:]:
        raise InputError("is not an IFC file, or is cut short")
    with parsing("IFC"):
        if path.suffix.lower() == ".ifczip":
            with zipfile.ZipFile(path) as archive:
                check_archive(archive, MAX_PLAN_BYTES)
        # ifcopenshell stops at the mark that editors put in front of UTF-8.
        file: Any = (
            ifcopenshell.file.from_string(decode(data))
            if data.startswith(BOM_UTF8)
            else ifcopenshell.open(path)
        )
        unit_m = unit.calculate_unit_scale(file)
        wanted, left_out = {}, Counter[str]()
        for product in file.by_type("IfcProduct"):
            if product.Representation and not any(map(product.is_a, _NOT_MATTER)):
                if (kind := _kind(product, relations)) is None:
                    left_out[product.is_a()] += 1
                else:
                    wanted[product] = kind
        options: Any = ifcopenshell.geom.settings()
        options.set("use-world-coords", True)
        options.set("mesher-linear-deflection", CURVE_SAG_M)
        options.set("mesher-angular-deflection", CURVE_ANGLE_RAD)
        shapes: Any = (
            ifcopenshell.geom.iterator(options, file, cores(), include=list(wanted)) if wanted else ()
        )
        meshes = dict(
            bounded(
                (
                    shape.id,
                    np.reshape(shape.geometry.verts, (-1, 3))[np.reshape(shape.geometry.faces, (-1, 3))],
                )
                for shape in shapes
                if shape.geometry.faces
            )
        )
        elements = []
        for product, kind in wanted.items():
            if product.id() in meshes:
                label, layers = _materials(relations.get_material(product), unit_m)
                label = replace(label, kind=kind, names=(*label.names, *_names(product, relations)))
                if label.front and product.ObjectPlacement:
                    front = placement.get_local_placement(product.ObjectPlacement)[:3, :3] @ label.front
                    label = replace(label, front=tuple(front.round(3) + 0.0))
                elements.append(Element(label, layers, meshes[product.id()]))
        elevations_m = [
            unit_m * float(placement.get_storey_elevation(storey))
            for storey in file.by_type("IfcBuildingStorey")
        ]
    return Model(elements, sorted(elevations_m), unit_m, left_out, len(wanted) - len(elements))


def _kind(product: Any, relations: Any) -> str | None:
    """None for what is left out. Parts take after their whole, and proxies after their name."""
    if product.is_a("IfcBuildingElementPart") and (whole := relations.get_aggregate(product)):
        return _kind(whole, relations)
    if product.is_a("IfcBuildingElementProxy"):
        role = role_in(product.Name or "")
        return role if role in ("wall", "exterior", "column", "door", "window") else None
    if product.is_a("IfcPlate") and not (
        (whole := relations.get_aggregate(product)) and whole.is_a("IfcCurtainWall")
    ):
        return "" if role_in(product.Name or "") != "window" else "window"
    return next((kind for name, kind in _KINDS.items() if product.is_a(name)), None)


def _names(product: Any, relations: Any) -> tuple[str, ...]:
    """Its type's name, since its own often ends in a serial number, and its class."""
    family = relations.get_type(product)
    name = (family and family.Name) or product.ObjectType or product.Name
    return (*([name] if name else []), next((n for n in _KINDS if product.is_a(n)), product.is_a()))


def _materials(material: Any, unit_m: float) -> tuple[Label, tuple[tuple[str, float], ...]]:
    front = None
    if material and material.is_a("IfcMaterialLayerSetUsage"):
        axis = np.eye(3)[int(material.LayerSetDirection[-1]) - 1]
        front = tuple(-axis if material.DirectionSense == "POSITIVE" else axis)
        material = material.ForLayerSet
    if material and material.is_a("IfcMaterialLayerSet"):
        layers = tuple(
            ((layer.Material and layer.Material.Name) or "air", layer.LayerThickness * unit_m)
            for layer in material.MaterialLayers
            if layer.LayerThickness * unit_m >= MIN_LAYER_M
        )
        return Label(front=front), layers
    return Label(names=_unlayered(material)), ()


def _unlayered(material: Any) -> tuple[str, ...]:
    """The names in a list, a profile set or a set of constituents, with the core first."""
    if material and material.is_a("IfcMaterialProfileSetUsage"):
        material = material.ForProfileSet
    lists = (
        getattr(material, key, None) for key in ("Materials", "MaterialConstituents", "MaterialProfiles")
    )
    members = [getattr(member, "Material", member) for member in next(filter(None, lists), [material])]
    names = [member.Name for member in members if getattr(member, "Name", None)]
    ours = set(map(material_in, names))
    if {"plasterboard", "air"} <= ours and not ours & set(_CORES):
        return ("stud wall", *names)
    return tuple(sorted(names, key=lambda name: material_in(name) not in _CORES))
