"""`a[mask] = f(a[mask], c[mask])` and `a[mask] += x` as one conditional loop nest.

The general way packs each selection into a new array, and unpacks the result.
"""

import ast
from dataclasses import dataclass

import numpy as np

from hotloop.frontend import arrays, assignments, operators
from hotloop.frontend.builder import Builder
from hotloop.frontend.expressions import evaluate
from hotloop.frontend.values import ARRAYS, ArrayValue, Lazy, Value, View, is_number, type_of


class _NotElementwise(Exception):
    """The statement has to go the general way."""


def try_update(b: Builder, target: ast.expr, value: ast.expr, op: ast.operator | None) -> bool:
    """Translates `target = value`, or `target op= value`, if it has this form."""
    if not isinstance(target, ast.Subscript) or not _may_be_mask(b, target.slice):
        return False
    mark = b.mark()
    try:
        array, mask = _without_effects(b, target.value), _without_effects(b, target.slice)
        if not isinstance(array, View) or not _is_mask(mask):
            raise _NotElementwise
        spread = _Spread(b, ast.dump(target.slice), mask)
        result = spread.of(value if op is None else ast.BinOp(target, op, value))
        if not isinstance(result, ARRAYS):
            raise _NotElementwise
        if op is not None and not np.can_cast(result.dtype, array.dtype, "same_kind"):
            raise _NotElementwise
        spread.selected(array)
    except _NotElementwise:
        b.rewind(mark)
        return False
    sides = (arrays.with_shape_of(side, array) for side in (result, mask))
    assignments.assign_where(b, array, *sides)
    return True


def _is_mask(value: Value) -> bool:
    return isinstance(value, ARRAYS) and value.dtype.kind == "b" and bool(value.shape)


def _may_be_mask(b: Builder, key: ast.expr) -> bool:
    """A quick test, which spares ordinary subscripts a second translation."""
    if b.frame.source.is_library or isinstance(key, (ast.Tuple, ast.Slice)):
        return False
    return any(
        isinstance(part, ast.Compare)
        or (isinstance(part, ast.Name) and _is_mask(b.frame.variables.get(part.id)))
        for part in ast.walk(key)
    )


def _without_effects(b: Builder, node: ast.expr) -> Value:
    if any(isinstance(part, (ast.Call, ast.NamedExpr)) for part in ast.walk(node)):
        raise _NotElementwise
    return evaluate(b, node)


@dataclass
class _Spread:
    """Evaluates an expression with each `x[mask]` left where it is, in the mask's shape."""

    b: Builder
    key: str
    mask: ArrayValue

    def of(self, node: ast.expr) -> Value:
        b = self.b
        if self._is_selection(node) and isinstance(node, ast.Subscript):
            return self.selected(_without_effects(b, node.value))
        if isinstance(node, ast.Starred):
            raise _NotElementwise
        if not any(map(self._is_selection, ast.walk(node))):
            if is_number(number := _without_effects(b, node)):
                return number
        elif isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
            result = operators.apply(b, type(node.op), self.of(node.left), self.of(node.right))
            return _unless_it_may_raise(result, isinstance(node.op, ast.Pow))
        elif isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not):
            return operators.apply(b, type(node.op), self.of(node.operand))
        elif isinstance(node, ast.Call) and not node.keywords:
            ufunc = _without_effects(b, node.func)
            ufunc = np.absolute if ufunc is abs else ufunc
            if isinstance(ufunc, np.ufunc) and ufunc.signature is None:
                if (ufunc.nin, ufunc.nout) == (len(node.args), 1):
                    result = b.call(ufunc, *map(self.of, node.args))
                    return _unless_it_may_raise(result, ufunc is np.power)
        raise _NotElementwise

    def _is_selection(self, node: ast.AST) -> bool:
        return isinstance(node, ast.Subscript) and ast.dump(node.slice) == self.key

    def selected(self, array: Value) -> Lazy:
        if not isinstance(array, ARRAYS) or len(array.shape) != len(self.mask.shape):
            raise _NotElementwise
        arrays.check_mask(self.b, self.mask, array)
        return arrays.with_shape_of(arrays.with_errors_raised(self.b, array), self.mask)


def _unless_it_may_raise(result: Value, is_power: bool) -> Value:
    """Where operands overlap, elements outside the mask are computed too."""
    if is_power and type_of(result)[0].kind == "i":
        raise _NotElementwise
    return result
