"""Count the reactions run until one of the best 1% of `buchwald_hartwig` is found."""

import argparse

import numpy as np
import tables
from joblib import Parallel, delayed
from measuring import THREADS, print_header, print_row

import weald

N_SEEDS, N_FIRST, BATCH = 40, 40, 8


def count(kind, X, y, seed):
    """Start from random reactions that are not among the best. With no `kind`, go on at random."""
    rng, is_top = np.random.default_rng(seed), y >= y.quantile(0.99)
    done = list(rng.choice(y.index[~is_top], N_FIRST, replace=False))
    while not is_top[done].any():
        if kind is None:
            done += list(rng.choice(y.index.difference(done), BATCH, replace=False))
            continue
        model = kind(random_state=seed, n_jobs=1).fit(X.loc[done], y[done])
        batch = weald.suggest(model, maximize=y.name, n=BATCH, candidates=X, measured=X.loc[done])
        done += list(batch.index)
    return len(done)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    X, Y = tables.Folder(parser.parse_args().folder).whole("buchwald_hartwig")
    print_header("picked by", "median", "mean", "worst")
    for kind in weald.AutoRegressor, weald.ExtraTreesRegressor, None:
        jobs = (delayed(count)(kind, X, Y.iloc[:, 0], seed) for seed in range(N_SEEDS))
        counts = Parallel(THREADS)(jobs)
        print_row(
            kind.__name__ if kind else "chance", np.median(counts), np.mean(counts), max(counts)
        )


if __name__ == "__main__":
    main()
