"""Random loop nests as source text, and arguments that fit them tightly."""

import itertools
from typing import NamedTuple

import numpy as np

from guarded import guarded

RANKS = {"a": 2, "b": 2, "c": 2, "d": 3, "x": 1, "y": 1, "z": 1}  # as large as their subscripts
FIXED = {"g": "nm", "h": "n"}  # whose extents are loop bounds
SIZES, SCALARS = "nmp", "st"
PARAMETERS = (*RANKS, *FIXED, "signs", "picks", *SIZES, "stride", "zero")
LAYOUTS = "transposed transposed reversed spaced padded rolled swapped unaligned".split()
MAX_POINTS = 5000
SPARE = 8  # `signs` and `picks` are longer than any loop


class Counter(NamedTuple):
    name: str
    size: str


class Writer:
    """`wildness` is the chance of each unusual choice. Tame nests leave more plans legal."""

    def __init__(self, rng):
        self.rng = rng
        self.wildness = rng.choice((0.05, 0.15, 0.3, 0.5))
        self.outputs = rng.sample(list(RANKS), 3)
        self.inputs = [name for name in RANKS if name not in self.outputs]
        self.numbers = itertools.count()

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def wild(self):
        return self.rng.random() < self.wildness

    def subscript(self, counter, loops):
        (i, n), other = counter, self.rng.choice(loops).name
        if not self.wild():
            return i
        return self.pick(
            *(f"{i} + 1", f"{i} + 1", f"{i} - 1", f"{i} + 3", f"{i} + {other}", f"{i} - {other}"),
            *(f"2 * {i}", f"stride * {i}", f"stride * {i} + {other}", f"{i} // 2", f"{i} % 3"),
            *(f"{n} - 1 - {i}", f"-1 - {i}", "0", "-1", f"({i} + 1) % {n}", f"({i} - 1) % {n}"),
            *(f"max({i} - 1, 0)", f"min({i} + 1, {n} - 1)", f"picks[{i}]"),
        )

    def bounded_subscript(self, size, loops):
        i = self.pick(*[c.name for c in loops if c.size == size] or ["0"])
        wrapped = (f"{i} - 1", f"-1 - {i}", f"({i} + 1) % {size}", f"min({i} + 2, {size} - 1)")
        return self.pick(*wrapped) if self.wild() else i

    def element(self, names, loops):
        if self.rng.random() < 0.15:
            name = self.pick(*FIXED) if self.wild() else "h" if names is self.outputs else "g"
            return f"{name}[{', '.join(self.bounded_subscript(s, loops) for s in FIXED[name])}]"
        fitting = [name for name in names if RANKS[name] <= len(loops)]
        name = self.pick(*fitting or names)
        order = self.rng.sample(loops, len(loops))
        chosen = list(itertools.islice(itertools.cycle(order), RANKS[name]))
        if self.rng.random() < 0.6:
            chosen.sort()
        return f"{name}[{', '.join(self.subscript(counter, loops) for counter in chosen)}]"

    def value(self, loops, names, depth=2):
        if depth == 0:
            if self.wild():
                return self.pick(lambda: self.element(self.outputs, loops), *SCALARS, "2")
            if names and self.rng.random() < 0.4:
                return self.pick(*names)
            return self.element(self.inputs, loops)
        inner = lambda: self.value(loops, names, depth - 1)  # noqa: E731
        leaf = lambda: self.value(loops, names, 0)  # noqa: E731
        if self.wild():
            return self.pick(
                lambda: f"{self.pick('min', 'max')}({inner()}, {leaf()})",
                lambda: f"abs({inner()})",
                lambda: f"({leaf()} {self.pick('//', '%')} {self.pick('2', '-3', leaf)})",
                lambda: f"({inner()} if {self.test(loops, names)} else {leaf()})",
                lambda: f"({leaf()} + {self.rng.choice(loops).name})",
            )
        return self.pick(
            leaf, lambda: f"{leaf()} * {leaf()}", lambda: f"({inner()} {self.pick(*'+-')} {leaf()})"
        )

    def test(self, loops, names):
        (i, n), (j, _) = self.rng.choice(loops), self.rng.choice(loops)
        simple = (
            *(f"{i} > 0", f"{i} < {n} - 2", f"{i} <= {j}", f"{i} == {j}", f"{i} != {j} + 1"),
            *(f"0 <= {i} + {j} - 2 < {n}", f"{i} % 2 == 0", "stride > 1", f"2 * {i} >= {j} + 3"),
            *[lambda: f"{self.value(loops, names, 0)} > {self.pick('0', *SCALARS)}"] * 5,
        )
        if self.wild():
            left, right = self.pick(*simple), self.pick(*simple)
            return f"(({left}) {self.pick('and', 'or', '&', '|')} ({right}))"
        return self.pick(*simple)

    def update(self, target, loops, names):
        value = self.value(loops, names)
        if not self.wild():
            return [f"{target} += {value}"]
        return self.pick(
            [f"{target} = {value}"],
            [f"{target} -= {value}"],
            [f"{target} *= signs[{self.rng.choice(loops).name}]"],
            [f"{target} = {self.pick('min', 'max')}({target}, {value})"],
            [f"if {value} > {target}:", f"    {target} = {value}"],
        )

    def header(self, loops):
        counter = Counter("ijkl"[len(loops)], self.pick(*SIZES))
        n, span = counter.size, counter.size
        if self.wild():
            span = self.pick(f"1, {n}", f"1, {n} - 1", f"{n} - 1, -1, -1", f"0, {n}, 2", "3", "5")
        elif loops and self.wild():
            i, n = self.rng.choice(loops)
            counter = counter._replace(size=n)
            span = self.pick(
                *(i, f"{i} + 1", f"{i}, {n}", f"{i} + 1, {n}", f"{n} - {i}", f"{i} // 2"),
                *(f"max({i} - 2, 0), min({i} + 3, {n})", f"picks[{i}]", f"{i}, -1, -1"),
            )
        return counter, f"for {counter.name} in range({span}):"

    def loop(self, loops, names, depth, totals=()):
        counter, header = self.header(loops)
        return [header, *self.block([*loops, counter], names, depth - 1, totals)]

    def block(self, loops, names, depth, totals):
        """`names` are the temporaries in scope, and `totals` the accumulators."""
        names = list(names)
        count = self.pick(1, 1, 2) + self.wild()
        lines = [line for _ in range(count) for line in self.stmt(loops, names, depth, totals)]
        return [f"    {line}" for line in lines]

    def stmt(self, loops, names, depth, totals):
        output = lambda: self.element(self.outputs, loops)  # noqa: E731
        fresh, chance = f"v{next(self.numbers) % 3}", self.rng.random()
        if self.wild() and self.wild():
            return self.pick(
                [f"{self.pick(*SCALARS, *names)} = {self.value(loops, names, 1)}"],
                [f"if {self.test(loops, names)}:", "    continue"],
                [f"if {self.value(loops, names, 1)} > 8:", "    raise IndexError"],
                [f"count = {self.pick('count + 2', 'max(count, i)', 'count ^ i', 'i')}"],
            )
        if self.wild() and chance < 0.6:
            lines = [f"if {self.test(loops, names)}:", *self.block(loops, names, depth, totals)]
            return lines + (["else:", *self.block(loops, names, 0, totals)] if chance < 0.2 else [])
        if self.rng.random() < 0.12:
            lines = [f"{fresh} = {self.value(loops, names, 1)}"]
            names.append(fresh)
            if self.wild():
                lines += [f"if {self.test(loops, names)}:", f"    {fresh} = {output()}"]
            return lines + self.stmt(loops, names, depth, totals)
        if depth and chance < 0.35:
            return [
                f"{fresh} = {self.pick('zero', 'zero', output)}",
                *self.loop(loops, names, depth, (fresh, *totals)),
                f"{output()} {self.pick('=', '=', '+=')} {fresh}",
            ]
        if depth and chance < 0.85:
            return self.loop(loops, names, depth, totals)
        if totals and not self.wild():
            return self.update(self.pick(*totals), loops, names)
        return self.pick(
            lambda: self.update(output(), loops, names),
            lambda: self.update(output(), loops, names),
            lambda: [f"{output()} = {self.value(loops, names)}"],
            lambda: [f"{output()} = {self.value(loops, names)}"],
            lambda: self.update(self.pick(*SCALARS), loops, names),
            lambda: ["count += 1"] if self.wild() else self.update(output(), loops, names),
        )

    def source(self):
        nests = [self.loop([], [], self.pick(1, 2, 2, 3, 3)) for _ in range(self.pick(1, 1, 2, 3))]
        body = [
            self.pick("n, m = g.shape", "n = len(h)", "pass"),
            "s, t, count = zero, zero + 1, 0",
            *itertools.chain(*nests),
            "return s, t, count",
        ]
        return "\n    ".join([f"def nest({', '.join(PARAMETERS)}):", *body]) + "\n"


