"""`for` and `while`: the variables that a loop carries, and their types by fixpoint."""

import ast
from collections.abc import Callable
from dataclasses import replace

from hotloop.frontend import arrays, expressions, iteration, joins, targets
from hotloop.frontend.builder import Block, Builder, DeadEnd
from hotloop.frontend.casts import negate
from hotloop.frontend.finish import freeze
from hotloop.frontend.frames import Arrival, Junction, Variables
from hotloop.frontend.values import (
    UNBOUND,
    MaybeNone,
    MaybeUnbound,
    Scalar,
    Sequence,
    Value,
    View,
    same,
)
from hotloop.ir import build, walk
from hotloop.ir.nodes import Exit, For, Forever, Var

Loop = ast.For | ast.While
Runner = Callable[[Builder, list[ast.stmt]], None]


def translate(b: Builder, node: Loop, run: Runner) -> None:
    frame = b.frame
    walked: Value = None
    if isinstance(node, ast.For):
        walked = expressions.evaluate(b, node.iter)
        if not isinstance(walked, (tuple, list)):
            walked = iteration.sequence(b, walked)
    start, at = b.mark(), b.at
    broken = Junction(b.name("break"), [])
    frame.branches += 1
    try:
        if isinstance(node, ast.For) and isinstance(walked, (tuple, list)):
            items = arrays.settle(b, walked, arrays=not frame.source.is_library)
            _unroll(b, node, items, broken, run)
        else:
            _repeat(b, node, walked, broken, run)
        run(b, node.orelse)
        broken.arrivals.append(joins.arrive(b))
    except DeadEnd:
        liveness = frame.source.liveness
        for gap, variables, _ in broken.arrivals:
            with b.into(gap):
                for name in sorted(liveness.after[node] & liveness.assigned([node])):
                    variables[name] = joins.detach(b, variables.get(name, UNBOUND))
    frame.branches -= 1
    b.at, frame.node = at, node
    b.enclose(start, broken.label)
    if not broken.arrivals:
        raise DeadEnd
    frame.variables = joins.merge(b, broken.arrivals, frame.source.liveness.after[node])


def _unroll(b: Builder, node: ast.For, items: Value, broken: Junction, run: Runner) -> None:
    path = b.frame.path
    try:
        for position, item in enumerate(items):
            b.frame.path = (*path, position)
            targets.assign(b, node.target, item)
            _iteration(b, node, broken, run)
    finally:
        b.frame.path = path


def _iteration(b: Builder, node: Loop, broken: Junction, run: Runner) -> None:
    frame, start, at = b.frame, b.mark(), b.at
    continued = Junction(b.name("continue"), [])
    frame.loops.append((broken, continued))
    try:
        run(b, node.body)
        continued.arrivals.append(joins.arrive(b))
    except DeadEnd:
        pass
    frame.loops.pop()
    b.at, frame.node = at, node
    b.enclose(start, continued.label)
    if not continued.arrivals:
        raise DeadEnd
    frame.variables = joins.merge(b, continued.arrivals, frame.source.liveness.at_head[node])


def _repeat(b: Builder, node: Loop, walked: Sequence | None, broken: Junction, run: Runner) -> None:
    """Translates the body until the types at its end agree with those at its start.

    What was learnt is kept, so an inner loop is right at once when an outer one tries again.
    """
    frame = b.frame
    liveness = frame.source.liveness
    assigned = liveness.assigned([node])
    carried = sorted(assigned & liveness.at_head[node])
    entry = {
        name: arrays.settle(b, value, name)
        if name in carried and name not in frame.homes
        else value
        for name, value in frame.variables.items()
        if name in carried or name not in assigned
    }
    learnt = b.loop_types.setdefault((frame.path, node), {})
    junctions = [frame.returns, broken, *(each for pair in frame.loops for each in pair)]
    mark, counts, outer = b.mark(), [len(j.arrivals) for j in junctions], frame.homes
    apart: dict[str, frozenset[str]] = {}
    while True:
        patterns = {name: _pattern(b, name, entry.get(name, UNBOUND), learnt) for name in carried}
        head = _enter(b, patterns, entry)
        own = {
            var
            for name, home in frame.homes.items()
            if outer.get(name) is not home
            for var in home.parts
        }
        b.mutable |= own
        block: Block = []
        inside = head | {name: _with_storage(head[name], apart[name]) for name in apart}
        frame.variables = dict(inside)
        try:
            finished = _one_pass(b, node, walked, block, broken, run)
            with b.into(block):
                is_stable = _close(b, patterns, inside, learnt)
            if is_stable and not apart and counts == [len(j.arrivals) for j in junctions]:
                apart = _exchanged(b, entry, head, block)
                is_stable = not apart
        except _NoRepeat as ended:
            finished, is_stable = ended.finished, True
        finally:
            frame.homes = outer
            b.mutable -= own
        if is_stable:
            break
        b.rewind(mark)
        for junction, count in zip(junctions, counts, strict=True):
            del junction.arrivals[count:]
    if walked is None and finished is None:
        raise DeadEnd
    frame.variables = head if finished is None else finished.variables
    frame.variables.update({name: head[name] for name in apart})


