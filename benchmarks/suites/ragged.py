"""Record files and `Ragged` arrays of many shapes and types, beside the best of the usual ways."""

import tempfile
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numba
import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import OURS, best_in_turns

# The number of records, and their mean length. Half of the shortest are empty.
SHAPES = ((300, 10), (400_000, 0.7), (200_000, 3), (100_000, 10), (10_000, 100), (40, 50_000))
REDUCED_DTYPES = ("f8", "f4", "i8", "i4", "u1", ">f4", "c16", "?")
LAYOUTS = (
    {"dtype": "f4", "prefix": "i8"},
    {"dtype": "u1", "prefix": "u4"},
    {"dtype": ">f8", "prefix": ">i4"},
    {"dtype": "f8", "prefix": "i4", "fortran": True},
)
_jit = partial(numba.njit, cache=True, error_model="numpy")


def _sums(values, offsets, start, is_mean, out):
    for n in numba.prange(len(out)):
        total = start
        for value in values[offsets[n] : offsets[n + 1]]:
            total += value
        out[n] = total * (1 / (offsets[n + 1] - offsets[n])) if is_mean else total
    return out


def _maxima(values, offsets, start, out):
    for n in numba.prange(len(out)):
        greatest = start
        for value in values[offsets[n] : offsets[n + 1]]:
            greatest = np.maximum(greatest, value)
        out[n] = greatest
    return out


