"""Constructors for expressions. They fold integer constants and never change a float's value."""

import math
import operator
import struct
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from hotloop.ir.nodes import Body, Const, Expr, If, Load, Op
from hotloop.ir.operations import COMPARISONS, OVERFLOWING
from hotloop.ir.types import BOOL, I64, Type

Operand = Expr | int | float


def const(value: int | float | tuple[int, ...], type: Type = I64) -> Const:
    """A literal of `type`, rounded or wrapped to fit."""
    if isinstance(value, tuple):
        return Const(value, type, False)
    if type.is_float:
        number = struct.unpack("f", struct.pack("f", value))[0] if type.bits == 32 else float(value)
        return Const(number, type, math.copysign(1, number) < 0)
    if type.kind == "bool":
        return Const(int(bool(value)), type, False)
    half = 1 << (type.bits - 1) if type.is_signed else 0
    return Const((int(value) + half) % (1 << type.bits) - half, type, False)


TRUE, FALSE = const(1, BOOL), const(0, BOOL)
ZERO, ONE = const(0), const(1)


def quotient(top: int, bottom: int) -> int:
    """Rounded towards zero."""
    return abs(top) // abs(bottom) * (1 if (top < 0) == (bottom < 0) else -1) if bottom else 0


_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor")},
    **{name: getattr(operator, name) for name in COMPARISONS},
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda a, b: a << b if 0 <= b < 64 else 0,
    "shr": lambda a, b: a >> (b if 0 <= b < 64 else 64),
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "quotient": quotient,
    "remainder": lambda a, b: a - b * quotient(a, b) if b else 0,
    "min": min,
    "max": max,
    "minimum": min,
    "maximum": max,
}
_RIGHT_IDENTITY = {
    **dict.fromkeys(("add", "sub", "or", "xor", "shl", "shr"), 0),
    **dict.fromkeys(("mul", "floordiv", "quotient"), 1),
}


def integer_value(expr: Expr) -> int | None:
    """The value of an integer or bool constant."""
    return expr.value if isinstance(expr, Const) and isinstance(expr.value, int) else None


def op(name: str, *operands: Operand) -> Expr:
    """An operation on arguments of one type. Python numbers take that type, or else `I64`."""
    shared = next((x.type for x in operands if isinstance(x, tuple)), I64)
    args = tuple(x if isinstance(x, tuple) else const(x, shared) for x in operands)
    result = BOOL.vector(shared.lanes) if name in COMPARISONS else shared
    if shared.is_float:
        return Op(name, args, result)
    return _fold(name, args, result) or Op(name, args, result)


def _fold(name: str, args: tuple[Expr, ...], result: Type) -> Expr | None:
    values = [integer_value(arg) for arg in args]
    if None not in values and name in _FOLDS:
        value = _FOLDS[name](*values)
        folded = const(value, result)
        return None if result.kind == "pyint" and folded.value != value else folded
    if name == "not" and result.kind == "bool" and values[0] is not None:
        return const(not values[0], result)
    if name in _RIGHT_IDENTITY and values[1] == _RIGHT_IDENTITY[name]:
        return args[0]
    if name in ("add", "mul", "or", "xor") and values[0] == _RIGHT_IDENTITY[name]:
        return args[1]
    if name in ("min", "max") and args[0] == args[1]:
        return args[0]
    if name in ("and", "or") and result.kind == "bool":
        neutral = int(name == "and")
        for value, other in zip(values, reversed(args), strict=True):
            if value == neutral:
                return other
            if value is not None and not may_raise(other):
                return const(value, result)
    return None


def may_raise(expr: Expr) -> bool:
    """Whether evaluating `expr` can end in an exception."""
    if isinstance(expr, Op):
        return is_checked(expr) or any(map(may_raise, expr.args))
    return isinstance(expr, Load) and any(map(may_raise, expr.indices))


def is_checked(expr: Expr) -> bool:
    """Whether it is an operation that can itself raise."""
    return isinstance(expr, Op) and (
        expr.name == "index" or (expr.type.kind == "pyint" and expr.name in OVERFLOWING)
    )


def add(a: Operand, b: Operand) -> Expr:
    return op("add", a, b)


def sub(a: Operand, b: Operand) -> Expr:
    return op("sub", a, b)


