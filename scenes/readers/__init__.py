"""One reader per plan format. Each ends in a `Building`.

A reader is any module or package in this folder. It declares:

- `SUFFIXES`, the endings of its files;
- `OPTIONS`, if it takes any of the settings that only some formats have (`layers`, `crop`);
- `parse(path)`, which reads the file, and `build(parsed, settings)`, which repairs what was read.

Readers are imported to learn their suffixes, so they import slow libraries only when they are used.
"""

import pkgutil
from collections.abc import Collection, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from scenes._support.errors import InputError, about, parsing
from scenes._support.limits import MAX_PLAN_BYTES, check_size
from scenes.building.model import Building
from scenes.settings import Settings

_SAVE_AS = {
    **dict.fromkeys((".dwg", ".dgn", ".pdf", ".svg"), "DXF"),
    **dict.fromkeys((".rvt", ".pln"), "IFC"),
    **dict.fromkeys(
        (".skp", ".blend", ".fbx", ".3ds", ".3dm", ".max", ".usdz", ".step", ".stp"), "OBJ or glTF"
    ),
    **dict.fromkeys((".shp", ".gpkg", ".kml", ".osm"), "GeoJSON"),
}


def _readers() -> Iterator[ModuleType]:
    """Packages come first, since they load nothing until they are used."""
    for module in sorted(pkgutil.iter_modules(__path__), key=lambda module: not module.ispkg):
        yield import_module(f"{__name__}.{module.name}")


def reader_for(path: Path) -> ModuleType:
    """The module whose `parse(path)` reads the file and whose `build(parsed, settings)` repairs it."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError("no such file")
    reader = next((reader for reader in _readers() if suffix in reader.SUFFIXES), None)
    if reader is None and suffix in _SAVE_AS:
        raise InputError(f"{suffix[1:].upper()} files are not read; save it as {_SAVE_AS[suffix]}")
    if reader is None:
        known = ", ".join(suffix for reader in _readers() for suffix in reader.SUFFIXES)
        raise InputError(f"is not a plan format that is read here ({known})")
    check_size(path.stat().st_size, MAX_PLAN_BYTES)
    with path.open("rb") as file:
        start = file.read(4096)
    if not start.strip():
        raise InputError("is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("is only a Git LFS pointer; fetch the file with git lfs pull")
    return reader


def check_options(settings: Settings, taken: Collection[str] = ()) -> None:
    """Refuse the settings of another format, which would otherwise be ignored in silence."""
    if any(getattr(settings, name) and name not in taken for name in ("layers", "crop")):
        raise InputError(
            "is no DXF, so --layers and --crop do not apply; --material KEY=none leaves parts out"
        )


def read_building(path: Path, settings: Settings) -> Building:
    """Read any plan. What stops the parser counts against the file; a fault in repair does not."""
    with about(path), np.errstate(all="ignore"):
        reader = reader_for(path)
        check_options(settings, getattr(reader, "OPTIONS", ()))
        with parsing("a plan"):
            parsed = reader.parse(path)
        try:
            return reader.build(parsed, settings)
        except Exception as error:
            if not isinstance(error, InputError | MemoryError):
                error.add_note(f"{path} was read, but Rayprint failed to repair it. Please report this.")
            raise
