"""Threads, signals, forks and memory."""

import ctypes
import platform
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotloop

MATMUL = """
        @hotloop.kernel
        def matmul(a, b, c):
            for i in range(a.shape[0]):
                for j in range(b.shape[1]):
                    for k in range(a.shape[1]):
                        c[i, j] += a[i, k] * b[k, j]

        def is_right(m=300, k=300, n=300):
            c = np.zeros((m, n))
            matmul(np.ones((m, k)), np.ones((k, n)), c)
            return bool((c == k).all())

        @hotloop.kernel
        def wander(n):
            x = 0.5
            for i in range(n):
                x = 3.9 * x * (1 - x)
            return x
"""


@hotloop.kernel
def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def test_an_error_on_any_thread(four_threads):
    @hotloop.kernel
    def gather(x, index, y):
        for i in range(index.shape[0]):
            y[i] = x[index[i]]

    x, index, y = np.arange(10.0), np.arange(10**6) % 10, np.zeros(10**6)
    index[-1] = 10
    with pytest.raises(IndexError, match="10"):
        gather(x, index, y)
    index[-1] = 9
    gather(x, index, y)
    assert np.array_equal(y, index)


def test_concurrent_callers(four_threads):
    def is_right(seed):
        random = np.random.default_rng(seed)
        a, b = random.integers(-3, 4, (2, *[random.choice([3, 20, 200])] * 2)).astype("f8")
        c = np.zeros_like(a)
        matmul(a, b, c)
        return np.array_equal(c, a @ b)

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(is_right, range(300)))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="FE_UPWARD differs")
def test_workers_round_as_the_caller_does(four_threads):
    a, results = np.random.default_rng(0).random((400, 400)), np.zeros((3, 400, 400))
    matmul(a, a, results[0])
    set_rounding = ctypes.CDLL(None).fesetround
    set_rounding(0x800)
    try:
        matmul(a, a, results[1])
        hotloop.set_num_threads(1)
        matmul(a, a, results[2])
    finally:
        set_rounding(0)
    assert np.array_equal(results[1], results[2]) and not np.array_equal(results[0], results[1])


def test_thread_counts(run_script):
    script = "print(hotloop.get_num_threads())"
    assert run_script(script, HOTLOOP_NUM_THREADS=3, OMP_NUM_THREADS=5) == ["3"]
    assert run_script(script, HOTLOOP_NUM_THREADS="", OMP_NUM_THREADS="5,1") == ["5"]
    with pytest.raises(ValueError, match="threads"):
        hotloop.set_num_threads(0)


def test_a_small_thread_stack(run_script, tmp_path):
    script = """
        threading.stack_size(256 << 10)
        thread = threading.Thread(target=lambda: print(is_right(8, 512, 20000)))
        thread.start()
    """
    assert run_script(MATMUL + script, HOTLOOP_CACHE_DIR=tmp_path / "cold") == ["True"]


def test_fork(run_script):
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def fork():
            child = os.fork()
            if not child:
                os._exit(0 if is_right() and is_right(5, 5, 5) else 1)
            print(is_right(), os.waitpid(child, 0)[1])

        def keep_busy():
            while not done:
                is_right()

        is_right()
        fork()
        done = False
        busy, side = threading.Thread(target=keep_busy), threading.Thread(target=fork)
        busy.start(), side.start(), side.join()
        done = True
    """
    assert run_script(MATMUL + script, HOTLOOP_NUM_THREADS=3) == ["True", "0"] * 2


@pytest.mark.parametrize(
    "call", ["wander(10**15)", "matmul(*endless)", "count(wide)", "tall_sum(tall)"]
)
def test_ctrl_c(run_script, call):
    script = f"""
        import signal
        row = np.broadcast_to(1.0, (2000, 10**7))
        endless = row, row.T, np.zeros((2000, 2000))
        wide, tall = np.broadcast_to(1.0, 10**14), np.broadcast_to(np.ones(8), (10**14, 8))
        count = hotloop.kernel(lambda a: (a > 0).sum())
        tall_sum = hotloop.kernel(lambda a: a.sum(axis=0))
        wander(10**6), is_right()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # as Jupyter does for each cell
        for _ in range(2):  # the first may be spent compiling
            threading.Timer(0.7, os.kill, (os.getpid(), {signal.SIGINT})).start()
            try:
                {call}
            except KeyboardInterrupt:
                print("interrupted")
        print(is_right())
    """
    assert run_script(MATMUL + script, HOTLOOP_NUM_THREADS=3) == ["interrupted"] * 2 + ["True"]


def test_a_signal_handler_may_call_a_kernel(run_script):
    script = """
        import signal

        def handle(number, frame):
            if frame.f_code.co_name == "outer":
                c = np.zeros((300, 300))
                matmul(np.full((300, 300), 2.0), np.full((300, 300), 3.0), c)
                answers.append(bool((c == 1800).all()))

        def outer():
            matmul(a, a, c)

        answers, a, c = [], np.ones((2200, 2200)), np.zeros((2200, 2200))
        is_right()
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        outer(), outer()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(set(answers), bool((c == 4400).all()))
    """
    assert run_script(MATMUL + script, HOTLOOP_NUM_THREADS=2) == ["{True}", "True"]


def test_the_gil_is_released_and_exit_is_clean(run_script):
    script = """
        wander(1), is_right()
        threading.Thread(target=wander, args=(10**15,), daemon=True).start()
        time.sleep(0.05)
        print(is_right())
    """
    assert run_script(MATMUL + script, HOTLOOP_NUM_THREADS=3) == ["True"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_idle_process_never_wakes(run_script):
    script = """
        def switches():
            others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            files = [f"/proc/self/task/{task}/status" for task in sorted(others)]
            return [line for file in files for line in open(file) if "ctxt_switches" in line]

        is_right()
        for _ in range(100):
            before = switches()
            time.sleep(0.2)
            if switches() == before:
                print("quiet")
                break
    """
    assert run_script(MATMUL + script, HOTLOOP_NUM_THREADS=3) == ["quiet"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_given_back(run_script):
    script = """
        @hotloop.kernel
        def temporary(n, i):
            x = np.zeros(n)
            for j in range(n):
                x[j] = j
            x[i] = 0
            return x

        def work():
            for n in (4000, 100_000):
                for _ in range(20):
                    temporary(n, 0)
                    try:
                        temporary(n, n)
                    except IndexError:
                        pass
            is_right()

        def resident_mib(rounds):
            for _ in range(rounds):
                thread = threading.Thread(target=work)
                thread.start(), thread.join()
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20

        start = resident_mib(10)
        print(resident_mib(80) - start)
    """
    assert int(run_script(MATMUL + script)[0]) < 24


def test_kernels_work_in_exit_handlers(run_script):
    script = """
        import atexit

        atexit.register(lambda: print(wander(0), is_right(), wander(0)))
        wander(1)
    """
    assert run_script(MATMUL + script) == ["0.5", "True", "0.5"]
