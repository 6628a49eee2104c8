"""The same work in the loop orders that suit Numba. Each case takes whichever is fastest."""

import numpy as np
from numba import njit, prange

inlined = njit(fastmath=True, inline="always")
serial = njit(fastmath=True, cache=True)
parallel = njit(fastmath=True, cache=True, parallel=True)


@inlined
def _row_by_updates(a, b, c, i):
    for j in range(b.shape[1]):
        c[i, j] = 0
    for k in range(a.shape[1]):
        factor = a[i, k]
        for j in range(b.shape[1]):
            c[i, j] += factor * b[k, j]


@inlined
def _row_by_dots(a, b, c, i):
    for j in range(b.shape[1]):
        total = c.dtype.type(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


@serial
def product_ikj(a, b, c):
    for i in range(a.shape[0]):
        _row_by_updates(a, b, c, i)


@serial
def product_ijk(a, b, c):
    for i in range(a.shape[0]):
        _row_by_dots(a, b, c, i)


@parallel
def product_ikj_parallel(a, b, c):
    for i in prange(a.shape[0]):
        _row_by_updates(a, b, c, i)


@parallel
def product_ijk_parallel(a, b, c):
    for i in prange(a.shape[0]):
        _row_by_dots(a, b, c, i)


@parallel
def batched_ikj(a, b, c):
    for n in prange(a.shape[0]):
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                c[n, i, j] = 0
            for k in range(a.shape[2]):
                factor = a[n, i, k]
                for j in range(b.shape[2]):
                    c[n, i, j] += factor * b[n, k, j]


@parallel
def batched_ijk(a, b, c):
    for n in prange(a.shape[0]):
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                total = c.dtype.type(0)
                for k in range(a.shape[2]):
                    total += a[n, i, k] * b[n, k, j]
                c[n, i, j] = total


@parallel
def distances_ijk(x, y, d):
    for i in prange(x.shape[0]):
        for j in range(y.shape[0]):
            total = d.dtype.type(0)
            for k in range(x.shape[1]):
                difference = x[i, k] - y[j, k]
                total += difference * difference
            d[i, j] = total


@parallel
def distances_ikj(x, y, d):
    columns = np.ascontiguousarray(y.T)
    for i in prange(x.shape[0]):
        d[i, :] = 0
        for k in range(x.shape[1]):
            coordinate = x[i, k]
            for j in range(y.shape[0]):
                difference = coordinate - columns[k, j]
                d[i, j] += difference * difference
