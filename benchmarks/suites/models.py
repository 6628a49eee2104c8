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
    for path in sorted(FOLDER.glob("*.tflite")):
        if options.case in path.stem and ("float" in path.stem) == (dtype is np.float32):
            yield result(path.stem, path.read_bytes(), options)


def result(name, data, options):
    model, rng = hotloop.tflite.load(data), np.random.default_rng(options.seed)
    shape, dtype, _, _ = model.inputs[0]
    x, data = rng.integers(-128, 128, shape).astype(dtype), with_bias_axes_corrected(data)
    expected = interpreted(data, x)
    tolerance = 1e-4 * max(np.abs(expected).max(), 1) if dtype.kind == "f" else 0
    np.testing.assert_allclose(model(x), expected, rtol=0, atol=tolerance)
    peer = interpreter(data, num_threads=options.threads)
    (source,), (target,) = peer.get_input_details(), peer.get_output_details()
    names = {"peer": peer, "x": x, "source": source["index"], "target": target["index"]}
    call = "peer.set_tensor(source, x); peer.invoke(); peer.get_tensor(target)"
    contenders = [
        Contender(OURS, "model(x)", {"model": model, "x": x}, None),
        Contender("XNNPACK", call, names, None),
    ]
    return Result(name, dtype.name, race_unchecked(contenders, options))


def race_unchecked(contenders, options):
    """XNNPACK rounds differently, so results are compared with the reference beforehand."""
    nothing = np.zeros(1, np.int8)
    return race([each._replace(output=nothing) for each in contenders], nothing, options)
