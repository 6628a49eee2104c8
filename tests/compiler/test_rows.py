"""Flat arrays that are indexed as `a[i*n + j]`."""

import numpy as np
import pytest

import hotloop


def product(m, n, k, lda, a, b, c):
    for i in range(m):
        for j in range(n):
            for p in range(k):
                c[i * n + j] += a[i * lda + p] * b[p * n + j]


def cleared_product(n, a, b, c):
    for i in range(n * n):
        c[i] = 0
    for i in range(n):
        for j in range(n):
            for p in range(n):
                c[i * n + j] += a[i * n + p] * b[p * n + j]


def fixed_rows(a, b):
    for i in range(1, 19):
        for j in range(1, 29):
            for k in range(40):
                b[(i * 30 + j) * 40 + k] += a[(i + 1) * 1200 + (j - 1) * 40 + 39 - k]


def stencil(n, a, b):
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            at = i * (n + 2) + j
            b[at] = a[at - (n + 2)] + a[at + n + 2] + a[at - 1] + a[(i + 1) * (n + 2) - 1 - j]


def permute(d, h, w, a, b):
    for z in range(d):
        for y in range(h):
            for x in range(w):
                b[(x * d + z) * h + y] = a[z * h * w + y * w + x]


def windows(count, length, hop, start, a, b):
    for i in range(count):
        for j in range(length):
            b[start + i * hop + j] = 2 * b[start + i * hop + j] + a[i * hop + j] + i


def _integers(*sizes):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 9, size).astype(float) for size in sizes]


CASES = [
    (product, (20, 30, 25, 25, *_integers(500, 750, 600))),
    (product, (20, 30, 25, 40, *_integers(19 * 40 + 25, 750, 600))),
    (cleared_product, (30, *_integers(900, 900, 900))),
    (fixed_rows, _integers(24000, 24000)),
    (stencil, (30, *_integers(1024, 1024))),
    (permute, (11, 20, 30, *_integers(6600, 6600))),
    (permute, (20, 30, 3, *_integers(1800, 1800))),
    (windows, (20, 30, 30, 7, *_integers(600, 607))),
]


@pytest.mark.parametrize(("function", "args"), CASES)
def test_axes_are_recovered(function, args):
    kernel = hotloop.kernel(function)
    assert kernel.check(*args).linf_abs == 0
    report = kernel.explain(*args)
    assert "check" not in str(report)
    assert report.planned.seconds < report.written.seconds


@pytest.mark.parametrize("edge", ["start", "end"])
def test_rows_that_overlap_run_backwards_or_overrun_keep_their_meaning(guarded, edge):
    kernel = hotloop.kernel(windows)
    for hop in (0, 3, 12, 29, 30, 31, -12, -30):
        for start in (0, 5, -40, 570):
            for size in (599, 600, 700):
                expected = _integers(size, size)
                actual = [guarded(x, edge) for x in expected]
                try:
                    windows(20, 30, hop, start, *expected)
                except IndexError:
                    with pytest.raises(IndexError):
                        kernel(20, 30, hop, start, *actual)
                else:
                    kernel(20, 30, hop, start, *actual)
                    np.testing.assert_array_equal(actual[1], expected[1])
