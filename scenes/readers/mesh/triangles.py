"""The triangles and names in mesh files.

trimesh fans every polygon, which fills arches and doorways, so formats that have polygons are read here.
"""

import io
import re
import struct
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from scenes._support.arrays import Floats, dots
from scenes._support.errors import InputError, parsing
from scenes._support.files import decode
from scenes._support.limits import bounded, check_nesting, check_triangles, check_xml
from scenes.geo.shapes import valid
from scenes.geo.units import UNITS_M, unit_named
from scenes.readers.mesh.gltf import load_gltf
from scenes.repair.panels import area_vectors, axes_for

Parts = list[tuple[tuple[str, ...], Floats]]  # Names, the most telling first, and (n, 3, 3) triangles.
MAX_ROUNDING = 5e-4  # Of the extent.
_OBJ_UNREAD = {"l": "lines", "p": "point sets", "curv": "free-form curves", "surf": "free-form surfaces"}
_PLY_TYPES = dict(
    zip(("char", "uchar", "short", "ushort", "int", "uint", "float", "double"), "bBhHiIfd", strict=True)
)
_PLY_TYPES |= dict(
    zip(
        ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64"), "bBhHiIfd", strict=True
    )
)


class Mesh(NamedTuple):
    parts: Parts
    unit_m: float | None = None  # As the file declares them.
    up: str | None = None
    unread: Mapping[str, int] = {}  # What it holds that has no faces to read, by sort.


def read_mesh(path: Path) -> Mesh:
    suffix = path.suffix.lower()
    readers: dict[str, Callable[[Path], Mesh]] = {".obj": _obj, ".ply": _ply, ".dae": _collada, ".stl": _stl}
    with parsing(suffix[1:].upper()):
        mesh = readers.get(suffix, _gltf)(path)
    if suffix in (".stl", ".ply", ".glb", ".gltf"):
        _check_precision(np.concatenate([np.empty((0, 3, 3)), *(triangles for _, triangles in mesh.parts)]))
    return mesh


def _check_precision(triangles: Floats) -> None:
    """Single precision rounds map coordinates to half a metre, which leaves nothing of a wall."""
    with np.errstate(all="ignore"):
        singles = triangles.astype(np.float32)
        if not triangles.size or (singles != triangles).any():
            return
        steps = np.spacing(np.abs(singles))
        is_coarse = steps > MAX_ROUNDING * np.ptp(triangles, axis=(0, 1)).max()
        if (is_coarse & (triangles * 20.0 % 1.0 != 0.0)).any():  # Round numbers were saved exactly.
            raise InputError(
                f"lies so far from the origin that the format rounded its coordinates to {steps.max():g};"
                " export it near the origin, or as OBJ"
            )


def triangulated(vertices: Floats, polygons: Sequence[Sequence[int]]) -> Floats:
    """Convex polygons as fans, and the others by their true outline."""
    by_size = defaultdict(list)
    for polygon in polygons:
        by_size[len(polygon)].append(polygon)
    triangles = [np.empty((0, 3, 3))]
    for size, group in by_size.items():
        if size < 3:
            continue
        index = np.array(group, dtype=np.int64)
        if index.min() < 0 or index.max() >= len(vertices):
            raise InputError(f"a face refers to a vertex that is not among its {len(vertices)}")
        rings = vertices[index]
        fans = np.stack([rings[:, :1].repeat(size - 2, axis=1), rings[:, 1:-1], rings[:, 2:]], axis=2)
        areas = area_vectors(fans)
        normals = areas.sum(axis=1)
        folds = (dots(areas, normals[:, None]) < -1e-9 * dots(normals, normals)[:, None]).any(axis=1)
        triangles.append(fans[~folds].reshape(-1, 3, 3))
        triangles += map(_concave, rings[folds], normals[folds])
    return np.concatenate(triangles)


def _concave(ring: Floats, normal: Floats, holes: Sequence[Floats] = ()) -> Floats:
    axes = axes_for(normal / np.linalg.norm(normal))
    local = np.concatenate([ring, *holes]) @ axes.T
    outline = valid(shapely.Polygon(ring @ axes[:2].T, [hole @ axes[:2].T for hole in holes]))
    pieces = shapely.orient_polygons(shapely.get_parts(shapely.constrained_delaunay_triangles(outline)))
    flat = shapely.get_coordinates(pieces).reshape(-1, 4, 2)[:, :3]
    nearest = np.abs(flat[:, :, None] - local[:, :2]).sum(axis=3).argmin(axis=2)
    return np.dstack([flat, local[nearest, 2]]) @ axes


