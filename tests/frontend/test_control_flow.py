"""PYTEST_DONT_REWRITE, since the kernels here contain assertions."""

import collections

import numpy as np
import pytest
from differential import agree, sample

import hotloop

SCALE, TABLE = 3, np.arange(5.0)
Point = collections.namedtuple("Point", "x y")


def early_exits(a, n):
    count = 0
    for i in range(len(a)):
        if a[i] < 0:
            continue
        if a[i] > 7 + n:
            break
        count += i
    else:
        count = -count
    return count, i


def collatz(a, n):
    steps = 0
    n += 20
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    while True:
        last = steps
        steps -= 7
        if steps < 0:
            break
    return steps, last


def search(a, n):
    for i, x in enumerate(a):
        if x == n:
            return i
    return None


def swaps(a, n):
    x, y = 0, 1
    for i in range(len(a) - 1, 0, -2):
        a[i], a[i - 1] = a[i - 1], a[i]
        x, y = y, x + y
    return x, y


def old_value_survives(a, n):
    s, pair = 0, (1, 2)
    for i in range(3, 11, n + 1):
        before = s
        s += i
        pair = (pair[1], pair[0] + before)
    return s, pair


def set_in_an_earlier_iteration(a, n):
    for i in range(len(a)):
        if i > 0:
            a[i] += previous  # noqa: F821
        previous = a[i] * 2  # noqa: F841


def maybe_unbound(a, n):
    if n > 1:
        x = a[0]
    return x


def guarded_reads(a, n):
    hits = 0
    for i in range(-2, len(a) + 2):
        if (0 <= i < len(a) and a[i] > n) or i == 13:
            hits += 1 if i < 0 or a[i - 2] else 2
    return hits


def bump(a, by=1):
    a[0] += by
    return a[0]


def order_of_effects(a, n):
    a[1] += bump(a)
    return a[0] + bump(a, by=n) + a[0], a * 2 + bump(a)


def clamp(x, low, high):
    if x < low:
        return low
    if x > high:
        return high
    return x


def inlined(a, n):
    def shifted(x):
        return clamp(x, a[0], a[1]) + n

    for i, (x, y) in enumerate(zip(a[2:], reversed(a[:5].copy()), strict=False), 2):
        a[i] = shifted(x) * y * SCALE + TABLE[i % 5]


def tuples(a, n):
    p = Point(n, y=a[0])
    first, *rest = (1, 2, 3)
    for step in (first, p.x, *rest):
        if step == 2:
            continue
        a[step] += p.y
    return (4, 5, 6)[n], sum(x * x for x in rest), n in (1, 5), a.shape == (12,)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def quicksort(a, low, high):
    if low >= high:
        return
    split = low
    for i in range(low, high + 1):
        if a[i] <= a[high]:
            a[i], a[split] = a[split], a[i]
            split += 1
    quicksort(a, low, split - 2)
    quicksort(a, split, high)


def recursion(a, n):
    quicksort(a, 0, len(a) - 1)
    return fibonacci(n + 10)


def raises(a, n):
    assert n != 1, "one"
    if (k := n * 2) > 4:
        raise KeyError(f"{k} is too large")
    return k


def rebinding_arrays(a, n):
    old, new = a, np.zeros_like(a)
    for _ in range(n + 2):
        new[1:] = old[:-1] + 1
        old, new = new, old
    while len(new) > 3:
        new = new[1:] + new[:-1]
    return old, new


def kept_across_iterations(a, n):
    best = a[:2] * 0
    for i in range(len(a) - 1):
        candidate = a[i:] * 2
        if candidate[0] < n:
            continue
        if candidate[0] > best[0]:
            best = candidate[:2]
    return best


def returns_of_several_kinds(a, n):
    if n == 0:
        return a
    return (a[::2], n) if n == 1 else a.sum()


def first_above(a, n):
    for i, row in enumerate(a.reshape(6, 2)):
        if row[0] > n:
            return i, row, np.ones(i)
    raise LookupError


def counters_outlive_their_loops(a, n):
    for i in range(n, 2**63 - 1, 2):
        if a[i] > 0:
            break
    else:
        raise LookupError
    return i, first_above(a, n)


def buffers_trade_places(a, n):
    b, c = a * 2, a * 3
    for _ in range(n + 1):
        b[1:] = a[:-1] + c[1:]
        a, b, c = b, c, a
    a[1:] = b[:-1]
    return a, b, c


def a_traded_buffer_has_another_name(a, n):
    old, new = a, a * 2
    for _ in range(n + 1):
        new[1:] = old[:-1] + a[:-1]
        old, new = new, old
    return old


PROGRAMS = [
    *(counters_outlive_their_loops, buffers_trade_places, a_traded_buffer_has_another_name),
    *(early_exits, collatz, search, swaps, old_value_survives, set_in_an_earlier_iteration),
    *(maybe_unbound, guarded_reads, order_of_effects, inlined, tuples, recursion, raises),
    *(rebinding_arrays, kept_across_iterations, returns_of_several_kinds),
]


@pytest.mark.parametrize("function", PROGRAMS)
def test_programs(function):
    for n in (0, 1, 3):
        agree(function, sample(12, "f4", n), n)


def test_a_python_start_value_takes_the_type_of_the_terms():
    def total(a):
        s = 0.0
        for i in range(a.shape[0]):
            t = 0
            for j in range(a.shape[1]):
                t += a[i, j]
            s += t
        return s

    agree(total, sample((3, 4), "f4"))


def test_branches_on_constants_fold_before_typing():
    def function(a, bias=None, mode="sum"):
        if bias is not None:
            a = a + bias
        if a.ndim == 2 and isinstance(a, np.ndarray) and a.dtype == np.float64:
            a = a[0]
        return a.sum() if mode == "sum" else a

    agree(function, sample((2, 3)))
    agree(function, sample(3), 2.0, "keep")


def test_messages_carry_integers():
    with pytest.raises(KeyError, match="6 is too large"):
        hotloop.kernel(raises)(sample(1), 3)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@pytest.mark.parametrize("n", [0, 7, 10, -1])
def test_mutual_and_endless_recursion(n):
    agree(is_even, n)
