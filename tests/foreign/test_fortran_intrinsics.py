"""Fortran's intrinsics, jumps and associations mean what gfortran makes of them."""

import numpy as np
import pytest

STATEMENTS = [
    "y(1:n) = eoshift(x(1:n), 2); y(21:20 + n) = eoshift(x(1:n), -1, 9d0)",
    "a = eoshift(a, 1, dim=2); y(1:3) = a(:, 4) + a(:, 1)",
    "y(1) = findloc(x > 0.5, .true., 1); y(2) = findloc([3, 4, 5, 4], 4, dim=1, back=.true.)",
    "y(1) = maxloc(x, 1, mask=x < 0.5); y(2) = minloc(nint(x), dim=1, back=.true., kind=8)",
    "y(1:2) = maxloc(a); y(3:6) = minloc(a, 1); y(7:9) = maxloc(a, 2); y(10:11) = minloc(a, a > 9)",
    "k = count(x > 0); y(1:k) = pack(x, x > 0); y(40) = size(pack(a, .true.), kind=8)",
    "y = unpack(x, x > 0, 7d0)",
    "y(1:5) = [ibset(n, 31), ibclr(n, 1), ibits(-n, 2, 9), ishftc(-n, 30), ishftc(n, -1, 3)]",
    "y(1:6) = [popcnt(-n), leadz(n), trailz(n), poppar(n), bit_size(n), trailz(n - n)]",
    "y(1:5) = [shiftl(n, 3), shiftr(-n, 28), shifta(-n, 1), rshift(-n, 2), iand(n, int(z'0e'))]",
    "y(1:3) = [iall([7, n]), iany([1, n]), iparity([5, n])]; if (parity(x > 0)) y(4) = 1",
    "y(1:6) = [digits(x), precision(x), range(x), range(1.0), range(n), minexponent(1.0)]",
    "y = exponent(x) + fraction(x) + scale(x, n) + spacing(x) / epsilon(x)",
    "y(1) = transfer(1.0, n) + dprod(1.1, 2.3) + idim(n, 3) + dnint(9 * x(1)) + aint(x(2), 4)",
    "y(1:3) = x([3, 1, 2]); y(1:3) = y([2, 3, 1]); y(4) = sum(a([1, 3], 2:3))",
    "associate (t => y(2), u => y(3:5), k => n * 2); t = k; u = t + k; end associate; y(1) = k",
    "do i = 1, n; if (x(i) > 0.5) go to 10; y(i) = 1; end do; 10 y(30) = i",
    "do 20 i = 1, n; if (x(i) > 0) goto 20; y(i) = 1; 20 continue",
]


def subroutine(source, text):
    head = "subroutine f(n, x, y); real(8) x(40), y(40), a(3, 4); k = 0; a = reshape(x, [3, 4])"
    return source("a.f90", f"{head}; {text}; end".replace("; ", "\n"))


@pytest.mark.parametrize("text", STATEMENTS)
def test_it_agrees_with_gfortran(source, rng, text):
    subroutine(source, text).agrees("f", 10, rng.uniform(-1, 1, 40), np.zeros(40))


@pytest.mark.parametrize("size", [1, 0, 1e200, 1e-200, 1e-310])
def test_norm2_neither_overflows_nor_underflows(source, rng, size):
    file = subroutine(source, "y(1) = norm2(x); y(2:4) = norm2(a, dim=2)")
    x, y = rng.uniform(-1, 1, 40), np.zeros(40)
    file.load()(10, x * size, y)
    expected = [np.linalg.norm(x), *np.linalg.norm(x[:12].reshape(4, 3), axis=0)]
    np.testing.assert_allclose(y[:4], np.array(expected) * size, rtol=1e-12)
