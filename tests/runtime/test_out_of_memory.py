"""Running out of memory raises MemoryError, and the next call works."""

import sys

import numpy as np
import pytest

import hotloop
from hotloop import hints

TOO_MANY = 2**47  # elements: more than any address space holds


def result(n):
    return np.zeros(n)


def temporary(n):
    return np.sort(np.arange(n) % 7)[-1]


def stage_of_a_pipeline(n):
    a = np.broadcast_to(np.float64(1), (n,))
    doubled = a * 2
    return (doubled + doubled[::-1]).max()


def in_each_iteration(n):
    out = np.zeros(64)
    for i in range(64):
        row = np.empty(n)
        for j in range(n):
            row[j] = i + j
        for j in range(n):
            out[i] += row[j] * row[n - 1 - j]
    return out


def in_a_late_task(n):
    out = np.zeros(64)

    def task(i):
        out[i] = np.sort(np.arange(n if i > 40 else 9000))[-1]

    hints.in_tasks(64, task)
    return out


@pytest.mark.parametrize(
    "function", [result, temporary, stage_of_a_pipeline, in_each_iteration, in_a_late_task]
)
def test_sizes_that_cannot_be_allocated(function, four_threads):
    kernel = hotloop.kernel(function)
    for _ in range(2):
        with pytest.raises(MemoryError, match="unable to allocate"):
            kernel(TOO_MANY)
        np.testing.assert_array_equal(kernel(1000), function(1000))


LIMITED = """
    import resource

    def within(spare_kib, work):
        with open("/proc/self/statm") as file:
            used_bytes = int(file.read().split()[0]) * os.sysconf("SC_PAGESIZE")
        usual = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 1024 * spare_kib, usual[1]))
        try:
            outcome = work()
        except MemoryError:
            outcome = "refused"
        resource.setrlimit(resource.RLIMIT_AS, usual)
        return outcome

    @hotloop.kernel
    def multiply(a, b, c):
        c += a @ b

    a, c = np.ones((2, 700, 700))

    def is_right():
        c[:] = 0
        multiply(a, a, c)
        return c.min() == c.max() == 700
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore RLIMIT_AS")
def test_no_room_for_scratch_or_for_threads(run_script):
    script = """
    # Scratch memory belongs to a thread, so the main one has none yet.
    hotloop.set_num_threads(1)
    compiling = threading.Thread(target=is_right)
    compiling.start(), compiling.join()
    hotloop.set_num_threads(4)
    outcomes = [within(spare_kib, is_right) for spare_kib in range(0, 50_000, 1000)]
    print(outcomes[0], *set(outcomes) - {True, "refused"}, is_right())
    """
    # By default the C library would have reserved room for each thread, and kept what was freed.
    tight = {"MALLOC_ARENA_MAX": 1, "MALLOC_MMAP_THRESHOLD_": 65536}
    assert run_script(LIMITED + script, **tight) == ["refused", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore RLIMIT_AS")
def test_no_room_to_compile(run_script, tmp_path):
    script = """
    hotloop.kernel(lambda a: a.sum())(a)
    outcomes = [within(spare_kib, is_right) for spare_kib in (0, 200, 500, 1000, 2000, 4000, 8000)]
    print(outcomes[0], *set(outcomes) - {True, "refused"}, is_right())
    """
    assert run_script(LIMITED + script, HOTLOOP_CACHE_DIR=tmp_path / "cold") == ["refused", "True"]
