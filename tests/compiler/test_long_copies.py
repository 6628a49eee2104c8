"""Tiles that only copy, which call `memcpy` when they are long."""

import numpy as np
import pytest

import hotloop


def two_runs(a, b, gap, out):
    for i in range(len(a)):
        out[i] = a[i]
        out[i + gap] = b[i]


def shifted(a, out):
    for i in range(len(a) - 1):
        out[i] = a[i + 1]


@pytest.mark.parametrize("dtype", ["u1", "?", "f4", ">i8", "c16"])
def test_copies_of_every_length(machine_shape, guarded, dtype):
    def copies(a):
        return a.copy(), np.concatenate((a, a[1:])), np.stack((a, a)), a[:, 1:].astype(np.int64)

    kernel, rng = hotloop.kernel(copies), np.random.default_rng(0)
    for shape in ((0, 5), (3, 7), (300, 333), (2, 70001)):
        a = guarded(rng.integers(0, 99, shape).astype(dtype)).real
        for ours, theirs in zip(kernel(a), copies(a), strict=True):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("gap", [0, 1, 5000, 19999, 20000])
def test_copies_that_meet_keep_their_order(gap):
    a, b = np.random.default_rng(0).random((2, 20000))
    ours, theirs = np.zeros((2, 40000))
    hotloop.kernel(two_runs)(a, b, gap, ours)
    two_runs(a, b, gap, theirs)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("start", [0, 1, 2, 300])
def test_a_copy_onto_its_own_source(start):
    ours, theirs = np.arange(30000.0), np.arange(30000.0)
    hotloop.kernel(shifted)(ours[:20000], ours[start:])
    shifted(theirs[:20000], theirs[start:])
    np.testing.assert_array_equal(ours, theirs)


def test_joined_rows_are_one_call():
    spec = hotloop.ArraySpec((300, 333), np.uint8)
    kernel = hotloop.kernel(lambda a, b: np.concatenate((a, b)))
    assert "joining rows" in kernel.source("plan", spec, spec)
    assert "memcpy(" in kernel.source("loops", spec, spec)
    assert "memcpy(" not in hotloop.kernel(lambda a: a + 1).source("loops", spec)
