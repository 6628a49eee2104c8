"""What a variable is where control paths meet.

`join` gives a *pattern*: a value with a `HOLE` wherever the paths differ. `instantiate` puts an IR
variable in each hole, and `move` assigns those variables at the end of one path.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from hotloop.frontend import arrays, casts, views
from hotloop.frontend.builder import Block, Builder, DeadEnd
from hotloop.frontend.frames import RESULT, Arrival, Variables
from hotloop.frontend.values import (
    BOOL_,
    INT64,
    NULL,
    UNBOUND,
    MaybeNone,
    MaybeUnbound,
    Scalar,
    Text,
    Value,
    View,
    describe,
    ir_type,
    is_number,
    like,
    promote,
    same,
    type_of,
)
from hotloop.ir import build
from hotloop.ir.nodes import Call, Const, Expr, If, Var
from hotloop.ir.types import I64, POINTER

HOLE = Var("?", I64)


class Mismatch(Exception):
    """Two values that no one variable can hold."""


def join(x: Value, y: Value) -> Value:
    if same(x, y):
        return x
    if any(value is UNBOUND or isinstance(value, MaybeUnbound) for value in (x, y)):
        values = [getattr(v, "value", v) if isinstance(v, MaybeUnbound) else v for v in (x, y)]
        inner = reduce(join, [opened(value) for value in values if value is not UNBOUND])
        return MaybeUnbound(inner, Scalar(BOOL_, True, HOLE))
    if any(value is None or isinstance(value, MaybeNone) for value in (x, y)):
        values = [v.value if isinstance(v, MaybeNone) else v for v in (x, y) if v is not None]
        values = [opened(value) for value in values if value is not UNBOUND]
        if not values:
            return MaybeNone(UNBOUND, False)
        return MaybeNone(reduce(join, values), Scalar(BOOL_, True, HOLE))
    if is_number(x) and is_number(y):
        dtype, weak = promote(type_of(x), type_of(y))
        for value in (x, y):
            if type(value) is int and dtype.kind in "iu":
                if not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                    dtype = INT64  # as for `best = -1` before a loop over unsigned values
        return Scalar(dtype, weak, HOLE)
    if isinstance(x, tuple) and isinstance(y, tuple) and len(x) == len(y):
        return like(x, map(join, x, y))
    if isinstance(x, View) and isinstance(y, View):
        if (x.dtype, len(x.shape), x.base.swapped) == (y.dtype, len(y.shape), y.base.swapped):
            return _join_arrays(x, y)
    first, second = describe(x), describe(y)
    raise Mismatch(
        f"{first} on one path and {'a different one' if first == second else second} on another"
    )


def _join_arrays(x: View, y: View) -> View:
    def common(xs: Iterable[Expr], ys: Iterable[Expr]) -> tuple[Expr, ...]:
        pairs = zip(xs, ys, strict=True)
        return tuple(p if p == q and not hasattr(p, "args") else HOLE for p, q in pairs)

    base = x.base._replace(
        name="",
        data=HOLE,
        shape=common(x.shape, y.shape),
        strides=common(views.strides(x), views.strides(y)),
        storage=x.base.storage | y.base.storage,
        self_overlapping=x.base.self_overlapping or y.base.self_overlapping,
    )
    owner = NULL if x.owner == y.owner == NULL else HOLE
    view = views.whole(x.dtype, base, owner, x.order if x.order == y.order else "")
    return replace(view, writable=x.writable and y.writable)


def opened(value: Value, numbers_only: bool = False) -> Value:
    """The pattern for any value of this type."""
    if is_number(value):
        return Scalar(*type_of(value), HOLE)
    if isinstance(value, tuple):
        return like(value, [opened(item, numbers_only) for item in value])
    if isinstance(value, MaybeNone):
        return join(value, None)
    if isinstance(value, View) and not numbers_only:
        ndim = len(value.shape)
        steps = [s if build.integer_value(s) is not None else HOLE for s in views.strides(value)]
        base = value.base._replace(shape=(HOLE,) * ndim, strides=tuple(steps))
        return _join_arrays(value, views.whole(value.dtype, base, value.owner, value.order))
    return value


def instantiate(b: Builder, pattern: Value, name: str) -> Value:
    if isinstance(pattern, Scalar) and pattern.expr == HOLE:
        type = ir_type(pattern.dtype, pattern.weak)
        names = [f"{name}.real", f"{name}.imag"] if pattern.dtype.kind == "c" else [name]
        return Scalar(pattern.dtype, pattern.weak, *(b.fresh(each, type) for each in names))
    if isinstance(pattern, MaybeUnbound):
        bound = instantiate(b, pattern.bound, f"{name} is set")
        return MaybeUnbound(instantiate(b, pattern.value, name), bound)
    if isinstance(pattern, MaybeNone):
        is_set = instantiate(b, pattern.is_set, f"{name} is not None")
        return MaybeNone(instantiate(b, pattern.value, name), is_set)
    if isinstance(pattern, tuple):
        return like(pattern, [instantiate(b, x, f"{name}[{n}]") for n, x in enumerate(pattern)])
    if not isinstance(pattern, View) or pattern.base.data != HOLE:
        return pattern
    data = b.fresh(name, POINTER)
    shape, strides = (
        tuple(
            b.fresh(f"{data.name}.{field}[{n}]", I64) if x == HOLE else x for n, x in enumerate(xs)
        )
        for field, xs in (("shape", pattern.base.shape), ("strides", pattern.base.strides))
    )
    b.nonnegative.update(shape)
    owner = pattern.owner
    if owner == HOLE:
        owner = b.fresh(f"{data.name}.base", POINTER)
        b.references[owner] = None
    base = pattern.base._replace(name=data.name, data=data, shape=shape, strides=strides)
    return replace(pattern, base=base, shape=shape[: len(pattern.shape)], owner=owner)


def pairs(b: Builder, home: Value, value: Value) -> Iterator[tuple[Any, Expr]]:
    """Each IR variable of `home`, with what it takes from `value`."""
    if isinstance(home, MaybeUnbound):
        if not isinstance(value, MaybeUnbound):
            value = MaybeUnbound(value, value is not UNBOUND)
        yield from pairs(b, home.bound, value.bound)
        if value.value is not UNBOUND:
            yield from pairs(b, home.value, value.value)
    elif isinstance(home, MaybeNone):
        if not isinstance(value, MaybeNone):
            value = MaybeNone(UNBOUND if value is None else value, value is not None)
        yield from pairs(b, home.is_set, value.is_set)
        if value.value is not UNBOUND:
            yield from pairs(b, home.value, value.value)
    elif isinstance(home, Scalar):
        yield from zip(
            home.parts, casts.convert(b, value, home.dtype, home.weak).parts, strict=True
        )
    elif isinstance(home, tuple):
        for inner, item in zip(home, value, strict=True):
            yield from pairs(b, inner, item)
    elif isinstance(home, View) and home != value:
        yield home.base.data, views.address(value)
        yield home.owner, value.owner
        yield from zip(home.shape, value.shape, strict=True)
        yield from zip(views.strides(home), views.strides(value), strict=True)


def move(
    b: Builder, homes: Iterable[Value], values: Iterable[Value], at_once: bool = False
) -> None:
    """Assigns values to their homes; `at_once` if the values may refer to those homes."""
    moves = [
        (var, expr)
        for home, value in zip(homes, values, strict=True)
        for var, expr in pairs(b, home, value)
        if var != expr
    ]
    for var, expr in moves:
        if var in b.references and expr != NULL:
            b.emit(Call("retain", (expr,), at=b.at))
    for var, _ in moves:
        if var in b.references:
            b.emit(Call("release", (var,), at=b.at))
    if at_once and len(moves) > 1:
        saved = [(b.fresh(f"next {var.name}", var.type), expr) for var, expr in moves]
        for var, expr in saved:
            b.assign(var, expr)
        moves = [(var, copy) for (var, _), (copy, _) in zip(moves, saved, strict=True)]
    for var, expr in moves:
        b.assign(var, expr)


def join_named(b: Builder, name: str, values: Iterable[Value]) -> Value:
    try:
        return reduce(join, values)
    except Mismatch as mismatch:
        what = "the result" if name == RESULT else f"'{name}'"
        hint = "Give it one kind of value on every path, or use it within each branch."
        if "array" in str(mismatch):
            hint = (
                "Give it one dtype and ndim throughout: start from np.zeros(...) or x.astype(...)."
            )
        raise b.refuse(f"{what} is {mismatch}", hint) from None


def settle_arrays(b: Builder, arrivals: Sequence[Arrival], name: str) -> list[Value]:
    """Each path's value for `name`, with lazy arrays computed on that path."""
    values = [arrival.variables.get(name, UNBOUND) for arrival in arrivals]
    if all(same(values[0], value) for value in values[1:]):
        return values

    def stored(value: Value) -> Value:
        if isinstance(value, tuple):
            return like(value, map(stored, value))
        return value if isinstance(value, Scalar) else arrays.settle(b, value, name)

    for n, arrival in enumerate(arrivals):
        with b.into(arrival.gap):
            values[n] = stored(values[n])
    return values


