"""Arguments as they are written on the command line, such as `a=f64[4000,4000] steps=50`."""

import ast
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from hotloop.cli.errors import UsageError
from hotloop.signature import ArraySpec, Size

_SHORT = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
_NAMES = "f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 c64 c128".split()
DTYPES = {name: np.dtype(_SHORT[name[0]] + name[1:]) for name in _NAMES} | {"bool": np.dtype(bool)}
FORMS = (
    "an array such as f64[100,200], a number, a list such as [1,1,1], a tuple or a quoted string"
)


def arguments(
    function: Callable[..., Any], specs: Iterable[str], allows_open: bool = False
) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    parameters, values = signature.parameters, {}
    for spec in specs:
        name, equals, text = (part.strip() for part in spec.partition("="))
        if not equals:
            raise UsageError(f"{spec!r} must be NAME=VALUE, where VALUE is {FORMS}")
        if name not in parameters:
            names = ", ".join(parameters) or "none"
            raise UsageError(f"{name} is not a parameter of {function.__name__}: it has {names}")
        if name in values:
            raise UsageError(f"{name} is given twice: give each parameter once")
        values[name] = value(name, text, allows_open)
    missing = [n for n, p in parameters.items() if n not in values and p.default is p.empty]
    if missing:
        raise UsageError(f"no value for {', '.join(missing)}: add {missing[0]}=VALUE with {FORMS}")
    bound = inspect.BoundArguments(signature, values)
    bound.apply_defaults()
    return bound


def value(name: str, text: str, allows_open: bool = False) -> Any:
    try:
        return _value(ast.parse(text, mode="eval").body, allows_open)
    except UsageError as error:
        raise UsageError(f"{name}={text}: {error}") from None
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise UsageError(f"{name}={text!r:.80}: the value must be {FORMS}") from None


def _value(node: ast.expr, allows_open: bool = False) -> Any:
    match node:
        case ast.Subscript(value=ast.Name(id=dtype), slice=sizes):
            listed = sizes.elts if isinstance(sizes, ast.Tuple) else [sizes]
            return _array(_dtype(dtype), listed, allows_open)
        case ast.Call(func=ast.Name(id=dtype), args=[number], keywords=[]):
            return _dtype(dtype).type(_number(_value(number)))
        case ast.Tuple():
            return tuple(_value(item, allows_open) for item in node.elts)
        case ast.List():
            array = np.array(ast.literal_eval(node))
            if array.dtype.kind not in "biufc":
                raise UsageError("a list must hold numbers")
            return array
        case ast.Name(id="inf" | "nan" as word):
            return float(word)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name(id="inf")):
            return -math.inf
    constant = ast.literal_eval(node)
    return constant if constant is None or isinstance(constant, str) else _number(constant)


def _number(number: Any) -> Any:
    if not isinstance(number, int | float | complex):
        raise TypeError
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        raise UsageError("an integer must fit in 64 bits")
    return number


def _dtype(name: str) -> np.dtype[Any]:
    spellings = DTYPES | {dtype.name: dtype for dtype in DTYPES.values()}
    if name not in spellings:
        raise UsageError(f"the type must be one of {', '.join(DTYPES)}, not {name}")
    return spellings[name]


def _array(dtype: np.dtype[Any], sizes: list[ast.expr], allows_open: bool) -> ArraySpec:
    shape: list[Size] = []
    for size in sizes:
        if allows_open and (isinstance(size, ast.Name) or ast.unparse(size) == ":"):
            shape.append(getattr(size, "id", None))
            continue
        if not (isinstance(size, ast.Constant) and type(size.value) is int):
            raise UsageError(
                f"a size must be a whole number of at least 0, not {ast.unparse(size)}"
            )
        shape.append(size.value)
    elements = math.prod(max(n, 1) for n in shape if isinstance(n, int))
    if len(shape) > 32 or elements * dtype.itemsize >= 2**63:
        raise UsageError("an array must have at most 32 axes and fewer than 2**63 bytes")
    return ArraySpec(shape, dtype)
