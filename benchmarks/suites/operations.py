"""`gemm` and `scale`, in the ways that a user's own loops do not cover."""

import ctypes
import math
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numba
import numpy as np
import torch

import hotloop
from benchmarks import loops
from benchmarks.harness import Result
from benchmarks.suites.products import label, log_uniform, operands, with_torch
from benchmarks.timing import OURS, Contender, calling, race

IN_FIRST_CACHE_BYTES = 24 << 10
LOOP_FLOPS = 2e7  # in each timed call, so that only the compiled loop counts


def packed(options):
    rng = np.random.default_rng(options.seed)
    count = 5 if options.quick else 16
    shapes = [log_uniform(rng, 1, 32, 1) + log_uniform(rng, 256, 4096, 2) for _ in range(count)]
    for shape in options.shapes or shapes:
        for dtype in options.dtypes:
            a, b, c = operands(rng, (), shape, dtype)
            by_columns = np.asfortranarray(b)  # the others may prepare it too
            contenders = [
                calling(OURS, hotloop.gemm, a, hotloop.pack(b), c),
                *(calling("NumPy", np.matmul, a, each, c) for each in (b, by_columns)),
                *(with_torch(torch.mm, a, each, c) for each in (b, by_columns)),
            ]
            seconds = race(contenders, a.astype("d") @ b.astype("d"), options)
            yield Result(label(shape), dtype, seconds, 2 * math.prod(shape))


def integers(options):
    rng = np.random.default_rng(options.seed)
    shapes = [(64,) * 3, (200,) * 3, (100, 500, 37)] + [(511,) * 3] * (not options.quick)
    for m, n, k in options.shapes or shapes:
        for dtype in ("int32", "int64"):
            info = np.iinfo(dtype)
            sides = (m, k), (k, n), (m, n)
            a, b, c = (rng.integers(info.min, info.max, side, dtype) for side in sides)
            contenders = [
                calling(OURS, hotloop.gemm, a, b, c),
                calling("NumPy", np.matmul, a, b, c),
            ]
            yield Result(label((m, n, k)), dtype, race(contenders, a @ b, options), 0)


def complexes(options):
    rng = np.random.default_rng(options.seed)
    shapes = [(8,) * 3, (30,) * 3, (200,) * 3, (777,) * 3]
    for m, n, k in options.shapes or shapes:
        for real in options.dtypes:
            dtype = np.result_type(real, 1j)
            sides = (m, 2 * k), (k, 2 * n), (m, 2 * n)
            a, b, c = (rng.standard_normal(side, real).view(dtype) for side in sides)
            contenders = [
                calling(OURS, hotloop.gemm, a, b, c),
                calling("NumPy", np.matmul, a, b, c),
                with_torch(torch.mm, a, b, c),
            ]
            seconds = race(contenders, a.astype("D") @ b.astype("D"), options)
            yield Result(f"{label((m, n, k))} complex", real, seconds, 8 * m * n * k)


def in_a_loop(options):
    """`c += a @ b` on operands that stay in cache, as an element-by-element solver does it."""
    if (library := _libxsmm()) is None:
        return
    rng = np.random.default_rng(options.seed)
    sides = (4, 8, 16, 23, 32, 64)
    shapes = [(side,) * 3 for side in sides]
    shapes += [log_uniform(rng, 4, 64, 3) for _ in range(2 if options.quick else 10)]
    kernel = hotloop.kernel(loops.products_in_a_loop)
    for shape in options.shapes or shapes:
        for dtype in options.dtypes:
            set_bytes = sum(array.nbytes for array in operands(rng, (), shape, dtype))
            count = min(max(IN_FIRST_CACHE_BYTES // set_bytes, 1), 16)
            repeats = max(round(LOOP_FLOPS / (2 * count * math.prod(shape))), 1)
            # Small integers keep long sums exact. PyTorch's allocator aligns them.
            arrays = operands(rng, (count,), shape, dtype)
            a, b, c = (torch.tensor(array.round()).numpy() for array in arrays)
            addresses = (ctypes.c_void_p(array.ctypes.data) for array in (a, b, c))
            args = (ctypes.c_long(repeats), ctypes.c_long(count), *shape, *addresses)
            contenders = [
                calling(OURS, kernel, repeats, a, b, c),
                Contender("LIBXSMM", "f(*args)", {"f": library[dtype], "args": args}, c),
            ]
            seconds = race(contenders, repeats * (a @ b), options)
            each = {name: s / (repeats * count) for name, s in seconds.items()}
            yield Result(label(shape), dtype, each, 2 * math.prod(shape))


@cache
def _libxsmm():
    source = Path(__file__).parents[1] / "libxsmm_driver.c"
    with tempfile.TemporaryDirectory() as folder:
        target = f"{folder}/driver.so"
        command = ["cc", "-O2", "-shared", "-fPIC", source, "-o", target]
        try:
            subprocess.run([*command, "-lxsmm", "-lxsmmnoblas", "-lm"], check=True)
        except (OSError, subprocess.CalledProcessError):
            print("skipped: it needs a C compiler and LIBXSMM 1.17 (Debian's libxsmm-dev)")
            return None
        return ctypes.CDLL(target)


@numba.njit(cache=True)
def _numba_scale_columns(x, shift, scale, bias, out):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[i, j] = (x[i, j] + shift[j]) * scale[j] + bias[j]


@numba.njit(cache=True)
def _numba_scale_rows(x, shift, scale, bias, out):
    for i in range(x.shape[0]):
        row_shift, row_scale, row_bias = shift[i], scale[i], bias[i]
        for j in range(x.shape[1]):
            out[i, j] = (x[i, j] + row_shift) * row_scale + row_bias


def numba_scaling(axis, *arrays):
    return calling("Numba", (_numba_scale_rows, _numba_scale_columns)[axis], *arrays)


def numpy_scaling(axis, x, *vectors_and_out):
    *vectors, out = vectors_and_out
    shift, scale, bias = (vector if axis else vector[:, None] for vector in vectors)
    names = {"x": x, "s": shift, "k": scale, "b": bias, "y": out}
    names |= {"add": np.add, "multiply": np.multiply}
    return Contender("NumPy", "add(multiply(add(x, s, y), k, y), b, y)", names, out)


def scale_over_numba(options):
    return _scale(options, numba_scaling)


def scale_over_numpy(options):
    return _scale(options, numpy_scaling)


def _scale(options, peer):
    rng = np.random.default_rng(options.seed)
    for side in (64, 256, 1024, 4096) if options.quick else (64, 100, 256, 500, 1024, 2048, 4096):
        for dtype in options.dtypes:
            x, out = (rng.standard_normal((side, side), dtype) for _ in range(2))
            vectors = [rng.standard_normal(side, dtype) for _ in range(3)]
            for axis in (1, 0):
                seconds = race_to_scale(x, vectors, out, axis, [peer], options)
                yield Result(f"{side}x{side} along axis {axis}", dtype, seconds)


def race_to_scale(x, vectors, out, axis, peers, options):
    shift, scale, bias = vectors
    names = {"f": hotloop.scale, "x": x, "s": shift, "k": scale, "b": bias, "y": out}
    statement = f"f(x, shift=s, scale=k, bias=b, axis={axis}, out=y)"
    contenders = [Contender(OURS, statement, names, out)]
    contenders += [peer(axis, x, *vectors, out) for peer in peers]
    expected = (x + shift) * scale + bias if axis else ((x.T + shift) * scale + bias).T
    return race(contenders, expected, options, 0.008)
