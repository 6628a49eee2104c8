"""The native runtime of this process: building it, linking code to it, and surviving a fork."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Sequence
from ctypes import PYFUNCTYPE, c_char_p, c_int, c_int64, c_void_p, py_object
from typing import Any

import numpy as np

from hotloop import machine
from hotloop.codegen.loader import Library, llvm_lock, runtime_object
from hotloop.errors import HotloopError
from hotloop.runtime import cache, locking
from hotloop.runtime.native import layouts
from hotloop.runtime.room import require_memory
from hotloop.runtime.threads import get_num_threads
from hotloop.signature import Compound

_SERVICES = "fail show poll".split()
_SERVICES += "allocate retain release scratch threads parallel_for variant clock count".split()
_HELPERS = "vectorcall describe relation prepare_threads".split()
_SHARED = "host signals main_calls settings pool".split()
_PARTS_NAME = "_parts"
# Positions in NumPy's table of C functions, which never change.
_NUMPY_FUNCTIONS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}


def words(values: Sequence[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * len(values))(*values)


def pointer(memory: Any) -> Any:
    """The address of a ctypes object, for a field of a native struct."""
    return ctypes.addressof(memory)


def borrow(value: object) -> Any:
    """The address of a Python object, which the caller keeps alive."""
    return id(value)


class Runtime:
    def __init__(self) -> None:
        get_num_threads()
        code = cache.fetch(cache.key_of(cache.installation(), "runtime"), _compile_runtime)
        imports = {f"hotloop_{name}": pointer(getattr(layouts, name)) for name in _SHARED}
        exports = [f"hotloop_{name}" for name in _SERVICES + _HELPERS]
        library = self._library = Library(code, imports | _numpy_functions(), exports)
        address = {name: library.address(f"hotloop_{name}") for name in _SERVICES + _HELPERS}
        self.services = {f"hotloop_{name}": address[name] for name in _SERVICES}
        self.services["hotloop_attention"] = pointer(layouts.signals)
        self.vectorcall = address["vectorcall"]
        self.describe = PYFUNCTYPE(c_int, c_void_p, py_object)(address["describe"])
        self.relation = PYFUNCTYPE(c_int64, c_void_p, c_void_p)(address["relation"])
        if error := PYFUNCTYPE(c_int)(address["prepare_threads"])():
            raise HotloopError(f"cannot create thread-local storage: {os.strerror(error)}")
        _describe_host()

    def link(self, code: bytes) -> Library:
        require_memory(len(code))
        return Library([code], self.services, ["hotloop_run"])


@functools.cache
def runtime() -> Runtime:
    """Callers hold `locking.lock`."""
    return Runtime()


def _compile_runtime() -> list[bytes]:
    from hotloop.runtime.native.build import runtime_llvm

    require_memory(0)
    target = machine.current().target
    hot, rest = runtime_llvm(target.triple)
    return [runtime_object(hot, target, level=1), runtime_object(rest, target, level=0)]


def _numpy_functions() -> dict[str, int]:
    open_capsule = PYFUNCTYPE(ctypes.POINTER(c_void_p), py_object, c_char_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return {name: table[index] for name, index in _NUMPY_FUNCTIONS.items()}


def _describe_host() -> None:
    host = layouts.host
    host.array_type, host.tuple_type = borrow(np.ndarray), borrow(tuple)
    host.int_type, host.float_type = borrow(int), borrow(float)
    host.bool_type, host.complex_type = borrow(bool), borrow(complex)
    host.true, host.none_type = borrow(True), borrow(type(None))
    host.zero, host.one = borrow(0), borrow(1)
    host.compound_type, host.parts_name = borrow(Compound), borrow(_PARTS_NAME)
    scalars = words([id(np.dtype(code)) for code in "dflihbLIHB?DFqQ"])
    host.scalar_count = len(scalars)
    host.scalars = pointer(layouts.permanent(type(scalars)))
    ctypes.memmove(host.scalars, scalars, ctypes.sizeof(scalars))
    host.heat = pointer(layouts.permanent(c_int64 * (2 * layouts.HEAT_RECORDS)))
    layouts.pool.taken_in = pointer(layouts.permanent(c_int64 * layouts.PLACED_TASKS))
    host.main_thread = threading.main_thread().ident or 0


def _after_fork_in_child() -> None:
    """No other thread came along. Workers and the ticker start again when they are needed."""
    job, taken_in = layouts.pool.job, layouts.pool.taken_in
    for shared in (layouts.pool, layouts.signals, layouts.main_calls):
        ctypes.memset(pointer(shared), 0, ctypes.sizeof(shared))
    layouts.pool.job, layouts.pool.taken_in = job, taken_in
    layouts.host.main_thread = threading.get_ident()


locking.inner_locks.append(llvm_lock())
locking.resets_in_child.append(_after_fork_in_child)
