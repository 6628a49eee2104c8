"""Types of IR values. Complex numbers are pairs of reals by the time they reach the IR."""

from typing import Literal, NamedTuple

Kind = Literal["bool", "int", "uint", "pyint", "float", "pointer"]


class Type(NamedTuple):
    """A scalar, or with `lanes` above one a vector.

    A `pyint` is Python's integer: 64 bits, with arithmetic that raises `OverflowError` where an
    `int` would wrap. A `bool` takes one byte in memory.
    """

    kind: Kind
    bits: int
    lanes: int = 1

    @property
    def bytes(self) -> int:
        """The size of one lane in memory."""
        return self.bits // 8

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint", "pyint")

    @property
    def is_signed(self) -> bool:
        return self.kind in ("int", "pyint")

    @property
    def scalar(self) -> "Type":
        return self.vector(1)

    def vector(self, lanes: int) -> "Type":
        return self if lanes == self.lanes else Type(self.kind, self.bits, lanes)

    def __str__(self) -> str:
        name = f"{self.kind}{self.bits}"
        name = {"bool8": "bool", "pyint64": "int", "pointer64": "pointer"}.get(name, name)
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


BOOL = Type("bool", 8)
I8, I16, I32, I64 = Type("int", 8), Type("int", 16), Type("int", 32), Type("int", 64)
U8, U16, U32, U64 = Type("uint", 8), Type("uint", 16), Type("uint", 32), Type("uint", 64)
F32, F64 = Type("float", 32), Type("float", 64)
PYINT = Type("pyint", 64)
POINTER = Type("pointer", 64)
