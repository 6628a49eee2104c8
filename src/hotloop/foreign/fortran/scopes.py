"""What each module and procedure declares. Nothing is evaluated, or refused, until it is used."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fparser.two.utils import walk

from hotloop.foreign.files import Files, Request
from hotloop.foreign.fortran import reading
from hotloop.foreign.fortran.reading import Node
from hotloop.ir.nodes import Position

_PROCEDURES = ("Subroutine_Subprogram", "Function_Subprogram")
_ATTRIBUTE_STATEMENTS = ("Optional_Stmt", "Value_Stmt", "Intent_Stmt", "Pointer_Stmt")
# These give variables storage or values in ways that we do not follow.
_LACKING = ("Common_Stmt", "Equivalence_Stmt", "Data_Stmt", "Save_Stmt", "Stmt_Function_Stmt")


def kind(node: Node) -> str:
    return type(node).__name__


def name_of(node: Node) -> str:
    return str(node).lower()


def listed(node: Node) -> list[Node]:
    if node is None:
        return []
    return list(node.items) if kind(node).endswith("_List") else [node]


def label_of(node: Node) -> str | None:
    item = _source_line(node)
    return str(item.label) if item and item.label else None


def jumps_in(node: Node) -> set[str]:
    return {str(int(str(each.items[0]))) for each in walk([node]) if kind(each) == "Goto_Stmt"}


def _source_line(node: Node) -> Node:
    """Of a construct's first statement."""
    while getattr(node, "item", None) is None and getattr(node, "content", None):
        node = node.content[0]
    return getattr(node, "item", None)


@dataclass
class Entity:
    name: str
    at: Position
    type: Node = None
    shape: Node = None
    value: Node = None
    attributes: set[str] = field(default_factory=set)  # such as "optional" and "intent(in)"


class Use(NamedTuple):
    module: str
    renames: dict[str, str]  # by local name
    is_only: bool
    at: Position


