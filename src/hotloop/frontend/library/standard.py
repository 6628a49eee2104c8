"""The standard library's functions on Python's own numbers that are not ufuncs."""

import functools
import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.maths import count_bits
from hotloop.frontend.registry import implements


@implements(int.bit_length)
def bit_length(n: Any) -> Any:
    return int(count_bits(abs(np.int64(n)).astype(np.uint64)))


@implements(int.bit_count)
def bit_count(n: Any) -> Any:
    return int(np.bitwise_count(np.int64(n)))


@implements(float.is_integer)
def is_integer(x: Any) -> Any:
    return math.isfinite(x) and float(np.floor(x)) == float(x)


@implements(functools.reduce)
def reduce(function: Any, iterable: Any, *initial: Any) -> Any:
    if not initial and len(iterable) == 0:
        raise TypeError("reduce() of empty iterable with no initial value")
    result = initial[0] if initial else iterable[0]
    for item in iterable if initial else iterable[1:]:
        result = function(result, item)
    return result


@implements(map)
def map_(function: Any, *iterables: Any) -> Any:
    return [function(*items) for items in zip(*iterables, strict=False)]
