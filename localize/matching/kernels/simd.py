"""A run of float32 numbers that compiled code keeps in vector registers, on any processor.

Loops that Numba vectorises by itself keep their sums in memory. The matcher's inner loop then takes 2.0 to
2.2 times as long (benchmarks/simd.py), which is why this file writes LLVM IR. No other file does.
Outside compiled code a vector is a NumPy array, and each function here says in NumPy what it does.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from raytrace.jit import inlined

F = TypeVar("F", bound=Callable[..., Any])
Singles: TypeAlias = NDArray[np.float32]
Vector: TypeAlias = NDArray[Any]
Operand: TypeAlias = Vector | float | np.float32  # A number stands for a vector filled with it.

WIDTH = 32
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("float32 vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _compiled(emit: Callable[..., Any], result: Any = _VECTOR) -> Callable[[F], F]:
    """In compiled code, the function is `emit(builder, *arguments)`: vectors, or pointers to arrays' data."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Array):
                value = builder.bitcast(
                    context.make_array(kind)(context, builder, value).data, _FLOATS.as_pointer()
                )
            elif kind != _VECTOR:
                first = builder.insert_element(
                    _FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0)
                )
                value = builder.shuffle_vector(first, first, _INTS(None))
            arguments.append(value)
        return emit(builder, *arguments)

    def register(function: F) -> F:
        is_operator = function.__module__ != __name__

        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            return result if _VECTOR in (a, b) or not is_operator else None

        type_callable(function)(lambda context: typer)
        shapes = [(_VectorType,), (_VectorType, types.Any), (types.Number, _VectorType)]
        for shape in shapes if is_operator else [(types.VarArg(types.Any),)]:
            lower_builtin(function, *shape)(lower)
        return function

    return register


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, arguments, **options)


for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _compiled(lambda builder, a, b, method=_method: getattr(builder, method)(a, b, flags=["contract"]))(
            _function
        )
_compiled(lambda builder, a: builder.fneg(a))(operator.neg)


@_compiled(lambda builder, row: builder.load(row, align=4))
def load(row: Singles) -> Vector:
    """The first WIDTH numbers of a contiguous array."""
    return row[:WIDTH].copy()


@_compiled(lambda builder, row, a: builder.store(a, row, align=4) and a)
def store(row: Singles, a: Operand) -> Vector:
    row[:WIDTH] = a
    return load(row)


@_compiled(lambda builder, a: a)
def filled(value: Operand) -> Vector:
    return np.full(WIDTH, value, dtype=np.float32)


@_compiled(
    lambda builder, a, b, then, otherwise: builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)
)
def if_greater(a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Vector:
    return np.where(a > b, then, otherwise)


@_compiled(lambda builder, a: _call(builder, "fabs", _FLOATS, a))
def size_of(a: Vector) -> Vector:
    return np.abs(a)


@_compiled(lambda builder, a: _call(builder, "sqrt", _FLOATS, a))
def sqrt(a: Vector) -> Vector:
    return np.sqrt(a)


@_compiled(
    lambda builder, a: _call(
        builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0.0), a, fastmath=["reassoc"]
    ),
    types.float32,
)
def total(a: Vector) -> float:
    return float(a.sum())


@_compiled(
    lambda builder, a: _call(builder, "vector.reduce.fmax", ir.FloatType(), a, fastmath=["nnan"]),
    types.float32,
)
def highest(a: Vector) -> float:
    return float(a.max())


def _emit_exponent(builder: Any, a: Any) -> Any:
    return builder.ashr(
        builder.sub(builder.bitcast(a, _INTS), _INTS([_SQRT_HALF_BITS] * WIDTH)),
        _INTS([_MANTISSA_BITS] * WIDTH),
    )


def _emit_mantissa(builder: Any, a: Any) -> Any:
    exponent_bits = builder.shl(_emit_exponent(builder, a), _INTS([_MANTISSA_BITS] * WIDTH))
    return builder.bitcast(builder.sub(builder.bitcast(a, _INTS), exponent_bits), _FLOATS)


@_compiled(lambda builder, a: builder.sitofp(_emit_exponent(builder, a), _FLOATS))
def _exponent(a: Vector) -> Vector:
    """The nearest power of two."""
    return np.rint(np.log2(a))


@_compiled(_emit_mantissa)
def _mantissa(a: Vector) -> Vector:
    return a / 2.0 ** _exponent(a)


@inlined
def larger(a: Operand, b: Operand) -> Vector:
    return if_greater(a, b, a, b)


@inlined
def smaller(a: Operand, b: Operand) -> Vector:
    return if_greater(b, a, a, b)


@inlined
def log(a: Vector) -> Vector:
    """Of positive numbers, within 2e-6, from the series of atanh."""
    mantissa = _mantissa(a)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    return _exponent(a) * math.log(2.0) + z * (2.0 + z * z * (2 / 3 + z * z * (2 / 5)))


@inlined
def expm1(a: Vector) -> Vector:
    """exp(a) - 1 for a from 0 to 30, within 1%, by a short series squared six times."""
    small = a * (1 / 64)
    excess = small * (1.0 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24))))
    for _ in range(6):
        excess = excess * (excess + 2.0)
    return excess
