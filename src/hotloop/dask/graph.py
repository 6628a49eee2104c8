"""Builds the Dask graph of a call: one task for each window on which the kernel runs."""

from __future__ import annotations

import inspect
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from hotloop.dask.merging import merged_along_last
from hotloop.dask.results import Operand, Output, outputs_of, rebuilt
from hotloop.dask.splitting import Chunks, Cut, SplitError, Splitter, explained
from hotloop.dask.values import Unsplittable
from hotloop.dask.workers import Call, Kept, Shipped, Window, piece
from hotloop.ir.nodes import Var
from hotloop.kernel import Kernel
from hotloop.report.inputs import ArrayInput, describe
from hotloop.signature import ArraySpec, ArrayType, TupleType

Spans: TypeAlias = dict[int, list[tuple[int, int]]]  # along each axis, by the operand's position


def apply(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What `kernel(*args, **kwargs)` returns, computed chunk by chunk: a Dask array for each array
    or number.

    The compiler finds which chunked axes can be split, and the halo that each needs. The others are
    kept whole, and if none is left `SplitError` gives the reason. The kernel works on copies of the
    arrays that it writes.
    """
    kernel = kernel if isinstance(kernel, Kernel) else Kernel(kernel)
    bound = inspect.signature(kernel.py_func).bind(*args, **kwargs)
    args, kwargs = bound.args, bound.kwargs
    values = [*args, *kwargs.values()]
    arrays = {n: _chunked(value) for n, value in enumerate(values) if _is_array(value)}
    call = Call(kernel, tuple(map(_blank, values)), tuple(kwargs), tuple(arrays))
    splitter = _splitter(kernel, call, list(arrays.values()))
    graph = _Graph(call, splitter, list(arrays.values()))
    return rebuilt(splitter.program.interface.result, map(graph.array, splitter.outputs))


class _Graph:
    """Tasks are named after their windows, so outputs that need the same window share a run."""

    def __init__(self, call: Call, splitter: Splitter, arrays: list[da.Array]) -> None:
        self.splitter, self.shipped = splitter, Shipped(call)
        self.arrays = dict(zip(splitter.chunks, arrays, strict=True))
        code = repr(call.reached().content), call.kernel.math, self.shipped.fingerprint
        self.name, self.token = call.kernel.__name__, tokenize(code, call[1:], *arrays)

    def array(self, output: Output) -> da.Array:
        cuts, shape = self.splitter.plan(output)
        # Until they are merged, parts lie along extra axes.
        merges = [cut.split.merge for cut in cuts if cut.split.merge]
        chunks: list[tuple[int, ...]] = [(size,) for size in shape]
        axes = []
        for split, edges in cuts:
            axes.append(len(chunks) if split.result_axis is None else split.result_axis)
            if split.result_axis is None:
                chunks.append((1,) * (len(edges) - 1))
            else:
                chunks[split.result_axis] = tuple(high - low for low, high in pairwise(edges))

        name = "-".join([self.name, *map(str, output.path), self.token])
        tasks: dict[Any, Task] = {}
        for index in product(*(range(len(sizes)) for sizes in chunks)):
            chosen = [(cut, index[axis]) for cut, axis in zip(cuts, axes, strict=True)]
            spans, kept = self._narrowed(output, len(shape), chosen)
            key = (name, *index)
            if len(self.splitter.outputs) == 1:
                tasks[key] = self._run(key, spans, kept, tasks)
            else:
                ends = [end for each in spans.values() for span in each for end in span]
                run: Any = (f"{self.name}-run-{self.token}", *ends)
                tasks[run] = self._run(run, spans, None, tasks)
                tasks[key] = Task(key, kept.taken_from, TaskRef(run))
        sources: list[Any] = list(self.arrays.values())
        graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
        array = da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), output.dtype))
        for merge in reversed(merges):
            array = merged_along_last(array, merge)
        return array

    def _narrowed(
        self, output: Output, ndim: int, chosen: list[tuple[Cut, int]]
    ) -> tuple[Spans, Kept]:
        """What a task is given of each operand, and what it keeps of the output."""
        spans = {p: [(0, size) for size in array.shape] for p, array in self.arrays.items()}
        index: list[slice | None] = [slice(None)] * ndim
        weight = 1.0
        for (split, edges), chunk in chosen:
            start, stop = edges[chunk : chunk + 2]
            low, high = split.window(start, stop)
            if split.result_axis is None:
                index.append(None)
                weight *= split.weight(low, high)
            else:
                index[split.result_axis] = slice(start - low, stop - low)
            for position, axis in split.axes.items():
                spans[position][axis] = low, high + spans[position][axis][1] - split.length
        return spans, Kept(output.path, output.dtype, tuple(index), weight)

    def _run(self, key: Any, spans: Spans, kept: Kept | None, tasks: dict[Any, Task]) -> Task:
        written = self.splitter.program.interface.written
        windows, inputs = [], list[TaskRef]()
        for position, array in self.arrays.items():
            places, keys = _pieces(array, spans[position], tasks)
            shape = tuple(high - low for low, high in spans[position])
            windows.append(Window(shape, array.dtype, places, position in written))
            inputs += map(TaskRef, keys)
        return Task(key, partial(self.shipped, kept, windows), *inputs)


def _is_array(value: object) -> bool:
    return isinstance(value, da.Array | np.ndarray)


def _blank(value: Any) -> Any:
    """An array's place among the arguments is filled in by each task."""
    return None if _is_array(value) else value


def _chunked(array: Any) -> da.Array:
    if isinstance(array, np.ndarray):
        return da.from_array(array, chunks=-1, asarray=False)  # type: ignore[no-any-return]
    if np.isnan(array.shape).any():
        raise SplitError("an array's chunk sizes are unknown: call its `compute_chunk_sizes()`")
    return array  # type: ignore[no-any-return]


def _splitter(kernel: Kernel, call: Call, arrays: list[da.Array]) -> Splitter:
    specs = [ArraySpec(array.shape, array.dtype) for array in arrays]
    with kernel._dispatcher.compilation(*call.filled(specs)) as (compilation, values):
        program, signature = compilation.program, compilation.signature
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


def _pieces(
    array: da.Array, spans: list[tuple[int, int]], tasks: dict[Any, Task]
) -> tuple[list[tuple[slice, ...]], list[Any]]:
    """Where each piece of a window goes, and its key. Halos are cut out by tasks of their own, so
    that whole chunks need not travel between workers."""
    along_axes = [_overlaps(*pair) for pair in zip(array.chunks, spans, strict=True)]
    keys, places = [], []
    for parts in product(*map(list, along_axes)):
        index = tuple(chunk for chunk, _, _ in parts)
        source = tuple(part for _, part, _ in parts)
        key = (array.name, *index)
        sizes = (array.chunks[axis][chunk] for axis, chunk in enumerate(index))
        if source != tuple(slice(0, size) for size in sizes):
            ends = [end for part in source for end in (part.start, part.stop)]
            whole, key = key, (f"halo-{array.name}", *index, *ends)
            tasks[key] = Task(key, partial(piece, source), TaskRef(whole))
        keys.append(key)
        places.append(tuple(place for _, _, place in parts))
    return places, keys


def _overlaps(sizes: tuple[int, ...], span: tuple[int, int]) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk that the span meets, with where they meet in the chunk and in the span."""
    edges, (low, high) = [0, *accumulate(sizes)], span
    for chunk in range(bisect_right(edges, low) - 1, len(sizes)):
        edge = edges[chunk]
        if edge >= high:
            break
        start, stop = max(low, edge), min(high, edges[chunk + 1])
        yield chunk, slice(start - edge, stop - edge), slice(start - low, stop - low)
