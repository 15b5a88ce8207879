"""What a DXF file draws, with blocks exploded and curves flattened. Lengths are in its own unit."""

import codecs
import io
import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import ezdxf.lldxf.encoding
import ezdxf.path
import ezdxf.recover
import numpy as np
import shapely
from ezdxf.enums import InsertUnits
from ezdxf.render.mesh import MeshBuilder
from ezdxf.units import conversion_factor
from scipy.spatial import KDTree

from scenes._support.arrays import Floats
from scenes._support.errors import InputError, parsing
from scenes._support.limits import (
    MAX_COORDINATE,
    MAX_CORNERS,
    MAX_STROKES,
    check_count,
    check_nesting,
    check_triangles,
)
from scenes.geo.shapes import valid
from scenes.readers.mesh.triangles import triangulated
from scenes.repair.labels import OPENINGS, role_in

CURVE_SAG = 0.002  # Of a curve's size: about 10 degrees a segment.
MIN_PLAN_LINES = 20
_PLANS: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()  # By block, for as long as its drawing lives.
_UNREAD_ROLES = ("furniture", "annotation")
_BROKEN = re.compile(
    "dash|hidden|center|phantom|dot|divide|border|acad_iso|verdeckt|strich|mitte|trazo", re.I
)
_CURVES = ("LWPOLYLINE", "POLYLINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE", "SOLID", "TRACE")

logging.getLogger("ezdxf").addHandler(logging.NullHandler())


class Stroke(NamedTuple):
    layer: str
    points: Floats  # (n, 2)
    symbol: int = -1  # Numbers the door or window block that it is part of.
    role: str = ""  # Of that block.
    fill: shapely.Geometry | None = None  # Of a hatch or a solid.
    width: float = 0.0
    span: tuple[float, float] | None = None  # Bottom and top, where it is extruded.
    is_broken: bool = False  # Dashed or dotted.


@dataclass
class Drawing:
    unit_m: float | None = None
    hidden: set[str] = field(default_factory=set)
    strokes: list[Stroke] = field(default_factory=list)
    faces: dict[str, list[Floats]] = field(default_factory=lambda: defaultdict(list))  # Triangles, by layer.
    solids: int = 0
    references: list[str] = field(default_factory=list)  # Other files that it shows.
    placed: tuple[int, int] = (0, 0)  # The triangles and corners that came from blocks.


def _document(path: Path) -> Any:
    data = path.read_bytes()
    if data.startswith(b"AC10"):
        raise InputError("is a DWG file under another name; save it as DXF")
    if data.startswith(b"AutoCAD Binary DXF"):
        return ezdxf.filemanagement.readfile(path)
    # ezdxf takes a padded "LINE " for an unknown entity, and a padded layer for another one.
    data = b"\n".join(map(bytes.strip, data.removeprefix(codecs.BOM_UTF8).strip().splitlines())) + b"\n"
    if b"EOF" not in data[-200:]:
        raise InputError("is not a DXF file, or is cut short")
    try:
        encoding = ezdxf.filemanagement.dxf_stream_info(
            io.TextIOWrapper(io.BytesIO(data), "latin-1")
        ).encoding
        return ezdxf.filemanagement.read(io.TextIOWrapper(io.BytesIO(data), encoding, "replace"))
    except ezdxf.lldxf.const.DXFError:
        return ezdxf.recover.read(io.BytesIO(data))[0]


def read_drawing(path: Path) -> Drawing:
    with parsing("DXF"):
        document = _document(path)
        unit_m = (
            conversion_factor(InsertUnits(document.units), InsertUnits.Meters) if document.units else None
        )
        hidden = {
            _decoded(layer.dxf.name) for layer in document.layers if layer.is_off() or layer.is_frozen()
        }
        check_nesting(document.modelspace(), _members, "blocks", MAX_STROKES)
        blocks = (insert.block() for insert in document.modelspace().query("INSERT"))
        references = {
            b.block.dxf.xref_path or b.name
            for b in blocks
            if b is not None and b.block.is_xref and not len(b)
        }
        return _collect(
            Drawing(unit_m, hidden, references=sorted(references)),
            document.modelspace(),
            {},
            _Layers(document),
        )


def _decoded(name: str) -> str:
    r"""Files before 2007 write what their code page lacks as \U+5899."""
    return ezdxf.lldxf.encoding.decode_dxf_unicode(name)


