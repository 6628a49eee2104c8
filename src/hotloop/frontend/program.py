"""The way in and out of a kernel: arguments become values, and returned values become slots."""

from collections import namedtuple
from collections.abc import Collection
from dataclasses import replace
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from hotloop import signature as types
from hotloop.errors import CompileError
from hotloop.frontend import arrays, calls, casts, joins, optionals, ragged, views
from hotloop.frontend.builder import Builder, Captures
from hotloop.frontend.finish import finish
from hotloop.frontend.frames import RESULT, Arrival, Frame, Junction
from hotloop.frontend.source import source_of
from hotloop.frontend.values import (
    ARRAYS,
    NULL,
    Scalar,
    Value,
    View,
    describe,
    ir_type,
    is_number,
    like,
    type_of,
)
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Call, Expr, Function, Position, Var
from hotloop.ir.types import I64, POINTER, Type


class Program(NamedTuple):
    main: Function
    functions: tuple[Function, ...]  # the recursive ones, which cannot be inlined
    interface: types.Interface
    keeps_order: bool = False  # nothing is rescheduled, so that it can serve as a reference


def translate(
    function: Any,
    signature: tuple[types.ValueType, ...],
    captures: Captures,
    math: str,
    dots: Collection[str] = (),
    vector_bytes: int = 16,
    has_shortcuts: bool = True,
) -> Program:
    """`signature` has the parameters in the order they are written, then the hidden arguments."""
    source = source_of(function)
    b = Builder(math, captures, calls.call)
    b.dots, b.vector_bytes, b.has_shortcuts = dots, vector_bytes, has_shortcuts
    b.frame = frame = Frame(source, function, None, Junction(b.name("return"), []))
    b.at = Position(source.file, source.node.lineno)
    spec = source.node.args
    if spec.kwarg:
        raise b.refuse("**keywords are not supported", "Name each parameter.", spec.kwarg)
    listed = (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs)
    parameters = [arg.arg for arg in listed if arg]
    labels = parameters + [place.name for place in getattr(captures, "hidden", ())]
    labels += ["captured"] * (len(signature) - len(labels))
    inputs = Inputs(b)
    values = [inputs.value(type, labels[n], (n,)) for n, type in enumerate(signature)]
    frame.variables = dict(zip(parameters, values, strict=False))
    frame.kinds = calls.kind_of(values[: len(parameters)])
    b.captured = values[len(parameters) :]
    b.captured_slots = inputs.slots_from(len(parameters))
    try:
        result, slots = _results(b, calls.run_body(b, frame))
        body = finish(b, b.block, slots)
    except CompileError:
        if b.tested_flags:  # what fails may be on a path that these arguments never take
            raise types.ConstantNeeded(b.tested_flags[-1]) from None
        raise
    functions = tuple(f for routine in b.routines.values() if (f := routine.function))
    stored = [
        array for f in (body, *(f.body for f in functions)) for array in walk.arrays_written(f)
    ]
    storage = {name for array in stored for name in array.storage}
    for group in reversed(b.exchanged):
        storage |= group if group & storage else set()
    written = frozenset(n for n, view in inputs.arrays.items() if view.base.storage & storage)
    interface = types.Interface(result, written, tuple(dict.fromkeys(b.warnings)))
    return Program(Function("main", tuple(inputs.slots), slots, body), functions, interface)


@cache
def _record(name: str, fields: tuple[str, ...]) -> Any:
    """Stands in for the class of a named tuple that is an argument."""
    make: Any = namedtuple
    record = make("record", fields, rename=True)
    record.__name__ = name
    return record


class Inputs:
    def __init__(self, b: Builder) -> None:
        self._b = b
        self.slots: list[Var] = []
        self.arrays: dict[int, View] = {}
        self._paths: list[tuple[int, ...]] = []

    def slots_from(self, argument: int) -> tuple[Var, ...]:
        pairs = zip(self.slots, self._paths, strict=True)
        return tuple(slot for slot, path in pairs if path[0] >= argument)

    def _slot(self, name: str, type: Type, path: tuple[int, ...], is_number: bool = False) -> Var:
        var = self._b.fresh(name, type)
        self._b.inputs[var] = path if is_number else None
        self.slots.append(var)
        self._paths.append(path)
        return var

    def value(self, type: types.ValueType, name: str, path: tuple[int, ...]) -> Value:
        if isinstance(type, types.ConstantType):
            return type.value
        if isinstance(type, types.TupleType):
            labels = [f"{name}.{field}" for field in type.fields]
            labels = labels or [f"{name}[{n}]" for n in range(len(type.items))]
            items = [self.value(x, labels[n], (*path, n)) for n, x in enumerate(type.items)]
            if type.name == types.RAGGED_NAME:
                return ragged.from_parts(self._b, items, path)
            return _record(type.name, type.fields)(*items) if type.fields else (*items,)
        dtype = casts.supported(self._b, type.dtype)
        if isinstance(type, types.ArrayType):
            self.arrays[type.position] = self._array(type, name, path)
            return self.arrays[type.position]
        labels = [f"{name}.real", f"{name}.imag"] if dtype.kind == "c" else [name]
        parts = [self._slot(label, ir_type(dtype, type.weak), path, True) for label in labels]
        return Scalar(dtype, type.weak, *parts)

    def _array(self, type: types.ArrayType, name: str, path: tuple[int, ...]) -> View:
        dtype, axes = np.dtype(type.dtype), range(type.ndim)
        data = self._slot(name, POINTER, path)
        shape = tuple(self._slot(f"{name}.shape[{axis}]", I64, path) for axis in axes)
        strides: list[Expr] = [self._slot(f"{name}.strides[{axis}]", I64, path) for axis in axes]
        self._b.nonnegative.update(shape)
        if type.unit_axis is not None:
            strides[type.unit_axis] = build.const(dtype.itemsize)
        storage = frozenset({f"argument {type.storage}"})
        layout = shape, tuple(strides), storage, type.swapped, type.self_overlapping
        view = views.whole(dtype, Array(data.name, ir_type(dtype), data, *layout), NULL, type.order)
        twin = None if type.same_as is None else self.arrays[type.same_as]
        if twin is not None and (twin.dtype, twin.base.swapped) == (dtype, type.swapped):
            view = twin
        return replace(view, writable=type.writable, position=type.position)


