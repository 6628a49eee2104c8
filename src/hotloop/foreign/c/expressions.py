"""C's expressions."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

from pycparser import c_ast

from hotloop.foreign import numbers, views
from hotloop.foreign.c import pointers, types
from hotloop.foreign.c.names import Constant, Memory, Names, Value, decayed
from hotloop.foreign.c.pointers import Address, Pointer
from hotloop.foreign.c.unit import Node
from hotloop.foreign.emitter import Place
from hotloop.foreign.views import View
from hotloop.frontend.casts import negate
from hotloop.ir import build, walk
from hotloop.ir.nodes import Expr, If, Load, Var
from hotloop.ir.types import BOOL, I8, I32, U64

_OPERATIONS = {
    **{"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"},
    **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"},
}
_LACKING = {
    "StructRef": "a struct",
    "CompoundLiteral": "a compound literal",
    "InitList": "a list in braces here",
}
_ON_TWO_POINTERS = ("-", "<", "<=", ">", ">=", "==", "!=")
_ONE = build.const(1, I32)


class Expressions(Names):
    @abstractmethod
    def call(self, name: str, args: list[Node]) -> Value: ...

    def lacking(self, node: Node) -> Exception:
        kind = type(node).__name__
        return self.b.refuse(f"{_LACKING.get(kind, f'this construct ({kind})')} is not supported")

    def value(self, node: Node) -> Value:
        b = self.b
        match node:
            case c_ast.Constant(type="string") if node.value.startswith('"'):
                codes = enumerate(types.letters(node.value))
                items: dict[tuple[int, ...], Expr] = {(n,): build.const(c, I8) for n, c in codes}
                with b.apart(b.prologue):
                    return views.table(b, "string", I8, [len(items)], items)
            case c_ast.Constant():
                if constant := types.constant(node.value):
                    return constant
                raise b.refuse(f"the constant {node.value} is of a type that is not supported")
            case c_ast.ID() | c_ast.ArrayRef() | c_ast.UnaryOp(op="*"):
                return self._read(self._place(node))
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.BinaryOp(op="&&" | "||"):
                left = self.condition(node.left)
                arms = [
                    lambda: self.condition(node.right),
                    lambda: build.const(node.op == "||", BOOL),
                ]
                return self._either(left, *(arms if node.op == "&&" else arms[::-1]))
            case c_ast.BinaryOp():
                return self._binary(node.op, self.value(node.left), self.value(node.right))
            case c_ast.TernaryOp():
                test = self.condition(node.cond)
                return self._either(
                    test, lambda: self.value(node.iftrue), lambda: self.value(node.iffalse)
                )
            case c_ast.Assignment():
                return self._assignment(node, is_used=True)
            case c_ast.Cast():
                return self._cast(self.type_of(node.to_type), node.expr)
            case c_ast.ExprList():
                for each in node.exprs[:-1]:
                    self.discard(each)
                return self.value(node.exprs[-1])
            case c_ast.FuncCall(name=c_ast.ID()):
                return self.call(node.name.name, node.args.exprs if node.args else [])
        raise self.lacking(node)

    def discard(self, node: Node) -> None:
        """Evaluates an expression for its effects."""
        if isinstance(node, c_ast.Assignment):
            self._assignment(node, is_used=False)
        elif isinstance(node, c_ast.UnaryOp) and node.op[-2:] in ("++", "--"):
            self._update(self._place(node.expr), node.op[-1], _ONE)
        elif isinstance(node, c_ast.ExprList):
            for each in node.exprs:
                self.discard(each)
        elif isinstance(node, c_ast.TernaryOp):
            test = self.condition(node.cond)
            self.b.branch(
                test, lambda: self.discard(node.iftrue), lambda: self.discard(node.iffalse)
            )
        elif isinstance(value := self.value(node), tuple):
            self.b.evaluate(value)

    def store(self, pointer: Node, value: Expr) -> None:
        self._set(self._place(c_ast.UnaryOp("*", pointer)), value)

    def condition(self, node: Node) -> Expr:
        value = self.value(node)
        if isinstance(value, View | Address):
            return build.const(not (isinstance(value, View) and value.is_null), BOOL)
        return numbers.converted(self.as_number(value), BOOL)

    def _place(self, node: Node) -> Place | Pointer | View | Constant:
        b = self.b
        if isinstance(node, c_ast.ID):
            found = self.lookup(node.name)
            if isinstance(found, Var | Pointer | View | Constant):
                return found
        elif isinstance(node, c_ast.ArrayRef | c_ast.UnaryOp) and getattr(node, "op", "*") == "*":
            pointer = self._address(node)
            if isinstance(pointer, Address):
                return pointer.var
            if isinstance(pointer, View):
                rest = pointer.axes[1:]
                return replace(pointer, axes=rest) if rest else pointer.element(b, ())
            raise b.refuse("only an array or a pointer has elements")
        raise (
            self.lacking(node)
            if isinstance(node, c_ast.StructRef)
            else b.refuse("this cannot be set")
        )

    def _address(self, node: Node) -> Value:
        if isinstance(node, c_ast.ArrayRef):
            return self._binary("+", self.value(node.name), self.value(node.subscript))
        if isinstance(node, c_ast.UnaryOp) and node.op == "*":
            return self.value(node.expr)
        place = self._place(node)
        if isinstance(place, Var):
            return Address(place)
        if isinstance(place, Constant):
            return Address(self.b.variable(node.name, place.value.type, place.value))
        raise self.b.refuse("the address of a pointer or of a whole array is not supported")

    def _read(self, place: Place | Pointer | View | Constant) -> Value:
        if isinstance(place, Pointer):
            if place.target is None:
                raise self.b.refuse(f"`{place.name}` is used before it is set")
            return place.target
        if isinstance(place, Constant):
            return place.value
        return place if isinstance(place, View) else self.b.read(place)

    def _set(self, place: Place | Pointer | View | Constant, value: Value) -> None:
        if isinstance(place, Pointer):
            self.point(place, value)
        elif isinstance(place, View | Constant):
            hint = "A global can only be read: make it a parameter."
            raise self.b.refuse("a constant or a whole array cannot be set", hint)
        else:
            self.b.write(place, numbers.converted(self.as_number(value), place.type))

    def _update(self, place: Place | Pointer | View | Constant, symbol: str, by: Value) -> None:
        self._set(place, self._binary(symbol, self._read(place), by))

    def _held(self, value: Value) -> Value:
        if isinstance(value, View):
            return value.pinned(self.b)
        return self.b.pin(value) if isinstance(value, tuple) else value

    def _assignment(self, node: Node, is_used: bool) -> Value:
        value = self.value(node.rvalue)
        place = self._place(node.lvalue)
        if node.op != "=":
            value = self._binary(node.op[:-1], self._read(place), value)
        if is_used and isinstance(place, Var | Load):
            value = self.b.pin(numbers.converted(self.as_number(value), place.type))
        self._set(place, value)
        return self._read(place) if isinstance(place, Pointer) else value

    def _unary(self, node: Node) -> Value:
        if node.op == "&":
            return self._address(node.expr)
        if node.op == "!":
            return negate(self.condition(node.expr))
        if node.op == "sizeof":
            return self._size_bytes(node.expr)
        if node.op[-2:] in ("++", "--"):
            place = self._place(node.expr)
            before = self._held(self._read(place))
            self._update(place, node.op[-1], _ONE)
            return before if node.op.startswith("p") else self._held(self._read(place))
        if node.op not in ("+", "-", "~"):
            raise self.b.refuse(f"`{node.op}` is not supported")
        operand = types.promoted(self.number(node.expr))
        if node.op == "~":
            self._require_integer(node.op, operand)
        return (
            operand
            if node.op == "+"
            else numbers.operate({"-": "neg", "~": "not"}[node.op], operand)
        )

    def _size_bytes(self, node: Node) -> Expr:
        extents: list[Expr | None] = []
        if isinstance(node, c_ast.Typename):
            type = self.type_of(node)
            element, extents = self.element_of(type), self.extents(type)
        elif (pointer := self._unset_pointee(node)) is not None:
            element, extents = self.element_of(pointer.type), pointer.extents[1:]
        else:
            with self.b.apart():  # which is not evaluated
                value = self.value(node)
            if isinstance(value, View):
                element, extents = value.type, [axis.extent for axis in value.axes]
            else:
                element = self.as_number(value).type
        sizes = [build.cast(extent, U64) for extent in extents if extent is not None]
        if len(sizes) < len(extents):
            return build.const(8, U64)
        return build.fold("mul", [*sizes, build.const(element.bytes, U64)])

    def _unset_pointee(self, node: Node) -> Pointer | None:
        """The pointer in `p = malloc(n * sizeof *p)`."""
        inner = node.name if isinstance(node, c_ast.ArrayRef) else None
        inner = node.expr if isinstance(node, c_ast.UnaryOp) and node.op == "*" else inner
        found = self.names.get(inner.name) if isinstance(inner, c_ast.ID) else None
        return found if isinstance(found, Pointer) and found.target is None else None

    def _cast(self, type: types.CType, node: Node) -> Value:
        if type.element is None and not type.axes:
            self.discard(node)
            return None
        value = self.value(node)
        if not type.axes:
            return numbers.converted(self.as_number(value), self.element_of(type))
        is_null = isinstance(value, tuple) and build.integer_value(value) == 0
        if type.element is None or isinstance(value, Memory) or is_null:
            return value
        return self.retyped("the cast", value, type, self.extents(type))

    def _require_integer(self, symbol: str, operand: Expr) -> None:
        if operand.type.is_float:
            raise self.b.refuse(f"`{symbol}` needs integers")

    def _binary(self, symbol: str, left: Value, right: Value) -> Value:
        if isinstance(left, View | Address) or isinstance(right, View | Address):
            return self._on_pointers(symbol, left, right)
        x, y = self.as_number(left), self.as_number(right)
        if symbol in ("<<", ">>", "%", "&", "|", "^"):
            self._require_integer(symbol, x)
            self._require_integer(symbol, y)
        if symbol in ("<<", ">>"):
            x = types.promoted(x)
            places = build.op("and", build.cast(y, x.type), x.type.bits - 1)  # as processors do
            return numbers.operate("shl" if symbol == "<<" else "shr", x, places)
        x, y = types.balanced(x, y)
        if symbol in ("/", "%"):
            return (numbers.quotient if symbol == "/" else numbers.remainder)(self.b, x, y)
        return numbers.operate(_OPERATIONS[symbol], x, y)

    def _on_pointers(self, symbol: str, left: Value, right: Value) -> Value:
        if isinstance(left, tuple) and symbol in ("+", "==", "!="):
            left, right = right, left
        if isinstance(right, tuple):
            is_zero = build.integer_value(right) == 0
            if is_zero and symbol in ("==", "!="):
                is_null = isinstance(left, View) and left.is_null
                return build.const(is_null == (symbol == "=="), BOOL)
            if isinstance(left, View) and symbol in ("+", "-"):
                offset = self.as_position(right)
                return decayed(left.moved([offset if symbol == "+" else build.op("neg", offset)]))
            if is_zero and symbol == "+":
                return left
        elif isinstance(left, View) and isinstance(right, View) and symbol in _ON_TWO_POINTERS:
            if (
                left.array == right.array
                and left.array not in self.b.moving
                and len(left.origin) == len(left.axes) == 1
            ):
                return build.op(_OPERATIONS[symbol], left.origin[0], right.origin[0])
        hint = "A pointer can move within its array, and be compared with another into it."
        raise self.b.refuse(f"`{symbol}` is not supported on these pointers", hint)

    def _either(
        self, test: Expr, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """Evaluates only one arm, unless no one could tell."""
        b = self.b
        if (known := build.integer_value(test)) is not None:
            return self._decided(then, otherwise, bool(known))
        with b.apart() as taken:
            one = then()
        with b.apart() as skipped:
            other = otherwise()
        if isinstance(one, View):
            type = types.CType(one.type, (None,) * len(one.axes), is_pointer=True)
            pointer = pointers.declare(b, "t", type, [axis.extent for axis in decayed(one).axes])
            for block, arm in ((taken, one), (skipped, other)):
                with b.apart(block):
                    self.point(pointer, arm)
            b.emit(If(test, taken, skipped, at=b.at))
            return pointer.target
        first, second = self.as_number(one), self.as_number(other)
        if not first.type == second.type == BOOL:
            first, second = types.balanced(first, second)
        loads = {
            part
            for part in walk.subexpressions(first, second)
            if build.may_raise(part) and isinstance(part, Load)
        }
        if not taken and not skipped and loads <= set(walk.subexpressions(test)):
            if second == build.FALSE:
                return build.op("and", test, first)
            if first == build.TRUE:
                return build.op("or", test, second)
            return numbers.choice(test, first, second)
        result = b.variable("t", first.type)
        for block, value in ((taken, first), (skipped, second)):
            with b.apart(block):
                b.assign(result, value)
        b.emit(If(test, taken, skipped, at=b.at))
        return result

    def _decided(
        self, then: Callable[[], Value], otherwise: Callable[[], Value], known: bool
    ) -> Value:
        """The arm that is not taken still has a say in the type."""
        value = (then if known else otherwise)()
        with self.b.apart():
            other = (otherwise if known else then)()
        if isinstance(value, tuple) and isinstance(other, tuple) and value.type != other.type:
            return types.balanced(value, other)[0]
        return value
