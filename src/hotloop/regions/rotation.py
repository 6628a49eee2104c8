"""Unrolls a loop that trades arrays by name (`a, b = b, a`) until each is back where it began,
or that picks them by `t % 2`.

The arrays of the unrolled loop stay put, so its iterations can be analysed together.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from math import lcm

from hotloop.analysis import scalars
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Assign, Body, Call, Const, Expr, For, Op, Stmt, Var
from hotloop.ir.types import I64, POINTER

MAX_PERIOD = 4
MAX_UNROLLED_STATEMENTS = 200


def without_rotations(body: Body, results: Collection[Var]) -> Body:
    reads = walk.count_reads(body)
    reads.update(results)

    def visit(statements: Body) -> Body:
        visited = (walk.map_bodies(stmt, visit) for stmt in statements)
        return tuple(s for stmt in visited for s in _unrolled(stmt, reads) or (stmt,))

    return visit(body)


def _phases(loop: For) -> int:
    """The period with which `t % 2` and its like pick buffers or branches."""
    period = 1
    for expr in walk.all_expressions(loop.body) if isinstance(loop.start, Const) else ():
        if isinstance(expr, Op) and expr.name == "mod" and walk.variables(expr) == [loop.var]:
            divisor = build.integer_value(expr.args[1]) or 0
            period = lcm(period, divisor if 0 < divisor <= MAX_PERIOD else 1)
    return period


def _is_trade(stmt: Stmt) -> bool:
    if isinstance(stmt, Call):
        return stmt.function in ("retain", "release")
    return (
        isinstance(stmt, Assign)
        and isinstance(stmt.value, Var)
        and stmt.value.type in (I64, POINTER)
    )


def _unrolled(loop: Stmt, reads: Counter[Var]) -> Body | None:
    if not isinstance(loop, For) or not any(isinstance(s, For) for s in walk.statements(loop.body)):
        return None
    phases = _phases(loop)
    if phases == 1 and not _is_trade(loop.body[-1]):
        return None
    length = len(loop.body)
    while length and _is_trade(loop.body[length - 1]):
        length -= 1
    own = set(walk.variables_set(loop.body[:length]))
    while length < len(loop.body) and own.intersection(
        walk.variables_read(loop.body[length : length + 1])
    ):
        length += 1  # the release of a temporary
    work, trade = loop.body[:length], loop.body[length:]
    turn = _permutation(trade) if trade else {}
    if turn is None or own & set(turn) or walk.escapes(work):
        return None
    turns: list[Mapping[Var, Var]] = [{var: var for var in turn}]
    while (following := {var: turns[-1][source] for var, source in turn.items()}) != turns[0]:
        turns.append(following)
    turns *= lcm(len(turns), phases) // len(turns)
    size = sum(1 for _ in walk.statements(work)) * len(turns)
    if not (1 < len(turns) <= MAX_PERIOD and size <= MAX_UNROLLED_STATEMENTS):
        return None

    period, counter = len(turns), Var(f"{loop.var.name}/{len(turns)}", I64)
    inside = walk.count_reads(work)
    private = {var for var in own if inside[var] >= reads[var]} - set(scalars.exposed(work))
    steps = Var(f"{loop.var.name} steps", I64)
    copies: list[Stmt] = []
    for phase, names in enumerate(turns):
        fresh = {var: Var(var.name + "'" * phase, var.type) for var in private}
        copy = _renamed(work, {**names, **fresh})
        if copy is None:
            return None
        step = build.add(build.mul(counter, period), phase)
        copy = walk.rewrite(copy, walk.substitution({loop.var: build.add(loop.start, step)}))
        copies += build.when(build.op("lt", step, steps) if phase else build.TRUE, copy)
    if set(walk.variables(loop.start)) & {*own, *turn}:
        return None
    left_over = build.op("mod", steps, period)
    return (
        Assign(steps, build.op("max", build.sub(loop.stop, loop.start), 0), at=loop.at),
        replace(
            loop,
            var=counter,
            start=build.ZERO,
            stop=build.ceil_div(steps, period),
            body=tuple(copies),
        ),
        *(
            s
            for phase in range(period - 1)
            for s in build.when(build.op("gt", left_over, phase), trade)
        ),
    )


def _permutation(trade: Body) -> dict[Var, Var] | None:
    """For each variable, the one whose value it ends with, if values only change places."""
    holds: dict[Expr, Expr] = {}
    references: Counter[Expr] = Counter()
    for stmt in trade:
        if isinstance(stmt, Assign):
            holds[stmt.target] = holds.get(stmt.value, stmt.value)
        elif isinstance(stmt, Call):
            references[holds.get(stmt.args[0], stmt.args[0])] += (
                1 if stmt.function == "retain" else -1
            )
    inputs = scalars.exposed(trade)
    turn = {var: source for var in inputs if isinstance(source := holds.get(var), Var)}
    moves_arrays = any(var.type == POINTER for var in turn)
    is_whole = set(turn.values()) == set(turn) == set(inputs)
    return turn if moves_arrays and is_whole and not any(references.values()) else None


def _renamed(body: Body, names: Mapping[Var, Var]) -> Body | None:
    """None if an array would take the place of one that is laid out differently."""
    existing = {array.data: array for array in walk.arrays(body)}
    rule = walk.substitution(names)
    arrays: dict[Array, Array] = {}
    for array in walk.arrays(body):
        data = names.get(array.data, array.data)
        moved = array._replace(
            data=data, shape=tuple(map(rule, array.shape)), strides=tuple(map(rule, array.strides))
        )
        if data != array.data and data in existing:
            other = existing[data]
            if moved._replace(name=other.name, storage=other.storage) != other:
                return None
            moved = other
        elif data != array.data:
            if data.name.rstrip("'") != array.data.name:
                return None
            moved = moved._replace(storage=frozenset({data.name}))
        arrays[array] = moved
    is_one_name_each = len(existing) == len(arrays)
    return walk.renamed(body, names, arrays) if is_one_name_each else None
