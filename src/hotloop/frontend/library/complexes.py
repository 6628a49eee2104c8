"""The ufunc loops for complex numbers."""

import cmath
import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import make_complex
from hotloop.frontend.registry import implements

LARGE_EXPONENT = 80  # above this, exp is close to overflowing a float32


@implements((np.multiply, "c"))
def multiply(x: Any, y: Any) -> Any:
    return make_complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


@implements((np.divide, "c"))
def divide(x: Any, y: Any) -> Any:
    """Smith's method, which divides by the larger half of `y` so that nothing overflows."""
    is_wide = abs(y.real) >= abs(y.imag)
    large, small = y.real if is_wide else y.imag, y.imag if is_wide else y.real
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real = (x.real + x.imag * ratio if is_wide else x.real * ratio + x.imag) * scale
    imag = (x.imag - x.real * ratio if is_wide else x.imag * ratio - x.real) * scale
    by_zero = make_complex(x.real / abs(large), x.imag / abs(large))
    return by_zero if large == 0 and small == 0 else make_complex(real, imag)


@implements((np.reciprocal, "c"))
def reciprocal(x: Any) -> Any:
    is_wide = abs(x.imag) <= abs(x.real)
    large, small = x.real if is_wide else x.imag, x.imag if is_wide else x.real
    ratio = small / large
    divisor = large + small * ratio
    return make_complex((1 if is_wide else ratio) / divisor, -(ratio if is_wide else 1) / divisor)


@implements((np.absolute, "c"))
def absolute(x: Any) -> Any:
    return np.hypot(x.real, x.imag)


@implements((np.conjugate, "c"))
def conjugate(x: Any) -> Any:
    return make_complex(x.real, -x.imag)


@implements(np.ndarray.conj, np.ndarray.conjugate)
def conjugate_method(x: Any) -> Any:
    if type(x) is complex:
        return complex(x.real, -x.imag)
    return np.conjugate(x) if x.dtype.kind == "c" else x


@implements((np.equal, "c"))
def equal(x: Any, y: Any) -> Any:
    return (x.real == y.real) & (x.imag == y.imag)


@implements((np.not_equal, "c"))
def not_equal(x: Any, y: Any) -> Any:
    return (x.real != y.real) | (x.imag != y.imag)


def is_ordered(x: Any, y: Any, test: Any) -> Any:
    """By the real halves, and where they tie, by the imaginary ones."""
    by_real = (x.real < y.real) & (x.imag == x.imag) & (y.imag == y.imag)
    return by_real | ((x.real == y.real) & test(x.imag, y.imag))


@implements((np.less, "c"))
def less(x: Any, y: Any) -> Any:
    return is_ordered(x, y, np.less)


@implements((np.less_equal, "c"))
def less_equal(x: Any, y: Any) -> Any:
    return is_ordered(x, y, np.less_equal)


@implements((np.greater, "c"))
def greater(x: Any, y: Any) -> Any:
    return is_ordered(y, x, np.less)


@implements((np.greater_equal, "c"))
def greater_equal(x: Any, y: Any) -> Any:
    return is_ordered(y, x, np.less_equal)


@implements((np.minimum, "c"))
def minimum(x: Any, y: Any) -> Any:
    return x if x != x or x <= y else y


@implements((np.maximum, "c"))
def maximum(x: Any, y: Any) -> Any:
    return x if x != x or x >= y else y


@implements((np.rint, "c"))
def rint(x: Any) -> Any:
    return make_complex(np.rint(x.real), np.rint(x.imag))


@implements((np.exp, "c"))
def exp(x: Any) -> Any:
    # Near overflow the size is applied in two halves, since a part may still fit.
    is_large = x.real > LARGE_EXPONENT
    size = np.exp(x.real / 2 if is_large else x.real)
    again = size if is_large else 1
    real, imag = np.cos(x.imag) * size * again, np.sin(x.imag) * size * again
    is_limit = abs(x.real) == np.inf and not abs(x.imag) < np.inf
    imag = 0 if is_limit and size == 0 else imag
    return make_complex(size if is_limit else real, x.imag if x.imag == 0 else imag)


@implements((np.log, "c"))
def log(x: Any) -> Any:
    large, small = np.maximum(abs(x.real), abs(x.imag)), np.minimum(abs(x.real), abs(x.imag))
    near_one = np.log1p((large - 1) * (large + 1) + small * small) / 2
    is_huge = large > 1e38  # the size itself may overflow
    size = np.hypot(x.real / 2 if is_huge else x.real, x.imag / 2 if is_huge else x.imag)
    far = np.log(size)
    real = near_one if 0.7 < large < 1.5 else (far + 0.6931471805599453 if is_huge else far)
    return make_complex(real, np.arctan2(x.imag, x.real))


