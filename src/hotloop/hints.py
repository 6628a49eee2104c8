"""Functions for hotloop's own kernels that ask, or tell, the compiler about layouts.

Each has a plain meaning, given here, so that `py_func` and `check` work on their callers.
`frontend/primitives/hints.py` has what they compile to.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

LINE_BYTES = 64
FOLDED_ITEMS = 16


def unshared(a: Any, target: Any) -> Any:
    """`a`, copied if storing to `target` could change it, or if its bytes are swapped."""
    return a.astype(a.dtype.type, copy=np.may_share_memory(a, target))


def is_dense(a: Any) -> Any:
    """Whether `a` is known to be C-contiguous. A branch on it costs nothing."""
    return a.flags.c_contiguous


def has_dot(name: str) -> Any:
    """Whether the machine that is compiled for has an instruction for that dot operation."""
    return False


def has_shortcuts() -> Any:
    """False in the code that Dask's analysis reads, which cannot follow a quicker way that depends
    on all of an array or on its length. Both ways must give the same results."""
    return True


def split_last(a: Any, count: Any, width: Any) -> Any:
    """The start of the last axis as `count` runs of `width`, which are trusted to fit. A view."""
    strides = (*a.strides[:-1], width * a.strides[-1], a.strides[-1])
    return np.lib.stride_tricks.as_strided(a, (*a.shape[:-1], count, width), strides)


def typed(data: Any, start: Any, count: Any, like: Any) -> Any:
    """A view of contiguous bytes from `start` as `count` items like those of the array `like`,
    which are trusted to fit."""
    return data[start : start + count * like.itemsize].view(like.dtype)


def copy_line(target: Any, at: Any, source: Any, start: Any) -> None:
    """Copies `LINE_BYTES` of contiguous bytes, which are trusted to fit."""
    target[at : at + LINE_BYTES] = source[start : start + LINE_BYTES]


def fold_few(a: Any, first: Any, step: Any, fill: Any) -> Any:
    """Reduces `FOLDED_ITEMS` of a contiguous vector from `first` on, without a branch.

    `step` is `np.add`, `np.minimum` or `np.maximum`. Items beyond the end count as `fill`.
    Complex numbers can only be added, with a `fill` of zero.
    """
    items, found = np.full(FOLDED_ITEMS, fill), a[first : first + FOLDED_ITEMS]
    items[: len(found)] = found
    return step.reduce(items, dtype=items.dtype)


def fused(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` of float32 numbers, with no rounding of the product, whatever `math` is."""
    return np.float32(np.float64(a) * b + c)


def prefetch(a: Any, index: Any) -> None:
    """Says that `a[index]` will soon be read. Any index is safe."""


def constant(value: Any) -> Any:
    """Numbers from the kernel's arguments or captures, compiled in."""
    return value


def usually(condition: Any) -> Any:
    """A condition on data, which `explain` takes to be true."""
    return condition


def in_tasks(count: Any, task: Callable[[Any], None]) -> None:
    """Calls `task(n)` for each `n` below `count`, on several threads.

    No call may touch what another writes. Unlike a loop that the scheduler shares out, a task can
    hold several nests and the arrays between them, which then stay with one core.
    """
    for n in range(count):
        task(n)
