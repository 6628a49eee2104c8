"""The arrays and numbers that a kernel returns, alone or in tuples."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hotloop.dask.values import Unsplittable
from hotloop.frontend.program import Program
from hotloop.ir.nodes import Var
from hotloop.signature import (
    ArgumentResult,
    ArrayResult,
    ConstantType,
    Result,
    ScalarType,
    TupleResult,
)


class Operand(NamedTuple):
    """An array that the kernel is given. `slots` are its data, extents and strides."""

    name: str
    slots: tuple[Var, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Output(NamedTuple):
    """`path` indexes the returned tuples. `slots` are as an operand's, or a number's parts."""

    path: tuple[int, ...]
    dtype: np.dtype[Any]
    slots: tuple[Var, ...]
    is_array: bool = True
    is_operand: bool = False


def outputs_of(program: Program, operands: Sequence[Operand]) -> list[Output]:
    slots = iter(program.main.results)

    def taken(count: int) -> tuple[Var, ...]:
        return tuple(next(slots) for _ in range(count))

    def visit(result: Result, path: tuple[int, ...]) -> Iterator[Output]:
        if isinstance(result, TupleResult):
            for index, item in enumerate(result.items):
                yield from visit(item, (*path, index))
        elif isinstance(result, ArgumentResult):
            operand = operands[result.position]
            yield Output(path, operand.dtype, operand.slots, is_operand=True)
        elif isinstance(result, ArrayResult):
            dtype = np.dtype(result.dtype).newbyteorder("S" if result.swapped else "=")
            yield Output(path, dtype, taken(2 + 2 * result.ndim)[1:])
        elif isinstance(result, ScalarType):
            dtype = np.dtype(result.dtype)
            yield Output(path, dtype, taken(2 if dtype.kind == "c" else 1), is_array=False)
        elif not isinstance(result, ConstantType):
            raise Unsplittable("the kind of thing that it returns is decided as it runs")

    return list(visit(program.interface.result, ()))


def rebuilt(result: Result, arrays: Iterator[Any]) -> Any:
    """What the kernel returns, with the next of `arrays` for each output."""
    if isinstance(result, TupleResult):
        items = [rebuilt(item, arrays) for item in result.items]
        return namedtuple(result.name, result.fields)(*items) if result.fields else tuple(items)
    return result.value if isinstance(result, ConstantType) else next(arrays)
