# mypy: disable-error-code="no-any-return, assignment"
"""The services of `ir/services.py` for an exported function, in the runtime's systems language.

There is one thread, and all memory is a slot of the caller's workspace (see `slots`). A call first
runs the kernel's sizing function, which tells `need` how large each slot must be.
"""

from __future__ import annotations

from ctypes import Structure

from hotloop.runtime.native import externals as c
from hotloop.runtime.native.language import (
    NULL,
    Array,
    Pointer,
    as_number,
    at,
    call_pointer,
    hot,
    i32,
    inline,
    offset,
    struct,
    u8,
)

# The status codes are these, counted from one. Any other exception gets the next number.
ERRORS = (
    *("InvalidArgument", "OverlappingArrays", "WorkspaceTooSmall", "IndexError", "ValueError"),
    *("OverflowError", "ZeroDivisionError", "TypeError", "AssertionError", "RecursionError"),
)
ERROR_LINES = "".join(f"{name}\n" for name in ERRORS).encode()
WORKSPACE_TOO_SMALL = 1 + ERRORS.index("WorkspaceTooSmall")
NEWLINE = ord("\n")

LINE_BYTES = 64
PAGE_BYTES = 4096
PAGE_ALIGNED_FROM_BYTES = 64 << 10
MAX_BYTES = 1 << 60


@struct
class Slot(Structure):
    data: Pointer
    size_bytes: int
    references: int


@struct
class Workspace(Structure):
    """The context of a call. The next request for memory is served from `first` up to `stop`."""

    slots: Slot
    count: int
    first: int
    stop: int
    variants: Array[Pointer]
    status: int


@hot
def begin(context: Workspace, slots: Slot, count: int, variants: Pointer) -> None:
    context.slots = slots
    context.count = count
    context.variants = variants
    for index in range(count):
        at(slots, index).size_bytes = 0


@hot
def need(context: Workspace, first: int, stop: int, size_bytes: int) -> None:
    # An empty block still needs an address of its own.
    whole_lines = (min(max(size_bytes, 1), MAX_BYTES) + LINE_BYTES - 1) & -LINE_BYTES
    for index in range(first, stop):
        slot = at(context.slots, index)
        slot.size_bytes = max(slot.size_bytes, whole_lines)


@inline
def slots_bytes(context: Workspace) -> int:
    total = 0
    for index in range(context.count):
        total = min(total + at(context.slots, index).size_bytes, MAX_BYTES)
    return total


@inline
def alignment_for(total_bytes: int) -> int:
    return PAGE_BYTES if total_bytes >= PAGE_ALIGNED_FROM_BYTES else LINE_BYTES


@hot
def required_bytes(context: Workspace) -> int:
    """With room to align a workspace that starts anywhere."""
    total = slots_bytes(context)
    return total + alignment_for(total) if total else 0


@hot
def start(context: Workspace, run: Pointer, frame: Pointer, memory: Pointer, size: int) -> i32:
    total = slots_bytes(context)
    # A `size_t` with its top bit set reads as negative.
    is_short = size >= 0 and size < required_bytes(context)
    if total and (not memory or total == MAX_BYTES or is_short):
        return WORKSPACE_TOO_SMALL
    data = offset(memory, -as_number(memory) & (alignment_for(total) - 1))
    for index in range(context.count):
        slot = at(context.slots, index)
        slot.data = data if slot.size_bytes else NULL
        slot.references = 0
        data = offset(data, slot.size_bytes)
    return context.status if call_pointer(run, frame, context) else 0


@hot
def use_slots(context: Workspace, first: int, stop: int) -> None:
    context.first = first
    context.stop = stop


@inline
def free_slot(context: Workspace, size_bytes: int) -> Slot:
    for index in range(context.first, context.stop):
        slot = at(context.slots, index)
        if slot.data and not slot.references and size_bytes >= 0 and size_bytes <= slot.size_bytes:
            return slot
    context.status = WORKSPACE_TOO_SMALL
    return NULL


@hot
def allocate(context: Workspace, size_bytes: int, zeroed: i32) -> Pointer:
    slot = free_slot(context, size_bytes)
    if not slot:
        return NULL
    slot.references = 1
    if zeroed:
        c.memset(slot.data, 0, size_bytes)
    return slot.data


@hot
def scratch(context: Workspace, size_bytes: int) -> Pointer:
    slot = free_slot(context, size_bytes)
    return slot.data if slot else NULL


@inline
def add_references(context: Workspace, data: Pointer, change: int) -> None:
    if data:
        for index in range(context.count):
            slot = at(context.slots, index)
            if slot.data is data:
                slot.references += change
                return


@hot
def retain(context: Workspace, data: Pointer) -> None:
    add_references(context, data, 1)


@hot
def release(context: Workspace, data: Pointer) -> None:
    add_references(context, data, -1)


@hot
def threads(context: Workspace) -> int:
    return 1


@hot
def parallel_for(context: Workspace, task: Pointer, frame: Pointer, tasks: int) -> i32:
    for index in range(tasks):
        status = call_pointer(task, frame, context, index)
        if status:
            return status
    return 0


@hot
def variant(context: Workspace, site: int, key: Array[int], iterations: float) -> Pointer:
    """The site has made its choice already, and its key is the variant's number."""
    return context.variants[key[0]]


@hot
def poll(context: Workspace) -> i32:
    return 0


@hot
def fail(context: Workspace, text: Array[u8], values: Pointer, count: int) -> None:
    line: Array[u8] = ERROR_LINES
    context.status = 1
    while line[0]:
        length = 0
        while line[length] != NEWLINE and line[length] == text[length]:
            length += 1
        if line[length] == text[length]:  # both have reached their newline
            return
        while line[length] != NEWLINE:
            length += 1
        line = offset(line, length + 1)
        context.status += 1
