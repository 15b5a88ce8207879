"""One reader per plan format. Each ends in a `Building`.

A reader is any module or package in this folder. It declares:

- `SUFFIXES`, the endings of its files;
- `OPTIONS`, if it takes any of the settings that only some formats have (`layers`, `crop`);
- `parse(path)`, which reads the file, and `build(parsed, draft)`, which repairs what was read and
  ends with `draft.finish`.

Readers are imported to learn their suffixes, so they import slow libraries only when they are used.
"""

import pkgutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from scenes._support.errors import InputError, about, parsing
from scenes._support.limits import MAX_PLAN_BYTES, check_size
from scenes.building.model import Building, Surface
from scenes.repair.draft import Draft
from scenes.settings import Settings

MAX_ADDED_APART_M = 20.0  # An annexe across a yard is nearer.
_SAVE_AS = {
    **dict.fromkeys((".pgm", ".png", ".jpg"), "DXF or, for a robot's map, name its YAML file"),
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
    """Read a plan of any format, and lay the plans of `settings.add` over it."""
    with about(path):
        draft = Draft(settings)
        building = _read(path, draft)
    for added in map(Path, settings.add):
        # These settings describe the first file. One of the same format is likely to share its unit.
        own: dict[str, Any] = {"layers": [], "crop": [], "ceiling_m": building.storey_at(0.0).height_m}
        if added.suffix.lower() != path.suffix.lower():
            own |= {"units": None, "up": None}
        elif added.suffix.lower() == ".dxf":
            own["units"] = str(draft.unit_m)
        with about(added):
            before = building
            building = _read(added, Draft(settings.model_copy(update=own), before, draft.palette))
            _check_overlap(before, building.surfaces[len(before.surfaces) :])
        known = len(before.assumptions)
        notes = before.assumptions + tuple(f"{added.name}: {note}" for note in building.assumptions[known:])
        building = replace(building, assumptions=notes, files=(*before.files, *building.files, added))
    with about(path):
        draft.palette.check_keys()
    return building


def _read(path: Path, draft: Draft) -> Building:
    """What stops the parser counts against the file. A fault in repair does not."""
    reader = reader_for(path)
    check_options(draft.settings, getattr(reader, "OPTIONS", ()))
    with np.errstate(all="ignore"):
        with parsing("a plan"):
            parsed = reader.parse(path)
        try:
            return reader.build(parsed, draft)
        except Exception as error:
            if not isinstance(error, InputError | MemoryError):
                error.add_note(f"{path} was read, but Rayprint failed to repair it. Please report this.")
            raise


def _check_overlap(building: Building, added: Sequence[Surface]) -> None:
    """A plan that lies far from the first one is nearly always in another unit or frame."""
    if added:
        corners_m = np.concatenate([surface.outline_m for surface in added])
        apart_m = np.linalg.norm(corners_m.clip(*building.bounds_m) - corners_m, axis=1).min()
        if apart_m > MAX_ADDED_APART_M:
            raise InputError(
                f"lies {apart_m:.0f} m from the plan that it is added to; draw it in the same frame"
            )
