"""Mitsuba XML for Sionna RT: one sheet for each surface, with the thickness in its radio material."""

import hashlib
import warnings
import xml.etree.ElementTree as ET
from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely

from scenes._support.arrays import Floats
from scenes._support.errors import InputError
from scenes._support.files import PathLike, check_output, whole_file
from scenes.building.model import Building
from scenes.geo.shapes import polygons_in
from scenes.radio.materials import AIR, MATERIALS, Layer, Material, Slab
from scenes.repair.panels import Batch, panel_of

MAX_FLOAT32_M = 1e4  # Where steps are still about a millimetre.


def write_mitsuba(building: Building, path: PathLike, *, frequency_hz: float = 2.4e9) -> None:
    """Save a scene for Sionna RT, with its meshes in a folder beside it.

    Sionna's walls have one layer, so a layered wall becomes one of its mean permittivity at `frequency_hz`.

    Args:
        building: What to save. Nothing in it may be known only by its loss.
        path: The XML file to write.
        frequency_hz: Where layered and custom materials are evaluated.
    """
    path = Path(path)
    check_output(path, building.files)
    meshes = _triangles_m(building)
    layers = [_one_layer(slab, frequency_hz) for slab in meshes]
    if layered := [slab for slab in meshes if len(slab.layers) > 1]:
        warnings.warn(f"Sionna has no layered walls; {layered[0]} and the like are averaged", stacklevel=2)
    if np.abs(building.bounds_m).max() > MAX_FLOAT32_M:
        raise InputError(
            f"{path}: Sionna's single precision would blur a building over 10 km from its origin"
        )
    folder = path.with_name(f"{path.stem}_meshes")
    folder.mkdir(exist_ok=True)
    scene = ET.Element("scene", version="2.1.0")
    for index, (layer, triangles_m) in enumerate(zip(layers, meshes.values(), strict=True)):
        name = f"{layer.material.name if layer.material.name in MATERIALS else 'custom'}-{index}"
        scene.append(_bsdf(f"mat-{name}", layer, frequency_hz))
        shape = ET.SubElement(scene, "shape", type="ply", id=f"mesh-{name}-sheets")
        file = _write_ply(np.concatenate(triangles_m), folder, name)
        ET.SubElement(shape, "string", name="filename", value=f"{folder.name}/{file.name}")
        ET.SubElement(shape, "boolean", name="face_normals", value="true")
        ET.SubElement(shape, "ref", id=f"mat-{name}", name="bsdf")
    ET.indent(scene)
    with whole_file(path) as draft:
        ET.ElementTree(scene).write(draft, encoding="utf-8")


def _triangles_m(building: Building) -> dict[Slab, list[Floats]]:
    """By slab. Sionna crosses both of two overlapping surfaces, so the smaller is cut from the larger."""
    panels = [panel_of(surface.outline_m, surface.holes_m, surface.normal) for surface in building.surfaces]
    batch = Batch(panels)
    shapes = list(batch.shapes)
    for i, j in zip(*batch.parallel_pairs(np.zeros(len(panels))), strict=True):
        if panels[i].holds(panels[j]):
            cover = panels[j].cast(panels[j].shape, panels[i].axes)
            if polygons_in(shapes[i].intersection(cover)):
                shapes[i] = shapes[i].difference(cover)
    meshes = defaultdict(list)
    for surface, panel, shape in zip(building.surfaces, panels, shapes, strict=True):
        for polygon in polygons_in(shape):
            corners_m = shapely.get_coordinates(shapely.constrained_delaunay_triangles(polygon))
            meshes[surface.slab].append(panel.lift(corners_m).reshape(-1, 4, 3)[:, :3])
    return meshes


def _one_layer(slab: Slab, frequency_hz: float) -> Layer:
    if not slab.layers:
        raise InputError(f"Sionna has no wall that is known only by its loss ({slab}); give it a material")
    if len(slab.layers) == 1:
        return slab.layers[0]
    weights = [layer.thickness_m / slab.thickness_m for layer in slab.layers]
    constants = np.dot(weights, [_constants(layer.material, frequency_hz) for layer in slab.layers])
    return Layer(Material("mixed", max(constants[0], 1.0), constants[1]), slab.thickness_m)


def _constants(material: Material, frequency_hz: float) -> tuple[float, float]:
    conductivity = material.conductivity_s_per_m * (frequency_hz / 1e9) ** material.conductivity_exponent
    return material.complex_permittivity(frequency_hz).real, conductivity


def _bsdf(name: str, layer: Layer, frequency_hz: float) -> ET.Element:
    material = layer.material
    values = {"thickness": layer.thickness_m}
    is_itu = material != AIR and MATERIALS.get(material.name) == material
    bsdf = ET.Element("bsdf", type="itu-radio-material" if is_itu else "radio-material", id=name)
    if is_itu:
        ET.SubElement(bsdf, "string", name="type", value=material.name)
    else:
        values["relative_permittivity"], values["conductivity"] = _constants(material, frequency_hz)
    for key, value in values.items():
        ET.SubElement(bsdf, "float", name=key, value=f"{value:.9g}")
    return bsdf


def _write_ply(triangles_m: Floats, folder: Path, name: str) -> Path:
    """Named after its content, so that an earlier scene keeps its meshes until the new one is whole."""
    import trimesh

    # Sionna finds the edges that diffract through shared vertices.
    vertices_m, faces = np.unique(triangles_m.reshape(-1, 3).round(6) + 0.0, axis=0, return_inverse=True)
    data = trimesh.exchange.ply.export_ply(trimesh.Trimesh(vertices_m, faces.reshape(-1, 3), process=False))
    path = folder / f"{name}-{hashlib.sha256(data).hexdigest()[:8]}.ply"
    with whole_file(path) as draft:
        draft.write_bytes(data)
    return path
