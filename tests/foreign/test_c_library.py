"""C's library, strings and jumps mean what gcc makes of them."""

import numpy as np
import pytest

import hotloop

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("math", "string", "ctype", "stdint"))
STATEMENTS = [
    "for (int i = 0; i < n; i++) y[i] = ldexp(x[i % 9], i * 97 % 4400 - 2200);",
    "for (int i = 0; i < n; i++) y[i] = ldexpf(x[i % 9], i % 600 - 300);",
    "for (int i = 0; i < 9; i++) { y[i] = frexp(x[i], &k); y[9 + i] = k; }",
    "for (int i = 0; i < 9; i++) { y[i] = modf(x[i], y + 9 + i); y[20 + i] = fdim(x[i], 1); }",
    "for (int i = 0; i < 9; i++) y[i] = !!signbit(x[i]) + llround(i / 2.0) + lrint(i / 2.0);",
    "for (int i = 1; i < n; i++) y[i] = __builtin_popcountll(-i) + 64 * __builtin_ctz(i)"
    " + 4096 * __builtin_clz(i) + __builtin_expect(i > 3, 0);",
    "for (int c = 0; c < 128; c++) y[c] = !isdigit(c) + 2 * !isalnum(c) + 4 * !ispunct(c)"
    " + 8 * !isspace(c) + 16 * !isxdigit(c) + 32 * toupper(c) + 4096 * tolower(c);",
    'const char *s = "a\\tb" "c"; static const char t[4] = "ACGT"; char u[] = "xy"; u[0]++;'
    " for (int i = 0; s[i]; i++) y[i] = s[i] * t[i] + u[i % 3];",
    "int z[3][4], w[3][4]; memset(z, -1, sizeof z); z[2][1] = 5; memcpy(w, z, sizeof z);"
    " memset(y, n % 64, 16); y[3] = w[2][1] + w[1][3];",
    "const double *p = n > 3 ? x + 2 : y + 1; (n < 3 ? y : y + 1)[4] = *p;",
    "for (int i = 0; i < 9; i++) for (int j = 0; j < 9; j++) { if (x[j] < 0) goto next;"
    " if (i * j > 20) goto done; k += j; next: k++; } k = -1; done: y[0] = k;",
    "if (n > 3) goto a; y[0] = 1; if (n > 0) goto b; a: y[1] = 1; if (n > 5) goto c; b: y[2] = 1;"
    " c: y[3] = 1;",
]


@pytest.mark.parametrize("text", STATEMENTS)
def test_it_agrees_with_gcc(source, text):
    file = source(
        "a.c", f"{HEADERS}void f(int n, const double *x, double *y) {{ int k = 0; {text} }}"
    )
    x = np.array([1.75, -0.0, 5e-324, -3e-310, 1e300, np.inf, np.nan, -1 / 3, 2 - 2**-52])
    for n in (2, 4, 2000):
        file.agrees("f", n, x, np.zeros(2000))


def test_a_jump_backwards_is_refused(source):
    with pytest.raises(hotloop.CompileError, match="cannot reach again"):
        source("a.c", "void f(int n) { again: if (n--) goto again; }").load()
