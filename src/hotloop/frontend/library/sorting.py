"""Stable sorts and partitions, of values and of their positions."""

from typing import Any, NamedTuple

import numpy as np

from hotloop.frontend.library.keys import (
    NEGATIVE_ZERO_KEY,
    as_key,
    distance,
    from_key,
    key_type,
    tying_key,
)
from hotloop.frontend.library.lanes import as_vector, one_axis
from hotloop.frontend.library.quicksort import quicksort, room_for_keys
from hotloop.frontend.library.reductions import require_order
from hotloop.frontend.primitives.intrinsics import (
    element,
    for_each,
    is_in_loop,
    part,
    reusable,
    set_element,
    stored,
    writable,
)
from hotloop.frontend.primitives.maths import count_bits
from hotloop.frontend.primitives.vectors import lane_count, splat, store_vector, suits_vectors
from hotloop.frontend.registry import implements

MOST_COUNTERS = 2**14  # more would leave the nearer caches
FEWEST_PER_COUNTER = 8
MOST_SELECTED = 32  # for more ranks, the whole lane is sorted
FEWEST_TESTED = 64  # for fewer keys, testing their order costs more than it can save
MOVES_PER_ITEM = 2  # before inserting items gives way to sorting them again


class Lane(NamedTuple):
    """The keys of a vector, and what was seen of them. What nothing reads is not computed."""

    keys: Any
    size: Any
    least: Any
    most: Any
    nans: Any
    has_negative_zero: Any


def lane_of(source: Any) -> Any:
    kind, size = key_type(source), np.int64(len(source))
    keys, least, most = (
        room_for_keys(size, kind),
        kind(np.iinfo(kind).max),
        kind(np.iinfo(kind).min),
    )
    nans, has_negative_zero = np.int64(0), np.False_
    for n in range(len(source)):
        value = element(source, (n,))
        key = as_key(value)
        set_element(keys, (n,), key)
        least, most = min(least, key), max(most, key)
        if source.dtype.kind == "f":
            nans += value != value
            has_negative_zero |= key == NEGATIVE_ZERO_KEY
    return Lane(keys, size, least, most, nans, has_negative_zero)


