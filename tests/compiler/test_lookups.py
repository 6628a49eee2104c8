"""Subscripts that come from data: pivots, neighbours in a table, and short windows with checks."""

import random
import textwrap

import numpy as np
import pytest
from harness import Expected, compiling, defined, has_fallen_back

import hotloop
from guarded import guarded


def _relaxation(rng):
    """Every iteration reads one element of the row that the loop writes."""
    row = rng.choice(["y[{}]", "t[0, {}]", "t[r, {}]"])
    own, pivot = row.format("v"), row.format(rng.choice(["u", "u", "m"]))
    weight = rng.choice(["x[v]", "x[v]", "k[v]", "table[u, v]"])
    update = rng.choice(
        [
            f"if {pivot} + {weight} < {own}:\n {own} = {pivot} + {weight}",
            f"new = {pivot} - {weight}\nif new < {own}:\n {own} = new\n z[v] = u",
            f"{own} = {own} - {pivot} * 0.5",
            f"{own} += 1\nz[v] = {pivot} > 3",
            f"{own} = {pivot} + 1\ncount += 1",
        ]
    )
    test = rng.choice(["", "", "k[v] > 2", "k[v] > 99", "k[v] % 2 and x[v] > 1", "v != u"])
    update = f"if {test}:\n{textwrap.indent(update, ' ')}" if test else update
    span = rng.choice(["len(y)", "len(y)", "2, len(y) - 3", "m, len(y)", "-4, len(y)", "r"])
    loop = f"u = k[r] - {rng.choice([0, 0, 4])}\nfor v in range({span}):\n"
    return "for r in range(len(t)):\n" + textwrap.indent(loop + textwrap.indent(update, " "), " ")


def _interpolation(rng):
    size, row = rng.choice([("len(x)", "x[{}]"), ("table.shape[1]", "table[{row}, {}]")])
    rows = rng.choice([("2", "2"), ("j", "j"), ("j", "j - 1")])
    beside = rng.choice(["i + 1", "i - 1", f"(i + 1) % {size}", f"min(i + 1, {size} - 1)", "i + 2"])
    first, second = rng.sample(["i", "n"], 2)
    reads = [f"a = {row.format(first, row=rows[0])}", f"b = {row.format(second, row=rows[1])}"]
    between = rng.choice([[], [], ["y[v] = a"], ["if k[v] > 5:\n n = i"], ["t[0, v] = 2"]])
    place = rng.choice(["k[v]", "k[v] - 3", "int(v * 0.9)", "int(x[v]) * 3", "v * m // 7"])
    lines = [f"i, j = {place}, k[v] % 9", f"n = {beside}", reads[0], *between, reads[1]]
    body = "\n".join([*lines, "y[v] += a * 2 - b"])
    test = rng.choice(["", "", "k[v] > 3", "k[v] > 999", f"0 < k[v] < {size} - 1"])
    body = f"if {test}:\n{textwrap.indent(body, ' ')}" if test else body
    return "for v in range(len(y)):\n" + textwrap.indent(body, " ")


def _window(rng):
    width = rng.choice([2, 3, 4, 8])
    place = rng.choice(["v + c", f"{width} * v + c", "k[v] + c"])
    item = f"int({rng.choice(['bytes_', 'bytes_', 'k', 'x'])}[{place}])"
    fold = rng.choice(
        [
            f"s |= ({item} & 1) << c",
            f"s |= {item} << {rng.choice(['c', '7 * c', '(c + m % 7)'])}",
            f"s = s * {rng.choice([2, 10, 64])} + {item}",
            f"s += {item} * (c - 1)",
            f"if {item} > 4:\n s |= 1 << c",
            f"if c == 1:\n continue\nif {item} % 2:\n s += 60 << c\nelse:\n s -= 1",
            f"s ^= {item} >> c\ncount += s",
            f"for e in range(2):\n s += {item} + e\n y[v] += s / (e + m)",
        ]
    )
    result = rng.choice(["z[v] = s", "z[v] = s // 9", "small[v] = s", "small[v] = s % 256"])
    body = f"s = {rng.choice(['0', '0', 'm'])}\nfor c in range({width}):\n"
    body += f"{textwrap.indent(fold, ' ')}\n{result}"
    return f"for v in range(len(y) // {width} - 1):\n" + textwrap.indent(body, " ")


