"""Long use, crowds and sudden deaths. `HOTLOOP_TEST_SOAK=1` runs them at full length."""

import os
import sys

import pytest

IS_FULL = os.environ.get("HOTLOOP_TEST_SOAK") == "1"
CALLS, COMPILES, ROUNDS = (1_000_000, 1000, 10) if IS_FULL else (10_000, 60, 1)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEASURING = """
    import gc

    def resident_kib():
        gc.collect()
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 10
"""
CALLING = """
    import collections, types
    from hotloop.runtime import compiled

    compiled.FIRST_HOT_NS = compiled.COSTLY_COMPILE_FACTOR = 1  # so that warming up compiles all
    Pair = collections.namedtuple("Pair", "low high")
    settings = types.SimpleNamespace(weights=np.ones(8))
    x, long, picks = np.arange(8.0), np.zeros(1 << 17), np.zeros(1 << 17, int)
    picks[0] = 8

    class Refusal(Exception):
        pass

    @hotloop.kernel
    def numbers(a, scale=2.5, *more, mode="sum"):
        return (a * settings.weights).sum() * scale, len(more), a[0] > 0, 1j * scale, None

    @hotloop.kernel
    def arrays(a):
        made = a + 1
        return Pair(made, made[1:]), a[::2], a

    @hotloop.kernel
    def failing(a, i):
        made = a * 2
        if i < 0:
            raise Refusal(f"{i} is negative")
        return made[i], made

    @hotloop.kernel
    def gather(a, picks, out):
        for i in range(len(out)):
            out[i] = a[picks[i]]

    @hotloop.kernel
    def in_tasks(a):
        def task(n):
            a[n] = np.sort(a[4:40]).sum()

        hotloop.hints.in_tasks(4, task)

    def raising(kernel, *args):
        try:
            kernel(*args)
        except (IndexError, Refusal):
            return
        raise AssertionError

    ways = {
        "numbers": lambda: (numbers(x), numbers(x, 1.5, x, mode="sum")),
        "arrays": lambda: arrays(x),
        "errors": lambda: (raising(failing, x, 8), raising(failing, x, -1)),
        "threads": lambda: in_tasks(long),
        "errors_in_threads": lambda: raising(gather, x, picks, long),
    }
    watched = x, long, picks, x.dtype, settings.weights, Pair, Refusal, numbers, "sum", None, True

    def state(way, calls):
        for _ in range(calls):
            way()
        return resident_kib(), sys.getallocatedblocks(), sum(map(sys.getrefcount, watched))

    for name, way in ways.items():
        calls = int(os.environ["CALLS"]) // (10 if name == "errors_in_threads" else 1)
        state(way, 1000)
        before, after = state(way, 1000), state(way, calls)
        print(f"{name}:{after[0] - before[0]}:{after[1] - before[1]}:{after[2] - before[2]}")
"""
KERNELS = """
    def make(n):
        @hotloop.kernel
        def total(a, kind=("i4", "f4", "f8")[n % 3]):
            return (a.astype(kind) @ a.T.astype(kind)).sum(axis=1)

        return total

    def is_right(n):
        a = np.arange(40 * (5 + n % 2 * 200)).reshape(40, -1) % 3
        return np.array_equal(make(n)(a), make(n).py_func(a))
"""


@linux_only
def test_calls_leak_nothing(run_script):
    growths = run_script(MEASURING + CALLING, CALLS=CALLS, HOTLOOP_NUM_THREADS=2)
    print(*growths)
    assert len(growths) == 5
    for growth in growths:
        kib, objects, references = map(int, growth.split(":")[1:])
        assert kib < 256 and abs(objects) < 100 and abs(references) < 20, growth


@linux_only
def test_compiles_leave_little_behind(run_script, tmp_path):
    script = """
    import linecache

    def compile_and_drop(numbers):
        for n in numbers:
            text, names = f"def f(a):\\n    return (a[{n % 7}:] * {n}).sum()\\n", {}
            linecache.cache[f"f{n}"] = len(text), None, text.splitlines(True), f"f{n}"
            exec(compile(text, f"f{n}", "exec"), names)
            assert hotloop.kernel(names["f"])(np.ones(300)) == (300 - n % 7) * n
            del linecache.cache[f"f{n}"]
        return resident_kib()

    count = int(os.environ["COMPILES"])
    start = compile_and_drop(range(-10, 0))
    print(*(compile_and_drop(range(n, n + count // 2)) - start for n in (0, count // 2)))
    """
    growths = run_script(MEASURING + script, COMPILES=COMPILES, HOTLOOP_CACHE_DIR=tmp_path / "cold")
    print(*growths)
    assert int(growths[-1]) < min(4096 + 80 * COMPILES, 32 << 10)


@pytest.mark.parametrize("round", range(ROUNDS))
def test_threads_and_a_forking_pool_share_a_cold_cache(run_script, tmp_path, round):
    script = """
    import multiprocessing, warnings
    from concurrent.futures import ThreadPoolExecutor

    warnings.simplefilter("ignore", DeprecationWarning)  # about forking among threads
    with ThreadPoolExecutor(8) as threads:
        ours = threads.map(is_right, range(24))
        time.sleep(float(os.environ["DELAY"]))
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=2) as pool:
            theirs = pool.map(is_right, range(6), chunksize=1)
        print(all(ours), all(theirs))
    """
    cold = {"HOTLOOP_CACHE_DIR": tmp_path / "cold", "HOTLOOP_NUM_THREADS": 3}
    assert run_script(KERNELS + script, DELAY=round / 10, **cold) == ["True", "True"]
    check = "    print(all(map(is_right, range(6))), 'hotloop.compiler' in sys.modules)"
    assert run_script(KERNELS + check, **cold) == ["True", "False"]


def test_a_process_killed_while_it_writes_the_cache(start_script, run_script, tmp_path):
    """Each process has the system kill it part of the way through a file, and the next goes on
    from what is there."""
    script = """
    import resource, signal
    from hotloop.runtime import cache

    def store(key, value, store=cache.store, earlier=[]):
        earlier.append(key)
        if len(earlier) == int(os.environ.get("FATAL_WRITE", 0)):
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (30, 30))
        store(key, value)

    cache.store = store
    print(is_right(1), "hotloop.compiler" in sys.modules)
    """
    cold, deaths = {"HOTLOOP_CACHE_DIR": tmp_path / "cold"}, 0
    for fatal_write in (1, *[2] * 20) if IS_FULL else (1, 3, 3):
        with start_script(KERNELS + script, FATAL_WRITE=fatal_write, **cold) as process:
            output, errors = process.communicate()
        assert not errors and (process.returncode < 0 or output.startswith("True"))
        deaths += process.returncode < 0
    print(deaths)
    assert sum(file.stat().st_size == 30 for file in (tmp_path / "cold").iterdir()) == deaths >= 3
    assert run_script(KERNELS + script, **cold)[0] == "True"
    assert run_script(KERNELS + script, **cold) == ["True", "False"]
