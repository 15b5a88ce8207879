"""What every selectable thing can do: be drawn, fill the panel, and be changed.

A change never alters a design. It returns a new one, or raises and leaves the old. Points in plan are complex
numbers in this package, x + iy in metres, since a move or a turn is then one operation.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from localize.planning.app.design import Design
from localize.planning.app.typed import Field
from scenes._support.arrays import Floats
from scenes._support.errors import InputError

Points = NDArray[np.complex128]

LEAST_SIDE_M = 0.05  # Of a rack or an area. A smaller one is a slip of the mouse.


def as_complex(points_m: ArrayLike) -> Points:
    """From rows of x, y and perhaps z."""
    return np.asarray(points_m, dtype=np.float64)[..., :2] @ np.array([1.0, 1j])


def as_xy(points_m: ArrayLike) -> Floats:
    return np.stack([np.real(np.asarray(points_m)), np.imag(np.asarray(points_m))], axis=-1)


def drawn(points_m: ArrayLike) -> list[Any]:
    """As the page takes them: lists of x and y, to a tenth of a millimetre."""
    return as_xy(points_m).round(4).tolist()


def place_key(kind: str, points_m: ArrayLike) -> str:
    """Names a thing by where it is, so that the name holds in another tab and after a restart."""
    # The odd offset keeps round coordinates off the edge between two millimetres, where noise would decide.
    return f"{kind}:" + ",".join(str(int(value)) for value in np.floor(1e3 * as_xy(points_m).ravel() + 0.437))


def rectangle(first_m: complex, second_m: complex) -> Points:
    """The corners, anticlockwise from the lower left, of the upright rectangle that has these two."""
    left_m, right_m = sorted((first_m.real, second_m.real))
    bottom_m, top_m = sorted((first_m.imag, second_m.imag))
    if min(right_m - left_m, top_m - bottom_m) < LEAST_SIDE_M:
        raise InputError(f"a rectangle must be at least {LEAST_SIDE_M:g} m each way; drag corner to corner")
    return as_complex([(left_m, bottom_m), (right_m, bottom_m), (right_m, top_m), (left_m, top_m)])


class Edit(NamedTuple):
    design: Design
    key: str | None  # Of the thing that was changed or added, as it is now.


class Thing(ABC):
    kind: ClassVar[str]  # Tells the page how to draw it.

    @property
    @abstractmethod
    def key(self) -> str:
        """What tells it from all others on its storey."""

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of its panel."""

    @abstractmethod
    def drawing(self, design: Design) -> dict[str, Any]:
        """What the page needs to draw it, with the `handles` by which it can be reshaped."""

    @abstractmethod
    def fields(self, design: Design) -> list[Field]: ...

    @abstractmethod
    def with_field(self, design: Design, name: str, text: str) -> Edit: ...

    @abstractmethod
    def moved(self, design: Design, step_m: complex) -> Edit: ...

    @abstractmethod
    def reshaped(self, design: Design, handle: int, point_m: complex) -> Edit: ...

    @abstractmethod
    def removed(self, design: Design) -> Design: ...

    def copied(self, design: Design) -> Edit:
        """With another like it alongside."""
        raise InputError("only APs and racks can be copied")
