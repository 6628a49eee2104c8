import os
import pickle

import awkward
import numpy as np
import pyarrow
import pytest
from record_files import assert_same, sample

import hotloop
from hotloop import Ragged, RecordError, read_records, write_records
from hotloop.records import reductions


@pytest.fixture
def stored(path, mmap):
    def store(records):
        write_records(path, records)
        return read_records(path, records[0].dtype, mmap=mmap)

    return store


def test_indexing(stored, mmap):
    records = sample(50, mean=2)
    ragged = stored(records)
    assert ragged[-1].tolist() == ragged[np.int8(49)].tolist() == records[-1].tolist()
    for key in (slice(3, 9), slice(9, 3), slice(-5, None), slice(50, 99), slice(None, None, -3)):
        assert_same(ragged[key], records[key])
        assert ragged[key].sum() == pytest.approx(sum(x.sum() for x in records[key]))
    assert_same(ragged[5:20][2:4], records[7:9])
    assert_same(ragged[[4, -1, 4]], [records[4], records[-1], records[4]])
    assert_same(ragged[ragged.lengths > 2], [x for x in records if len(x) > 2])
    assert_same(pickle.loads(pickle.dumps(ragged)), records)
    for key in (50, -51, [50], [True], [0.5]):
        with pytest.raises(IndexError):
            ragged[key]
    assert ragged.is_mapped == ragged[1:5].is_mapped == mmap
    assert ragged.values is ragged.values
    assert ragged.values.flags.writeable != mmap
    assert_same(ragged, records)


@pytest.mark.parametrize("offsets", [[], [1, 3], [0, 2], [0, 2, 1, 3], [0.0, 3.0], [[0, 3]]])
def test_refuses_bad_offsets(offsets):
    with pytest.raises(ValueError, match="offsets"):
        Ragged(np.ones(3), offsets)


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        ("f8", "sum mean min max"),
        (">i2", "sum mean max"),
        ("u1", "mean"),
        ("c8", "sum mean min"),
        ("?", "sum mean min max"),
        ("f2", "sum mean min"),
    ],
)
def test_reductions_match_numpy(stored, monkeypatch, dtype, names):
    monkeypatch.setattr(reductions, "BLOCK_BYTES", 100)
    values = np.concatenate(sample(dtype=dtype)).astype(dtype)
    records = [values[n : 2 * n] for n in range(1, 25)] + [values[:n] for n in (32, 33, 64, 65)]
    ragged = stored(records)
    for name in names.split():
        function = getattr(np, name)
        expected = np.array([function(record) for record in records])
        whole = function(np.concatenate(records))
        rounding = 4 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
        for found, wanted in ((function(ragged, axis=1), expected), (function(ragged), whole)):
            np.testing.assert_allclose(found, wanted, rounding, strict=True)


def test_reductions_of_nothing_and_of_nan(stored):
    ragged = stored([np.array(x) for x in ([1.0, np.nan], [], [2.0, 4.0], [np.inf], [9.0] * 16)])
    np.testing.assert_equal(ragged.mean(axis=1), [np.nan, np.nan, 3, np.inf, 9])
    np.testing.assert_equal(ragged.min(axis=1, initial=5), [np.nan, 5, 2, 5, 5])
    with pytest.raises(ValueError, match="record 1 is empty"):
        ragged.max(axis=1)
    with pytest.raises(ValueError, match="no values"):
        ragged[1:2].max()
    with pytest.raises(ValueError, match="axis"):
        ragged.sum(axis=0)


@pytest.mark.parametrize("edge", ["start", "end"])
def test_stays_within_its_values(path, guarded, edge):
    records = sample(40, mean=5)
    packed = Ragged.from_arrays(records)
    ragged = Ragged(guarded(packed.values, edge), packed.offsets)
    np.testing.assert_allclose(ragged.sum(axis=1), [record.sum() for record in records])
    assert_same(ragged[::-1], records[::-1])
    write_records(path, ragged)
    assert_same(read_records(path), records)