def _flags(rng):
    tests = ["bytes_[v] > 0", "bytes_[v + 1] > bytes_[v]", "k[v] % 3", "s > 9", "x[v] < s"]
    updates = ["s += 1", "s |= 8", "s -= 3", "s = 200", "s *= 200", "s = m", "s, q = s + q, s"]
    lines = [f"s = q = {rng.choice(['0', '1', 'int(bytes_[v])', 'count'])}"]
    for _ in range(rng.randint(1, 6)):
        lines.append(f"if {rng.choice(tests)}:\n {rng.choice(updates)}")
        lines += rng.choice([[], [], [f"else:\n {rng.choice(updates)}"], ["q += s"]])
    lines.append(rng.choice(["z[v] = s + q", "small[v] = s", "z[v] = s\ncount = s % 5"]))
    return "for v in range(len(y)):\n" + textwrap.indent("\n".join(lines), " ")


def _resampling(rng):
    """What it finds and checks for a row is the same all along that row."""
    row = rng.choice(["int(r * m / 3)", "int(r / (m - 1))", "r * 9 // m", "round(r * 1.7)"])
    column = rng.choice(["v", "int(v * 0.6)", "k[v]"])
    span = rng.choice(["len(y)", "len(y)", "r", "m", "3", "k[r]"])
    use = rng.choice([f"t[r, v] = table[i, {column}]", "t[r, v] += i", "y[v] = x[i]\ni += 1"])
    body = rng.choice([f"i = {row}\n{use}", f"z[v] = count\ni = count = {row}\n{use}"])
    return f"for r in range(len(t)):\n for v in range({span}):\n" + textwrap.indent(body, "  ")


def _filter(rng):
    test = rng.choice(["x[v] > 3", "x[v] > 7", "x[v] >= 0", "y[v] > 2", "bytes_[v] and k[v] % 2"])
    test = rng.choice([test, test, f"{test} and x[v - 1] < 8", f"v > 0 and {test}"])
    rows = ["y[{}]", "z[{}]", "small[{}]", "t[1, {}]", "t[m % 3, {}]", "table[{}, 2]"]
    values = ["x[v]", "v", "y[v] + 1", "k[v]", "bytes_[v]", "7", "count", "y[v - 1]"]
    stores = [
        f"{rng.choice(rows).format(rng.choice(['count'] * 5 + ['count - 1', 'count + 1']))}"
        f" = {rng.choice(values)}"
        for _ in range(rng.choice([1, 1, 2, 3]))
    ]
    stores.insert(rng.choice([0, 9, 9]), "count += 1")
    if rng.random() < 0.3:
        stores = ["p = count", *(line.replace("[count", "[p") for line in stores)]
    other = rng.choice(["", "", "", "\nelse:\n z[0] = v", "\nif y[v] == 8 and m < 0:\n 1 // 0"])
    body = f"if {test}:\n" + textwrap.indent("\n".join(stores), " ") + other
    start, first = rng.choice(["0", "0", "m"]), rng.choice([0, 1, 9])
    return f"count = {start}\nfor v in range({first}, len(y)):\n" + textwrap.indent(body, " ")


def _red_and_black(rng):
    beside = rng.choice(["t[r, v - 1] + t[r, v + 1]", "t[r, v - 1]", "t[r, v - 1] * t[r - 1, v]"])
    span = f"{rng.choice(['1 + r % 2', '1', 'm'])}, len(y) - 1, 2"
    return f"for r in range(len(t)):\n for v in range({span}):\n  t[r, v] = {beside} - 1"


