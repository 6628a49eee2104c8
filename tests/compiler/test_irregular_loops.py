"""Loops with checks, serial parts or arrays of their own, which still get vectors or threads."""

import os
import textwrap

import numpy as np
import pytest
from harness import Expected, compiling, defined, has_fallen_back, threads
from random_irregular import SIGNATURE, Loop, arguments

import hotloop
from guarded import guarded

EACH = "for i in range(len(x)):\n "
ROWS = "for i in range(len(a)):\n "

IN_VECTORS = {
    "gather": EACH + "y[i] = x[k[i]] + x[-1 - k[i]]",
    "gather from a table": EACH + "y[i] = a[1, u[i] % 11 - 5] + a[-1, u[i]]",
    "gather under a test": EACH + "if k[i] < 5:\n  y[i] = x[k[i] + len(x) - 5]",
    "rounded to bytes": EACH + "u[i] = min(255, int(abs(x[i]) * 40.5))",
    "bytes that fit only under a test": EACH + "if 0 <= x[i] < 5:\n  u[i] = int(x[i] * 60)",
    "python products": EACH + "y[i] = int(x[i]) * int(k[i]) - int(u[i]) * 3",
    "overflow avoided": EACH + "if k[i] < 2:\n  y[i] = int(k[i]) * 2**62",
    "integers divided": EACH + "y[i] = 3 * i / len(x)",
    "runs": "for j in range(a.shape[1]):\n r = 0\n for i in range(len(a)):\n"
    "  r = r + 1 if a[i, j] > 0 else 0\n  b[i, j] = r",
    "window": "for i in range(w, len(x)):\n y[i] = x[i - w : i].sum()",
    "window by position": "for i in range(w, len(x)):\n for j in range(i - w, i + 1):\n"
    "  y[i] += x[j] * (j - i)",
    "sorting network": "v = np.empty(5)\nfor i in range(2, len(x) - 2):\n n = 0\n"
    " for p in range(-2, 3):\n  v[n] = x[i + p]\n  n += 1\n for p in range(1, 5):\n"
    "  for q in range(p, 0, -1):\n   v[q - 1], v[q] = min(v[q - 1], v[q]), max(v[q - 1], v[q])\n"
    " y[i] = v[2]",
    "window cut by the edges": EACH
    + "m = x[i]\n for j in range(max(0, i - w), min(len(x), i + w + 1)):\n  m = min(m, x[j])\n"
    " y[i] = m",
    "a costly branch": EACH + "t = 1.0\n if x[i] > 8:\n  t = np.rint(np.exp(x[i]))\n y[i] = t",
    "ignoring NaN": "x[::3] = np.nan\nreturn np.nanmax(x), np.nanmin(x[1::3]), np.fmin(x, 2.0)",
    "blocks": "p = len(a) // 10\nfor i in range(10):\n for j in range(p):\n"
    "  for c in range(a.shape[1]):\n   b[i * p + j, c] = a[j, c] + i",
    "rows in order": "for i in range(1, len(a)):\n for j in range(a.shape[1]):\n"
    "  a[i, j] += a[i - 1, j]",
    "equal and opposite": ROWS
    + "for j in range(i + 1, len(a)):\n  d = a[j, 0] - a[i, 0]\n  b[i, 0] += d\n  b[j, 0] -= d",
    "both halves of a triangle": EACH + "for j in range(i):\n  y[i] += x[j]\n  y[j] += x[i]",
    "histogram": EACH + "at = int((x[i] + 9) / 7)\n if 0 <= at < len(y):\n  y[at] += 1",
    "histogram of a range": "t = 0.0\n"
    + EACH
    + "v = x[i]\n if -5 <= v < 7:\n  t = (v + 5) * 1.5\n  y[int(t)] += 1\n y[-1] += t",
    "recurrence": "s = 0.0\n" + EACH + "t = x[i] / 3\n s = max(s, t) - 1\n y[i] = s\nreturn t",
    "set on some paths": "s = 0.0\n"
    + EACH
    + "t = x[i] / 7\n if s > 1:\n  t = 0.5\n s = t + x[i] / 3\n y[i] = s",
    "position of the largest": "b = 0\n" + EACH + "if x[i] > x[b]:\n  b = i\nreturn b",
    "best that is allowed": "b, at = np.inf, -1\n"
    + EACH
    + "if u[i] > 9 and x[i] < b:\n  b, at = x[i], i\nreturn b, at",
    "relaxing from one": "for j in range(3):\n at = k[j]\n for i in range(len(x)):\n"
    "  x[i] = min(x[i], x[at] + u[i])",
    "rare ones gathered": "c = 0\n" + EACH + "if x[i] > 8:\n  y[c] = i\n  c += 1\nreturn c",
    "changes what it tests": "for i in range(len(x) - 1):\n if x[i] > 7:\n  x[i + 1] = x[i] - 1",
}
IN_THREADS = {
    "sorted rows": ROWS + "b[i] = np.sort(a[i] * x[i])",
    "temporary": ROWS + "d = a[i] - a[0]\n b[i] = d * np.sum(d * d)",
    "vector by name": ROWS + "v = a[i].copy()\n for _ in range(w):\n  v = v[::-1] + 1\n b[i] = v",
    "selection": ROWS + "r = a[i][a[i] > 0] * 2\n y[i] = r[-1] if len(r) else 0",
    "segments": EACH + "y[i] = x[k[i] // 2 : k[i]].sum()",
    "counted": "c, s = 0, 1.0\n"
    + ROWS
    + "r = np.sort(a[i])\n c += int(r[0] < -5)\n s += r[-1]\nreturn c, s",
    "offset rows": "for i in range(1, len(a)):\n b[i - 1] = np.sort(a[i])",
}
ONLY_RIGHT = {
    "recursive filter": "for i in range(a.shape[1], len(x)):\n s = x[i]\n"
    " for j in range(a.shape[1]):\n  s += a[0, j] * y[i - 1 - j]\n y[i] = s % 8",
    "weights that learn": ROWS + "s = 0.0\n for j in range(a.shape[1]):\n  s += b[0, j] * a[i, j]\n"
    " for j in range(a.shape[1]):\n  b[0, j] = (b[0, j] + s + x[i]) % 4",
    "one element by two names": "for i in range(len(x) // 2):\n for j in range(i + 1):\n"
    "  y[2 * i] += 1\n  x[i] += y[j]",
    "written by two names": "for i in range(len(x) // 2):\n for j in range(i + 1):\n"
    "  y[2 * i] += 1\n  y[j] += x[j]",
    "a choice that is never made": "big = w * 2**40\n" + EACH + "k[i] += w if x[i] < 10 else big",
    "a choice that is made": "big = w * 2**40\n" + EACH + "k[i] += w if x[i] < 9 else big",
    "bad index": EACH + "y[i] = x[k[i] + 1]",
    "too large a byte": EACH + "u[i] = int(abs(x[i]) * 30)",
    "bad index ahead": EACH + "y[int(x[i] / 0.01)] += 1",
    "rows that wrap": "for i in range(-len(a), len(a)):\n b[i] = np.sort(a[i]) + i",
    "reads the last row": ROWS + "b[i] = np.sort(b[i - 1] + a[i])",
    "shares its scratch": "s = np.zeros(a.shape[1])\n" + ROWS + "b[i] = s\n s[:] = np.sort(a[i])",
    "keeps the last": "r = a[0].copy()\n" + ROWS + "b[i] = r\n r = np.sort(a[i])\nreturn r",
    "trades with an argument": ROWS
    + "p, q = np.sort(a[i]), b[0]\n for _ in range(2):\n  p[:] = q + 1\n  p, q = q, p",
    "window past the end": EACH + "y[i] = x[i : i + w].sum()",
    "window of negative width": "for i in range(len(x) - 4):\n y[i] = x[i : i - w].sum()",
    "small array kept": "d = np.zeros(3)\n"
    + EACH
    + "for c in range(3):\n  d[c] += x[i] * c\n y[i] = d[2] - d[-2]",
    "small array by data": EACH + "d = np.array([x[i], 1.0, 2.0])\n y[i] = d[k[i] % 3]",
    "field beyond the row": ROWS + "d = a[i] * 2\n y[i] = d[2]",
}