def merge(b: Builder, arrivals: Sequence[Arrival], live: Iterable[str]) -> Variables:
    """The variables after the paths have met."""
    if len(arrivals) == 1:
        return arrivals[0].variables
    first = arrivals[0].variables
    merged = {
        name: value
        for name, value in first.items()
        if all(other.variables.get(name, UNBOUND) is value for other in arrivals)
    }
    for name in sorted(set(live) - merged.keys()):
        values = settle_arrays(b, arrivals, name)
        pattern = join_named(b, name, values)
        if pattern is not UNBOUND:
            merged[name] = instantiate(b, pattern, name.removesuffix(" value"))
            for arrival, value in zip(arrivals, values, strict=True):
                with b.into(arrival.gap):
                    move(b, [merged[name]], [value])
    return merged


def one_of(b: Builder, position: Expr, items: Sequence[Value]) -> Value:
    """The item at a trusted position, or None if no one variable can hold them all."""
    settled = arrays.settle(b, tuple(items))
    try:
        home = instantiate(b, reduce(join, settled), "item")
    except Mismatch:
        return None
    move(b, [home], settled[:1])
    for n, item in enumerate(settled[1:], 1):
        with b.into([]) as block:
            move(b, [home], [item])
        b.emit(If(build.op("eq", position, n), block, at=b.at))
    return home


