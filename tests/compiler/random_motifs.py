"""Random programs made of the loops that users write, one after another over shared arrays."""

import itertools
import math
import re

from random_sources import Numbers, indented, nest

# Each array's axes. Inputs may have a narrower dtype than the arrays that are written.
INPUTS = {"A": "nm", "B": "mp", "E": "pm", "r": "n", "u": "m", "q": "p"}
OUTPUTS = {"C": "np", "D": "nm", "G": "nm", "H": "mp", "S": "nn", "w": "n", "v": "m", "z": "p"}
EXTENTS = (1, 2, 3, 4, 8, 13, 16, 17, 31, 64, 100, 127, 128, 129, 256, 300, 513, 1000, 2048, 40_000)
COUNTERS = {"n": "i", "m": "j", "p": "k"}


class Writer(Numbers):
    def __init__(self, rng):
        super().__init__(rng)
        self.used, self.costs = set(), {"nm"}  # arrays, and the axes of each nest
        self.grown, self.written, self.ahead = set(), set(), []
        motifs = [self.product] * 4 + [self.nearest, self.extreme, self.recurrence, self.local] * 2
        motifs += [self.neighbours, self.arrays] * 3 + [self.table, self.pairs, self.passes]
        motifs += [self.scatter, self.window, self.search, self.staged, self.staged, self.best]
        body = []
        for motif in rng.choices(motifs, k=self.pick(1, 1, 2, 2, 3, 4)):
            self.written, self.ahead = set(), []
            lines = motif()
            for _ in range(self.pick(0, 0, 1, 2)):
                self.disturb(lines)
            body += self.ahead + lines
            self.grown |= self.written
        if rng.random() < 0.3:
            body += [
                line for name in sorted(self.grown) * self.is_whole for line in self.small(name)
            ]
            body += ["D, G = G, D"] * ({"D", "G"} <= self.used and rng.random() < 0.5)
            body = nest(["for step in range(steps):"], body)
        self.axes = {name: axes for name, axes in (INPUTS | OUTPUTS).items() if name in self.used}
        self.source = self.function(body)

    def function(self, body):
        lengths = {
            f"{axis} = {name}.shape[{position}]"
            for name, axes in self.axes.items()
            for position, axis in enumerate(axes)
            if self.rng.random() < 0.3
        }
        start = [*sorted(lengths), "total, place = np.float64(0), 0"]
        header = f"def program({', '.join(self.axes)}, labels, n, m, p, steps):"
        return "\n".join(nest([header], [*start, *body, "return total, place"])) + "\n"

    def disturb(self, lines):
        """Adds a store to some loop, which may forbid what the motif would otherwise allow."""
        position = self.rng.randrange(len(lines))
        margin = indent = len(lines[position]) - len(lines[position].lstrip())
        counters = {}
        for line in reversed(lines[:position]):
            if (own := len(line) - len(line.lstrip())) < indent:
                indent = own
                if found := re.fullmatch(r" *for (\w+) in range\((?:1, )?([nmp])\):", line):
                    counters[found[2]] = found[1]
        name = self.pick(*sorted(self.used))
        axes = (INPUTS | OUTPUTS)[name]
        here = [counters.get(axis, "0") for axis in axes]
        near = [self.pick(at, f"{at} - 1", f"max({at} - 1, 0)", "0") for at in here]
        target, source = (f"{name}[{', '.join(at)}]" for at in self.shuffled([here, near]))
        if counters and not lines[position].lstrip().startswith(("else", "elif")):
            lines.insert(position, f"{' ' * margin}{target} = {self.pick(source, '1')}")

    def small(self, name):
        at = ", ".join(counters := "ij"[: len(OUTPUTS[name])])
        headers = [f"for {i} in range({n}):" for i, n in zip(counters, OUTPUTS[name], strict=True)]
        return self.pick(
            [f"{name}[:] = np.clip({name}, -3, 3)"],
            nest(headers, [f"{name}[{at}] = {name}[{at}] % 7 - 3"]),
        )

    def name(self, axes, writes=False):
        names = [n for n, own in (INPUTS | OUTPUTS).items() if sorted(own) == sorted(axes)]
        outputs = [name for name in names if name in OUTPUTS]
        if writes:
            names = outputs
        elif self.is_whole or self.rng.random() < 0.8:
            names = [name for name in names if name not in self.written]
        name = self.pick(*names, *[name for name in names if name in self.grown] * 2)
        if self.is_whole and name in self.grown:
            self.ahead += self.small(name)
            self.grown.remove(name)
        self.used.add(name)
        self.written |= {name} if writes else set()
        return name

    def array(self, axes, writes=False):
        """A function from subscripts along `axes` to the text of an element."""
        name = self.name(axes, writes)
        order = 1 if (INPUTS | OUTPUTS)[name] == axes else -1

        def element(*subscripts):
            text = f"{name}[{', '.join(subscripts[::order])}]"
            return self.widened(text) if name in INPUTS else text

        return element

    def loops(self, axes):
        return [f"for {COUNTERS[axis]} in range({axis}):" for axis in axes]

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def product(self):
        rows, inner, columns = self.pick("nmp", "nmp", "npm", "mnp", "nmn", "nm_", "mn_")
        outer = (rows + columns).strip("_")
        self.costs.add(outer + inner)
        out = self.array(outer, writes=True)(*"ij"[: len(outer)])
        x = self.array(rows + inner)("i", "k")
        y = self.array((inner + columns).strip("_"))(*"kj"[: len(outer)])
        term = self.pick(
            *[f"{x} * {y}"] * 4, self.squared(f"{x} - {y}"), f"abs({x} - {y})", f"{x} + {y}"
        )
        headers = [f"for {i} in range({n}):" for i, n in zip("ij", outer, strict=False)]
        along = f"for k in range({self.pick(*[inner] * 5, f'1, {inner}', f'0, {inner}, 2')}):"
        update = self.pick(
            *["{0} += {1}"] * 6, "{0} -= {1}", "{0} = {0} + {1}", "{0} = min({0}, {1})"
        )
        if rows == columns and self.rng.random() < 0.6:
            headers[1] = f"for j in range({self.pick('i', 'i + 1', 'i, n')}):"
        elif self.rng.random() < 0.4:
            return nest(self.shuffled([*headers, along]), [update.format(out, term)])
        ending = self.pick("acc", "acc", "max(acc, 0)", f"2 * acc - {out}", "acc if acc > 2 else 1")
        return self.pick(
            nest(headers, [f"{out} = 0", *nest([along], [update.format(out, term)])]),
            nest(
                headers,
                [
                    f"acc = {self.zero()}",
                    *nest([along], [update.format("acc", term)]),
                    f"{out} = {ending}",
                ],
            ),
        )

    def squared(self, value):
        """NumPy's scalars square with `pow`, which now and then rounds the other way."""
        return f"np.square({value})" if self.is_noisy else f"({value}) ** 2"

    def nearest(self):
        self.costs.add("nmp")
        least, sums, counts = (self.array(axes, writes=True) for axes in ("n", "pm", "p"))
        x, centre = self.array("nm")("i", "j"), self.array("pm")("k", "j")
        gap = f"{x} - {centre}"
        distance = self.pick(
            [f"d += {self.squared(gap)}"], [f"e = {gap}", "d += e * e"], [f"d -= {x}"]
        )
        search = [
            f"d = {self.zero()}",
            *nest(self.loops("m"), distance),
            f"if d {self.pick('<', '<=')} best:",
            *indented(self.pick(["best, which = d, k"], ["best = d", "which = k"])),
        ]
        body = [f"best, which = {self.cast}(30000), 0", *nest(self.loops("p"), search)]
        body += ["labels[i] = which", f"{least('i')} = best"]
        gather = [
            f"{counts('which')} += 1",
            *nest(self.loops("m"), [f"{sums('which', 'j')} += {x}"]),
        ]
        return nest(self.loops("n"), body + self.pick([], gather))

    def extreme(self):
        out, x = self.array("n", writes=True), self.array("nm")
        better = f"if {x('i', 'j')} {self.pick('>', '>=', '<', '<=')} "
        start = f"best, where = {x('i', '0')}, 0"
        span = self.pick("m", "1, m", "m - 1, -1, -1")
        row = [f"for j in range({span}):", f"    {better}best:"]
        row += [f"        best = {x('i', 'j')}", "        where = j"]
        by_index = [f"for j in range({span}):", f"    {better}{x('i', 'where')}:"]
        by_index += ["        where = j"]
        store = [f"{out('i')} = best", "labels[i] = where % p"]
        everywhere = [f"{better}best:", f"    best, place = {x('i', 'j')}, i * m + j"]
        return self.pick(
            nest(self.loops("n"), [start, *row, *store]),
            nest(self.loops("n"), [start, *by_index, *store]),
            [f"best = {x('0', '0')}", *nest(self.loops(self.shuffled("nm")), everywhere)],
        )

    def recurrence(self):
        rows, along = self.shuffled("nm")
        at = COUNTERS[along]
        out, x = self.array("nm", writes=True), self.array("nm")("i", "j")
        steps = [[f"s += {x}"], [f"s = {x} - s"], [f"s = max(s + {x}, 0)"]]
        steps += [[f"t = max(t, {x})", f"s = min(s, {x} - t)"], [f"s, t = t, {x} - s"]]
        steps += [[f"if {x} > 0:", "    s += 1", "else:", f"    s = {self.cast}(0)"]]
        steps += [[f"s = t - {x}", f"t = {self.cast}({x})"]]
        steps += [[f"s = 0.75 * s + 0.25 * {x}"], [f"s += ({x} - s) / ({at} + 1)"]] * self.is_noisy
        span = self.pick(along, along, f"{along} - 1, -1, -1")
        body = nest([f"for {at} in range({span}):"], [*self.pick(*steps), f"{out('i', 'j')} = s"])
        start = f"s = t = {self.cast}(0)"
        earlier = out(*(f"{i} - 1" if i == at else i for i in "ij"))
        headers = self.shuffled([*self.loops(rows), f"for {at} in range(1, {along}):"])
        return self.pick(
            *[nest(self.loops(rows), [start, *body])] * 3,
            [start, *nest(self.loops(rows), body)],
            nest(headers, [f"{out('i', 'j')} = {earlier} + {x}"]),
        )

    def local(self):
        out, cells = self.array("n", writes=True)("i"), self.array("nm", writes=True)
        x, size = self.array("nm"), self.pick(2, 3, 4, 5, 9)
        each, value = f"for c in range({size}):", x("i", "j")
        make = f"local = np.zeros({size}, {self.cast})"
        shift = [f"for c in range({size} - 1, 0, -1):", "    local[c] = local[c - 1]"]
        gather = [each, f"    local[c] = {x('i', '(j + c) % m')}"]
        fill = self.pick(
            [each, f"    local[c] += {value} * c"],
            [f"local[j % {size}] += {value}"],
            [each, f"    local[c] = max(local[c], {x('i', 'max(j - c, 0)')})"],
            [*shift, f"local[0] = {value}", f"{cells('i', 'j')} = local[-1] - local[0]"],
            [*gather, "local.sort()", f"{cells('i', 'j')} = local[{size // 2}]"],
        )
        use = self.pick([f"{out} = local[0] - local[-1]"], [each, f"    {out} += local[c]"])
        body = [*nest(self.loops("m"), fill), *use]
        row = [
            f"row = np.empty(m, {self.cast})",
            *nest(self.loops("m"), [f"row[j] = {value} + 1"]),
            *nest(self.loops("m"), [f"{cells('i', 'j')} = row[j] - row[m - 1 - j]"]),
        ]
        return self.pick(
            *[nest(self.loops("n"), [make, *body])] * 2,
            [make, *nest(self.loops("n"), self.pick([], ["local[:] = 0"]) + body)],
            nest(self.loops("n"), row),
            [row[0], *nest(self.loops("n"), row[1:])],
        )

    def neighbours(self):
        out, x = self.array("nm", writes=True)("i", "j"), self.array("nm")
        reach = self.pick(1, 1, 2)
        offsets = self.pick(
            [f"for {d} in range(-{reach}, {reach + 1}):" for d in ("di", "dj")],
            [f"for {d} in (-1, 0, 1):" for d in ("di", "dj")],
            ["for di, dj in ((-1, 0), (1, 0), (0, -1), (0, 1)):"],
        )
        add = self.pick(
            "acc += {}", "acc += {}", "acc = max(acc, {})", "acc += (di - dj) * {}"
        ).format
        inside = add(x("i + di", "j + dj"))
        outside = "if i + di < 0 or i + di >= n or j + dj < 0 or j + dj >= m:"
        body = self.pick(
            ["if 0 <= i + di < n and 0 <= j + dj < m:", f"    {inside}"],
            [outside, "    continue", inside],
            [add(x("(i + di) % n", "(j + dj) % m"))],
            [add(x("min(max(i + di, 0), n - 1)", "min(max(j + dj, 0), m - 1)"))],
            ["if (di != 0 or dj != 0) and 0 <= i + di < n:", f"    {add(x('i + di', 'j'))}"],
        )
        ending = self.pick("acc", f"acc - 4 * {x('i', 'j')}", "1 if acc == 3 else 0")
        return nest(
            self.loops("nm"), [f"acc = {self.zero()}", *nest(offsets, body), f"{out} = {ending}"]
        )

    def table(self):
        if self.rng.random() < 0.3 and not self.is_whole:
            self.costs.add("nnn")
            s, w = self.array("nn", writes=True), self.array("n", writes=True)
            cell, through = s("i", "j"), (s("i", "k"), s("k", "j"))
            every, later = (
                [f"for {i} in range({span}):" for i in "ij"] for span in ("n", "k + 1, n")
            )
            return self.pick(
                nest(
                    ["for k in range(n):", *every], [f"{cell} = min({cell}, {' + '.join(through)})"]
                ),
                nest(["for k in range(n):", *later], [f"{cell} -= {' * '.join(through)}"]),
                nest([every[0], "for j in range(i):"], [f"{w('i')} -= {cell} * {w('j')}"]),
            )
        d, x = self.array("nm", writes=True), self.array("nm")("i", "j")
        cell, up, left, corner = (d(i, j) for j in ("j", "j - 1") for i in ("i", "i - 1"))
        body = self.pick(
            [f"{cell} = {x} + min({up}, {left}, {corner})"],
            [
                f"if {x} > 0:",
                f"    {cell} = {corner} + 1",
                "else:",
                f"    {cell} = max({up}, {left})",
            ],
        )
        return nest(self.shuffled(["for i in range(1, n):", "for j in range(1, m):"]), body)

    def pairs(self):
        self.costs.add("nn")
        out, x = self.array("n", writes=True), self.array("n")
        force = [f"f = {x('i')} - {x('j')}", f"{out('i')} += f"]
        span, body = self.pick(
            ("i + 1, n", [*force, f"{out('j')} -= f", "total += f * f"]),
            ("n", ["if i != j:", *indented(force)]),
            ("i", [f"if {x('i')} > {x('j')}:", "    place += 1"]),
        )
        return nest(["for i in range(n):", f"for j in range({span}):"], body)

    def passes(self):
        rows, along = self.shuffled("nm")
        out, x = self.array("nm", writes=True)("i", "j"), self.array("nm")("i", "j")
        each = self.loops(along)
        body = [f"top = acc = {self.cast}(0)", *nest(each, [f"top = max(top, {x})"])]
        body += nest(each, [f"{out} = {x} - top", f"acc += {out}"])
        return nest(self.loops(rows), body + nest(each, [f"{out} {self.pick('-=', '+=')} acc"]))

    def scatter(self):
        bins, out = self.array("p", writes=True), self.array("n", writes=True)
        x, y, value = self.array("nm")("i", "j"), self.array("pm"), self.array("n")("i")
        keep = [f"if {value} > 0:", f"    {out('place')} = {value}", "    place += 1"]
        ragged = ["for i in range(n):", "for j in range(min(labels[i], m)):"]
        return self.pick(
            nest(self.loops("n"), [f"{bins('labels[i]')} += {value}"]),
            nest(self.loops("nm"), [f"if 0 <= {x} < p:", f"    {bins(f'int({x})')} += 1"]),
            nest(self.loops("nm"), [f"{out('i')} += {x} * {y('labels[i]', 'j')}"]),
            ["place = 0", *nest(self.loops("n"), keep)],
            nest(ragged, [f"{out('i')} += {x}"]),
        )

    def window(self):
        self.costs.add("np")
        out, x, taps = self.array("n", writes=True), self.array("n"), self.array("p")("k")
        add = f"{out('i')} += {taps} * {{}}".format
        each = self.loops("np")
        return self.pick(
            nest(self.shuffled(["for i in range(n - p + 1):", each[1]]), [add(x("i + k"))]),
            nest(self.shuffled(each), ["if i >= k:", f"    {add(x('i - k'))}"]),
            nest([each[0], "for k in range(min(p, i + 1)):"], [add(x("i - k"))]),
            nest(["for i in range((n - p) // 2):", each[1]], [add(x("2 * i + k"))]),
            nest(
                ["for i in range(p, n):", "for j in range(i - p, i):"],
                ["k = i - j - 1", self.pick(add(x("j")), f"{out('j')} += {taps}")],
            ),
            nest(
                [each[0], "for j in range(max(i - p + 1, 0), min(i + 2, n)):"],
                [f"{out('i')} += {x('j')}"],
            ),
            nest(each, ["if i + k < n:", f"    {out('i + k')} += {taps} * {x('i')}"]),
        )

    def staged(self):
        """A temporary that a later nest reads at several places."""
        out, x = self.array("nm", writes=True), self.array("nm")
        value = self.pick(f"2 * {x('i', 'j')}", f"{x('i', 'j')} - {x('i', 'max(j - 1, 0)')}")
        fill = self.pick([f"stage[i, j] = {value}"], [f"e = {value}", "stage[i, j] = e * e"])
        reads = ["stage[i - 1, j]", "stage[i, j - 1]", "stage[i, j]", "stage[n - 1 - i, j]"]
        use = f"{out('i', 'j')} = {' - '.join(self.rng.sample(reads, self.pick(1, 2, 3)))}"
        return [
            f"stage = np.{self.pick('empty', 'zeros')}((n, m), {self.cast})",
            *nest(self.loops("nm"), fill),
            *nest(self.shuffled(["for i in range(1, n):", "for j in range(1, m):"]), [use]),
        ]

    def best(self):
        """The two largest of each row, and a walk along links."""
        out, x = self.array("n", writes=True)("i"), self.array("nm")("i", "j")
        ranking = [f"if {x} > first:", f"    first, second = {x}, first"]
        ranking += [f"elif {x} > second:", f"    second = {x}"]
        links = ["at, hops = i, 0", "while labels[at] < at and hops < 5:", "    at = labels[at]"]
        two = [f"first = second = {self.cast}(-2)", *nest(self.loops("m"), ranking)]
        return self.pick(
            nest(self.loops("n"), [*two, f"{out} = first + second"]),
            nest(self.loops("n"), [*links, "    hops += 1", f"{out} = hops"]),
        )

    def search(self):
        out, x = self.array("nm", writes=True)("i", "j"), self.array("nm")("i", "j")
        escape = [f"s, count = {x}, 0", "while abs(s) < 50 and count < 9:", "    s = s * s - 2"]
        first = nest(self.loops("m"), [f"if {x} > 2:", "    break", f"{out} = {x}"])
        return self.pick(
            nest(self.loops("nm"), [*escape, "    count += 1", f"{out} = count"]),
            nest(self.loops("n"), first),
        )

    def arrays(self):
        def whole(axes):
            name = self.name(axes)
            text = name if (INPUTS | OUTPUTS)[name] == axes else f"{name}.T"
            return f"{text}.astype({self.cast})" if self.narrow != self.wide else text

        out = self.name("nm", writes=True)
        x, row, column = whole("nm"), whole("m"), whole("n")
        options = [
            f"{out}[:] = {x} * {row} - {column}[:, None]",
            f"{out} += np.where({x} > 0, {x}, {row})",
            f"{out}[1:-1, 1:-1] = {x}[2:, 1:-1] + {x}[:-2, 1:-1] - {x}[1:-1, 2:] * {x}[1:-1, :-2]",
            f"{out}[{x} < 0] = 1",
            f"{out}[:] = {x} - {x}.max(axis={self.pick(0, 1)}, keepdims=True)",
            f"{out}[1:] = ({x}.min(axis=1)[::-1][:-1] - {column}[1:])[:, None]",
            f"rise = {x}[1:] - {x}[:-1]; {out}[1:-1] = rise[1:] - rise[:-1]",
            f"{out}[::2] = {x}[::-2]",
            f"{out}[:] = np.cumsum({x}, axis={self.pick(0, 1)}, dtype={self.cast})",
        ]
        if not self.is_noisy:  # NumPy's sums are regrouped in every mode
            self.costs.add("nmp")
            options += [lambda: f"{out} += {whole('np')} @ {whole('pm')}"] * 3
            options += [f"{out} -= ({x} @ {row})[:, None]", f"total += ({x} * {row}).sum()"]
        return [self.pick(*options)]

    def sizes(self, most_points):
        """Whose largest nest has a good part of that many points, where that can be."""
        costs = {*self.costs, *self.axes.values()}
        extents = [extent for extent in EXTENTS if extent**1.5 <= most_points]
        for attempt in itertools.count():
            sizes = {axis: self.pick(*extents) for axis in "nmp"}
            points = max(math.prod(sizes[axis] for axis in axes) for axes in costs)
            elements = max(math.prod(sizes[axis] for axis in axes) for axes in self.axes.values())
            if points <= most_points and elements <= 10**6:
                if points * 30 >= most_points or attempt > 200:
                    return sizes

    def values_for(self, generator, most_points):
        sizes = self.sizes(most_points)
        arrays = {
            name: self.values(
                generator,
                [sizes[axis] for axis in axes],
                self.narrow if name in INPUTS else self.wide,
            )
            for name, axes in self.axes.items()
        }
        labels = generator.integers(sizes["p"], size=sizes["n"])
        return {**arrays, "labels": labels, **sizes, "steps": self.pick(0, 1, 2, 3, 5)}
