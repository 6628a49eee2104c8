# mypy: disable-error-code="no-any-return"
"""Reference-counted blocks and scratch buffers."""

from __future__ import annotations

import mmap
from ctypes import Structure

from hotloop.runtime.native import externals as c
from hotloop.runtime.native.calls import Context, fail
from hotloop.runtime.native.language import (
    NULL,
    Array,
    Pointer,
    address_of,
    as_number,
    atomic_add,
    atomic_load,
    i32,
    inline,
    offset,
    size_of,
    struct,
)
from hotloop.runtime.native.layouts import Object, host

HEADER_BYTES = 64
PAGE_BYTES = mmap.PAGESIZE
HUGE_PAGE_BYTES = 2 << 20
HUGE_PAGE_ADVICE = getattr(mmap, "MADV_HUGEPAGE", 0)
HUGE_BLOCK_BYTES = 4 << 20  # NumPy's threshold
HUGE_SCRATCH_BYTES = 256 << 10
MAX_BYTES = 1 << 56

# The C library gives large blocks back to the system, and each page then faults on its next use.
SPARE_FROM_BYTES = 64 << 10
SPARE_TOTAL_BYTES = 64 << 20
SPARE_BLOCKS = 16
# A call may go on to use a larger one again, as `u = step(u)` does, whatever the total.
HELD_FROM_BYTES = SPARE_TOTAL_BYTES // 8


@struct
class Block(Structure):
    """The header just before a block's data."""

    references: int
    next: Block
    link: Array[Block]  # the pointer that points here
    allocation: Pointer
    size_bytes: int
    capsule: Object  # its owner, once it has been returned to Python


@struct
class Spares(Structure):
    """What one thread keeps for reuse, latest first."""

    blocks: Block
    scratch: Block


def prepare_threads() -> i32:
    return c.pthread_key_create(address_of(host.thread_key), free_spares)


def free_spares(spares: Spares) -> None:
    free_chain(spares.blocks)
    free_chain(spares.scratch)
    c.free(spares)


def free_chain(block: Block) -> None:
    while block:
        allocation = block.allocation
        block = block.next
        c.free(allocation)


def new_spares() -> Spares:
    spares: Spares = c.calloc(1, size_of(Spares))
    if spares and c.pthread_setspecific(host.thread_key, spares):
        c.free(spares)
        return NULL
    return spares


@inline
def own_spares() -> Spares:
    spares: Spares = c.pthread_getspecific(host.thread_key)
    return spares if spares else new_spares()


def new_block(size_bytes: int, alignment: int, zeroed: int) -> Block:
    if size_bytes < 0 or size_bytes > MAX_BYTES:
        return NULL
    total = size_bytes + HEADER_BYTES + alignment
    allocation = c.calloc(1, total) if zeroed else c.malloc(total)
    if not allocation:
        return NULL
    block: Block = offset(allocation, -(as_number(allocation) + HEADER_BYTES) & (alignment - 1))
    block.allocation = allocation
    block.size_bytes = size_bytes
    return block


def advise_huge_pages(block: Block) -> None:
    if HUGE_PAGE_ADVICE:
        data = offset(block, HEADER_BYTES)
        skipped = -as_number(data) & (PAGE_BYTES - 1)
        c.madvise(offset(data, skipped), block.size_bytes - skipped, HUGE_PAGE_ADVICE)


def out_of_memory(context: Context, size_bytes: int) -> Pointer:
    fail(context, b"MemoryError\nunable to allocate {} bytes", address_of(size_bytes), 1)
    return NULL


def free_released(context: Context) -> None:
    while context.released:
        block: Block = context.released
        context.released = block.next
        keep_spare(block)


def large_block(context: Context, size_bytes: int, zeroed: int) -> Block:
    """Released blocks are used or freed first, so holding them never raises the call's peak."""
    link: Array[Block] = address_of(context.released)
    while link[0] and not zeroed:
        block = link[0]
        if block.size_bytes >= size_bytes and block.size_bytes - size_bytes < size_bytes // 8:
            link[0] = block.next
            return block
        link = address_of(block.next)
    free_released(context)
    spares = own_spares()
    if spares:
        link = address_of(spares.blocks)
        while link[0]:
            block = link[0]
            if block.size_bytes >= size_bytes and block.size_bytes // 2 < size_bytes:
                link[0] = block.next
                if zeroed:
                    c.memset(offset(block, HEADER_BYTES), 0, size_bytes)
                return block
            link = address_of(block.next)
    block = new_block(size_bytes, HEADER_BYTES, zeroed)
    if block and size_bytes >= HUGE_BLOCK_BYTES:
        advise_huge_pages(block)
    return block


