"""One reader per plan format. Each ends in a `Building`."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from scenes._support.errors import InputError, about, parsing
from scenes._support.limits import MAX_PLAN_BYTES, check_size
from scenes.building.model import Building
from scenes.settings import Settings

NO_LAYERS = "is no DXF, so --layers and --crop do not apply; --material KEY=none leaves parts out"
# Readers load on demand, because their libraries are slow to import.
_READERS = {
    **dict.fromkeys((".geojson", ".json", ".zip"), "geojson.reader"),
    **dict.fromkeys((".obj", ".stl", ".ply", ".gltf", ".glb", ".dae"), "mesh.reader"),
    ".dxf": "dxf.reader",
    ".ifc": "ifc.reader",
    ".ifczip": "ifc.reader",
    ".xml": "mitsuba",
}
_SAVE_AS = {
    **dict.fromkeys((".dwg", ".dgn", ".pdf", ".svg"), "DXF"),
    **dict.fromkeys((".rvt", ".pln"), "IFC"),
    **dict.fromkeys(
        (".skp", ".blend", ".fbx", ".3ds", ".3dm", ".max", ".usdz", ".step", ".stp"), "OBJ or glTF"
    ),
    **dict.fromkeys((".shp", ".gpkg", ".kml", ".osm"), "GeoJSON"),
}


def reader_for(path: Path) -> ModuleType:
    """The module whose `parse(path)` reads the file and whose `build(parsed, settings)` repairs it."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError("no such file")
    if suffix in _SAVE_AS:
        raise InputError(f"{suffix[1:].upper()} files are not read; save it as {_SAVE_AS[suffix]}")
    if suffix not in _READERS:
        raise InputError(f"is not a plan format that is read here ({', '.join(_READERS)})")
    check_size(path.stat().st_size, MAX_PLAN_BYTES)
    with path.open("rb") as file:
        start = file.read(4096)
    if not start.strip():
        raise InputError("is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("is only a Git LFS pointer; fetch the file with git lfs pull")
    return import_module(f"scenes.readers.{_READERS[suffix]}")


def read_building(path: Path, settings: Settings) -> Building:
    with about(path):
        reader = reader_for(path)
        if _READERS[path.suffix.lower()] not in ("dxf.reader", "geojson.reader") and (
            settings.layers or settings.crop
        ):
            raise InputError(NO_LAYERS)
        with parsing("a plan that can be repaired"), np.errstate(all="ignore"):
            building: Building = reader.build(reader.parse(path), settings)
    return building
