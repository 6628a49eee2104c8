"""What a bad record file raises."""

from hotloop.errors import HotloopError


class RecordError(HotloopError, ValueError):
    """The file does not hold what its layout says. `record` counts from 0, and `offset` is the byte
    at which that record starts."""

    def __init__(self, path: str, record: int, offset: int, reason: str) -> None:
        super().__init__(path, record, offset, reason)
        self.path, self.record, self.offset, self.reason = path, record, offset, reason

    def __str__(self) -> str:
        return f"{self.path}: record {self.record}, at byte offset {self.offset}: {self.reason}"


class RecordWarning(UserWarning):
    """`partial=True` left out the end of a file."""
