"""`np.einsum`, as a chain of products of two arrays."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import position
from hotloop.frontend.library.products import contracted
from hotloop.frontend.primitives.intrinsics import (
    deliver,
    refuse,
    stored,
    stretched,
    strided,
    when_compiling,
)
from hotloop.frontend.registry import implements


def _labels(term: str, hidden: int) -> tuple[str, ...]:
    """The axes within an ellipsis get numbers, counted from its end."""
    before, dots, after = term.partition("...")
    if not all(letter.isascii() and letter.isalpha() for letter in before + after):
        raise ValueError(f"invalid subscript in '{term}': subscripts must be letters")
    return (*before, *(str(n) for n in range(hidden if dots else 0, 0, -1)), *after)


@when_compiling
def parse(subscripts: str, ndims: list[int]) -> Any:
    """The labels of each operand's axes, and of the result's."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ndims):
        raise ValueError("the subscripts do not match the number of operands")
    hidden = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims, strict=True)]
    inputs = [_labels(term, count) for term, count in zip(terms, hidden, strict=True)]
    if [len(labels) for labels in inputs] != list(ndims):
        raise ValueError("the subscripts do not match the dimensions of an operand")
    used = [label for labels in inputs for label in labels]
    if not arrow:
        right = "..." + "".join(sorted(x for x in used if x.isalpha() and used.count(x) == 1))
    output = _labels(right, max(hidden))
    if max(hidden) and "..." not in right:
        raise ValueError("the output needs an ellipsis for the dimensions that have no subscripts")
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise ValueError("each output subscript must appear once, and in an input")
    return inputs, output


@when_compiling
def next_pair(inputs: list[tuple[str, ...]], output: tuple[str, ...]) -> Any:
    """The two operands whose product has the fewest loops, and the labels that it keeps."""
    pairs = [(i, j) for j in range(len(inputs)) for i in range(j)]

    def kept(pair: tuple[int, int]) -> tuple[str, ...]:
        needed = {x for n, labels in enumerate(inputs) if n not in pair for x in labels}
        joined = dict.fromkeys(inputs[pair[0]] + inputs[pair[1]])
        return tuple(label for label in joined if label in needed or label in output)

    i, j = min(pairs, key=lambda pair: (len({*inputs[pair[0]], *inputs[pair[1]]}), len(kept(pair))))
    return i, j, output if len(inputs) == 2 else kept((i, j))


def broadcast(factors: Any, inputs: Any) -> Any:
    """Stretches axes of size one to the size that their label has elsewhere."""
    for factor, labels in zip(factors, inputs, strict=True):
        for label, size in zip(labels, factor.shape, strict=True):
            if size != factor.shape[position(labels, label)]:
                raise ValueError("the dimensions for a repeated subscript do not match")
    every_label = [label for labels in inputs for label in labels]
    every_size = [size for factor in factors for size in factor.shape]

    def size_of(label: Any) -> Any:
        pairs = zip(every_label, every_size, strict=True)
        return np.broadcast_shapes(*[size for other, size in pairs if other == label])[0]

    pairs = zip(factors, inputs, strict=True)
    return [stretched(x, [size_of(label) for label in labels]) for x, labels in pairs]


def rearranged(a: Any, labels: Any, output: Any) -> Any:
    """A transpose or a diagonal, which NumPy gives as a view."""
    shape = [a.shape[position(labels, label)] for label in output]
    pairs = list(zip(labels, a.strides, strict=True))
    return strided(a, shape, [sum([step for x, step in pairs if x == label]) for label in output])


@implements(np.einsum)
def einsum(
    subscripts: Any, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False
) -> Any:
    if not isinstance(subscripts, str):
        refuse("einsum() needs its subscripts as a string", "Write np.einsum('ij,jk->ik', a, b).")
    factors = [np.asarray(x) for x in operands]
    inputs, output = parse(subscripts, [x.ndim for x in factors])
    natural = np.result_type(*factors, *([] if out is None else [out]))
    if dtype is not None and not all(np.can_cast(x.dtype, dtype) for x in factors):
        raise TypeError("an operand cannot be cast to `dtype` according to the rule 'safe'")
    dtype = natural if dtype is None else np.dtype(dtype)
    stretched_factors = broadcast(factors, inputs)
    if len(factors) == 1:
        if out is None and all(label in output for label in inputs[0]):
            return rearranged(stored(factors[0]), inputs[0], output)[()]
        return deliver(contracted(factors, inputs, output, dtype), out)
    factors = stretched_factors
    for _ in operands[1:]:
        i, j, kept = next_pair(inputs, output)
        product = contracted((factors[i], factors[j]), (inputs[i], inputs[j]), kept, dtype)
        others = [n for n in range(len(inputs)) if n != i and n != j]
        factors = [*[factors[n] for n in others], stored(product) if others else product]
        inputs = [*[inputs[n] for n in others], kept]
    return deliver(factors[0], out)
