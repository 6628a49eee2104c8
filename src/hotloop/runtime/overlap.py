"""Fits a signature to the way a call's arrays share memory, given which of them are written."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from hotloop.runtime.arguments import Arguments, Signature, map_types
from hotloop.runtime.native.layouts import DISJOINT, IDENTICAL, UNCLEAR
from hotloop.signature import ArrayType, ValueType

Relations = dict[tuple[int, int], int]

_MAX_WORK: Any = 10_000  # the exact problem is NP-hard


def assuming_the_best(signature: Signature) -> Signature:
    """Forgets what matters only of arrays that are written."""

    def change(kind: ValueType) -> ValueType:
        if isinstance(kind, ArrayType):
            return kind._replace(writable=True, self_overlapping=False)
        return kind

    return map_types(signature, change)


def relations_of(arguments: Arguments, written: frozenset[int]) -> Relations:
    """The entry's view of each pair of arrays that includes a written one."""
    return {
        pair: arguments.relation(*pair)
        for pair in itertools.combinations(range(len(arguments.arrays)), 2)
        if not written.isdisjoint(pair)
    }


def fitted(arguments: Arguments, written: frozenset[int], relations: Relations) -> Signature:
    arrays = arguments.arrays
    storage = list(range(len(arrays)))
    same_as: dict[int, int] = {}
    for (first, second), relation in relations.items():
        if relation == IDENTICAL:
            same_as.setdefault(second, same_as.get(first, first))
        if relation == DISJOINT or (
            relation == UNCLEAR and not _share(arrays[first], arrays[second])
        ):
            continue
        kept, merged = sorted((storage[first], storage[second]))
        storage = [kept if number == merged else number for number in storage]
    # Every name for written memory must agree on whether it overlaps itself.
    written_storage = {storage[position] for position in written}

    def change(kind: ValueType) -> ValueType:
        if not isinstance(kind, ArrayType):
            return kind
        number = storage[kind.position]
        return kind._replace(
            storage=number,
            same_as=same_as.get(kind.position),
            writable=kind.writable or kind.position not in written,
            self_overlapping=kind.self_overlapping and number in written_storage,
        )

    return map_types(arguments.signature, change)


def holds_for_all_such_calls(arguments: Arguments, relations: Relations) -> bool:
    """False if `fitted` found arrays apart that the entry could not tell from overlapping ones."""
    arrays = arguments.arrays
    unclear = (pair for pair, relation in relations.items() if relation == UNCLEAR)
    return all(_share(arrays[first], arrays[second]) for first, second in unclear)


def _share(first: Any, second: Any) -> bool:
    try:
        return bool(np.shares_memory(np.asarray(first), np.asarray(second), max_work=_MAX_WORK))
    except (np.exceptions.TooHardError, OverflowError):
        return True
