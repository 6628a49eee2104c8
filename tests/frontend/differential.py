"""Runs a function compiled and plain on copies of the same arguments, and demands the same."""

import copy
import warnings

import numpy as np
import pytest

import hotloop


def sample(shape, dtype="f8", seed=0):
    """Small whole numbers, so that sums are exact in any order."""
    rng = np.random.default_rng(seed)
    values = rng.integers(-9, 10, shape)
    if np.dtype(dtype).kind == "c":
        return (values + 1j * rng.integers(-9, 10, shape)).astype(dtype)
    return values > 0 if np.dtype(dtype).kind == "b" else values.astype(dtype)


def assert_same(got, want, ulps=0):
    if isinstance(want, tuple):
        assert (type(got), len(got)) == (type(want), len(want))
        for pair in zip(got, want, strict=True):
            assert_same(*pair, ulps)
        return
    assert type(got) is type(want)
    if not isinstance(want, (np.ndarray, np.generic, float, complex)):
        assert got == want
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if ulps and want.dtype.kind in "fc":
        np.testing.assert_allclose(got, want, rtol=ulps * np.finfo(want.dtype).eps, atol=0)
        return
    if want.dtype.kind == "c":
        assert_same((got.real, got.imag), (want.real, want.imag))
        return
    np.testing.assert_array_equal(got, want)
    if want.dtype.kind == "f":
        numbers = ~np.isnan(want)
        np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(want[numbers]))


def agree(function, *args, ulps=0):
    compiled = hotloop.kernel(function)
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            want = function(*theirs)
        except Exception as error:
            builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            with pytest.raises(builtin):
                compiled(*ours)
            return
        assert_same(compiled(*ours), want, ulps)
    assert_same(ours, theirs, ulps)