def _with_storage(view: View, storage: frozenset[str]) -> View:
    return replace(view, base=view.base._replace(storage=storage))


def _exchanged(
    b: Builder, entry: Variables, head: Variables, block: Block
) -> dict[str, frozenset[str]]:
    """The storage that arrays may claim within one iteration if they only trade places.

    After `old, new = new, old` either name may be either buffer, but never the same as the other.
    """
    ends = b.frame.variables
    names = [n for n, x in head.items() if isinstance(x, View) and ends.get(n, x) is not x]
    if not names or sorted(id(head[n]) for n in names) != sorted(id(ends[n]) for n in names):
        return {}
    own = {name: entry[name].base.storage for name in names}
    shared: frozenset[str] = frozenset().union(*own.values())
    body, bases = freeze(block), [head[name].base for name in names]
    if len(shared) < sum(map(len, own.values())) or b.routines:
        return {}
    if any(array.storage & shared and array not in bases for array in walk.arrays(body)):
        return {}
    # What else the loop carries must not take the narrower claim out of it.
    if any(
        isinstance(x, (tuple, MaybeNone, MaybeUnbound)) and ends.get(n) is not x
        for n, x in head.items()
    ):
        return {}
    b.exchanged.append(shared)
    b.stored.append(shared)
    return own


class _NoRepeat(Exception):
    """The body never reaches its end."""

    def __init__(self, finished: Arrival | None) -> None:
        self.finished = finished


def _pattern(b: Builder, name: str, value: Value, learnt: Variables) -> Value:
    # Code that uses a None which later iterations replace must not be refused on the first try.
    pattern = MaybeNone(UNBOUND, False) if value is None else joins.opened(value, numbers_only=True)
    if name in learnt:
        try:
            return joins.join(value, learnt[name])
        except joins.Mismatch:
            del learnt[name]
    return pattern


def _enter(b: Builder, patterns: Variables, entry: Variables) -> Variables:
    """Gives each carried variable a home, or keeps the one that an outer loop gave it."""
    frame, head = b.frame, dict(entry)
    frame.homes = dict(frame.homes)
    for name, pattern in patterns.items():
        home = frame.homes.pop(name, None)
        if home is None or not same(joins.opened(home), pattern):
            home = joins.instantiate(b, pattern, name)
        joins.move(b, [home], [entry.get(name, UNBOUND)])
        head[name] = home
        if isinstance(home, Scalar):
            frame.homes[name] = home
    return head


def _one_pass(
    b: Builder, node: Loop, walked: Sequence | None, block: Block, broken: Junction, run: Runner
) -> Arrival | None:
    """Emits the loop around `block`. For `while`, gives the path on which its test fails."""
    finished = None
    if isinstance(node, ast.For) and walked is not None:
        counter: Var = b.counter(getattr(node.target, "id", "n"), walked.start)
        b.emit(For(counter, walked.start, walked.stop, block, at=b.at))
    else:
        start, label = b.mark(), b.name("while")
        b.emit(Forever(block, at=b.at))
        b.enclose(start, label)
    with b.into(block):
        try:
            if isinstance(node, ast.For) and walked is not None:
                targets.assign(b, node.target, walked.item(counter))
            elif isinstance(node, ast.While):
                test = expressions.condition(b, node.test)
                if test != build.TRUE:
                    finished = Arrival([], dict(b.frame.variables))
                    b.emit(list(build.when(negate(test), (Exit(label, at=b.at),))))
                if test == build.FALSE:
                    raise DeadEnd
            _iteration(b, node, broken, run)
        except DeadEnd:
            raise _NoRepeat(finished) from None
    return finished


def _close(b: Builder, patterns: Variables, head: Variables, learnt: Variables) -> bool:
    """Carries the variables round to the next iteration, unless their types must widen first."""
    ends = {name: b.frame.variables.get(name, UNBOUND) for name in patterns}
    is_stable = True
    for name, pattern in patterns.items():
        if ends[name] is not head[name]:
            ends[name] = arrays.settle(b, ends[name], name)
            wider = joins.join_named(b, name, [pattern, ends[name]])
            if not same(wider, pattern):
                learnt[name], is_stable = wider, False
    if is_stable:
        changed = [name for name in patterns if ends[name] is not head[name]]
        plain = all(isinstance(head[name], (Scalar, MaybeUnbound)) for name in changed)
        plain = plain and not any(isinstance(value, MaybeUnbound) for value in head.values())
        homes, values = [head[name] for name in changed], [ends[name] for name in changed]
        joins.move(b, homes, values, at_once=not plain)
    return is_stable
