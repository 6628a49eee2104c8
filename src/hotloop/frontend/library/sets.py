"""Distinct values, and which values are among others."""

from typing import Any

import numpy as np

from hotloop.frontend.library.keys import as_key, distance, tying_key
from hotloop.frontend.library.lanes import as_vector
from hotloop.frontend.library.reductions import require_order
from hotloop.frontend.library.searching import precedes
from hotloop.frontend.primitives.intrinsics import (
    constant,
    element,
    mapped,
    reusable,
    set_element,
    stored,
)
from hotloop.frontend.primitives.maths import count_bits
from hotloop.frontend.registry import implements
from hotloop.hints import has_shortcuts, prefetch

GOLDEN_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# A hash table is at most a quarter full, and much emptier while that costs no cache misses.
FEWEST_SLOTS_PER_MEMBER, MOST_SLOTS_PER_MEMBER, CACHED_SLOTS = 4, 32, 4096
MOST_FLAGS_PER_ITEM = 16
PREFETCH_ITEMS = 16


@implements(np.unique)
def unique(
    ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    wants = constant((return_index, return_inverse, return_counts), "each `return_` option")
    values = stored(as_vector(ar))
    order: Any = np.argsort(values) if wants[0] or wants[1] else None
    ordered = np.sort(values) if order is None else stored(values[order])
    is_first = np.ones(len(values), bool)
    is_first[1:] = precedes(ordered[:-1], ordered[1:])
    results: Any = (ordered[is_first],)
    if wants[0]:
        results += (order[is_first],)
    if wants[1]:
        inverse = np.empty(len(values), np.int64)
        inverse[order] = np.cumsum(is_first) - 1
        results += (inverse.reshape(np.shape(ar)),)
    if wants[2]:
        results += (np.diff(np.flatnonzero(is_first), append=len(values)),)
    return results if len(results) > 1 else results[0]


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = stored(as_vector(ar1))
    return np.unique(values[np.isin(values, ar2)].astype(np.result_type(values, np.asarray(ar2))))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = np.ravel(ar1) if constant(assume_unique, "`assume_unique`") else np.unique(ar1)
    return values[~np.isin(values, ar2)]


def first_slot(table: Any, key: Any) -> Any:
    """In a table whose length is a power of two."""
    spare_bits = 64 - count_bits(np.uint64(len(table) - 1))
    mixed = np.int64(key).astype(np.uint64) * GOLDEN_MULTIPLIER
    return (mixed >> spare_bits.astype(np.uint64)).astype(np.int64)


def bits_apart(x: Any, y: Any) -> Any:
    return (x ^ y).astype(np.uint64)


def hashed_members(values: Any, members: Any) -> Any:
    """The first member marks vacant slots too, so a search for it ends at one and succeeds."""
    roomy = min(MOST_SLOTS_PER_MEMBER * len(members), CACHED_SLOTS)
    slots = max(FEWEST_SLOTS_PER_MEMBER * len(members), roomy)
    vacant = tying_key(element(members, (0,)))
    table = np.full(1 << count_bits(np.uint64(slots - 1)), vacant)

    def search(a: Any, n: Any) -> Any:
        """The key, and where it is or belongs."""
        ahead = tying_key(element(a, (min(n + PREFETCH_ITEMS, len(a) - 1),)))
        prefetch(table, first_slot(table, ahead))
        key = tying_key(element(a, (n,)))
        slot = first_slot(table, key)
        # One test for both, or the branch would have to predict whether the key is found.
        while min([bits_apart(element(table, (slot,)), other) for other in (key, vacant)]):
            slot = (slot + 1) & (len(table) - 1)
        return key, slot

    n = np.int64(0)
    while n < len(members):
        key, slot = search(members, n)
        set_element(table, (slot,), key)
        n += 1
    found, n = np.empty(len(values), bool), np.int64(0)
    while n < len(values):
        (key, slot), value = search(values, n), element(values, (n,))
        set_element(found, (n,), (element(table, (slot,)) == key) & (value == value))
        n += 1
    return found


def most_flags(values: Any, members: Any) -> Any:
    return MOST_FLAGS_PER_ITEM * (len(values) + len(members))


def flagged_members(values: Any, members: Any, least: Any, span: Any) -> Any:
    """For integers up to `span` above the key `least`. The last flag is for all others."""
    flags = np.empty(most_flags(values, members) + 1, bool)  # by shapes alone, as an export needs
    flags[: span + 2] = False

    def place(value: Any) -> Any:
        return min(distance(as_key(value), least), span + 1).astype(np.int64)

    for n in range(len(members)):
        set_element(flags, (place(element(members, (n,))),), True)
    return stored(mapped(values, bool, lambda value: element(flags, (place(value),))))


def are_members(values: Any, members: Any) -> Any:
    require_order(values)
    if len(members) == 0:
        return np.zeros(len(values), bool)
    if members.dtype.kind != "f":
        least = as_key(np.min(members))
        span = distance(as_key(np.max(members)), least)
        if span < most_flags(values, members):
            return flagged_members(values, members, least, span)
    return hashed_members(values, members)


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    if not has_shortcuts():
        values, ordered = stored(element), np.sort(as_vector(test_elements))
        is_found = np.searchsorted(ordered, values) < np.searchsorted(ordered, values, "right")
        return np.asarray((is_found & (values == values)) != bool(invert))
    values, members = reusable(as_vector(element)), reusable(as_vector(test_elements))
    dtype = np.result_type(values, members)
    found = are_members(values.astype(dtype), members.astype(dtype))
    if invert:
        np.logical_not(found, found)
    return found.reshape(np.shape(element))
