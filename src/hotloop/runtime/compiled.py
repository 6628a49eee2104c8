"""One signature of one kernel: its code, from the disk cache or the compiler, and its variants."""

from __future__ import annotations

import builtins
import ctypes
import functools
import importlib
import os
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from hotloop import machine, tuned
from hotloop.captures import Captures, leaves
from hotloop.codegen.loader import Library
from hotloop.errors import InternalError
from hotloop.runtime import cache, texts
from hotloop.runtime.arguments import Signature, signature_text
from hotloop.runtime.boxes import Boxes
from hotloop.runtime.native import layouts
from hotloop.runtime.process import borrow, pointer, runtime, words
from hotloop.runtime.room import compiling, require_memory
from hotloop.signature import SMALL_EXTENT, ConstantNeeded, Interface, SiteKey, SiteShape, site_key

if TYPE_CHECKING:
    from hotloop.compiler import Compilation, Variant

# A shape gets code of its own after running this long. The wait grows with each shape that has,
# up to the time of a compile, so that a program with many shapes cannot lose much.
FIRST_HOT_NS = 200_000
LAST_HOT_NS = 30_000_000
MAX_EXACT_SHAPES = 256
# Deep nests and long programs take much longer to compile again, and gain less.
SIMPLE_EXTENTS, SIMPLE_SITES, COSTLY_COMPILE_FACTOR = 4, 16, 100
EAGER_SHAPES = 24

# Kernels that are equal in content, such as closures from one factory, share their code.
_libraries: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()


