"""Follows a kernel's IR for a window of open length, and lists its stores along the split axis."""

from __future__ import annotations

from collections.abc import Collection
from itertools import count

from hotloop.analysis.affine import Affine
from hotloop.dask import folding
from hotloop.dask.evaluation import Evaluation, Sweep
from hotloop.dask.halos import CHECKS, Flow, Repeat
from hotloop.dask.values import (
    CARRIES,
    CONTROL,
    LENGTH,
    POSITION,
    RESHAPES,
    SAME,
    WRAPS,
    ZERO,
    Buffer,
    Count,
    Data,
    Differing,
    Partial,
    Place,
    Pointer,
    State,
    Terms,
    Unsplittable,
    Value,
    data,
    is_same_everywhere,
    joined,
    merged,
    mixed,
    number,
)
from hotloop.ir import services, walk
from hotloop.ir.nodes import (
    Allocate,
    Assign,
    Body,
    Call,
    Exit,
    For,
    Forever,
    If,
    Prefetch,
    Raise,
    Scope,
    Stmt,
    Store,
    Var,
)

MAX_BORDER = 256  # iterations at each end of a sweep that may differ from its interior
MAX_UNROLLED = 128
MAX_PERIOD = 8  # iterations that swapped arrays may take to come back to their places
MAX_STATEMENTS = 300_000


class TooLong(Exception):
    """The kernel takes too long to follow."""


