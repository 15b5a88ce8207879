"""Turning a library's failure on a damaged file into one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from scenes.errors import InputError


@contextmanager
def parsing(form: str) -> Iterator[None]:
    """Parsers raise whatever they stumble on, so every error inside counts against the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"needs the file {error.filename or error}, which is missing") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"is damaged, or is not {form}: {cause}") from None
