"""`Ragged`: records of different lengths, in memory or in a mapped file."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, overload

import numpy as np

from hotloop.records import conversions, kernels, reductions
from hotloop.records.errors import RecordError
from hotloop.records.layout import Layout, numeric
from hotloop.records.mapping import Mapping
from hotloop.signature import Compound, RaggedParts, SpacedParts

Array: TypeAlias = np.ndarray[Any, Any]


class Ragged(Compound):
    """A sequence of one-dimensional arrays: record `i` is `values[offsets[i] : offsets[i + 1]]`.

    `offsets` rise from 0 to `len(values)`. Contiguous `values` are not copied.
    """

    __slots__ = ("_dtype", "_offsets", "_packed")
    _dtype: np.dtype[Any]

    def __init__(self, values: Any, offsets: Any) -> None:
        values, given = np.asarray(values), np.asarray(offsets)
        if values.ndim != 1 or given.ndim != 1 or given.dtype.kind not in "iu" or not len(given):
            raise ValueError("a Ragged needs a vector of values and a vector of integer offsets")
        numeric(values.dtype)
        if given[0] != 0 or given[-1] != len(values) or (given[1:] < given[:-1]).any():
            raise ValueError(f"offsets must rise from 0 to the number of values, {len(values)}")
        self._hold(np.ascontiguousarray(values).view(), given.astype(np.int64))

    def _hold(self, values: Array, offsets: Array) -> None:
        offsets.setflags(write=False)
        self._dtype, self._offsets = values.dtype, offsets
        self._packed: RaggedParts | None = RaggedParts(values, offsets)

    @staticmethod
    def _trusting(values: Array, offsets: Array) -> Ragged:
        records = Ragged.__new__(Ragged)
        records._hold(values, offsets)
        return records

    @staticmethod
    def from_arrays(arrays: Iterable[Any], dtype: Any = None) -> Ragged:
        """A copy of the given records, by default in the dtype to which theirs promote."""
        records = [np.asarray(record, dtype) for record in arrays]
        for number, record in enumerate(records):
            if record.ndim != 1:
                raise ValueError(f"record {number} has shape {record.shape}, and is not a vector")
        filled = [record for record in records if len(record)] or records or [np.empty(0, dtype)]
        dtypes = {numeric(record.dtype) for record in filled}
        values = np.concatenate(filled, dtype=dtypes.pop() if len(dtypes) == 1 else None)
        return Ragged._trusting(values, _offsets_of(np.array(list(map(len, records)), np.int64)))

    @property
    def values(self) -> Array:
        """All records end to end. For a mapped file this is a read-only copy, made once."""
        self._pack()
        values: Array = self._parts[0]
        return values

    @property
    def offsets(self) -> Array:
        """Where each record starts in `values`, and then where the last ends. Read-only."""
        return self._offsets

    @property
    def lengths(self) -> Array:
        return np.diff(self._offsets)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> int:
        """The number of values in all records."""
        return int(self._offsets[-1])

    @property
    def is_mapped(self) -> bool:
        """Whether the values are read from the file."""
        return self._packed is None

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Array]:
        return map(self._record, range(len(self)))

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
        return self._packed

    def _with_parts(self, parts: Any) -> Ragged:
        return Ragged._trusting(*parts)

    def _pack(self) -> None:
        pass

    @property
    def _spaced(self) -> tuple[Array, Array, int]:
        """The bytes from the first payload on, the offsets, and the bytes between records."""
        data = self.values.view(np.uint8)
        data.setflags(write=False)
        return data, self._offsets, 0

    def _record(self, index: int) -> Array:
        return self.values[self._offsets[index] : self._offsets[index + 1]]

    def _run(self, first: int, stop: int) -> Ragged:
        offsets = self._offsets[first : stop + 1]
        return Ragged._trusting(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def _gathered(self, chosen: Array | None) -> Ragged:
        """A copy in memory of some records, or of all."""
        offsets = self._offsets
        if chosen is not None:
            offsets = _offsets_of(offsets[chosen + 1] - offsets[chosen])
        values = np.empty(offsets[-1], self.dtype)
        kernels.gather(self._spaced, self.dtype.itemsize, chosen, offsets, values.view(np.uint8))
        return Ragged._trusting(values, offsets)

    def _blocks(self, most_bytes: int) -> Iterator[Ragged]:
        """Runs of records that are small enough to copy, or that are one record."""
        first, most_items = 0, most_bytes // self.dtype.itemsize
        while first < len(self):
            stop = self._offsets.searchsorted(self._offsets[first] + most_items, "right") - 1
            stop = max(int(stop), first + 1)
            yield self._run(first, stop)
            first = stop


class MappedRagged(Ragged):
    """Records of a file from byte `start` on, of which the first is that file's `number`.

    Once `values` has been asked for, that copy takes the file's place.
    """

    __slots__ = ("_in_file", "_layout", "_mapping", "_number", "_start", "_stop")

    def __init__(
        self, mapping: Mapping, layout: Layout, start: int, number: int, offsets: Array
    ) -> None:
        offsets.setflags(write=False)
        self._dtype, self._offsets, self._packed = layout.dtype, offsets, None
        self._mapping, self._layout, self._start, self._number = mapping, layout, start, number
        self._stop = self._start_of(len(offsets) - 1)
        data = mapping.data[start + layout.prefix.itemsize : self._stop]
        self._in_file = SpacedParts(data, offsets, layout.gap_bytes, np.empty(0, layout.dtype))

    def _start_of(self, index: int) -> int:
        payload_bytes = int(self._offsets[index]) * self._dtype.itemsize
        return self._start + payload_bytes + index * self._layout.gap_bytes

    @property
    def _parts(self) -> Any:
        """Every use of the file comes through here, to see that it is still long enough."""
        if self._packed is not None:
            return self._packed
        file_bytes = self._mapping.file_bytes
        if file_bytes < self._stop and len(self):
            lost = max(bisect.bisect(range(len(self)), file_bytes, key=self._start_of) - 1, 0)
            reason = f"the file was cut to {file_bytes} bytes after it was mapped."
            raise RecordError(self._mapping.path, self._number + lost, self._start_of(lost), reason)
        return self._in_file

    def _with_parts(self, parts: Any) -> Ragged:
        return super()._with_parts(parts) if isinstance(parts, RaggedParts) else self

    def _pack(self) -> None:
        if self._packed is None:
            values = self._gathered(None).values
            values.setflags(write=False)
            # Another thread may have got there first, and a kernel may be reading its copy.
            packed = RaggedParts(values, self._offsets)
            self._packed = packed if self._packed is None else self._packed

    @property
    def _spaced(self) -> tuple[Array, Array, int]:
        parts = self._parts
        return super()._spaced if isinstance(parts, RaggedParts) else parts[:3]

    def _record(self, index: int) -> Array:
        data, offsets, gap_bytes = self._spaced
        first, stop = offsets[index : index + 2].tolist()
        start = first * self._dtype.itemsize + index * gap_bytes
        return data[start : start + (stop - first) * self._dtype.itemsize].view(self._dtype)

    def _run(self, first: int, stop: int) -> Ragged:
        if self._packed is not None:
            return super()._run(first, stop)
        offsets = self._offsets[first : stop + 1] - self._offsets[first]
        place = self._start_of(first), self._number + first
        return MappedRagged(self._mapping, self._layout, *place, offsets)


def _offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _chosen(key: Array, count: int) -> Array:
    """The records that a mask or an array of indices picks."""
    if key.ndim != 1 or (key.size and key.dtype.kind not in "biu"):
        raise IndexError("records are chosen by a vector of integers or of booleans")
    if key.dtype.kind == "b":
        if len(key) != count:
            raise IndexError(f"the mask has {len(key)} flags, for {count} records")
        return np.flatnonzero(key)
    for index in (int(key.min()), int(key.max())) if key.size else ():
        if not -count <= index < count:
            raise IndexError(f"index {index} is out of bounds for {count} records")
    indices: Array = key.astype(np.int64) % max(count, 1)
    return indices
