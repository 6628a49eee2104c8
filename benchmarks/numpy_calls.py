"""A call to each NumPy function that compiles, but for views and those that only see dtypes.

Each is an expression of the names that `arguments` gives.
"""

import linecache

import numpy as np

_UNARY = """abs negative square sign sqrt cbrt floor ceil rint trunc fix exp exp2 expm1
log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh degrees radians
isnan isinf isfinite signbit isposinf isreal logical_not conj angle frexp modf sinc nan_to_num
copy ascontiguousarray asfortranarray ravel zeros_like ones_like tril triu trace gradient nonzero
argwhere flatnonzero unique"""
_BINARY = """add subtract multiply divide floor_divide remainder fmod divmod power float_power hypot
arctan2 copysign nextafter heaviside logaddexp logaddexp2 minimum maximum fmin less equal
logical_and logical_xor isclose allclose array_equal vdot vecdot append union1d intersect1d
setdiff1d isin"""
_ALONG_AN_AXIS = """sum prod mean var std min max ptp any all count_nonzero argmin argmax cumsum
cumprod sort argsort median nansum nanprod nanmean nanvar nanstd nanmin nanmax nanargmin nanargmax
nancumsum nancumprod nanmedian linalg.norm"""
_OTHERS = """
np.reciprocal(a + 0.5)
np.arccosh(a + 1); np.ldexp(a, k); np.round(a, 2); np.clip(a, 0.2, 0.7); np.where(m, a, b)
np.polyval(few, a); a.astype(np.float32); a.astype(np.int64); a.flatten(); np.flip(a).copy()
np.rot90(a).copy(); np.gcd(k, k + 6); np.lcm(k, 6); k & 5; k << 3; np.bitwise_count(k); k // 7
k % 7; m & ~m[::-1]; np.maximum.accumulate(v); np.add.outer(row, column)
np.subtract.reduce(a); np.bitwise_or.reduce(k, 1)
np.full(a.shape, 2.5); np.arange(v.size); np.linspace(0, 1, v.size); np.logspace(0, 1, v.size)
np.eye(len(a)); np.tri(len(a)); np.hanning(v.size); np.vander(v, 4); np.indices(a.shape)
np.meshgrid(row, column); np.mgrid[: len(a), : len(a)]; np.diag(row); np.triu_indices(len(a))
np.bincount(i); np.bincount(i, v); np.histogram(a); np.histogram(a, 256, (0, 1))
np.histogram(v, edges); np.histogram(v, 20, weights=w); np.histogram2d(v, w, 30)
np.concatenate((a, b)); np.concatenate((a, b), 1); np.stack((a, b)); np.stack((a, b), -1)
np.hstack((v, w)); np.vstack((a, b)); np.dstack((a, b, a)); np.column_stack((v, w)); np.r_[v, w]
np.delete(v, 5); np.delete(a, 5, 0); np.delete(a, 5, 1); np.insert(v, 5, 1); np.insert(a, 5, 1, 1)
np.pad(a, 2); np.pad(a, 2, "edge"); np.pad(a, 9, "reflect"); np.pad(v, 50, "wrap")
np.repeat(v, 3); np.repeat(a, 2, 0); np.repeat(a, 2, 1); np.repeat(v, i & 3); np.tile(a, (2, 2))
np.tile(few, v.size); np.resize(a, 2 * a.size); np.roll(v, 7); np.roll(a, 3, 0); np.roll(a, 3, 1)
np.sort(k, None); np.argsort(i); np.sort(ordered); np.partition(v, 50); np.argpartition(v, 50)
np.partition(v, -10); np.argpartition(v, -10)
np.lexsort((v, i)); np.unique(k, return_counts=True); np.unique(v, return_inverse=True)
np.isin(k, few_indices); np.percentile(v, 90); np.percentile(v, (5, 25, 50, 75, 95))
np.quantile(a, 0.3, 0); np.nanpercentile(a, 75, 1); np.searchsorted(ordered, w)
np.searchsorted(edges, ordered); np.digitize(v, edges); np.interp(v, edges, edges)
np.interp(ordered, edges, edges); np.interp(ordered[::-1], edges, edges)
a @ b.T; a.T @ a; a @ row; column @ a; np.dot(v, w); np.outer(row, column); np.inner(a, b)
np.tensordot(a, b); np.einsum("ij,ij->j", a, b); np.einsum("ij,kj->ik", a, b, optimize=True)
np.kron(a, b[:2, :2]); np.kron(a[:4, :4], b); np.cross(points, points[::-1])
np.linalg.solve(system, column); np.linalg.inv(system); np.linalg.det(system / len(a))
np.linalg.cholesky(system); np.cov(a); np.corrcoef(v, w); np.average(a, 1, row)
a.reshape(len(a) // 2, 2, -1, 2).mean((1, 3)); a.reshape(len(a) // 4, 4, -1, 4).max((1, 3))
np.any(m); np.all(m); np.argmax(m); np.count_nonzero(m); np.sum(m, 0); np.any(a > b); (a + b).T
np.histogram(k, 256, (0, 256)); np.delete(v, few_indices); (a * b)[m]; np.isin(k * 10**9, i)
points.sum(0); points.sum(1); points.argmax(1); np.sort(points); np.median(points, 1)
np.diff(a); np.diff(v, 2); np.ediff1d(a); np.trapezoid(a); np.convolve(v, few)
np.convolve(v, row, "same"); np.correlate(v, row)
a[m]; a[a > 2]; v[i]; a[few_indices]; a[:, few_indices]; np.take(a, i); np.extract(m, a)
np.compress(m[0], a, 1); np.take_along_axis(a, k, 1); np.choose(k & 1, (a, b))
np.select((m, a > b), (a, b)); np.unravel_index(i, a.shape); np.ravel_multi_index((k, k), a.shape)
np.argmax(v > 0.5); np.argsort(ordered); a[np.argsort(a[:, 0], stable=True)]; a[m[:, 0]]
np.flatnonzero(v == v[5]); np.all(v[1:] >= v[:-1]); np.vstack((a, row)); a.T.copy()
np.put(out, i, v); np.putmask(out, m, a); np.copyto(out, a, where=m); np.fill_diagonal(out, 1)
np.put_along_axis(out, k, a, 1); np.maximum.at(out, (k, k), a); out.fill(3)
"""
CALLS = (
    *(f"np.{name}(a)" for name in _UNARY.split()),
    *(f"np.{name}(a, b)" for name in _BINARY.split()),
    *(f"np.{name}(a, axis={axis})" for name in _ALONG_AN_AXIS.split() for axis in (None, 0, 1)),
    *(call for line in _OTHERS.strip().splitlines() for call in line.split("; ")),
)


