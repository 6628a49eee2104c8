"""Runs a kernel and its undecorated function on copies, and compares all that they produce."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hotloop.analysis import sizes
from hotloop.captures import leaves
from hotloop.errors import HotloopError
from hotloop.ir import walk
from hotloop.measure.copies import Array, Call, distinct_elements
from hotloop.measure.difference import Difference, between, epsilon, mismatch, paired, worst_of
from hotloop.report.survey import inputs_of, survey

if TYPE_CHECKING:
    from hotloop.compiler import Compilation
    from hotloop.kernel import Kernel

NOISE_FACTOR = 8  # how much further than the plain function's own rounding moves a result
NUDGES = 2
RESULT = "result"


class _Outcome(NamedTuple):
    error: Exception | None
    result: Any
    arrays: list[tuple[str, Array]]


def check(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Difference:
    checker = Checker(kernel, args, kwargs)
    return checker.between(kernel.py_func, checker.run(kernel.py_func), kernel)


class Checker:
    """Compares ways to run one call."""

    def __init__(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with kernel._dispatcher.compilation(args, kwargs) as (self.compilation, values):
            self._terms = _longest_reduction(self.compilation, values)
        self.call = Call(kernel.py_func, args, kwargs)

    def run(self, function: Callable[..., Any]) -> _Outcome:
        return _run(function, self.call)

    def between(
        self, reference: Callable[..., Any], expected: _Outcome, function: Callable[..., Any]
    ) -> Difference:
        """`expected` is what `reference` gave."""
        actual = self.run(function)
        if isinstance(actual.error, HotloopError):
            raise actual.error
        if actual.error or expected.error:
            return _between_errors(expected.error, actual.error)
        written = self.compilation.interface.written
        names = {name for position, (name, _) in enumerate(actual.arrays) if position in written}
        if expected.result is not None:
            names |= {name for name, _, _ in paired(RESULT, expected.result, actual.result)}
        pairs = [p for p in _pairs(expected, actual) if p[0] in names or not _is_same(*p[1:])]
        parts = [_between(*pair, self._terms) for pair in pairs]
        if any(not part.ok and part.linf_abs < np.inf for part in parts):
            for spreads in _rounding_spreads(reference, self.call, expected):
                parts = [_excused(part, spreads.get(part.name, 0)) for part in parts]
                if all(parts):
                    break
        return worst_of(parts)


def _is_same(reference: Any, result: Any) -> bool:
    if not isinstance(reference, np.ndarray):
        return reference is result
    return np.array_equal(reference, result) or np.array_equal(reference, result, equal_nan=True)


def _run(
    function: Callable[..., Any], call: Call, widen: bool = False, nudge: int | None = None
) -> _Outcome:
    with call.copied(widen) as arguments:
        arrays = call.arrays(arguments)
        if nudge is not None:
            _nudge([array for _, array in arrays], nudge)
        args, kwargs = call.bound(arguments)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # a kernel issues none
                result = function(*args, **kwargs)
        except Exception as error:
            return _Outcome(error, None, [])
        # Captured arrays are about to be put back, and the result may be a view of one.
        originals = {id(array) for _, array in call.arrays(call.arguments)}
        kept = [(name, _kept(array, id(array) in originals)) for name, array in arrays]
        return _Outcome(None, _detached(result), kept)


def _kept(array: Array, is_original: bool) -> Array:
    return distinct_elements(array).copy() if is_original else distinct_elements(array)


def _detached(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_detached, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _pairs(expected: _Outcome, actual: _Outcome) -> list[tuple[str, Any, Any]]:
    arrays = zip(expected.arrays, actual.arrays, strict=True)
    return paired(RESULT, expected.result, actual.result) + [
        (name, reference, result) for (name, reference), (_, result) in arrays
    ]


def _between(name: str, reference: Any, result: Any, terms: int) -> Difference:
    are_arrays = isinstance(reference, np.ndarray) and isinstance(result, np.ndarray)
    if are_arrays and reference.dtype.name != result.dtype.name:
        return mismatch(name, f"expected an array of {reference.dtype}, got one of {result.dtype}")
    return between(name, reference, result, terms)


def _between_errors(expected: Exception | None, actual: Exception | None) -> Difference:
    """What was written before an exception is unspecified, so only its class is compared."""
    if type(expected) is type(actual):
        return Difference(remark=f"both raise {type(actual).__name__}")
    plain, compiled = (f"raises {error!r}" if error else "returns" for error in (expected, actual))
    return mismatch("", f"the plain function {plain}, but the kernel {compiled}")


def _rounding_spreads(
    function: Callable[..., Any], call: Call, expected: _Outcome
) -> Iterator[dict[str, float]]:
    """How far rounding alone moves each of the plain function's results.

    Where terms cancel, that is far more than the results' size suggests. It shows when the
    function runs in higher precision, and on inputs that differ in their last bit.
    """
    for nudge in (None, *range(NUDGES)):
        other = _run(function, call, widen=nudge is None, nudge=nudge)
        pairs = [] if other.error else _pairs(expected, other)
        floats = [pair for pair in pairs if _is_inexact(pair[1])]
        yield {pair[0]: between(*pair).linf_abs for pair in floats}


def _is_inexact(value: Any) -> bool:
    return isinstance(value, float | complex) or getattr(value, "dtype", np.dtype(int)).kind in "fc"


def _excused(part: Difference, spread: float) -> Difference:
    allowed = NOISE_FACTOR * spread
    if part.ok or not part.allowed < allowed < np.inf:
        return part
    return replace(part, allowed=allowed, ok=part.linf_abs <= allowed)


def _nudge(arrays: list[Array], seed: int) -> None:
    """Whole numbers stay, since they may be counts or be tested for equality."""
    rng = np.random.default_rng(seed)
    for array in map(distinct_elements, arrays):
        if epsilon(array) and array.flags.writeable:
            factors = 1 + epsilon(array) * rng.choice((-1, 1), array.shape)
            with np.errstate(all="ignore"):
                array[...] = np.where(array == np.round(array), array, array * factors)


def _longest_reduction(compilation: Compilation, values: tuple[Any, ...]) -> int:
    """The most terms that are regrouped into one sum. Where that depends on data, the size of the
    largest array stands in."""
    code = walk.statements(compilation.program.main.body)
    if not any(getattr(stmt, "regroup", False) for stmt in code):
        return 1
    largest = max((leaf.size for leaf in leaves(values) if isinstance(leaf, np.ndarray)), default=1)
    lengths = [1.0]
    for visit in survey(compilation, inputs_of(compilation, values), {}).visits:
        for statement in visit.nest.statements if visit.nest else ():
            trips = sizes.midpoints(statement.axes, statement.domain, visit.values)[1]
            for access in (access for access in statement.accesses if access.merge):
                fixed = {var for form in access.subscripts if form for var in form.variables}
                terms = prod(count for axis, count in trips.items() if axis not in fixed)
                lengths.append(terms if visit.is_counted else largest)
    return round(max(lengths))
