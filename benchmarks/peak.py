"""The most arithmetic that this machine can do: independent multiply-adds, all in registers."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from hotloop import machine
from hotloop.codegen.emit import ENTRY_SYMBOL, module_text
from hotloop.codegen.loader import Library
from hotloop.codegen.objects import object_code
from hotloop.ir import build
from hotloop.ir.nodes import Assign, For, Function, Var
from hotloop.ir.types import I64, Type

STEPS = 5_000_000
ROUNDS = 10


@cache
def peak_flops_per_second(dtype, threads):
    host = machine.current()
    item_bytes = np.dtype(dtype).itemsize
    vector = Type("float", 8 * item_bytes, host.vector_bytes // item_bytes)
    chains = host.vector_registers * 3 // 4
    text = module_text([_multiply_adds(vector, chains, host.has_fma)])
    library = Library([object_code(text, host.target)], {}, [ENTRY_SYMBOL])
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    entry = signature(library.address(ENTRY_SYMBOL))

    def best_seconds(_):
        frame = np.zeros(3, np.int64)
        frame[0], frame[1:].view(dtype)[0] = STEPS, 0.5
        times = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            entry(frame.ctypes.data, None)  # ctypes lets go of the GIL
            times.append(time.perf_counter() - start)
        # Not the least, which may come from when the thread had a shared core to itself.
        return sorted(times)[ROUNDS // 4]

    with ThreadPoolExecutor(threads) as pool:
        times = list(pool.map(best_seconds, range(threads)))
    return sum(2 * STEPS * chains * vector.lanes / seconds for seconds in times)


def _multiply_adds(vector, chains, has_fma):
    steps, seed, result = Var("steps", I64), Var("seed", vector.scalar), Var("out", vector.scalar)
    x = build.splat(seed, vector.lanes)
    sums = [Var(f"sum{n}", vector) for n in range(chains)]

    def step(total):
        return build.op("fma", total, x, x) if has_fma else build.add(build.mul(total, x), x)

    total = build.fold("add", sums)
    # Every lane starts apart and reaches the result, or LLVM would compute only one.
    lanes = range(vector.lanes)
    starts = [build.const(tuple(n + lane for lane in lanes), vector) for n in range(chains)]
    body = (
        *(Assign(var, start) for var, start in zip(sums, starts, strict=True)),
        For(Var("i", I64), build.ZERO, steps, tuple(Assign(v, step(v)) for v in sums), brief=True),
        Assign(result, build.fold("add", (build.shuffle(total, total, [n]) for n in lanes))),
    )
    return Function("peak", (steps, seed), (result,), body)