def _delay(rng):
    """Variables hand values on, from one iteration to the next or further."""
    handing = [
        *("a = x[v]", "a = y[v]", "b = a", "b = x[v] * 2", "a, b = b, x[v - 1]", "a = b + x[v]"),
        *("j = v", "j = k[v]", "a = a + 1", "if x[v] > 4:\n b = 1.0\nelse:\n b = 2.0"),
        *("if k[v] % 2:\n a = x[v]", "if v > 0:\n a = x[k[v]]\nelse:\n a = 0.0", "b = 3.0"),
    ]
    using = ["y[v] = a - b", "t[r, v] += a", "count += a < x[v]", "z[v] = j", "y[v] -= x[j] * b"]
    lines = rng.sample(handing, rng.randint(1, 2)) + rng.sample(using, rng.randint(1, 2))
    lines = lines[::-1] if rng.random() < 0.7 else rng.sample(lines, len(lines))
    span = rng.choice(["len(y)", "len(y)", "1, len(y)", "m", "r", "r, m", "-3, len(y)", "k[r]"])
    start, loop = "a = b = x[0]\nj = m - 1", f"for v in range({span}):\n"
    loop += textwrap.indent("\n".join(lines), " ")
    end = rng.choice(["", "", "\ntable[r, 0] = a + 2 * b + j"])
    before, within = rng.choice([(start, loop + end), ("", f"{start}\n{loop}{end}")])
    return f"{before}\nfor r in range({rng.choice([1, 'len(t)'])}):\n" + textwrap.indent(
        within, " "
    )


def _best_so_far(rng):
    test = rng.choice(["k[v] % 3", "k[v] > 999", "bytes_[v] and k[v] > 4"])
    better = rng.choice(["u < 0 or x[v] < x[u]", "x[v] + table[p, 1] < s", "abs(y[v] - y[p]) < s"])
    act = rng.choice(["u, s = v, x[v]", "u = p = v", "u = v\n   y[p] = x[v]", "u = v\n   p -= 9"])
    start = f"u, s, p = {rng.choice(['-1', 'm'])}, x[0], {rng.choice(['k[r]', 'm', 'k[r] - 3'])}"
    loop = f"for v in range(len(y)):\n  if {test} and ({better}):\n   {act}"
    return f"for r in range(len(t)):\n {start}\n {loop}\n z[r] = u"


def _marking(rng):
    tests = ["x[v] > 7", "x[v] > 99", "k[v] == r", "x[v] > 3 and y[v] < 2", "v < m"]
    marks = ["found = True", "p = v", "p = 2 * v - r", "p = m", "p = 1", "q = r", "count += 1"]
    marks += ["y[v] += 1", "q = p", "z[k[v]] += v", "s = max(s, x[v])", "z[count % 5] = v"]
    lines = [
        f"if {rng.choice(tests)}:\n" + textwrap.indent("\n".join(rng.sample(marks, n)), " ")
        for n in rng.choice([[1], [2], [3], [1, 1], [2, 1]])
    ]
    span = rng.choice(["len(y)", "len(y)", "m", "len(y) - 1, 2, -1"])
    loop = f"for v in range({span}):\n" + textwrap.indent("\n".join(lines), " ")
    loop += rng.choice(["", "\ntable[r, 0] = p + found", "\nt[r, 0] = found\nfound = False"])
    start, end = "found, p, q, s = False, -7, -1, x[0]", "table[0, :4] = found, p, q, s"
    return f"{start}\nfor r in range(len(t)):\n{textwrap.indent(loop, ' ')}\n{end}"


def _border(rng):
    low = rng.choice(["p = -p", "p = -p - 1", "p += len(x)", "p = 0", "p = p"])
    high = rng.choice(["p = 2 * len(x) - 2 - p", "p -= len(x)", "p = len(x) - 1", "p = m"])
    fold = rng.choice(
        [
            f"if p < 0:\n {low}\nif p >= len(x):\n {high}",
            f"if p < 0:\n {low}\nelif p >= len(x):\n {high}",
            f"if p >= len(x) or p == m:\n {high}",
            "p = -p if p < 0 else p\np = p if p < len(x) else p - len(x)",
        ]
    )
    body = f"p = v + c\n{fold}\n" + rng.choice(["y[v] += x[p] * c", "z[p] += c", "count += p"])
    span = rng.choice(["-2, 3", "-m, m", "-11, 12"])
    return f"for v in range(len(y)):\n for c in range({span}):\n" + textwrap.indent(body, "  ")


