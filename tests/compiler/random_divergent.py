"""Random parallel loops whose iterations have loops of their own, which data ends."""

import numpy as np
from random_sources import indented

from guarded import guarded


class Writer:
    """Every `while` also counts its turns, and totals add whole numbers."""

    def __init__(self, rng):
        self.rng = rng
        self.is_grid = rng.random() < 0.3
        self.at = "r, i" if self.is_grid else "0, i"
        self.counters = []
        self.made = 0

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def integer(self, depth=1):
        if not depth:
            return self.pick("p", "q", "i", "w", f"int(k[{self.at}])", *self.counters * 2)
        return self.pick(
            lambda: self.integer(0),
            lambda: f"({self.integer(depth - 1)} {self.pick(*'+-&^')} {self.integer(0)})",
            lambda: f"({self.integer(0)} {self.pick('// 2', '% 4', '% 3', '* 3', '>> 1', '- 1')})",
            lambda: f"int(k[0, {self.index()}])",
            lambda: f"({self.integer(0)} if {self.test(0)} else 2)",
        )

    def index(self):
        return self.pick(
            lambda: f"{self.integer(0)} % n",
            lambda: f"min(abs({self.integer(0)}), n - 1)",
            lambda: self.pick("-1", "i", "i - 1", *self.counters),
        )

    def real(self, depth=1):
        if not depth:
            return self.pick("s", "t", "t", f"x[{self.at}]", "x[0, i - 1]", "scale")
        return self.pick(
            lambda: self.real(0),
            lambda: f"({self.real(depth - 1)} {self.pick(*'+-*')} {self.real(0)})",
            lambda: f"x[0, {self.index()}]",
            lambda: f"x[{self.pick('-1', *self.counters)} % len(x), i]",
            lambda: f"np.sqrt(abs({self.real(0)}))",
            lambda: f"(x[{self.at}] / scale)",
        )

    def test(self, depth=1):
        return self.pick(
            lambda: f"{self.real(depth)} {self.pick('>', '<')} {self.pick('0', '3', 't')}",
            lambda: f"{self.integer(depth)} {self.pick('>=', '<', '==')} {self.integer(0)}",
            lambda: f"{self.integer(0)} > 0 and {self.real(depth)} < 5",
            "w > 2",
        )

    def update(self, target, value):
        """Never a sum that may be regrouped."""
        return f"{target} = {value} - {self.pick('1', target)}"

    def simple(self):
        return self.pick(
            lambda: self.update(self.pick("s", "t"), self.real(2)),
            lambda: f"{self.pick('p', 'q')} = ({self.integer(2)} & 63) - 9",
            lambda: f"p, q = q, {self.integer()} & 15",
            lambda: self.update(f"y[{self.at}]", self.real()),
            lambda: f"t = np.{self.dtype}(3.0 / {self.pick('(p | 1)', '(p | 1)', '(q + 9)')})",
            lambda: self.pick(
                "count += 1", f"total += {self.integer(0)} % 4", "most = max(most, p)"
            ),
            lambda: f"q = helper(x[{self.at}], {self.integer(0)})",
        )

    def loop(self, depth):
        self.made += 1
        name = f"c{self.made}"
        bounds = self.pick(
            "w", "n", "1, 4", "i % 5", "i, i + w", "p % 7", "q % 3, p % 7", "3, 0, -1"
        )
        is_counted, condition = self.rng.random() < 0.5, self.test()
        self.counters.append(name)
        body = self.block(depth - 1, True)
        self.counters.pop()
        ending = ["else:", *indented([self.simple()])] * (self.rng.random() < 0.15)
        if is_counted:
            bounds = bounds if bounds != "n" or depth == 1 else "w"
            return [f"for {name} in range({bounds}):", *indented(body), *ending]
        turns = f"{name} < {self.pick('3', '6', 'w')}"
        header = self.pick(f"while {turns} and ({condition}):", f"while ({condition}) and {turns}:")
        return [f"{name} = 0", header, *indented([f"{name} += 1", *body]), *ending]

    def statement(self, depth, in_loop):
        def leaving():
            last_words = [self.simple() for _ in range(self.rng.randint(0, 2))]
            way_out = self.pick("break", "break", "continue") if in_loop else "continue"
            return [f"if {self.test()}:", *indented([*last_words, way_out])]

        def branch():
            arms = [indented(self.block(depth - 1, in_loop)) for _ in range(2)]
            return [f"if {self.test()}:", *arms[0], *["else:", *arms[1]] * self.rng.randint(0, 1)]

        compound = [branch, lambda: self.loop(depth)] * (depth > 0)
        return self.pick(*[lambda: [self.simple()]] * 3, *[leaving] * (1 + in_loop), *compound)

    def block(self, depth, in_loop):
        count = self.rng.randint(1, 3)
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def source(self, dtype):
        self.dtype = dtype
        body = [f"s, t, p, q = x[{self.at}], scale, int(k[{self.at}]), 1"]
        body += [*self.block(1, False) * self.rng.randint(0, 1), *self.loop(self.pick(1, 2))]
        body += [*self.block(1, False), f"y[{self.at}] = s - y[{self.at}]", f"z[{self.at}] = p + q"]
        body = [f"for i in range({self.pick('', 'w, ')}n):", *indented(body)]
        body = ["for r in range(len(x)):", *indented(body)] if self.is_grid else body
        helper = ["for j in range(5):", "    if value < j - 3:", "        return j", "return other"]
        lines = ["def helper(value, other):", *indented(helper), "n = x.shape[1]"]
        lines += ["count, total, most = 0, 0.0, 0", *body, "return count, total, most"]
        return "\n".join(["def f(x, k, y, z, scale, w):", *indented(lines), ""])


def arguments(rows, n, dtype, w):
    rng = np.random.default_rng(n)
    x = rng.uniform(-9, 9, (rows, n)).astype(dtype)
    k = rng.integers(0, 12, (rows, n)).astype("i4")
    arrays = x, k, np.zeros_like(x), np.zeros((rows, n), "i8")
    return [*map(guarded, arrays), x.dtype.type(1.5), w]
