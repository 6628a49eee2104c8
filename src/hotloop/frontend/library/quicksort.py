"""Quicksort of integer keys, a vector at a time. Every sort and selection is built on it."""

from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import element, is_in_loop, set_element, thread_count
from hotloop.frontend.primitives.maths import count_bits
from hotloop.frontend.primitives.networks import sort_window
from hotloop.frontend.primitives.vectors import (
    backwards,
    by_lane,
    compressed,
    count_true,
    first_lanes,
    lane_count,
    load_vector,
    moved_up,
    overwrite,
    splat,
    store_vector,
    variable,
)
from hotloop.hints import in_tasks

WINDOW_REGISTERS = (2, 8, 16)  # the sizes of sorting network
INSERTED_BYTES = 64  # for no more keys than fill these, even the smallest network takes longer
# Deeper runs are cut at the middle of their keys' range, which takes at most 64 more levels.
MOST_RANDOM_LEVELS = 56
SPLIT_VECTORS = 4
MOST_BYTES_ASIDE = 32 << 10  # a run that leaves L1 is split in place
END_FRACTION = 32  # the least of nine keys is seldom among so few of the first
FEWEST_IN_TASK = 2**14
TASKS_PER_THREAD, MOST_TASKS = 2, 32


def room_for_keys(size: Any, kind: Any) -> Any:
    """An array for `quicksort`, whose first `size` items are to be filled.

    After them come the greatest keys, to fill a last window, and then room to `split`.
    """
    longest = longest_window(kind(0))
    length = 2 * size + longest + lane_count(kind(0)) if size > longest else padded(size, kind)
    if not is_in_loop() and size >= 2 * FEWEST_IN_TASK:
        length = room_for_tasks(size, kind(0))
    keys = np.empty(max(length, INSERTED_BYTES // kind(0).itemsize), kind)
    pad(keys, size)
    return keys


def room_for_tasks(size: Any, like: Any) -> Any:
    return 3 * size + 2 * (MOST_TASKS + 1) * longest_window(like)


def padded(size: Any, kind: Any) -> Any:
    few, many = WINDOW_REGISTERS[0] * lane_count(kind(0)), longest_window(kind(0))
    return few if size <= few else many if size <= many else size + many


def pad(keys: Any, size: Any) -> None:
    lanes, kind = lane_count(keys), keys.dtype.type
    n = np.int64(padded(size, kind))
    while n > size > INSERTED_BYTES // keys.itemsize:
        n -= min(lanes, n)
        store_vector(keys, n, splat(kind(np.iinfo(kind).max), lanes))


def quicksort(keys: Any, size: Any, is_wanted: Any = None) -> None:
    """Sorts the runs of positions for which `is_wanted(start, stop)`, and only parts the others."""
    if is_wanted is None and not is_in_loop():
        sort_in_tasks(keys, size)
    else:
        sort_runs(keys, size, is_wanted)


def sort_in_tasks(keys: Any, size: Any) -> None:
    """A sort reaches beyond its keys, so each task takes a copy of its part, with room after it."""
    wanted = TASKS_PER_THREAD * thread_count() if thread_count() > 1 else 1
    has_room = len(keys) >= room_for_tasks(size, keys)
    most = min(max(size // FEWEST_IN_TASK, 1), MOST_TASKS) if has_room else 1
    count = np.int64(1) << (count_bits(np.uint64(min(wanted, most))) - 1)
    starts, spare = np.empty(MOST_TASKS + 1, np.int64), 2 * longest_window(keys)
    starts[0], starts[count], width, n = 0, size, count, np.int64(0)
    while width > 1:
        start, stop = starts[n], starts[n + width]
        bound = pivot(keys, start, stop, next_seed(np.uint64(stop)), None)
        starts[n + width // 2] = split(keys, start, stop, bound, size + longest_window(keys))
        n, width = (n + width, width) if n + width < count else (np.int64(0), width // 2)

    def task(number: Any) -> None:
        start = element(starts, (number,))
        length = element(starts, (number + 1,)) - start
        own = keys[size + 2 * start + (number + 1) * spare if count > 1 else 0 :]
        if count > 1:
            pad(own, length)
        copy_keys(own, 0, keys, start, length if count > 1 else 0)
        sort_runs(own, length, None)
        copy_keys(keys, start, own, 0, length if count > 1 else 0)

    in_tasks(count, task)


def copy_keys(target: Any, at: Any, source: Any, start: Any, count: Any) -> None:
    lanes, n = lane_count(source), np.int64(0)
    while n + lanes <= count:
        store_vector(target, at + n, load_vector(source, start + n, lanes))
        n += lanes
    while n < count:
        set_element(target, (at + n,), element(source, (start + n,)))
        n += 1


def longest_window(keys: Any) -> Any:
    return WINDOW_REGISTERS[-1] * lane_count(keys)


def next_seed(seed: Any) -> Any:
    return seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


def sort_runs(keys: Any, size: Any, is_wanted: Any) -> None:
    if size <= INSERTED_BYTES // keys.itemsize:
        insertion_sort(keys, size)
        return
    limits, longest = np.iinfo(keys.dtype), longest_window(keys)
    stops, bounds = [np.empty(MOST_RANDOM_LEVELS + 65, np.int64) for _ in (0, 1)]
    start, done, level, seed = np.int64(0), np.int64(0), np.int64(0), np.uint64(size)
    stop, least, most = np.int64(size), np.int64(limits.min), np.int64(limits.max)
    while True:
        is_open = stop > max(done, start + 1) and least < most
        if is_open and (is_wanted is None or is_wanted(start, stop)):
            if stop - start > longest:
                set_element(stops, (level,), stop)
                set_element(bounds, (level,), most)
                seed = next_seed(seed)
                bound = pivot(keys, start, stop, seed, is_wanted)
                bound = bound if level < MOST_RANDOM_LEVELS else (least >> 1) + (most >> 1)
                most, level = max(min(bound, most - 1), least), level + 1
                stop, done = split(keys, start, stop, most, size + longest), start
                continue
            done = sort_short_run(keys, start, stop)
        if level == 0:
            return
        start, least, level = stop, most + 1, level - 1
        stop, most = element(stops, (level,)), element(bounds, (level,))


def insertion_sort(keys: Any, size: Any) -> None:
    """The sorted keys are one vector, in which those above the new one move up a lane."""
    lanes, limits, kind = INSERTED_BYTES // keys.itemsize, np.iinfo(keys.dtype), keys.dtype.type
    ordered, n = variable(splat(kind(limits.max), lanes)), np.int64(0)
    while n < size:
        key = splat(element(keys, (n,)), lanes)
        overwrite(ordered, by_lane("min", ordered, by_lane("max", moved_up(ordered, key), key)))
        n += 1
    store_vector(keys, 0, ordered)


def sort_short_run(keys: Any, start: Any, stop: Any) -> Any:
    """Sorts a whole window, and gives its end. Keys beyond the run are larger than those within,
    so each stays in its own run."""
    for registers in WINDOW_REGISTERS:
        end = start + registers * lane_count(keys)
        if registers == WINDOW_REGISTERS[-1] or stop <= end:
            sort_window(keys, start, registers)
            return end


def pivot(keys: Any, start: Any, stop: Any, seed: Any, is_wanted: Any) -> Any:
    """A median of medians of nine keys or, if only one end of the run is wanted, their extreme.

    Random places keep ordered and periodic input from being slow.
    """
    gap, end = (stop - start) // 9, (stop - start) // END_FRACTION
    firsts = [
        start + np.int64(((seed >> shift) & 0xFFFF) * np.uint64(gap) >> 16)
        for shift in (16, 32, 48)
    ]
    sample = [element(keys, (firsts[n % 3] + n * gap,)) for n in tuple(range(9))]
    if is_wanted is not None and not is_wanted(start + end, stop):
        return np.int64(min(sample))
    if is_wanted is not None and not is_wanted(start, stop - end):
        return np.int64(max(sample))
    return np.int64(median_of_three(*[median_of_three(*sample[n : n + 3]) for n in (0, 3, 6)]))


def median_of_three(x: Any, y: Any, z: Any) -> Any:
    return max(min(x, y), min(max(x, y), z))


def split_in_place(keys: Any, start: Any, stop: Any, bounds: Any, aside: Any) -> Any:
    """Moves most keys to one end of the run or the other, and gives the run of those that are left.

    A block from each end waits at `aside`. Reading from the end with less room then keeps a block's
    room at both.
    """
    lanes = lane_count(keys)
    block = SPLIT_VECTORS * lanes
    low, high, first, last = start, stop, start + block, stop - block
    copy_keys(keys, aside, keys, start, block)
    copy_keys(keys, aside + block, keys, last, block)
    for _ in range((last - first) // block):
        is_first = np.int64(first - low <= block)
        n = first if is_first else last - block
        first, last = first + is_first * block, last - (1 - is_first) * block
        for vector in [load_vector(keys, n + k * lanes, lanes) for k in range(SPLIT_VECTORS)]:
            is_low = by_lane("le", vector, bounds)
            store_vector(keys, low, compressed(vector, is_low))
            store_vector(keys, high - lanes, backwards(compressed(vector, by_lane("not", is_low))))
            count = count_true(is_low)
            low, high = low + count, high - lanes + count
    copy_keys(keys, low, keys, aside, first - low)
    copy_keys(keys, last, keys, aside + first - low, high - last)
    return low, high


def split(keys: Any, start: Any, stop: Any, bound: Any, aside: Any) -> Any:
    """Moves the keys above `bound` to the end of the run, and gives where they start.

    They wait at `aside` while the others close up.
    """
    lanes = lane_count(keys)
    bounds = splat(bound.astype(keys.dtype), lanes)
    if stop - start > MOST_BYTES_ASIDE // keys.itemsize:
        start, stop = split_in_place(keys, start, stop, bounds, aside)
    following = load_vector(keys, stop, lanes)
    low, high, n = start, aside, start
    for step in range((stop - start) // lanes):
        vector = load_vector(keys, start + step * lanes, lanes)
        is_low = by_lane("le", vector, bounds)
        store_vector(keys, low, compressed(vector, is_low))
        store_vector(keys, high, compressed(vector, by_lane("not", is_low)))
        count = count_true(is_low)
        low, high = low + count, high + lanes - count
    n = stop - (stop - start) % lanes
    vector = load_vector(keys, n, lanes)
    is_low = by_lane("and", by_lane("le", vector, bounds), first_lanes(stop - n, lanes))
    store_vector(keys, low, compressed(vector, is_low))
    store_vector(keys, high, compressed(vector, by_lane("not", is_low)))
    low += count_true(is_low)
    for step in range((stop - low + lanes - 1) // lanes):
        store_vector(keys, low + step * lanes, load_vector(keys, aside + step * lanes, lanes))
    store_vector(keys, stop, following)
    return low
