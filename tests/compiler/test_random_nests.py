"""Random nests under many plans, against the undecorated function.

`HOTLOOP_TEST_EXAMPLES=500` makes a longer run, and tests/fuzz.py a run of any length.
"""

import os
import random

import numpy as np
import pytest
import random_slices
from harness import (
    Expected,
    compiling,
    defined,
    planned_by,
    scaled_schedule,
    threads,
    with_smaller_caches,
)
from random_nests import Call, random_layouts, random_source
from random_plans import random_plan, with_small_blocks

import hotloop
from hotloop.plan.tree import outline
from hotloop.schedule import tasks
from hotloop.schedule.search import schedule
from shrinking import drawn

pytestmark = pytest.mark.filterwarnings("ignore:this .* has type int16")

FLOATS = ("f4", "f8")
EXAMPLES = int(os.environ.get("HOTLOOP_TEST_EXAMPLES", "10"))


def seeded(examples):
    return pytest.mark.parametrize("seed", range(examples))


def printing(scheduler):
    def printed(*args):
        chosen = scheduler(*args)
        print(outline(chosen.plan))
        return chosen

    return printed


def run(rng, scheduler, calls, hot=False):
    """A fifth of the runs use exact math, whose every rounding must match."""
    function, is_exact = defined(drawn(random_source(rng))), rng.random() < 0.2
    dtype = rng.choice(FLOATS if is_exact else (*FLOATS, *FLOATS, "i2", "i4", "i8"))
    layouts = random_layouts(rng)
    with compiling(printing(scheduler), hot):
        kernel = hotloop.kernel(function, math="exact" if is_exact else "default")
        for call in [Call(rng, function, dtype, layouts, is_exact) for _ in range(calls)]:
            print(call)
            expected = Expected(function, call.arguments, is_exact)
            for count in (1, 2):  # with `hot`, the second call gets code for its shape
                with threads(count):
                    expected.check(kernel)


def own_plans(rng):
    run(rng, schedule, calls=1, hot=True)


def for_large_sizes(rng, trip_counts=(3, 100, 600, 600, 4000, 10**6)):
    choices, plans = random.Random(rng.random()), {}

    def scheduler(nest, key, machine):
        if nest not in plans:
            counts = [choices.choice(trip_counts) for _ in key.classes]
            large = scaled_schedule(nest, key, machine, counts, choices.choice((1, 256, 1024)))
            plans[nest] = large._replace(plan=with_small_blocks(choices, large.plan))
        return plans[nest]

    return scheduler


def large_plans(rng):
    run(rng, for_large_sizes(rng), calls=4)


def stencils(rng):
    writer = random_slices.Writer(rng)
    function, layout = defined(drawn(writer.source())), rng.choice("CCCF")
    longest = {1: 10**7, 2: 4000, 3: 400}[writer.rank]
    with compiling(printing(for_large_sizes(rng, [longest]))), threads(2):
        kernel = hotloop.kernel(function)
        for _ in range(3):
            Expected(function, random_slices.random_arguments(rng, writer.rank, layout)).check(
                kernel
            )


def legal_plans(rng):
    choices = random.Random(rng.random())
    run(rng, planned_by(lambda nest: random_plan(choices, nest)), calls=4)


def same_bits(rng):
    """With tiny caches and cheap tasks, small sums are blocked and threaded as large ones are."""
    function, divisor = defined(drawn(random_source(rng))), rng.choice((1, 256, 1024))
    call = Call(rng, function, rng.choice(FLOATS), random_layouts(rng), noisy=True)
    print(call)

    def scheduler(nest, key, machine):
        return schedule(nest, key, with_smaller_caches(machine, divisor))

    with compiling(printing(scheduler), hot_at_once=True), pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "TASK_CYCLES", rng.choice((10, tasks.TASK_CYCLES)))
        kernel = hotloop.kernel(function)
        with threads(1):
            first = Expected(kernel, call.arguments, rounds_alike=True)
        for count in (2, 7):
            with threads(count):
                first.check(kernel)


@seeded(EXAMPLES)
def test_neither_threads_nor_heat_change_the_bits(machine_shape, seed):
    same_bits(random.Random(f"{machine_shape.name} {seed}"))


@seeded(EXAMPLES)
def test_plans_for_the_real_sizes(machine_shape, seed):
    own_plans(random.Random(f"{machine_shape.name} {seed}"))


@seeded(EXAMPLES)
def test_plans_for_large_sizes(machine_shape, seed):
    large_plans(random.Random(f"{machine_shape.name} {seed}"))


@seeded(EXAMPLES)
def test_fused_and_time_tiled_stencils(machine_shape, seed):
    stencils(random.Random(f"{machine_shape.name} {seed}"))


@seeded(4 * EXAMPLES)
def test_random_legal_plans(seed):
    """These do not depend on the machine's shape."""
    legal_plans(random.Random(seed))


def test_a_loop_with_no_effect():
    @hotloop.kernel
    def idle(a):
        for i in range(len(a)):
            unused = a[i] + 1  # noqa: F841

    assert idle(np.ones(1000)) is None
