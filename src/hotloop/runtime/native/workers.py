"""The thread pool. It runs one loop at a time, and any other runs on its caller alone.

A thread claims a task by counting `pool.unclaimed` down, and only then reads the rest of the job,
which cannot end before that task does. So the caller never waits for a worker that holds no task.
Each thread then picks its task from its own share while any is left, so a loop that runs again
finds its data in the same core's caches.
"""

from __future__ import annotations

from ctypes import Structure
from time import CLOCK_MONOTONIC

from hotloop.runtime.native import externals as c
from hotloop.runtime.native.calls import (
    ON_CALLER,
    ON_WORKER,
    Call,
    Context,
    poll,
    release_gil,
    start_thread,
)
from hotloop.runtime.native.language import (
    NULL,
    Pointer,
    atomic_add,
    atomic_load,
    atomic_store,
    atomic_xchg,
    call_pointer,
    compare_and_swap,
    i32,
    size_of,
    stack,
    stack_array,
    struct,
)
from hotloop.runtime.native.layouts import PLACED_TASKS, pool, settings, signals
from hotloop.runtime.native.memory import close_context, open_context
from hotloop.runtime.native.variants import serve_request

SPIN_NS = 300_000
PAUSES_PER_YIELD = 256
WAIT_SPIN_NS = 5_000_000  # the caller's naps cost little beside a task this long
NAP_MICROSECONDS = 50


@struct
class Worker(Structure):
    next: Worker
    number: int  # from one: the caller is zero
    is_asleep: int
    alarm: Pointer


def threads(context: Context) -> int:
    return 1 if context.is_task else atomic_load(settings.threads)


def parallel_for(context: Context, task: Pointer, frame: Pointer, tasks: int) -> i32:
    call = context.call
    wanted = min(threads(context), tasks)
    if wanted <= 1 or not compare_and_swap(pool.busy, 0, 1):
        for index in range(tasks):
            if run_task(call, task, frame, index, max(context.is_task, ON_CALLER)):
                break
        return atomic_load(call.status)
    if not call.thread_state:
        release_gil(call)
    if pool.worker_count < wanted - 1:
        add_workers(wanted - 1)
    call.request = NULL
    pool.task = task
    pool.frame = frame
    pool.call = call
    pool.float_mode = c.get_float_mode()
    pool.job += 1
    pool.tasks = pool.unfinished = tasks
    atomic_xchg(pool.unclaimed, tasks - 1)
    run_claimed(tasks, 0, context)
    if atomic_load(pool.unfinished):
        wait_for_tasks(context)
    atomic_store(pool.busy, 0)
    return atomic_load(call.status)


def run_task(call: Call, task: Pointer, frame: Pointer, index: int, place: int) -> int:
    context = stack(Context)
    open_context(context, call, place)
    status = poll(context) if atomic_load(signals.attention) else 0
    if not status:
        status = call_pointer(task, frame, context, index)
    close_context(context)
    return status


def claim() -> int:
    """How many tasks were unclaimed, this one included, or zero."""
    while True:
        unclaimed = atomic_load(pool.unclaimed)
        if not unclaimed or compare_and_swap(pool.unclaimed, unclaimed, unclaimed - 1):
            return unclaimed


def pick(first: int) -> int:
    """The next task that nobody has taken. There is one for each claim."""
    index = first % pool.tasks
    while (
        atomic_load(pool.taken_in[index]) == pool.job
        or atomic_xchg(pool.taken_in[index], pool.job) == pool.job
    ):
        index = (index + 1) % pool.tasks
    return index


def run_claimed(ticket: int, thread: int, caller: Context) -> None:
    """Runs a claimed task and all that can be claimed after it. A worker's `caller` is null."""
    if c.get_float_mode() != pool.float_mode:
        c.set_float_mode(pool.float_mode)
    if ticket > 1 and atomic_load(pool.sleepers):
        wake_two()
    finished = 0
    index = thread * pool.tasks // atomic_load(settings.threads)
    while ticket:
        finished += 1
        index = pick(index) if pool.tasks <= PLACED_TASKS else pool.tasks - ticket
        if run_task(pool.call, pool.task, pool.frame, index, ON_WORKER if thread else ON_CALLER):
            finished += atomic_xchg(pool.unclaimed, 0)
        if caller and atomic_load(caller.call.request):
            serve_request(caller)
        ticket = claim()
    atomic_add(pool.unfinished, -finished)


def wake_two() -> None:
    """Each woken worker wakes two more, so the caller pays for few system calls."""
    worker: Worker = atomic_load(pool.workers)
    woken = 0
    while worker and woken < 2:
        if worker.number < atomic_load(settings.threads) and end_sleep(worker):
            c.PyThread_release_lock(worker.alarm)
            woken += 1
        worker = worker.next


def end_sleep(worker: Worker) -> bool:
    if atomic_load(worker.is_asleep) and atomic_xchg(worker.is_asleep, 0):
        atomic_add(pool.sleepers, -1)
        return True
    return False


def now_ns() -> int:
    time = stack_array(int, 2)
    c.clock_gettime(CLOCK_MONOTONIC, time)
    return time[0] * 1_000_000_000 + time[1]


def wait_for_tasks(context: Context) -> None:
    start_ns = 0
    while True:
        for _ in range(PAUSES_PER_YIELD):
            if not atomic_load(pool.unfinished):
                return
            c.spin_pause()
        serve_request(context)
        poll(context)
        if not start_ns:
            start_ns = now_ns()
        if now_ns() - start_ns < WAIT_SPIN_NS:
            c.sched_yield()
        else:
            c.usleep(NAP_MICROSECONDS)


def spin_for_task(worker: Worker) -> int:
    start_ns = 0
    while worker.number < atomic_load(settings.threads):
        for _ in range(PAUSES_PER_YIELD):
            ticket = claim()
            if ticket:
                return ticket
            c.spin_pause()
            if worker.number >= atomic_load(settings.threads):
                return 0
        if not start_ns:
            start_ns = now_ns()
        elif now_ns() - start_ns > SPIN_NS:
            break
        c.sched_yield()  # the thread with the work may be waiting for this CPU
    return 0


def work(worker: Worker) -> Pointer:
    while True:
        ticket = spin_for_task(worker)
        if ticket:
            run_claimed(ticket, worker.number, NULL)
            continue
        atomic_add(pool.sleepers, 1)
        atomic_xchg(worker.is_asleep, 1)
        is_needed = atomic_load(pool.unclaimed) and worker.number < atomic_load(settings.threads)
        if not is_needed or not end_sleep(worker):
            c.PyThread_acquire_lock(worker.alarm, 1)


def add_workers(count: int) -> None:
    """If the system refuses a thread, the loop runs on those that there are."""
    while pool.worker_count < count:
        worker: Worker = c.calloc(1, size_of(Worker))
        if not worker:
            return
        worker.number = pool.worker_count + 1
        worker.next = pool.workers
        worker.alarm = c.PyThread_allocate_lock()
        if worker.alarm:
            c.PyThread_acquire_lock(worker.alarm, 1)
            if start_thread(work, worker):
                atomic_store(pool.workers, worker)
                pool.worker_count += 1
                continue
            c.PyThread_free_lock(worker.alarm)
        c.free(worker)
        return
