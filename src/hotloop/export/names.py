"""Turns users' names into identifiers that C and C++ both accept."""

import re
import unicodedata

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
operator or or_eq private protected public register reinterpret_cast requires restrict return short
signed sizeof static static_assert static_cast struct switch template this thread_local throw true
try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while
xor xor_eq
"""
_MACROS = """
EOF I INFINITY NAN NULL assert complex errno imaginary linux noreturn offsetof stderr stdin stdout
unix
"""
# A function with one of these names would take the C library's place in the whole program.
_C_LIBRARY = """
abort abs accept access atoi bind bsearch bzero calloc clock close connect div exit free getc index
kill labs link listen main malloc memchr memcmp memcpy memmove memset mmap open pause pipe poll
printf putc puts qsort raise rand random read realloc recv remove rename rewind select send signal
sleep srand stat std strcmp strcpy strlen sync system time times wait write
"""
_MATHS = """
acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1
fabs fdim floor fma fmax fmin fmod frexp gamma hypot isfinite isinf isnan j0 j1 jn ldexp lgamma log
log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder rint round roundeven
scalbn signbit sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn
"""
_RESERVED = frozenset((_KEYWORDS + _MACROS).split())
_FUNCTIONS = {*_C_LIBRARY.split(), *(name + f for name in _MATHS.split() for f in ("", "f"))}
_SYSTEM_NAME = re.compile(
    r"_|hotloop_|HOTLOOP_|(u?int\w*|size|ptrdiff)_t$|(U?INT\w*|SIZE)_M(AX|IN)$"
)


def _spelt(text: str) -> str:
    """Accents are dropped, and other letters are spelt out: a Greek theta becomes `theta`."""

    def spelt(letter: str) -> str:
        if letter.isascii():
            return letter
        words = unicodedata.name(letter, "").split()
        if words[:1] == ["GREEK"]:
            return words[-1].title() if letter.isupper() else words[-1].lower()
        return "" if unicodedata.combining(letter) else f"u{ord(letter):04x}"

    letters = "".join(map(spelt, unicodedata.normalize("NFKD", text)))
    name = "_".join(re.findall(r"[A-Za-z0-9]+", letters)) or "unnamed"
    return f"n{name}" if name[0].isdigit() else name


def is_function_name(name: str) -> bool:
    is_identifier = name.isascii() and name.isidentifier()
    return is_identifier and not (name in _RESERVED | _FUNCTIONS or _SYSTEM_NAME.match(name))


def function_name(text: str) -> str:
    name = text if is_function_name(text) else _spelt(text)
    candidates = name, f"{name}_kernel", f"kernel_{name}"
    return next(filter(is_function_name, candidates))


class Names:
    """Gives each parameter of a function a name of its own."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def fresh(self, text: str) -> str:
        name = _spelt(text)
        if _SYSTEM_NAME.match(name):
            name = f"the_{name}"
        while name in self._taken or name in _RESERVED:
            name += "2" if name.endswith("_") else "_"
        self._taken.add(name)
        return name
