"""Asks LLVM which processor this process runs on."""

import llvmlite.binding as llvm

from hotloop.machine.description import Target


def host_target() -> Target:
    triple = llvm.get_process_triple()
    try:
        features = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list them on every system; the name then implies them
        features = {}
    if triple.startswith(("aarch64", "arm64")):
        features.setdefault("sve", False)  # the name may imply it where a hypervisor hides it
    flags = ",".join("-+"[present] + name for name, present in sorted(features.items()))
    return Target(triple, llvm.get_host_cpu_name(), flags)
