"""Random programs of slices, temporaries, sweeps, borders and time loops that trade arrays."""

import itertools

import numpy as np

from guarded import guarded

ARRAYS = "abc"  # all of one shape
SIZES = {1: (7, 400), 2: (7, 45), 3: (7, 13)}  # the least and most along each axis


class Writer:
    def __init__(self, rng):
        self.rng = rng
        self.rank = rng.choice((1, 2, 2, 3))
        self.margins = dict.fromkeys(ARRAYS, 0)  # how much shorter than the arguments each value is
        self.extras = ["s", "2"] if rng.random() < 0.3 else ["2"]
        self.numbers = itertools.count()

    def window(self, name, margin):
        spare = margin - self.margins[name]
        starts = [self.rng.randint(0, spare) for _ in range(self.rank)]
        slices = ", ".join(f"{start}:{start - spare or ''}" for start in starts)
        return f"{name}[{slices}]" if spare else name

    def combined(self, term):
        text = term()
        for _ in range(self.rng.randint(1, 3)):
            other = term() if self.rng.random() < 0.85 else self.rng.choice(self.extras)
            text = f"({text} {self.rng.choice('++--*')} {other})"
        return text

    def whole(self, margin):
        names = [name for name, own in self.margins.items() if own <= margin]
        names += names[len(ARRAYS) :] * 3

        def term():
            text, chance = self.window(self.rng.choice(names), margin), self.rng.random()
            if chance < 0.04:
                return f"{text}[::-1]"
            if chance < 0.1 and self.rank > 1:
                return f"{text}.max(axis={self.rng.randrange(self.rank)}, keepdims=True)"
            return text

        first = self.window(self.rng.choice(names), margin)
        return f"{first} + {self.combined(term)}"

    def margin(self):
        return min(max(self.margins.values()) + self.rng.choice((0, 1, 2)), 5)

    def temporary(self):
        name, margin = f"t{next(self.numbers)}", self.margin()
        lines = [f"{name} = {self.whole(margin)}"]
        self.margins[name] = margin
        return lines

    def zeros(self):
        name, margin = f"t{next(self.numbers)}", self.margin() or 1
        value = self.whole(margin)
        self.margins[name] = 0
        return [f"{name} = np.zeros_like(a)", f"{self.window(name, margin)} += {value}"]

    def update(self):
        margin = self.margin() or 2
        target = self.window(self.rng.choice(list(self.margins)), margin)
        return [f"{target} += {self.whole(margin)}"]

    def output(self):
        margin = self.margin() or 2
        operator = self.rng.choice(("=", "=", "+="))
        return [f"{self.window(self.rng.choice(ARRAYS), margin)} {operator} {self.whole(margin)}"]

    def total(self):
        value = f"({self.whole(self.margin())})"
        return [self.rng.choice((f"s += {value}.sum()", f"s = max(s, {value}.max())"))]

    def border(self):
        lead = ":, " * self.rng.randrange(self.rank)
        edge, inner = self.rng.choice(((0, 1), (-1, -2), (0, -2), (3, 3)))
        target, source = (self.rng.choice(ARRAYS) for _ in range(2))
        return [
            f"{target}[{lead}{edge}] = {source}[{lead}{inner}] + {self.rng.choice(self.extras)}"
        ]

    def sweep(self):
        counters, lines = "ijk"[: self.rank], []
        for axis, counter in enumerate(counters):
            spans = [f"1, a.shape[{axis}] - 1"] * 7 + [f"a.shape[{axis}] - 2, 0, -1"]
            lines.append(f"{'    ' * axis}for {counter} in range({self.rng.choice(spans)}):")

        def element():
            moves = (self.rng.choice(("", "", " - 1", " + 1")) for _ in counters)
            return f"{self.rng.choice(ARRAYS)}[{', '.join(map(str.__add__, counters, moves))}]"

        for _ in range(self.rng.choice((1, 1, 2))):
            target = f"{self.rng.choice(ARRAYS)}[{', '.join(counters)}]"
            lines.append(f"{'    ' * self.rank}{target} = {self.combined(element)}")
        return lines

    def statements(self):
        kinds = self.rng.choice(
            (
                [self.sweep] * 6 + [self.border],
                [self.output] * 6 + [self.border, self.sweep],
                [self.temporary] * 5 + [self.zeros, self.update, self.output, self.total],
            )
        )
        chosen = [self.rng.choice(kinds) for _ in range(self.rng.randint(1, 4))]
        if len(set(kinds)) > 3:
            chosen.append(self.rng.choice((self.output, self.output, self.total)))
        return [line for kind in chosen for line in kind()]

    def source(self):
        if self.rng.random() < 0.6:
            self.extras.append("step")
            trades = ([], [], [], ["a, b = b, a"], ["a, b, c = b, c, a"])
            inner = self.statements() + self.rng.choice(trades)
            span = self.rng.choice(("steps", "steps", "1, steps", "steps, 0, -1"))
            lines = [f"for step in range({span}):", *(f"    {line}" for line in inner)]
        else:
            lines = self.statements()
        body = ["s = np.int64(0)", *lines]
        return "\n    ".join(["def program(a, b, c, steps):", *body, "return s, a.sum()"]) + "\n"


def random_arguments(rng, rank, layout):
    """A maker of equal arguments. Integers wrap, so every result is exact."""
    shape = [rng.randint(*SIZES[rank]) for _ in range(rank)]
    arrays = np.random.default_rng(rng.getrandbits(32)).integers(-9, 10, (len(ARRAYS), *shape))
    steps, edge = rng.choice((0, 1, 2, 5, 7, 12)), rng.choice(("end", "start"))
    return lambda: (*(guarded(np.asarray(array, order=layout), edge) for array in arrays), steps)
