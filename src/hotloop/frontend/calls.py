"""Calls: to primitives and ufuncs, and to Python functions, which are inlined."""

import ast
import builtins
import inspect
import math
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from hotloop.errors import CompileError
from hotloop.frontend import (
    arrays,
    assignments,
    casts,
    foreign,
    joins,
    names,
    operators,
    optionals,
    registry,
    statements,
    summaries,
    texts,
)
from hotloop.frontend.builder import Builder, DeadEnd
from hotloop.frontend.frames import RESULT, Arrival, Closure, Frame, Junction, Variables
from hotloop.frontend.primitives import hints as hints  # registers them before any is inlined
from hotloop.frontend.source import Source, source_of
from hotloop.frontend.values import (
    ARRAYS,
    MaybeNone,
    Method,
    Value,
    describe,
    is_constant,
    is_number,
    type_of,
)
from hotloop.limits import MAX_CALL_DEPTH

_PURE = (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast, str)
_FOREIGN = ("numpy", "scipy", "numba", "math", "cmath", "builtins", "random", "time", "warnings")
_INSTEAD = {
    "nditer": "`a.flat` or np.ndenumerate",
    "product": "nested loops or np.ndindex",
    "sorted": "np.sort",
    "warn": "print(), or return a flag",
    **dict.fromkeys(("List", "heappush", "heappop", "deque"), "an array, allocated up front,"),
    **dict.fromkeys(("Dict", "dict", "set"), "an array with an element for each key"),
}


def call(b: Builder, function: Value, args: tuple[Value, ...], keywords: Variables) -> Value:
    if isinstance(function, Method):
        return call(b, function.function, (function.receiver, *args), keywords)
    if isinstance(function, Closure):
        return _call_closure(b, function, args, keywords)
    if args and isinstance(args[0], summaries.Summary) and not isinstance(function, str):
        return call(b, summaries.REDUCE, (args[0], summaries.reduction_name(function)), {})
    receiver = getattr(function, "__self__", None)
    if isinstance(receiver, (str, tuple)):
        return _call_method(b, function, receiver, args, keywords)
    if isinstance(function, MethodType) and foreign.package_of(function) not in _FOREIGN:
        return call(b, function.__func__, (receiver, *args), keywords)
    inner: Any = getattr(function, "py_func", function)
    name = getattr(inner, "__name__", "")
    if hasattr(inner, "translate") and isinstance(inner, FunctionType):
        from hotloop.frontend import loaded  # most kernels never need it

        return loaded.call(b, inner, args, keywords, getattr(function, "math", b.math))
    is_python = isinstance(inner, FunctionType) and foreign.package_of(inner) not in _FOREIGN
    if is_python and not registry.find(inner, load=False):
        run = partial(
            _call_python, b, inner, keywords=keywords, math=getattr(function, "math", b.math)
        )
        return foreign.with_signature(b, function, args, run)
    if isinstance(inner, type) and issubclass(inner, tuple) and hasattr(inner, "_fields"):
        return operators.fold(b, inner, *args, **keywords)
    if inner is print:
        return _call_primitive(b, texts.print_, name, args, keywords)
    if (inner is str or inner is repr) and len(args) == 1:
        return texts.shown(b, args[0], name[0])
    if not b.frame.source.is_library:
        args = optionals.all_required(b, args)
        keywords = {key: optionals.required(b, value) for key, value in keywords.items()}
    if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1:
        if vars(np).get(function.__name__) == function:
            return _call_ufunc(b, function, args, keywords)
    inner = foreign.translated(inner)
    if special := foreign.primitive_for(inner):
        return _call_primitive(b, special, name, args, keywords)
    if kind := operators.kind_of_function(inner):
        return operators.apply(b, kind, *args)
    if inner is callable:
        return isinstance(args[0], (Closure, Method)) or callable(args[0])
    if inner is hasattr and isinstance(args[-1], str):
        return hasattr(args[0] if is_constant(args[0]) else call(b, type, args[:1], {}), args[1])
    if found := registry.find(inner):
        inner, is_primitive = found
        if is_primitive:
            return _call_primitive(b, inner, name, args, keywords)
        return _call_python(b, inner, args, keywords, b.math, name)
    if isinstance(inner, type) and issubclass(inner, (np.number, np.bool_)):
        return call(b, np.generic, (inner, *args), keywords)
    if any(inner is pure for pure in _PURE) and is_constant(args):
        return operators.fold(b, inner, *args, **keywords)
    raise _unknown(b, function, name)


