"""Small pieces of floating-point arithmetic that the algorithms share."""

from collections.abc import Sequence

from hotloop.mathlib.tracing import Operand, Value, apply, select


def mul_add(a: Value, b: Operand, c: Operand) -> Value:
    """`a * b + c`, where it does not matter much whether the product is rounded."""
    return apply("fma", a, b, c) if a.trace.has_fma else a * b + c


def polynomial(x: Value, coefficients: str | Sequence[float]) -> Value:
    """Evaluates by Estrin's scheme, whose short chains keep the processor busy."""
    terms: list[Operand] = list(
        x.format.constants[coefficients] if isinstance(coefficients, str) else coefficients
    )
    while True:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        joined = [mul_add(x, high, low) for low, high in pairs]
        if len(terms) == 2:
            return joined[0]
        terms, x = [*joined, *terms[2 * len(joined) :]], x * x


def leading_polynomial(x: Value, name: str) -> Value:
    """For a polynomial whose constant term carries the result: it is added last."""
    first, *rest = x.format.constants[name]
    return mul_add(x, polynomial(x, rest), first)


def at_most(x: Value, limit: float) -> Value:
    """NaN stays NaN."""
    return apply("min", x, limit)


def at_least(x: Value, limit: float) -> Value:
    """NaN stays NaN."""
    return apply("max", x, limit)


def sqrt(x: Value) -> Value:
    return apply("sqrt", x)


def with_sign_of(magnitude: Operand, x: Value) -> Value:
    return apply("copysign", magnitude, x)


def sign_bit(x: Value) -> Value:
    return x.as_bits() & (1 << (x.format.bits - 1))


def flip_sign(x: Value, sign: Value) -> Value:
    return (x.as_bits() ^ sign).as_float()


def _shifter(x: Value) -> float:
    """Adding this rounds to an integer, which then sits, biased, in the sum's lowest bits."""
    return 1.5 / x.format.epsilon + x.format.max_exponent


def shifted_integer(x: Value, factor: float = 1) -> tuple[Value, Value]:
    """The integer nearest `x * factor`, which must be below a quarter of `1 / epsilon` in size; and
    bits that end in that integer plus the exponent's bias."""
    shifted = x + _shifter(x) if factor == 1 else mul_add(x, factor, _shifter(x))
    return shifted - _shifter(x), shifted.as_bits()


def from_exponent(biased: Value) -> Value:
    return (biased << biased.format.fraction_bits).as_float()


def power_of_two(n: Value) -> Value:
    """For a whole `n` in the range of normal exponents."""
    return from_exponent((n + _shifter(n)).as_bits())


def scaled(x: Value, n: Value) -> Value:
    """`x * 2**n`, in two steps so that it can reach infinity and the subnormals."""
    half, biased = shifted_integer(n, 0.5)
    return x * from_exponent(biased) * power_of_two(n - half)


def rounded_magnitude(x: Value) -> Value:
    """The integer nearest to `abs(x)`, at any size."""
    size, whole = abs(x), 1 / x.format.epsilon
    return select(size < whole, size + whole - whole, size)


def is_integer(x: Value) -> Value:
    """Infinities count as integers."""
    return rounded_magnitude(x).equals(abs(x))
