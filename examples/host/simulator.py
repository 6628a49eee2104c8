"""A quantum state-vector simulator, exported as a library for programs in C and C#.

    python simulator.py build

The state of n qubits is 2**n complex amplitudes. Bit q of an amplitude's index is qubit q.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import hotloop


@hotloop.kernel
def qsim_reset(state):
    """Sets every qubit to 0."""
    state[:] = 0
    state[0] = 1


@hotloop.kernel
def qsim_gate(state, gate, qubit):
    """Applies a 2 by 2 unitary matrix to one qubit."""
    pairs = state.reshape(-1, 2, bit_of(qubit, state))
    for high in range(pairs.shape[0]):
        for low in range(pairs.shape[2]):
            zero, one = pairs[high, 0, low], pairs[high, 1, low]
            pairs[high, 0, low] = gate[0, 0] * zero + gate[0, 1] * one
            pairs[high, 1, low] = gate[1, 0] * zero + gate[1, 1] * one


@hotloop.kernel
def qsim_cnot(state, control, target):
    """Flips the target qubit where the control qubit is 1."""
    if control == target:
        raise ValueError("a qubit cannot control itself")
    control_bit, target_bit = bit_of(control, state), bit_of(target, state)
    for index in range(len(state)):
        if index & control_bit and not index & target_bit:
            flipped = index | target_bit
            state[index], state[flipped] = state[flipped], state[index]


@hotloop.kernel
def qsim_probability(state, qubit):
    """Gives the probability that measuring the qubit finds 1."""
    ones = state.reshape(-1, 2, bit_of(qubit, state))[:, 1]
    return (ones.real**2 + ones.imag**2).sum()


def bit_of(qubit, state):
    if not 0 <= qubit < 62 or 2 << qubit > len(state):
        raise IndexError("the state has no such qubit")
    return 1 << qubit


def build(folder):
    """Writes a header and an object file for each kernel, and links them into one library."""
    state = hotloop.ArraySpec(["amplitudes"], "complex128")
    exports = [
        qsim_reset.export(folder, state),
        qsim_gate.export(folder, state, hotloop.ArraySpec((2, 2), "complex128"), 0),
        qsim_cnot.export(folder, state, 0, 1),
        qsim_probability.export(folder, state, 0),
    ]
    library = folder / ("libqsim.dylib" if sys.platform == "darwin" else "libqsim.so")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    objects = [each.object for each in exports]
    subprocess.run([*compiler, "-shared", "-o", library, *objects, "-lm"], check=True)
    return library


if __name__ == "__main__":
    print(build(Path(sys.argv[1] if sys.argv[1:] else "build").absolute()))
