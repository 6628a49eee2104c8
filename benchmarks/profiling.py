"""What `profile` adds to the time of a large product, its own work in Python included."""

import numpy as np

import hotloop
from benchmarks import loops
from benchmarks.timing import best_in_turns

SIDE = 2048
TARGET = 0.05


def main():
    rng = np.random.default_rng(0)
    args = [rng.random((SIDE, SIDE), np.float32) for _ in range(3)]
    kernel = hotloop.kernel(loops.product)
    for threads in sorted({1, hotloop.get_num_threads()}):
        hotloop.set_num_threads(threads)
        plain, profiled = best_in_turns([lambda: kernel(*args), lambda: kernel.profile(*args)], 15)
        cost = profiled / plain - 1
        print(
            f"{SIDE} cubed, float32, threads {threads}: {plain * 1e3:.1f} ms, profiled {cost:+.1%} "
            f"(target {TARGET:.0%}): {'met' if cost <= TARGET else 'MISSED'}"
        )


if __name__ == "__main__":
    main()
