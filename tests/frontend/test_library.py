"""NumPy's functions against NumPy, on a 4x6 matrix `a` and a vector `v` of six."""

import warnings

import numpy as np
import pytest
from differential import agree, sample

EXACT = [
    # Masks and index arrays
    lambda a, v: (a[a > 0], (a * 2)[a < 0], a[:, v > 0], a[a[:, 0] > 0], v[v != v], a.T[v > 0, 1:]),
    lambda a, v: (a[[0, -1]], a[:, [2, 2]], a[[0, 1], [1, 2]], a[[[0], [1]], [1, 2]], a[1, [0, 3]]),
    lambda a, v: (a[None, [1, 0], ..., [2, 3]], a[None, [1, 0], [2, 3]], a[[], 1:], v[np.array(2)]),
    lambda a, v: (a.reshape(2, 2, -1)[[0, 1], :, 2], a.reshape(2, 2, -1)[:, 1, [[0], [5]]]),
    lambda a, v: (a[np.ix_([0, 2], v > 0)], a[np.nonzero(a)], v[np.abs(a).astype("u1") % 6]),
    lambda a, v: (np.nonzero(a), np.flatnonzero(a > 1), np.where(v), np.argwhere(a), v.nonzero()),
    lambda a, v: (np.take(a, [1, -1]), a.take([[0, 7]], 1, mode="wrap"), v.take(9, mode="clip")),
    lambda a, v: (np.compress(v > 0, a, 1), np.extract(a > 0, a), np.count_nonzero(a, 0)),
    lambda a, v: (np.select([a > 3, v < 0], [a, v], 2), np.count_nonzero(v)),
    lambda a, v: (np.take_along_axis(a, np.argsort(a, 0, "stable"), 0), a.flat[-2], a.T.flat[1:9]),
    lambda a, v: (np.unravel_index([1, 7], a.shape), np.ravel_multi_index(([1, 2], 3), a.shape)),
    # Joining and repeating
    lambda a, v: (
        np.concatenate((a, v[None] * 0.5)),
        np.concatenate([a, v], None),
        np.append(v, 1),
    ),
    lambda a, v: (
        np.stack((v, v * 2), -1),
        np.vstack((a, v)),
        np.hstack((a, a)),
        np.hstack((v, 1)),
    ),
    lambda a, v: (np.dstack((a, a)), np.column_stack((v, a.T)), np.atleast_3d(v), np.atleast_2d(v)),
    lambda a, v: (np.repeat(a, 2), a.repeat(3, 0), np.repeat(a, [0, 1, 2, 0, 3, 1], axis=1)),
    lambda a, v: (np.tile(v, 2), np.tile(a, (2, 1, 2)), np.tile(a, 0), np.resize(v, (3, 5))),
    lambda a, v: (np.roll(a, 7), np.roll(a, -1, 1), np.roll(a, (1, 9), (0, 1)), np.roll(v, len(a))),
    lambda a, v: (np.pad(a, 1), np.pad(a, ((0, 1), (2, 3)), constant_values=((1, 2), (3, 4)))),
    lambda a, v: (np.pad(a, (2, 9), "reflect"), np.pad(v, 14, "symmetric"), np.pad(v, 7, "wrap")),
    lambda a, v: (np.pad(a, 2, "edge"), np.delete(a, 1, 0), np.delete(v, [0, -1])),
    lambda a, v: (tuple(np.split(a, 2)), tuple(np.array_split(v, 4)), tuple(np.split(v, [1, 9]))),
    lambda a, v: (np.flipud(a), np.fliplr(a), np.rot90(a), np.rot90(a, len(a) - 1), a.mT),
    lambda a, v: (np.asfortranarray(a), np.lib.stride_tricks.sliding_window_view(a, 3, 1).sum(2)),
    # Matrices and grids
    lambda a, v: (np.triu(a), np.tril(a, -1), np.triu(v, len(a) - 2), np.tri(3, len(v), 1)),
    lambda a, v: (np.diag(v), np.diag(v, -2), np.diag(a, 3), a.diagonal(-9), np.diagflat(a, 1)),
    lambda a, v: (np.trace(a), a.trace(-1), np.triu_indices(len(a), 1), np.tril_indices(3, 0, 4)),
    lambda a, v: (np.mgrid[0 : len(a), 1:8:3], np.mgrid[-1:1:5j, 0:1:0.3], np.mgrid[: len(v)]),
    lambda a, v: (np.ogrid[0:3, 0:1:4j], np.mgrid[0:1:7j], np.indices(a.shape), np.diag_indices(3)),
    lambda a, v: (np.meshgrid(v, a[:, 0]), np.meshgrid(v, v, v[:2], indexing="ij", sparse=True)),
    # Reductions
    lambda a, v: (a.argmin(), np.argmax(a, 0), a.argmax(1, keepdims=True), np.argmin(v * v)),
    lambda a, v: (np.cumsum(a), a.cumsum(0), np.cumprod(a, 1), np.cumsum(v, dtype=np.complex64)),
    lambda a, v: (np.add.outer(a, v), np.maximum.reduce(a), np.minimum.accumulate(a, 1)),
    lambda a, v: (np.add.reduce(a, None), np.subtract.reduce(a, 1), np.logical_or.reduce(a > 7)),
    lambda a, v: (np.bitwise_and.reduce(a.real > 0), np.bitwise_xor.accumulate(v.real > 0)),
    lambda a, v: (a.max(initial=3), a.sum(1, where=v > 0), a.min(0, initial=5, where=a > 0)),
    lambda a, v: (np.nansum(a), np.nanprod(a, 0), np.nanmean(a, 1), np.nancumsum(v)),
    lambda a, v: (np.nanmin(a), np.nanmax(a, 0), np.nanargmax(a), np.nanargmin(v), np.ptp(a, 1)),
    lambda a, v: (np.average(a, 0), np.average(a, 1, np.arange(len(v))), np.nancumprod(a, 0)),
    # Order
    lambda a, v: (np.sort(a), np.sort(a, None), np.argsort(a, 0, "stable"), np.lexsort((v, v > 0))),
    lambda a, v: (np.unique(a), np.unique(a, True, True, True), np.unique(v, return_counts=True)),
    lambda a, v: (np.isin(a, v), np.isin(v, [1, 2], invert=True), np.setdiff1d(a, v)),
    lambda a, v: (np.union1d(a, v), np.intersect1d(a, v)),
    lambda a, v: (np.searchsorted(np.sort(v), a), np.sort(v).searchsorted(2.5, side="right")),
    lambda a, v: (np.digitize(a, [-3, 0, 4]), np.digitize(a, [4, 0, -3], right=True)),
    lambda a, v: (np.median(a), np.median(a, 0, keepdims=True), np.nanmedian(a[:, 1:], axis=1)),
    lambda a, v: (np.quantile(a, 0.3), np.percentile(a, [0, 25, 99, 100], 1), np.quantile(v, 1)),
    lambda a, v: (np.nanpercentile(a, 40), np.quantile(a, [0.2, 0.5], 0, method="nearest")),
    lambda a, v: (np.quantile(v, 0.3, method="midpoint"), np.quantile(v, 0.3, method="higher")),
    lambda a, v: (np.histogram(a), np.histogram(a, 7, (-3, 4), weights=a * a)),
    lambda a, v: (np.histogram(a, [-4, 0, 0, 1, 5]), np.histogram(v, len(a) + 1, density=True)),
    lambda a, v: (np.bincount(v > 0), np.bincount(np.arange(len(v)) % 3, v.real, minlength=5)),
    # Samples
    lambda a, v: (np.diff(a), np.diff(a, 2, 0), np.diff(v, prepend=0, append=v), np.ediff1d(a)),
    lambda a, v: (np.gradient(a), np.gradient(v, 2), np.trapezoid(a, v), np.trapezoid(a, axis=0)),
    lambda a, v: (np.interp(a, [-5, 0, 1, 3, 7, 8], v), np.interp(2.5, [0, 7], [1, 2], 0, 9)),
    lambda a, v: (
        np.convolve(v, a[:, 0]),
        np.convolve(v[:2], v, "same"),
        np.convolve(v, v, "valid"),
    ),
    lambda a, v: (np.correlate(v, v[:3]), np.correlate(v[:4], v, "same"), np.polyval(v[:3], a)),
    # Products
    lambda a, v: (np.einsum("ij,kj", a, a), np.einsum("ij,j->i", a, v), np.einsum("i,i", v, v)),
    lambda a, v: (np.einsum("ij->ji", a), np.einsum("ii->i", a[:, :4]), np.einsum("ii", a[:, :4])),
    lambda a, v: (np.einsum("...j,j->...", a, v), np.einsum("ij,ij->j", a, v[None])),
    lambda a, v: (np.einsum("ij,kj,kl,l->i", a, a, a, v), np.einsum("i,jk->kij", v, a)),
    lambda a, v: (np.inner(a, a), np.vdot(a, a), np.kron(a, v), np.cross(a[:, :3], v[3:])),
    lambda a, v: (np.tensordot(a, a), np.tensordot(a, a, (0, 0)), np.tensordot(a, v, 1)),
    lambda a, v: (np.vecdot(a, v), np.vecdot(a, a, axis=0), np.vander(v, 4), np.vander(v, 3, True)),
    # Others
    lambda a, v: (
        np.choose(v > 0, (a, 1)),
        np.choose([0, 3, 1, 1, 2, 0], a),
        a.compress([1, 0], 0),
    ),
    lambda a, v: (np.insert(v, -1, [1, 2]), np.insert(a, 1, 7, 1), np.r_[v, 1, 2:5, [3, 4]]),
    lambda a, v: (tuple(np.hsplit(a, 3)), tuple(np.vsplit(a, [1])), np.broadcast_arrays(a, v, 1)),
    lambda a, v: (np.partition(v, 2)[2], v[v.argpartition(-1)[-1]], np.iscomplex(a), np.isreal(v)),
    lambda a, v: (np.fromfunction(lambda i, j: i * 2 + j, a.shape), np.fix(a / 4)),
    lambda a, v: (np.histogram2d(v, v[::-1], 3), np.histogram2d(v, v, (2, [0, 1, 5]), weights=v)),
    lambda a, v: (np.histogram2d(v, v * v, (3, 7), ((-5, 5), (0, 50))), np.arange(len(a))),
    lambda a, v: (a.flags.c_contiguous, a[:1].flags.f_contiguous, a.mean(1, where=v > 0)),
    # Tests
    lambda a, v: (np.isclose(a, v), np.isclose(v, 2, atol=1), np.allclose(a, a, equal_nan=True)),
    lambda a, v: (np.array_equal(a, a), np.array_equal(a, v), np.array_equal(v, v[1:])),
    lambda a, v: (np.nan_to_num(a.real, posinf=5), np.isposinf(v.real), np.iscomplexobj(a)),
]