def _call_method(
    b: Builder, method: Value, receiver: Value, args: tuple[Value, ...], keywords: Variables
) -> Value:
    """A method of a string or of a tuple."""
    name = method.__name__
    if name == "format" and isinstance(receiver, str):
        return texts.formatted(b, receiver, *args, **keywords)
    if name == "_replace" or is_constant((receiver, *args, *keywords.values())):
        return operators.fold(b, method, *args, **keywords)
    raise _unknown(b, method, name)


def _unknown(b: Builder, function: Value, name: str) -> CompileError:
    import difflib

    if not callable(function):
        return b.refuse(f"{describe(function)} cannot be called")
    hint = "Call it outside the kernel and pass the result in, or write it as a Python function."
    public = set(registry.names()) & {*dir(np), *dir(np.linalg), *dir(math), *dir(builtins)}
    if name in _INSTEAD:
        hint = f"Use {_INSTEAD[name]} instead."
    elif close := difflib.get_close_matches(name, public - {name}, 1, 0.7):
        hint += f" The nearest that compiles is {close[0]}()."
    module = str(getattr(function, "__module__", None)).partition("._")[0].lstrip("_")
    prefix = "" if module in ("builtins", "None") else f"{module}."
    return b.refuse(f"{prefix}{name or describe(function)}() is not supported in a kernel", hint)


def _call_ufunc(b: Builder, ufunc: np.ufunc, args: tuple[Value, ...], keywords: Variables) -> Value:
    options = dict(keywords)
    out = args[ufunc.nin] if len(args) == ufunc.nin + 1 else options.pop("out", None)
    dtype = options.pop("dtype", None)
    where = None if out is None else options.pop("where", None)
    if options or not ufunc.nin <= len(args) <= ufunc.nin + 1:
        message = f"np.{ufunc.__name__} takes {ufunc.nin} inputs, `out` and `dtype` in a kernel"
        raise b.refuse(message, "`where=` needs an `out`; without one, use np.where.")
    dtype = None if dtype is None else casts.supported(b, dtype)
    result = arrays.apply(b, ufunc, args[: ufunc.nin], dtype)
    if out is None:
        return result
    out = out[0] if isinstance(out, tuple) else out
    if where is not None:
        out = arrays.settle(b, out)
        b.call(np.copyto, out, result, where=where)
        return out
    return assignments.write_result(b, out, result, ufunc.__name__)


def _call_primitive(
    b: Builder, primitive: Any, name: str, args: tuple[Value, ...], keywords: Variables
) -> Value:
    try:
        return primitive(b, *args, **keywords)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        taken = list(inspect.signature(primitive).parameters)[1:]
        hint = f"In a kernel it takes ({', '.join(taken)})."
        raise b.refuse(f"these arguments to {name}() are not supported", hint) from None


def _call_python(
    b: Builder,
    function: FunctionType,
    args: tuple[Value, ...],
    keywords: Variables,
    math: str,
    name: str = "",
) -> Value:
    try:
        source = source_of(function)
    except CompileError as error:
        raise b.refuse(error.message, error.hint) from None
    code = function.__code__
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    defaults |= function.__kwdefaults__ or {}
    defaults = {key: names.outside(b, function, key, x) for key, x in defaults.items()}
    frame = Frame(source, function, b.frame, Junction(b.name(f"{source.name} returns"), []))
    outer, b.math = b.math, "exact" if math == "exact" else b.math
    try:
        return _inline(b, frame, _match(b, source, defaults, args, keywords, name))
    finally:
        b.math = outer