@pytest.mark.parametrize("offset", [-1, 9, 2**61, 2**63 - 1, -(2**63)])
def test_offsets_that_were_forced_to_change_are_not_trusted(guarded, offset):
    ragged = Ragged(guarded(np.ones(8)), [0, 4, 8])
    ragged.offsets.setflags(write=True)
    ragged.offsets[1] = offset
    with pytest.raises(ValueError, match="no longer fit"):
        ragged.sum(axis=1)


def test_sums_on_threads(stored, four_threads):
    lengths = np.random.default_rng(0).poisson(3, 60_000)
    ragged = stored(Ragged(np.ones(lengths.sum()), np.r_[0, lengths.cumsum()]))
    assert np.array_equal(ragged.sum(axis=1), lengths)
    assert ragged.sum() == lengths.sum()


def test_one_flag_anywhere_in_a_long_record(stored):
    flags = np.eye(700, 699, dtype=bool)
    assert stored(list(flags)).max(axis=1).tolist() == [True] * 699 + [False]
    assert stored(list(~flags)).min(axis=1).tolist() == [False] * 699 + [True]


def test_any_byte_but_zero_is_true(path, mmap):
    write_records(path, [np.array([2, 0, 255, 128] * n, "u1") for n in (1, 50)])
    flags = read_records(path, "?", mmap=mmap)
    assert flags.sum(axis=1).tolist() == [3, 150]
    assert flags.max(axis=1).view("u1").all()


def test_from_arrays_takes_lists_and_names_a_bad_record():
    for arrays in ([[1], [], [2.5, 3]], [np.ones(1, "i2"), np.ones(0), np.ones(2, "f4")]):
        ragged = Ragged.from_arrays(arrays)
        assert ragged.dtype == np.concatenate(arrays[::2]).dtype
        assert [list(record) for record in ragged] == list(map(list, arrays))
    assert Ragged.from_arrays([np.ones(2, ">i2")] * 2).dtype == ">i2"
    for arrays in ([[1], [[2]]], [np.ones(1), np.ones((0, 2))], [np.ones(1), np.array(1.0)]):
        with pytest.raises(ValueError, match="record 1 has shape"):
            Ragged.from_arrays(arrays)


@hotloop.kernel
def summarise(r, last):
    out = np.zeros(len(r))
    for i, record in enumerate(r):
        for x in record:
            out[i] += x
    return out, r[last].copy(), r.offsets[-1], r.lengths, bool(r)


@hotloop.kernel
def by_offsets(first, second):
    return first.values[first.offsets[1] : first.offsets[2]].sum() + second[0][0]


@pytest.mark.parametrize("dtype", ["f8", ">c8"])
def test_passes_into_kernels(stored, mmap, dtype):
    records = sample(30, dtype)
    ragged = stored(records)
    function = summarise if dtype == "f8" else hotloop.kernel(lambda r, n: (0, r[n], r.offsets[-1]))
    for part, expected in ((ragged, records), (ragged[4:9], records[4:9])):
        out, last, size, *rest = function(part, -1)
        assert (last.tolist(), size) == (expected[-1].tolist(), sum(map(len, expected)))
        if rest:
            np.testing.assert_allclose(out, [record.sum() for record in expected])
            assert (rest[0].tolist(), rest[1]) == (list(map(len, expected)), True)
    with pytest.raises(IndexError):
        function(ragged, 30)
    assert ragged.is_mapped == mmap


def test_values_in_a_kernel_copy_only_that_file(stored, mmap):
    records = sample(5)
    for _ in range(2):
        first, second = stored(records), stored(records)
        assert by_offsets(first, second) == pytest.approx(records[1].sum() + records[0][0])
        assert (first.is_mapped, second.is_mapped) == (False, mmap)


