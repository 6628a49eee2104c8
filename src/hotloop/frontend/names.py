"""Reading and binding names: locals, globals, closure cells and attributes."""

import ast
import builtins
from types import GetSetDescriptorType, ModuleType

import numpy as np

from hotloop.frontend import arrays, casts, foreign, ragged, registry, scalars
from hotloop.frontend.builder import Builder
from hotloop.frontend.frames import Frame
from hotloop.frontend.summaries import Summary
from hotloop.frontend.values import (
    ARRAYS,
    UNBOUND,
    MaybeUnbound,
    Method,
    Records,
    Scalar,
    Value,
    describe,
    is_number,
    type_of,
)
from hotloop.ir import walk


def read(b: Builder, name: str) -> Value:
    frame: Frame | None = b.frame
    while frame is not None:
        value: Value = frame.variables.get(name, UNBOUND)
        if name in frame.iterators:
            _require_last_use(b, frame, name)
        if value is not UNBOUND and not isinstance(value, MaybeUnbound):
            return value
        if name in frame.source.liveness.locals:
            message = f"cannot access local variable '{name}' where it has no value"
            if not isinstance(value, MaybeUnbound):
                b.fail("UnboundLocalError", message)
            b.check(casts.negate(casts.truth(b, value.bound)), "UnboundLocalError", message)
            return value.value
        frame = frame.enclosing
    function = b.frame.function
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        cell = function.__closure__[free.index(name)]
        try:
            return outside(b, cell, name, cell.cell_contents)
        except ValueError:
            b.fail("NameError", f"cannot access free variable '{name}' where it has no value")
    if name in function.__globals__:
        return outside(b, function.__globals__, name, function.__globals__[name])
    if not hasattr(builtins, name):
        raise b.refuse(f"name '{name}' is not defined", "Define or import it before the call.")
    return getattr(builtins, name)


def _require_last_use(b: Builder, frame: Frame, name: str) -> None:
    """A second walk would start again, where Python's goes on from the first."""
    stmt = frame.node
    while not isinstance(stmt, ast.stmt):
        stmt = frame.source.parents[stmt]
    header = stmt.iter if isinstance(stmt, ast.For) else getattr(stmt, "test", stmt)
    uses = sum(isinstance(x, ast.Name) and x.id == name for x in ast.walk(header))
    liveness = frame.source.liveness
    is_rebound = name in liveness.assigned([header])
    is_needed = name in liveness.after.get(stmt, ()) and not isinstance(stmt, ast.Return)
    if uses > 1 + is_rebound or (is_needed and not is_rebound):
        hint = "Make it again for each use, or make a tuple of it."
        raise b.refuse(f"the iterator '{name}' is used more than once", hint)


def outside(b: Builder, holder: object, name: str, value: Value) -> Value:
    """A value from outside the kernel: a hidden argument, or else a constant."""
    position = b.captures.index_of(holder, name)
    if position is not None:
        return b.captured[position]
    if isinstance(value, (list, dict, set, np.ndarray)) and not b.frame.source.is_library:
        hint = "Make it a tuple or an array, and pass it as an argument or keep it in a global."
        raise b.refuse(f"'{name}' is {describe(value)}, which a kernel cannot read", hint)
    return foreign.translated(value)


def attribute(b: Builder, value: Value, name: str) -> Value:
    if isinstance(value, ARRAYS) or is_number(value):
        if is_number(value) and type_of(value) == type_of(0) and name == "value":
            return value  # it was a member of an IntEnum
        key = getattr(np.ndarray, name, None)
        if key is None and is_number(value):
            key = getattr(float if type_of(value)[0].kind == "f" else int, name, None)
        if key is None or registry.find(key) is None:
            hint = "docs/language.md lists the attributes and methods that compile."
            raise b.refuse(f"'.{name}' of {describe(value)} is not supported", hint)
        return b.call(key, value) if isinstance(key, GetSetDescriptorType) else Method(key, value)
    if isinstance(value, Records):
        return ragged.attribute(b, value, name)
    if isinstance(value, Summary) and name != "size":
        return Method(getattr(np, name), value)
    if isinstance(value, np.ufunc) and callable(key := getattr(np.ufunc, name, None)):
        return Method(key, value)
    if isinstance(value, list) or not hasattr(value, name):
        hint = "Use an array, allocated up front, for a list." if isinstance(value, list) else ""
        raise b.refuse(f"'.{name}' of {describe(value)} is not supported", hint)
    if isinstance(value, tuple):
        return getattr(value, name)
    holder = vars(value) if isinstance(value, ModuleType) else value
    return outside(b, holder, name, getattr(value, name))


def bind(b: Builder, name: str, value: Value, reduces: bool = False) -> None:
    """`name = value`. A number that a loop carries goes straight to its IR variable."""
    frame = b.frame
    frame.iterators.discard(name)
    home = frame.homes.get(name)
    if home is not None and is_number(value) and type_of(value) == type_of(home):
        number: Scalar = casts.scalar(b, value)
        if number.imag is not None and home.expr in walk.variables(number.imag):
            number = casts.pin(b, number)
        for var, part in zip(home.parts, number.parts, strict=True):
            b.assign(var, part, reduces and scalars.accumulates(b, var, part))
        frame.variables[name] = home
    else:
        frame.variables[name] = arrays.settle(b, value, name, not frame.source.is_library)
