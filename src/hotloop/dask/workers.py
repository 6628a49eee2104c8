"""What runs inside Dask's tasks."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from hotloop import captures
from hotloop.errors import HotloopError
from hotloop.kernel import Kernel
from hotloop.runtime.arguments import accepted, callables_among
from hotloop.runtime.threads import get_num_threads, set_num_threads

_lock = threading.Lock()
_running = 0
_usual_threads = 1


class Call(NamedTuple):
    """A kernel and its arguments, with gaps for the arrays."""

    kernel: Kernel
    values: tuple[Any, ...]  # the last of which are given by name
    keywords: tuple[str, ...]
    gaps: tuple[int, ...]

    def filled(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values = list(self.values)
        for index, array in zip(self.gaps, arrays, strict=True):
            values[index] = array
        count = len(values) - len(self.keywords)
        return tuple(values[:count]), dict(zip(self.keywords, values[count:], strict=True))

    def reached(self) -> captures.Captures:
        return captures.find(self.kernel.py_func, callables_among(self.values))

    def fingerprint(self) -> str:
        """Of the code and the globals that it reaches, without what pickling changes."""
        found = self.reached()
        guarded = [value for _, value in found.guards]
        code = [value.co_code for value in guarded if isinstance(value, CodeType)]
        texts = [value for value in guarded if isinstance(value, str)]
        return str(tokenize(code, texts, found.values()))


class Window(NamedTuple):
    """An array for the kernel. All have one layout, so that they share their compiled code."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    places: list[tuple[slice, ...]]
    is_written: bool

    def assembled(self, pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
        for each in pieces:
            accepted(each)  # a masked array would lose its mask
        if len(pieces) == 1 and not self.is_written:
            return np.require(pieces[0], self.dtype, ("C", "W", "A", "E"))
        window = np.empty(self.shape, self.dtype)
        for place, each in zip(self.places, pieces, strict=True):
            window[place] = each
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

    def __init__(self, call: Call) -> None:
        self._local: Call | None = call
        self._pickled: tuple[bytes, ...] = ()
        self.fingerprint = call.fingerprint()

    def __getstate__(self) -> dict[str, Any]:
        if self._local and not self._pickled:
            self._pickled = tuple(map(cloudpickle.dumps, (self._local.kernel, self._local[1:])))
        return self.__dict__ | {"_local": None}

    def __call__(self, kept: Kept | None, windows: list[Window], *pieces: NDArray[Any]) -> Any:
        with _lock:
            call = self._local or Call(_loaded(self._pickled[0]), *_loaded(self._pickled[1]))
        if call.fingerprint() != self.fingerprint:
            raise HotloopError(
                f"{call.kernel.__name__}() reaches other code or globals here than when "
                "hotloop.dask.apply() found its halos: pass values that change as arguments"
            )
        rest = iter(pieces)
        arrays = [window.assembled(list(islice(rest, len(window.places)))) for window in windows]
        args, kwargs = call.filled(arrays)
        with thread_allowance():
            returned = call.kernel(*args, **kwargs)
        return returned if kept is None else kept.taken_from(returned)


@lru_cache(maxsize=64)
def _loaded(pickled: bytes) -> Any:
    return pickle.loads(pickled)


def piece(source: tuple[slice, ...], chunk: NDArray[Any]) -> NDArray[Any]:
    return chunk[source]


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
