"""The pointers through which the C function hands back what the kernel returns."""

from collections.abc import Mapping, Sequence

import numpy as np

from hotloop.compiler import Compilation
from hotloop.export.names import Names
from hotloop.export.parameters import Parameter, c_type_of, is_null, refusal
from hotloop.ir import build
from hotloop.ir.nodes import Array, Body, Expr, Load, Stmt, Store, Var
from hotloop.ir.types import POINTER
from hotloop.signature import ArrayResult, OneOf, Result, ScalarType, TupleResult


class Results:
    """`code` runs after the kernel's body. An argument or a constant that is returned needs none.

    A returned array stays where the kernel made it, in the workspace, so it costs no copy.
    """

    def __init__(self, compilation: Compilation, names: Names, fixed: Mapping[Var, float]) -> None:
        self.listed: list[Parameter] = []
        self._slots, self._names = iter(compilation.functions[0].results), names
        self._fixed = fixed
        self.code = self._add(compilation.interface.result, "result")

    def _add(self, result: Result, label: str) -> Body:
        match result:
            case ScalarType(dtype):
                is_complex = dtype.startswith("complex")
                what = f"{dtype} as a real and an imaginary part" if is_complex else dtype
                parts = self._take(1 + is_complex)
                return self._output(label, f"{c_type_of(dtype)} *", parts, f"the returned {what}")
            case ArrayResult():
                return self._array(result, label)
            case TupleResult(items, fields):
                labels = [f"{label}_{name}" for name in fields or range(len(items))]
                return sum(map(self._add, items, labels), ())
            case OneOf(options):
                (which,) = self._take(1)
                what = f"n, to say that {label}_n is set (or that nothing is, if there is none)"
                code = self._output(f"{label}_kind", "int64_t *", [which], what)
                for n, option in enumerate(options):
                    own = self._add(option, f"{label}_{n}")
                    code += build.when(build.op("eq", which, n), own)
                return code
        return ()

    def _array(self, result: ArrayResult, label: str) -> Body:
        _, data = self._take(2)
        shape, strides = self._take(result.ndim), self._take(result.ndim)
        sizes = ", ".join(str(self._fixed.get(size, ":")) for size in shape)
        order = " in the opposite byte order" * result.swapped
        what = f"the address of the returned {result.dtype}[{sizes}]{order}, which lies in the "
        what += "workspace or in an argument"
        code = self._output(label, f"{c_type_of(result.dtype)} **", [data], what)
        if not shape:
            return code
        count = f"{len(shape)} sizes" if len(shape) > 1 else "length"
        code += self._output(f"{label}_shape", "int64_t *", shape, f"its {count}")
        what = "the stride of each axis in bytes; with NULL, the array must be row-major"
        code += self._output(f"{label}_strides", "int64_t *", strides, what)
        step: Expr = build.const(np.dtype(result.dtype).itemsize)
        gaps = []
        for size, stride in zip(shape[::-1], strides[::-1], strict=True):
            gaps.append(build.op("and", build.op("gt", size, 1), build.op("ne", stride, step)))
            step = build.mul(step, size)
        unasked = self.listed[-1]
        is_misread = (is_null(unasked.var), build.any_of(gaps), build.op("gt", step, 0))
        message = f"{unasked.name} is NULL, but the array is not row-major"
        return (*refusal(build.all_of(is_misread), "InvalidArgument", message), *code)

    def _take(self, count: int) -> list[Var]:
        return [next(self._slots) for _ in range(count)]

    def _output(self, label: str, c_type: str, values: Sequence[Var], what: str) -> Body:
        name = self._names.fresh(label)
        pointer, element = Var(f"${name}", POINTER), values[0].type
        self.listed.append(Parameter(name, c_type, pointer, f"receives {what}"))
        layout = (build.const(len(values)),), (build.const(element.bytes),)
        array = Array(name, element, pointer, *layout, frozenset())
        stores: list[Stmt] = [
            Store(Load(array, (build.const(n),)), value) for n, value in enumerate(values)
        ]
        return build.when(build.op("not", is_null(pointer)), tuple(stores))
