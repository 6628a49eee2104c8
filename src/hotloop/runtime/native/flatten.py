"""Turns Python values into a frame, and into a key that decides their signature."""

from __future__ import annotations

from hotloop.limits import MAX_ARRAYS, MAX_SLOTS, MAX_VALUES
from hotloop.runtime.native import externals as c
from hotloop.runtime.native.language import (
    Array,
    Pointer,
    address_of,
    as_number,
    at,
    hot,
    i32,
    inline,
    offset,
    size_of,
    stack_array,
)
from hotloop.runtime.native.layouts import (
    C_ORDER,
    DISJOINT,
    ENTANGLED,
    F_ORDER,
    IDENTICAL,
    NDIM_SHIFT,
    SELF_OVERLAPPING,
    SHARED,
    UNCLEAR,
    UNIT_AXIS_SHIFT,
    WRITABLE,
    Flat,
    NumpyArray,
    Object,
    Span,
    host,
)

NUMPY_C_CONTIGUOUS, NUMPY_F_CONTIGUOUS, NUMPY_WRITEABLE = 0x1, 0x2, 0x400
NUMPY_CONTIGUOUS = NUMPY_C_CONTIGUOUS | NUMPY_F_CONTIGUOUS
COMPLEX_KIND = ord("c")
WORTH_SETTLING = 30_000  # elements; Python takes as long as a plain loop over about this many
MAX_WORDS = 2 * MAX_VALUES


@inline
def flatten(flat: Flat, value: Object) -> bool:
    """False if there is no room, or for an integer that is too wide."""
    if flat.words == MAX_WORDS:
        return False
    flat.key[flat.words] = as_number(value.type)
    flat.words += 2
    if value.type is host.array_type:
        return flatten_array(flat, offset(value, 0))
    if (value is host.zero or value is host.one) and flat.slots < MAX_SLOTS:  # common defaults
        flat.key[flat.words - 1] = 0
        flat.frame[flat.slots] = value is host.one
        flat.slots += 1
        return True
    return flatten_other(flat, value)


@hot
def flatten_array(flat: Flat, array: NumpyArray) -> bool:
    ndim = array.ndim
    slot = flat.slots
    if slot + 1 + 2 * ndim > MAX_SLOTS or flat.arrays == MAX_ARRAYS:
        return False
    frame: Array[int] = address_of(flat.frame[slot])
    flat.slots = slot + 1 + 2 * ndim
    span = at(flat.spans, flat.arrays)
    flat.arrays += 1
    descriptor = array.descriptor
    size_bytes = descriptor.item_bytes
    shape = array.shape
    strides = array.strides
    frame[0] = low = as_number(array.data)
    for axis in range(ndim):
        size_bytes *= shape[axis]
        frame[1 + axis] = shape[axis]
        frame[1 + ndim + axis] = strides[axis]
    span.array = array
    span.low = low if size_bytes else 0
    span.high = low + size_bytes if size_bytes else 0

    word = descriptor.number & 0xFFFF | descriptor.byte_order << 16 | ndim << NDIM_SHIFT
    if array.flags & NUMPY_WRITEABLE:
        word |= WRITABLE
    # NumPy's flags ignore the strides of axes with one element, and call empty arrays contiguous.
    if array.flags & NUMPY_C_CONTIGUOUS:
        word |= C_ORDER | ndim << UNIT_AXIS_SHIFT
    elif array.flags & NUMPY_F_CONTIGUOUS:
        word |= F_ORDER | 1 << UNIT_AXIS_SHIFT
    else:
        word |= measure_strided(span)
    flat.key[flat.words - 1] = word
    return True


def measure_strided(span: Span) -> int:
    """Sets the span of an array with gaps, and returns its layout's part of the key."""
    array = span.array
    item_bytes = array.descriptor.item_bytes
    unit_axis = array.ndim if array.shape[array.ndim - 1] == 1 else 0
    overlap = 0
    span.high = span.low + item_bytes
    for axis in range(array.ndim):
        stride = array.strides[axis]
        if array.shape[axis] == 1:
            continue
        if stride == item_bytes:
            unit_axis = axis + 1
        span.low += min(stride * (array.shape[axis] - 1), 0)
        span.high += max(stride * (array.shape[axis] - 1), 0)
        # Each step must clear all that the axes with shorter steps cover.
        inner_bytes = item_bytes
        for other in range(array.ndim):
            if other != axis and abs(array.strides[other]) <= abs(stride):
                inner_bytes += abs(array.strides[other]) * (array.shape[other] - 1)
        if abs(stride) < inner_bytes:
            overlap = SELF_OVERLAPPING
    return unit_axis << UNIT_AXIS_SHIFT | overlap


