"""Vectors across iterations that each run a `while` loop, or another that data ends."""

import random
import textwrap

import numpy as np
import pytest
import random_divergent
from harness import Expected, compiling, defined, planned_by, threads
from random_divergent import arguments
from random_plans import random_plan
from test_random_nests import EXAMPLES, printing, seeded

import hotloop
from hotloop.lower import occupancy
from hotloop.schedule import divergence
from hotloop.schedule.search import schedule
from shrinking import drawn

ACROSS = {
    "iteration to a tolerance": "g = abs(x[0, i]) + 1\nwhile abs(g * g - 30) > 1e-3:\n"
    " g = (g + 30 / g) / 2\ny[0, i] = g",
    "escape": "s = x[0, i] / 9\nfor c in range(40):\n s = s * s + x[1, i] / 9\n if s > 2:\n"
    "  z[0, i] = c\n  break",
    "python integers": "p = i + 1\nwhile p != 1:\n p = 3 * p + 1 if p % 2 else p // 2\n"
    " z[0, i] += 1",
    "a count read from data": "s = scale\nfor c in range(k[0, i]):\n s *= x[0, i]\ny[0, i] = s",
    "binary search": "p, q = 0, x.shape[1]\nwhile p < q:\n c = (p + q) // 2\n"
    " if x[1, c] < x[0, i]:\n  p = c + 1\n else:\n  q = c\nz[0, i] = p",
    "a short table": "for c in range(12):\n if x[0, i] < x[1, c]:\n  count += 1\n  break",
    "down the columns": "for c in range(len(x)):\n if x[c, i] > 0:\n  z[0, i] = c\n  break",
    "a division that the exit avoids": "p = int(k[0, i])\nwhile True:\n if p == 0:\n  break\n"
    " y[0, i] += 1.5 / p\n p -= 1",
}
ONE_AT_A_TIME = {
    "a long table": "for c in range(x.shape[1]):\n if x[0, i] < x[1, c]:\n  count += 1\n  break",
    "trial division": "p = 2\nwhile p * p <= i:\n if i % p == 0:\n  z[0, i] = 1\n  break\n p += 1",
    "along a row": "for c in range(i, i + k[0, i]):\n z[0, i] += k[0, c - 12]",
}


def function_of(body):
    loop = f"count = 0\nfor i in range(x.shape[1]):\n{textwrap.indent(body, ' ')}\nreturn count"
    return defined("def f(x, k, y, z, scale, w):\n" + textwrap.indent(loop, " "))


@pytest.mark.parametrize("name", [*ACROSS, *ONE_AT_A_TIME])
def test_loops_that_data_ends(machine_shape, name):
    function = function_of((ACROSS | ONE_AT_A_TIME)[name])
    kernel = hotloop.kernel(function)
    for n in (203, 13):
        Expected(function, lambda n=n: arguments(3, n, "f8", 3), True).check(kernel)
    assert ("tile i" in kernel.source("plan", *arguments(3, 203, "f8", 3))) == (name in ACROSS)


def test_only_a_lane_that_is_still_in_the_loop_can_overflow():
    function = function_of("p = 1\nfor c in range(k[0, i]):\n p *= 2**15\nz[0, i] = p")
    x, k, *others = arguments(1, 100, "f8", 3)
    k %= 5
    Expected(function, lambda: (x, k, *map(np.copy, others))).check(hotloop.kernel(function))
    k[0, 77] = 5
    with pytest.raises(OverflowError):
        hotloop.kernel(function)(x, k, *others)


def test_a_few_long_loops_among_many_short(machine_shape):
    function = function_of(ACROSS["a count read from data"] + "\ncount += 1")

    def skewed():
        x, k, *others = arguments(1, 6000, "f8", 3)
        k[:] = 0
        k[0, ::97] = 300
        return x / 8, k, *others

    Expected(function, skewed, True).check(hotloop.kernel(function))


def test_a_flag_that_only_some_iterations_set(machine_shape):
    """The tile and the loop that stands in for it each need their own."""
    function = function_of(
        "p = int(k[0, i])\nif w > 3:\n continue\nif x[1, i] < 0:\n continue\n"
        "for c in range(p % 7):\n if x[0, i] < c:\n  break\n p += 1\n"
        "for c in range(w):\n y[0, i] = x[c % 2, i] - y[0, i]\nz[0, i] = p"
    )
    kernel = hotloop.kernel(function)
    Expected(function, lambda: arguments(3, 203, "f8", 3), True).check(kernel)
    assert "tile i" in kernel.source("plan", *arguments(3, 203, "f8", 3))


def divergent(rng):
    dtype, choices = rng.choice(("float32", "float64")), random.Random(rng.random())
    function = defined(drawn(random_divergent.Writer(rng).source(dtype)))
    scheduler = rng.choice((schedule, schedule, planned_by(lambda n: random_plan(choices, n))))
    with compiling(printing(scheduler), True), pytest.MonkeyPatch.context() as patch:
        patch.setattr(divergence, "_suits", lambda *_: True)
        if rng.random() < 0.5:  # it then gives up on vectors after each step
            patch.setattr(occupancy, "STEPS_PER_BLOCK", 1)
            patch.setattr(occupancy, "PAUSED_BLOCKS", 1)
            patch.setattr(occupancy, "MISPREDICTION_TURNS", -1000)
        kernel = hotloop.kernel(function)
        for n in (rng.randint(5, 16), rng.randint(40, 150)):
            shape = rng.randint(1, 6), n, dtype, rng.randint(1, 5)
            expected = Expected(function, lambda shape=shape: arguments(*shape), True)
            for count in (1, 3):
                with threads(count):
                    expected.check(kernel)


@seeded(EXAMPLES // 2)
def test_random_loops(machine_shape, seed):
    divergent(random.Random(f"{machine_shape.name} {seed}"))
