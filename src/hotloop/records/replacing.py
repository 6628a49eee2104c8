"""Replaces a file all at once, or not at all."""

import contextlib
import ctypes
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO

_LIBC = ctypes.CDLL(None)
_KEEP_SIZE = 1  # FALLOC_FL_KEEP_SIZE


@contextlib.contextmanager
def replacing(path: str, sync: bool) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if the block succeeds.

    The old file's bytes are never touched, so whoever has it open or mapped is not disturbed.
    """
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):  # a pipe or a device must stay what it is
        with open(path, "wb") as file:
            yield file
        return
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    # Not `abspath`, which takes "link/.." for the folder that holds the link.
    whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    target = os.path.realpath(path) if os.path.islink(path) else whole
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".hotloop-{os.urandom(8).hex()}.tmp")
    try:
        # Until it has the old file's permissions, nobody else may open it.
        descriptor = os.open(
            temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            if old:
                _copy_permissions(target, old, descriptor)
            if sync:
                os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    if sync:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def reserve(file: BinaryIO, size_bytes: int) -> None:
    """Has Linux find room for the next bytes all at once, which halves the cost of writing."""
    if sys.platform == "linux" and file.seekable():
        # posix_fallocate would write to every block of a file system that cannot do this.
        span = ctypes.c_int64(file.tell()), ctypes.c_int64(size_bytes)
        _LIBC.fallocate(file.fileno(), _KEEP_SIZE, *span)


def _copy_permissions(path: str, old: os.stat_result, descriptor: int) -> None:
    """The mode, and as far as this process may, the owner, group and access control list."""
    mode = stat.S_IMODE(old.st_mode)
    with contextlib.suppress(OSError):
        os.fchown(descriptor, old.st_uid, -1)
    with contextlib.suppress(OSError):
        os.fchown(descriptor, -1, old.st_gid)
    if os.fstat(descriptor).st_gid != old.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # another group gains nothing
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(path):
                with contextlib.suppress(OSError):
                    os.setxattr(descriptor, name, os.getxattr(path, name))
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != mode:  # some file systems have no modes
        os.fchmod(descriptor, mode)
