"""The pipelines rewritten for Numba, as loops, and for numexpr, as strings.

The loops fill arrays that are made beforehand, since Numba's own allocations fault on every page.
"""

import numpy as np

prange = range  # marks the loops that Numba may share among threads


def blur_loops(x, out):
    n, m = x.shape
    ninth = x.dtype.type(1 / 9)
    for row in prange(n - 2):
        i = np.int64(row)
        for j in range(m - 2):
            top = x[i, j] + x[i, j + 1] + x[i, j + 2]
            middle = x[i + 1, j] + x[i + 1, j + 1] + x[i + 1, j + 2]
            out[i, j] = ninth * (top + middle + x[i + 2, j] + x[i + 2, j + 1] + x[i + 2, j + 2])
    return out


def harris_loops(x, out, dx, dy):
    n, m = x.shape
    zero, two, weight = x.dtype.type(0), x.dtype.type(2), x.dtype.type(1 / 25)
    for row in prange(n - 2):
        i = np.int64(row)
        for j in range(m - 2):
            falling, rising = x[i + 2, j + 2] - x[i, j], x[i, j + 2] - x[i + 2, j]
            dx[i, j] = falling + rising + two * (x[i + 1, j + 2] - x[i + 1, j])
            dy[i, j] = falling - rising + two * (x[i + 2, j + 1] - x[i, j + 1])
    for row in prange(n - 4):
        i = np.int64(row)
        for j in range(m - 4):
            xx = yy = xy = zero
            for p in range(3):
                for q in range(3):
                    u, v = dx[i + p, j + q], dy[i + p, j + q]
                    xx, yy, xy = xx + u * u, yy + v * v, xy + u * v
            out[i, j] = xx * yy - xy * xy - weight * (xx + yy) * (xx + yy)
    return out


def diffusion_loops(x, rate, out, laplacian):
    n, m = x.shape
    four = x.dtype.type(4)
    for row in prange(n - 2):
        i = np.int64(row)
        for j in range(m - 2):
            around = x[i + 2, j + 1] + x[i, j + 1] + x[i + 1, j + 2] + x[i + 1, j]
            laplacian[i, j] = four * x[i + 1, j + 1] - around
    for row in prange(n - 4):
        i = np.int64(row)
        for j in range(m - 4):
            vertical = laplacian[i + 2, j + 1] + laplacian[i, j + 1]
            horizontal = laplacian[i + 1, j + 2] + laplacian[i + 1, j]
            divergence = vertical + horizontal - four * laplacian[i + 1, j + 1]
            out[i, j] = x[i + 2, j + 2] - rate[i + 2, j + 2] * divergence
    return out


def softmax_loops(x, out):
    for i in prange(x.shape[0]):
        top, total = x[i, 0], x.dtype.type(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


def layer_norm_loops(x, gain, bias, out):
    m = x.shape[1]
    for i in prange(x.shape[0]):
        total = squares = x.dtype.type(0)
        for j in range(m):
            total += x[i, j]
        mean = x.dtype.type(total / m)
        for j in range(m):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = x.dtype.type(1 / np.sqrt(squares / m + 1e-5))
        for j in range(m):
            out[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]
    return out


def _evaluate(expression, *operands):
    """The operands are called a, b, c and so on."""
    import numexpr

    return numexpr.evaluate(expression, dict(zip("abcdefghi", operands, strict=False)))


def _neighbours(x):
    """The 3 by 3 around each point, row by row."""
    n, m = x.shape
    return [x[i : n - 2 + i, j : m - 2 + j] for i in range(3) for j in range(3)]


def blur_strings(x):
    return _evaluate("(a + b + c + d + e + f + g + h + i) / 9", *_neighbours(x))


def harris_strings(x):
    dx = _evaluate("c + 2 * f + i - a - 2 * d - g", *_neighbours(x))
    dy = _evaluate("g + 2 * h + i - a - 2 * b - c", *_neighbours(x))
    products = (_evaluate("a * b", *pair) for pair in ((dx, dx), (dy, dy), (dx, dy)))
    sums = [_evaluate("a + b + c + d + e + f + g + h + i", *_neighbours(p)) for p in products]
    return _evaluate("a * b - c * c - (a + b) ** 2 / 25", *sums)


def diffusion_strings(x, rate):
    laplacian = _evaluate("4 * e - (b + d + f + h)", *_neighbours(x))
    _, up, _, left, centre, right, _, down, _ = _neighbours(laplacian)
    inner = x[2:-2, 2:-2], rate[2:-2, 2:-2]
    return _evaluate("a - b * (c + d + e + f - 4 * g)", *inner, up, left, right, down, centre)


def softmax_strings(x):
    """NumPy reduces faster than numexpr does."""
    powers = _evaluate("exp(a - b)", x, x.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def layer_norm_strings(x, gain, bias):
    mean = x.mean(axis=-1, keepdims=True)
    variance = _evaluate("(a - b) ** 2", x, mean).mean(axis=-1, keepdims=True)
    return _evaluate("(a - b) * c * d + e", x, mean, 1 / np.sqrt(variance + 1e-5), gain, bias)
