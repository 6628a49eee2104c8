"""What runs inside Dask's tasks."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import starmap
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from hotloop import captures
from hotloop.errors import HotloopError
from hotloop.kernel import Kernel
from hotloop.runtime.arguments import accepted, callables_among
from hotloop.runtime.threads import get_num_threads, set_num_threads

Box: TypeAlias = tuple[tuple[int, int], ...]  # a start and a stop along each axis

_lock = threading.Lock()
_running = 0
_usual_threads = 1


class Call(NamedTuple):
    """A kernel and its arguments, with gaps for the arrays."""

    kernel: Kernel
    values: tuple[Any, ...]  # the last of which are given by name
    keywords: tuple[str, ...]
    gaps: tuple[int, ...]

    def reached(self) -> captures.Captures:
        return captures.find(self.kernel.py_func, callables_among(self.values))

    def filled(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values = list(self.values)
        for index, array in zip(self.gaps, arrays, strict=True):
            values[index] = array
        count = len(values) - len(self.keywords)
        return tuple(values[:count]), dict(zip(self.keywords, values[count:], strict=True))


class Watched:
    """A call, with the code and the globals that it reaches."""

    def __init__(self, call: Call) -> None:
        self.call, self.reached = call, call.reached()

    def fingerprint(self) -> str:
        """Of what they are now, without what pickling changes."""
        if not self.reached.are_current():
            self.reached = self.call.reached()
        guarded = [value for _, value in self.reached.guards]
        code = [value.co_code for value in guarded if isinstance(value, CodeType)]
        texts = [value for value in guarded if isinstance(value, str)]
        return str(tokenize(code, texts, self.reached.values()))


class Piece(NamedTuple):
    source: Box | int  # where it lies in a chunk, or its number among those that were cut out
    place: Box


class Window(NamedTuple):
    """An array for the kernel. All have one layout, so that they share their compiled code."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: list[Piece]
    is_written: bool

    def assembled(self, inputs: Iterator[Any]) -> NDArray[Any]:
        """Takes one of the inputs for each piece."""
        found = [
            next(inputs)[source] if isinstance(source, int) else _box_of(next(inputs), source)
            for source, _ in self.pieces
        ]
        if len(found) == 1 and not self.is_written:
            return np.require(found[0], self.dtype, ("C", "W", "A", "E"))
        window = np.empty(self.shape, self.dtype)
        for piece, values in zip(self.pieces, found, strict=True):
            window[tuple(starmap(slice, piece.place))] = values
        return window


class Kept(NamedTuple):
    """What a chunk takes from the values that the kernel returned for its window."""

    path: tuple[int, ...]
    dtype: np.dtype[Any]
    part: tuple[slice | None, ...]
    weight: float

    def taken_from(self, returned: Any) -> Any:
        for index in self.path:
            returned = returned[index]
        chunk = np.asarray(returned, self.dtype)[(*self.part, ...)]
        return chunk if self.weight == 1 else (chunk * self.weight).astype(self.dtype, copy=False)


class Shipped:
    """A call whose kernel a process unpickles only once.

    Otherwise one that travels by value would arrive as a new kernel with each task.
    """

    def __init__(self, watched: Watched) -> None:
        self._local: Watched | None = watched
        self._pickled: tuple[bytes, ...] = ()
        self.fingerprint = watched.fingerprint()

    def __getstate__(self) -> dict[str, Any]:
        if self._local and not self._pickled:
            call = self._local.call
            self._pickled = tuple(map(cloudpickle.dumps, (call.kernel, call[1:])))
        return self.__dict__ | {"_local": None}

    def __call__(self, kept: Kept | None, windows: list[Window], *inputs: Any) -> Any:
        with _lock:
            watched = self._local or _arrived(*self._pickled)
        call = watched.call
        if watched.fingerprint() != self.fingerprint:
            raise HotloopError(
                f"{call.kernel.__name__}() reaches other code or globals here than when "
                "hotloop.dask.apply() found its halos: pass values that change as arguments"
            )
        rest = iter(inputs)
        args, kwargs = call.filled([window.assembled(rest) for window in windows])
        with thread_allowance():
            returned = call.kernel(*args, **kwargs)
        return returned if kept is None else kept.taken_from(returned)


@lru_cache(maxsize=64)
def _arrived(kernel: bytes, rest: bytes) -> Watched:
    return Watched(Call(_arrived_kernel(kernel), *pickle.loads(rest)))


_arrived_kernel = lru_cache(maxsize=64)(pickle.loads)


def cut_out(boxes: list[Box], chunk: NDArray[Any]) -> list[NDArray[Any]]:
    """Copies, so that the chunk need not outlive them."""
    return [_box_of(chunk, box).copy() for box in boxes]


def _box_of(chunk: Any, box: Box) -> NDArray[Any]:
    accepted(chunk)  # a masked array would lose its mask
    index: Any = (*starmap(slice, box), ...)
    return np.asarray(chunk)[index]  # type: ignore[no-any-return]


@contextmanager
def thread_allowance() -> Iterator[None]:
    """A cluster's worker runs a task on each thread that it is allowed, so each task gets one."""
    global _running, _usual_threads
    if os.environ.get("HOTLOOP_NUM_THREADS") or not _is_on_worker():
        yield
        return
    with _lock:
        if not _running:
            _usual_threads = get_num_threads()
            set_num_threads(1)
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                set_num_threads(_usual_threads)


def _is_on_worker() -> bool:
    if (distributed := sys.modules.get("distributed")) is None:
        return False
    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True
