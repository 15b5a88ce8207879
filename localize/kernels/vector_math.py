"""Logarithms and exponentials in plain float32 arithmetic, which vectorises where the library's do not."""

import numpy as np

from raytrace.jit import inlined

f32 = np.float32
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23
_LN_2 = 0.6931471805599453


@inlined
def fast_log(x: f32) -> f32:
    """The natural logarithm of a positive number, within 2e-6, from the series of atanh."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - np.int32(exponent << _MANTISSA_BITS)).view(f32)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    return f32(exponent) * f32(_LN_2) + z * (f32(2) + z * z * (f32(2 / 3) + z * z * f32(2 / 5)))


@inlined
def fast_expm1(x: f32) -> f32:
    """exp(x) - 1 for x from 0 to 20, within 0.2%, by a short series squared six times."""
    small = x * f32(1 / 64)
    excess = small * (f32(1) + small * (f32(1 / 2) + small * (f32(1 / 6) + small * f32(1 / 24))))
    for _ in range(6):
        excess *= excess + f32(2)
    return excess


@inlined
def fast_decay(x: f32) -> f32:
    """exp(-x) for x from 0, within 1% until it is cut to zero at 30."""
    return f32(1) / (f32(1) + fast_expm1(min(x, f32(30)))) if x < f32(30) else f32(0)
