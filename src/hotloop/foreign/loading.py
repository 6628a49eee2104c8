"""`hotloop.load`: a function in a C or Fortran file, as a kernel."""

from __future__ import annotations

import copy
import errno
import importlib
import keyword
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from hotloop.extras import needing
from hotloop.foreign.files import Files, Request
from hotloop.kernel import Kernel, Math
from hotloop.runtime import cache
from hotloop.runtime.room import compiling
from hotloop.runtime.vectorcall import enable_vectorcall
from hotloop.signature import ArraySpec, ValueType

if TYPE_CHECKING:
    from hotloop.foreign.routines import Routine
    from hotloop.frontend import Program

LANGUAGES = {".c": "c", ".h": "c", **dict.fromkeys((".f90", ".f95", ".f03", ".f08"), "fortran")}

Path = str | os.PathLike[str]


def load(
    path: Path,
    function: str | None = None,
    *,
    defines: Mapping[str, object] | None = None,
    include: Iterable[Path] | Path = (),
    math: Math = "default",
) -> Kernel:
    """A function of a C99 or free-form Fortran 90 file, as a kernel.

    `function` may be left out if the file has only one. `defines` and `include` are a compiler's
    `-D` and `-I`; a macro whose value is None or True is defined as 1.
    """
    folders = [include] if isinstance(include, str | os.PathLike) else include
    macros = tuple((name, _macro_text(value)) for name, value in (defines or {}).items())
    request = Request(os.path.abspath(path), function, macros, tuple(map(os.path.abspath, folders)))
    return LoadedKernel(Origin(request, Files()), math)


def _macro_text(value: object) -> str:
    return "1" if value is None else str(int(value) if isinstance(value, bool) else value)


class _Outline(NamedTuple):
    """All that a call needs once its code is in the cache, so that no parser is imported."""

    name: str
    file: str
    line: int
    parameters: tuple[tuple[str, bool], ...]  # each name, and whether it is optional
    texts: dict[str, str | None]


class Origin:
    """Where a loaded function comes from."""

    def __init__(self, request: Request, files: Files) -> None:
        self.request, self.files = request, files
        suffix = os.path.splitext(request.path)[1].lower()
        if suffix not in LANGUAGES:
            raise ValueError(f"{request.path}: the file's name must end in {', '.join(LANGUAGES)}")
        self.language = LANGUAGES[suffix]
        text = files.read(request.path)
        if text is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), request.path)
        key = cache.key_of(cache.installation(), "outline", request, text)
        outline: _Outline | None = cache.load(key)
        if outline is None or not files.are_as(outline.texts):
            with compiling(request.path, 1):
                outline = self._outline()
            cache.store(key, outline)
        self.outline = outline
        self.digest = cache.key_of(request, outline.texts)

    def _outline(self) -> _Outline:
        from hotloop.foreign.routines import declared_signature

        routine = self._routine
        self.translate(declared_signature(routine), "default")  # to refuse now what cannot compile
        parameters = tuple((each.name, each.is_optional) for each in routine.parameters)
        return _Outline(routine.name, *routine.at[:2], parameters, dict(self.files.texts))

    @cached_property
    def _routine(self) -> Routine:
        with needing(self.language, f"loading {self.request.path}"):
            reader = importlib.import_module(f"hotloop.foreign.{self.language}.routines")
            routine: Routine = reader.find(self.request, self.files)
        return routine

    def translate(self, signature: tuple[ValueType, ...], math: str) -> Program:
        from hotloop.foreign.routines import translate

        return translate(self._routine, signature, math)

    def adapted(self, argument: object) -> object:
        if isinstance(argument, ArraySpec) and self.language == "fortran":
            spec = copy.copy(argument)
            spec.order = "F"
            return spec
        return tuple(argument) if isinstance(argument, list) else argument

    def __reduce__(self) -> tuple[Any, ...]:
        return Origin, (self.request, self.files)


@enable_vectorcall
class LoadedKernel(Kernel):
    """Its `py_func` runs the loops as they are written, which is what `check` compares with."""

    def __init__(self, origin: Origin, math: Math) -> None:
        self._origin = origin
        function = _stand_in(origin, _AsWritten(origin))
        vars(function).update(translate=origin.translate, adapt_argument=origin.adapted)
        super().__init__(function, math)

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedKernel, (self._origin, self.math)

    def __repr__(self) -> str:
        return f"<hotloop kernel {self.__name__} from {self._origin.request.path}>"


class _AsWritten:
    """A kernel in which nothing is rescheduled, made on first use."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __call__(self, *args: Any) -> Any:
        return self._kernel(*args)

    @cached_property
    def _kernel(self) -> Kernel:
        function = _stand_in(self._origin, None)
        vars(function).update(translate=self._translate, adapt_argument=self._origin.adapted)
        return Kernel(function, "exact")

    def _translate(self, signature: tuple[ValueType, ...], math: str) -> Program:
        return self._origin.translate(signature, math)._replace(keeps_order=True)


def _stand_in(origin: Origin, run: _AsWritten | None) -> FunctionType:
    """A Python function with the routine's parameters and position. Its code holds the digest of
    the source, and so the disk cache goes by that."""
    outline = origin.outline
    names: list[str] = []
    for name, _ in outline.parameters:
        name = name.replace("$", "_")
        while keyword.iskeyword(name) or name in names or name == "__run__":
            name += "_"
        names.append(name)
    listed = ", ".join(names)
    text = f"def function({listed}): return __run__({listed})"
    namespace: dict[str, Any] = {"__name__": __name__, "__run__": run}
    exec(text, namespace)
    function: FunctionType = namespace["function"]
    function.__code__ = function.__code__.replace(
        co_name=outline.name,
        co_filename=outline.file,
        co_firstlineno=outline.line,
        co_consts=(*function.__code__.co_consts, origin.digest),
    )
    function.__name__ = function.__qualname__ = outline.name
    function.__doc__ = f"`{outline.name}` from {outline.file}, line {outline.line}."
    flags = [is_optional for _, is_optional in outline.parameters]
    if True in flags:  # any after it that is required and missing is refused when compiling
        function.__defaults__ = (None,) * (len(flags) - flags.index(True))
    return function
