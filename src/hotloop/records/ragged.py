"""`Ragged`: records of different lengths."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeAlias, overload

import numpy as np

from hotloop.records import conversions, kernels, reductions
from hotloop.records.layout import numeric
from hotloop.signature import Compound, RaggedParts

Array: TypeAlias = np.ndarray[Any, Any]

ITERATED_RECORDS = 1024  # whose offsets become Python integers at a time


class Ragged(Compound):
    """A sequence of one-dimensional arrays: record `i` is `values[offsets[i] : offsets[i + 1]]`.

    `offsets` rise from 0 to `len(values)`. Contiguous `values` are not copied.
    """

    # A slice shares `_all_values` and a part of `_marks`, which are offsets that need not start at
    # zero. Its own offsets and values are made when they are first needed.
    __slots__ = ("_all_values", "_dtype", "_kept_parts", "_kept_spaced", "_marks", "_offsets")

    def __init__(self, values: Any, offsets: Any) -> None:
        _refuse_masks([values])
        values, given = np.asarray(values), np.asarray(offsets)
        if values.ndim != 1 or given.ndim != 1 or given.dtype.kind not in "iu" or not len(given):
            raise ValueError("a Ragged needs a vector of values and a vector of integer offsets")
        numeric(values.dtype)
        if given[0] != 0 or given[-1] != len(values) or (given[1:] < given[:-1]).any():
            raise ValueError(f"offsets must rise from 0 to the number of values, {len(values)}")
        self._all_values: Array = np.ascontiguousarray(values).view()
        self._hold(values.dtype, given.astype(np.int64))

    def _hold(self, dtype: np.dtype[Any], marks: Array) -> None:
        marks.setflags(False)  # type: ignore[call-arg]  # a keyword takes three times as long
        self._dtype, self._marks = dtype, marks
        self._offsets: Array | None = None if marks.item(0) else marks
        self._kept_parts: Any = None
        self._kept_spaced: tuple[Array, Array, int] | None = None

    @staticmethod
    def _trusting(values: Array, marks: Array) -> Ragged:
        records = Ragged.__new__(Ragged)
        records._all_values = values
        records._hold(values.dtype, marks)
        return records

    @staticmethod
    def from_arrays(arrays: Iterable[Any], dtype: Any = None) -> Ragged:
        """A copy of the given records, by default in the dtype to which theirs promote."""
        records = list(arrays)
        values = _joined(records, dtype)
        numeric(values.dtype)
        offsets = np.fromiter(chain([0], map(len, records)), np.int64, len(records) + 1)
        return Ragged._trusting(values, offsets.cumsum())

    @property
    def values(self) -> Array:
        """All records end to end. For a mapped file this is a read-only copy, made once."""
        self._pack()
        values: Array = self._parts[0]
        return values

    @property
    def offsets(self) -> Array:
        """Where each record starts in `values`, and then where the last ends. Read-only."""
        offsets = self._offsets
        if offsets is None:
            offsets = self._offsets = self._marks - self._marks[0]
            offsets.setflags(write=False)
        return offsets

    @property
    def lengths(self) -> Array:
        lengths: Array = self._marks[1:] - self._marks[:-1]
        return lengths

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> int:
        """The number of values in all records."""
        return int(self._marks[-1] - self._marks[0])

    @property
    def is_mapped(self) -> bool:
        """Whether the values are read from the file."""
        return False

    def __len__(self) -> int:
        return len(self._marks) - 1

    def __iter__(self) -> Iterator[Array]:
        values, start = self._all_values, self._marks.item(0)
        for first in range(1, len(self._marks), ITERATED_RECORDS):
            for stop in self._marks[first : first + ITERATED_RECORDS].tolist():
                yield values[start:stop]
                start = stop

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> Array: ...
    @overload
    def __getitem__(self, key: slice | Array | list[Any]) -> Ragged: ...
    def __getitem__(self, key: Any) -> Array | Ragged:
        """An integer or a plain slice gives a view. Steps, masks and index arrays copy."""
        count = len(self)
        if isinstance(key, slice):
            first, stop, step = key.indices(count)
            if step == 1:
                return self._run(first, max(first, stop))
            return self._gathered(np.arange(first, stop, step))
        if isinstance(key, tuple):
            raise TypeError("a Ragged takes one index: write r[i][j]")
        if not isinstance(key, int) and np.ndim(key):
            return self._gathered(_chosen(np.asarray(key), count))
        index = operator.index(key)
        if not -count <= index < count:
            raise IndexError(f"index {index} is out of bounds for {count} records")
        return self._record(index % count)

    def sum(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        """The sum of all values, or with `axis=1` of each record."""
        return reductions.deliver(reductions.total(self, axis, dtype), out)

    def mean(self, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
        """The mean of all values, or with `axis=1` of each record. That of nothing is NaN."""
        return reductions.deliver(reductions.mean(self, axis, dtype), out)

    def min(self, axis: int | None = None, out: Any = None, *, initial: Any = None) -> Any:
        """The least value, or with `axis=1` each record's. Empty records need an `initial`."""
        return reductions.deliver(reductions.extreme(self, "min", axis, initial), out)

    def max(self, axis: int | None = None, out: Any = None, *, initial: Any = None) -> Any:
        """The greatest value, or with `axis=1` each record's. Empty records need an `initial`."""
        return reductions.deliver(reductions.extreme(self, "max", axis, initial), out)

    def to_arrow(self) -> Any:
        """A `pyarrow.LargeListArray` that shares `values` and `offsets`."""
        return conversions.to_arrow(self)

    def to_awkward(self) -> Any:
        """An `awkward.Array` that shares `values` and `offsets`."""
        return conversions.to_awkward(self)

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        return self.to_arrow().__arrow_c_array__(requested_schema)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("a Ragged is not a rectangular array: use .values, or list(records)")

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (
            self._gathered(None).values if self.is_mapped else self.values,
            self.offsets,
        )

    def __repr__(self) -> str:
        place = ", mapped" if self.is_mapped else ""
        return f"<Ragged: {len(self)} records, {self.size} {self.dtype} values{place}>"

    @property
    def _parts(self) -> Any:
        if self._kept_parts is None:
            parts = self._make_parts()
            # Another thread may have got there first, and a kernel may be reading what it made.
            self._kept_parts = parts if self._kept_parts is None else self._kept_parts
        return self._kept_parts

    def _make_parts(self) -> Any:
        first, stop = self._marks.item(0), self._marks.item(-1)
        return RaggedParts(self._all_values[first:stop], self.offsets)

    def _with_parts(self, parts: Any) -> Ragged:
        return Ragged._trusting(*parts)

    def _pack(self) -> None:
        pass

    @property
    def _spaced(self) -> tuple[Array, Array, int]:
        """The bytes from the first payload on, the offsets, and the bytes between records.

        They are for a kernel that reads them once and keeps no view.
        """
        if self._kept_spaced is None:
            data = self.values.view(np.uint8)
            data.setflags(write=False)
            self._kept_spaced = data, self.offsets, 0
        return self._kept_spaced

    def _record(self, index: int) -> Array:
        return self._all_values[self._marks.item(index) : self._marks.item(index + 1)]

    def _run(self, first: int, stop: int) -> Ragged:
        return Ragged._trusting(self._all_values, self._marks[first : stop + 1])

    def _gathered(self, chosen: Array | None) -> Ragged:
        """A copy in memory of some records, or of all."""
        offsets = self.offsets if chosen is None else kernels.chosen_offsets(self._marks, chosen)
        values = np.empty(offsets[-1], self.dtype)
        kernels.gather(self._spaced, self.dtype.itemsize, chosen, offsets, values.view(np.uint8))
        return Ragged._trusting(values, offsets)

    def _blocks(self, most_bytes: int) -> Iterator[Ragged]:
        """Runs of records that are small enough to copy, or that are one record."""
        first, most_items = 0, most_bytes // self.dtype.itemsize
        while first < len(self):
            stop = self._marks.searchsorted(self._marks[first] + most_items, "right") - 1
            stop = max(int(stop), first + 1)
            yield self._run(first, stop)
            first = stop


