"""The operations that an `Op` may name. All work lane by lane unless said otherwise.

Arguments share one type, which is also the result's, except where noted.
"""

from hotloop.ir.types import I8, I16, U8

# These are for integers, and give 0 for a zero divisor. `floordiv` and `mod` round down, as Python
# does; `quotient` and `remainder` round towards zero, as C and Fortran do.
FLOORING = {"quotient": "floordiv", "remainder": "mod"}
DIVISIONS = frozenset({*FLOORING, *FLOORING.values()})
# Integers wrap, but a `pyint` raises OverflowError. Shifts by the width or more leave nothing.
ARITHMETIC = DIVISIONS | {"add", "sub", "mul", "neg", "abs"}
BITWISE = frozenset({"and", "or", "xor", "not", "shl", "shr", "popcount", "leading_zeros"})
# `min(a, b)` is Python's, `b if b < a else a`; `minimum` is NumPy's, NaN if either is; `fmin` is
# for floats, and NaN only if both are.
EXTREMES = frozenset({"min", "max", "minimum", "maximum", "fmin", "fmax"})
FLOAT = frozenset(
    {"div", "fma", "sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fmod"},
)
# Within 4 ULP, and the same bits at any vector width.
SPECIAL = frozenset(
    {
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "gamma", "lgamma"),
    }
)
# These give `bool`. Only `ne` is true for NaN.
COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
# Each takes two int32 words as narrow integers of these types, and gives the wrapped sum of their
# products. The quickest come first.
DOTS = {
    "dot_u8_i8": (U8, I8),
    "dot_i8_i8": (I8, I8),
    "dot_u8_u8": (U8, U8),
    "dot_i16_i16": (I16, I16),
}
OTHER = frozenset(
    {
        "select",  # (condition, if true, if false); the condition may be one bool for a vector
        "cast",  # converts as C does; a float outside the integer's range gives an arbitrary value
        "bitcast",
        "ratio",  # (int64, int64): their quotient as a float64, rounded once
        # (i, size, axis): wraps a negative i, then raises IndexError unless in range. With the
        # complement `~axis` it wraps nothing.
        "index",
        "offset",  # (pointer, bytes)
        "distance",  # (pointer, pointer): the first less the second, in bytes
        "splat",  # (scalar): the same in every lane
        "shuffle",  # (a, b, constant lanes of a followed by b); one lane gives a scalar
        "usually",  # (bool): itself; reports and the layout of code take it to be true
        "compress",  # (vector, mask): the lanes where the mask is true, then arbitrary ones
        "any",  # (vector of bool): one bool
        "greatest",  # (vector of bool, vector of int64): the greatest of the lanes that are true
        "pack",  # (two or four narrow integers): the int32 word that holds them, the first lowest
        "byte_distances",  # (int32 word, int32 word): in each byte, how far apart theirs are
        "widen_pair",  # (two bytes as a 16-bit integer of their signedness): a word of two int16
    }
)
ALL = ARITHMETIC | BITWISE | EXTREMES | FLOAT | SPECIAL | COMPARISONS | OTHER | set(DOTS)

# What overflows on a `pyint`. Its `shl` needs a check from the front end.
OVERFLOWING = frozenset({"add", "sub", "mul", "neg", "abs", "floordiv"})
OVERFLOW_MESSAGE = "a Python integer does not fit in 64 bits"
