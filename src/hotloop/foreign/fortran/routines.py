"""Fortran's statements and procedures. A call is inlined."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from hotloop.foreign import counting, numbers
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.files import Files, Request
from hotloop.foreign.fortran import arithmetic, arrays
from hotloop.foreign.fortran.arrays import Lazy, Value
from hotloop.foreign.fortran.expressions import Expressions
from hotloop.foreign.fortran.names import Absent, Allocatable, Element, Frame, Given, Procedure
from hotloop.foreign.fortran.reading import Node
from hotloop.foreign.fortran.scopes import Scope, Unit, jumps_in, kind, label_of, listed, name_of
from hotloop.foreign.routines import chosen
from hotloop.foreign.views import View
from hotloop.frontend.casts import negate
from hotloop.frontend.finish import freeze
from hotloop.ir import build, walk
from hotloop.ir.nodes import Expr, Forever, Load, Store, Var
from hotloop.ir.types import BOOL, I64

_IGNORED = ("Continue_Stmt", "End_Do_Stmt", "Format_Stmt")


def find(request: Request, files: Files) -> "Routine":
    unit = Unit(request, files)
    scopes = dict(unit.procedures)
    for module in unit.modules.values():
        scopes = module.procedures | scopes
    name = chosen(request, scopes, request.function and request.function.lower())
    return Routine(unit, scopes[name])


class Routine:
    def __init__(self, unit: Unit, scope: Scope) -> None:
        self._unit, self._scope = unit, scope
        self.name, self.at = scope.name, scope.at
        f = _Statements(unit, Emitter("exact", self.name, self.at))
        with f.within(self._frame(f)):
            self.parameters = [f.parameter(scope.entities[name]) for name in scope.dummies]

    def _frame(self, f: "_Statements") -> Frame:
        host = self._scope.host
        return Frame(self._scope, f.module_frame(host) if host else None, [])

    def run(self, b: Emitter, given: Sequence[Any]) -> list[Expr]:
        """A scalar that was passed as a number cannot change in place, so it is returned."""
        f, scope = _Statements(self._unit, b), self._scope
        frame = self._frame(f)
        frame.actuals = dict(zip(scope.dummies, map(Given, given), strict=True))
        result = f.run(frame)
        if result is not None and not isinstance(result, Expr):
            raise b.refuse("a kernel cannot return an array", "Make it a subroutine.")
        assigned = walk.variables_set(freeze(b.block[-1:]))
        outputs: list[Expr] = [result] if result else []
        for name in scope.dummies:
            value, attributes = frame.values[name], scope.entities[name].attributes
            is_output = value in assigned or attributes & {"intent(out)", "intent(inout)"}
            if isinstance(value, Var) and is_output and "value" not in attributes:
                outputs.append(value)
        return outputs


class _Construct(NamedTuple):
    name: str | None
    labels: dict[str, str]  # where "Exit_Stmt", "Cycle_Stmt" or "Return_Stmt" leads


class _Statements(Expressions):
    _constructs: tuple[_Construct, ...] = ()

    def call(self, procedure: Procedure, args: list[Any], keywords: dict[str, Any]) -> Any:
        b, scope = self.b, procedure.scope
        actuals = dict(zip(scope.dummies, args, strict=False))
        if len(args) > len(actuals) or not keywords.keys() <= set(scope.dummies[len(args) :]):
            raise b.refuse(f"the arguments of {scope.name} are {', '.join(scope.dummies)}")
        actuals = {name: x for name, x in (actuals | keywords).items() if x is not None}

        def once(*values: Any) -> Any:
            with b.inlining(scope.name):
                return self.run(
                    Frame(scope, procedure.host, [], dict(zip(actuals, values, strict=True)))
                )

        has_arrays = any(isinstance(x, View | Lazy) for x in actuals.values())
        if scope.is_elemental and scope.result and has_arrays:
            return arrays.elemental(b, once, *map(self.read, actuals.values()))
        return once(*actuals.values())

    def run(self, frame: Frame) -> Any:
        b, scope, outer = self.b, frame.scope, self._constructs
        with self.within(frame):
            for node in scope.lacking:
                b.at = scope.position(node)
                raise self._lacking(node)
            b.emit(frame.entry)
            for name, entity in scope.entities.items():
                if name in scope.dummies or self.is_supported(entity):
                    self.find(name)
            with b.scope("return") as label:
                self._constructs = (_Construct(None, {"Return_Stmt": label}),)
                self._each(scope.statements)
            self._constructs = outer
            return scope.result and self.read(self.find(scope.result))

    def _lacking(self, node: Node) -> Exception:
        word = kind(node).rsplit("_", 1)[0].replace("_", " ").lower()
        return self.b.refuse(f"this statement ({word}) is not supported")

    def _each(self, nodes: Sequence[Node]) -> None:
        def emit(number: int) -> None:
            self.b.at = self.frame.scope.position(nodes[number])
            self.b.count_statement()
            self._statement(nodes[number])

        labels = list(map(label_of, nodes))
        self.b.with_jumps(labels, list(map(jumps_in, nodes)) if any(labels) else [], emit)

    def _statement(self, node: Node) -> None:
        b = self.b
        match kind(node):
            case "Assignment_Stmt":
                self._assign(node)
            case "If_Stmt":
                b.branch(self.condition(node.items[0]), partial(self._statement, node.items[1]))
            case "If_Construct":
                self._first_of(_arms(node, "If_Then_Stmt", "Else_If_Stmt", "Else_Stmt"), self._test)
            case "Case_Construct":
                subject = b.pin(self.number(node.children[0].items[0]))
                arms = sorted(_arms(node, "Case_Stmt"), key=lambda x: not x[0].items[0].items[0])
                self._first_of(arms, partial(self._matches, subject))
            case (
                "Block_Nonlabel_Do_Construct"
                | "Block_Label_Do_Construct"
                | "Action_Term_Do_Construct"
            ):
                self._do(node.children[0], node.children[1:])
            case "Forall_Stmt":
                self._forall(node.items[0], [node.items[1]])
            case "Forall_Construct":
                self._forall(node.children[0].items[1], node.children[1:-1])
            case "Exit_Stmt" | "Cycle_Stmt" | "Return_Stmt":
                self._jump(kind(node), node.items[-1] and name_of(node.items[-1]))
            case "Goto_Stmt":
                b.jump(*jumps_in(node))
            case "Associate_Construct":
                self._associate(listed(node.children[0].items[1]), node.children[1:-1])
            case "Call_Stmt":
                name = name_of(node.items[0])
                found = None if name in self.frame.scope.entities else self.find(name)
                self.call(
                    self.procedure(name, found), *self.arguments(listed(node.items[1]), self.actual)
                )
            case "Where_Stmt":
                self._assign(node.items[1], self._mask(node.items[0]))
            case "Where_Construct":
                self._where(
                    _arms(node, "Where_Construct_Stmt", "Masked_Elsewhere_Stmt", "Elsewhere_Stmt")
                )
            case "Allocate_Stmt":
                self._succeed(node.items[2])
                for each in listed(node.items[1]):
                    if kind(each) != "Allocation":
                        raise b.refuse(f"`{each}` needs bounds")
                    bounds = self.bounds([axis.items for axis in listed(each.items[1])])
                    self._allocate(self._allocatable(each.items[0]), bounds)
            case "Deallocate_Stmt":
                self._succeed(node.items[1])
                for array in map(self._allocatable, listed(node.items[0])):
                    if array.home is b.block:  # the memory itself is freed after its last use
                        array.view = None
            case "Stop_Stmt" | "Error_Stop_Stmt":
                text = f"{node} on line {b.at.line}".replace("{", "{{").replace("}", "}}")
                b.check(build.TRUE, "RuntimeError", text)
            case what if what not in _IGNORED:
                raise self._lacking(node)

    def _assign(self, node: Node, mask: Value | None = None) -> None:
        b, value = self.b, self.value(node.items[2])
        target = self.reference(node.items[0])
        if isinstance(target, Allocatable) and target.view is None:
            self._allocate(target, [(build.ONE, n) for n in arrays.lazy(b, value).extents])
        if isinstance(target, Allocatable | Absent):
            if isinstance(target := self.read(target), tuple):
                return
        if isinstance(target, Element):
            target = target.onwards.element(b, ())
        if isinstance(target, Lazy):
            raise b.refuse("a vector subscript can only be read", "Write a loop.")
        if not isinstance(target, View | Var | Load):
            hint = "A variable with an initial value can only be read: set it in a statement."
            raise b.refuse(f"`{node.items[0]}` cannot be set", hint)
        if (target.type == BOOL) != (value.type == BOOL):
            raise b.refuse("numbers and logical values are mixed up here")
        if isinstance(target, View):
            arrays.assign(b, target, value, mask)
        elif isinstance(value, tuple) and mask is None:
            b.write(target, numbers.converted(value, target.type))
        else:
            raise b.refuse(f"`{node.items[0]}` is not an array")

    def _associate(self, associations: list[Node], nodes: list[Node]) -> None:
        b, frame, names = self.b, self.frame, {}
        for name, _, selector in (each.items for each in associations):
            found = self.actual(selector)
            found = found.onwards.element(b, ()) if isinstance(found, Element) else found
            names[name_of(name)] = arrays.stored(b, found) if isinstance(found, Lazy) else found
        hidden = {name: frame.values[name] for name in names if name in frame.values}
        frame.values |= names
        self._each(nodes)
        for name in names:
            del frame.values[name]
        frame.values |= hidden

    def _mask(self, node: Node) -> Value:
        test = arrays.elemental(self.b, partial(arithmetic.logical, self.b), self.value(node))
        if isinstance(test, tuple):
            raise self.b.refuse("`where` needs an array", "Use `if`.")
        return arrays.stored(self.b, test, "mask")

    def _where(self, arms: list[list[Node]]) -> None:
        both = partial(arrays.elemental, self.b, partial(build.op, "and"))
        left: Value = build.TRUE
        for head, *body in arms:
            test = build.TRUE if kind(head) == "Elsewhere_Stmt" else self._mask(head.items[0])
            mask, left = both(left, test), both(left, arrays.elemental(self.b, negate, test))
            for node in body:
                self.b.at = self.frame.scope.position(node)
                if kind(node) != "Assignment_Stmt":
                    raise self.b.refuse("`where` may hold only assignments")
                self._assign(node, mask)

    def _allocatable(self, node: Node) -> Allocatable:
        found = self.reference(node)
        if not isinstance(found, Allocatable):
            raise self.b.refuse(f"`{node}` is not a local allocatable array")
        return found

    def _allocate(self, array: Allocatable, bounds: Any) -> None:
        b = self.b
        if array.view is not None and b.is_open(array.home):
            hint = "Allocate and deallocate it within the same branch or loop."
            raise b.refuse(f"`{array.name}` may already be allocated", hint)
        if len(bounds) != array.rank:
            raise b.refuse(f"`{array.name}` has {array.rank} axes, not {len(bounds)}")
        array.view, array.home = self.allocated(array.name, array.type, bounds), b.block

    def _succeed(self, options: Node) -> None:
        """Sets `stat=` to zero: a failure is a `MemoryError`."""
        for option in listed(options):
            status = self.reference(option.items[1]) if option.items[0] == "STAT" else None
            if not isinstance(status, Var | Load):
                raise self.b.refuse(f"`{option}` is not supported")
            self.b.write(status, build.const(0, status.type))

    def _first_of(self, arms: list[list[Node]], test: Callable[[Node], Expr]) -> None:
        if arms:
            head, *body = arms[0]
            self.b.at = self.frame.scope.position(head)
            rest = partial(self._first_of, arms[1:], test)
            self.b.branch(test(head), partial(self._each, body), rest)

    def _test(self, head: Node) -> Expr:
        return build.TRUE if kind(head) == "Else_Stmt" else self.condition(head.items[0])

    def _matches(self, subject: Expr, head: Node) -> Expr:
        def holds(symbol: str, node: Node) -> Expr:
            return arithmetic.OPERATORS[symbol](self.b, subject, self.number(node))

        cases = []
        for each in listed(head.items[0].items[0]):
            if kind(each) == "Case_Value_Range":
                ends = zip((">=", "<="), each.items, strict=True)
                cases.append(build.all_of(holds(symbol, end) for symbol, end in ends if end))
            else:
                cases.append(holds(".eqv." if subject.type == BOOL else "==", each))
        return build.any_of(cases or [build.TRUE])

    def _jump(self, statement: str, name: str | None) -> None:
        for construct in reversed(self._constructs):
            if statement in construct.labels and name in (None, construct.name):
                return self.b.leave(construct.labels[statement])
        raise self.b.refuse("this is outside the loop that it would leave")

    def _do(self, head: Node, nodes: list[Node]) -> None:
        b, outer, control = self.b, self._constructs, head.items[-1]
        test, counted = control.items[:2] if control else (None, None)
        name = head.item.name and head.item.name.lower()

        def iteration() -> None:
            with b.scope("cycle") as cycle:
                labels = {"Exit_Stmt": leave, "Cycle_Stmt": cycle}
                self._constructs = (*outer, _Construct(name, labels))
                self._each(nodes)
            self._constructs = outer

        with b.scope("exit") as leave:
            if counted:
                self._counted(counted[0], counted[1], iteration)
            elif control and not test:
                self._for_each(control.items[-1], iteration)
            else:
                self._while(test, leave, iteration)

    def _while(self, test: Node, leave: str, iteration: Callable[[], object]) -> None:
        b = self.b
        with b.apart() as head:
            holds = self.condition(test) if test else build.TRUE
        with b.apart() as body:
            iteration()
        if not counting.emit_if_counted(b, head, holds, body, []):
            with b.apart(head):
                b.leave(leave, negate(holds))
            b.emit(Forever([head, body], at=b.at))  # type: ignore[arg-type]

    def _for_each(self, header: Node, iteration: Callable[[], object]) -> None:
        """The loops of `do concurrent` or `forall`, whose counters keep their values."""
        b, (ranges, mask) = self.b, header.items
        counters = [self.reference(each.items[0]) for each in listed(ranges)]
        kept = {var: b.pin(var) for var in counters if isinstance(var, Var)}

        def nested(left: list[Node]) -> None:
            if left:
                name, *limits = filter(None, left[0].items)
                self._counted(name, limits, partial(nested, left[1:]))
            else:
                b.branch(self.condition(mask) if mask else build.TRUE, iteration)

        nested(listed(ranges))
        for var, value in kept.items():
            b.assign(var, value)

    def _forall(self, header: Node, nodes: list[Node]) -> None:
        """Each statement must read all before it writes any, which plain loops do unless it reads
        another element of its target."""
        if header.items[1] and nodes[1:]:
            raise self.b.refuse("a `forall` with a mask may hold one statement", "Use `do` loops.")
        for node in nodes:
            with self.b.apart() as loops:
                self._for_each(header, partial(self._statement, node))
            code = freeze(loops)
            targets = {stmt.target for stmt in walk.statements(code) if isinstance(stmt, Store)}
            written = {name for target in targets for name in target.array.storage}
            for load in (e for e in walk.all_expressions(code) if isinstance(e, Load)):
                if load.array.storage & written and {load} != targets:
                    message = f"this `forall` reads other elements of `{load.array.name}`"
                    raise self.b.refuse(message, "Read from a copy, or use array sections.")
            self.b.emit(loops)

    def _counted(self, name: Node, limits: list[Node], iteration: Callable[[], object]) -> None:
        b, var = self.b, self.reference(name)
        if not isinstance(var, Var) or not var.type.is_integer:
            raise b.refuse(f"the counter `{name}` must be a local integer")
        first = self.number(limits[0])
        last, step = (*(b.pin(self.position(node)) for node in limits[1:]), build.ONE)[:2]
        b.check(build.op("eq", step, 0), "ValueError", f"the step is zero on line {b.at.line}")
        b.assign(var, numbers.converted(first, var.type))
        beyond = build.select(build.op("gt", step, 0), build.ONE, build.const(-1, I64))
        with b.apart() as body:
            iteration()
        b.count(var, build.add(last, beyond), step, body)


def _arms(construct: Node, *heads: str) -> list[list[Node]]:
    """Each heading statement with those under it."""
    arms: list[list[Node]] = []
    for node in construct.children[:-1]:
        if kind(node) in heads:
            arms.append([node])
        elif arms:
            arms[-1].append(node)
    return arms