class Scope:
    """A module or a procedure."""

    def __init__(self, node: Node, positions: list[Position], host: Scope | None) -> None:
        self._positions, self.host = positions, host
        head = node.children[0]
        self.name, self.at = name_of(head.items[1]), self.position(head)
        self.is_module = kind(node) == "Module"
        self.entities: dict[str, Entity] = {}
        self.procedures: dict[str, Scope] = {}
        self.uses: list[Use] = []
        self.implicit: dict[str, Node] | None = None  # empty under `implicit none`
        self.access: dict[str, str] = {}  # under "" for the default
        self.lacking: list[Node] = []
        self.statements: list[Node] = []
        self.dummies: list[str] = []
        self.result: str | None = None
        self.is_elemental = False
        if not self.is_module:
            self._heading(head)
        for part in node.children[1:]:
            if kind(part) == "Specification_Part":
                self._specify(part.children)
            elif kind(part) == "Execution_Part":
                self.statements = part.children
            elif kind(part).endswith("Subprogram_Part"):
                inner = (Scope(x, positions, self) for x in part.children if kind(x) in _PROCEDURES)
                self.procedures = {scope.name: scope for scope in inner}

    def position(self, node: Node) -> Position:
        item = _source_line(node)
        return self._positions[item.span[0] - 1] if item else self.at

    @cached_property
    def mentioned(self) -> set[str]:
        return {name_of(node) for node in walk(self.statements) if kind(node) == "Name"}

    def may_write(self, name: str) -> bool:
        """Judges by the intent, or else by whether the name is assigned or passed on."""
        intents = {each for each in self.entities[name].attributes if each.startswith("intent")}
        if intents:
            return intents != {"intent(in)"}
        inner = [s for scope in (self, *self.procedures.values()) for s in walk(scope.statements)]
        targets = [s.items[0] for s in inner if kind(s) == "Assignment_Stmt"]
        targets += [x for s in inner if kind(s) == "Call_Stmt" for x in listed(s.items[1])]
        return any(name_of(x).split("(")[0].split("= ")[-1] == name for x in targets)

    def _entity(self, name: Node, node: Node) -> Entity:
        return self.entities.setdefault(name_of(name), Entity(name_of(name), self.position(node)))

    def _heading(self, head: Node) -> None:
        prefix, _, dummies, suffix = head.items
        self.dummies = [self._entity(each, head).name for each in listed(dummies)]
        if kind(head) == "Function_Stmt":
            result = self._entity(suffix.items[0] if kind(suffix) == "Suffix" else self.name, head)
            self.result = result.name
        for word in prefix.items if prefix else ():
            self.is_elemental |= name_of(word) == "elemental"
            if kind(word).endswith("Type_Spec"):
                result.type = word

    def _specify(self, nodes: list[Node]) -> None:
        for node in nodes:
            match kind(node):
                case "Implicit_Part":
                    self._specify(node.children)
                case "Type_Declaration_Stmt":
                    self._declaration(node)
                case "Implicit_Stmt":
                    self._implicit(node.items[0])
                case "Use_Stmt":
                    self._use(node)
                case "Parameter_Stmt":
                    for pair in listed(node.items[1]):
                        self._entity(pair.items[0], node).value = pair.items[1]
                case "Dimension_Stmt":
                    for name, shape in node.items[0]:
                        self._entity(name, node).shape = shape
                case "Allocatable_Stmt":
                    for each in listed(node.items[1]):
                        name, shape = getattr(each, "items", None) or (each, None)
                        entity = self._entity(name, node)
                        entity.attributes.add("allocatable")
                        entity.shape = shape or entity.shape
                case "Access_Stmt":
                    for name in listed(node.items[1]) or [""]:
                        self.access[name_of(name)] = name_of(node.items[0])
                case statement if statement in _ATTRIBUTE_STATEMENTS:
                    word = name_of(node.items[0]).replace(" ", "")
                    word = f"intent({word})" if statement == "Intent_Stmt" else word
                    for name in listed(node.items[1]):
                        self._entity(name, node).attributes.add(word)
                case statement if statement in _LACKING:
                    self.lacking += [] if self.is_module else [node]

    def _declaration(self, node: Node) -> None:
        type, attributes, entities = node.items
        shapes = (x.items[1] for x in listed(attributes) if kind(x) == "Dimension_Attr_Spec")
        shared = next(shapes, None)
        for each in listed(entities):
            name, shape, _, value = each.items
            entity = self._entity(name, node)
            entity.at, entity.type = self.position(node), type
            entity.shape = shape or shared or entity.shape
            entity.value = value.items[1] if value else entity.value
            entity.attributes.update(name_of(x).replace(" ", "") for x in listed(attributes))
            for word in entity.attributes & {"public", "private"}:
                self.access[entity.name] = word

    def _implicit(self, rules: Node) -> None:
        self.implicit = self.implicit or {}
        for rule in [] if rules == "NONE" else listed(rules):
            for letters in listed(rule.items[1]):
                first, last = (ord(name_of(x or letters.items[0])) for x in letters.items)
                self.implicit.update({chr(n): rule.items[0] for n in range(first, last + 1)})

    def _use(self, node: Node) -> None:
        *_, module, separator, names = node.items
        pairs = (x.items[1:] if kind(x) == "Rename" else (x, x) for x in listed(names))
        renames = {name_of(local): name_of(own) for local, own in pairs}
        self.uses.append(Use(name_of(module), renames, "ONLY" in separator, self.position(node)))


class Unit:
    """A file's modules and external procedures."""

    def __init__(self, request: Request, files: Files) -> None:
        self._request, self._files = request, files
        self.procedures: dict[str, Scope] = {}
        self.modules: dict[str, Scope] = {}
        self._read(request)

    def _read(self, request: Request) -> None:
        tree, positions = reading.parse(request, self._files)
        for node in tree.children if tree else ():
            if kind(node) in ("Module", *_PROCEDURES):
                scope = Scope(node, positions, None)
                (self.modules if scope.is_module else self.procedures).setdefault(scope.name, scope)

    def module(self, name: str) -> Scope | None:
        """One that the file lacks is sought in a file of its own name."""
        for suffix in (".f90", ".F90"):
            if name not in self.modules:
                if path := reading.located(self._request, self._files, name + suffix):
                    self._read(self._request._replace(path=path))
        return self.modules.get(name)
