"""Builds the Dask graph of a call: one task for each window on which the kernel runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from hotloop.dask.merging import merged_along_last
from hotloop.dask.pieces import Source, Span
from hotloop.dask.planning import CutOutput, plan_for
from hotloop.dask.results import rebuilt
from hotloop.dask.splitting import SplitError
from hotloop.dask.workers import Call, Kept, Shipped, Watched
from hotloop.kernel import Kernel

Spans: TypeAlias = tuple[tuple[Span, ...], ...]  # of each array argument, along each axis


def apply(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What `kernel(*args, **kwargs)` returns, computed chunk by chunk: a Dask array for each array
    or number.

    The compiler finds which chunked axes can be split, and the halo that each needs. The others are
    kept whole, and if none is left `SplitError` gives the reason. The kernel works on copies of the
    arrays that it writes.
    """
    if inspect.ismethod(kernel):
        args = kernel.__self__, *args
        kernel = kernel.__func__
    kernel = kernel if isinstance(kernel, Kernel) else Kernel(kernel)
    bound = inspect.signature(kernel.py_func).bind(*args, **kwargs)
    args, kwargs = bound.args, bound.kwargs
    values = [*args, *kwargs.values()]
    arrays = {n: _chunked(value) for n, value in enumerate(values) if _is_array(value)}
    call = Call(kernel, tuple(map(_blank, values)), tuple(kwargs), tuple(arrays))
    return _Graph(call, list(arrays.values())).results()


class _Graph:
    def __init__(self, call: Call, arrays: list[da.Array]) -> None:
        watched = Watched(call)
        self.shipped, self.arrays, self.name = Shipped(watched), arrays, call.kernel.__name__
        code = repr(watched.reached.content), call.kernel.math, self.shipped.fingerprint
        call_token = tokenize(code, call[1:])
        self.plan, self.token = plan_for(call, arrays, call_token), tokenize(call_token, *arrays)
        self.sources = [
            Source(array, position in self.plan.interface.written, f"{position}-{self.token}")
            for position, array in zip(self.plan.positions, arrays, strict=True)
        ]
        self.runs: dict[Spans, Task] = {}  # that several outputs may take from

    def results(self) -> Any:
        layers = list(map(self._chunk_tasks, self.plan.outputs))
        shared = [*self.runs.values(), *(task for each in self.sources for task in each.tasks())]
        pairs = zip(self.plan.outputs, layers, strict=True)
        arrays = (self._array(output, [*tasks, *shared]) for output, tasks in pairs)
        return rebuilt(self.plan.interface.result, arrays)

    def _name_of(self, planned: CutOutput) -> str:
        return "-".join([self.name, *map(str, planned.output.path), self.token])

    def _array(self, planned: CutOutput, tasks: list[Task]) -> da.Array:
        name, (chunks, _) = self._name_of(planned), _chunks_of(planned)
        sources: list[Any] = self.arrays
        graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, sources)
        meta = np.empty((0,) * len(chunks), planned.output.dtype)
        array = da.Array(graph, name, chunks, meta=meta)
        for split, _ in reversed(planned.cuts):
            array = merged_along_last(array, split.merge) if split.merge else array
        return array

    def _chunk_tasks(self, planned: CutOutput) -> list[Task]:
        name, (chunks, axes) = self._name_of(planned), _chunks_of(planned)
        tasks = []
        for index in product(*(range(len(sizes)) for sizes in chunks)):
            spans, kept = self._narrowed(planned, [index[axis] for axis in axes])
            if len(self.plan.outputs) == 1:
                tasks.append(self._run((name, *index), spans, kept))
                continue
            if spans not in self.runs:
                key = f"{self.name}-run-{self.token}", len(self.runs)
                self.runs[spans] = self._run(key, spans, None)
            tasks.append(Task((name, *index), kept.taken_from, self.runs[spans].ref()))
        return tasks

    def _narrowed(self, planned: CutOutput, chosen: list[int]) -> tuple[Spans, Kept]:
        """What a task is given of each operand, and what it keeps of the output."""
        pairs = zip(self.plan.positions, self.arrays, strict=True)
        spans = {position: [(0, size) for size in array.shape] for position, array in pairs}
        part: list[slice | None] = [slice(None)] * len(planned.shape)
        weight = 1.0
        for (split, edges), chunk in zip(planned.cuts, chosen, strict=True):
            start, stop = edges[chunk : chunk + 2]
            low, high = split.window(start, stop)
            if split.result_axis is None:
                part.append(None)
                weight *= split.weight(low, high)
            else:
                part[split.result_axis] = slice(start - low, stop - low)
            for position, axis in split.axes.items():
                spans[position][axis] = low, high + spans[position][axis][1] - split.length
        kept = Kept(planned.output.path, planned.output.dtype, tuple(part), weight)
        return tuple(map(tuple, spans.values())), kept

    def _run(self, key: Any, spans: Spans, kept: Kept | None) -> Task:
        found = list(map(Source.window, self.sources, spans))
        inputs = [TaskRef(each) for _, keys in found for each in keys]
        return Task(key, partial(self.shipped, kept, [window for window, _ in found]), *inputs)


def _chunks_of(planned: CutOutput) -> tuple[list[tuple[int, ...]], list[int]]:
    """Also gives each cut's axis. Until they are merged, parts lie along extra axes."""
    chunks: list[tuple[int, ...]] = [(size,) for size in planned.shape]
    axes = []
    for split, edges in planned.cuts:
        if split.result_axis is None:
            axes.append(len(chunks))
            chunks.append((1,) * (len(edges) - 1))
        else:
            axes.append(split.result_axis)
            chunks[split.result_axis] = tuple(high - low for low, high in pairwise(edges))
    return chunks, axes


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
