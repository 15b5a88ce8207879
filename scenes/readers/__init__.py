"""One reader per plan format. Each ends in a `Building`."""

from importlib import import_module
from pathlib import Path

from scenes.building import Building
from scenes.errors import InputError, about
from scenes.settings import Settings

# Readers load on demand, because their libraries are slow to import.
_READERS = {".geojson": "geojson", ".json": "geojson"}


def read_building(path: Path, settings: Settings) -> Building:
    with about(path):
        if not path.is_file():
            raise InputError("no such file")
        if (name := _READERS.get(path.suffix.lower())) is None:
            raise InputError(f"is not a plan format that is read here ({', '.join(_READERS)})")
        building: Building = import_module(f"scenes.readers.{name}").read(path, settings)
    return building
