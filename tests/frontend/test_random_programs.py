"""Seeded random programs that mix control flow, rebinding, views and overlapping assignments.

`HOTLOOP_FUZZ_SEEDS=100:600` runs those seeds in place of the usual few.
"""

import linecache
import os
import random
import runpy
import tempfile
from pathlib import Path

import pytest
import typed_programs
from differential import agree, assert_same, sample

import hotloop
from shrinking import drawn

NUMBERS, VECTORS = ("x", "y", "z"), ("u", "v", "w")


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def number(self, depth=2):
        if depth == 0:
            return self.pick(*NUMBERS, "np.int64(n)", lambda: f"{self.vector(0)}[{self.index()}]")
        inner = lambda: self.number(depth - 1)  # noqa: E731
        return self.pick(
            inner,
            lambda: f"({inner()} {self.pick('+', '-', '*', '//', '%', '^')} {inner()})",
            lambda: f"({inner()} if {self.test(depth - 1)} else {inner()})",
            lambda: f"({inner()} {self.pick('and', 'or')} {inner()})",
            lambda: f"{self.vector(depth - 1)}.{self.pick('sum', 'max')}()",
            lambda: f"helper({self.vector(depth - 1)}, {inner()})",
        )

    def index(self):
        return self.pick("0", "-1", "n", "i - 1", lambda: f"{self.pick(*NUMBERS)} % 4")

    def vector(self, depth=2):
        if depth == 0:
            return self.pick(*VECTORS, lambda: f"m[{self.index()}]", "m[:, i]")
        inner = lambda: self.vector(depth - 1)  # noqa: E731
        return self.pick(
            inner,
            lambda: f"{inner()}[::-1]",
            lambda: f"({inner()} {self.pick('+', '-', '*')} {inner()})",
            lambda: f"({inner()} + {self.number(depth - 1)})",
            lambda: f"(m @ {inner()})",
            lambda: f"({inner()} if {self.test(0)} else {inner()})",
        )

    def test(self, depth=1):
        def compare():
            return f"{self.number(depth)} {self.pick('<', '>=', '!=')} {self.number(0)}"

        return self.pick(compare, lambda: f"({compare()} {self.pick('and', 'or not')} {compare()})")

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.rng.randint(1, 4)) for line in self.stmt(depth, in_loop)]
        return [f"    {line}" for line in lines]

    def stmt(self, depth, in_loop):
        (x, y), (u, v) = self.rng.sample(NUMBERS, 2), self.rng.sample(VECTORS, 2)
        simple = [
            lambda: [f"{x} {self.pick('=', '+=')} {self.number()}"],
            lambda: [f"{x}, {y} = {y}, {self.number()}"],
            lambda: [f"{u} {self.pick('=', '=', '-=')} {self.vector()}"],
            lambda: [f"{u}, {v} = {v}, {u}"],
            lambda: [f"{self.vector(0)}[{self.index()}] {self.pick('=', '+=')} {self.number()}"],
            # With two axes NumPy reads all of the source first, whatever the strides.
            lambda: [f"{self.vector(0)}[None, 1:] {self.pick('=', '+=')} {self.vector()}[:-1]"],
        ]
        exits = ("break", "continue") * 3 * in_loop
        leave = lambda: [f"if {self.test()}:", f"    {self.pick(*exits, 'return x, u')}"]  # noqa: E731
        inner = lambda loops=in_loop: self.block(depth - 1, loops)  # noqa: E731
        counter = f"count{depth}"
        compound = [
            lambda: [f"if {self.test()}:", *inner(), "else:", *inner()],
            lambda: [f"for i in range({self.pick('n', '3', '3, 0, -1')}):", *inner(True)],
            lambda: ["for i in range(n):", *inner(True), "else:", *inner()],
            lambda: [f"{counter} = 0", f"while ({counter} := {counter} + 1) < 3:", *inner(True)],
        ]
        return self.pick(*simple, *[leave] * in_loop, *compound * (depth > 0))

    def program(self):
        return [
            "import numpy as np",
            "def helper(a, k):",
            "    for j in range(len(a)):",
            "        if a[j] > k:",
            "            a[j] = k",
            "            return a[0] + j",
            "    return k",
            "def function(m, u, v, n):",
            "    x, y, z, w, i = u[0], u[1], v[2], u + v, 0",
            *self.block(3, False),
            *self.block(2, False),
            "    return x, y, z, u, v, w, i",
        ]


def seeds(usual):
    given = os.environ.get("HOTLOOP_FUZZ_SEEDS")
    return range(*map(int, given.split(":"))) if given else usual


def defined(source):
    source = drawn(source)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.py")
        path.write_text(source)
        linecache.cache[str(path)] = (len(source), None, source.splitlines(True), str(path))
        return runpy.run_path(str(path))["function"]


def check_typed(seed):
    writer = typed_programs.Writer(seed)
    function = defined(writer.program())
    kernel = hotloop.kernel(function, math=writer.math)
    for largest in ((2, 40), (6, 40), (18, 220))[seed % 3]:
        largest = min(largest, 30) if writer.is_deep else largest
        ours, theirs = (typed_programs.arguments(writer.dtypes, largest, seed) for _ in range(2))
        try:
            want = function(*theirs)
        except (ArithmeticError, IndexError, ValueError):
            # Where several exceptions are possible, any one may be raised.
            with pytest.raises((ArithmeticError, IndexError, ValueError)):
                kernel(*ours)
            continue
        assert_same((kernel(*ours), ours), (want, theirs))


def check_control_flow(seed):
    function = defined("\n".join(Writer(seed).program()) + "\n")
    for n in (0, 2, 3):
        agree(function, sample((4, 4), "i8", n), sample(4, "i8", seed), sample(4, "i8", 99), n)


def typed(rng):
    check_typed(rng.getrandbits(32))


def control_flow(rng):
    check_control_flow(rng.getrandbits(32))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(range(24)))
def test_typed_programs(seed, four_threads, monkeypatch):
    monkeypatch.setenv("HOTLOOP_MACHINE", ("zen3", "skylake-avx512", "neoverse-n1")[seed // 3 % 3])
    check_typed(seed)


@pytest.mark.parametrize("seed", seeds([*range(14), 58]))
def test_random_programs(seed):
    check_control_flow(seed)
