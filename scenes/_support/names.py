"""Users' names, compared and listed."""

import re
import unicodedata

MAX_LISTED = 6


def name_key(name: str) -> str:
    """One spelling for names that differ only in letter case, outer spaces or how accents are encoded."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def column_key(name: str) -> str:
    """As `name_key`, and the same for "Ceiling board", "ceiling-board" and "ceiling_board"."""
    return re.sub(r"[\s-]+", "_", name_key(name))


def listing(names: list[str]) -> str:
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    # A long name is cut to a pattern, which `--material` and `--layers` still match.
    return ", ".join(repr(n if len(n) <= 60 else n[:50] + "*") for n in names[:MAX_LISTED]) + more
