import itertools
import resource
import sys

import numpy as np
import pytest
from differential import agree, assert_same, sample

import hotloop
from hotloop import captures
from hotloop.frontend import translate
from hotloop.ir import walk
from hotloop.ir.nodes import Allocate, For
from hotloop.signature import ArrayType

EXPRESSIONS = [
    lambda a, v: (a[1:-1, ::2], a[::-1], a[-2:, :3], a[1], a[:, -1], a[None, ..., 2], a[9:], a.T),
    lambda a, v: (a[1:][::-1][1:, 1::2].T[0], np.flip(a), np.flip(a, 1)[0], a[2][3]),
    lambda a, v: (a + v, a[:, :1] * v, v[:, None] - v, a[:1] + a, 2 / (1 + a * a), -a.T + 1),
    lambda a, v: a + v[1:],
    lambda a, v: a[4],
    lambda a, v: a[0, 0, 0],
    lambda a, v: (np.where(a > 0, a, v), np.where(v > 0, 1, 0.5), np.clip(a, -1, 2), v.clip(0)),
    lambda a, v: (a.sum(), a.sum(0), np.sum(a * a, axis=-1, keepdims=True), (a > 0).sum((0, 1))),
    lambda a, v: (a.min(), a.max(axis=1), np.mean(a, 0), a - a.mean(1, keepdims=True), v.prod()),
    lambda a, v: (np.any(a > 8), (a > -9).all(0), min(v), max(v), sum(v), any(v), 3 in v),
    lambda a, v: a[:0].max(),
    lambda a, v: a.sum(2),
    lambda a, v: (a @ v, a @ a.T, v @ v, v @ a.T, np.dot(2 * a, a.T) @ a, np.outer(v, a[0])),
    lambda a, v: (a.reshape(2, 2, 6) @ a.T, np.dot(a.reshape(2, 6, 2).T[0].T, a.reshape(2, 6, 2))),
    lambda a, v: a @ a,
    lambda a, v: (a.reshape(-1), a.reshape(3, -1), a.T.reshape(2, 12), a[:, ::2].reshape(2, 2, 3)),
    lambda a, v: (a.ravel(), a.T.flatten(), v[::2].reshape(3, 1), np.reshape(a, (8, 3), order="F")),
    lambda a, v: a.reshape(5, -1),
    lambda a, v: (np.expand_dims(a, 1), np.swapaxes(a, 0, 1), np.broadcast_to(v, (2, 6))),
    lambda a, v: (a.astype(np.int16), np.float32(v), v.copy().view(np.uint8), a.size, len(a)),
    lambda a, v: (np.zeros(3), np.ones((2, len(v)), "i4"), np.full_like(a, 2.5), np.eye(3, k=1)),
    lambda a, v: (
        np.arange(len(v)),
        np.arange(1, 2, 0.1),
        np.linspace(0.1, 1, 7),
        np.full(2, v[0]),
    ),
    lambda a, v: (np.array([[1, v[0]], [2, 3]]), np.array([v, v]), np.array(v), np.zeros(())),
    lambda a, v: np.zeros(len(v) - 7),
    lambda a, v: 1 if a > 0 else 2,
]


@pytest.mark.parametrize("function", EXPRESSIONS)
@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_expressions(function, dtype):
    agree(function, sample((4, 6), dtype), sample(6, dtype, 1))


@pytest.mark.parametrize("function", EXPRESSIONS[:3] + EXPRESSIONS[15:17])
def test_fortran_order(function):
    agree(function, np.asfortranarray(sample((4, 6))), sample(6))


def test_every_slice():
    def function(a, start, stop, step):
        bounded = a[start:stop:step], a[start:stop], a[start:], a[:stop], a[start:-2], a[2:stop]
        return bounded, a[start::-1], a[:stop:-2], a[::step], a[start:stop:3]

    compiled, a = hotloop.kernel(function), np.arange(5)
    bounds = [*range(-7, 8), 2**63 - 1, -(2**63)]
    for args in itertools.product(bounds, bounds, (-3, -1, 1, 2, 2**62)):
        assert_same(compiled(a, *args), function(a, *args))


