# mypy: disable-error-code="no-any-return"
"""Turns result slots into Python objects."""

from __future__ import annotations

from hotloop.runtime.native import externals as c
from hotloop.runtime.native.calls import Context, fail
from hotloop.runtime.native.flatten import NUMPY_WRITEABLE
from hotloop.runtime.native.language import (
    NULL,
    Array,
    Pointer,
    address_of,
    as_number,
    at,
    inline,
    offset,
    stack_array,
)
from hotloop.runtime.native.layouts import (
    ARGUMENT,
    ARRAY,
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    ONE_OF,
    SCALAR,
    TUPLE,
    Box,
    Flat,
    Object,
    host,
)
from hotloop.runtime.native.memory import HEADER_BYTES, Block, free_block, unlink


def make_object(box: Box, flat: Flat, context: Context) -> Object:
    """A new reference, or null after an error."""
    slots: Array[int] = address_of(flat.frame[box.slot])
    floats: Array[float] = offset(slots, 0)
    if box.kind == FLOAT:
        return c.PyFloat_FromDouble(floats[0])
    if box.kind == INT:
        return c.PyLong_FromLongLong(slots[0])
    if box.kind == SCALAR:
        if box.count:
            slots[0] = slots[0] & 0xFFFFFFFF | slots[1] << 32
        return c.PyArray_Scalar(slots, box.value, NULL)
    if box.kind == ARRAY:
        return make_array(box, offset(slots, 0), flat, context)
    if box.kind == BOOL:
        return c.PyBool_FromLong(slots[0] & 1)
    if box.kind == COMPLEX:
        return c.PyComplex_FromDoubles(floats[0], floats[1])
    if box.kind == ONE_OF:
        return make_object(at(box.items, slots[0] & 0xFF), flat, context)
    if box.kind == TUPLE:
        items = c.PyTuple_New(box.count)
        for index in range(box.count if items else 0):
            item = make_object(at(box.items, index), flat, context)
            if not item:
                c.Py_DecRef(items)
                return NULL
            c.PyTuple_SetItem(items, index, item)
        return make_record(box.value, items) if box.value and items else items
    if box.kind == ARGUMENT:
        return argument_of(box, flat)
    c.Py_IncRef(box.value)
    return box.value


@inline
def argument_of(box: Box, flat: Flat) -> Object:
    array: Object = offset(at(flat.spans, box.slot).array, 0)
    c.Py_IncRef(array)
    return array


def make_record(make: Object, items: Object) -> Object:
    args = stack_array(Object, 1)
    args[0] = items
    record = c.PyObject_Vectorcall(make, args, 1, NULL)
    c.Py_DecRef(items)
    return record


def make_array(box: Box, slots: Array[Pointer], flat: Flat, context: Context) -> Object:
    data = slots[1]
    shape: Array[int] = address_of(slots[2])
    flags = NUMPY_WRITEABLE
    base = NULL
    if slots[0]:
        base = capsule_of(offset(slots[0], -HEADER_BYTES))
        if not base:
            return NULL
    else:
        for position in range(flat.arrays):
            span = at(flat.spans, position)
            if span.low <= as_number(data) and as_number(data) < span.high:
                base = span.array
                flags &= span.array.flags
        c.Py_IncRef(base)
    if not base:
        size = 1
        for axis in range(box.count):
            size *= shape[axis]
        if size:
            fail(context, b"hotloop.errors:InternalError\na returned array has no owner", NULL, 0)
            return NULL
    c.Py_IncRef(box.value)
    strides = address_of(shape[box.count])
    array = c.PyArray_NewFromDescr(
        host.array_type, box.value, box.count, shape, strides, data, flags, NULL
    )
    if not array:
        c.Py_DecRef(base)
    elif base and c.PyArray_SetBaseObject(array, base):
        c.Py_DecRef(array)
        return NULL
    return array


def capsule_of(block: Block) -> Object:
    """Takes a block from the call. Several results may be views of it."""
    if block.capsule:
        c.Py_IncRef(block.capsule)
    else:
        block.capsule = c.PyCapsule_New(block, NULL, free_capsule)
        if block.capsule:
            unlink(block)
    return block.capsule


def free_capsule(capsule: Object) -> None:
    free_block(c.PyCapsule_GetPointer(capsule, NULL))
