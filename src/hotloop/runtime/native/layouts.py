"""The memory that Python and the native runtime share."""

from __future__ import annotations

from ctypes import CFUNCTYPE, Structure, c_size_t, pythonapi, sizeof
from typing import Any

from hotloop.runtime.native.language import Array, Pointer, i32, struct, u8

MAX_SITE_KEY = 256

# The word that describes an array in a key. Its low half is the dtype.
NDIM_SHIFT, UNIT_AXIS_SHIFT = 32, 40  # the axis is counted from one, and zero is none
C_ORDER, F_ORDER, WRITABLE, SELF_OVERLAPPING = (1 << bit for bit in range(48, 52))

# How two arrays lie in memory. ENTANGLED is UNCLEAR for arrays too small to be worth settling.
UNCLEAR, DISJOINT, IDENTICAL, SHARED, ENTANGLED = range(5)
WORD, ITEM, ATTRIBUTE = range(3)  # kinds of `Reader`
CONSTANT, BOOL, INT, FLOAT, COMPLEX, SCALAR, ARRAY, ARGUMENT, TUPLE, ONE_OF = range(10)  # of `Box`

BUCKETS = 128
PLACED_TASKS = 1024
HEAT_RECORDS = 4096


@struct
class Object(Structure):
    references: i32  # newer versions of CPython keep flags in the other half
    type: Object


@struct
class Descriptor(Structure):
    """The start of NumPy 2's `PyArray_Descr`."""

    references: int
    type: Object
    scalar_type: Object
    kind: u8
    character: u8
    byte_order: u8
    unused: u8
    number: i32
    flags: int
    item_bytes: int


@struct
class NumpyArray(Structure):
    """The start of `PyArrayObject_fields`."""

    references: int
    type: Object
    data: Pointer
    ndim: i32
    shape: Array[int]
    strides: Array[int]
    base: Object
    descriptor: Descriptor
    flags: i32


@struct
class KernelObject(Structure):
    references: int
    type: Object
    vectorcall: Pointer
    table: Table


@struct
class Table(Structure):
    """A kernel's parameters and known calls. It is replaced whole, and never changed."""

    owner: Object  # keeps alive all that the table points at
    resolve: Object  # Python's dispatch, for the calls that no entry matches
    direct_count: int  # this many positional arguments need no binding
    parameters: int
    positional_only: int
    positional: int
    has_rest: int  # whether a `*args` parameter follows those
    names: Array[Object]
    defaults: Array[Object]
    entry_count: int
    entries: Array[Entry]


@struct
class Reader(Structure):
    """A `captures.Place`, and for a guard the object that it must hold."""

    kind: int
    holder: Pointer
    name: Object
    expected: Object


@struct
class Scope(Structure):
    guard_count: int
    guards: Reader
    hidden_count: int
    hidden: Reader


@struct
class Entry(Structure):
    """The calls that one compiled signature serves. A key has two words for each value."""

    argument_words: int
    words: int
    key: Array[int]
    scope: Scope
    pair_count: int
    pairs: Array[int]  # two arrays' positions and their relation, for each
    pin_count: int
    pins: Array[int]  # a slot that was compiled as a constant and its bits, for each, in order
    program: Program


@struct
class Program(Structure):
    run: Pointer
    releases_gil: int
    result: Box
    sites: Site
    load_variant: Object
    raise_error: Object
    show: Object
    counters: Array[int]  # of a profiled build


@struct
class Box(Structure):
    """How to make a Python object from result slots."""

    kind: int
    slot: int  # or an argument's position
    count: int  # of items, options or axes; for a NumPy scalar, nonzero if it is complex64
    value: Object  # the constant, the dtype, or what makes a named tuple
    items: Box


@struct
class Site(Structure):
    extents: int
    length: int
    hot_ns: int  # how long a shape runs before it gets code of its own; zero for never
    eager_shapes: int  # how many more may get it at first sight
    buckets: Array[Variant]


@struct
class Variant(Structure):
    next: Variant
    hash: int  # odd for an exact shape, even for a class
    key: Array[int]
    run: Pointer


@struct
class Span(Structure):
    """An array and the addresses that it lies between, which are zero if it is empty."""

    array: NumpyArray
    low: int
    high: int


@struct
class Flat(Structure):
    """A call's values, flattened."""

    slots: int
    words: int
    arrays: int
    held_count: int
    frame: Array[int]
    key: Array[int]
    spans: Span
    held: Array[Object]  # hidden arguments, which another thread could rebind and so free


@struct
class Host(Structure):
    """What the runtime uses of the interpreter and NumPy."""

    array_type: Object
    int_type: Object
    float_type: Object
    bool_type: Object
    complex_type: Object
    tuple_type: Object
    none_type: Object
    compound_type: Object
    parts_name: Object
    true: Object
    zero: Object
    one: Object
    scalar_count: int
    scalars: Array[Descriptor]
    thread_key: int
    main_thread: int
    heat: Array[int]


@struct
class Signals(Structure):
    attention: i32  # `hotloop_attention`: a tick in its lowest bit, plus two for each failing call
    ticking: int


@struct
class MainCalls(Structure):
    """Apart from `Signals`, whose cache line every running loop reads."""

    count: int  # the main thread's calls that have let go of the GIL


@struct
class Settings(Structure):
    threads: int


@struct
class Pool(Structure):
    unclaimed: int
    unfinished: int
    tasks: int
    task: Pointer
    frame: Pointer
    call: Pointer
    float_mode: int
    busy: int
    sleepers: int
    worker_count: int
    workers: Pointer
    job: int  # counts them
    taken_in: Array[int]  # for each task, the last job that took it


def permanent(layout: Any) -> Pointer:
    """Zeroed, on cache lines of its own, and never freed: threads outlive the interpreter."""
    calloc = CFUNCTYPE(c_size_t, c_size_t, c_size_t)(("calloc", pythonapi))
    return layout.from_address((calloc(1, sizeof(layout) + 256) + 127) & -128)


host: Host = permanent(Host)
signals: Signals = permanent(Signals)
main_calls: MainCalls = permanent(MainCalls)
settings: Settings = permanent(Settings)
pool: Pool = permanent(Pool)
