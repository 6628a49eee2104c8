"""Builds the Dask graph of a call: one task for each chunk of the result."""

from __future__ import annotations

import inspect
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from hotloop.dask.splitting import Chunks, Cut, SplitError, Splitter
from hotloop.dask.windows import Operand
from hotloop.dask.workers import Call, Shipped, assembled, piece
from hotloop.ir.nodes import Var
from hotloop.kernel import Kernel
from hotloop.report.inputs import ArrayInput, describe
from hotloop.signature import ArgumentResult, ArrayResult, ArraySpec, ArrayType, TupleType


def apply(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> da.Array:
    """The array that `kernel(*args, **kwargs)` returns, computed chunk by chunk.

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
    splitter, dtype, positions = _splitter(kernel, call, list(arrays.values()))
    cuts, shape = splitter.plan()

    cuts.sort(key=lambda cut: cut.split.result_axis)
    chunks: list[tuple[int, ...]] = [(size,) for size in shape]
    for cut in cuts:
        chunks[cut.split.result_axis] = tuple(high - low for low, high in pairwise(cut.edges))
    written = splitter.program.interface.written
    shipped = Shipped(call)
    code = repr(call.reached().content), kernel.math, shipped.fingerprint
    token = tokenize(code, call[1:], *arrays.values())
    name = f"{kernel.__name__}-{token}"
    tasks: dict[Any, Any] = {}
    for index in product(*(range(len(sizes)) for sizes in chunks)):
        kept = [slice(None)] * len(shape)
        spans = {p: [(0, size) for size in splitter.operands[p].shape] for p in positions}
        for cut in cuts:
            _narrow(cut, index[cut.split.result_axis], kept, spans)
        inputs = [
            _window(array, spans[position], position in written, tasks)
            for position, array in zip(positions, arrays.values(), strict=True)
        ]
        tasks[(name, *index)] = (partial(shipped, tuple(kept)), *inputs)
    sources: list[Any] = list(arrays.values())
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
    return da.Array(graph, name, tuple(chunks), meta=np.empty((0,) * len(shape), dtype))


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


def _splitter(
    kernel: Kernel, call: Call, arrays: list[da.Array]
) -> tuple[Splitter, Any, list[int]]:
    """Also gives the result's dtype, and the position of each array among all that it reaches."""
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
            operands.append(Operand(var.name, slots, array.shape, array.dtype.itemsize))
        elif not var.type.is_float:
            integers[var] = int(item)
    positions = [next(n for n, each in enumerate(reached) if each is spec) for spec in specs]
    for position in program.interface.written - set(positions):
        raise SplitError(
            f"{name}() writes to `{operands[position].name}`, which chunks cannot share: "
            "pass it as an argument of its own"
        )
    result = program.interface.result
    if isinstance(result, ArgumentResult):
        dtype = reached[result.position].dtype
    elif isinstance(result, ArrayResult):
        dtype = np.dtype(result.dtype).newbyteorder("S" if result.swapped else "=")
    else:
        raise SplitError(
            f"{name}() must return one array to run on Dask arrays, which cannot be changed in "
            "place: return the array that it writes"
        )
    chunks: dict[int, Chunks] = {p: a.chunks for p, a in zip(positions, arrays, strict=True)}
    return Splitter(name, program, operands, integers, chunks), dtype, positions


def _arrays_among(signature: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    for kind, value in zip(signature, values, strict=True):
        if isinstance(kind, TupleType):
            yield from _arrays_among(kind.items, value)
        elif isinstance(kind, ArrayType):
            yield value


def _narrow(
    cut: Cut, chunk: int, kept: list[slice], spans: dict[int, list[tuple[int, int]]]
) -> None:
    """Narrows what a task keeps of its result, and what it is given of each operand."""
    start, stop = cut.edges[chunk : chunk + 2]
    low, high = cut.split.window(start, stop)
    kept[cut.split.result_axis] = slice(start - low, stop - low)
    for position, axis in cut.split.axes.items():
        spans[position][axis] = low, high + spans[position][axis][1] - cut.split.length


def _window(
    array: da.Array, spans: list[tuple[int, int]], is_written: bool, tasks: dict[Any, Any]
) -> tuple[Any, ...]:
    """The task that puts a window together. Halos are cut out by tasks of their own, so that whole
    chunks need not travel between workers."""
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
            tasks[key] = (partial(piece, source), whole)
        keys.append(key)
        places.append(tuple(place for _, _, place in parts))
    shape = tuple(high - low for low, high in spans)
    return (partial(assembled, shape, array.dtype, places, is_written), *keys)


def _overlaps(sizes: tuple[int, ...], span: tuple[int, int]) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk that the span meets, with where they meet in the chunk and in the span."""
    edges, (low, high) = [0, *accumulate(sizes)], span
    for chunk in range(bisect_right(edges, low) - 1, len(sizes)):
        edge = edges[chunk]
        if edge >= high:
            break
        start, stop = max(low, edge), min(high, edges[chunk + 1])
        yield chunk, slice(start - edge, stop - edge), slice(start - low, stop - low)