class _Layers(dict[str, tuple[str, str, bool]]):
    """By any spelling of a layer's name: its own, its line type, and whether it is frozen."""

    def __init__(self, document: Any) -> None:
        self.table = document.layers

    def __missing__(self, name: str) -> tuple[str, str, bool]:
        if name not in self.table:
            return self.setdefault(name, (_decoded(name), "", False))
        layer = self.table.get(name)
        return self.setdefault(name, (_decoded(layer.dxf.name), layer.dxf.linetype, layer.is_frozen()))


def _role(insert: Any) -> str:
    role = role_in(_decoded(insert.dxf.name)) or role_in(_decoded(insert.dxf.layer))
    return "" if role and _is_a_plan(insert.block()) else role


def _is_a_plan(block: Any) -> bool:
    """A whole floor may be one block, under any name and on whichever layer was current."""
    if block not in _PLANS:
        drawn = (entity for entity in block if entity.dxftype() in ("LINE", "LWPOLYLINE"))
        walls = (entity for entity in drawn if role_in(_decoded(entity.dxf.layer)) in ("wall", "exterior"))
        _PLANS[block] = sum(1 if e.dxftype() == "LINE" else len(e) for e in walls) >= MIN_PLAN_LINES
    return _PLANS[block]


def _members(layout: Any) -> Iterator[tuple[Any, int]]:
    for entity in layout:
        if entity.dxftype() != "INSERT" or entity.block() is None:
            yield (), 1
        elif _role(entity) not in _UNREAD_ROLES:
            yield entity.block(), entity.mcount


def _collect(
    drawing: Drawing, entities: Iterable[Any], blocks: dict[str, Drawing], layers: _Layers
) -> Drawing:
    """Each block is read once, into `blocks`, and then placed as often as it is inserted."""
    for entity in entities:
        kind = entity.dxftype()
        if not entity.is_supported_dxf_attrib("layer") or entity.dxf.invisible:
            continue
        layer, linetype, is_frozen = layers[entity.dxf.layer]
        if kind == "INSERT" and entity.block() is not None:
            name = entity.dxf.name
            if (role := _role(entity)) in _UNREAD_ROLES or (is_frozen and layer != "0"):
                continue
            if name not in blocks:
                blocks[name] = _collect(Drawing(), entity.block(), blocks, layers)
            block = blocks[name]
            triangles = drawing.placed[0] + entity.mcount * sum(
                len(part) for parts in block.faces.values() for part in parts
            )
            corners = drawing.placed[1] + entity.mcount * sum(len(stroke.points) for stroke in block.strokes)
            check_triangles(triangles)
            check_count(corners, MAX_CORNERS, "corners in its blocks")
            drawing.placed = triangles, corners
            for insert in entity.multi_insert() if entity.mcount > 1 else [entity]:
                _place(drawing, block, np.array(list(insert.matrix44())).reshape(4, 4), layer, role)
        elif kind == "MLINE":
            lines = (line for line in entity.virtual_entities() if line.dxftype() == "LINE")
            drawing.strokes += [stroke for line in lines for stroke in _strokes(line, layer)]
        elif kind in ("3DSOLID", "BODY", "REGION"):
            drawing.solids += 1
        elif kind == "3DFACE":
            ring = np.array(entity.wcs_vertices())
            drawing.faces[layer].append(triangulated(ring, [range(len(ring))]))
        elif kind == "MESH" or (kind == "POLYLINE" and (entity.is_poly_face_mesh or entity.is_polygon_mesh)):
            mesh = MeshBuilder.from_mesh(entity) if kind == "MESH" else MeshBuilder.from_polyface(entity)
            drawing.faces[layer].append(triangulated(np.array(mesh.vertices).reshape(-1, 3), mesh.faces))
        elif kind in ("HATCH", "MPOLYGON"):
            entity.paths.paths = list(filter(_is_a_loop, entity.paths))
            rings = [_flattened(path)[:, :2] for path in ezdxf.path.from_hatch(entity) if len(path)]
            if (fill := _even_odd(rings)).area:
                drawing.strokes.append(Stroke(layer, np.concatenate(rings), fill=fill))
        elif kind == "LINE" or kind in _CURVES:
            own = entity.dxf.linetype
            is_broken = bool(_BROKEN.search(linetype if own.upper() == "BYLAYER" else own))
            drawing.strokes += [stroke._replace(is_broken=is_broken) for stroke in _strokes(entity, layer)]
    return drawing


