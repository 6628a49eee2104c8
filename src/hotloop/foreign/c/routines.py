"""C's statements and functions. A call within the file is inlined."""

from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from typing import Any

from pycparser import c_ast

from hotloop.foreign import arguments, counting, numbers, preprocess, views
from hotloop.foreign.c import library, pointers, types
from hotloop.foreign.c.expressions import Expressions
from hotloop.foreign.c.names import Value
from hotloop.foreign.c.unit import Node, Unit
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.files import Files, Request
from hotloop.foreign.routines import Parameter, chosen
from hotloop.foreign.views import View
from hotloop.frontend.casts import negate
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Forever


def find(request: Request, files: Files) -> "Routine":
    unit = Unit(preprocess.tokens(request, files))
    names = list(unit.functions)
    if request.function is None and len(names) > 1 and "main" in names:
        names.remove("main")
    return Routine(unit, chosen(request, names, request.function))


class Routine:
    def __init__(self, unit: Unit, name: str) -> None:
        self._unit, self.name = unit, name
        self.at = unit.functions[name][0].at
        c = _Statements(unit, Emitter("exact", name, self.at))
        self.parameters = [
            Parameter(node.name, c.element_of(type), len(type.axes))
            for node, type in c.parameters(unit.function(name))
        ]

    def run(self, b: Emitter, given: Sequence[Any]) -> list[Expr]:
        values: list[Value] = []
        for parameter, value in zip(self.parameters, given, strict=True):
            if not parameter.rank:
                values.append(arguments.number(b, parameter, value))
            elif value is None:
                values.append(views.null(b, parameter.name, parameter.type, parameter.rank))
            else:
                values.append(arguments.array(b, parameter, value, "C"))
        result = _Statements(self._unit, b).run(self._unit.function(self.name), values, True)
        return [result] if result else []


