"""Finds the pieces of chunks from which windows are put together."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, product
from typing import Any, TypeAlias

import dask.array as da
from dask.task_spec import Task, TaskRef

from hotloop.dask.workers import Box, Piece, Window, cut_out

Span: TypeAlias = tuple[int, int]

SMALL_CHUNK_BYTES = 256 << 10  # sending this much costs less than a task does
THIN_SHARE = 0.25  # of a chunk


class Source:
    """An array argument. So that whole chunks need not travel between workers for their halos, one
    task for each cuts out all its thin pieces."""

    def __init__(self, array: da.Array, is_written: bool, token: str) -> None:
        self.array, self.is_written, self.name = array, is_written, f"halos-{token}"
        self._edges = [[0, *accumulate(sizes)] for sizes in array.chunks]
        self._thin: dict[tuple[int, ...], dict[Box, int]] = {}  # by chunk, numbered

    def window(self, spans: tuple[Span, ...]) -> tuple[Window, list[Any]]:
        """Also gives the key that each piece comes from."""
        array, keys, pieces = self.array, [], []
        for parts in product(*map(_overlaps, self._edges, spans)):
            index, box, place = (tuple(part[n] for part in parts) for n in range(3))
            chunk_items = math.prod(sizes[n] for sizes, n in zip(array.chunks, index, strict=True))
            is_thin = math.prod(high - low for low, high in box) < THIN_SHARE * chunk_items
            if is_thin and chunk_items * array.itemsize > SMALL_CHUNK_BYTES:
                boxes = self._thin.setdefault(index, {})
                pieces.append(Piece(boxes.setdefault(box, len(boxes)), place))
                keys.append((self.name, *index))
            else:
                pieces.append(Piece(box, place))
                keys.append((array.name, *index))
        shape = tuple(high - low for low, high in spans)
        return Window(shape, array.dtype, pieces, self.is_written), keys

    def tasks(self) -> Iterator[Task]:
        """Those that the windows so far need."""
        for index, boxes in self._thin.items():
            chunk = TaskRef((self.array.name, *index))
            yield Task((self.name, *index), partial(cut_out, list(boxes)), chunk)


def _overlaps(edges: list[int], span: Span) -> Iterator[tuple[Any, ...]]:
    """Each chunk that the span meets, with where they meet in the chunk and in the span."""
    low, high = span
    for chunk in range(bisect_right(edges, low) - 1, len(edges) - 1):
        edge = edges[chunk]
        if edge >= high:
            break
        start, stop = max(low, edge), min(high, edges[chunk + 1])
        yield chunk, (start - edge, stop - edge), (start - low, stop - low)
