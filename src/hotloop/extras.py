"""What a user is told when an optional library is missing."""

import contextlib
from collections.abc import Iterator

from hotloop.errors import HotloopError


class MissingExtra(HotloopError, ModuleNotFoundError):
    pass


@contextlib.contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Goes around the imports that the extra provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'{purpose} needs {error.name}: pip install "hotloop[{extra}]"'
        raise MissingExtra(message, name=error.name) from None
