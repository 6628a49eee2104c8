"""Arithmetic on single numbers: NumPy's ufunc loops, and Python's rules where all are weak."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from hotloop.frontend import casts, registry
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import (
    BOOL_,
    FLOAT64,
    INT64,
    PYTHON_TYPES,
    UINT64,
    DType,
    Scalar,
    Value,
    promote,
    type_of,
)
from hotloop.ir import build, walk
from hotloop.ir.nodes import Const, Expr, Op, Var
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import F64, I64, PYINT, U8, U64

COMPARISONS = {
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"equal": "eq", "not_equal": "ne"},
}
_REAL = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "negative": "neg", "absolute": "abs"},
    **{"minimum": "minimum", "maximum": "maximum", **COMPARISONS},
}
_BITS = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "not"}
_INTEGER = {
    **_REAL,
    **_BITS,
    **{"floor_divide": "floordiv", "remainder": "mod", "left_shift": "shl", "right_shift": "shr"},
    **{"fmin": "minimum", "fmax": "maximum"},
}
_FLOAT = {
    **_REAL,
    **{name: name for name in (*SPECIAL, "sqrt", "floor", "ceil", "trunc", "rint")},
    **{f"arc{name[1:]}": name for name in SPECIAL if name.startswith("a")},
    **{"divide": "div", "fabs": "abs", "copysign": "copysign", "fmod": "fmod"},
    **{"fmin": "fmin", "fmax": "fmax"},
    **{"power": "pow", "float_power": "pow"},
}
_BOOL = {**_BITS, "add": "or", "multiply": "and", "maximum": "or", "minimum": "and"}
_BOOL |= {"fmax": "or", "fmin": "and"}
_OPERATIONS = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT, "c": {}}
_LOGICAL = {"logical_and": "and", "logical_or": "or", "logical_xor": "xor", "logical_not": "not"}
_UNCHANGED = {"positive": "iufc", "conjugate": "iuf", "absolute": "bu"}
_UNCHANGED |= dict.fromkeys(("floor", "ceil", "trunc"), "biu")


def is_costly(ufunc: np.ufunc) -> bool:
    return _FLOAT.get(ufunc.__name__) in (*SPECIAL, "sqrt", "div", "fmod")


@cache
def _resolve(
    ufunc: np.ufunc, types: tuple[tuple[DType, bool], ...], dtype: "DType | None"
) -> tuple[DType, ...]:
    alone = all(weak for _, weak in types)
    given = [PYTHON_TYPES[d.kind] if weak and d != BOOL_ and not alone else d for d, weak in types]
    outputs = (None,) * ufunc.nout
    signature: Any = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    return tuple(ufunc.resolve_dtypes((*given, *outputs), signature=signature))


def loop_types(
    b: Builder, ufunc: np.ufunc, args: Sequence[Value], dtype: "DType | None" = None
) -> tuple[DType, ...]:
    """The dtypes that NumPy computes in: each input's, then each output's."""
    types = tuple(map(type_of, args))
    if ufunc.__name__ in _LOGICAL:
        return (BOOL_,) * (len(args) + 1)
    if ufunc.__name__ in COMPARISONS and all(d.kind in "iu" for d, _ in types):
        # A Python integer is compared by value, even if the other type cannot hold it.
        if not any(map(_fits_type_of, args, reversed(args))):
            types = tuple((d, False) for d, _ in types)
    try:
        found = _resolve(ufunc, types, dtype)
    except TypeError as error:
        b.fail("TypeError", str(error))
    if found[-1] == BOOL_:  # a test gives the same in a wider type
        found = tuple(np.dtype("f") if d.char == "e" else d for d in found)
    if any(d.char == "e" for d in found):
        message = f"np.{ufunc.__name__} of an 8-bit value gives float16, which is not supported"
        raise b.refuse(message, "Convert the argument to float32 first.")
    return tuple(casts.supported(b, d) for d in found)


def _fits_type_of(value: Value, other: Value) -> bool:
    limits = np.iinfo(type_of(other)[0])
    return type(value) is int and limits.min <= value <= limits.max


def apply(b: Builder, ufunc: np.ufunc, args: Sequence[Value], types: Sequence[DType]) -> Scalar:
    """Runs one of NumPy's loops on single numbers."""
    xs = [casts.convert(b, arg, dtype) for arg, dtype in zip(args, types, strict=False)]
    name, kind, result = ufunc.__name__, types[0].kind, types[-1]
    exprs = [x.expr for x in xs]
    if name in _LOGICAL:
        return Scalar(BOOL_, False, build.op(_LOGICAL[name], *exprs))
    if kind in _UNCHANGED.get(name, ""):
        return xs[0]
    if name in COMPARISONS and kind != "c":
        return Scalar(BOOL_, False, _compare(b, COMPARISONS[name], *exprs))
    if name == "power" and isinstance(exprs[1], Const) and kind != "c":
        if (simple := _small_power(b, exprs[0], exprs[1].value)) is not None:
            return Scalar(result, False, simple)
    if name == "power" and kind == "c" and type(args[1]) in (int, float) and args[1] == 2:
        base = casts.pin(b, xs[0])
        return apply(b, np.multiply, [base, base], types)
    if name in _OPERATIONS[kind]:
        return Scalar(result, False, build.op(_OPERATIONS[kind][name], *exprs))
    if kind == "c" and name in ("add", "subtract", "negative"):
        halves = zip(*(x.parts for x in xs), strict=True)
        return Scalar(result, False, *(build.op(_REAL[name], *half) for half in halves))
    found = registry.find((ufunc, kind))
    if found is None:
        hint = "Write it in terms of other functions; docs/language.md lists them."
        raise b.refuse(f"np.{name} of {types[0]} is not supported", hint)
    return casts.cast(b, b.call(found[0], *xs), result)


