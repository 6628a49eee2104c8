"""Runs the preprocessor. Standard headers are built in, so no C compiler is needed."""

import io
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pcpp import Action, OutputDirective, Preprocessor

from hotloop.foreign.files import Files, Request, error_at
from hotloop.ir.nodes import Position
from hotloop.limits import MAX_INCLUDE_DEPTH

_SYSTEM_HEADERS = re.compile(
    r"(assert|complex|ctype|errno|fenv|float|inttypes|iso646|limits|locale|math|setjmp|signal"
    r"|std\w+|string|strings|tgmath|threads|time|wchar|wctype|alloca|dlfcn|fcntl|getopt|malloc"
    r"|memory|omp|pthread|sched|unistd|\w+intrin|arm_neon|sys/\w+)\.h"
)
_ALWAYS = [
    *("__STDC__ 1", "__STDC_VERSION__ 199901L", "NULL ((void *)0)", "__attribute__(x)"),
    *("_Pragma(x)", "__restrict", "__restrict__", "__inline", "__inline__", "__extension__"),
    "__builtin_expect(x, usual) ((long)(x))",
]


def _integer_limits(name: str, bits: int) -> list[str]:
    suffix, largest = "L" * (bits == 64), 2 ** (bits - 1) - 1
    return [
        f"{name}_MAX {largest}{suffix}",
        f"{name}_MIN (-{largest}{suffix} - 1)",
        f"U{name}_MAX {2**bits - 1}{'U' * (bits >= 32)}{suffix}",
    ]


def _float_limits(name: str, dtype: str, suffix: str) -> list[str]:
    info = np.finfo(dtype)
    values = {"MAX": info.max, "MIN": info.tiny, "EPSILON": info.eps}
    counts = {"DIG": info.precision, "MANT_DIG": info.nmant + 1, "MAX_EXP": info.maxexp}
    return [
        *(f"{name}_{key} {float(value)!r}{suffix}" for key, value in values.items()),
        *(f"{name}_{key} {count}" for key, count in counts.items()),
    ]


_CONSTANTS = {
    **{"E": math.e, "PI": math.pi, "PI_2": math.pi / 2, "PI_4": math.pi / 4},
    **{"1_PI": 1 / math.pi, "2_PI": 2 / math.pi, "2_SQRTPI": 1.1283791670955126},
    **{"SQRT2": math.sqrt(2), "SQRT1_2": math.sqrt(0.5), "LN2": math.log(2), "LN10": math.log(10)},
    **{"LOG2E": math.log2(math.e), "LOG10E": math.log10(math.e)},
}
_WIDTHS = {"CHAR": 8, "SCHAR": 8, "SHRT": 16, "INT": 32, "LONG": 64, "LLONG": 64}
_FIXED = [macro for bits in (8, 16, 32, 64) for macro in _integer_limits(f"INT{bits}", bits)]
_MACROS = {
    "math.h": [
        *(f"M_{name} {value!r}" for name, value in _CONSTANTS.items()),
        *("INFINITY 1e999f", "HUGE_VALF 1e999f", "HUGE_VAL 1e999", "NAN (0.0f / 0.0f)"),
    ],
    "float.h": _float_limits("FLT", "float32", "f") + _float_limits("DBL", "float64", ""),
    "limits.h": ["CHAR_BIT 8", *(x for pair in _WIDTHS.items() for x in _integer_limits(*pair))],
    "stdint.h": [
        *_FIXED,
        "SIZE_MAX UINT64_MAX",
        "INT64_C(x) x##L",
        "UINT64_C(x) x##UL",
        "INT32_C(x) x",
        "UINT32_C(x) x##U",
    ],
    "stdlib.h": ["EXIT_SUCCESS 0", "EXIT_FAILURE 1", "RAND_MAX 2147483647"],
    "stdbool.h": ["bool _Bool", "true 1", "false 0"],
    "complex.h": ["complex _Complex"],
}
_MACROS["inttypes.h"] = _MACROS["stdint.h"]


class Token(NamedTuple):
    text: str
    at: Position
    is_spaced: bool  # from the one before
    is_joined: bool  # it may be one word with it: pcpp cuts `^=` and numbers like `1e-3f` in pieces


def tokens(
    request: Request, files: Files, prepare: Callable[[str], str] = str, is_c: bool = True
) -> list[Token]:
    """`prepare` may change each file's text, but not its number of lines."""
    reader = _Reader(request, files, prepare)
    for macro in (*_ALWAYS * is_c, *(f"{name} {value}" for name, value in request.defines)):
        reader.define(macro)
    reader.parse(prepare(f"{files.read(request.path)}\n"), request.path)
    found: list[Token] = []
    is_spaced, was_word = True, False
    while token := reader.token():
        if token.type in reader.t_WS or token.type in reader.t_COMMENT:
            is_spaced |= token.type != reader.t_LINECONT
            continue
        at = Position(token.source or request.path, token.lineno)
        is_word = token.value[:1].isalnum() or token.value[:1] in "._'\""
        is_cut = was_word or is_word or (token.value == "=" and found and found[-1].text == "^")
        found.append(Token(token.value, at, is_spaced, bool(is_cut) and not is_spaced))
        is_spaced, was_word = False, is_word
    return found


class _Reader(Preprocessor):  # type: ignore[misc]
    def __init__(self, request: Request, files: Files, prepare: Callable[[str], str]) -> None:
        super().__init__()
        self._files, self._prepare = files, prepare
        self.rewrite_paths: list[object] = []
        self.path = list(request.include) or [request.path]  # with none, pcpp would search "."

    def on_error(self, file: str, line: int, message: str) -> None:
        raise error_at(file, line, message)

    def _fail(self, message: str) -> None:
        self.on_error(self.lastdirective.source, self.lastdirective.lineno, message)

    def on_file_open(self, is_system_include: bool, path: str) -> io.StringIO:
        if self.include_depth > MAX_INCLUDE_DEPTH:
            self._fail("a header includes itself without end")
        text = self._files.read(path)
        if text is None:
            raise FileNotFoundError(path)
        return io.StringIO(self._prepare(text + "\n"))

    def on_include_not_found(self, is_bad: bool, is_system: bool, folder: str, name: str) -> None:
        if not _SYSTEM_HEADERS.fullmatch(name):
            at = self.lastdirective.source, self.lastdirective.lineno
            hint = "Give its folder with `include=[...]`, or -I on the command line."
            raise error_at(*at, f"the header {name} was not found", hint)
        if name == "tgmath.h":
            self._fail("tgmath.h is not supported: include math.h, and call sqrtf for a float")
        for macro in _MACROS.get(name, ()):
            self.define(macro)
        raise OutputDirective(Action.IgnoreAndRemove)

    def on_directive_handle(self, directive: Any, words: list[Any], *_: object) -> bool:
        self.lastdirective = directive
        if not words and directive.value in ("define", "undef", "if", "ifdef", "ifndef", "include"):
            self._fail(f"#{directive.value} needs something after it")
        return True

    def on_directive_unknown(self, directive: Any, words: list[Any], *_: object) -> bool:
        text = "".join(word.value for word in words)
        if directive.value not in ("pragma", "warning", "line", "ident"):
            self.on_error(directive.source, directive.lineno, f"#{directive.value} {text}")
        return True
