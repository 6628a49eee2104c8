// Prepares a Bell pair and a 20-qubit GHZ state with the library that simulator.py exports.

using System;
using System.Numerics;
using System.Runtime.InteropServices;

Entangle("Bell pair", 2);
Entangle("GHZ state", 20);

static void Entangle(string title, int qubits)
{
    double h = Math.Sqrt(0.5);
    var register = new Register(qubits);
    register.Apply([h, h, h, -h], 0);
    for (int qubit = 1; qubit < qubits; qubit++)
        register.Cnot(qubit - 1, qubit);

    Console.WriteLine(title);
    for (int index = 0; index < register.State.Length; index++)
    {
        Complex amplitude = register.State[index];
        string bits = Convert.ToString(index, 2).PadLeft(qubits, '0');
        if (amplitude != 0)
            Console.WriteLine($"  |{bits}> {amplitude.Real:F6} + {amplitude.Imaginary:F6}i");
    }
    double probability = register.Probability(qubits - 1);
    Console.WriteLine($"  the last qubit is 1 with probability {probability:F6}");
}

// A Complex is laid out as the headers ask: a real part, then an imaginary part.
class Register
{
    public readonly Complex[] State;
    byte[] workspace = [];

    public Register(int qubits)
    {
        State = new Complex[1 << qubits];
        nuint bytes = Reserve(qsim_reset_workspace_bytes(State.Length));
        Check(qsim_reset(State, State.Length, workspace, bytes));
    }

    public void Apply(Complex[] gate, int qubit)
    {
        if (gate.Length != 4)
            throw new ArgumentException("a gate has four elements", nameof(gate));
        nuint bytes = Reserve(qsim_gate_workspace_bytes(State.Length, qubit));
        Check(qsim_gate(State, State.Length, gate, qubit, workspace, bytes));
    }

    public void Cnot(int control, int target)
    {
        nuint bytes = Reserve(qsim_cnot_workspace_bytes(State.Length, control, target));
        Check(qsim_cnot(State, State.Length, control, target, workspace, bytes));
    }

    public double Probability(int qubit)
    {
        nuint bytes = Reserve(qsim_probability_workspace_bytes(State.Length, qubit));
        Check(qsim_probability(State, State.Length, qubit, out double result, workspace, bytes));
        return result;
    }

    nuint Reserve(nuint bytes)
    {
        if (bytes > (nuint)workspace.Length)
            workspace = new byte[bytes];
        return bytes;
    }

    static void Check(int status)
    {
        if (status != 0)
            throw new InvalidOperationException(Marshal.PtrToStringUTF8(qsim_gate_message(status)));
    }

    [DllImport("qsim")]
    static extern int qsim_reset([In, Out] Complex[] state, long amplitudes, byte[] workspace, nuint bytes);
    [DllImport("qsim")]
    static extern int qsim_gate([In, Out] Complex[] state, long amplitudes, Complex[] gate, long qubit, byte[] workspace, nuint bytes);
    [DllImport("qsim")]
    static extern int qsim_cnot([In, Out] Complex[] state, long amplitudes, long control, long target, byte[] workspace, nuint bytes);
    [DllImport("qsim")]
    static extern int qsim_probability(Complex[] state, long amplitudes, long qubit, out double result, byte[] workspace, nuint bytes);
    [DllImport("qsim")]
    static extern nuint qsim_reset_workspace_bytes(long amplitudes);
    [DllImport("qsim")]
    static extern nuint qsim_gate_workspace_bytes(long amplitudes, long qubit);
    [DllImport("qsim")]
    static extern nuint qsim_cnot_workspace_bytes(long amplitudes, long control, long target);
    [DllImport("qsim")]
    static extern nuint qsim_probability_workspace_bytes(long amplitudes, long qubit);
    [DllImport("qsim")]
    static extern IntPtr qsim_gate_message(int status);
}
