"""Functions in the styles of numerical libraries that are written for Numba."""

import enum
import functools
import math
import operator

import numpy as np
import pytest
from differential import agree, sample

from benchmarks import irregular_loops

X, Y, SQUARE = sample(30), sample(30, seed=1), abs(sample((6, 6))) + 1
LABELS = sample(30, "i8") % 3
IDENTITY = np.eye(30)


class Side(enum.IntEnum):
    LEFT = 1
    RIGHT = 2


def weighted_distance(x, y, weights=IDENTITY):
    difference = np.empty(x.shape[0], dtype=np.float32)
    for i in range(x.shape[0]):
        difference[i] = x[i] - y[i]
    return np.sqrt(difference @ weights @ difference)


def overlap_ratio(x, y):
    either = both = 0.0
    for i in range(x.shape[0]):
        either += x[i] > 0 or y[i] > 0
        both += x[i] > 0 and y[i] > 0
    return float(either - both) / either if either else 0.0


def next_random(state):
    state[0] = ((state[0] & 0xFFFFFFFE) << 12 & 0xFFFFFFFF) ^ (state[0] >> 19)
    return abs(float(state[0] ^ state[1]) / 0x7FFFFFFF)


def distinct(a, b):
    if a.shape[0] == 0:
        return b
    ordered = np.sort(np.concatenate((a, b)))
    return ordered[np.concatenate((np.ones(1, np.bool_), ordered[1:] != ordered[:-1]))]


def rolling_apply(values, width, function, *args):
    out = np.empty(len(values))
    for i in range(len(out)):
        window = values[max(0, i - width) : i + 1]
        out[i] = function(window, *args) if len(window) >= 2 else np.nan
    return out


def bisect(function, low, high, args=(), tolerance=1e-9):
    if tolerance <= 0:
        raise ValueError(f"the tolerance is too small: {tolerance:g}")
    for step in range(100):  # noqa: B007
        middle = (low + high) / 2
        if function(middle, *args) < 0:
            low = middle
        else:
            high = middle
        if high - low < tolerance:
            break
    return middle, step


def aggregate(xs, ys, *grids):
    def append(i, row, column, *grids):
        grids[0][row, column] += 1
        grids[1][row, column] = max(grids[1][row, column], xs[i])

    for i in range(xs.shape[0]):
        if -8 <= xs[i] < 8 and -8 <= ys[i] < 8:
            append(i, int(xs[i] / 2 + 4), int(ys[i] / 2 + 4), *grids)


def overlap_add(signal, frames):
    for frame in range(frames.shape[-1]):
        signal[..., frame : frame + frames.shape[-2]] += frames[..., frame]


def pick_columns(columns, labels):
    out = np.zeros(len(labels))
    for i in range(len(labels)):
        out[i] = columns[labels[i]][i]
    return out


def comprehensions(a):
    kept = np.array([i for i in range(len(a)) if a[i] > 0], np.int32)
    table = np.array([[a[i] * j for j in range(len(a))] for i in range(len(a))])
    return kept, table, np.array([x - y for x in a for y in a[:3] if x >= y])


def generators(a):
    has_large, all_small = any(x > 5 for x in a), all(x < 5 for x in a)
    return (
        sum(x * x for x in a),
        max(abs(x) for x in a),
        min(x for x in a if x),
        has_large,
        all_small,
    )


def options(a, how, side, squeeze, positive):
    if how not in {"max", "min"}:
        raise ValueError("unknown: " + how)
    result = (np.abs if positive else np.negative)(a) * side.value
    if squeeze:
        result = result.max() if how.lower().startswith("ma") else result.min()
    return result, side == Side.RIGHT, hasattr(a, "shape"), callable(a)


def counting(n, k):
    return math.comb(n, k), math.factorial(k), math.isqrt(n**9), n.bit_length(), n.bit_count()


def float_parts(x):
    fraction, exponent = math.frexp(x)
    scaled = math.ldexp(fraction, exponent), math.ldexp(x, -1074), math.ldexp(x, -3)
    return fraction, exponent, scaled, math.modf(x), x.is_integer()


def functional(a, n):
    ends = tuple(map(abs, (a[0], a[-1])))
    return functools.reduce(operator.add, a), ends, (n, 1) < (n, 2), (n, 0) >= (4, 1), n in range(9)


CALLS = [
    (weighted_distance, X, Y),
    (overlap_ratio, X, Y),
    (next_random, np.array([123456789, 77])),
    (distinct, LABELS, LABELS[::2] + 1),
    (rolling_apply, X, 4, lambda window, scale: window.max() * scale, 2),
    (bisect, lambda x, a: x * x - a, 0.0, 3.0, (2.0,)),
    (aggregate, X, Y, np.zeros((8, 8), "u4"), np.zeros((8, 8))),
    (overlap_add, np.zeros(20), SQUARE),
    (pick_columns, (X, Y, X[::-1]), LABELS),
    (comprehensions, X),
    (generators, X),
    (options, X, "max", Side.RIGHT, True, False),
    (options, X, "min", Side.LEFT, False, True),
    (counting, 62, 20),
    (counting, 3, 5),
    *((float_parts, x) for x in (2.5, -0.0, 5e-324, -1.7e308, 1.5, math.inf, math.nan)),
    (functional, X, 4),
    (irregular_loops.edit_distances, LABELS, LABELS[::-1], np.zeros((31, 31), int)),
    (irregular_loops.union_find, abs(sample((9, 2), "i8")), np.zeros(10, int)),
    (irregular_loops.neighbour_distances, SQUARE - 2, LABELS.reshape(15, 2), np.zeros(15)),
    (irregular_loops.shell_sort, X, np.zeros(30)),
    (irregular_loops.sieve, np.zeros(999, "i1")),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_functions(call):
    agree(*call)
