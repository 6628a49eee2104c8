"""Small C and Fortran routines that no schedule was made for, beside gcc and gfortran."""

import ctypes
from pathlib import Path

import numpy as np

import hotloop
from benchmarks import native
from benchmarks.suites.loaded import raced
from benchmarks.timing import OURS

FOLDER = Path(__file__).parent.parent


def everyday(options):
    for name, functions, args in contenders(np.random.default_rng(options.seed), options.case):
        yield raced(name, functions, args, lambda args: args[-1], options)


def contenders(rng, wanted=""):
    for file, compiler, cases in (
        ("everyday.c", "gcc", c_cases(rng)),
        ("everyday.f90", "gfortran", fortran_cases(rng)),
    ):
        library = native.build(FOLDER / file, native.FASTEST)
        for name, *args in (case for case in cases if wanted in case[0]):
            peer = _bound(library, name, args, is_c=compiler == "gcc")
            yield name, {compiler: peer, OURS: hotloop.load(FOLDER / file, name)}, args


def _bound(library, name, args, is_c):
    """Converts the arguments once, since that takes longer than some of the routines."""

    def converted(value):
        if isinstance(value, np.ndarray):
            return value.ctypes.data_as(ctypes.c_void_p)
        number = np.ctypeslib.as_ctypes(np.array(value, np.int32 if type(value) is int else None))
        return number if is_c else ctypes.byref(number)

    function, values = getattr(library, name if is_c else f"{name}_"), list(map(converted, args))
    function.restype = None
    return lambda *_: function(*values)


def _sparse(rng, rows):
    starts = np.cumsum([0, *rng.integers(2, 19, rows)]).astype(np.int32)
    columns = rng.integers(0, rows, starts[-1], np.int32)
    return rows, starts, columns, rng.random(len(columns)), rng.random(rows), np.zeros(rows)


def _integers(*shape, dtype=np.int32):
    return np.zeros(shape, dtype)


def c_cases(rng):
    n = 200_000
    x, y = rng.random((2, n))
    singles = rng.random((2, n), np.float32)
    a, b = rng.integers(0, 256, (2, 2 * n), np.uint8)
    first, second = rng.integers(-(10**6), 10**6, (2, n), np.int32)
    keys = rng.integers(0, 2**32, n, np.uint32)
    bases = rng.integers(0, 4, n, np.uint8)
    text = rng.choice(np.frombuffer(b"etaoinshrdlu  01\n", np.int8), n)
    return [
        ("csr_rows", *_sparse(rng, 20_000)),
        ("insertion_sort", 2000, first, _integers(2000)),
        ("unrolled_axpy", n // 2, np.float32(0.5), *singles.copy()),
        ("unrolled_dot", n // 4, x, y, np.zeros(1)),
        ("absolute_differences", 2 * n, a, b, _integers(1)),
        ("block_matching", 640, 64, a, b, _integers(64 * 64)),
        ("crc32_bytes", n, a, keys, _integers(1, dtype=np.uint32)),
        ("adler32", n, a, _integers(1, dtype=np.uint32)),
        ("run_lengths", n, bases // 3, _integers(2 * n, dtype=np.uint8)),
        ("base64", n, a, b, _integers(2 * n, dtype=np.uint8)),
        ("heap_sort", 10_000, x, np.zeros(10_000)),
        ("radix_pass", n, 8, keys, np.zeros_like(keys)),
        ("greatest_divisors", n // 10, first, second, _integers(n)),
        ("digit_sums", n // 2, first, _integers(n)),
        ("quantise", n, 37, first, _integers(n)),
        ("pattern_matches", n, 6, bases, bases[:6].copy(), _integers(1)),
        ("common_subsequence", 500, 500, bases, bases[500:], _integers(501, 501)),
        ("xorshift", n, np.zeros(n)),
        ("word_counts", n, text, _integers(3)),
        ("blend", 2 * n, 77, a, b, np.zeros_like(a)),
        ("first_above", n, np.float32(2), singles[0], _integers(1)),
        ("shortest_paths", 400, rng.integers(1, 1000, (400, 400), np.int32), _integers(400)),
    ]


def fortran_cases(rng):
    n = 50_000
    x = rng.random(n)
    spins = (2 * rng.integers(0, 2, (300, 300), np.int32) - 1).T
    return [
        ("unrolled_scale", n, 0.5, x, np.zeros(n)),
        ("sparse_sweep", *_sparse(rng, 20_000)),
        ("deposit", n, 1000, 0.001, x, np.zeros(1001)),
        ("table_lookup", n, 500, np.sort(rng.random(500)), x, np.zeros(n)),
        ("neighbours", 600, 0.2, rng.random((600, 3)).T, _integers(600)),
        ("pivoted_lu", 150, rng.random((150, 150)).T, np.zeros((150, 150)).T),
        ("newton_roots", n // 5, 100 * x, np.zeros(n)),
        ("spin_flips", 300, rng.random((300, 300)).T, spins),
    ]
