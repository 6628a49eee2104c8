"""Scratch buffers: packed operands, and accumulators that wait between blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from hotloop.analysis.statements import Statement
from hotloop.analysis.temporaries import Temporary
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Call,
    Expr,
    Load,
    ParallelFor,
    Stmt,
    Var,
)
from hotloop.ir.types import I64, POINTER, U8
from hotloop.lower.bounds import Range, named
from hotloop.plan import tree
from hotloop.plan.tree import Band, Parallel, Plan

ALIGNMENT_BYTES = 64


class Panels(NamedTuple):
    """Each step of a tiled loop sets `number` and `start` for the panel that it is in."""

    origin: Expr
    width: int
    number: Var
    start: Var


class Buffer(NamedTuple):
    element: Load
    setup: Body
    most_bytes: Expr
    panels: Panels | None


def buffer(
    logical: Load,
    axes: Sequence[Var],
    ranges: Sequence[Range],
    most: Sequence[Expr],
    panel: int | None,
) -> Buffer:
    """Lays `logical` out densely over `ranges`, which are never longer than `most`."""
    code: list[Assign] = []
    name, item_bytes = logical.array.data.name, logical.array.element.bytes
    origins = [
        named(f"{name} {a.name}_origin", r.start, code) for a, r in zip(axes, ranges, strict=True)
    ]
    indices = [build.sub(axis, origin) for axis, origin in zip(axes, origins, strict=True)]
    lengths = [build.sub(r.stop, r.start) for r in ranges]
    limits, panels = list(most), None
    if panel:
        axis = axes[-1]
        panels = Panels(
            origins[-1], panel, Var(f"{axis.name}$panel", I64), Var(f"{axis.name}$panel_start", I64)
        )
        indices = [panels.number, *indices[:-1], build.sub(axis, panels.start)]
        lengths, limits = (
            [build.ceil_div(s[-1], panel), *s[:-1], build.const(panel)] for s in (lengths, limits)
        )
    else:
        lengths[-1], limits[-1] = (_padded(s[-1], item_bytes) for s in (lengths, limits))
    strides: list[Expr] = [build.const(item_bytes)]
    for position in range(len(lengths) - 1, 0, -1):
        strides.insert(
            0, named(f"{name} stride{position - 1}", build.mul(lengths[position], strides[0]), code)
        )
    array = logical.array._replace(shape=(), strides=tuple(strides))
    most_bytes = build.fold(
        "mul", [build.const(item_bytes), *(build.op("max", n, 0) for n in limits)]
    )
    return Buffer(Load(array, tuple(indices)), tuple(code), most_bytes, panels)


def _padded(length: Expr, item_bytes: int) -> Expr:
    """An odd number of cache lines, so that rows fall in different cache sets."""
    per_line = ALIGNMENT_BYTES // item_bytes
    return build.mul(build.op("or", build.ceil_div(length, per_line), 1), per_line)


def allocation(buffers: Sequence[Buffer]) -> Body:
    """Carves the buffers out of one request for scratch memory."""
    data = Var("$scratch", POINTER)
    used: Expr = build.ZERO
    carving: list[Stmt] = []
    for each in buffers:
        carving.append(Assign(each.element.array.data, build.offset(data, used)))
        used = build.add(used, build.round_up(each.most_bytes, ALIGNMENT_BYTES))
    whole = Array("scratch", U8, data, (), (), frozenset({"scratch"}))
    return (Allocate(whole, used, "scratch"), *carving)


def window_buffer(array: Array, windows: Mapping[int, tuple[Expr, int]]) -> Buffer:
    """Puts a part of a temporary in scratch memory, by setting its address and strides.

    `windows` gives the first index and the greatest length along each axis that is cut.
    """
    axes = list(range(len(array.shape)))
    if (
        array.strides[0] != build.const(array.element.bytes)
        or array.strides[-1] == array.strides[0]
    ):
        axes.reverse()
    code: list[Stmt] = []
    size_bytes: Expr = build.const(array.element.bytes)
    origin_bytes: Expr = build.ZERO
    for axis in axes:
        stride, (first, length) = array.strides[axis], windows.get(axis, (build.ZERO, None))
        if isinstance(stride, Var):
            code.append(Assign(stride, _padded(size_bytes, 1)))
            stride = _padded(size_bytes, 1)
        size_bytes = build.mul(
            stride,
            array.shape[axis] if length is None else build.op("min", length, array.shape[axis]),
        )
        origin_bytes = build.add(origin_bytes, build.mul(first, stride))
    memory = array._replace(data=Var(f"{array.data.name} window", POINTER))
    code.append(Assign(array.data, build.offset(memory.data, build.op("neg", origin_bytes))))
    return Buffer(Load(memory, ()), tuple(code), size_bytes, None)


def with_allocations(
    body: Body,
    plan: Plan,
    statements: Mapping[int, Statement],
    temporaries: Mapping[Array, Temporary],
) -> Body:
    """Allocates each temporary that is still used whole, for no longer than it is needed.

    Threads that share a loop each have their own of those that it makes.
    """
    nodes = list(tree.nodes(plan))
    local = {array for band in nodes if isinstance(band, Band) for array in band.local_arrays}
    shared = {  # a loop may be distributed, and only some of its parts shared out
        (array, split.axis)
        for node in nodes
        if isinstance(node, Parallel)
        for run in tree.runs(node)
        for array in walk.arrays(statements[run.statement].body)
        for split in node.splits
    }
    whole = {array: each for array, each in temporaries.items() if array not in local}
    per_task = {
        a: whole.pop(a) for a in list(whole) if any((a, i) in shared for i in whole[a].loops)
    }

    def in_tasks(stmt: Stmt) -> Stmt:
        if isinstance(stmt, ParallelFor):
            return replace(stmt, body=_allocating(stmt.body, per_task))
        return walk.map_bodies(stmt, lambda inner: tuple(map(in_tasks, inner)))

    return _allocating(tuple(map(in_tasks, body)) if per_task else body, whole)


def _allocating(body: Body, temporaries: Mapping[Array, Temporary]) -> Body:
    # By address, since a window of an array is another array.
    used = [{array.data for array in walk.arrays((stmt,))} for stmt in body]
    code: list[list[Stmt]] = [[stmt] for stmt in body]
    for array, (request, _, strides) in temporaries.items():
        if users := [position for position, pointers in enumerate(used) if array.data in pointers]:
            pitches = zip(array.strides, strides, strict=True)
            setup = [Assign(var, value) for var, value in pitches if isinstance(var, Var)]
            code[users[0]][:0] = [*setup, replace(request, zeroed=False)]
            code[users[-1]] += [Call("release", (array.data,))] * (request.place == "heap")
    return tuple(stmt for group in code for stmt in group)
