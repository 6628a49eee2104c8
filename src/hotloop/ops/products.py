"""`gemm`, and `pack` for an operand that is used again."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hotloop.hints import has_dot, split_last, unshared
from hotloop.kernel import kernel

# The widest register tile of any machine, and a whole number of the narrower ones.
PANEL_BYTES = 256
FLIPPED_COLUMNS = 32  # the fewest that repay summing the rows of `a`
_NOT_PACKED = "gemm: b is a tuple, but not one that pack() made"


class Packed(NamedTuple):
    """A K by N matrix, or a stack of them, cut into runs of columns that are each contiguous."""

    panels: Any  # (..., panel, K, column)
    rest: Any  # (..., K, column): those that fill no panel


@kernel
def gemm(a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0) -> Any:
    """Sets `c` to `alpha * (a @ b) + beta * c`, and returns it.

    Batch axes broadcast, any strides will do, and `c` may overlap `a` or `b`. With `beta` zero the
    old `c` is not read. Integers narrower than 32 bits are multiplied and summed as int32. `b` may
    come from `pack`. With Dask arrays the result is a Dask array.
    """
    return _gemm(a, b, c, alpha, beta)


def _gemm_on_dask(a: Any, b: Any, c: Any = None, *, alpha: Any = 1, beta: Any = 0) -> Any:
    from hotloop.dask.products import chunked_product

    return chunked_product(gemm, _product_shape, a, b, c, alpha, beta)


gemm._on_dask = _gemm_on_dask


@kernel
def pack(b: Any) -> Packed:
    """A copy of `b`, laid out so that `gemm(a, packed)` reads it in order."""
    if isinstance(b, tuple):
        raise TypeError("pack: b is a tuple, and may be packed already; expected an array")
    if np.ndim(b) < 2:
        raise ValueError(f"pack: b has shape {np.shape(b)}; expected (..., K, N)")
    panels, rest = in_panels(b, b.dtype)
    return Packed(panels.copy(), rest.copy())


def in_panels(matrix: Any, dtype: Any) -> Any:
    """Views of `matrix` that match the parts of a `Packed` of that dtype."""
    width = _panel_width(dtype)
    count = matrix.shape[-1] // width
    return np.swapaxes(split_last(matrix, count, width), -3, -2), matrix[..., count * width :]


def _panel_width(dtype: Any) -> Any:
    return PANEL_BYTES // _sum_type(dtype, dtype).itemsize


def _gemm(a: Any, b: Any, c: Any, alpha: Any, beta: Any) -> Any:
    if isinstance(a, tuple):
        raise TypeError("gemm: a is a tuple; expected an array, since only b can be packed")
    is_packed = isinstance(b, tuple)
    b_dtype, b_shape = _described(b)
    shape = _product_shape(np.shape(a), b_shape)
    if a.dtype.kind == "b" or b_dtype.kind == "b":
        raise TypeError(f"gemm: a is {a.dtype} and b is {b_dtype}; expected numbers")
    if np.ndim(alpha) or np.ndim(beta):
        shapes = np.shape(alpha), np.shape(beta)
        raise ValueError(f"gemm: alpha and beta have shapes {shapes}; expected single numbers")
    dtype = np.result_type(_sum_type(a.dtype, b_dtype), alpha)
    if c is None:
        if beta != 0:
            raise ValueError(f"gemm: beta is {beta}, but there is no c for it to scale")
        c, beta = np.empty(shape, dtype), 0
    elif np.shape(c) != shape:
        raise ValueError(
            f"gemm: c has shape {np.shape(c)}; expected {shape} for a of {a.shape} "
            f"and b of {b_shape}"
        )
    elif not np.can_cast(np.result_type(dtype, beta), c.dtype, "same_kind"):
        wanted = np.result_type(dtype, beta)
        raise TypeError(f"gemm: c is {c.dtype}, which cannot hold a result of {wanted}")

    left, target = unshared(a, c), c
    if is_packed:
        right = Packed(unshared(b[0], c), unshared(b[1], c))
    elif b.ndim == 1:
        right, target = unshared(b, c)[:, None], target[..., None]
    else:
        right = unshared(b, c)
    if a.ndim == 1:
        left, target = left[None], target[..., None, :]

    if beta != 0:
        multiply(left, right, target, lambda total, old: alpha * total + beta * old)
    elif alpha != 1:
        multiply(left, right, target, lambda total, old: alpha * total)
    else:
        multiply(left, right, target, replace)
    return c


def replace(total: Any, old: Any) -> Any:
    return total


def multiply(a: Any, b: Any, c: Any, finish: Callable[[Any, Any], Any]) -> None:
    """`c = finish(a @ b, c)`, element by element, for arrays that are trusted to fit."""
    if isinstance(b, tuple):
        b_panels, b_rest = b
        panels, rest = in_panels(c, b_rest.dtype)
        if panels.shape[-3]:
            multiply(a[..., None, :, :], b_panels, panels, finish)
        if rest.shape[-1]:
            multiply(a, b_rest, rest, finish)
    elif c.ndim > 2:
        for n in range(c.shape[0]):
            multiply(_member(a, n, c), _member(b, n, c), c[n], finish)
    elif _suits_a_flip(a.dtype, b.dtype) and c.shape[1] >= FLIPPED_COLUMNS:
        _multiply_flipped(a, b, c, finish)
    else:
        dtype = _sum_type(a.dtype, b.dtype)
        dot = _complex_dot if a.dtype.kind == b.dtype.kind == "c" else _dot
        for i in range(c.shape[0]):
            for j in range(c.shape[1]):
                c[i, j] = finish(dot(a, b, i, j, dtype.type), c[i, j])


def _suits_a_flip(first: Any, second: Any) -> Any:
    """Whether both are bytes of one sign, and the dot instruction wants one of each."""
    return has_dot("dot_u8_i8") and first == second and first.itemsize == 1


def _multiply_flipped(a: Any, b: Any, c: Any, finish: Callable[[Any, Any], Any]) -> None:
    """Flipping a byte's top bit gives it the other sign and moves it by 128, which each sum starts
    by making up for."""
    other, gain = (np.uint8, 128) if b.dtype.kind == "i" else (np.int8, -128)
    starts = a.sum(1, np.int32) * np.int32(-gain)
    flipped = b.view(other)
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            total = starts[i]
            for k in range(a.shape[1]):
                total += np.int32(a[i, k]) * np.int32(flipped[k, j] ^ other(gain))
            c[i, j] = finish(total, c[i, j])


def _dot(a: Any, b: Any, i: int, j: int, number: Any) -> Any:
    total = number(0)
    for k in range(a.shape[1]):
        total += number(a[i, k]) * number(b[k, j])
    return total


def _complex_dot(a: Any, b: Any, i: int, j: int, number: Any) -> Any:
    """As four real sums, so that every multiply can be fused."""
    reals = imaginaries = real_imaginary = imaginary_real = number(0).real
    for k in range(a.shape[1]):
        left, right = number(a[i, k]), number(b[k, j])
        reals += left.real * right.real
        imaginaries += left.imag * right.imag
        real_imaginary += left.real * right.imag
        imaginary_real += left.imag * right.real
    return number(complex(reals - imaginaries, real_imaginary + imaginary_real))


def _member(stack: Any, n: Any, whole: Any) -> Any:
    """What `stack` holds for `whole[n]` when broadcast."""
    return stack if stack.ndim < whole.ndim else stack[n * int(stack.shape[0] != 1)]


def _sum_type(first: Any, second: Any) -> Any:
    dtype = np.promote_types(first, second)
    return np.dtype(np.int32) if dtype.itemsize < 4 else dtype


def _described(b: Any) -> Any:
    if not isinstance(b, tuple):
        return np.asarray(b).dtype, np.shape(b)
    if len(b) != 2 or np.ndim(b[1]) < 2 or np.ndim(b[0]) != np.ndim(b[1]) + 1:
        raise ValueError(_NOT_PACKED)
    panels, rest = b
    width = _panel_width(rest.dtype)
    if panels.shape[-2:] != (rest.shape[-2], width) or rest.shape[-1] >= width:
        raise ValueError(_NOT_PACKED)
    return rest.dtype, (*rest.shape[:-1], panels.shape[-3] * panels.shape[-1] + rest.shape[-1])


def _product_shape(a: Any, b: Any) -> Any:
    if len(a) == 0 or len(b) == 0:
        raise ValueError(f"gemm: a has shape {a} and b has {b}; expected at least one axis each")
    if a[-1] != b[-2 if len(b) > 1 else 0]:
        raise ValueError(
            f"gemm: a has shape {a} and b has {b}; expected (..., M, K) and (..., K, N)"
        )
    for one, other in list(zip(a[:-2][::-1], b[:-2][::-1], strict=False)):
        if one != other and one != 1 and other != 1:
            raise ValueError(f"gemm: a has shape {a} and b has {b}; batches must broadcast")
    columns = b[-1:] if len(b) > 1 else ()
    return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *columns)