@_jit
def _decoded(data, width, is_big, item_bytes, is_fortran):
    values, offsets = np.empty(len(data), np.uint8), np.empty(len(data) // width + 1, np.int64)
    offsets[0] = position = filled = count = 0
    while position < len(data):
        size = 0
        for n in range(4):
            size |= np.int64(data[position + (width - 1 - n if is_big else n)]) << 8 * n
        size *= 1 if is_fortran else item_bytes
        source, target = data[position + width :], values[filled:]
        for n in range(size):
            target[n] = source[n]
        position += size + width * (1 + is_fortran)
        filled, count = filled + size, count + 1
        offsets[count] = filled // item_bytes
    return values[:filled], offsets[: count + 1]


def _sample(rng, count, mean, dtype):
    offsets = np.r_[0, rng.poisson(mean, count).cumsum()]
    return hotloop.Ragged(rng.integers(0, 3, offsets[-1]).astype(dtype), offsets)


def _raced(case, dtype, options, ours, peers, same=np.testing.assert_allclose):
    """The first peer gives the right answer. Ours goes first, as the others' threads spin."""
    same(ours(), next(iter(peers.values()))())
    turns = 3 if options.quick else 9
    seconds = best_in_turns([ours], 2 * turns) + best_in_turns(list(peers.values()), turns)
    return Result(case, dtype, dict(zip((OURS, *peers), seconds, strict=True)))


def reductions(options):
    import awkward

    rng = np.random.default_rng(options.seed)
    jit = partial(_jit, fastmath={"reassoc"}, parallel=True)
    loops = jit(_sums), jit(_maxima)
    for dtype, (count, mean) in product(REDUCED_DTYPES, SHAPES):
        for name in ("sum", "mean", "max")[: 2 if dtype == "c16" else 3]:
            if options.case not in f"{(case := f'{name} {count} x {mean}')} {dtype}":
                continue
            records = _sample(rng, count, mean, dtype)
            ours = partial(getattr(records, name), 1, **({"initial": 0} if name == "max" else {}))
            peers = {
                "Numba": partial(_with_numba, *loops, name, records, ours().dtype),
                "reduceat": partial(_with_reduceat, name, records),
            }
            if records.dtype.isnative:
                peers["Awkward"] = partial(getattr(awkward, name), records.to_awkward(), axis=1)
            yield _raced(case, dtype, options, ours, peers, partial(_close, 1e-6))


def _close(tolerance, found, expected):
    np.testing.assert_allclose(found, expected, tolerance)


def _with_numba(sums, maxima, name, records, dtype):
    values = records.values.astype(records.dtype.type, copy=False)
    out, start = np.empty(len(records), dtype), dtype.type(0)
    if name == "max":
        return maxima(values, records.offsets, start, out)
    return sums(values, records.offsets, start, name == "mean", out)


def _with_reduceat(name, records):
    """Spared the work of mending what it gives for empty records."""
    starts = records.offsets[: records.offsets.searchsorted(records.size)]
    found = (np.maximum if name == "max" else np.add).reduceat(records.values, starts)
    return found / records.lengths[: len(found)].clip(1) if name == "mean" else found


def files(options):
    rng = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.bin")
        for layout, (count, mean) in product(LAYOUTS, SHAPES):
            records = _sample(rng, count, mean, layout["dtype"])
            hotloop.write_records(path, records, **layout)
            label = "Fortran" if "fortran" in layout else layout["prefix"]
            for name, (ours, peers) in _file_cases(path, records, layout).items():
                if options.case in (case := f"{name} {count} x {mean} {label}"):
                    yield _raced(case, layout["dtype"], options, ours, peers)


def _file_cases(path, records, layout):
    dtype, prefix = np.dtype(layout["dtype"]), np.dtype(layout["prefix"])
    is_fortran, new = "fortran" in layout, path.with_name("new.bin")

    def decode():
        framing = prefix.itemsize, not prefix.isnative, dtype.itemsize, is_fortran
        return _decoded(np.fromfile(path, np.uint8), *framing)[0].view(dtype)

    def read_each():
        if is_fortran:
            with FortranFile(path) as file:
                return [file.read_record(dtype) for _ in range(len(records))]
        with path.open("rb") as file:
            return [np.fromfile(file, dtype, np.fromfile(file, prefix, 1)[0]) for _ in arrays]

    def write_each():
        new.unlink(missing_ok=True)
        with new.open("wb") as file:
            for array in arrays:
                count = array.nbytes if is_fortran else len(array)
                marker = count.to_bytes(prefix.itemsize, "little" if prefix.isnative else "big")
                file.write(marker)
                file.write(array)
                if is_fortran:
                    file.write(marker)
        return new.stat().st_size

    def write():
        new.unlink(missing_ok=True)
        hotloop.write_records(new, arrays, **layout)
        return new.stat().st_size

    from scipy.io import FortranFile

    arrays = list(records[:20_000])
    readers = {"Numba": decode}
    if len(records) < 1000:
        readers["FortranFile" if is_fortran else "fromfile"] = read_each
    return {
        "read": (lambda: hotloop.read_records(path, **layout).values, readers),
        "batches": (
            lambda: sum(x.size for x in hotloop.read_batches(path, batch_bytes=1 << 20, **layout)),
            {"Numba": lambda: len(decode())},
        ),
        "write list": (write, {"file.write": write_each}),
    }


def access(options):
    rng = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        for (count, mean), mmap in product(SHAPES, (False, True)):
            whole, path = _sample(rng, count, mean, "f8"), Path(folder, "records.bin")
            hotloop.write_records(path, whole)
            records = hotloop.read_records(path, mmap=mmap)
            for name, (ours, peers) in _access_cases(rng, records, whole, path).items():
                if options.case in (case := f"{name} {count} x {mean}{' mapped' * mmap}"):
                    yield _raced(case, "f8", options, ours, peers)


def _spreads(records):
    out = np.zeros(len(records))
    for n, record in enumerate(records):
        if len(record):
            out[n] = record.max() - record.min()
    return out


@_jit
def _numba_spreads(values, offsets):
    out = np.zeros(len(offsets) - 1)
    for n in range(len(out)):
        record = values[offsets[n] : offsets[n + 1]]
        if len(record):
            out[n] = record.max() - record.min()
    return out


@_jit(fastmath={"reassoc"})
def _total_in_file(data):
    position, total = 0, 0.0
    while position < len(data):
        stop = position + 4 + 8 * data[position : position + 4].view(np.int32)[0]
        total, position = total + data[position + 4 : stop].view(np.float64).sum(), stop
    return total


def _access_cases(rng, records, whole, path):
    """Awkward has the values in memory, even where ours are in the file."""
    import awkward

    values, offsets, jagged = whole.values, whole.offsets, whole.to_awkward()
    first, half = records[:20_000], len(records) // 2
    mask, order = rng.random(len(records)) < 0.5, rng.permutation(len(records))

    data = np.asarray(np.memmap(path, mode="r"))

    def sliced():
        return sum(len(values[a:b]) for a, b in pairwise(offsets[:20_001].tolist()))

    def sliced_in_file():
        starts = 8 * offsets[:20_001] + 4 * np.arange(len(first) + 1)
        return sum(len(data[a + 4 : b].view(np.float64)) for a, b in pairwise(starts.tolist()))

    def packed(key):
        return awkward.to_packed(jagged[key]).layout.content.data

    loop, total = {"NumPy": sliced}, {"NumPy": values.sum}
    if records.is_mapped:
        loop, total = {"NumPy": sliced_in_file}, {"Numba": partial(_total_in_file, data)}
    return {
        "iterate": (lambda: sum(len(record) for record in first), loop),
        "index": (lambda: records[half], {"Awkward": lambda: jagged[half].to_numpy()}),
        "slice": (lambda: len(records[half:]), {"Awkward": lambda: len(jagged[half:])}),
        "mask": (lambda: records[mask].values, {"Awkward": partial(packed, mask)}),
        "shuffle": (lambda: records[order].values, {"Awkward": partial(packed, order)}),
        "total": (records.sum, total),
        "kernel": (
            partial(hotloop.kernel(_spreads), records),
            {"Numba": partial(_numba_spreads, values, offsets)},
        ),
    }
