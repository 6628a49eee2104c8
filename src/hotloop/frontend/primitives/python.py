"""Python's built-in functions, and the attributes that every kernel reads."""

import ast
from functools import reduce
from typing import Any

import numpy as np

from hotloop.captures import leaves
from hotloop.frontend import arrays, casts, iteration, joins, operators, scalars, subscripts
from hotloop.frontend.builder import Builder
from hotloop.frontend.registry import primitive
from hotloop.frontend.values import (
    ARRAYS,
    COMPLEX128,
    FLOAT64,
    INT64,
    NUMBERS,
    PYTHON_TYPES,
    Records,
    Scalar,
    Sequence,
    Value,
    describe,
    is_constant,
    is_number,
    promote,
    python_bool,
    python_int,
    type_of,
)
from hotloop.ir import build
from hotloop.ir.build import ONE, ZERO
from hotloop.ir.nodes import Expr
from hotloop.signature import Compound


@primitive(range)
def _range(b: Builder, first: Value, stop: Value = None, step: Value = 1) -> Sequence:
    bounds = (0, first, step) if stop is None else (first, stop, step)
    return iteration.count(b, *(casts.index(b, bound) for bound in bounds))


@primitive(len)
def _len(b: Builder, value: Value) -> Value:
    if isinstance(value, (tuple, list, str)):
        return len(value)
    if isinstance(value, ARRAYS) and value.shape:
        return _shape(b, value)[0]
    if isinstance(value, Sequence):
        return python_int(iteration.length(value))
    b.fail("TypeError", f"{describe(value)} has no len()")


@primitive(np.ndarray.shape, np.shape)
def _shape(b: Builder, a: Value) -> Value:
    a = arrays.with_errors_raised(b, arrays.operand(b, a))
    return tuple(map(python_int, arrays.shape_of(a)))


@primitive(np.ndarray.ndim, np.ndim)
def _ndim(b: Builder, a: Value) -> int:
    return len(_shape(b, a))


@primitive(np.ndarray.size, np.size)
def _size(b: Builder, a: Value, axis: Value = None) -> Value:
    shape = _shape(b, a)
    if axis is not None:
        return subscripts.get(b, shape, axis)
    return reduce(lambda x, y: operators.apply(b, ast.Mult, x, y), shape, 1)


@primitive(np.ndarray.dtype)
def _dtype(b: Builder, a: Value) -> Value:
    return type_of(a)[0]


@primitive(enumerate)
def _enumerate(b: Builder, iterable: Value, start: Value = 0) -> Value:
    start = arrays.settle(b, start)
    if isinstance(iterable, (tuple, list)):
        return [(operators.apply(b, ast.Add, start, n), x) for n, x in enumerate(iterable)]
    walked = iteration.sequence(b, iterable)

    def item(n: Expr) -> Value:
        position = python_int(build.sub(n, walked.start))
        return operators.apply(
            b, ast.Add, position, python_int(casts.index(b, start))
        ), walked.item(n)

    return Sequence(walked.start, walked.stop, item)


@primitive(zip)
def _zip(b: Builder, *iterables: Value, strict: Value = False) -> Value:
    if all(isinstance(x, (tuple, list)) for x in iterables):
        return operators.fold(b, lambda: list(zip(*iterables, strict=bool(strict))))
    walked = [iteration.sequence(b, x) for x in iterables]
    sizes = [x.stop if x.start == ZERO else iteration.length(x) for x in walked]
    uneven = build.any_of(arrays.differ(size, sizes[0]) for size in sizes)
    failed = build.op("and", casts.truth(b, strict), uneven)
    b.check(failed, "ValueError", "zip() arguments differ in length")
    shortest = build.fold("min", sizes)
    return Sequence(ZERO, shortest, lambda n: tuple(x.item(build.add(x.start, n)) for x in walked))


@primitive(reversed)
def _reversed(b: Builder, iterable: Value) -> Value:
    if isinstance(iterable, (tuple, list)):
        return list(reversed(iterable))
    walked = iteration.sequence(b, iterable)
    last = build.sub(walked.stop, ONE)
    return Sequence(ZERO, iteration.length(walked), lambda n: walked.item(build.sub(last, n)))


@primitive(np.ndindex)
def _ndindex(b: Builder, *shape: Value) -> Sequence:
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    sizes = [b.pin(casts.index(b, size)) for size in given]
    negative = build.any_of(build.op("lt", size, 0) for size in sizes)
    b.check(negative, "ValueError", "negative dimensions are not allowed")

    def item(n: Expr) -> Value:
        indices = []
        for size in reversed(sizes):
            indices.append(python_int(build.op("mod", n, size)))
            n = build.op("floordiv", n, size)
        return tuple(reversed(indices))

    return Sequence(ZERO, build.fold("mul", [ONE, *sizes]), item)


