"""Whether numbers are close, equal or of some kind."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import reusable
from hotloop.frontend.registry import implements


def operand(x: Any) -> Any:
    """Python numbers stay weak."""
    return reusable(x) if isinstance(x, (np.ndarray, tuple, list)) else x


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y = operand(a), operand(b)
    y = y * 1.0 if np.result_type(y).kind in "biu" else y
    is_close = np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return is_close | (np.isnan(x) & np.isnan(y) & bool(equal_nan))


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x, y = reusable(a1), reusable(a2)
    if x.ndim != y.ndim or x.shape != y.shape:
        return False
    return bool(np.all((x == y) | ((x != x) & (y != y) & bool(equal_nan))))


@implements(math.isclose)
def python_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = float(a), float(b)
    if x == y or math.isinf(x) or math.isinf(y):
        return x == y
    return abs(x - y) <= max(float(rel_tol) * max(abs(x), abs(y)), float(abs_tol))


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return np.isinf(x) & np.greater(x, 0)


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return np.isinf(x) & np.less(x, 0)


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> Any:
    return np.asarray(x).dtype.kind == "c"


@implements(np.isrealobj)
def isrealobj(x: Any) -> Any:
    return not np.iscomplexobj(x)


@implements(np.isscalar)
def isscalar(element: Any) -> Any:
    return isinstance(element, (int, float, complex, np.generic, str))


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return np.imag(x) == 0
