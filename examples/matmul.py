"""The textbook triple loop beside NumPy, and hotloop's account of what it did."""

import time
from functools import partial

import numpy as np

import hotloop


@hotloop.kernel
def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def best_seconds(call, repeats):
    """The time of one call, from the fastest batch of `repeats` in half a second."""
    call()
    times, deadline = [], time.perf_counter() + 0.5
    while (start := time.perf_counter()) < deadline:
        for _ in range(repeats):
            call()
        times.append((time.perf_counter() - start) / repeats)
    return min(times)


def main():
    rng = np.random.default_rng(0)
    print(f"{'float32':>13} {'plain loops':>14} {'np.matmul':>14} {'speed-up':>9}")
    for size in (8, 32, 128, 1024):
        a, b = rng.random((2, size, size), dtype=np.float32)
        c, expected = np.empty_like(a), np.empty_like(a)
        repeats = 1000 if size < 100 else 1
        ours = best_seconds(partial(matmul, a, b, c), repeats)
        numpys = best_seconds(partial(np.matmul, a, b, expected), repeats)
        np.testing.assert_allclose(c, expected, rtol=1e-4)
        print(f"{size:7} cubed {ours * 1e6:11.2f} us {numpys * 1e6:11.2f} us {numpys / ours:8.2f}x")
    print()
    print(matmul.explain(a, b, c))


if __name__ == "__main__":
    main()
