"""Saving a design as a site's files, without ever losing what a file held.

A site that the page saved, and that was opened and has not changed on disk since, is replaced at once. Any
other file is replaced only if the user agrees. What was there before this command first wrote to it is copied
to the folder NAME.previous.
"""

import shutil
from dataclasses import replace
from pathlib import Path

from localize.planning.app.design import Design
from localize.planning.app.underlay import read_underlay, underlay_files
from localize.planning.areas import read_areas, write_areas
from localize.planning.expectation import for_planning
from scenes._support.errors import InputError
from scenes._support.files import check_output
from scenes.site.model import BUNDLED, Site
from scenes.site.saving import site_files, write_site

Stamp = tuple[int, int]  # Changes when a file does.


def areas_file(site_file: Path) -> Path:
    return site_file.with_suffix(".areas.csv")


def design_files(site_file: Path) -> tuple[Path, ...]:
    return *site_files(site_file), *underlay_files(site_file), areas_file(site_file)


def read_design(site: Site, page: int = 1) -> Design:
    """A site, with the picture and the marked areas that were saved beside it."""
    if not site.files:
        return Design(for_planning(site))
    source = site.files[0]
    has_areas = source.suffix.lower() == ".toml" and areas_file(source).is_file()
    areas = read_areas(areas_file(source)) if has_areas else ()
    return Design(for_planning(site), read_underlay(source, page), tuple(areas))


def write_design(design: Design, path: Path) -> None:
    """Afterwards, the files of this name hold this design and nothing of an earlier one."""
    write_site(replace(design.site, files=()), path)
    unused = [] if design.site.aps else [site_files(path)[2]]
    if design.underlay:
        design.underlay.save(path)
    else:
        unused += underlay_files(path)
    if design.areas:
        write_areas(design.areas, areas_file(path))
    else:
        unused.append(areas_file(path))
    for file in unused:
        file.unlink(missing_ok=True)


def _stamps(site_file: Path) -> dict[Path, Stamp]:
    stats = {file: file.stat() for file in design_files(site_file) if file.exists()}
    return {file.resolve(): (stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()}


def _is_bundled(path: Path) -> bool:
    return path.resolve().is_relative_to(BUNDLED.resolve())


class Saver:
    """`output` is where Save writes: the one that was given, or else the site file that was opened."""

    def __init__(self, site: Site, output: Path | None) -> None:
        self.output = self.checked(output) if output else None
        self._opened: dict[Path, Stamp] = {}
        self._written: dict[Path, Stamp] = {}
        if site.files and site.files[0].suffix.lower() == ".toml" and not _is_bundled(site.files[0]):
            self.output = self.output or site.files[0]
            self.adopt(site)

    def adopt(self, site: Site) -> None:
        """Take a site's files as the ones being worked on, if they are in the form that Save writes."""
        source, plan, table = site_files(site.files[0])
        if plan in site.files and (table in site.files or not table.exists()):
            self._opened |= _stamps(source)

    @property
    def holds_work(self) -> bool:
        """Whether the output is a file that was opened or saved here."""
        return self.output is not None and self.output.resolve() in self._opened | self._written

    @staticmethod
    def checked(path: Path) -> Path:
        if path.suffix.lower() != ".toml":
            raise InputError(f"{path}: a site's name must end in .toml")
        if _is_bundled(path):
            raise InputError(f"{path}: is part of Rayprint; save in a folder of your own")
        for file in design_files(path):
            check_output(file)
        return path

    def in_the_way(self, path: Path) -> list[Path]:
        """The files that saving here would replace, and that hold something other than this work."""
        ours = (self._opened | self._written).items()
        return [file for file, stamp in _stamps(self.checked(path)).items() if (file, stamp) not in ours]

    def save(self, design: Design, path: Path) -> None:
        if not design.site.building.surfaces:
            raise InputError("draw a wall before saving")
        previous = self.checked(path).with_suffix(".previous")
        for file, stamp in _stamps(path).items():
            if self._written.get(file) != stamp:
                previous.mkdir(exist_ok=True)
                shutil.copy2(file, previous)
        write_design(design, path)
        self._written |= _stamps(path)
        self.output = path
