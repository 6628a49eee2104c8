"""Where each tensor of a model is while its operators are turned into steps.

Little is copied. A tensor is written straight into the border that its reader needs, slices and
reshapes are views, and a chain of byte-to-byte operators is one table that runs when needed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.network.builder import Border, Builder
from hotloop.network.elementwise import add_elementwise, add_table, same
from hotloop.network.steps import Slot
from hotloop.network.target import storage
from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.graph import Tensor


class Value(NamedTuple):
    """With a `table`, the tensor is still to be computed as `table[slot - lowest]`."""

    slot: Slot
    border: Border | None = None
    table: NDArray[Any] | None = None
    lowest: int = 0
    layer: str = ""  # that the table belongs to


def every_value(dtype: str) -> NDArray[np.int64]:
    return np.arange(256) + np.iinfo(dtype).min


def stored(tensor: Tensor, values: Any) -> Any:
    """Values of the tensor as the arena holds them."""
    return values + storage().offset if tensor.dtype == "int8" else values


def stored_dtype(tensor: Tensor) -> str:
    return storage().dtype if tensor.dtype == "int8" else tensor.dtype


def zero_of(tensor: Tensor) -> float:
    return stored(tensor, tensor.quantisation.zero_point) if tensor.dtype == "int8" else 0.0


class Values:
    """`borders` has the one that each tensor's reader will ask for."""

    def __init__(self, builder: Builder, borders: dict[Tensor, Border], file_bytes: int) -> None:
        self.file_bytes = file_bytes
        self.builder = builder
        self._borders = borders
        self._values: dict[Tensor, Value] = {}

    def define(self, tensor: Tensor, value: Value) -> None:
        if tensor in self._values or tensor.data is not None:
            raise ModelError(f"{tensor.label} is given a value twice")
        self._values[tensor] = value

    def take_in(self, tensor: Tensor, slot: Slot) -> None:
        self.define(tensor, self._from_outside(tensor, slot))

    def hand_out(self, tensor: Tensor, out: Slot) -> None:
        value = self._tabled(tensor)
        if value.table is None:
            add_elementwise(self.builder, out, same, [value.slot])
        else:
            self.builder.layer = value.layer or self.builder.layer
            add_table(self.builder, out, value.slot, value.lowest, value.table)

    def new(self, tensor: Tensor, is_dense: bool = False) -> Slot:
        border = self._borders.get(tensor)
        if border and (is_dense or (len(border.widths) == 4 and any(border.widths[3]))):
            border = None  # an image's rows stay dense
        value = self._allocated(tensor, border)
        self.define(tensor, value)
        return value.slot

    def mapped(self, source: Tensor, result: Tensor, function: Callable[[Any], Any]) -> None:
        """`function` takes an array of all that the 8-bit `source` can hold."""
        value = self._tabled(source)
        self.define(result, value._replace(table=function(value.table), layer=self.builder.layer))

    def slot(self, tensor: Tensor, dense_from: int | None = None) -> Slot:
        """The axes from `dense_from` on will be dense."""
        value = self._value(tensor)
        if value.table is not None:
            value = self._values[tensor] = self._copy(tensor, self._borders.get(tensor))
        if dense_from is not None and not value.slot.is_dense(dense_from):
            value = self._copy(tensor, None)
        return value.slot

    def padded(self, tensor: Tensor, border: Border) -> Slot:
        """With dense rows, if it is an image."""
        if border.is_empty:
            return self.slot(tensor, 2)
        self.slot(tensor)
        value = self._value(tensor)
        if value.border != border:
            value = self._copy(tensor, border)
        return border.around(value.slot)

    def _allocated(self, tensor: Tensor, border: Border | None) -> Value:
        return Value(self.builder.array(tensor.shape, stored_dtype(tensor), border), border)

    def _copy(self, tensor: Tensor, border: Border | None) -> Value:
        value, copy = self._value(tensor), self._allocated(tensor, border)
        if value.table is None:
            add_elementwise(self.builder, copy.slot, same, [value.slot])
            return copy
        reader, self.builder.layer = self.builder.layer, value.layer
        add_table(self.builder, copy.slot, value.slot, value.lowest, stored(tensor, value.table))
        self.builder.layer = reader
        return copy

    def _from_outside(self, tensor: Tensor, slot: Slot) -> Value:
        if tensor.dtype == "float32":
            return Value(slot)
        table = every_value(tensor.expect("int8", "uint8").dtype)
        return Value(slot, None, table, int(table[0]), "input")

    def _tabled(self, tensor: Tensor) -> Value:
        value = self._value(tensor)
        if value.table is not None or tensor.dtype == "float32":
            return value
        table = every_value(tensor.dtype)
        return Value(value.slot, None, table, int(stored(tensor, table[0])))

    def _value(self, tensor: Tensor) -> Value:
        if tensor not in self._values:
            if tensor.data is None:
                raise ModelError(f"{tensor.label} is read before anything has written it")
            self._values[tensor] = self._from_outside(tensor, self.builder.constant(tensor.data))
        return self._values[tensor]
