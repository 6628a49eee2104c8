"""Times several libraries on one problem, in turns, and checks their results."""

import time
import timeit
from typing import NamedTuple

import numpy as np

OURS = "hotloop"
JIT_WARM_UP_SECONDS = 0.08  # hotloop compiles again for a shape that has run hot
WARM_UP_SECONDS = 0.005
HOPELESS_FACTOR = 3  # a peer this much slower than another is not timed any further


class Contender(NamedTuple):
    """`statement` runs with `names` as local variables, so no wrapper's cost is timed."""

    library: str
    statement: str
    names: dict
    output: np.ndarray


def calling(library, function, *args):
    """A contender that calls `function(*args)` and leaves its result in the last argument."""
    names = {f"arg{position}": arg for position, arg in enumerate(args)}
    return Contender(library, f"f({', '.join(names)})", {"f": function, **names}, args[-1])


def race(contenders, expected, options, sample_seconds=0.02):
    """The best seconds per call of each library, over all its contenders."""
    timers = [_timer(contender) for contender in contenders]
    estimates = []
    for contender, timer in zip(contenders, timers, strict=True):
        _wait_for_idle_workers(options.threads)
        _check(contender, timer, expected)
        steady_seconds = JIT_WARM_UP_SECONDS if contender.library == OURS else WARM_UP_SECONDS
        estimates.append(_warm_up(timer, steady_seconds))

    entries = list(zip(contenders, timers, estimates, strict=True))
    limit = HOPELESS_FACTOR * min(s for contender, _, s in entries if contender.library != OURS)
    results = [(contender.library, s) for contender, _, s in entries]
    entries = [entry for entry in entries if entry[0].library == OURS or entry[2] <= limit]
    for _ in range(3 if options.quick else 9):
        for contender, timer, estimate in entries:
            _wait_for_idle_workers(options.threads)
            # Several samples in a turn: the first also wakes the workers and fills the caches.
            calls = max(1, round(sample_seconds / 4 / estimate))
            samples = timer.repeat(4 if estimate < sample_seconds else 1, calls)
            results.append((contender.library, min(samples) / calls))
    for contender, timer, _ in entries:
        if contender.library == OURS:  # by now it may run other code than at first
            _check(contender, timer, expected)
    return {name: min(s for library, s in results if library == name) for name, _ in results}


def _timer(contender):
    setup = "; ".join(f"{name} = _names[{name!r}]" for name in contender.names)
    return timeit.Timer(contender.statement, setup, globals={"_names": contender.names})


def _check(contender, timer, expected):
    contender.output[...] = 0
    timer.timeit(1)
    # Rounding stays far below this, and one wrong or missing term goes above it.
    dtype = contender.output.dtype
    tolerance = 256 * np.finfo(dtype).eps * np.abs(expected).max() if dtype.kind == "f" else 0
    error = np.abs(contender.output - expected).max()
    if not error <= tolerance:
        raise SystemExit(f"{contender.library} is wrong by {error:.3g} (allowed: {tolerance:.3g})")


def _warm_up(timer, steady_seconds):
    """Runs until no pause to compile has been seen for that long. Gives seconds per call."""
    best = steady = timer.timeit(1)
    for _ in range(1000):
        if steady >= steady_seconds and best < steady:
            break
        calls = max(1, round(0.001 / best))
        seconds = timer.timeit(calls)
        paused = seconds > 3 * calls * best + 0.01
        best, steady = min(best, seconds / calls), 0 if paused else steady + seconds
    return best


def _wait_for_idle_workers(threads):
    """Thread pools spin after a call, which would take cores from the next library."""
    window_seconds = 0.01  # a scheduler tick, which is how often other threads' time is counted
    for _ in range(100 if threads > 1 else 0):
        before = time.process_time()
        time.sleep(window_seconds)
        if time.process_time() - before < window_seconds / 10:
            return