class Tracer:
    """Methods take a state, which they may change, and give the next one or None at a dead end."""

    def __init__(self, whole_length: int) -> None:
        self.value = Evaluation(whole_length)
        self.trace: list[Flow | Repeat] = []
        self.exits: list[tuple[str, State]] = []  # that have not reached the end of their scope
        self.raised: Raise | None = None
        self.statements = 0

    def body(self, body: Body, state: State | None) -> State | None:
        for stmt in body:
            if state is None:
                break
            self.statements += 1
            if self.statements > MAX_STATEMENTS:
                raise TooLong
            try:
                state = self._statement(stmt, state)
            except Unsplittable as refusal:
                refusal.at = refusal.at or stmt.at
                raise
        return state

    def _statement(self, stmt: Stmt, state: State) -> State | None:
        match stmt:
            case Assign() | Store() if self._fold(stmt, state):
                pass
            case Assign():
                self._assign(stmt, state)
            case Store():
                self._store(stmt, state)
            case Allocate():
                self._allocate(stmt, state)
            case If():
                return self._branch(stmt, state)
            case For():
                return self._for(stmt, state)
            case Forever():
                return self._until_steady(stmt, state, SAME, None)
            case Scope():
                return self._scope(stmt, state)
            case Exit():
                self.exits.append((stmt.label, state))
                return None
            case Raise():
                self.raised = stmt
                if reads := data(state[CONTROL]).reads:
                    self._flow(Place(CHECKS, min(read.anchor for read in reads), 0, 0), reads)
                return None
            case Call() if stmt.function in ("retain", "release", "show"):
                pass
            case Prefetch():
                pass
            case Call() if stmt.function == "threads":  # no result depends on their number
                state[stmt.results[0]] = Affine.of(1)
            case Call() if stmt.function not in services.CALLABLE:
                args = [self.value(arg, state) for arg in stmt.args]
                if any(isinstance(arg, Pointer) for arg in args):
                    raise Unsplittable("it passes arrays to a recursive function")
                state.update(dict.fromkeys(stmt.results, data(*args, state[CONTROL])))
                if self.value.sweep:
                    self.value.sweep.spoiled.update(stmt.results)
            case _:
                raise Unsplittable("it does something that cannot be followed")
        return state

    def _assign(self, stmt: Assign, state: State) -> None:
        value = self.value(stmt.value, state)
        if isinstance(value, Data | Count | Partial):
            value = under(value, state[CONTROL])
        state[stmt.target] = placed(value, stmt)
        if self.value.sweep:
            self.value.sweep.spoiled.add(stmt.target)

    def _fold(self, stmt: Assign | Store, state: State) -> bool:
        """Notes a term of a sum or an extreme that the sweep carries, if the statement adds one."""
        sweep = self.value.sweep
        if not sweep or not (found := folding.as_fold(stmt)):
            return False
        targets: Collection[Var | Buffer]
        if isinstance(stmt, Assign):
            targets, address = [stmt.target], SAME
            if stmt.target in sweep.spoiled:
                return False
        else:
            buffers, address = self.value.locate(stmt.target, state)
            if isinstance(buffers, Place) or buffers & sweep.own:
                return False
            targets = buffers
        term = merged(self.value(found[1], state), address, state[CONTROL])
        if isinstance(term, Differing) or any(read.anchor != "position" for read in term.reads):
            return False
        buffer = Buffer(f"$terms {id(stmt.target)} {sweep.start} {sweep.margin}")
        self._flow(Place(buffer, "position", 0, 0), term.reads)
        terms = frozenset({Terms(buffer, sweep.start, sweep.margin)})
        for target in targets:
            part = Partial(found[0], stmt.value.type, terms)
            both = mixed(sweep.folds.get(target, part), part, SAME)
            sweep.folds[target] = both if isinstance(both, Partial) else part
            if not isinstance(both, Partial):
                sweep.spoiled.add(target)
        return True

    def _store(self, stmt: Store, state: State) -> None:
        target, address = self.value.locate(stmt.target, state)
        value, choice = self.value(stmt.value, state), data(address, state[CONTROL])
        sweep = self.value.sweep
        if isinstance(target, Place):
            stored = data(value, choice)
            if sweep:
                sweep.written.add(target)
                is_shared = target.anchor != "position" or target.low != target.high
                others = (place for place in sweep.accesses if place.buffer == target.buffer)
                if is_shared or any(place != target for place in others):
                    raise Unsplittable(CARRIES)
            self._flow(target, stored.reads)
            return
        if sweep and not target <= sweep.own:
            raise Unsplittable(CARRIES)
        if not isinstance(value, Partial):
            data(value)
        for buffer in target:
            state[buffer] = placed(mixed(state.get(buffer, SAME), value, choice), stmt)

    def _flow(self, target: Place, reads: frozenset[Place]) -> None:
        if any(read.anchor != target.anchor for read in reads):
            everywhere = "it uses an element at a fixed place all along the axis"
            raise Unsplittable(everywhere if target.anchor == "position" else WRAPS)
        sweep = self.value.sweep
        self.trace.append(Flow(target, reads, *((sweep.start, sweep.margin) if sweep else ())))

    def _allocate(self, stmt: Allocate, state: State) -> None:
        array = stmt.array
        shape = [self.value(size, state) for size in array.shape]
        buffer = Buffer(array.data.name)
        for size, stride in zip(shape, array.strides, strict=True):
            if isinstance(size, Affine) and number(size - LENGTH) is not None:
                stride_bytes = number(self.value(stride, state))
                if self.value.sweep or buffer.extent is not None:
                    raise Unsplittable("it pairs each element of the axis with every other")
                if not stride_bytes:
                    raise Unsplittable(RESHAPES)
                buffer = Buffer(buffer.name, 0, size, stride_bytes)
        others = data(*(size for size in shape if size != buffer.extent))
        if buffer.extent is None:
            # What is not set may as well be zero. An earlier block from here may still be in use.
            fresh = ZERO if others == SAME else others
            state[buffer] = mixed(state.get(buffer, ZERO), fresh, SAME)
        else:
            state.pop(array.data, None)
            live = {value.split for value in state.values() if isinstance(value, Pointer)}
            generations = (buffer._replace(generation=n) for n in count())
            buffer = next(each for each in generations if each not in live)
        state[array.data] = Pointer(frozenset({buffer}))

    def _branch(self, stmt: If, state: State) -> State | None:
        if any(isinstance(s, Raise) and s.message == "array is too big" for s in stmt.then):
            return self.body(stmt.otherwise, state)
        if self.value.sweep and (update := folding.as_extreme(stmt)) and self._fold(update, state):
            return state
        condition = self.value(stmt.condition, state)
        if (taken := number(condition)) is not None:
            return self.body(stmt.then if taken else stmt.otherwise, state)
        control, exits = state[CONTROL], len(self.exits)
        state[CONTROL] = data(condition, control)
        after = joined(self.body(stmt.then, dict(state)), self.body(stmt.otherwise, state))
        return self._rejoined(after, control, exits)

    def _scope(self, scope: Scope, state: State) -> State | None:
        control, exits = state[CONTROL], len(self.exits)
        after = self.body(scope.body, state)
        for label, other in self.exits[exits:]:
            after = joined(after, other) if label == scope.label else after
        self.exits[exits:] = [each for each in self.exits[exits:] if each[0] != scope.label]
        return self._rejoined(after, control, exits)

    def _rejoined(self, state: State | None, control: Value, exits: int) -> State | None:
        """A test stops mattering once every path that it led to has met again."""
        if state is not None and len(self.exits) == exits:
            state[CONTROL] = control
        return state

    def _for(self, loop: For, state: State) -> State | None:
        start, stop = self.value(loop.start, state), self.value(loop.stop, state)
        if not (isinstance(start, Affine) and isinstance(stop, Affine)):
            return self._until_steady(loop, state, data(start, stop), None)
        trips = stop - start
        if trips.uses((LENGTH, POSITION)):
            first, beyond = number(start), number(stop - LENGTH)
            if self.value.sweep:
                raise Unsplittable("it pairs each element of the axis with many others")
            if first is None or beyond is None:
                raise Unsplittable(RESHAPES)
            return self._sweep(loop, state, first, -beyond)
        most = self.value.bounds(trips)[1]
        if most <= 0:
            return state
        self.value.counters[loop.var] = 0, most - 1
        if trips.terms:
            return self._until_steady(loop, state, start + loop.var, most)
        marks = len(self.trace), len(self.exits)
        try:
            return self._counted(loop, dict(state), start + loop.var, most)
        except Unsplittable:
            if most > MAX_UNROLLED:
                raise
        # A test on the counter, such as that of a stencil's border, may be what keeps it safe.
        del self.trace[marks[0] :], self.exits[marks[1] :]
        return self._unrolled(loop, state, start, most)

    def _unrolled(self, loop: For, state: State | None, start: Affine, trips: int) -> State | None:
        for done in range(trips):
            if state is not None:
                state[loop.var] = start + done
                state = self.body(loop.body, state)
        return state

    def _iteration(self, loop: For | Forever, state: State, counter: Value) -> State | None:
        """Any one iteration. Afterwards the counter has moved on, so no form may mention it."""
        state, exits = dict(state), len(self.exits)
        if isinstance(loop, Forever):
            return self.body(loop.body, state)
        state[loop.var] = counter
        after = self.body(loop.body, state)
        for each in filter(None, (after, *(other for _, other in self.exits[exits:]))):
            del each[loop.var]
            for key, value in each.items():
                form = value.offset_bytes if isinstance(value, Pointer) else value
                if isinstance(form, Affine) and form.coefficient(loop.var):
                    vague = merged(form, each[CONTROL])
                    is_pointer = isinstance(value, Pointer)
                    each[key] = Pointer(value.buffers, vague) if is_pointer else vague  # type: ignore[union-attr]
        return after

    def _counted(self, loop: For, state: State, counter: Affine, trips: int) -> State | None:
        """Goes round until a state comes again, as it does when arrays are swapped."""
        states, marks = [state], [len(self.trace)]
        for done in range(1, min(trips, MAX_PERIOD) + 1):
            after = self._iteration(loop, states[-1], counter)
            if after is None or done == trips:
                return after
            marks.append(len(self.trace))
            if after in states:
                first = states.index(after)
                rounds, rest = divmod(trips - first, done - first)
                cycle = self.trace[marks[first] :]
                last = self.trace[marks[first] : marks[first + rest]]
                self.trace[marks[first] :] = [Repeat(cycle, rounds, loop.at), *last]
                return states[first + rest]
            states.append(after)
        return self._until_steady(loop, states[-1], counter, trips - MAX_PERIOD)

    def _until_steady(
        self, loop: For | Forever, state: State, counter: Value, most: int | None
    ) -> State | None:
        """Finds a state that covers the start of every iteration."""
        control, mark, exits = state[CONTROL], len(self.trace), len(self.exits)
        if isinstance(counter, Data):
            state[CONTROL] = merged(control, counter)
        while True:
            del self.trace[mark:], self.exits[exits:]
            wider = joined(state, self._iteration(loop, state, counter))
            if wider is None or wider == state:
                break
            state = wider
        self.trace[mark:] = [Repeat(self.trace[mark:], most, loop.at)]
        return self._rejoined(state, control, exits) if isinstance(loop, For) else None

    def _sweep(self, loop: For, state: State, first: int, short: int) -> State | None:
        """From `first` to the length less `short`: one border, the interior, the other border."""
        allocations = (s for s in walk.statements(loop.body) if isinstance(s, Allocate))
        sweep = Sweep(first, short, frozenset(Buffer(s.array.data.name) for s in allocations))
        state = {key: value for key, value in state.items() if key not in sweep.own}
        mark = len(self.trace)
        self._interior(loop, state, sweep)  # only to find its margins
        del self.trace[mark:]
        if max(sweep.start - first, sweep.margin - short) > MAX_BORDER:
            raise Unsplittable("what it does depends on its position along the axis")
        self.value.holds(Affine.of(LENGTH) - sweep.start - sweep.margin)
        after = self._unrolled(loop, state, Affine.of(first), sweep.start - first)
        after = after and self._interior(loop, after, sweep)
        return self._unrolled(loop, after, Affine.of(LENGTH) - sweep.margin, sweep.margin - short)

    def _interior(self, loop: For, state: State, sweep: Sweep) -> State | None:
        carried, before = Differing(CARRIES, loop.at), state
        state = {key: value for key, value in state.items() if key not in sweep.own}
        # The first pass finds the buffers that are folded into, which the second may not read.
        state.update(dict.fromkeys([*walk.variables_set(loop.body), *sweep.folds], carried))
        exits, self.value.sweep = len(self.exits), sweep
        sweep.accesses, sweep.written, sweep.folds, sweep.spoiled = set(), set(), {}, set()
        try:
            after = self.body(loop.body, state | {loop.var: Affine.of(POSITION)})
        finally:
            self.value.sweep = None
        if len(self.exits) > exits:
            raise Unsplittable("it may stop part of the way along the axis")
        written = {place.buffer for place in sweep.written}
        if any(place.buffer in written for place in sweep.accesses - sweep.written):
            raise Unsplittable(CARRIES)
        for target, fold in sweep.folds.items():
            if target not in sweep.spoiled:
                state[target] = placed(folding.started_from(before.get(target, SAME), fold), loop)
        return after and state


def under(value: Data | Count | Partial, control: Value) -> Value:
    """A value that is set on a path which `control` decided on."""
    return value if is_same_everywhere(control) else mixed(value, value, control)


def placed(value: Value, stmt: Stmt) -> Value:
    """With the line to blame, should it be used."""
    return Differing(value.reason, value.at or stmt.at) if isinstance(value, Differing) else value
