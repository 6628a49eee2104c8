"""A `Ragged` as Arrow and Awkward arrays that share its memory."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hotloop.extras import needing

if TYPE_CHECKING:
    from hotloop.records.ragged import Array, Ragged


def to_arrow(records: Ragged) -> Any:
    arrow = _library("pyarrow", extra="arrow")
    if records.dtype.kind == "c" or records.dtype.char == "g":
        raise TypeError(f"Arrow has no type for {records.dtype}")
    values = arrow.array(_native_values(records))
    return arrow.LargeListArray.from_arrays(arrow.array(records.offsets), values)


def to_awkward(records: Ragged) -> Any:
    awkward = _library("awkward", extra="awkward")
    values = awkward.contents.NumpyArray(_native_values(records))
    offsets = awkward.index.Index64(records.offsets)
    return awkward.Array(awkward.contents.ListOffsetArray(offsets, values))


def _native_values(records: Ragged) -> Array:
    """Neither library reads the other byte order."""
    values = records.values
    return values if values.dtype.isnative else values.astype(values.dtype.type)


def _library(name: str, extra: str) -> Any:
    with needing(extra, "this conversion"):
        return import_module(name)
