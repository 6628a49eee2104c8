"""Damaged files, read in every way, against a plain decoder.

`HOTLOOP_FUZZ_SEEDS=6:500` runs more seeds, which also choose among all layouts.
"""

import os
import warnings

import numpy as np
import pytest
from record_files import decoded, sample

from hotloop import RecordError, RecordWarning, read_batches, read_records, write_records
from hotloop.records import mapping, scanning

SEEDS = range(*map(int, os.environ.get("HOTLOOP_FUZZ_SEEDS", "0:6").split(":")))
USUAL_LAYOUTS = [
    ("f8", "i4", {}),
    (">f4", ">i4", {"counts": "bytes"}),
    ("i2", "u1", {}),
    ("f8", "u8", {}),
    ("f4", "i4", {"fortran": True}),
    ("f8", "i8", {"fortran": True}),
]
EXTREME_WORDS = [
    b"\xff" * 8,
    b"\0\0\0\x80",
    b"\x80" + bytes(7),
    bytes(7) + b"\x80",
    b"\1" + bytes(6) + b"\x20",
    b"\xff" * 7 + b"\x7f",
    bytes(8),
]


def layout_for(seed, rng):
    if seed < len(USUAL_LAYOUTS):
        return USUAL_LAYOUTS[seed]
    dtype = rng.choice(["<", ">"]) + rng.choice(["?", "u1", "i2", "f2", "f4", "i8", "f8", "c16"])
    options = rng.choice([{}, {"counts": "bytes"}, {"fortran": True}])
    prefixes = ["i4", "i8"] if "fortran" in options else [k + n for k in "iu" for n in "1248"]
    return dtype, rng.choice(["<", ">"]) + rng.choice(prefixes), options


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(3)):
        at, how = rng.integers(len(data) + 1), rng.integers(6)
        if how == 0:
            del data[at:]
        elif how == 1:
            data[at : at + rng.integers(5)] = rng.bytes(rng.integers(5))
        elif how == 2:
            data[at:at] = data[: rng.integers(len(data) + 1)]
        elif how == 3 and at < len(data):
            data[at] ^= 1 << int(rng.integers(8))
        else:
            word = EXTREME_WORDS[rng.integers(len(EXTREME_WORDS))] if how == 4 else rng.bytes(1)
            at = at * rng.integers(2) // 4 * 4
            data[at : at + len(word)] = word
    return bytes(data)


def payloads(records):
    return [record.tobytes() for record in records]


def check_uses(found, expected, rng):
    assert payloads(found) == expected
    first, stop = sorted(rng.integers(len(expected) + 1, size=2))
    assert payloads(found[first:][: stop - first]) == expected[first:stop]
    assert payloads(found[first:][::-2]) == expected[first:][::-2]
    if found.dtype.kind in "biu":
        sums = [np.frombuffer(payload, found.dtype).sum() for payload in expected]
        assert found[first:].sum(axis=1).tolist() == sums[first:]
    assert found.values.tobytes() == b"".join(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_fuzzed_files_match_a_plain_decoder(path, monkeypatch, seed):
    rng, faults = np.random.default_rng(seed), 0
    dtype, prefix, options = layout_for(seed, rng)
    longest = min(np.iinfo(prefix).max // (np.dtype(dtype).itemsize if options else 1), 1000)
    for trial in range(120):
        monkeypatch.setattr(scanning, "FIRST_CAPACITY", int(rng.choice([2, 5, 4096])))
        monkeypatch.setattr(scanning, "WINDOW_BYTES", int(rng.choice([7, 100, 600, 1 << 16])))
        monkeypatch.setattr(mapping, "SMALL_FILE_BYTES", int(rng.choice([0, 1 << 20])))
        pieces = {"subrecord_bytes": int(rng.choice([5, 16, 999]))} if "fortran" in options else {}
        header = rng.bytes(rng.choice([0, 0, 3, 200]))
        records = sample(rng.integers(1, 30), dtype, trial, rng.choice([0.5, 3, 30]))
        write_records(path, [x[:longest] for x in records], prefix, **options, **pieces)
        data = damaged(path.read_bytes(), rng)
        path.write_bytes(header + data)
        expected, offset = decoded(data, dtype, prefix, **options)
        faults += offset is not None
        given = {"path": path, "dtype": dtype, "prefix": prefix, "header": len(header), **options}

        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", RecordWarning)
            found = read_records(mmap=trial % 2, partial=True, **given)
        assert len(warned) == (offset is not None)
        check_uses(found, expected, rng)

        batched, fault = [], None
        try:
            for batch in read_batches(batch_bytes=1 + 9 * trial, **given):
                batched += payloads(batch)
        except RecordError as error:
            fault = error.record, error.offset - len(header)
        assert batched == expected
        assert fault == (None if offset is None else (len(expected), offset))
    assert 10 < faults < 110
