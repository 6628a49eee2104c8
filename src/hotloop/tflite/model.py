"""A loaded model, and what can be asked of it."""

from __future__ import annotations

import os
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hotloop.network.compiled import Network
from hotloop.network.target import targeting
from hotloop.tflite.graph import Tensor, check_file_size
from hotloop.tflite.translation import blaming, layer_name, translate

if TYPE_CHECKING:
    from hotloop.export import Exported
    from hotloop.tflite.profile import ModelProfile

_UNNAMED = "the model"


class Port(NamedTuple):
    """An input or an output. An 8-bit value `q` stands for `scale * (q - zero_point)`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float | None
    zero_point: int | None


def load(source: str | os.PathLike[str] | bytes, *, progress: bool | None = None) -> Model:
    """Reads and compiles a float32 or int8 model, from a path or from the file's bytes.

    While it compiles, a progress bar shows by default in a terminal.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(bytes(source), _UNNAMED, progress)
    path = Path(source)
    with blaming(f"cannot load {path.name}"):
        check_file_size(path.stat().st_size)
    return Model(path.read_bytes(), path.name, progress)


class Model:
    """`model(x)` runs it. Several inputs are several arguments, and several outputs a tuple."""

    def __init__(self, data: bytes, name: str, progress: bool | None = None) -> None:
        with blaming(f"cannot load {name}"):
            graph, program = translate(data)
            self.inputs = tuple(map(_port, graph.inputs))
            self.outputs = tuple(map(_port, graph.outputs))
        self.name = name
        self.layers = {layer_name(op): op.output.shape for op in graph.operators}
        # A fused multiply-add would change how an integer is rounded.
        is_float = all(op.output.dtype == "float32" for op in graph.operators)
        self.network = Network(program, "fast" if is_float else "default")
        self.network.compile(name, progress)
        self._data = data
        self._idle = [self.network.new_workspace()]  # calls at the same time each take one
        self._constants = program.constants
        self._sole_input = (
            self.inputs[0][:2] if len(self.inputs) == len(self.outputs) == 1 else (None, None)
        )

    def __call__(self, *inputs: Any) -> Any:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self.network.new_workspace()
        arena, results, flat_results = workspace
        shape, dtype = self._sole_input
        try:
            # A small model takes two microseconds, so the usual call has a short way through.
            x = inputs[0] if len(inputs) == 1 else None
            if (
                type(x) is np.ndarray
                and x.shape == shape
                and x.dtype is dtype
                and x.flags.writeable
            ):
                self.network.kernel(arena, self._constants, x.ravel(), flat_results[0])
                return results[0].copy()
            self.network.kernel(arena, self._constants, *self._checked(inputs), *flat_results)
            return results[0].copy() if len(results) == 1 else tuple(map(np.copy, results))
        finally:
            self._idle.append(workspace)

    def profile(self, *inputs: Any) -> ModelProfile:
        """Runs the model repeatedly, and tells where the time goes, layer by layer."""
        from hotloop.tflite.profile import profile

        results = [np.empty(prod(port.shape), port.dtype) for port in self.outputs]
        return profile(self, [*self._checked(inputs), *results])

    def export(
        self,
        directory: str | os.PathLike[str],
        *,
        target: str | None = None,
        cpu: str | None = None,
        name: str | None = None,
    ) -> Exported:
        """As `Kernel.export`, for a C function of the inputs and outputs that holds the weights."""
        from hotloop.export.targets import resolve
        from hotloop.network.standalone import standalone

        with targeting(resolve(target, cpu)._replace(cores=1)):
            _, program = translate(self._data)
        kernel, inputs, outputs = standalone(program)
        kernel.__name__ = "model" if self.name == _UNNAMED else Path(self.name).stem
        lines = [f"Runs {self.name}."]
        for label, ports in (("input", self.inputs), ("output", self.outputs)):
            for number, port in enumerate(ports):
                if port.scale is not None:
                    which = f"{label}_{number}" if len(ports) > 1 else label
                    meaning = f"{port.scale:.9g} * (q - ({port.zero_point}))"
                    lines.append(f"A value q of {which} stands for {meaning}.")
        kernel.__doc__ = "\n".join(lines)
        return kernel.export(directory, inputs, outputs, target=target, cpu=cpu, name=name)

    def _checked(self, inputs: tuple[Any, ...]) -> list[Any]:
        """Flat copies, of the very type that the kernel was compiled for."""
        if len(inputs) != len(self.inputs):
            raise TypeError(
                f"{self.name} was given {len(inputs)} inputs; expected {len(self.inputs)}"
            )
        arrays = []
        for given, port in zip(inputs, self.inputs, strict=True):
            array = np.asarray(given)
            if array.shape != port.shape:
                raise ValueError(
                    f"{self.name}: an input has shape {array.shape}; expected {port.shape}"
                )
            if array.dtype.type is not port.dtype.type:
                raise TypeError(f"{self.name}: an input is {array.dtype}; expected {port.dtype}")
            arrays.append(array.astype(port.dtype, "C").ravel())
        return arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._data, self.name)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.dtype}{list(port.shape)}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<hotloop model {self.name}: {inputs} -> {outputs}, {len(self.layers)} operators>"


def _port(tensor: Tensor) -> Port:
    is_scaled = tensor.dtype != "float32" and len(tensor.scales)
    scale, zero_point = tensor.quantisation if is_scaled else (None, None)
    return Port(tensor.shape, np.dtype(tensor.dtype), scale, zero_point)
