"""Unsaved work, kept on disk so that neither Ctrl-C nor a crash loses it.

It goes in the folder NAME.unsaved as an ordinary site, with a note of the command that it belongs to and of
what was on the screen. The same command finds it there when it is run again. Saving removes it.
"""

import contextlib
import itertools
import secrets
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from localize.planning.app.design import Design
from localize.planning.app.saving import design_files, read_design, write_design
from localize.planning.app.view import View
from localize.planning.report import site_name
from scenes._support.files import whole_file
from scenes.site.model import Site, load_site
from scenes.site.saving import site_files

_NOTE = "unsaved.json"
_SITE = "site.toml"


class _Note(BaseModel):
    stamp: str  # New at each writing, so that a command sees when another has taken the folder over.
    sources: list[str]  # What the command read.
    settings: dict[str, Any]  # As they were then, so that a changed flag can be told.
    output: str | None  # Where Save wrote, or would have.
    has_surfaces: bool
    has_aps: bool
    view: View


def _read_note(folder: Path) -> _Note | None:
    try:
        return _Note.model_validate_json((folder / _NOTE).read_bytes())
    except (OSError, ValidationError):
        return None


def _text(path: Path | None) -> str | None:
    return str(path.resolve()) if path else None


class Recovery:
    def __init__(self, site: Site, output: Path | None) -> None:
        self._site = site
        self._sources = [str(file.resolve()) for file in site.files]
        self._settings = {key: repr(value) for key, value in site.settings}
        self._output = output
        self._stamp = ""
        self._lock = threading.Lock()
        self.folder = (output or Path(f"{site_name(site)}.toml")).with_suffix(".unsaved")

    def restore(self) -> tuple[Design, View] | None:
        """The newest work left by this command, or by one that saved to the site which this one opens."""
        notes = (note for home in {self.folder.parent, Path()} for note in home.glob(f"*.unsaved/{_NOTE}"))
        for file in sorted(notes, key=lambda file: -file.stat().st_mtime):
            if (note := _read_note(file.parent)) and self._is_ours(note):
                design = self._read(file.parent, note)
                self.folder = file.parent
                self._stamp = note.stamp
                return design, note.view
        return None

    def _is_ours(self, note: _Note) -> bool:
        if not self._sources or (self._output and _text(self._output) != note.output):
            return False
        return note.sources == self._sources or note.output == self._sources[0]

    def _read(self, folder: Path, note: _Note) -> Design:
        from scenes.site.ap_table import read_access_points

        path, _, table = site_files(folder / _SITE)
        if note.has_surfaces:
            site = load_site(path)
        else:  # A plan with nothing in it cannot be read.
            empty = replace(self._site.building, surfaces=())
            site = Site(
                empty, read_access_points(table) if note.has_aps else (), self._site.settings, (path,)
            )
        # Flags that differ from last time win. Floors and ceilings are added as the opened site adds them.
        given = dict(self._site.settings)
        changes = {key: given[key] for key, text in self._settings.items() if text != note.settings.get(key)}
        changes = changes if note.sources == self._sources else {}
        settings = site.settings.updated(**changes | {"slabs": given["slabs"]})
        design = read_design(replace(site, settings=settings))
        building = replace(site.building, assumptions=self._site.building.assumptions)
        return replace(design, site=replace(design.site, building=building, files=self._site.files))

    def keep(self, design: Design, view: View, output: Path | None) -> None:
        with self._lock:
            names = (f"{self.folder.stem}-{number}.unsaved" for number in itertools.count(2))
            while self.folder.exists() and not self._holds_ours():
                self.folder = self.folder.with_name(next(names))
            self.folder.mkdir(exist_ok=True)
            stamp = secrets.token_hex(8)
            note = _Note(
                stamp=stamp,
                sources=self._sources,
                settings=self._settings,
                output=_text(output),
                has_surfaces=bool(design.site.building.surfaces),
                has_aps=bool(design.site.aps),
                view=view,
            )
            with whole_file(self.folder / _NOTE) as draft:
                write_design(design, self.folder / _SITE)
                draft.write_text(note.model_dump_json(), "utf-8")
            self._stamp = stamp

    def discard(self) -> None:
        with self._lock:
            if self._holds_ours():
                for file in (self.folder / _NOTE, *design_files(self.folder / _SITE)):
                    file.unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # The user has put something else in it.
                    self.folder.rmdir()

    def _holds_ours(self) -> bool:
        note = _read_note(self.folder)
        return note is not None and note.stamp == self._stamp