def keep_spare(block: Block) -> None:
    spares = own_spares()
    if not spares or block.size_bytes > SPARE_TOTAL_BYTES:
        c.free(block.allocation)
        return
    block.next = spares.blocks
    spares.blocks = block
    total_bytes = block.size_bytes
    for _ in range(1, SPARE_BLOCKS):
        if not block.next or total_bytes + block.next.size_bytes > SPARE_TOTAL_BYTES:
            break
        block = block.next
        total_bytes += block.size_bytes
    free_chain(block.next)
    block.next = NULL


def free_block(block: Block) -> None:
    if block.size_bytes < SPARE_FROM_BYTES:
        c.free(block.allocation)
    else:
        keep_spare(block)


@inline
def unlink(block: Block) -> None:
    block.link[0] = block.next
    if block.next:
        block.next.link = block.link


def allocate(context: Context, size_bytes: int, zeroed: i32) -> Pointer:
    if size_bytes < SPARE_FROM_BYTES:
        block = new_block(size_bytes, HEADER_BYTES, 0)
        if block and zeroed:  # calloc would miss the C library's per-thread cache
            c.memset(offset(block, HEADER_BYTES), 0, size_bytes)
    else:
        block = large_block(context, size_bytes, zeroed)
    if not block:
        return out_of_memory(context, size_bytes)
    block.references = 1
    block.capsule = NULL
    block.next = context.blocks
    block.link = address_of(context.blocks)
    if block.next:
        block.next.link = address_of(block.next)
    context.blocks = block
    return offset(block, HEADER_BYTES)


def retain(context: Context, data: Pointer) -> None:
    if data:
        block: Block = offset(data, -HEADER_BYTES)
        atomic_add(block.references, 1)


def release(context: Context, data: Pointer) -> None:
    """Nothing made in a task leaves it, so the last release is on the thread that allocated."""
    if data:
        block: Block = offset(data, -HEADER_BYTES)
        if atomic_load(block.references) == 1 or atomic_add(block.references, -1) == 1:
            unlink(block)
            if block.size_bytes < HELD_FROM_BYTES:
                free_block(block)
            else:
                block.next = context.released
                context.released = block


def scratch(context: Context, size_bytes: int) -> Pointer:
    """A context borrows a buffer until it closes, so a task or a signal handler gets another."""
    block: Block = context.scratch
    if not block:
        spares = own_spares()
        if not spares:
            return out_of_memory(context, size_bytes)
        block = context.scratch = spares.scratch
        if block:
            spares.scratch = block.next
    if block and block.size_bytes >= size_bytes:
        return offset(block, HEADER_BYTES)
    return grow_scratch(context, size_bytes)


def grow_scratch(context: Context, size_bytes: int) -> Pointer:
    block: Block = context.scratch
    if block:
        c.free(block.allocation)
    alignment = HUGE_PAGE_BYTES if size_bytes >= HUGE_SCRATCH_BYTES else PAGE_BYTES
    block = context.scratch = new_block((size_bytes + alignment - 1) & -alignment, alignment, 0)
    if not block:
        return out_of_memory(context, size_bytes)
    if alignment == HUGE_PAGE_BYTES:
        advise_huge_pages(block)
    return offset(block, HEADER_BYTES)


@inline
def open_context(context: Context, call: Pointer, is_task: int) -> None:
    context.call = call
    context.is_task = is_task
    context.blocks = context.released = context.scratch = NULL


@inline
def close_context(context: Context) -> None:
    if context.blocks or context.released or context.scratch:
        give_back(context)


def give_back(context: Context) -> None:
    free_released(context)
    while context.blocks:
        block: Block = context.blocks
        context.blocks = block.next
        free_block(block)
    block = context.scratch
    if block:
        spares: Spares = c.pthread_getspecific(host.thread_key)
        block.next = spares.scratch
        spares.scratch = block
