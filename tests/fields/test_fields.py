"""The benchmarks' kernels from other fields, against their undecorated selves."""

import numpy as np
import pytest

import hotloop
from benchmarks.fields import FIELDS, cases, idioms
from benchmarks.fields.inputs import Inputs

CASES = list(cases(Inputs("tiny"), (*FIELDS, idioms)))


def assert_close(got, want, eps):
    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_close(*pair, eps)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind in "fc":
        np.testing.assert_allclose(got, want, rtol=0, atol=32 * eps * np.abs(want).max())
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(("function", "args"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_gives_what_the_plain_function_gives(function, args):
    is_single = any(np.result_type(arg).char in "fF" for arg in args)
    eps = np.finfo(np.float32 if is_single else np.float64).eps
    assert_close(hotloop.kernel(function)(*args), function(*args), eps)
