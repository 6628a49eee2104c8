"""Record files made and read in plain Python, to compare the kernels with."""

import numpy as np


def sample(count=200, dtype="f8", seed=0, mean=10):
    rng = np.random.default_rng(seed)
    records = [rng.uniform(1, 100, length) for length in rng.poisson(mean, count)]
    if np.dtype(dtype).kind == "c":
        records = [record + 1j * record[::-1] for record in records]
    if np.dtype(dtype).kind == "b":
        records = [record > 50 for record in records]
    return [record.astype(dtype) for record in records]


def encoded(records, prefix="i4", counts="items"):
    sizes = [record.nbytes if counts == "bytes" else len(record) for record in records]
    pairs = zip(sizes, records, strict=True)
    return b"".join(np.array(size, prefix).tobytes() + record.tobytes() for size, record in pairs)


def decoded(data, dtype, prefix, counts=None, fortran=False):
    """The payloads of the good records, and the offset of the bad one or None."""
    prefix, item_bytes = np.dtype(prefix), np.dtype(dtype).itemsize
    width, order = prefix.itemsize, "big" if prefix.str[0] == ">" else "little"

    def marker(at):
        found = data[at : at + width]
        if len(found) < width:
            raise EOFError
        return int.from_bytes(found, order, signed=prefix.kind == "i")

    payloads, start = [], 0
    while start < len(data):
        position, payload = start, b""
        try:
            while True:
                count = marker(position)
                size = abs(count) * (1 if fortran or counts == "bytes" else item_bytes)
                stop = position + width + size
                if stop > len(data) or (count < 0 and not fortran):
                    raise EOFError
                if fortran and marker(stop) != (size if position == start else -size):
                    raise EOFError
                payload += data[position + width : stop]
                position = stop + width * fortran
                if count >= 0:
                    break
        except EOFError:
            return payloads, start
        if len(payload) % item_bytes:
            return payloads, start
        payloads.append(payload)
        start = position
    return payloads, None


def assert_same(ragged, records):
    assert len(ragged) == len(records)
    assert [x.tobytes() for x in ragged] == [x.tobytes() for x in records]
    assert all(x.dtype == ragged.dtype for x in records)
