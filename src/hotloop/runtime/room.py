"""The stack and the memory that compiling needs."""

import contextlib
import ctypes
import mmap
import sys
import threading
from collections.abc import Iterator

from hotloop.errors import CompileError
from hotloop.limits import MAX_NESTING
from hotloop.runtime.locking import lock

# The compiler's passes recurse, by up to this many Python frames for each level of the source.
FRAMES_PER_LEVEL = 12
DEEP_STACK_BYTES = 2 << 20  # twice what the deepest kernel needs
LLVM_BYTES, LLVM_BYTES_PER_INPUT_BYTE = 16 << 20, 100


@contextlib.contextmanager
def compiling(file: str, line: int) -> Iterator[None]:
    """Holds `lock` for the code at that place, with room to recurse however deep the caller is."""
    with lock:
        usual = sys.getrecursionlimit()
        raised = usual + FRAMES_PER_LEVEL * MAX_NESTING * _has_a_deep_stack()
        try:
            sys.setrecursionlimit(raised)
            yield
        except RecursionError:
            hint = "Split the longest expression or chain of branches."
            message = "this is nested too deeply to compile"
            raise CompileError(message, file, line, hint=hint) from None
        finally:
            if sys.getrecursionlimit() == raised:  # or another thread has set it meanwhile
                sys.setrecursionlimit(usual)


def _has_a_deep_stack() -> bool:
    if threading.get_ident() == threading.main_thread().ident:
        return True
    c, thread = ctypes.CDLL(None), ctypes.c_void_p(threading.get_ident())
    attributes, size_bytes = (ctypes.c_int64 * 32)(), ctypes.c_size_t()
    if sys.platform == "darwin":
        c.pthread_get_stacksize_np.restype = ctypes.c_size_t
        size_bytes.value = c.pthread_get_stacksize_np(thread)
    elif c.pthread_getattr_np(thread, attributes) == 0:
        c.pthread_attr_getstacksize(attributes, ctypes.byref(size_bytes))
        c.pthread_attr_destroy(attributes)
    return size_bytes.value >= DEEP_STACK_BYTES


def require_memory(input_bytes: int) -> None:
    """Asks the system first. Out of memory, LLVM aborts the process, and CPython 3.11 raises
    SystemError if its stack of frames cannot grow."""
    size_bytes = LLVM_BYTES + LLVM_BYTES_PER_INPUT_BYTE * input_bytes
    try:
        mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError(f"unable to allocate {size_bytes} bytes for compiling") from None
