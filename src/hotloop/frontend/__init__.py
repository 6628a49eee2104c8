"""Python source to typed IR, with NumPy's semantics. docs/frontend.md shows how the pieces fit."""

from hotloop.frontend.program import Program, translate

__all__ = ["Program", "translate"]