def detach(b: Builder, value: Value) -> Value:
    """`value` without any loop's counter in it, as a counter cannot be read after its loop."""

    def copy(expr: Expr) -> Expr:
        if isinstance(expr, Const):
            return expr
        var = b.fresh("kept", expr.type)
        b.assign(var, expr)
        return var

    if isinstance(value, Scalar):
        return Scalar(value.dtype, value.weak, *map(copy, value.parts))
    if isinstance(value, View) and value.position is None:
        return replace(value, offsets=tuple(map(copy, value.offsets)))
    if isinstance(value, Text):
        return Text(value.template, tuple(map(copy, value.values)))
    if isinstance(value, (tuple, list)):
        return like(value, [detach(b, item) for item in value])
    return arrays.settle(b, value)


def branches(b: Builder, sides: Iterable[Callable[[], Value]]) -> tuple[list[Block], list[Arrival]]:
    """Translates each side into a block. A path that reaches its end has the side's `RESULT`."""
    frame, before = b.frame, b.frame.variables
    blocks, arrivals = [], []
    frame.branches += 1
    for side in sides:
        frame.variables = dict(before)
        with b.into([]) as block, suppress(DeadEnd):
            blocks.append(block)
            value = side()
            arrivals.append(arrive(b, {**frame.variables, RESULT: value}))
    frame.branches -= 1
    return blocks, arrivals


def arrive(b: Builder, variables: Variables | None = None) -> Arrival:
    """Ends the current path."""
    arrival = Arrival([], dict(b.frame.variables) if variables is None else variables, b.at)
    b.emit(arrival.gap)
    return arrival
