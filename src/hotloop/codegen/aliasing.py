"""Tells LLVM which accesses cannot touch the same memory, so that it can reorder them."""

from collections.abc import Iterable

from hotloop.ir import walk
from hotloop.ir.nodes import Allocate, Array, Assign, Function


class Aliasing:
    """One alias scope for each name in `Array.storage`.

    An array whose pointer is assigned gets none. Buffers that trade places in a loop claim their
    storage for one iteration only, and a scope would claim it for all.
    """

    def __init__(self, functions: Iterable[Function]) -> None:
        self._moving = set()
        for stmt in (s for function in functions for s in walk.statements(function.body)):
            if isinstance(stmt, Assign) and stmt.target.type.kind == "pointer":
                self._moving.add(stmt.target)
            elif isinstance(stmt, Allocate) and stmt.place == "scratch":
                self._moving.add(stmt.array.data)
        self._lists: dict[frozenset[str], int] = {}

    def of(self, array: Array) -> str:
        """What follows a load or a store."""
        if array.data in self._moving or not array.storage:
            return ""
        number = self._number(array.storage)
        return f", !alias.scope !{number}, !noalias !{number + 1}"

    def of_no_array(self) -> str:
        return f", !noalias !{self._number(frozenset()) + 1}"

    def _number(self, storage: frozenset[str]) -> int:
        return self._lists.setdefault(storage, 2 * len(self._lists))

    def definitions(self) -> list[str]:
        names = sorted(frozenset().union(*self._lists))
        scopes = {name: f'!{{!"{n}", !{{!"arrays"}}}}' for n, name in enumerate(names)}
        lines = []
        for storage, number in self._lists.items():
            own = ", ".join(scopes[name] for name in names if name in storage)
            others = ", ".join(scopes[name] for name in names if name not in storage)
            lines += [f"!{number} = !{{{own}}}", f"!{number + 1} = !{{{others}}}"]
        return lines
