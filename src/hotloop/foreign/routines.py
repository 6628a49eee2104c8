"""The way in and out of a loaded function, whatever its language."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from hotloop import signature as types
from hotloop.errors import CompileError
from hotloop.foreign.emitter import Emitter, Retry
from hotloop.foreign.files import Request
from hotloop.foreign.positions import with_wide_positions
from hotloop.foreign.webs import with_webs_apart
from hotloop.frontend.finish import finish, freeze
from hotloop.frontend.program import Inputs, Program
from hotloop.frontend.values import Value
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Array, Body, Expr, Function, Position, Raise, Store, Var
from hotloop.ir.types import F32, I64, U64, Type


class Parameter(NamedTuple):
    name: str
    type: Type
    rank: int
    is_optional: bool = False


class Routine(Protocol):
    name: str
    at: Position
    parameters: list[Parameter]

    def run(self, b: Emitter, arguments: Sequence[Value]) -> list[Expr]:
        """Emits the whole call, and gives what it returns."""


def chosen(request: Request, names: Collection[str], name: str | None) -> str:
    if name is None and len(names) == 1:
        (name,) = names
    if name is None or name not in names:
        problem = f"has no function {request.function}" if name else "needs a function's name"
        raise CompileError(f"{request.path} {problem}: it defines {', '.join(names) or 'none'}")
    return name


def declared_signature(routine: Routine) -> tuple[types.ValueType, ...]:
    return tuple(
        types.ArrayType(str(each.type), each.rank, n, n, None)
        if each.rank
        else types.ScalarType(str(each.type), False)
        for n, each in enumerate(routine.parameters)
    )


def translate(routine: Routine, signature: tuple[types.ValueType, ...], math: str) -> Program:
    reaches: dict[int, frozenset[str]] = {}
    while True:
        b = Emitter(math, routine.name, routine.at)
        b.reaches = reaches
        with suppress(Retry):
            return _attempt(b, routine, signature)


def _attempt(b: Emitter, routine: Routine, signature: tuple[types.ValueType, ...]) -> Program:
    inputs = Inputs(b)
    pairs = enumerate(zip(signature, routine.parameters, strict=True))
    arguments = [inputs.value(type, each.name, (n,)) for n, (type, each) in pairs]
    b.emit(b.prologue)
    result, slots = _results(b, routine.run(b, arguments))
    body = with_webs_apart(b, freeze(b.block))
    body = finish(b, _without_unread_tables(b, with_wide_positions(body, b.fitting)), slots)
    written = walk.arrays_written(body)
    storage = {name for array in written for name in array.storage}
    stored = {n: view for n, view in inputs.arrays.items() if view.base.storage & storage}
    for view in stored.values():
        names = (x for x in written if x.data == view.base.data or x in b.moving)
        if not view.writable and any(x.storage & view.base.storage for x in names):
            message = f"argument `{view.base.name}` is read-only"
            body = (Raise("ValueError", message, at=routine.at), *body)
    main = Function("main", tuple(inputs.slots), slots, body)
    return Program(main, (), types.Interface(result, frozenset(stored)))


def _without_unread_tables(b: Emitter, body: Body) -> Body:
    """One such as `lo(3)` needs no memory if all its subscripts were constants."""

    def without(statements: Body, tables: Collection[Array]) -> Body:
        return tuple(
            walk.map_bodies(stmt, lambda inner: without(inner, tables))
            for stmt in statements
            if not (isinstance(stmt, Allocate) and stmt.array in tables)
            and not (isinstance(stmt, Store) and stmt.target.array in tables)
        )

    return without(body, b.tables.keys() - walk.arrays(without(body, b.tables)))


def _results(b: Emitter, values: list[Expr]) -> tuple[types.Result, tuple[Var, ...]]:
    """Numbers come back as Python's, but for the two types that those would misrepresent."""
    slots, kinds = [], []
    for value in values:
        type = I64 if value.type.is_integer and value.type != U64 else value.type
        slots.append(b.fresh("result", type))
        b.assign(slots[-1], build.cast(value, type))
        kinds.append(types.ScalarType(str(type), type not in (F32, U64)))
    if len(kinds) > 1:
        return types.TupleResult(tuple(kinds)), tuple(slots)
    return (kinds[0] if kinds else types.ConstantType(None)), tuple(slots)
