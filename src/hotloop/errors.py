"""The exceptions that hotloop raises on its own behalf."""


class HotloopError(Exception):
    """Base class of every error that comes from hotloop rather than from a kernel's own code."""


class CompileError(HotloopError):
    """The function uses something that cannot be compiled."""


class InternalError(HotloopError):
    """The compiler broke one of its own rules. This is a bug in hotloop."""
