"""What the command says of a wrong command line."""

from hotloop.errors import HotloopError


class UsageError(HotloopError):
    """One line that names what is wrong and what is allowed."""
