"""Arguments that share memory."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import hotloop
from hotloop.runtime.arguments import Arguments
from hotloop.runtime.native import layouts


def successor(d, s):
    for i in range(d.shape[0]):
        d[i] = s[i] + 1


def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def test_overlapping_views_after_disjoint_ones():
    f = hotloop.kernel(successor)
    for step in (1, 1, 2, 2):
        f(np.zeros(64 * step)[::step], np.zeros(64 * step)[::step])
        a = np.zeros(65 * step)[::step]
        f(a[1:], a[:-1])
        assert np.array_equal(a, np.arange(65))


def test_output_is_an_input():
    f = hotloop.kernel(matmul)
    for _ in range(2):
        a, b = np.array([[1.0, 1], [0, 1]]), np.array([[2.0, 5], [1, 3]])
        f(a, b, np.zeros((2, 2)))
        f(a, b, a)
        assert a.tolist() == [[4, 84], [1, 24]]


def test_an_array_that_overlaps_itself():
    f = hotloop.kernel(matmul)
    a = np.arange(400.0).reshape(20, 20)
    for strides in ((168, 8), (8, 8), (0, 8)):
        expected, result = np.zeros(420), np.zeros(420)
        matmul(a, a, as_strided(expected, (20, 20), strides))
        f(a, a, as_strided(result, (20, 20), strides))
        assert np.array_equal(result, expected)


def test_common_kinds_of_sharing_stay_native(python_visits):
    f = hotloop.kernel(successor)
    x, table = np.zeros(8), np.zeros((8, 3))
    for _ in range(3):
        f(x, x)
        f(x[1:], x[:-1])
        f(table[:, 0], table[:, 1])
    assert len(python_visits) == 3


@pytest.mark.parametrize("size", [60, 600_000])
def test_views_that_interleave_irregularly(size, python_visits):
    f = hotloop.kernel(successor)
    for _ in range(3):
        expected, result = np.zeros(size), np.zeros(size)
        successor(expected[3::3], expected[::2])
        f(result[3::3], result[::2])
        assert np.array_equal(result, expected)
    assert len(python_visits) == 1


def test_overlap_between_inputs_changes_nothing(python_visits):
    f = hotloop.kernel(matmul)
    a = np.ones((3, 2))
    for b in (np.ones((2, 2)), a[:2], a[1:]):
        f(a[:2], b, np.zeros((2, 2)))
    assert len(python_visits) == 1


def random_view(random, memory):
    ndim = random.integers(1, 4)
    shape, strides = random.integers(0, 4, ndim), random.integers(-6, 7, ndim)
    scale = random.choice([1, 4, 8])
    dtype = random.choice(["u1", "f4", "f8"])
    return np.ndarray(shape, dtype, memory, 400 + scale * random.integers(8), scale * strides)


def byte_offsets(view, memory):
    start = view.ctypes.data - memory.ctypes.data
    cells = [start + np.dot(index, view.strides) for index in np.ndindex(view.shape)]
    return [cell + byte for cell in cells for byte in range(view.itemsize)]


def test_the_entry_never_claims_more_than_is_true():
    random, memory = np.random.default_rng(0), np.zeros(1000, "u1")
    seen = set()
    for _ in range(4000):
        views = random_view(random, memory), random_view(random, memory)
        if random.random() < 0.05:
            views = views[0], views[0][...]
        first, second = (byte_offsets(view, memory) for view in views)
        arguments = Arguments(views)
        seen.add(relation := arguments.relation(0, 1))
        if relation == layouts.IDENTICAL:
            assert first == second
        if relation != layouts.ENTANGLED:
            assert set(first).isdisjoint(second) == (relation == layouts.DISJOINT)
        assert arguments.signature[0].self_overlapping or len(set(first)) == len(first)
    assert len(seen) == 4