def _call_closure(
    b: Builder, closure: Closure, args: tuple[Value, ...], keywords: Variables
) -> Value:
    source, outer = closure.source, closure.frame
    frame = Frame(source, outer.function, b.frame, Junction(b.name("returns"), []), outer)
    return _inline(b, frame, _match(b, source, closure.defaults, args, keywords))


def _match(
    b: Builder,
    source: Source,
    defaults: Variables,
    args: tuple[Value, ...],
    keywords: Variables,
    called: str = "",
) -> Variables:
    """Binds arguments to parameters."""
    spec: ast.arguments = source.node.args
    positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
    parameters = positional + [arg.arg for arg in spec.kwonlyargs]
    bound = dict(zip(positional, args, strict=False))
    problems = [f"does not take `{name}`" for name in keywords if name not in parameters]
    problems += [f"got `{name}` twice" for name in keywords if name in bound]
    if spec.vararg:
        bound[spec.vararg.arg] = args[len(positional) :]
    elif len(args) > len(positional):
        problems.append(f"takes at most {len(positional)} positional arguments")
    bound = defaults | bound | keywords
    problems += [f"needs `{name}`" for name in parameters if name not in bound]
    if problems:
        hint = f"In a kernel it takes ({', '.join(parameters)})."
        raise b.refuse(f"{called or source.name}() {problems[0]}", hint)
    return bound


def kind_of(value: Value) -> object:
    if isinstance(value, (tuple, list)):
        return tuple(map(kind_of, value))
    if isinstance(value, ARRAYS):
        return value.dtype, len(value.shape), "array"
    if isinstance(value, Closure):
        return value.source
    if isinstance(value, MaybeNone):
        return None, kind_of(value.value)
    if is_number(value):
        return type_of(value)
    if isinstance(value, (str, np.dtype)):
        return repr(value)
    return id(value) if callable(value) else type(value)


def _inline(b: Builder, frame: Frame, variables: Variables) -> Value:
    lazy = frame.source.is_library
    frame.variables = {name: arrays.settle(b, x, name, not lazy) for name, x in variables.items()}
    frame.kinds = kind_of(tuple(frame.variables.values()))
    frame.path = (*frame.path, frame.kinds)
    active = frame.caller
    while active is not None and not lazy:
        if (active.source, active.kinds) == (frame.source, frame.kinds):
            from hotloop.frontend import recursion

            return recursion.call(b, frame, run_body)
        active = active.caller
    if frame.depth > MAX_CALL_DEPTH:
        raise b.refuse(
            f"calls are nested too deeply: the limit is {MAX_CALL_DEPTH}",
            "Give a recursive call the same types.",
        )
    arrivals = run_body(b, frame)
    if not arrivals:
        raise DeadEnd
    return joins.merge(b, arrivals, [RESULT])[RESULT]


def run_body(b: Builder, frame: Frame) -> list[Arrival]:
    """Translates a function's body, and gives each path on which it returns."""
    caller, at, start = b.frame, b.at, b.mark()
    b.frame = frame
    try:
        statements.run(b, frame.source.body)
        frame.returns.arrivals.append(joins.arrive(b, {RESULT: None}))
    except DeadEnd:
        pass
    finally:
        b.frame, b.at = caller, at
    arrivals = frame.returns.arrivals
    if len(arrivals) == 1 and len(b.block) > 1 and b.block[-2] is arrivals[0].gap:
        b.block.pop()  # the exit of a lone trailing return
    elif len(arrivals) != 1 or b.block[-1] is not arrivals[0].gap:
        b.enclose(start, frame.returns.label)
    return arrivals
