"""What the writers of random applications share.

Integers wrap and `math="exact"` keeps every rounding, so their values may grow freely. Other
floating-point programs keep to small whole numbers, whose sums are the same in any order.
"""

import numpy as np

FLOAT_DTYPES = [("f4", "f4"), ("f8", "f8")] * 3 + [("f4", "f8"), ("i4", "f8"), ("u1", "f4")]
INTEGER_DTYPES = [("i1", "i4"), ("u1", "i4"), ("i2", "i4"), ("i4", "i4"), ("i4", "i8")]
INTEGER_DTYPES += [("i8", "i8"), ("i8", "i8"), ("i2", "i2"), ("?", "i8")]


def indented(lines):
    return [f"    {line}" for line in lines]


def nest(headers, body):
    for header in reversed(headers):
        body = [header, *indented(body)]
    return body


class Numbers:
    """The dtypes and the math mode of one program."""

    def __init__(self, rng):
        self.rng = rng
        kind = rng.choice(("whole", "whole", "noisy", "integer"))
        self.is_whole, self.is_noisy = kind == "whole", kind == "noisy"
        self.math = "exact" if self.is_noisy else rng.choice(("default",) * 5 + ("fast",))
        self.narrow, self.wide = map(
            np.dtype, rng.choice(INTEGER_DTYPES if kind == "integer" else FLOAT_DTYPES)
        )
        self.cast = f"np.{self.wide.name}"

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def widened(self, text):
        return (
            text if self.narrow.kind == "f" or self.narrow == self.wide else f"{self.cast}({text})"
        )

    def zero(self):
        return self.pick(f"{self.cast}(0)", "0.0" if self.wide.kind == "f" else "0")

    def values(self, generator, shape, dtype):
        values = generator.integers(0 if dtype.kind in "ub" else -3, 4, shape).astype(dtype)
        if self.is_noisy and dtype.kind == "f":
            values *= generator.random(shape)
        if dtype.kind == "f" and values.size and generator.random() < 0.03:
            values.flat[generator.integers(values.size)] = generator.choice((np.nan, np.inf))
        return values
