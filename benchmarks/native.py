"""Builds C and Fortran with gcc and gfortran, as peers for `hotloop.load`."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

EXACT = ("-O1", "-ffp-contract=off")
FASTEST = ("-O3", "-march=native")


def build(source, flags=EXACT, defines=None, include=()):
    """The shared library of one file."""
    source = Path(source).absolute()
    compiler = "gcc" if source.suffix == ".c" else "gfortran"
    macros = [f"-D{name}={value}" for name, value in (defines or {}).items()]
    folders = [f"-I{Path(folder).absolute()}" for folder in include]
    with tempfile.TemporaryDirectory() as folder:
        command = [compiler, "-w", "-shared", "-fPIC", *flags, *macros, *folders, str(source)]
        subprocess.run([*command, "-o", "peer.so", "-lm"], cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/peer.so")


def c_function(library, name, result=None):
    """It takes arrays, Python's `int` and `float` for C's `int` and `double`, and NumPy scalars."""
    function = getattr(library, name)
    function.restype = result and np.ctypeslib.as_ctypes_type(result)
    return lambda *args: function(*map(_by_value, args))


def fortran_function(library, symbol, result=None):
    """The same, for a routine whose arrays have explicit shapes. None is an absent argument."""
    function = c_function(library, symbol, result)
    return lambda *args: function(*(x if x is None else np.asarray(_typed(x)) for x in args))


def arrays_after(function, args):
    """Calls it on copies."""
    copies = [np.copy(x) if isinstance(x, np.ndarray) else x for x in args]
    function(*copies)
    return [x for x in copies if isinstance(x, np.ndarray)]


def errors(case, args):
    """The largest difference from the peer in any array, relative to that array's largest value."""
    expected, found = arrays_after(case.peer(EXACT), args), []
    for math in ("exact", "default"):
        pairs = zip(expected, arrays_after(case.kernel(math), args), strict=True)
        sizes = [np.abs(x - y.astype(float)).max() / (np.abs(x).max() or 1) for x, y in pairs]
        found.append(f"{math} {np.max(sizes):8.1e}")
    return "  ".join(found)


def _typed(value):
    return np.int32(value) if type(value) is int else value


def _by_value(value):
    if value is None or isinstance(value, np.ndarray):
        return ctypes.c_void_p(None if value is None else value.ctypes.data)
    scalar = np.asarray(_typed(value))
    return np.ctypeslib.as_ctypes_type(scalar.dtype)(scalar.item())
