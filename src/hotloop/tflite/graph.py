"""A model file as tensors and operators, with everything that an index or a size claims checked."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.network.rounding import Quantisation
from hotloop.network.steps import Shape
from hotloop.tflite import names
from hotloop.tflite.flatbuffer import ModelError, Table, part

IDENTIFIER, SCHEMA_VERSION = b"TFL3", 3
MAX_RANK = 6
MAX_ELEMENTS = 2**30
MAX_FILE_BYTES = 2**30
MAX_OPERATORS, MAX_TENSORS = 2048, 16384
MAX_OPERANDS = 256
MAX_PORTS = 60  # inputs, and as many outputs: a kernel takes 128 arrays
DTYPES = ("float32", "int8", "uint8", "int32", "int64")


@dataclass(eq=False)
class Tensor:
    label: str
    shape: Shape
    dtype: str
    data: NDArray[Any] | None
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    scaled_axis: int

    @property
    def quantisation(self) -> Quantisation:
        """For a tensor with one scale."""
        if len(self.scales) != 1 or len(self.zero_points) != 1:
            raise ModelError(f"{self.label} has {len(self.scales)} scales; expected one")
        scale, zero_point, limits = self.scales[0], self.zero_points[0], np.iinfo(self.dtype)
        if not (0 < scale < np.inf and limits.min <= zero_point <= limits.max):
            raise ModelError(f"{self.label} has scale {scale} and zero point {zero_point}")
        return Quantisation(float(scale), int(zero_point))

    def constant(self, *dtypes: str) -> NDArray[Any]:
        self.expect(*dtypes)
        if self.data is None:
            raise ModelError(f"{self.label} is computed by the model; expected a constant")
        return self.data

    def expect(self, *dtypes: str, rank: int | None = None) -> Tensor:
        if self.dtype not in dtypes:
            raise ModelError(f"{self.label} is {self.dtype}; expected {' or '.join(dtypes)}")
        if rank is not None and len(self.shape) != rank:
            raise ModelError(f"{self.label} has shape {self.shape}; expected {rank} axes")
        return self


class Operator(NamedTuple):
    number: int
    name: str
    inputs: tuple[Tensor | None, ...]
    output: Tensor
    options: Table

    def input(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise ModelError(f"it lacks input {position}")
        return tensor

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def activation(self, field: int) -> str | None:
        code = self.options.scalar(field, "B")
        name = names.ACTIVATIONS[code] if code < len(names.ACTIVATIONS) else f"NUMBER {code}"
        if name and name.isupper():
            raise ModelError(f"the fused activation {name} is not supported")
        return name

    def gives(self, shape: Shape) -> None:
        if self.output.shape != shape:
            raise ModelError(
                f"it gives shape {shape}, but {self.output.label} has {self.output.shape}"
            )


class Graph(NamedTuple):
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


def read(data: bytes, options_types: dict[str, int | None]) -> Graph:
    """`options_types` has the supported operators, each with the number of its kind of options."""
    if data[4:8] != IDENTIFIER:
        raise ModelError("it is not a TensorFlow Lite model: bytes 4 to 8 are not TFL3")
    check_file_size(len(data))
    model = Table.root(data, "the model's table")
    if (version := model.scalar(0, "I")) != SCHEMA_VERSION:
        raise ModelError(f"it has schema version {version}; expected {SCHEMA_VERSION}")
    codes = [_operator_name(code) for code in model.tables(1, "operator code", MAX_OPERATORS)]
    buffers = [_contents(buffer) for buffer in model.tables(4, "buffer", MAX_TENSORS)]
    graph = _item(model.tables(2, "subgraph", MAX_OPERATORS), 0, "subgraph")
    operators, tables = (
        graph.tables(3, "operator", MAX_OPERATORS),
        graph.tables(0, "tensor", MAX_TENSORS),
    )
    called = [_item(codes, operator.scalar(0, "I"), "operator code") for operator in operators]
    if lacking := sorted(set(called) - options_types.keys()):
        raise ModelError(f"it uses operators that are not supported: {', '.join(lacking)}")
    tensors: dict[int, Tensor] = {}

    def tensor(number: int) -> Tensor:
        if number not in tensors:
            tensors[number] = _tensor(_item(tables, number, "tensor"), buffers)
        return tensors[number]

    def operator(number: int, table: Table) -> Operator:
        name, outputs = called[number], table.vector(2, "i4")
        if len(outputs) != 1:
            raise ModelError(f"operator {number} ({name}) has {len(outputs)} outputs; expected one")
        if options_types[name] and table.scalar(3, "B") not in (0, options_types[name]):
            raise ModelError(f"operator {number} ({name}) has another operator's options")
        numbers = table.numbers(1, "i4", "inputs", MAX_OPERANDS)
        inputs = (None if n == -1 else tensor(n) for n in numbers)
        options = table.table(4, f"the options of operator {number}")
        return Operator(number, name, tuple(inputs), tensor(int(outputs[0])), options)

    inputs = list(map(tensor, graph.numbers(1, "i4", "inputs", MAX_PORTS)))
    outputs = list(map(tensor, graph.numbers(2, "i4", "outputs", MAX_PORTS)))
    return Graph(inputs, outputs, [operator(*numbered) for numbered in enumerate(operators)])


def check_file_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise ModelError(f"the file has {size_bytes:,} bytes, and the limit is {MAX_FILE_BYTES:,}")


def _item(items: list[Any], number: int, noun: str) -> Any:
    if not 0 <= number < len(items):
        raise ModelError(f"it is damaged: it refers to {noun} {number}, and has {len(items)}")
    return items[number]


def _operator_name(code: Table) -> str:
    number = max(code.scalar(0, "b"), code.scalar(3, "i"))  # the first field ran out of numbers
    name = names.OPERATORS[number] if 0 <= number < len(names.OPERATORS) else f"number {number}"
    return f"CUSTOM {code.text(1)}" if name == "CUSTOM" else name


def _contents(buffer: Table) -> NDArray[np.uint8]:
    start = buffer.scalar(1, "Q")
    if start <= 1:  # otherwise the data follows the tables
        return buffer.vector(0, "u1")
    return np.frombuffer(part(buffer.data, start, buffer.scalar(2, "Q"), buffer.what), np.uint8)


def _tensor(table: Table, buffers: list[NDArray[np.uint8]]) -> Tensor:
    label = f'{table.what} "{table.text(3)}"'
    code, lengths = table.scalar(1, "B"), table.vector(0, "i4")
    dtype = names.TYPES[code] if code < len(names.TYPES) else f"of type number {code}"
    if dtype not in DTYPES:
        raise ModelError(f"{label} is {dtype}, which is not supported")
    if len(lengths) > MAX_RANK:
        raise ModelError(f"{label} has {len(lengths)} axes, and the limit is {MAX_RANK}")
    shape, is_data = tuple(lengths.tolist()), dtype in ("float32", "int8", "uint8")
    if min(shape, default=1) < is_data or prod(shape) > MAX_ELEMENTS:
        raise ModelError(f"{label} has shape {shape}, which is empty or too large")
    quantisation = table.table(4, f"the quantisation of {label}")
    kinds = {
        "a variable": table.scalar(5, "B"),
        "sparse": table.table(6, label).position,
        "kept in another file": table.scalar(10, "I"),
        "quantised in blocks or in a custom way": quantisation.scalar(4, "B"),
    }
    for kind in filter(kinds.get, kinds):
        raise ModelError(f"{label} is {kind}, which is not supported")
    raw, item = _item(buffers, table.scalar(2, "I"), "buffer"), np.dtype(dtype).newbyteorder("<")
    needed_bytes = prod(shape) * item.itemsize
    if len(raw) not in (0, needed_bytes):
        raise ModelError(f"{label} has {len(raw):,} bytes; its shape needs {needed_bytes:,}")
    data = raw.view(item).reshape(shape) if len(raw) == needed_bytes else None
    scales, zero_points = quantisation.vector(2, "f4"), quantisation.vector(3, "i8")
    return Tensor(label, shape, dtype, data, scales, zero_points, quantisation.scalar(6, "i"))
