"""The lock around dispatch and the compiler, and how it and those within it survive a fork.

A fork waits for the lock. Lazy imports hold it too, since a child that is forked during another
thread's import would wait for that import for ever. So this module is imported with the package.
"""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

lock = threading.RLock()  # a signal handler may call a kernel

inner_locks: list[AbstractContextManager[None]] = []
resets_in_child: list[Callable[[], None]] = []
_held = ExitStack()


def _before_fork() -> None:
    _held.enter_context(lock)
    for inner in inner_locks:
        _held.enter_context(inner)


def _after_fork() -> None:
    _held.pop_all().close()


def _after_fork_in_child() -> None:
    for reset in resets_in_child:
        reset()
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
)
