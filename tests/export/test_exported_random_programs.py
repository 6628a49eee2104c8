"""Random programs on other architectures, against the undecorated function.

`HOTLOOP_TEST_EXAMPLES=100` makes a longer run.
"""

import os
import random

import numpy as np
import pytest
import random_slices
from callers import prototype, run_program
from harness import Expected, defined
from random_nests import PARAMETERS, Call, random_source

import hotloop

EXAMPLES = int(os.environ.get("HOTLOOP_TEST_EXAMPLES", "3"))
RESULT_TYPES = {"float *": "f4", "double *": "f8", "int64_t *": "i8", "int32_t *": "i4"}

pytestmark = pytest.mark.filterwarnings("ignore:nest raises")


def nests(rng):
    """Loops with fixed sizes."""
    source = random_source(rng)
    call = Call(
        rng, defined(source), rng.choice(("f4", "f8", "i4")), {"stride": rng.choice((1, 2))}
    )
    return source, PARAMETERS, call.arguments(), [call.arguments]


def slices(rng):
    """Stencils and pipelines with open sizes."""
    writer = random_slices.Writer(rng)
    spec = [f"n{axis}" for axis in range(writer.rank)]
    examples = [*(hotloop.ArraySpec(spec, "i8") for _ in "abc"), 5]
    makers = [random_slices.random_arguments(rng, writer.rank, "C") for _ in range(3)]
    return writer.source(), ("a", "b", "c", "steps"), examples, makers


@pytest.mark.parametrize("draw", [nests, slices])
@pytest.mark.parametrize("architecture", ["aarch64", "riscv64"])
def test_random_programs(architecture, draw, tmp_path, find_program):
    target = f"{architecture}-linux-gnu"
    compiler, qemu = find_program(f"{target}-gcc"), find_program(f"qemu-{architecture}")
    calls, checks = [], []
    for number in range(EXAMPLES):
        source, names, examples, makers = draw(random.Random(f"{architecture} {number}"))
        function = defined(source)
        exported = hotloop.kernel(function).export(
            tmp_path, *examples, target=target, name=f"f{number}"
        )
        kinds = {name: kind for name, kind in prototype(exported).items() if "result" in name}
        for make_arguments in makers:
            expected = Expected(function, make_arguments)
            if expected.error or not expected.is_exact:
                continue
            given = dict(zip(names, make_arguments(), strict=True))
            results = {name: np.zeros(1, RESULT_TYPES[kind]) for name, kind in kinds.items()}
            sizes = {f"n{axis}": size for axis, size in enumerate(given["a"].shape)}
            calls.append((exported, given | results | sizes))
            checks.append((source, [*results.values(), *given.values()], expected.values))
    assert calls
    run_program(calls, tmp_path, compiler, [qemu])
    for source, values, wanted in checks:
        for pair in zip(values, wanted, strict=True):
            np.testing.assert_array_equal(*pair, source)
