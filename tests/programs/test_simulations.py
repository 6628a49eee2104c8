"""The federated averaging and election examples."""

import re

import numpy as np
import pytest

from examples import election, federated


def loss_gradient_step(weights, x, labels, rate):
    """By differences, so that it shares no back-propagation with the example."""
    stepped = []
    for layer in weights:
        gradient = np.empty_like(layer)
        for at in np.ndindex(layer.shape):
            value, losses = layer[at], []
            for layer[at] in (value + 1e-6, value - 1e-6):
                losses.append(federated.evaluate(weights, [(x, labels)])[0])
            layer[at], gradient[at] = value, (losses[0] - losses[1]) / 2e-6
        stepped.append(layer - rate * gradient)
    return stepped


def test_training_descends_the_gradient(monkeypatch):
    monkeypatch.setattr(federated, "HIDDEN", (7, 5))
    rng = np.random.default_rng(0)
    weights = tuple(w + 0.1 for w in federated.initial_weights(4, 3, rng, np.float64))
    x, labels = rng.normal(size=(5, 4)), rng.integers(3, size=5)
    expected = loss_gradient_step(weights, x[:3], labels[:3], 0.1)
    expected = loss_gradient_step(expected, x[3:], labels[3:], 0.1)
    federated.train.py_func(weights, x, labels, 3, 0.1)
    for found, wanted in zip(weights, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-8)


@pytest.mark.parametrize("batch_size", [1, 16])
def test_weights_match_numpy(tmp_path, monkeypatch, batch_size):
    rng = np.random.default_rng(0)
    clients, classes = federated.read_clients(federated.write_samples(tmp_path, rng, 3, 40), 1)
    found = expected = federated.initial_weights(10, len(classes), rng)
    for _ in range(3):
        found = federated.federated_round(found, clients, batch_size, 0.01)
    monkeypatch.setattr(federated, "train", federated.train.py_func)
    for _ in range(3):
        expected = federated.federated_round(expected, clients, batch_size, 0.01)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_federated_learns_its_synthetic_data(capsys):
    federated.main([])
    lines = capsys.readouterr().out.splitlines()
    assert "synthetic" in lines[0]
    assert float(re.fullmatch(r"round 15: .* accuracy (.*)%", lines[-1])[1]) > 85


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,size,kind\n1,big,a\n", "column 'size' has 'big' in row 1"),
        ("age,size,kind\n1,2,a\n3,,b\n", "column 'size' has '' in row 2"),
        ("age,size,kind\n1,NA,None\n", "column 'size' has 'NA' in row 1"),
        ("kind,age,size\na,1,2\n", "column 'kind' has 'a' .*the label comes last"),
        ("age,size,kind\n1,2,\n", "column 'kind'"),
        ("age,size,\n1,2.5,\n", "the last column, 'size', has fractions"),
        ("age,kind\n1,a\n", "column 'size'"),
        ("1,2,a\n3,4,b\n", "expected a header"),
    ],
)
def test_federated_names_a_wrong_column(tmp_path, text, message):
    (tmp_path / "good.csv").write_text(
        "\ufeffage;size;kind\r\n1;2.5;a\r\n2;3.5;b\r\n;;\r\n", "utf-8"
    )
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(SystemExit, match=message):
        federated.main([str(tmp_path / "good.csv"), str(tmp_path / "bad.csv")])


def test_gaps_match_numpy_on_the_same_draws():
    rng = np.random.default_rng(0)
    _, votes, turnout = election.read_votes(election.sample_csv(rng), "dem", "rep")
    drawn = election.draw_delegations(rng, len(votes), 18, 100_000)
    assert np.diff(np.sort(drawn)).all()
    assert np.ptp(np.bincount(drawn.ravel())) < 600  # about 4,138 each, give or take 64

    near = abs(votes[drawn].sum(axis=1) / turnout[drawn].sum(axis=1) - 0.5) <= 0.01
    shares = (votes / turnout)[drawn[near]]
    found = election.delegation_gaps(votes, turnout, drawn, 0.5, 0.01)
    np.testing.assert_allclose(found, shares.mean(axis=1) - np.median(shares, axis=1), atol=1e-15)

    args = rng.multivariate_hypergeometric(turnout[:18], votes[:18].sum(), 100_000), turnout[:18]
    expected = election.scattered_gaps.py_func(*args)
    np.testing.assert_allclose(election.scattered_gaps(*args), expected, atol=1e-15)


def test_election_reports_and_plots(tmp_path, capsys):
    election.main(["--plot", str(tmp_path / "gaps.png")])
    report = capsys.readouterr().out
    assert "synthetic" in report and "18 of 435" in report and "100,000 kept" in report
    assert (tmp_path / "gaps.png").read_bytes().startswith(b"\x89PNG")


def test_election_reads_a_spreadsheet_export(tmp_path):
    (tmp_path / "votes.csv").write_text(
        '\ufeffState,Dem,Rep\r\npa. ,"1,200",800\r\n,,\r\n', "utf-8"
    )
    found = election.read_votes(tmp_path / "votes.csv", "dem", "rep")
    assert [column.tolist() for column in found] == [["PA"], [1200], [2000]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,dem,gop\nPA,1,2\n", "column 'rep'"),
        ("state,dem,rep\nPA,1,2\nPA,1.200,2\n", "column 'dem' has '1.200' in row 2"),
        ("state,dem,rep\nPA,1,2\nTotal,1,2\n", "a total in row 2"),
        ("state,dem,rep\nPA,0,0\n", "no votes in row 1"),
        ("state,dem,rep\nPA,1,2\n", "column 'state' has no 'Sample'"),
    ],
)
def test_election_names_a_wrong_column(tmp_path, text, message):
    (tmp_path / "votes.csv").write_text(text)
    with pytest.raises(SystemExit, match=message):
        election.main([str(tmp_path / "votes.csv")])
