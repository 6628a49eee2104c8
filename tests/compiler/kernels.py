"""Kernels that share the structure of a matrix product, each with arguments of any size."""

import itertools
from functools import partial

import numpy as np
from harness import defined

PRODUCT_LOOPS = {"i": "a.shape[0]", "j": "b.shape[1]", "k": "a.shape[1]"}


def product_in_order(order):
    loops = [f"for {axis} in range({PRODUCT_LOOPS[axis]}):" for axis in order]
    lines = ["def product(a, b, c):", *loops, "c[i, j] += a[i, k] * b[k, j]"]
    return defined("".join(f"{'    ' * depth}{line}\n" for depth, line in enumerate(lines)))


matmul = product_in_order("ijk")


def accumulator(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            c[i, j] = s


def scaled_first(a, b, c, beta=2.0):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] *= beta
        for k in range(a.shape[1]):
            for j in range(c.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def alpha_beta(a, b, c, alpha=3.0, beta=2.0):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            c[i, j] = alpha * s + beta * c[i, j]


def hoisted(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            aik = a[i, k]
            for j in range(b.shape[1]):
                c[i, j] += aik * b[k, j]


def batched(a, b, c):
    for n in range(a.shape[0]):
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                for k in range(a.shape[2]):
                    c[n, i, j] += a[n, i, k] * b[n, k, j]


def dense_layer(a, b, c, bias):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = bias[j]
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            c[i, j] = max(s, 0.0)


def distances(x, y, d):
    for i in range(x.shape[0]):
        for j in range(y.shape[0]):
            s = 0.0
            for k in range(x.shape[1]):
                t = x[i, k] - y[j, k]
                s += t * t
            d[i, j] = s


def min_plus(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] = min(c[i, j], a[i, k] + b[k, j])


def convolve_nhwc(x, w, y, stride, padding):
    for n in range(y.shape[0]):
        for row in range(y.shape[1]):
            for column in range(y.shape[2]):
                for o in range(y.shape[3]):
                    s = 0.0
                    for u in range(w.shape[1]):
                        for v in range(w.shape[2]):
                            r, q = row * stride + u - padding, column * stride + v - padding
                            if 0 <= r < x.shape[1] and 0 <= q < x.shape[2]:
                                for c in range(w.shape[3]):
                                    s += x[n, r, q, c] * w[o, u, v, c]
                    y[n, row, column, o] = s


def convolve_nchw(x, w, y, stride, padding):
    for n in range(y.shape[0]):
        for o in range(y.shape[1]):
            for row in range(y.shape[2]):
                for column in range(y.shape[3]):
                    for c in range(w.shape[1]):
                        for u in range(w.shape[2]):
                            for v in range(w.shape[3]):
                                r, q = row * stride + u - padding, column * stride + v - padding
                                if r >= 0 and r < x.shape[2] and q >= 0 and q < x.shape[3]:
                                    y[n, o, row, column] += x[n, c, r, q] * w[o, c, u, v]


def small_integers(shape, dtype="f4"):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def matrices(array, m, n, k):
    return array((m, k)), array((k, n)), array((m, n))


def convolution(order, stride, array, side, outputs, inputs):
    """Three by three, padded by one. `order` rearranges the axes of NHWC."""
    side = max(side // 4, 5)
    reach = (side - 1) // stride + 1
    shapes = (1, side, side, inputs // 4), (outputs // 2, 3, 3, inputs // 4)
    shapes += ((1, reach, reach, outputs // 2),)
    return *(array(tuple(shape[axis] for axis in order)) for shape in shapes), stride, 1


NHWC, NCHW = (0, 1, 2, 3), (0, 3, 1, 2)

# Each takes a maker of arrays, and three sizes.
PRODUCTS = {
    **{
        "".join(order): (product_in_order(order), matrices)
        for order in itertools.permutations("ijk")
    },
    **{f.__name__: (f, matrices) for f in (accumulator, scaled_first, alpha_beta, hoisted)},
    "min_plus": (min_plus, matrices),
    "transposed": (
        matmul,
        lambda array, m, n, k: (array((k, m)).T, array((n, k)).T, array((m, n))),
    ),
    "sliced": (
        matmul,
        lambda array, m, n, k: (
            array((m + 1, 2 * k))[1:, 1::2],
            array((k, n))[::-1, ::-1],
            array((m, n + 3))[:, 3:],
        ),
    ),
    "batched": (
        batched,
        lambda array, m, n, k: (array((2, m, k)), array((2, k, n)), array((2, m, n))),
    ),
    "dense_layer": (dense_layer, lambda array, m, n, k: (*matrices(array, m, n, k), array((n,)))),
    "distances": (distances, lambda array, m, n, k: (array((m, k)), array((n, k)), array((m, n)))),
    "nhwc": (convolve_nhwc, partial(convolution, NHWC, 1)),
    "nhwc_stride_2": (convolve_nhwc, partial(convolution, NHWC, 2)),
    "nchw": (convolve_nchw, partial(convolution, NCHW, 1)),
    "nchw_stride_2": (convolve_nchw, partial(convolution, NCHW, 2)),
}
