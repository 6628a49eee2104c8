"""Vector accesses to every second, third or fourth element, as whole vectors and shuffles.

Complex numbers, pixels and points are stored like this, and a gather would cost ten times as much.
"""

from collections.abc import Callable, Iterable, Sequence

from hotloop.analysis.affine import canonical, parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Expr, Load, Store
from hotloop.plan.tree import MAX_INTERLEAVED_STEP

Namer = Callable[[Expr], Expr]


def is_interleaved(element: Load, step: int | None, lanes: int) -> bool:
    has_unit_axis = build.const(element.array.element.bytes) in element.array.strides
    return step is not None and 1 < step <= min(MAX_INTERLEAVED_STEP, lanes) and has_unit_axis


def is_field(first: Load, store: Store, distance: int) -> bool:
    """Whether `store` writes that far after `first`, and could as well be done at the same time."""
    if distance == 0:
        return True
    expected = canonical(_moved(first, distance, 1, None))
    loads = (part for part in walk.subexpressions(store.value) if isinstance(part, Load))
    reads_others = any(load.array == first.array and load != store.target for load in loads)
    return canonical(store.target) == expected and not reads_others


def fields_around(element: Load, others: Iterable[Load], step: int) -> tuple[int, list[int]]:
    """The element's place in its record, and the places that it and the others take there."""
    axis = element.array.strides.index(build.const(element.array.element.bytes))
    distances = {0}
    for other in (each for each in others if each.array == element.array):
        gap = parse(build.sub(other.indices[axis], element.indices[axis]))
        if gap and not gap.terms and _moved(element, gap.constant, 1, None) == canonical(other):
            distances.add(gap.constant)
    start = -(-min(distances) % step)
    record = [distance for distance in sorted(distances) if 0 <= distance - start < step]
    return -record[0], [distance - record[0] for distance in record]


def load(
    first: Load, step: int, lanes: int, mask: Expr, name: Namer, field: int, fields: Sequence[int]
) -> Expr:
    """`first` is one of the `fields` that are read from each record, which share their loads. The
    last piece ends with the last element wanted."""
    first, length = _moved(first, -field, 1, None), step * (lanes - 1) + max(fields) + 1
    places = [lane * step + field for lane in range(lanes)]
    starts = [min(piece * lanes, length - lanes) for piece in range(step)]
    result: Expr | None = None
    for start in starts:
        live = (
            None
            if mask == build.TRUE
            else _spread(mask, [start + n for n in range(lanes)], step, fields)
        )
        piece = name(_moved(first, start, lanes, live))
        inside = [0 <= place - start < lanes for place in places]
        picks = [lanes + places[n] - start if inside[n] else n for n in range(lanes)]
        result = name(build.shuffle(result or piece, piece, picks))
    assert result is not None
    return result


def stores(
    first: Load, step: int, values: Sequence[Expr], mask: Expr, name: Namer
) -> list[tuple[Load, Expr]]:
    """Targets and values for storing `values`, which are neighbours, from `first` on."""
    lanes, fields = values[0].type.lanes, range(len(values))
    pieces = []
    for start in range(0, step * lanes, lanes):
        places = range(start, start + lanes)
        mixed = values[0]
        for field, value in enumerate(values):
            picks = [
                lanes + place // step if place % step == field else n
                for n, place in enumerate(places)
            ]
            mixed = name(build.shuffle(mixed, value, picks))
        is_whole = mask == build.TRUE and len(values) == step
        live = None if is_whole else _spread(build.splat(mask, lanes), places, step, fields)
        pieces.append((_moved(first, start, lanes, live), mixed))
    return pieces


def _spread(mask: Expr, places: Sequence[int], step: int, fields: Sequence[int]) -> Expr:
    """A lane's mask at each place that holds one of its `fields`, and false elsewhere."""
    lanes = len(places)
    picks = (place // step if place % step in fields else lanes for place in places)
    return build.shuffle(build.splat(mask, lanes), build.splat(build.FALSE, lanes), picks)


def _moved(first: Load, distance: int, lanes: int, mask: Expr | None) -> Load:
    axis = first.array.strides.index(build.const(first.array.element.bytes))
    indices = list(first.indices)
    indices[axis] = canonical(build.add(indices[axis], distance))
    return Load(first.array, tuple(indices), lanes, mask)