def arguments(shape, dtype, layout, seed):
    """Floats lie between 0 and 1, and integers between 1 and the most that is safe to add up."""
    rng = np.random.default_rng(seed)
    rows, columns = shape
    size, dtype = rows * columns, np.dtype(dtype)

    def numbers(*shape):
        if dtype.kind in "iu":
            return rng.integers(1, min(np.iinfo(dtype).max // 2, 2**20), shape, dtype)
        values = rng.uniform(0.001, 1, shape)
        return (values + 1j * rng.random(shape) if dtype.kind == "c" else values).astype(dtype)

    def laid_out(array):
        if layout == "strided":
            return np.repeat(array, 2, -1)[..., ::2]
        return np.asarray(array, order=layout)

    factor = rng.random((rows, rows))
    arrays = {
        **{name: numbers(rows, columns) for name in ("a", "b", "out")},
        **{name: numbers(size) for name in ("v", "w")},
        "m": rng.random(shape) < 0.5,
        "k": rng.integers(0, min(shape), shape),
        "i": rng.integers(0, size, size),
        "few_indices": rng.integers(0, min(shape), min(shape) // 4),
        "row": numbers(columns),
        "column": numbers(rows),
        "few": numbers(5),
        "points": numbers(size // 3, 3),
        "ordered": np.sort(numbers(size)),
        "edges": np.unique(numbers(50)),
        "system": (factor + factor.T + rows * np.eye(rows)).astype(np.result_type(dtype, "f4")),
    }
    return {name: laid_out(array) for name, array in arrays.items()}


def as_function(call):
    """A function of the names in the call. Its source is kept as a notebook keeps a cell's."""
    known = arguments((4, 4), float, "C", 0)
    names = [name for name in compile(call, "", "eval").co_names if name in known]
    source = f"def call({', '.join(names)}):\n    return {call}\n"
    file, scope = f"<{call}>.py", {"np": np}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), scope)
    return scope["call"], names
