"""Every suite, by the name that selects it on the command line."""

from functools import partial

from benchmarks.fields.inputs import FORMS
from benchmarks.harness import Suite
from benchmarks.suites import (
    assorted,
    clusters,
    convolutions,
    distances,
    everyday,
    exports,
    fields,
    functions,
    irregular,
    loaded,
    models,
    npbench,
    operations,
    overheads,
    pipelines,
    products,
    ragged,
    records,
    simulations,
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
    "packed": Suite("gemm with a packed operand, up to 32 rows", 1.2, operations.packed),
    "inloop": Suite(
        "gemm inside a compiled loop, 4 to 64 a side",
        1.1,
        operations.in_a_loop,
        has_serial_peer=True,
    ),
    "integers": Suite("int32 and int64 products", 10, operations.integers),
    "complex": Suite("complex products", 0.97, operations.complexes),
    "scale": Suite("scale, beside Numba", 1.2, operations.scale_over_numba),
    "scalenp": Suite("scale, beside NumPy", 3, operations.scale_over_numpy),
    "conv3x3": Suite("Conv2d on ResNet's and VGG's 3x3 layers", 2.4, convolutions.three_by_three),
    "convs": Suite("Conv2d: 1x1, 7x7, strided, depthwise, small", 1.1, convolutions.others),
    "ownconv": Suite("a user's convolution loops", 0.8, convolutions.own_loops, worst=0.8),
    "assorted": Suite("operations and models on odd inputs", 1, assorted.results),
    "assorted-busy": Suite(
        "the same beside a busy process", 1, assorted.beside_a_busy_process, False
    ),
    "pairwise": Suite("pairwise squared distances", 3, distances.pairwise),
    "special": Suite("exp, log and their kin", 1, special.elementwise, threaded=False),
    "numpy": Suite("NumPy's functions inside a kernel", 2, functions.functions),
    "stencils2d": Suite("time-stepped 2-D stencils beyond the last cache", 2, stencils.planes),
    "stencils3d": Suite("time-stepped 3-D stencils beyond the last cache", 1.7, stencils.volumes),
    "sweeps": Suite("stencils: one sweep, or many in cache", 1.1, stencils.sweeps),
    "pipelines": Suite("several stages, written with slices", 2, pipelines.pipelines),
    "triangular": Suite("nests that carry dependences, 1000 a side", 4, triangular.triangular),
    "transposes": Suite("transposes, and reductions along each axis", 1, transposes.transposes),
    "irregular": Suite("branchy code", 1, irregular.irregular, worst=0.8, has_serial_peer=True),
    **{
        "fields" if form == "usual" else f"fields-{form}": Suite(
            f"kernels from nine fields: {title}", 2, partial(fields.in_form, form)
        )
        for form, title in FORMS.items()
    },
    "fields-busy": Suite("the same beside a busy process", 2, fields.beside_a_busy_process, False),
    "idioms": Suite("short rows, loops that data ends, serial steps", 2, fields.common_idioms),
    "npbench": Suite("NPBench's NumPy versions, unchanged", 1, npbench.steady, worst=0),
    "npcold": Suite("NPBench's first calls, cold cache", 3, npbench.cold, False, worst=0),
    "int8": Suite("whole int8 models", models.int8_target(), models.int8),
    "float32": Suite("whole float32 models", 1.4, models.float32),
    "export": Suite("exports beside Python calls", 0.95, exports.fixed_sizes, False, worst=0.95),
    "exportopen": Suite("the same with open sizes", 0.95, exports.open_sizes, threaded=False),
    "polybench": Suite("PolyBench/C at its LARGE size", 3, loaded.c_kernels, has_serial_peer=True),
    "exasat": Suite(
        "ExaSAT's Fortran at 128 cubed", 1.5, loaded.fortran_kernels, has_serial_peer=True
    ),
    "everyday": Suite("small C and Fortran routines", 1, everyday.everyday, has_serial_peer=True),
    "cconv": Suite("a naive convolution in C", 0.8, loaded.convolution, worst=0.8),
    "records": Suite("read a record file, and sum each record", 1.7, records.in_memory, worst=1.7),
    "recordmap": Suite("the same with mmap=True", 3, records.mapped, worst=3),
    "recordout": Suite("write a record file", 0.5, records.writing, False, worst=0.5),
    "reductions": Suite("per-record sums, means and maxima of a Ragged", 1, ragged.reductions),
    "recordfiles": Suite("record files of other layouts and lengths", 1, ragged.files, False),
    "ragged": Suite("indexing, iteration and kernels on a Ragged", 1, ragged.access),
    "dask": Suite("a stencil on a cluster, beside map_overlap", 2, clusters.stencil),
    "daskmore": Suite("other stencils, sums and products on a cluster", 1, clusters.others),
    "federated": Suite("federated averaging, batch size 1", 10, simulations.federated),
    "fedbatches": Suite("the same with larger batches", 1, simulations.federated_batches),
    "election": Suite("election resampling", 3, simulations.election, worst=3),
    "call": Suite("a call with three tiny arrays", 2, overheads.call, threaded=False),
    "cold": Suite("import and first call, cold cache", 1, overheads.cold, threaded=False),
    "cached": Suite("import and first call, warm cache", 3, overheads.cached, threaded=False),
    "shapes": Suite("1,000 new shapes, cold cache", 1, overheads.shapes, threaded=False),
}