def _obj(path: Path) -> Mesh:
    vertices: list[tuple[float, float, float]] = []
    polygons: dict[tuple[str, ...], list[list[int]]] = defaultdict(list)
    unread = Counter[str]()
    names = {"usemtl": "", "g": "", "o": ""}
    current = polygons[tuple(names.values())]
    data = path.read_bytes()
    check_triangles(data.count(b"\nf "))
    for number, line in enumerate(re.sub(r"\\\r?\n", " ", decode(data)).splitlines(), 1):
        key, *words = line.partition("#")[0].split() or [""]
        try:
            if key == "v":
                vertices.append((float(words[0]), float(words[1]), float(words[2])))
            elif key == "f":
                corners = [int(word.partition("/")[0]) for word in words]
                current.append([i + len(vertices) if i < 0 else i - 1 for i in corners])
            elif key in _OBJ_UNREAD:
                unread[_OBJ_UNREAD[key]] += 1
            elif key in names:
                names[key] = " ".join(words)
                current = polygons[tuple(names.values())]
        except (ValueError, IndexError):
            raise InputError(f"line {number} is no vertex or face: {line.strip()[:60]!r}") from None
    points = np.array(vertices).reshape(-1, 3)
    # The format has no unit, but SketchUp and others state one in a comment.
    stated = re.search(rb"(?im)^# *File units *= *([a-z]+)", data[:1000])
    unit_m = UNITS_M.get(unit_named(stated[1].decode()) or "") if stated else None
    return Mesh(
        [(names, triangulated(points, faces)) for names, faces in polygons.items()], unit_m, None, unread
    )


def _ply(path: Path) -> Mesh:
    header, *body = re.split(rb"end_header[ \t]*\r?\n", path.read_bytes(), maxsplit=1)
    if not header.lstrip().startswith(b"ply") or not body:
        raise InputError("is not a PLY file: it has no PLY header")
    check_triangles(sum(map(int, re.findall(rb"element +face +(\d+)", header))))
    take = _ply_values(body[0], header)
    elements: dict[str, dict[str, list[Any]]] = {}
    for block in header.decode("latin-1").split("\nelement ")[1:]:
        name, count = block.split()[:2]
        fields = re.findall(r"^property +(?:list +(\w+) +)?(\w+) +(\S+)", block, re.MULTILINE)
        columns = elements[name] = {field: [] for _, _, field in fields}
        for _ in range(int(count) if fields else 0):
            for counter, kind, field in fields:
                columns[field].append(take(kind, int(take(counter, 1)[0])) if counter else take(kind, 1)[0])
    vertices = np.array([elements["vertex"][axis] for axis in "xyz"], dtype=np.float64).T
    faces = elements.get("face", {})
    polygons = faces.get("vertex_indices") or faces.get("vertex_index") or []
    layers = [
        bytes(map(int, name)).decode("latin-1") for name in elements.get("layer", {}).get("layer_name", ())
    ]
    by_layer = defaultdict(list)
    for polygon, layer in zip(polygons, faces.get("layer_id") or [0] * len(polygons), strict=True):
        by_layer[dict(enumerate(layers)).get(int(layer), "").strip("\0")].append(polygon)
    return Mesh([((name,), triangulated(vertices, group)) for name, group in by_layer.items()])


def _ply_values(body: bytes, header: bytes) -> Callable[[str, int], Sequence[float]]:
    """A function that takes the next few values of a type from the body."""
    words = body.split() if b"format ascii" in header else None
    at = 0
    order = ">" if b"big_endian" in header else "<"

    def take(kind: str, count: int) -> Sequence[float]:
        nonlocal at
        layout = f"{order}{count}{_PLY_TYPES[kind]}"
        start = at
        at = at + (struct.calcsize(layout) if words is None else count)
        if at > len(body if words is None else words):
            raise InputError("ends before all that its header lists")
        return struct.unpack_from(layout, body, start) if words is None else list(map(float, words[start:at]))

    return take


