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
def look_up(coefficients: Records, table: int, cosine: float) -> tuple[complex, complex, float]:
    """A slab's TE coefficient, its `tm_extra` and the delay that its thickness adds."""
    place = abs(cosine) * (coefficients.shape[1] - 2)
    index = unsigned(min(unsigned(int(place)), unsigned(coefficients.shape[1] - 2)))  # Safe for NaN too
    share = place - int(place)
    below, above = coefficients[unsigned(table), index], coefficients[unsigned(table), index + unsigned(1)]
    return (
        below.te + times(above.te - below.te, share),
        below.tm_extra + times(above.tm_extra - below.tm_extra, share),
        below.delay_s + (above.delay_s - below.delay_s) * share,
    )


@inlined
def scatter(field: Field, te: complex, tm_extra: complex, tilt: tuple[float, float]) -> Field:
    """The field after a slab whose normal has these parts along the field's two vectors.

    They point along the TM direction, and have the length sin θ.
    """
    extra = tm_extra * project(field, tilt[0], tilt[1])
    return te * field[0] + times(extra, tilt[0]), te * field[1] + times(extra, tilt[1])


@inlined
def bound_bin(cosine: float) -> int:
    return unsigned(int(cosine * BOUND_BINS))
