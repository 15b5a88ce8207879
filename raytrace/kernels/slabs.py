"""What a slab does to a polarised ray.

A field is two complex amplitudes along two unit vectors across the ray. A reflection mirrors those vectors,
so that reflecting and crossing are the same operation with different tables.
"""

from raytrace.jit import inlined, unsigned
from raytrace.kernels.layout import BOUND_BINS, Records

Field = tuple[complex, complex]


@inlined
def times(value: complex, factor: float) -> complex:
    """Half the work of `value * factor`, for which Numba makes the factor complex first."""
    return complex(value.real * factor, value.imag * factor)


@inlined
def power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@inlined
def project(field: Field, first: float, second: float) -> complex:
    return times(field[0], first) + times(field[1], second)


@inlined
def interact(
    coefficients: Records, table: int, field: Field, normal: tuple[float, float, float]
) -> tuple[Field, float]:
    """The field after a slab, and the delay that its thickness adds.

    `normal` is the slab's, along the field's two vectors and along the ray. Its first two parts point along
    the TM direction and have the length sin θ.
    """
    place = abs(normal[2]) * (coefficients.shape[1] - 2)
    index = unsigned(int(place))
    share = place - int(place)
    below, above = coefficients[unsigned(table), index], coefficients[unsigned(table), unsigned(index + 1)]
    te = below.te + times(above.te - below.te, share)
    extra = (below.tm_extra + times(above.tm_extra - below.tm_extra, share)) * project(
        field, normal[0], normal[1]
    )
    after = (te * field[0] + times(extra, normal[0]), te * field[1] + times(extra, normal[1]))
    return after, below.delay_s + (above.delay_s - below.delay_s) * share


@inlined
def bound_bin(cosine: float) -> int:
    return unsigned(int(cosine * BOUND_BINS))
