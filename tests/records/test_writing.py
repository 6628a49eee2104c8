import os
import stat
import threading

import numpy as np
import pytest
from record_files import assert_same, encoded, sample

from hotloop import Ragged, read_records, write_records


def test_a_failure_leaves_the_old_file_and_nothing_else(path):
    path.write_bytes(b"old")

    def failing():
        yield from sample(5000)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_records(path, failing())
    with pytest.raises(ValueError, match=r"record 1 needs a count of 256.* at most 255"):
        write_records(path, [np.ones(255), np.ones(256)], "u1")
    with pytest.raises(ValueError, match="record 2 has 300"):
        write_records(path, [[1], [], [2, 300]], dtype="u1")
    with pytest.raises(ValueError, match=r"record 4096 has 0\.5"):
        write_records(path, iter([[1]] * 4096 + [[0.5]]))
    with pytest.raises(ValueError, match="not a vector"):
        write_records(path, np.ones(3))
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == [path.name]


def test_keeps_permissions_and_links(path):
    mask = os.umask(0o027)
    try:
        write_records(path, sample())
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        path.chmod(0o604)
        link = path.with_name("link")
        link.symlink_to(path.name)
        write_records(link, sample(seed=1), sync=True)
    finally:
        os.umask(mask)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o604
    assert_same(read_records(path), sample(seed=1))


def test_writes_into_a_pipe(path):
    os.mkfifo(path)
    received = []
    reader = threading.Thread(target=lambda: received.append(path.read_bytes()), daemon=True)
    reader.start()
    write_records(path, sample())
    reader.join(10)
    assert received == [encoded(sample())]
    assert path.is_fifo()


def test_rewrites_a_file_from_its_own_mapping(path):
    records = sample(3000)
    write_records(path, records)
    mapped = read_records(path, mmap=True)
    write_records(path, mapped[10:20], "u8")
    assert_same(read_records(path, prefix="u8"), records[10:20])
    assert_same(mapped, records)
    assert mapped.is_mapped


def test_a_generator_may_reuse_its_array(path):
    def generate():
        state = np.zeros(2)
        for _ in range(3):
            state += 1
            yield state

    write_records(path, generate())
    assert read_records(path).values.tolist() == [1, 1, 2, 2, 3, 3]


def test_dots_after_a_link_lead_where_the_system_takes_them(tmp_path):
    (tmp_path / "far" / "inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("far/inner")
    (tmp_path / "name").write_text("kept")
    write_records(os.fsencode(tmp_path / "link" / ".." / "name"), [[1.0]])
    assert (tmp_path / "name").read_text() == "kept"
    assert read_records(tmp_path / "far" / "name").values.tolist() == [1]


@pytest.mark.parametrize("wrap", [list, iter])
def test_large_integers_are_never_rounded(path, wrap):
    for dtype, records in [
        ("u8", [[2**63 + 1, 1], [2]]),
        ("u8", [np.array([2**64 - 1], "u8"), np.array([1])]),
        ("i8", [[2**53 + 1], [1.0]]),
    ]:
        write_records(path, wrap(records), dtype=dtype)
        assert read_records(path, dtype).values.tolist() == [int(x) for r in records for x in r]
    for records in ([[2**63], [1]], [[2**53 + 1], [0.5]]):
        with pytest.raises(ValueError, match="cannot hold"):
            write_records(path, wrap(records), dtype="i8")
    batches = [Ragged.from_arrays([[value]]) for value in (0.5, 2**53 + 1)]
    with pytest.raises(ValueError, match="record 1 has 9007199254740993"):
        write_records(path, wrap(batches))


@pytest.mark.parametrize("wrap", [list, iter])
def test_masked_values_are_refused(path, wrap):
    with pytest.raises(TypeError, match="masks"):
        write_records(path, wrap([np.ones(2), np.ma.array([1.0, 2.0], mask=[0, 1])]))


def test_the_first_values_decide_the_dtype(path):
    write_records(path, iter([[]] * 5000 + [np.ones(2, "i2")]))
    assert read_records(path, "i2").values.tolist() == [1, 1]
