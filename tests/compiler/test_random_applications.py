"""Random programs of the kinds that users write, under the scheduler's own plans.

Small calls are compared with the undecorated function. Calls large enough for threads, packing
and bands would take it minutes, so those are compared with its loops compiled in source order.
"""

import random

import numpy as np
import pytest
import random_convolutions
import random_motifs
from harness import Expected, compiling, defined, threads
from random_nests import LAYOUTS, laid_out, share_memory
from test_random_nests import EXAMPLES, printing, seeded

import hotloop
from hotloop import frontend
from hotloop.schedule.search import schedule
from shrinking import drawn

pytestmark = pytest.mark.filterwarnings("ignore:this .* has type u?int")

INTERPRETED_POINTS = 3000


def in_source_order(source):
    kernel = hotloop.kernel(defined(source.replace("program", "reference")), math="exact")
    translate = frontend.translate

    def call(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                frontend, "translate", lambda *a: translate(*a)._replace(keeps_order=True)
            )
            return kernel(*arguments)

    return call


def run(rng, writer):
    source = drawn(writer.source)
    print(writer.math, writer.narrow, writer.wide)
    function, generator = defined(source), np.random.default_rng(rng.getrandbits(32))
    kernel, reference = hotloop.kernel(function, math=writer.math), in_source_order(source)
    oddness, edge = rng.choice((0, 0, 0.15, 0.5)), rng.choice(("start", "end"))
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    layouts = {name: rng.choice(LAYOUTS) for name in names if rng.random() < oddness}
    if "D, G = G, D" in source:  # a variable keeps to one byte order
        layouts = {name: layout for name, layout in layouts.items() if layout != "swapped"}
    # Sharing memory lets values grow, which a sum that is regrouped would show.
    shared = rng.sample(names[:4], 2) if not writer.is_whole and rng.random() < 0.3 else ()
    offset = rng.choice((0, 0, 1, 5))
    for most_points in (INTERPRETED_POINTS, rng.choice((10**5, 10**6)), rng.choice((10**6, 10**7))):
        values = writer.values_for(generator, most_points)
        print({name: np.shape(value) or value for name, value in values.items()})
        print(layouts, shared, offset, edge)

        def arguments(values=values):
            arrays = {
                name: laid_out(value, layouts.get(name), edge)
                for name, value in values.items()
                if isinstance(value, np.ndarray)
            }
            if shared and {*shared} <= {*arrays} - {"labels"}:
                share_memory(arrays, *shared, offset, edge)
            return [*(values | arrays).values()]

        oracle = function if most_points == INTERPRETED_POINTS else reference
        expected = Expected(oracle, arguments, rounds_alike=True)
        with compiling(printing(schedule), hot_at_once=True):
            expected.check(kernel)
            with threads(rng.choice((1, 2, 3))):  # the second call gets code for its shape
                expected.check(kernel)


def motifs(rng):
    run(rng, random_motifs.Writer(rng))


def convolutions(rng):
    run(rng, random_convolutions.Writer(rng))


@seeded(EXAMPLES // 3)
def test_motifs(machine_shape, four_threads, seed):
    motifs(random.Random(f"{machine_shape.name} {seed}"))


@seeded(EXAMPLES // 5)
def test_convolutions(machine_shape, four_threads, seed):
    convolutions(random.Random(f"{machine_shape.name} {seed}"))