def mul(a: Operand, b: Operand) -> Expr:
    return op("mul", a, b)


def ceil_div(a: Operand, b: Operand) -> Expr:
    return op("floordiv", add(a, sub(b, 1)), b)


def round_up(a: Operand, multiple: int) -> Expr:
    return mul(ceil_div(a, multiple), multiple)


def fold(name: str, operands: Iterable[Expr]) -> Expr:
    """Combines one or more operands from the left."""
    return reduce(lambda a, b: op(name, a, b), operands)


def all_of(conditions: Iterable[Expr]) -> Expr:
    return fold("and", list(dict.fromkeys(conditions)) or [TRUE])


def any_of(conditions: Iterable[Expr]) -> Expr:
    return fold("or", list(dict.fromkeys(conditions)) or [FALSE])


def select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    known = integer_value(condition)
    if known is not None and not may_raise(if_false if known else if_true):
        return if_true if known else if_false
    return Op("select", (condition, if_true, if_false), if_true.type)


def cast(value: Expr, type: Type) -> Expr:
    if value.type == type:
        return value
    known = integer_value(value)
    # A wide integer would be rounded twice on its way to float32.
    if known is not None and (not type.is_float or abs(known) <= 2**53):
        return const(known, type)
    if isinstance(value, Const) and isinstance(value.value, float) and type.is_float:
        return const(value.value, type)
    if isinstance(value, Op) and value.name == "cast":
        inner = value.args[0]
        if inner.type == type and type.is_integer and value.type.is_integer:
            if value.type.bits >= type.bits:
                return inner
    return Op("cast", (value,), type)


def bitcast(value: Expr, type: Type) -> Expr:
    return value if value.type == type else Op("bitcast", (value,), type)


def checked_index(index: Expr, size: Expr, axis: int) -> Expr:
    """Python's subscript rule for an `I64` index."""
    return Op("index", (index, size, const(axis)), I64)


def strict_index(index: Expr, size: Expr, axis: int) -> Expr:
    """The subscript rule of loaded C and Fortran: an index below zero is out of range."""
    known, limit = integer_value(index), integer_value(size)
    if known is not None and limit is not None and 0 <= known < limit:
        return index
    return checked_index(index, size, ~axis)


def unchecked(index: Expr) -> Expr:
    """A subscript as it is before its check, if it has one."""
    return index.args[0] if isinstance(index, Op) and index.name == "index" else index


def uncast(expr: Expr) -> Expr:
    """Without the casts between kinds of 64-bit signed integer."""
    inner = expr.args[0] if isinstance(expr, Op) and expr.name == "cast" else None
    keeps = inner and all(each.type.is_signed and each.type.bits == 64 for each in (expr, inner))
    return uncast(inner) if inner and keeps else expr


def may_wrap(check: Op) -> bool:
    """Whether an `index` operation counts a negative index from the end."""
    return (integer_value(check.args[2]) or 0) >= 0


def offset(pointer: Expr, distance_bytes: Expr) -> Expr:
    return (
        pointer if distance_bytes == ZERO else Op("offset", (pointer, distance_bytes), pointer.type)
    )


def splat(value: Expr, lanes: int) -> Expr:
    """`value` in every lane; one that has that many lanes already is returned as it is."""
    if value.type.lanes == lanes:
        return value
    if isinstance(value, Const):
        return value._replace(type=value.type.vector(lanes))
    return Op("splat", (value,), value.type.vector(lanes))


def shuffle(a: Expr, b: Expr, lanes: Iterable[int]) -> Expr:
    picked = tuple(lanes)
    return Op("shuffle", (a, b, const(picked, I64.vector(len(picked)))), a.type.vector(len(picked)))


def rebuild(node: Op, args: tuple[Expr, ...]) -> Expr:
    """`node` with other arguments of the same types, folded again."""
    if node.name == "select":
        return select(*args)
    if node.name == "cast":
        return cast(args[0], node.type)
    if node.name in _FOLDS or node.name == "not":
        return op(node.name, *args)
    return Op(node.name, args, node.type)


def when(condition: Expr, then: Body, otherwise: Body = ()) -> Body:
    """An `If`, or the branch taken where the condition is a constant."""
    known = integer_value(condition)
    if known is not None:
        return then if known else otherwise
    return (If(condition, then, otherwise),)
