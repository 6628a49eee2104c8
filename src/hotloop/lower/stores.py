"""Stores as each copy in a register tile makes them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Expr, Load, Stmt, Store
from hotloop.lower import patterns
from hotloop.lower.spread import Spreader, address_of, backwards


def spread_stores(run: Sequence[Store], spreader: Spreader, has_masks: bool, slides: bool) -> int:
    """Does the first store, and any that fill the gaps that it leaves. Says how many it did."""
    tiles, first = spreader.tiles, run[0].target
    axis = tiles.vector_axis(tiles.axes_of(first))
    if axis and spreader.step_elements(first, axis) not in (1, -1):
        fields, filled = _fields(run, spreader)
        is_dense = all(len(each) > max(each) - min(each) for each in filled.values())
        if fields and (has_masks or is_dense):
            _in_windows(fields, spreader)
            return len(fields)
    _singly(run[0], spreader, slides)
    return 1


def _fields(run: Sequence[Store], spreader: Spreader) -> tuple[list[Store], dict[Load, set[int]]]:
    """The first stores, if they can be made at once, and the offsets that they fill by base."""
    tiles, fields, filled = spreader.tiles, list[Store](), dict[Load, set[int]]()
    axes = tiles.axes_of(run[0].target)
    copies = tiles.copies(axes)
    for store in run:
        found = filter(None, (spreader.pattern(store.target, copy) for copy in copies))
        places = {(pattern.base, offset) for pattern in found for offset in pattern.offsets}
        new = {(base, n) for base, n in places if not fields or n not in filled.get(base, (n,))}
        loads = (part for part in walk.subexpressions(store.value) if isinstance(part, Load))
        needs_earlier = any(e.array == store.target.array and e != store.target for e in loads)
        involved = tiles.axes_of(store.value).union(*(c.axes for c in tiles.conditions))
        is_distinct = len(new) == len(copies) * tiles.lanes(axes)
        if not is_distinct or not involved <= axes or (fields and needs_earlier):
            break
        fields.append(store)
        for base, offset in new:
            filled.setdefault(base, set()).add(offset)
    return fields, filled


def _in_windows(fields: Sequence[Store], spreader: Spreader) -> None:
    tiles, name = spreader.tiles, partial(spreader.name, "mixed")
    axes = tiles.axes_of(fields[0].target)
    spreader.share_loads([store.value for store in fields], slides=False)
    written: dict[Load, list[tuple[Sequence[int], Expr, Expr]]] = defaultdict(list)
    for copy in tiles.copies(axes):
        mask = name(build.splat(tiles.mask(tiles.conditions, copy), tiles.lanes(axes)))
        for store in fields:
            pattern = spreader.pattern(store.target, copy)
            assert pattern is not None
            value = name(build.splat(spreader.value(store.value, copy), tiles.lanes(axes)))
            written[pattern.base].append((pattern.offsets, value, mask))
    lead = _lead(fields, spreader)
    pieces = [piece for each in written.items() for piece in patterns.stores(*each, lead, name)]
    spreader.code += [Store(*piece, at=fields[0].at) for piece in pieces]


def _lead(fields: Sequence[Store], spreader: Spreader) -> int:
    """Where every second element is updated from the one before it, as in a red-black sweep, the
    next step's load would wait for a window that ended in the gap."""
    target, tiles = fields[0].target, spreader.tiles
    copy = tiles.copies(tiles.axes_of(target))[0]
    own = spreader.pattern(target, copy)
    if fields[1:] or not own or {b - a for a, b in pairwise(own.offsets)} != {2}:
        return 0
    nearby = (*walk.subexpressions(fields[0].value), *tiles.loaded_nearby)
    loads = (e for e in nearby if isinstance(e, Load) and e.array == target.array)
    before = own._replace(offsets=tuple(offset - 1 for offset in own.offsets))
    return int(any(spreader.pattern(load, copy) == before for load in loads))


def _singly(stmt: Store, spreader: Spreader, slides: bool) -> None:
    tiles, name = spreader.tiles, partial(spreader.name, "value")
    axes = tiles.axes_of(stmt.target, stmt.value).union(*(c.axes for c in tiles.conditions))
    lanes, stores = tiles.lanes(axes), list[Stmt]()
    spreader.share_loads([stmt.value], slides)
    for copy in tiles.copies(axes):
        result = build.splat(spreader.value(stmt.value, copy), lanes)
        mask = tiles.mask(tiles.conditions, copy)
        target, is_reversed = spreader.element(stmt.target, copy, lanes, mask)
        store = Store(target, backwards(name(result)) if is_reversed else result, at=stmt.at)
        is_whole = target.mask is None and not is_reversed and lanes > 1
        if is_whole and stmt.target in tiles.streamed:
            stores += _streaming(store, stmt.target == tiles.aligned, spreader)
        else:
            stores.append(store)
    spreader.code += stores


def _streaming(store: Store, is_aligned: bool, spreader: Spreader) -> Body:
    """Arrays of one shape are nearly always aligned together, so the test is well predicted."""
    if is_aligned:
        return (replace(store, streams=True),)
    target = store.target
    if any(index.type.lanes > 1 for index in target.indices):
        return (store,)
    store = replace(store, value=spreader.name("value", store.value))
    excess = build.op("and", address_of(target), target.array.element.bytes * target.lanes - 1)
    return build.when(build.op("eq", excess, 0), (replace(store, streams=True),), (store,))
