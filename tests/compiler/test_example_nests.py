"""Ordinary nests, which the fast variants must serve, and odd ones, which must only be right."""

import textwrap

import pytest
from harness import Expected, compiling, defined, has_fallen_back, scaled_schedule, threads
from kernels import small_integers

import hotloop
from guarded import guarded

ROWS, COLUMNS = "for i in range(n):\n ", "for j in range(m):\n  "
BOTH = ROWS + COLUMNS

# `x` and `y` have n elements, `z` has m, `a` and `b` are n by m, and the view `t` is m by n.
BODIES = {
    "last element": ROWS + "y[i] = x[i] - x[-1]",
    "wrapped": ROWS + "y[i] = x[i - 1]",
    "from the end": ROWS + "y[i] = x[-1 - i] + x[n - 1 - i] + x[-i]",
    "periodic": BOTH + "b[i, j] = a[(i + 1) % n, j] + a[i, (j - 1) % m]",
    "clamped": BOTH + "b[i, j] = a[max(i - 1, 0), j] + a[i, min(j + 1, m - 1)]",
    "halved": BOTH + "b[i, j] = a[i // 2, j // 2]",
    "in place": BOTH + "a[i, j] = 2 * a[i, j] + z[j]",
    "carried": "for i in range(1, n):\n " + COLUMNS + "a[i, j] += a[i - 1, j]",
    "shifted in place": "for i in range(n - 1):\n x[i] = x[i + 1]",
    "backwards": "for i in range(n - 1, 0, -1):\n x[i] = x[i - 1]",
    "stepped": "for i in range(1, n, 3):\n y[i] = x[i - 1]",
    "border": BOTH + "if i > 0 and j < m - 1:\n   b[i, j] = a[i - 1, j + 1]",
    "border and else": BOTH + "b[i, j] = 0 if j == 0 or j == m - 1 else a[i, j - 1] + a[i, j + 1]",
    "transposed": BOTH + "b[i, j] = a[i, j] + t[j, i]",
    "transposing": BOTH + "t[j, i] = a[i, j]",
    "banded": ROWS + "for k in range(max(i - 2, 0), min(i + 3, n)):\n  y[i] += x[k]",
    "data and border around a loop": ROWS
    + "v = x[i]\n if (i < n - 1) & (v > 0):\n  for j in range(m):\n   b[i, j] += x[i + 1] * z[j]",
    "data and border around a sum": ROWS
    + "if (i < n - 1) & (x[i] > 0):\n  for j in range(m):\n   y[i] += t[j, i + 1]",
    "one element held twice": BOTH
    + "for k in range(m):\n   y[i] += a[i, k]\n for j in range(m):\n  y[i] = z[j]",
    "rows chosen by data": BOTH + "b[int(x[i] > 0), j] = a[i, j]",
    "rows chosen modulo": BOTH + "b[np.int64(x[i] > 0) % n, j] = a[i, j]",
    "largest": "s = x[0]\n" + BOTH + "if a[i, j] > s:\n   s = a[i, j]\nreturn s",
    "count": "s = 0\n" + BOTH + "if a[i, j] > 0:\n   s += 1\nreturn s",
}

ODD_BODIES = {
    "ten deep": "".join(f"{' ' * d}for i{d} in range(min(m, 2)):\n" for d in range(10))
    + f"{' ' * 10}b[{' + '.join(f'i{d}' for d in range(10))}, i9] += x[i0]",
    "sixty statements": BOTH + "\n  ".join(f"b[i, j] += a[i - {d % 3}, j]" for d in range(60)),
    "twenty loops": "\n".join(ROWS + f"{'xy'[d % 2]}[i] = {'yx'[d % 2]}[i] + 1" for d in range(20)),
    "many conditions": ROWS + "\n ".join(f"if i > {d}:\n  y[i] += x[i - {d}]" for d in range(12)),
    "huge counter": "for i in range(2**62, 2**62 + n):\n y[i - 2**62] = 1",
    "one cell": ROWS + "y[0] = i",
    "induction": "k = 0\n" + ROWS + "if x[i] > 0:\n  y[k] = x[i]\n  k += 1\nreturn k",
    "last value": "v = x[0]\n" + ROWS + "for j in range(i - 20):\n  v = x[j]\n y[i] = v",
    "sum into a term": BOTH + "a[i, 1] += a[i, j]",
    "alternating": "s = x[0]\n" + BOTH + "s = a[i, j] - s\nreturn s",
    "bound that changes": "k = 1\n" + ROWS + "for j in range(k):\n  y[j] += 1\n  k = i",
    "guarded division": ROWS + "if i != 2:\n  y[i] = 7 // (i - 2)",
    "division by zero": ROWS + "y[i] = 7 // (i - 2)",
    "never reached": ROWS + "if x[i] > 9:\n  y[i] = x[i + 10**8]",
    "temporary in a loop": ROWS + "row = a[i] * 2\n b[i] = row[::-1] - row.max()",
    "wrapped temporary": "u = a * 3\n" + BOTH + "a[i, j] = u[i - 1, j] + u[i, j - 1]",
    "clamped slices": ROWS + "y[i] = a[i, :i].sum() + a[i, i - 3 : i + 2].sum()",
    "traded layouts": "c = t.T\nfor _ in range(3):\n c[1:-1] = a[2:] + a[:-2]\n a, c = c, a",
}


def function_of(body):
    return defined("def nest(x, y, z, a, b, t):\n n, m = a.shape\n" + textwrap.indent(body, " "))


def expected_of(function, n, m, edge="end"):
    def arguments():
        shapes = (n, n, m, (n, m), (n, m), (n, m))
        *arrays, last = (guarded(small_integers(shape), edge) for shape in shapes)
        return *arrays, last.T

    return Expected(function, arguments)


def checked_variants(body):
    function = function_of(body)

    def scheduler(nest, key, machine):
        return scaled_schedule(nest, key, machine, [1000] * len(key.classes), cache_divisor=256)

    with compiling(scheduler) as variants, threads(2):
        kernel = hotloop.kernel(function)
        for n, m, edge in ((64, 35, "end"), (37, 70, "start"), (3, 2, "end")):
            expected_of(function, n, m, edge).check(kernel)
    return variants


@pytest.mark.parametrize("name", ODD_BODIES)
def test_odd_nests(name):
    checked_variants(ODD_BODIES[name])


@pytest.mark.parametrize("name", BODIES)
def test_no_fallback(name):
    variants = checked_variants(BODIES[name])
    assert variants
    assert not has_fallen_back(variants)