def random_source(rng, most_lines=22):
    while (source := Writer(rng).source()).count("\n") > most_lines:
        pass
    return source


class _Ruler:
    """Stands for an array, to learn how large it must be."""

    def __init__(self, rank):
        self.shape = [1] * rank
        self.values = itertools.cycle((1.0, -1.0, 2.0, 0.0, -2.0, 1.0, 3.0))

    def __getitem__(self, key):
        for axis, index in enumerate(key if isinstance(key, tuple) else (key,)):
            self.shape[axis] = max(self.shape[axis], index + 1, -index)
        return next(self.values)

    def __setitem__(self, key, value):
        self[key]


class Call:
    """Makes equal arguments again and again. Each array touches an unmapped page, and holds small
    integers unless `noisy`."""

    def __init__(self, rng, function, dtype, layouts, noisy=False):
        self.dtype, self.layouts = np.dtype(dtype), layouts
        self.edge = rng.choice(("end", "end", "start"))
        self.numbers = {**_sizes(rng, function), "stride": layouts["stride"]}
        self.offset = rng.choice((0, 1, 5, 10**6))
        self.numbers["zero"] = self.dtype.type(0)
        values = np.random.default_rng(rng.getrandbits(32))
        longest = max(self.numbers[size] for size in SIZES)
        self.arrays = {
            "signs": values.choice((-1, 1), longest + SPARE).astype(dtype),
            "picks": values.integers(-1, max(min(longest, 9), 1), longest + SPARE),
        }
        shapes = {name: [self.numbers[size] for size in sizes] for name, sizes in FIXED.items()}
        shapes |= self._measured(function, shapes)
        if rng.random() < 0.1:
            shapes[rng.choice(list(RANKS))][-1] -= 1
        has_specials = self.dtype.kind == "f" and rng.random() < 0.2
        for name, shape in shapes.items():
            is_mixed = layouts.get(name) == "single" and self.dtype == "f8" and not noisy
            array = values.integers(-3, 4, shape).astype("f4" if is_mixed else dtype)
            self.arrays[name] = array
            if noisy:
                array += values.random(shape)
            if has_specials and array.size:
                array.flat[rng.randrange(array.size)] = rng.choice((np.nan, np.inf, -np.inf))

    def _measured(self, function, fixed):
        rulers = {name: _Ruler(rank) for name, rank in RANKS.items()}
        roomy = {name: np.ones(shape) for name, shape in fixed.items()}
        try:
            function(**rulers, **roomy, **self.arrays, **self.numbers | {"zero": 0.0})
        except (IndexError, ZeroDivisionError):
            pass
        return {name: ruler.shape for name, ruler in rulers.items()}

    def arguments(self):
        arrays = {
            name: laid_out(array, self.layouts.get(name), self.edge)
            for name, array in self.arrays.items()
        }
        if shared := self.layouts.get("shared"):
            share_memory(arrays, *shared, self.offset, self.edge)
        return [(arrays | self.numbers)[name] for name in PARAMETERS]

    def __repr__(self):
        shapes = {name: array.shape for name, array in self.arrays.items()}
        return f"{self.dtype} {self.numbers} {shapes} {self.layouts} at the {self.edge}"