def _place(drawing: Drawing, block: Drawing, matrix: Floats, layer: str, role: str) -> None:
    """What a block has on layer 0 takes the layer of its insert. The matrix acts on row vectors."""

    def moved(points: Floats) -> Floats:
        return points @ matrix[:2, :2] + matrix[3, :2]

    first, scale = len(drawing.strokes), float(np.sqrt(abs(np.linalg.det(matrix[:2, :2]))))
    for stroke in block.strokes:
        symbol = (
            (first + stroke.symbol, stroke.role)
            if stroke.role
            else (first, role)
            if role in OPENINGS
            else (-1, "")
        )
        span = stroke.span and sorted(z * matrix[2, 2] + matrix[3, 2] for z in stroke.span)
        fill = stroke.fill and shapely.transform(stroke.fill, moved)
        own = layer if stroke.layer == "0" else stroke.layer
        drawing.strokes.append(
            Stroke(
                own,
                moved(stroke.points),
                *symbol,
                fill,
                stroke.width * scale,
                (span[0], span[1]) if span else None,
                stroke.is_broken,
            )
        )
    for own, parts in block.faces.items():
        placed = np.concatenate(parts) @ matrix[:3, :3] + matrix[3, :3]
        drawing.faces[layer if own == "0" else own].append(placed)
    drawing.solids += block.solids


def _is_a_loop(boundary: Any) -> bool:
    """Editing leaves stray edges in hatches, which would be joined up across the plan."""
    if not getattr(boundary, "edges", None) or any(edge.type.name != "LINE" for edge in boundary.edges):
        return True
    ends = np.array([[*edge.start, *edge.end] for edge in boundary.edges]).reshape(-1, 2)
    gaps = KDTree(ends).query(ends, k=[2])[0][:, 0]
    starts_to_ends = np.linalg.norm(ends[::2] - ends[1::2], axis=1)
    return bool((gaps >= 0.5 * starts_to_ends.repeat(2).clip(min=1e-9)).sum() <= 2)


def _flattened(path: Any) -> Floats:
    if not path.has_curves:
        return np.array([vertex.xyz for vertex in path.control_vertices()])
    # Each curve by its own size, since one polyline may hold a wall's sweep and a rounded corner.
    points = [path.start.xyz]
    for command in path.commands():
        piece = ezdxf.path.Path(points[-1])
        piece.append_path_element(command)
        sag = CURVE_SAG * 2.0 * max(piece.start.distance(piece.end), 1e-12)
        points += [vertex.xyz for vertex in piece.flattening(sag, segments=2)][1:]
    return np.array(points)


def _even_odd(rings: list[Floats]) -> shapely.Geometry:
    fill = shapely.Polygon()
    for ring in rings:
        if len(ring) > 3 and np.isfinite(ring).all():
            area = valid(shapely.Polygon(ring))
            fill = fill.symmetric_difference(area)
    return fill


def _strokes(entity: Any, layer: str) -> list[Stroke]:
    kind = entity.dxftype()
    if kind == "LINE":
        points = np.array([entity.dxf.start.xyz, entity.dxf.end.xyz])
    else:
        points = _flattened(ezdxf.path.make_path(entity))
    if len(points) < 2:
        return []
    if not (np.abs(points) < MAX_COORDINATE).all():
        raise InputError(f"the {kind} with handle {entity.dxf.handle} on layer {layer!r} is not finite")
    width = 0.0
    if kind == "LWPOLYLINE":
        width = entity.dxf.const_width or min(min(point[2:4]) for point in entity)
    elif kind == "POLYLINE":
        width = entity.dxf.default_start_width
    rise = entity.dxf.get("thickness", 0.0) if entity.is_supported_dxf_attrib("thickness") else 0.0
    ends = (
        sorted((float(points[0, 2]), float(points[0, 2] + rise * entity.dxf.extrusion.z))) if rise else None
    )
    fill = _even_odd([points[:, :2]]) if kind in ("SOLID", "TRACE") else None
    return [Stroke(layer, points[:, :2], -1, "", fill, float(width), (ends[0], ends[1]) if ends else None)]
