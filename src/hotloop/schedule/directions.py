"""Follows one axis of one statement through the arrays that it shares with others."""

from collections.abc import Collection, Sequence

from hotloop.analysis.affine import Affine
from hotloop.analysis.statements import Access, Statement
from hotloop.ir.nodes import Array, Load, Var


class Direction:
    """`positions` says where each statement's instances lie along it, for those that it reaches;
    `dimensions` which axis of each array runs that way."""

    def __init__(
        self, statements: Sequence[Statement], seed: Statement, axis: Var, time: Collection[Var]
    ) -> None:
        self.name = axis.name
        self.positions = {seed.number: Affine.of(axis)}
        self.dimensions: dict[Array, int] = {}
        self._origins: dict[Array, Affine] = {}  # as Fortran's lower bounds give
        self._time = time
        pending = [s for s in statements if s is not seed]
        self._spread(seed)
        while pending:
            # What a statement writes places it better than the neighbours that it reads.
            guesses = (
                (s, self._position(s, statements, writes))
                for writes in (True, False)
                for s in pending
            )
            statement, position = next((guess for guess in guesses if guess[1]), (None, None))
            if statement is None or position is None:
                break
            self.positions[statement.number] = position
            pending.remove(statement)
            self._spread(statement)
        self.is_complete = not pending

    def _spread(self, statement: Statement) -> None:
        position = self.positions[statement.number]
        for access in statement.accesses:
            for dimension, subscript in enumerate(access.subscripts):
                if (
                    isinstance(access.reference, Load)
                    and subscript
                    and position.uses(statement.axes)
                ):
                    if set(subscript.terms) >= set(position.terms):
                        self.dimensions.setdefault(access.reference.array, dimension)
                        extra = (subscript - position).terms
                        origin = Affine(tuple(t for t in extra if t[0] in statement.symbols))
                        self._origins.setdefault(access.reference.array, origin)

    def _subscript(self, access: Access) -> Affine | None:
        if (
            not isinstance(element := access.reference, Load)
            or element.array not in self.dimensions
        ):
            return None
        subscript = access.subscripts[self.dimensions[element.array]]
        if subscript is None or subscript.uses(self._time):
            return None
        return subscript - self._origins[element.array]

    def _position(
        self, statement: Statement, statements: Sequence[Statement], writes: bool
    ) -> Affine | None:
        """That of a statement whose scalars it shares, or else of what it writes, or reads."""
        scalars = {a.reference for a in statement.accesses if isinstance(a.reference, Var)}
        for other in (s for s in statements if s.number in self.positions):
            position = self.positions[other.number]
            foreign = set(other.axes) - set(statement.axes)
            shares = scalars & {access.reference for access in other.accesses}
            if (shares or position.uses(statement.axes)) and not position.uses(foreign):
                return position
        ordered = (access for access in statement.accesses if access.writes == writes)
        return next(filter(None, map(self._subscript, ordered)), None)