class Compiled:
    """Raises `ConstantNeeded` and `CompileError` as `Compilation` does."""

    def __init__(
        self,
        function: FunctionType,
        signature: Signature,
        captures: Captures,
        math: str,
        slots: int,
    ) -> None:
        self._inputs = function, signature, captures, math
        self._place = function.__code__.co_filename, function.__code__.co_firstlineno
        self._captures = captures
        self._machine = machine.current()
        self._slots = slots
        self.choices = tuned.load(function, signature, math, self._machine)
        self._key = cache.key_of(
            cache.installation(), captures.content, signature_text(signature), math
        )
        found = cache.fetch(self._key, self._find_interface)
        if not isinstance(found, Interface):
            raise ConstantNeeded(found)
        self.interface = found
        self.classes: list[object] = []  # of the arguments, set before `program` is first read
        self._kept: list[object] = []  # what native structs point at
        self._exact_counts = [0] * len(found.sites)

    @functools.cached_property
    def compilation(self) -> Compilation:
        require_memory(0)
        from hotloop.compiler import Compilation

        return Compilation(*self._inputs, self._machine, self.choices)

    def _find_interface(self) -> Interface | tuple[int, ...]:
        try:
            return self.compilation.interface
        except ConstantNeeded as needed:
            return needed.path

    @functools.cached_property
    def program(self) -> layouts.Program:
        return self._program()

    def _program(self) -> layouts.Program:
        reached = leaves(tuple(value for _, value in self._captures.guards))
        boxes = Boxes(self.interface.result, self._slots, [*reached, *self.classes])
        if any(shape.length > layouts.MAX_SITE_KEY for shape in self.interface.sites):
            raise InternalError("a loop nest has too many trip counts for the runtime")
        self._sites = (layouts.Site * len(self.interface.sites))()
        for site, shape in zip(self._sites, self.interface.sites, strict=True):
            site.extents, site.length = shape.extents, shape.length
            site.hot_ns = self._hot_ns(shape, 0)
            site.eager_shapes = EAGER_SHAPES * shape.is_reached_once
            site.buckets = pointer(self._keep((ctypes.c_void_p * layouts.BUCKETS)()))
        return layouts.Program(
            run=self._main_code(),
            releases_gil=self.interface.loops_outside_sites,
            result=pointer(self._keep(boxes).root),
            sites=pointer(self._sites),
            load_variant=borrow(self._keep(self._load_variant)),
            show=borrow(texts.show),
            raise_error=borrow(self._keep(self._raise_error)),
        )

    def _hot_ns(self, shape: SiteShape, shapes_compiled: int) -> int:
        is_simple = shape.extents <= SIMPLE_EXTENTS and len(self.interface.sites) <= SIMPLE_SITES
        wait_ns = FIRST_HOT_NS * (1 if is_simple else COSTLY_COMPILE_FACTOR)
        return min(wait_ns * (1 + shapes_compiled), max(LAST_HOT_NS, wait_ns))

    def _keep(self, value: Any) -> Any:
        self._kept.append(value)
        return value

    def _load(self, name: object, make_text: Callable[[], str], site: int | None = None) -> int:
        def make_code() -> bytes:
            from hotloop.codegen.objects import object_code

            text = make_text()
            require_memory(len(text))
            return object_code(text, self._machine.target)

        key = cache.key_of(self._key, name)
        library = _libraries.get(key) or runtime().link(cache.fetch(key, make_code))
        if key not in _libraries and os.environ.get("HOTLOOP_PERF_MAP", "0") not in ("", "0"):
            from hotloop.runtime import perf_map

            at = None if site is None else self.compilation.sites[site].region.at
            label = self.compilation.name + (f":{at.line}" if at else "")
            perf_map.add(label, cache.fetch(key, make_code), library.address("hotloop_run"))
        _libraries[key] = self._keep(library)
        return library.address("hotloop_run")

    def _load_variant(self, site: int, codes_address: int, is_exact: int) -> int:
        """Called by the `variant` service. Returns the address of a `layouts.Variant`."""
        shape = self.interface.sites[site]
        codes = list((ctypes.c_int64 * shape.length).from_address(codes_address))
        trip_counts = [_trip_count(code) for code in codes[: shape.extents]]
        key = site_key(trip_counts, codes[shape.extents :], bool(is_exact))
        with compiling(*self._place):
            run = self._variant_code(site, key)
            if is_exact:
                count = self._exact_counts[site] = self._exact_counts[site] + 1
                self._sites[site].eager_shapes -= 1
                hot_ns = self._hot_ns(self.interface.sites[site], count)
                self._sites[site].hot_ns = hot_ns if count < MAX_EXACT_SHAPES else 0
            loaded = layouts.Variant(key=pointer(self._keep(words(codes))), run=run)
            return ctypes.addressof(self._keep(loaded))

    def _main_code(self) -> int:
        return self._load("main", lambda: self.compilation.main_llvm())

    def _variant_code(self, site: int, key: SiteKey) -> int:
        @functools.cache
        def variant() -> Variant:
            require_memory(0)
            return self.compilation.variant(site, key)

        name = cache.key_of(self._key, site, key, self.choices)
        identity = cache.fetch(name, lambda: variant().identity)
        return self._load((site, identity), lambda: variant().llvm(), site)

    def _raise_error(self, text_address: int, values_address: int, count: int) -> NoReturn:
        """Called by the entry with what the `fail` service was given."""
        __tracebackhide__ = True
        if not text_address:
            raise InternalError("a kernel failed without saying why")
        name, _, message = ctypes.string_at(text_address).decode().partition("\n")
        message = texts.render(message, values_address, count)
        error = self._exception_named(name)
        raise error(message) if message else error()

    def _exception_named(self, name: str) -> Any:
        module, _, qualified_name = name.rpartition(":")
        for _, value in self._captures.guards:  # an import could not find a local class
            if isinstance(value, type) and name == f"{value.__module__}:{value.__qualname__}":
                return value
        owner = importlib.import_module(module) if module else builtins
        return functools.reduce(getattr, qualified_name.split("."), owner)


def _trip_count(code: int) -> int:
    """One that has this code in the `variant` service."""
    return code if code <= SMALL_EXTENT else 1 << (code - SMALL_EXTENT)
