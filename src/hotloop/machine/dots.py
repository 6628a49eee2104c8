"""Which instructions a target has for dot products of narrow integers within 32-bit lanes."""

from functools import cache

from hotloop.machine.description import Target


@cache
def dot_lanes(target: Target) -> dict[str, int]:
    """The most lanes that one instruction handles, for each dot operation that has one."""
    features = {flag[1:] for flag in target.features.split(",") if flag.startswith("+")}
    if target.triple.startswith(("aarch64", "arm64")):
        has_dots = "dotprod" in features or target.cpu.startswith("apple-m")
        return {"dot_i8_i8": 4, "dot_u8_u8": 4} if has_dots else {}
    if not target.triple.startswith("x86_64"):
        return {}
    has_avx512 = {"avx512bw", "avx512vl"} <= features
    lanes = {"dot_i16_i16": 16 if has_avx512 else 8 if "avx2" in features else 4}
    if has_avx512 and "avx512vnni" in features:
        lanes["dot_u8_i8"] = 16
    elif "avxvnni" in features:
        lanes["dot_u8_i8"] = 8
    return lanes
