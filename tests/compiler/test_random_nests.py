"""Random nests under many plans, against the undecorated function.

`HOTLOOP_TEST_EXAMPLES=500` makes a longer run.
"""

import os
import random

from harness import Expected, compiling, defined, planned_by, scaled_schedule, threads
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st
from random_nests import Call, random_layouts, random_source
from random_plans import random_plan

import hotloop
from hotloop.plan.tree import outline
from hotloop.schedule.search import schedule

EXAMPLES = int(os.environ.get("HOTLOOP_TEST_EXAMPLES", "10"))


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.explicit, Phase.generate],  # a smaller seed is no simpler
        suppress_health_check=list(HealthCheck),
    )


def run(rng, scheduler, calls, hot=False, source=None):
    written = random_source(rng)
    function = defined(source or written)
    note(source or written)
    dtype, layouts = rng.choice(("f4", "f4", "f8", "f8", "i2", "i4", "i8")), random_layouts(rng)

    def noted(*args):
        chosen = scheduler(*args)
        note(outline(chosen.plan))
        return chosen

    with compiling(noted, hot):
        kernel = hotloop.kernel(function)
        for call in [Call(rng, function, dtype, layouts) for _ in range(calls)]:
            note(repr(call))
            expected = Expected(function, call.arguments)
            for count in (1, 2):  # with `hot`, the second call gets code for its shape
                with threads(count):
                    expected.check(kernel)


def own_plans(rng, source=None):
    run(rng, schedule, calls=1, hot=True, source=source)


def large_plans(rng, source=None):
    choices, plans = random.Random(rng.random()), {}

    def scheduler(nest, key, machine):
        if nest not in plans:
            counts = [choices.choice((3, 100, 600, 600, 4000, 10**6)) for _ in key.classes]
            plans[nest] = scaled_schedule(
                nest, key, machine, counts, choices.choice((1, 256, 1024))
            )
        return plans[nest]

    run(rng, scheduler, calls=4, source=source)


def legal_plans(rng, source=None):
    choices = random.Random(rng.random())
    run(rng, planned_by(lambda nest: random_plan(choices, nest)), calls=4, source=source)


@seeded(EXAMPLES)
@given(seed=st.integers(0, 2**32))
def test_plans_for_the_real_sizes(machine_shape, seed):
    own_plans(random.Random(f"{machine_shape.name} {seed}"))


@seeded(EXAMPLES)
@given(seed=st.integers(0, 2**32))
def test_plans_for_large_sizes(machine_shape, seed):
    large_plans(random.Random(f"{machine_shape.name} {seed}"))


@seeded(4 * EXAMPLES)
@given(seed=st.integers(0, 2**32))
def test_random_legal_plans(seed):
    """These do not depend on the machine's shape."""
    legal_plans(random.Random(seed))
