"""The arithmetic that C and Fortran share. Operands already have one type."""

import math
import operator

import numpy as np

from hotloop.foreign.emitter import Emitter
from hotloop.ir import build
from hotloop.ir.nodes import Const, Expr, Op
from hotloop.ir.operations import COMPARISONS, FLOORING
from hotloop.ir.types import BOOL, I32, I64, Type

# Each is correctly rounded, so doing it when compiling changes no bit.
_FLOAT_FOLDS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", *COMPARISONS)},
    "div": operator.truediv,
    "sqrt": np.sqrt,
}
_EXTREMES = {"lt": "min", "le": "min", "gt": "max", "ge": "max"}


def literal(value: float, type: Type) -> Expr:
    with np.errstate(over="ignore"):
        return build.const(float(np.dtype(str(type)).type(value)), type)


def operate(name: str, *args: Expr) -> Expr:
    """Like `build.op`, but it also folds floats and shifts, as constant expressions require."""
    type = args[0].type
    values = [arg.value for arg in args if isinstance(arg, Const)]
    if len(values) == len(args):
        if type.is_float and name in _FLOAT_FOLDS:
            with np.errstate(all="ignore"):
                value = _FLOAT_FOLDS[name](*map(np.dtype(str(type)).type, values))
            return build.const(float(value), BOOL if name in COMPARISONS else type)
        left, right = (build.integer_value(arg) or 0 for arg in (args[0], args[-1]))
        if name in ("shl", "shr") and 0 <= right < type.bits:
            return build.const(left << right if name == "shl" else left >> right, type)
        if name == "not" and type.is_integer:
            return build.const(~left, type)
    return build.op(name, *args)


def converted(value: Expr, type: Type) -> Expr:
    if type == BOOL and value.type != BOOL:
        if isinstance(value, Op) and value.name == "cast" and value.args[0].type == BOOL:
            return value.args[0]
        return operate("ne", value, build.const(0, value.type))
    if isinstance(value, Const) and isinstance(value.value, float):
        if type.is_float:
            return literal(value.value, type)
        if math.isfinite(value.value):
            return build.const(int(value.value), type)
    return build.cast(value, type)


def quotient(b: Emitter, top: Expr, bottom: Expr) -> Expr:
    """Integers round towards zero."""
    if top.type.is_float:
        return operate("div", top, bottom)
    return _division(b, "quotient", top, bottom)


def remainder(b: Emitter, top: Expr, bottom: Expr) -> Expr:
    """It has the sign of `top`."""
    if top.type.is_float:
        return build.op("fmod", top, bottom)
    return _division(b, "remainder", top, bottom)


def check_divisor(b: Emitter, bottom: Expr) -> None:
    b.check(build.op("eq", bottom, 0), "ZeroDivisionError", "integer division by zero")


def _division(b: Emitter, name: str, top: Expr, bottom: Expr) -> Expr:
    bottom = b.share(bottom)
    check_divisor(b, bottom)
    return build.op(name if top.type.is_signed else FLOORING[name], top, bottom)


def rounded(b: Emitter, value: Expr) -> Expr:
    """To the nearest whole number, with halves away from zero."""
    value = b.share(value)
    scalar = np.dtype(str(value.type)).type
    under_half = build.const(float(np.nextafter(scalar(0.5), scalar(0))), value.type)
    return build.op("trunc", build.add(value, build.op("copysign", under_half, value)))


def scaled(b: Emitter, x: Expr, exponent: Expr) -> Expr:
    """`x * 2**exponent`, rounded once: in three steps, of which only the last can be inexact."""
    info, exponent = np.finfo(str(x.type)), build.cast(exponent, I64)
    for _ in range(2):
        exponent = b.share(exponent)
        step = build.select(
            build.op("lt", exponent, info.minexp),
            build.const(info.minexp + info.nmant + 1),
            build.ZERO,
        )
        step = b.share(
            build.select(build.op("ge", exponent, info.maxexp), build.const(info.maxexp - 1), step)
        )
        x, exponent = build.mul(x, _power_of_two(step, x.type)), build.sub(exponent, step)
    last = build.op("min", build.op("max", exponent, info.minexp), info.maxexp - 1)
    return build.mul(x, _power_of_two(last, x.type))


def _power_of_two(exponent: Expr, type: Type) -> Expr:
    info, bits = np.finfo(str(type)), Type("int", type.bits)
    biased = build.cast(build.add(exponent, info.maxexp - 1), bits)
    return build.bitcast(build.op("shl", biased, info.nmant), type)


def binary_exponent(b: Emitter, x: Expr) -> Expr:
    """As `frexp` gives it."""
    info, size = np.finfo(str(x.type)), b.share(build.op("abs", x))
    bits = b.share(build.bitcast(size, Type("uint", x.type.bits)))
    field = b.share(build.cast(build.op("shr", bits, info.nmant), I32))
    length = build.sub(x.type.bits, build.cast(build.op("leading_zeros", bits), I32))
    place = build.select(build.op("eq", field, 0), build.sub(length, info.nmant), field)
    has_one = build.op("and", build.op("gt", size, 0), build.op("lt", size, math.inf))
    return build.select(has_one, build.add(place, info.minexp), build.const(0, I32))


def count_bits(name: str, b: Emitter, value: Expr) -> Expr:
    """`name` is an operation, or "trailing_zeros"."""
    if not value.type.is_integer:
        raise b.refuse("operations on bits need integers")
    bits = b.share(build.cast(value, value.type._replace(kind="uint")))
    if name == "trailing_zeros":
        name, bits = "popcount", build.op("and", operate("not", bits), build.sub(bits, 1))
    return build.cast(build.op(name, bits), I32)


def excess(b: Emitter, x: Expr, y: Expr) -> Expr:
    x, y = b.share(x), b.share(y)
    return build.select(build.op("le", x, y), build.const(0, x.type), operate("sub", x, y))


def choice(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    """A `select`, or the minimum or maximum that it spells."""
    if isinstance(condition, Op) and condition.name in _EXTREMES:
        name, is_strict = _EXTREMES[condition.name], condition.name in ("lt", "gt")
        if condition.args == (if_false, if_true):
            name = "max" if name == "min" else "min"
        if set(condition.args) == {if_true, if_false}:
            if if_true.type.is_integer or is_strict:
                return build.op(name, if_false, if_true)
    return build.select(condition, if_true, if_false)
