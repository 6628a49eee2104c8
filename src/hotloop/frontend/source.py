"""Finds the syntax tree of a function, and makes sure that it is the code that was loaded."""

import ast
import dis
import linecache
import os
from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import CodeType, FunctionType

from hotloop.captures import code_objects
from hotloop.errors import CompileError
from hotloop.frontend.liveness import Liveness
from hotloop.limits import MAX_NESTING, MAX_STATEMENTS

Definition = ast.FunctionDef | ast.Lambda
PACKAGE_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
LIBRARY_FOLDER = os.path.join(os.path.dirname(__file__), "library", "")
_MEANINGFUL = frozenset(
    (*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare)
) | {dis.opmap[name] for name in ("BINARY_OP", "IS_OP", "CONTAINS_OP", "UNARY_NEGATIVE")}


class Source:
    def __init__(self, node: Definition, file: str) -> None:
        self.node = node
        self.file = file
        self.is_library = file.startswith(LIBRARY_FOLDER)
        self.is_users = not file.startswith(PACKAGE_FOLDER)  # a model may have any number of layers
        self.name = getattr(node, "name", "lambda")
        self.body: list[ast.stmt] = (
            [ast.copy_location(ast.Return(node.body), node.body)]
            if isinstance(node, ast.Lambda)
            else node.body
        )
        self.liveness = Liveness(self.body)
        self.has_walrus = self.liveness.has_walrus
        self._inner: dict[ast.AST, Source] = {}

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        everything = ast.walk(self.node)
        return {child: node for node in everything for child in ast.iter_child_nodes(node)}

    def inner(self, node: Definition) -> "Source":
        if node not in self._inner:
            self._inner[node] = Source(node, self.file)
        return self._inner[node]


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _load(code, code.co_filename)


@lru_cache(maxsize=512)
def _load(code: CodeType, file: str) -> Source:
    for _ in range(2):
        lines = linecache.getlines(file)
        for node in _candidates(code, lines):
            if file.startswith(LIBRARY_FOLDER):
                return Source(node, file)
            _check_size(node, file)
            if _compiles_to(node, code):
                return Source(node, file)
        linecache.checkcache(file)
    if lines:
        message = f"the file has changed since {code.co_name}() was defined"
        hint = "Reload the module, or start Python again."
    else:
        message = f"the source of {code.co_name}() is not available"
        hint = "Define it in a file or a notebook cell, not through exec, `python -c` or stdin."
    raise CompileError(message, file, code.co_firstlineno, hint=hint)


def _check_size(definition: Definition, file: str) -> None:
    level: list[ast.AST] = [definition]
    statements = depth = 0
    while level:
        depth += 1
        statements += sum(isinstance(node, ast.stmt) for node in level)
        if depth > MAX_NESTING or statements > MAX_STATEMENTS:
            problem = f"is nested too deeply: the limit is {MAX_NESTING:,} levels"
            hint = "Split the longest expression or chain of `elif`s."
            if statements > MAX_STATEMENTS:
                problem, hint = f"has over {MAX_STATEMENTS:,} statements", "Split the kernel."
            name = getattr(definition, "name", "lambda")
            raise CompileError(f"{name}() {problem}", file, definition.lineno, hint=hint)
        level = [child for node in level for child in ast.iter_child_nodes(node)]


def _candidates(code: CodeType, lines: list[str]) -> Iterator[Definition]:
    """Tries the function's own lines before parsing the whole file."""
    first = code.co_firstlineno
    last = max((end or first for _, end, _, _ in code.co_positions()), default=first)
    own = "".join(lines[first - 1 : last])
    texts = ["".join(lines)]
    if code.co_name != "<lambda>":
        opening = "\n" * (first - 2) + "if 1:\n" if own[:1].isspace() else "\n" * (first - 1)
        texts.insert(0, opening + own)
    for text in texts:
        try:
            tree = ast.parse(text)
        except (SyntaxError, ValueError):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                if min([node.lineno, *(part.lineno for part in node.decorator_list)]) == first:
                    yield node
            elif isinstance(node, ast.Lambda) and (code.co_name, node.lineno) == (
                "<lambda>",
                first,
            ):
                yield node


def _compiles_to(node: Definition, code: CodeType) -> bool:
    if any("@pytest_ar" in c.co_names for c in code_objects(code)):  # it has rewritten assertions
        return True
    stmt = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    try:
        module = compile(ast.Module([stmt], []), "", "exec", dont_inherit=True)
    except SyntaxError:  # `nonlocal`, which is refused later with a better message
        return True
    again = [c for c in module.co_consts if isinstance(c, CodeType)][-1]
    facts = ("co_code", "co_consts", "co_names", "co_varnames")
    if all(getattr(again, fact) == getattr(code, fact) for fact in facts):
        return True
    return _outline(again) == _outline(code)


def _outline(code: CodeType) -> list[object]:
    """The names, constants and operators in order. The exact opcodes depend on the surroundings."""
    outline: list[object] = [code.co_varnames[: code.co_argcount]]
    instructions = list(dis.get_instructions(code))
    for instruction in instructions:
        value = instruction.argval
        if isinstance(value, CodeType):
            return [*outline[:1], *map(_outline, _inner_code(code)), *sorted(_literals(code))]
        if instruction.opcode in _MEANINGFUL and instruction.opname != "MAKE_CELL":
            paired = isinstance(value, tuple) and instruction.opcode not in dis.hasconst
            outline += map(repr, value if paired else (value,))
    return outline


def _inner_code(code: CodeType) -> list[CodeType]:
    return [value for value in code.co_consts if isinstance(value, CodeType)]


def _literals(code: CodeType) -> list[str]:
    """For a function that builds closures, whose loads of names vary with the surroundings."""
    numbers = [repr(value) for value in code.co_consts if isinstance(value, (int, float, complex))]
    return numbers + [i.argrepr for i in dis.get_instructions(code) if i.opname == "BINARY_OP"]
