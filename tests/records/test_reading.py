import os
import pickle
import resource
import sys
import tracemalloc

import numpy as np
import pytest
from record_files import assert_same, encoded, sample

import hotloop
from hotloop import RecordError, RecordWarning, read_batches, read_records, write_records
from hotloop.records import mapping, scanning, writing


@pytest.mark.parametrize(
    ("dtype", "prefix", "counts"),
    [
        ("f8", "i4", "items"),
        (">f4", ">i4", "bytes"),
        ("u1", "u1", "items"),
        ("c16", ">u2", "bytes"),
        ("f2", "u8", "items"),
        ("g", "i4", "bytes"),
        ("?", "i4", "items"),
    ],
)
def test_reads_and_writes_each_layout(path, mmap, dtype, prefix, counts):
    records = sample(dtype=dtype)
    data = b"odd" + encoded(records, prefix, counts)
    path.write_bytes(data)
    found = read_records(path, dtype, prefix, mmap, counts=counts, header=3)
    assert_same(found, records)
    write_records(path, found, prefix, counts=counts, header=b"odd")
    assert path.read_bytes() == data
    assert found.is_mapped == mmap
    assert found.values.tobytes() == b"".join(record.tobytes() for record in records)


def test_byteorder_sets_both_types(path):
    write_records(path, sample(), byteorder="big")
    assert path.read_bytes() == encoded(sample(dtype=">f8"), ">i4")
    assert_same(read_records(path, byteorder="big"), sample(dtype=">f8"))


def test_empty_records_and_files(path, mmap):
    path.write_bytes(encoded([np.ones(1), np.ones(0), np.full(1, 2.0)]))
    records = read_records(path, mmap=mmap)
    assert records.lengths.tolist() == [1, 0, 1]
    assert records.sum(axis=1).tolist() == [1, 0, 2]
    path.unlink()
    write_records(path, [])
    records = read_records(path, mmap=mmap)
    assert (len(records), records.sum(), records.offsets.tolist()) == (0, 0, [0])
    assert list(read_batches(path)) == []


def test_records_longer_than_a_window_and_more_than_expected(path, mmap, monkeypatch):
    monkeypatch.setattr(writing, "BUFFER_BYTES", 100_000)
    records = [np.arange(100_000.0), *sample(20_000, mean=0.3), np.arange(70_001.0), np.ones(2)]
    write_records(path, records)
    assert path.read_bytes() == encoded(records)
    assert_same(read_records(path, mmap=mmap), records)


@pytest.mark.parametrize(
    ("kept_bytes", "words"), [(2, "inside its prefix"), (11, "needs 24 bytes")]
)
def test_cut_off_file(path, mmap, kept_bytes, words):
    whole = [np.ones(2), np.ones(1)]
    path.write_bytes(encoded([*whole, np.ones(3)])[: 32 + kept_bytes])
    with pytest.raises(RecordError, match=f"record 2, at byte offset 32: .*{words}") as caught:
        read_records(path, mmap=mmap)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.record, error.offset, error.path) == (2, 32, str(path))
    assert isinstance(error, hotloop.HotloopError)
    assert "would fit" not in str(error)
    with pytest.warns(RecordWarning, match=f"last {kept_bytes} bytes were left out") as warned:
        assert_same(read_records(path, mmap=mmap, partial=True), whole)
    assert warned[0].filename == __file__


@pytest.mark.parametrize("prefix", ["i4", "u4", "u8"])
def test_absurd_prefix_allocates_nothing(path, mmap, prefix):
    path.write_bytes(b"\xff" * 4 + bytes(8))

    def read():
        with pytest.raises(RecordError, match="record 0, at byte offset 0"):
            read_records(path, prefix=prefix, mmap=mmap)

    read()
    tracemalloc.start()
    try:
        read()
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ({"byteorder": "big"}, "prefix='>i4', byteorder='big'"),
        ({"prefix": "i8"}, "prefix='i8'."),
        ({"prefix": ">u2"}, "prefix='>u2'"),
        ({"counts": "bytes"}, "counts='bytes'."),
        ({"fortran": True}, "fortran=True."),
        ({"dtype": "f4"}, "a dtype of 4 bytes"),
    ],
)
def test_suggests_options_that_fit(path, written, advice, count):
    write_records(path, sample(count), **written)
    with pytest.raises(RecordError) as caught:
        read_records(path)
    assert f"It would fit with {advice}" in str(caught.value)


