"""Compile plain loops to near the machine's limit, and explain what limits them."""

from hotloop.counters import counter
from hotloop.errors import CompileError, HotloopError
from hotloop.kernel import Kernel, kernel
from hotloop.machine import Machine
from hotloop.runtime.threads import get_num_threads, set_num_threads
from hotloop.signature import ArraySpec

__all__ = [
    "ArraySpec",
    "CompileError",
    "HotloopError",
    "Kernel",
    "Machine",
    "counter",
    "get_num_threads",
    "kernel",
    "set_num_threads",
]
