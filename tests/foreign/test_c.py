"""C means what gcc makes of it."""

from pathlib import Path

import numpy as np
import pytest

import benchmarks
import hotloop

INTEGERS = np.array([0, 1, -1, 2, -2, 7, -7, 100, -128, 255, 40000, -40000], np.int32)


def test_integer_arithmetic(source):
    expressions = [
        *("x / y", "x % y", "x / 4", "x % 4", "x / -3", "x >> 2", "(unsigned)x >> 2", "~x ^ y"),
        *("x < (unsigned)y", "x < 1L", "(char)x * (unsigned char)y", "(short)(x + y)", "!x + !!y"),
        *("x * 2654435761u", "(unsigned)x / 7", "(size_t)x % 10", "x > y ? x : y", "x && y"),
        *("(int)(x / 3.0)", "(_Bool)x + 'a'", "0xFFFFFFFF + x", "4294967295 + x", "010 + abs(x)"),
        *("(i - 5) / 2", "(j - 5) % 3", "(i - j) * 1L << 33 >> 30", "i - 3u < 4", "sizeof(x + 1L)"),
        *("1 ? x : 2u", "(x, y)", "-x + +y", "x >= 0 || y / 2"),
    ]
    lines = "".join(f"out[i][j][{n}] = ({text});\n" for n, text in enumerate(expressions))
    text = f"""#include <stdlib.h>
        void f(int n, const int *a, long out[n][n][{len(expressions)}]) {{
            for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) {{
                int x = a[i], y = a[j];
                if (y == 0) continue;
                {lines} }} }}"""
    n = len(INTEGERS)
    source("a.c", text).agrees("f", n, INTEGERS, np.zeros((n, n, len(expressions)), np.int64))


def test_float_literals_promote_and_math_h_is_known(source, rng):
    file = source(
        "a.c",
        """
        #include <math.h>
        #include <float.h>
        #define SINGLE(x) x##f
        #define LOW -1
        void exact(int n, float *x, double *y) {
            for (int i = 0; i < n; i++) {
                y[i] = x[i] * 0.1 + fmax(NAN, x[i]) + round(x[i] * 8) + fmod(x[i], .25) + M_PI;
                x[i] = x[i] * SINGLE(0.1) + sqrtf(fabsf(x[i])) + 1e-3f-LOW + 0x1p-2f;
                x[i] += pow(x[i], 2) + isnan(x[i]) + FLT_EPSILON + floorf(x[i]);
            }
        }
        void special(int n, double *y) { for (int i = 0; i < n; i++) y[i] = exp(y[i]); }
        """,
    )
    file.agrees("exact", 50, rng.normal(size=50).astype("f4"), np.zeros(50))
    file.agrees("special", 50, rng.normal(size=50), ulps=4)


def test_control_flow(source):
    file = source(
        "a.c",
        """
        #include <stddef.h>
        enum { FIRST = 2, SECOND };
        static const int table[][2] = {{1, 2}, {3}, 5, 6};
        static int clamp(int x, int low, int high) {
            if (x < low) return low;
            return x > high ? high : x;
        }
        static void swap(int *x, int *y) { int t = *x; *x = *y; *y = t; }
        int f(int n, int *out) {
            int i, j = 9, k = 0, weights[4] = {[2] = 5, 6};
            for (i = 0; i < n; i++) if (i == 7) break;
            out[k++] = i;
            for (i = n; i > 0; i -= 3) out[k] += i;
            out[++k] = i;
            for (i = 1; i + 1 <= n && i < 9; i += 2, j--) out[2] += j;
            for (i = 0; i < n; i++) { if (i % 2) i++; out[3] += i; }
            for (i = 0, j = n; i < j; i++) j--;
            swap(&i, &j);
            out[4] = i * 100 + j;
            do { out[5]++; if (out[5] == 2) continue; out[6]++; } while (out[5] < n);
            for (size_t u = n; u > 0; u--) out[7] += u * weights[u % 4];
            for (i = 0; i < n; i++)
                switch (i) {
                case FIRST: out[8] += 1;
                default: out[8] += 10; break;
                case SECOND: case 5: out[8] += table[i % 3][1]; continue;
                case 6: out[8] += 1000;
                }
            while (n) { int n = 3; out[9] = clamp(k, n, 4) + sizeof table / sizeof *table; break; }
            return i + clamp(n, 2, 5);
        }
        """,
    )
    for n in (0, 1, 6, 30):
        file.agrees("f", n, np.zeros(10, np.int32), result=np.int32)