def laid_out(array, layout, edge):
    match layout:
        case "transposed":
            return guarded(array.T.copy(), edge).T
        case "reversed":
            return guarded(array[..., ::-1], edge)[..., ::-1]
        case "spaced":
            return guarded(array.repeat(2, -1)[..., 1:], edge)[..., ::2]
        case "padded":
            return guarded(np.concatenate([array[..., :1], array], -1), edge)[..., 1:]
        case "rolled":
            return np.moveaxis(guarded(np.moveaxis(array, 0, -1).copy(), edge), -1, 0)
        case "swapped":
            return guarded(array.astype(array.dtype.newbyteorder()), edge)
        case "unaligned":
            memory = guarded(np.frombuffer(array.tobytes() + b"0", np.uint8), "end")
            return memory[:-1].view(array.dtype).reshape(array.shape)
    return guarded(array, edge)


def share_memory(arrays, first, second, offset, edge):
    """Replaces two of the arrays by views of one buffer, if they have one dtype."""
    if arrays[first].dtype != arrays[second].dtype:
        return
    memory = guarded(np.concatenate([arrays[first].flat, arrays[second].flat]), edge)
    for name, start in ((first, 0), (second, min(offset, arrays[first].size))):
        arrays[name] = memory[start:][: arrays[name].size].reshape(arrays[name].shape)


def random_layouts(rng):
    """What a kernel compiles in, and so is best shared by the calls that test it."""
    kinds = ("transposed", "transposed", "reversed", "spaced", "single", "single")
    layouts = {name: rng.choice(kinds) for name in (*RANKS, *FIXED) if rng.random() < 0.2}
    layouts["shared"] = rng.sample(list(RANKS), 2) if rng.random() < 0.1 else None
    return layouts | {"stride": rng.choice((1, 2, 2, 3, -1, 0, 9))}


def _sizes(rng, function):
    depth = sum(name in function.__code__.co_varnames for name in "ijk")
    longest = min(round(MAX_POINTS ** (1 / depth)) + 2, 150)
    sizes = [rng.choice((0, 1, 2, 3, 4, 7, 8, 16, *[rng.randint(5, longest)] * 12)) for _ in SIZES]
    return dict(zip(SIZES, sizes[:1] * 3 if rng.random() < 0.2 else sizes, strict=True))
