"""What a report keeps of a call's arguments: sizes, addresses and numbers, but not the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from hotloop.ir.nodes import Var
from hotloop.model.formula import floor
from hotloop.model.problem import MADE_UP_ADDRESS_STEP
from hotloop.signature import ArrayType, ScalarType, TupleType, ValueType

MAX_TABLE_ELEMENTS = 64  # an integer array this small may hold loop bounds, as `lo` and `hi` do

Resize = Callable[[float, str], float]


class ArrayInput(NamedTuple):
    address: int
    shape: tuple[float, ...]
    strides: tuple[float, ...]
    table: dict[tuple[int, ...], float]

    def resized(self, resize: Resize, name: str) -> ArrayInput:
        shape = tuple(resize(n, f"{name}.shape[{axis}]") for axis, n in enumerate(self.shape))
        order = sorted(range(len(shape)), key=lambda axis: (abs(self.strides[axis]), -axis))
        strides = list(self.strides)
        for depth, axis in enumerate(order):
            old = prod(max(self.shape[inner], 1) for inner in order[:depth])
            new = prod(shape[inner] for inner in order[:depth])
            unit, rest = divmod(self.strides[axis], old)
            strides[axis] = floor(self.strides[axis] / old * new) if rest else unit * new
        table = {at: resize(n, f"{name}{list(at)}") for at, n in self.table.items()}
        return ArrayInput(self.address, shape, tuple(strides), table)


class Inputs(NamedTuple):
    """By the first parameter of each argument."""

    params: tuple[Var, ...]
    items: dict[Var, ArrayInput | float]

    def resized(self, resize: Resize) -> Inputs:
        """`resize` is given each extent and integer with its name, and returns its new value."""
        items = dict(self.items)
        for var, item in self.items.items():
            if isinstance(item, ArrayInput):
                items[var] = item.resized(resize, var.name.removesuffix(".data"))
            elif var.type.is_integer:
                items[var] = resize(item, var.name)
        return Inputs(self.params, items)

    @property
    def arrays(self) -> dict[Var, ArrayInput]:
        return {var: item for var, item in self.items.items() if isinstance(item, ArrayInput)}

    @property
    def values(self) -> dict[Var, float]:
        values: dict[Var, float] = {}
        for var, item in self.items.items():
            slots = (
                (item.address, *item.shape, *item.strides) if isinstance(item, tuple) else [item]
            )
            values.update(zip(self.params[self.params.index(var) :], slots, strict=False))
        return values


def describe(
    params: tuple[Var, ...], signature: Sequence[ValueType], args: Sequence[Any]
) -> Inputs:
    items: dict[Var, ArrayInput | float] = {}
    slot = 0

    def visit(type: ValueType, value: Any) -> None:
        nonlocal slot
        if isinstance(type, ArrayType):
            items[params[slot]] = _array(value, (slot + 1) * MADE_UP_ADDRESS_STEP)
            slot += 1 + 2 * type.ndim
        elif isinstance(type, TupleType):
            for pair in zip(type.items, value, strict=True):
                visit(*pair)
        elif isinstance(type, ScalarType) and type.dtype.startswith("complex"):
            items[params[slot]], items[params[slot + 1]] = float(value.real), float(value.imag)
            slot += 2
        elif isinstance(type, ScalarType):
            items[params[slot]] = float(value) if params[slot].type.is_float else int(value)
            slot += 1

    for pair in zip(signature, args, strict=True):
        visit(*pair)
    return Inputs(params, items)


def is_table(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype.kind in "iu" and array.size <= MAX_TABLE_ELEMENTS


def _array(value: Any, made_up_address: int) -> ArrayInput:
    if not isinstance(value, np.ndarray):
        return ArrayInput(made_up_address, value.shape, value.strides, {})
    entries = np.ndenumerate(value) if is_table(value) else ()
    table: dict[tuple[int, ...], float] = {at: int(n) for at, n in entries}
    return ArrayInput(value.__array_interface__["data"][0], value.shape, value.strides, table)
