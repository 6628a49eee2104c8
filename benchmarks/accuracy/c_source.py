"""The kernels in C, so that simulators see their accesses without hotloop's help."""

import ast
import inspect
from math import prod

from benchmarks.accuracy.kernels import SUBJECTS

_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_PRELUDE = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
static double arena[1 << 22] __attribute__((aligned(4096)));
#ifdef TRACE
static long note(long at, int writes) {
    int word = at * 8 + writes;
    fwrite(&word, 4, 1, stdout);
    return at;
}
#else
#define note(at, writes) (at)
#endif
#define AT(at, writes) ((volatile double *)arena)[note(at, writes)]
"""


def program(cases):
    """`./a.out CALLS` calls each `case_N` so many times; `./a.out CALLS N` calls only that one."""
    functions = [
        f"__attribute__((noipa)) void case_{number}(void) {{{_Translator(SUBJECTS[name], n).body}}}"
        for number, (name, n) in enumerate(cases)
    ]
    table = ", ".join(f"case_{number}" for number in range(len(cases)))
    main = f"""
void (*cases[])(void) = {{{table}}};
int main(int count, char **words) {{
    int calls = atoi(words[1]), first = count > 2 ? atoi(words[2]) : 0;
    for (int n = first; n < (count > 2 ? first + 1 : {len(cases)}); n++) {{
        void (*run)(void) = cases[n];
        for (int call = 0; call < calls; call++) run();
    }}
}}"""
    return "\n".join([_PRELUDE, *functions, main])


class _Translator:
    """Arrays follow each other 16 bytes apart, as NumPy's small ones do."""

    def __init__(self, subject, n):
        function = ast.parse(inspect.getsource(subject.function)).body[0]
        self.arrays, start = {}, 2
        for argument, shape in zip(function.args.args, subject.shapes(n), strict=True):
            self.arrays[argument.arg] = start, shape
            start += (prod(shape) + 3) // 2 * 2
        assigned = (node.targets[0] for node in ast.walk(function) if isinstance(node, ast.Assign))
        scalars = {target.id for target in assigned if isinstance(target, ast.Name)}
        self.body = f"double {', '.join(['value', *sorted(scalars)])};\n{self.block(function.body)}"

    def block(self, statements):
        return "\n".join(map(self.statement, statements))

    def statement(self, node):
        match node:
            case ast.For(target=ast.Name(id=i), iter=ast.Call(args=ends)):
                start, stop = ["0", *map(self.value, ends)][-2:]
                return f"for (long {i} = {start}; {i} < {stop}; {i}++) {{{self.block(node.body)}}}"
            case ast.AugAssign():
                return self.statement(
                    ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value))
                )
        return f"value = {self.value(node.value)}; {self.value(node.targets[0], 1)} = value;"

    def value(self, node, writes=0):
        match node:
            case ast.Subscript(value=ast.Attribute(value=ast.Name(id=name))):
                return str(self.arrays[name][1][node.slice.value])
            case ast.Subscript(value=ast.Name(id=name)):
                (start, shape), indices = (
                    self.arrays[name],
                    getattr(node.slice, "elts", [node.slice]),
                )
                steps = (f"{self.value(i)} * {prod(shape[d + 1 :])}" for d, i in enumerate(indices))
                return f"AT({start} + {' + '.join(steps)}, {writes})"
            case ast.BinOp():
                return (
                    f"({self.value(node.left)} {_SYMBOLS[type(node.op)]} {self.value(node.right)})"
                )
            case ast.UnaryOp():
                return f"(-{self.value(node.operand)})"
            case ast.Call():
                return f"{node.func.id}({self.value(node.args[0])})"
        return ast.unparse(node)
