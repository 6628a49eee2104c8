"""The part of the runtime that runs as machine code.

These modules are C in Python's syntax (see `language`). `translate` turns them into LLVM IR once
for each installation; the interpreter never runs their functions.
"""
