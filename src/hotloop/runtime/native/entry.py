# mypy: disable-error-code="no-any-return"
"""What CPython calls when a kernel is called: binds, matches an entry, runs it, and returns."""

from __future__ import annotations

from hotloop.limits import MAX_ARRAYS, MAX_SLOTS, MAX_VALUES
from hotloop.runtime.native import externals as c
from hotloop.runtime.native.calls import (
    MAX_ERROR_VALUES,
    Call,
    Context,
    raise_failure,
    release_gil,
    retake_gil,
)
from hotloop.runtime.native.flatten import MAX_WORDS, compare_spans, describe, flatten
from hotloop.runtime.native.language import (
    NULL,
    Array,
    address_of,
    at,
    call_pointer,
    hot,
    inline,
    offset,
    stack,
    stack_array,
)
from hotloop.runtime.native.layouts import (
    ARGUMENT,
    ATTRIBUTE,
    CONSTANT,
    ITEM,
    Entry,
    Flat,
    KernelObject,
    Object,
    Reader,
    Scope,
    Table,
)
from hotloop.runtime.native.memory import close_context, open_context
from hotloop.runtime.native.results import argument_of, make_object

COUNT_MASK = 2**63 - 1  # CPython keeps a flag in the top bit
SPAN_WORDS = MAX_ARRAYS * 3


@hot
def vectorcall(kernel: KernelObject, args: Array[Object], flagged: int, names: Object) -> Object:
    table = kernel.table
    owner = table.owner
    owner.references += 1
    flat = stack(Flat)
    flat.slots = flat.words = flat.arrays = flat.held_count = 0
    flat.frame = stack_array(int, MAX_SLOTS)
    flat.key = stack_array(int, MAX_WORDS)
    flat.spans = offset(stack_array(int, SPAN_WORDS), 0)
    flat.held = stack_array(Object, MAX_VALUES)
    count = flagged & COUNT_MASK
    values = args
    entry: Entry = NULL
    rest: Object = NULL
    is_bound = count == table.direct_count and not names
    if not is_bound:
        values = stack_array(Object, MAX_VALUES)
        if table.has_rest:
            rest = gather_rest(table, args, count)
        is_bound = bind(table, args, count, names, values, rest)
    if is_bound:
        entry = find_entry(table, flat, values)
    if entry:
        result = run(entry, flat)
    else:
        result = ask_python(table, flat, args, count, names)
    if flat.held_count:
        drop_held(flat)
    if rest:
        c.Py_DecRef(rest)
    if owner.references > 1:
        owner.references -= 1
    else:
        c.Py_DecRef(owner)
    return result


def gather_rest(table: Table, args: Array[Object], count: int) -> Object:
    rest = c.PyTuple_New(max(count - table.positional, 0))
    if not rest:
        c.PyErr_Clear()  # Python's dispatch takes the call
        return NULL
    for index in range(table.positional, count):
        c.Py_IncRef(args[index])
        c.PyTuple_SetItem(rest, index - table.positional, args[index])
    return rest


@inline
def bind(
    table: Table,
    args: Array[Object],
    given: int,
    names: Object,
    values: Array[Object],
    rest: Object,
) -> bool:
    """Leaves errors, and keywords that are not interned, to Python."""
    if given > table.positional and not rest:
        return False
    count = min(given, table.positional)
    for index in range(table.parameters):
        values[index] = args[index] if index < count else table.defaults[index]
    if rest:
        values[table.positional] = rest
    for keyword in range(c.PyTuple_Size(names) if names else 0):
        name = c.PyTuple_GetItem(names, keyword)
        index = max(count, table.positional_only)
        while index < table.parameters and table.names[index] is not name:
            index += 1
        if index == table.parameters:
            return False
        values[index] = args[given + keyword]
    for index in range(count, table.parameters):
        if not values[index]:
            return False
    return True


@inline
def find_entry(table: Table, flat: Flat, values: Array[Object]) -> Entry:
    for index in range(table.parameters):
        if not flatten(flat, values[index]):
            return NULL
    slots = flat.slots
    words = flat.words
    arrays = flat.arrays
    scope: Scope = NULL
    is_current = False
    for index in range(table.entry_count):
        entry = table.entries[index]
        if entry.argument_words != words or not has_key(flat, entry, 0, words):
            continue
        if entry.scope is not scope:
            scope = entry.scope
            flat.slots = slots
            flat.words = words
            flat.arrays = arrays
            is_current = read_scope(scope, flat)
        if is_current and entry.words == flat.words and has_key(flat, entry, words, flat.words):
            if meets_conditions(flat, entry):
                return entry
    return NULL


