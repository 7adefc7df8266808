"""Fit the ranker and LightGBM's at their defaults, to `search` and to simulated queries."""

import argparse
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from measuring import THREADS, print_header, print_row, time_in_turns
from sklearn.metrics import ndcg_score

import weald

N_SEEDS = 10


def simulate(n_queries):
    rng = np.random.default_rng(0)
    query = np.arange(n_queries).repeat(rng.integers(20, 200, n_queries))
    x = rng.normal(size=(30, len(query)))
    worth = x[0] + np.sin(2 * x[1]) + x[2] * x[3] + (x[9] > 0) * x[4:9].sum(axis=0) / 2
    relevance = np.digitize(worth + rng.normal(size=len(query)), [0, 1.5, 2.7, 3.8])
    columns = {"query": query, "relevance": relevance, "is_test": query % 5 == 0}
    return pd.DataFrame(x.T).rename(columns=str).assign(**columns)


def measure(table, n_seeds):
    (X, y, query), (X_test, y_test, query_test) = (
        (x.drop(columns=["query", "relevance", "is_test"]), x["relevance"].to_numpy(), x["query"])
        for _, x in table.groupby("is_test")
    )

    def error(model):
        scores, each = model.predict(X_test), (query_test == q for q in set(query_test[y_test > 0]))
        return 1 - np.mean([ndcg_score([2.0 ** y_test[r] - 1], [scores[r]], k=10) for r in each])

    def ours(seed=0):
        return weald.GradientBoostingRanker(random_state=seed, n_jobs=THREADS).fit(
            X, y, groups=query
        )

    def theirs():
        sizes = query.groupby(query, sort=False).size()
        return lightgbm.LGBMRanker(verbose=-1, n_jobs=THREADS).fit(X, y, group=sizes)

    peer = error(theirs())
    ratios = [error(ours(seed)) / peer for seed in range(n_seeds)]
    times = time_in_turns({0: theirs, 1: ours}, 3)
    return peer, np.mean(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}", times[0] / times[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    search = pd.read_parquet(parser.parse_args().folder / "search.parquet")
    print_header("table", "LightGBM's 1 - NDCG@10", "ours over that", "by seed", "speed of the fit")
    print_row("search", *measure(search, N_SEEDS))
    print_row("110,000 simulated rows", *measure(simulate(1000), 1))


if __name__ == "__main__":
    main()
