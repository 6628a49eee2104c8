import itertools
import math

import numpy as np
import pytest
from special_functions import (
    BINARY,
    NOT_IN_NUMPY,
    arguments,
    errors_in_ulps,
    evaluate,
    is_quick_to_judge,
)

from hotloop import machine, mathlib
from hotloop.ir import walk
from hotloop.ir.nodes import Op
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import F32, F64
from hotloop.ir.verify import verify

# Tighter than the 4 that is promised, since NumPy's own error adds to ours in a comparison.
ALLOWED_ULPS = dict.fromkeys(SPECIAL, 2.1) | {"expm1": 2.5, "tan": 3, "tanh": 3}

every_function = pytest.mark.parametrize("name", sorted(SPECIAL))
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(params=[True, False], ids=["fma", "no_fma"])
def has_fma(request):
    if request.param and not machine.current().has_fma:
        pytest.skip("this CPU has no FMA")
    return request.param


def vectorised(name, has_fma, *args):
    return evaluate(name, args, 32 // args[0].itemsize, has_fma)


def edge_arguments(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, 1 / info.eps + 1]
    sizes += [2 / info.eps - 1, 2 / info.eps, 1e30, info.max, math.inf, math.nan]
    values = [sign * size for size in sizes for sign in (1, -1)]
    rows = itertools.product(values, repeat=2 if name in BINARY else 1)
    return list(np.array(list(rows), dtype).T.copy())


def from_math_module(name, x):
    try:
        return getattr(math, name)(x)
    except OverflowError:
        return math.inf if name == "lgamma" else math.copysign(math.inf, x)
    except ValueError:
        return math.inf if name == "lgamma" else math.nan if x else math.copysign(math.inf, x)


def assert_same_bits(results, expected):
    np.testing.assert_array_equal(results, expected)
    known = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(results[known]), np.signbit(expected[known]))


@every_function
@both_dtypes
def test_accuracy_over_the_whole_range(name, dtype, has_fma):
    args = arguments(name, dtype, 80_000 if is_quick_to_judge(name, dtype) else 2000)
    errors = errors_in_ulps(name, args, vectorised(name, has_fma, *args))
    assert errors.max() <= ALLOWED_ULPS[name], [arg[errors.argmax()] for arg in args]


@every_function
@both_dtypes
def test_zeros_infinities_and_nan(name, dtype, has_fma):
    args = edge_arguments(name, dtype)
    with np.errstate(all="ignore"):
        if name in NOT_IN_NUMPY:
            expected = np.array([from_math_module(name, float(x)) for x in args[0]]).astype(dtype)
        else:
            expected = getattr(np, name)(*(arg.astype(np.longdouble) for arg in args)).astype(dtype)
    results = vectorised(name, has_fma, *args)
    ordinary = np.isfinite(expected) & (expected != 0) & (abs(expected) != 1)
    assert_same_bits(results[~ordinary], expected[~ordinary])
    errors = errors_in_ulps(name, [arg[ordinary] for arg in args], results[ordinary])
    assert errors.max() <= ALLOWED_ULPS[name]


@every_function
@both_dtypes
def test_scalar_and_vector_code_give_the_same_bits(name, dtype):
    has_fma = machine.current().has_fma
    columns = zip(arguments(name, dtype, 8000), edge_arguments(name, dtype), strict=True)
    args = [np.concatenate(parts) for parts in columns]
    assert_same_bits(vectorised(name, has_fma, *args), evaluate(name, args, 1, has_fma))


def exact_cases(dtype):
    info = np.finfo(dtype)
    whole = 2 ** (info.nmant + 1)
    exponents = range(info.minexp - info.nmant, info.maxexp)
    yield "exp2", [(n, 2.0**n) for n in exponents]
    yield "log2", [(2.0**n, n) for n in exponents]
    yield (
        "log10",
        [(float(f"1e{n}"), n) for n in range(info.minexp * 3 // 10, info.maxexp * 3 // 10)],
    )
    yield "cbrt", [(n**3, n) for n in range(-255, 256)]
    yield "gamma", [(n + 1, math.factorial(n)) for n in range(23 if info.bits == 64 else 14)]
    yield "hypot", [(m * m - n * n, 2 * m * n, m * m + n * n) for m in range(40) for n in range(m)]
    powers = [(x, n, x**n) for x in range(-300, 301) for n in range(54) if abs(x**n) <= whole]
    powers += [(n * n, 0.5, n) for n in range(4096)] + [(2, n, 2.0**n) for n in exponents]
    yield "pow", powers + [(x, 1, x) for x in arguments("exp", dtype, 8000)[0]]


@both_dtypes
def test_results_that_can_be_exact_are(dtype, has_fma):
    for name, rows in exact_cases(dtype):
        *args, expected = np.array(rows, float).astype(dtype).T.copy()
        np.testing.assert_array_equal(vectorised(name, has_fma, *args), expected, name)


def test_sine_of_the_double_closest_to_a_multiple_of_half_pi(has_fma):
    args = [np.array([6381956970095103 * 2.0**797, 1e22, math.pi, math.pi / 2])]
    for name in ("sin", "cos", "tan"):
        assert errors_in_ulps(name, args, vectorised(name, has_fma, *args)).max() <= 2


@every_function
def test_the_ir_is_well_typed_and_needs_no_library(name):
    for type in (F32, F64.vector(4)):
        function = mathlib.function(name, type, False)
        verify(function)
        used = {e.name for e in walk.all_expressions(function.body) if isinstance(e, Op)}
        # These become calls to the C library on a CPU without the instruction.
        assert not used & (SPECIAL | {"fma", "floor", "ceil", "trunc", "rint", "fmod"})
