"""The arithmetic that C and Fortran share. Operands already have one type."""

import math
import operator

import numpy as np

from hotloop.foreign.emitter import Emitter
from hotloop.ir import build
from hotloop.ir.nodes import Const, Expr, Op
from hotloop.ir.operations import COMPARISONS, FLOORING
from hotloop.ir.types import BOOL, Type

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
