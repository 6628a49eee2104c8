"""Times the model's best few plans on copies of the arguments, and remembers the fastest."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
import time
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from hotloop import tuned
from hotloop.compiler import Compilation, Variant
from hotloop.errors import InternalError
from hotloop.measure.check import Checker
from hotloop.measure.copies import Call, snapshot
from hotloop.measure.redone import carried_storage
from hotloop.progress import progress_bar
from hotloop.report.spelling import Names
from hotloop.report.tables import Table
from hotloop.report.text import aligned
from hotloop.report.wording import duration
from hotloop.runtime.compiled import Compiled
from hotloop.runtime.locking import lock
from hotloop.runtime.threads import get_num_threads
from hotloop.schedule.alternatives import Decisions, alternatives, decisions, is_threaded
from hotloop.signature import SiteKey

if TYPE_CHECKING:
    from hotloop.kernel import Kernel

MAX_PLANS = 12  # for each nest
ALWAYS_THREADED_SECONDS = 1e-3  # a longer call loses to one thread only on a busy machine
LEAST_GAIN = 1.03  # less could be noise, and is not worth other bits in a sum
TURN_SECONDS = 0.004
WARM_UP_SECONDS = 0.002  # long enough for a small shape to get code of its own
TURNS, FINAL_TURNS = 3, 9

Candidate = tuple[Variant, Decisions]


class Trial(NamedTuple):
    """`seconds` is for the whole call, as it would be had the untuned plan kept its first speed."""

    line: int
    plan: str
    seconds: float
    is_chosen: bool


@dataclass(frozen=True)
class Tuning:
    name: str
    untuned_seconds: float
    tuned_seconds: float
    trials: tuple[Trial, ...]
    untried: int  # plans for which the budget left no time
    path: Path | None  # where the choice is remembered, unless the model's own plans won

    @property
    def speedup(self) -> float:
        return self.untuned_seconds / self.tuned_seconds

    def __str__(self) -> str:
        verdict = f"the model's plan is the fastest, at {duration(self.untuned_seconds)}"
        if not self.trials:
            verdict = f"{duration(self.untuned_seconds)}; no other plan was tried"
        elif self.path:
            verdict = (
                f"{duration(self.untuned_seconds)} became {duration(self.tuned_seconds)}, "
                f"{self.speedup:.2f} times as fast; remembered in {self.path}"
            )
        lines = [f"{self.name}: {verdict}"]
        rows = [
            ["*" * trial.is_chosen, str(trial.line), duration(trial.seconds), trial.plan]
            for trial in self.trials
        ]
        if rows:
            lines += aligned(Table(["", "line", "time", "plan"], rows, (1, 2)))
        if self.untried:
            lines.append(f"{self.untried} more would be tried with a larger budget_seconds.")
        return "\n".join(lines)

    __repr__ = __str__


class _Contender:
    """The kernel with given choices, whatever is remembered."""

    def __init__(self, kernel: Kernel, base: Compilation, choices: tuned.Choices) -> None:
        self.choices = choices
        self.variants: dict[tuned.Loops, Variant] = {}  # those that its calls reached
        self.kernel = kernel._twin()
        compilation = copy.copy(base)
        compilation.choices = choices
        self.kernel._dispatcher.build = functools.partial(_Trial, compilation, self.variants)
        self.kernel._dispatcher.attach()


class _Trial(Compiled):
    def __init__(
        self, compilation: Compilation, reached: dict[tuned.Loops, Variant], *args: Any
    ) -> None:
        self._shared, self._reached = compilation, reached
        super().__init__(*args)
        self.choices = compilation.choices

    @functools.cached_property
    def compilation(self) -> Compilation:
        """Dispatch tries other signatures on its way to the call's own."""
        if self._inputs[1] == self._shared.signature:
            return self._shared
        return Compilation(*self._inputs, self._machine, {})

    def _variant_code(self, site: int, key: SiteKey) -> int:
        variant = self.compilation.variant(site, key)
        if not variant.site.is_fallback:
            self._reached.setdefault(variant.loops, variant)
        return super()._variant_code(site, key)