def counters(size: Any) -> Any:
    """They go by the size alone, since exported code must know its memory before it reads data."""
    return min(size // FEWEST_PER_COUNTER, MOST_COUNTERS)


def suits_counting(dtype: Any, size: Any, least: Any, most: Any) -> Any:
    return dtype.kind != "f" and distance(most, least) < np.uint64(counters(size))


def key_counts(key_at: Any, size: Any, least: Any, most: Any) -> Any:
    """How often each key from `least` up occurs."""
    counts, n = np.zeros(counters(size), np.int64), np.int64(0)
    while n < size:
        slot = min(distance(key_at(n), least), distance(most, least))
        set_element(counts, (slot,), element(counts, (slot,)) + 1)
        n += 1
    return counts


def sort_keys(lane: Any, dtype: Any, is_wanted: Any = None) -> None:
    keys, size, least, most = lane[:4]
    if not suits_counting(dtype, size, least, most) or len(keys) < size + lane_count(keys):
        quicksort(keys, size, is_wanted)
        return
    counts = key_counts(lambda n: element(keys, (n,)), size, least, most)
    slot = start = n = np.int64(0)
    while n < size:
        start += element(counts, (slot,))
        while n < start:
            store_vector(keys, n, splat((least + slot).astype(keys.dtype), lane_count(keys)))
            n += lane_count(keys)
        slot, n = slot + 1, start


def restore_order_of_zeros(keys: Any, source: Any) -> None:
    """The two zeros are equal, so a stable sort leaves them as they came."""
    place = n = np.int64(0)
    while element(keys, (place,)) < NEGATIVE_ZERO_KEY:
        place += 1
    while n < len(source) and place < len(source):
        if element(source, (n,)) == 0:
            set_element(keys, (place,), as_key(element(source, (n,))))
            place += 1
        n += 1


def holds_rank(ranks: Any, start: Any, stop: Any) -> Any:
    """Whether a run of positions has to be sorted, for each of `ranks` to get its item."""
    n = np.int64(0)
    while n < min(len(ranks), MOST_SELECTED) and not start <= element(ranks, (n,)) < stop:
        n += 1
    return n < len(ranks)


def sort_values(source: Any, target: Any, ranks: Any) -> None:
    """Given `ranks`, it sorts only as far as a partition needs."""
    lane = lane_of(source)
    sort_keys(lane, source.dtype, None if ranks is None else lambda *run: holds_rank(ranks, *run))
    if ranks is None and lane.has_negative_zero:
        restore_order_of_zeros(lane.keys, source)
    for n in range(len(source)):
        set_element(target, (n,), from_key(element(lane.keys, (n,)), source.dtype))


def sort_positions(source: Any, order: Any, ranks: Any) -> None:
    def key_at(n: Any) -> Any:
        return tying_key(element(source, (n,)))

    kind, size = key_type(source), np.int64(len(source))
    least, most = kind(np.iinfo(kind).max), kind(np.iinfo(kind).min)
    for n in range(len(source)):
        least, most = min(least, key_at(n)), max(most, key_at(n))
    if size >= FEWEST_TESTED and is_in_order(key_at, size):
        order[:] = np.arange(len(order))
    elif suits_counting(source.dtype, size, least, most):
        deal_positions(key_at, order, least, most)
    else:
        key_bits = count_bits(distance(most, least))
        if ranks is None or len(ranks) > MOST_SELECTED:
            sort_tagged(lambda n: distance(key_at(n), least), key_bits, order)
        elif size > 0:
            partition_tagged(lambda n: distance(key_at(n), least), key_bits, order, ranks)


def is_in_order(key_at: Any, size: Any) -> Any:
    """Shuffled keys end this at once."""
    n = np.int64(1)
    while n < size and key_at(n - 1) <= key_at(n):
        n += 1
    return n >= size


def deal_positions(key_at: Any, order: Any, least: Any, most: Any) -> None:
    size, start, n = np.int64(len(order)), np.int64(0), np.int64(0)
    places = key_counts(key_at, size, least, most)
    while n <= distance(most, least):
        count = element(places, (n,))
        set_element(places, (n,), start)
        start, n = start + count, n + 1
    n = np.int64(0)
    while n < size:
        slot = min(distance(key_at(n), least), distance(most, least))
        place = element(places, (slot,))
        set_element(places, (slot,), place + 1)
        set_element(order, (min(place, size - 1),), n)
        n += 1


def sort_tagged(key_at: Any, key_bits: Any, order: Any) -> None:
    """Sorts words that hold a digit of an unsigned key above its position.

    The top digit nearly always decides. Where it does not, the words are sorted again by each digit
    in turn, from the lowest.
    """
    size = np.int64(len(order))
    tag_bits = count_bits(np.uint64(size))
    digit_bits, tags = 63 - tag_bits, (np.int64(1) << tag_bits) - 1

    def word(key: Any, shift: Any, n: Any) -> Any:
        digit = (key >> shift.astype(np.uint64)).astype(np.int64)
        return (digit << tag_bits | n) & np.iinfo(np.int64).max

    words, shift = room_for_keys(size, np.int64), max(key_bits - digit_bits, np.int64(0))
    for position in range(len(order)):
        set_element(words, (position,), word(key_at(position), shift, position))
    is_first = True
    while True:
        quicksort(words, size)
        if is_first and (shift == 0 or settle_ties(words, size, tags, key_at)):
            break
        n = np.int64(0)
        while n < size:
            set_element(
                words, (n,), n if is_first else element(order, (element(words, (n,)) & tags,))
            )
            n += 1
        shift, is_first = np.int64(0) if is_first else shift + digit_bits, False
        if shift >= key_bits:
            break
        while n > 0:
            n -= 1
            set_element(order, (n,), element(words, (n,)))
            set_element(words, (n,), word(key_at(element(words, (n,))), shift, n))
    for position in range(len(order)):
        set_element(order, (position,), element(words, (position,)) & tags)


def settle_ties(words: Any, size: Any, tags: Any, key_at: Any) -> Any:
    """Orders the words with equal digits by their whole keys, unless that takes many moves."""
    moves, n = MOVES_PER_ITEM * size, np.int64(1)
    while n < size and moves > 0:
        word, place = element(words, (n,)), n
        while place > 0 and element(words, (place - 1,)) ^ word <= tags:
            other = element(words, (place - 1,))
            if key_at(other & tags) <= key_at(word & tags):
                break
            set_element(words, (place,), other)
            set_element(words, (place - 1,), word)
            place, moves = place - 1, moves - 1
        n += 1
    return n >= size


def partition_tagged(key_at: Any, key_bits: Any, order: Any, ranks: Any) -> None:
    """Partitions words that hold the top digit of an unsigned key above its position.

    If that does not decide, a second round selects among the whole keys, and in a third each digit
    says where its key lies among those selected. The rounds share one copy of the sort's code.
    """
    size = np.int64(len(order))
    tag_bits = count_bits(np.uint64(size))
    shift, tags = np.uint64(max(key_bits + tag_bits - 63, 0)), (np.int64(1) << tag_bits) - 1
    words, selected = room_for_keys(size, np.int64), np.empty(len(ranks), np.int64)

    for position in range(size):
        digit = (key_at(position) >> shift).astype(np.int64)
        set_element(words, (position,), digit << tag_bits | position)
    turn = np.int64(0)
    while True:
        quicksort(words, size, lambda *run: holds_rank(ranks, *run))
        if turn == 2 or (turn == 0 and digit_decides(words, size, tags, key_at, shift, ranks)):
            break
        for n in range(len(ranks)):
            set_element(selected, (n,), element(words, (element(ranks, (n,)),)))
        for position in range(size):
            key, place = as_key(key_at(position)), np.int64(0)
            for n in range(len(ranks)):
                place += np.int64(key > element(selected, (n,))) + (key >= element(selected, (n,)))
            set_element(words, (position,), place << tag_bits | position if turn else key)
        turn += 1
    for position in range(size):
        set_element(order, (position,), element(words, (position,)) & tags)


def digit_decides(words: Any, size: Any, tags: Any, key_at: Any, shift: Any, ranks: Any) -> Any:
    """Whether the keys that share their top digit with that of a rank are equal to it."""
    is_close, n = np.False_, np.int64(0)
    while n < len(ranks) and shift > 0 and not is_close:
        key = key_at(element(words, (element(ranks, (n,)),)) & tags)
        for position in range(size):
            differing = key_at(position) ^ key
            is_close |= (differing != 0) & (differing >> shift == 0)
        n += 1
    return not is_close


def along_lanes(function: Any, a: Any, axis: Any, result: Any, ranks: Any) -> Any:
    require_order(a)
    sources, targets = np.moveaxis(a, axis, -1), np.moveaxis(result, axis, -1)
    for_each(sources.shape[:-1], lambda at: function(part(sources, at), part(targets, at), ranks))
    return result


def sort_into(a: Any, axis: Any, result: Any, ranks: Any = None) -> Any:
    """Lanes that run across memory are transposed first, which the scheduler does in blocks."""
    targets = np.moveaxis(result, axis, -1)
    if a.ndim == 1 or is_in_loop() or suits_vectors(targets):
        return along_lanes(sort_values, a, axis, result, ranks)
    rows = np.moveaxis(a, axis, -1).copy()
    targets[...] = along_lanes(sort_values, rows, -1, rows, ranks)
    return result


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = one_axis(a, axis)
    return sort_into(a, axis, np.empty_like(a, a.dtype))


@implements(np.ndarray.sort)
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    if axis is None:
        raise TypeError("`axis` must be an integer")
    target = writable(a)
    sort_into(target, axis, target)


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = one_axis(np.atleast_1d(a), axis)
    return along_lanes(sort_positions, reusable(a), axis, np.empty(a.shape, np.int64), None)


def checked_ranks(a: Any, kth: Any, axis: Any) -> Any:
    """`kth` as a vector of positions from zero."""
    ranks, size = as_vector(kth), a.shape[axis]
    if ranks.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if np.ndim(kth) > 1:
        raise ValueError("kth must be a number or a vector")
    if a.size > 0 and np.any((ranks < -size) | (ranks >= size)):
        raise ValueError("kth out of bounds")
    return stored(ranks.astype(np.int64) + size * (ranks < 0))


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a, axis = one_axis(a, axis)
    return sort_into(a, axis, np.empty_like(a, a.dtype), checked_ranks(a, kth, axis))


@implements(np.ndarray.partition)
def partition_in_place(a: Any, kth: Any, axis: Any = -1) -> None:
    if axis is None:
        raise TypeError("`axis` must be an integer")
    target, axis = one_axis(writable(a), axis)
    sort_into(target, axis, target, checked_ranks(target, kth, axis))


@implements(np.argpartition, np.ndarray.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a, axis = one_axis(np.atleast_1d(a), axis)
    order, ranks = np.empty(a.shape, np.int64), checked_ranks(a, kth, axis)
    return along_lanes(sort_positions, reusable(a), axis, order, ranks)


@implements(np.lexsort)
def lexsort(keys: Any) -> Any:
    shape = np.shape(keys[0])
    order = np.broadcast_to(np.arange(shape[-1]), shape).copy()
    for key in keys:
        if np.shape(key) != shape:
            raise ValueError("all keys need to be the same shape")
        ranks = np.argsort(np.take_along_axis(np.asarray(key), order, -1))
        order = stored(np.take_along_axis(order, ranks, -1))
    return order