def test_pointers_and_local_arrays(source, rng):
    file = source(
        "a.c",
        """
        #include <stdlib.h>
        #include <string.h>
        typedef double real;
        static real dot(const real *x, const real *y, int n) {
            real sum = 0;
            for (const real *end = x + n; x < end;) sum += *x++ * *y++;
            return sum;
        }
        void f(int n, int m, real *restrict a, const real b[][m], real *bias, real *total) {
            real (*rows)[m] = (real (*)[m])a, means[n], *copy = 0;
            copy = malloc(n * m * sizeof *copy);
            if (!copy) return;
            memcpy(copy, a, sizeof(real) * n * m);
            memmove(a + 1, a, (m - 1) * sizeof(real));
            for (int i = 0; i < n; i++) means[i] = dot(&copy[i * m], b[i], m) / m;
            for (int i = 0; i < n; i++) {
                const real *row = copy + i * m;
                for (int j = 0; j < m; j++) rows[i][j] += row[j] - means[i];
            }
            *total = bias ? bias[0] : means[0];
            free(copy);
        }
        """,
    )
    a, b = rng.random((2, 13, 17))
    file.agrees("f", 13, 17, a, b, None, np.zeros(()))
    file.agrees("f", 13, 17, a.ravel(), b, np.ones(1), np.zeros(1))


def test_pointers_that_trade_arrays(source, rng):
    file = source(
        "a.c",
        """
        #include <stdlib.h>
        static void sweep(int n, const double *from, double *to) {
            for (int i = 1; i < n - 1; i++) to[i] = from[i - 1] + from[i + 1] / 2;
        }
        void f(int steps, int n, double *a, double *result) {
            double *b = calloc(n, sizeof(double));
            while (steps--) {
                sweep(n, a, b);
                double *old = a;
                a = b;
                b = old;
            }
            for (int i = 0; i < n; i++) result[i] = a[i];
        }
        """,
    )
    for steps in (0, 1, 4):
        file.agrees("f", steps, 100, rng.random(100), np.zeros(100))
    with pytest.raises(ValueError, match="`a` is read-only"):
        file.load("f")(2, 8, np.frombuffer(bytes(64)), np.zeros(8))
    with pytest.raises(IndexError):
        file.load("f")(2, 80, np.zeros(79), np.zeros(80))


GEMM = """
void gemm(int m, int n, int k, const float a[m][k], const float b[k][n], float c[m][n]) {
    int i, j, p;
    float sum;
    for (i = 0; i < m; i++)
        for (j = 0; j < n; j++) {
            sum = 0;
            for (p = 0; p <= k - 1; ++p) sum += a[i][p] * b[p][j];
            c[i][j] = sum;
        }
}
"""


def test_a_loaded_kernel_is_scheduled_explained_checked_and_profiled(source, rng, tmp_path):
    gemm = source("gemm.c", GEMM).load()
    a, b, c = (rng.random(shape, "f4") for shape in ((70, 50), (50, 60), (70, 60)))
    args = (70, 60, 50, a, b, c)
    assert gemm.check(*args).ok
    assert "line 4" in str(gemm.profile(*args))
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)
    assert "fma" in gemm.source("loops", *args)
    report = gemm.explain(*args)
    assert report.written.flops.multiplies == 70 * 60 * 50
    assert [nest.line for nest in report.nests] == [4]
    report.save(tmp_path / "report.html")
    assert "c[i][j] = sum;" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("stride", "pad"), [(1, 1), (2, 0)])
def test_a_naive_convolution_is_freed_of_its_dependence_chain(rng, stride, pad):
    convolve = hotloop.load(Path(benchmarks.__file__).with_name("convolution.c"))
    x, w = rng.random((1, 9, 9, 32), "f4"), rng.random((20, 3, 3, 32), "f4")
    expected = hotloop.conv2d(x, w, stride=stride, padding=pad)
    args = (*x.shape, *expected.shape[1:], 3, 3, stride, pad, x, w, np.empty_like(expected))
    convolve(*args)
    np.testing.assert_allclose(args[-1], expected, rtol=1e-5)
    report = convolve.explain(*args, machine="skylake-avx512")
    assert report.written.bottleneck == "dependence chain"
    assert report.planned.seconds < report.written.seconds / 4