def _small_power(b: Builder, x: Expr, exponent: object) -> Expr | None:
    if exponent in (1, 2) or exponent == 3 or (exponent == 4 and x.type.is_integer):
        x = b.share(x)
        return build.fold("mul", [x] * int(exponent))
    return build.op("div", 1, x) if exponent == -1 and x.type.is_float else None


def _compare(b: Builder, name: str, x: Expr, y: Expr) -> Expr:
    if x.type.kind == "bool":
        return build.op(name, build.cast(x, U8), build.cast(y, U8))
    if x.type == y.type:
        return build.op(name, x, y)
    x, y = b.share(x), b.share(y)  # int64 against uint64
    signed = x if x.type.is_signed else y
    if_negative = build.op(name, *((-1, 0) if signed is x else (0, -1)))
    unsigned = build.op(name, build.cast(x, U64), build.cast(y, U64))
    return build.select(build.op("lt", signed, 0), if_negative, unsigned)


def operate(b: Builder, ufunc: np.ufunc, args: Sequence[Value]) -> Scalar:
    """An operator on numbers."""
    types = [type_of(arg) for arg in args]
    if not all(weak for _, weak in types):
        return apply(b, ufunc, args, loop_types(b, ufunc, args))
    name = ufunc.__name__
    dtype = promote(*types)[0]
    if dtype == BOOL_ and not (name in _BITS and len(args) == 2):
        dtype = INT64
    if name in ("divide", "floor_divide", "remainder"):
        divisor = args[1] if not isinstance(args[1], Scalar) else casts.pin(b, args[1])
        b.check(casts.negate(casts.truth(b, divisor)), "ZeroDivisionError", "division by zero")
        args = [args[0], divisor]
    if dtype == INT64 and name == "power" and _is_negated(args[1]):
        dtype = FLOAT64
    if dtype == INT64 and name != "divide":
        return _python_integers(b, name, args)
    wide = [
        kind == INT64 and not _fits_a_double(b, x) for x, (kind, _) in zip(args, types, strict=True)
    ]
    if any(wide) and (dtype == INT64 or (dtype == FLOAT64 and name in COMPARISONS)):
        return _beyond_doubles(b, name, args)
    if dtype == INT64:
        dtype = FLOAT64
    if name == "power":
        args = _check_power(b, args, dtype)
    ordered = ("less", "less_equal", "greater", "greater_equal", "floor_divide", "remainder")
    bitwise = name in _BITS or name.endswith("_shift")
    if (dtype.kind == "c" and name in ordered) or (dtype.kind in "fc" and bitwise):
        b.fail("TypeError", f"unsupported operand type: {PYTHON_TYPES[dtype.kind].__name__}")
    result = apply(b, ufunc, args, _resolve(ufunc, ((dtype, False),) * len(args), None))
    return casts.cast(b, result, result.dtype, weak=True)


def _is_negated(exponent: Value) -> bool:
    """As in `2 ** -1` and `10 ** -n`, which are written for the sake of a fraction."""
    if isinstance(exponent, Scalar):
        return isinstance(exponent.expr, Op) and exponent.expr.name == "neg"
    return bool(exponent < 0)


