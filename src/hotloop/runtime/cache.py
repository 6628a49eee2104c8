"""The disk cache. A file is a checksum and then a pickle; any failure is only a miss."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import stat
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from hotloop import machine

T = TypeVar("T")

LIMIT_BYTES = 512 << 20
_SUFFIX = ".hotloop"
_CHECKSUM_BYTES = 20
_DISK_BLOCK_BYTES = 4096


def folder() -> str:
    if path := os.environ.get("HOTLOOP_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(path))
    return _default_folder()


@functools.cache
def _default_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("hotloop")


def key_of(*parts: object) -> str:
    """`parts` are plain data, whose `repr` is the same in every process."""
    return _checksum(ascii(parts).encode()).hex()


def installation() -> tuple[str, str]:
    """All that affects every piece of code: hotloop, its libraries and the machine."""
    return _software(), machine.fingerprint()


@functools.cache
def _software() -> str:
    from hotloop.codegen.loader import VERSION

    stamps = sorted(_stamps(os.path.dirname(os.path.dirname(__file__))))
    return key_of(stamps, VERSION, np.__version__, sys.version)


def _stamps(path: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(path):
        if entry.name.endswith((".py", ".ll")):
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _stamps(entry.path)


def fetch(key: str, make: Callable[[], T]) -> T:
    """The stored value, or else a new one, which is stored."""
    value: T | None = load(key)
    if value is None:
        value = make()
        store(key, value)
    return value


def load(key: str) -> Any:
    path = os.path.join(folder(), key + _SUFFIX)
    try:
        if not _is_trusted(folder()):
            return None
        with open(path, "rb") as file:
            data = file.read() if _is_private(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if checksum != _checksum(key.encode() + payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # pruning goes by last use
    try:
        return pickle.loads(payload)
    except (pickle.UnpicklingError, AttributeError, ImportError):
        return None  # it names a user's object that is gone


def store(key: str, value: object) -> None:
    try:
        payload = pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return  # a kernel can return a constant, such as a local function, that has no name
    checksum = _checksum(key.encode() + payload)
    path = os.path.join(folder(), key + _SUFFIX)
    partial = os.path.join(folder(), f"{key}.{os.urandom(6).hex()}{_SUFFIX}")
    try:
        os.makedirs(folder(), mode=0o700, exist_ok=True)
        if not _is_trusted(folder()):
            return
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(checksum + payload)
        os.replace(partial, path)
        # Listing the folder is slow, so do it once for each sixteenth of the limit written, on
        # average. The checksum serves as dice, which needs no counter shared between processes.
        if int.from_bytes(checksum) % (LIMIT_BYTES // 16) < len(payload) + _DISK_BLOCK_BYTES:
            prune(LIMIT_BYTES * 3 // 4)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def entries() -> list[tuple[int, int, str]]:
    """Each entry's time of last use, size in bytes and path."""
    files = []
    for entry in os.scandir(folder()):
        if entry.name.endswith(_SUFFIX):
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat()
                files.append((status.st_mtime_ns, status.st_size, entry.path))
    return files


def prune(kept_bytes: int) -> None:
    """Deletes the entries that were used longest ago. Other files are left alone."""
    for _, size_bytes, path in sorted(entries(), reverse=True):
        kept_bytes -= max(size_bytes, _DISK_BLOCK_BYTES)
        if kept_bytes < 0:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


def _checksum(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_CHECKSUM_BYTES).digest()


def _is_private(status: os.stat_result) -> bool:
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (os.geteuid(), 0) and not is_shared


def _is_trusted(path: str) -> bool:
    """Whoever can write to the cache can run code in this process."""
    if _is_private(os.stat(path)):
        return True
    _warn_once(path)
    return False


@functools.cache
def _warn_once(path: str) -> None:
    warnings.warn(
        f"hotloop is not using its cache, because other users can write to {path}. "
        "Run `chmod 700` on it, or set HOTLOOP_CACHE_DIR to a folder of your own.",
        stacklevel=1,
    )
