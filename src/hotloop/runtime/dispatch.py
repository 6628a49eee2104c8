"""Decides in Python which code serves a call, and teaches the native entry to do so next time."""

from __future__ import annotations

import contextlib
import inspect
import linecache
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar

from hotloop import captures, machine
from hotloop.errors import CompileError, InternalError
from hotloop.runtime import overlap
from hotloop.runtime.arguments import (
    Arguments,
    Path,
    Signature,
    UnsupportedValue,
    accepted,
    callables_among,
    is_dask,
    signature_text,
    with_constant,
)
from hotloop.runtime.compiled import Compiled
from hotloop.runtime.locking import lock
from hotloop.runtime.native import layouts
from hotloop.runtime.process import pointer, runtime
from hotloop.runtime.room import compiling
from hotloop.runtime.tables import Entry, Scope, Table
from hotloop.runtime.vectorcall import NativeCallable
from hotloop.signature import ConstantNeeded, PackingNeeded

if TYPE_CHECKING:
    from hotloop.compiler import Compilation

T = TypeVar("T", "Compiled", "Compilation")
Resolution = tuple[int, tuple[Any, ...], Entry]  # as `native.entry.ask_python` reads it

# Beyond these the oldest are forgotten, so that a new lambda on each call uses bounded memory.
MAX_ENTRIES = 256
MAX_SCOPES = 32
MAX_SIGNATURES = 1024


