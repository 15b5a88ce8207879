"""Quick refusals of plans that are too big, or that would expand without bound."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from scenes.errors import InputError

MAX_TRIANGLES = 2_000_000
MAX_NESTING = 32
MAX_PARTS = 200_000
MAX_COORDINATE = 1e12  # In any unit.


def check_triangles(count: int) -> None:
    if count > MAX_TRIANGLES:
        raise InputError(f"has more than the limit of {MAX_TRIANGLES:,} triangles; simplify it")


def check_xml(path: Path) -> None:
    """Entities can expand without bound or pull in other files, and no exporter writes them."""
    if b"<!ENTITY" in path.read_bytes().replace(b"\0", b""):
        raise InputError("defines XML entities, which are not read; write them out")


def check_nesting(
    root: Any, members: Callable[[Any], Iterable[tuple[Any, int]]], what: str, limit: int = MAX_PARTS
) -> None:
    """Count what groups within groups would expand to, without doing it. `members` come with their copies."""
    counted: dict[int, tuple[Any, int]] = {}  # Holding on to a node keeps its id its own.

    def count(node: Any, depth: int) -> int:
        if depth > MAX_NESTING:
            raise InputError(f"its {what} hold themselves, or nest past the limit of {MAX_NESTING} deep")
        if id(node) not in counted:
            total = sum(copies * count(member, depth + 1) for member, copies in members(node))
            counted[id(node)] = node, max(total, 1)
        return counted[id(node)][1]

    if count(root, 0) > limit:
        raise InputError(f"its {what} expand to more than the limit of {limit:,} items; export less of it")
