"""Plain loops on float64 arrays, each with the shapes of its arguments for a size `n`."""

from collections.abc import Callable
from math import exp, prod, sqrt
from typing import NamedTuple


class Subject(NamedTuple):
    function: Callable
    shapes: Callable[[int], list[tuple[int, ...]]]
    operations: Callable[[int], int] | None  # where they grow faster than the data

    def data_bytes(self, n):
        return 8 * sum(map(prod, self.shapes(n)))

    def size_for(self, data_bytes):
        low, high = 12, 2**31
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (middle + 1, high) if self.data_bytes(middle) < data_bytes else (low, middle)
            )
        return low


SUBJECTS = {}


def subject(*shapes, operations=None):
    """A shape is a number of axes of length `n`, or a tuple in which None stands for `n`."""

    def at(n):
        full = [(None,) * shape if isinstance(shape, int) else shape for shape in shapes]
        return [tuple(n if extent is None else extent for extent in shape) for shape in full]

    def register(function):
        SUBJECTS[function.__name__] = Subject(function, at, operations)
        return function

    return register


@subject(1, 1)
def copy(a, b):
    for i in range(a.shape[0]):
        b[i] = a[i]


@subject(1)
def fill(a):
    for i in range(a.shape[0]):
        a[i] = 1.5


@subject(1)
def negate(a):
    for i in range(a.shape[0]):
        a[i] = -1.0 * a[i]


@subject(1, 1, 1)
def triad(a, b, c):
    for i in range(a.shape[0]):
        c[i] = a[i] + 3.0 * b[i]


@subject(1, 1)
def axpy(x, y):
    for i in range(x.shape[0]):
        y[i] += 0.5 * x[i]


@subject(1, (1,))
def total(a, out):
    s = 0.0
    for i in range(a.shape[0]):
        s += a[i]
    out[0] = s


@subject(1, 1, (1,))
def dot(a, b, out):
    s = 0.0
    for i in range(a.shape[0]):
        s += a[i] * b[i]
    out[0] = s


@subject(1, 1)
def polynomial(x, y):
    for i in range(x.shape[0]):
        v = x[i]
        y[i] = (((((0.1 * v + 0.2) * v + 0.3) * v + 0.4) * v + 0.5) * v + 0.6) * v + 0.7


@subject(1, 1, 1)
def quotient(a, b, c):
    for i in range(a.shape[0]):
        c[i] = a[i] / b[i]


@subject(1, 1)
def logistic(x, y):
    for i in range(x.shape[0]):
        y[i] = 1.0 / (1.0 + exp(-x[i]))


@subject(1, 1)
def running_sum(x, y):
    for i in range(1, x.shape[0]):
        y[i] = y[i - 1] + x[i]


@subject((None, 3), 1)
def lengths(points, out):
    for i in range(out.shape[0]):
        s = 0.0
        for c in range(3):
            s += points[i, c] * points[i, c]
        out[i] = sqrt(s)


@subject(1, (16,), 1)
def filter16(x, taps, y):
    for i in range(x.shape[0] - 15):
        s = 0.0
        for k in range(taps.shape[0]):
            s += taps[k] * x[i + k]
        y[i] = s


@subject(1, 1)
def smooth(a, b):
    for i in range(1, a.shape[0] - 1):
        b[i] = 0.25 * (a[i - 1] + a[i + 1]) + 0.5 * a[i]


@subject(2, 2)
def jacobi5(a, b):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            b[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@subject(2, 2)
def box9(a, b):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            above = a[i - 1, j - 1] + a[i - 1, j] + a[i - 1, j + 1]
            level = a[i, j - 1] + a[i, j] + a[i, j + 1]
            below = a[i + 1, j - 1] + a[i + 1, j] + a[i + 1, j + 1]
            b[i, j] = 0.1 * (above + level + below)


@subject(3, 3)
def star7(a, b):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            for k in range(1, a.shape[2] - 1):
                around = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
                b[i, j, k] = 0.4 * a[i, j, k] + 0.1 * (around + a[i, j, k - 1] + a[i, j, k + 1])


@subject(3, 3, 3)
def wave13(u, speed, out):
    for i in range(2, u.shape[0] - 2):
        for j in range(2, u.shape[1] - 2):
            for k in range(2, u.shape[2] - 2):
                near = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                far = u[i - 2, j, k] + u[i + 2, j, k] + u[i, j - 2, k] + u[i, j + 2, k]
                along = 1.3 * (u[i, j, k - 1] + u[i, j, k + 1]) - u[i, j, k - 2] - u[i, j, k + 2]
                out[i, j, k] = u[i, j, k] + speed[i, j, k] * (1.3 * near - far + along)


@subject((3, None, None), (3, None, None))
def components(u, v):
    for i in range(1, u.shape[1] - 1):
        for j in range(1, u.shape[2] - 1):
            for m in range(3):
                v[m, i, j] = u[0, i, j] * (u[m, i + 1, j] - u[m, i - 1, j])


@subject(2, 2, operations=lambda n: 100 * n**2)
def heat_steps(a, b):
    for _t in range(4):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = 0.25 * (b[i - 1, j] + b[i + 1, j] + b[i, j - 1] + b[i, j + 1])


@subject(2, 2, 2)
def two_passes(a, b, c):
    for i in range(a.shape[0]):
        for j in range(a.shape[1] - 1):
            b[i, j] = a[i, j + 1] - a[i, j]
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1] - 1):
            c[i, j] = b[i, j] - b[i - 1, j]


@subject(2, operations=lambda n: 100 * n**2)
def seidel(a):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@subject(2, 2)
def transpose(a, b):
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] = a[j, i]


@subject(2, 1, 1)
def matrix_vector(a, x, y):
    for i in range(a.shape[0]):
        s = 0.0
        for j in range(a.shape[1]):
            s += a[i, j] * x[j]
        y[i] = s


@subject(2, 1)
def column_sums(a, y):
    for j in range(a.shape[1]):
        s = 0.0
        for i in range(a.shape[0]):
            s += a[i, j]
        y[j] = s


@subject(1, 1, 2)
def outer_update(x, y, a):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] += x[i] * y[j]


@subject(2, 2)
def normalise_rows(a, b):
    for i in range(a.shape[0]):
        s = 0.0
        for j in range(a.shape[1]):
            s += a[i, j]
        for j in range(a.shape[1]):
            b[i, j] = a[i, j] * s


@subject(2, 1, 1)
def lower_times_vector(a, x, y):
    for i in range(a.shape[0]):
        s = 0.0
        for j in range(i + 1):
            s += a[i, j] * x[j]
        y[i] = s


@subject(2, 2, 2, operations=lambda n: 2 * n**3)
def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@subject(2, (None, 4), (None, 4))
def skinny_product(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@subject((None, 8, 8), (None, 8, 8), (None, 8, 8))
def batched_product(a, b, c):
    for m in range(a.shape[0]):
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                for k in range(a.shape[2]):
                    c[m, i, j] += a[m, i, k] * b[m, k, j]


@subject((None, 16), (None, 16), 2, operations=lambda n: 48 * n**2)
def distances(x, y, d):
    for i in range(x.shape[0]):
        for j in range(y.shape[0]):
            s = 0.0
            for k in range(x.shape[1]):
                s += (x[i, k] - y[j, k]) * (x[i, k] - y[j, k])
            d[i, j] = s


@subject((8, None), 2, (8, None))
def few_rows_product(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@subject((None, 8), (8, None), 2)
def rank8_update(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
