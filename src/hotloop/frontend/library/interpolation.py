"""Linear interpolation. A point's place is the number of knots that are not above it."""

from typing import Any, NamedTuple

import numpy as np

from hotloop.frontend.library.lanes import as_vector
from hotloop.frontend.primitives.intrinsics import (
    deliver,
    element,
    from_function,
    refuse,
    reusable,
    set_element,
    stored,
)
from hotloop.frontend.registry import implements
from hotloop.hints import has_shortcuts

FEWEST_PER_STEP = 4  # points for each step to another segment; with fewer, vectors are quicker


class Table(NamedTuple):
    knots: Any
    values: Any
    left: Any
    right: Any


def segment(table: Any, place: Any) -> Any:
    """Its ends and its slope. Beyond the knots, both ends are the nearest one."""
    ends = max(place - 1, 0), min(place, len(table.knots) - 1)
    x0, x1 = [element(table.knots, (n,)) for n in ends]
    y0, y1 = [element(table.values, (n,)) for n in ends]
    return x0, x1, y0, y1, (y1 - y0) / (x1 - x0)


def value_at(table: Any, point: Any, place: Any) -> Any:
    """Without a branch, so that vectors can do it."""
    (x0, x1, y0, y1, slope), size = segment(table, place), len(table.knots)
    result = slope * (point - x0) + y0
    result = slope * (point - x1) + y1 if result != result else result  # one end is infinite
    result = y0 if (x0 == point) | ((result != result) & (y0 == y1)) else result
    result = table.left if place == 0 else result
    result = (table.right if point > x0 else y0) if place == size else result
    return point if (point != point) & (size > 1) else result


def searched(table: Any, x: Any) -> Any:
    places = np.asarray(np.searchsorted(table.knots, x, "right"))

    def value(at: Any) -> Any:
        return value_at(table, element(x, at), element(places, at))

    return from_function(x.shape, np.float64, value, costly=True)


def walks(table: Any, x: Any, result: Any) -> Any:
    """Fills `result` by stepping from each point's place to the next, unless they jump about."""
    knots, size, count = table.knots, np.int64(len(table.knots)), np.int64(len(x))
    n = place = steps = np.int64(0)
    while n < count and FEWEST_PER_STEP * (steps - size) <= n + count // 16:
        point, before = element(x, (n,)), place
        while place < size and element(knots, (place,)) <= point:
            place += 1
        while place > 0 and element(knots, (place - 1,)) > point:
            place -= 1
        set_element(result, (n,), value_at(table, point, place if point == point else size))
        n, steps = n + 1, steps + abs(place - before)
        x0, x1, y0, _, slope = segment(table, place)
        if place == 0 or place == size:
            while n < count and (element(x, (n,)) > x0 if place else element(x, (n,)) < x0):
                set_element(result, (n,), table.right if place else table.left)
                n += 1
        elif np.isfinite(slope * (x1 - x0)):
            while n < count and x0 < element(x, (n,)) < x1:
                set_element(result, (n,), slope * (element(x, (n,)) - x0) + y0)
                n += 1
    return n == count


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if np.asarray(fp).dtype.kind == "c":
        refuse("interp() takes real values here", "Interpolate .real and .imag.")
    x, xp, fp = np.asarray(x, float), stored(np.asarray(xp, float)), stored(np.asarray(fp, float))
    if xp.ndim != 1 or fp.ndim != 1 or len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("xp and fp must be vectors of the same length, and not empty")
    first, last = element(fp, (0,)), element(fp, (len(fp) - 1,))
    left, right = first if left is None else left, last if right is None else right
    x, table = reusable(x), Table(xp, fp, np.float64(left), np.float64(right))
    if not has_shortcuts() or x.ndim == 0:
        return deliver(searched(table, x), None)
    result = np.empty(x.shape)
    if x.size < FEWEST_PER_STEP * len(xp) or not walks(table, as_vector(x), result.reshape(-1)):
        result[...] = searched(table, x)
    return result