ROUNDED = [
    lambda a, v: (np.hanning(len(a)) + 1, np.hamming(len(v)), np.hamming(1), np.sinc(v / 99)),
    lambda a, v: (a.var(), np.std(a, 0), np.var(a, 1, ddof=1, keepdims=True), v.std(ddof=7)),
    lambda a, v: (np.nanvar(a), np.nanstd(a, 1, ddof=1), np.logspace(0, 1, len(v))),
    lambda a, v: (np.linalg.norm(a), np.linalg.norm(a, axis=1), np.linalg.norm(v, 3)),
    lambda a, v: (np.linalg.norm(a, 1), np.linalg.norm(a, np.inf, 0), np.linalg.norm(v, 0)),
]

RAISING = [
    lambda a, v: a[v > 0],
    lambda a, v: a[a.T > 0],
    lambda a, v: a[[0, 4]],
    lambda a, v: a[[0, 1], [0, 1, 2]],
    lambda a, v: a[v],
    lambda a, v: (2 * v[[0, 9]])[0],
    lambda a, v: len(v[[9]]),
    lambda a, v: v[a > 0],
    lambda a, v: np.concatenate((a, a.T)),
    lambda a, v: np.stack((v, v[1:])),
    lambda a, v: np.repeat(v, -1),
    lambda a, v: np.repeat(v, [1, 2]),
    lambda a, v: np.pad(v, -1),
    lambda a, v: np.argmax(a[:0]),
    lambda a, v: np.nanargmax(v * np.nan),
    lambda a, v: np.percentile(v, 101),
    lambda a, v: np.bincount(np.arange(-1, 3)),
    lambda a, v: np.histogram(v / 0),
    lambda a, v: np.einsum("ij,ij", a, a.T),
    lambda a, v: np.einsum("ij->k", a),
    lambda a, v: np.average(v, weights=v * 0),
    lambda a, v: np.linalg.inv(a),
    lambda a, v: np.linalg.inv(np.outer(v, v) * 0),
    lambda a, v: np.linalg.cholesky(-np.eye(3)),
    lambda a, v: np.diag(a).fill(0),
]


