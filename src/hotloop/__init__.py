"""Compile plain loops to near the machine's limit, and explain what limits them."""

from typing import TYPE_CHECKING, Any

from hotloop.counters import counter
from hotloop.errors import CompileError, HotloopError
from hotloop.kernel import Kernel, kernel
from hotloop.machine import Machine
from hotloop.runtime.threads import get_num_threads, set_num_threads
from hotloop.signature import ArraySpec

if TYPE_CHECKING:
    from hotloop import dask as dask
    from hotloop import tflite
    from hotloop.foreign.loading import load
    from hotloop.measure.difference import Difference, compare
    from hotloop.ops.convolutions import Conv2d, conv2d
    from hotloop.ops.products import gemm, pack
    from hotloop.ops.quantised import Quantisation
    from hotloop.ops.scaling import scale
    from hotloop.records.errors import RecordError, RecordWarning
    from hotloop.records.ragged import Ragged
    from hotloop.records.reading import read_batches, read_records
    from hotloop.records.writing import write_records

__all__ = [
    "ArraySpec",
    "CompileError",
    "Conv2d",
    "Difference",
    "HotloopError",
    "Kernel",
    "Machine",
    "Quantisation",
    "Ragged",
    "RecordError",
    "RecordWarning",
    "compare",
    "conv2d",
    "counter",
    "gemm",
    "get_num_threads",
    "kernel",
    "load",
    "pack",
    "read_batches",
    "read_records",
    "scale",
    "set_num_threads",
    "tflite",
    "write_records",
]

# Imported on first use, to keep `import hotloop` quick.
_LAZY = {
    "Conv2d": "ops.convolutions",
    "Difference": "measure.difference",
    "Quantisation": "ops.quantised",
    "Ragged": "records.ragged",
    "RecordError": "records.errors",
    "RecordWarning": "records.errors",
    "compare": "measure.difference",
    "conv2d": "ops.convolutions",
    "gemm": "ops.products",
    "load": "foreign.loading",
    "pack": "ops.products",
    "read_batches": "records.reading",
    "read_records": "records.reading",
    "scale": "ops.scaling",
    "write_records": "records.writing",
}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    from hotloop.runtime.locking import lock

    if name not in (*_LAZY, "dask", "tflite"):
        raise AttributeError(f"module 'hotloop' has no attribute {name!r}")
    with lock:
        module = import_module(f"hotloop.{_LAZY.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _LAZY else module
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