@hot
def flatten_other(flat: Flat, value: Object) -> bool:
    kind = value.type
    detail: Array[int] = address_of(flat.key[flat.words - 1])
    detail[0] = 0
    if flat.slots + 2 > MAX_SLOTS:
        return False
    slots: Array[int] = address_of(flat.frame[flat.slots])
    payload: Array[int] = offset(value, size_of(Object))
    if kind is host.int_type:
        overflow = stack_array(i32, 1)
        slots[0] = c.PyLong_AsLongLongAndOverflow(value, overflow)
        flat.slots += 1
        return not overflow[0]
    if kind is host.float_type or kind is host.bool_type:
        slots[0] = payload[0] if kind is host.float_type else value is host.true
        flat.slots += 1
        return True
    if kind is host.none_type:  # the commonest default
        detail[0] = as_number(value)
        return True
    return flatten_rare(flat, value, payload, detail)


@hot
def flatten_rare(flat: Flat, value: Object, payload: Pointer, detail: Array[int]) -> bool:
    kind = value.type
    if kind is host.tuple_type or c.PyType_IsSubtype(kind, host.tuple_type):
        detail[0] = c.PyTuple_Size(value)
        return flatten_items(flat, value)
    if kind is host.complex_type:
        return flatten_parts(flat, payload, 2, 8)
    for index in range(host.scalar_count):
        descriptor = host.scalars[index]
        if kind is descriptor.scalar_type:
            if descriptor.kind == COMPLEX_KIND:
                return flatten_parts(flat, payload, 2, descriptor.item_bytes // 2)
            return flatten_parts(flat, payload, 1, descriptor.item_bytes)
    if c.PyType_IsSubtype(kind, host.array_type):
        return flatten_array(flat, offset(value, 0))
    if c.PyType_IsSubtype(kind, host.compound_type):
        return flatten_compound(flat, value)
    detail[0] = as_number(value)
    return True


def flatten_compound(flat: Flat, value: Object) -> bool:
    parts = c.PyObject_GetAttr(value, host.parts_name)
    if not parts:
        c.PyErr_Clear()  # Python's dispatch reads it again
        return False
    c.Py_DecRef(parts)  # the compound keeps it alive
    flat.key[flat.words - 2] = as_number(parts.type)
    flat.key[flat.words - 1] = c.PyTuple_Size(parts)
    return flatten_items(flat, parts)


def flatten_parts(flat: Flat, payload: Pointer, count: int, part_bytes: int) -> bool:
    for part in range(count):
        flat.frame[flat.slots] = 0
        c.memcpy(address_of(flat.frame[flat.slots]), offset(payload, part * part_bytes), part_bytes)
        flat.slots += 1
    return True


@hot
def flatten_items(flat: Flat, items: Object) -> bool:
    for index in range(c.PyTuple_Size(items)):
        if not flatten(flat, c.PyTuple_GetItem(items, index)):
            return False
    return True


def describe(flat: Flat, values: Object) -> i32:
    flat.slots = flat.words = flat.arrays = 0
    return flatten_items(flat, values)


def relation(first: Span, second: Span) -> int:
    return compare_spans(first, second)


@inline
def compare_spans(first: Span, second: Span) -> int:
    if first.low >= second.high or second.low >= first.high:
        return DISJOINT
    a = first.array
    b = second.array
    if a is b:
        return IDENTICAL
    return relation_of_views(a, b)


def relation_of_views(a: NumpyArray, b: NumpyArray) -> int:
    is_same = a.data is b.data and a.ndim == b.ndim and a.descriptor is b.descriptor
    for axis in range(a.ndim):
        if is_same and a.shape[axis] == b.shape[axis]:
            is_same = a.shape[axis] == 1 or a.strides[axis] == b.strides[axis]
        else:
            is_same = False
    if is_same:
        return IDENTICAL
    if a.flags & NUMPY_CONTIGUOUS and b.flags & NUMPY_CONTIGUOUS:
        return SHARED
    # Columns, colours and side-by-side blocks of one array keep to their own part of each row.
    for axis in range(a.ndim):
        pitch = abs(a.strides[axis])
        if pitch:
            gap = as_number(b.data) - as_number(a.data) + reach(b, pitch, -1) - reach(a, pitch, -1)
            gap = gap % pitch if gap >= 0 else pitch - 1 - ~gap % pitch
            if gap >= width(a, pitch) and pitch - gap >= width(b, pitch):
                return DISJOINT
    return UNCLEAR if max(elements(a), elements(b)) > WORTH_SETTLING else ENTANGLED


def elements(array: NumpyArray) -> int:
    count = 1
    for axis in range(array.ndim):
        count *= array.shape[axis]
    return count


def reach(array: NumpyArray, pitch: int, direction: int) -> int:
    """How far elements start from the first, in one direction, but for whole pitches."""
    total = 0
    for axis in range(array.ndim):
        stride = array.strides[axis]
        if stride * direction > 0 and abs(stride) % pitch:
            total += stride * (array.shape[axis] - 1)
    return total


def width(array: NumpyArray, pitch: int) -> int:
    return reach(array, pitch, 1) - reach(array, pitch, -1) + array.descriptor.item_bytes
