"""A `Ragged` in a kernel: a sequence of views, whether of its values or of a mapped file."""

from dataclasses import replace

from hotloop.frontend import casts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import Indices, Lazy, Records, Scalar, Value, View, is_number
from hotloop.ir.build import ONE, ZERO, add, mul, op, sub
from hotloop.ir.nodes import Expr
from hotloop.signature import PackingNeeded


def from_parts(b: Builder, parts: list[Value], path: tuple[int, ...]) -> Records:
    """`parts` are those of `RaggedParts` or `SpacedParts`. Offsets are clamped, not trusted."""
    data: View = parts[0]
    offsets, *spacing = parts[1:]
    like = spacing[1] if spacing else data

    def item(n: Expr) -> View:
        first, stop = (b.pin(views.load(offsets, (at,)).expr, "offset") for at in (n, add(n, ONE)))
        size, shift = data.shape[0], like.dtype.itemsize.bit_length() - 1 if spacing else 0
        start = (
            add(mul(first, 1 << shift), mul(n, casts.index(b, spacing[0]))) if spacing else first
        )
        start = views.extent(b, op("min", op("max", start, 0), size), "start")
        room = op("shr", sub(size, start), shift) if shift else sub(size, start)
        length = views.extent(b, op("max", op("min", sub(stop, first), room), 0), "length")
        if spacing:
            return views.typed(b, data, start, length, like)
        place = add(data.offsets[0], start), *data.offsets[1:]
        return replace(data, shape=(length,), offsets=place, position=None)

    count = views.extent(b, op("max", sub(offsets.shape[0], ONE), 0), "records")
    return Records(ZERO, count, item, like.dtype, offsets, None if spacing else data, path)


def record(b: Builder, records: Records, key: Value) -> Value:
    if not is_number(key):
        hint = "Write r[i][j] for an item, and take slices before the call."
        raise b.refuse("in a kernel, a Ragged is indexed by one integer", hint)
    return records.item(b.pin(views.checked_index(b, key, records.stop, 0), "record"))


def attribute(b: Builder, records: Records, name: str) -> Value:
    if name == "values" and records.values is None:
        raise PackingNeeded(records.path)
    if name in ("values", "offsets", "dtype"):
        return getattr(records, name)
    if name == "lengths":
        offsets = records.offsets

        def length(at: Indices) -> Scalar:
            first, stop = (views.load(offsets, (n,)).expr for n in (at[0], add(at[0], ONE)))
            return Scalar(offsets.dtype, False, sub(stop, first))

        return Lazy(offsets.dtype, (records.stop,), length)
    hint = "In a kernel it has len(r), r[i], iteration, .values, .offsets, .lengths and .dtype."
    raise b.refuse(f"'.{name}' of a Ragged is not supported", hint)
