"""Random loops over many short rows, such as points or pixels."""

import numpy as np
from random_sources import indented, nest

from guarded import guarded

DTYPES = ("f4", "f4", "f8", "f8", "u1", "i2", "i4", "i8")


class Writer:
    """`a`, `b` and `out` are n by w, `r` and `s` have n items, `c` has w, `m` is w by w, and `flat`
    has the items of two such arrays. Values stay small and whole."""

    def __init__(self, rng):
        self.rng = rng
        self.width = rng.choice((2, 3, 3, 4, 5, 6, 7, 8, 10, 12, 17))
        self.w = rng.choice(("w", "w", str(self.width)))

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def element(self, j):
        w = self.w
        return self.pick(
            *[f"a[i, {j}]", f"b[i, {j}]", f"out[i, {j}]"] * 2,
            *["r[i]", "r[n - 1 - i]", f"c[{j}]", f"m[1, {j}]", "a[i, 0]", f"a[i, {w} - 1]"],
            *[f"a[n - 1 - i, {j}]", f"b[i, {w} - 1 - {j}]", f"a[i + 1, {j}]", f"a[0, {j}]"],
            *[f"flat[i * {self.width} + {j}]", f"flat[2 * (i * {self.width} + {j}) + 1]"],
        )

    def value(self, j):
        x, y = self.element(j), self.element(j)
        return self.pick(
            x,
            f"{x} {self.pick(*'+-*')} {y}",
            f"max({x}, {y})",
            f"({x} if {self.test(j)} else {y})",
        )

    def test(self, j):
        return self.pick(f"{self.element(j)} > 1", f"{j} > 0", f"{j} == i % 3", "i > 2", "r[i] > 1")

    def store(self, j):
        target = self.pick(
            *[f"out[i, {j}]"] * 4,
            f"b[i, {j}]",
            f"out[i, {self.w} - 1 - {j}]",
            f"flat[2 * (i * {self.width} + {j}) + {self.pick('0', '1')}]",
        )
        line = f"{target} {self.pick('=', '=', '+=')} {self.value(j)}"
        return self.pick([line], [line], [line], nest([f"if {self.test(j)}:"], [line]))

    def columns(self, counter="j"):
        return f"for {counter} in range({self.pick('', '', '', '1, ')}{self.w}):"

    def elementwise(self):
        body = [line for _ in range(self.rng.randint(1, 3)) for line in self.store("j")]
        return nest([self.columns()], body)

    def by_number(self):
        fields = self.rng.sample(range(self.width), self.rng.randint(1, min(self.width, 4)))
        return [line for field in fields for line in self.store(str(field))]

    def running(self):
        step = [f"t += {self.value('j')}", *self.pick([], ["out[i, j] = t"], ["out[i, 0] += t"])]
        ending = self.pick(["s[i] = t"], nest([self.columns()], ["out[i, j] += t"]))
        return ["t = r[i]", *nest([self.columns()], step), *ending]

    def product(self):
        term = f"{self.pick('a[i, k]', 'b[i, k]')} * {self.pick('m[k, j]', 'm[k, j]', 'm[j, k]')}"
        total = self.pick("t", "out[i, j]")
        body = [f"{total} = c[j]", *nest([self.columns("k")], [f"{total} += {term}"])]
        return nest([self.columns()], body + ["out[i, j] = t"] * (total == "t"))

    def source(self):
        motifs = [self.elementwise] * 4 + [self.by_number, self.running, self.product]
        body = [line for _ in range(self.pick(1, 1, 1, 2)) for line in self.pick(*motifs)]
        loop = nest([f"for i in range({self.pick('', '', '1, ')}n):"], body)
        return "\n".join(["def f(a, b, out, r, s, c, m, flat, n, w):", *indented(loop), ""])


def arguments(n, width, dtype, paddings, edge):
    """Each of the first three arrays has so many unused items after each row."""
    rng = np.random.default_rng(n)

    def array(*shape):
        return guarded(rng.integers(0, 4, shape).astype(dtype), edge)

    rows = (array(n + more, width + gap) for more, gap in zip((1, 0, 0), paddings, strict=True))
    others = array(n), array(n), array(width), array(width, width), array(2 * n * width)
    wholes = list(rows)
    return [*(whole[:, :width] for whole in wholes), *others, n, width], wholes
