"""Times several libraries on one problem, in turns, and checks their results."""

import time
import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

OURS = "hotloop"
JIT_WARM_UP_SECONDS = 0.08  # hotloop compiles again for a shape that has run hot
WARM_UP_SECONDS = 0.005
SLOW_SECONDS = 2  # a call this long varies little, so two are enough
HOPELESS_FACTOR = 3  # a peer this much slower than another is not timed any further


class Contender(NamedTuple):
    """`statement` runs with `names` as local variables, so no wrapper's cost is timed."""

    library: str
    statement: str
    names: dict
    output: np.ndarray | None  # None if the statement's value is the result, as a PyTorch image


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


class Run(NamedTuple):
    """A call that is long enough to time alone. `reset` restores its inputs, and is not timed."""

    library: str
    call: Callable[[], np.ndarray]
    reset: Callable[[], None] = lambda: None

    @property
    def is_ours(self):
        return self.library.startswith(OURS)


def in_place(library, function, args, arrays, initial, result=0):
    """A run of `function(*args, *arrays)` from the `initial` values to `arrays[result]`."""

    def call():
        function(*args, *arrays)
        return arrays[result]

    return Run(library, call, lambda: restore(arrays, initial))


def restore(arrays, initial):
    for array, values in zip(arrays, initial, strict=True):
        array[...] = values


def race_runs(runs, options, magnitude=0):
    """The best seconds of each library. All must give what the first, a peer, gives.

    Results that are small differences are only as exact as the `magnitude` of their terms.
    """
    expected, best = None, [np.inf] * len(runs)
    spent = [0.0] * len(runs)
    least_rounds, enough_seconds = (3, 0.1) if options.quick else (6, 0.5)
    for turn in range(10 * least_rounds):
        limit = HOPELESS_FACTOR * min(
            s for run, s in zip(runs, best, strict=True) if not run.is_ours
        )
        for number, run in enumerate(runs):
            is_hopeless = turn >= 2 and not run.is_ours and best[number] > limit
            is_slow = turn >= 2 and best[number] > SLOW_SECONDS
            if is_hopeless or is_slow or (turn >= least_rounds and spent[number] >= enough_seconds):
                continue
            _wait_for_idle_workers(options.threads)
            run.reset()
            start = time.perf_counter()
            output = run.call()
            seconds = time.perf_counter() - start
            best[number] = min(best[number], seconds)
            spent[number] += max(best[number], 0.01) if turn else 0  # the first may compile
            if expected is None:
                expected = np.array(output)
            elif turn == 0 or (turn == least_rounds - 1 and run.is_ours):
                _compare(run.library, np.asarray(output), expected, magnitude)
            del output
    results = [(run.library, s) for run, s in zip(runs, best, strict=True)]
    return dict(sorted(results, key=lambda result: -result[1]))


def best_in_turns(functions, turns):
    """The best seconds per call of each function."""
    timers = [timeit.Timer(function) for function in functions]
    counts = [max(1, round(0.002 / _warm_up(timer, WARM_UP_SECONDS))) for timer in timers]
    pairs = list(zip(timers, counts, strict=True))
    samples = [[timer.timeit(count) / count for timer, count in pairs] for _ in range(turns)]
    return [min(column) for column in zip(*samples, strict=True)]


def _timer(contender):
    setup = "; ".join(f"{name} = _names[{name!r}]" for name in contender.names)
    return timeit.Timer(contender.statement, setup, globals={"_names": contender.names})


def _check(contender, timer, expected):
    if contender.output is None:
        result = eval(contender.statement, dict(contender.names)).permute(0, 2, 3, 1).numpy()
        return _compare(contender.library, result, expected)
    contender.output[...] = 0
    timer.timeit(1)
    _compare(contender.library, contender.output, expected)


def _compare(library, output, expected, magnitude=0):
    # Rounding stays far below this, and one wrong or missing term goes above it.
    dtype = output.dtype
    magnitude = max(magnitude, np.abs(expected).max())
    tolerance = 256 * np.finfo(dtype).eps * magnitude if dtype.kind in "fc" else 0
    error = np.abs(output - expected).max()
    if not error <= tolerance:
        raise SystemExit(f"{library} is wrong by {error:.3g} (allowed: {tolerance:.3g})")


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
