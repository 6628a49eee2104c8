"""Optimises LLVM IR text and compiles it to an object file or to assembly."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from hotloop.codegen.loader import llvm_lock
from hotloop.errors import InternalError
from hotloop.machine.description import Target

# The first line of a module whose loops are scheduled already. The full pipeline would double its
# compile time and gain nothing.
NEEDS_FEW_PASSES = "; needs few passes\n"

# Beyond this, the passes that follow values from branch to branch take most of the time.
MANY_BRANCHES = 600
LONG_MODULE_LINES = 6000
# Up to its own limits, LLVM takes time with the square of a block's length or of their number.
# Each option has its default, and its value for long modules.
_SEARCH_LIMITS = {
    "cgpp-huge-func": (10000, 300),
    "misched-limit": (256, 32),
    "dag-maps-huge-region": (1000, 100),
    "grow-region-complexity-budget": (10000, 200),
}


@cache
def target_machine(target: Target, level: int = 2) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=level, reloc="pic", codemodel="small"
    )


def optimised(text: str, target: Target) -> llvm.ModuleRef:
    machine = target_machine(target)
    try:
        module = llvm.parse_assembly(text)
        module.triple = target.triple
        module.data_layout = str(machine.target_data)
        module.verify()  # LLVM aborts the process on bad IR further on
    except RuntimeError as error:
        raise InternalError(f"invalid LLVM IR: {error}") from None
    # Vectors are the plan's decision, not LLVM's.
    level = 1 if text.count("br i1") > MANY_BRANCHES else 2
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, tuning)
    if text.startswith(NEEDS_FEW_PASSES):
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_aggressive_dce_pass()
    else:
        passes = builder.getModulePassManager()
    passes.run(module, builder)
    # llvmlite never frees a pass manager by itself.
    llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)
    passes.detach()
    return module


@contextmanager
def _effort_for(text: str) -> Iterator[None]:
    """Options belong to the whole process, so they are put back before anyone else compiles."""
    options = _SEARCH_LIMITS if text.count("\n") > LONG_MODULE_LINES else {}
    with llvm_lock():
        try:
            for name, (_, brief) in options.items():
                llvm.set_option("hotloop", f"-{name}={brief}")
            yield
        finally:
            for name, (usual, _) in options.items():
                llvm.set_option("hotloop", f"-{name}={usual}")


def object_code(text: str, target: Target) -> bytes:
    with _effort_for(text):
        return bytes(target_machine(target).emit_object(optimised(text, target)))


def assembly(text: str, target: Target) -> str:
    with _effort_for(text):
        return str(target_machine(target).emit_assembly(optimised(text, target)))
