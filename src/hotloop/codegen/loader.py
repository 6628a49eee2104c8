"""Links object code into this process."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from hotloop.errors import InternalError
from hotloop.machine.description import Target

VERSION = llvmlite.__version__, llvm.llvm_version_info

# A JIT keeps about 10 KB of each library that it has unloaded, until it is dropped itself.
_LIBRARIES_PER_JIT = 64

_numbers = itertools.count()
_unused: list[tuple[Any, Any]] = []  # trackers of code to unload, each with its JIT


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink adds stubs for far symbols, where the older linker overflows on AArch64.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def runtime_object(text: str, target: Target, level: int) -> bytes:
    """Compiles hand-written code, which needs only inlining and its variables put in registers."""
    from hotloop.codegen.objects import target_machine

    machine = target_machine(target, level)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
    return bytes(machine.emit_object(module))


def llvm_lock() -> AbstractContextManager[None]:
    """Held during every call into LLVM, by any library in the process."""
    lock: AbstractContextManager[None] = llvm.ffi.lib._lock
    return lock


class Library:
    """Machine code, which is unloaded some time after this object is collected.

    Symbols that `imports` lacks are looked for in the process, as those of the C library are.
    """

    def __init__(
        self, objects: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]
    ) -> None:
        while _unused:
            _unused[-1][0].close()
            _unused.pop()
        builder = llvm.JITLibraryBuilder().add_current_process()
        for code in objects:
            builder.add_object_img(code)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        number = next(_numbers)
        jit = _jit(number // _LIBRARIES_PER_JIT)
        try:
            self._tracker = builder.link(jit, f"hotloop{number}")
        except RuntimeError as error:
            raise InternalError(f"cannot link generated code: {error}") from None
        # Not at once, because other finalizers of the same collection may still call the code.
        weakref.finalize(self, _unused.append, (self._tracker, jit)).atexit = False

    def address(self, name: str) -> int:
        return int(self._tracker[name])
