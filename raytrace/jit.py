"""Numba's options, in one place.

Compiled code may use functions and constants only from its own folder and the folders below it: those
are the files that its cache watches.
"""

import hashlib
import inspect
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Without reference counting, passing arrays is free and allocating is a compile error.
# Fusing a multiply with an add is the only liberty taken with arithmetic, so NaN and inf still work.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_OPTIONS["no_cfunc_wrapper"] = True  # Nothing calls these from C, and wrappers take time to compile.


_PACKAGES = ("raytrace.", "localize.")
_IS_INTERPRETED = numba.config.DISABLE_JIT  # type: ignore[attr-defined]

# A signed index costs a test for negative values at each use, and keeps loops from using vectors.
unsigned = cast(Callable[[int], int], int if _IS_INTERPRETED else np.uint64)


# Vector instructions turn floats only into 32-bit integers.
narrow = cast(Callable[[float], int], int if _IS_INTERPRETED else np.int32)
double = cast(Callable[[float], float], float if _IS_INTERPRETED else np.float64)
single = cast(Callable[[float], float], np.float32)


def device(function: F) -> F:
    """A building block for kernels. Called from Python, it runs as plain Python."""
    return register_jitable(**_OPTIONS)(function)


def inlined(function: F) -> F:
    """A building block that is always inlined, as it must be inside a loop that is to use vectors."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel(function: F) -> F:
    """An entry point that releases the GIL, cached until a source file that it may use changes."""
    # Numba names its cache files after this, and by itself would watch only the function's own file.
    function.__qualname__ += f"_{source_digest(Path(inspect.getfile(function)).parent)}"
    try:
        return cast(F, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the package nor the home folder can be written, so each run compiles.
        return cast(F, numba.njit(nogil=True, **_OPTIONS)(function))


class _CompileNotice(event.Listener):
    """Explains the wait, the first time that one of our kernels is not in the cache."""

    has_told = False

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        if not self.has_told and dispatcher.py_func.__module__.startswith(_PACKAGES):
            self.has_told = True
            often = "once" if dispatcher.stats.cache_path else "each run, unless NUMBA_CACHE_DIR is writable"
            logging.getLogger("raytrace").warning(
                "Compiling for this processor. It takes up to a minute, %s.", often
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@cache
def source_digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