def _fits_a_double(b: Builder, value: Value) -> bool:
    """Whether an integer is a small constant, or a counter or extent give or take one."""
    if not isinstance(value, Scalar):
        return not 2**53 < abs(value) < 2**63
    small = (b.inputs.get(x, ()) is None for x in b.leaves(value.expr) if isinstance(x, Var))
    parts = list(walk.subexpressions(value.expr))
    return all(small) and all(
        (isinstance(x, Var) and x not in b.definitions)
        or (isinstance(x, Op) and x.name in ("cast", "add", "sub"))
        or (isinstance(x, Const) and abs(build.integer_value(x) or 0) < 2**32)
        for x in parts
    )


def _beyond_doubles(b: Builder, name: str, args: Sequence[Value]) -> Scalar:
    """Python divides integers, and compares one with a float, without rounding it first."""
    x, y = (casts.pin(b, casts.scalar(b, arg)) for arg in args)
    if name == "divide":
        operands = tuple(build.cast(side.expr, I64) for side in (x, y))
        return Scalar(FLOAT64, True, Op("ratio", operands, F64))
    test = COMPARISONS[name]
    rounded = [build.cast(side.expr, F64) for side in (x, y)]
    is_beyond = build.op("ge", rounded[0], 2.0**63)
    if_beyond = build.op(test, *((0, 1) if x.dtype == INT64 else (1, 0)))
    whole = build.op(test, build.cast(x.expr, I64), build.cast(y.expr, I64))
    if_tied = build.select(is_beyond, if_beyond, whole)
    result = build.select(build.op("eq", *rounded), if_tied, build.op(test, *rounded))
    return Scalar(BOOL_, True, result)


def _check_power(b: Builder, args: Sequence[Value], dtype: DType) -> Sequence[Value]:
    if isinstance(args[1], (int, float)) and args[1] >= 0:
        return args
    x, y = (casts.pin(b, casts.convert(b, arg, dtype, weak=True)) for arg in args)
    failed = build.op("and", casts.negate(casts.truth(b, x)), build.op("lt", y.expr, 0))
    if not (isinstance(args[0], (int, float)) and args[0]):
        b.check(failed, "ZeroDivisionError", "0.0 cannot be raised to a negative power")
    return [x, y]


def _python_integers(b: Builder, name: str, args: Sequence[Value]) -> Scalar:
    if name == "bitwise_and" and any(type(x) is int and 2**63 <= x < 2**64 for x in args):
        x, y = (
            casts.convert(b, arg, UINT64) if type(arg) is int else casts.cast(b, arg, UINT64)
            for arg in args
        )
        masked = Scalar(UINT64, False, build.op("and", x.expr, y.expr))
        return casts.checked(b, masked, INT64, weak=True)
    xs = [casts.cast(b, arg, INT64, weak=True) for arg in args]
    exprs = [x.expr for x in xs]
    if name in COMPARISONS:
        return Scalar(BOOL_, True, build.op(COMPARISONS[name], *exprs))
    if name == "positive":
        return xs[0]
    if name == "power":
        known = build.integer_value(exprs[1])
        if (simple := _small_power(b, exprs[0], known)) is not None:
            return Scalar(INT64, True, simple)
        base = build.integer_value(exprs[0]) or 0
        is_shift = base > 1 and base.bit_count() == 1
        if is_shift:
            xs[0] = casts.scalar(b, base.bit_length() - 1)
        found = registry.find("power of a power of two" if is_shift else (pow, "i"))
        assert found is not None
        return casts.cast(b, b.call(found[0], *xs), INT64, weak=True)
    if name.endswith("_shift"):
        exprs = [b.share(expr) for expr in exprs]
        if not b.is_nonnegative(exprs[1]):
            b.check(build.op("lt", exprs[1], 0), "ValueError", "negative shift count")
    if name == "left_shift":
        value, count = (build.cast(expr, I64) for expr in exprs)
        shifted = build.op("shl", value, count)
        lost = build.op("ne", build.op("shr", shifted, count), value)
        b.check(lost, "OverflowError", "Python integer does not fit in 64 bits")
        return Scalar(INT64, True, build.cast(shifted, PYINT))
    return Scalar(INT64, True, build.op(_INTEGER[name], *exprs))


def select(condition: Expr, x: Scalar, y: Scalar) -> Scalar:
    """Chooses between two numbers of one type."""
    parts = (build.select(condition, *pair) for pair in zip(x.parts, y.parts, strict=True))
    return Scalar(x.dtype, x.weak, *parts)


def accumulates(b: Builder, target: Expr, value: Expr) -> bool:
    """Whether `target = value` is a step of a reduction that may be regrouped."""
    return is_accumulation(target, value) and (b.math != "exact" or b.frame.source.is_library)


def is_accumulation(target: Expr, value: Expr) -> bool:
    return isinstance(value, Op) and value.name in ("add", "sub", "mul") and value.args[0] == target
