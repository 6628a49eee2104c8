"""The special functions, as IR made of basic operations.

One algorithm serves every vector width, and a lane's result never depends on its neighbours, so
scalar and vector code give the same bits. There are no tables, since gathers are slow.
"""

from functools import cache
from importlib import import_module

from hotloop.ir.nodes import Function
from hotloop.ir.types import Type
from hotloop.mathlib.tracing import Trace

_MODULES = {
    "exponential": ("exp", "exp2", "expm1", "sinh", "cosh", "tanh"),
    "logarithm": ("log", "log2", "log10", "log1p", "asinh", "acosh", "atanh"),
    "power": ("pow", "cbrt", "hypot"),
    "trigonometric": ("sin", "cos", "tan"),
    "inverse_trigonometric": ("asin", "acos", "atan", "atan2"),
    "error_function": ("erf", "erfc"),
    "gamma_function": ("gamma", "lgamma"),
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}


@cache
def function(name: str, type: Type, has_fma: bool) -> Function:
    """The operation `name` of `ir.operations.SPECIAL`, with parameters and a result of `type`."""
    algorithm = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    trace = Trace(has_fma)
    params = [trace.variable(type) for _ in range(algorithm.__code__.co_argcount)]
    result = algorithm(*params)
    return Function(name, tuple(param.var for param in params), (result.var,), tuple(trace.body))