def masked(a, v):
    a[a > 5] = 1
    a[a[::-1] > 2] = v[0]
    v[v > 0] = v[v > 0] * 2
    a[a < 0] += 3
    a[:, v > 0] = a[:, :1]


def under_one_mask(a, v):
    mask = a > 0
    a[mask] = np.maximum(a[::-1][mask] * v[0], -abs(a[mask])) + 1
    a[a < 0] = a[a < 0] ** 2
    a[~mask] -= a[:, ::-1][~mask]
    a[mask] = a[mask][::-1] + a[mask].sum()
    mask[mask] = ~mask[::-1][mask]
    v[v > 1] /= 2
    return mask


def scattered(a, v):
    v[[0, 0, 1]] += v[[2, 1, 0]]
    v[np.arange(len(v))[::-1]] = v
    a[[0, 2], 1:] = v[1:]
    a[[[0], [1]], [1, 1, 2]] = a[[[1], [0]], [0, 1, 2]]
    np.add.at(a, ([0, 0, 3], 2), v[[0, 1, 2]])


def through_functions(a, v):
    np.put(a.T, [0, -1, 5], v[:2])
    np.putmask(a, a > 6, v)
    np.copyto(a, v, where=a < -5)
    np.fill_diagonal(a, v[:3])
    np.multiply(a[::-1], v, out=a, where=v > 0)
    a.T.flat[7] = 1
    a[1:, ::-1].sort(0)


