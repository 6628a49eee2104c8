"""Finds the code for a site's trip counts, and notices the shapes that deserve their own."""

from __future__ import annotations

from ctypes import Structure

from hotloop.runtime.native import externals as c
from hotloop.runtime.native.calls import (
    ON_WORKER,
    Context,
    call_python,
    enter_python,
    fail,
    leave_python,
    release_gil,
)
from hotloop.runtime.native.language import (
    NULL,
    Array,
    Pointer,
    as_number,
    at,
    atomic_load,
    atomic_store,
    bit_length,
    compare_and_swap,
    hot,
    inline,
    stack,
    stack_array,
    struct,
    u8,
)
from hotloop.runtime.native.layouts import (
    BUCKETS,
    HEAT_RECORDS,
    MAX_SITE_KEY,
    Site,
    Variant,
    host,
)
from hotloop.signature import SMALL_EXTENT, SMALL_MULTIPLIER, size_class

# In a `Variant`'s key, a trip count above SMALL_EXTENT is that plus its power of two.
OTHER_MULTIPLIER = SMALL_MULTIPLIER + 1
LONGEST_IN_CLASS: Pointer = bytes(size_class(count)[1] for count in range(SMALL_EXTENT + 1))

# Below this, letting go of the GIL would be a noticeable part of a well-vectorised call.
GIL_ITERATIONS = 100_000.0
# A long run of small products gains much from its exact sizes. Compiling them in on the first call
# spares the user a second pause later.
EAGER_ITERATIONS = 30_000.0
CALL_NS = 40
ITERATIONS_PER_NS = 50
HEAT_WAYS = 4
MIXER = 0x1E3779B97F4A7C15
REQUEST_NAP_MICROSECONDS = 50


@struct
class Request(Structure):
    """The arguments and the result of a `load` on a worker's behalf."""

    number: int
    hash: int
    key: Array[int]
    run: Pointer
    is_answered: int


@inline
def mix(hash: int, code: int) -> int:
    return (hash + code + 1) * MIXER


@inline
def bucket_of(hash: int) -> int:
    return (hash >> 40) % BUCKETS


@inline
def look_up(site: Site, hash: int, key: Array[int]) -> Pointer:
    known = atomic_load(site.buckets[bucket_of(hash)])
    while known:
        if known.hash == hash:
            index = 0
            while index < site.length and known.key[index] == key[index]:
                index += 1
            if index == site.length:
                return known.run
        known = known.next
    return NULL


@hot
def variant(context: Context, number: int, values: Array[int], iterations: float) -> Pointer:
    call = context.call
    if iterations > GIL_ITERATIONS and not call.thread_state:
        release_gil(call)
    site = at(call.program.sites, number)
    shape = stack_array(int, MAX_SITE_KEY)
    hash = 0
    for index in range(site.length):
        code = values[index]
        if index >= site.extents:
            if code < -SMALL_MULTIPLIER or code > SMALL_MULTIPLIER:
                code = OTHER_MULTIPLIER
        elif code > SMALL_EXTENT:
            code = SMALL_EXTENT + bit_length(code - 1)
        else:
            code = max(code, 0)
        shape[index] = code
        hash = mix(hash, code)
    run = look_up(site, hash | 1, shape)
    if run:
        return run

    classes = stack_array(int, MAX_SITE_KEY)
    longest_in_class: Array[u8] = LONGEST_IN_CLASS
    class_hash = 0
    has_small_extent = False
    has_large_extent = False
    for index in range(site.length):
        code = shape[index]
        if index < site.extents and code > 1 and code <= SMALL_EXTENT:
            code = longest_in_class[code]
            has_small_extent = True
        elif index < site.extents and code > 1:
            has_large_extent = True
        classes[index] = code
        class_hash = mix(class_hash, code)
    if has_small_extent and site.hot_ns and context.is_task != ON_WORKER:
        is_eager = has_large_extent and site.eager_shapes > 0 and iterations > EAGER_ITERATIONS
        if is_eager or warm(mix(hash, as_number(site)), iterations) >= site.hot_ns:
            return load(context, number, hash | 1, shape)
    run = look_up(site, class_hash & ~1, classes)
    return run if run else load(context, number, class_hash & ~1, classes)


@inline
def warm(tag: int, iterations: float) -> int:
    """Adds a call to a shape's heat, and returns the heat in nanoseconds, or zero if it is new.

    All sites share the records, and threads race on them: they only decide when to compile.
    """
    ns = CALL_NS + int(iterations if iterations < 1e12 else 1e12) // ITERATIONS_PER_NS
    first = (tag >> 40) % (HEAT_RECORDS // HEAT_WAYS) * HEAT_WAYS
    coldest = first
    for record in range(first, first + HEAT_WAYS):
        if host.heat[2 * record] == tag:
            host.heat[2 * record + 1] += ns
            return host.heat[2 * record + 1]
        if host.heat[2 * record + 1] < host.heat[2 * coldest + 1]:
            coldest = record
    for record in range(first, first + HEAT_WAYS):
        # Shapes that have stopped coming make way in the end.
        host.heat[2 * record + 1] -= host.heat[2 * record + 1] >> 4
    host.heat[2 * coldest] = tag
    host.heat[2 * coldest + 1] = ns
    return 0


def load(context: Context, number: int, hash: int, key: Array[int]) -> Pointer:
    """Asks Python for a `Variant`, and publishes it while the GIL keeps other writers out."""
    if context.is_task == ON_WORKER:
        return ask_caller(context, number, hash, key)
    call = context.call
    site = at(call.program.sites, number)
    if atomic_load(call.status):  # Python may have an exception set
        return NULL
    enter_python(call)
    address = call_python(call.program.load_variant, number, as_number(key), hash & 1)
    run = NULL
    if address:
        loaded: Variant = c.PyLong_AsVoidPtr(address)
        c.Py_DecRef(address)
        run = loaded.run
        if not look_up(site, hash, key):
            loaded.hash = hash
            loaded.next = site.buckets[bucket_of(hash)]
            atomic_store(site.buckets[bucket_of(hash)], loaded)
    else:
        fail(context, NULL, NULL, 0)
    leave_python(call)
    return run


def ask_caller(context: Context, number: int, hash: int, key: Array[int]) -> Pointer:
    """A worker cannot run Python. The caller answers between its own tasks, and after them."""
    request = stack(Request)
    request.number = number
    request.hash = hash
    request.key = key
    request.is_answered = 0
    while not compare_and_swap(context.call.request, NULL, request):
        c.usleep(REQUEST_NAP_MICROSECONDS)
    while not atomic_load(request.is_answered):
        c.usleep(REQUEST_NAP_MICROSECONDS)
    return request.run


def serve_request(context: Context) -> None:
    request: Request = atomic_load(context.call.request)
    if request:
        site = at(context.call.program.sites, request.number)
        request.run = look_up(site, request.hash, request.key)  # several may have asked for it
        if not request.run:
            request.run = load(context, request.number, request.hash, request.key)
        atomic_store(context.call.request, NULL)
        atomic_store(request.is_answered, 1)
