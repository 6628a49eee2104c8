"""How far one result is from another."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hotloop.captures import is_number

ROUNDINGS = 8  # what any result may be off by, in units of its type's epsilon
USUAL_TERMS = 256


@dataclass(frozen=True)
class Difference:
    """Norms of `result - reference`. The fields describe the worst of `parts`, if there are any.

    Elements that are NaN, or the same infinity, on both sides count as equal and add to no norm.
    """

    l1_reference: float = 0.0
    l1_result: float = 0.0
    l2_abs: float = 0.0
    l2_rel: float = 0.0  # the difference's norm over the reference's
    linf_abs: float = 0.0
    linf_rel: float = 0.0  # the largest of each element's difference over its reference
    worst_index: tuple[int, ...] | None = None  # of `linf_abs`; None where there are no elements
    ok: bool = True
    allowed: float = 0.0  # the largest `linf_abs` that is ok
    name: str = ""
    remark: str = ""
    parts: tuple[Difference, ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        if self.parts:
            return "\n".join(map(str, self.parts))
        words = self.remark or "equal"
        if self.linf_abs and not self.remark:
            where = f" at {list(self.worst_index)}" if self.worst_index else ""
            words = (
                f"off by up to {self.linf_abs:.3g}{where} (allowed: {self.allowed:.3g}), "
                f"relative L2 error {self.l2_rel:.3g}"
            )
        return ": ".join(filter(None, (self.name, "ok" if self.ok else "NOT OK", words)))


def compare(
    reference: Any, result: Any, *, terms: int = USUAL_TERMS, tolerance: float | None = None
) -> Difference:
    """Compares two arrays, numbers, or tuples of them.

    Integers must be equal. Floats may differ by `tolerance` times the reference's largest element,
    which by default is the rounding error of a sum of `terms` numbers of the less precise type.
    """
    pairs = paired("", reference, result)
    return worst_of([between(*pair, terms=terms, tolerance=tolerance) for pair in pairs])


def paired(name: str, reference: Any, result: Any) -> list[tuple[str, Any, Any]]:
    """Takes tuples apart, as far as they match."""
    are_tuples = isinstance(reference, tuple) and isinstance(result, tuple)
    if not are_tuples or len(reference) != len(result):
        return [(name, reference, result)]
    items = enumerate(zip(reference, result, strict=True))
    return [pair for n, item in items for pair in paired(f"{name}[{n}]", *item)]


def worst_of(parts: list[Difference]) -> Difference:
    worst = max(parts, key=lambda part: (not part.ok, part.l2_rel), default=Difference())
    return worst if len(parts) < 2 else replace(worst, parts=tuple(parts))


def mismatch(name: str, remark: str) -> Difference:
    """For results that are not even of one kind."""
    inf = np.inf
    return Difference(0, 0, inf, inf, inf, inf, ok=False, name=name, remark=remark)


def between(
    name: str, reference: Any, result: Any, terms: int = 1, tolerance: float | None = None
) -> Difference:
    expected, actual = _numbers(reference), _numbers(result)
    if expected is None or actual is None:
        is_plain = expected is actual and not isinstance(reference, tuple)
        if is_plain and np.array_equal(reference, result):
            return Difference(name=name)
        return mismatch(name, f"expected {reference!r:.60}, got {result!r:.60}")
    if expected.shape != actual.shape:
        return mismatch(name, f"expected shape {expected.shape}, got {actual.shape}")
    if not expected.size:
        return Difference(name=name)
    if tolerance is None:
        tolerance = (ROUNDINGS + terms) * max(epsilon(expected), epsilon(actual))
    with np.errstate(all="ignore"):
        sizes = _finite_sizes(expected)
        if expected.dtype == actual.dtype and np.array_equal(expected, actual):
            l1, allowed = float(sizes.sum()), tolerance * float(sizes.max())
            return Difference(l1, l1, worst_index=(0,) * sizes.ndim, allowed=allowed, name=name)
        gaps = _gaps(expected, actual)
        worst = np.unravel_index(np.argmax(gaps), gaps.shape)
        largest, allowed = float(gaps[worst]), tolerance * float(sizes.max())
        l2_abs = _norm(gaps)
        return Difference(
            l1_reference=float(sizes.sum()),
            l1_result=float(_finite_sizes(actual).sum()),
            l2_abs=l2_abs,
            l2_rel=l2_abs and float(np.divide(l2_abs, _norm(sizes))),
            linf_abs=largest,
            linf_rel=float(np.where(gaps == 0, 0, gaps / sizes).max()),
            worst_index=tuple(map(int, worst)),
            ok=largest <= allowed and largest < np.inf,
            allowed=allowed,
            name=name,
        )


def epsilon(array: np.ndarray[Any, Any]) -> float:
    return float(np.finfo(array.dtype).eps) if array.dtype.kind in "fc" else 0.0


def _numbers(value: Any) -> np.ndarray[Any, Any] | None:
    if not (is_number(value) or isinstance(value, list) or hasattr(value, "__array__")):
        return None
    array = np.asarray(value)
    return array if array.dtype.kind in "biufc" else None


def _gaps(expected: np.ndarray[Any, Any], actual: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Each element's distance, which is infinite where only one side is NaN."""
    if expected.dtype.kind in "biu" and actual.dtype.kind in "biu":
        # In halves, since float64 would make large integers that differ look equal.
        highs, lows = zip(*map(_halves, (expected, actual)), strict=True)
        return np.asarray(np.abs((highs[0] - highs[1]) * 2.0**32 + (lows[0] - lows[1])))
    wide = np.result_type(expected, actual, np.float64)
    gaps = np.abs(np.subtract(expected, actual, dtype=wide))
    same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
    return np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))


def _halves(integers: np.ndarray[Any, Any]) -> tuple[Any, Any]:
    wide = integers.astype(np.uint64 if integers.dtype.kind == "u" else np.int64)
    return (wide >> 32).astype(np.float64), (wide & 0xFFFFFFFF).astype(np.float64)


def _finite_sizes(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    sizes = np.abs(array.astype(np.result_type(array, np.float64)))
    return np.where(np.isfinite(sizes), sizes, 0)


def _norm(sizes: np.ndarray[Any, Any]) -> float:
    """Scaled, so that the squares neither overflow nor vanish."""
    largest = float(sizes.max())
    if largest in (0, np.inf):
        return largest
    return largest * float(np.sqrt(np.square(sizes / largest).sum()))
