"""Federated averaging: clients train a small network on their own rows, and a server averages it.

    python examples/federated.py [CLIENT.csv ...] [--batch-size 1] [--rounds 15]

Each CSV has a header, then numbers, with the class label last. Without files it makes up its own.
It needs `pip install "hotloop[examples]"`.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import hotloop

HIDDEN = 75, 50


def forward(weights, x):
    w1, b1, w2, b2, w3, b3 = weights
    h1 = np.maximum(x @ w1 + b1, 0)
    h2 = np.maximum(h1 @ w2 + b2, 0)
    scores = h2 @ w3 + b3
    scores -= scores.max(axis=1, keepdims=True)
    return h1, h2, scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


@hotloop.kernel
def train(weights, features, labels, batch_size, rate):
    """One pass of stochastic gradient descent on the cross-entropy, which changes `weights`."""
    w1, b1, w2, b2, w3, b3 = weights
    for start in range(0, len(labels), batch_size):
        x = features[start : start + batch_size]
        h1, h2, log_probabilities = forward(weights, x)
        d3 = np.exp(log_probabilities)
        for row in range(len(x)):
            d3[row, labels[start + row]] -= 1
        d3 *= rate / len(x)
        d2 = (d3 @ w3.T) * (h2 > 0)
        d1 = (d2 @ w2.T) * (h1 > 0)
        for w, b, inputs, d in ((w1, b1, x, d1), (w2, b2, h1, d2), (w3, b3, h2, d3)):
            w -= inputs.T @ d
            b -= d.sum(axis=0)


def federated_round(weights, clients, batch_size, rate):
    trained = []
    for features, labels in clients:
        local = tuple(layer.copy() for layer in weights)
        train(local, features, labels, batch_size, rate)
        trained.append(local)
    return tuple(np.mean(layers, axis=0) for layers in zip(*trained, strict=True))


def evaluate(weights, clients):
    """The loss and the accuracy."""
    features, labels = map(np.concatenate, zip(*clients, strict=True))
    log_probabilities = forward(weights, features)[2]
    loss = -log_probabilities[np.arange(len(labels)), labels].mean()
    return loss, (log_probabilities.argmax(axis=1) == labels).mean()


def initial_weights(features, classes, rng, dtype=np.float32):
    weights = []
    for inputs, outputs in zip((features, *HIDDEN), (*HIDDEN, classes), strict=True):
        weights += [rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), np.zeros(outputs)]
    return tuple(layer.astype(dtype) for layer in weights)


def read_table(path):
    as_text = {"dtype": str, "keep_default_na": False, "na_values": [""]}
    try:
        table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig", **as_text)
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{path}: {error}")
    table = table.dropna(how="all").rename(columns=str.strip)
    table = table.drop(columns=[n for n in table.filter(like="Unnamed") if table[n].isna().all()])
    if table.empty or table.shape[1] < 2 or not pd.api.types.is_integer_dtype(table.index):
        sys.exit(f"{path}: expected a header on the first line, then rows of features and a label")
    if pd.to_numeric(table.columns[:-1], errors="coerce").notna().all():
        sys.exit(f"{path}: the first line holds numbers; expected a header")
    for name, texts in table.items():
        is_label = name == table.columns[-1]
        table[name] = texts.str.strip() if is_label else pd.to_numeric(texts, errors="coerce")
        for row in table.index[texts.isna() if is_label else ~np.isfinite(table[name])]:
            wanted = "a label" if is_label else "a number such as 1234.5 (the label comes last)"
            found = texts.fillna("")[row]
            sys.exit(f"{path}: column {name!r} has {found!r} in row {row + 1}; expected {wanted}")
    label = table.columns[-1]
    table[label] = table[label].str.replace(r"\.0+$", "", regex=True)
    if table[label].str.fullmatch(r"-?\d*\.\d+").any():
        sys.exit(f"{path}: the last column, {label!r}, has fractions; expected class labels")
    return table


def read_clients(paths, held_out):
    """Each client's standardised features and class numbers, and the names of the classes."""
    tables = [read_table(path) for path in paths]
    *names, label = tables[0].columns
    for path, table in zip(paths, tables, strict=True):
        for name in table.columns.symmetric_difference(tables[0].columns):
            sys.exit(f"only one of {paths[0]} and {path} has the column {name!r}")
    classes = np.unique(pd.concat(tables)[label])
    training = pd.concat(tables[:-held_out])[names]
    mean, spread = training.mean(), training.std(ddof=0).replace(0, 1)
    features = [np.ascontiguousarray((t[names] - mean) / spread, np.float32) for t in tables]
    labels = [np.searchsorted(classes, table[label]) for table in tables]
    return list(zip(features, labels, strict=True)), classes


def write_samples(folder, rng, clients=10, rows=200):
    centres = rng.normal(size=(4, 10))
    for client in range(clients):
        labels = rng.choice(4, rows, p=rng.dirichlet([2] * 4))
        values = 10 * (centres[labels] + rng.normal(size=(rows, 10)))
        table = pd.DataFrame(values.round(3), columns=[f"x{n}" for n in range(10)])
        table = table.astype({"x0": int, "x1": int, "x2": int}).assign(label=labels)
        table.to_csv(Path(folder, f"client{client}.csv"), index=False)
    return sorted(Path(folder).glob("client*.csv"))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", metavar="CLIENT.csv")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--rate", type=float, default=0.01, help="the learning rate")
    args = parser.parse_args(argv)
    if len(args.files) == 1 or args.batch_size < 1:
        parser.error("it takes at least two clients' files, and a batch size of at least 1")

    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        if not args.files:
            print("No files given: using synthetic data.")
        paths = args.files or write_samples(folder, rng)
        held_out = max(len(paths) // 5, 1)
        clients, classes = read_clients(paths, held_out)
    print(f"{len(clients)} clients, the last {held_out} held out; classes:", ", ".join(classes))
    weights = initial_weights(clients[0][0].shape[1], len(classes), rng)
    for number in range(1, args.rounds + 1):
        weights = federated_round(weights, clients[:-held_out], args.batch_size, args.rate)
        loss, accuracy = evaluate(weights, clients[-held_out:])
        print(f"round {number:2}: loss {loss:.4f}, accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
