"""The federated averaging and election examples, beside PyTorch and vectorised NumPy."""

import tempfile
from functools import partial

import numpy as np
import torch

from benchmarks.harness import Result
from benchmarks.timing import OURS, Run, race_runs

ROUNDS, RATE = 15, 0.01


def federated(options, batch_sizes=(1,)):
    from examples import federated as example

    rng = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        paths = example.write_samples(folder, rng, 3, 64 if options.quick else 200)
        clients, classes = example.read_clients(paths, 1)
    for dtype in options.dtypes:
        data = [(features.astype(dtype), labels) for features, labels in clients]
        start = example.initial_weights(10, len(classes), rng, dtype)
        for size in batch_sizes:
            rounds = {"PyTorch": _torch_round, OURS: example.federated_round}
            runs = [
                Run(name, partial(_trained, f, start, data, size)) for name, f in rounds.items()
            ]
            yield Result(f"batch size {size}", dtype, race_runs(runs, options))


def federated_batches(options):
    return federated(options, (8, 32))


def _trained(one_round, weights, clients, batch_size):
    for _ in range(ROUNDS):
        weights = one_round(weights, clients, batch_size, RATE)
    return np.concatenate([layer.ravel() for layer in weights])


def _torch_round(weights, clients, batch_size, rate):
    """Without modules or an optimiser object, which only add to PyTorch's time."""
    trained = []
    for features, labels in clients:
        local = w1, b1, w2, b2, w3, b3 = [torch.tensor(w, requires_grad=True) for w in weights]
        batches = (torch.from_numpy(array).split(batch_size) for array in (features, labels))
        for x, y in zip(*batches, strict=True):
            hidden = torch.addmm(b2, torch.addmm(b1, x, w1).relu(), w2).relu()
            loss = torch.nn.functional.cross_entropy(torch.addmm(b3, hidden, w3), y)
            gradients = torch.autograd.grad(loss, local)
            with torch.no_grad():
                torch._foreach_add_(local, gradients, alpha=-rate)
        trained.append(local)
    return [torch.stack(each).mean(0).detach().numpy() for each in zip(*trained, strict=True)]


def election(options):
    from examples import election as example

    rng = np.random.default_rng(options.seed)
    _, votes, turnout = example.read_votes(example.sample_csv(rng), "dem", "rep")
    own_votes, own_turnout = votes[:18].sum(), turnout[:18]
    drawn = example.draw_delegations(rng, len(votes), 18, 100_000)
    scattered = rng.multivariate_hypergeometric(own_turnout, own_votes, 100_000)
    near = votes, turnout, drawn, own_votes / own_turnout.sum(), 0.01
    cases = {
        "delegations": (example.delegation_gaps, near),
        "scattered": (example.scattered_gaps, (scattered, own_turnout)),
    }
    for case, (kernel, args) in cases.items():
        runs = [Run("NumPy", partial(kernel.py_func, *args)), Run(OURS, partial(kernel, *args))]
        yield Result(case, "float64", race_runs(runs, options, magnitude=1))  # that of a share
