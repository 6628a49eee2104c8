"""The plain loops that hotloop is given, as a user would write them."""

import hotloop


def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def product_added(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def product_by_scalar(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


PRODUCTS = {"zeroed": product, "added": product_added, "scalar": product_by_scalar}


def batched_product(a, b, c):
    for n in range(a.shape[0]):
        for i in range(a.shape[1]):
            for j in range(b.shape[2]):
                c[n, i, j] = 0
                for k in range(a.shape[2]):
                    c[n, i, j] += a[n, i, k] * b[n, k, j]


def squared_distances(x, y, d):
    for i in range(x.shape[0]):
        for j in range(y.shape[0]):
            total = 0.0
            for k in range(x.shape[1]):
                total += (x[i, k] - y[j, k]) ** 2
            d[i, j] = total


def convolution(x, w, out):
    for n in range(out.shape[0]):
        for oy in range(out.shape[1]):
            for ox in range(out.shape[2]):
                for oc in range(out.shape[3]):
                    total = 0.0
                    for ky in range(w.shape[1]):
                        for kx in range(w.shape[2]):
                            iy, ix = oy + ky - 1, ox + kx - 1
                            if 0 <= iy < x.shape[1] and 0 <= ix < x.shape[2]:
                                for ic in range(w.shape[3]):
                                    total += x[n, iy, ix, ic] * w[oc, ky, kx, ic]
                    out[n, oy, ox, oc] = total


def products_in_a_loop(repeats, a, b, c):
    for _ in range(repeats):
        for n in range(c.shape[0]):
            hotloop.gemm(a[n], b[n], c[n], beta=1)
