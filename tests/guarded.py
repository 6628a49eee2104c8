"""Arrays next to a page that cannot be touched, so that a stray access kills the test."""

import ctypes
import mmap

import numpy as np

_PROT_NONE = 0
_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def guarded(values, edge="end"):
    """A contiguous copy of `values` whose `edge`, "end" or "start", touches such a page."""
    values = np.asarray(values)
    page = mmap.PAGESIZE
    usable_bytes = -(-values.nbytes // page) * page
    memory = mmap.mmap(-1, usable_bytes + 2 * page)
    address = np.frombuffer(memory, np.uint8).ctypes.data
    for guard in (address, address + page + usable_bytes):
        if _mprotect(guard, page, _PROT_NONE):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    offset = page + {"start": 0, "end": usable_bytes - values.nbytes}[edge]
    order = "F" if np.isfortran(values) else "C"
    array = np.ndarray(values.shape, values.dtype, memory, offset, order=order)
    array[...] = values
    return array
