"""IFC models: walls with their layers and openings, doors, windows, slabs and storeys."""

import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from scenes.arrays import Floats
from scenes.building import Building
from scenes.errors import InputError, parsing
from scenes.labels import Label, material_in, role_in
from scenes.limits import MAX_PLAN_BYTES, bounded, check_archive
from scenes.machine import cores
from scenes.names import listing
from scenes.palette import LEAVE_OUT
from scenes.repair.clutter import sort_clutter
from scenes.repair.draft import Draft
from scenes.repair.faces import flat_faces
from scenes.repair.pairing import MAX_WALL_M, pair_faces
from scenes.repair.panels import Panel, Ply, area_vectors, axes_for, widths_m
from scenes.repair.stacking import stack
from scenes.repair.storeys import Hints, find_storeys, name_kinds, wall_spans
from scenes.settings import Settings
from scenes.units import (
    DOOR_HEAD_M,
    STOREY_M,
    UNITS_M,
    check_extent,
    choose_unit,
    parse_unit,
    unit_of,
    usualness,
)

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
_UNIT_PRIORS = {"m": 1.0, "mm": 1.0, "cm": 0.1, "in": 0.05, "ft": 0.05}  # IFC files are seldom wrong.
_CORES = ("concrete", "brick")
MIN_LAYER_M = 0.0005
CURVE_SAG_M, CURVE_ANGLE_RAD = 0.03, 0.8
MAX_FRAME_M = 0.2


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


def parse(path: Path) -> Model:
    try:
        import ifcopenshell.geom
        import ifcopenshell.util.element as relations
        from ifcopenshell.util import placement, unit
    except ImportError:
        raise InputError("reading IFC needs ifcopenshell; install rayprint[ifc]") from None
    if path.suffix.lower() == ".ifc" and b"END-ISO-10303-21" not in path.read_bytes()[-4096:]:
        raise InputError("is not an IFC file, or is cut short")
    with parsing("IFC"):
        if path.suffix.lower() == ".ifczip":
            with zipfile.ZipFile(path) as archive:
                check_archive(archive, MAX_PLAN_BYTES)
        file: Any = ifcopenshell.open(path)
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


def build(model: Model, settings: Settings) -> Building:
    draft = Draft(settings)
    if not model.elements:
        raise InputError(
            "has no walls, slabs, doors or windows with a shape"
            + (f", only {listing(list(model.left_out))}" if model.left_out else "")
        )
    draft.note(
        model.left_out.total(),
        "left out {} elements: " + listing([name for name, _ in model.left_out.most_common()]),
    )
    draft.note(model.unreadable, "left out {} elements whose shape could not be built")
    scale = _scale(model, draft)
    panels, solids = [], []
    for element in model.elements:
        label, triangles_m = _layered(element, scale, draft), element.triangles_m * scale
        if not draft.palette.is_left_out(label):
            plate = _plate(triangles_m, label) if label.kind in ("door", "window") else []
            panels += plate
            solids += [] if plate else [(label, triangles_m)]
    panels = stack(panels + _slabs(solids, draft), draft.palette)
    sills_m = [e.triangles_m[..., 2].min() for e in model.elements if e.label.kind == "door"]
    spans = [wall_spans(triangles_m, np.zeros(len(triangles_m), dtype=np.int64)) for _, triangles_m in solids]
    storeys = find_storeys(
        panels,
        settings,
        Hints(
            np.concatenate([np.empty((0, 3)), *spans]),
            scale * np.array(model.elevations_m),
            scale * np.array(sills_m),
        ),
    )
    panels = sort_clutter(name_kinds(panels, storeys), storeys, draft, furniture=False)
    return draft.finish(panels, storeys)