def with_out(a, v):
    np.cumsum(v[::-1], out=v)
    np.take(a, [1, 0], 0, out=a[:2])
    np.einsum("ij,j->j", a, v, out=a[3])
    np.concatenate((v[3:], v[:3]), out=v)


def walked(a, v):
    total = np.int64(0)
    for value in a.T.flat:
        total = total * 2 + (value > 0)
    for (i, j), value in np.ndenumerate(a):
        a[i, j] = value * (i < j)
    return total


WRITING = [masked, under_one_mask, scattered, through_functions, with_out, walked]


class Strided:
    """Each copy of this is the array with gaps, and backwards, in memory."""

    def __init__(self, values):
        self.values = values

    def __deepcopy__(self, memo):
        padded = np.zeros([2 * size for size in self.values.shape], self.values.dtype)
        view = padded[(slice(None, None, -2),) * padded.ndim]
        view[...] = self.values
        return view


def operands(dtype="f8"):
    return sample((4, 6), dtype), sample(6, dtype, 1)


def not_finite():
    a, v = operands()
    a[0, 1] = a[2, 3] = a[3, 3] = v[4] = np.nan
    a[1, 0], a[3, 5] = np.inf, -np.inf
    return a, v


OTHER_INPUTS = {
    "nan": not_finite,
    "empty": lambda: (np.zeros((0, 6)), sample(6)),
    "strided f4": lambda: tuple(map(Strided, operands("f4"))),
    "no columns": lambda: (np.zeros((4, 0)), np.zeros(0)),
    "transposed i4": lambda: tuple(map(np.asfortranarray, operands("i4"))),
    "u1": lambda: operands("u1"),
}


def error_of(function, *args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            function(*args)
        except Exception as error:
            return error
    return None


@pytest.mark.parametrize("number", range(len(CASES := EXACT + WRITING + ROUNDED)))
def test_agrees_with_numpy(number):
    function = CASES[number]
    ulps = 8 * (function in ROUNDED)
    assert error_of(function, *operands()) is None
    others = list(OTHER_INPUTS.values())
    # Each function meets a third of the other inputs, which keeps the suite quick.
    for make in (operands, *others[number % 3 :: 3]):
        agree(function, *make(), ulps=ulps)


@pytest.mark.parametrize("function", RAISING)
def test_raises_as_numpy_does(function):
    assert error_of(function, *operands()) is not None
    agree(function, *operands())
