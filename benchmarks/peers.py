"""Hands one source to several libraries, any of which may be missing."""

from functools import cache
from importlib.util import find_spec
from types import FunctionType

import numba


@cache
def is_installed(module):
    if find_spec(module) is None:
        print(f"{module} is skipped: it is not installed (see the extra bench-stencils)")
        return False
    return True


def rebound(function, **names):
    """A copy of `function` that sees other values for these globals."""
    return FunctionType(function.__code__, function.__globals__ | names)


@cache
def numba_version(function, is_parallel):
    """The function under Numba, with a real `prange` in place of its module's plain `range`."""
    copy = rebound(function, prange=numba.prange)
    copy.__qualname__ += "_parallel" if is_parallel else ""  # Numba's cache ignores the options
    return numba.njit(copy, fastmath=True, cache=True, parallel=is_parallel, error_model="numpy")
