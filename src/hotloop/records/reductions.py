"""Sums, means and extremes of a `Ragged`, with NumPy's dtypes."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop.records import kernels
from hotloop.records.layout import no_values, numeric

if TYPE_CHECKING:
    from hotloop.records.ragged import Array, Ragged

BLOCK_BYTES = 16 << 20
_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def total(records: Ragged, axis: int | None, dtype: Any) -> Any:
    return _reduce(records, "sum", axis, _zero(records._dtype, dtype))


def mean(records: Ragged, axis: int | None, dtype: Any) -> Any:
    if dtype is None:
        dtype = np.float64 if records.dtype.kind in "biu" else records.dtype
    zero = _zero(records.dtype, dtype)
    if _is_by_record(axis) and _like(records.dtype, zero.dtype, "mean") is not None:
        return _reduce(records, "mean", axis, zero)
    sums = total(records, axis, np.float32 if zero.dtype == np.float16 else dtype)
    with np.errstate(invalid="ignore"):
        means = sums / (np.int64(records.size) if axis is None else records.lengths)
    return means.astype(zero.dtype, copy=False)


def extreme(records: Ragged, name: str, axis: int | None, initial: Any) -> Any:
    if initial is not None:
        return _reduce(records, name, axis, records.dtype.type(initial))
    advice = f"so it has no {name}imum: give `initial`, a value that every record starts from"
    if not _is_by_record(axis):
        if not records.size:
            raise ValueError(f"the Ragged has no values, {advice}")
    elif (is_empty := records.offsets[1:] == records.offsets[:-1]).any():
        raise ValueError(f"record {is_empty.argmax()} is empty, {advice}")
    return _reduce(records, name, axis, _neutral(records.dtype, name == "min"))


def deliver(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}; expected {result.shape}")
    np.copyto(out, result)
    return out


@functools.lru_cache(256)
def _zero(own: np.dtype[Any], asked: Any) -> Any:
    """Of the type in which NumPy sums."""
    if asked is None:
        asked = np.int64 if own.kind in "bi" else np.uint64 if own.kind == "u" else own
    return numeric(asked).type(0)


def _neutral(dtype: np.dtype[Any], is_minimum: bool) -> Any:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if is_minimum else np.iinfo(dtype).min)
    if dtype.kind == "b":
        return dtype.type(is_minimum)
    far = np.inf if is_minimum else -np.inf
    return dtype.type(complex(far, far) if dtype.kind == "c" else far)


def _is_by_record(axis: int | None) -> bool:
    if axis not in (None, 1, -1):
        raise ValueError(f"axis is None for all values, or 1 for each record, not {axis!r}")
    return axis is not None


@functools.cache
def _like(own: np.dtype[Any], result: np.dtype[Any], name: str) -> Array | None:
    """What tells kernels the values' dtype, or None if they cannot make this reduction."""
    floats = "fd" if name in ("min", "max") else "fdFD"
    if name == "mean" and result.char not in floats:
        return None
    compiles = all(dtype.kind in "biu" or dtype.char in floats for dtype in (own, result))
    return no_values(own) if compiles else None


def _reduce(records: Ragged, name: str, axis: int | None, start: Any) -> Any:
    is_by_record, like = _is_by_record(axis), _like(records._dtype, start.dtype, name)
    if like is None:
        return _reduce_with_numpy(records, _UFUNCS[name], is_by_record, start)
    if is_by_record:
        return kernels.reduce_records(records._spaced, like, name, start, "each")
    if records.is_mapped:
        values = kernels.reduce_records(records._spaced, like, name, start, "all")
    else:
        values = records.values
    return kernels.reduce_values(values, name, start)


def _reduce_with_numpy(records: Ragged, step: np.ufunc, is_by_record: bool, start: Any) -> Any:
    """For what kernels do not take: half and long floats, and the order of complex numbers."""
    dtype = np.float32 if start.dtype == np.float16 else start.dtype
    parts: list[Array] = [np.empty(0, dtype)]
    for block in records._blocks(BLOCK_BYTES):
        filled = block.lengths > 0
        found = step.reduceat(block.values.astype(dtype, copy=False), block.offsets[:-1][filled])
        parts.append(np.full(len(block), start, dtype))
        parts[-1][filled] = step(found, start)
    each = np.concatenate(parts)
    return (each if is_by_record else step.reduce(each, initial=start)).astype(start.dtype)
