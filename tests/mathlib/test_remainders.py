"""Floating-point remainders have NumPy's bits."""

import numpy as np
import pytest

import hotloop


@hotloop.kernel
def remainders(x, y):
    return np.fmod(x, y), x % y, x // y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_near_multiples_and_at_the_extremes(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    y = (rng.standard_normal(20_000) * 10.0 ** rng.integers(-5, 5, 20_000)).astype(dtype)
    multiples = (y * rng.integers(-1000, 1000, len(y))).astype(dtype)
    edges = np.array([0, -0.0, 1, -3, info.max, info.smallest_subnormal, np.inf, np.nan], dtype)
    cases = [(np.nextafter(multiples, dtype(side)), y) for side in (-np.inf, np.inf)]
    cases += [(multiples, y), (y[::-1].copy(), y), tuple(np.meshgrid(edges, edges))]
    for arguments in cases:
        with np.errstate(all="ignore"):
            expected = remainders.py_func(*arguments)
        for ours, theirs in zip(remainders(*arguments), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)
            assert (np.signbit(ours) == np.signbit(theirs))[theirs == theirs].all()