@primitive(tuple)
def _tuple(b: Builder, iterable: Value = ()) -> Value:
    return tuple(iteration.items(b, iterable))


@primitive(list)
def _list(b: Builder, iterable: Value = ()) -> Value:
    return iteration.items(b, iterable)


@primitive(slice)
def _slice(b: Builder, *bounds: Value) -> Value:
    return operators.fold(b, slice, *bounds)


@primitive(type)
def _type(b: Builder, value: Value) -> type:
    if isinstance(value, Records):
        raise b.refuse("type() of a Ragged is not supported", "Use isinstance().")
    if isinstance(value, Scalar):
        return PYTHON_TYPES[value.dtype.kind] if value.weak else value.dtype.type
    return np.ndarray if isinstance(value, ARRAYS) else type(value)


@primitive(isinstance)
def _isinstance(b: Builder, value: Value, kinds: Value) -> Value:
    if isinstance(value, Records):
        listed: Any = leaves(kinds)
        return any(issubclass(kind, Compound) or kind is object for kind in listed)
    return operators.fold(b, issubclass, _type(b, value), kinds)


@primitive(bool)
def _bool(b: Builder, value: Value = False) -> Value:
    return python_bool(casts.truth(b, value))


@primitive(int)
def _int(b: Builder, value: Value = 0) -> Value:
    if is_constant(value):
        return operators.fold(b, int, value)
    return casts.checked(b, casts.scalar(b, value), INT64, weak=True)


@primitive(float)
def _float(b: Builder, value: Value = 0.0) -> Value:
    if is_constant(value):
        return operators.fold(b, float, value)
    return casts.checked(b, casts.scalar(b, value), FLOAT64, weak=True)


@primitive(complex)
def _complex(b: Builder, real: Value = 0, imag: Value = None) -> Value:
    if imag is None:
        return casts.cast(b, real, COMPLEX128, weak=True)
    x, y = (casts.cast(b, part, COMPLEX128, weak=True) for part in (real, imag))
    first, second = x.parts[0], y.parts[0]
    if type_of(imag)[0].kind == "c":
        first = build.sub(first, y.parts[1])
    if type_of(real)[0].kind == "c":
        second = build.add(second, x.parts[1])
    return Scalar(COMPLEX128, True, first, second)


@primitive(np.generic)
def _numpy_scalar(b: Builder, kind: Any, value: Value = 0) -> Value:
    """A call to a type such as `np.float32`."""
    dtype = casts.supported(b, kind)
    if isinstance(value, (*NUMBERS, str)):
        return operators.fold(b, kind, value)
    if is_number(value):
        return casts.convert(b, value, dtype)
    return b.call(np.asarray, value, dtype)


@primitive(abs)
def _abs(b: Builder, value: Value) -> Value:
    if isinstance(value, NUMBERS):
        return operators.fold(b, abs, value)
    if isinstance(value, Scalar):
        return scalars.operate(b, np.absolute, [value])
    return b.call(np.absolute, value)


@primitive(pow)
def _pow(b: Builder, base: Value, exp: Value) -> Value:
    return operators.apply(b, ast.Pow, base, exp)


@primitive(divmod)
def _divmod(b: Builder, x: Value, y: Value) -> Value:
    x, y = arrays.settle(b, (x, y))
    return operators.apply(b, ast.FloorDiv, x, y), operators.apply(b, ast.Mod, x, y)


def _extreme(b: Builder, name: str, args: tuple[Value, ...]) -> Value:
    if len(args) == 1 and not isinstance(args[0], (tuple, list)):
        return b.call(f"{name} of items", args[0])
    items = args[0] if len(args) == 1 else args
    if is_constant(items) or not items:
        return operators.fold(b, min if name == "min" else max, items)
    numbers = [x if is_number(x) else casts.scalar(b, x) for x in items]
    common = joins.opened(reduce(joins.join, numbers))
    if common.dtype.kind == "c":
        b.fail("TypeError", "complex numbers have no order")
    exprs = [casts.convert(b, x, common.dtype, common.weak).expr for x in numbers]
    if common.dtype.kind == "b":
        name = "and" if name == "min" else "or"
    return Scalar(common.dtype, common.weak, build.fold(name, exprs))


@primitive(min)
def _min(b: Builder, *args: Value) -> Value:
    return _extreme(b, "min", args)


@primitive(max)
def _max(b: Builder, *args: Value) -> Value:
    return _extreme(b, "max", args)


@primitive(np.result_type)
def _result_type(b: Builder, *args: Value) -> Value:
    typed = [isinstance(x, ARRAYS) or is_number(x) for x in args]
    pairs = zip(args, typed, strict=True)
    return promote(*(type_of(x) if t else (casts.supported(b, x), False) for x, t in pairs))[0]
