import subprocess

import numpy as np
import pytest
from record_files import assert_same

from hotloop import read_records, write_records

LENGTHS = [3, 0, 1, 2, 4, 40, 0, 7]
PROGRAM = f"""
program records
  integer :: n, k, lengths({len(LENGTHS)}) = {LENGTHS}
  open (10, file='records.bin', form='unformatted', access='sequential')
  do n = 1, size(lengths)
    write (10) (n + k / 4d0, k = 1, lengths(n))
  end do
  close (10)
end program
"""


@pytest.mark.parametrize(
    ("flags", "options", "subrecord_bytes"),
    [
        ([], {}, None),
        (["-fmax-subrecord-length=16"], {}, 16),
        (["-fmax-subrecord-length=13", "-fconvert=big-endian"], {"byteorder": "big"}, 13),
        (["-frecord-marker=8"], {"prefix": "i8"}, None),
    ],
)
def test_agrees_with_gfortran(path, find_program, flags, options, subrecord_bytes):
    folder = path.parent
    (folder / "records.f90").write_text(PROGRAM)
    subprocess.run([find_program("gfortran"), *flags, "records.f90"], cwd=folder, check=True)
    subprocess.run([folder / "a.out"], cwd=folder, check=True)
    dtype = ">f8" if "byteorder" in options else "f8"
    records = [(n + np.arange(1, k + 1) / 4).astype(dtype) for n, k in enumerate(LENGTHS, 1)]

    assert_same(read_records(path, fortran=True, **options), records)
    mapped = read_records(path, mmap=True, fortran=True, **options)
    assert_same(mapped, records)
    assert mapped.is_mapped == (subrecord_bytes is None)
    ours = folder / "ours.bin"
    write_records(ours, mapped, fortran=True, subrecord_bytes=subrecord_bytes, **options)
    assert ours.read_bytes() == path.read_bytes()