class _Statements(Expressions):
    """The scopes also hold, under their keywords, where `break`, `continue` and `return` lead."""

    def parameters(self, function: Node) -> list[tuple[Node, types.CType]]:
        listed = function.decl.type.args
        found = []
        for node in listed.params if listed else ():
            self.locate(node)
            if not isinstance(node, c_ast.Decl | c_ast.Typename):
                raise self.b.refuse("every parameter needs a name and a type")
            if (type := self.type_of(node.type)) != types.CType(None):
                found.append((node, type))
        if not all(node.name for node, _ in found):
            raise self.b.refuse("every parameter needs a name")
        return found

    def call(self, name: str, args: list[Node]) -> Value:
        if name not in self.unit.functions:
            return library.call(self, name, args)
        values = [self._held(self.value(arg)) for arg in args]
        with self.b.inlining(name):
            return self.run(self.unit.function(name), values, False)

    def run(self, function: Node, values: list[Value], is_entry: bool) -> Expr | None:
        b = self.b
        with self.seeing(ChainMap()):
            parameters = self.parameters(function)
            self.locate(function.decl)
            if len(values) != len(parameters):
                raise b.refuse(f"`{function.decl.name}` takes {len(parameters)} arguments")
            returned = self.type_of(function.decl.type.type)
            if returned.axes:
                raise b.refuse("a function cannot return a pointer", "Pass the array to it.")
            result = returned.element and b.variable(function.decl.name, returned.element)
            with b.scope("return") as label:
                self.names["return"] = label, result
                for (node, type), value in zip(parameters, values, strict=True):
                    self._bind(node.name, type, value, is_entry)
                self.statement(function.body)
        return result

    def _bind(self, name: str, type: types.CType, value: Value, is_entry: bool) -> None:
        b, element = self.b, self.element_of(type)
        if not type.axes:
            number = numbers.converted(self.as_number(value), element)
            self.names[name] = b.variable(name, element, number)
            return
        extents = self.extents(type)
        if is_entry and isinstance(value, View):
            value = arguments.with_extents(b, name, value, extents, slowest=0)
            extents = [None] * len(extents)
        self.names[name] = pointer = pointers.declare(b, name, type, extents)
        self.point(pointer, self.retyped(name, value, type, extents))

    def statement(self, node: Node) -> None:
        if node is None:
            return
        b = self.b
        self.locate(node)
        b.count_statement()
        match node:
            case c_ast.Compound():
                with self.seeing(self.names.new_child()):
                    self._each(node.block_items or [])
            case c_ast.DeclList():
                self._each(node.decls)
            case c_ast.Decl() | c_ast.Typedef():
                self.declare(node)
            case c_ast.If():
                arms = (partial(self.statement, arm) for arm in (node.iftrue, node.iffalse))
                b.branch(self.condition(node.cond), *arms)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                with self.seeing(self.names.new_child()):
                    self.statement(getattr(node, "init", None))
                    with b.scope("break") as self.names["break"]:
                        self._loop(node)
            case c_ast.Switch():
                with self.seeing(self.names.new_child()), b.scope("break") as self.names["break"]:
                    self._switch(node)
            case c_ast.Break() | c_ast.Continue():
                keyword = type(node).__name__.lower()
                if keyword not in self.names:
                    raise b.refuse(f"`{keyword}` is outside a loop")
                b.leave(self.names[keyword])
            case c_ast.Return():
                label, result = self.names["return"]
                if node.expr is not None and result:
                    self._set(result, self.value(node.expr))
                else:
                    self.statement(node.expr)
                b.leave(label)
            case c_ast.Goto():
                b.jump(node.name)
            case c_ast.Label():
                self.statement(node.stmt)
            case c_ast.EmptyStatement() | c_ast.Pragma():
                pass
            case _:
                self.discard(node)

    def _each(self, nodes: list[Node]) -> None:
        labels = [node.name if isinstance(node, c_ast.Label) else None for node in nodes]
        jumps = list(map(_jumps, nodes)) if any(labels) else []
        self.b.with_jumps(labels, jumps, lambda number: self.statement(nodes[number]))

    def _loop(self, node: Node) -> None:
        b = self.b
        self.locate(node)
        with b.apart() as head:
            test = build.TRUE if node.cond is None else self.condition(node.cond)
        with b.apart() as body, b.scope("continue") as self.names["continue"]:
            self.statement(node.stmt)
        with b.apart() as tail:
            self.statement(getattr(node, "next", None))
        is_tested_first = not isinstance(node, c_ast.DoWhile)
        if not (is_tested_first and counting.emit_if_counted(b, head, test, body, tail)):
            with b.apart(head):
                b.leave(self.names["break"], negate(test))
            parts = [head, body, tail] if is_tested_first else [body, head]
            b.emit(Forever(parts, at=b.at))  # type: ignore[arg-type]

    def _switch(self, node: Node) -> None:
        """A case runs if its label or an earlier one matches, and no `break` came between."""
        b = self.b
        subject = b.pin(types.promoted(self.number(node.cond)))
        cases = getattr(node.stmt, "block_items", None) or []
        if not all(isinstance(case, c_ast.Case | c_ast.Default) for case in cases):
            raise b.refuse("a `switch` must hold only cases")
        matches = {
            case: build.op("eq", subject, self.known(case.expr))
            for case in cases
            if isinstance(case, c_ast.Case)
        }
        run: list[Node] = []  # the cases that fall through to the one in hand
        for position, case in enumerate(cases):
            run.append(case)
            if all(each in matches for each in run):
                test = build.any_of(matches[each] for each in run)
            else:  # after `default`, all that gets here runs, but for the labels to come
                later = cases[position + 1 :]
                test = negate(build.any_of(matches[each] for each in later if each in matches))
            if case.stmts:
                b.branch(test, partial(self._each, case.stmts))
                if isinstance(case.stmts[-1], c_ast.Break | c_ast.Continue | c_ast.Return):
                    run = []


def _jumps(node: Node) -> set[str]:
    return {node.name} if isinstance(node, c_ast.Goto) else set().union(*map(_jumps, node))
