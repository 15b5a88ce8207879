"""Reading text, and writing a file whole or not at all."""

import io
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from scenes.errors import InputError

PathLike = str | os.PathLike[str]


def check_size(count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"holds more than the limit of {limit / 1e6:g} MB; split it, or export less")


def decode(data: bytes) -> str:
    """Text as editors and spreadsheets save it."""
    matches = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Bytes that are valid UTF-8 are never anything else, but on short files the library's ranking can say so.
    text = next((match for match in matches if "utf_8" in match.could_be_from_charset), matches.best())
    if text is None:
        raise InputError("is not a text file; save it as UTF-8")
    return str(text)


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is one of the inputs."""
    output = Path(path)
    if output.is_dir():
        raise InputError(f"{output}: is a folder; give a file name")
    if not output.parent.is_dir():
        raise InputError(f"{output}: the folder {output.parent} does not exist")
    if output.exists() and any(item and Path(item).exists() and output.samefile(item) for item in inputs):
        raise InputError(f"{output}: is an input of this command; write to another file")


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """A temporary path with the same ending, which replaces `path` only if the block succeeds."""
    check_output(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or a device, such as /dev/stdout, must not be replaced.
        return
    output = Path(path).resolve()
    draft = output.with_name(f".{secrets.token_hex(4)}.{output.name}")
    try:
        yield draft
        draft.replace(output)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)


class PatientFile(io.FileIO):
    """A file that reports a failed write only when its block ends. HDF5 crashes on one, as on a full disk.

    From then on writes stay in memory, because HDF5 also crashes if it cannot read back what it wrote.
    """

    error: OSError | None = None

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self._held: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data).cast("B")
        whole = rest
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        if self.error:
            self._held.append((start, bytes(whole)))
            self.seek(start + len(whole))
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        for offset, data in self._held:
            first, end = max(offset, start), min(offset + len(data), start + len(view))
            if first < end:
                view[first - start : end - start] = data[first - offset : end - offset]
                count = max(count, end - start)
        return count

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error
