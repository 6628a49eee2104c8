"""Exported kernels, called through ctypes, beside the same kernels called from Python."""

import ctypes
import tempfile
from functools import partial

import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import OURS, best_in_turns

HUGE_PAGE_BYTES = 2 << 20


def matmul(a, b, c):
    c[:] = a @ b


def heat(u, v):
    for _ in range(10):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[1:-1, 1:-1] = 0.25 * (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:])


def softmax(x, out):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    out[:] = powers / powers.sum(axis=1, keepdims=True)


def column_sums(x, out):
    out[:] = x.sum(axis=0)


def batched(a, b, c):
    c[:] = a @ b


def _cases(rng, dtype):
    """Each is a label, a kernel, and the shapes of its arrays."""
    w = rng.standard_normal((64, 3, 3, 64), dtype)
    return [
        ("matmul 200", hotloop.kernel(matmul), [(200, 200)] * 3),
        ("matmul 1000", hotloop.kernel(matmul), [(1000, 1000)] * 3),
        ("batched 8", hotloop.kernel(batched), [(4000, 8, 8)] * 3),
        ("heat 1000", hotloop.kernel(heat), [(1000, 1000)] * 2),
        ("softmax", hotloop.kernel(softmax), [(512, 1000)] * 2),
        ("column sums", hotloop.kernel(column_sums), [(2000, 2000), (2000,)]),
        ("Conv2d", hotloop.Conv2d(w, padding="same"), [(1, 56, 56, 64)] * 2),
    ]


def exports(is_open, options):
    hotloop.set_num_threads(1)  # as an export has
    rng = np.random.default_rng(options.seed)
    for dtype in options.dtypes:
        for label, kernel, shapes in _cases(rng, dtype):
            if not options.wants(label, dtype):
                continue
            arrays = [rng.standard_normal(shape, dtype) for shape in shapes]
            expected = [array.copy() for array in arrays]
            kernel(*expected)
            exported = _exported(kernel, arrays, is_open)
            assert exported() == 0
            np.testing.assert_allclose(arrays[-1], expected[-1], rtol=1e-3, atol=1e-3)
            turns = 15 if options.quick else 60
            seconds = best_in_turns([exported, partial(kernel, *arrays)], turns)
            yield Result(label, dtype, dict(zip((OURS, "in Python"), seconds, strict=True)))


def _exported(kernel, arrays, is_open):
    """A call with every argument bound. With `is_open`, sizes above 64 are left open."""
    specs, sizes, arguments = [], [], []
    for array in arrays:
        own = [ctypes.c_int64(n) for n in array.shape if is_open and n > 64]
        shape = [None if is_open and n > 64 else n for n in array.shape]
        specs.append(hotloop.ArraySpec(shape, array.dtype))
        sizes += own
        arguments += [ctypes.c_void_p(array.ctypes.data), *own]
    with tempfile.TemporaryDirectory() as folder:
        library = ctypes.CDLL(str(kernel.export(folder, *specs, name="timed").library))
    library.timed_workspace_bytes.restype = ctypes.c_size_t
    size_bytes = library.timed_workspace_bytes(*sizes)
    # NumPy asks for huge pages for an array this large, as hotloop does for its scratch memory.
    memory = np.zeros(size_bytes + 3 * HUGE_PAGE_BYTES, np.uint8)
    workspace = memory[-memory.ctypes.data % HUGE_PAGE_BYTES :].ctypes.data_as(ctypes.c_void_p)
    return partial(library.timed, *arguments, workspace, ctypes.c_size_t(size_bytes))


fixed_sizes = partial(exports, False)
open_sizes = partial(exports, True)