def _periodic(rng):
    w = rng.choice(["m", "m", "3", "8", "20", "len(t)"])
    lines = [f"y[v // {w}] += x[v]", f"y[v % {w}] -= x[v]", f"z[v] = k[v // {w}] - k[v % {w}]"]
    lines += [f"t[r, v] = table[v // {w}, v % {w}]", "count += v", f"y[v] = y[v % {w}] + 1"]
    lines += [f"p = v % {w}\nif p > 1:\n count += k[p]"]
    body = "\n".join(rng.sample(lines, rng.randint(1, 2)))
    span = rng.choice(["len(y)", "len(y)", "len(y) - 9", "m * 4", "r"])
    return f"for r in range(len(t)):\n for v in range({span}):\n" + textwrap.indent(body, "  ")


def _match(rng):
    item = rng.choice(["x[v + c]", "x[v + c]", "k[v + c]", "x[v - c]", "y[v + c]", "t[c, v]"])
    wanted = rng.choice(["x[c]", "y[c]", "k[r + c]", "x[c + m]", "y[v + c]", "4"])
    test = rng.choice([f"{item} == {wanted}", f"abs({item} - {wanted}) < 3", f"{item} > {wanted}"])
    loop = rng.choice(
        [
            f"while c < m and {test}:\n c += 1",
            f"while {test} and c < 3:\n c += 1",
            f"while c < 4:\n if not {test}:\n  break\n c += 1",
            f"while c < m and {test}:\n c += 2\n count += 1",
        ]
    )
    uses = ["count += c == m", "if c >= 2:\n count += v", "if c == 3:\n y[v] = 4", "z[v] = c"]
    uses += ["if c > 1:\n z[count % 5] = v\n count += 1", "if c and x[v + m] > 3:\n count += 1"]
    body = f"c = {rng.choice(['0', '0', '1', 'r'])}\n{loop}\n{rng.choice(uses)}"
    span = rng.choice(["len(y) - m + 1", "len(y) - 9", "r + 1, len(y) - 8", "len(y)"])
    return f"for r in range(3):\n for v in range({span}):\n" + textwrap.indent(body, "  ")


def _nested_sums(rng):
    term = rng.choice(["table[v, c] * x[c]", "abs(table[v, c])", "table[v, c] * t[r, c]"])
    uses = ["u += s * y[v]", "u = max(u, s + x[v])", "u += s % 5\nz[v] = s"]
    body = f"s = {rng.choice(['0.0', 'y[v]'])}\nfor c in range(len(x)):\n s += {term}\n"
    loop = "for v in range(m):\n" + textwrap.indent(body + rng.choice(uses), " ")
    return "for r in range(len(t)):\n" + textwrap.indent(f"u = 0.0\n{loop}\ny[r] = u % 7", " ")


def _row_sums(rng):
    term = rng.choice(["table[v, c] * x[c]", "abs(table[v, c])", "table[c, v] - table[v, c + m]"])
    start = rng.choice(["s = 0.0", "s = y[v]", "w = x[v]\ns = w * 2"])
    uses = ["u += s % 5", "if s > u:\n u, count = s, v", "u = max(u, s)\nz[v] = s", "u = s"]
    uses += ["e = s % 3\nfor c in range(len(x)):\n t[0, c] += e * table[v, c]\nu += e"]
    uses += ["if s % 2:\n s = 1.0\nu += s % 7", "u += 1\ny[v - 1] = s % 4", "count += s > 50"]
    body = f"{start}\nfor c in range({rng.choice(['len(x)', 'm', '3'])}):\n s += {term}\n"
    loop = "for v in range(len(y)):\n" + textwrap.indent(body + rng.choice(uses), " ")
    if rng.random() < 0.4:
        loop = "for _ in range(m % 3):\n" + textwrap.indent(loop, " ")
    return f"u = 0.0\n{loop}\ny[0] = u"


def _arguments(seed, n, dtype, m, edge):
    rng = np.random.default_rng(seed)
    x, y, t, table = (rng.integers(0, 9, s).astype(dtype) for s in (n, n, (5, n), (n + 1, n + 1)))
    k = rng.integers(0, n - rng.choice([0, 2]), n)
    bytes_ = rng.integers(0, rng.choice([2, 256]), n + 8).astype("u1")
    arrays = x, y, t, table, k, np.zeros(n, int), bytes_, np.zeros(n, "u1")
    return *(guarded(array, edge) for array in arrays), m


