"""Writes src/hotloop/mathlib/coefficients.py. Needs mpmath.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to minimax, of
the lowest degree that meets its error. Coefficients are rounded one at a time, lowest first, and
the rest are fitted again to make up for it.
"""

import textwrap
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

OUTPUT = Path(__file__).parents[1] / "src/hotloop/mathlib/coefficients.py"
NODES = 120
mp.mp.prec = 500


class Fit(NamedTuple):
    """`weight` turns the polynomial's error into the relative error of the finished function."""

    function: object
    weight: object
    low: float
    high: float
    error: float  # in units of 2 ** -precision
    pairs: int = 0  # this many coefficients get a low part too, listed under <name>_low


def fits(precision):
    single = precision == 24
    half_ln2, eighth_turn = 0.3467, (mp.pi / 4 * 1.01) ** 2
    widest_s2 = (3 - 2 * mp.sqrt(2)) ** 2 * 1.001

    def of_square(function):
        return lambda z: function(mp.sqrt(z))

    def odd(function, high, error):
        """function(x) = x + x**3 * P(x**2)"""
        tail = of_square(lambda x: (function(x) - x) / x**3)
        return Fit(tail, of_square(lambda x: x**3 / function(x)), 0, high, error)

    def exp_tail(r):
        return (mp.expm1(r) - r) / r**2

    log_tail = of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3)

    def scaled_erfc(t):
        x = 3 * (1 + t) / (1 - t)
        return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1

    def stirling(x):
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    def reciprocal_gamma(error, pairs):
        return Fit(lambda t: (mp.rgamma(1 + t) - 1) / t, lambda t: 1, -0.5, 0.5, error, pairs)

    table = {
        "exp": Fit(exp_tail, lambda r: r * r / mp.expm1(r), -half_ln2, half_ln2, 0.4),
        "exp_precise": Fit(exp_tail, lambda r: r * r / mp.exp(r), -0.38, 0.38, 0.12),
        "exp2": Fit(lambda r: (2**r - 1) / r, lambda r: r / 2**r, -0.5, 0.5, 0.3),
        "sinh": odd(mp.sinh, 1, 0.3),
        "log": Fit(log_tail, lambda z: z / 2, 0, widest_s2, 0.2),
        "log_tail": Fit(log_tail, lambda z: 1.5, 0, widest_s2, 1),
        "log_precise": Fit(
            of_square(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5),
            lambda z: z * z,
            0,
            4 * widest_s2,
            2**-9 if single else 2**-12,
        ),
        "atanh": odd(mp.atanh, 0.25, 0.3),
        "sin": odd(mp.sin, eighth_turn, 0.2),
        "cos": Fit(
            of_square(lambda x: (mp.cos(x) - 1 + x * x / 2) / x**4),
            lambda z: z * z,
            0,
            eighth_turn,
            0.2,
        ),
        "asin": odd(mp.asin, 0.25, 0.2),
        "atan": odd(mp.atan, 0.25, 0.2),
        "erf": Fit(of_square(lambda x: mp.erf(x) / x - 1), lambda z: 1, 0, 1, 0.4),
        "log_erfc": Fit(
            lambda u: mp.log(mp.erfc(1 + u)),
            lambda u: mp.erfc(1 + u) + 2 ** (6 - precision),
            0,
            3 if single else 5,
            0.4,
        ),
        "scaled_erfc": Fit(scaled_erfc, lambda t: 1, -0.715, 0.56 if single else 0.81, 0.25),
    }
    if not single:
        table["stirling"] = Fit(of_square(lambda y: stirling(1 / y)), mp.sqrt, 0, 0.01, 0.02)
        table["reciprocal_gamma"] = reciprocal_gamma(2**-7, pairs=5)
        table["reciprocal_gamma_precise"] = reciprocal_gamma(2**-55, pairs=18)
    return table


def rounded(value, precision):
    with mp.workprec(precision):
        return +value


def pieces(value, *precisions):
    """Numbers of those precisions that add up to `value`."""
    parts = []
    for precision in precisions:
        parts.append(rounded(value - mp.fsum(parts), precision))
    return parts


def short_and_rest(value, bits, precision):
    """A head of few bits, so that multiples of it are exact, and a positive remainder."""
    unit = mp.ldexp(1, mp.frexp(value)[1] - bits)
    head = mp.floor(value / unit) * unit
    return [head, rounded(value - head, precision)]


def polynomial(fit, precision):
    """The parts of each coefficient, lowest power first."""
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi(mp.mpf(i + 0.5) / NODES) for i in range(NODES)]
    wanted = [fit.weight(x) * fit.function(x) for x in nodes]
    columns = [[fit.weight(x) * x**power for x in nodes] for power in range(32)]
    gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])
    for count in range(2, len(columns)):
        residual, coefficients = wanted, []
        for power in range(count):
            right = [mp.fdot(column, residual) for column in columns[power:count]]
            best = mp.lu_solve(gram[power:count, power:count], right)[0]
            parts = pieces(best, *[precision] * (2 if power < fit.pairs else 1))
            coefficients.append(parts)
            residual = [r - sum(parts) * c for r, c in zip(residual, columns[power], strict=True)]
        if max(map(abs, residual)) <= mp.ldexp(fit.error, -precision):
            return coefficients
    raise SystemExit(f"no polynomial is accurate enough for {fit}")


def constants(bits, precision):
    short = precision - (bits - precision)  # leaves room for any exponent as a factor
    table = {
        "ln2": short_and_rest(mp.ln2, short, precision),
        "log10_2": short_and_rest(mp.log10(2), short, precision),
        "log2_e": pieces(1 / mp.ln2, precision, precision),
        "log10_e": pieces(1 / mp.ln10, precision, precision),
        "twelfth": pieces(mp.mpf(1) / 12, precision, precision),
        "half_pi": pieces(mp.pi / 2, precision, precision, precision),
        "quarter_pi": short_and_rest(mp.pi / 4, precision - 2, precision),
        "stirling_offset": pieces((mp.log(2 * mp.pi) - 1) / 2, precision, precision),
    }
    for name, fit in fits(precision).items():
        coefficients = polynomial(fit, precision)
        table[name] = [parts[0] for parts in coefficients]
        if fit.pairs:
            table[f"{name}_low"] = [parts[1] for parts in coefficients[: fit.pairs]]
    return table


def wrapped(text, indent):
    return textwrap.wrap(text, 100, initial_indent=" " * indent, subsequent_indent=" " * indent)


def main():
    lines = ['"""Written by tools/fit_coefficients.py. Polynomials start at the lowest power."""']
    lines += ["", "# fmt: off", "CONSTANTS: dict[int, dict[str, tuple[float, ...]]] = {"]
    for bits, precision in ((32, 24), (64, 53)):
        lines.append(f"    {bits}: {{")
        for name, values in constants(bits, precision).items():
            numbers = " ".join(f"{float(value)!r}," for value in values)
            lines += [f'        "{name}": (', *wrapped(numbers, 12), "        ),"]
        lines.append("    },")
    with mp.workprec(1400):
        digits = f"{int(mp.ldexp(2 / mp.pi, 1280)):X}"
    lines += ["}", "", "# The hexadecimal digits of 2 / pi after the point.", "TWO_OVER_PI = ("]
    lines += [f'    "{part}"' for part in textwrap.wrap(digits, 80)]
    OUTPUT.write_text("\n".join([*lines, ")", ""]))


if __name__ == "__main__":
    main()
