"""Searches, divisions and counts, whose checks are made in bulk or not at all."""

import random
from functools import partial

import numpy as np
import pytest
from harness import Expected, defined

import hotloop
from guarded import guarded

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def stretches(rng):
    """A loop that steps through arrays, from and to places that may lie outside them."""
    subscripts = ["j", "j", "j + 1", "j - 1", "j + m", "m - j", "m", "-j", "k", "2 * j"]

    def element():
        return f"{rng.choice('xy')}[{rng.choice(subscripts)}]"

    def test():
        return rng.choice([f"{element()} > 97", f"{element()} == {element()} + 60", "k > 70"])

    def statement():
        way_out = rng.choice(["break", "return -1, j, k", "y[0] = j\n   break"])
        return rng.choice(
            [
                *[f"if {test()}:\n   {way_out}"] * 3,
                f"if j + 1 < len(x) and {test()}:\n   total += 1",
                f"total += int({element()})",
                f"y[{rng.choice(subscripts)}] = {element()} % 50",
                f"if {element()} > 50:\n   y[k] = {element()}\n   k += 1",
                f"if {element()} > 50:\n   total -= j % 7",
                rng.choice(["k += 1", "k -= 1", "k = j + 2"]),
            ]
        )

    body = [statement() for _ in range(rng.randint(1, 3))]
    if rng.random() < 0.5:
        head = rng.choice(["for j in range(j, n):", "for j in range(j, -n, -1):"])
    else:
        step, bound = rng.choice([("+", "j < n"), ("+", "j + m <= n"), ("-", "j >= 0")])
        parts = [rng.choice([bound, "x[j] < 99"]), "j < 120", f"not {element()} > 98"]
        head = f"while {' and '.join(parts[: rng.randint(1, 3)])}:"
        body.insert(rng.randint(0, len(body)), f"j {step}= 1")
    loop = "\n  ".join([head, *body])
    source = f"def f(x, y, j, k, m, n):\n total = 0\n {loop}\n return total, j, k\n"
    print(source)
    function = defined(source)
    kernel = hotloop.kernel(function)
    for _ in range(30):
        values = np.random.default_rng(rng.randrange(2**32))
        arrays = [values.integers(0, 100, rng.choice([5, 90, 100])) for _ in "xy"]
        numbers = [rng.choice([0, 0, 1, 3, 40, 89, 90, 99, 101, -2, 2**61]) for _ in "jkmn"]
        if max(numbers) < 2**61 or "[j]" in head:  # or Python might not end
            edge = rng.choice(["start", "end"])
            Expected(function, partial(_arguments, arrays, edge, numbers)).check(kernel)


def _arguments(arrays, edge, numbers):
    return *(guarded(array, edge) for array in arrays), *numbers


@pytest.mark.parametrize("seed", range(25))
def test_a_stepping_loop_does_what_python_does(seed):
    stretches(random.Random(seed))


def test_what_precedes_a_failed_check_is_done():
    def shift(a, j):
        while a[j] >= 0:
            a[j + 1] = a[j] + 1
            j += 1

    a = np.zeros(50, np.int64)
    with pytest.raises(IndexError, match="index 50 is out"):
        hotloop.kernel(shift)(a, 0)
    assert list(a) == list(range(50))


def test_a_long_search_skips_in_vectors():
    def first_negative(x):
        for i in range(len(x)):
            if x[i] < 0:
                return i
        return -1

    kernel, x = hotloop.kernel(first_negative), guarded(np.ones(100))
    assert " x double>" in kernel.source("llvm", x)
    assert kernel(x) == -1
    for place in range(99, -1, -1):
        x[place] = -1
        assert kernel(x) == place


@pytest.mark.parametrize("dtype", INTEGERS)
def test_vectors_divide_integers_exactly(dtype):
    def divide(a, b):
        return a // b, a % b, a // 7, a % 100

    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    sizes = [2**n + d for n in range(info.bits + 1) for d in (-1, 0, 1)]
    edges = [v for size in sizes for v in (size, -size) if info.min <= v <= info.max]
    edges = np.array(sorted(edges, key=abs), dtype)
    a, b = (each.ravel() for each in np.meshgrid(edges, edges))
    multiples = b * rng.integers(1, 9, len(b)).astype(dtype) - dtype(1)
    for top in (a, multiples):
        Expected(divide, lambda top=top: (top, b)).check(hotloop.kernel(divide))


