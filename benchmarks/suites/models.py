"""Whole TensorFlow Lite models against LiteRT with XNNPACK. Each call takes an array and gives one.

The models come from `../shared/models`, or from the folder that HOTLOOP_MODELS names.
"""

import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.litert import FOLDER, interpreted, interpreter, with_bias_axes_corrected
from benchmarks.timing import OURS, Contender, race
from hotloop import machine
from hotloop.machine.dots import dot_lanes


def int8_target():
    has_byte_dots = dot_lanes(machine.current().target).keys() - {"dot_i16_i16"}
    return 1.5 if has_byte_dots else 1.8


def int8(options):
    return _results(options, np.int8)


def float32(options):
    return _results(options, np.float32)


def _results(options, dtype):
    rng = np.random.default_rng(options.seed)
    for path in sorted(FOLDER.glob("*.tflite")):
        if options.case not in path.stem or ("float" in path.stem) != (dtype is np.float32):
            continue
        model = hotloop.tflite.load(path)
        x = rng.integers(-128, 128, model.inputs[0].shape).astype(dtype)
        data = with_bias_axes_corrected(path.read_bytes())
        expected = interpreted(data, x)
        peer = interpreter(data, num_threads=options.threads)
        (source,), (result,) = peer.get_input_details(), peer.get_output_details()
        names = {"peer": peer, "x": x, "source": source["index"], "result": result["index"]}
        np.testing.assert_allclose(model(x), expected, rtol=0, atol=0 if dtype is np.int8 else 1e-4)
        # XNNPACK rounds differently, so the race itself compares nothing.
        nothing = np.zeros(1, np.int8)
        call = "peer.set_tensor(source, x); peer.invoke(); peer.get_tensor(result)"
        contenders = [
            Contender(OURS, "model(x)", {"model": model, "x": x}, nothing),
            Contender("XNNPACK", call, names, nothing),
        ]
        yield Result(path.stem, np.dtype(dtype).name, race(contenders, nothing, options))
