"""The field that an antenna sends in a direction, which by reciprocity is also what it picks up."""

import math

from raytrace.jit import device, inlined
from raytrace.kernels.layout import Record
from raytrace.kernels.slabs import Field, times
from raytrace.kernels.vectors import Vector, along, cross, dot, scaled, vector

_OFF_AXIS = 1e-150  # Gives a ray exactly along the antenna's axis an azimuth.


@device
def _pattern_amplitude(antenna: Record, x: float, y: float, z: float) -> float:
    zenith_deg = math.degrees(math.atan2(math.sqrt(x * x + y * y), z))
    azimuth_deg = math.degrees(math.atan2(y, x)) + 180.0
    row, column = min(int(zenith_deg), 179), min(int(azimuth_deg), 359)
    down, right = zenith_deg - row, azimuth_deg - column
    table = antenna.amplitude
    upper = table[row, column] * (1.0 - right) + table[row, column + 1] * right
    lower = table[row + 1, column] * (1.0 - right) + table[row + 1, column + 1] * right
    return upper * (1.0 - down) + lower * down


@inlined
def radiate(antenna: Record, direction: Vector) -> tuple[Field, Vector, Vector]:
    """The field, relative to the pattern's peak, and the antenna's unit vectors θ and φ that it is along."""
    forward, left = vector(antenna.axes[0]), vector(antenna.axes[1])
    x, y = dot(direction, forward) + _OFF_AXIS, dot(direction, left)
    scale = 1.0 / math.sqrt(x * x + y * y)
    phi = along(scaled(left, x * scale), forward, -y * scale)
    amplitude = 1.0
    if antenna.has_pattern:
        amplitude = _pattern_amplitude(antenna, x, y, dot(direction, vector(antenna.axes[2])))
    return (times(antenna.theta, amplitude), times(antenna.phi, amplitude)), cross(phi, direction), phi
