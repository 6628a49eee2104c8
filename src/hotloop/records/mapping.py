"""A file mapped into memory, which notices if the file is cut short."""

import mmap

import numpy as np


class Mapping:
    """`data` has the file's bytes. It is unmapped when the last view of it goes."""

    __slots__ = ("_map", "data", "path")

    def __init__(self, descriptor: int, size_bytes: int, path: str) -> None:
        self._map = mmap.mmap(descriptor, size_bytes, access=mmap.ACCESS_READ)
        self.data = np.frombuffer(self._map, np.uint8)
        self.path = path

    @property
    def file_bytes(self) -> int:
        """The file's size now. Touching a page beyond it would kill the process."""
        return self._map.size()
