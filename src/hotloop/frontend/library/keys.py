"""Keys: integers of 32 or 64 bits that are in the same order as the numbers they stand for."""

from typing import Any

import numpy as np

NEGATIVE_ZERO_KEY = -1


def key_type(a: Any) -> Any:
    return np.int64 if a.itemsize == 8 else np.int32


def as_key(x: Any) -> Any:
    """-0.0 is before 0.0, and NaN is after every number."""
    kind = key_type(x)
    if x.dtype.kind == "f":
        return mirrored((abs(x) if x != x else x).view(kind))
    return shifted(x.astype(kind), x.dtype)


def tying_key(x: Any) -> Any:
    """The two zeros have one key, and so has every NaN."""
    return as_key((np.nan if x != x else x + 0) if x.dtype.kind == "f" else x)


def from_key(key: Any, dtype: Any) -> Any:
    return mirrored(key).view(dtype) if dtype.kind == "f" else shifted(key, dtype).astype(dtype)


def mirrored(bits: Any) -> Any:
    """Turns a sign and a size into an integer, or back."""
    return bits ^ ((bits >> (8 * bits.itemsize - 1)) & np.iinfo(bits.dtype).max)


def shifted(bits: Any, dtype: Any) -> Any:
    """Moves an unsigned type that fills the key to the signed range, or back."""
    fills_key = dtype.kind == "u" and dtype.itemsize == bits.itemsize
    return bits ^ np.iinfo(bits.dtype).min if fills_key else bits


def distance(key: Any, least: Any) -> Any:
    return (np.int64(key) - np.int64(least)).astype(np.uint64)
