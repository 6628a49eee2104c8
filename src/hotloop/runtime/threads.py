"""How many threads a kernel may use."""

from __future__ import annotations

import operator
import os

from hotloop import machine
from hotloop.errors import HotloopError
from hotloop.limits import MAX_THREADS
from hotloop.runtime.native.layouts import settings


def set_num_threads(count: int) -> None:
    """Sets the most threads, the caller's included, that a kernel uses. Results do not change."""
    count = operator.index(count)
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    settings.threads = count


def get_num_threads() -> int:
    """By default `HOTLOOP_NUM_THREADS`, else `OMP_NUM_THREADS`, else the CPUs that are usable."""
    if not settings.threads:
        settings.threads = min(_default_count(), MAX_THREADS)
    return settings.threads


def _default_count() -> int:
    if text := os.environ.get("HOTLOOP_NUM_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise HotloopError(f"HOTLOOP_NUM_THREADS must be a positive integer, not {text!r}")
        return int(text)
    # OpenMP takes a count for each level of nesting, and ignores a value that it cannot read.
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(text) if text.isdecimal() and int(text) >= 1 else machine.usable_cpus()
