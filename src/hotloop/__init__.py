"""Compile plain loops to near the machine's limit, and explain what limits them."""

from typing import TYPE_CHECKING, Any

from hotloop.counters import counter
from hotloop.errors import CompileError, HotloopError
from hotloop.kernel import Kernel, kernel
from hotloop.machine import Machine
from hotloop.runtime.threads import get_num_threads, set_num_threads
from hotloop.signature import ArraySpec

if TYPE_CHECKING:
    from hotloop.measure.difference import Difference, compare

__all__ = [
    "ArraySpec",
    "CompileError",
    "Difference",
    "HotloopError",
    "Kernel",
    "Machine",
    "compare",
    "counter",
    "get_num_threads",
    "kernel",
    "set_num_threads",
]

# Imported on first use, to keep `import hotloop` quick.
_LAZY = {"Difference": "measure.difference", "compare": "measure.difference"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'hotloop' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"hotloop.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