def function_of(loop):
    body = textwrap.indent(f"count = 0\n{loop}\nreturn count", " ")
    return defined(f"def f(x, y, t, table, k, z, bytes_, small, m):\n{body}\n")


SHAPES = (
    *(_relaxation, _interpolation, _window, _flags, _resampling),
    *(_filter, _red_and_black, _delay, _best_so_far, _marking, _border, _periodic),
    *(_match, _nested_sums, _row_sums),
)


def lookups(rng):
    loop = rng.choice(SHAPES)(rng)
    print(loop)
    function, dtype = function_of(loop), rng.choice(["f4", "f8"])
    kernel = hotloop.kernel(function)
    for n in rng.sample([9, 12, 40, 77, 300], 2):
        for m in (1, 6, -2, n):
            options = rng.randrange(2**32), n, dtype, m, rng.choice(["start", "end"])
            Expected(function, lambda options=options: _arguments(*options), True).check(kernel)


@pytest.mark.parametrize("seed", range(60))
def test_a_lookup_does_what_python_does(seed):
    lookups(random.Random(seed))


@pytest.mark.parametrize(
    "loop",
    [
        "for r in range(5):\n u = k[r]\n for v in range(len(y)):\n"
        "  if x[v] > 2 and y[u] + table[u, v] < y[v]:\n   y[v] = y[u] + table[u, v]",
        "for v in range(len(y)):\n y[v] /= y[m]",
        "ok = True\nfor v in range(len(y)):\n if x[v] > 7:\n  ok, count = False, v\nz[0] = ok",
        "for v in range(len(y)):\n for c in range(-2, 3):\n  p = v + c\n  if p < 0:\n   p = -p\n"
        "  if p >= len(x):\n   p = 2 * len(x) - 2 - p\n  y[v] += x[p]",
        "a = b = 0.0\nfor v in range(len(y)):\n y[v] = x[v] + a - b\n a, b = x[v], a",
        "for v in range(len(y) // 8):\n s = 0\n for c in range(8):\n"
        "  s |= (int(bytes_[8 * v + c]) & 1) << c\n small[v] = s",
        "for v in range(len(y)):\n y[v] = v * m / len(x)",
        "for v in range(len(y)):\n s = 0\n for c in range(8):\n"
        "  if bytes_[v + c] > bytes_[v]:\n   s |= 1 << c\n small[v] = s",
    ],
)
def test_these_run_in_vectors(machine_shape, loop):
    function, options = function_of(loop), (0, 300, "f8", 7, "end")
    kernel = hotloop.kernel(function)
    Expected(function, lambda: _arguments(*options), True).check(kernel)
    assert "tile v" in kernel.source("plan", *_arguments(*options))
    loops = kernel.source("loops", *_arguments(*options))
    assert "while" not in loops and "uint8'" not in loops


