"""What `for` loops and unpacking walk over."""

from hotloop.frontend import arrays, casts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import ARRAYS, Sequence, Value, describe, python_int
from hotloop.ir import build
from hotloop.ir.build import ZERO, op
from hotloop.ir.nodes import Expr
from hotloop.ir.types import I64, U64
from hotloop.limits import MAX_UNROLLED_ITEMS


def count(b: Builder, start: Expr, stop: Expr, step: Expr) -> Sequence:
    """`range(start, stop, step)`."""
    start, stop, step = b.pin(start, "start"), b.pin(stop, "stop"), b.pin(step, "step")
    if step == build.ONE:
        return Sequence(start, stop, python_int)
    b.check(op("eq", step, 0), "ValueError", "range() arg 3 must not be zero")
    upwards = op("gt", step, 0)
    low, high = build.select(upwards, start, stop), build.select(upwards, stop, start)
    if build.integer_value(step) is None:
        # Unsigned, since the distance between two integers may need all 64 bits.
        span, size = (
            build.cast(x, U64) for x in (build.sub(build.sub(high, low), 1), op("abs", step))
        )
        trips = build.add(build.cast(op("floordiv", span, size), I64), 1)
        trips = b.pin(build.select(op("lt", low, high), trips, ZERO), "trips")
    else:
        trips = build.sub(high, low)
        if step != build.const(-1):  # rounded up in a way that cannot overflow
            trips = build.add(op("floordiv", build.sub(trips, 1), op("abs", step)), 1)
    return Sequence(ZERO, trips, lambda n: python_int(build.add(start, build.mul(step, n))))


def length(sequence: Sequence) -> Expr:
    return op("max", build.sub(sequence.stop, sequence.start), 0)


def sequence(b: Builder, value: Value) -> Sequence:
    if isinstance(value, Sequence):
        return value
    if isinstance(value, range):
        return count(b, *map(build.const, (value.start, value.stop, value.step)))
    if isinstance(value, (tuple, list)):
        from hotloop.frontend.subscripts import get

        settled = arrays.settle(b, value)
        return Sequence(ZERO, build.const(len(value)), lambda n: get(b, settled, python_int(n)))
    if not isinstance(value, ARRAYS):
        hint = "Loop over a range, an array or a tuple."
        raise b.refuse(f"cannot iterate over {describe(value)}", hint)
    view = arrays.materialise(b, value)
    if not view.shape:
        b.fail("TypeError", "iteration over a 0-d array")
    if len(view.shape) == 1:
        return Sequence(ZERO, view.shape[0], lambda n: views.load(view, (n,)))
    return Sequence(ZERO, view.shape[0], lambda n: views.row(view, n))


def items(b: Builder, value: Value, expected: int | None = None) -> list[Value]:
    """Every item, for a length that is `expected` or else known when compiling."""
    if isinstance(value, (tuple, list, str)):
        if expected not in (None, len(value)):
            b.fail("ValueError", f"expected {expected} values to unpack, got {len(value)}")
        return list(value)
    walked = sequence(b, value)
    size = length(walked)
    if expected is None:
        what = "the length of a comprehension or a starred value"
        hint = "Fill an array in a loop, or pass a comprehension straight to np.array or sum."
        expected = casts.constant(b, python_int(size), what, hint)
    message = f"expected {expected} values to unpack, got {{}}"
    b.check(op("ne", size, expected), "ValueError", message, size)
    if expected > MAX_UNROLLED_ITEMS:
        problem = f"{expected} items are too many to unroll: the limit is {MAX_UNROLLED_ITEMS}"
        raise b.refuse(problem, "Fill an array in a loop.")
    return [walked.item(build.add(walked.start, n)) for n in range(expected)]
