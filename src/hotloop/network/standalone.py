"""A program as a kernel that needs nothing but its inputs and outputs, for `export`."""

from typing import Any

import numpy as np

from hotloop.kernel import Kernel
from hotloop.network.builder import Program
from hotloop.network.steps import Slot, Step, for_each, function_of, with_axes_merged
from hotloop.signature import ArraySpec


def standalone(program: Program) -> tuple[Kernel, Any, Any]:
    """The kernel and its two arguments, each an array or a tuple of them.

    Its arena is an array of its own, which an export puts in the caller's workspace. That may hold
    anything, so each call fills the borders afresh.
    """
    strips = dict.fromkeys(program.fills)
    fills = (Step("borders", _fill, (*with_axes_merged([slot]), fill)) for slot, fill in strips)
    network = function_of((*fills, *program.steps))
    constants, arena_bytes = program.constants, program.arena_bytes

    def new_arena(size_bytes: int = arena_bytes) -> Any:
        return np.empty(size_bytes, np.uint8)

    def model(input: Any, output: Any) -> None:
        network(new_arena(), constants, *_as_tuple(input), *_as_tuple(output))

    return Kernel(model), _specs(program.inputs), _specs(program.outputs)


def _fill(array: Any, value: float) -> None:
    def set_element(index: Any) -> None:
        array[index] = value

    for_each(array.shape, set_element)


def _as_tuple(arrays: Any) -> Any:
    return arrays if isinstance(arrays, tuple) else (arrays,)


def _specs(slots: tuple[Slot, ...]) -> Any:
    specs = tuple(ArraySpec(slot.shape, slot.dtype) for slot in slots)
    return specs[0] if len(specs) == 1 else specs
