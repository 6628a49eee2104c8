"""Recursive functions, which become IR functions instead of being inlined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hotloop.frontend import arrays, joins
from hotloop.frontend.builder import Builder, DeadEnd
from hotloop.frontend.finish import finish
from hotloop.frontend.frames import RESULT, Arrival, Frame, Junction
from hotloop.frontend.values import NULL, UNBOUND, MaybeNone, Records, Scalar, Value, View, same
from hotloop.ir import build
from hotloop.ir.nodes import Assign, Call, Function, Var
from hotloop.ir.types import I64

DEEPEST_RECURSION = 1000  # Python's default, which keeps the native stack from overflowing


@dataclass
class Routine:
    """`parameters` and `result` are patterns, which widen until the body agrees with them."""

    name: str
    parameters: Value
    result: Value = UNBOUND
    function: Function | None = None
    is_open: bool = False
    has_widened: bool = False


def call(b: Builder, frame: Frame, run: Callable[[Builder, Frame], list[Arrival]]) -> Value:
    if frame.enclosing is not None:
        raise b.refuse("a function within a kernel cannot be recursive", "Move it to the module.")
    values = tuple(frame.variables.values())
    if any(isinstance(value, Records) for value in _leaves(values)):
        raise b.refuse("a recursive function cannot take a Ragged", "Pass its values and offsets.")
    key = frame.function, frame.kinds
    if key not in b.routines:
        b.routines[key] = Routine(f"recursive_{len(b.routines)}", joins.opened(values))
    routine: Routine = b.routines[key]
    wider = joins.join_named(b, "an argument", [routine.parameters, values])
    if not same(wider, routine.parameters):
        if routine.function is not None and not routine.is_open:
            del b.routines[key]  # earlier calls keep the narrower copy
            b.routines[key, routine.name] = routine
            routine = b.routines[key] = Routine(f"recursive_{len(b.routines)}", wider)
        routine.parameters, routine.has_widened = wider, True
    if routine.function is None and not routine.is_open:
        _define(b, routine, frame, run)
    if routine.result is UNBOUND and routine.is_open:
        raise DeadEnd  # the paths that do not recurse come first
    slots = joins.instantiate(b, routine.parameters, "argument")
    joins.move(b, [slots], [values])  # which keeps the arrays alive throughout the call
    result = joins.instantiate(b, routine.result, frame.source.name)
    arguments = (build.add(b.recursion_depth, 1), *_variables(slots), *b.captured_slots)
    for owner in _owners(result):
        b.emit(Call("release", (owner,), at=b.at))
    b.emit(Call(routine.name, arguments, _variables(result), at=b.at))
    b.stored += [
        view.base.storage for view in _leaves((*values, *b.captured)) if isinstance(view, View)
    ]
    if routine.result is UNBOUND:
        raise DeadEnd
    return result


def _define(
    b: Builder, routine: Routine, model: Frame, run: Callable[[Builder, Frame], list[Arrival]]
) -> None:
    routine.is_open = routine.has_widened = True
    earlier, allocations = dict(b.routines), len(b.allocations)
    while routine.has_widened:
        routine.has_widened = False
        del b.allocations[allocations:]
        b.routines = dict(earlier)  # those defined since may have called this one as it was
        frame = Frame(model.source, model.function, model.caller, Junction(b.name("return"), []))
        frame.kinds = model.kinds
        pairs = zip(model.variables, routine.parameters, strict=True)
        frame.variables = {name: joins.instantiate(b, pattern, name) for name, pattern in pairs}
        for owner in _owners(tuple(frame.variables.values())):
            del b.references[owner]  # the caller holds that count
        outer_depth, depth = b.recursion_depth, b.fresh("depth", I64)
        parameters = (depth, *_variables(tuple(frame.variables.values())), *b.captured_slots)
        with b.into([], afresh=True) as block:
            too_deep = build.op("gt", depth, DEEPEST_RECURSION)
            b.check(too_deep, "RecursionError", "maximum recursion depth exceeded")
            b.recursion_depth = depth
            arrivals = run(b, frame)
            b.recursion_depth = outer_depth
        values = []
        for arrival in arrivals:
            with b.into(arrival.gap, afresh=True):
                values.append(arrays.settle(b, arrival.variables[RESULT]))
        known = [x for x in (routine.result, *map(joins.opened, values)) if x is not UNBOUND]
        if known and not same(wider := joins.join_named(b, RESULT, known), routine.result):
            routine.result, routine.has_widened = wider, True
    result = joins.instantiate(b, routine.result, "result")
    block[:0] = [Assign(owner, NULL, at=b.at) for owner in _owners(result)]
    for arrival, value in zip(arrivals, values, strict=True):
        with b.into(arrival.gap):
            joins.move(b, [result], [value])
    for owner in _owners(result):
        del b.references[owner]  # the caller takes that count
    results = _variables(result)
    routine.function = Function(routine.name, parameters, results, finish(b, block, results))
    routine.is_open = False


def _leaves(value: Value) -> list[Value]:
    if isinstance(value, MaybeNone):
        value = value.is_set, value.value
    return [x for item in value for x in _leaves(item)] if isinstance(value, tuple) else [value]


def _owners(value: Value) -> list[Var]:
    return [x.owner for x in _leaves(value) if isinstance(x, View) and isinstance(x.owner, Var)]


def _variables(value: Value) -> tuple[Var, ...]:
    found: list[Any] = []
    for leaf in _leaves(value):
        if isinstance(leaf, Scalar):
            found += leaf.parts
        elif isinstance(leaf, View):
            found += (leaf.owner, leaf.base.data, *leaf.base.shape, *leaf.base.strides)
    return tuple(part for part in found if isinstance(part, Var))
