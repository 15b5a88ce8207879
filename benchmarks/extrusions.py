"""A building of upright centre lines as solids, saved the ways that modelling programs save them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from scenes import Building, Surface

# Outward, for the four corners of one face followed by those of the other.
_BOX_FACES = np.array([[0, 1, 2, 3], [7, 6, 5, 4], [4, 5, 1, 0], [5, 6, 2, 1], [6, 7, 3, 2], [7, 4, 0, 3]])


def _boxes(building: Building) -> Iterator[tuple[Surface, Any]]:
    for surface in building.surfaces:
        half_m = surface.normal * surface.slab.thickness_m / 2.0
        yield surface, np.r_[surface.outline_m + half_m, surface.outline_m - half_m]


def write_obj(building: Building, path: Path, *, per_m: float = 1.0) -> None:
    """One box for each surface, which must have four corners. The boxes overlap at the joints."""
    lines = []
    for index, (surface, corners_m) in enumerate(_boxes(building)):
        lines += [f"o part{index}", f"usemtl {surface.slab.name}"]
        lines += ["v {:.6f} {:.6f} {:.6f}".format(*corner) for corner in corners_m * per_m]
        lines += ["f {} {} {} {}".format(*face) for face in _BOX_FACES + 8 * index + 1]
    path.write_text("\n".join(lines) + "\n")


def write_dxf(building: Building, path: Path) -> None:
    """Loose double lines in millimetres, round the walls of each material as they are cut 1 m up."""
    import ezdxf

    bodies = defaultdict(list)
    for surface, corners_m in _boxes(building):
        if surface.is_wall and corners_m[:, 2].min() < 1.0 < corners_m[:, 2].max():
            bodies[surface.slab.name].append(shapely.multipoints(corners_m[:, :2]).convex_hull)
    document = ezdxf.new(units=ezdxf.units.MM)
    taken = shapely.Polygon()
    for name, group in bodies.items():
        whole = shapely.union_all(group)
        for ring in shapely.get_rings(shapely.get_parts(whole.difference(taken).simplify(1e-6))):
            points = shapely.get_coordinates(ring) * 1e3
            for start, end in pairwise(points):
                document.modelspace().add_line(start, end, dxfattribs={"layer": f"A-WALL-{name}"})
        taken = taken.union(whole)
    document.saveas(path)


def write_ifc(building: Building, path: Path) -> None:
    """Extruded walls and slabs with layer sets, in millimetres."""
    from ifcopenshell.api import context, geometry, material, project, root, unit

    file = project.create_file()
    root.create_entity(file, "IfcProject")
    unit.assign_unit(file)
    model = context.add_context(file, "Model")
    body = context.add_context(file, "Model", "Body", "MODEL_VIEW", parent=model)
    by_slab = defaultdict(list)
    for surface, corners_m in _boxes(building):
        element = root.create_entity(file, "IfcWall" if surface.is_wall else "IfcSlab")
        along_m, across_m = surface.outline_m[[1, 3]] - surface.outline_m[0]
        length_m, breadth_m = float(np.linalg.norm(along_m)), float(np.linalg.norm(across_m))
        matrix = np.eye(4)
        matrix[:3] = np.column_stack(
            [along_m / length_m, -surface.normal, across_m / breadth_m, corners_m[0]]
        )
        shape = geometry.add_wall_representation(
            file, body, length=length_m, height=breadth_m, thickness=surface.slab.thickness_m
        )
        geometry.assign_representation(file, element, shape)
        geometry.edit_object_placement(file, element, matrix)
        by_slab[surface.slab].append(element)
    for slab, elements in by_slab.items():
        layers = material.add_material_set(file, set_type="IfcMaterialLayerSet")
        for layer in slab.layers:
            added = material.add_layer(file, layers, material.add_material(file, layer.material.name.title()))
            added.LayerThickness = layer.thickness_m * 1e3
        material.assign_material(file, elements, "IfcMaterialLayerSet", layers)
    file.write(path)


WRITERS = {".obj": write_obj, ".dxf": write_dxf, ".ifc": write_ifc}
