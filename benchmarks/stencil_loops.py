"""Time-stepped stencils as users write them. After an even number of steps the result is in the
first array. Weights come as scalars of the arrays' type, or Numba would compute in float64."""

prange = range  # marks the loops that Numba may share among threads


def jacobi2d_swapped(steps, w, a, b):
    n, m = a.shape
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                b[i, j] = w * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])
        a, b = b, a


def jacobi2d_in_turn(steps, w, a, b):
    for _ in range(steps // 2):
        b[1:-1, 1:-1] = w * (
            a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]
        )
        a[1:-1, 1:-1] = w * (
            b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[:-2, 1:-1] + b[2:, 1:-1]
        )


def jacobi3d_swapped(steps, w, a, b):
    n, m, p = a.shape
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                for k in range(1, p - 1):
                    row = a[i, j, k] + a[i, j, k - 1] + a[i, j, k + 1]
                    plane = row + a[i, j - 1, k] + a[i, j + 1, k]
                    b[i, j, k] = w * (plane + a[i - 1, j, k] + a[i + 1, j, k])
        a, b = b, a


def _seven_points(a):
    row = a[1:-1, 1:-1, 1:-1] + a[1:-1, 1:-1, :-2] + a[1:-1, 1:-1, 2:]
    return row + a[1:-1, :-2, 1:-1] + a[1:-1, 2:, 1:-1] + a[:-2, 1:-1, 1:-1] + a[2:, 1:-1, 1:-1]


def jacobi3d_in_turn(steps, w, a, b):
    for _ in range(steps // 2):
        b[1:-1, 1:-1, 1:-1] = w * _seven_points(a)
        a[1:-1, 1:-1, 1:-1] = w * _seven_points(b)


def wave2d(steps, w, u, old, speed):
    """Eighth order in space."""
    n, m = u.shape
    w0, w1, w2, w3, w4 = w
    for _ in range(steps):
        for i in prange(4, n - 4):
            for j in range(4, m - 4):
                curvature = (
                    w0 * u[i, j]
                    + w1 * (u[i, j - 1] + u[i, j + 1] + u[i - 1, j] + u[i + 1, j])
                    + w2 * (u[i, j - 2] + u[i, j + 2] + u[i - 2, j] + u[i + 2, j])
                    + w3 * (u[i, j - 3] + u[i, j + 3] + u[i - 3, j] + u[i + 3, j])
                    + w4 * (u[i, j - 4] + u[i, j + 4] + u[i - 4, j] + u[i + 4, j])
                )
                old[i, j] = u[i, j] + u[i, j] - old[i, j] + speed[i, j] * curvature
        u, old = old, u


def wave3d(steps, w, u, old, speed):
    """Fourth order in space."""
    n, m, p = u.shape
    w0, w1, w2 = w
    for _ in range(steps):
        for i in prange(2, n - 2):
            for j in range(2, m - 2):
                for k in range(2, p - 2):
                    near = u[i, j, k - 1] + u[i, j, k + 1] + u[i, j - 1, k] + u[i, j + 1, k]
                    far = u[i, j, k - 2] + u[i, j, k + 2] + u[i, j - 2, k] + u[i, j + 2, k]
                    curvature = (
                        w0 * u[i, j, k]
                        + w1 * (near + u[i - 1, j, k] + u[i + 1, j, k])
                        + w2 * (far + u[i - 2, j, k] + u[i + 2, j, k])
                    )
                    old[i, j, k] = (
                        u[i, j, k] + u[i, j, k] - old[i, j, k] + speed[i, j, k] * curvature
                    )
        u, old = old, u


def fdtd2d_loops(steps, w, hz, ex, ey):
    n, m = hz.shape
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                ey[i, j] -= w * (hz[i, j] - hz[i - 1, j])
                ex[i, j] -= w * (hz[i, j] - hz[i, j - 1])
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                hz[i, j] -= w * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


def fdtd2d_slices(steps, w, hz, ex, ey):
    for _ in range(steps):
        ey[1:-1, 1:-1] -= w * (hz[1:-1, 1:-1] - hz[:-2, 1:-1])
        ex[1:-1, 1:-1] -= w * (hz[1:-1, 1:-1] - hz[1:-1, :-2])
        hz[1:-1, 1:-1] -= w * (ex[1:-1, 2:] - ex[1:-1, 1:-1] + ey[2:, 1:-1] - ey[1:-1, 1:-1])


def fdtd3d(steps, w, hx, hy, hz, ex, ey, ez):
    n, m, p = hx.shape
    for _ in range(steps):
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                for k in range(1, p - 1):
                    ex[i, j, k] += w * (
                        hz[i, j, k] - hz[i, j - 1, k] - hy[i, j, k] + hy[i, j, k - 1]
                    )
                    ey[i, j, k] += w * (
                        hx[i, j, k] - hx[i, j, k - 1] - hz[i, j, k] + hz[i - 1, j, k]
                    )
                    ez[i, j, k] += w * (
                        hy[i, j, k] - hy[i - 1, j, k] - hx[i, j, k] + hx[i, j - 1, k]
                    )
        for i in prange(1, n - 1):
            for j in range(1, m - 1):
                for k in range(1, p - 1):
                    hx[i, j, k] -= w * (
                        ez[i, j + 1, k] - ez[i, j, k] - ey[i, j, k + 1] + ey[i, j, k]
                    )
                    hy[i, j, k] -= w * (
                        ex[i, j, k + 1] - ex[i, j, k] - ez[i + 1, j, k] + ez[i, j, k]
                    )
                    hz[i, j, k] -= w * (
                        ey[i + 1, j, k] - ey[i, j, k] - ex[i, j + 1, k] + ex[i, j, k]
                    )
