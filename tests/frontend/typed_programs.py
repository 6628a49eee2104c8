"""Writes seeded programs over every dtype, and arguments for them in every layout.

Each program keeps clear of the listed differences from NumPy. A variable keeps one dtype, no float
outside an integer's range is converted, and sums that may be regrouped have small whole terms.
"""

import random

import numpy as np

DTYPES = "? i1 i2 i4 i8 i8 u1 u2 u4 u8 f4 f4 f4 f8 f8 f8 c8 c16".split()
SHAPES = {"A": "nm", "B": "nm", "u": "m", "v": "m", "w": "n"}
SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, -0.0, 1e-40, 3e38)
PREAMBLE = """\
import numpy as np

def bounded(x, limit):
    if x > limit:
        return limit
    return x

def shift(a, k):
    for at in range(k, len(a)):
        a[at - k] = a[at]
"""


class Writer:
    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.pool = [np.dtype(rng.choice(DTYPES)) for _ in range(rng.randint(1, 3))]
        self.dtypes = {name: rng.choice(self.pool) for name in (*SHAPES, "x", "y")}
        self.math = rng.choice(["default", "default", "exact"])
        self.is_deep = rng.random() < 0.35  # with a third loop, and so only for small arrays
        self.counters = {}  # the axis that each enclosing loop walks
        self.samples = {"i": 0, "j": 0, "p": 0, "k": 1, "c": 0.5, "n": 9, "m": 9}
        self.samples |= {"picks": np.zeros(9, int)}
        for name, dtype in self.dtypes.items():
            self.samples[name] = np.ones((9,) * len(SHAPES.get(name, "")), dtype)[()]
        exec(PREAMBLE, self.samples)

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def dtype(self, text):
        with np.errstate(all="ignore"):
            return np.asarray(eval(text, self.samples)).dtype

    def index(self, axis):
        walking = [name for name, walked in self.counters.items() if walked == axis]
        if not walking:
            return self.pick("0", "-1", f"{axis} // 2", f"k % {axis}")
        at = self.rng.choice(walking)
        odd = f"{axis} - 1 - {at}", f"({at} + k) % {axis}", f"min({at} + 1, {axis} - 1)"
        odd += f"{at} // 2", "0", f"max({at} - 2, 0)", f"picks[{at} % m] % {axis}", f"{at} - k"
        return self.pick(at, at, at, at, f"{at} - 1", f"{at} - 1", lambda: self.pick(*odd))

    def place(self, shape):
        """An element or a view that can be assigned to. `shape` names the axes that it has."""
        name = self.rng.choice([n for n, axes in SHAPES.items() if set(shape) <= set(axes)])
        whole = lambda: self.pick(":", ":", ":", ":", "::-1")  # noqa: E731
        key = [whole() if axis in shape else self.index(axis) for axis in SHAPES[name]]
        return f"{name}[{', '.join(key)}]"

    def operand(self, shape, depth):
        """An expression that broadcasts to `shape`."""
        if self.rng.random() < 0.2:
            return self.pick("2", "3", "k", "c", "0.1", *self.counters)
        if shape and self.rng.random() < 0.3:
            if shape == "nm" and self.rng.random() < 0.4:
                return f"{self.value('n', depth)}[:, None]"
            return self.value("m" if shape == "nm" else "", depth)
        return self.value(shape, depth)

    def value(self, shape, depth=2):
        """An expression of exactly that shape, with a dtype that NumPy and hotloop both have."""
        while depth:
            try:
                text = self.compound(shape, depth - 1)
                if self.dtype(text).char != "e":
                    return text
            except (TypeError, OverflowError):
                continue
        return self.place(shape) if shape else self.pick("x", "y", *[lambda: self.place("")] * 5)

    def real(self, text):
        return f"np.real({text})" if self.dtype(text).kind == "c" else text

    def converted(self, text, dtype):
        own = self.dtype(text)
        if dtype.kind != "c":
            text = self.real(text)
        if own.kind in "fc" and dtype.kind in "iu":
            text = f"np.fmin(np.fmax({text}, 0), 100)"
        return text if own == dtype else f"({text}).astype('{dtype}')"

    def whole(self, shape, depth):
        """Small whole numbers, whose sums are the same in any order."""
        small = f"({self.converted(self.value(shape, depth), np.dtype('i2'))} % 4)"
        return f"{small}.astype('{self.pick('f4', 'f8', 'i4', 'u1', 'i8')}')"

    def test(self, shape="", depth=1):
        x, y = self.real(self.value(shape, depth)), self.real(self.operand(shape, depth))
        return f"({x} {self.pick('<', '>', '<=', '!=', '==')} {y})"

    def compound(self, shape, depth):
        first = self.value(shape, depth)
        x, other = self.real(first), lambda: self.real(self.operand(shape, depth))
        alike = lambda text: self.converted(self.value(shape, depth), self.dtype(text))  # noqa: E731
        functions = "np.abs", "np.sqrt", "np.floor", "np.sign", "np.square", "np.isnan", "-", "~"
        options = [
            first,
            *[lambda: f"({first} {self.pick('+', '-')} {self.operand(shape, depth)})"] * 3,
            *[lambda: f"({x} {self.pick('*', '*', '/')} {other()})"] * 2,
            lambda: f"({x} {self.pick('//', '%', '&', '|', '^', '>>', '<<')} {other()})",
            lambda: f"({self.pick(*functions)}({x}))",
            lambda: self.test(shape, depth),
            lambda: f"(np.{self.pick('minimum', 'maximum')}({x}, {other()}) + False)",
            lambda: self.converted(first, self.rng.choice(self.pool)),
            lambda: self.reduction(shape, depth),
        ]
        if shape:
            options += [lambda: f"np.where({self.test(shape, 0)}, {first}, {other()})"]
            options += [f"{first}[::-1]", f"{first}.T.copy().T", f"np.roll({first}, k)"]
        else:
            options += [lambda: f"({first} if {self.test('', 0)} else {alike(first)})"] * 2
            options += [lambda: f"({self.pick('min', 'max', 'bounded')}({x}, {alike(x)}) + False)"]
        return self.pick(*options)

    def reduction(self, shape, depth):
        if len(self.counters) + len(shape) > 1:
            return self.value(shape, 0)
        source = "nm" if shape or not self.counters else "m"
        axis = {"": "", "m": "axis=0", "n": "axis=1"}[shape]
        terms = self.whole(source, depth)
        products = {
            "n": lambda: f"({terms} @ {self.whole('m', 0)})",
            "m": lambda: f"({self.whole('n', 0)} @ {terms})",
            "": lambda: f"np.dot({self.whole('m', 0)}, {self.whole('m', 0)})",
        }
        extreme = self.pick("max", "min", "argmax", "any", "all")
        return self.pick(
            f"{terms}.sum({axis})",
            products[shape],
            lambda: f"({self.real(self.value(source, depth))}.{extreme}({axis}) + False)",
        )

    def assignment(self, target, shape, cut=""):
        dtype = self.dtype(target)
        value = self.converted(self.value(shape, self.rng.randint(1, 3)), dtype)
        if dtype.kind in "fc" and self.math != "exact":
            return f"{target} = -{value}{cut}"  # so that it is no reduction by chance
        updates = {"b": ("^=", "|="), "c": ("+=", "-=")}.get(dtype.kind, ("+=", "+=", "-=", "*="))
        return f"{target} {self.pick('=', '=', *updates)} {value}{cut}"

    def statement(self, depth):
        free = [axis for axis in "nm" if axis not in self.counters.values()]
        more = free or ["n", "m"] * (self.is_deep and len(self.counters) < 3)
        shapes = ["", "", *free, *free, *["nm", "nm"] * (len(free) == 2)]
        shape = self.rng.choice(shapes)
        ahead, behind = self.pick(("1:", ":-1"), (":-1", "1:"), ("2:", ":-2"), ("::2", "::-2"))
        scalar = self.pick("x", "y")
        options = [
            *[lambda: [self.assignment(self.place(shape), shape)]] * 4,
            lambda: [self.assignment(scalar, "")],
            lambda: [f"total += {self.whole('', 1)}"],
            lambda: [f"sums[{self.index('m')}] += {self.whole('', 1)}"],
            lambda: [f"if {self.test()}:", "    count += 1"],
        ]
        if len(self.counters) > 1:
            cell = lambda: f"table[{self.index('n')}, {self.index('m')}]"  # noqa: E731
            term = lambda: f"{self.whole('', 0)} * np.float32({self.whole('', 0)})"  # noqa: E731
            options += [lambda: [f"{cell()} += {term()}"]] * 3
            options += [lambda: [f"{cell()} = 0"]]
        if shape:
            options += [lambda: self.through_a_name(shape)]
            cut = lambda: f"{self.place(shape)}[{ahead}]"  # noqa: E731
            options += [lambda: [self.assignment(cut(), shape, f"[{behind}]")]] * 2
        if "m" in free:
            options += [lambda: [f"shift({self.place('m')}, abs(k))"]]
        if self.counters and self.rng.random() < 0.4:
            leave = self.pick(
                "continue", "continue", "break", "return x, y, total, count, sums, table"
            )
            options += [lambda: [f"if {self.test()}:", f"    {leave}"]]
        if depth:
            options += [lambda: self.branch(depth - 1)]
            options += [lambda: self.loop(more, depth - 1)] * (14 if more else 0)
        return self.pick(*options)

    def through_a_name(self, shape):
        """A view or a new array that is named, and used after something else has been stored."""
        value = self.value(shape, self.rng.randint(0, 2))
        target, name = self.place(shape), f"kept{len(self.samples)}"
        self.samples[name] = np.ones((9,) * len(shape), self.dtype(value))
        between = self.assignment(self.place(shape), shape)
        return [
            f"{name} = {value}",
            between,
            f"{target} = {self.converted(name, self.dtype(target))}",
        ]

    def branch(self, depth):
        borders = [
            f"{at} {self.pick('>', '<', '!=')} {self.pick('1', 'k')}" for at in self.counters
        ]
        lines = [f"if {self.pick(self.test, 'k > 0', *borders)}:", *self.block(depth)]
        return lines + self.pick([], lambda: ["else:", *self.block(depth)])

    def loop(self, free, depth):
        axis = self.rng.choice(free)
        at = "p" if len(self.counters) == 2 else {"n": "i", "m": "j"}[axis]
        bounds = [axis] * 4 + [f"1, {axis}", f"1, {axis} - 1", f"{axis} - 1, -1, -1"]
        bounds += [f"len({'w' if axis == 'n' else 'v'}) - 1", f"picks[0] % {axis}"]
        bounds += [f"0, {axis}, 2", f"abs(k), {axis}", f"min(3, {axis})"]
        bounds += [f"{outer}, {axis}" for outer in self.counters]
        bounds += [f"min({outer} + 1, {axis})" for outer in self.counters]
        self.counters[at] = axis
        lines = [f"for {at} in range({self.pick(*bounds)}):", *self.block(depth)]
        del self.counters[at]
        if self.rng.random() < 0.1:
            lines[0] = f"while ({at} := {at} + 1) < {axis}:"
            lines.insert(0, f"{at} = -1")
        if not self.counters and self.rng.random() < 0.15:
            return ["for t in range(3):", *(f"    {line}" for line in lines)]
        return lines

    def block(self, depth):
        count = self.pick(1, 1, 2, 2, 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth)]

    def program(self):
        x, y = (f"np.{self.dtypes[name].type.__name__}(1)" for name in "xy")
        lines = [
            f"def function({', '.join(SHAPES)}, picks, k, c):",
            "    n, m = A.shape",
            f"    x, y, total, count, sums = {x}, {y}, np.float64(0), 0, np.zeros(m)",
            "    table = np.zeros((n, m), np.float32)",
            *self.block(3 + self.is_deep),
            *self.block(2),
            "    return x, y, total, count, sums, table",
        ]
        return PREAMBLE + "\n" + "\n".join(lines) + "\n"