@implements((np.log10, "c"))
def log10(x: Any) -> Any:
    natural = log(x)
    return make_complex(natural.real * 0.4342944819032518, natural.imag * 0.4342944819032518)


@implements((np.sqrt, "c"))
def sqrt(x: Any) -> Any:
    # Scaling by an even power of two keeps the sum clear of overflow and of subnormals.
    scale = x.real.dtype.type(0.5 if max(abs(x.real), abs(x.imag)) > 1 else 2.0**30)
    real, imag = x.real * scale * scale, x.imag * scale * scale
    large = np.sqrt((abs(real) + np.hypot(real, imag)) / 2) / scale
    small = 0 if large == 0 else abs(x.imag) / (2 * large)
    if abs(x.imag) == np.inf:
        large = small = abs(x.imag)
    is_right = x.real >= 0
    return make_complex(
        large if is_right else small, np.copysign(small if is_right else large, x.imag)
    )


@implements((np.power, "c"))
def power(x: Any, y: Any) -> Any:
    one = make_complex(x.real.dtype.type(1), 0)
    if y == 0:
        return one
    if x == 0:
        return one * (0 if y.real > 0 else np.nan)
    if y.imag != 0 or y.real != np.floor(y.real) or not abs(y.real) < 100:
        return np.exp(y * np.log(x))
    count, result = int(abs(y.real)), x
    while count & 1 == 0:
        count >>= 1
        result = x = x * x
    while count > 1:
        count >>= 1
        x = x * x
        if count & 1:
            result = result * x
    return result if y.real > 0 else one / result


def hyperbolic(x: Any, is_odd: Any) -> Any:
    """sinh or cosh. Far from the imaginary axis both are half of an exponential."""
    is_large = abs(x.real) > LARGE_EXPONENT
    again = np.exp(abs(x.real) / 2) if is_large else 1
    odd = np.copysign(again / 2, x.real) if is_large else np.sinh(x.real)
    even = again / 2 if is_large else np.cosh(x.real)
    first, second = (odd, even) if is_odd else (even, odd)
    real, imag = first * np.cos(x.imag) * again, second * np.sin(x.imag) * again
    if x.imag == 0:
        imag = x.imag * np.copysign(1, second)
    elif not abs(x.imag) < np.inf and (x.real == 0 or abs(x.real) == np.inf):
        real = abs(first) if first != 1 else real
        imag = second if second == 0 else imag
    return make_complex(real, imag)


@implements((np.sinh, "c"))
def sinh(x: Any) -> Any:
    return hyperbolic(x, True)


@implements((np.cosh, "c"))
def cosh(x: Any) -> Any:
    return hyperbolic(x, False)


@implements((np.tanh, "c"))
def tanh(x: Any) -> Any:
    """Kahan's form, which keeps its accuracy near the poles."""
    tangent, rise = np.tan(x.imag), np.sinh(x.real)
    if not abs(x.imag) < np.inf:
        is_limit = abs(x.real) == np.inf
        real = np.sign(x.real) if is_limit or x.real == 0 else tangent
        return make_complex(real, 0 if is_limit else tangent)
    if x.imag == 0:
        return make_complex(np.tanh(x.real), x.imag)
    if abs(x.real) > 20:
        tail = 4 * np.sin(x.imag) * np.cos(x.imag) * np.exp(-2 * abs(x.real))
        return make_complex(np.copysign(1, x.real), tail)
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * rise * rise
    return make_complex(secant_squared * np.cosh(x.real) * rise / divisor, tangent / divisor)


def turned(x: Any) -> Any:
    return make_complex(-x.imag, x.real)


@implements((np.sin, "c"))
def sin(x: Any) -> Any:
    result = -turned(sinh(turned(x)))
    is_lost = result.real != result.real and abs(result.imag) == np.inf
    return make_complex(result.real, np.inf if is_lost else result.imag)


@implements((np.cos, "c"))
def cos(x: Any) -> Any:
    return cosh(turned(x))


@implements((np.tan, "c"))
def tan(x: Any) -> Any:
    return -turned(tanh(turned(x)))


@implements(np.angle)
def angle(z: Any) -> Any:
    return np.arctan2(z.imag, z.real)


@implements(cmath.phase)
def phase(z: Any) -> Any:
    return math.atan2(z.imag, z.real)


@implements(cmath.polar)
def polar(z: Any) -> Any:
    return abs(complex(z)), phase(z)


@implements(cmath.rect)
def rect(r: Any, phi: Any) -> Any:
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))
