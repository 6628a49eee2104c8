"""Nests that carry dependences, as textbooks write them. The result is in the first array."""

import numpy as np

prange = range  # marks the loops that Numba may share among threads


def syrk(c, a):
    for i in prange(c.shape[0]):
        for j in range(i + 1):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * a[j, k]


def trmm(b, a):
    for i in range(b.shape[0]):
        for j in prange(b.shape[1]):
            for k in range(i + 1, b.shape[0]):
                b[i, j] += a[k, i] * b[k, j]


def lu_by_rows(a):
    n = a.shape[0]
    for i in range(n):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[k, j]
            a[i, j] /= a[j, j]
        for j in prange(i, n):
            for k in range(i):
                a[i, j] -= a[i, k] * a[k, j]


def lu_by_pivots(a):
    n = a.shape[0]
    for k in range(n):
        for i in prange(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]


def cholesky(a):
    for i in range(a.shape[0]):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
        for k in range(i):
            a[i, i] -= a[i, k] * a[i, k]
        a[i, i] = np.sqrt(a[i, i])


def floyd_warshall(path):
    n = path.shape[0]
    for k in range(n):
        for i in prange(n):  # with no negative lengths, row k keeps its values
            for j in range(n):
                path[i, j] = min(path[i, j], path[i, k] + path[k, j])


def tridiagonal(x, diagonal, below, above):
    """One system in each row."""
    n = x.shape[1]
    for s in prange(x.shape[0]):
        for i in range(1, n):
            factor = below[s, i] / diagonal[s, i - 1]
            diagonal[s, i] -= factor * above[s, i - 1]
            x[s, i] -= factor * x[s, i - 1]
        x[s, n - 1] /= diagonal[s, n - 1]
        for i in range(n - 2, -1, -1):
            x[s, i] = (x[s, i] - above[s, i] * x[s, i + 1]) / diagonal[s, i]


def gauss_seidel(steps, w, a):
    n, m = a.shape
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                a[i, j] = w * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
