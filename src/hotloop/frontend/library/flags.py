"""Counting and finding the true flags of a mask in memory."""

from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import element
from hotloop.frontend.primitives.vectors import by_lane, count_true, lane_count, load_vector


def count_flags(flags: Any) -> Any:
    """Of a contiguous vector."""
    count, lanes = np.int64(0), lane_count(flags)
    for run in range(len(flags) // lanes):
        count += count_true(load_vector(flags, run * lanes, lanes))
    n = np.int64(len(flags) - len(flags) % lanes)
    while n < len(flags):
        count, n = count + element(flags, (n,)), n + 1
    return count


def first_flag(flags: Any, wanted: Any) -> Any:
    """Where a contiguous vector first has that value, or else its length."""
    n, lanes = np.int64(0), lane_count(flags)
    while n + 4 * lanes <= len(flags):
        w, x, y, z = [load_vector(flags, n + k * lanes, lanes) for k in (0, 1, 2, 3)]
        merge = "or" if wanted else "and"
        merged = by_lane(merge, by_lane(merge, w, x), by_lane(merge, y, z))
        if count_true(merged if wanted else by_lane("not", merged)):
            break
        n += 4 * lanes
    while n < len(flags) and element(flags, (n,)) != wanted:
        n += 1
    return n
