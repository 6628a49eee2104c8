"""Explains a heat equation, and saves the report as a web page."""

import hotloop


@hotloop.kernel
def heat(a, b, steps):
    for _step in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a[1:-1, 1:-1] = 0.25 * (b[:-2, 1:-1] + b[2:, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:])


if __name__ == "__main__":
    report = heat.explain(hotloop.ArraySpec((4000, 4000)), hotloop.ArraySpec((4000, 4000)), 50)
    print(report)
    report.save("heat.html")
