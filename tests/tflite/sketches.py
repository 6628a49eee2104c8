"""Small models, and their comparison with LiteRT's reference."""

import os

import numpy as np
import pytest

import hotloop
from benchmarks import litert

if os.environ.get("CI") != "true":
    pytest.importorskip("ai_edge_litert", reason="LiteRT is the oracle for models")
from benchmarks import sketches
from benchmarks.sketches import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, schema, window

__all__ = ["RELU", "RELU6", "RELU_N1_TO_1", "SAME", "VALID", "schema", "window"]


class Sketch(sketches.Sketch):
    def check(self):
        results = hotloop.tflite.load(self.data())(*self.samples)
        assert_same(results, litert.interpreted(self.data(), *self.samples))


def assert_same(results, expected):
    pairs = (each if isinstance(each, tuple) else (each,) for each in (results, expected))
    for number, (ours, theirs) in enumerate(zip(*pairs, strict=True)):
        tolerance = 2e-5 * np.abs(theirs).max() if theirs.dtype.kind == "f" else 0
        message = f"output {number}"
        np.testing.assert_allclose(ours, theirs, 0, tolerance, err_msg=message, strict=True)