def arguments(dtypes, largest, seed):
    """The same values and the same sharing of memory for the same seed."""
    rng = np.random.default_rng(seed)
    sizes = dict(zip("nm", rng.integers(largest // 3, largest + 1, 2).tolist(), strict=True))
    if rng.random() < 0.3:
        sizes["m"] = sizes["n"]
    arrays, made = [], []
    for name, axes in SHAPES.items():
        shape = tuple(sizes[axis] for axis in axes)
        rooms = [r for r in made if r.dtype.type is dtypes[name].type and r.ndim >= len(shape)]
        rooms = [r for r in rooms if all(np.greater(r.shape[-len(shape) :], shape))]
        if rooms and rng.random() < 0.15:
            room = rooms[0]
            if room.ndim > len(shape):
                # NumPy's assignment between a row and a column that cross is a listed difference.
                room = room[1] if axes == "m" else room[:, 1]
            start = rng.integers(2)
            arrays.append(room[tuple(slice(start, start + size) for size in shape)])
        else:
            made.append(_filled(rng, tuple(size + 2 for size in shape), dtypes[name]))
            view = made[-1][tuple(map(slice, shape))]
            arrays.append(view if rng.random() < 0.6 else view.copy("K"))
    picks = rng.integers(0, 99, sizes["m"])
    return (*arrays, picks, int(rng.choice([-1, 0, 1, 1, 2, 3])), 1.25)


def _filled(rng, shape, dtype):
    values = rng.standard_normal(shape) * 9
    if dtype.kind in "iu":
        values = (
            rng.integers(-9, 10, shape)
            if rng.random() < 0.6
            else rng.integers(2**63, size=shape) * 3
        )
    elif dtype.kind == "b":
        values = values > 0
    elif rng.random() < 0.3:
        values = np.where(rng.random(shape) < 0.05, rng.choice(SPECIAL_FLOATS, shape), values)
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    layout = rng.choice(["C"] * 6 + ["F", "F", "strided", "reversed", "swapped", "unaligned"])
    if layout == "unaligned":
        array = np.zeros(shape, [("tag", "u1"), ("value", dtype)])["value"]
    elif layout == "strided":
        array = np.zeros((*shape, 2), dtype)[..., 0]
    else:
        stored = dtype.newbyteorder() if layout == "swapped" else dtype
        array = np.zeros(shape, stored, "F" if layout == "F" else "C")
    array[...] = values.astype(dtype)
    return np.flip(array) if layout == "reversed" else array
