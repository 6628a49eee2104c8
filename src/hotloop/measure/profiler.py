"""Runs calls through a second build of a kernel, which has the same plans and timers in them."""

from __future__ import annotations

import functools
import threading
import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop.captures import leaves
from hotloop.codegen.objects import object_code
from hotloop.measure.forecast import Forecast, forecast
from hotloop.measure.instrument import Instrumenter
from hotloop.measure.profile import Profile, summarise
from hotloop.measure.timers import Counter, Tally, Timers
from hotloop.report.inputs import is_table
from hotloop.runtime.compiled import Compiled
from hotloop.runtime.locking import lock
from hotloop.runtime.native import layouts
from hotloop.runtime.process import pointer, runtime
from hotloop.runtime.threads import get_num_threads
from hotloop.signature import SiteKey

if TYPE_CHECKING:
    from hotloop.kernel import Kernel

MAX_FORECASTS = 64  # different calls; a prediction takes far longer than most of them


class _Instrumented(Compiled):
    """Its counters are numbered in the order that its variants are met, so none of it is cached."""

    def __init__(self, profiler: Profiler, *args: Any) -> None:
        super().__init__(*args)
        self._profiler = profiler
        self.timers = Timers()
        self._resumed_ns = 0
        self._addresses: dict[str, int] = {}

    @functools.cached_property
    def _instrumenter(self) -> Instrumenter:
        return Instrumenter(self.compilation, self.timers)

    def _program(self) -> layouts.Program:
        program = super()._program()
        program.counters = pointer(self.timers.words)
        self._profiler.builds.append(self)
        return program

    def _main_code(self) -> int:
        return self._link(self.compilation.main_llvm(self._instrumenter.functions))

    def _variant_code(self, site: int, key: SiteKey) -> int:
        variant = self.compilation.variant(site, key)
        if variant.identity not in self._addresses:
            function = self._instrumenter.variant(site, variant)
            self._addresses[variant.identity] = self._link(variant.llvm(function))
        return self._addresses[variant.identity]

    def _load_variant(self, site: int, codes_address: int, is_exact: int) -> int:
        start_ns = time.perf_counter_ns()
        try:
            return super()._load_variant(site, codes_address, is_exact)
        finally:
            with lock:  # threads that waited at the same time lost that time only once
                start_ns, self._resumed_ns = max(start_ns, self._resumed_ns), time.perf_counter_ns()
                self.timers.words[0] += self._resumed_ns - start_ns
                self._profiler.paused_ns += self._resumed_ns - start_ns

    def _link(self, text: str) -> int:
        library = runtime().link(object_code(text, self._machine.target))
        return int(self._keep(library).address("hotloop_run"))


class Profiler:
    """Adds up the calls to one kernel. They run one at a time, so that each has every thread."""

    def __init__(self, kernel: Kernel) -> None:
        self.lock = threading.RLock()
        self.builds: list[_Instrumented] = []
        self.paused_ns = 0
        self._twin = kernel._twin()
        self._twin._dispatcher.build = functools.partial(_Instrumented, self)
        self._twin._dispatcher.attach()
        self._forecasts: dict[object, Forecast] = {}
        self._counts: dict[Forecast | None, int] = defaultdict(int)
        self._total_ns = 0

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self.lock:
            self._counts[self._prepare(args, kwargs)] += 1
            start_ns = time.perf_counter_ns() - self.paused_ns
            try:
                return self._twin(*args, **kwargs)
            finally:
                self._total_ns += time.perf_counter_ns() - self.paused_ns - start_ns

    def take(self, result: Any = None) -> Profile:
        """The profile of the calls since the last one was taken."""
        with self.lock:
            tallies: dict[Counter, Tally] = {}
            for build in self.builds:
                for counter, (seconds, starts) in build.timers.take():
                    before = tallies.get(counter, Tally())
                    tallies[counter] = Tally(before.seconds + seconds, before.starts + starts)
            inseparable = {name for build in self.builds for name in build.timers.inseparable}
            total = Tally(self._total_ns / 1e9, sum(self._counts.values()))
            counts, self._counts, self._total_ns = self._counts, defaultdict(int), 0
            return summarise(self._twin.py_func, total, tallies, counts, inseparable, result)

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Forecast | None:
        """Compiles before the clock starts, and predicts."""
        dispatcher = self._twin._dispatcher
        _, values, entry = dispatcher.resolve(*args, **kwargs)
        key = entry.compiled, get_num_threads(), tuple(map(_what_matters, leaves(values)))
        if key not in self._forecasts:
            if len(self._forecasts) == MAX_FORECASTS:
                if self._counts:
                    return None
                self._forecasts.clear()
            with lock:
                self._forecasts[key] = forecast(entry.compiled.compilation, values)
        return self._forecasts[key]


def _what_matters(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, value.strides, is_table(value) and value.tobytes()
    return int(value) if isinstance(value, int | np.integer | np.bool_) else None


def profile(profiler: Profiler, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Profile:
    with profiler.lock:
        try:
            return profiler.take(profiler.call(args, kwargs))
        except BaseException:
            profiler.take()
            raise
