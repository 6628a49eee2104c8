"""Medians of many short rows, which a sorting network finds."""

import numpy as np
import pytest

import hotloop


@pytest.mark.parametrize(("dtype", "axis"), [("float64", 1), ("int16", 0)])
def test_every_length(dtype, axis):
    median = hotloop.kernel(lambda a: np.median(a, axis=axis))
    rng = np.random.default_rng(0)
    for size in range(1, 35):
        rows = rng.integers(-20, 20, (300, size)).astype(dtype)
        if dtype == "float64":
            rows[np.arange(size), np.arange(size)] = np.nan
            rows[-1, 0] = np.inf
        a = rows if axis else rows.T.copy()
        np.testing.assert_array_equal(median(a), np.median(a, axis=axis), strict=True)
