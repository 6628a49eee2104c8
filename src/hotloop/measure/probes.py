"""Tiny loops that each keep one part of a core as busy as it can be."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop.codegen.emit import ENTRY_SYMBOL, module_text
from hotloop.codegen.loader import Library
from hotloop.codegen.objects import object_code
from hotloop.ir import build
from hotloop.ir.nodes import Array, Assign, Body, Expr, For, Function, Load, Store, Var
from hotloop.ir.types import F64, I64, POINTER, Type
from hotloop.machine.description import Machine

CYCLES_PER_CHAIN_STEP = 32
VECTORS_PER_STEP = 8  # enough sums to hide an addition's latency

_STEPS, _LENGTH = Var("steps", I64), Var("length", I64)
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class Probe:
    """A function of integers and addresses, compiled. It runs without the GIL."""

    def __init__(self, function: Function, machine: Machine) -> None:
        code = object_code(module_text([function], is_tuned=True), machine.target)
        self._library = Library([code], {}, [ENTRY_SYMBOL])
        self._entry = _ENTRY(self._library.address(ENTRY_SYMBOL))

    def bound(self, *args: int) -> Callable[[], object]:
        frame = (ctypes.c_int64 * (len(args) + 1))(*args)
        return lambda: self._entry(frame, None)


def dependent_chain() -> Function:
    """Additions and exclusive ors, which take one cycle each on every core, one after another."""
    x, a, b = Var("x", I64), Var("a", I64), Var("b", I64)
    pair = Assign(x, build.op("xor", build.add(x, a), b))
    body = (Assign(x, a), _repeated((pair,) * (CYCLES_PER_CHAIN_STEP // 2)))
    return Function("chain", (_STEPS, a, b), (x,), body)


def multiply_adds(machine: Machine, dtype: Any) -> tuple[Function, int]:
    """Independent multiply-adds, all in registers; and the operations in one step."""
    item_bytes = np.dtype(dtype).itemsize
    vector = Type("float", 8 * item_bytes, machine.vector_bytes // item_bytes)
    sums = [Var(f"sum{n}", vector) for n in range(machine.vector_registers * 3 // 4)]
    x = Var("x", vector)

    def step(total: Var) -> Expr:
        if machine.has_fma:
            return build.op("fma", total, x, x)
        return build.add(build.mul(total, x), x)

    small = build.op("div", 1, build.cast(build.add(_STEPS, 1), vector.scalar))
    loop = _repeated(tuple(Assign(total, step(total)) for total in sums))
    body = (Assign(x, build.splat(small, vector.lanes)), loop)
    return _summing("peak", (_STEPS,), sums, body), 2 * len(sums) * vector.lanes


def reading(machine: Machine) -> Function:
    """Sums `length` float64 values, `steps` times."""
    source = _buffer("source")
    vector = F64.vector(machine.vector_bytes // 8)
    sums = [Var(f"sum{n}", vector) for n in range(VECTORS_PER_STEP)]

    def add(n: int, index: Expr) -> Assign:
        return Assign(sums[n], build.add(sums[n], Load(source, (index,), vector.lanes)))

    return _summing("read", (_STEPS, _LENGTH, source.data), sums, (_sweeps(vector.lanes, add),))


def copying(machine: Machine) -> Function:
    """Copies `length` float64 values, `steps` times."""
    source, target, lanes = _buffer("source"), _buffer("target"), machine.vector_bytes // 8

    def copy(_: int, index: Expr) -> Store:
        return Store(Load(target, (index,), lanes), Load(source, (index,), lanes))

    return Function(
        "copy", (_STEPS, _LENGTH, source.data, target.data), (), (_sweeps(lanes, copy),)
    )


def _buffer(name: str) -> Array:
    return Array(name, F64, Var(name, POINTER), (_LENGTH,), (build.const(8),), frozenset({name}))


def _repeated(body: Body) -> For:
    return For(Var("step", I64), build.ZERO, _STEPS, body, brief=True)


def _sweeps(lanes: int, statement: Callable[[int, Expr], Assign | Store]) -> For:
    i = Var("i", I64)
    body = tuple(statement(n, build.add(i, n * lanes)) for n in range(VECTORS_PER_STEP))
    return _repeated((For(i, build.ZERO, _LENGTH, body, VECTORS_PER_STEP * lanes, brief=True),))


def _summing(name: str, params: tuple[Var, ...], sums: list[Var], body: Body) -> Function:
    """Every lane starts apart and reaches the result, or LLVM would compute only one."""
    vector = sums[0].type
    lanes = range(vector.lanes)
    starts = [build.const(tuple(n + lane for lane in lanes), vector) for n in range(len(sums))]
    total, result = build.fold("add", sums), Var("result", vector.scalar)
    end = Assign(result, build.fold("add", (build.shuffle(total, total, [n]) for n in lanes)))
    return Function(name, params, (result,), (*map(Assign, sums, starts), *body, end))