def _collada(path: Path) -> Mesh:
    import collada

    data = path.read_bytes()
    if zipfile.is_zipfile(path):  # pycollada would unpack it, whatever its size.
        raise InputError("is a zip archive; unzip it and name the DAE file in it")
    check_xml(data)
    # Textures and effects are not needed, and are often missing.
    ignored = [collada.common.DaeUnsupportedError, collada.common.DaeBrokenRefError]
    document = collada.Collada(io.BytesIO(data), ignore=ignored)

    in_file = len(document.xmlnode.findall(f".//{document.tag('geometry')}"))
    unread = Counter({"geometries that are no meshes, or are broken": in_file - len(document.geometries)})

    def parts(node: Any, matrix: Floats, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Floats]]:
        if isinstance(node, collada.scene.Node):
            for child in node.children:
                yield from parts(
                    child, matrix @ node.matrix, (node.xmlnode.get("name") or node.id or "", *names)
                )
        elif isinstance(node, collada.scene.GeometryNode):
            materials = {bound.symbol: bound.target.name for bound in node.materials}
            for shape in node.geometry.primitives:
                own = (materials.get(shape.material) or "", *names)
                if isinstance(shape, collada.lineset.LineSet):
                    unread["lines"] += 1
                    continue
                found = list(_with_holes(shape))
                if len(shape):
                    polygons = shape.vertex_index
                    if isinstance(shape, collada.polylist.Polylist):
                        polygons = np.split(polygons, np.cumsum(shape.vcounts)[:-1])
                    found.append(triangulated(shape.vertex.astype(np.float64), polygons))
                yield from ((own, triangles @ matrix[:3, :3].T + matrix[:3, 3]) for triangles in found)
        elif isinstance(node, collada.scene.ControllerNode):
            unread["animated meshes"] += 1

    nodes = document.scene.nodes if document.scene else ()
    check_nesting(
        nodes,
        lambda node: ((n, 1) for n in (nodes if node is nodes else getattr(node, "children", ()))),
        "nodes",
    )
    info = document.assetInfo
    return Mesh(
        bounded(part for node in nodes for part in parts(node, np.eye(4), ())),
        info.unitmeter,
        info.upaxis[0].lower(),
        unread,
    )


def _with_holes(shape: Any) -> Iterator[Floats]:
    """The triangles of a COLLADA primitive's <ph> polygons, which pycollada skips."""
    for polygon in shape.xmlnode.findall("{*}ph"):
        offset, *_, source = shape.sources["VERTEX"][0]
        corners = (np.array(ring.text.split(), dtype=np.int64)[offset :: shape.nindices] for ring in polygon)
        ring, *holes = (source.data[own].astype(np.float64) for own in corners)
        yield _concave(ring, np.cross(ring - ring[0], np.roll(ring, -1, axis=0) - ring[0]).sum(axis=0), holes)


def _gltf(path: Path) -> Mesh:
    scene, unread = load_gltf(path)
    return Mesh(scene_parts(scene), 1.0, "y", unread)


def _stl(path: Path) -> Mesh:
    import trimesh

    with path.open("rb") as file:
        count = int.from_bytes(file.read(84)[80:], "little")
    check_triangles(count * (path.stat().st_size == 84 + 50 * count))  # Only a binary file states it.
    return Mesh([((), triangles) for _, triangles in scene_parts(trimesh.load_scene(path, process=False))])


def scene_parts(scene: Any) -> Parts:
    """The meshes of a trimesh scene, named by material, node and the node's ancestors."""
    parts = []
    count = 0
    for node in scene.graph.nodes_geometry:
        matrix, key = scene.graph[node]
        mesh = scene.geometry[key]
        if hasattr(mesh, "faces"):
            names = [getattr(getattr(mesh.visual, "material", None), "name", None) or ""]
            while node is not None and node != scene.graph.base_frame:
                names.append(str(node))
                node = scene.graph.transforms.parents.get(node)
            check_triangles(count := count + len(mesh.faces))
            parts.append((tuple(names), np.asarray(mesh.triangles) @ matrix[:3, :3].T + matrix[:3, 3]))
    return parts
