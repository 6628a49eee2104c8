"""Files that are damaged, too large or unsupported. HOTLOOP_FUZZ_SEEDS=0:5000 tries more."""

import os

import mutations
import numpy as np
import pytest
from sketches import schema

import hotloop
from hotloop.network.builder import NetworkError
from hotloop.network.steps import view
from hotloop.tflite import ModelError
from hotloop.tflite.translation import translate

SEEDS = range(*map(int, os.environ.get("HOTLOOP_FUZZ_SEEDS", "0:40").split(":")))
LARGEST_RUN_BYTES = 10**7


def changed(thing, **fields):
    vars(thing).update(fields)


REFUSALS = {
    "not supported: TANH": lambda s: s.op("TANH", [0], (1, 12, 12, 3)),
    "fused activation TANH": lambda s: changed(
        s.graph.operators[0].builtinOptions, fusedActivationFunction=4
    ),
    "is float16": lambda s: changed(s.graph.tensors[1], type=schema.TensorType.FLOAT16),
    "is uint8; expected": lambda s: changed(s.graph.tensors[0], type=schema.TensorType.UINT8),
    "is int8; expected float32": lambda s: changed(s.graph.tensors[0], type=0),
    "zero point other than 0": lambda s: changed(
        s.graph.tensors[1].quantization, zeroPoint=[3] * 8
    ),
    "has scale nan": lambda s: changed(s.graph.tensors[3].quantization, scale=[np.nan]),
    "has 0 scales": lambda s: changed(s.graph.tensors[3], quantization=None),
    "is sparse": lambda s: changed(s.graph.tensors[1], sparsity=schema.SparsityParametersT()),
    "refers to buffer 99": lambda s: changed(s.graph.tensors[1], buffer=99),
    "refers to tensor -2": lambda s: changed(s.graph.operators[0], inputs=[-2, 1, 2]),
    "its shape needs 432": lambda s: changed(s.graph.tensors[1], shape=[16, 3, 3, 3]),
    "too large": lambda s: changed(s.graph.tensors[0], shape=[1, 2**30, 2**30, 3]),
    r"gives shape \(1, 12, 12, 8\)": lambda s: changed(s.graph.tensors[3], shape=[1, 99, 12, 8]),
    r"stride \(1, 0\)": lambda s: changed(s.graph.operators[0].builtinOptions, strideW=0),
    "before anything has written": lambda s: s.graph.operators.reverse(),
    "2,049 operators, and the limit is 2,048": lambda s: changed(
        s.graph, operators=s.graph.operators[:1] * 2049
    ),
    "61 outputs, and the limit is 60": lambda s: changed(s.graph, outputs=s.graph.outputs * 61),
    "257 inputs, and the limit is 256": lambda s: changed(s.graph.operators[0], inputs=[0] * 257),
    "bytes of memory, and the limit is 4,294,967,296": lambda s: s.graph.inputs.append(
        s.tensor((2**30,), "float32")
    ),
    "operations, and the limit is 1,000,000,000,000": lambda s: s.op(
        "MAX_POOL_2D",
        [0],
        (1, 2000, 2000, 3),
        {"filterHeight": 999, "filterWidth": 999, "strideH": 1, "strideW": 1},
    ),
    "a value twice": lambda s: s.graph.operators.append(s.graph.operators[0]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_fault(small, message):
    REFUSALS[message](small)
    with pytest.raises(ModelError, match=message):
        hotloop.tflite.load(small.data())


def test_a_cut_off_file_is_refused(small):
    data = small.data()
    for length in range(0, len(data) - 8, 7):
        with pytest.raises(ModelError):
            hotloop.tflite.load(data[:length])


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(path := tmp_path / "huge.tflite", "wb") as file:
        file.truncate(2**36)
    with pytest.raises(ModelError, match="has 68,719,476,736 bytes, and the limit is"):
        hotloop.tflite.load(path)


def damaged(seed):
    """A file, and its memories if it is not refused."""
    rng = np.random.default_rng(seed)
    change = mutations.with_fields_changed if seed % 4 else mutations.with_bytes_changed
    data = change(mutations.tiny_model(rng), rng)
    try:
        return data, translate(data)[1]
    except (ModelError, NetworkError):
        return data, None


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_refused_or_its_arrays_lie_within_its_memory():
    seeds = range(40 * SEEDS.start, 40 * SEEDS.stop)
    accepted = 0
    for program in filter(None, (damaged(seed)[1] for seed in seeds)):
        accepted += 1
        ports = [np.empty(slot.shape, slot.dtype) for slot in program.inputs + program.outputs]
        memories = [np.empty(program.arena_bytes, np.uint8), program.constants, *ports]
        for step in program.steps:
            for argument in step.arguments:
                view(memories, argument, step.bands)  # NumPy refuses a view that leaves its buffer
    assert 0 < accepted < len(seeds)


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_that_loads_also_runs(guarded):
    for data, program in map(damaged, SEEDS):
        if program and program.arena_bytes < LARGEST_RUN_BYTES:
            try:
                network = hotloop.tflite.load(data).network
            except ModelError:
                continue
            network.kernel(*map(guarded, network.blank_arguments()))