def test_bad_options_and_paths(path):
    path.write_bytes(bytes(4))
    for options in ({"dtype": "U3"}, {"prefix": "f4"}, {"header": 1.5}):
        with pytest.raises(TypeError):
            read_records(path, **options)
    bad = [
        {"counts": "words"},
        {"byteorder": "x"},
        {"header": -1},
        {"fortran": True, "prefix": "u2"},
    ]
    for options in bad:
        with pytest.raises(ValueError, match=r"(?i)" + next(iter(options))):
            read_records(path, **options)
    with pytest.raises(RecordError, match="inside its header"):
        read_records(path, header=5)
    with pytest.raises(IsADirectoryError):
        read_records(path.parent)
    os.mkfifo(path.parent / "pipe")
    with pytest.raises(OSError, match="regular files"):
        read_records(path.parent / "pipe")


def test_batches_cover_the_file_and_show_progress(path, capsys):
    records = [*sample(), np.arange(1000.0), *sample(seed=1)]
    write_records(path, records)
    batches = []
    for batch in read_batches(path, batch_bytes=2000, progress=True):
        batches.append(batch)
        print("mine")
    assert_same_batches(batches, records)
    assert all(batch.values.nbytes <= 2000 or len(batch) == 1 for batch in batches)
    shown = capsys.readouterr()
    assert "records.bin" in shown.err
    assert shown.out == "mine\n" * len(batches)
    write_records(path, read_batches(path, batch_bytes=2000), dtype="f4")
    assert_same(read_records(path, "f4"), [record.astype("f4") for record in records])


def assert_same_batches(batches, records):
    assert [x.tobytes() for batch in batches for x in batch] == [x.tobytes() for x in records]


def test_file_cut_while_it_is_read(path):
    write_records(path, sample())
    batches = read_batches(path, batch_bytes=2000)
    next(batches)
    os.truncate(path, 5000)
    with pytest.raises(RecordError):
        list(batches)


def test_small_files_are_read_and_large_ones_mapped(path, monkeypatch):
    records = sample()
    write_records(path, records)
    for most_bytes in (0, 1 << 20):
        monkeypatch.setattr(mapping, "SMALL_FILE_BYTES", most_bytes)
        found = read_records(path, mmap=True)
        with path.open("r+b") as file:
            file.seek(4)
            file.write(np.full(len(records[0]), most_bytes + 1.0).tobytes())
        assert found.sum(axis=1)[0] == found[0].sum() == len(records[0]) * (most_bytes + 1)


def test_descriptors_are_closed(path, mmap):
    write_records(path, sample())
    before = len(os.listdir("/dev/fd"))
    with pytest.raises(RecordError) as caught:
        read_records(path, prefix=">i4", mmap=mmap)
    assert caught.value.record == 0
    assert len(os.listdir("/dev/fd")) == before
    records = read_records(path, mmap=mmap)
    view = records[3]
    del records
    assert len(os.listdir("/dev/fd")) == before + mmap
    del view
    assert len(os.listdir("/dev/fd")) == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_file_too_large_for_memory_raises_memory_error(path, mmap):
    write_records(path, sample())
    os.truncate(path, 1 << 40)  # a hole, which reads as empty records
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (1 << 39, limits[1]))
    try:
        with pytest.raises(MemoryError):
            read_records(path, mmap=mmap)
        assert len(next(read_batches(path, batch_bytes=1 << 16))) > 200
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def test_pages_that_are_touched_ahead_hold_no_records_yet(path, four_threads, monkeypatch):
    touched, touch = [], scanning.kernels.touch
    monkeypatch.setattr(scanning, "SLOW_WINDOW_SECONDS", -1)
    monkeypatch.setattr(scanning, "TOUCHED_BYTES", 5 << 20)
    monkeypatch.setattr(scanning.kernels, "touch", lambda data: touched.append(touch(data)))
    lengths = np.random.default_rng(0).poisson(10, 700_000)
    lengths[::100_000] = 300_000
    offsets = np.r_[0, lengths.cumsum()]
    write_records(path, hotloop.Ragged(np.full(offsets[-1], 255, np.uint8), offsets))
    records = read_records(path, "u1")
    assert touched and records.values.min() == 255
    np.testing.assert_array_equal(records.offsets, offsets)
