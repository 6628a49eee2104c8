"""Small programs that once gave wrong results, each standing for its kind."""

import math

import numpy as np
import pytest
from differential import agree, sample

import hotloop
from hotloop import hints


def test_a_bound_from_an_array_that_the_loop_does_not_touch():
    def function(a, out):
        for j in range(len(a) + 1):
            out[j] = j

    agree(function, np.zeros(40), np.zeros(41))


def test_copies_of_a_byte_swapped_array_can_take_its_place():
    def function(a, steps):
        old, new = a, np.zeros_like(a)
        for _ in range(steps):
            new[1:] = old[:-1]
            old, new = new, old
        return old, a.T.reshape(-1), a.copy()

    agree(function, np.arange(12, dtype=">i4").reshape(3, 4), 3)


def test_only_the_arm_that_is_taken_can_overflow():
    def function(n, flag):
        return n * 3 + 1 if flag else n - 5

    kernel = hotloop.kernel(function)
    for n in (
        2**63 // 3 - 1,
        2**63 // 3,
        2**63 // 3 + 1,
        -(2**63 // 3),
        -(2**63 // 3) - 1,
        4 - 2**63,
        5 - 2**63,
    ):
        for flag in (False, True):
            if -(2**63) <= function(n, flag) < 2**63 and not (flag and n * 3 < -(2**63)):
                assert kernel(n, flag) == function(n, flag)
            else:
                with pytest.raises(OverflowError):
                    kernel(n, flag)


def test_a_temporary_of_a_statement_that_runs_in_pieces(machine_shape):
    def function(a, u, k):
        for j in range(k, a.shape[1]):
            for i in range(k, a.shape[0]):
                x, limit = a[i, 0], u[j] + 1
                a[i, j - 1] = -(limit if x > limit else x)

    agree(function, np.flip(sample((6, 5), "f4")), sample(5, "f4"), 1)


def test_part_of_a_broadcast_expression_still_moves():
    def rolled_difference(a, b, k):
        return np.roll(a - b, k)

    for k in (1, -3):
        agree(rolled_difference, np.arange(7.0) * 10, np.arange(7.0), k)


def test_an_array_that_a_loop_with_an_exit_makes_again():
    def function(m, w, limit):
        for i in range(len(m)):
            change = m[:, i] - w
            w = change + w[::-1]
            if w[0] > limit:
                return w
        return -w

    for limit in (-100, 100):
        agree(function, sample((4, 4), "i8"), sample(4, "i8"), limit)


def test_tasks_that_print_run_in_order(four_threads, capsys):
    def function(a):
        def task(n):
            a[n] = np.sort(a[n])
            print(n)

        hints.in_tasks(len(a), task)

    hotloop.kernel(function)(sample((64, 2000)))
    assert capsys.readouterr().out.split() == [str(n) for n in range(64)]


@pytest.mark.parametrize("turns", [3, 4])
def test_a_view_that_one_loop_rebinds_and_the_next_reads(turns):
    def reversed_often(a, turns):
        for _ in range(turns):
            a = a[::-1]
        return a + 1

    def shortened(a, turns):
        for _ in range(turns):
            a = a[1:]
        total = 0
        for i in range(30):
            total += a[i]
        return total

    agree(reversed_often, np.arange(40), turns)
    agree(shortened, np.arange(40), turns)


ODD_CALLS = [
    lambda a, n: (np.inner(a[0, 0], a), np.divmod(n, 0), np.divmod(2.5, n), np.flip(a[0, 0])),
    lambda a, n: (np.sum(a[0, 0], 0), np.max(a[0, 0], -1), np.argsort(a[0, 0]), np.argwhere(n)),
    lambda a, n: (np.take(a, []), np.lexsort((a, a % 2)), np.any(a > 0, 0, where=a < 5)),
    lambda a, n: (math.gcd(n, 6, 9), math.lcm(n, 4, -10), np.signbit(a > 0)),
    lambda a, n: (a.ravel("F"), a.T.flatten("F"), np.array(a[0], ndmin=3, copy=True)),
    lambda a, n: (np.asarray(a, order="F").strides, a.T.astype(np.int8, order="C").strides),
    lambda a, n: np.interp(a[0, :0], a[0, :0], a[0, :0]),
    lambda a, n: np.setdiff1d(a[0], a[1], True),
]


@pytest.mark.parametrize("function", ODD_CALLS)
def test_odd_calls(function):
    agree(function, sample((4, 6)), 3)


def test_an_iterator_is_not_walked_twice():
    def repeated(a):
        pairs = zip(a, a[::-1], strict=True)
        total = 0.0
        for _ in range(3):
            for x, y in pairs:
                total += x * y
        return total

    def once(a):
        items = enumerate(a)
        items = zip(items, a, strict=True)
        if a[0] > 0:
            return sum(n * x for (n, x), _ in items)
        return sum(x * y for (_, x), y in items)

    agree(once, sample(5))
    with pytest.raises(hotloop.CompileError, match="'pairs' is used more than once"):
        hotloop.kernel(repeated)(sample(5))


def test_a_list_with_two_names_does_not_change():
    def grown(n):
        sizes = [1, n]
        other = sizes
        sizes += [3]
        return len(other)

    with pytest.raises(hotloop.CompileError, match="two names"):
        hotloop.kernel(grown)(2)
