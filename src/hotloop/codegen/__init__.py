"""IR to LLVM to machine code. The only importer of llvmlite."""
