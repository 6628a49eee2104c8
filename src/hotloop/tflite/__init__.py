"""Runs TensorFlow Lite models as compiled kernels."""

from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.model import Model, load

__all__ = ["Model", "ModelError", "load"]
