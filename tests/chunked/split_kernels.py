"""Kernels that can be split, and kernels that cannot."""

from typing import NamedTuple

import numpy as np


def heat(a, steps):
    a, b = a.copy(), a.copy()
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a, b = b, a
    return a


def heat_in_place(a, b, steps):
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j] = a[i - 1, j] + a[i + 1, j] - a[i, j - 1] - a[i, j + 1]
        a[1:-1, 1:-1] = b[1:-1, 1:-1]
        a[0], a[-1] = a[1], 2.0
    return a


def upwind(a, steps):
    for _ in range(steps):
        b = a.copy()
        b[2:] = a[2:] - 0.5 * a[:-2]
        a = b
    return a


def shrinking(a, steps):
    for _ in range(steps):
        a = a[1:] + a[:-1]
    return a[3:-1]


def clamped(a):
    n, m = a.shape
    out = np.empty_like(a)
    for i in range(n):
        for j in range(m):
            out[i, j] = a[max(i - 2, 0), j] - a[i, min(j + 1, m - 1)]
    return out


def border_tests(a, radius):
    out = np.zeros_like(a)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            for d in range(-radius, radius + 1):
                if 0 <= i + d < a.shape[0] and j > 0:
                    out[i, j] = max(out[i, j], a[i + d, j - 1])
    return out


def running_maximum(a, radius):
    out = np.empty_like(a)
    for i in range(len(a)):
        out[i] = a[max(i - radius, 0) : i + radius + 1].max(axis=0)
    return out


def padded(a):
    wide = np.pad(a, 1, mode="edge")
    return wide[2:, 1:-1] - wide[1:-1, :-2]


def source_at(a):
    out = a.copy()
    out[5, 7] = 100.0
    return out


def halvings(a):
    out = np.zeros(a.shape, np.int32)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            x = a[i, j]
            while x > 1:
                x /= 2
                out[i, j] += 1
    return out


def staggered(a, faces):
    return a + faces[1:] - faces[:-1]


def weighted(a, rows, columns):
    return (a * rows[:, None] + columns).T


def product(a, b):
    return a @ b


def row_sums(a):
    return a.sum(axis=1)


def rotated(a):
    return a * (1 + 2j)


def checked(a):
    out = np.empty(len(a) - 1)
    for i in range(len(a) - 1):
        if a[i + 1] < a[i]:
            raise ValueError("not sorted")
        out[i] = a[i]
    return out


def tallies(a):
    total, largest, count = 0.0, -np.inf, 0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total -= a[i, j]
            if a[i, j] > largest:
                largest = a[i, j]
            if a[i, j] > 12:
                count += 1
    return total, largest, count


def histogram(a):
    counts = np.zeros(24, np.int64)
    for row in a:
        for value in row:
            counts[int(value)] += 1
    return counts


def rises(a):
    total = 0.0
    for i in range(len(a)):
        if i > 0 and a[i] > a[i - 1]:
            total += a[i] - a[i - 1]
    return total


def two_fields(u, v, steps):
    for _ in range(steps):
        v[1:] += u[1:] - u[:-1]
        u[:, :-1] += v[:, 1:] - v[:, :-1]
    return u, v


def step_and_change(a):
    b = a.copy()
    b[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    return b, np.abs(b[1:-1, 1:-1] - a[1:-1, 1:-1]).sum()


class Range(NamedTuple):
    low: float
    high: float


def summarised(a, steps):
    return Range(a.min(), a.max()), (None, steps)


def tied_extents(a):
    return a + (1.0 if a.shape[0] + a.shape[1] > 30 else 2.0)


def position(a):
    return a + np.arange(len(a))


def extent(a):
    return a / len(a)


def signed_by_parity(a):
    out = a.copy()
    for i in range(len(a)):
        out[i] = np.copysign(a[i], 0.0 if i % 2 else -0.0)
    return out


def parity(a):
    out = a.copy()
    for i in range(len(a)):
        if i % 2:
            out[i] = 0
    return out


def rolled(a):
    return np.roll(a, 1, axis=0)


def negative_index(a):
    out = np.empty_like(a)
    for i in range(len(a)):
        out[i] = a[i - 1]
    return out


def periodic(a):
    out = np.empty_like(a)
    for i in range(len(a)):
        out[i] = a[(i + 1) % len(a)]
    return out


def centred(a):
    return a - a.max()


def prefix_sums(a):
    return np.cumsum(a, axis=0)


def gauss_seidel(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]
    return a


def relative(a):
    return a - a[0]


def backwards(a):
    return a[::-1] + 1


def gathered(a):
    return a[a.astype(np.int64)]


def first_large(a):
    out = np.zeros_like(a)
    for i in range(len(a)):
        if a[i] > 20:
            break
        out[i] = 1
    return out


def flag(a):
    out, seen = np.zeros_like(a), False
    for i in range(len(a)):
        out[i] = seen
        if a[i] > 20:
            seen = True
    return out


def branch_on_first(a):
    out = np.zeros_like(a)
    if a[0] > 5:
        out[:] = 1
    return out


def fixed_size(a):
    out = a.copy()
    for i in range(40):
        out[i] += 1
    return out


def selected(a):
    return a[a > 3]


def until_time(a):
    time = 0.0
    while time < 1:
        a[1:] = a[1:] + a[:-1]
        time += 0.3
    return a


def norm(a):
    return np.sqrt((a * a).sum())


def sum_from_one(a):
    return a.sum(initial=1)


def largest_from_first(a):
    largest = 2 * a[0]
    for x in a:
        largest = max(largest, x)
    return largest


def restarted_sum(a):
    total = 0.0
    for x in a:
        total += x
        if x > 20:
            total = 0.0
    return total


def sum_that_is_read(a):
    sums = np.zeros(2)
    for x in a:
        sums[0] += x
        sums[1] += sums[0]
    return sums


def sum_after_steps(a):
    return upwind(a, 3).sum()


def unequal_sums(a):
    return a.sum() + a[1:].sum()


def sum_and_extreme(a):
    return np.array([a.sum(), a.max()])


def sum_if_first(a):
    first, second = a.sum(), (a * a).sum()
    return first if a[0] > 5 else second


def sum_as_bits(a):
    return a.sum(keepdims=True).view(np.int64)


def widened_after_wrapping(a):
    return np.int64(a.astype(np.int8).sum(dtype=np.int8))