def _scale(model: Model, draft: Draft) -> float:
    """The shapes arrive in metres by the file's own word, which is checked against its walls and doors."""
    declared = unit_of(model.unit_m)
    unit_m = model.unit_m if declared or draft.settings.units else 1.0
    corners_m = np.concatenate([element.triangles_m for element in model.elements])
    extent = float(np.ptp(corners_m, axis=(0, 1)).max()) / unit_m

    def height(kind: str) -> float:
        heights_m = [np.ptp(e.triangles_m[..., 2]) for e in model.elements if e.label.kind == kind]
        return float(np.quantile(heights_m, 0.75)) / unit_m if heights_m else 0.0

    def fit(size_m: float) -> float:
        return usualness(height("wall") * size_m, STOREY_M) * usualness(height("door") * size_m, DOOR_HEAD_M)

    if draft.settings.units:
        unit = parse_unit(draft.settings.units)
    else:
        unit, note = choose_unit(extent, fit, _UNIT_PRIORS, declared or "m")
        draft.note(bool(note), note)
    check_extent(extent * UNITS_M[unit], unit)
    return UNITS_M[unit] / unit_m


def _layered(element: Element, scale: float, draft: Draft) -> Label:
    """The label with its layers in our materials. The frame of a door or window says nothing of its leaf."""
    label, palette = element.label, draft.palette
    if label.kind in ("door", "window"):
        is_glazed = label.kind == "window" or "glass" in map(material_in, label.names)
        names = tuple(
            n
            for n in label.names
            if palette.assigned(n, wildcard=False) or not is_glazed or material_in(n) == "glass"
        )
        label = replace(label, names=names)
    texts = []
    for name, thickness_m in element.layers:
        thickness_m = round(thickness_m * scale, 4)
        text = palette.assigned(name, wildcard=False)
        if text is None:
            text = material_in(name) or palette.guess(Label(label.kind or "floor"), thickness_m)[1]
            # A thick layer of metal is a deck or a frame, whose sheet is thin.
            text = "metal:0.001" if text == "metal" else text
            palette.note_guess(name, text.partition(":")[0], thickness_m)
        if slab := palette.parse("air" if text == LEAVE_OUT else text, thickness_m):
            texts += [
                str(slab),
                *([f"air:{thickness_m - 0.001:g}"] if text == "metal:0.001" and thickness_m > 0.002 else []),
            ]
    label = replace(label, sheet_m=round(scale * sum(size_m for _, size_m in element.layers), 4) or None)
    is_lopsided = texts != texts[::-1]
    return palette.simplified(
        replace(label, material="+".join(texts) or None, front=label.front if is_lopsided else None)
    )


def _slabs(solids: list[tuple[Label, Floats]], draft: Draft) -> list[Panel]:
    if not solids:
        return []
    labels, meshes = zip(*solids, strict=True)
    parts = np.repeat(np.arange(len(meshes)), [len(triangles_m) for triangles_m in meshes])
    panels = pair_faces(
        flat_faces(np.concatenate(meshes), parts, list(labels), draft, elements=True), draft.palette
    )
    depths_m = np.zeros(len(meshes))
    np.maximum.at(depths_m, [panel.element for panel in panels], [panel.thickness_m for panel in panels])
    # What is left of a wall, once it has a slab, are its mitres and notches.
    return [p for p in panels if p.thickness_m or widths_m(p.shape) > 1.5 * depths_m[p.element]]


def _plate(triangles_m: Floats, label: Label) -> list[Panel]:
    """A door or a window as one pane that fills its frame, if it is flat."""
    areas_m2 = area_vectors(triangles_m)
    sizes_m2 = np.linalg.norm(areas_m2, axis=1)
    if not sizes_m2.any():
        return []
    axes = axes_for(areas_m2[sizes_m2.argmax()] / sizes_m2.max())
    facing_m2 = np.abs(areas_m2 @ axes[2])
    local_m = triangles_m @ axes.T
    depth_m = float(np.ptp(local_m[..., 2]))
    if depth_m > MAX_WALL_M:
        return []
    shape = shapely.multipoints(local_m[..., :2].reshape(-1, 2)).convex_hull.simplify(0.005)
    offset_m = float(np.average(local_m[..., 2].mean(axis=1), weights=facing_m2))
    return Panel(axes, offset_m, shape, (Ply(label),), min(depth_m, MAX_FRAME_M)).reshaped(shape)
