"""Conversions between numbers, with the checks that Python and NumPy make."""

from typing import Any

import numpy as np

from hotloop.frontend.builder import Builder
from hotloop.frontend.values import (
    BOOL_,
    INT64,
    NUMBERS,
    DType,
    Lazy,
    Records,
    Scalar,
    Value,
    View,
    describe,
    ir_type,
    is_constant,
    is_supported,
    like,
    type_of,
)
from hotloop.ir import build
from hotloop.ir.nodes import Const, Expr, Op, Var
from hotloop.ir.types import BOOL, F64, I64, U64
from hotloop.signature import ConstantNeeded

_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def supported(b: Builder, dtype: Any) -> DType:
    """The dtype that `dtype` names, if kernels can compute in it."""
    try:
        result: DType = np.dtype(dtype if is_constant(dtype) else "not a dtype")
    except (TypeError, ValueError):
        raise b.refuse(f"{describe(dtype)} is not a dtype", "Write one like np.float64.") from None
    if not is_supported(result) or not result.isnative:
        hint = "Use bool, an integer type, float32, float64, complex64 or complex128."
        raise b.refuse(f"{result} values are not supported", hint)
    return result


def scalar(b: Builder, value: Value) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if not isinstance(value, NUMBERS):
        if isinstance(value, (View, Lazy)):
            if not value.shape:
                return b.call(np.ndarray.__getitem__, value, ())  # type: ignore[no-any-return]
            hint = "Pick an element, or reduce it with .any(), .all() or .sum()."
            raise b.refuse(f"expected a number, but this is {describe(value)}", hint)
        raise b.refuse(f"expected a number, but this is {describe(value)}")
    dtype, weak = type_of(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        b.fail("OverflowError", f"Python integer {value} does not fit in 64 bits")
    return _literal(value, supported(b, dtype), weak)


def _literal(value: Any, dtype: DType, weak: bool) -> Scalar:
    type = ir_type(dtype, weak)
    if dtype.kind == "c":
        halves = (build.const(float(half), type) for half in (value.real, value.imag))
        return Scalar(dtype, weak, *halves)
    return Scalar(dtype, weak, build.const(float(value) if type.is_float else int(value), type))


def pin(b: Builder, value: Scalar, hint: str = "t") -> Scalar:
    if value.imag is None:
        return Scalar(value.dtype, value.weak, b.pin(value.expr, hint))
    parts = b.pin(value.expr, f"{hint}.real"), b.pin(value.imag, f"{hint}.imag")
    return Scalar(value.dtype, value.weak, *parts)


def cast(b: Builder, value: Value, dtype: DType, weak: bool = False) -> Scalar:
    """Converts as `astype` does, without checks."""
    number = scalar(b, value)
    if number.dtype == dtype and number.weak == weak:
        return number
    if dtype.kind == "b":
        return Scalar(dtype, weak, truth(b, number))
    type = ir_type(dtype, weak)
    parts = []
    for part in number.parts:
        if type.is_float and part.type.kind == "pyint":
            part = build.cast(part, F64)  # Python's integers pass through a double
        if isinstance(part, Const) and type.is_float and type.bits == 32:
            with np.errstate(all="ignore"):
                part = build.const(float(np.array(part.value).astype("f4")), type)
        parts.append(build.cast(part, type))
    if dtype.kind != "c":
        return Scalar(dtype, weak, parts[0])
    return Scalar(dtype, weak, parts[0], parts[1] if parts[1:] else build.const(0, type))


def convert(b: Builder, value: Value, dtype: DType, weak: bool = False) -> Scalar:
    """Converts as NumPy does an operand: a Python number must fit, a NumPy one wraps."""
    if type(value) is int and dtype.kind in "uf" and 2**63 <= abs(value) < 2**1023:
        if dtype.kind == "f":
            return cast(b, float(value), dtype, weak)
        if 0 < value <= np.iinfo(dtype).max:
            return _literal(value, dtype, False)
    value = scalar(b, value)
    return checked(b, value, dtype, weak) if value.weak else cast(b, value, dtype, weak)


def for_store(b: Builder, value: Value, dtype: DType) -> Scalar:
    """Converts as `a[i] = value` does: a signed array checks NumPy's scalars too."""
    if dtype.kind == "i" and isinstance(value, (Scalar, np.generic)):
        if value.dtype.kind != "c":
            return checked(b, scalar(b, value), dtype)
    return convert(b, value, dtype)


def checked(b: Builder, value: Scalar, dtype: DType, weak: bool = False) -> Scalar:
    """Converts as `int()` and `float()` do, and raises unless the result fits."""
    kind = value.dtype.kind
    if kind == "c" and dtype.kind in "iuf":
        b.fail("TypeError", "can't convert complex to a real number")
    if dtype.kind not in "iu" or kind == "b" or np.can_cast(value.dtype, dtype):
        return cast(b, value, dtype, weak)
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    x = b.share(value.expr)
    if kind == "f":
        wide = build.cast(x, F64)
        if not (isinstance(x, Const) and isinstance(x.value, float) and low <= x.value < high):
            fits = build.op("and", build.op("gt", wide, low - 1), build.op("lt", wide, high + 1))
            is_outside: Expr = build.TRUE
            if low == -(2**63):  # one comparison passes every value but the very lowest
                fits = build.op("lt", build.op("abs", wide), high + 1)
                is_outside = build.op("ne", wide, low)
            with b.into([]) as failure:
                b.check(build.op("ne", x, x), "ValueError", "cannot convert float NaN to integer")
                b.check(is_outside, "OverflowError", f"float out of bounds for {dtype}")
            b.emit(list(build.when(negate(fits), failure)))
    else:
        own = np.iinfo(value.dtype)
        tests = [build.op("lt", x, low)] if own.min < low and not b.is_nonnegative(x) else []
        tests += [build.op("gt", x, high)] if own.max > high else []
        shown = () if x.type == U64 else (x,)
        message = f"Python integer {'{} ' * len(shown)}out of bounds for {dtype}"
        b.check(build.any_of(tests), "OverflowError", message, *shown)
    return cast(b, Scalar(value.dtype, value.weak, x), dtype, weak)


def truth(b: Builder, value: Value) -> Expr:
    if isinstance(value, (View, Lazy)) and value.shape:
        return truth(b, b.call(np.ndarray.__bool__, value))
    if isinstance(value, Records):
        return build.op("lt", value.start, value.stop)
    if not isinstance(value, (Scalar, View, Lazy)):
        return build.const(bool(value), BOOL)
    number = scalar(b, value)
    if number.dtype == BOOL_:
        return number.expr
    return build.any_of(build.op("ne", part, 0) for part in number.parts)


def negate(condition: Expr) -> Expr:
    """`not`, pushed into integer comparisons so that the analysis can read them."""
    if isinstance(condition, Op):
        name, args = condition.name, condition.args
        if name == "not":
            return args[0]
        if name in ("and", "or"):
            return build.op("or" if name == "and" else "and", *map(negate, args))
        if name in _OPPOSITES and not args[0].type.is_float:
            return build.op(_OPPOSITES[name], *args)
    return build.op("not", condition)


def index(b: Builder, value: Value) -> Expr:
    """An integer as an `I64`, as `operator.index` takes it."""
    number = scalar(b, value)
    if number.dtype.kind not in "iu" and not (number.weak and number.dtype == BOOL_):
        hint = "Convert it with int(), or divide with //."
        raise b.refuse(f"expected an integer, but this is {describe(value)}", hint)
    if number.expr.type == U64:  # so that a huge one does not pass for a negative one
        return build.cast(build.op("min", number.expr, 2**63 - 1), I64)
    return cast(b, number, INT64).expr


def constant(b: Builder, value: Value, what: str, hint: str = "") -> Value:
    """The Python object for `value`, asking for the values of arguments if that would help."""
    if isinstance(value, (tuple, list)):
        return like(value, [constant(b, item, what) for item in value])
    if not isinstance(value, (Scalar, View, Lazy)):
        return value
    if isinstance(value, Scalar):
        if isinstance(value.expr, Const) and value.imag is None:
            number = value.dtype.type(value.expr.value)
            return number.item() if value.weak else number
        paths = [b.inputs.get(x) if isinstance(x, Var) else None for x in b.leaves(value.expr)]
        if paths and all(paths):
            raise ConstantNeeded(paths[0] or ())
    hint = hint or "Use a literal, an argument or a global."
    raise b.refuse(f"{what} must be known when the kernel is compiled", hint)
