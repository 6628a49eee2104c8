"""Random time loops and pipelines in many small blocks, against the undecorated function.

`HOTLOOP_TEST_EXAMPLES=500` makes a longer run.
"""

import dataclasses
import os
import random

import numpy as np
import pytest
import random_stencils
from harness import Expected, compiling, defined, scaled_schedule, threads

import hotloop
from guarded import guarded
from hotloop.plan import tree
from hotloop.schedule import pipelines, search, skewing, tasks

ROUNDS = -(-int(os.environ.get("HOTLOOP_TEST_EXAMPLES", "10")) // 10)
SIDES = {1: (700, 1000), 2: (33, 48), 3: (14, 18)}
LARGE_SIDE = {1: 10**8, 2: 6000, 3: 500}
STEP_COUNTS = {1: (7, 18, 37), 2: (5, 6, 11), 3: (4, 5, 7)}
# Thresholds that only large arrays would pass.
LOWERED = [
    (tasks, "TASK_CYCLES", 10),
    (tasks, "THREADING_CYCLES", 25),
    (pipelines, "SHORTEST_ROW_BYTES", 32),
    (pipelines, "ROWS_PER_HALO_ROW", 1),
    (skewing, "MOST_RELOADED", 10),
]


def with_tiny_caches(machine):
    sizes = zip((*machine.caches[:2], machine.caches[-1]), (256, 2048, 2**16), strict=True)
    return machine._replace(caches=tuple(cache._replace(size_bytes=n) for cache, n in sizes))


def shrunk(plan, rng):
    """A band is right whatever the size of its blocks."""
    if type(plan) is tuple:
        return tuple(shrunk(part, rng) for part in plan)
    if not isinstance(plan, tree.Plan):
        return plan
    parts = {f.name: shrunk(getattr(plan, f.name), rng) for f in dataclasses.fields(plan)}
    if isinstance(plan, tree.Band):
        sizes = (min(slab.largest, rng.choice((1, 3, 4, 7))) for slab in plan.slabs)
        parts["slabs"] = tuple(
            s._replace(largest=n) for s, n in zip(plan.slabs, sizes, strict=True)
        )
    return dataclasses.replace(plan, **parts)


def laid_out(values, layout, edge):
    array = guarded(np.asfortranarray(values) if layout == "F" else values, edge)
    return array[::-1] if layout == "reversed" else array


def run(rng, program, step_counts=()):
    """Checks the program, and returns whether a band cut its arrays into three blocks or more."""
    print(program.source)
    function, seed, bands = defined(program.source), rng.getrandbits(32), []
    shape = tuple(rng.randint(*SIDES[program.rank]) for _ in range(program.rank))
    dtype = "f8" if program.has_sums else rng.choice(("f4", "f8"))
    edge, pretends = rng.choice(("start", "end")), rng.random() < 0.35
    layouts = rng.choice([["C"] * program.arrays] * 4 + [["F"] * program.arrays, None])
    layouts = layouts or rng.choices(("C", "F", "reversed"), k=program.arrays)
    if pretends and rng.random() < 0.3:  # the halos then reach across the whole array
        shape = tuple(rng.choice((side, program.least_side + rng.randrange(3))) for side in shape)
    shrinks = pretends or rng.random() < 0.5

    def scheduler(nest, key, machine):
        if pretends:
            trip_counts = [LARGE_SIDE[program.rank]] * len(key.classes)
            chosen = scaled_schedule(nest, key, machine, trip_counts, cache_divisor=1)
        else:
            chosen = search.schedule(nest, key, with_tiny_caches(machine))
        plan = shrunk(chosen.plan, random.Random(seed)) if shrinks else chosen.plan
        print(tree.outline(plan))
        bands.extend(node for node in tree.nodes(plan) if isinstance(node, tree.Band))
        return chosen._replace(plan=plan)

    def arguments(*steps):
        values = np.random.default_rng(seed).uniform(-3, 3, (program.arrays, *shape)).astype(dtype)
        values = values.round() if program.has_sums else values
        return [*(laid_out(v, each, edge) for v, each in zip(values, layouts, strict=True)), *steps]

    with compiling(scheduler, hot_at_once=True), pytest.MonkeyPatch.context() as patch:
        for module, name, value in () if pretends else LOWERED:
            patch.setattr(module, name, value)
        kernel = hotloop.kernel(function)
        for steps in [(count,) for count in step_counts] or [()]:
            print(shape, dtype, steps)
            expected = Expected(function, lambda steps=steps: arguments(*steps), rounds_alike=True)
            for count in (2, 1, 2):  # the later calls get code for their shape
                with threads(count):
                    expected.check(kernel)
    return any(3 * slab.largest <= max(shape) for band in bands for slab in band.slabs)


@pytest.mark.parametrize("scheme", random_stencils.SCHEMES)
def test_time_loops(scheme):
    banded = []
    for number, rank in enumerate((1, 2, 2, 3) * ROUNDS):
        rng = random.Random(f"{scheme} {number}")
        step_counts = rng.choice(STEP_COUNTS[rank]), rng.choice((0, 1, 2, 3))
        banded.append(run(rng, random_stencils.time_loop(rng, scheme, rank), step_counts))
    assert any(banded)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pipelines(rank):
    rngs = [random.Random(f"{rank} {number}") for number in range(8 * ROUNDS)]
    banded = [run(rng, random_stencils.pipeline(rng, rank)) for rng in rngs]
    assert any(banded)


def products_on_both_sides(a, x):
    return x @ a, a @ x


def mean_of_a_ring(a, x):
    is_inside = (a > 1) & (a < 5)
    return (a + x)[is_inside].mean()


@pytest.mark.parametrize("function", [products_on_both_sides, mean_of_a_ring])
def test_sums_share_one_pass_over_a_large_array(function):
    a = np.random.default_rng(0).integers(0, 8, (2500, 2500)).astype("f8")
    with compiling() as variants:
        np.testing.assert_array_equal(hotloop.kernel(function)(a, a[7].copy()), function(a, a[7]))
    plans = [variant.schedule.plan for variant in variants]
    assert any(isinstance(node, tree.Band) for plan in plans for node in tree.nodes(plan))