def function_of(body):
    return defined(SIGNATURE + textwrap.indent(body, " "))


def check(body, shapes):
    function = function_of(body)
    kernel = hotloop.kernel(function)
    with compiling() as variants, threads(3):
        for shape in shapes:
            Expected(function, lambda shape=shape: arguments(*shape), True).check(kernel)
    return kernel, variants


@pytest.mark.parametrize("name", IN_VECTORS)
def test_in_vectors(name, machine_shape):
    kernel, variants = check(IN_VECTORS[name], [(203, 40), (256, 40), (131, 40)])
    assert not has_fallen_back(variants)
    if "gather" not in name:  # the model may find single loads as quick
        assert "vector(" in kernel.source("loops", *arguments(203, 40))


@pytest.mark.parametrize("name", IN_THREADS)
def test_in_threads(name):
    kernel, _ = check(IN_THREADS[name], [(3000, 3), (3000, 11), (5, 11), (1, 1)])
    assert "parallel" in kernel.source("loops", *arguments(3000, 11))


@pytest.mark.parametrize("name", ONLY_RIGHT)
def test_only_right(name):
    check(ONLY_RIGHT[name], [(2000, 3), (2000, 2), (2000, 11)])


@pytest.mark.parametrize("step", [2, 3, -1])
@pytest.mark.parametrize("name", ["histogram", "position of the largest", "integers divided"])
def test_views_of_one_field(name, step):
    def strided():
        x, y, *others = arguments(200 * abs(step) + 1, 1)
        return x[::step], y[::step], *others, y

    function = defined(
        "def f(x, y, k, u, a, b, w, whole):\n" + textwrap.indent(IN_VECTORS[name], " ")
    )
    Expected(function, strided, True).check(hotloop.kernel(function))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_tables_of_any_length(dtype):
    function = defined(
        "def f(w, k, y):\n for i in range(len(k)):\n  y[i] = w[k[i]] * w[~k[i]] + y[i]"
    )
    kernel = hotloop.kernel(function)
    for size in (1, 8, 9, 16, 17, 32, 33):
        w, k = np.arange(size, dtype=dtype), np.arange(203, dtype="i4") % size
        Expected(function, lambda w=w, k=k: (guarded(w), k, np.ones(203, dtype))).check(kernel)


