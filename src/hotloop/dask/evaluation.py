"""Evaluates expressions for a window that is long enough, away from its borders.

A test such as `length > 2` or `position >= 1` is settled by assuming so, and the assumption is
noted: as a least length, or as a margin of iterations that must be looked at one by one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce
from math import copysign
from typing import NoReturn

from hotloop.analysis.affine import Affine
from hotloop.dask import folding
from hotloop.dask.values import (
    FIXED_SIZE,
    LENGTH,
    PICKS_ARRAY,
    POSITION,
    RESHAPES,
    SAME,
    SIGNED_ZERO,
    WRAPS,
    ZERO,
    Anchor,
    Buffer,
    Data,
    Differing,
    Partial,
    Place,
    Pointer,
    State,
    Unsplittable,
    Value,
    data,
    either,
    is_zero,
    merged,
    mixed,
    number,
)
from hotloop.ir import build
from hotloop.ir.nodes import Const, Expr, Load, Op, Var
from hotloop.ir.operations import COMPARISONS
from hotloop.report.evaluation import Evaluator

# By a subscript's coefficients of the position and of the length.
_ANCHORS: dict[tuple[int, int], Anchor] = {(0, 0): "start", (1, 0): "position", (0, 1): "end"}
_fold = Evaluator({}, {}, ())


@dataclass
class Sweep:
    """The interior of a sweep: positions from `start` to the window's length less `margin`."""

    start: int
    margin: int
    own: frozenset[Buffer]  # allocated afresh in each iteration
    accesses: set[Place] = field(default_factory=set)
    written: set[Place] = field(default_factory=set)
    folds: dict[Var | Buffer, Partial] = field(default_factory=dict)
    # Changed other than by one kind of fold.
    spoiled: set[Var | Buffer] = field(default_factory=set)


