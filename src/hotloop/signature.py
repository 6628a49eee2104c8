"""What a compiled kernel assumes of its arguments, and how it hands results back.

This is all that the front end and the runtime share. A cached start imports it, so it stays light.

Arguments, followed by captured values, are flattened depth first into the slots of a frame:

    array     its data pointer, each extent, then each stride in bytes
    scalar    one slot; a complex number takes two
    tuple     its items
    constant  none
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

SHORT_EXTENT, SMALL_EXTENT = 16, 128
SMALL_MULTIPLIER = 8


class ArrayType(NamedTuple):
    """`storage` numbers the memory: arrays with different numbers share no element that is written.

    `same_as` is the `position` of an earlier array with the same address, shape and strides.
    """

    dtype: str  # NumPy's name, such as "float32"
    ndim: int
    position: int  # counts the arrays of the flattened signature
    storage: int
    unit_axis: int | None  # an axis whose stride is the item size
    order: str = ""  # "C" or "F" where the whole array is contiguous in that order
    swapped: bool = False
    writable: bool = True
    same_as: int | None = None
    self_overlapping: bool = False


class ScalarType(NamedTuple):
    """A NumPy scalar or, if `weak`, Python's bool, int (int64), float or complex."""

    dtype: str
    weak: bool


class TupleType(NamedTuple):
    items: tuple[ValueType, ...]
    fields: tuple[str, ...] = ()  # of a named tuple
    name: str = "tuple"


class ConstantType(NamedTuple):
    """A value known when compiling: None, a string, a dtype, a function, a number asked for."""

    value: object


ValueType: TypeAlias = ArrayType | ScalarType | TupleType | ConstantType


class ArrayResult(NamedTuple):
    """Result slots: the owner, then the array's. The owner is a block from `allocate`, or null
    for a view of an argument."""

    dtype: str
    ndim: int
    swapped: bool = False


class TupleResult(NamedTuple):
    """A named tuple's class is found again, by name and fields, among what the kernel reaches."""

    items: tuple[Result, ...]
    fields: tuple[str, ...] = ()
    name: str = "tuple"


class OneOf(NamedTuple):
    """For functions whose returns differ in kind. Result slots: which one, then those of each."""

    options: tuple[Result, ...]


class ArgumentResult(NamedTuple):
    """The very array that was passed, by its `position`. It takes no slots."""

    position: int


Result: TypeAlias = ScalarType | ConstantType | ArrayResult | TupleResult | OneOf | ArgumentResult


class SiteShape(NamedTuple):
    """A site's key holds `extents` trip counts, then `multipliers` values to compile in."""

    extents: int
    multipliers: int
    is_reached_once: bool = True  # in each call

    @property
    def length(self) -> int:
        return self.extents + self.multipliers


class Interface(NamedTuple):
    """What the runtime needs to call one compiled signature."""

    result: Result
    written: frozenset[int]  # positions of the arrays that may be stored to
    warnings: tuple[tuple[str, str, int], ...] = ()  # message, file, line
    sites: tuple[SiteShape, ...] = ()
    loops_outside_sites: bool = False  # so its running time cannot be told from its sites' work


class SiteKey(NamedTuple):
    """The calls that one variant serves.

    `classes` bounds each trip count, inclusively. A multiplier is its value if small, else None.
    For a shape that has run hot, `exact` has each small trip count, and None for the rest.
    """

    classes: tuple[tuple[int, int], ...]
    multipliers: tuple[int | None, ...] = ()
    exact: tuple[int | None, ...] | None = None


def size_class(trip_count: int) -> tuple[int, int]:
    """The least and most trip counts that share a plan with this one."""
    low = 0
    for high in (0, 1, 4, SHORT_EXTENT, SMALL_EXTENT):
        if trip_count <= high:
            return low, high
        low = high + 1
    high = 1 << (trip_count - 1).bit_length()
    return high // 2 + 1, min(high, 2**63 - 1)


def site_key(trip_counts: list[int], multipliers: list[int], is_exact: bool = False) -> SiteKey:
    small = tuple(value if abs(value) <= SMALL_MULTIPLIER else None for value in multipliers)
    exact = tuple(count if count <= SMALL_EXTENT else None for count in trip_counts)
    return SiteKey(tuple(map(size_class, trip_counts)), small, exact if is_exact else None)


class ConstantNeeded(Exception):
    """The front end needs a number's value, as for an `axis`: retry with a `ConstantType` there."""

    def __init__(self, path: tuple[int, ...]) -> None:
        super().__init__(path)
        self.path = path  # the argument or capture, then indices into tuples


class Compound:
    """An object that a kernel receives as a named tuple of arrays and numbers."""

    __slots__ = ()

    @property
    def _parts(self) -> tuple[Any, ...]:
        """Read at every call. Calls only borrow it, so it must live as long as the object."""
        raise NotImplementedError

    def _with_parts(self, parts: Any) -> Compound:
        raise NotImplementedError

    def _pack(self) -> None:
        """Answers `PackingNeeded`."""
        raise NotImplementedError


class RaggedParts(NamedTuple):
    """Record `i` is `values[offsets[i] : offsets[i + 1]]`."""

    values: Any
    offsets: Any


class SpacedParts(NamedTuple):
    """Records in the bytes of `data`, `gap_bytes` apart, of the dtype of the empty array `like`."""

    data: Any
    offsets: Any
    gap_bytes: int
    like: Any


# No class of a user's can have such a name.
RaggedParts.__name__ = SpacedParts.__name__ = RAGGED_NAME = "hotloop.Ragged"


class PackingNeeded(Exception):
    """The front end needs the `values` of spaced records: pack the `Compound`, and retry."""

    def __init__(self, path: tuple[int, ...]) -> None:
        super().__init__(path)
        self.path = path


Size: TypeAlias = int | str | None


class ArraySpec:
    """Stands for a contiguous array that overlaps no other, wherever nothing is run.

    For `export`, a size may be left open: as None, or as a name that equal sizes share.
    """

    def __init__(
        self, shape: Size | Iterable[Size], dtype: Any = "float64", order: str = "C"
    ) -> None:
        import numpy as np

        extents = [shape] if isinstance(shape, str) or not isinstance(shape, Iterable) else [*shape]
        self.open_axes = {n: x for n, x in enumerate(extents) if x is None or isinstance(x, str)}
        self.shape = tuple(
            0 if x is None or isinstance(x, str) else operator.index(x) for x in extents
        )
        if any(extent < 0 for extent in self.shape):
            raise ValueError(f"negative dimensions are not allowed: {self.shape}")
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.ndim = len(self.shape)
        if order not in ("C", "F"):
            raise ValueError(f'order is "C" or "F", not {order!r}')
        self.order = order

    @property
    def strides(self) -> tuple[int, ...]:
        shape = self.shape
        faster = (shape[:n] if self.order == "F" else shape[n + 1 :] for n in range(self.ndim))
        return tuple(self.dtype.itemsize * math.prod(sizes) for sizes in faster)

    def __repr__(self) -> str:
        shape = tuple(self.open_axes.get(n, size) for n, size in enumerate(self.shape))
        return f"ArraySpec({shape}, {str(self.dtype)!r})"