def _results(b: Builder, arrivals: list[Arrival]) -> tuple[types.Result, tuple[Var, ...]]:
    """Groups the returns by kind, and has each fill the slots of its group."""
    groups: list[tuple[Value, list[tuple[Arrival, Value]]]] = []
    for arrival in arrivals:
        b.at = arrival.at  # a lazy result's loops belong to its `return`
        with b.into(arrival.gap):
            value = _returnable(b, arrival.variables[RESULT])
        for n, (pattern, members) in enumerate(groups):
            if _sources(value) == _sources(members[0][1]):
                try:
                    common = joins.join(pattern, value)
                except joins.Mismatch:
                    continue
                if not optionals.first_within(common):
                    groups[n] = common, [*members, (arrival, value)]
                    break
        else:
            groups.append((value, [(arrival, value)]))
    slots = [b.fresh("result kind", I64)] if len(groups) > 1 else []
    options = []
    for n, (pattern, members) in enumerate(groups):
        own: list[Var] = []
        options.append(_describe(b, pattern, own))
        for arrival, value in members:
            b.at = arrival.at
            with b.into(arrival.gap):
                if len(groups) > 1:
                    b.assign(slots[0], build.const(n))
                for slot, expr in zip(own, _flatten(b, pattern, value), strict=True):
                    b.assign(slot, expr)
        slots += own
    if len(options) > 1:
        return types.OneOf(tuple(options)), tuple(slots)
    return (options[0] if options else types.ConstantType(None)), tuple(slots)


def _returnable(b: Builder, value: Value) -> Value:
    if isinstance(value, tuple):
        return like(value, [_returnable(b, item) for item in value])
    if isinstance(value, ARRAYS):
        return arrays.materialise(b, value, "result")
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise b.refuse(f"the result {value} does not fit in 64 bits", "Return a float instead.")
    if is_number(value) or value is None or isinstance(value, (str, np.dtype, type)):
        return value
    hint = "Return numbers, arrays, None, or a tuple of them."
    raise b.refuse(f"a kernel cannot return {describe(value)}", hint, b.frame.node)


def _sources(value: Value) -> object:
    """Which arguments are handed back as they came, and in what classes of tuple."""
    if isinstance(value, tuple):
        return type(value).__name__, tuple(map(_sources, value))
    return value.position if isinstance(value, View) else None


def _describe(b: Builder, pattern: Value, slots: list[Var]) -> types.Result:
    if isinstance(pattern, tuple):
        items = tuple(_describe(b, item, slots) for item in pattern)
        return types.TupleResult(items, getattr(pattern, "_fields", ()), type(pattern).__name__)
    if is_number(pattern):
        slots += joins.instantiate(b, joins.opened(pattern), "result").parts
        dtype, weak = type_of(pattern)
        return types.ScalarType(dtype.name, weak)
    if not isinstance(pattern, View):
        return types.ConstantType(pattern)
    if pattern.position is not None:
        return types.ArgumentResult(pattern.position)
    axes = range(len(pattern.shape))
    slots += [b.fresh("result.base", POINTER), b.fresh("result.data", POINTER)]
    slots += [b.fresh(f"result.{field}[{n}]", I64) for field in ("shape", "strides") for n in axes]
    return types.ArrayResult(pattern.dtype.name, len(axes), pattern.base.swapped)


def _flatten(b: Builder, pattern: Value, value: Value) -> list[Expr]:
    if isinstance(pattern, tuple):
        each = [_flatten(b, *pair) for pair in zip(pattern, value, strict=True)]
        return reduce(list.__add__, each, [])
    if is_number(pattern):
        return list(casts.convert(b, value, *type_of(pattern)).parts)
    if not isinstance(value, View) or value.position is not None:
        return []
    if value.owner != NULL:
        b.emit(Call("retain", (value.owner,), at=b.at))
    return [value.owner, views.address(value), *value.shape, *views.strides(value)]
