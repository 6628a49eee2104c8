"""LiteRT, as the oracle for models and as the speed to beat."""

import os
from pathlib import Path

FOLDER = Path(os.environ.get("HOTLOOP_MODELS", Path(__file__).parents[2] / "shared" / "models"))


def interpreter(data, **options):
    from ai_edge_litert.interpreter import Interpreter

    made = Interpreter(model_content=data, **options)
    made.allocate_tensors()
    return made


def interpreted(data, *inputs):
    """What LiteRT's reference kernels give."""
    from ai_edge_litert.interpreter import OpResolverType

    reference = interpreter(data, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    for details, array in zip(reference.get_input_details(), inputs, strict=True):
        reference.set_tensor(details["index"], array)
    reference.invoke()
    outputs = [reference.get_tensor(each["index"]) for each in reference.get_output_details()]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def unpacked(data):
    from ai_edge_litert.schema_py_generated import ModelT

    return ModelT.InitFromPackedBuf(data, 0)


def packed(model):
    import flatbuffers

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def with_bias_axes_corrected(data):
    """LiteRT refuses old files whose biases claim the quantised axis of their filters."""
    model = unpacked(data)
    for tensor in model.subgraphs[0].tensors:
        if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    return packed(model)
