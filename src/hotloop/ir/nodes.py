"""The nodes of the IR.

Expressions are named tuples, so equal expressions compare and hash alike at C speed. They are
trees: name a value with `Assign` before using it twice. Statements carry their source position.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from hotloop.ir.types import Type


class Position(NamedTuple):
    file: str
    line: int
    counters: tuple[str, ...] = ()  # the `hotloop.counter` regions around it, outermost first


class Const(NamedTuple):
    """A literal; make one with `build.const`. A vector's value is one number or one per lane."""

    value: int | float | tuple[int, ...]
    type: Type
    negative: bool  # keeps -0.0 apart from 0.0, which compare equal


class Var(NamedTuple):
    """A mutable scalar. Names that lowering makes up hold a `$`, which no user's name can."""

    name: str
    type: Type


class Op(NamedTuple):
    """An operation from `ir.operations`. Every argument is evaluated, `select`'s too."""

    name: str
    args: tuple[Expr, ...]
    type: Type


class Array(NamedTuple):
    """Memory seen as an array: element `[i, j]` is at `data + i * strides[0] + j * strides[1]`.

    `shape` and `strides` (in bytes) hold `I64` variables or constants; an axis is contiguous
    when its stride is the constant `element.bytes`. Distinct indices are distinct elements unless
    `self_overlapping`. Unequal arrays may overlap only if their `storage` sets intersect, so a
    slice is best expressed as indices into the array it came from.
    """

    name: str
    element: Type
    data: Var
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    storage: frozenset[str]
    swapped: bool = False  # stored in the other byte order
    self_overlapping: bool = False
    span_bytes: tuple[int, int] | None = None  # where in its storage it should lie; only a hint


class Load(NamedTuple):
    """Reads an element. Indices are `I64` and trusted: checks are `index` operations within them.

    With `lanes` above one it reads that many neighbours in memory, or gathers if an index is a
    vector. Where `mask` is false nothing is read and the value is arbitrary.
    """

    array: Array
    indices: tuple[Expr, ...]
    lanes: int = 1
    mask: Expr | None = None

    @property
    def type(self) -> Type:
        return self.array.element.vector(self.lanes)


Expr: TypeAlias = Const | Var | Op | Load


@dataclass(frozen=True)
class Node:
    at: Position | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Assign(Node):
    """`regroup` says that, if this turns out to be a float reduction, it may be regrouped."""

    target: Var
    value: Expr
    regroup: bool = False


@dataclass(frozen=True)
class Store(Node):
    """Writes where `target` would read. One that `streams` is of an aligned vector, and bypasses
    the caches."""

    target: Load
    value: Expr
    regroup: bool = False
    streams: bool = False


@dataclass(frozen=True)
class If(Node):
    condition: Expr
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class For(Node):
    """Counts an `I64` variable up from `start` while it is below `stop`, which is read once.

    The variable belongs to this loop alone: no other statement assigns it or reads it outside.
    """

    var: Var
    start: Expr
    stop: Expr
    body: Body
    step: int = 1  # above one only in lowered code
    brief: bool = False  # known to end soon, so it need not watch for Ctrl-C
    independent: bool = False  # from zero, and trusted to suit threads: each iteration is a task


@dataclass(frozen=True)
class Forever(Node):
    """Repeats its body until an `Exit` or a `Raise`."""

    body: Body


@dataclass(frozen=True)
class Scope(Node):
    """What an `Exit` leaves: `break`, `continue` and `return` all become this pair."""

    label: str
    body: Body


@dataclass(frozen=True)
class Exit(Node):
    label: str


@dataclass(frozen=True)
class Raise(Node):
    """`error` is a built-in exception's name, or `module:qualified.name`.

    `message` is a `str.format` template whose `{}` fields take `values`, which are 64-bit integers.
    A field's name can say that they are the bits of something else (`runtime/texts.py`).
    """

    error: str
    message: str
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Allocate(Node):
    """Points `array.data` at `size_bytes` of fresh memory, or raises `MemoryError`.

    `heap` memory is reference counted: it starts at one, the `retain` and `release` services
    take the address given here, and whatever a call still holds at its end is freed unless it is
    returned. `stack` memory has a small constant size. `scratch` is the thread's one reusable
    buffer, valid until it asks for the next.
    """

    array: Array
    size_bytes: Expr
    place: Literal["heap", "stack", "scratch"] = "heap"
    zeroed: bool = False


@dataclass(frozen=True)
class Call(Node):
    """Calls another `Function` of the program, which may recurse, or one of `ir.services`."""

    function: str
    args: tuple[Expr, ...] = ()
    results: tuple[Var, ...] = ()
    text: str = ""  # for `show`, the template that `args` fill


@dataclass(frozen=True)
class Prefetch(Node):
    """A hint to bring an element's line to cache `level` (1 is nearest). Any address is safe."""

    target: Load
    level: int = 1


@dataclass(frozen=True)
class Note(Node):
    """Does nothing. It carries `values` to a later pass, in step with the code around it."""

    name: str
    values: tuple[Expr, ...]


@dataclass(frozen=True)
class ParallelFor(Node):
    """Runs `body` for each `var` below `tasks`, in any order. What it assigns stays inside it."""

    var: Var
    tasks: Expr
    body: Body


@dataclass(frozen=True)
class RunVariant(Node):
    """Runs the code that the runtime holds for `site` and `key`, compiling it on first use.

    A variant takes `args` and gives `results`, unless its guard fails: then `fallback` runs.
    `iterations` is a rough `F64` measure of the work. A `shortcut` is tried first: it is a
    variant's body for short calls, compiled in place.
    """

    site: int
    key: tuple[Expr, ...]
    iterations: Expr
    args: tuple[Var, ...]
    results: tuple[Var, ...]
    fallback: Body
    shortcut: Body = ()


@dataclass(frozen=True)
class Decline(Node):
    """Ends a variant, before it has changed anything, because its guard failed."""


Stmt: TypeAlias = (
    Assign
    | Store
    | If
    | For
    | Forever
    | Scope
    | Exit
    | Raise
    | Allocate
    | Call
    | Prefetch
    | Note
    | ParallelFor
    | RunVariant
    | Decline
)
Body: TypeAlias = tuple[Stmt, ...]


@dataclass(frozen=True)
class Function:
    """`results` are the variables whose values go to the caller when the body ends."""

    name: str
    params: tuple[Var, ...]
    results: tuple[Var, ...]
    body: Body
