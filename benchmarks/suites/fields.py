"""Kernels from many fields, beside NumPy and the best of three ways to run them under Numba."""

import subprocess
import sys
import timeit
import warnings
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType

import numba
import numpy as np

import hotloop
from benchmarks.fields import FIELDS, cases, idioms
from benchmarks.fields.inputs import Inputs
from benchmarks.harness import Result
from benchmarks.peers import rebound
from benchmarks.timing import (
    HOPELESS_FACTOR,
    JIT_WARM_UP_SECONDS,
    OURS,
    _wait_for_idle_workers,
    _warm_up,
)

NUMBA_OPTIONS = {
    "Numba": {},
    "fastmath": {"fastmath": True, "error_model": "numpy"},
    "parallel": {"fastmath": True, "error_model": "numpy", "parallel": True},
}
SAMPLE_SECONDS = 0.001
BUSY_SAMPLE_SECONDS = 0.03  # several of the operating system's time slices


def in_form(form, options, is_busy=False, fields=FIELDS):
    for function, args in cases(Inputs(form, options.seed), fields):
        has_form = form != "transposed" or any(np.ndim(arg) > 1 for arg in args)
        if has_form and options.case in function.__name__:
            calls = checked_calls(function, args)
            yield Result(function.__name__, "", _race(calls, options, is_busy))


def common_idioms(options):
    yield from in_form("usual", options, fields=(idioms,))


def beside_a_busy_process(options):
    with _busy_process():
        yield from in_form("usual", options, is_busy=True)


def checked_calls(function, args):
    """A call for each library that accepts the function and gets the first peer's result."""
    versions = {"NumPy": function} if hasattr(function, "is_whole_array") else {}
    for library in NUMBA_OPTIONS:
        can_thread = "NumPy" in versions or "prange" in function.__code__.co_names
        if library != "parallel" or can_thread:
            versions[library] = _under_numba(function, library)
    calls, expected = {}, None
    for library, version in {**versions, OURS: hotloop.kernel(function)}.items():
        try:
            with warnings.catch_warnings(action="ignore", category=numba.NumbaWarning):
                result = version(*args)
        except (numba.NumbaError, AssertionError):  # Numba lacks something that it uses
            continue
        expected = result if expected is None else expected
        if _agrees(result, expected, args):
            calls[library] = partial(version, *args)
        elif library == OURS:
            raise SystemExit(f"{OURS} is wrong on {function.__name__}")
    return calls if len(calls) > 1 else {"Python": partial(function, *args), **calls}


@cache
def _under_numba(function, library, is_helper=False):
    names = {"prange": numba.prange}
    for name in function.__code__.co_names:
        if isinstance(helper := function.__globals__.get(name), FunctionType):
            names[name] = _under_numba(helper, library, is_helper=True)
    copy = rebound(function, **names)
    copy.__qualname__ += f"_{library}"  # Numba's cache ignores the options
    options = NUMBA_OPTIONS[library] | ({"parallel": False} if is_helper else {})
    return numba.njit(copy, cache=True, **options)


def _agrees(result, expected, args):
    """Numba computes in float64 where NumPy keeps to float32, which moves some thresholds."""
    if isinstance(expected, tuple):
        return all(_agrees(*pair, args) for pair in zip(result, expected, strict=True))
    is_single = any(np.result_type(value).char in "fF" for value in (*args, expected))
    tolerance = 2e-2 if is_single or np.result_type(expected) == np.uint8 else 1e-7
    return hotloop.compare(np.asarray(expected) * 1.0, np.asarray(result) * 1.0).l2_rel <= tolerance


def _race(calls, options, is_busy):
    timers = {library: timeit.Timer(call) for library, call in calls.items()}
    estimates = {library: timer.timeit(1) for library, timer in timers.items() if library != OURS}
    estimates[OURS] = _warm_up(timers[OURS], JIT_WARM_UP_SECONDS / 2)
    best = dict.fromkeys(timers, np.inf)
    for turn in range(2 if options.quick else 5):
        fastest_peer = min(seconds for library, seconds in best.items() if library != OURS)
        for library, timer in timers.items():
            if turn and library != OURS and best[library] > HOPELESS_FACTOR * fastest_peer:
                continue
            if library in (OURS, "parallel"):
                _wait_for_idle_workers(options.threads)
            # A short sample would find a moment when the busy process is not in the way.
            seconds = BUSY_SAMPLE_SECONDS if is_busy else SAMPLE_SECONDS
            count = max(1, round(seconds / min(estimates[library], best[library])))
            samples = timer.repeat(1 if count * estimates[library] > 0.01 else 4, count)
            best[library] = min(best[library], min(samples) / count)
    return best


@contextmanager
def _busy_process():
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10000))"
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            yield
        finally:
            process.kill()
