"""What the compiler did with a kernel, and what it expects of the result."""

from hotloop.report.explanation import Report, explain
from hotloop.report.listing import source

__all__ = ["Report", "explain", "source"]
