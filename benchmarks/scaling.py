"""How compile time grows with a kernel: `python -m benchmarks.scaling [SIZE] [GROWTH ...]`.

Each growth takes a size and gives the lines of a function's body.
"""

import os
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hotloop


def statements(size):
    return ["s = k", *(f"s = (s * 3 + a[{n % 8}]) % {n + 5}" for n in range(size)), "return s"]


def statements_in_a_loop(size):
    steps = (f"    s = abs(s - b[i]) + {n}" for n in range(size))
    return ["for i in range(len(a)):", "    s = a[i]", *steps, "    a[i] = s"]


def stores_in_a_loop(size):
    return ["for i in range(8):", *(f"    a[i * {size} + {n}] = b[i] + {n}" for n in range(size))]


def variables(size):
    sums = (f"    s{n} += a[i] * {n}" for n in range(size))
    starts = (f"s{n} = 0.0" for n in range(size))
    return [*starts, "for i in range(len(a)):", *sums, *(f"b[{n}] = s{n}" for n in range(size))]


def loops(size):
    steps = (
        (f"for i in range({n % 3}, len(a)):", f"    a[i] = b[i] - a[i] + {n}") for n in range(size)
    )
    return [line for step in steps for line in step]


def loops_in_a_time_loop(size):
    return ["for step in range(k):", *(f"    {line}" for line in loops(size))]


def array_statements(size):
    return [f"{'ab'[n % 2]}[1:] = {'ba'[n % 2]}[:-1] + {n}" for n in range(size)]


def arrays(size):
    return [
        "t0 = a + b",
        *(f"t{n + 1} = t{n} + t{n // 2} % 3" for n in range(size)),
        f"return t{size}",
    ]


def nesting(size):
    headers = [
        f"{'    ' * n}for i{n} in range({'k' if n % 4 == 0 else 'k - 1'}):" for n in range(size)
    ]
    return [*headers, f"{'    ' * size}a[{' + '.join(f'i{n}' for n in range(size))}] += b[i0]"]


def nested_branches(size):
    tests = ((f"{' ' * n} if a[i] > {n - 9}:", f"{' ' * n}  b[i] += {n}") for n in range(size))
    return ["for i in range(len(a)):", *(line for test in tests for line in test)]


def terms(size):
    value = " + ".join(f"{n} * b[i + {n}]" for n in range(size))
    return [f"for i in range(len(a) - {size}):", f"    a[i] = {value}"]


def array_terms(size):
    return [f"return {' + '.join(f'{n} * b[{n}:{n - size}]' for n in range(size))}"]


def powers(size):
    return ["return " + " + ".join(f"a[{n}] ** 2 + k**k" for n in range(size // 2))]


def conditions(size):
    test = " or ".join(f"b[i] == {3 * n}" for n in range(size))
    return ["for i in range(len(a)):", f"    if {test}:", "        a[i] = 0"]


def branches(size):
    tests = ((f"    if s > {n % 7}:", f"        s -= b[i] + {n}") for n in range(size))
    body = (line for test in tests for line in test)
    return ["for i in range(len(a)):", "    s = a[i]", *body, "    a[i] = s"]


def elifs(size):
    tests = ((f"    {'el' * (n > 0)}if b[i] < {n}:", f"        a[i] += {n}") for n in range(size))
    return ["for i in range(len(a)):", *(line for test in tests for line in test)]


def returns(size):
    return [line for n in range(size) for line in (f"if a[{n}] > 99:", f"    return {n}")]


def calls(size):
    steps = (f"    s = helper(s, b[i] + {n})" for n in range(size))
    return ["for i in range(len(a)):", "    s = a[i]", *steps, "    a[i] = s"]


def reductions(size):
    return ["s = 0.0", *(f"s += (a[{n}:] * b[{n}:]).sum()" for n in range(size)), "return s"]


def unrolled(size):
    items = ", ".join(map(str, range(size)))
    inner = [f"    for n in ({items},):", "        a[i] += n * b[i + n]"]
    return [f"for i in range(len(a) - {size}):", *inner]


def comprehension(size):
    return [f"return sum([a[n] * n for n in ({', '.join(map(str, range(size)))},)])"]


GROWTHS = [
    *(statements, statements_in_a_loop, stores_in_a_loop, variables, loops, loops_in_a_time_loop),
    *(array_statements, arrays, nesting, nested_branches, terms, array_terms, conditions),
    *(powers, branches, elifs, returns, calls, reductions, unrolled, comprehension),
]


LARGEST = {nesting: 19, nested_branches: 90}  # that Python itself compiles


def source(growth, size):
    helper = "def helper(x, y):\n    if x > y:\n        return x - y\n    return x + 1\n"
    return helper + "\n    ".join(["def function(a, b, k):", *growth(size)]) + "\n"


def arguments(size):
    return (*np.random.default_rng(0).integers(-9, 10, (2, 8 * size + 200)).astype(float), 2)


def defined(text, folder):
    path = Path(folder, f"kernel{len(os.listdir(folder))}.py")
    path.write_text(text)
    return runpy.run_path(str(path))["function"]


def first_call_seconds(growth, size, folder):
    """CPU time, which other work on the machine changes little."""
    kernel = hotloop.kernel(defined(source(growth, size), folder))
    start = time.process_time()
    kernel(*arguments(size))
    return time.process_time() - start


def main(size="300", *names):
    hotloop.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOTLOOP_CACHE_DIR"] = f"{folder}/cache"
        first_call_seconds(reductions, 1, folder)
        for growth in (each for each in GROWTHS if not names or each.__name__ in names):
            large = min(int(size), LARGEST.get(growth, int(size)))
            sizes = round(large / 10), large
            seconds = [first_call_seconds(growth, each, folder) for each in sizes]
            times = "".join(f"{n:6}: {s:5.2f} s" for n, s in zip(sizes, seconds, strict=True))
            print(f"{growth.__name__:22}{times}{seconds[1] / seconds[0]:6.1f}x", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