def test_sizes_of_one_broadcast_at_run_time():
    def function(a, b, c):
        c[:] = (a + b) * a
        c += b
        return a * b + c

    shapes = [(1, 1), (1, 3), (2, 1), (2, 3), (0, 3)]
    for trio in itertools.product(shapes, repeat=3):
        agree(function, *(sample(shape, seed=n) for n, shape in enumerate(trio)))


def shifts(a):
    a[1:] = a[:-1]
    a[0] += a[1]
    a[:, 1] = a[2]
    a[...] = a.T
    a -= a[0]
    a *= a[1, 1]
    a[::-1] += a


def products_in_place(a):
    a[:] = a @ a
    a[0] -= a[1] @ a
    a -= a.sum(axis=0)
    np.add(a.T, 1, out=a)
    np.dot(a.copy(), a.copy(), out=a)
    a[1, 2:] = 1, 2


def names_hold_their_values(a):
    before, row = a + 1, a[0]
    a[0] = 5
    row += 1
    a.reshape(-1)[3] = 7
    a[:, ::2].reshape(8)[1] = 8
    a.T.reshape(2, 2, 4)[0] += 9
    a.T.reshape(16)[5] = 99
    return before, row


def casting_rule(a):
    a += 0.5


@pytest.mark.parametrize(
    "function", [shifts, products_in_place, names_hold_their_values, casting_rule]
)
@pytest.mark.parametrize("dtype", ["f8", "i8", "c16"])
def test_assignments(function, dtype):
    agree(function, sample((4, 4), dtype))


def test_overlapping_arguments():
    def function(source, target):
        target[:] = source * 2

    ours, theirs = np.arange(9.0), np.arange(9.0)
    hotloop.kernel(function)(ours[:-1], ours[1:])
    function(theirs[:-1], theirs[1:])
    assert_same(ours, theirs)


def test_a_read_only_array_fails_only_when_stored_to():
    @hotloop.kernel
    def function(a, store):
        if store:
            a[0] = 1
        return a[0]

    a = np.frombuffer(bytes(32), "f4")
    assert function(a, False) == 0
    with pytest.raises(ValueError, match="read-only"):
        function(a, True)


def test_an_axis_may_be_an_argument():
    compiled, a = hotloop.kernel(lambda a, axis: a.sum(axis=axis)), sample((2, 3))
    for axis in (0, 1, -1, None, (0, 1)):
        assert_same(compiled(a, axis), a.sum(axis=axis))


@pytest.mark.parametrize("dtype", ["i1", ">i4", "c8"])
def test_views_with_run_time_steps(dtype):
    def function(a, step):
        for i in range(1, 3):
            a[::i] += a[::step][0]
        return a[::step] * 1, a.reshape(step, -1)[:, ::step].real.sum(axis=0), np.zeros(i)

    agree(function, sample(12, dtype), 2)


def test_allocations_in_a_loop_are_released():
    @hotloop.kernel
    def churn(a, rounds):
        kept = a * 1
        for i in range(rounds):
            fresh = kept + 1
            if i % 3 == 0:
                continue
            kept = fresh[::-1]
        return kept[0]

    def peak_bytes():
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    a = np.zeros(2**17)
    churn(a, 10)
    before = peak_bytes()
    assert churn(a, 900) == 600
    assert peak_bytes() - before < 100 * a.nbytes


def test_an_update_element_for_element_is_one_nest_with_no_temporary():
    def function(a, b, c):
        c[1:] = a @ b + 2 * c[1:]

    signature = tuple(ArrayType("float32", 2, n, n, 1) for n in range(3))
    body = translate(function, signature, captures.find(function), "default").main.body
    kinds = [type(stmt) for stmt in walk.statements(body)]
    assert (kinds.count(Allocate), kinds.count(For)) == (0, 3)
    agree(function, sample((3, 4)), sample((4, 1)), sample((4, 5)))
