"""Python's operators, on whatever kinds of value they are given."""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop.frontend import arrays, casts, scalars
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import (
    ARRAYS,
    NUMBERS,
    Sequence,
    Value,
    View,
    describe,
    is_constant,
    is_number,
    python_bool,
    python_int,
    type_of,
)
from hotloop.ir import build
from hotloop.ir.nodes import Expr

OPERATORS: dict[type, tuple[np.ufunc, Callable[..., Any]]] = {
    ast.Add: (np.add, operator.add),
    ast.Sub: (np.subtract, operator.sub),
    ast.Mult: (np.multiply, operator.mul),
    ast.Div: (np.divide, operator.truediv),
    ast.FloorDiv: (np.floor_divide, operator.floordiv),
    ast.Mod: (np.remainder, operator.mod),
    ast.Pow: (np.power, operator.pow),
    ast.MatMult: (np.matmul, operator.matmul),
    ast.LShift: (np.left_shift, operator.lshift),
    ast.RShift: (np.right_shift, operator.rshift),
    ast.BitAnd: (np.bitwise_and, operator.and_),
    ast.BitOr: (np.bitwise_or, operator.or_),
    ast.BitXor: (np.bitwise_xor, operator.xor),
    ast.USub: (np.negative, operator.neg),
    ast.UAdd: (np.positive, operator.pos),
    ast.Invert: (np.invert, operator.invert),
    ast.Lt: (np.less, operator.lt),
    ast.LtE: (np.less_equal, operator.le),
    ast.Gt: (np.greater, operator.gt),
    ast.GtE: (np.greater_equal, operator.ge),
    ast.Eq: (np.equal, operator.eq),
    ast.NotEq: (np.not_equal, operator.ne),
}
LARGEST_FOLDED_EXPONENT = 4096


def kind_of_function(function: object) -> type | None:
    """The operator that a function such as `operator.add` stands for."""
    return next((kind for kind, (_, each) in OPERATORS.items() if each is function), None)


def fold(b: Builder, function: Callable[..., Any], *args: Value, **keywords: Value) -> Value:
    """Lets Python compute with constants now; what it raises, the kernel raises there."""
    try:
        with np.errstate(all="ignore"):
            return function(*args, **keywords)
    except (ArithmeticError, TypeError, ValueError, IndexError) as error:
        builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        b.fail(builtin.__name__, str(error))


def apply(b: Builder, kind: type, *args: Value) -> Value:
    ufunc, function = OPERATORS[kind]
    if all(map(is_number, args)):
        huge = kind in (ast.Pow, ast.LShift) and type(args[1]) is int
        huge = huge and args[1] > LARGEST_FOLDED_EXPONENT
        if all(isinstance(arg, NUMBERS) for arg in args) and not huge:
            return fold(b, function, *args)
        if kind is not ast.MatMult:
            return scalars.operate(b, ufunc, args)
    if kind is ast.MatMult:
        return b.call(ufunc, *args)
    if any(isinstance(arg, ARRAYS) for arg in args):
        if kind is ast.Pow and type(args[1]) is float and args[1] == 0.5:
            if type_of(args[0])[0].kind in "fc":
                return arrays.apply(b, np.sqrt, args[:1])
        return arrays.apply(b, ufunc, args)
    sequences = [isinstance(arg, (tuple, list)) for arg in args]
    if kind is ast.Mult and any(sequences):
        pairs = zip(args, sequences, strict=True)
        return fold(
            b,
            function,
            *(x if s else casts.constant(b, x, "a count", "Use np.full.") for x, s in pairs),
        )
    if all(map(is_constant, args)) or (kind is ast.Add and all(sequences)):
        return fold(b, function, *args)
    if kind in (ast.Eq, ast.NotEq):
        equal: Expr = build.FALSE
        if all(sequences) and len(args[0]) == len(args[1]):
            each = [apply(b, ast.Eq, *pair) for pair in zip(*args, strict=True)]
            equal = build.all_of(casts.truth(b, result) for result in each)
        return python_bool(equal if kind is ast.Eq else casts.negate(equal))
    if (
        kind in (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
        and all(sequences)
        and len(args[0]) == len(args[1]) > 0
    ):
        *leading, last = zip(*arrays.settle(b, args), strict=True)
        holds = casts.truth(b, apply(b, kind, *last))
        for pair in reversed(leading):
            tied, ordered = (casts.truth(b, apply(b, k, *pair)) for k in (ast.Eq, kind))
            holds = build.select(tied, holds, ordered)
        return python_bool(holds)
    operands = " and ".join(map(describe, args))
    raise b.refuse(f"this operator does not apply to {operands}", "Use numbers or arrays.")


def compare(b: Builder, kind: type, x: Value, y: Value) -> Value:
    if kind in (ast.Is, ast.IsNot):
        if isinstance(x, View) and isinstance(y, View) and None not in (x.position, y.position):
            if x.base != y.base or x.position == y.position:
                return (x.position == y.position) == (kind is ast.Is)
        if isinstance(y, bool) and is_number(x) and type_of(x) == type_of(y):
            return apply(b, ast.Eq if kind is ast.Is else ast.NotEq, x, y)
        if not is_constant(x) and not is_constant(y):
            raise b.refuse("`is` needs None or another constant on one side", "Compare with ==.")
        return (x is y) == (kind is ast.Is)
    if kind not in (ast.In, ast.NotIn):
        return apply(b, kind, x, y)
    if isinstance(y, ARRAYS):
        found = casts.truth(b, b.call(np.any, apply(b, ast.Eq, y, x)))
    elif isinstance(y, (tuple, list)):
        x = arrays.settle(b, x)
        found = build.any_of(casts.truth(b, apply(b, ast.Eq, x, item)) for item in y)
    elif isinstance(y, Sequence) and y.item is python_int and type_of(x)[0].kind in "iu":
        at = b.pin(casts.index(b, x))
        found = build.op("and", build.op("le", y.start, at), build.op("lt", at, y.stop))
    elif is_constant(x) and is_constant(y):
        found = casts.truth(b, fold(b, operator.contains, y, x))
    else:
        raise b.refuse(f"`in` does not apply to {describe(y)}", "Compare with the bounds instead.")
    return python_bool(found if kind is ast.In else casts.negate(found))
