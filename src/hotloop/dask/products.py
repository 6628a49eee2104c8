"""Matrix products of Dask arrays: a kernel's product for each pair of chunks, and their sum."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from hotloop.dask.merging import merged_along_last
from hotloop.dask.workers import thread_allowance
from hotloop.kernel import Kernel


def chunked_product(
    gemm: Kernel, shape_of: Callable[[Any, Any], Any], a: Any, b: Any, c: Any, alpha: Any, beta: Any
) -> Any:
    """`shape_of` checks the shapes of two operands, and gives that of their product."""
    if isinstance(b, tuple):
        raise TypeError("gemm: with Dask arrays, pass b itself and not what pack() made of it")
    if not (c is None or isinstance(c, da.Array)):
        raise TypeError("gemm: with Dask arrays, c must be a Dask array or None")
    a, b = da.asanyarray(a), da.asanyarray(b)
    shape = shape_of(a.shape, b.shape)
    if c is not None and c.shape != shape:
        raise ValueError(f"gemm: c has shape {c.shape}; expected {shape}")
    # The same call on one element raises what the whole would, and gives its dtype.
    sample_a, sample_b = np.zeros((1, 1), a.dtype), np.zeros((1, 1), b.dtype)
    sample_c = None if c is None else np.zeros((1, 1), c.dtype)
    dtype = gemm(sample_a, sample_b, sample_c, alpha=alpha, beta=beta).dtype
    sum_dtype = gemm(sample_a, sample_b).dtype

    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    batch = tuple(range(max(left.ndim, right.ndim) - 2))
    i, j, k = range(len(batch), len(batch) + 3)
    terms = da.blockwise(
        partial(_term, gemm),
        (*batch, i, j, k),
        *(left, (*batch[len(batch) + 2 - left.ndim :], i, k)),
        *(right, (*batch[len(batch) + 2 - right.ndim :], k, j)),
        adjust_chunks={k: 1},
        meta=np.empty((0,) * (len(batch) + 3), sum_dtype),
        token="gemm",
    )
    total = merged_along_last(terms, "add")
    total = total[..., 0, :] if a.ndim == 1 else total
    total = total[..., 0] if b.ndim == 1 else total
    if beta != 0:
        total = alpha * total + beta * c
    elif alpha != 1:
        total = alpha * total
    if c is None:
        return total.astype(dtype)
    c[...] = total.astype(dtype)
    return c


def _term(gemm: Kernel, a: Any, b: Any) -> Any:
    with thread_allowance():
        return gemm(a, b)[..., None]
