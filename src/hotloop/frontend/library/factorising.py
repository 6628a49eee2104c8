"""Cholesky's and Gauss's methods, a block at a time, so that most of the work is a product.

Loops run over the whole matrix and test for the part that is left. The compiler makes bounds of
those tests, and since the trip counts as written never change, it compiles each nest only once.
"""

from typing import Any

import numpy as np

from hotloop.frontend.library.products import conjugated
from hotloop.frontend.primitives.intrinsics import (
    element,
    from_function,
    make_complex,
    planar,
    set_element,
)

# A larger block makes the products quicker, and leaves more work outside them.
CHOLESKY_BLOCK = 64
GAUSS_BLOCK = 32


def subtract_product(c: Any, a: Any, b: Any, at: Any, depth: Any) -> Any:
    """`c[i, j]` less the sum of `a[i, k] * b[k, j]` over a range of `k`."""
    i, j = at
    real, imag = element(c, at).real, element(c, at).imag
    for k in depth:
        x, y = element(a, (i, k)), element(b, (k, j))
        real -= x.real * y.real
        if c.dtype.kind == "c":
            real += x.imag * y.imag
            imag -= x.real * y.imag
            imag -= x.imag * y.real
    return make_complex(real, imag) if c.dtype.kind == "c" else real


def factorise_symmetric(a: Any) -> None:
    """Turns the lower triangle into its Cholesky factor."""
    size = len(a)
    for start in range(0, size, CHOLESKY_BLOCK):
        factorise_corner(a, start, min(start + CHOLESKY_BLOCK, size))
        if start + CHOLESKY_BLOCK < size:
            update_below_corner(a, start)


def factorise_corner(a: Any, start: Any, stop: Any) -> None:
    i = j = start
    while i < stop:
        total = element(a, (i, j))
        for k in range(start, j):
            total -= element(a, (i, k)) * conjugated(element(a, (j, k)))
        if j < i:
            set_element(a, (i, j), divided(total, element(a, (j, j)).real))
            j += 1
        elif total.real <= 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        else:
            set_element(a, (i, j), np.sqrt(total.real))
            i, j = i + 1, start


def update_below_corner(a: Any, start: Any) -> None:
    """The columns under the corner are solved as rows of `panel`, where they are contiguous."""
    block, size, stop = range(CHOLESKY_BLOCK), len(a), start + CHOLESKY_BLOCK
    columns, panel = shifted(a, start), planar((CHOLESKY_BLOCK, size), a.dtype)
    for k in block:
        for j in range(size):
            if j >= stop:
                set_element(panel, (k, j), conjugated(element(columns, (j, k))))
    corner = from_function(a.shape, a.dtype, lambda at: element(columns, (start + at[0], at[1])))
    for i in block:
        for j in range(size):
            if j >= stop:
                rest = subtract_product(panel, corner, panel, (i, j), range(i))
                set_element(panel, (i, j), divided(rest, element(corner, (i, i)).real))
    for i in range(size):
        for k in block:
            if i >= stop:
                set_element(a, (i, start + k), conjugated(element(panel, (k, i))))
    for i in range(size):
        for j in range(size):
            if stop <= j and j <= i:
                set_element(a, (i, j), subtract_product(a, columns, panel, (i, j), block))


def shifted(a: Any, start: Any) -> Any:
    return from_function(a.shape, a.dtype, lambda at: element(a, (at[0], start + at[1])))


def divided(x: Any, y: Any) -> Any:
    """Complex division is slow, so a divisor that many numbers share is inverted, as in LAPACK."""
    if y.dtype.kind == "c":
        return x * np.reciprocal(y)
    return make_complex(x.real / y, x.imag / y) if x.dtype.kind == "c" else x / y


def eliminate(work: Any) -> Any:
    """Makes the leading square upper triangular, with partial pivoting.

    Gives the sign of the permutation of rows, or 0 if the matrix is singular.
    """
    size = len(work)
    sign = 1
    for start in range(0, size, GAUSS_BLOCK):
        stop = min(start + GAUSS_BLOCK, size)
        for k in range(start, stop):
            best = pivot_row(work, k)
            if element(work, (best, k)) == 0:
                return 0
            if best != k:
                sign = -sign
                swap_rows(work, k, best, start)
            eliminate_column(work, k, stop)
        update_right_of_panel(work, start)
    return sign


def pivot_row(work: Any, k: Any) -> Any:
    best, largest, i = k, -1.0, k
    while i < len(work):
        candidate = element(work, (i, k))
        magnitude = abs(candidate.real) + abs(candidate.imag)
        if magnitude > largest or magnitude != magnitude:
            best, largest = i, magnitude
        i += 1
    return best


def swap_rows(work: Any, one: Any, other: Any, first_column: Any) -> None:
    j = first_column
    while j < work.shape[1]:
        held = element(work, (one, j))
        set_element(work, (one, j), element(work, (other, j)))
        set_element(work, (other, j), held)
        j += 1


def eliminate_column(work: Any, k: Any, stop: Any) -> None:
    """Leaves the multipliers in column `k`, and changes no column from `stop` on."""
    pivot, i = element(work, (k, k)), k + 1
    while i < len(work):
        factor = divided(element(work, (i, k)), pivot)
        set_element(work, (i, k), factor)
        for j in range(k + 1, stop):
            set_element(work, (i, j), element(work, (i, j)) - factor * element(work, (k, j)))
        i += 1


def update_right_of_panel(work: Any, start: Any) -> None:
    size, width = work.shape
    stop, block = min(start + GAUSS_BLOCK, size), min(GAUSS_BLOCK, size)
    for i in range(start, start + block):
        for j in range(width):
            if i < stop and j >= stop:
                rest = subtract_product(work, work, work, (i, j), range(start, i))
                set_element(work, (i, j), rest)
    if stop < size:
        beyond = start + GAUSS_BLOCK
        subtract_block(work, start, lambda i, j: i >= beyond and j >= beyond)


def subtract_block(work: Any, start: Any, is_wanted: Any) -> None:
    """Subtracts the product of a block of columns and the same block of rows."""
    for i in range(work.shape[0]):
        for j in range(work.shape[1]):
            if is_wanted(i, j):
                rest = subtract_product(work, work, work, (i, j), range(start, start + GAUSS_BLOCK))
                set_element(work, (i, j), rest)


def solve_in_place(work: Any) -> None:
    """The columns beyond the leading square are the right-hand sides."""
    if eliminate(work) == 0:
        raise np.linalg.LinAlgError("Singular matrix")
    for solved in range(0, len(work), GAUSS_BLOCK):
        substitute_back(work, len(work) - solved)


def substitute_back(work: Any, stop: Any) -> None:
    size, width = work.shape
    start = stop - GAUSS_BLOCK
    for done in range(min(GAUSS_BLOCK, size)):
        for j in range(size, width):
            if done < stop and stop <= size:
                i = stop - 1 - done
                rest = subtract_product(work, work, work, (i, j), range(i + 1, stop))
                set_element(work, (i, j), divided(rest, element(work, (i, i))))
    if start > 0:
        subtract_block(work, start, lambda i, j: i < start and j >= size and stop <= size)
