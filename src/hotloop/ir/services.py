"""What generated code asks of its host, which links each in as the symbol `hotloop_<name>`.

A function is `i32 f(ptr frame, ptr context)`. The frame has one 8-byte slot for each parameter
and then for each result, with a narrower value at the slot's start. The context belongs to the
host and is passed on untouched. Statuses are below.

    ptr  allocate(ptr context, i64 bytes, i32 zeroed)      64-byte aligned; null after an error
    void retain(ptr context, ptr block)                    null is ignored
    void release(ptr context, ptr block)                   null is ignored
    ptr  scratch(ptr context, i64 bytes)                   page aligned; null after an error
    i64  threads(ptr context)                              how many would share a parallel_for
    i32  parallel_for(ptr context, ptr task, ptr frame, i64 tasks)
                                                           task is i32 (ptr frame, ptr context, i64)
    ptr  variant(ptr context, i64 site, ptr key, double iterations)      null after an error
    void fail(ptr context, ptr text, ptr values, i64 count)
                                                           text is "error\\nmessage", as in `Raise`
    i32  show(ptr context, ptr text, ptr values, i64 count)
                                                           prints; text is as a `Raise`'s message
    i32  poll(ptr context)                                 called by long loops while the i32
                                                           `hotloop_attention` is not zero
    i64  clock(ptr context)                                nanoseconds; only in profiled builds
    void count(ptr context, i64 counter, i64 nanoseconds)  only in profiled builds
    void use_slots(ptr context, i64 first, i64 stop)       only in exports (`export/slots.py`)
    void need(ptr context, i64 first, i64 stop, i64 bytes) only in exports (`export/sizing.py`)
"""

OK, FAILED, DECLINED = 0, 1, 2

# The services that a `Call` may name; the others have nodes of their own.
# `memcpy(target, source, bytes)` is the C library's.
CALLABLE = frozenset(
    {"retain", "release", "threads", "clock", "count", "use_slots", "need", "memcpy"}
)
