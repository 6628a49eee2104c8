"""Random loops with checks, gathers, carried state and arrays of their own."""

import random
import textwrap

import numpy as np

from guarded import guarded

SIGNATURE = "def f(x, y, k, u, a, b, w):\n"


class Loop:
    """Values stay small multiples of 1/8, so that sums are exact in any order."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.floats, self.integers, self.vectors = ["x[i]"], ["i", "w", "int(u[i])"], []
        self.is_independent = self.random.random() < 0.5
        if not self.is_independent:
            self.floats += ["s", "x[at]"]
            self.integers += ["at"]

    def pick(self, *makers):
        chosen = self.random.choice(makers)
        return chosen if isinstance(chosen, str) else chosen()

    def index(self, size):
        return self.pick(
            lambda: f"({self.integer(1)}) % {size}",
            lambda: f"({self.integer(1)}) % {size} - 1",
            lambda: f"min(abs({self.integer(1)}), {size} - 1)",
            lambda: self.integer(0) if size == "len(x)" else "-1",
        )

    def integer(self, depth=2):
        if not depth:
            return self.pick(*self.integers, "int(k[i])")
        return self.pick(
            lambda: self.integer(0),
            lambda: f"int({self.real(depth - 1)})",
            lambda: f"({self.integer(depth - 1)} {self.pick(*'+-*&')} {self.integer(0)})",
            lambda: f"({self.integer(depth - 1)} {self.pick('// 4', '% 3', '>> 1', '* 2')})",
            lambda: f"({self.integer(0)} if {self.test(0)} else {self.integer(0)} + 1)",
        )

    def real(self, depth=2):
        if not depth:
            return self.pick(*self.floats, "x[i - 1]", "a[i, 0]", "a[i, -1]")
        return self.pick(
            lambda: self.real(0),
            lambda: f"x[{self.index('len(x)')}]",
            lambda: f"a[1, {self.index('a.shape[1]')}]",
            lambda: f"({self.real(depth - 1)} {self.pick(*'+-')} {self.real(depth - 1)})",
            lambda: f"np.floor({self.real(depth - 1)} / 0.7)",
            lambda: f"np.floor({self.integer(0)} / w * 8) / 8",
            lambda: f"{self.vector()}.{self.pick('sum()', 'max()', 'argmin() * 1.0')}",
            lambda: self.pick("x[i - w : i]", "x[k[i] // 2 : k[i]]") + ".sum()",
        )

    def vector(self):
        row = self.pick("a[i]", "(a[i] - a[0])", *self.vectors)
        return self.pick(row, f"np.sort({row})", f"({row} + {self.real(0)})")

    def test(self, depth=1):
        return self.pick(
            lambda: f"{self.real(depth)} > {self.pick('0', '7', '8', self.real(0))}",
            lambda: f"0 <= {self.integer(depth)} < 9",
            lambda: f"x[i] > 6 and {self.real(depth)} < 3",
        )

    def named(self, names, value):
        names.append(f"v{len(self.floats)}{len(self.integers)}{len(self.vectors)}")
        return f"{names[-1]} = {value}"

    def branch(self):
        known = [list(names) for names in (self.floats, self.integers, self.vectors)]
        test, arms = self.test(), []
        for _ in range(self.random.randint(1, 2)):
            arms.append(textwrap.indent(self.block(False), " "))
            self.floats, self.integers, self.vectors = map(list, known)
        return f"if {test}:\n" + "\nelse:\n".join(arms)

    def effect(self):
        own = [
            lambda: f"y[i] = {self.real()}",
            lambda: f"u[i] = abs({self.integer()}) % {self.pick('256', '256', '257')}",
            lambda: f"b[i] = {self.vector()}",
            lambda: f"total += {self.real(1)}",
            "count += 1",
        ]
        carried = [
            lambda: f"y[{self.index('len(x)')}] += {self.real(1)}",
            lambda: f"s = min({self.real(1)}, 9.0)",
            lambda: f"at = {self.pick('i', self.index('len(x)'))}",
            lambda: f"x[{self.index('len(x)')}] = {self.real(0)}",
        ]
        return self.pick(*(own if self.is_independent else own + 2 * carried))

    def block(self, may_branch=True):
        definitions = [
            lambda: self.named(self.floats, self.real()),
            lambda: self.named(self.integers, self.integer()),
            lambda: self.named(self.vectors, self.vector()),
        ]
        lines = [self.pick(*definitions) for _ in range(self.random.randint(0, 2))]
        effects = (self.effect, self.branch) if may_branch else (self.effect,)
        lines += [self.pick(*effects) for _ in range(self.random.randint(1, 2))]
        return "\n".join(lines)

    def source(self):
        loop = f"for i in range({self.pick('', 'w, ')}len(x)):\n" + textwrap.indent(
            self.block(), " "
        )
        body = f"s, total, at, count = 0.0, 0.0, 0, 0\n{loop}\nreturn s, total, at, count"
        return SIGNATURE + textwrap.indent(body, " ")


def arguments(n, m):
    """`x`, `y`, the indices `k` and the bytes `u` have n elements, and `a` and `b` are n by m."""
    rng = np.random.default_rng(n)
    x, a = (rng.integers(-9, 10, shape).astype(float) for shape in (n, (n, m)))
    k, u = rng.permutation(n).astype("i4"), rng.integers(0, 20, n).astype("u1")
    return [*map(guarded, (x, np.zeros(n), k, u, a, np.zeros((n, m)))), 3]