@pytest.mark.parametrize(("width", "length"), [(4, 300), (7, 300), (30, 300), (1000, 99_000)])
def test_a_remainder_needs_no_checked_code_even_if_it_is_empty(width, length):
    def totals(x, width):
        whole = len(x) // width
        out = np.zeros((len(x) + width - 1) // width)
        for block in range(whole):
            for i in range(width):
                out[block] += x[block * width + i]
        for i in range(len(x) % width):
            out[whole] += x[whole * width + i]
        return out

    def divided(x, width):
        out = np.zeros((len(x) + width - 1) // width)
        for i in range(len(x)):
            out[i // width] += x[i]
        return out

    for function in (totals, divided):
        with compiling() as variants:
            expected = Expected(function, lambda: (np.arange(float(length)), width))
            expected.check(hotloop.kernel(function))
        assert variants and not has_fallen_back(variants)


def test_neighbours_are_loaded_together():
    function = function_of("for v in range(len(y)):\n i = k[v]\n y[v] = x[i] * 2 - x[i - 1]")
    code = hotloop.kernel(function).source("llvm", *_arguments(0, 300, "f8", 1, "end"))
    assert "load <2 x double>" in code


@pytest.mark.parametrize(
    "arm",
    [
        "y[count] = y[v]\n  count += 1",
        "small[count] = y[v]\n  count += 1",
        "count += 1\n  z[count - 1] = v\n  t[2, count] = 1",
    ],
)
def test_a_filter_compresses_vectors(arm):
    function = function_of(f"for v in range(len(y) - 1):\n if y[v] > 2:\n  {arm}")
    kernel, options = hotloop.kernel(function), (0, 300, "f8", 1, "end")
    Expected(function, lambda: _arguments(*options)).check(kernel)
    assert "compress" in kernel.source("loops", *_arguments(*options), machine="skylake-avx512")


def test_one_guard_serves_the_distances_of_a_search_for_the_nearest_few(machine_shape):
    function = function_of(
        "for r in range(len(table)):\n s = 0.0\n for v in range(len(x)):\n"
        "  s += (table[r, v] - x[v]) ** 2\n if s > y[4]:\n  p = 4\n"
        "  while p and y[p - 1] < s:\n   y[p] = y[p - 1]\n   p -= 1\n  y[p] = s"
    )
    kernel, options = hotloop.kernel(function), (0, 40, "f8", 1, "end")
    Expected(function, lambda: _arguments(*options)).check(kernel)
    plan = kernel.source("plan", *_arguments(*options))
    assert "loop r" in plan and "tile v" in plan


def test_a_search_for_a_pattern_skips_its_mismatches(machine_shape):
    function = function_of(
        "for v in range(len(y) - m + 1):\n c = 0\n while c < m and bytes_[v + c] == bytes_[c]:\n"
        "  c += 1\n if c == m:\n  count += 1"
    )
    kernel = hotloop.kernel(function)
    for m in range(6):
        Expected(function, lambda m=m: _arguments(m, 300, "f8", m, "end")).check(kernel)
    assert "picked" in kernel.source("loops", *_arguments(0, 300, "f8", 5, "end"))


@pytest.mark.parametrize("rows", ["len(y)", "len(y) - m"])
def test_a_row_whose_sum_goes_into_another_is_read_in_vectors(machine_shape, rows):
    function = function_of(
        f"for v in range({rows}):\n s = 0.0\n for c in range(len(x)):\n"
        "  s += table[v, c] * x[c]\n count += s * y[v]"
    )
    kernel, options = hotloop.kernel(function), (0, 300, "f8", 1, "end")
    Expected(function, lambda: _arguments(*options)).check(kernel)
    assert "tile c" in kernel.source("plan", *_arguments(*options))


def test_what_follows_the_sums_of_rows_runs_in_vectors_across_them(machine_shape):
    def likelihood(features, labels, weights):
        total = 0.0
        for i in range(len(features)):
            z = 0.0
            for j in range(len(weights)):
                z += features[i, j] * weights[j]
            total += labels[i] * z - np.log(1 + np.exp(z))
        return total

    rng, kernel = np.random.default_rng(0), hotloop.kernel(likelihood)
    args = rng.random((500, 40)), rng.random(500), rng.normal(0, 0.1, 40)
    assert kernel(*args) == pytest.approx(likelihood(*args), rel=1e-12)
    assert "vector(z[" in kernel.source("loops", *args)


def test_python_integers_divide_with_one_rounding_in_vectors():
    def quotients(a, b, out):
        for i in range(len(out)):
            out[i] = int(a[i]) / int(b[i])

    rng = np.random.default_rng(0)
    a, b = rng.integers(-(2**63), 2**63, (2, 3000)) >> rng.integers(0, 24, (2, 3000)) ** 2 % 62
    a[:4], b[:4] = [0, -(2**63), -(2**63), 2**54 + 2], [-(2**60), -1, -(2**63), 1]
    b[b == 0] = 3
    out = np.empty(len(a))
    hotloop.kernel(quotients)(a, b, out)
    expected = np.array([x / y for x, y in zip(a.tolist(), b.tolist(), strict=True)])
    assert out.tobytes() == expected.tobytes()
