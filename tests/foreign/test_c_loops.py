"""However a C loop is spelled, it counts as gcc's does, and gets vectors."""

import numpy as np
import pytest

EVEN = [
    "while (n--) *y++ = *x++ * 2;",
    "while (n-- > 0) y[n] = x[n] + 1;",
    "while (--n > 0) y[n] = x[n - 1];",
    "for (const float *end = x + n; x < end; x++, y++) *y = *x * *x;",
    "for (const float *end = x + n; x != end; ++x) *y++ = -*x;",
    "int i = 0; while (i < n) { y[i] = x[i]; i++; } k = i;",
    "int i = n; while (i > 0) { i--; y[k++] = x[i]; }",
    "for (size_t i = 0; i < (size_t)n; i++) y[i] = x[i] + 3;",
    "for (int i = 0; i != n; i++) { y[k] += x[i]; k += 2; }",
    "for (int i = 0; i < 3; i++) for (int j = 0; j < n; j++) y[k++] = x[i] * x[j];",
    "for (int i = 0, m = 3 * n; i < n; i++) { y[--m] = x[i]; y[--m] = 1; k = m; }",
]
UNEVEN = [
    "for (int i = 0; i < n; i++) if (x[i] > 0) y[k++] = x[i];",
    "for (int i = 0; i < n; i++) { y[k] = x[i]; k += i % 2; }",
    "for (int i = 0; i < n; i++) { k += 2; if (x[i] > 0.8f) break; y[k] = 1; }",
    "int i = 0; while (i < n) { if (x[i] > 0) { i += 2; continue; } y[k++] = x[i]; i++; }",
    "int i = 0; while (i < n) { y[i++] = 1; n--; } k = i + n;",
    "do { y[k++] = 5; } while (k < n);",
    "for (int i = 0; i < n % 9; i++) for (int j = 0; j <= i; j++) y[k++] = x[j];",
    "unsigned u = 4294967290u; for (int i = 0; i < n; i++) { u += 3; y[i] = u % 7; }",
]


@pytest.mark.parametrize("loop", EVEN + UNEVEN)
def test_a_loop_agrees_with_gcc(source, rng, loop):
    head = "#include <stddef.h>\nint f(int n, const float *x, float *y)"
    file = source("a.c", f"{head} {{ int k = 0; {loop} return k + 1000 * n; }}")
    x, y = rng.uniform(-1, 1, (2, 1000)).astype(np.float32)
    for n in (0, 300):
        file.agrees("f", n, x, y, result=np.int32)
    if loop in EVEN:
        assert "vectorised:" in str(file.load().explain(300, x, y))


def test_a_loop_that_has_passed_its_end_is_an_error(source):
    kernel = source(
        "a.c", "void f(int n, float *y) { for (int i = 5; i != n; i++) y[i] = 1; }"
    ).load()
    with pytest.raises(OverflowError, match="starts beyond"):
        kernel(3, np.zeros(9, np.float32))


def test_arithmetic_on_narrow_integers(source, rng):
    expressions = [
        *("a + b > 255 ? 255 : a + b", "abs(a - b)", "(77 * a + 150 * b) >> 8", "a * b", "-a >> 1"),
        *("(unsigned char)(a * b - c)", "(short)(d * d + c)", "a < c", "d + a", "(d ^ c) & 0x1ff"),
        *("a * c", "(signed char)(a + 100)", "t * 3 - (t > 300)", "(unsigned)c < a", "abs(c) << 9"),
        *("(unsigned)c >> 28", "abs(d)", "(unsigned short)-t + 1", "t >> (b & 7)", "a * b + b"),
    ]
    lines = "".join(f"out[{n}][i] = ({text});\n" for n, text in enumerate(expressions))
    text = f"""#include <stdlib.h>
        void f(int n, unsigned char *p, signed char *q, short *r, long out[][n]) {{
            for (int i = 1; i < n; i++) {{
                int a = p[i], b = p[i - 1], c = q[i], d = r[i], t = a + b;
                {lines} }} }}"""
    n, arrays = 2000, []
    for dtype in (np.uint8, np.int8, np.int16):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        arrays.append(
            np.clip(rng.integers(low - high // 2, high * 3 // 2, n), low, high).astype(dtype)
        )
    source("a.c", text).agrees("f", n, *arrays, np.zeros((len(expressions), n), np.int64))


SEARCHES = [
    "int j = n - 1; while (j >= 0 && x[j] > -0.99f) { y[j + 1] = x[j]; j--; } k = j;",
    "while (k < n && k < 255 && x[k + 1] < 0.999f) k++;",
    "for (k = 3; k < n; k++) if (x[k] > 0.99f) break;",
    "for (int i = 0; i < 9; i++) for (int j = x[i] * 9 + 9; j < n; j++) y[i] += x[j];",
    "for (k = 0; k + 2 < n; k += 3) { y[k] = x[k]; y[k + 1] = x[k + 1]; y[k + 2] = x[k + 2]; }",
    "for (int i = 0; i < n; i++) y[i] = x[(i + 1) % n] - x[(i + n - 1) % n] + x[(i - 1) / 2];",
    "for (int i = 0; i < n; i++) y[i] = (i - 9) % 7 + 10 * ((i - 9) / -4) + i % -n;",
    "for (int i = 0; i < n; i++) { int v = x[i] * 999; y[i] = v / 8 + v % 8 * 3 + v / (i - n); }",
    "for (int i = 0; i < n; i++) for (long v = x[i] * 1e18; v; v /= 10) y[i] += v % 10;",
    "unsigned s = 1; for (int i = 0; i < n; i++) { s ^= s << 13; s^=s >> 17; y[i] = s % 99; }",
    "for (int i = 0; i < n; i++) switch (i % 7) { case 0: k++; case 1: case 2: k *= 3; break;"
    " case 3: if (k & 4) break; default: k %= 99; case 5: k += 7; continue; case 6: k--; }",
]


@pytest.mark.parametrize("loop", SEARCHES)
def test_searches_and_divisions_agree_with_gcc(source, rng, loop):
    file = source(
        "a.c", f"int f(int n, const float *x, float *y) {{ int k = 0; {loop} return k; }}"
    )
    for n in (0, 5, 300):
        file.agrees("f", n, *rng.uniform(-1, 1, (2, 1000)).astype(np.float32), result=np.int32)