class Evaluation:
    def __init__(self, whole_length: int) -> None:
        self.whole_length = whole_length
        self.least_length = 1
        self.counters: dict[Var, tuple[int, int]] = {}  # with inclusive bounds
        self.sweep: Sweep | None = None

    def __call__(self, expr: Expr, state: State) -> Value:
        if isinstance(expr, Var):
            return state.get(expr, SAME)
        if isinstance(expr, Const):
            return _constant(expr)
        if isinstance(expr, Load):
            target, address = self.locate(expr, state)
            if isinstance(target, Place):
                return Data(address.reads | {target})
            found = contents(target, address, state)
            is_reinterpreted = isinstance(found, Partial) and found.type != expr.type
            return merged(found) if is_reinterpreted else found
        return self._operation(expr, [self(arg, state) for arg in expr.args])

    def bounds(self, form: Affine) -> tuple[int, int]:
        """Of all but its length and position terms."""
        low = high = form.constant
        for var, factor in form.terms:
            if var not in (LENGTH, POSITION):
                ends = [factor * end for end in self.counters[var]]
                low, high = low + min(ends), high + max(ends)
        return low, high

    def holds(self, form: Affine) -> bool | None:
        """Whether `form >= 0`, or None if that varies."""
        low, high = self.bounds(form)
        per_length, per_position = form.coefficient(LENGTH), form.coefficient(POSITION)
        factor = per_length or per_position
        if not factor:
            return True if low >= 0 else False if high < 0 else None
        needed = -(low // factor) if factor > 0 else high // -factor + 1
        if not per_position:
            if needed > self.whole_length:
                raise Unsplittable(FIXED_SIZE)
            self.least_length = max(self.least_length, needed)
        elif self.sweep and not per_length:
            self.sweep.start = max(self.sweep.start, needed)
        elif self.sweep and per_length == -per_position:
            self.sweep.margin = max(self.sweep.margin, needed - 1)
        else:
            return None
        return factor > 0

    def locate(self, load: Load, state: State) -> tuple[Place | frozenset[Buffer], Data]:
        """Where the element lies along the axis, or in which buffers without it; and what else its
        address depends on."""
        array = load.array
        pointer = self.pointer(array.data, state)
        indices = [self(index, state) for index in load.indices]
        strides = [self(stride, state) for stride in array.strides]
        mask = self(load.mask, state) if load.mask else SAME
        if (buffer := pointer.split) is None:
            return pointer.buffers, data(*indices, *strides, pointer.offset_bytes, mask)
        axis, skipped = view_of(pointer, [self(size, state) for size in array.shape], strides)
        index = indices.pop(axis)
        if not isinstance(index, Affine):
            _refuse(index, "a subscript along the axis is not a fixed distance from a counter")
        anchor = _ANCHORS.get((index.coefficient(POSITION), index.coefficient(LENGTH)))
        if anchor is None:
            raise Unsplittable(RESHAPES)
        place = Place(buffer, anchor, *self.bounds(index + skipped))
        if self.sweep:
            self.sweep.accesses.add(place)
        return place, data(*indices, mask)

    def pointer(self, var: Var, state: State) -> Pointer:
        value = self(var, state)
        if not isinstance(value, Pointer):
            _refuse(value, PICKS_ARRAY)
        return value

    def _operation(self, op: Op, args: list[Value]) -> Value:
        first = args[0]
        if op.name == "select":
            choice = number(first)
            return either(args[1], args[2], first) if choice is None else args[1 if choice else 2]
        if op.name == "offset" and isinstance(first, Pointer):
            old, step = first.offset_bytes, args[1]
            if isinstance(old, Affine) and isinstance(step, Affine):
                return Pointer(first.buffers, old + step)
            return Pointer(first.buffers, merged(old, step))
        if op.name == "index":
            return self._index(first, args[1])
        if any(isinstance(arg, Partial) for arg in args):
            return folding.applied(op, args)
        numbers = [number(arg) for arg in args]
        if op.type.kind == "bool" and op.name in ("and", "or"):
            if (deciding := int(op.name == "or")) in numbers:
                return Affine.of(deciding)
        if op.type.is_float:
            if op.name == "cast" and is_zero(first):
                return first if isinstance(first, Data) else ZERO
            return folding.as_count(op, first) or merged(*args)
        if None not in numbers:
            pairs = zip(numbers, op.args, strict=True)
            folded = _fold(op._replace(args=tuple(build.const(n or 0, a.type) for n, a in pairs)))
            return SAME if folded is None else Affine.of(int(folded))
        forms = [arg for arg in args if isinstance(arg, Affine)]
        is_wide = op.name in COMPARISONS or (op.type.is_signed and op.type.bits == 64)
        if len(forms) == len(args) and is_wide:
            if (form := self._affine(op.name, forms[0], forms[-1])) is not None:
                return form
            if op.name == "mod" and forms[1].coefficient(LENGTH):
                return Differing(WRAPS)
        return merged(*args)

    def _affine(self, name: str, a: Affine, b: Affine) -> Affine | None:
        match name:
            case "cast":
                return a
            case "add":
                return a + b
            case "sub":
                return a - b
            case "neg":
                return -a
            case "mul" if not (a.terms and b.terms):
                return a * b.constant if a.terms else b * a.constant
            case "abs":
                return self._affine("max", a, -a)
            case "min" | "minimum" | "max" | "maximum":
                is_above = self.holds(a - b)
                return None if is_above is None else a if is_above == ("max" in name) else b
            case "ge" | "lt" | "le" | "gt":
                truth = self.holds(a - b if name in ("ge", "lt") else b - a)
                return None if truth is None else Affine.of(int(truth == (name in ("ge", "le"))))
            case "eq" | "ne":
                sides = self.holds(a - b), self.holds(b - a)
                if False in sides or all(sides):
                    return Affine.of(int(all(sides) == (name == "eq")))
        return None

    def _index(self, index: Value, size: Value) -> Value:
        if isinstance(index, Affine) and isinstance(size, Affine):
            is_from_start = self.holds(index)
            wrapped = index if is_from_start else index + size
            if is_from_start is not None and self.holds(wrapped) and self.holds(size - wrapped - 1):
                return wrapped
            if index.coefficient(POSITION):
                return Differing(RESHAPES if size.coefficient(LENGTH) else FIXED_SIZE)
            if size.coefficient(LENGTH):
                return Differing(WRAPS)
        elif isinstance(index, Data) and isinstance(size, Affine) and size.coefficient(LENGTH):
            return Differing("a subscript along the axis depends on data")
        return merged(index, size)


def _constant(const: Const) -> Value:
    if isinstance(const.value, tuple):
        return SAME
    if not const.type.is_float:
        return Affine.of(int(const.value))
    return SAME if const.value else SIGNED_ZERO if copysign(1, const.value) < 0 else ZERO


def _refuse(value: Value, reason: str) -> NoReturn:
    """A value that differs between windows has a better reason of its own."""
    data(value)
    raise Unsplittable(reason)


def contents(buffers: frozenset[Buffer], address: Value, state: State) -> Value:
    """What is known of an element of one of some buffers without the split axis."""
    values = [state.get(buffer, SAME) for buffer in buffers]
    return reduce(lambda first, second: mixed(first, second, address), values, values[0])


def view_of(pointer: Pointer, shape: list[Value], strides: list[Value]) -> tuple[int, int]:
    """Which axis of a view is its buffer's split one, and how many elements it skips along that."""
    buffer, offset = pointer.split, pointer.offset_bytes
    assert buffer is not None and buffer.extent is not None
    step_bytes = buffer.stride_bytes
    run_bytes = buffer.extent * step_bytes

    def within_run(form: Value) -> int:
        """What is left of an address after whole runs along the axis."""
        if isinstance(form, Affine):
            rest = number(form - run_bytes * (form.coefficient(LENGTH) // step_bytes))
            if rest is not None:
                return rest
        raise Unsplittable(RESHAPES)

    skipped, first_byte = divmod(within_run(offset), step_bytes)
    last_byte = first_byte
    axes = []
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        if isinstance(size, Affine) and number(size - LENGTH) is not None:
            axes.append(axis)
        elif (count := number(size)) is None:
            raise Unsplittable(RESHAPES)
        elif count > 1:
            span_bytes = within_run(stride) * (count - 1)
            first_byte, last_byte = first_byte + min(span_bytes, 0), last_byte + max(span_bytes, 0)
    is_aligned = len(axes) == 1 and number(strides[axes[0]]) == step_bytes
    if not is_aligned or skipped < 0 or first_byte < 0 or last_byte >= step_bytes:
        raise Unsplittable(RESHAPES)
    return axes[0], skipped
