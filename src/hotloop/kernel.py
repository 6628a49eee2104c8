"""The `kernel` decorator and what it returns."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, get_args, overload

from hotloop.runtime.locking import lock
from hotloop.runtime.vectorcall import NativeCallable, enable_vectorcall

if TYPE_CHECKING:
    from hotloop.export import Exported
    from hotloop.machine import Machine
    from hotloop.measure.difference import Difference
    from hotloop.measure.profile import Profile
    from hotloop.measure.profiler import Profiler
    from hotloop.measure.tuning import Tuning
    from hotloop.report import Report
    from hotloop.runtime.dispatch import Dispatcher
    from hotloop.runtime.sources import Sources

Math: TypeAlias = Literal["exact", "default", "fast"]

_NUMBA_OPTIONS = {
    *("boundscheck", "cache", "debug", "error_model", "fastmath", "forceinline", "inline"),
    *("locals", "nogil", "nopython", "parallel"),
}


@enable_vectorcall
class Kernel(NativeCallable):
    """A function that is compiled for its arguments' types on first use."""

    # Machine code points into `_dispatch`, so it is kept where `functools.wraps` does not reach.
    __slots__ = ("__dict__", "__weakref__", "_dispatch", "_profiler")

    __name__: str
    __qualname__: str
    _dispatch: Dispatcher
    _profiler: Profiler | None
    _on_dask: Callable[..., Any]  # if set, it takes the calls that have Dask arrays
    # While `hotloop profile` runs a script: the kernels that it called, each with its profiler.
    _watched: ClassVar[dict[Kernel, Profiler] | None] = None

    def __init__(self, function: Callable[..., Any], math: Math = "default") -> None:
        if not isinstance(function, FunctionType):
            function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise TypeError(f"a kernel is made from a Python function, not from {function!r}")
        _check_math(math)
        functools.update_wrapper(self, function)
        self.py_func = function
        self.math = math

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Only the first call comes this way: from then on CPython goes straight to machine code.
        if Kernel._watched is not None:
            return Kernel._watched.setdefault(self, self._timed).call(args, kwargs)
        self._dispatcher.attach()
        return super().__call__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def source(
        self,
        kind: Literal["ir", "regions", "analysis", "plan", "loops", "llvm", "asm"],
        /,
        *args: Any,
        machine: Machine | str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> str:
        """What one stage of the compiler makes of these arguments, such as the scheduled loops as
        Python, LLVM IR or assembly. Runs nothing."""
        from hotloop import report

        with self._dispatcher.compilation(args, kwargs, machine) as (compilation, values):
            return report.source(compilation, kind, values)

    def explain(
        self, /, *args: Any, machine: Machine | str | os.PathLike[str] | None = None, **kwargs: Any
    ) -> Report:
        """What limits the kernel on these arguments, and what was done about it. Runs nothing."""
        from hotloop import report

        with self._dispatcher.compilation(args, kwargs, machine) as (compilation, values):
            return report.explain(compilation, values)

    def check(self, /, *args: Any, **kwargs: Any) -> Difference:
        """Runs the kernel and the undecorated function on copies, and compares their results and
        what they wrote. The arguments are left alone."""
        from hotloop.measure.check import check

        return check(self, args, kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Makes one call, on the arguments themselves, and tells where its time went."""
        from hotloop.measure.profiler import profile

        return profile(self._timed, args, kwargs)

    def tune(
        self, /, *args: Any, budget_seconds: float = 10, progress: bool | None = None, **kwargs: Any
    ) -> Tuning:
        """Times the model's best few plans on copies, and remembers the fastest for these types and
        sizes. The arguments are left alone. A progress bar shows by default in a terminal."""
        from hotloop.measure.tuning import tune

        tuning = tune(self, args, kwargs, budget_seconds, progress)
        self._dispatcher.forget()
        self._profiler = None
        return tuning

    def export(
        self,
        directory: str | os.PathLike[str],
        /,
        *args: Any,
        target: str | None = None,
        cpu: str | None = None,
        name: str | None = None,
        constants: Iterable[str] = (),
        usual_sizes: Mapping[str, int | Iterable[int]] | None = None,
        **kwargs: Any,
    ) -> Exported:
        """Writes an object file and a C header for arguments like these, and a shared library if
        a linker for `target` is installed. The arguments named in `constants` are compiled in.
        Open sizes get code of their own for the values in `usual_sizes`."""
        from hotloop.export import export

        return export(self, directory, args, kwargs, target, cpu, name, constants, usual_sizes)

    def _twin(self) -> Kernel:
        """The same function with code of its own, for a measuring tool to change."""
        return Kernel(self.py_func, self.math)

    @property
    def _timed(self) -> Profiler:
        from hotloop.measure.profiler import Profiler

        self._profiler = getattr(self, "_profiler", None) or Profiler(self)
        return self._profiler

    @property
    def _dispatcher(self) -> Dispatcher:
        with lock:
            from hotloop.runtime.dispatch import Dispatcher

            if not hasattr(self, "_dispatch"):
                self._dispatch = Dispatcher(self, self.py_func, self.math)
            return self._dispatch

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name where an import would find it. Otherwise the pickler must handle the function."""
        from hotloop.runtime import sources

        found: object = sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        is_by_value = _is_cloudpickling()
        if found is self and not (is_by_value and self.__module__ == "__main__"):
            return self.__qualname__
        # The state comes separately because the function's globals may hold this very kernel.
        texts = sources.pack(self.py_func) if is_by_value else []
        return _blank_kernel, (), (self.py_func, self.math, texts)

    def __setstate__(self, state: tuple[FunctionType, Math, Sources]) -> None:
        from hotloop.runtime import sources

        function, math, texts = state
        sources.unpack(texts)
        Kernel.__init__(self, function, math)

    def __repr__(self) -> str:
        return f"<hotloop kernel {self.__module__}.{self.__qualname__}>"


def _blank_kernel() -> Kernel:
    return Kernel.__new__(Kernel)


def _is_cloudpickling() -> bool:
    """Only cloudpickle can send `__main__` by value, and `__reduce__` is not told who asks."""
    caller = sys._getframe(2).f_globals.get("__name__", "")
    return "cloudpickle" in caller.split(".")


def _check_math(math: object) -> None:
    if math not in get_args(Math):
        raise ValueError(f'math is "exact", "default" or "fast", not {math!r}')


@overload
def kernel(
    function: Callable[..., Any], /, *, math: Math = "default", **numba_options: Any
) -> Kernel: ...
@overload
def kernel(
    signature: str | list[Any] | None = None, /, *, math: Math = "default", **numba_options: Any
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    function: Any = None, /, *, math: Math = "default", **numba_options: Any
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Compiles a function of loops and NumPy operations when it is first called.

    `math="exact"` keeps floating-point reductions in source order. `math="fast"` allows fused
    multiply-adds and regrouping everywhere.

    A signature and the options of `numba.njit` are accepted, so that only the decorator's name
    need change. `fastmath` gives `math="fast"`, and the rest have no effect.
    """
    for name in numba_options.keys() - _NUMBA_OPTIONS:
        raise TypeError(f"kernel() got an unexpected keyword argument {name!r}")
    if numba_options.get("fastmath") and math == "default":
        math = "fast"
    is_signature = isinstance(function, (str, list, tuple)) or hasattr(function, "return_type")
    if function is None or is_signature:
        _check_math(math)
        return functools.partial(Kernel, math=math)
    return Kernel(function, math)
