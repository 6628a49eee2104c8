"""A running call: its errors, the GIL, and its attention to signals."""

from __future__ import annotations

from ctypes import Structure
from signal import SIG_SETMASK

from hotloop.ir.services import FAILED
from hotloop.runtime.native import externals as c
from hotloop.runtime.native.language import (
    NULL,
    Array,
    Pointer,
    as_number,
    atomic_add,
    atomic_and,
    atomic_load,
    atomic_or,
    atomic_store,
    atomic_xchg,
    compare_and_swap,
    i32,
    inline,
    stack_array,
    struct,
)
from hotloop.runtime.native.layouts import Object, Program, host, main_calls, signals

MAX_ERROR_VALUES = 128
TICK, FAILING = 1, 2  # the parts of `signals.attention`
ON_CALLER, ON_WORKER = 1, 2
TICK_MICROSECONDS = 50_000
IDLE_TICKS = 10  # the ticker ends after these, so an idle process never wakes
STACK_BYTES = 8 << 20
SET_MASK = int(SIG_SETMASK)


@struct
class Call(Structure):
    program: Program
    status: int
    thread_state: Pointer  # set while the GIL is released
    is_on_main_thread: int
    error_text: Pointer  # null if Python's exception is already set
    error_count: int
    error_values: Array[int]
    request: Pointer  # for code that a worker lacks; valid while the call has the workers


@struct
class Context(Structure):
    """Belongs to one thread, for a whole call or for one task."""

    call: Call
    is_task: int  # ON_CALLER or ON_WORKER, or else zero
    blocks: Pointer
    released: Pointer  # the very large ones, until their room is needed
    scratch: Pointer


def fail(context: Context, text: Pointer, values: Array[int], count: int) -> None:
    call = context.call
    if compare_and_swap(call.status, 0, FAILED):
        call.error_text = text
        call.error_count = min(count, MAX_ERROR_VALUES)
        for index in range(call.error_count):
            call.error_values[index] = values[index]
        atomic_add(signals.attention, FAILING)  # so that other tasks poll, and stop


def poll(context: Context) -> i32:
    call = context.call
    is_due = atomic_load(signals.attention) & TICK
    if is_due and c.pthread_self() == host.main_thread and not atomic_load(call.status):
        atomic_and(signals.attention, ~TICK)
        enter_python(call)
        if c.PyErr_CheckSignals():
            fail(context, NULL, NULL, 0)
        leave_python(call)
    return atomic_load(call.status)


def enter_python(call: Call) -> None:
    if call.thread_state:
        c.PyEval_RestoreThread(call.thread_state)


def leave_python(call: Call) -> None:
    if call.thread_state:
        c.PyEval_SaveThread()


def call_python(function: Object, first: int, second: int, third: int) -> Object:
    args = stack_array(Object, 3)
    args[0] = c.PyLong_FromLongLong(first)
    args[1] = c.PyLong_FromLongLong(second)
    args[2] = c.PyLong_FromLongLong(third)
    result: Object = NULL
    if args[0] and args[1] and args[2]:
        result = c.PyObject_Vectorcall(function, args, 3, NULL)
    for index in range(3):
        c.Py_DecRef(args[index])
    return result


def show(context: Context, text: Pointer, values: Array[int], count: int) -> i32:
    call = context.call
    enter_python(call)
    result = call_python(call.program.show, as_number(text), as_number(values), count)
    if not result:
        fail(context, NULL, NULL, 0)
    c.Py_DecRef(result)
    leave_python(call)
    return atomic_load(call.status)


def raise_failure(call: Call) -> None:
    if call.status:
        atomic_add(signals.attention, -FAILING)
    if not c.PyErr_Occurred():
        text = as_number(call.error_text) if call.status else 0
        values = as_number(call.error_values)
        c.Py_DecRef(call_python(call.program.raise_error, text, values, call.error_count))


def release_gil(call: Call) -> None:
    """For the rest of the call. Only the main thread handles signals, so only it needs ticks."""
    call.is_on_main_thread = c.pthread_self() == host.main_thread
    if call.is_on_main_thread:
        atomic_add(main_calls.count, 1)
        if not atomic_load(signals.ticking) and not atomic_xchg(signals.ticking, 1):
            if not start_thread(tick, NULL):
                atomic_store(signals.ticking, 0)
    call.thread_state = c.PyEval_SaveThread()


@inline
def retake_gil(call: Call) -> None:
    c.PyEval_RestoreThread(call.thread_state)
    if call.is_on_main_thread:
        atomic_store(main_calls.count, main_calls.count - 1)
        if atomic_load(signals.attention) & TICK:
            atomic_and(signals.attention, ~TICK)


def tick(unused: Pointer) -> Pointer:
    """Makes long loops poll. A signal handler of our own would be replaced, as Jupyter does."""
    idle_ticks = 0
    while True:
        c.usleep(TICK_MICROSECONDS)
        if atomic_load(main_calls.count):
            atomic_or(signals.attention, TICK)
            idle_ticks = 0
            continue
        atomic_and(signals.attention, ~TICK)
        idle_ticks += 1
        if idle_ticks >= IDLE_TICKS:
            atomic_xchg(signals.ticking, 0)
            # A call that began just now may have seen the ticker as still running.
            if not atomic_load(main_calls.count) or atomic_xchg(signals.ticking, 1):
                return NULL


def start_thread(run: Pointer, data: Pointer) -> bool:
    """The thread blocks every signal, so that they reach Python's threads."""
    blocked = stack_array(int, 32)
    previous = stack_array(int, 32)
    attributes = stack_array(int, 32)
    thread = stack_array(int, 1)
    c.pthread_attr_init(attributes)
    c.pthread_attr_setstacksize(attributes, STACK_BYTES)
    c.sigfillset(blocked)
    c.pthread_sigmask(SET_MASK, blocked, previous)
    error = c.pthread_create(thread, attributes, run, data)
    c.pthread_sigmask(SET_MASK, previous, NULL)
    c.pthread_attr_destroy(attributes)
    if not error:
        c.pthread_detach(thread[0])
    return not error
