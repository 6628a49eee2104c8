"""Runs a special function over arrays, and gives arguments and true values to judge it by."""

import ctypes
import math
from functools import cache

import mpmath
import numpy as np

from hotloop import machine
from hotloop.codegen import loader
from hotloop.codegen.emit import ENTRY_SYMBOL, module_text
from hotloop.codegen.objects import object_code
from hotloop.ir import build
from hotloop.ir.nodes import Array, For, Function, Load, Op, Store, Var
from hotloop.ir.types import I64, POINTER, Type

ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
BINARY = {"pow", "atan2", "hypot"}
NOT_IN_NUMPY = {"erf", "erfc", "gamma", "lgamma"}


@cache
def compiled(name, dtype, lanes, has_fma):
    """Machine code for `f(frame, context)`; the frame has a count, an output and the inputs."""
    element = Type("float", 8 * np.dtype(dtype).itemsize)
    count, i = Var("count", I64), Var("i", I64)
    pointers = [Var(f"p{n}", POINTER) for n in range(3 if name in BINARY else 2)]
    strides = (build.const(element.bytes),)
    out, *args = (
        Load(Array(p.name, element, p, (count,), strides, frozenset({p.name})), (i,), lanes)
        for p in pointers
    )
    store = Store(out, Op(name, tuple(args), out.type))
    loop = For(i, build.ZERO, count, (store,), step=lanes, brief=True)
    text = module_text([Function(name, (count, *pointers), (), (loop,))], has_fma)
    library = loader.Library([object_code(text, machine.current().target)], {}, [ENTRY_SYMBOL])
    function = ENTRY_TYPE(library.address(ENTRY_SYMBOL))
    function.library = library  # keeps the code loaded
    return function


def evaluate(name, args, lanes, has_fma):
    count = len(args[0])
    padded = [np.resize(arg, -(-count // lanes) * lanes) for arg in args]
    out = np.empty_like(padded[0])
    frame = np.array([len(out), *(array.ctypes.data for array in (out, *padded))], np.uint64)
    assert compiled(name, out.dtype.name, lanes, has_fma)(frame.ctypes.data, None) == 0
    return out[:count]


def arguments(name, dtype, count, seed=0):
    """Finite values in random order: any bits, everyday sizes, and each function's hard places."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    each = count // 8

    def signed(values):
        return values * rng.choice([-1, 1], len(values))

    def spread(low, high):
        return signed(np.exp2(rng.uniform(low, high, each)))

    def near(points):
        return rng.choice(points, each) * (1 + spread(-info.nmant - 1, -2))

    def column():
        overflow = info.maxexp * math.log(2)
        edges = [0.5, 1, 2, 0.5**0.5, 2**0.5, 0.35, overflow, info.maxexp, overflow**0.5]
        hard = signed(near(edges))
        if name in ("sin", "cos", "tan"):
            hard = near(np.rint(spread(0, 45)) * np.pi / 2)
        elif name in ("gamma", "lgamma"):
            roots = [
                -2.4570247382208006,
                -2.7476826467274127,
                -3.14358088834998,
                -3.955294284858598,
            ]
            hard = near([*range(-24, 12), *roots * 4, 35, 171, -170])
        parts = [
            np.frombuffer(rng.bytes(each * info.bits // 8), dtype),
            spread(info.minexp - info.nmant, info.minexp + 4),
            spread(-info.nmant - 4, info.nmant + 4),
            spread(-3, 5),
            rng.uniform(-1, 1, each),
            rng.uniform(-4, 4, each),
            rng.uniform(-1.2, 1.2, each) * overflow,
            hard,
        ]
        values = np.concatenate([part.astype(dtype) for part in parts])
        return rng.permutation(np.where(np.isfinite(values), values, 1))

    with np.errstate(all="ignore"):
        if name not in BINARY:
            return [column()]
        x, y = column(), column()
        if name == "pow":  # aim most results between underflow and overflow
            x = np.where(rng.random(len(x)) < 0.9, abs(x), x)
            aimed = rng.uniform(-1.2, 1.05, len(x)) * info.maxexp / np.log2(abs(x).astype(float))
            aimed = np.where(x < 0, np.rint(aimed), aimed)
        else:
            aimed = x * rng.uniform(-3, 3, len(x))
        aimed = aimed.astype(dtype)
        return [x, np.where(np.isfinite(aimed) & (rng.random(len(x)) < 0.7), aimed, y)]


def _true_value(name, *args):
    x = args[0]
    if name in ("gamma", "lgamma") and x <= 0 and x == int(x):
        return math.inf if name == "lgamma" else math.nan if x else math.copysign(math.inf, x)
    if name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "erfc", "gamma"):
        x = max(min(x, 2000.5), -2000.5)  # no result changes beyond, and mpmath gets slow
    others = {
        "exp2": lambda x: 2**x,
        "lgamma": lambda x: mpmath.loggamma(x).real,
        "log2": lambda x: mpmath.log(x, 2),
        "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    }
    value = (others.get(name) or getattr(mpmath, name))(mpmath.mpf(x), *args[1:])
    return math.nan if isinstance(value, mpmath.mpc) else value


def errors_in_ulps(name, args, results):
    """Against NumPy in a wider type where there is one, and otherwise against mpmath."""
    if is_quick_to_judge(name, results.dtype):
        wide = np.float64 if results.dtype == np.float32 else np.longdouble
        with np.errstate(all="ignore"):
            true = getattr(np, name)(*(arg.astype(wide) for arg in args))
            rounded = true.astype(results.dtype)
            return _unless_equal(results, rounded, (results - true) / _spacing(rounded))
    with mpmath.workprec(100), np.errstate(all="ignore"):
        true = [_true_value(name, *map(float, row)) for row in zip(*args, strict=True)]
        rounded = np.array([float(value) for value in true]).astype(results.dtype)
        ulps = [
            float((float(result) - value) / float(ulp))
            for result, value, ulp in zip(results, true, _spacing(rounded), strict=True)
        ]
        return _unless_equal(results, rounded, np.array(ulps))


def is_quick_to_judge(name, dtype):
    has_wider = dtype == np.float32 or np.finfo(np.longdouble).nmant > 60
    return has_wider and name not in NOT_IN_NUMPY


def _spacing(rounded):
    return np.spacing(np.fmin(abs(rounded), np.finfo(rounded.dtype).max * 0.75))


def _unless_equal(results, rounded, ulps):
    """Infinities and NaN must match exactly."""
    same = (results == rounded) | (np.isnan(results) & np.isnan(rounded))
    finite = np.isfinite(results) & np.isfinite(rounded)
    return np.where(finite, abs(ulps), np.where(same, 0, np.inf))