def test_kernels_write_in_memory_only(stored, mmap):
    ragged = stored(sample(5))

    @hotloop.kernel
    def double():
        for record in ragged:
            record *= 2

    if mmap:
        with pytest.raises(ValueError, match="read-only"):
            double()
    else:
        assert double.check().ok
        double()
    assert_same(ragged, [record * (1 if mmap else 2) for record in sample(5)])


def test_check_and_explain(stored):
    ragged = stored(sample(30))
    assert summarise.check(ragged, 3).ok
    assert "summarise" in str(summarise.explain(ragged, 3))
    kinds = hotloop.kernel(lambda r: (isinstance(r, Ragged), isinstance(r, (tuple, np.ndarray))))
    assert kinds(ragged) == (True, False)
    with pytest.raises(hotloop.CompileError, match="one integer"):
        hotloop.kernel(lambda r: r[1:])(ragged)


def test_a_mapped_file_that_is_cut_short_raises(path):
    records = sample(2000)
    write_records(path, records)
    ragged = read_records(path, mmap=True)
    summarise(ragged, 0)
    start = sum(4 + record.nbytes for record in records[:100])
    os.truncate(path, start + 2)
    uses = [
        lambda: ragged[-1],
        lambda: list(ragged[50:]),
        lambda: ragged.values,
        lambda: ragged.sum(),
        lambda: ragged[::2],
        lambda: summarise(ragged, 0),
        lambda: write_records(path, ragged),
    ]
    for use in uses:
        with pytest.raises(RecordError, match=f"record 100, at byte offset {start}: .*was cut"):
            use()
    assert_same(ragged[:100], records[:100])
    assert path.stat().st_size == start + 2


def test_a_file_that_is_cut_before_it_is_mapped_or_within_a_loop(path):
    records = sample(300)
    write_records(path, records)
    unused, loop = read_records(path, mmap=True), iter(read_records(path, mmap=True))
    next(loop)
    os.truncate(path, 1000)
    for use in (unused.sum, lambda: next(loop)):
        with pytest.raises(RecordError, match="was cut"):
            use()
    assert_same(unused[:3], records[:3])
    os.truncate(path, 0)
    assert (list(unused[:0]), unused[:0].sum()) == ([], 0)


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f8", "c16"])
def test_a_loop_over_a_mapped_file_gives_each_record_and_follows_a_copy(path, dtype):
    records = [np.arange(n % 5).astype(dtype) for n in range(2100)]
    write_records(path, records, "u1", header=b"abc")
    mapped = read_records(path, dtype, "u1", mmap=True, header=3)
    assert_same(mapped[7:], records[7:])
    loop = iter(mapped)
    found = [next(loop) for _ in range(1500)]
    assert all(record.flags.c_contiguous and not record.flags.writeable for record in found)
    found = [record.copy() for record in found]
    assert len(mapped.values) == mapped.size
    os.truncate(path, 0)
    assert [x.tobytes() for x in (*found, *loop)] == [x.tobytes() for x in records]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_sums_of_short_records_of_extreme_integers(dtype):
    limits = np.iinfo(dtype)
    records = [np.full(n, end, dtype) for n in range(70) for end in (limits.min, limits.max)]
    assert Ragged.from_arrays(records).sum(axis=1).tolist() == [x.sum() for x in records]


def test_arrow_and_awkward_share_memory(stored):
    records = sample(20, mean=2)
    ragged, expected = stored(records)[3:], [record.tolist() for record in records[3:]]
    table, jagged = ragged.to_arrow(), ragged.to_awkward()
    table.validate(full=True)
    assert table.to_pylist() == awkward.to_list(jagged) == expected
    assert pyarrow.array(ragged).to_pylist() == expected
    addresses = ragged.offsets.ctypes.data, ragged.values.ctypes.data
    assert (table.buffers()[1].address, table.buffers()[3].address) == addresses
    assert (
        jagged.layout.offsets.data.ctypes.data,
        jagged.layout.content.data.ctypes.data,
    ) == addresses
    assert Ragged.from_arrays(records[3:], ">f8").to_arrow().to_pylist() == expected
