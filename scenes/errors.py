"""The error for input that the user can correct."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one line that names the file, the item and the rule."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put a file or an item in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """Parsers raise whatever they stumble on, so every error inside counts against the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"needs the file {error.filename or error}, which is missing") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"is not {form}, or is damaged: {cause}") from None


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not known, with the nearest known one or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(name.casefold(), names, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {nearest[0]!r}?")
    return InputError(f"unknown {what} {name!r}; choose from {', '.join(names)}")