def tune(
    kernel: Kernel,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    budget_seconds: float,
    progress: bool | None,
) -> Tuning:
    if not budget_seconds > 0:
        raise ValueError(f"budget_seconds must be above 0, not {budget_seconds!r}")
    deadline = time.perf_counter() + budget_seconds
    checker = Checker(kernel, args, kwargs)
    base = checker.compilation
    untuned = best = _Contender(kernel, base, {})
    expected = checker.run(untuned.kernel)
    if expected.error:
        raise expected.error
    tried: list[tuple[Variant, Decisions, float]] = []
    with checker.call.copied() as arguments, contextlib.ExitStack() as stack:
        race = _Race(checker.call, arguments, base)
        race.warm_up(untuned)
        untuned_seconds = min(race.seconds([untuned], TURNS, deadline)[0])
        best_seconds, longest_trial = untuned_seconds, 0.0
        may_unthread = get_num_threads() > 1 and untuned_seconds < ALWAYS_THREADED_SECONDS
        queue = _candidates(untuned.variants, may_unthread)
        show = stack.enter_context(progress_bar(f"tuning {kernel.__name__}", len(queue), progress))
        for variant, plan in queue:
            start = time.perf_counter()
            if start + longest_trial > deadline:
                break
            rival = _Contender(kernel, base, best.choices | {variant.loops: plan})
            race.restore()
            if not (difference := checker.between(untuned.kernel, expected, rival.kernel)):
                raise InternalError(f"two plans disagree: {', '.join(plan)}\n{difference}")
            ratio = race.ratio(rival, best, deadline)
            tried.append((variant, plan, best_seconds * ratio))
            if ratio * LEAST_GAIN < 1:
                best, best_seconds = rival, best_seconds * ratio
            show(len(tried))
            longest_trial = max(longest_trial, time.perf_counter() - start)
    # A nest that was not tried keeps what an earlier, longer run may have found.
    choices = {variant.loops: best.choices.get(variant.loops, ()) for variant, _, _ in tried}
    path = tuned.remember(kernel.py_func, base.signature, base.math, base.machine, choices)
    names = Names([base.file])
    trials = tuple(
        Trial(
            _line(variant), names(", ".join(plan)), seconds, best.choices.get(variant.loops) == plan
        )
        for variant, plan, seconds in tried
    )
    untried = len(queue) - len(tried)
    return Tuning(
        kernel.__name__,
        untuned_seconds,
        best_seconds,
        trials,
        untried,
        path if best.choices else None,
    )


def _line(variant: Variant) -> int:
    at = variant.site.region.at
    return at.line if at else 0


def _candidates(variants: dict[tuned.Loops, Variant], may_unthread: bool) -> list[Candidate]:
    """Each nest's second best, then each one's third best, and so on."""
    by_nest = []
    with lock:
        for variant in variants.values():
            plans = alternatives(variant.nest, variant.key, variant.compilation.machine)
            keeps_threads = is_threaded(next(plans)) and not may_unthread
            others = (plan for plan in plans if is_threaded(plan) or not keeps_threads)
            by_nest.append([(variant, decisions(plan)) for plan in islice(others, MAX_PLANS - 1)])
    return [each for rank in zip_longest(*by_nest) for each in rank if each]


class _Race:
    """Times contenders in turns, so that a busy spell on the machine slows them alike."""

    def __init__(self, call: Call, arguments: dict[str, Any], compilation: Compilation) -> None:
        self._args, self._kwargs = call.bound(arguments)
        arrays, written = call.arrays(arguments), compilation.interface.written
        self.restore = snapshot(array for n, (_, array) in enumerate(arrays) if n in written)
        # Putting outputs back disturbs the caches, so it is done only if the kernel reads them.
        program = compilation.program
        self._is_repeatable = not (program.functions or carried_storage(program.main.body))

    def warm_up(self, contender: _Contender) -> None:
        self._turn(contender, WARM_UP_SECONDS)

    def ratio(self, rival: _Contender, best: _Contender, deadline: float) -> float:
        """The rival's time over the other's. One that seems faster must prove it again, both at
        its best and in most turns."""
        self.warm_up(rival)
        ours, theirs = self.seconds([rival, best], TURNS, deadline)
        if min(ours) * LEAST_GAIN >= min(theirs):
            return min(ours) / min(theirs)
        ours, theirs = self.seconds([best, rival], FINAL_TURNS, deadline)[::-1]
        return max(min(ours) / min(theirs), median(map(operator.truediv, ours, theirs)))

    def seconds(
        self, contenders: list[_Contender], turns: int, deadline: float
    ) -> list[tuple[float, ...]]:
        """For each contender, its time in each turn."""
        times = []
        for _ in range(turns):
            times.append([self._turn(each, TURN_SECONDS) for each in contenders])
            if time.perf_counter() > deadline:
                break
        return list(zip(*times, strict=True))

    def _turn(self, contender: _Contender, seconds: float) -> float:
        kernel, args, kwargs, clock = contender.kernel, self._args, self._kwargs, time.perf_counter
        samples: list[float] = []
        spent = 0.0
        while spent < seconds:
            before = clock()
            if not self._is_repeatable:
                self.restore()
            start = clock()
            kernel(*args, **kwargs)
            end = clock()
            samples.append(end - start)
            spent += end - before
        return median(samples)