class Dispatcher:
    def __init__(self, kernel: NativeCallable, function: FunctionType, math: str) -> None:
        self.kernel, self.function, self.math = kernel, function, math
        self._place = function.__code__.co_filename, function.__code__.co_firstlineno
        self._native = layouts.KernelObject.from_address(id(kernel))
        self.build: Callable[..., Compiled] = Compiled  # measuring tools put their own here
        self._scopes: list[Scope] = []
        self._warned: set[tuple[str, str, int]] = set()
        self._publish([])

    def attach(self) -> None:
        """Sends the kernel's calls to the native entry."""
        with lock:
            self._native.vectorcall = runtime().vectorcall

    def forget(self) -> None:
        """Has later calls look for their code afresh."""
        with lock:
            self._scopes = []
            self._publish([])

    def _publish(self, entries: list[Entry]) -> None:
        table = Table(self.function, self._answer, entries)
        # One statement with no call in it, so no interrupt can leave the pointer without an owner.
        self._native.table, self._table = pointer(table.native), table

    def _answer(self, /, *args: Any, **kwargs: Any) -> Resolution | tuple[int, Any]:
        """Called by the native entry when none of its table's entries matches."""
        on_dask = getattr(self.kernel, "_on_dask", None)
        if on_dask and any(map(is_dask, (*args, *kwargs.values()))):
            return 0, on_dask(*args, **kwargs)
        return self.resolve(*args, **kwargs)

    def resolve(self, /, *args: Any, **kwargs: Any) -> Resolution:
        try:
            return self._resolve(args, kwargs)
        except CompileError as error:
            # The error has the user's own line. The compiler's frames would only bury it.
            raise error.with_traceback(None) from None

    def _resolve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Resolution:
        with compiling(*self._place):
            scope, arguments, (compiled, relations, pinned) = self._prepare(
                args, kwargs, self._compiled, allows_specs=False
            )
            self._warn(compiled)
            compiled.classes = compiled.classes or arguments.referents
            parameters = len(arguments.values) - len(scope.captures.hidden)
            entry = Entry(compiled, scope, arguments, parameters, relations, pinned)
            if overlap.holds_for_all_such_calls(arguments, relations):
                others = [
                    other
                    for other in self._table.entries
                    if other.conditions != entry.conditions and other.scope in self._scopes
                ]
                self._publish([entry, *others[: MAX_ENTRIES - 1]])
            return pointer(entry.native), arguments.values, entry

    @contextlib.contextmanager
    def compilation(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], target: Any = None
    ) -> Iterator[tuple[Compilation, tuple[Any, ...]]]:
        """What a call would compile, and its values with the hidden ones, under the lock."""
        from hotloop.compiler import Compilation

        described = machine.resolve(target)
        with compiling(*self._place):
            made: dict[str, Compilation] = {}

            def make(scope: Scope, signature: Signature, slots: int) -> Compilation:
                if (text := signature_text(signature)) not in made:
                    made[text] = Compilation(
                        self.function, signature, scope.captures, self.math, described
                    )
                return made[text]

            _, arguments, (compilation, _, _) = self._prepare(args, kwargs, make, allows_specs=True)
            yield compilation, arguments.values

    def _prepare(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        make: Callable[[Scope, Signature, int], T],
        allows_specs: bool,
    ) -> tuple[Scope, Arguments, tuple[T, overlap.Relations, list[int]]]:
        while True:
            scope, arguments = self._gather(args, kwargs, allows_specs)
            try:
                return scope, arguments, self._specialise(arguments, partial(make, scope))
            except PackingNeeded as needed:
                found: Any = [value for _, value in self._bind(args, kwargs)]
                found += scope.captures.values()
                for index in needed.path:
                    found = found[index]
            found._pack()

    def _gather(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], allows_specs: bool
    ) -> tuple[Scope, Arguments]:
        named = self._bind(args, kwargs)
        if adapt := getattr(self.function, "adapt_argument", None):  # it stands for C or Fortran
            named = [(name, adapt(value)) for name, value in named]
        values = self._accept("argument", named, allows_specs)
        scope = self._scope(callables_among(values))
        hidden = [(place.name, place.read()) for place in scope.captures.hidden]
        values += self._accept("captured value", hidden, allows_specs)
        with self._blaming("its input"):
            return scope, Arguments(values)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
        code = self.function.__code__
        if code.co_flags & inspect.CO_VARKEYWORDS:
            raise self._error("a kernel cannot take **kwargs: name each parameter")
        is_plain = not (kwargs or code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS)
        if is_plain and len(args) == code.co_argcount:
            return list(zip(code.co_varnames, args, strict=False))
        try:
            bound = inspect.signature(self.function, follow_wrapped=False).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.function.__qualname__}(): {error}") from None
        bound.apply_defaults()
        return list(bound.arguments.items())

    def _accept(
        self, noun: str, named: list[tuple[str, Any]], allows_specs: bool
    ) -> tuple[Any, ...]:
        values = []
        for name, value in named:
            with self._blaming(f"{noun} `{name}`"):
                values.append(accepted(value, allows_specs))
        return tuple(values)

    def _scope(self, callables: list[object]) -> Scope:
        for scope in self._scopes:
            if scope.serves(callables):
                return scope
        scope = Scope(self.function, captures.find(self.function, callables), callables)
        self._scopes = [scope, *self._scopes[: MAX_SCOPES - 1]]
        return scope

    def _specialise(
        self, arguments: Arguments, make: Callable[[Signature, int], T]
    ) -> tuple[T, overlap.Relations, list[int]]:
        """Compiles as if arrays were disjoint, to learn which are written, and then as they are."""
        paths: list[Path] = []
        pinned: set[int] = set()

        def with_constants(signature: Signature) -> T:
            while True:
                for path in paths:
                    with self._blaming("an argument"):
                        signature = with_constant(signature, arguments.values, path)
                try:
                    return make(signature, arguments.slot_count - len(pinned))
                except ConstantNeeded as needed:
                    if any(needed.path[: len(path)] == path for path in paths):
                        raise InternalError(f"value {needed.path} is already a constant") from None
                    inside = len(needed.path)
                    paths[:] = [path for path in paths if path[:inside] != needed.path]
                    paths.append(needed.path)
                    pinned.update(arguments.slots[needed.path])

        signature = overlap.assuming_the_best(arguments.signature)
        written: frozenset[int] = frozenset()
        while True:  # a second round can find more stores, behind `if a is b`
            made = with_constants(signature)
            written |= made.interface.written
            relations = overlap.relations_of(arguments, written)
            assumed, signature = signature, overlap.fitted(arguments, written, relations)
            if signature == assumed:
                return made, relations, sorted(pinned)

    def _compiled(self, scope: Scope, signature: Signature, slots: int) -> Compiled:
        text = signature_text(signature)
        if text not in scope.compiled:
            if len(scope.compiled) == MAX_SIGNATURES:
                del scope.compiled[next(iter(scope.compiled))]
            try:
                scope.compiled[text] = self.build(
                    self.function, signature, scope.captures, self.math, slots
                )
            except ConstantNeeded as needed:
                scope.compiled[text] = needed.path
        found = scope.compiled[text]
        if isinstance(found, tuple):
            raise ConstantNeeded(found)
        return found

    def _warn(self, compiled: Compiled) -> None:
        for warning in compiled.interface.warnings:
            if warning not in self._warned:
                message, file, line = warning
                warnings.warn_explicit(message, UserWarning, file, line, self.function.__module__)
                self._warned.add(warning)

    @contextlib.contextmanager
    def _blaming(self, subject: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedValue as error:
            raise self._error(f"{subject} is {error}") from None

    def _error(self, message: str) -> CompileError:
        code = self.function.__code__
        file, line = code.co_filename, code.co_firstlineno
        while linecache.getline(file, line).lstrip().startswith("@"):
            line += 1
        return CompileError(message, file, line, linecache.getline(file, line).rstrip())
