"""From a call to the cuts of each of its outputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import dask.array as da

from hotloop import frontend
from hotloop.dask.results import Operand, Output, outputs_of
from hotloop.dask.splitting import Chunks, Cut, SplitError, Splitter, explained
from hotloop.dask.values import Unsplittable
from hotloop.dask.workers import Call
from hotloop.ir.nodes import Raise, Var
from hotloop.report.inputs import ArrayInput, describe
from hotloop.signature import ArraySpec, ArrayType, Interface, TupleType


class CutOutput(NamedTuple):
    output: Output
    cuts: list[Cut]
    shape: tuple[int, ...]


class Plan(NamedTuple):
    interface: Interface
    positions: list[int]  # of the array arguments, among all arrays that the kernel reaches
    outputs: list[CutOutput]


def plan_for(call: Call, arrays: list[da.Array], token: str) -> Plan:
    """`token` stands for all of the call but its arrays. A time loop makes the same one again."""
    known = _plans_of(call.kernel.py_func, token, *((x.dtype, x.chunks) for x in arrays))
    if not known:
        splitter = _splitter(call, arrays)
        outputs = [CutOutput(output, *splitter.plan(output)) for output in splitter.outputs]
        known.append(Plan(splitter.program.interface, list(splitter.chunks), outputs))
    return known[0]


@lru_cache(maxsize=16)
def _plans_of(*key: object) -> list[Plan]:
    return []


def _splitter(call: Call, arrays: list[da.Array]) -> Splitter:
    kernel = call.kernel
    specs = [ArraySpec(array.shape, array.dtype) for array in arrays]
    with kernel._dispatcher.compilation(*call.filled(specs)) as (compilation, values):
        program, signature = compilation.program, compilation.signature
        if not hasattr(kernel.py_func, "translate"):  # C and Fortran use no library of ours
            inputs = kernel.py_func, signature, call.reached(), kernel.math
            program = frontend.translate(*inputs, has_shortcuts=False)
    name, params = kernel.__name__, program.main.params
    reached = list(_arrays_among(signature, values))
    operands: list[Operand] = []
    integers: dict[Var, int] = {}
    for var, item in describe(params, signature, values).items.items():
        if isinstance(item, ArrayInput):
            array = reached[len(operands)]
            slots = params[params.index(var) :][: 1 + 2 * array.ndim]
            operands.append(Operand(var.name, slots, array.shape, array.dtype))
        elif not var.type.is_float:
            integers[var] = int(item)
    positions = [next(n for n, each in enumerate(reached) if each is spec) for spec in specs]
    for position in program.interface.written - set(positions):
        raise SplitError(
            f"{name}() writes to `{operands[position].name}`, which chunks cannot share: "
            "pass it as an argument of its own"
        )
    try:
        outputs = outputs_of(program, operands)
    except Unsplittable as refusal:
        raise SplitError(f"{name}() cannot run lazily: {explained(refusal)}") from None
    for error in (stmt for stmt in program.main.body if isinstance(stmt, Raise)):
        raise SplitError(f"{name}() always raises {error.error} on such arrays: {error.message}")
    if not outputs:
        raise SplitError(
            f"{name}() must return one array or more to run on Dask arrays, which cannot be "
            "changed in place: return those that it writes"
        )
    chunks: dict[int, Chunks] = {p: a.chunks for p, a in zip(positions, arrays, strict=True)}
    return Splitter(name, program, operands, outputs, integers, chunks)


def _arrays_among(signature: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    for kind, value in zip(signature, values, strict=True):
        if isinstance(kind, TupleType):
            yield from _arrays_among(kind.items, value)
        elif isinstance(kind, ArrayType):
            yield value
