"""Runs kernels under plans of a test's choosing, against the undecorated function."""

import contextlib
import functools
import hashlib
import linecache

import numpy as np
import pytest

import hotloop
from hotloop import compiler
from hotloop.runtime import cache, compiled
from hotloop.schedule.search import Schedule, schedule
from hotloop.signature import size_class

EXACT_BELOW = {"float32": 2**18, "float64": 2**44}  # with room for partial sums in any order


def defined(source):
    """The one function that `source` defines."""
    file = f"nest_{hashlib.sha256(source.encode()).hexdigest()[:12]}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"np": np, "__name__": "nests"}
    exec(compile(source, file, "exec"), namespace)
    return namespace[source.split("(")[0].split()[-1]]


@contextlib.contextmanager
def threads(count):
    previous = hotloop.get_num_threads()
    hotloop.set_num_threads(count)
    try:
        yield
    finally:
        hotloop.set_num_threads(previous)


@contextlib.contextmanager
def compiling(scheduler=schedule, hot_at_once=False):
    """Compiles afresh, with `scheduler` choosing the plans. Yields the variants made."""
    variants, make = [], compiler.Compilation.variant

    def recorded(*args):
        variants.append(make(*args))
        return variants[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "fetch", lambda key, make: make())
        patch.setattr(compiler.Compilation, "variant", recorded)
        patch.setattr(compiler, "schedule", scheduler)
        patch.setattr(compiled, "FIRST_HOT_NS", 1 if hot_at_once else 10**15)
        patch.setattr(compiled, "COSTLY_COMPILE_FACTOR", 1)
        yield variants


def planned_by(make_plan):
    """A scheduler that gives each nest one plan, whatever its sizes."""
    plan_of = functools.cache(make_plan)
    return lambda nest, key, machine: Schedule(plan_of(nest), {})


def has_fallen_back(variants):
    return any(variant.site.is_fallback for variant in variants)


def _values(result, arguments):
    results = result if isinstance(result, tuple) else (result,)
    return [np.asarray(value) for value in (*results, *arguments) if value is not None]


class Expected:
    """What the undecorated function does to the arguments that `make_arguments` gives."""

    def __init__(self, function, make_arguments, rounds_alike=False):
        self.rounds_alike = rounds_alike
        self.make_arguments = make_arguments
        self.error = None
        arguments = make_arguments()
        try:
            with np.errstate(all="ignore"):
                self.values = _values(function(*arguments), arguments)
        except (IndexError, ZeroDivisionError, OverflowError):
            # Where several exceptions are possible, a kernel may raise any of them.
            self.error = (IndexError, ZeroDivisionError, OverflowError)

    @functools.cached_property
    def is_exact(self):
        floats = [value for value in self.values if value.dtype.kind == "f"]
        return not any(
            (np.isfinite(v) & (abs(v) > EXACT_BELOW[v.dtype.name])).any() for v in floats
        )

    def check(self, kernel):
        arguments = self.make_arguments()
        if self.error:
            with pytest.raises(self.error):
                kernel(*arguments)
            return
        values = _values(kernel(*arguments), arguments)
        for position, pair in enumerate(zip(values, self.values, strict=True)):
            if self.rounds_alike or self.is_exact:
                np.testing.assert_array_equal(*pair, f"value {position}")


def scaled_schedule(nest, key, machine, trip_counts, cache_divisor):
    """The plan for other sizes, which must be right for any. With tiny caches, its blocks fit in
    small arrays."""
    pretended = key._replace(classes=tuple(map(size_class, trip_counts)), exact=None)
    return schedule(nest, pretended, with_smaller_caches(machine, cache_divisor))


def with_smaller_caches(machine, divisor):
    caches = [c._replace(size_bytes=c.size_bytes // divisor) for c in machine.caches]
    return machine._replace(caches=tuple(caches))
