"""3-vectors as tuples, which live in registers."""

import math
from typing import Any

from raytrace.jit import inlined

Vector = tuple[float, float, float]


@inlined
def vector(values: Any) -> Vector:
    return (values[0], values[1], values[2])


@inlined
def column(rows: Any, index: int) -> Vector:
    return (rows[0, index], rows[1, index], rows[2, index])


@inlined
def set_column(rows: Any, index: int, a: Vector) -> None:
    rows[0, index], rows[1, index], rows[2, index] = a


@inlined
def put(values: Any, a: Vector) -> None:
    values[0], values[1], values[2] = a


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    return (a[0] - b[0], a[1] - b[1], a[2] - b[2])


@inlined
def scaled(a: Vector, factor: float) -> Vector:
    return (a[0] * factor, a[1] * factor, a[2] * factor)


@inlined
def along(start: Vector, direction: Vector, amount: float) -> Vector:
    return (
        start[0] + direction[0] * amount,
        start[1] + direction[1] * amount,
        start[2] + direction[2] * amount,
    )


@inlined
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@inlined
def mirrored(direction: Vector, normal: Vector) -> Vector:
    return along(direction, normal, -2.0 * dot(direction, normal))


@inlined
def box_extent(direction: Vector, half_size: Vector) -> float:
    """How far a box extends from its centre along a direction."""
    return (
        abs(direction[0]) * half_size[0] + abs(direction[1]) * half_size[1] + abs(direction[2]) * half_size[2]
    )


@inlined
def smaller(a: float, b: float) -> float:
    """`min` as one instruction."""
    return a if a < b else b


@inlined
def larger(a: float, b: float) -> float:
    return a if a > b else b
