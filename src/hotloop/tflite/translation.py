"""Turns a model file into the steps of a network."""

import contextlib
from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

from hotloop.network.builder import Border, Builder, NetworkError, Program, check_memory
from hotloop.tflite import arithmetic, moving, softmax, windows
from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.graph import Graph, Operator, Tensor, read
from hotloop.tflite.values import Values

MAX_TERMS = 10**12


class Rule(NamedTuple):
    translate: Callable[[Operator, Values], None]
    options_type: int | None = None  # the schema's number for the table of options that it reads
    border: Callable[[Operator], Border] | None = None  # that it needs around its first input


def _window_border(op: Operator) -> Border:
    return windows.window_of(op).border


RULES = {
    "CONV_2D": Rule(windows.convolution, 1, _window_border),
    "DEPTHWISE_CONV_2D": Rule(windows.convolution, 2, _window_border),
    "AVERAGE_POOL_2D": Rule(windows.pool, 5, _window_border),
    "MAX_POOL_2D": Rule(windows.pool, 5, _window_border),
    "FULLY_CONNECTED": Rule(windows.fully_connected, 8),
    "MEAN": Rule(windows.mean, 27),
    "ADD": Rule(arithmetic.binary, 11),
    "SUB": Rule(arithmetic.binary, 28),
    "MUL": Rule(arithmetic.binary, 21),
    "LOGISTIC": Rule(arithmetic.logistic),
    "QUANTIZE": Rule(arithmetic.quantize),
    "DEQUANTIZE": Rule(arithmetic.dequantize),
    "SOFTMAX": Rule(softmax.softmax, 9),
    "PAD": Rule(moving.pad, None, moving.border_of),
    "RESHAPE": Rule(moving.reshape),
    "TRANSPOSE": Rule(moving.transpose),
    "STRIDED_SLICE": Rule(moving.strided_slice, 32),
    "CONCATENATION": Rule(moving.concatenation, 10),
}


def translate(data: bytes) -> tuple[Graph, Program]:
    graph = read(data, {name: rule.options_type for name, rule in RULES.items()})
    if not graph.inputs or not graph.outputs:
        raise ModelError("it has no inputs or no outputs")
    _check_work(graph)
    builder = Builder()
    values = Values(builder, _borders(graph), len(data))
    for tensor in graph.inputs:
        values.take_in(tensor, builder.argument(tensor.shape, tensor.dtype))
    for op in graph.operators:
        builder.layer = layer_name(op)
        with _blaming(op):
            RULES[op.name].translate(op, values)
    for tensor in graph.outputs:
        builder.layer = "output"
        values.hand_out(tensor, builder.argument(tensor.shape, tensor.dtype))
    return graph, builder.finish(len(graph.inputs))


def layer_name(op: Operator) -> str:
    return f"{op.number} {op.name}"


def _check_work(graph: Graph) -> None:
    """Before anything is prepared: a small file can use the same filters many times over, or slide
    a huge window, and loading runs the model once."""
    terms = filter_bytes = 0
    for op in graph.operators:
        with _blaming(op):
            terms += prod(op.output.shape) * windows.terms_of(op)
            if terms > MAX_TERMS:
                raise ModelError(
                    f"a run takes {terms:,} operations, and the limit is {MAX_TERMS:,}"
                )
            if op.name in windows.WEIGHTED:
                filter_bytes += op.input(1).constant("float32", "int8").nbytes
                check_memory(filter_bytes)


def _borders(graph: Graph) -> dict[Tensor, Border]:
    """For each tensor, the border that the first reader to need one needs."""
    borders: dict[Tensor, Border] = {}
    for op in graph.operators:
        with _blaming(op):
            if (find := RULES[op.name].border) and not (border := find(op)).is_empty:
                borders.setdefault(op.input(0), border)
    return borders


def _blaming(op: Operator) -> contextlib.AbstractContextManager[None]:
    return blaming(f"operator {op.number} ({op.name})")


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, NetworkError) as error:
        raise ModelError(f"{subject}: {error}") from None
