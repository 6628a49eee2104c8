/* Prepares a Bell pair and a 20-qubit GHZ state with the library that simulator.py exports. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "qsim_cnot.h"
#include "qsim_gate.h"
#include "qsim_probability.h"
#include "qsim_reset.h"

static void check(int status) {
    if (status != HOTLOOP_OK) {
        fprintf(stderr, "qsim: %s\n", qsim_gate_message(status));
        exit(1);
    }
}

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes);
    if (bytes && !memory) {
        perror("qsim");
        exit(1);
    }
    return memory;
}

/* One workspace serves every call, and grows to the largest size that is asked for. */
static void *workspace;
static size_t workspace_bytes;

static void reserve(size_t bytes) {
    if (bytes > workspace_bytes) {
        free(workspace);
        workspace = allocate(workspace_bytes = bytes);
    }
}

static void entangle(const char *title, int qubits) {
    const double h = sqrt(0.5);
    const double hadamard[] = {h, 0, h, 0, h, 0, -h, 0};
    const int64_t amplitudes = (int64_t)1 << qubits;
    double *state = allocate(2 * sizeof(double) * (size_t)amplitudes);

    reserve(qsim_reset_workspace_bytes(amplitudes));
    check(qsim_reset(state, amplitudes, workspace, workspace_bytes));
    reserve(qsim_gate_workspace_bytes(amplitudes, 0));
    check(qsim_gate(state, amplitudes, hadamard, 0, workspace, workspace_bytes));
    for (int qubit = 1; qubit < qubits; qubit++) {
        reserve(qsim_cnot_workspace_bytes(amplitudes, qubit - 1, qubit));
        check(qsim_cnot(state, amplitudes, qubit - 1, qubit, workspace, workspace_bytes));
    }

    printf("%s\n", title);
    for (int64_t index = 0; index < amplitudes; index++) {
        const double real = state[2 * index], imaginary = state[2 * index + 1];
        if (real != 0 || imaginary != 0) {
            printf("  |");
            for (int qubit = qubits - 1; qubit >= 0; qubit--) {
                putchar(index >> qubit & 1 ? '1' : '0');
            }
            printf("> %.6f + %.6fi\n", real, imaginary);
        }
    }
    double probability;
    reserve(qsim_probability_workspace_bytes(amplitudes, qubits - 1));
    check(qsim_probability(state, amplitudes, qubits - 1, &probability, workspace, workspace_bytes));
    printf("  the last qubit is 1 with probability %.6f\n", probability);
    free(state);
}

int main(void) {
    entangle("Bell pair", 2);
    entangle("GHZ state", 20);
    free(workspace);
    return 0;
}
