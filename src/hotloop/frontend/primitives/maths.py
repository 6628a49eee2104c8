"""`math`, `cmath`, and the elementwise NumPy functions that are not ufuncs."""

import cmath
import math
from functools import partial, reduce

import numpy as np

from hotloop.frontend import arrays, casts, scalars
from hotloop.frontend.builder import Builder
from hotloop.frontend.registry import intrinsic, primitive
from hotloop.frontend.values import (
    ARRAYS,
    COMPLEX128,
    FLOAT64,
    INT64,
    DType,
    Scalar,
    Value,
    promote,
    python_int,
    type_of,
)
from hotloop.ir import build
from hotloop.ir.types import I64

_SAME_NAME = (
    "sqrt exp exp2 expm1 log2 log10 log1p cbrt sin cos tan sinh cosh tanh asin acos atan atan2 "
    "asinh acosh atanh fabs copysign fmod pow isnan isinf isfinite degrees radians"
)
_COMPLEX = "sqrt exp log10 sin cos tan sinh cosh tanh isnan isinf isfinite"


def _through_ufunc(ufunc: np.ufunc, dtype: DType, b: Builder, *args: Value) -> Scalar:
    if len(args) != ufunc.nin:
        b.fail("TypeError", f"expected {ufunc.nin} arguments, got {len(args)}")
    result = arrays.apply(b, ufunc, [_as(b, arg, dtype) for arg in args])
    return casts.cast(b, result, result.dtype, weak=True)


def _as(b: Builder, value: Value, dtype: DType) -> Scalar:
    if type(value) is int:
        return casts.convert(b, value, dtype)
    return casts.checked(b, casts.scalar(b, value), dtype)


def _special(name: str, b: Builder, x: Value) -> Scalar:
    return Scalar(FLOAT64, True, build.op(name, _as(b, x, FLOAT64).expr))


def _to_integer(name: str, b: Builder, x: Value) -> Scalar:
    number = casts.scalar(b, x)
    if number.dtype.kind == "f":
        number = Scalar(number.dtype, number.weak, build.op(name, number.expr))
    return casts.checked(b, number, INT64, weak=True)


def _log(dtype: DType, b: Builder, x: Value, base: Value = None) -> Scalar:
    logs = [_through_ufunc(np.log, dtype, b, each) for each in (x, base) if each is not None]
    return logs[0] if base is None else _through_ufunc(np.divide, dtype, b, *logs)


for _name in _SAME_NAME.split():
    primitive(getattr(math, _name))(partial(_through_ufunc, getattr(np, _name), FLOAT64))
for _name in _COMPLEX.split():
    primitive(getattr(cmath, _name))(partial(_through_ufunc, getattr(np, _name), COMPLEX128))
for _name in ("erf", "erfc", "gamma", "lgamma"):
    primitive(getattr(math, _name))(partial(_special, _name))
for _name in ("floor", "ceil", "trunc"):
    primitive(getattr(math, _name))(partial(_to_integer, _name))
primitive(math.log)(partial(_log, FLOAT64))
primitive(cmath.log)(partial(_log, COMPLEX128))


@primitive(math.hypot)
def _hypot(b: Builder, *sides: Value) -> Value:
    if len(sides) < 2:
        return _through_ufunc(np.fabs, FLOAT64, b, *sides or (0.0,))
    return reduce(partial(_through_ufunc, np.hypot, FLOAT64, b), sides)


@primitive(round)
def _round(b: Builder, number: Value, ndigits: Value = None) -> Value:
    if ndigits is None:
        return _to_integer("rint", b, number)
    dtype, weak = type_of(casts.scalar(b, number))
    if weak:
        return b.call((round, dtype.kind), number, python_int(casts.index(b, ndigits)))
    return b.call(np.round, number, ndigits)


@intrinsic
def count_ones(b: Builder, x: Scalar) -> Scalar:
    return Scalar(x.dtype, False, build.op("popcount", casts.scalar(b, x).expr))


@intrinsic
def count_bits(b: Builder, x: Scalar) -> Scalar:
    """The length of a `uint64` without its leading zeros."""
    zeros = build.op("leading_zeros", casts.scalar(b, x).expr)
    return Scalar(INT64, False, build.sub(64, build.cast(zeros, I64)))


@primitive(np.where)
def _where(b: Builder, condition: Value, x: Value = None, y: Value = None) -> Value:
    if x is None and y is None:
        return b.call(np.nonzero, condition)
    operands = [arrays.operand(b, value) for value in (condition, x, y)]
    dtype = promote(*map(type_of, operands[1:]))[0]

    def rule(values: list[Value]) -> Scalar:
        sides = (casts.cast(b, value, dtype) for value in values[1:])
        return scalars.select(casts.truth(b, values[0]), *sides)

    if any(isinstance(value, ARRAYS) for value in operands):
        return arrays.elementwise(b, rule, operands, dtype)
    return rule(operands)
