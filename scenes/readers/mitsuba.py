"""Mitsuba XML scenes, as Sionna RT reads them."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh

from scenes.arrays import Floats
from scenes.building import Building
from scenes.errors import InputError, about, parsing
from scenes.labels import Label
from scenes.materials import Material, Slab, plain_slab
from scenes.names import column_key
from scenes.readers.limits import MAX_NESTING, check_nesting, check_xml
from scenes.readers.mesh import from_triangles, label_of
from scenes.readers.mesh_files import bounded, read_mesh
from scenes.repair.draft import Draft
from scenes.settings import Settings

SIONNA_THICKNESS_M = 0.1  # Of a radio material that states none.
_SQUARE = np.array([[[-1.0, -1, 0], [1, -1, 0], [1, 1, 0]], [[-1, -1, 0], [1, 1, 0], [-1, 1, 0]]])


class Scene(NamedTuple):
    parts: list[tuple[Label, Floats]]
    materials: dict[str, Slab]  # Those that it defines by their constants.


def parse(path: Path) -> Scene:
    materials: dict[str, Slab] = {}
    with parsing("Mitsuba XML"):
        root = _load(path, {}, 0)
        known = {element.get("id", ""): element for element in root.iter() if element.tag != "ref"}

        def members(element: ET.Element) -> Iterator[tuple[ET.Element, int]]:
            children = (known.get(e.get("id", ""), e) if e.tag == "ref" else e for e in element)
            return ((child, 1) for child in children if child.tag == "shape")

        check_nesting(root, members, "shape groups")
        parts = bounded(
            p for shape in root.findall("shape") for p in _parts(shape, known, path.parent, materials, 0)
        )
    return Scene(parts, materials)


def build(scene: Scene, settings: Settings) -> Building:
    draft = Draft(settings)
    draft.palette.named |= scene.materials
    for label, _ in scene.parts:
        with about(f"the bsdf {next(iter(label.names), '')!r}"):
            draft.palette.check(label)
    is_sionna = any(label.material for label, _ in scene.parts)
    return from_triangles(scene.parts, draft, unit_m=1.0, up="z", trusted=is_sionna)


def _load(path: Path, defaults: dict[str, str], depth: int) -> ET.Element:
    """The scene, with its includes spliced in and its $parameters replaced."""
    check_xml(path)
    scene = ET.parse(path).getroot()
    if scene.tag != "scene":
        raise InputError(f"is not a Mitsuba scene: its root is <{scene.tag}>, not <scene>")
    if depth > MAX_NESTING:
        raise InputError("includes itself")
    defaults = {item.attrib["name"]: item.attrib["value"] for item in scene.findall("default")} | defaults
    for element in scene.iter():
        for key, text in element.items():
            element.set(key, re.sub(r"\$(\w+)", lambda match: defaults.get(match[1], match[0]), text))
    for include in scene.findall("include"):
        scene.extend(_load(path.parent / include.attrib["filename"], defaults, depth + 1))
    return scene


def _value(element: ET.Element, name: str) -> str | None:
    return next((child.get("value") for child in element if child.get("name") == name), None)


def _parts(
    shape: ET.Element, known: dict[str, ET.Element], folder: Path, materials: dict[str, Slab], depth: int
) -> Iterator[tuple[Label, Floats]]:
    kind, name = shape.get("type"), shape.get("id") or shape.get("name") or ""
    with about(f"shape {name or kind!r}"):
        if missing := [ref.get("id") for ref in shape.findall("ref") if ref.get("id") not in known]:
            raise InputError(f"refers to {missing[0]!r}, which the scene does not define")
        members = [*shape, *(known[ref.attrib["id"]] for ref in shape.findall("ref"))]
        matrix = _matrix(shape.find("transform"))
        if kind == "shapegroup" and depth == 0:
            return
        if kind in ("shapegroup", "instance", "merge"):
            parts = bounded(
                p for m in members if m.tag == "shape" for p in _parts(m, known, folder, materials, depth + 1)
            )
        else:
            label = _label(
                next((m for m in members if m.tag == "bsdf"), None), name.removeprefix("mesh-"), materials
            )
            parts = [(label, triangles) for triangles in _triangles(shape, folder)]
    yield from ((label, triangles @ matrix[:3, :3].T + matrix[:3, 3]) for label, triangles in parts)


def _triangles(shape: ET.Element, folder: Path) -> list[Floats]:
    kind = shape.get("type")
    if kind == "rectangle":
        return [_SQUARE]
    if kind == "cube":
        return [np.asarray(trimesh.creation.box((2.0, 2.0, 2.0)).triangles)]
    if kind not in ("ply", "obj"):
        raise InputError(f"is of type {kind!r}; only ply, obj, rectangle and cube are read")
    file = folder / (_value(shape, "filename") or "").replace("\\", "/")
    with about(file):
        if not file.is_file():
            raise InputError("no such file; keep the scene's meshes beside it")
        return [triangles for _, triangles in read_mesh(file).parts]


def _label(bsdf: ET.Element | None, shape_name: str, materials: dict[str, Slab]) -> Label:
    if bsdf is None:
        return label_of((shape_name,))
    own = bsdf.get("id") or bsdf.get("name") or ""
    name = own.removeprefix("mat-")
    thickness = _value(bsdf, "thickness")
    label = replace(label_of((name, shape_name, own)), thickness_m=float(thickness) if thickness else None)
    if bsdf.get("type") == "radio-material":
        permittivity, conductivity = (_value(bsdf, key) for key in ("relative_permittivity", "conductivity"))
        key = "sionna_" + re.sub(r"\W", "_", column_key(name))
        materials[key] = plain_slab(Material(key, float(permittivity or 1.0), float(conductivity or 0.0)))
    elif bsdf.get("type") == "itu-radio-material" or name.startswith(("itu_", "itu-")):
        key = re.sub(r"\.\d+$", "", _value(bsdf, "type") or name[4:]).replace("vacuum", "air")
    else:
        return label
    return replace(label, material=key, sheet_m=SIONNA_THICKNESS_M)


def _numbers(text: str) -> Floats:
    return np.array(text.replace(",", " ").split(), dtype=np.float64)


def _matrix(transform: ET.Element | None) -> Floats:
    """Each step applies after the one before it."""
    matrix = np.eye(4)
    for step in () if transform is None else transform:
        if step.tag == "matrix":
            values, change = _numbers(step.attrib["value"]), np.eye(4)
            size = 4 if len(values) == 16 else 3
            change[:size, :size] = values.reshape(size, size)
        else:
            text = step.get("value") or " ".join(
                step.get(axis, str(int(step.tag == "scale"))) for axis in "xyz"
            )
            vector = np.broadcast_to(_numbers(text), 3)
            if step.tag == "translate":
                change = trimesh.transformations.translation_matrix(vector)
            elif step.tag == "scale":
                change = np.diag([*vector, 1.0])
            elif step.tag == "rotate":
                change = trimesh.transformations.rotation_matrix(
                    np.radians(float(step.attrib["angle"])), vector
                )
            else:
                raise InputError(f"its transform has a <{step.tag}>, which is not read; use a <matrix>")
        matrix = change @ matrix
    return matrix
