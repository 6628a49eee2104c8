"""Every suite, by the name that selects it on the command line."""

from benchmarks.harness import Suite
from benchmarks.suites import (
    distances,
    irregular,
    npbench,
    overheads,
    pipelines,
    products,
    special,
    stencils,
    transposes,
    triangular,
)

SUITES = {
    "large": Suite("products of 512 to 4096 cubed", 0.97, products.large),
    "small": Suite("one product, 2 to 64 a side", 2.2, products.small, threaded=False),
    "batched": Suite("thousands of products, 3 to 32 a side", 3, products.batched),
    "skinny": Suite("products with one or two sides of at most 32", 1.5, products.skinny),
    "pairwise": Suite("pairwise squared distances", 3, distances.pairwise),
    "special": Suite("exp, log and their kin", 1, special.elementwise, threaded=False),
    "stencils2d": Suite("time-stepped 2-D stencils beyond the last cache", 2, stencils.planes),
    "stencils3d": Suite("time-stepped 3-D stencils beyond the last cache", 1.7, stencils.volumes),
    "sweeps": Suite("stencils: one sweep, or many in cache", 1.1, stencils.sweeps),
    "pipelines": Suite("several stages, written with slices", 2, pipelines.pipelines),
    "triangular": Suite("nests that carry dependences, 1000 a side", 4, triangular.triangular),
    "transposes": Suite("transposes, and reductions along each axis", 1, transposes.transposes),
    "irregular": Suite("branchy code", 1, irregular.irregular, worst=0.8),
    "npbench": Suite("NPBench's NumPy versions, unchanged", 1, npbench.steady, worst=0),
    "npcold": Suite("NPBench's first calls, cold cache", 3, npbench.cold, False, worst=0),
    "call": Suite("a call with three tiny arrays", 2, overheads.call, threaded=False),
    "cold": Suite("import and first call, cold cache", 1, overheads.cold, threaded=False),
    "cached": Suite("import and first call, warm cache", 3, overheads.cached, threaded=False),
    "shapes": Suite("1,000 new shapes, cold cache", 1, overheads.shapes, threaded=False),
}
