"""A program as one kernel, with the arenas that its calls work in."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.kernel import Kernel, Math
from hotloop.network.builder import Program, aligned_bytes
from hotloop.network.steps import function_of, view
from hotloop.progress import progress_bar
from hotloop.runtime.compiled import Compiled
from hotloop.signature import SiteKey

if TYPE_CHECKING:
    from hotloop.compiler import Compilation


class Workspace(NamedTuple):
    """What one call at a time may use."""

    arena: NDArray[np.uint8]
    results: list[NDArray[Any]]
    flat_results: list[NDArray[Any]]


class Network:
    """`kernel(arena, constants, *inputs, *outputs)` runs every step. Its arrays are all flat."""

    def __init__(self, program: Program, math: Math) -> None:
        self.program = program
        self.kernel = Kernel(function_of(program.steps), math)

    def compile(self, title: str, progress: bool | None) -> None:
        """A `progress` of None shows a bar in a terminal."""
        dispatcher, arguments = self.kernel._dispatcher, self.blank_arguments()
        with contextlib.ExitStack() as stack:
            bar = functools.partial(
                progress_bar, f"Compiling {title}", len(self.program.steps), progress
            )
            dispatcher.build = functools.partial(_Watched, lambda: stack.enter_context(bar()))
            self.kernel(*arguments)
        dispatcher.build = Compiled

    def new_arena(self) -> NDArray[np.uint8]:
        arena = aligned_bytes(self.program.arena_bytes)
        for slot, fill in self.program.fills:
            view([arena], slot)[...] = fill
        return arena

    def blank_arguments(self) -> list[NDArray[Any]]:
        slots = (*self.program.inputs, *self.program.outputs)
        arrays = (np.zeros(prod(slot.shape), slot.dtype) for slot in slots)
        return [self.new_arena(), self.program.constants, *arrays]

    def new_workspace(self) -> Workspace:
        results = [np.empty(slot.shape, slot.dtype) for slot in self.program.outputs]
        return Workspace(self.new_arena(), results, [result.ravel() for result in results])


class _Watched(Compiled):
    """Starts the bar only if the disk cache lacks something."""

    def __init__(self, start_bar: Callable[[], Callable[[int], None]], *args: Any) -> None:
        self._start_bar = start_bar
        self._show: Callable[[int], None] = lambda done: None
        self._done = 0
        super().__init__(*args)

    @functools.cached_property
    def compilation(self) -> Compilation:
        self._show = self._start_bar()
        return super().compilation

    def _variant_code(self, site: int, key: SiteKey) -> int:
        address = super()._variant_code(site, key)
        self._done += 1
        self._show(self._done)
        return address
