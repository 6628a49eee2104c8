"""Vector accesses to every second, third or fourth element, as whole vectors and shuffles.

Complex numbers, pixels and points are stored like this, and a gather would cost ten times as much.
"""

from collections.abc import Callable, Sequence

from hotloop.analysis.affine import canonical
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


def load(first: Load, step: int, lanes: int, mask: Expr, name: Namer) -> Expr:
    """Fields of whole records share their loads. Otherwise the last piece ends with the last
    element wanted."""
    field, fields = build.integer_value(first.indices[-1]), range(step)
    is_record = first.array.strides[-1] == build.const(first.array.element.bytes)
    if is_record and first.array.shape[-1:] == (build.const(step),) and field in fields:
        first, length = first._replace(indices=(*first.indices[:-1], build.ZERO)), step * lanes
    else:
        field, fields, length = 0, range(1), step * (lanes - 1) + 1
    places = [lane * step + (field or 0) for lane in range(lanes)]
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
    indices[axis] = build.add(indices[axis], distance)
    return Load(first.array, tuple(indices), lanes, mask)
