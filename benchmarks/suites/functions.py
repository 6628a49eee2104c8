"""NumPy's functions inside a kernel, beside the same call in NumPy."""

import re
import warnings
from functools import partial
from itertools import product

import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.numpy_calls import CALLS, arguments, as_function
from benchmarks.timing import OURS, best_in_turns

SMALL, LARGE = (12, 16), (316, 332)
FORMS = (
    (LARGE, "float64", "C"),
    (SMALL, "float64", "C"),
    (LARGE, "float32", "F"),
    (LARGE, "int64", "strided"),
    (LARGE, "uint8", "C"),
)


def functions(options):
    """The quick run takes each call in one form, and the forms in turn."""
    inputs = [arguments(*form, options.seed) for form in FORMS]
    for (number, call), turn in product(enumerate(CALLS), range(len(FORMS))):
        shape, dtype, layout = FORMS[turn]
        is_skipped = options.quick and turn != (number + options.seed) % len(FORMS)
        if options.case in call and not is_skipped:
            with warnings.catch_warnings(action="ignore"):
                calls = checked_calls(call, inputs[turn])
                seconds = calls and best_in_turns(calls, 5)
            if seconds:
                form = f"{shape[0]}x{shape[1]} {dtype} {layout}"
                yield Result(call, form, dict(zip((OURS, "NumPy"), seconds, strict=True)))


def checked_calls(call, inputs):
    """Ours and NumPy's, or none if NumPy refuses these dtypes or computes in float16."""
    function, names = as_function(call)
    args, kernel = [inputs[name] for name in names], hotloop.kernel(function)
    reference, _ = as_function(re.sub(r"^(np.argsort.*)\)", r"\1, stable=True)", call))
    try:
        expected = _outcome(call, reference, args)
    except (TypeError, ValueError):
        return ()
    if any(np.result_type(part) == np.float16 for part in expected):
        return ()
    for ours, theirs in zip(_outcome(call, kernel, args), expected, strict=True):
        if not _agrees(np.asarray(ours), np.asarray(theirs)):
            raise SystemExit(f"{OURS} is wrong on {call}")
    return partial(kernel, *args), partial(function, *args)


def _outcome(call, function, args):
    """Its results or, if it gives none, its first argument afterwards."""
    first = args[0].copy("K")
    result = function(first, *args[1:])
    if found := re.fullmatch(r"np.(arg)?partition\(\w+, (-?\d+)\)", call):  # sides in any order
        values, kth = first[result] if found[1] else result, int(found[2])
        return tuple(map(np.sort, np.split(values, (kth, kth + 1))))
    return result if isinstance(result, tuple) else (first if result is None else result,)


def _agrees(ours, theirs):
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    if ours.dtype.kind not in "fc":
        return np.array_equal(ours, theirs)
    limits = np.finfo(ours.dtype)
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    tolerance = 256 * limits.eps
    return np.allclose(ours, theirs, tolerance, tolerance * largest + limits.tiny, equal_nan=True)
