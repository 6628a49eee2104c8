"""Calls to C and Fortran routines from `hotloop.load`, which become functions of the program."""

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from itertools import combinations, count
from typing import Any

from hotloop import signature as types
from hotloop.frontend import arrays, casts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.recursion import Routine
from hotloop.frontend.values import Scalar, Value, View, describe, is_number
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Array, Call, Expr, Function


def call(
    b: Builder, stand_in: Any, args: tuple[Value, ...], keywords: Mapping[str, Value], math: str
) -> Value:
    """`stand_in` is the Python function that has the routine's parameters."""
    try:
        bound = signature(stand_in).bind(*args, **keywords)
    except TypeError as error:
        b.fail("TypeError", f"{stand_in.__name__}(): {error}")
    bound.apply_defaults()
    values = arrays.settle(b, bound.args)
    passed = _Passed(b, [value for value in values if isinstance(value, View)])
    program = stand_in.translate(tuple(map(passed.type_of, values)), math)
    name = f"{stand_in.__name__}_{len(b.routines)}"
    function = _with_storage(replace(program.main, name=name), passed.storage)
    b.routines[name] = Routine(name, None, function=function)
    slots = tuple(b.fresh(stand_in.__name__, var.type) for var in function.results)
    b.emit(Call(name, tuple(passed.slots), slots, at=b.at))
    b.stored += [array.storage for array in walk.arrays_written(function.body)]
    result = program.interface.result
    kinds = result.items if isinstance(result, types.TupleResult) else (result,)
    numbers = []
    for kind, slot in zip(kinds, slots, strict=False):
        assert isinstance(kind, types.ScalarType)
        dtype = casts.supported(b, kind.dtype)
        numbers.append(casts.cast(b, Scalar(dtype, False, slot), dtype, kind.weak))
    return tuple(numbers) if numbers[1:] else next(iter(numbers), None)


class _Passed:
    """The arguments as a call from Python would describe and flatten them."""

    def __init__(self, b: Builder, given: list[View]) -> None:
        self.b = b
        self.given = given
        self.positions = count()
        self.slots: list[Expr] = []
        self.storage: dict[str, frozenset[str]] = {}  # the routine's names for it, and ours

    def type_of(self, value: Value) -> types.ValueType:
        if value is None:
            return types.ConstantType(None)
        if isinstance(value, (tuple, list)):
            return types.TupleType(tuple(map(self.type_of, value)))
        if isinstance(value, View):
            return self._array_type(value)
        if not is_number(value):
            raise self.b.refuse(f"a loaded routine cannot take {describe(value)}")
        number = casts.scalar(self.b, value)
        self.slots += number.parts
        return types.ScalarType(number.dtype.name, number.weak)

    def _array_type(self, view: View) -> types.ArrayType:
        # Once any two might overlap, the routine must assume that all do, and test it.
        is_apart = not any(x.base.storage & y.base.storage for x, y in combinations(self.given, 2))
        position, strides = next(self.positions), views.strides(view)
        number = position if is_apart else 0
        name = f"argument {number}"
        self.storage[name] = self.storage.get(name, frozenset()) | view.base.storage
        self.slots += (views.address(view), *view.shape, *strides)
        units = [n for n, s in enumerate(strides) if s == build.const(view.dtype.itemsize)]
        is_vector = len(strides) == len(units) == 1
        return types.ArrayType(
            view.dtype.name,
            len(strides),
            position,
            number,
            next(iter(units), None),
            "C" if is_vector else view.order,
            view.base.swapped,
            view.writable,
            self_overlapping=view.base.self_overlapping or build.ZERO in strides,
        )


def _with_storage(function: Function, storage: Mapping[str, frozenset[str]]) -> Function:
    """One name means the same memory throughout a program."""

    def moved(array: Array) -> Array:
        names = (storage.get(name, {f"{name} of {function.name}"}) for name in array.storage)
        return array._replace(storage=frozenset().union(*names))

    allocated = (s.array for s in walk.statements(function.body) if isinstance(s, Allocate))
    renaming = {array: moved(array) for array in (*walk.arrays(function.body), *allocated)}
    return replace(function, body=walk.renamed(function.body, {}, renaming))