@inline
def has_key(flat: Flat, entry: Entry, start: int, stop: int) -> bool:
    for index in range(start, stop):
        if flat.key[index] != entry.key[index]:
            return False
    return True


@inline
def meets_conditions(flat: Flat, entry: Entry) -> bool:
    for index in range(entry.pin_count):
        if flat.frame[entry.pins[2 * index]] != entry.pins[2 * index + 1]:
            return False
    for index in range(entry.pair_count):
        pair: Array[int] = address_of(entry.pairs[3 * index])
        if compare_spans(at(flat.spans, pair[0]), at(flat.spans, pair[1])) != pair[2]:
            return False
    return True


@inline
def read(reader: Reader) -> Object:
    """A borrowed reference from a place whose reading runs no Python code."""
    if reader.kind == ITEM:
        return c.PyDict_GetItemWithError(reader.holder, reader.name)
    word: Array[Object] = reader.holder
    return word[0]


def read_attribute(reader: Reader) -> Object:
    value = c.PyObject_GetAttr(reader.holder, reader.name)
    if not value:
        c.PyErr_Clear()  # Python's dispatch reads it again
    return value


@inline
def read_scope(scope: Scope, flat: Flat) -> bool:
    for index in range(scope.guard_count):
        reader = at(scope.guards, index)
        if reader.kind == ATTRIBUTE:
            value = read_attribute(reader)
            c.Py_DecRef(value)
        else:
            value = read(reader)
        if value is not reader.expected:
            return False
    return not scope.hidden_count or read_hidden(scope, flat)


@hot
def read_hidden(scope: Scope, flat: Flat) -> bool:
    drop_held(flat)
    for index in range(scope.hidden_count):
        reader = at(scope.hidden, index)
        if reader.kind == ATTRIBUTE:
            value = read_attribute(reader)
        else:
            value = read(reader)
            c.Py_IncRef(value)
        flat.held[index] = value
        flat.held_count = index + 1
        if not value or not flatten(flat, value):
            return False
    return True


@inline
def drop_held(flat: Flat) -> None:
    for index in range(flat.held_count):
        c.Py_DecRef(flat.held[index])
    flat.held_count = 0


def ask_python(table: Table, flat: Flat, args: Array[Object], count: int, names: Object) -> Object:
    """`resolve` returns an entry's address, the values to run it on, and the entry's owner; or
    zero and the call's result."""
    while True:
        answer = c.PyObject_Vectorcall(table.resolve, args, count, names)
        if not answer:
            return NULL
        entry: Entry = c.PyLong_AsVoidPtr(c.PyTuple_GetItem(answer, 0))
        if not entry:
            result = c.PyTuple_GetItem(answer, 1)
            c.Py_IncRef(result)
            c.Py_DecRef(answer)
            return result
        # Compiling takes time, in which another thread could set an array's shape or dtype.
        if describe(flat, c.PyTuple_GetItem(answer, 1)) and has_key(flat, entry, 0, entry.words):
            result = run(entry, flat)
            c.Py_DecRef(answer)
            return result
        c.Py_DecRef(answer)


@inline
def remove_pinned(entry: Entry, flat: Flat) -> None:
    removed = 0
    for slot in range(entry.pins[0], flat.slots):
        if removed < entry.pin_count and slot == entry.pins[2 * removed]:
            removed += 1
        else:
            flat.frame[slot - removed] = flat.frame[slot]


@hot
def run(entry: Entry, flat: Flat) -> Object:
    if entry.pin_count:
        remove_pinned(entry, flat)
    program = entry.program
    call = stack(Call)
    call.program = program
    call.status = call.error_count = 0
    call.thread_state = NULL
    call.error_values = stack_array(int, MAX_ERROR_VALUES)
    context = stack(Context)
    open_context(context, call, 0)
    if program.releases_gil:
        release_gil(call)
    status = call_pointer(program.run, flat.frame, context)
    if call.thread_state:
        retake_gil(call)
    result: Object = NULL
    if not status and not call.status:
        if program.result.kind == CONSTANT:
            result = program.result.value
            c.Py_IncRef(result)
        elif program.result.kind == ARGUMENT:
            result = argument_of(program.result, flat)
        else:
            result = make_object(program.result, flat, context)
    close_context(context)
    if not result:
        raise_failure(call)
    return result
