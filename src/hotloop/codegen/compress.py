"""Moves the chosen lanes of a vector to its front: one instruction on AVX-512, else a permutation
from a table with a row for each mask."""

from hotloop.codegen import arithmetic
from hotloop.codegen.writer import Value, Writer, llvm_type
from hotloop.ir.types import I32, I64, POINTER, U8, Type

MOST_TABLED_LANES = 8


def compress(out: Writer, vector: Value, mask: Value) -> Value:
    type = vector.type
    size_bytes = type.bytes * type.lanes
    if size_bytes < 16 and type.bytes < 4:  # LLVM 22 aborts on these
        wide = arithmetic.cast(out, vector, I32.vector(type.lanes))
        return arithmetic.cast(out, compress(out, wide, mask), type)
    if out.module.has_avx512 or type.lanes > MOST_TABLED_LANES or size_bytes not in (16, 32):
        # Merging with the vector itself avoids a false dependence on Zen.
        return out.intrinsic("experimental.vector.compress", type, vector, mask, vector)
    # LLVM has one instruction for these: vpermd, and pshufb or tbl.
    pieces = I32.vector(8) if size_bytes == 32 else U8.vector(16)
    bits = arithmetic.operation(out, "bitcast", [mask], Type("uint", type.lanes))
    kind, table = llvm_type(pieces), _table(out, type.lanes, pieces)
    row = out.pure(f"getelementptr {kind}, ptr {table}, {arithmetic.cast(out, bits, I64)}", POINTER)
    picks = out.effect(f"load volatile {kind}, {row}, align 1", pieces)  # or it is split by lane
    source = arithmetic.operation(out, "bitcast", [vector], pieces)
    result = Value("poison", pieces)
    for lane in range(pieces.lanes):
        pick = out.pure(f"extractelement {picks}, i64 {lane}", pieces.scalar)
        piece = out.pure(f"extractelement {source}, {pick}", pieces.scalar)
        result = out.pure(f"insertelement {result}, {piece}, i64 {lane}", pieces)
    return arithmetic.operation(out, "bitcast", [result], type)


def _table(out: Writer, lanes: int, pieces: Type) -> str:
    name, width = f"@compress.{lanes}.{pieces}", pieces.lanes // lanes
    if name not in out.module.declarations:
        picks = []
        for mask in range(1 << lanes):
            order = sorted(range(lanes), key=lambda lane: not mask >> lane & 1)
            picks += [lane * width + piece for lane in order for piece in range(width)]
        kind = llvm_type(pieces.scalar)
        items = ", ".join(f"{kind} {pick}" for pick in picks)
        out.module.declarations[name] = (
            f"{name} = private constant [{len(picks)} x {kind}] [{items}], align 64"
        )
    return name
