"""Vector registers for library code, where the scheduler would not find the algorithm.

A name holds a vector as it would a constant, so it cannot be rebound on one path or in a loop;
`overwrite` changes a `variable` instead. Arrays are trusted to have one axis, to be contiguous, and
to have room for whole registers.
"""

from hotloop.frontend import casts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.registry import intrinsic
from hotloop.frontend.values import INT64, DType, Scalar, Value, View
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Load, Op, Store, Var
from hotloop.ir.types import I32, I64, Type


class Vector:
    def __init__(self, expr: Expr) -> None:
        self.expr = expr


def _held(b: Builder, expr: Expr) -> Vector:
    return Vector(b.pin(expr, "vector"))


def _place(b: Builder, a: View, start: Value, lanes: int) -> Load:
    return views.locate(a, (casts.index(b, start),))[0]._replace(lanes=lanes)


@intrinsic
def lane_count(b: Builder, a: Value) -> int:
    """How many items of the array fill a register."""
    return int(b.vector_bytes // a.dtype.itemsize)


@intrinsic
def suits_vectors(b: Builder, a: Value) -> bool:
    """Whether the array has real numbers in memory, known to be adjacent along its last axis."""
    if not isinstance(a, View) or a.dtype.kind not in "iuf":
        return False
    return views.strides(a)[-1:] == (build.const(a.dtype.itemsize),)


@intrinsic
def load_vector(b: Builder, a: View, start: Value, lanes: int) -> Vector:
    return _held(b, _place(b, a, start, lanes))


@intrinsic
def store_vector(b: Builder, a: View, start: Value, vector: Vector) -> None:
    b.stored.append(a.base.storage)
    b.emit(Store(_place(b, a, start, vector.expr.type.lanes), vector.expr, at=b.at))


@intrinsic
def splat(b: Builder, number: Value, lanes: int) -> Vector:
    return _held(b, build.splat(casts.scalar(b, number).expr, lanes))


@intrinsic
def by_lane(b: Builder, operation: str, *vectors: Vector) -> Vector:
    """An operation of the IR."""
    operands = [vector.expr for vector in vectors]
    return _held(
        b, build.select(*operands) if operation == "select" else build.op(operation, *operands)
    )


@intrinsic
def across_lanes(b: Builder, operation: str, vector: Vector, dtype: DType) -> Scalar:
    return Scalar(dtype, False, *folded(b, operation, vector.expr))


def folded(b: Builder, operation: str, vector: Expr, kept: int = 1) -> list[Expr]:
    """Combines halves until so many lanes are left."""
    while (lanes := vector.type.lanes) > kept:
        vector = b.pin(vector, "items")
        halves = [build.shuffle(vector, vector, range(n, n + lanes // 2)) for n in (0, lanes // 2)]
        vector = build.op(operation, *halves)
    vector = b.pin(vector, "items")
    return [vector] if kept == 1 else [build.shuffle(vector, vector, (n,)) for n in range(kept)]


@intrinsic
def moved_up(b: Builder, vector: Vector, first: Vector) -> Vector:
    """The last lane of `first`, and then all but the last of `vector`."""
    lanes = vector.expr.type.lanes
    return _held(b, build.shuffle(first.expr, vector.expr, range(lanes - 1, 2 * lanes - 1)))


@intrinsic
def backwards(b: Builder, vector: Vector) -> Vector:
    lanes = reversed(range(vector.expr.type.lanes))
    return _held(b, build.shuffle(vector.expr, vector.expr, lanes))


@intrinsic
def variable(b: Builder, vector: Vector) -> Vector:
    var = b.fresh("vector", vector.expr.type)
    b.assign(var, vector.expr)
    b.mutable.add(var)
    return Vector(var)


@intrinsic
def overwrite(b: Builder, target: Vector, vector: Vector) -> None:
    assert isinstance(target.expr, Var)
    b.assign(target.expr, vector.expr)


@intrinsic
def counting_from(b: Builder, start: Value, lanes: int) -> Vector:
    """Of `int64`."""
    numbers = build.const(tuple(range(lanes)), I64.vector(lanes))
    return _held(b, build.add(build.splat(casts.index(b, start), lanes), numbers))


@intrinsic
def first_lanes(b: Builder, count: Value, lanes: int) -> Vector:
    """A mask. `count` is trusted to fit in 32 bits."""
    numbers = build.const(tuple(range(lanes)), I32.vector(lanes))
    limit = build.splat(build.cast(casts.index(b, count), I32), lanes)
    return _held(b, build.op("lt", numbers, limit))


@intrinsic
def count_true(b: Builder, mask: Vector) -> Scalar:
    return Scalar(INT64, False, build.op("popcount", _bits(mask)))


@intrinsic
def first_true(b: Builder, mask: Vector) -> Scalar:
    """The lane, or 64 if there is none."""
    bits = b.pin(_bits(mask), "bits")
    below = build.op("and", build.sub(bits, 1), build.op("not", bits))
    return Scalar(INT64, False, build.op("popcount", below))


def _bits(mask: Vector) -> Expr:
    return build.cast(build.bitcast(mask.expr, Type("uint", mask.expr.type.lanes)), I64)


@intrinsic
def compressed(b: Builder, vector: Vector, mask: Vector) -> Vector:
    """The lanes where the mask is true, then arbitrary ones."""
    return _held(b, Op("compress", (vector.expr, mask.expr), vector.expr.type))
