"""A whole model exports as one function."""

import numpy as np
import pytest
from callers import Loaded, prototype, run_program
from sketches import RELU, Sketch, assert_same

import hotloop
from hotloop.cli import main
from hotloop.export import Exported


def small(dtype):
    """Its first and last layers are its outputs, and two layers need borders."""
    sketch = Sketch(dtype)
    y = sketch.conv(sketch.input(1, 12, 11, 3), (16, 3, 3, 3), activation=RELU)
    y = sketch.conv(y, (1, 3, 3, 16), depthwise=True)
    sketch.conv(y, (24, 3, 3, 16), stride=(2, 2))
    del sketch.graph.outputs[1]
    return sketch


def blank_outputs(model):
    return {f"output_{n}": np.zeros(p.shape, p.dtype) for n, p in enumerate(model.outputs)}


def test_the_command_exports_a_model(tmp_path, find_program, guarded):
    find_program("cc")
    sketch, path = small("float32"), tmp_path / "3 layers.tflite"
    path.write_bytes(sketch.data())
    assert main(["export", str(path), "-o", str(tmp_path)]) == 0
    files = (next(tmp_path.glob(pattern)) for pattern in ("*.o", "*.h", "lib*"))
    f, model = Loaded(Exported("n3_layers", *files)), hotloop.tflite.load(path)
    outputs = blank_outputs(model)
    assert list(prototype(f.exported)) == ["input", *outputs, "workspace", "workspace_bytes"]
    assert f(input=guarded(sketch.samples[0]), **outputs) == "OK"
    assert_same(tuple(outputs.values()), model(*sketch.samples))


@pytest.mark.parametrize("cpu", ["cortex-a53", "neoverse-n1"])
def test_an_int8_model_gives_the_same_bytes_on_arm(cpu, tmp_path, find_program):
    compiler, qemu = find_program("aarch64-linux-gnu-gcc"), find_program("qemu-aarch64")
    sketch = small("int8")
    model = hotloop.tflite.load(sketch.data())
    exported = model.export(tmp_path, target="aarch64-linux-gnu", cpu=cpu)
    outputs = blank_outputs(model)
    call = exported, {"input": sketch.samples[0], **outputs}
    run_program([call], tmp_path, compiler, (qemu, "-cpu", cpu))
    assert_same(tuple(outputs.values()), model(*sketch.samples))
    assert f"input stands for {model.inputs[0].scale:.9g} *" in exported.header.read_text()