def test_arguments_are_checked_against_their_declarations(source):
    gemm = source("gemm.c", GEMM).load()
    a = np.ones((4, 4), "f4")
    with pytest.raises(ValueError, match="`b` has 4 elements along axis 1, but is declared with 3"):
        gemm(4, 3, 4, a, a, a.copy())
    with pytest.raises(ValueError, match="`a` has 4 elements along axis 0"):
        gemm(5, 4, 4, a, a, a.copy())
    with pytest.raises(TypeError, match="`a` must be a 2-d array of float32, not a 2-d array of f"):
        gemm(4, 4, 4, a.astype("f8"), a, a)
    with pytest.raises(TypeError, match="`m` must be int32"):
        gemm(4.0, 4, 4, a, a, a)
    with pytest.raises(OverflowError, match="`m`"):
        gemm(2**32 + 4, 4, 4, a, a, a)
    with pytest.raises(ValueError, match="`c` is read-only"):
        gemm(4, 4, 4, a, a, np.frombuffer(bytes(64), "f4").reshape(4, 4))
    c = np.zeros((8, 4), "f4")
    gemm(m=3, n=4, k=4, a=a, b=a.T, c=c[::2])
    assert c[:, 0].tolist() == [4, 0, 4, 0, 4, 0, 0, 0]


@pytest.mark.parametrize("edge", ["start", "end"])
def test_no_subscript_leaves_its_array(source, guarded, edge):
    shift = source(
        "a.c", "void f(int n, int by, double *x) { for (int i = 0; i < n; i++) x[i + by] += 1; }"
    ).load()
    x = guarded(np.zeros(64), edge)
    for n, by in ((64, -1), (64, 1), (65, 0), (1, -64), (64, 2**31 - 1), (2**31 - 1, -(2**31))):
        with pytest.raises(IndexError):
            shift(n, by, x)
    x[:] = 0
    shift(-5, 0, x)
    shift(63, 1, x)
    assert x.tolist() == [0] + [1] * 63


def test_overlapping_arguments_run_in_order(source):
    text = "void f(int n, long *d, long *s) { for (int i = 0; i < n; i++) d[i] = s[i] + 1; }"
    a = np.zeros(65, np.int64)
    source("a.c", text).load()(64, a[1:], a[:-1])
    assert a.tolist() == list(range(65))


def test_traps_are_exceptions(source):
    text = "#include <assert.h>\nint f(int x, int y) { assert(x != 3); return x / y; }"
    divide = source("a.c", text).load()
    assert divide(-7, 2) == -3
    assert divide(-(2**31), -1) == -(2**31)
    with pytest.raises(ZeroDivisionError):
        divide(1, 0)
    with pytest.raises(AssertionError, match="line 2"):
        divide(3, 1)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("start: goto start;", "cannot reach start"),
        ("x[0] = mystery(1);", "`mystery` is unknown"),
        ("x[0] = N;", "`N` is not declared"),
        ("struct { int a; } s;", "a struct is not supported"),
        ("x[0] = f(x, y);", "recursive"),
        ("if (*y) x = 0;", "another kind"),
        ("x[0] = *(float *)y;", "another type"),
        ("static int calls;", "between calls"),
        ("x[0] = counter;", "global variable"),
        ("long double z;", "long double"),
        ("x[0.5] = 1;", "must be an integer"),
        ("x[0] = = 1;", "cannot be parsed"),
        ("double *p; if (x[0]) { double z[3]; p = z; } *p = 1;", "outside the branch"),
    ],
)
def test_what_is_lacking_is_refused_at_its_line(source, statement, message):
    text = f"int counter;\n/* two\nlines */\nint f(double *x, double *y) {{\n{statement}\n}}\n"
    file = source("a.c", text)
    with pytest.raises(hotloop.CompileError, match=message) as caught:
        file.load("f")
    error = caught.value
    assert (error.file, error.line, error.source_line) == (str(file.path), 5, statement)
