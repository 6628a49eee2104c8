"""How unusual is the gap between a party's mean and median vote share in one state's districts?

    python examples/election.py [VOTES.csv] [--state NAME] [--party COLUMN] [--rival COLUMN]

The CSV has a row for each district, with its state and two parties' votes. Without a file it makes
up its own. The state is compared with delegations drawn from all districts, and with its own votes
scattered at random over its voters. It needs `pip install "hotloop[examples]"`.
"""

import argparse
import csv
import io
import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import hotloop

QUANTILES = 0.025, 0.25, 0.5, 0.75, 0.975


def mean_less_median(shares):
    return shares.mean(axis=1) - np.median(shares, axis=1)


@hotloop.kernel
def delegation_gaps(votes, turnout, delegations, target, tolerance):
    """Mean less median share, for each delegation whose vote-weighted mean is near `target`."""
    weighted = votes[delegations].sum(axis=1) / turnout[delegations].sum(axis=1)
    kept = delegations[np.abs(weighted - target) <= tolerance]
    return mean_less_median((votes / turnout)[kept])


@hotloop.kernel
def scattered_gaps(scattered, turnout):
    """Mean less median share, for each row of votes by district."""
    return mean_less_median(scattered / turnout)


def draw_delegations(rng, districts, seats, count):
    """Rows of distinct districts, by Floyd's algorithm."""
    delegations = np.empty((count, seats), np.int64)
    for seat, last in enumerate(range(districts - seats, districts)):
        drawn = rng.integers(last + 1, size=count)
        is_taken = (delegations[:, :seat] == drawn[:, None]).any(axis=1)
        delegations[:, seat] = np.where(is_taken, last, drawn)
    return delegations


def read_votes(source, party, rival):
    """Each district's state, votes for the party, and turnout."""
    as_text = {"dtype": str, "keep_default_na": False, "na_values": [""]}
    try:
        table = pd.read_csv(source, sep=None, engine="python", encoding="utf-8-sig", **as_text)
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{source}: {error}")
    table = table.dropna(how="all").rename(columns=lambda name: name.strip().lower()).fillna("")
    counts = r"\d+(\.0)?|\d{1,3}(,\d{3})+", "a count of votes such as 12345"
    columns = []
    for name, (pattern, wanted) in (("state", (".+", "a name")), (party, counts), (rival, counts)):
        if list(table.columns).count(name.lower()) != 1:
            sys.exit(f"{source}: expected one column {name!r}; line 1 has {list(table.columns)}")
        columns.append(texts := table[name.lower()].str.strip())
        for row, text in texts[~texts.str.fullmatch(pattern)].items():
            sys.exit(f"{source}: column {name!r} has {text!r} in row {row + 1}; expected {wanted}")
    votes, others = (c.str.replace(",", "").astype(float).to_numpy(np.int64) for c in columns[1:])
    for row in table.index[votes + others == 0]:
        sys.exit(f"{source}: columns {party!r} and {rival!r} have no votes in row {row + 1}")
    for row in table.index[columns[0].str.contains(r"\btotals?\b", case=False)]:
        sys.exit(f"{source}: column 'state' has a total in row {row + 1}; keep only districts")
    states = columns[0].str.normalize("NFKC").str.rstrip(".").str.upper()
    return states.to_numpy(), votes, votes + others


def sample_csv(rng):
    states = ["Sample"] * 18 + [f"State {n % 49}" for n in range(417)]
    shares, turnout = rng.beta(6, 6, 435), rng.integers(200_000, 400_000, 435)
    shares[:18] = rng.normal([0.42] * 13 + [0.74] * 5, 0.03)
    votes = rng.binomial(turnout, shares)
    table = pd.DataFrame({"state": states, "dem": votes, "rep": turnout - votes})
    return io.StringIO(table.to_csv(index_label="district"))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", metavar="VOTES.csv")
    parser.add_argument("--state", default="Sample", help="a delegation has as many seats as it")
    parser.add_argument("--party", default="dem", metavar="COLUMN")
    parser.add_argument("--rival", default="rep", metavar="COLUMN")
    parser.add_argument("--draws", type=int, default=100_000)
    parser.add_argument("--tolerance", type=float, default=0.01, help="of the vote share")
    parser.add_argument("--plot", default="election.png", metavar="FILE")
    args = parser.parse_args(argv)

    rng = np.random.default_rng(0)
    if not args.file:
        print("No file given: using synthetic data.")
    states, votes, turnout = read_votes(args.file or sample_csv(rng), args.party, args.rival)
    own = states == args.state.rstrip(".").upper()
    if not own.any():
        sys.exit(f"column 'state' has no {args.state!r}: set --state to one of {sorted({*states})}")
    target = votes[own].sum() / turnout[own].sum()
    (actual,) = scattered_gaps(votes[own][None], turnout[own])
    print(f"{args.state}: {own.sum()} of {len(own)} districts, {target:.2%} of the vote")
    print(f"mean less median: {actual:+.2%}")

    delegations = draw_delegations(rng, len(votes), own.sum(), args.draws)
    scattered = rng.multivariate_hypergeometric(turnout[own], votes[own].sum(), args.draws)
    results = {
        "delegations": delegation_gaps(votes, turnout, delegations, target, args.tolerance),
        "scattered": scattered_gaps(scattered, turnout[own]),
    }
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, (name, gaps) in zip(figure.subplots(1, 2), results.items(), strict=True):
        if not len(gaps):
            sys.exit("no delegation came near the state's share: raise --tolerance or --draws")
        pairs = zip(QUANTILES, np.quantile(gaps, QUANTILES), strict=True)
        print(f"{name}, {len(gaps):,} kept:", ", ".join(f"{q:.1%}: {x:+.3%}" for q, x in pairs))
        axes.hist(100 * gaps, bins=60)
        axes.axvline(100 * actual, color="black", label=args.state)
        axes.set(title=name, xlabel="mean less median share (points)", ylabel="draws")
        axes.legend()
    figure.suptitle(args.file or "Synthetic data")
    figure.savefig(args.plot)
    print(f"Saved {args.plot}")


if __name__ == "__main__":
    main()
