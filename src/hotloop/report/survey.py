"""Follows a call through the compiled function, without running it, to the sites it reaches."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from hotloop.compiler import Compilation, Variant
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Forever, If, Load, Op, RunVariant, Var
from hotloop.signature import ArrayType, ScalarType, TupleType, ValueType, site_key

ASSUMED_TRIP_COUNT = 1000  # picks a plan to show where the real count depends on data


class Visit(NamedTuple):
    """`values` holds the integers known on reaching the site. `calls` is how often it is reached,
    or None if that or its trip counts depend on data."""

    variant: Variant
    values: dict[Var, int]
    calls: float | None


def visits(compilation: Compilation, args: Sequence[Any]) -> list[Visit]:
    main = compilation.functions[0]
    slots = [
        slot for pair in zip(compilation.signature, args, strict=True) for slot in _slots(*pair)
    ]
    survey = _Survey(compilation, dict(zip(main.params, slots, strict=True)))
    return list(survey.body(main.body, 1))


def _slots(type: ValueType, value: Any) -> list[Any]:
    if isinstance(type, ArrayType):
        item_bytes = np.dtype(value.dtype).itemsize
        dense = [item_bytes * prod(value.shape[axis + 1 :]) for axis in range(type.ndim)]
        return [value, *value.shape, *getattr(value, "strides", dense)]
    if isinstance(type, TupleType):
        return [slot for pair in zip(type.items, value, strict=True) for slot in _slots(*pair)]
    if isinstance(type, ScalarType):
        return [None, None] if type.dtype.startswith("complex") else [value]
    return []


class _Survey:
    def __init__(self, compilation: Compilation, arguments: dict[Var, Any]) -> None:
        self.compilation = compilation
        self.arrays = {v: x for v, x in arguments.items() if isinstance(x, np.ndarray) and x.ndim}
        self.values = {
            var: int(value)
            for var, value in arguments.items()
            if var.type.kind not in ("float", "pointer") and value is not None
        }
        self.written = {array.data for array in walk.arrays_written(compilation.program.main.body)}

    def folded(self, original: Expr) -> Expr:
        if isinstance(original, Var) and original in self.values:
            return build.const(self.values[original], original.type)
        expr = walk.map_operands(original, self.folded)
        numbers = [n for n in map(build.integer_value, walk.operands(expr)) if n is not None]
        if len(numbers) < len(walk.operands(expr)):
            return expr
        if isinstance(expr, Op) and expr.name == "index" and -numbers[1] <= numbers[0] < numbers[1]:
            return build.const(numbers[0] % numbers[1])
        if isinstance(expr, Load) and expr.type.is_integer and expr.array.data not in self.written:
            array, position = self.arrays.get(expr.array.data), numbers[: len(expr.indices)]
            if array is not None and array.ndim == len(position):
                if all(
                    0 <= index < size for index, size in zip(position, array.shape, strict=True)
                ):
                    return build.const(int(array[tuple(position)]), expr.type)
        return expr

    def value(self, expr: Expr) -> int | None:
        return build.integer_value(self.folded(expr))

    def forget(self, body: Body) -> None:
        for var in walk.variables_set(body):
            self.values.pop(var, None)

    def body(self, body: Body, calls: float | None) -> Iterator[Visit]:
        for stmt in body:
            if isinstance(stmt, Assign) and (value := self.value(stmt.value)) is not None:
                self.values[stmt.target] = value
            elif isinstance(stmt, If) and (taken := self.value(stmt.condition)) is not None:
                yield from self.body(stmt.then if taken else stmt.otherwise, calls)
            else:
                if isinstance(stmt, RunVariant):
                    yield self.visit(stmt, calls)
                elif isinstance(stmt, (For, Forever)):
                    yield from self.loop(stmt, calls)
                else:
                    for inner in walk.bodies(stmt):
                        before = dict(self.values)
                        yield from self.body(inner, calls)
                        self.values = before
                self.forget((stmt,))

    def loop(self, loop: For | Forever, calls: float | None) -> Iterator[Visit]:
        """Its middle iteration stands for all of them."""
        ends = [self.value(end) for end in walk.expressions(loop)] or [None, None]
        start, stop = ends
        self.forget(loop.body)
        if isinstance(loop, For) and start is not None and stop is not None:
            self.values[loop.var] = (start + stop) // 2
            exact = calls is not None and not walk.escapes(loop.body)
            yield from self.body(loop.body, (calls or 0) * max(stop - start, 0) if exact else None)
        else:
            yield from self.body(loop.body, None)

    def visit(self, call: RunVariant, calls: float | None) -> Visit:
        key = [self.value(expr) for expr in call.key]
        extents = self.compilation.sites[call.site].shape.extents
        numbers = [ASSUMED_TRIP_COUNT if value is None else value for value in key]
        variant = self.compilation.variant(
            call.site, site_key(numbers[:extents], numbers[extents:])
        )
        before = dict(self.values)
        for stmt in variant.nest.prelude:
            if isinstance(stmt, Assign) and (value := self.value(stmt.value)) is not None:
                self.values[stmt.target] = value
        values = variant.nest.sample(numbers[:extents]) | self.values
        self.values = before
        return Visit(variant, values, None if None in key else calls)
