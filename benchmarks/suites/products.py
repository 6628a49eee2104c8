"""Matrix products. A shape (M, N, K) multiplies an M by K matrix with a K by N one."""

import math

import numpy as np
import torch

import hotloop
from benchmarks import loops, numba_loops
from benchmarks.harness import Result
from benchmarks.timing import OURS, Contender, calling, race

NUMBA_HOPELESS_SIDE = 200  # with every side above this it is several times slower than BLAS


def large(options):
    sides = (512, 777, 1024, 1501)
    if not options.quick:
        sides += (1000, 2048, 2049, 3001, 4096)
    return _single_products([(side,) * 3 for side in sorted(sides)], options)


def small(options):
    rng = np.random.default_rng(options.seed)
    shapes = [log_uniform(rng, 2, 64, 3) for _ in range(16 if options.quick else 60)]
    return _single_products(shapes, options, sample_seconds=0.004)


def skinny(options):
    """Each choice of thin sides in turn."""
    rng = np.random.default_rng(options.seed)
    shapes = []
    for thin_axes in [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)] * (1 if options.quick else 4):
        thin = log_uniform(rng, 1, 32, 3)
        long = log_uniform(rng, *((256, 2048) if len(thin_axes) == 1 else (1024, 65536)), 3)
        shapes.append(tuple((thin if axis in thin_axes else long)[axis] for axis in range(3)))
    return _single_products(shapes, options)


def batched(options):
    rng = np.random.default_rng(options.seed)
    sides = (3, 8, 32) if options.quick else (3, 4, 5, 8, 12, 16, 23, 32)
    shapes = [(side,) * 3 for side in sides]
    shapes += [log_uniform(rng, 3, 32, 3) for _ in range(3 if options.quick else 8)]
    kernel = _kernel(loops.batched_product, options)
    for shape in options.shapes or shapes:
        for dtype in options.dtypes:
            batch = 4000 if max(shape) <= 16 else 2000
            a, b, c = arrays = operands(rng, (batch,), shape, dtype)
            contenders = [
                calling(OURS, kernel, *arrays),
                calling("NumPy", np.matmul, *arrays),
                with_torch(torch.bmm, *arrays),
                calling("Numba", numba_loops.batched_ikj, *arrays),
                calling("Numba", numba_loops.batched_ijk, *arrays),
            ]
            seconds = race(contenders, _exact_product(a, b), options)
            yield Result(f"{batch} of {label(shape)}", dtype, seconds, 2 * c.size * shape[2])


def _single_products(shapes, options, sample_seconds=0.02):
    rng = np.random.default_rng(options.seed)
    kernel = _kernel(loops.PRODUCTS.get(options.loop), options)
    for shape in options.shapes or shapes:
        for dtype in options.dtypes:
            a, b, _ = arrays = operands(rng, (), shape, dtype)
            contenders = [
                calling(OURS, kernel, *arrays),
                calling("NumPy", np.matmul, *arrays),
                with_torch(torch.mm, *arrays),
                *(calling("Numba", loop, *arrays) for loop in _numba_products(shape, options)),
            ]
            if min(shape) <= 64:  # it is quicker to call, but clears its output first
                contenders.append(calling("NumPy", np.ndarray.dot, *arrays))
            seconds = race(contenders, _exact_product(a, b), options, sample_seconds)
            yield Result(label(shape), dtype, seconds, 2 * math.prod(shape))


def _kernel(function, options):
    return hotloop.gemm if options.loop == "gemm" else hotloop.kernel(function)


def _numba_products(shape, options):
    if min(shape) > NUMBA_HOPELESS_SIDE:
        return []
    candidates = [(numba_loops.product_ikj, numba_loops.product_ikj_parallel)]
    if shape[1] <= 64:  # beyond that, walking down the columns of b is hopeless
        candidates.append((numba_loops.product_ijk, numba_loops.product_ijk_parallel))
    threaded = options.threads > 1 and math.prod(shape) >= 2**14
    return [loop for pair in candidates for loop in pair[: 1 + threaded]]


def with_torch(function, a, b, c):
    tensors = {"a": torch.from_numpy(a), "b": torch.from_numpy(b), "c": torch.from_numpy(c)}
    return Contender("PyTorch", "f(a, b, out=c)", {"f": function, **tensors}, c)


def operands(rng, batch, shape, dtype):
    m, n, k = shape
    return [rng.standard_normal((*batch, *sides), dtype) for sides in ((m, k), (k, n), (m, n))]


def _exact_product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def log_uniform(rng, least, most, count):
    return tuple(round(math.exp(x)) for x in rng.uniform(math.log(least), math.log(most), count))


def label(shape):
    return "x".join(map(str, shape))
