"""Which names a function assigns, and which are still to be read after each statement."""

import ast
from collections.abc import Iterable

Names = frozenset[str]
NOTHING: Names = frozenset()
SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp)


class Liveness:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.AST, Names] = {}
        self.at_head: dict[ast.AST, Names] = {}  # of a loop, before it takes the next item
        self._names: dict[ast.AST, tuple[Names, Names]] = {}
        self._captured: set[str] = set()  # an inner function may read these at any time
        self.has_walrus = False
        self.locals = self.assigned(body)
        self._block(body, NOTHING, NOTHING, NOTHING, record=True)

    def assigned(self, nodes: Iterable[ast.AST]) -> Names:
        return NOTHING.union(*(self._uses(node)[1] for node in nodes))

    def _uses(self, node: ast.AST) -> tuple[Names, Names]:
        """The names read and the names assigned anywhere in `node`."""
        if node in self._names:
            return self._names[node]
        read: set[str] = set()
        written: set[str] = set()
        pending = [node]
        while pending:
            part = pending.pop()
            if isinstance(part, ast.Name):
                (read if isinstance(part.ctx, ast.Load) else written).add(part.id)
            elif part is not node and isinstance(part, ast.stmt):
                inner = self._uses(part)
                read |= inner[0]
                written |= inner[1]
            elif isinstance(part, SCOPES):
                free = {n.id for n in ast.walk(part) if isinstance(n, ast.Name)}
                if isinstance(part, (ast.ListComp, ast.GeneratorExp)):
                    own = self.assigned(each.target for each in part.generators)
                    free = (free - own) | self._uses(part.generators[0].iter)[0]
                read |= free
                if isinstance(part, (ast.FunctionDef, ast.Lambda)):
                    self._captured |= free
                if isinstance(part, ast.FunctionDef):
                    written.add(part.name)
            elif isinstance(part, ast.alias):
                written.add(part.asname or part.name.partition(".")[0])
            else:
                if isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
                    read.add(part.target.id)
                self.has_walrus |= isinstance(part, ast.NamedExpr)
                pending.extend(ast.iter_child_nodes(part))
        self._names[node] = result = frozenset(read), frozenset(written)
        return result

    def _block(
        self, body: list[ast.stmt], live: Names, broken: Names, continued: Names, record: bool
    ) -> Names:
        for stmt in reversed(body):
            if record:
                self.after[stmt] = live | self._captured
            if isinstance(stmt, ast.If):
                sides = (stmt.body, stmt.orelse)
                inner = [self._block(side, live, broken, continued, record) for side in sides]
                live = self._uses(stmt.test)[0].union(*inner)
            elif isinstance(stmt, (ast.For, ast.While)):
                head = self._block(stmt.orelse, live, broken, continued, record)
                first = self._block(stmt.body, NOTHING, live, NOTHING, record=False)
                if isinstance(stmt, ast.For):
                    read, written = self._uses(stmt.target)
                    head |= (first - written) | read
                else:
                    head |= first | self._uses(stmt.test)[0]
                if record:
                    self.at_head[stmt] = head | self._captured
                    self._block(stmt.body, head, live, head, record)
                live = head | self._uses(stmt.iter)[0] if isinstance(stmt, ast.For) else head
            elif isinstance(stmt, ast.With):
                live = self._block(stmt.body, live, broken, continued, record)
            elif isinstance(stmt, (ast.Break, ast.Continue)):
                live = broken if isinstance(stmt, ast.Break) else continued
            elif isinstance(stmt, (ast.Return, ast.Raise)):
                live = self._uses(stmt)[0]
            else:
                read, written = self._uses(stmt)
                declares = isinstance(stmt, ast.AnnAssign) and stmt.value is None
                killed = NOTHING if declares or self.has_walrus else written
                live = (live - killed) | read
        return live