def test_a_selected_branch_overflows_only_where_it_is_taken():
    def walk(n, steps):
        for _ in range(steps):
            n = n // 2 if n % 2 == 0 else 3 * n + 1
        return n

    kernel = hotloop.kernel(walk)
    for n in (27, 2**62, 2**61 + 1, -(2**63), (2**63 - 2) // 3 - 1):
        assert kernel(n, 2) == walk(n, 2)
    with pytest.raises(OverflowError):
        kernel(2**62 + 1, 1)


@pytest.mark.parametrize("test", ["v", "v > 0"])
def test_bits_are_counted_at_once(test):
    count = defined(f"def f(v):\n n = 0\n while {test}:\n  n += 1\n  v &= v - 1\n return n, v\n")
    kernel = hotloop.kernel(count)
    assert "ctpop" in kernel.source("llvm", 1)
    for v in (0, 1, 2**63 - 1, 12345, np.uint8(255)):
        assert kernel(v) == count(v)
    assert kernel(np.int32(-5)) == ((31, 0) if test == "v" else (0, -5))
    if test == "v":
        with pytest.raises(OverflowError):
            kernel(-5)


@pytest.mark.parametrize(("start", "room"), [(0, 500), (0, 33), (0, 32), (-7, 40)])
def test_items_are_appended_without_a_branch(start, room):
    def peaks(x, places, heights, k):
        for i in range(1, len(x) - 1):
            if x[i - 1] < x[i] and x[i] >= x[i + 1]:
                places[k] = i
                heights[k] = x[i]
                k += 1
        return k

    def arguments():
        outputs = (guarded(np.full(room, -1)) for _ in range(2))
        return guarded(np.arange(102) % 3), *outputs, start

    Expected(peaks, arguments).check(hotloop.kernel(peaks))


def test_a_count_that_is_given_keeps_its_check():
    def count(n, x):
        i = 0
        while x[i] > 0:
            n += 1
            i += 2
        return n

    with pytest.raises(OverflowError):
        hotloop.kernel(count)(2**63 - 2, np.array([1, 1, 1, 1, 0]))


UNROLLED = {
    "alike": "y[i] = 2 * x[i]\n  y[i + 1] = 2 * x[i + 1]",
    "with temporaries": "t = x[i]\n  y[i] = t * t\n  u = x[i + 1]\n  y[i + 1] = u * u",
    "a recurrence": "s += x[i]\n  y[i] = s\n  s += x[i + 1]\n  y[i + 1] = s",
    "the counter's value": "y[i] = i\n  y[i + 1] = i + 1",
    "the same value": "y[i] = i\n  y[i + 1] = i",
    "half the counter": "y[i] = x[i // 2]\n  y[i + 1] = x[i // 2]",
    "crossed": "y[i] = x[i + 1]\n  y[i + 1] = x[i]",
    "a shared temporary": "t = x[i]\n  y[i] = t\n  u = x[i + 1]\n  y[i + 1] = t",
    "backwards": "y[i + 1] = y[i]\n  y[i] = y[i - 1]",
}


@pytest.mark.parametrize("body", UNROLLED.values(), ids=UNROLLED)
def test_a_loop_unrolled_by_hand(body):
    function = defined(f"def f(x, y):\n s = 0\n for i in range(2, len(x) - 1, 2):\n  {body}\n")
    kernel = hotloop.kernel(function)
    for n in (3, 200, 201):
        Expected(function, lambda n=n: (guarded(np.arange(n)), guarded(-np.arange(n)))).check(
            kernel
        )
    if body == UNROLLED["with temporaries"]:
        assert "shuffle" not in kernel.source("loops", np.arange(200), np.arange(200))


def test_sums_of_bytes(machine_shape):
    def sums(a, b, near, boxes):
        total, count = np.int32(0), 0
        for k in range(len(a)):
            total += abs(np.int32(a[k]) - np.int32(b[k]))
        for k in range(len(a)):
            count += abs(int(a[k]) - int(b[k]))
        for i in range(len(a) - 258):
            fits, larger = 0, 3
            for k in range(257):
                fits += int(a[i + k])
            for k in range(257):
                larger += int(b[i + k])
            near[i], boxes[i] = fits // 257, larger
        return total, count

    kernel, rng = hotloop.kernel(sums), np.random.default_rng(0)
    for a, b in (rng.integers(0, 256, (2, 403), np.uint8), np.full((2, 301), 255, np.uint8)):
        outputs = np.zeros((2, 200), np.int64)
        Expected(sums, lambda a=a, b=b, o=outputs: (guarded(a), guarded(b), *o.copy())).check(
            kernel
        )


SCALED = {
    "butterflies": "for i in range(0, len(x) - 2 * h + 1, 2 * h):\n  for j in range(i, i + h):\n"
    "   x[j], x[j + h] = x[j] + x[j + h], x[j] - x[j + h]",
    "blocks that overlap": "for i in range(9):\n  for j in range(i * h, i * h + 5):\n"
    "   x[j + 1] += x[j] + j",
    "a block that moves": "for i in range(9):\n  at = i * h\n  h += 1\n"
    "  for j in range(at, at + h):\n   y[j] = i",
    "upsampling": "for i in range(len(x)):\n  y[i] = x[i // h]",
    "round the end": "n = len(x)\n for i in range(n):\n"
    "  y[i] = x[(i + n - 1) % n] + x[(i + h) % n]",
}


@pytest.mark.parametrize("body", SCALED.values(), ids=SCALED)
def test_a_small_factor_that_is_compiled_in(body):
    function = defined(f"def f(x, y, h):\n {body}\n")
    kernel = hotloop.kernel(function)
    for h in (1, 2, 3, 20, -2, 400):
        Expected(function, partial(_arguments, [np.arange(300)] * 2, "end", [h])).check(kernel)
