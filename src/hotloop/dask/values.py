"""What is known of a kernel's values when one axis has an open length.

A *window* is a stretch of that axis, on which the kernel runs unchanged. A *sweep* is a loop along
the axis. Integers are affine forms of the window's length, the sweep's counter and the counters of
other loops. Of any other number, only the elements that it was computed from are known.

A sweep may *fold* terms into a sum or an extreme, of which each window then has a part.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from hotloop.analysis.affine import Affine
from hotloop.ir.nodes import Position, Var
from hotloop.ir.types import I64, Type

LENGTH = Var("$length", I64)
POSITION = Var("$position", I64)

USES_POSITION = "it uses its position along the axis as a value"
USES_LENGTH = "it uses the length of the axis as a value"
CARRIES = "it carries a value along the axis, as a sum or a recurrence does"
USES_FOLD = (
    "it carries a sum or an extreme along the axis, and then computes with it (return that, and "
    "go on from there outside the kernel)"
)
WRAPS = "it wraps around from one end of the axis to the other"
FIXED_SIZE = "it ties the length of the axis to a size that is the same for every chunk"
RESHAPES = "it reshapes or reverses the axis, or takes it in strides"
PICKS_ARRAY = "which array it works on is decided as it runs"


class Unsplittable(Exception):
    def __init__(self, reason: str, at: Position | None = None) -> None:
        super().__init__(reason)
        self.reason, self.at = reason, at


class Buffer(NamedTuple):
    """Memory. If it has the split axis, it is dense with that `extent` and `stride_bytes` there."""

    name: str
    generation: int = 0  # tells apart the live results of one allocation
    extent: Affine | None = None
    stride_bytes: int = 0


Anchor: TypeAlias = Literal["start", "position", "end"]


class Place(NamedTuple):
    """The elements from `low` to `high`, inclusive, counted along the axis from `anchor`."""

    buffer: Buffer
    anchor: Anchor
    low: int
    high: int


class Data(NamedTuple):
    """A value that is the same in a window as in the whole array, if those in `reads` are."""

    reads: frozenset[Place] = frozenset()
    is_zero: bool = False
    may_be_negative: bool = False  # of a zero


@dataclass(frozen=True)
class Count:
    """A float in proportion to the window's length less `short`."""

    short: int


class Terms(NamedTuple):
    """Those that one statement folds, at positions from `start` to the length less `margin`.
    They count as stores to `buffer`, which tells whether all of them are right."""

    buffer: Buffer
    start: int
    margin: int


class Partial(NamedTuple):
    """A window's part of a value. The operation `merge` makes the whole from the parts, if they
    share out the `terms`. With a `divisor` it is a mean, whose parts must be weighted."""

    merge: str
    type: Type
    terms: frozenset[Terms]
    divisor: Count | None = None


class Differing(NamedTuple):
    """A value that a window may get wrong. It does no harm until it is used."""

    reason: str
    at: Position | None = None


class Pointer(NamedTuple):
    buffers: frozenset[Buffer]  # one of these; only one if it has the split axis
    offset_bytes: Affine | Data | Differing = Affine()

    @property
    def split(self) -> Buffer | None:
        return next((buffer for buffer in self.buffers if buffer.extent is not None), None)


Value: TypeAlias = Affine | Data | Count | Partial | Differing | Pointer

# Variables, the contents of buffers without the split axis, and under CONTROL what decided that
# this path is taken.
State: TypeAlias = dict[Var | Buffer, Value]
CONTROL = Var("$control", I64)
SAME, ZERO = Data(), Data(is_zero=True)
SIGNED_ZERO = ZERO._replace(may_be_negative=True)


def number(value: Value) -> int | None:
    return value.constant if isinstance(value, Affine) and not value.terms else None


def is_zero(value: Value) -> bool:
    return value.is_zero if isinstance(value, Data) else number(value) == 0


def is_same_everywhere(value: Value) -> bool:
    return merged(value) == SAME


def merged(*values: Value) -> Data | Differing:
    """What is known of any function of the values."""
    reads: frozenset[Place] = frozenset()
    for value in values:
        if isinstance(value, Differing):
            return value
        if isinstance(value, Data):
            reads |= value.reads
        elif isinstance(value, Affine) and value.uses((POSITION, LENGTH)):
            return Differing(USES_POSITION if value.coefficient(POSITION) else USES_LENGTH)
        elif isinstance(value, Count | Partial):
            return Differing(USES_LENGTH if isinstance(value, Count) else USES_FOLD)
        elif isinstance(value, Pointer):
            return Differing("it computes with an array's address")
    return Data(reads)


def data(*values: Value) -> Data:
    """The same, for values that are about to have an effect."""
    result = merged(*values)
    if isinstance(result, Differing):
        raise Unsplittable(*result)
    return result


def mixed(first: Value, second: Value, choice: Value) -> Value:
    """What is known of a number that is one or the other, as `choice` decides."""
    if is_zero(first) and is_zero(second):
        if SIGNED_ZERO not in (first, second):
            return ZERO
        if is_same_everywhere(choice):
            return SIGNED_ZERO
    part, other = (first, second) if isinstance(first, Partial) else (second, first)
    if isinstance(part, Partial) and is_same_everywhere(choice):
        if isinstance(other, Partial):
            if other._replace(terms=part.terms) == part:
                return part._replace(terms=part.terms | other.terms)
        elif is_zero(other) or (part.merge != "add" and is_same_everywhere(other)):
            return part
    return merged(first, second, choice)


def either(first: Value, second: Value, choice: Value) -> Value:
    if first == second and not isinstance(first, Data | Count | Partial):
        return first
    if isinstance(first, Pointer) and isinstance(second, Pointer):
        if first.split or second.split:
            return Differing(PICKS_ARRAY)
        offset = merged(first.offset_bytes, second.offset_bytes, choice)
        return Pointer(first.buffers | second.buffers, offset)
    return mixed(first, second, choice)


def joined(first: State | None, second: State | None) -> State | None:
    """Where two paths meet. None is a path that has ended."""
    if first is None or second is None:
        return first or second
    choice = merged(first[CONTROL], second[CONTROL])
    state = first | second
    for key, value in first.items():
        if value != state[key]:
            state[key] = either(value, state[key], choice)
    return state
