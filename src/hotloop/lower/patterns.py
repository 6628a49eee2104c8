"""Vector accesses whose lanes lie at known distances, made of whole vectors and shuffles.

Complex numbers, pixels and points are read like this, and so are several short rows at once. A
gather would cost ten times as much. A *window* is a plain vector of neighbours in memory.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from hotloop.analysis.affine import Affine
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Load
from hotloop.plan.tree import MAX_INTERLEAVED_STEP

Namer = Callable[[Expr], Expr]
Lane = tuple[Expr, int]  # a vector, and a position in it


class Pattern(NamedTuple):
    """Each lane's element lies so many elements after `base`."""

    base: Load
    offsets: tuple[int, ...]


def pattern_of(element: Load, indices: Sequence[tuple[Affine, Sequence[int]]]) -> Pattern | None:
    """Each index is given as a form, and what each lane adds to it. Constants go into the offsets,
    so that neighbouring accesses have the same base."""
    array, base, moves = element.array, [], []
    for (form, added), stride in zip(indices, array.strides, strict=True):
        stride_bytes = build.integer_value(stride)
        if stride_bytes is None or stride_bytes % array.element.bytes:
            if any(added):
                return None
            base.append(form.expr())
        else:
            base.append(Affine(form.terms).expr())
            moves.append([(form.constant + n) * stride_bytes // array.element.bytes for n in added])
    offsets = tuple(map(sum, zip(*moves, strict=True)))
    if not offsets or max(offsets) - min(offsets) > MAX_INTERLEAVED_STEP * len(offsets):
        return None
    return Pattern(Load(array, tuple(base)), offsets)


def window(base: Load, start: int, lanes: int, mask: Expr | None = None) -> Load:
    array = base.array
    flat = array._replace(shape=(), strides=(*array.strides, build.const(array.element.bytes)))
    return Load(flat, (*base.indices, build.const(start)), lanes, mask)


def load(
    wanted: Pattern, fields: Collection[int], reach: tuple[int, int], most: int, name: Namer
) -> Expr:
    """`fields` are the offsets that this copy reads from any load, and `reach` the first and last
    that any copy does. Windows stay between those. `most` elements fill a register."""
    own, (low, high) = sorted(set(wanted.offsets)), reach
    size = min(max(_at_least(len(wanted.offsets)), most), _at_most(high - low + 1))
    starts: list[int] = []
    if any(own[0] < offset < own[-1] for offset in set(fields).difference(own)):
        starts = sorted({offset - (offset - min(fields)) % size for offset in own})
        if starts[1:] and 4 * len(own) <= min(size, len(wanted.offsets) + 2):
            return _from_segments(wanted, own[0] - min(fields), size, high, name)
        field, step = own[0] - starts[0], len(starts)
        is_even = wanted.offsets == tuple(range(own[0], starts[0] + step * size, step))
        if is_even and field < step and step.bit_count() == 1 and starts[-1] + size <= high + 1:
            records = [name(window(wanted.base, start, size)) for start in starts]
            return unzipped(records, field, name)
    else:
        size = min(size, _at_least(own[-1] - own[0] + 1))
        for offset in own:
            starts += [offset] * (not starts or offset >= starts[-1] + size)
    found: dict[int, Lane] = {}
    for start in (min(start, high + 1 - size) for start in starts):
        vector = name(window(wanted.base, start, size))
        found = {start + lane: (vector, lane) for lane in range(size)} | found
    return _assembled([found[offset] for offset in wanted.offsets], name)


def unzipped(vectors: Sequence[Expr], field: int, name: Namer) -> Expr:
    """One field of the records that fill these vectors, which are as many as a record has fields.
    Each round keeps every second lane, so the other fields share its shuffles."""
    while vectors[1:]:
        kept, field = range(field % 2, 2 * vectors[0].type.lanes, 2), field // 2
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [name(build.shuffle(a, b, kept)) for a, b in pairs]
    return vectors[0]


def _from_segments(wanted: Pattern, field: int, lanes: int, high: int, name: Namer) -> Expr:
    """For one field of a few records. The next few fields of each go into one vector with it, which
    leaves a shuffle of one source for each."""
    own = sorted(set(wanted.offsets))
    size = lanes // _at_least(len(own))
    starts = [min(offset - field % size, high + 1 - size) for offset in own]
    parts = [name(window(wanted.base, start, size)) for start in starts]
    parts += parts[-1:] * (lanes // size - len(parts))
    while parts[1:]:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [name(build.shuffle(a, b, range(2 * a.type.lanes))) for a, b in pairs]
    places = {offset: n * size + offset - starts[n] for n, offset in enumerate(own)}
    return name(build.shuffle(parts[0], parts[0], map(places.__getitem__, wanted.offsets)))


def masked_load(wanted: Pattern, readers: Mapping[int, int], mask: Expr, name: Namer) -> Expr:
    """`readers` gives, for each offset that this load or one beside it reads, the lane that says
    whether it may."""
    low, size = min(readers), _at_least(len(wanted.offsets))
    size = min(size, _at_least(max(readers) - low + 1))
    lanes = {offset: (mask, lane) for offset, lane in readers.items()}
    found = []
    for offset in wanted.offsets:
        start = offset - (offset - low) % size
        live = _mask([lanes.get(n) for n in range(start, start + size)], name)
        found.append((name(window(wanted.base, start, size, live)), offset - start))
    return _assembled(found, name)


def stores(
    base: Load, written: Iterable[tuple[Sequence[int], Expr, Expr]], lead: int, name: Namer
) -> list[tuple[Load, Expr]]:
    """Targets and values. Each of `written` has a vector's offsets, its value and its mask, and no
    offset comes twice. Each window starts `lead` elements early, in a gap."""
    values: dict[int, Lane] = {}
    masks: dict[int, Lane] = {}
    for offsets, value, mask in written:
        values |= {offset: (value, lane) for lane, offset in enumerate(offsets)}
        masks |= {offset: (mask, lane) for lane, offset in enumerate(offsets)}
    widest = _at_least(max(value.type.lanes for value, _ in values.values()))
    pieces, end, last = [], min(values), max(values)
    for first in sorted(values):
        if first >= end:
            start = first - lead
            size = min(widest, _at_least(last - start + 1))
            places, end = range(start, start + size), start + size
            live = _mask([masks.get(offset) for offset in places], name)
            mixed = _assembled([values.get(offset) for offset in places], name)
            pieces.append((window(base, start, size, live), mixed))
    return pieces


def _mask(lanes: Sequence[Lane | None], name: Namer) -> Expr | None:
    if all(lane and build.integer_value(lane[0]) for lane in lanes):
        return None
    nowhere = build.splat(build.FALSE, max(len(lanes), 2))
    return _assembled([lane or (nowhere, 0) for lane in lanes], name)


def _assembled(lanes: Sequence[Lane | None], name: Namer) -> Expr:
    """A vector of those lanes, with anything at all for None."""
    result, *others = dict.fromkeys(lane[0] for lane in lanes if lane)
    picks = [lane[1] if lane and lane[0] == result else None for lane in lanes]
    for source in others:
        width = max(result.type.lanes, source.type.lanes, 2)
        pairs = zip(picks, lanes, strict=True)
        merged = (width + new[1] if new and new[0] == source else old or 0 for old, new in pairs)
        result = name(build.shuffle(_widened(result, width), _widened(source, width), merged))
        picks = list(range(len(lanes)))
    if result.type.lanes == len(lanes) and all(pick in (None, n) for n, pick in enumerate(picks)):
        return result
    result = _widened(result, max(result.type.lanes, 2))
    return name(build.shuffle(result, result, (pick or 0 for pick in picks)))


def _widened(vector: Expr, lanes: int) -> Expr:
    if vector.type.lanes in (1, lanes):
        return build.splat(vector, lanes)
    return build.shuffle(vector, vector, (n % vector.type.lanes for n in range(lanes)))


def _at_least(count: int) -> int:
    """A power of two, like `_at_most`."""
    return 1 << (count - 1).bit_length()


def _at_most(count: int) -> int:
    return 1 << count.bit_length() - 1
