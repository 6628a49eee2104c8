"""Operators that only move elements. Most become views."""

from math import prod
from types import EllipsisType

from hotloop.network.builder import Border
from hotloop.network.elementwise import add_elementwise, same
from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.graph import Operator, Tensor
from hotloop.tflite.values import Value, Values, zero_of


def border_of(op: Operator) -> Border:
    source, widths = _source(op), op.input(1).constant("int32", "int64")
    if widths.shape != (len(source.shape), 2) or (widths < 0).any():
        raise ModelError(f"{op.input(1).label} is not a padding for shape {source.shape}")
    return Border(tuple(map(tuple, widths.tolist())), zero_of(op.output))


def pad(op: Operator, values: Values) -> None:
    border = border_of(op)
    op.gives(border.grown(op.input(0).shape))
    values.define(op.output, Value(values.padded(op.input(0), border)))


def reshape(op: Operator, values: Values) -> None:
    source = _source(op)
    if prod(source.shape) != prod(op.output.shape):
        raise ModelError(f"shape {source.shape} cannot become {op.output.shape}")
    values.define(op.output, Value(values.slot(source, 0).reshaped(op.output.shape)))


def transpose(op: Operator, values: Values) -> None:
    source, given = _source(op), op.input(1).constant("int32")
    rank = len(source.shape)
    axes = [axis + rank * (axis < 0) for axis in given.ravel()[: rank + 1].tolist()]
    if sorted(axes) != list(range(rank)):
        raise ModelError(f"{axes} is not an order for {rank} axes")
    slot = values.slot(source).permuted(axes)
    op.gives(slot.shape)
    values.define(op.output, Value(slot))


def strided_slice(op: Operator, values: Values) -> None:
    slot = values.slot(_source(op))
    axes, offset = list(zip(slot.shape, slot.strides, strict=True)), slot.offset
    kept: list[tuple[int, int]] = []
    key = _key(op)
    spare = len(axes) - sum(item is not None and item is not ... for item in key)
    if spare < 0 or key.count(...) > 1:
        raise ModelError(f"it has too many subscripts for shape {slot.shape}")
    for item in key:
        if item is None:
            kept.append((1, 0))
        elif item is ...:
            kept, axes = kept + axes[:spare], axes[spare:]
        else:
            length, stride = axes.pop(0)
            if isinstance(item, int) and not -length <= item < length:
                raise ModelError(f"index {item} is out of range for an axis of {length}")
            taken = range(length)[item]
            if isinstance(taken, range):
                kept.append((len(taken), stride * taken.step if len(taken) > 1 else stride))
            offset += stride * (taken.start if isinstance(taken, range) else taken)
    shape, strides = (tuple(axis[n] for axis in kept + axes) for n in (0, 1))
    op.gives(shape)
    values.define(op.output, Value(slot._replace(offset=offset, shape=shape, strides=strides)))


def _key(op: Operator) -> list[int | slice | EllipsisType | None]:
    """The slice as a NumPy subscript."""
    columns = [op.input(n).constant("int32", "int64") for n in (1, 2, 3)]
    if {column.shape for column in columns} != {(columns[0].size,)} or columns[0].size > 16:
        raise ModelError("its beginnings, ends and strides are not three lists of one length")
    masks = [op.options.scalar(field, "i") for field in range(5)]
    key: list[int | slice | EllipsisType | None] = []
    for n, (begin, end, step) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
        no_begin, no_end, is_ellipsis, is_new, shrinks = (mask >> n & 1 for mask in masks)
        end += begin * bool(op.options.scalar(5, "B"))
        if is_ellipsis or is_new:
            key.append(... if is_ellipsis else None)
        elif step == 0 or (shrinks and step < 0):
            raise ModelError(f"it has a stride of {step}")
        elif shrinks:
            key.append(0 if no_begin else begin)
        else:
            key.append(slice(None if no_begin else begin, None if no_end else end, step))
    return key


def concatenation(op: Operator, values: Values) -> None:
    parts = [_source(op, n) for n in range(max(len(op.inputs), 1))]
    shape, axis = op.output.shape, op.options.scalar(0, "i")
    if op.activation(1):
        raise ModelError("a fused activation is not supported here, nor is it by the reference")
    if not -len(shape) <= axis < len(shape):
        raise ModelError(f"axis {axis} is out of range for shape {shape}")
    axis %= len(shape)
    others = {(len(t.shape), t.shape[:axis], t.shape[axis + 1 :]) for t in (*parts, op.output)}
    if len(others) > 1 or sum(part.shape[axis] for part in parts) != shape[axis]:
        raise ModelError(f"shapes {[part.shape for part in parts]} do not join into {shape}")
    if op.output.dtype == "int8" and any(p.quantisation != op.output.quantisation for p in parts):
        raise ModelError("its inputs' scales or zero points differ from its output's")
    sources, starts = [values.slot(part) for part in parts], [0] * len(shape)
    out = values.new(op.output)
    for source in sources:
        add_elementwise(values.builder, out.window(starts, source.shape), same, [source])
        starts[axis] += source.shape[axis]


def _source(op: Operator, position: int = 0) -> Tensor:
    return op.input(position).expect(op.output.expect("float32", "int8").dtype)