def _joined(records: list[Any], dtype: Any) -> Array:
    """Usual lists are tried first, without a step of Python for each record."""
    kinds = set(map(type, records))
    with contextlib.suppress(ValueError):  # the slower way finds the record at fault
        values = None
        if kinds == {list}:
            values = np.array(list(chain.from_iterable(records)), dtype)
        elif kinds == {np.ndarray} and len(set(map(operator.attrgetter("dtype"), records))) == 1:
            common = records[0].dtype if dtype is None else dtype
            values = np.concatenate(records, dtype=common, casting="unsafe")
        if values is not None and values.ndim == 1:
            return values
    _refuse_masks(records)
    arrays = [np.asarray(record, dtype) for record in records]
    for number, array in enumerate(arrays):
        if array.ndim != 1:
            raise ValueError(f"record {number} has shape {array.shape}, and is not a vector")
    filled = list(filter(len, arrays)) or arrays or [np.empty(0, dtype)]
    dtypes = list(map(numeric, {array.dtype for array in filled}))
    return np.concatenate(filled, dtype=dtypes[0] if len(dtypes) == 1 else None)


def _refuse_masks(arrays: list[Any]) -> None:
    subclassed = (x for x in arrays if type(x) is not np.ndarray and isinstance(x, np.ndarray))
    if any(np.ma.is_masked(array) for array in subclassed):  # np.ma is slow to import
        raise TypeError("records have no masks: pass `x.filled(...)` or `x.compressed()`")


def _chosen(key: Array, count: int) -> Array:
    """The records that a mask or an array of indices picks."""
    if key.ndim != 1 or (key.size and key.dtype.kind not in "biu"):
        raise IndexError("records are chosen by a vector of integers or of booleans")
    if key.dtype.kind == "b":
        if len(key) != count:
            raise IndexError(f"the mask has {len(key)} flags, for {count} records")
        return np.flatnonzero(key)
    least, greatest = (int(key.min()), int(key.max())) if key.size else (0, -1)
    if least < -count or greatest >= count:
        index = least if least < -count else greatest
        raise IndexError(f"index {index} is out of bounds for {count} records")
    indices = np.ascontiguousarray(key, np.int64)
    return np.where(indices < 0, indices + count, indices) if least < 0 else indices