def test_an_error_in_a_vector_names_its_value():
    x, y, k, *others = arguments(200, 1)
    k[77] = 1234
    with pytest.raises(IndexError, match="index 1234 is out of bounds for axis 0 with size 200"):
        hotloop.kernel(function_of(IN_VECTORS["gather"]))(x, y, k, *others)
    x[77] = -100
    with pytest.raises(OverflowError, match="-100 out of bounds for uint8"):
        hotloop.kernel(function_of(EACH + "u[i] = int(x[i]) if x[i] < -9 else 0"))(x, y, k, *others)


def test_python_integers_overflow_in_vectors():
    kernel = hotloop.kernel(function_of(EACH + "y[i] = int(k[i]) * 2**56"))
    kernel(*arguments(128, 1))
    with pytest.raises(OverflowError):
        kernel(*arguments(129, 1))


def test_sums_in_tasks_have_the_same_bits_for_any_number_of_threads():
    kernel = hotloop.kernel(function_of("s = 0.0\n" + ROWS + "s += np.sort(a[i] / 7)[1]\nreturn s"))
    results = set()
    for count in (1, 2, 5):
        with threads(count):
            results.add(kernel(*arguments(5000, 11)))
    assert len(results) == 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("HOTLOOP_TEST_EXAMPLES", 12))))
def test_random_loops(seed):
    function = defined(Loop(seed).source())
    kernel = hotloop.kernel(function)
    with threads(3):
        for shape in ((900, 3), (301, 12)):
            Expected(function, lambda shape=shape: arguments(*shape)).check(kernel)
