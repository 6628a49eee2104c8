"""Numba's names, read as the NumPy or Python that they stand for. Numba itself is not imported."""

from typing import Any

import numpy as np

from hotloop.captures import declared_signatures
from hotloop.frontend import arrays, assignments, casts, joins, scalars
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import ARRAYS, Scalar, Value, is_number, type_of

_NUMBER_TYPES = ("Boolean", "Integer", "Float", "Complex")


def package_of(value: object) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def translated(value: Any) -> Value:
    """`numba.float32` as `np.float32`, `prange` as `range`, and anything else as it is."""
    if package_of(value) != "numba":
        return value
    if type(value).__name__ in _NUMBER_TYPES:
        return np.dtype(value.name).type
    plain = {"prange": range, "pndindex": np.ndindex, "literal_unroll": tuple}
    return plain.get(getattr(value, "__name__", ""), value)


def with_signature(b: Builder, function: Any, args: tuple[Value, ...], run: Any) -> Value:
    """`run(args)`, with the conversions that a helper's one explicit signature makes."""
    declared = declared_signatures(function)
    if len(declared) != 1:
        return run(args)

    def converted(value: Value, kind: object) -> Value:
        is_typed = type(kind).__name__ in _NUMBER_TYPES and is_number(value)
        return casts.cast(b, value, np.dtype(translated(kind))) if is_typed else value

    result = run(tuple(map(converted, args, declared[0].args)))
    return converted(result, declared[0].return_type)


def primitive_for(function: Value) -> Any:
    """Compiler code for a call to one of Numba's own functions, or to a `@vectorize` one."""
    if type(function).__name__ == "DUFunc":
        return lambda b, *args: _call_vectorised(b, function, args)
    if package_of(function) != "numba":
        return None
    # A `prange` runs as a `range` does, so to the source there is one thread.
    known = {"get_thread_id": lambda b: 0, "get_num_threads": lambda b: 1}
    return (known | {"literally": lambda b, x: x}).get(getattr(function, "__name__", ""))


def _call_vectorised(b: Builder, function: Any, args: tuple[Value, ...]) -> Value:
    operands = [arrays.operand(b, arg) for arg in args[: function.nin]]
    if function._frozen:  # it was given signatures, and converts to one of them
        *inputs, output = scalars.loop_types(b, function.ufunc, operands)
    else:
        inputs, output = [type_of(x)[0] for x in operands], None

    def compute(values: list[Value]) -> Scalar:
        numbers = [casts.convert(b, x, dtype) for x, dtype in zip(values, inputs, strict=False)]
        result = casts.scalar(b, b.call(function._dispatcher.py_func, *numbers))
        return casts.cast(b, result, output or result.dtype)

    result: Value
    if any(isinstance(x, ARRAYS) for x in operands):
        if output is None:
            mark = b.mark()
            output = compute(
                [joins.instantiate(b, joins.opened(d.type(1)), "x") for d in inputs]
            ).dtype
            b.rewind(mark)
        result = arrays.elementwise(b, compute, operands, output, costly=True)
    else:
        result = compute(operands)
    if len(args) > function.nin:
        return assignments.write_result(b, args[-1], result, function.__name__)
    return result
